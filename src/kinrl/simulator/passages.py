"""Where the log has shown a way through, in a world whose moves are strides across a floor.

A network blurs a wall, so a run that keeps pushing gets through, and a policy learns to do just that. In the true world
it is stuck for ever. A good logger hardly touches a wall, so any step that is unlike all logged ones achieves nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from kinrl.arrays import Bools, Floats, Ints
from kinrl.logs.episodes import Episodes
from kinrl.simulator.columns import Columns

_MOST_COLUMNS, _MOST_MOVES, _SAMPLE_ROWS = 3, 12, 100_000
_USUAL, _WHOLE, _REGULAR = 0.2, 0.25, 0.75
"""A stride is the step that this share of some move's rows reach. Within so much of one, so many steps are whole."""
_REACH = 0.7
"""How near a logged step must be, in strides."""


@dataclass(frozen=True, eq=False)
class Passages:
    places: Ints
    strides: Floats
    steps: KDTree
    """Of each logged step and its reverse: where it began and where it ended, in strides."""

    @classmethod
    def of(cls, episodes: Episodes, columns: Columns) -> "Passages | None":
        """None unless moves shift two or three numbers each on its own, both ways and by fixed strides."""
        places = np.array([each.place for each in columns.numbers[1:]], int)
        episodes = episodes.chopped(_SAMPLE_ROWS).sample(_SAMPLE_ROWS, np.random.default_rng(0))
        if len(places) < 2 or not len(rows := episodes.followed) or episodes.action_count > _MOST_MOVES:
            return None
        values, moves = columns.seen(None, episodes.readings())[:, places], episodes.moves[rows]
        usual = _usual_steps(steps := values[rows + 1] - values[rows], moves)
        strides = np.abs(usual).max(axis=0) + 1e-300
        steps, aims = steps.clip(-9 * strides, 9 * strides) / strides, (usual / strides).round()
        regular = (np.abs(steps - steps.round()) < _WHOLE).mean(axis=0) > _REGULAR
        kept = np.flatnonzero(regular & (np.ptp(aims, axis=0) == 2))
        if not 2 <= len(kept) <= _MOST_COLUMNS or np.linalg.matrix_rank(aims[:, kept]) < len(kept):
            return None
        values, moved = values[:, kept] / strides[kept], rows[steps[:, kept].round().any(axis=1)]
        ends = values[moved], values[moved + 1]
        both = np.unique(np.vstack([np.hstack(ends), np.hstack(ends[::-1])]), axis=0)
        return cls(places[kept], strides[kept], KDTree(both))

    def blocks(self, before: Floats, after: Floats) -> Bools:
        start, end = (each[:, self.places] / self.strides for each in (before, after))
        distances = self.steps.query(np.hstack([start, end]), p=np.inf, distance_upper_bound=_REACH)[0]
        return np.isinf(distances) & (end - start).round().any(axis=1)


def _usual_steps(steps: Floats, moves: Ints) -> Floats:
    """`[moves, columns]`: the longer of the steps at which each move's two tails begin."""
    usual = np.zeros((moves.max() + 1, steps.shape[1]))
    for move in np.unique(moves):
        own = steps[moves == move]
        low, high = np.quantile(own, [_USUAL, 1 - _USUAL], axis=0)
        tail = np.where(high > -low, high, low)
        # Noise carries a tail past the stride, so take the mean of the steps around it.
        near = np.abs(own - tail) <= np.abs(tail) / 2
        usual[move] = (own * near).sum(axis=0) / near.sum(axis=0).clip(min=1)
    return usual
