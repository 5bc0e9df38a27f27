"""The ground that the log has covered, where the two slowest numbers say where a run is.

A network blurs a wall, so a run that keeps pushing gets through, and a policy learns to do just that. In the true world
it is stuck for ever. A good logger hardly touches a wall, and each number alone stays in its range, so only the gap
among the logged places shows it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from kinrl.arrays import Bools, Floats, Ints
from kinrl.logs.episodes import Episodes
from kinrl.simulator.columns import Columns

_SAMPLE_ROWS, _PIECES = 100_000, 20
_SLOW, _LEAST_EACH_WAY = 0.3, 0.01
"""A slow number's step is under this share of its spread in an episode."""
_FORETOLD, _CIRCULAR = 0.8, 0.95
_USUAL, _LEAST_REACH = 0.95, 0.4
"""The quantile of the steps that is a stride, and of the gaps between two halves of the log that is within reach."""


@dataclass(frozen=True, eq=False)
class Ground:
    columns: Ints
    strides: Floats
    places: KDTree
    """In strides, as is `reach`."""
    reach: float
    hull: Floats
    """`[facets, columns + 1]`: their outward normals and offsets."""

    @classmethod
    def of(cls, episodes: Episodes, columns: Columns) -> "Ground | None":
        numbers = np.array([each.place for each in columns.numbers[1:]], int)
        episodes = episodes.chopped(_SAMPLE_ROWS).sample(_SAMPLE_ROWS, np.random.default_rng(0))
        if len(numbers) < 2 or len(rows := episodes.followed) < _PIECES:
            return None
        values = columns.seen(None, episodes.readings())[:, numbers]
        means = np.add.reduceat(values, episodes.firsts) / episodes.lengths[:, None]
        steps, spreads = values[rows + 1] - values[rows], (values - means.repeat(episodes.lengths, 0)).std(axis=0)
        strides, paces = np.quantile(np.abs(steps), _USUAL, axis=0), np.sqrt(np.square(steps).mean(axis=0))
        reversible = np.minimum((steps > 0).mean(axis=0), (steps < 0).mean(axis=0)) > _LEAST_EACH_WAY
        slow = np.flatnonzero(reversible & (strides > 0) & (paces < _SLOW * spreads))
        if len(slow) < 2:
            return None
        slow = slow[_are_coordinates(values[rows][:, slow], steps[:, slow])]
        if len(slow := slow[np.argsort(paces[slow] / spreads[slow])[:2]]) < 2:
            return None
        places = values[:, slow] / strides[slow]
        pieces = episodes.chopped(episodes.rows // _PIECES)
        half = pieces.per_row(np.arange(len(pieces)) % 2 == 0)
        gaps = KDTree(np.unique(places[half], axis=0)).query(places[~half])[0]
        reach = max(float(np.quantile(gaps, _USUAL)) * (1 + 1e-6), _LEAST_REACH)
        places = np.unique(places, axis=0)
        return cls(
            numbers[slow], strides[slow], KDTree(places), reach, ConvexHull(places, qhull_options="QJ").equations
        )

    def lacks(self, values: Floats) -> Bools:
        """Whether each is in a gap. Beyond the hull there is no short cut, and other doubts apply."""
        places = values[:, self.columns] / self.strides
        found = np.isinf(self.places.query(places, distance_upper_bound=self.reach)[0])
        found[found] = (places[found] @ self.hull[:, :-1].T + self.hull[:, -1] < self.reach).all(axis=1)
        return found


def _are_coordinates(values: Floats, steps: Floats) -> Bools:
    """Not a speed, which foretells another's step; nor a sine with its cosine, which cover only a curve."""
    count = values.shape[1]
    speeds = (np.square(np.corrcoef(values.T, steps.T)[:count, count:]) > _FORETOLD).any(axis=1)
    return ~speeds & (np.corrcoef(np.square(values).T).min(axis=0) > -_CIRCULAR)
