"""The ground that the log has covered, where two or three slow numbers say where a run is.

A network blurs a wall, so a run that keeps pushing gets through, and a policy learns to do just that. In the true world
it is stuck for ever. A good logger hardly touches a wall, and each number alone stays in its range, so only the gap
among the logged places shows it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from kinrl.arrays import Bools, Floats, Ints
from kinrl.logs.episodes import Episodes
from kinrl.simulator.columns import Columns

_MOST_COLUMNS, _SAMPLE_ROWS, _PIECES = 3, 100_000, 20
_SLOW, _DRIVEN = 0.3, 0.8
"""A slow number's step is under this share of its spread in an episode. No other explains that much of its steps, as
a speed does of a position's."""
_CIRCULAR = 0.95
_USUAL, _LEAST_REACH = 0.95, 0.4
"""The quantile of the steps that is a stride, and of the gaps between two halves of the log that is within reach."""


@dataclass(frozen=True, eq=False)
class Ground:
    columns: Ints
    strides: Floats
    places: KDTree
    """In strides, as is `reach`."""
    reach: float

    @classmethod
    def of(cls, episodes: Episodes, columns: Columns) -> "Ground | None":
        numbers = np.array([each.place for each in columns.numbers[1:]], int)
        episodes = episodes.chopped(_SAMPLE_ROWS).sample(_SAMPLE_ROWS, np.random.default_rng(0))
        if len(numbers) < 2 or len(rows := episodes.followed) < _PIECES:
            return None
        values = columns.seen(None, episodes.readings())[:, numbers]
        means = np.add.reduceat(values, episodes.firsts) / episodes.lengths[:, None]
        steps, spreads = values[rows + 1] - values[rows], (values - means.repeat(episodes.lengths, 0)).std(axis=0)
        strides = np.quantile(np.abs(steps), _USUAL, axis=0)
        moving = (strides > 0) & (steps.std(axis=0) > 0)
        slow = np.flatnonzero(moving & (np.sqrt(np.square(steps).mean(axis=0)) < _SLOW * spreads))
        if len(slow) > 1:
            # A sine and its cosine cover only a curve, off which any run drifts.
            slow = slow[np.corrcoef(np.square(values[:, slow]).T).min(axis=0) > -_CIRCULAR]
        if not 2 <= len(slow) <= _MOST_COLUMNS:
            return None
        places = values[:, slow] / strides[slow]
        if np.square(np.corrcoef(places[rows].T, steps[:, slow].T)[: len(slow), len(slow) :]).max() > _DRIVEN:
            return None
        pieces = episodes.chopped(episodes.rows // _PIECES)
        half = pieces.per_row(np.arange(len(pieces)) % 2 == 0)
        gaps = KDTree(np.unique(places[half], axis=0)).query(places[~half])[0]
        reach = max(float(np.quantile(gaps, _USUAL)) * (1 + 1e-6), _LEAST_REACH)
        return cls(numbers[slow], strides[slow], KDTree(np.unique(places, axis=0)), reach)

    def lacks(self, values: Floats) -> Bools:
        return np.isinf(self.places.query(values[:, self.columns] / self.strides, distance_upper_bound=self.reach)[0])
