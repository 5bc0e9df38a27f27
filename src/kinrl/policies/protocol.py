"""What the simulator, the estimators and the agent need of a policy."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np

from kinrl.arrays import Bools, Floats, Ints
from kinrl.logs.episodes import Episodes


class Policy(Protocol):
    """A policy with memory, run on a batch of episodes at once.

    Memory is an array whose first axis is the episode, and which has taken in the latest observation.
    Observations are `[episodes, columns]` of codes. A move is the action taken, or the number of actions
    where the default action was forced (`Episodes.moves`). Callers apply availability themselves.
    """

    @property
    def nodes(self) -> int | None:
        """The size of a controller; None for any other policy."""

    def begin(self, observations: np.ndarray) -> np.ndarray: ...

    def advance(self, memory: np.ndarray, moves: Ints, observations: np.ndarray) -> np.ndarray: ...

    def probabilities(self, memory: np.ndarray) -> Floats:
        """`[episodes, actions]`."""

    def replay(self, episodes: Episodes) -> Floats:
        """`[rows, actions]`: what the policy would do at each row, had the logged history happened."""


class FittedPolicy(ABC):
    """A `Policy` that a fit can deliver. It keeps to the actions that are open."""

    def __repr__(self) -> str:
        size = f" of {self.nodes} nodes" if self.nodes else f" of {self.leaves} leaves" if self.leaves else ""
        return f"<{type(self).__name__}{size}>"

    @property
    def nodes(self) -> int | None:
        return None

    @property
    def leaves(self) -> int | None:
        """The size of a decision tree; None for any other policy."""
        return None

    @property
    def reads_numbers(self) -> bool:
        """Whether its observations are `Episodes.readings`, in which a numeric column is not binned."""
        return False

    @property
    def is_graph(self) -> bool:
        """Whether its memory is the number of one node."""
        return False

    @property
    def traits_read(self) -> list[int]:
        """The places of the tasks' own numbers that it reads."""
        return []

    def columns_read(self, count: int) -> list[int]:
        """The places of those that it needs, of so many observation columns."""
        return [*range(count)]

    @abstractmethod
    def begin(self, observations: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def advance(self, memory: np.ndarray, moves: Ints, observations: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def probabilities(self, memory: np.ndarray) -> Floats: ...

    def preferences(self, memory: np.ndarray) -> Floats:
        """`[episodes, actions]`: higher is better. They say what to take in place of a closed action."""
        return self.probabilities(memory)

    def nodes_in(self, memory: np.ndarray) -> Ints:
        """A controller's likeliest node. Any other policy has one for each action."""
        return self.probabilities(memory).argmax(axis=1)

    def memories(self, episodes: Episodes) -> np.ndarray:
        """The memory at each logged row."""
        return memories_by_steps(self, episodes)

    def with_traits(self, traits: Floats) -> "FittedPolicy":
        """The same rule for other tasks: `[tasks, traits]`, or one row for all. Most policies read no traits."""
        return self

    def for_tasks(self, tasks: Ints) -> "FittedPolicy":
        """To `begin` and `advance` a batch that has one episode of each of these tasks."""
        return self

    def chances(self, memory: np.ndarray, allowed: Bools | None) -> Floats:
        """The probability of each closed action goes to the best open one, or evenly to several that tie."""
        chances = self.probabilities(memory)
        if allowed is None:
            return chances
        ranks = np.where(allowed, self.preferences(memory), -np.inf)
        best = ranks == ranks.max(axis=1, keepdims=True)
        closed = (chances * ~allowed).sum(axis=1, keepdims=True)
        return chances * allowed + closed * best / best.sum(axis=1, keepdims=True)

    def replay(self, episodes: Episodes) -> Floats:
        return self.chances(self.memories(episodes), episodes.choices).astype(np.float32, copy=False)


def memories_by_steps(policy: Policy, episodes: Episodes) -> np.ndarray:
    """The memory at each logged row, from `begin` and `advance`, one time step at a time."""
    order = np.argsort(-episodes.lengths, kind="stable")
    firsts, lengths = episodes.firsts[order], episodes.lengths[order]
    observations = episodes.readings() if getattr(policy, "reads_numbers", False) else episodes.observations
    memory = policy.begin(observations[firsts])
    result = np.empty((episodes.rows, *memory.shape[1:]), memory.dtype)
    result[firsts] = memory
    for step in range(1, lengths[0]):
        rows = firsts[: np.searchsorted(-lengths, -step)] + step
        memory = result[rows] = policy.advance(memory[: len(rows)], episodes.moves[rows - 1], observations[rows])
    return result


def replay_by_steps(policy: Policy, episodes: Episodes) -> Floats:
    """`Policy.replay` from the other three methods."""
    return policy.probabilities(memories_by_steps(policy, episodes)).astype(np.float32, copy=False)
