"""The policy that a group ends up with, by each method."""

from collections.abc import Sequence

import numpy as np

from kinrl.arrays import Floats
from kinrl.constraints.caps import Cap, Rates, planned_at_prices, rates_in, thinned
from kinrl.learners.hidden_state.candidates import Candidates, Recipe
from kinrl.learners.hidden_state.compiler import compiled
from kinrl.learners.hidden_state.selection import FitContext, PolicySelection, Ranking
from kinrl.logs.episodes import Episodes
from kinrl.models.behaviour import agreement
from kinrl.models.chain import ModelData
from kinrl.models.sizing import fit_several
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.protocol import FittedPolicy
from kinrl.policies.tasks import Choice, Planning, Score, Search

_LARGE_MODEL = 48
_STRAYING, _WEAK_BLEND_STRAYING = 0.04, 0.1


def from_selection(
    selection: PolicySelection,
    unit: float,
    caps: Sequence[Cap],
    pool: list[FittedPolicy] | None,
) -> Choice:
    """Make the winning candidate again from all the group's episodes, and compile it.

    `pool` is the policy of all tasks together, as each half would make it. If that wins, the result is marked `pooled`,
    and the caller puts the delivered pool in its place.
    """
    settings, episodes, rng = selection.shared.settings, selection.episodes, selection.rng
    ranking = selection.rank(pool)
    winner = ranking.winner
    lowest = min(ranking.scores.values())
    scores = tuple(
        Score(recipe.method, recipe.setting, (worth - lowest) * unit) for recipe, worth in ranking.scores.items()
    )
    likelihoods = tuple(selection.sizing.likelihoods.items())
    if pool and winner.method == "pool":
        return Choice(pool[0], "pool", pooled=True, search=Search(scores=scores))

    planned = winner.method == "model" or bool(caps)
    members = _members(selection.sizing.states) if planned else 1
    final = selection.candidates(ModelData(episodes, selection.shared.layout), members, rng)
    policy = final[winner]
    rates = rates_in(final.models[0], episodes, rng) if caps else None
    if rates and any(rates(policy)[[*cap.actions]].sum() > cap.rate for cap in caps):
        winner = winner if winner.method == "model" else Recipe("model")
        own = [cap.before_exploring(settings.explore, episodes.action_count) for cap in caps]
        policy = planned_at_prices(lambda prices: final.priced(winner, prices), own, episodes.action_count, rates)
    if settings.nodes or caps:
        policy = compiled(policy, final.models, episodes, settings.planning_discount, settings.nodes, rng)
    elif selection.shared.delivered or winner.setting:
        controller = compiled(policy, final.models, episodes, settings.planning_discount, None, rng)
        policy = _faithful(controller, policy, winner, final)
    if (
        isinstance(policy, DeterministicController)
        and policy.nodes == 1
        and policy.emission.max() == 1
        and settings.method == "auto"
    ):
        winner = Recipe("constant", int(policy.emission.argmax()))
    learnt = final.curves.get(winner)
    if learnt and not settings.greedy and settings.method == "tempered":
        policy = learnt.controller
    decisive = ranking.decisive and winner.method == "model"
    planning = Planning(final.models[0], selection.tabular, _best_constant(ranking, final, caps, rates), decisive)
    search = Search(learnt.converged if learnt else None, learnt.objectives if learnt else (), scores, likelihoods)
    return Choice(policy, winner.method, winner.setting, planning=planning, search=search)


def from_precedent(precedent: Choice, episodes: Episodes, shared: FitContext, rng: np.random.Generator) -> Choice:
    """A fold's plan, in models of the precedent's size. It is only valued, so it is not compiled."""
    assert precedent.planning
    data, discount = ModelData(episodes, shared.layout), shared.settings.planning_discount
    states = precedent.planning.model.states
    made = Candidates(data, fit_several(data, states, _members(states) // 2, rng), discount, 1, rng)
    model, firsts, constant = made.models[0], episodes.observations[episodes.firsts], None
    if precedent.planning.constant is not None:
        discounts, rules = discount ** np.arange(episodes.longest), np.eye(episodes.action_count)
        constant = max(rules[np.unique(episodes.actions)], key=lambda rule: model.blind_value(rule, firsts, discounts))
    policy = made[Recipe("model", precedent.setting)]
    return Choice(policy, "model", precedent.setting, planning=Planning(model, constant=constant))


def _members(states: int) -> int:
    return 8 if states >= _LARGE_MODEL else 4


def _faithful(controller: FittedPolicy, policy: FittedPolicy, winner: Recipe, final: Candidates) -> FittedPolicy:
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


def _best_constant(ranking: Ranking, final: Candidates, caps: Sequence[Cap], rates: Rates | None) -> Floats | None:
    constants = [recipe for recipe in ranking.scores if recipe.method == "constant"]
    if not constants:
        return None
    policy = final[max(constants, key=ranking.scores.__getitem__)]
    policy = thinned(policy, caps, 0, final.episodes.default_action, rates) if rates else policy
    return policy.probabilities(np.zeros(1, int))[0]
