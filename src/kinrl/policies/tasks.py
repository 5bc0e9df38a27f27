"""A policy for every task, and how each came about."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.logs.episodes import Episodes
from kinrl.policies.model import Model
from kinrl.policies.partition import Partition
from kinrl.policies.profiles import Profiles
from kinrl.policies.protocol import FittedPolicy
from kinrl.policies.scoring import ScoringPolicy
from kinrl.policies.traits import TaskTraits


@dataclass(frozen=True)
class Score:
    method: str
    setting: float
    lead: float
    """Over the worst candidate, in the judging models. It ranks candidates, and estimates nothing."""


@dataclass(frozen=True)
class Search:
    """How the learner got there, for the report. Nothing acts on it."""

    converged: bool | None = None
    """None for a method that does not run to convergence."""
    objectives: tuple[float, ...] = ()
    scores: tuple[Score, ...] = ()
    """Only in fits saved before format 3, where each group ranked its own candidates."""
    likelihoods: tuple[tuple[int, float], ...] = ()
    """Each size of model tried, and its held-out log likelihood a row."""


@dataclass(frozen=True, eq=False)
class Planning:
    """What the hidden-state learner found of a group's world."""

    model: Model
    """Of standardised rewards."""
    tabular: bool = False
    """Counts by observation served better than the model."""
    constant: Floats | None = None
    """The action probabilities of the best constant rule, where such rules were among the candidates."""


@dataclass(frozen=True, eq=False)
class Explanation:
    tree: ScoringPolicy | None = None
    """The small tree that was not delivered, since it would give up too much."""
    relevance: tuple[tuple[str, float], ...] = ()
    """The columns that sway the policy, and the share of its decisions that each changes when it is shuffled."""


@dataclass(frozen=True, eq=False)
class Choice:
    """The policy chosen for some tasks, and the method that gave it."""

    policy: FittedPolicy
    method: str
    setting: float = 0
    """The blend of `model`, the power of `tempered`, or the action of `constant`."""
    pooled: bool = False
    """The groups' own policies could not beat that of all tasks together, so this is that policy."""
    q: ScoringPolicy | None = None
    """The model of each action's value that the policy is, or was distilled from."""
    planning: Planning | None = None
    search: Search = Search()
    explanation: Explanation = Explanation()


@dataclass(frozen=True, eq=False)
class TaskPolicies:
    tasks: Ints
    """The sorted numbers of the tasks that had episodes; the partition is over these."""
    partition: Partition
    choices: tuple[Choice, ...]
    """One for each group."""
    pool: Choice
    """For all tasks together."""
    profiles: Profiles | None
    """None where there is one group."""
    traits: TaskTraits | None = None
    """Each task's own numbers, where the policy reads any."""

    @classmethod
    def shared(cls, tasks: Ints, choice: Choice, traits: TaskTraits | None = None) -> "TaskPolicies":
        return cls(tasks, Partition.certain(np.zeros(len(tasks), int)), (choice,), choice, None, traits)

    @property
    def has_effects(self) -> bool:
        """Whether actions have each task's own effects, from a hierarchical model."""
        return bool(self.traits and self.traits.effects)

    def groups_of(self, tasks: Ints) -> Ints:
        """Each task's group, or -1 if it had no episodes."""
        places = self.tasks.searchsorted(tasks).clip(max=len(self.tasks) - 1)
        return np.where(self.tasks[places] == tasks, self.partition.labels[places], -1)

    def choice(self, group: int) -> Choice:
        return self.pool if group < 0 else self.choices[group]

    @property
    def users(self) -> dict[Choice, Ints]:
        """Each distinct policy, and the tasks that it is for."""
        members = zip(self.choices, self.partition.members, strict=False)
        users = dict.fromkeys(self.choices, self.tasks) | {choice: self.tasks[[*own]] for choice, own in members}
        return users | {self.pool: self.tasks}

    def changed(self, change: Callable[[Choice, Ints], Choice]) -> "TaskPolicies":
        """With each distinct policy changed once. `change` is also given the tasks that it is for."""
        new = {choice: change(choice, tasks) for choice, tasks in self.users.items()}
        return replace(self, choices=tuple(new[choice] for choice in self.choices), pool=new[self.pool])

    def replay(self, episodes: Episodes) -> Floats:
        """`[rows, actions]`: what each episode's own policy would have done."""
        policies = [choice.policy for choice in (*self.choices, self.pool)]
        firsts: dict[int, int] = {}
        owners = np.array([firsts.setdefault(id(each), place) for place, each in enumerate(policies)])
        owners = owners[self.groups_of(episodes.tasks)]
        if owners.min() == owners.max():
            return policies[owners[0]].replay(episodes)
        chances, order = np.empty((episodes.rows, episodes.action_count), np.float32), np.argsort(owners, kind="stable")
        for chosen in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            chances[episodes.rows_of(chosen)] = policies[owners[chosen[0]]].replay(episodes.select(chosen))
        return chances
