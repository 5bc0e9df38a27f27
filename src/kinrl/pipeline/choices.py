"""The policy that a group ends up with, by each method."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kinrl.arrays import Floats
from kinrl.learners.candidates import Candidates, Recipe
from kinrl.learners.capping import Capper
from kinrl.learners.compiling import compiled
from kinrl.learners.controller import ControllerData, maximum_value, reward_weights
from kinrl.learners.logger import agreement
from kinrl.learners.model import ModelData
from kinrl.learners.variational import Posterior, variational_by_size
from kinrl.logs.episodes import Episodes
from kinrl.pipeline.results import Choice, Score
from kinrl.pipeline.selection import Ranking, Study
from kinrl.pipeline.settings import Settings
from kinrl.pipeline.splits import LONGEST_PIECE, has_single_records
from kinrl.policies.graph import Graph
from kinrl.policies.mixtures import Ensemble
from kinrl.policies.protocol import Policy

_ENSEMBLE = 20
_LARGE_MODEL = 48
_STRAYING, _WEAK_BLEND_STRAYING = 0.04, 0.1


def from_study(
    study: Study, unit: float, caps: Mapping[int, float], pool: tuple[list[Policy], Choice] | None
) -> Choice:
    """Make the winning candidate again from all the group's episodes, and compile it.

    `pool` is the policy of all tasks together, as each half would make it and as it is delivered.
    """
    settings, episodes, rng = study.shared.settings, study.episodes, study.rng
    ranking = study.rank(pool[0] if pool else None)
    winner = ranking.winner
    lowest = min(ranking.scores.values())
    scores = tuple(
        Score(recipe.method, recipe.setting, (worth - lowest) * unit) for recipe, worth in ranking.scores.items()
    )
    likelihoods = tuple(study.sizing.likelihoods.items())
    if pool and winner.method == "pool":
        return replace(pool[1], pooled=True, scores=scores)

    planned = winner.method == "model" or bool(caps)
    members = (8 if study.sizing.states >= _LARGE_MODEL else 4) if planned else 1
    final = study.candidates(ModelData(episodes, study.shared.scheme), members, rng)
    policy = final[winner]
    capper = Capper(caps, final.models[0], episodes, rng) if caps else None
    if capper and (capper.rates(policy) > capper.caps).any():
        winner = winner if winner.method == "model" else Recipe("model")
        policy = capper.priced(lambda prices: final.priced(winner, prices))
    controller = compiled(policy, final.models, episodes, settings.planning_discount, settings.nodes, rng)
    policy = controller if settings.nodes or caps else _faithful(controller, policy, winner, final)
    if isinstance(policy, Graph) and policy.nodes == 1 and policy.emission.max() == 1 and settings.method == "auto":
        winner = Recipe("constant", int(policy.emission.argmax()))
    learnt = final.curves.get(winner)
    if learnt and not settings.greedy and settings.method == "tempered":
        policy = learnt.controller
    return Choice(
        capper.thinned(policy) if capper else policy,
        winner.method,
        winner.setting,
        converged=learnt.converged if learnt else None,
        objectives=learnt.objectives if learnt else (),
        scores=scores,
        likelihoods=likelihoods,
        model=final.models[0],
        tabular=study.tabular,
        lags=study.lags,
        constant=_best_constant(ranking, final, capper),
    )


def _faithful(controller: Policy, policy: Policy, winner: Recipe, final: Candidates) -> Policy:
    """A blend is there because the model is not to be trusted, so it alone cannot vouch for a controller.

    The controller must also keep to the logger about as well as the policy did. Under a strong blend, where the policy
    is nearly the logger's, a direct clone often does.
    """
    if controller is policy or not winner.setting:
        return controller
    sample, strong = final.episodes.sample(5000, final.rng), winner.setting > 1
    least = agreement(sample, policy.replay(sample)) - (_STRAYING if strong else _WEAK_BLEND_STRAYING)
    if agreement(sample, controller.replay(sample)) >= least:
        return controller
    if not strong:
        return policy
    clone = final[Recipe("cloned")]
    return clone if agreement(sample, clone.replay(sample)) >= least else policy


def _best_constant(ranking: Ranking, final: Candidates, capper: Capper | None) -> Floats | None:
    constants = [recipe for recipe in ranking.scores if recipe.method == "constant"]
    if not constants:
        return None
    policy = final[max(constants, key=ranking.scores.__getitem__)]
    return (capper.thinned(policy) if capper else policy).probabilities(np.zeros(1, int))[0]


def by_paper(episodes: Episodes, settings: Settings, rng: np.random.Generator) -> Choice:
    """`mv` and `vb`, which hold nothing out."""
    # With one long record a task, discounting from its start would throw away all but the first steps.
    long_records = has_single_records(episodes) and episodes.lengths.max() > LONGEST_PIECE // 8
    episodes = episodes.chopped(LONGEST_PIECE // 8) if long_records else episodes
    data = ControllerData(episodes, reward_weights(episodes, 1 if long_records else settings.discount))
    actions = episodes.action_count
    if settings.method != "mv":
        sizes = [settings.nodes] if settings.nodes else sorted({1, *(min(times * actions, 32) for times in (1, 2, 4))})
        return from_posterior(variational_by_size(data, sizes, rng, scale=settings.vb_scale), settings, rng)
    learnt = maximum_value(
        data, settings.nodes or min(4 * actions, 20), rng, inner_iterations=settings.inner_iterations
    )
    return Choice(
        replace(learnt.controller, greedy=settings.greedy),
        "mv",
        converged=learnt.converged,
        objectives=learnt.objectives,
    )


def from_posterior(posterior: Posterior, settings: Settings, rng: np.random.Generator) -> Choice:
    policy: Policy
    if settings.posterior == "ensemble":
        policy = Ensemble(tuple(posterior.sample(rng) for _ in range(_ENSEMBLE)), settings.greedy)
    else:
        policy = replace(posterior.mean() if settings.posterior == "mean" else posterior.mode(), greedy=settings.greedy)
    return Choice(policy, "vb", converged=posterior.converged, objectives=posterior.bounds)
