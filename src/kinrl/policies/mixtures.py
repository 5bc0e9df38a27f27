"""Policies made of other policies."""

from dataclasses import dataclass, replace

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, one_hot
from kinrl.logs.episodes import Episodes
from kinrl.policies.controller import Controller
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.protocol import FittedPolicy


@dataclass(frozen=True, eq=False, repr=False)
class Ensemble(FittedPolicy):
    """The average of controllers drawn from a posterior (Li, Liao and Carin, section 5.5.2)."""

    members: tuple[Controller, ...]
    greedy: bool = False

    def begin(self, observations: Ints) -> Floats:
        return np.stack([member.begin(observations) for member in self.members], axis=1)

    def advance(self, memory: Floats, moves: Ints, observations: Ints) -> Floats:
        moved = [member.advance(memory[:, index], moves, observations) for index, member in enumerate(self.members)]
        return np.stack(moved, axis=1)

    def preferences(self, memory: Floats) -> Floats:
        return np.mean([member.probabilities(memory[:, index]) for index, member in enumerate(self.members)], axis=0)

    def probabilities(self, memory: Floats) -> Floats:
        chances = self.preferences(memory)
        return one_hot(chances.argmax(axis=1), chances.shape[1]) if self.greedy else chances

    def memories(self, episodes: Episodes) -> Floats:
        return np.stack([member.memories(episodes) for member in self.members], axis=1)


@dataclass(frozen=True, eq=False, repr=False)
class Wrapped(FittedPolicy):
    """A policy that remembers and prefers as another does, and changes only its probabilities."""

    policy: FittedPolicy

    @property
    def nodes(self) -> int | None:
        return self.policy.nodes

    @property
    def leaves(self) -> int | None:
        return self.policy.leaves

    @property
    def reads_numbers(self) -> bool:
        return self.policy.reads_numbers

    @property
    def traits_read(self) -> list[int]:
        return self.policy.traits_read

    def columns_read(self, count: int) -> list[int]:
        return self.policy.columns_read(count)

    def begin(self, observations: np.ndarray) -> np.ndarray:
        return self.policy.begin(observations)

    def advance(self, memory: np.ndarray, moves: Ints, observations: np.ndarray) -> np.ndarray:
        return self.policy.advance(memory, moves, observations)

    def preferences(self, memory: np.ndarray) -> Floats:
        return self.policy.preferences(memory)

    def memories(self, episodes: Episodes) -> np.ndarray:
        return self.policy.memories(episodes)

    def with_traits(self, traits: Floats) -> FittedPolicy:
        return replace(self, policy=self.policy.with_traits(traits))

    def for_tasks(self, tasks: Ints) -> FittedPolicy:
        return replace(self, policy=self.policy.for_tasks(tasks))


@dataclass(frozen=True, eq=False, repr=False)
class Swapped(Wrapped):
    """A policy whose choice is sometimes swapped for another, as in exploring."""

    swaps: Floats
    """`[chosen action, action taken]`."""

    def probabilities(self, memory: np.ndarray) -> Floats:
        return self.policy.probabilities(memory) @ self.swaps


@dataclass(frozen=True, eq=False, repr=False)
class Thinned(Wrapped):
    """A policy that keeps to caps, by passing up some of its choices after closed actions have been replaced."""

    kept: Floats
    """`[actions]`: the share of each that stands."""
    free: Bools
    """`[actions]`: those without a cap."""
    instead: int
    """It takes what is passed up. Where it is closed, the best free action does; and with none open, nothing is."""

    @property
    def swaps(self) -> Floats:
        """Where every action is open."""
        return np.diag(self.kept) + np.outer(1 - self.kept, np.arange(len(self.kept)) == self.instead)

    def probabilities(self, memory: np.ndarray) -> Floats:
        return self.policy.probabilities(memory) @ self.swaps

    def chances(self, memory: np.ndarray, allowed: Bools | None) -> Floats:
        if allowed is None:
            return self.probabilities(memory)
        chances, usable = self.policy.chances(memory, allowed), allowed & self.free
        best = np.where(
            usable[:, self.instead], self.instead, np.where(usable, self.preferences(memory), -np.inf).argmax(axis=1)
        )
        passed = chances * (1 - self.kept) * usable.any(axis=1, keepdims=True)
        return chances - passed + passed.sum(axis=1, keepdims=True) * one_hot(best, len(self.kept))


def swapped(policy: FittedPolicy, swaps: Floats) -> FittedPolicy:
    if isinstance(policy, DeterministicController):
        return replace(policy, emission=policy.emission @ swaps)
    if isinstance(policy, Swapped):
        return Swapped(policy.policy, policy.swaps @ swaps)
    return Swapped(policy, swaps)


def exploring(policy: FittedPolicy, share: float, action_count: int) -> FittedPolicy:
    """Act uniformly at random with probability `share`, within any caps."""
    if isinstance(policy, Thinned):
        return replace(policy, policy=exploring(policy.policy, share, action_count))
    return swapped(policy, (1 - share) * np.eye(action_count) + share / action_count) if share else policy


def core_of(policy: FittedPolicy) -> FittedPolicy:
    """The policy apart from its exploring and its caps."""
    return core_of(policy.policy) if isinstance(policy, Wrapped) else policy


def with_core(policy: FittedPolicy, core: FittedPolicy) -> FittedPolicy:
    return replace(policy, policy=with_core(policy.policy, core)) if isinstance(policy, Wrapped) else core


def unrestricted(policy: FittedPolicy) -> FittedPolicy:
    """The same policy wherever every action is open, with its caps as plain swaps."""
    return swapped(policy.policy, policy.swaps) if isinstance(policy, Thinned) else policy


@dataclass(frozen=True, eq=False, repr=False)
class Widened(FittedPolicy):
    """A policy on a log with more actions or columns than it knows. It takes such actions only if all others are
    closed."""

    policy: FittedPolicy
    known: int
    actions: int
    default: int
    columns: int | None = None
    """How many of the log's observation columns it knows, if the log has gained some."""

    @property
    def reads_numbers(self) -> bool:
        return self.policy.reads_numbers

    def for_tasks(self, tasks: Ints) -> FittedPolicy:
        return replace(self, policy=self.policy.for_tasks(tasks))

    def begin(self, observations: np.ndarray) -> np.ndarray:
        return self.policy.begin(observations[:, : self.columns])

    def advance(self, memory: np.ndarray, moves: Ints, observations: np.ndarray) -> np.ndarray:
        return self.policy.advance(memory, np.minimum(moves, self.known), observations[:, : self.columns])

    def memories(self, episodes: Episodes) -> np.ndarray:
        """An action that it does not know counts as a forced default."""
        known, counts = episodes.actions < self.known, episodes.code_counts[: self.columns]
        episodes = replace(episodes, observations=episodes.observations[:, : self.columns], code_counts=counts)
        actions = np.where(known, episodes.actions, np.int16(self.default))
        return self.policy.memories(
            replace(
                episodes,
                actions=actions,
                available=episodes.available & known,
                action_count=self.known,
                allowed=None,
                permitted=None,
            )
        )

    def probabilities(self, memory: np.ndarray) -> Floats:
        return np.pad(self.policy.probabilities(memory), ((0, 0), (0, self.actions - self.known)))

    def chances(self, memory: np.ndarray, allowed: Bools | None) -> Floats:
        if allowed is None or not allowed[:, : self.known].any(axis=1).all():
            return super().chances(memory, allowed)
        return np.pad(self.policy.chances(memory, allowed[:, : self.known]), ((0, 0), (0, self.actions - self.known)))

    def preferences(self, memory: np.ndarray) -> Floats:
        return np.pad(self.policy.preferences(memory), ((0, 0), (0, self.actions - self.known)), constant_values=-1e30)
