"""Array types, and the few array operations that every package needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def normalized(weights: Floats, axis: int = -1) -> Floats:
    """Scale to sum to 1 along an axis. A slice of zeros becomes uniform."""
    totals = weights.sum(axis=axis, keepdims=True)
    if totals.all():
        return weights / totals
    return np.where(totals > 0, weights / np.where(totals > 0, totals, 1), 1 / weights.shape[axis])


def draw(probabilities: Floats, rng: np.random.Generator) -> Ints:
    """Draw one index from each row of `[rows, choices]`."""
    cumulative = probabilities.cumsum(axis=1)
    thresholds = rng.random(len(cumulative)) * cumulative[:, -1]
    return (cumulative[:, :-1] <= thresholds[:, None]).sum(axis=1)


def one_hot(indices: Ints, size: int) -> Floats:
    return np.eye(size, dtype=np.float32)[indices]
