"""The regionalized policy representation (RPR) of Li, Liao and Carin, section 3.1."""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats, Ints, normalized
from kinrl.caching import lazy
from kinrl.logs.episodes import Episodes
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.protocol import FittedPolicy


@dataclass(frozen=True, eq=False, repr=False)
class Controller(FittedPolicy):
    """A stochastic controller. Its memory is a distribution over nodes, and it acts by eq. 8."""

    alphabet: Alphabet
    start: Floats
    """mu, `[symbols, nodes]`: the first observation picks the row."""
    emission: Floats
    """pi, `[nodes, actions]`."""
    transition: Floats
    """W, `[actions + 1, symbols, nodes, next nodes]`, by move and then the observation that follows it."""
    greedy: bool = False
    """Take the likeliest action instead of sampling one."""

    @property
    def nodes(self) -> int:
        return len(self.emission)

    def begin(self, observations: Ints) -> Floats:
        return self.start[self.alphabet.symbols(observations)]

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
