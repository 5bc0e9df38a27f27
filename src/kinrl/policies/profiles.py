"""What each group's tasks are like, so that a new task can be placed as it goes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.logs.codebook import Column
from kinrl.logs.episodes import Episodes

MOVE = -1
FIRST = -1
View = tuple[tuple[int, int], ...]
"""Pairs of an observation column (or `MOVE`) and how many steps back to look (or `FIRST`, for the first step)."""

MAX_LAG = 12
_BASE, _MODULUS = 32771, 2**45 - 55  # Their product fits in an int64.


def keys_of(view: View, episodes: Episodes) -> Ints:
    """`[rows]`: one number for what the view shows at each row."""
    keys = np.zeros(episodes.rows, np.int64)
    for column, lag in view:
        values = episodes.moves if column == MOVE else episodes.observations[:, column]
        seen = episodes.per_row(values[episodes.firsts]) if lag == FIRST else episodes.lagged(values, -1, lag)
        keys = (keys * _BASE + seen + 1) % _MODULUS
    return keys


def key_of(view: View, first: Sequence[int], recent: Sequence[Sequence[int]]) -> int:
    """`keys_of` for the last of the recent rows, each of which is the observation's codes and then the move."""
    key = 0
    for column, lag in view:
        seen = first[column] if lag == FIRST else recent[-1 - lag][column] if lag < len(recent) else -1
        key = (key * _BASE + seen + 1) % _MODULUS
    return key


@dataclass(frozen=True, eq=False)
class Lookup:
    view: View
    keys: Ints
    """Sorted."""
    values: Floats
    """`[keys, ...]`."""

    def get(self, first: Sequence[int], recent: Sequence[Sequence[int]]) -> Floats | None:
        key = key_of(self.view, first, recent)
        place = self.keys.searchsorted(key)
        return self.values[place] if place < len(self.keys) and self.keys[place] == key else None


@dataclass(frozen=True, eq=False)
class Feature:
    column: Column
    log_chances: Floats
    """`[codes, groups]`."""


@dataclass(frozen=True, eq=False)
class Profiles:
    log_shares: Floats
    """`[groups]`."""
    observations: tuple[Lookup, ...] = ()
    """`[groups]` for each key: the log probability of the latest observation."""
    rewards: tuple[Lookup, ...] = ()
    """`[2, groups]` for each key: the mean reward and its precision."""
    baseline_variance: float = 0.0
    """Of the constant by which one task's rewards may differ from another's without changing its group."""
    features: tuple[Feature, ...] = ()
