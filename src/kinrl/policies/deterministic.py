"""A controller that is always in exactly one node: the form that people read and other tools load."""

from dataclasses import dataclass, field, replace

import numpy as np

from kinrl.arrays import Floats, Ints, one_hot
from kinrl.logs.episodes import Episodes
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.finite_state import FiniteStateController


@dataclass(frozen=True, eq=False, repr=False)
class DeterministicController(FiniteStateController):
    """A controller with deterministic moves between nodes. Its memory is the number of its node."""

    successor: Ints
    """`[actions + 1, symbols, nodes]`. It is int16, like `start`."""
    ranking: Floats | None = field(default=None, kw_only=True)
    """`[nodes, actions]`: each node's preferences, where they say more than its probabilities."""

    @classmethod
    def constant(cls, probabilities: Floats, columns: int) -> "DeterministicController":
        """The one-node policy that ignores what it sees."""
        return cls(
            Alphabet(np.zeros((1, columns), np.int16)),
            np.zeros(1, np.int16),
            probabilities[None],
            np.zeros((len(probabilities) + 1, 1, 1), np.int16),
        )

    @classmethod
    def always(cls, action: int, actions: int, columns: int, instead: int | None = None) -> "DeterministicController":
        """Where the action is closed it takes `instead`, or else any that is open."""
        chosen = cls.constant(one_hot(np.array(action), actions), columns)
        return (
            chosen
            if instead is None
            else replace(chosen, ranking=2 * chosen.emission + (np.arange(actions) == instead))
        )

    @property
    def links(self) -> Ints:
        return self.successor

    def nodes_in(self, memory: Ints) -> Ints:
        return memory.astype(int)

    def advance(self, memory: Ints, moves: Ints, observations: Ints) -> Ints:
        return self.successor[moves, self.alphabet.symbols(observations), memory]

    def probabilities(self, memory: Ints) -> Floats:
        return self.emission[memory]

    def preferences(self, memory: Ints) -> Floats:
        return (self.emission if self.ranking is None else self.ranking)[memory]

    def memories(self, episodes: Episodes) -> Ints:
        from kinrl.kernels.replays import walk  # Imported here so that a deployed agent starts without Numba.

        # The kernel checks no index, so taking and reshaping here must fail for tables that do not fit.
        known, shape = (
            np.arange(self.nodes, dtype=np.int16),
            (episodes.action_count + 1, len(self.alphabet), self.nodes),
        )
        start, successor = known.take(self.start).reshape(shape[1]), known.take(self.successor).reshape(shape)
        nodes, symbols = np.empty(episodes.rows, np.int16), self.alphabet.symbols(episodes.observations)
        walk(episodes.offsets, episodes.moves, symbols, start, successor, nodes)
        return nodes


def alike_nodes(actions: Ints, links: Ints) -> tuple[Ints, Ints]:
    """Each node's class, and each class's first node, where a class acts alike on every future (Moore's refinement).

    `links` is `[nodes, inputs]`.
    """
    classes, count = actions, 0
    while True:
        signatures = np.column_stack([classes, classes[links]])
        _, members, inverse = np.unique(signatures, axis=0, return_index=True, return_inverse=True)
        classes = members.argsort().argsort()[inverse.ravel()]
        if len(members) == count:
            return classes, np.sort(members)
        count = len(members)
