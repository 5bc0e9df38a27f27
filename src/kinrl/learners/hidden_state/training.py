"""From episodes to groups of tasks and a policy for each."""

from collections import Counter
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from operator import call

import numpy as np

from kinrl.arrays import Ints
from kinrl.caching import lazy
from kinrl.constraints.caps import Cap
from kinrl.kernels.pool import parallel_map
from kinrl.kernels.processes import shared_out
from kinrl.learners.hidden_state.choices import from_precedent, from_selection
from kinrl.learners.hidden_state.merging import hosts_of, with_few_tiny_groups, without_twins, worth_range
from kinrl.learners.hidden_state.selection import FitContext, PolicySelection
from kinrl.learners.hidden_state.task_features import with_features
from kinrl.learners.protocol import Earlier, Training
from kinrl.logs.episodes import Episodes
from kinrl.logs.splits import in_pieces, manageable, stratified_folds
from kinrl.models.dependence import without_noise
from kinrl.models.rewards import standardized
from kinrl.models.sizing import rows_for
from kinrl.policies.partition import Partition
from kinrl.policies.protocol import FittedPolicy
from kinrl.policies.tasks import Choice, TaskPolicies
from kinrl.sharing.counts import Evidence, group_by_counts

MAX_GROUP_ROWS = 150_000
"""A group with more learns from a sample; a model of up to 96 states gains little from the rest."""


Members = tuple[int, ...]


Learn = Callable[[Episodes, np.random.Generator], Choice]
Grouping = Callable[[Episodes, np.random.Generator], tuple[Partition, tuple[Choice, ...] | None]]


def train(
    training: Training,
    learn: Learn | None = None,
    grouping: Grouping | None = None,
    precedent: TaskPolicies | None = None,
) -> TaskPolicies:
    """`learn` stands in for planning, on all a group's episodes, and `grouping` for the tasks' counts.

    A fold does not hold again the contests whose results in its `precedent` were not in doubt.
    """
    settings, rng, earlier, episodes = training.settings, training.rng, training.earlier, training.log.episodes
    tasks, renumbered = np.unique(episodes.tasks, return_inverse=True)
    episodes = replace(episodes, tasks=renumbered.astype(np.int32))
    trainer = _Trainer(episodes, training, learn, _untouched(earlier, tasks))
    if precedent and not (settings.nodes or training.caps):
        trainer.follow(precedent, tasks)
    if len(tasks) == 1 or settings.sharing == "pool":
        return TaskPolicies.shared(tasks, trainer.pool)

    evidence, choices = Evidence.of(trainer.sample, len(tasks)), None
    if grouping:
        partition, choices = grouping(episodes, trainer.rng_of(()))
    elif settings.sharing == "none":
        partition = Partition.certain(np.arange(len(tasks)))
    else:
        evidence = evidence if settings.imitate else replace(evidence, behaviour=None)
        start, skilled = earlier.trained.groups_of(tasks) if earlier else None, trainer.shared.skilled
        partition, evidence = group_by_counts(evidence, episodes.action_count, rng, skilled=skilled, start=start)
        partition = with_few_tiny_groups(partition, np.bincount(episodes.tasks, episodes.lengths))
        if partition.count > (precedent.partition.count if precedent and trainer.all_settled else 1):
            partition = partition.merged(hosts_of(trainer.selections(partition.members)))
    choices = choices or trainer.choices(partition)
    if settings.sharing == "auto":
        # Where actions steer nothing, tasks are alike exactly when the same rule suits them.
        partition, choices = without_twins(partition, choices, any_size=not evidence.dynamics)
    if partition.count == 1:
        return TaskPolicies(tasks, partition, choices, choices[0], None)
    return with_features(
        TaskPolicies(tasks, partition, choices, trainer.pool, evidence.profiles(partition)), training.log
    )


def _untouched(earlier: Earlier | None, tasks: Ints) -> dict[Members, Choice]:
    """The policy of each group without new episodes, by its members' places in `tasks`."""
    if earlier is None:
        return {}
    groups = earlier.trained.groups_of(tasks)
    touched = set(groups[np.isin(tasks, earlier.changed)])
    return {
        tuple(np.flatnonzero(groups == group)): choice
        for group, choice in enumerate(earlier.trained.choices)
        if group not in touched and choice.q is None
    }


class _Trainer:
    """Each set of tasks has its own stream of random numbers, so the order of the work changes nothing."""

    def __init__(
        self, episodes: Episodes, training: Training, learn: Learn | None, kept: dict[Members, Choice]
    ) -> None:
        settings, rng = training.settings, training.rng
        self.logged, self.settings, self.caps, self.learn, self.kept = episodes, settings, training.caps, learn, kept
        self.sample = manageable(episodes, rng)
        self.episodes, self.unit = standardized(in_pieces(without_noise(self.sample), 8))
        self.sides, self.seed = stratified_folds(self.episodes, 2, rng), int(rng.integers(2**32))
        self.shared = FitContext.of(
            self.episodes.sample(MAX_GROUP_ROWS, rng), settings, steered=bool(training.shape.steered_labels)
        )
        self.everyone: Members = tuple(range(episodes.tasks.max() + 1))
        self._selections: dict[Members, PolicySelection] = {}
        self._precedents: list[Choice] = []
        self._pool_precedent: Choice | None = None
        self._most_states: int | None = None

    def follow(self, precedent: TaskPolicies, tasks: Ints) -> None:
        self.shared = replace(self.shared, delivered=False)
        self._precedents = [*map(precedent.choice, precedent.groups_of(tasks))]
        # Beside groups, the pool is only their rival, and a choice that flatters it is the cautious one.
        rival = precedent.partition.count > 1 and precedent.pool.method == "model"
        self._pool_precedent = precedent.pool if rival or precedent.pool.is_decisive else None

    @property
    def all_settled(self) -> bool:
        return bool(self._precedents) and all(each.is_decisive and not each.pooled for each in self._precedents)

    @lazy
    def pool(self) -> Choice:
        return self._job(self.everyone, self._pool_precedent, None)()

    def choices(self, partition: Partition) -> tuple[Choice, ...]:
        """With `auto`, a group whose own data cannot beat the pool's policy takes that one."""
        if partition.count == 1:
            if self._pool_precedent and not self._pool_precedent.is_decisive:
                self._pool_precedent = None
            return (self.pool,)
        # A model of many worlds at once gains likelihood at every size, and little else.
        self._most_states = 2 * max((each.sizing.states for each in self._selections.values()), default=0) or None
        precedents = [*map(self._settled, partition.members)]
        contested = self.settings.sharing == "auto" and not self.learn and None in precedents
        finalists = None
        if contested:
            self._pool_precedent = None
            if self.everyone not in self.kept:
                # The groups' contests wait for the pool's entry, so they try their own candidates meanwhile.
                waiting = [own for own, precedent in zip(partition.members, precedents, strict=True) if not precedent]
                tried = [self.everyone, *(own for own in waiting if own in self._selections and own not in self.kept)]
                self._selections |= zip(
                    tried, shared_out([partial(_tried, self._selector(own)) for own in tried]), strict=True
                )
                finalists = self._selections[self.everyone].finalists()
        jobs = [self._job(self.everyone, self._pool_precedent, None)]
        jobs += [self._job(*each, finalists) for each in zip(partition.members, precedents, strict=True)]
        self.pool, *found = parallel_map(call, jobs) if self.learn else shared_out(jobs)
        return tuple(
            replace(self.pool, pooled=True, search=replace(self.pool.search, scores=each.search.scores))
            if each.pooled and own not in self.kept
            else each
            for own, each in zip(partition.members, found, strict=True)
        )

    def selections(self, groups: Sequence[Members]) -> list[PolicySelection]:
        found = shared_out([partial(_planned, self._selector(members)) for members in groups])
        self._selections |= zip(groups, found, strict=True)
        return found

    def _selector(self, members: Members) -> Callable[[], PolicySelection]:
        if members in self._selections:
            return partial(copy, self._selections[members])
        rng, most = self.rng_of(members), self._most_states if members == self.everyone else None
        chosen = self._sample(members, MAX_GROUP_ROWS, rng)
        return partial(PolicySelection, self.episodes.select(chosen), self.sides[chosen], self.shared, rng, most)

    def _settled(self, members: Members) -> Choice | None:
        """The precedent of most of these tasks, if it was decisive."""
        commonest = Counter(self._precedents[task] for task in members).most_common(1) if self._precedents else []
        return next((choice for choice, _ in commonest if choice.is_decisive and not choice.pooled), None)

    def _job(
        self, members: Members, precedent: Choice | None, finalists: list[FittedPolicy] | None
    ) -> Callable[[], Choice]:
        """It holds only what it needs, so that another process can do it."""
        if members in self.kept:
            return partial(copy, self.kept[members])
        rng = self.rng_of(members)
        if self.learn:
            return partial(self.learn, self.logged.select(np.flatnonzero(np.isin(self.logged.tasks, members))), rng)
        if precedent and precedent.planning:
            rows = min(rows_for(precedent.planning.model.states), MAX_GROUP_ROWS)
            episodes = self.episodes.select(self._sample(members, rows, rng))
            return partial(from_precedent, precedent, episodes, self.shared, rng)
        return partial(_chosen, self._selector(members), self.unit, self.caps, finalists)

    def _sample(self, members: Members, rows: int, rng: np.random.Generator) -> Ints:
        return self.episodes.some_of(np.flatnonzero(np.isin(self.episodes.tasks, members)), rows, rng)

    def rng_of(self, members: Members) -> np.random.Generator:
        return np.random.default_rng([self.seed, len(members), *members[:1]])


def _planned(selector: Callable[[], PolicySelection]) -> PolicySelection:
    """With the work done that merging asks of it. A selection keeps what it has worked out."""
    selection = selector()
    worth_range(selection)
    return selection


def _tried(selector: Callable[[], PolicySelection]) -> PolicySelection:
    selection = selector()
    selection.rank()
    return selection


def _chosen(
    selector: Callable[[], PolicySelection],
    unit: float,
    caps: Sequence[Cap],
    finalists: list[FittedPolicy] | None,
) -> Choice:
    return from_selection(selector(), unit, caps, finalists)
