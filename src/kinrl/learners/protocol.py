"""What a learner is given, and what it gives back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.caching import lazy
from kinrl.constraints.caps import Cap
from kinrl.learners.guards import Guards
from kinrl.learners.shape import LogShape
from kinrl.learners.transitions import FeatureRows
from kinrl.logs.log import Log
from kinrl.policies.scoring import Function
from kinrl.policies.tasks import Choice, TaskPolicies
from kinrl.settings import Settings
from kinrl.simulator.world import Simulator


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    """The same in every fold."""
    policies: TaskPolicies
    rank: float
    """Where held-out episodes cannot tell candidates apart, the lowest wins. `ranks.py` names them."""
    simulator: Simulator | None = None
    """The one in which it was trained."""
    finish: Callable[[], TaskPolicies] | None = None
    """Gives the form in which to deliver it, which has the same value and is slow to make."""

    def finished(self) -> TaskPolicies:
        return self.finish() if self.finish else self.policies


@dataclass(frozen=True, eq=False)
class Earlier:
    """A fit to go on from."""

    trained: TaskPolicies
    changed: Ints
    """The tasks that have new episodes."""


@dataclass(frozen=True, eq=False)
class Training:
    """The rows to learn from. Rewards are net of costs, higher is better, and propensities are known."""

    log: Log
    settings: Settings
    shape: LogShape
    rng: np.random.Generator
    caps: tuple[Cap, ...] = ()
    """Every candidate is kept to them afterwards, so a learner need only heed them to choose better."""
    earlier: Earlier | None = None
    delivered: bool = True
    """False for a fold, whose policies are only valued."""

    @lazy
    def rows(self) -> FeatureRows:
        """The log as arrays: `features` and their `names`, `actions`, `rewards`, `propensities` and `following`."""
        return FeatureRows(self.log, self.settings, self.shape, self.rng)

    @lazy
    def guards(self) -> Guards:
        return Guards(self.rows)

    def candidate(self, name: str, scores: Callable[[Floats], Floats], rank: float = 0.0) -> Candidate:
        """The policy that takes the best open action by `scores`: `[rows, features]` to `[rows, actions]`."""
        policy = self.rows.policy((Function(scores, len(self.rows.names)),), unit=1.0)
        return Candidate(name, TaskPolicies.shared(self.rows.tasks, Choice(policy, name), self.rows.traits), rank)


class Learner(Protocol):
    """Episodes in, candidate policies out. It is called once on all the rows, and once for each fold."""

    def candidates(self, training: Training) -> Iterable[Candidate]: ...


class BuiltInLearner(Learner, Protocol):
    def suits(self, shape: LogShape, settings: Settings) -> bool:
        """Whether to run on such a log."""
