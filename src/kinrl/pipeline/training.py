"""From episodes to groups of tasks and a policy for each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from kinrl.arrays import Ints
from kinrl.caching import lazy
from kinrl.kernels.pool import spread
from kinrl.learners.rewards import standardized
from kinrl.logs.episodes import Episodes
from kinrl.pipeline.choices import by_paper, from_posterior, from_study
from kinrl.pipeline.merging import hosts_of
from kinrl.pipeline.results import Choice, Trained
from kinrl.pipeline.selection import Shared, Study
from kinrl.pipeline.settings import Settings
from kinrl.pipeline.splits import dealt, in_pieces, manageable
from kinrl.sharing.counts import Evidence, group_by_counts
from kinrl.sharing.gibbs import gibbs_variational
from kinrl.sharing.partition import Partition

Result = TypeVar("Result")

MAX_GROUP_ROWS = 150_000
"""A group with more learns from a sample; a model of up to 96 states gains little from the rest."""

_BORROWED_ROWS = 600
_POOL_EPISODES = 1.0
"""How many of a group's own episodes all the other tasks together count for."""


@dataclass(frozen=True, eq=False)
class Earlier:
    """A fit to go on from."""

    trained: Trained
    changed: Ints
    """The tasks that have new episodes."""


def train(
    episodes: Episodes,
    settings: Settings,
    caps: Mapping[int, float],
    rng: np.random.Generator,
    *,
    among: Ints | None = None,
    earlier: Earlier | None = None,
) -> Trained:
    """Learn from all the episodes, or those `among` them."""
    episodes = manageable(episodes, among, rng)
    tasks, renumbered = np.unique(episodes.tasks, return_inverse=True)
    episodes = replace(episodes, tasks=renumbered.astype(np.int32))
    trainer = _Trainer(episodes, settings, caps, rng)
    if len(tasks) == 1 or settings.sharing == "pool":
        pool = trainer.pooled()
        return Trained(tasks, Partition.certain(np.zeros(len(tasks), int)), (pool,), pool, None)

    evidence = Evidence.of(episodes, len(tasks))
    if settings.sharing == "gibbs":
        partition, choices = trainer.by_gibbs()
    else:
        if settings.sharing == "none":
            partition = Partition.certain(np.arange(len(tasks)))
        else:
            start = None if earlier is None else earlier.trained.groups_of(tasks)
            partition, evidence = group_by_counts(evidence, episodes.action_count, rng, start)
        partition, choices = trainer.by_groups(partition, _unchanged(earlier, tasks))
    if partition.count == 1:
        return Trained(tasks, partition, choices, choices[0], None)
    return Trained(tasks, partition, choices, trainer.pooled(), evidence.profiles(partition))


def _unchanged(earlier: Earlier | None, tasks: Ints) -> dict[tuple[int, ...], Choice]:
    """The earlier policy of each group that has the same tasks as before, and no new episodes."""
    if earlier is None:
        return {}
    before = earlier.trained.groups_of(tasks)
    touched = set(before[np.isin(tasks, earlier.changed)])
    return {
        tuple(np.flatnonzero(before == group)): choice
        for group, choice in enumerate(earlier.trained.choices)
        if group not in touched
    }


class _Trainer:
    def __init__(
        self, episodes: Episodes, settings: Settings, caps: Mapping[int, float], rng: np.random.Generator
    ) -> None:
        self.settings, self.caps, self.rng = settings, caps, rng
        self.logged = episodes
        self.episodes, self.unit = standardized(in_pieces(episodes, 8))
        self.sides = dealt(self.episodes, 2, rng)
        self.shared = Shared.of(self.episodes.sample(MAX_GROUP_ROWS, rng), settings)
        self.by_paper = settings.method in ("mv", "vb")

    def pooled(self) -> Choice:
        return (
            self._by_paper(np.ones(self.episodes.tasks.max() + 1, bool), self.rng) if self.by_paper else self._pool[1]
        )

    def by_groups(
        self, partition: Partition, kept: dict[tuple[int, ...], Choice]
    ) -> tuple[Partition, tuple[Choice, ...]]:
        if partition.count == 1:
            return partition, (self.pooled(),)
        if self.by_paper:
            return partition, tuple(
                self._each(lambda group, rng: self._by_paper(partition.labels == group, rng), partition)
            )
        sharing = self.settings.sharing == "auto"
        known = {group: kept.get(tuple(np.flatnonzero(partition.labels == group))) for group in range(partition.count)}
        studies = self._each(lambda group, rng: self._study(partition, group, sharing, rng), partition)
        if sharing:
            partition, studies, known = self._merged(partition, studies, known)
            if partition.count == 1:
                return partition, (self.pooled(),)
        pool = self._pool if sharing else None

        def choose(group: int) -> Choice:
            return known[group] or from_study(studies[group], self.unit, self.caps, pool)

        return partition, tuple(spread(choose, range(partition.count)))

    def by_gibbs(self) -> tuple[Partition, tuple[Choice, ...]]:
        settings = self.settings
        clusters = gibbs_variational(
            self.logged,
            settings.discount,
            settings.nodes or 6,
            self.rng,
            concentration=settings.concentration,
            scale=settings.vb_scale,
        )
        if settings.method not in ("auto", "vb"):
            return self.by_groups(clusters.partition, {})
        choices = [from_posterior(posterior, settings, self.rng) for posterior in clusters.posteriors]
        return clusters.partition, tuple(
            replace(choice, converged=choice.converged and clusters.converged) for choice in choices
        )

    def _each(self, work: Callable[[int, np.random.Generator], Result], partition: Partition) -> list[Result]:
        return spread(lambda job: work(*job), enumerate(self.rng.spawn(partition.count)))

    @lazy
    def _pool(self) -> tuple[Study, Choice]:
        study = self._study(Partition.certain(np.zeros(self.episodes.tasks.max() + 1, int)), 0, False, self.rng)
        return study, from_study(study, self.unit, self.caps, None)

    def _by_paper(self, members: np.ndarray, rng: np.random.Generator) -> Choice:
        episodes = self.logged.select(np.flatnonzero(members[self.logged.tasks]))
        return by_paper(episodes, self.settings, rng)

    def _study(self, partition: Partition, group: int, borrow: bool, rng: np.random.Generator) -> Study:
        """The group's episodes and, where it borrows, others' at a weight that fades as its own grow."""
        episodes = self.episodes
        inside = partition.labels[episodes.tasks] == group
        chosen = episodes.some_of(np.flatnonzero(inside), MAX_GROUP_ROWS, rng)
        weights = np.ones(len(chosen))
        if borrow and episodes.lengths[chosen].sum() < 4 * _BORROWED_ROWS:
            others = episodes.some_of(np.flatnonzero(~inside), _BORROWED_ROWS, rng)
            kinship = partition.affinity(group)[episodes.tasks[others]]
            chosen = np.append(chosen, others)
            weights = np.append(weights, np.minimum(1, kinship + _POOL_EPISODES / len(others)))
        return Study(replace(episodes.select(chosen), weights=weights), self.sides[chosen], self.shared, rng)

    def _merged(
        self, partition: Partition, studies: list[Study], known: dict[int, Choice | None]
    ) -> tuple[Partition, list[Study], dict[int, Choice | None]]:
        hosts = hosts_of(studies)
        merged = partition.merged(hosts)
        if merged.count == 1:
            return merged, [], {}
        sources = [np.unique(partition.labels[merged.labels == group]) for group in range(merged.count)]

        def study(group: int, rng: np.random.Generator) -> Study:
            return studies[sources[group][0]] if len(sources[group]) == 1 else self._study(merged, group, True, rng)

        return (
            merged,
            self._each(study, merged),
            {group: known[old[0]] if len(old) == 1 else None for group, old in enumerate(sources)},
        )
