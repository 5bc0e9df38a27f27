"""Telling the objects of a class apart when nobody has named them."""

import numpy as np

from kinrl.arrays import Floats, Ints, numbered
from kinrl.aspects.angles import neighbours, repeats, rows_by, sector_of, sweeps_in
from kinrl.aspects.views import Views

_SECTORS = 72


def objects_in(views: Views) -> Ints:
    """`[views]`: the objects numbered from 0. Unnamed, each sweep is one, unless it looks like an earlier one."""
    if (named := views.named_objects()) is not None:
        return named
    classes, objects = numbered(views.labels), np.empty(len(views), int)
    for rows in rows_by(classes):
        sweeps = sweeps_in(views.angles[rows])
        sweeps = repeats(views.angles[rows]) if sweeps is None else sweeps
        objects[rows] = joined_where_alike(views.features[rows], views.angles[rows], sweeps)
    return numbered(objects, classes)


def joined_where_alike(features: Floats, angles: Floats, sweeps: Ints) -> Ints:
    """`[views]`: one number for all sweeps that differ, at the same angles, no more than neighbouring views do."""
    first, second = neighbours(angles, sweeps)
    if not len(first) or not sweeps.any():
        return np.zeros(len(sweeps), int)
    variances = features.var(axis=0)
    standard = features / np.sqrt(np.where(variances > 0, variances, 1))
    usual = ((standard[first] - standard[second]) ** 2).mean()
    sectors, objects = sector_of(angles, _SECTORS), np.empty(len(sweeps), int)
    known: list[Ints] = []  # For each object, a row that shows each sector, or -1.
    for rows in rows_by(sweeps):
        excesses = [_excess(standard, rows, shown[sectors[rows]], usual) for shown in known]
        if min(excesses, default=1) > 0:
            known.append(np.full(_SECTORS, -1))
            excesses.append(0)
        objects[rows] = match = int(np.argmin(excesses))
        known[match][sectors[rows]] = rows
    return objects


def _excess(standard: Floats, rows: Ints, others: Ints, usual: float) -> float:
    """How far the mean square difference is past what luck allows. Sweeps with no angle in common have none."""
    squares = (standard[rows[others >= 0]] - standard[others[others >= 0]]) ** 2
    return float(squares.mean() - usual * (1.02 + 6 / np.sqrt(squares.size))) if squares.size else 0.0
