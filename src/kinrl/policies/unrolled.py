"""A controller, acting greedily, as a graph with one action a node and one successor an observation."""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Ints
from kinrl.errors import InputError
from kinrl.policies.deterministic import alike_nodes
from kinrl.policies.finite_state import FiniteStateController

MAX_UNROLLED_NODES = 2000

# Memories that round to the same multiple of a grid share a node. The finest grid that fits is used.
_GRIDS = (1e-6, 0.01, 0.03, 0.1, 0.3, 1.0)
_MAX_LINKS = 200_000
_TRIAL_EPISODES, _TRIAL_STEPS = 200, 50


@dataclass(frozen=True, eq=False)
class Unrolled:
    starts: Ints
    """`[first observations]`. The first of them starts in node 0."""
    actions: Ints
    """`[nodes]`."""
    successors: Ints
    """`[nodes, observations]`."""
    agreement: float | None = None
    """None where the graph is exact; otherwise its share of the greedy actions, on random observations."""


def unroll(controller: FiniteStateController, firsts: Ints, observations: Ints) -> Unrolled:
    """Follow every memory reachable from the `firsts`, through `observations`; both are `[rows, columns]`."""
    if controller.is_graph:
        exact = _explore(controller, firsts, observations, 1, controller.nodes)
        assert exact is not None
        return exact
    limit = min(MAX_UNROLLED_NODES, _MAX_LINKS // len(observations))
    for grid in _GRIDS:
        if graph := _explore(controller, firsts, observations, grid, limit):
            graph = _minimized(graph)
            if grid == _GRIDS[0]:
                return graph
            agreement = _agreement(controller, graph, firsts, observations)
            return Unrolled(graph.starts, graph.actions, graph.successors, agreement)
    raise InputError(f"This controller needs over {limit:,} deterministic nodes. Export it as json instead.")


def _explore(
    controller: FiniteStateController, firsts: Ints, observations: Ints, grid: float, limit: int
) -> Unrolled | None:
    numbers: dict[tuple[int, bytes], int] = {}
    memories: list[np.ndarray] = []
    actions: list[int] = []

    def nodes_of(batch: np.ndarray) -> list[int]:
        chosen = controller.probabilities(batch).argmax(axis=1).tolist()
        nodes = []
        for memory, action, cell in zip(batch, chosen, np.rint(batch / grid).astype(np.int32), strict=True):
            nodes.append(numbers.setdefault((action, cell.tobytes()), len(numbers)))
            if len(numbers) > len(memories):
                memories.append(memory)
                actions.append(action)
        return nodes

    starts = nodes_of(controller.begin(firsts))
    successors: list[list[int]] = []
    while len(successors) < len(memories):
        if len(memories) > limit:
            return None
        node, count = len(successors), len(observations)
        copies = np.repeat([memories[node]], count, axis=0)
        successors.append(nodes_of(controller.advance(copies, np.full(count, actions[node]), observations)))
    return Unrolled(np.array(starts), np.array(actions), np.array(successors))


def _minimized(graph: Unrolled) -> Unrolled:
    classes, members = alike_nodes(graph.actions, graph.successors)
    return Unrolled(classes[graph.starts], graph.actions[members], classes[graph.successors[members]])


def _agreement(controller: FiniteStateController, graph: Unrolled, firsts: Ints, observations: Ints) -> float:
    rng = np.random.default_rng(0)
    opening = rng.integers(len(firsts), size=_TRIAL_EPISODES)
    memory, nodes = controller.begin(firsts[opening]), graph.starts[opening]
    matches = []
    for seen in rng.integers(len(observations), size=(_TRIAL_STEPS, _TRIAL_EPISODES)):
        moves = graph.actions[nodes]
        matches.append(controller.probabilities(memory).argmax(axis=1) == moves)
        memory, nodes = controller.advance(memory, moves, observations[seen]), graph.successors[nodes, seen]
    return float(np.mean(matches))
