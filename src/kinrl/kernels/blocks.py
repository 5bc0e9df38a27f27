"""Rows of data, cut and ordered for the chain kernels."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kinrl.arrays import Bools, Floats, Ints

BLOCK_ROWS = 16384
"""Few enough for a block's beliefs to stay in cache, and enough for rows to share their matrices."""

_RUN_ROWS = 48  # The beliefs and messages of one run fit in the first-level cache.


@dataclass(frozen=True, eq=False)
class Block:
    """Whole episodes, ordered by step and then by key.

    Neighbours then come from different episodes, so the processor overlaps them, and often use the same matrix.
    """

    rows: Ints
    """Where each row came from."""
    previous: Ints
    """The place of the row before it in its episode, or -1."""
    lasts: Bools
    keys: Ints
    """Which start row (for an episode's first row) or matrix leads into it."""
    factors: Ints
    """`[rows, factors]`: the emission rows that weigh it."""
    pairs: Ints
    runs: Ints
    log_weights: Floats
    """The logarithm of the weight of the prefix that ends here."""
    log_propensities: Floats

    def __len__(self) -> int:
        return len(self.rows)


def make_blocks(
    offsets: Ints,
    keys: Ints,
    factors: Ints,
    weights: Floats | None = None,
    propensities: Floats | None = None,
    block_rows: int = BLOCK_ROWS,
) -> list[Block]:
    """Cut episodes into blocks of about equal size. Weights and propensities default to 1."""
    count = -(-int(offsets[-1]) // block_rows)
    cuts = np.unique(np.searchsorted(offsets, np.linspace(0, offsets[-1], count + 1)))
    return [_block(offsets[a : b + 1], keys, factors, weights, propensities) for a, b in pairwise(cuts)]


def _block(offsets: Ints, keys: Ints, factors: Ints, weights: Floats | None, propensities: Floats | None) -> Block:
    first, size = offsets[0], offsets[-1] - offsets[0]
    steps = np.arange(size) - np.repeat(offsets[:-1] - first, np.diff(offsets))
    order = np.lexsort((_compact(keys[first : first + size]), _compact(steps)))
    places = np.empty(size, np.int32)
    places[order] = np.arange(size)
    rows = order + first
    previous = np.where(steps[order] > 0, places[order - 1], -1).astype(np.int32)
    lasts = np.zeros(size, bool)
    lasts[places[offsets[1:] - 1 - first]] = True
    ordered_keys = keys[rows].astype(np.int32)
    with np.errstate(divide="ignore"):
        logs = [np.zeros(size) if by_row is None else np.log(by_row[rows]) for by_row in (weights, propensities)]
    pairs, runs = _runs(previous, ordered_keys)
    ordered_factors = np.ascontiguousarray(factors[rows], np.int32)
    return Block(rows, previous, lasts, ordered_keys, ordered_factors, pairs, runs, logs[0], logs[1])


def _runs(previous: Ints, keys: Ints) -> tuple[Ints, Ints]:
    moved = np.flatnonzero(previous >= 0)
    moved = moved[np.argsort(_compact(keys[moved]), kind="stable")]
    begins = np.diff(keys[moved], prepend=-1) != 0
    begins[::_RUN_ROWS] = True
    starts = np.flatnonzero(begins)
    runs = np.column_stack([keys[moved[starts]], starts, np.append(starts[1:], len(moved))[: len(starts)]])
    return np.column_stack([previous[moved], moved]).astype(np.int32), runs.astype(np.int32)


def _compact(values: Ints) -> Ints:
    """NumPy sorts 16-bit integers by radix, in linear time."""
    return values.astype(np.uint16) if values.max(initial=0) < 2**16 else values
