"""The learners of Li, Liao and Carin: maximum-value EM, variational Bayes, and the Gibbs-variational sampler."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kinrl.learners import ranks
from kinrl.learners.hidden_state.offers import offers
from kinrl.learners.hidden_state.training import Trainer
from kinrl.learners.protocol import Candidate, Training
from kinrl.learners.shape import LogShape
from kinrl.logs.episodes import Episodes
from kinrl.logs.splits import LONGEST_PIECE, has_single_records
from kinrl.models.advantages import Advantages
from kinrl.models.controller import ControllerData, maximum_value, reward_weights
from kinrl.models.scored import posterior_by_scores
from kinrl.models.variational import Posterior, variational_by_size
from kinrl.policies.mixtures import Ensemble
from kinrl.policies.partition import Partition
from kinrl.policies.protocol import FittedPolicy
from kinrl.policies.tasks import Choice, Search
from kinrl.settings import Settings
from kinrl.sharing.gibbs import gibbs_partition
from kinrl.sharing.gibbs_printed import gibbs_variational

_ENSEMBLE = 20
_GIBBS_NODES, _MOST_NODES = 6, 20


class Paper:
    def suits(self, shape: LogShape, settings: Settings) -> bool:
        return settings.uses_gibbs or settings.method in ("mv", "vb")

    def candidates(self, training: Training) -> Iterator[Candidate]:
        settings, trainer, choices = training.settings, Trainer(training), None
        if settings.uses_gibbs and not trainer.pools:
            partition, choices = by_gibbs(trainer.logged, settings, trainer.rng_of(()))
        else:
            partition = trainer.partition()
        if settings.method not in ("auto", "mv", "vb"):
            yield from offers(trainer, partition)
            return
        wanted = [*(() if choices else partition.members), *([trainer.everyone] if partition.count > 1 else [])]
        found = [*(choices or ()), *trainer.learnt(lambda episodes, rng: by_paper(episodes, settings, rng), wanted)]
        yield Candidate("paper", trainer.gathered(partition, (*found[: partition.count],), found[-1]), ranks.CONTROLLER)


def by_gibbs(
    episodes: Episodes, settings: Settings, rng: np.random.Generator
) -> tuple[Partition, tuple[Choice, ...] | None]:
    """The paper's groups and, unless another method is asked for, the policies that come with them."""
    own_policies, concentration = settings.method in ("auto", "vb"), settings.concentration
    if settings.sharing == "gibbs-printed":
        nodes = settings.nodes or _GIBBS_NODES
        found = gibbs_variational(
            episodes, settings.discount, nodes, rng, concentration=concentration, scale=settings.vb_scale
        )
        policies = (from_posterior(posterior, settings, rng) for posterior in found.posteriors)
        return found.partition, tuple(policies) if own_policies else None
    nodes = _repaired_nodes(episodes, settings)
    partition = gibbs_partition(
        episodes, settings.planning_discount, nodes, rng, concentration=concentration, scale=settings.vb_scale
    )
    return partition, repaired_policies(episodes, partition, settings, rng) if own_policies else None


def repaired_policies(
    episodes: Episodes, partition: Partition, settings: Settings, rng: np.random.Generator
) -> tuple[Choice, ...]:
    """What `--sharing gibbs` learns for each group, once the groups are known."""
    advantages, nodes = Advantages.of(episodes, settings.planning_discount), _repaired_nodes(episodes, settings)

    def learn(group: int) -> Choice:
        chosen = np.flatnonzero(partition.labels[episodes.tasks] == group)
        scores = advantages.scores(episodes.rows_of(chosen))
        posterior = posterior_by_scores(episodes.select(chosen), scores, nodes, rng, scale=settings.vb_scale)
        return from_posterior(posterior, settings, rng)

    return tuple(map(learn, range(partition.count)))


def _repaired_nodes(episodes: Episodes, settings: Settings) -> int:
    """Two for each action leave room for a bit of memory."""
    return settings.nodes or min(max(2 * episodes.action_count, _GIBBS_NODES), _MOST_NODES)


def by_paper(episodes: Episodes, settings: Settings, rng: np.random.Generator) -> Choice:
    """One policy for all these episodes, by `mv`, `vb` or the repaired sampler's learner. None holds anything out."""
    if settings.sharing == "gibbs" and settings.method != "mv":
        return repaired_policies(episodes, Partition.certain(np.zeros(episodes.tasks.max() + 1, int)), settings, rng)[0]
    # With one long record a task, discounting from its start would throw away all but the first steps.
    long_records = has_single_records(episodes) and episodes.longest > LONGEST_PIECE // 8
    episodes = episodes.chopped(LONGEST_PIECE // 8) if long_records else episodes
    data = ControllerData(episodes, reward_weights(episodes, 1 if long_records else settings.discount))
    actions = episodes.action_count
    if settings.method != "mv":
        sizes = [settings.nodes] if settings.nodes else sorted({1, *(min(times * actions, 32) for times in (1, 2, 4))})
        return from_posterior(variational_by_size(data, sizes, rng, scale=settings.vb_scale), settings, rng)
    learnt = maximum_value(
        data, settings.nodes or min(4 * actions, _MOST_NODES), rng, inner_iterations=settings.inner_iterations
    )
    policy = replace(learnt.controller, greedy=settings.greedy)
    return Choice(policy, "mv", search=Search(learnt.converged, learnt.objectives))


def from_posterior(posterior: Posterior, settings: Settings, rng: np.random.Generator) -> Choice:
    policy: FittedPolicy
    if settings.posterior == "ensemble":
        policy = Ensemble(tuple(posterior.sample(rng) for _ in range(_ENSEMBLE)), settings.greedy)
    else:
        policy = replace(posterior.mean() if settings.posterior == "mean" else posterior.mode(), greedy=settings.greedy)
    return Choice(policy, "vb", search=Search(posterior.converged, posterior.bounds))
