"""What a fit leaves behind. This is all that a deployed agent loads, so it imports no compiled code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.evaluation.effects import Effects
from kinrl.evaluation.value import Value
from kinrl.logs.codebook import Codebook
from kinrl.logs.roles import Roles
from kinrl.pipeline.settings import Settings
from kinrl.policies.mixtures import exploring
from kinrl.policies.model import Model
from kinrl.policies.profiles import Profiles
from kinrl.policies.protocol import Policy
from kinrl.sharing.partition import Partition


@dataclass(frozen=True)
class Score:
    method: str
    setting: float
    lead: float
    """Over the worst candidate, in the judging models. It ranks candidates, and estimates nothing."""


@dataclass(frozen=True, eq=False)
class Choice:
    policy: Policy
    method: str
    setting: float = 0
    """The blend of `model`, the power of `tempered`, or the action of `constant`."""
    pooled: bool = False
    """The group's own data could not beat the policy of all tasks together, so this is that policy."""
    converged: bool | None = None
    """None for a method that does not run to convergence."""
    objectives: tuple[float, ...] = ()
    scores: tuple[Score, ...] = ()
    likelihoods: tuple[tuple[int, float], ...] = ()
    """Each size of model tried, and its held-out log likelihood a row."""
    model: Model | None = None
    """Of standardised rewards."""
    tabular: bool = False
    """Counts by observation served better than any hidden-state model."""
    lags: int = 0
    """How many of the last moves a tabular model takes in."""
    constant: Floats | None = None
    """The action probabilities of the best constant rule, where such rules were among the candidates."""

    @property
    def states(self) -> int:
        return self.model.states if self.model else 1


@dataclass(frozen=True, eq=False)
class Trained:
    tasks: Ints
    """The sorted numbers of the tasks that had episodes; the partition is over these."""
    partition: Partition
    choices: tuple[Choice, ...]
    """One for each group."""
    pool: Choice
    """For all tasks together."""
    profiles: Profiles | None
    """None where there is one group."""

    def groups_of(self, tasks: Ints) -> Ints:
        """Each task's group, or -1 if it had no episodes."""
        places = self.tasks.searchsorted(tasks).clip(max=len(self.tasks) - 1)
        return np.where(self.tasks[places] == tasks, self.partition.labels[places], -1)

    def choice(self, group: int) -> Choice:
        return self.pool if group < 0 else self.choices[group]


@dataclass(frozen=True, eq=False)
class Findings:
    """Whatever depends on a learnt policy or group comes from held-out episodes."""

    value: Value
    by_group: tuple[Value | None, ...]
    """Empty where there is one group, or too many to list."""
    rivals: Mapping[str, Value]
    """Against the best `constant` rule, one `pooled` policy or the `baseline`, each standing in for the logger."""
    effects: Effects | None = None
    """None where no two actions were left to chance."""


@dataclass(frozen=True, eq=False)
class Facts:
    """What was read."""

    rows: int
    episodes: int
    notes: tuple[str, ...]
    dropped: Mapping[str, int]
    estimated_propensities: bool
    fingerprint: str


@dataclass(frozen=True, eq=False)
class Result:
    codebook: Codebook
    roles: Roles
    task_names: tuple[str, ...]
    facts: Facts
    settings: Settings
    trained: Trained
    findings: Findings | None
    """None where no value was asked for."""

    def groups_of(self, names: Sequence[str]) -> Ints:
        """Each task's group, or -1 if it was not learnt from."""
        return self.trained.groups_of(np.array([self._numbers.get(name, -1) for name in names], int))

    def policy_of(self, group: int) -> Policy:
        """As delivered. Group -1 has the policy of all tasks together."""
        return exploring(self.trained.choice(group).policy, self.settings.explore, len(self.codebook.actions))

    @cached_property
    def groups(self) -> list[list[str]]:
        groups: list[list[str]] = [[] for _ in self.trained.choices]
        for task, group in zip(self.trained.tasks, self.trained.partition.labels, strict=True):
            groups[group].append(self.task_names[task])
        return groups

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.task_names)}
