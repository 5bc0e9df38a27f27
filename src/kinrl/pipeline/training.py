"""From episodes to groups of tasks and a policy for each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from kinrl.arrays import Ints
from kinrl.caching import lazy
from kinrl.kernels.pool import spread
from kinrl.learners.rewards import standardized
from kinrl.logs.episodes import Episodes
from kinrl.pipeline.choices import by_paper, from_posterior, from_study
from kinrl.pipeline.merging import hosts_of, without_twins
from kinrl.pipeline.results import Choice, Trained
from kinrl.pipeline.selection import Shared, Study
from kinrl.pipeline.settings import Settings
from kinrl.pipeline.splits import dealt, in_pieces, manageable
from kinrl.policies.protocol import Policy
from kinrl.sharing.counts import Evidence, group_by_counts
from kinrl.sharing.gibbs import gibbs_variational
from kinrl.sharing.partition import Partition

MAX_GROUP_ROWS = 150_000
"""A group with more learns from a sample; a model of up to 96 states gains little from the rest."""

_GIBBS_NODES = 6

Members = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Earlier:
    """A fit to go on from."""

    trained: Trained
    changed: Ints
    """The tasks that have new episodes."""

    def untouched(self, tasks: Ints) -> dict[Members, Choice]:
        """The policy of each group without new episodes, by its members' places in `tasks`."""
        groups = self.trained.groups_of(tasks)
        touched = set(groups[np.isin(tasks, self.changed)])
        choices = enumerate(self.trained.choices)
        return {tuple(np.flatnonzero(groups == group)): choice for group, choice in choices if group not in touched}


def train(
    episodes: Episodes,
    settings: Settings,
    caps: Mapping[int, float],
    rng: np.random.Generator,
    *,
    earlier: Earlier | None = None,
) -> Trained:
    """The paper's methods learn from every episode given. All else, grouping included, takes a sample of many."""
    tasks, renumbered = np.unique(episodes.tasks, return_inverse=True)
    episodes = replace(episodes, tasks=renumbered.astype(np.int32))
    trainer = _Trainer(episodes, settings, caps, rng, earlier.untouched(tasks) if earlier else {})
    if len(tasks) == 1 or settings.sharing == "pool":
        return Trained(tasks, Partition.certain(np.zeros(len(tasks), int)), (trainer.pool,), trainer.pool, None)

    evidence, choices = Evidence.of(trainer.sample, len(tasks)), None
    if settings.sharing == "gibbs":
        partition, choices = trainer.by_gibbs()
    elif settings.sharing == "none":
        partition = Partition.certain(np.arange(len(tasks)))
    else:
        evidence = evidence if settings.imitate else replace(evidence, habits=None)
        start, skilled = earlier.trained.groups_of(tasks) if earlier else None, trainer.shared.skilled
        partition, evidence = group_by_counts(evidence, episodes.action_count, rng, skilled=skilled, start=start)
        partition = trainer.merged(partition)
    choices = choices or trainer.choices(partition)
    if settings.sharing == "auto":
        # Where actions steer nothing, tasks are alike exactly when the same rule suits them.
        partition, choices = without_twins(partition, choices, any_size=not evidence.dynamics)
    if partition.count == 1:
        return Trained(tasks, partition, choices, choices[0], None)
    return Trained(tasks, partition, choices, trainer.pool, evidence.profiles(partition))


class _Trainer:
    """Each set of tasks has its own stream of random numbers, so the order of the work changes nothing."""

    def __init__(
        self,
        episodes: Episodes,
        settings: Settings,
        caps: Mapping[int, float],
        rng: np.random.Generator,
        kept: dict[Members, Choice],
    ) -> None:
        self.logged, self.settings, self.caps, self.kept = episodes, settings, caps, kept
        self.sample = manageable(episodes, None, rng)
        self.episodes, self.unit = standardized(in_pieces(self.sample, 8))
        self.sides, self.seed = dealt(self.episodes, 2, rng), int(rng.integers(2**32))
        self.shared = Shared.of(self.episodes.sample(MAX_GROUP_ROWS, rng), settings)
        self.everyone: Members = tuple(range(episodes.tasks.max() + 1))
        self._studies: dict[Members, Study] = {}

    @lazy
    def pool(self) -> Choice:
        return self._choice(self.everyone, None)

    def choices(self, partition: Partition) -> tuple[Choice, ...]:
        """With `auto`, a group whose own data cannot beat the pool's policy takes that one."""
        if partition.count == 1:
            return (self.pool,)
        pool = self.pool
        studied = self._studies.get(self.everyone) if self.settings.sharing == "auto" else None
        fallback = (studied.finalists(), pool) if studied else None
        return tuple(spread(lambda members: self._choice(members, fallback), partition.members))

    def merged(self, partition: Partition) -> Partition:
        return partition if partition.count == 1 else partition.merged(hosts_of(spread(self._study, partition.members)))

    def by_gibbs(self) -> tuple[Partition, tuple[Choice, ...] | None]:
        """The paper's groups and, unless another method is asked for, the policies that come with them."""
        settings, rng = self.settings, self._rng(())
        clusters = gibbs_variational(
            self.logged,
            settings.discount,
            settings.nodes or _GIBBS_NODES,
            rng,
            concentration=settings.concentration,
            scale=settings.vb_scale,
        )
        if settings.method not in ("auto", "vb"):
            return clusters.partition, None
        return clusters.partition, tuple(from_posterior(posterior, settings, rng) for posterior in clusters.posteriors)

    def _choice(self, members: Members, fallback: tuple[list[Policy], Choice] | None) -> Choice:
        if members in self.kept:
            return self.kept[members]
        if self.settings.method in ("mv", "vb") or (self.settings.method, self.settings.sharing) == ("auto", "gibbs"):
            episodes = self.logged.select(np.flatnonzero(np.isin(self.logged.tasks, members)))
            return by_paper(episodes, self.settings, self._rng(members))
        study = self._study(members)
        if members != self.everyone:
            del self._studies[members]  # Ten thousand of them would not fit in memory.
        return from_study(study, self.unit, self.caps, fallback)

    def _study(self, members: Members) -> Study:
        if members not in self._studies:
            rng, episodes = self._rng(members), self.episodes
            chosen = episodes.some_of(np.flatnonzero(np.isin(episodes.tasks, members)), MAX_GROUP_ROWS, rng)
            self._studies[members] = Study(episodes.select(chosen), self.sides[chosen], self.shared, rng)
        return self._studies[members]

    def _rng(self, members: Members) -> np.random.Generator:
        return np.random.default_rng([self.seed, len(members), *members[:1]])
