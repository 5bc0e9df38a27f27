"""Fitted Q evaluation (Le, Voloshin and Yue, 2019), linear in a design, with a Q for each step of the horizon."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, gram
from kinrl.logs.episodes import Episodes
from kinrl.models.ridge import Ridge

_PROBES = 300
_STIFFENINGS = (0.0, 1e-3, 1e-2, 0.1, 1.0, 1e3)
"""Least penalties, for each row. Off-policy least squares can run away, and then the next is tried."""


@dataclass(frozen=True, eq=False)
class Design:
    """`[rows, terms]` whose first term is constant, with the penalties of `Ridge`."""

    matrix: Floats
    blocks: Ints
    penalties: Floats
    pivotal: Ints = field(default_factory=lambda: np.zeros(0, int))
    """The terms whose weight may turn on what the policy will do, and the penalty on such a turn."""
    pivotal_penalty: float = 1.0


@dataclass(frozen=True, eq=False)
class Critic:
    weights: Floats
    """`[steps + 1, moves, terms]`: for the reward from each step on, as discounted from the episode's start."""
    levels: Floats
    """`[steps + 1]`: added to every value. Kept apart, since float32 would lose small effects beside a large mean."""
    rewards: Floats
    """`[kinds, moves, terms]`: for one reward, of each kind in `reward_shares`."""
    bounds: Floats
    """`[2, steps + 1]`: what the rewards allow."""
    adjoints: Floats | None = None
    """`[kinds + 1, steps, moves, terms]`. Times a row's terms, how much the value at the starts moves with its reward
    at each step, and with the value of its sequel."""

    @classmethod
    def fit(
        cls,
        design: Design,
        episodes: Episodes,
        rows: Bools,
        chances: Floats,
        discounts: Floats,
        starts: Bools | None = None,
    ) -> "Critic":
        """On the marked rows. `chances` is `[rows, moves]` under the policy, and `discounts` weighs each step."""
        matrix, moves, middle = design.matrix, chances.shape[1], episodes.rewards[rows].mean()
        by_move = [np.flatnonzero(rows & (episodes.moves == move)) for move in range(moves)]
        shares = reward_shares(episodes, len(discounts))
        centred, unit = _in_float32(episodes.rewards - middle)
        by_kind = [[own[episodes.settlements[own] == kind] for own in by_move] for kind in range(len(shares))]
        grams = np.array([[gram(matrix[own]) for own in each] for each in by_kind])
        moments = unit * np.array([[gram(matrix[own], centred[own]) for own in each] for each in by_kind])
        left = np.append(discounts[::-1].cumsum()[::-1], 0)
        low, high = episodes.rewards.min(), episodes.rewards.max()
        bounds = np.outer([min(low, 0), max(high, 0)] if episodes.ended.any() else [low, high], left)
        level = 0.0 if episodes.ended.any() else middle

        cut = np.zeros(episodes.rows, bool)
        cut[episodes.lasts] = ~episodes.ended
        known = [each - gram(matrix[own[cut[own]]]) for each, own in zip(grams.sum(axis=0), by_move, strict=True)]
        onward = _onward(matrix, episodes, by_move, chances) if len(discounts) > 1 else None
        probes = np.flatnonzero(rows)[:: rows.sum() // _PROBES + 1]
        seen = (chances[probes, :, None] * matrix[probes, None]).reshape(len(probes), -1)
        for least in _STIFFENINGS:
            penalties = np.maximum(design.penalties, least * rows.sum())
            firsts = [Ridge(each, design.blocks, penalties) for each in grams]
            rewards = np.array([ridge.solve(each) for ridge, each in zip(firsts, moments, strict=True)])
            rewards[..., 0] += middle - level
            weights = np.pad(shares * discounts, ((0, 0), (0, 1))).T @ rewards.reshape(len(rewards), -1)
            later, operator = firsts[-1], None
            if onward is None:
                break
            later = Ridge(known, design.blocks, penalties)
            operator = later.solve(onward).reshape(rewards[0].size, -1)
            if _propagate(weights, operator, seen, bounds - level * left):
                break
        rewards[..., 0] += level
        if starts is None:
            return cls(weights.reshape(-1, moves, matrix.shape[1]), level * left, rewards, bounds)
        visits = [(chances[starts].T @ matrix[starts]).ravel().astype(float) / starts.sum()]
        while operator is not None and len(visits) < len(discounts):
            visits.append((visits[-1] @ operator).clip(-1e9, 1e9))
        by_step = np.array(visits).T.reshape(moves, matrix.shape[1], -1)
        adjoints = np.array([ridge.solve(by_step).transpose(2, 0, 1) for ridge in (*firsts, later)])
        adjoints[:-1] *= shares[..., None, None]
        return cls(weights.reshape(-1, moves, matrix.shape[1]), level * left, rewards, bounds, adjoints)

    def by_step(self, matrix: Floats, chances: Floats) -> Floats:
        """`[rows, steps + 1]`: the value of acting by `[rows, moves]`, were each row at each step."""
        values = np.zeros((len(matrix), len(self.weights)))
        for move, column in enumerate(chances.T):
            rows = np.flatnonzero(column)
            values[rows] += column[rows, None] * self._bounded(_times(matrix[rows], self.weights[:, move].T))
        return values

    def at_steps(self, matrix: Floats, steps: Ints) -> Floats:
        """`[rows, moves]`: Q at each row's own step, and 0 past the last."""
        values, steps = np.zeros((len(matrix), self.weights.shape[1])), steps.clip(max=len(self.weights) - 1)
        order = np.argsort(steps, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(steps[order])) + 1):
            step = steps[rows[0]]
            values[rows] = (_times(matrix[rows], self.weights[step].T) + self.levels[step]).clip(*self.bounds[:, step])
        return values

    def _bounded(self, values: Floats) -> Floats:
        return (values + self.levels).clip(self.bounds[0], self.bounds[1])


def reward_shares(episodes: Episodes, steps: int) -> Floats:
    """`[kinds, steps]`: the chance of an ordinary reward, and then of a settlement if episodes have one."""
    if (closing := episodes.timing.closing) is None:
        return np.ones((1, steps))
    return np.array([1 - closing[:steps], closing[:steps]])


def move_chances(episodes: Episodes, probabilities: Floats) -> Floats:
    """`[rows, moves]` from a policy's `[rows, actions]`: where the default was forced, the policy too is forced."""
    chances = np.zeros((episodes.rows, episodes.action_count + 1), np.float32)
    chances[:, : probabilities.shape[1]] = probabilities * episodes.available[:, None]
    chances[:, -1] = ~episodes.available
    return chances


def _in_float32(values: Floats) -> tuple[Floats, np.float64]:
    """As multiples of a unit, since rewards may lie outside its range."""
    unit = np.float64(np.abs(values).max() or 1)
    return (values / unit).astype(np.float32), unit


def _times(matrix: Floats, weights: Floats) -> Floats:
    scaled, unit = _in_float32(weights)
    return unit * (matrix @ scaled).astype(float)


def _onward(matrix: Floats, episodes: Episodes, by_move: Sequence[Ints], chances: Floats) -> Floats:
    """`[moves, terms, moves * terms]`: each row's terms times those of the next, under the policy's next move."""
    goes_on = np.zeros(episodes.rows, bool)
    goes_on[episodes.followed] = True
    moves, terms = len(by_move), matrix.shape[1]
    sums = np.zeros((moves, terms, moves, terms))
    for move, own in enumerate(by_move):
        own = own[goes_on[own]]
        for after in np.flatnonzero(chances[own + 1].any(axis=0)):
            rows = own[chances[own + 1, after] > 0]
            sums[move, :, after] = gram(matrix[rows], matrix[rows + 1] * chances[rows + 1, after, None])
    return sums.reshape(moves, terms, -1)


def _propagate(weights: Floats, operator: Floats, seen: Floats, bounds: Floats) -> bool:
    """Add each step's sequel in place. False if the values at some logged rows leave what the rewards allow."""
    for step in reversed(range(len(weights) - 2)):
        weights[step] += operator @ weights[step + 1]
        if np.abs(weights[step]).max() > 1e9 * np.abs(bounds[:, 0]).max():
            return False
    values, slack = seen @ weights[0], np.ptp(bounds[:, 0]) / 2 + 1e-6 * np.abs(bounds[:, 0]).max()
    return bool((values >= bounds[0, 0] - slack).mean() > 0.98 and (values <= bounds[1, 0] + slack).mean() > 0.98)
