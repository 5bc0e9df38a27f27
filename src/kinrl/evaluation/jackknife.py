"""Intervals from leaving out one person at a time.

For least squares this is the small-sample sandwich of Mancl and DeRouen (2001), which trial analyses use, up to a
factor of `(n - 1) / n`. Everything here is a function of sums, so rows are passed over once and never again.
"""

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, numbered, sums_by
from kinrl.evaluation.estimators import Units
from kinrl.evaluation.excursions import decision_blocks
from kinrl.intervals import Interval
from kinrl.logs.episodes import Episodes

_MOST_UNITS, _MOST_CELLS = 2000, 50_000
_LEAST_UNITS_AN_ARM = 4


class Jackknife:
    """A `[..., 1 + units]` array of replicates holds a figure from all rows, and then without each unit in turn."""

    def __init__(self, episodes: Episodes, *, intervals: bool = True) -> None:
        blocks, units = decision_blocks(episodes)
        # Bundles of independent units are independent too, and bound the size of every table.
        most = min(_MOST_UNITS, _MOST_CELLS // episodes.action_count) // (units.strata.max() + 1)
        strata = units.strata[units.clusters]
        bundles = numbered(units.clusters % max(most, 20), strata)
        self.strata = np.zeros(bundles.max() + 1, int)
        self.strata[bundles] = strata
        self.shape, self.intervals = (episodes.action_count, len(self.strata)), intervals
        self.cells = blocks.per_row(bundles.astype(np.int32)) + episodes.actions * np.int32(len(self.strata))

    def sums(self, by_row: np.ndarray, levels: Ints | None = None, count: int = 1) -> Floats:
        """`[levels, actions, units]`. Rows at level -1 are left out."""
        size = self.shape[0] * self.shape[1]
        if levels is None:
            return sums_by(self.cells, by_row, size).reshape(1, *self.shape)
        cells = self.cells + (levels + 1) * np.int64(size)
        return sums_by(cells, by_row, size * (count + 1)).reshape(-1, *self.shape)[1:]

    def replicates(self, by_row: np.ndarray, levels: Ints | None = None, count: int = 1) -> Floats:
        """`[levels, actions, 1 + units]` of sums."""
        sums = self.sums(by_row, levels, count)
        totals = sums.sum(axis=-1, keepdims=True)
        return np.concatenate([totals, totals - sums], axis=-1)

    def interval(self, replicates: Floats, arms: Bools) -> Interval:
        """`arms` is `[arms, units]`: who has rows in each of the means that the figure compares."""
        estimate, present = float(replicates[0]), arms.any(axis=0)
        shifts = estimate - replicates[1:][present]
        if not self.intervals or arms.sum(axis=1).min() < _LEAST_UNITS_AN_ARM or not np.isfinite(shifts).all():
            return Interval(estimate)
        strata = numbered(self.strata[present])
        strata = strata if np.bincount(strata).min() > 1 else np.zeros_like(strata)
        return Units(np.arange(len(strata)), strata).around(estimate, shifts * (1 - 1 / len(shifts)))


def ratio(above: Floats, below: Floats) -> Floats:
    """NaN where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.nan)
