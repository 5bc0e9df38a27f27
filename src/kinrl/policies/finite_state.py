"""What stochastic and deterministic controllers have in common."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.protocol import FittedPolicy


@dataclass(frozen=True, eq=False, repr=False)
class FiniteStateController(FittedPolicy):
    """A node picks the action, and the move and the next observation pick the next node.

    Where `start` and `links` name a node, that is its number if the controller `is_graph`, and otherwise a
    distribution over nodes, along one more axis.
    """

    alphabet: Alphabet
    start: np.ndarray
    """`[symbols]`: the first observation picks the node."""
    emission: Floats
    """`[nodes, actions]`."""
    greedy = False
    """Whether it takes the likeliest action instead of drawing one."""

    @property
    def nodes(self) -> int:
        return len(self.emission)

    @property
    def is_graph(self) -> bool:
        return self.start.ndim == 1

    @property
    @abstractmethod
    def links(self) -> np.ndarray:
        """`[actions + 1, symbols, nodes]`: the next node, by move and then the observation that follows it."""

    def columns_read(self, count: int) -> list[int]:
        return super().columns_read(count) if len(self.alphabet) > 1 else []

    def begin(self, observations: Ints) -> np.ndarray:
        return self.start[self.alphabet.symbols(observations)]
