"""Noticing numbers that stand for separate states. A model that smooths over those walks through walls.

Some only name a state. Others are coordinates, from which each move always leads to the same place.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from kinrl.arrays import Bools, Ints, numbered, successive
from kinrl.logs.bins import are_whole
from kinrl.logs.checks.roughness import are_names
from kinrl.logs.codebook import Codebook, spelled_numbers
from kinrl.logs.episodes import Episodes
from kinrl.logs.limits import MAX_LABELS

_SAMPLE_ROWS, _PIECES = 40_000, 100
_STEADY, _LEAST_FALLING = 0.9, 0.01
"""An age or a date may be rough too, by its few owners or its weekdays. But it keeps one pace, or never falls."""
_CERTAIN, _LEAST_REPEATS = 0.98, 200
_FEW_VALUES, _MOST_VALUES, _ROWS_A_VALUE = 8, 1000, 8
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
    sample = sample.sample(_SAMPLE_ROWS, np.random.default_rng(0))
    names, discrete, lingering = list[int](), dict[int, Ints](), set[int]()
    for place, column in enumerate(codebook.columns):
        codes, spelled = sample.observations[:, place], np.array(spelled_numbers(column), float)
        numbers = sample.numbers.get(place, spelled[codes] if len(spelled) else codes)
        distinct, ranks = np.unique(numbers, return_inverse=True)
        if place in sample.numbers and _lingers(ranks, sample.followed):
            lingering.add(place)
        wanders = len(distinct) <= min(MAX_LABELS, sample.rows) / 2 and _wanders(ranks, sample.followed)
        if wanders and (place in sample.numbers or len(spelled)) and are_whole(distinct) and are_names(ranks, sample):
            names.append(place)
        if len(distinct) <= (min(_MOST_VALUES, sample.rows / _ROWS_A_VALUE) if wanders else _FEW_VALUES):
            discrete[place] = ranks
    coordinates = _coordinates(discrete, sample)
    # Beside a measurement that carries over, they are not the whole state, and no table will be made of them.
    return StateColumns(names, [] if lingering - {*coordinates} else coordinates)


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
