"""Gradient-boosted regression trees (Friedman, 2001), on histograms.

A fit grows hundreds of small ensembles and needs their splits as arrays. scikit-learn has no public view of those,
and at this size spends most of its time binning the same features again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kinrl.arrays import Floats, Ints, means_by, sums_by
from kinrl.kernels.forests import grow
from kinrl.policies.forests import Forest

GROWING_ROWS, LEAST_TREE_ROWS, VALIDATION = 40_000, 100, 0.15
LEAF_ROWS, LEAF_PRIOR, BINS, PATIENCE = 20, 5.0, 64, 6


class Shape(NamedTuple):
    trees: int
    """At most."""
    leaves: int
    rate: float


SMALL_TREES = Shape(30, 12, 0.5)
"""For the tests of what a log shows."""
_ROUGH_BASELINE, _ROUGH_DEPARTURE = Shape(24, 12, 0.32), Shape(20, 8, 0.24)


@dataclass(frozen=True, eq=False)
class Binned:
    codes: Ints
    """uint8 `[rows, features]`: how many of the feature's thresholds each value is over."""
    thresholds: list[Floats]

    @classmethod
    def of(cls, features: Floats) -> "Binned":
        """Cut at quantiles, halfway to the next value. The least is a cut too, so that a rare one stands apart."""
        codes, thresholds = np.empty(features.shape, np.uint8), []
        for place, column in enumerate(np.ascontiguousarray(features.T)):
            ordered = np.sort(column)
            ends = np.flatnonzero(np.diff(ordered))
            if len(ends) >= BINS:
                ends = np.unique(
                    ends.take(ends.searchsorted(np.arange(BINS - 1) * len(ordered) // (BINS - 1)), mode="clip")
                )
            thresholds.append(
                np.minimum(ordered[ends] / 2 + ordered[ends + 1] / 2, np.nextafter(ordered[ends + 1], -np.inf))
            )
            codes[:, place] = thresholds[-1].searchsorted(column)
        return cls(codes, thresholds)

    def tree(self, splits: Floats) -> Forest:
        """From the splits that `grow` made. Its leaves are zeros."""
        links, places = np.zeros(2 * len(splits) + 1, np.int64), [0]
        for split, (over, old) in enumerate(splits[:, 3:].astype(int)):
            links[places[old]], places[old] = split, 2 * split + 2 - over
            places.append(2 * split + 1 + over)
        links[places] = ~np.arange(len(places))
        features, cuts = splits[:, 1:3].T.astype(np.int64)
        thresholds = np.array([self.thresholds[feature][cut] for feature, cut in zip(features, cuts, strict=True)])
        return Forest(links[:1], features, thresholds, links[1:].reshape(-1, 2), np.zeros((len(places), 1)))


def boosted(codes: Ints, targets: Floats, shape: Shape) -> tuple[list[Floats], Floats]:
    """Each tree's splits and each row's residual, up to the tree after which the last rows, held out, did best.

    Gains are in multiples of the targets' variance.
    """
    rows, features = codes.shape
    if rows < LEAST_TREE_ROWS or not features or not (unit := np.ptp(targets)):
        return [], targets
    known, unit = rows - int(VALIDATION * rows), unit * (targets / unit).std()
    residuals, trees = (targets - targets[:known].mean()) / unit, list[Floats]()
    best, least = (0, residuals), residuals[known:] @ residuals[known:]
    while len(trees) < min(shape.trees, best[0] + PATIENCE):
        sums, leaves = np.zeros((shape.leaves, features, BINS, 2)), np.zeros(rows, np.uint8)
        offers, made = np.empty((2, shape.leaves, 5))
        trees.append(made[: grow(codes, residuals, known, LEAF_ROWS, LEAF_PRIOR, sums, offers, made, leaves) - 1])
        totals, sizes = sums[:, 0].sum(axis=1).T
        residuals = residuals - (shape.rate * totals / (sizes + LEAF_PRIOR))[leaves]
        if (error := residuals[known:] @ residuals[known:]) < least:
            best, least = (len(trees), residuals), error
    return trees[: best[0]], unit * best[1]


def relevance(features: Floats, moves: Ints, targets: Sequence[Floats], rng: np.random.Generator) -> Floats:
    """`[features]`: their shares of the gain in rough trees. For each of the targets, a baseline's shares and those of
    the moves' departures from it add up."""
    rows = rng.permutation(len(features))[:GROWING_ROWS]
    codes, moves, shares = Binned.of(features[rows]).codes, moves[rows], np.zeros(features.shape[1])
    for target in (each[rows] for each in targets):
        baseline, residuals = boosted(codes, target - means_by(moves, target)[moves], _ROUGH_BASELINE)
        places = [np.flatnonzero(moves == move) for move in np.unique(moves)]
        departures = [tree for own in places for tree in boosted(codes[own], residuals[own], _ROUGH_DEPARTURE)[0]]
        for splits in map(np.concatenate, filter(None, (baseline, departures))):
            shares += sums_by(splits[:, 1].astype(int), splits[:, 0] / splits[:, 0].sum(), len(shares))
    return shares
