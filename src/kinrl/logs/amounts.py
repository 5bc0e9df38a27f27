"""An action that is an amount, such as a dose or a price, on a fine grid of levels."""

import math
from itertools import pairwise

import numpy as np

from kinrl.arrays import Floats, Ints, sums_by
from kinrl.logs.bins import roundest
from kinrl.logs.labels import number_text

FEWEST_LEVELS, MOST_LEVELS = 5, 24
_ROWS_A_LEVEL = 100
"""A level is valued by its own rows, so a small log gets a coarser grid. Learning is smooth across levels."""
_HEAP = 0.02
_ROUNDING = 0.02
_ROUGHNESS = 4.5
"""A density with two modes rises and falls by at most four times its peak."""


def cut(
    amounts: Floats, most: int = MOST_LEVELS, wanted: tuple[float, ...] = ()
) -> tuple[tuple[str, ...], tuple[float, ...]]:
    """The labels and edges of evenly spaced levels at round amounts, among them those `wanted`.

    A few different amounts each keep a level of their own, and so does a heap of zeros, which is no treatment.
    """
    amounts = np.sort(amounts[~np.isnan(amounts)])
    distinct = centres = np.unique(amounts)
    heap = distinct[0] == 0 and (amounts == 0).mean() > _HEAP
    if len(distinct) > most:
        spread = amounts[amounts > 0] if heap else amounts
        count = int(np.clip(len(spread) // _ROWS_A_LEVEL, min(FEWEST_LEVELS, most), most - heap - len(wanted)))
        centres = _grid(spread, max(count, 2), wanted)
        if heap:
            centres = np.union1d(centres, [0])
    edges = [float(max(low / 2 + high / 2, np.nextafter(low, high))) for low, high in pairwise(centres)]
    if heap and len(distinct) > most:
        edges[0] = roundest(0, distinct[1])
    return tuple(map(number_text, centres)), tuple(edges)


def levels_of(amounts: Floats, edges: tuple[float, ...]) -> Ints:
    """int16, and -1 for a missing amount."""
    return np.where(np.isnan(amounts), -1, np.searchsorted(edges, amounts, side="right")).astype(np.int16)


def are_labels(amounts: Floats, labels: tuple[str, ...]) -> bool:
    """Whether each level was only ever given as the number that stands for it, as by a deployed policy."""
    return bool(np.isin(amounts[~np.isnan(amounts)], [*map(float, labels)]).all())


def were_tried(asked: Floats, logged: Floats) -> np.ndarray:
    """Whether each amount was logged or, where many were, is within half a level of one, inside their range."""
    distinct = np.unique(logged[~np.isnan(logged)])
    places = distinct.searchsorted(asked)
    gaps = np.minimum(*(np.abs(distinct.take(each, mode="clip") - asked) for each in (places - 1, places)))
    step = np.ptp(distinct) / MOST_LEVELS * (len(distinct) > MOST_LEVELS)
    return gaps <= np.where((asked < distinct[0]) | (asked > distinct[-1]), step / 8, step / 2)


def level_propensities(amounts: Floats, stated: Floats, levels: Ints) -> Floats | None:
    """Each row's probability of its level, from the density or probability of its `[rows, levers]` of exact amounts.

    None if neither reading of `stated` fits the log.
    """
    if not (stated > 0).all():
        return None
    if amounts.shape[1] == 1 and (shared := _of_one_distribution(amounts[:, 0], stated, levels)) is not None:
        return shared
    # Times a level's size, it gives the exact importance weight of an even draw within the level.
    sizes = np.ones((2, levels.max() + 1))
    for level in np.unique(levels):
        for own in amounts[levels == level].T:
            count = len(np.unique(own))
            sizes[:, level] *= (np.ptp(own) * (count + 1) / (count - 1) if count > 1 else 1), count
    present = np.unique(levels)
    mean_weights = (sums_by(levels, 1 / stated)[present] / len(stated) / sizes[:, present]).mean(axis=1)
    best = int(np.abs(np.log(mean_weights)).argmin())
    # It falls short of 1 where each situation had only some of the amounts.
    return np.minimum(stated * sizes[best, levels], 1) if 0.1 < mean_weights[best] < 1.3 else None


def _of_one_distribution(amounts: Floats, stated: Floats, levels: Ints) -> Floats | None:
    """If every row drew from one distribution, `stated` is a function of the amount alone, and adds up to 1."""
    distinct, firsts, places, counts = np.unique(amounts, return_index=True, return_inverse=True, return_counts=True)
    chances = sums_by(places, stated) / counts
    if len(distinct) < 2 or (np.abs(stated / chances[places] - 1) > _ROUNDING).any():
        return None
    gaps = np.diff(distinct)
    widths = (np.append(gaps[0], gaps) + np.append(gaps, gaps[-1])) / 2
    smooth = np.abs(np.diff(chances)).sum() <= _ROUGHNESS * chances.max()
    for masses in (chances, *((chances * widths, chances * widths / gaps.min()) if smooth else ())):
        if abs(masses.sum() - 1) <= _ROUNDING + min(0.1, 5 / len(amounts)):
            return (sums_by(levels[firsts], masses) / masses.sum())[levels]
    return None


def _grid(amounts: Floats, count: int, wanted: tuple[float, ...]) -> Floats:
    """Round amounts that have logged ones near them. Where amounts recur, only logged ones may be possible."""
    low, high = np.quantile(amounts, [0.002, 0.998])
    low, high = (low, high) if low < high else (amounts[0], amounts[-1])
    rough = (high - low) / (count - 1)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(each * power for each in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10) if each * power >= rough)
    grid = np.array([float(f"{step * place:.12g}") for place in range(round(low / step), round(high / step) + 1)])
    grid = np.where(grid < amounts[0] - step / 50, roundest(amounts[0], amounts[0] + step / 4), grid)
    grid = np.where(grid > amounts[-1] + step / 50, roundest(amounts[-1] - step / 4, amounts[-1]), grid)
    distinct = np.unique(amounts)
    nearest = distinct[
        np.abs(distinct[:: len(distinct) // 50_000 + 1, None] - grid).argmin(axis=0) * (len(distinct) // 50_000 + 1)
    ]
    if (amounts == np.floor(amounts)).all() or len(distinct) < min(len(amounts) / 10, 200):
        grid = nearest
    grid = grid[np.abs(nearest - grid) < step / 2]
    spare = np.abs(grid[:, None] - np.array(wanted)).min(axis=1, initial=np.inf) > 0.7 * step
    return np.union1d(grid[spare], wanted)
