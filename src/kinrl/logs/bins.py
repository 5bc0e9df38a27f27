"""Cutting numbers into a few bins of about equal counts, at round values."""

import math
from itertools import pairwise

import numpy as np

from kinrl.arrays import Floats, spans
from kinrl.logs.labels import number_text

BINS = 4
ROWS_PER_BIN = 10
"""A tiny log gets fewer bins, but at least two."""
_SAMPLE = 1_000_000
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def bin_edges(numbers: np.ndarray, most: int = BINS) -> tuple[float, ...]:
    """Bin `k` runs from edge `k - 1` up to, but not including, edge `k`. Equal values share a bin."""
    values = _sorted_sample(numbers)
    slack = len(values) // 200
    edges: list[float] = []
    for bins in range(min(most, max(2, len(values) // ROWS_PER_BIN)), 1, -1):
        changes = np.flatnonzero(values[1:] != values[:-1]) + 1
        if not len(changes):
            break
        # What is left is shared out afresh, so that a heap of zeros costs one bin and not several.
        cut = changes[np.abs(changes - len(values) / bins).argmin()]
        edges.append(roundest(values[max(cut - 1 - slack, 0)], values[min(cut + slack, len(values) - 1)]))
        values = values[values.searchsorted(edges[-1]) :]
    return tuple(edges)


def are_whole(numbers: np.ndarray) -> bool:
    return not any((numbers[span] > np.floor(numbers[span])).any() for span in spans(len(numbers)))


def bin_labels(edges: tuple[float, ...], *, whole: bool) -> tuple[str, ...]:
    """A bin of whole numbers is named by its first and last; any other by its edges."""
    if not edges:
        return ("any number",)
    ends = [(math.ceil(low), math.ceil(high) - 1) if whole else (low, high) for low, high in pairwise(edges)]
    inner = [" to ".join(dict.fromkeys(map(number_text, pair))) for pair in ends]
    return (f"under {number_text(edges[0])}", *inner, f"{number_text(edges[-1])} or more")


def _sorted_sample(numbers: np.ndarray) -> Floats:
    if len(numbers) > _SAMPLE:
        # A fixed stride could fall in step with the episodes' length.
        shares = np.arange(_SAMPLE) * _GOLDEN_RATIO % 1
        numbers = numbers[np.sort((shares * len(numbers)).astype(np.int64))]
    return np.sort(numbers[np.isfinite(numbers)]).astype(np.float64)


def roundest(above: float, up_to: float) -> float:
    """The number with the fewest digits that is greater than `above` and at most `up_to`."""
    if above < 0 <= up_to:
        return 0.0
    above, up_to = float(above), float(up_to)
    coarsest = -math.floor(math.log10(max(abs(above), abs(up_to))))
    for digits in range(coarsest, coarsest + 16):
        for near in (above / 2 + up_to / 2, up_to):
            if abs(near) < 1e307 and above < (candidate := round(near, digits)) <= up_to:
                return candidate
    return up_to
