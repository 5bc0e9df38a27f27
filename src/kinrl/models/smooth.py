"""A smooth model for Q: ridge regression on linear terms, and on sigmoids of one feature, two and several."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from kinrl.arrays import Floats, Ints, gram
from kinrl.models.factors import FactoredRidge, Factors
from kinrl.models.ridge import Ridge
from kinrl.policies.smooth import Basis, Smooth

_SAMPLE_ROWS = 4000
_MOST_LINEAR = 100
_CURVES = ((16, 3, 0.7), (6, 6, 4.0))
"""Gentle bends and sharp steps: of how many features, at how many quantiles, and how steep."""
_PAIRED = 5
"""How many features get a block for each pair of them."""
_MIXED = (2, 3, 5, 24)
"""How many features go into a random sigmoid. Each kind is a block with its own penalty."""
_SLOPE = 0.7
_ROWS_A_SIGMOID = 25
_WORK = 3e8
"""Factorising costs the actions times the cube of the terms."""
MANY_ACTIONS = 24
"""Past this, a basis has at most twice as many terms as an action has rows."""


def draw_basis(
    features: Floats,
    relevance: Floats,
    actions: int,
    rng: np.random.Generator,
    sigmoids: int = 120,
    *,
    most: int | None = None,
) -> tuple[Basis, Ints]:
    """A basis that favours the relevant features, and the block of each of its terms."""
    sample = features[rng.permutation(len(features))[:_SAMPLE_ROWS]]
    room = min(int((_WORK / actions) ** (1 / 3)), most or _MOST_LINEAR * 10)
    if actions > MANY_ACTIONS:
        room = min(room, max(MANY_ACTIONS, 2 * len(features) // actions))
    lows, highs = np.quantile(sample, [0.001, 0.999], axis=0) if sample.shape[1] else np.zeros((2, 0))
    lows, highs = np.where(lows < highs, [lows, highs], [sample.min(axis=0), sample.max(axis=0)])
    ranked = np.argsort(-relevance, kind="stable")
    used = ranked[(lows < highs)[ranked]][: min(_MOST_LINEAR, room // 2)]
    clipped = sample[:, used].clip(lows[used], highs[used])
    unit = np.maximum(highs[used] - lows[used], 1e-300)  # Squares of huge readings would overflow.
    linear = Basis(
        used,
        lows[used],
        highs[used],
        clipped.mean(axis=0),
        (clipped / unit).std(axis=0) * unit,
        np.zeros((len(used), 0), np.float32),
        np.zeros(0, np.float32),
    )
    standard = linear.standard(sample)
    budget = min(room - len(used), len(features) // _ROWS_A_SIGMOID)
    chosen = []
    for block in _sigmoids(standard, relevance[used], sigmoids, rng):
        if len(block[1]) <= budget:
            chosen.append(block)
            budget -= len(block[1])
    if not chosen:
        return linear, np.arange(len(used) + 1)
    directions, shares = np.hstack([each[0] for each in chosen]), np.concatenate([each[1] for each in chosen])
    projected = np.sort(standard[:500] @ directions, axis=0)
    offsets = -projected[(shares * len(projected)).astype(int), np.arange(len(shares))]
    blocks = np.repeat(
        np.arange(len(used) + 1 + len(chosen)), [*[1] * (len(used) + 1), *(len(each[1]) for each in chosen)]
    )
    return replace(linear, directions=directions.astype(np.float32), offsets=offsets.astype(np.float32)), blocks


def _sigmoids(
    standard: Floats, relevance: Floats, count: int, rng: np.random.Generator
) -> Iterator[tuple[Floats, Floats]]:
    """Blocks, the most useful first: `[features, sigmoids]` of directions, and the quantile where each turns."""
    axes, relevant = np.eye(len(relevance)), np.flatnonzero(relevance)
    varied = [place for place in relevant[: _CURVES[0][0]] if len(np.unique(standard[:200, place])) > 4]

    def curves(features: int, knots: int, slope: float) -> Iterator[tuple[Floats, Floats]]:
        return ((slope * axes[:, [place] * knots], (np.arange(knots) + 0.5) / knots) for place in varied[:features])

    def scaled(directions: Floats) -> Floats:
        return directions * _SLOPE / np.maximum((standard[:500] @ directions).std(axis=0), 1e-3)

    yield from curves(*_CURVES[0])
    for one, other in combinations(relevant[:_PAIRED], 2):
        # A product is the difference of two squares, and two sigmoids make a square.
        yield scaled(axes[:, [one]] + axes[:, [other]] * [1, 1, -1, -1]), np.array([0.1, 0.9, 0.1, 0.9])
    for size in _MIXED if len(relevant) > 1 and count else ():
        yield (
            scaled(_mixtures(np.sqrt(relevance), size, count // len(_MIXED), rng)),
            rng.uniform(0.05, 0.95, count // len(_MIXED)),
        )
    yield from curves(*_CURVES[1])


def _mixtures(chances: Floats, size: int, count: int, rng: np.random.Generator) -> Floats:
    """`[features, count]`. Features are drawn without replacement, by Gumbel's trick."""
    keys = np.log(np.maximum(chances, 1e-300))[:, None] + rng.gumbel(size=(len(chances), count))
    chosen = (np.argsort(np.argsort(-keys, axis=0), axis=0) < size) & (chances > 0)[:, None]
    return chosen * rng.normal(size=keys.shape) * (np.sqrt(chances)[:, None] if size > 3 else 1)


class SmoothQ:
    def __init__(
        self,
        basis: Basis,
        blocks: Ints,
        features: Floats,
        rows: Ints,
        moves: Ints,
        count: int,
        factors: Factors | None = None,
        weights: Floats | None = None,
    ) -> None:
        """`moves`, and all targets, are for the `rows` that are fitted. `weights` is for every row."""
        self.weights = None if weights is None else weights[rows].astype(np.float32)
        self.basis, self.places = basis, [np.flatnonzero(moves == move) for move in range(count)]
        # Rows are kept in order of their moves, so that each move's design is a view and not a copy.
        unfitted = np.setdiff1d(np.arange(len(features)), rows)
        order = np.concatenate([*(rows[places] for places in self.places), unfitted])
        self.design, self.positions = basis.design(features[order]), np.empty(len(features), np.int64)
        self.positions[order] = np.arange(len(order))
        self.designs = np.split(self.design, np.cumsum([*map(len, self.places)]))[:-1]
        grams = [
            gram(design, None if self.weights is None else design * self.weights[places, None])
            for design, places in zip(self.designs, self.places, strict=True)
        ]
        self.ridge: Any = Ridge(grams, blocks) if factors is None else FactoredRidge(grams, blocks, factors)

    def tune(self, targets: Floats, sweeps: int = 5) -> None:
        centred = targets - targets.mean()
        self.ridge.tune(
            self._moments(centred), centred @ (centred if self.weights is None else centred * self.weights), sweeps
        )

    def fit(self, targets: Floats) -> Floats:
        """float32 `[terms, moves]`."""
        weights = self.ridge.solve(self._moments(targets - targets.mean())).T
        weights[0] += targets.mean()
        return weights.astype(np.float32, order="C")

    def predict(self, weights: Floats) -> Floats:
        """`[rows, moves]`, for every row of the features."""
        return (self.design @ weights).take(self.positions, axis=0).astype(float)

    def scorer(self, weights: Floats, actions: int) -> Smooth:
        return trimmed(Smooth(self.basis, weights[:, :actions]))

    def _moments(self, targets: Floats) -> Floats:
        targets = targets.astype(np.float32) * (1 if self.weights is None else self.weights)
        return np.array(
            [targets[places] @ design for places, design in zip(self.places, self.designs, strict=True)], float
        )


def trimmed(smooth: Smooth) -> Smooth:
    """Without the terms that weigh nothing, and the features that only they read."""
    basis, live = smooth.basis, np.asarray(smooth.weights.any(axis=1))
    linear, sigmoids = np.split(live[1:], [len(basis.features)])
    kept = linear | basis.directions[:, sigmoids].any(axis=1)
    by_feature = {name: getattr(basis, name)[kept] for name in ("features", "lows", "highs", "centres", "scales")}
    smaller = Basis(**by_feature, directions=basis.directions[kept][:, sigmoids], offsets=basis.offsets[sigmoids])
    return Smooth(smaller, smooth.weights[np.concatenate([[True], kept, sigmoids])])
