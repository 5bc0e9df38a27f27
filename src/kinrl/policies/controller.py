"""The regionalized policy representation (RPR) of Li, Liao and Carin, section 3.1."""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats, Ints, normalized, one_hot
from kinrl.logs.episodes import Episodes
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.protocol import replay_by_steps


@dataclass(frozen=True, eq=False)
class Controller:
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
        evidence = np.vstack([self.emission.T, np.ones(self.nodes, self.emission.dtype)])
        weighed = memory * evidence[moves]
        matrices = self.transition[moves, self.alphabet.symbols(observations)]
        return normalized((weighed[:, None] @ matrices)[:, 0])

    def probabilities(self, memory: Floats) -> Floats:
        chances = memory @ self.emission
        return one_hot(chances.argmax(axis=1), chances.shape[1]) if self.greedy else chances

    def replay(self, episodes: Episodes) -> Floats:
        return replay_by_steps(self, episodes)
