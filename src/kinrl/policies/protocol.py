"""What the simulator, the estimators and the agent need of a policy."""

from typing import Protocol

import numpy as np

from kinrl.arrays import Floats, Ints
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

    def begin(self, observations: Ints) -> np.ndarray: ...

    def advance(self, memory: np.ndarray, moves: Ints, observations: Ints) -> np.ndarray: ...

    def probabilities(self, memory: np.ndarray) -> Floats:
        """`[episodes, actions]`."""

    def replay(self, episodes: Episodes) -> Floats:
        """`[rows, actions]`: what the policy would do at each row, had the logged history happened."""


def replay_by_steps(policy: Policy, episodes: Episodes) -> Floats:
    """`Policy.replay` from the other three methods, one time step at a time."""
    order = np.argsort(-episodes.lengths, kind="stable")
    firsts, lengths = episodes.firsts[order], episodes.lengths[order]
    result = np.empty((episodes.rows, episodes.action_count), np.float32)
    memory = policy.begin(episodes.observations[firsts])
    result[firsts] = policy.probabilities(memory)
    for step in range(1, lengths[0]):
        rows = firsts[: np.searchsorted(-lengths, -step)] + step
        memory = policy.advance(memory[: len(rows)], episodes.moves[rows - 1], episodes.observations[rows])
        result[rows] = policy.probabilities(memory)
    return result
