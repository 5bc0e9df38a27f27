"""The exact value of a controller in a world, and the check of a solver's graph that rests on it."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, lgmres

from kinrl.arrays import Floats, Ints, normalized
from kinrl.errors import InputError
from kinrl.kernels.planning import back_up, choose_plans
from kinrl.logs.codebook import Codebook
from kinrl.policies.finite_state import FiniteStateController
from kinrl.policies.pg import SolverGraph
from kinrl.worlds.dynamics import Dynamics
from kinrl.worlds.model import Pomdp
from kinrl.worlds.translation import Translation

MAX_PAIRS = 5_000_000
"""Of a state and a node."""

_TOLERANCE = 1e-3  # As a share of the largest reward.
_MOST_BELIEFS = 64


def exact_value(
    world: Pomdp,
    controller: FiniteStateController,
    codebook: Codebook | None = None,
    horizon: int | None = None,
) -> float:
    """The expected discounted reward from the start, for ever or over `horizon` steps.

    States and nodes together form a Markov chain, whose values solve a linear system. A sampled controller
    acts just as one that draws a single node at each step, so the same system serves.
    """
    translation = Translation.between(world, codebook)
    if controller.greedy:
        raise InputError("A greedy controller is no finite chain, so it has no exact value. Simulate it.")
    if any(column.source != "table" for column in translation.codebook.columns):
        raise InputError("A controller that observes rewards or time must be simulated.")
    if horizon is None and world.discount == 1:
        raise InputError("With a discount of 1, values have no bound. Give a horizon.")
    if world.dynamics.states * controller.nodes > MAX_PAIRS:
        raise InputError(f"States times nodes may be at most {MAX_PAIRS:,}. Simulate this controller.")
    require_stationary(world, controller, translation)
    symbols = controller.alphabet.symbols(translation.codes)
    chain = _Chain(world.dynamics, controller, translation.actions, symbols[:-1])
    if horizon is None:
        values = chain.solve()
    else:
        values = np.zeros_like(chain.reward)
        for _ in range(horizon):
            values = chain.reward + chain.ahead(values)
    by_node, first = world.dynamics.starts[0] @ values, controller.start[symbols[-1]]
    return float(by_node[first] if controller.is_graph else by_node @ _in_float64(first))


def require_stationary(world: Pomdp, policy: object, translation: Translation) -> None:
    """Refuse a graph from pomdp-solve that is not a converged solution of this world.

    A converged graph's vectors meet its own Bellman equation. Without them there is a weaker test: a converged
    graph is optimal, so no backup improves on it.
    """
    if not isinstance(policy, SolverGraph):
        return
    model = replace(world, stops_at_reward=False).dynamics
    chain = _Chain(model, policy, translation.actions, policy.alphabet.symbols(translation.codes)[:-1])
    slack = _TOLERANCE * np.abs(model.reward).max()
    if policy.vectors is not None and policy.vectors.shape[1] == model.states:
        # The solver may have shifted every reward alike, or written costs.
        signed = policy.vectors.T, -policy.vectors.T
        converged = any(np.ptp(chain.reward + chain.ahead(values) - values) <= slack for values in signed)
    else:
        converged = world.discount < 1 and _room_to_improve(model, chain.solve()) <= slack
    if not converged:
        raise InputError(
            f"{policy.source} is not a converged solution of this model. In a finite-horizon file from pomdp-solve, "
            "successors are nodes of another epoch, so it cannot be run as a graph: solve without -horizon. "
            "If it converged for another model or discount, pass --stationary (in read_pg, stationary=True)."
        )


def _room_to_improve(model: Dynamics, values: Floats) -> float:
    """The most that one backup adds to the best node's value, at the start belief and at sure states."""
    sure = np.arange(0, model.states, -(-model.states // _MOST_BELIEFS))
    beliefs = np.vstack([model.starts, sure[:, None] == np.arange(model.states)])
    values = np.ascontiguousarray(values)
    tables = model.reward, model.discount, model.transition_rows
    plans, _ = choose_plans(beliefs, values, values.astype(np.float32), *tables, model.likelihood_rows)
    plans = plans[plans[:, 0].argsort()]
    bounds, follow = plans[:, 0].searchsorted(np.arange(model.actions + 1)), plans[:, 1:].T.astype(np.uint32, order="C")
    improved = back_up(values, bounds, follow, *tables, model.observation_rows, 1)
    return float(((beliefs @ improved).max(axis=1) - (beliefs @ values).max(axis=1)).max())


class _Chain:
    """Values are `[states, nodes]`. The matrix is far larger than its factors, so it is never formed."""

    def __init__(self, model: Dynamics, controller: FiniteStateController, actions: Ints, symbols: Ints) -> None:
        self.emission = _in_float64(controller.emission)
        self.reward = model.reward[actions].T @ self.emission.T
        self.moves: list[tuple[int, csr_array, list[tuple[Ints, Floats, np.ndarray]]]] = []
        links = controller.links if controller.is_graph else _in_float64(controller.links)
        for move in np.flatnonzero(self.emission.any(axis=0)).tolist():
            rows = slice(actions[move] * model.states, (actions[move] + 1) * model.states)
            sights = model.observation[rows].tocsc()
            spans = map(slice, sights.indptr[:-1], sights.indptr[1:])
            outcomes = [
                (sights.indices[span], sights.data[span, None], links[move, symbol])
                for span, symbol in zip(spans, symbols, strict=True)
                if span.start < span.stop
            ]
            self.moves.append((move, model.discount * model.transition[rows], outcomes))

    def ahead(self, values: Floats) -> Floats:
        """The discounted expectation of `values` one step later."""
        total = np.zeros_like(values)
        for move, transition, outcomes in self.moves:
            arrived = np.zeros_like(values)
            for states, chances, link in outcomes:
                arrived[states] += chances * (values[states][:, link] if link.ndim == 1 else values[states] @ link.T)
            total += transition @ arrived * self.emission[:, move]
        return total

    def solve(self) -> Floats:
        shape, size = self.reward.shape, self.reward.size
        system = LinearOperator((size, size), lambda v: v - self.ahead(v.reshape(shape)).ravel(), dtype=float)
        values, failed = lgmres(system, self.reward.ravel(), rtol=1e-10)
        if failed:
            raise InputError("The discount is too close to 1 for an exact value. Give a horizon.")
        return values.reshape(shape)


def _in_float64(chances: Floats) -> Floats:
    """Float32 rows miss 1 by about 1e-7, an error that the chain would multiply by 1 / (1 - discount)."""
    return normalized(chances.astype(np.float64))
