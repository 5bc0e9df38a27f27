"""From episodes to groups of tasks, and a policy for each by each recipe."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, partial
from operator import call

import numpy as np

from kinrl.arrays import Ints
from kinrl.constraints.caps import Cap
from kinrl.kernels.pool import parallel_map
from kinrl.kernels.processes import shared_out
from kinrl.learners.hidden_state.candidates import Recipe
from kinrl.learners.hidden_state.choices import choices_for, with_controllers
from kinrl.learners.hidden_state.group import MAX_GROUP_ROWS, FitContext, Group
from kinrl.learners.hidden_state.merging import hosts_of, with_few_tiny_groups, without_twins, worth_range
from kinrl.learners.hidden_state.task_features import with_features
from kinrl.learners.protocol import Candidate, Earlier, Training
from kinrl.logs.episodes import Episodes
from kinrl.logs.splits import in_pieces, manageable, stratified_folds
from kinrl.models.dependence import without_noise
from kinrl.models.rewards import standardized
from kinrl.policies.partition import Partition
from kinrl.policies.tasks import Choice, TaskPolicies
from kinrl.sharing.counts import Evidence, group_by_counts

Members = tuple[int, ...]
Learn = Callable[[Episodes, np.random.Generator], Choice]


class Trainer:
    """Each set of tasks has its own stream of random numbers, so the order of the work changes nothing."""

    def __init__(self, training: Training) -> None:
        self.training, self.settings, rng = training, training.settings, training.rng
        self.tasks, renumbered = np.unique(training.log.episodes.tasks, return_inverse=True)
        self.logged = replace(training.log.episodes, tasks=renumbered.astype(np.int32))
        sample = manageable(self.logged, rng)
        self.episodes = standardized(in_pieces(without_noise(sample), 8))[0]
        self.sides, self.seed = stratified_folds(self.episodes, 2, rng), int(rng.integers(2**32))
        steered = bool(training.shape.steered_labels)
        self.shared = FitContext.of(self.episodes.sample(MAX_GROUP_ROWS, rng), self.settings, steered=steered)
        self.everyone: Members = tuple(range(len(self.tasks)))
        self.pools = len(self.tasks) == 1 or self.settings.sharing == "pool"
        self.evidence = None if self.pools else Evidence.of(sample, len(self.tasks))
        self._kept = _untouched(training.earlier, self.tasks)
        self._groups: dict[Members, Group] = {}

    def partition(self) -> Partition:
        """By the tasks' counts, with groups merged where those split one world."""
        if self.evidence is None or self.settings.sharing == "none":
            return Partition.certain(np.arange(len(self.tasks)) * (not self.pools))
        evidence = self.evidence if self.settings.imitate else replace(self.evidence, behaviour=None)
        earlier, episodes = self.training.earlier, self.logged
        start = earlier.trained.groups_of(self.tasks) if earlier else None
        partition, self.evidence = group_by_counts(
            evidence, episodes.action_count, self.training.rng, skilled=self.shared.skilled, start=start
        )
        partition = with_few_tiny_groups(partition, np.bincount(episodes.tasks, episodes.lengths))
        if partition.count == 1:
            return partition
        found = shared_out([partial(_planned, self._group(members)) for members in partition.members])
        self._groups = dict(zip(partition.members, found, strict=True))
        return partition.merged(hosts_of(found))

    def planned(self, partition: Partition, recipes: Sequence[Recipe]) -> list[TaskPolicies]:
        """For each recipe. Those that come to the same thing share one object."""
        wanted, training = [*dict.fromkeys((*partition.members, self.everyone))], self.training
        fresh = [each for each in wanted if each not in self._kept]
        jobs = [partial(_chosen, self._group(each), recipes, training.caps, training.delivered) for each in fresh]
        found = dict(zip(fresh, shared_out(jobs), strict=True))
        by_group = [found.get(each) or [self._kept[each]] * len(recipes) for each in wanted]
        gathered = cache(lambda *choices: self.gathered(partition, choices[: partition.count], choices[-1]))
        return [*map(gathered, *by_group)]

    def learnt(self, learn: Learn, groups: Sequence[Members]) -> list[Choice]:
        """For each group, by another learner, from all its episodes as they were logged."""

        def job(members: Members) -> Callable[[], Choice]:
            if members in self._kept:
                return partial(copy, self._kept[members])
            own = self.logged.select(np.flatnonzero(np.isin(self.logged.tasks, members)))
            return partial(learn, own, self.rng_of(members))

        return parallel_map(call, [*map(job, groups)])

    def gathered(self, partition: Partition, choices: tuple[Choice, ...], pool: Choice) -> TaskPolicies:
        if self.evidence is None:
            return TaskPolicies.shared(self.tasks, pool)
        if self.settings.sharing == "auto":
            # Where actions steer nothing, tasks are alike exactly when the same rule suits them.
            partition, choices = without_twins(partition, choices, any_size=not self.evidence.dynamics)
        if partition.count == 1:
            return TaskPolicies(self.tasks, partition, choices, choices[0], None)
        profiles = self.evidence.profiles(partition)
        return with_features(TaskPolicies(self.tasks, partition, choices, pool, profiles), self.training.log)

    def candidate(self, name: str, policies: TaskPolicies, rank: float) -> Candidate:
        """Compiling is slow and keeps a plan's value, so it is left until the plan has won."""
        if self.settings.nodes or self.training.caps or not self.training.delivered:
            return Candidate(name, policies, rank)
        episodes = replace(self.episodes, tasks=self.tasks[self.episodes.tasks])
        finish = partial(with_controllers, policies, episodes, self.settings, self.seed, [*self._kept.values()])
        return Candidate(name, policies, rank, finish=finish)

    def rng_of(self, members: Members) -> np.random.Generator:
        return np.random.default_rng([self.seed, len(members), *members[:1]])

    def _group(self, members: Members) -> Callable[[], Group]:
        """It holds only what it needs, so that another process can do it."""
        if members in self._groups:
            return partial(copy, self._groups[members])
        # A model of many worlds at once gains likelihood at every size, and little else.
        most = 2 * max((each.sizing.states for each in self._groups.values()), default=0)
        rng, own = self.rng_of(members), np.flatnonzero(np.isin(self.episodes.tasks, members))
        chosen = self.episodes.some_of(own, MAX_GROUP_ROWS, rng)
        limit = most if members == self.everyone and most else None
        return partial(Group, self.episodes.select(chosen), self.sides[chosen], self.shared, rng, limit)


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


def _planned(make: Callable[[], Group]) -> Group:
    """With the work done that merging asks of it, which a group keeps."""
    worth_range(group := make())
    return group


def _chosen(make: Callable[[], Group], recipes: Sequence[Recipe], caps: Sequence[Cap], delivered: bool) -> list[Choice]:
    return choices_for(make(), recipes, caps, delivered=delivered)
