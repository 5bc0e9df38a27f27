"""Whether whole numbers only name states, as the cells of a grid do when they are numbered row by row.

What follows from an amount changes smoothly with it, but for a threshold or two. What follows from a name has nothing
to do with the next name. The test is of second differences (Gasser, Sroka and Jennen-Steinmetz, 1986), multiplied
between two halves of the log so that noise cancels.
"""

from collections.abc import Iterator

import numpy as np

from kinrl.arrays import Floats, Ints, means_by, sums_by
from kinrl.logs.episodes import Episodes

_MOST_ACTIONS = 4
_NEAR, _LEAST_LEAPING = 2, 0.03
"""A column that hardly ever leaps moves along its own order, and is rough only where there are walls."""
_EXCUSED = 4
"""Second differences: two for each of two thresholds."""
_SURE, _MATERIAL = 5.0, 0.1
"""Roughness must be so many standard errors, and this share of the variance between values."""


def are_names(ranks: Ints, episodes: Episodes) -> bool:
    """`ranks` has the place of each row's value among the column's."""
    steps = np.abs(np.diff(ranks)[episodes.followed])
    if (steps > _NEAR).sum() <= _LEAST_LEAPING * np.count_nonzero(steps):
        return False
    halves = episodes.per_row(np.arange(len(episodes)) % 2)
    return any(_is_rough(ranks[rows], each[rows] * 1.0, halves[rows]) for rows, each in _outcomes(episodes, ranks))


def _outcomes(episodes: Episodes, ranks: Ints) -> Iterator[tuple[Ints, np.ndarray]]:
    """Some rows, and one thing that follows from the value in each."""
    rows, going, after = np.arange(episodes.rows), episodes.followed, np.roll(ranks, -1)
    rewards = episodes.filled_rewards / (np.abs(episodes.filled_rewards).max() or 1)
    yield rows, episodes.endings
    for move in np.argsort(-np.bincount(episodes.moves), kind="stable")[:_MOST_ACTIONS]:
        taken = episodes.moves == move
        yield from ((rows, taken), (rows[taken], rewards))
        yield from ((going[taken[going]], after), (going[taken[going]], after == ranks))


def _is_rough(ranks: Ints, outcomes: Floats, halves: Ints) -> bool:
    cells, size = 2 * ranks + halves, 2 * ranks.max(initial=0) + 2
    counts, totals = (sums_by(cells, each, size).reshape(-1, 2).T for each in (np.ones(len(cells)), outcomes))
    shared = counts.all(axis=0)
    if shared.sum() <= 2 * _EXCUSED or outcomes.min() == outcomes.max():
        return False
    means, variances = totals[:, shared] / counts[:, shared], (1 / counts[:, shared]).sum(axis=0)
    bend_variances = np.convolve(variances, [1, 4, 1], "valid")
    weights, bend_weights = _precisions(variances), _precisions(bend_variances)
    between = weights @ (means - (means @ weights)[:, None]).prod(axis=0)
    # Were the means independent, these would have their variance.
    first, second = np.diff(means, 2) * np.sqrt(bend_weights / 6)
    kept = np.argsort(first * second)[:-_EXCUSED]
    # Halves of few rows can agree by luck, and rows that are not independent make them differ by more.
    expected = np.var(outcomes - means_by(ranks, outcomes)[ranks]) * bend_variances * bend_weights / 6
    noise = max(np.linalg.norm(each[kept]) for each in ((first - second) ** 2, expected)) / 2
    return bool(first[kept] @ second[kept] > max(_SURE * noise, _MATERIAL * between, 1e-12))


def _precisions(variances: Floats) -> Floats:
    """Weights that add up to 1, none above the median, so that a few common values cannot decide."""
    weights = 1 / variances.clip(min=np.median(variances))
    return weights / weights.sum()
