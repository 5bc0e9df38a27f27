"""Array types, and the few array operations that every package needs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

BATCH_ROWS = 500_000
CACHED_ROWS = 16_384
"""A batch that stays in the cache, for work that passes over it many times."""
_GRAM_ROWS = 4096  # Sums of more float32 products lose digits that collinear terms need.


def spans(rows: int, size: int | None = None) -> Iterator[slice]:
    """Batches of rows, for work whose intermediate arrays are many or wide."""
    size = size or BATCH_ROWS
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def first_of(flags: Bools) -> int | None:
    return int(flags.argmax()) if flags.any() else None


def normalized(weights: Floats, axis: int = -1) -> Floats:
    """Scale to sum to 1 along an axis. A slice of zeros becomes uniform."""
    totals = weights.sum(axis=axis, keepdims=True)
    if totals.all():
        return weights / totals
    return np.where(totals > 0, weights / np.where(totals > 0, totals, 1), 1 / weights.shape[axis])


def draw(probabilities: Floats, rng: np.random.Generator) -> Ints:
    """Draw one index from each row of `[rows, choices]`."""
    return pick(probabilities, rng.random(len(probabilities)))


def pick(probabilities: Floats, uniforms: Floats) -> Ints:
    """The index in each row of `[rows, choices]` that its uniform draw lands on."""
    cumulative = probabilities.cumsum(axis=1)
    return (cumulative[:, :-1] <= (uniforms * cumulative[:, -1])[:, None]).sum(axis=1)


def one_hot(indices: Ints, size: int) -> Floats:
    return np.eye(size, dtype=np.float32)[indices]


def sums_by(labels: Ints, values: np.ndarray, size: int = 0) -> Floats:
    """The sum of the values for each label from 0 up."""
    return np.bincount(labels, values, size).astype(float, copy=False)


def means_by(labels: Ints, values: Floats, weights: Floats | None = None) -> Floats:
    """The mean value for each label from 0 up, and 0 for a label that does not occur."""
    totals = np.bincount(labels, weights)
    return np.bincount(labels, values if weights is None else values * weights) / np.where(totals, totals, 1)


def numbered(first: Ints, second: Ints | None = None) -> Ints:
    """The distinct values, or pairs whose second is small and at least -1, numbered from 0."""
    keys = first if second is None else first.astype(np.int64) * (int(second.max()) + 2) + second
    if len(keys) and keys.dtype.kind == "i" and int(keys.max()) - (lowest := int(keys.min())) < 4 * len(keys):
        keys = keys.astype(np.int64) - lowest  # Counting is much faster than sorting.
        return ((np.bincount(keys) > 0).cumsum() - 1)[keys]
    return np.unique(keys, return_inverse=True)[1]


def successive(groups: Ints) -> tuple[Ints, Ints]:
    """Each row that has a next one in its group, and that one."""
    order = np.argsort(groups, kind="stable")
    same = np.diff(groups[order]) == 0
    return order[:-1][same], order[1:][same]


def gram(left: Floats, right: Floats | None = None) -> Floats:
    """float64 `left.T @ right`."""
    right = left if right is None else right
    total = np.zeros((left.shape[1], *right.shape[1:]))
    for first in range(0, len(left), _GRAM_ROWS):
        total += left[first : first + _GRAM_ROWS].T @ right[first : first + _GRAM_ROWS]
    return total


def occurrences_before(keys: Ints) -> Ints:
    """How many earlier entries equal each."""
    order, times = np.argsort(keys, kind="stable"), np.empty(len(keys), int)
    times[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return times
