"""Running a controller along logged episodes, which costs the same for one long episode as for many short ones."""

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.kernels.jit import kernel

_LEAST_MASS = 1e-37  # The reciprocal of anything smaller overflows.


@kernel
def walk(offsets: Ints, moves: Ints, symbols: Ints, start: Ints, successor: Ints, nodes: Ints) -> None:
    """Fill in the node of a deterministic controller at each row."""
    for episode in range(len(offsets) - 1):
        nodes[offsets[episode]] = start[symbols[offsets[episode]]]
        for row in range(offsets[episode] + 1, offsets[episode + 1]):
            nodes[row] = successor[moves[row - 1], symbols[row], nodes[row - 1]]


@kernel
def track(offsets: Ints, moves: Ints, symbols: Ints, evidence: Floats, transition: Floats, memories: Floats) -> None:
    """Fill in a stochastic controller's memory at each row but an episode's first. Later rows must arrive as zeros.

    After a move that no node could have made, every node is equally likely.
    """
    nodes = memories.shape[1]
    for episode in range(len(offsets) - 1):
        for row in range(offsets[episode] + 1, offsets[episode + 1]):
            move, symbol, mass = moves[row - 1], symbols[row], np.float32(0)
            for node in range(nodes):
                weight = memories[row - 1, node] * evidence[move, node]
                for after in range(nodes):
                    memories[row, after] += weight * transition[move, symbol, node, after]
            for node in range(nodes):
                mass += memories[row, node]
            for node in range(nodes):
                memories[row, node] = memories[row, node] / mass if mass > _LEAST_MASS else np.float32(1 / nodes)
