"""Grouping tasks by the evidence of their counts."""

from dataclasses import dataclass, replace

import numpy as np

from kinrl.arrays import Ints
from kinrl.logs.episodes import Episodes
from kinrl.policies.profiles import Profiles
from kinrl.sharing.evidence import Counts, Dynamics, Earnings, habits, stacked, whereabouts
from kinrl.sharing.partition import Partition
from kinrl.sharing.process import Sampler
from kinrl.sharing.views import ignores_actions, reward_views


@dataclass(frozen=True, eq=False)
class Evidence:
    dynamics: tuple[Dynamics, ...]
    whereabouts: tuple[Counts | None, ...]
    """By column."""
    earnings: tuple[Earnings, ...]
    habits: Counts | None

    @classmethod
    def of(cls, episodes: Episodes, task_count: int) -> "Evidence":
        return cls(
            tuple(Dynamics.of(episodes, task_count, column) for column in range(len(episodes.code_counts))),
            tuple(whereabouts(episodes, task_count, column) for column in range(len(episodes.code_counts))),
            tuple(Earnings.of(episodes, task_count, view) for view in reward_views(episodes)),
            habits(episodes, task_count),
        )

    @property
    def counted(self) -> list[Counts]:
        overall = [self.whereabouts[dynamics.column] for dynamics in self.dynamics]
        return [*(dynamics.counts for dynamics in self.dynamics), *filter(None, overall)]

    def profiles(self, partition: Partition) -> Profiles:
        membership = partition.membership
        return Profiles(
            np.log(np.bincount(partition.labels) / len(partition.labels)),
            tuple(dynamics.lookup(membership) for dynamics in self.dynamics),
            tuple(earnings.lookup(membership) for earnings in self.earnings),
            self.earnings[0].baseline_variance,
        )


def group_by_counts(
    evidence: Evidence, action_count: int, rng: np.random.Generator, start: Ints | None = None
) -> tuple[Partition, Evidence]:
    """The groups, and the part of the evidence that they rest on."""

    def sample(counted: list[Counts], earned: tuple[Earnings, ...]) -> tuple[Partition, float]:
        sampler = Sampler(*stacked(counted, earned), rng)
        return sampler.run(start), sampler.log_posterior()

    partition, score = sample(evidence.counted, evidence.earnings)
    steered = tuple(each for each in evidence.dynamics if not ignores_actions(each, partition.membership, action_count))
    if len(steered) < len(evidence.dynamics):
        evidence = replace(evidence, dynamics=steered)
        partition, score = sample(evidence.counted, evidence.earnings)
    if evidence.habits is not None:
        # Loggers tell tasks apart only if one partition explains both them and the worlds as well as two do.
        joint, joint_score = sample([*evidence.counted, evidence.habits], evidence.earnings)
        if joint_score > score + sample([evidence.habits], ())[1]:
            partition = joint
    return partition, evidence
