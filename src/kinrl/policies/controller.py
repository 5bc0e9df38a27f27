"""The regionalized policy representation (RPR) of Li, Liao and Carin, section 3.1."""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats, Ints, normalized
from kinrl.caching import lazy
from kinrl.logs.episodes import Episodes
from kinrl.policies.finite_state import FiniteStateController


@dataclass(frozen=True, eq=False, repr=False)
class Controller(FiniteStateController):
    """A stochastic controller. Its memory is a distribution over nodes, and it acts by eq. 8.

    The paper's mu is `start`, its pi is `emission` and its W is `transition`.
    """

    transition: Floats
    """`[actions + 1, symbols, nodes, next nodes]`."""
    greedy: bool = False

    @property
    def links(self) -> Floats:
        return self.transition

    def nodes_in(self, memory: Floats) -> Ints:
        return memory.argmax(axis=1)

    def advance(self, memory: Floats, moves: Ints, observations: Ints) -> Floats:
        weighed, symbols = memory * self.evidence.take(moves, axis=0), self.alphabet.symbols(observations)
        if len(memory) == 1:  # An agent's step, in which each call of NumPy counts.
            moved = weighed.dot(self.transition[moves[0], symbols[0]])
            return moved / mass if (mass := moved.sum()) else normalized(moved)
        return normalized((weighed[:, None] @ self.transition[moves, symbols])[:, 0])

    def probabilities(self, memory: Floats) -> Floats:
        chances = memory.dot(self.emission)
        return self._certainties.take(chances.argmax(axis=1), axis=0) if self.greedy else chances

    def preferences(self, memory: Floats) -> Floats:
        return memory.dot(self.emission)

    def memories(self, episodes: Episodes) -> Floats:
        from kinrl.kernels.replays import track  # Imported here so that a deployed agent starts without Numba.

        # The kernel checks no index, so reshaping here must fail for tables that do not fit.
        shape = episodes.action_count + 1, len(self.alphabet), self.nodes, self.nodes
        transition = np.ascontiguousarray(self.transition, np.float32).reshape(shape)
        evidence = np.ascontiguousarray(self.evidence, np.float32).reshape(shape[0], self.nodes)
        symbols = self.alphabet.symbols(episodes.observations)
        memories = np.zeros((episodes.rows, self.nodes), np.float32)
        memories[episodes.firsts] = self.start[symbols[episodes.firsts]]
        track(episodes.offsets, episodes.moves, symbols, evidence, transition, memories)
        return memories

    @lazy
    def evidence(self) -> Floats:
        """`[moves, nodes]`. A forced move tells nothing of the node."""
        return np.vstack([self.emission.T, np.ones(self.nodes, self.emission.dtype)])

    @lazy
    def _certainties(self) -> Floats:
        return np.eye(self.emission.shape[1], dtype=np.float32)
