"""Angles on a circle: their order, their arcs, and the sweeps in which they were recorded."""

import numpy as np

from kinrl.arrays import Floats, Ints, numbered
from kinrl.aspects.views import TURN

_SHORTEST_SWEEP = 4


def signed(degrees: Floats) -> Floats:
    """The same directions, from -180 up to 180."""
    return (degrees + TURN / 2) % TURN - TURN / 2


def sector_of(degrees: Floats, sectors: int) -> Ints:
    return np.floor(degrees * (sectors / TURN) + 0.5).astype(int) % sectors


def rows_by(groups: Ints) -> list[Ints]:
    """The rows of each group from 0 up, in their own order."""
    return np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])


def neighbours(angles: Floats, objects: Ints) -> tuple[Ints, Ints]:
    """Pairs of rows that show one object from successive angles."""
    order = np.lexsort((angles, objects))
    together = np.diff(objects[order]) == 0
    return order[:-1][together], order[1:][together]


def sweeps_in(angles: Floats) -> Ints | None:
    """`[views]`: which sweep each belongs to, or None if the rows are not in the order of any sweeps.

    A sweep ends where the angle turns back, or comes round again.
    """
    sweeps, travelled = np.zeros(len(angles), int), 0.0
    for row, change in enumerate(signed(np.diff(angles)).tolist(), 1):
        restarts = change * travelled < 0 or abs(travelled + change) > TURN - 1e-6 or change == 0
        sweeps[row], travelled = sweeps[row - 1] + restarts, 0.0 if restarts else travelled + change
    return sweeps if len(angles) >= _SHORTEST_SWEEP * (sweeps[-1] + 1) else None


def repeats(angles: Floats) -> Ints:
    """`[views]`: how many earlier rows have the same angle."""
    counts = np.empty(len(angles), int)
    for rows in rows_by(numbered(np.round(angles * 1e6).astype(int))):
        counts[rows] = np.arange(len(rows))
    return counts
