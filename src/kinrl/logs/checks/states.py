"""Noticing numbers that stand for separate states. A model that smooths over those walks through walls.

Some only name a state, as the cells of a grid do when they are numbered row by row. What follows from an amount changes
smoothly with it, but for a threshold or two, while what follows from a name has nothing to do with the next name. The
test is of second differences (Gasser, Sroka and Jennen-Steinmetz, 1986), multiplied between two halves of the log so
that noise cancels. Others are coordinates, from which each move always leads to the same place.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, means_by, numbered, successive, sums_by
from kinrl.logs.bins import are_whole
from kinrl.logs.codebook import Codebook, spelled_numbers
from kinrl.logs.episodes import Episodes
from kinrl.logs.limits import MAX_LABELS

_SAMPLE_ROWS, _PIECES, _MOST_ACTIONS = 40_000, 100, 4
_STEADY, _LEAST_FALLING = 0.9, 0.01
"""An age or a date may be rough too, by its few owners or its weekdays. But it keeps one pace, or never falls."""
_EXCUSED = 4
"""Second differences: two for each of two thresholds."""
_SURE, _MATERIAL = 5.0, 0.1
"""Roughness must be so many standard errors, and this share of the variance between values."""
_CERTAIN, _LEAST_REPEATS, _FEW_VALUES, _MOST_VALUES = 0.98, 200, 8, 1000
_LINGERING = 0.3
"""The least correlation of a column's ranks from one row to the next."""


class StateColumns(NamedTuple):
    """The places of some columns."""

    names: list[int]
    coordinates: list[int]


def state_columns(episodes: Episodes, codebook: Codebook) -> StateColumns:
    if episodes.longest == 1:
        return StateColumns([], [])
    sample = episodes.chopped(max(min(episodes.rows, _SAMPLE_ROWS) // _PIECES, 2))
    sample, names, ranked = sample.sample(_SAMPLE_ROWS, np.random.default_rng(0)), [], dict[int, Ints]()
    lingering = set[int]()
    for place, column in enumerate(codebook.columns):
        codes, spelled = sample.observations[:, place], np.array(spelled_numbers(column), float)
        numbers = sample.numbers.get(place, spelled[codes] if len(spelled) else codes)
        distinct, ranks = np.unique(numbers, return_inverse=True)
        if _lingers(ranks, sample.followed):
            lingering.add(place)
        if len(distinct) > min(MAX_LABELS, sample.rows) / 2:
            continue
        wanders = _wanders(ranks, sample.followed)
        if wanders and (place in sample.numbers or len(spelled)) and are_whole(distinct) and _are_names(ranks, sample):
            names.append(place)
        if len(distinct) <= (min(_MOST_VALUES, sample.rows / _FEW_VALUES) if wanders else _FEW_VALUES):
            ranked[place] = ranks
    coordinates = _coordinates(ranked, sample)
    # Beside a measurement that carries over, they are not the whole state, and no table will be made of them.
    coordinates *= lingering & sample.numbers.keys() <= {*coordinates}
    # One of several coordinates is rough where the walls are, and a tree still needs its order.
    return StateColumns([each for each in names if each not in coordinates or len(coordinates) == 1], coordinates)


def _lingers(ranks: Ints, going: Ints) -> bool:
    """Whether it changes, but by less than independent draws would, and not as a clock does."""
    steps = ranks[going + 1] - ranks[going]
    return bool((steps < 0).any() and np.square(steps, dtype=float).mean() < 2 * (1 - _LINGERING) * ranks.var())


def _wanders(ranks: Ints, going: Ints) -> bool:
    steps = ranks[going + 1] - ranks[going]
    if (steps < 0).sum() <= _LEAST_FALLING * len(steps):
        return False
    return bool(np.bincount(steps - steps.min()).max() <= _STEADY * len(steps))


def _coordinates(ranked: dict[int, Ints], episodes: Episodes) -> list[int]:
    """Columns that half foretell themselves, where together they settle the next value of one that moves often."""
    going, moves = episodes.followed, episodes.moves[episodes.followed]
    if not len(going):
        return []

    def sequels(cells: Ints, ranks: Ints) -> tuple[Bools, Bools]:
        """Of each move that is made again: whether it led to the same value, and whether that was a new one."""
        earlier, later = (going[each] for each in successive(cells))
        return ranks[earlier + 1] == ranks[later + 1], ranks[later + 1] != ranks[later]

    def persists(ranks: Ints) -> bool:
        same, by_chance = sequels(numbered(ranks[going], moves), ranks)[0], np.square(np.bincount(ranks) / len(ranks))
        return bool(same.sum() > (1 + by_chance.sum()) / 2 * len(same))

    state = {place: ranks for place, ranks in ranked.items() if persists(ranks)}
    cells = reduce(numbered, (ranks[going] for ranks in state.values()), moves)
    found = {place: sequels(cells, ranks) for place, ranks in state.items()}
    settled = [place for place, (same, new) in found.items() if (~same).sum() <= (1 - _CERTAIN) * new.sum()]
    return settled if any(found[place][1].sum() >= _LEAST_REPEATS for place in settled) else []


def _are_names(ranks: Ints, episodes: Episodes) -> bool:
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
