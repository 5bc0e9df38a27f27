"""Fitting a controller by weighted EM: maximum value, tempered, and cloning.

Each maximises `sum_t c_t log p(a_0..t | o_0..t)` with `c_t = weight_t * ratio_t^power`, where the ratio is the
controller's probability of the logged prefix over the logger's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Bools, Floats, normalized
from kinrl.errors import InputError
from kinrl.kernels import passes
from kinrl.kernels.blocks import make_blocks
from kinrl.kernels.chain import FLOOR
from kinrl.kernels.parameters import ChainParameters
from kinrl.kernels.pool import parallel_map
from kinrl.logs.episodes import Episodes
from kinrl.models.em import EmRun, run_em
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.controller import Controller

MAX_CONTROLLER_NUMBERS = 50_000_000
"""The most transition probabilities that a stochastic controller may have: 200 MB."""

_BACKOFF = 1.0


@dataclass(frozen=True, eq=False)
class Learnt:
    controller: Controller
    objectives: tuple[float, ...]
    converged: bool


def reward_weights(episodes: Episodes, discount: float) -> Floats:
    """`[rows]`: `discount^t r_t / K` of eq. 11, with the rewards shifted to be non-negative.

    Where the world ends episodes early, a shift would pay for lingering, so it is paid on to the longest length.
    """
    lowest = float(episodes.rewards.min())
    shift = max(-lowest, 0) if episodes.length_is_earned else -lowest
    discounts = float(discount) ** np.arange(episodes.longest)
    weights = discounts[episodes.steps] * (episodes.rewards + shift)
    remaining = discounts.sum() - discounts.cumsum()[episodes.lengths - 1]
    weights[episodes.lasts] += shift * remaining.clip(min=0) * episodes.ended
    if not weights.any():
        weights[episodes.lasts] = 1  # Nothing tells the episodes apart, so imitate them all.
    return weights * episodes.row_weights / len(episodes)


def episode_weights(episodes: Episodes) -> Floats:
    """`[rows]`: weights that count every logged action alike."""
    weights = np.zeros(episodes.rows)
    weights[episodes.lasts] = episodes.episode_weights
    return weights


class ControllerData:
    """Episodes made ready for fitting controllers. Only the (move, observation) pairs that occur get a matrix."""

    def __init__(
        self, episodes: Episodes, weights: Floats, alphabet: Alphabet | None = None, taught: Bools | None = None
    ) -> None:
        """`taught` marks the rows whose action is to be explained; by default, every free choice."""
        self.alphabet = alphabet or Alphabet.seen_in(episodes)
        self.action_count = actions = episodes.action_count
        keys = self.alphabet.symbols(episodes.observations)
        later = episodes.followed + 1
        pairs, keys[later] = np.unique(
            episodes.moves[later - 1].astype(int) * len(self.alphabet) + keys[later], return_inverse=True
        )
        self.pair_moves, self.pair_symbols = np.divmod(pairs, len(self.alphabet))
        factors = episodes.moves if taught is None else np.where(taught, episodes.moves, actions)
        self.blocks = make_blocks(episodes.offsets, keys, factors[:, None], weights, episodes.propensities)
        self.groups = np.array([[0, actions]])
        self.shares = np.bincount(factors, minlength=actions + 1)[:actions]

    def table(self, start: Floats, transition: Floats, emission: Floats, forced: float) -> ChainParameters:
        """`emission` is `[actions, nodes]`; a last row, of `forced`, weighs the rows that teach nothing."""
        return ChainParameters.of(start, transition, np.vstack([emission, np.full(emission.shape[1], forced)]))

    def random_table(self, nodes: int, rng: np.random.Generator) -> ChainParameters:
        """Each node leans to one action, the commonest actions first."""
        if (self.action_count + 1) * len(self.alphabet) * nodes**2 > MAX_CONTROLLER_NUMBERS:
            raise InputError(
                f"A controller of {nodes} nodes for {self.action_count} actions and {len(self.alphabet)} observations "
                f"is past the limit of {MAX_CONTROLLER_NUMBERS:,} probabilities. Ask for fewer nodes."
            )
        emission = rng.gamma(2, 0.5 / self.action_count, (self.action_count, nodes))
        emission[np.resize(np.argsort(-self.shares, kind="stable"), nodes), np.arange(nodes)] += 2
        return self.table(
            normalized(rng.gamma(4, size=(len(self.alphabet), nodes))),
            normalized(rng.gamma(4, size=(len(self.pair_moves), nodes, nodes))),
            normalized(emission, axis=0),
            forced=1,
        )

    def arrivals(self, counts: ChainParameters) -> Floats:
        """`[symbols, nodes]`: where each observation leads, from whatever node and move."""
        arrivals = counts.start.astype(float)
        np.add.at(arrivals, self.pair_symbols, counts.transition.sum(axis=1))
        return normalized(arrivals + 0.1 * normalized(arrivals.sum(axis=0)))

    def controller(self, table: ChainParameters, counts: ChainParameters | None = None) -> Controller:
        """Pairs that never occurred go where their observation usually leads, by `counts`, or else anywhere."""
        nodes, symbols = table.states, len(self.alphabet)
        usual = np.full((symbols, nodes), 1 / nodes) if counts is None else self.arrivals(counts)
        transition = np.empty((self.action_count + 1, symbols, nodes, nodes), np.float32)
        transition[:] = usual[None, :, None, :]
        transition[self.pair_moves, self.pair_symbols] = normalized(table.transition)
        start = normalized(table.start)
        if counts is not None:
            unused = ~counts.start.any(axis=1)
            start[unused] = usual[unused]
            if not (self.pair_symbols == 0).any():
                transition[:, 0] = self._without_news(counts, transition[:, 0])
        return Controller(self.alphabet, start, normalized(table.emission[:-1].T), transition)

    def _without_news(self, counts: ChainParameters, fallback: Floats) -> Floats:
        """`[moves, nodes, next nodes]`: the transition averaged over whatever might have been seen."""
        moved = 1e-9 * fallback.astype(float)
        np.add.at(moved, self.pair_moves, counts.transition)
        return normalized(moved)


def maximum_value(
    data: ControllerData,
    nodes: int,
    rng: np.random.Generator,
    *,
    restarts: int = 3,
    iterations: int = 200,
    inner_iterations: int = 1,
) -> Learnt:
    """Table 1. The objective is the logarithm of the empirical value, eq. 11, of the shifted rewards.

    More than one inner iteration gives the double EM of eq. 23, which holds the recomputed rewards fixed meanwhile.
    """

    def step(table: ChainParameters) -> tuple[float, ChainParameters]:
        expected = passes.expect(table, data.blocks, power=1)
        following = table.maximized(expected.counts.values, data.groups)
        for _ in range(inner_iterations - 1):
            inner = passes.expect(following, data.blocks, power=1, anchor=table)
            following = following.maximized(inner.counts.values, data.groups)
        return expected.log_mass, following

    best = best_of(lambda rng: run_em(data.random_table(nodes, rng), step, iterations, 1e-5), rng.spawn(restarts))
    counts = passes.expect(best.table, data.blocks, power=1).counts
    return Learnt(data.controller(best.table, counts), best.objectives, best.converged)


def tempered(
    data: ControllerData, nodes: int, rng: np.random.Generator, *, power: float, restarts: int = 2, iterations: int = 60
) -> Learnt:
    """Between cloning (`power` 0) and maximum value (1), with a prior that counts for more as the weights thin out.

    The prior sends each observation where it usually leads, so a node's own habits need evidence.
    """

    def step(table: ChainParameters) -> tuple[float, ChainParameters]:
        expected = passes.expect(table, data.blocks, power)
        counts = expected.counts
        counts.values[:] *= expected.mass / expected.squares
        prior = _BACKOFF * data.arrivals(counts)
        counts.start[:] += prior
        counts.transition[:] += prior[data.pair_symbols, None]
        counts.emission[:] += 0.01
        objective = expected.log_mass / power if power else expected.log_ratios / expected.mass
        return objective, table.maximized(counts.values, data.groups)

    best = best_of(lambda rng: run_em(data.random_table(nodes, rng), step, iterations, 1e-3), rng.spawn(restarts))
    counts = passes.expect(best.table, data.blocks, power).counts
    return Learnt(data.controller(best.table, counts), best.objectives, best.converged)


def best_of(attempt: Callable[[np.random.Generator], EmRun], rngs: Sequence[np.random.Generator]) -> EmRun:
    return max(parallel_map(attempt, rngs), key=lambda result: result.objectives[-1])


def log_value(data: ControllerData, controller: Controller) -> float:
    """The logarithm of eq. 11 for a sampled controller over the data's alphabet."""
    transition = controller.transition[data.pair_moves, data.pair_symbols]
    table = data.table(controller.start, transition, controller.emission.T, forced=1)
    np.maximum(table.emission, FLOOR, out=table.emission)
    return passes.expect(table, data.blocks, power=1).log_mass
