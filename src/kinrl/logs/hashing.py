"""64-bit hashes of rows and of runs of rows. Saved sketches hold them, so they must never change."""

from collections.abc import Callable, Sequence
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from kinrl import arrays
from kinrl.arrays import Floats, Ints, spans
from kinrl.logs.contents import Contents
from kinrl.logs.paging import joined

Hashes = NDArray[np.uint64]

_ODD = 0x9E3779B97F4A7C15
_MOST_COLUMNS = 32


def combined(*parts: np.ndarray) -> Hashes:
    """One hash of several arrays of whole numbers, through the finaliser of SplitMix64."""
    result = np.zeros(len(parts[0]), np.uint64)
    for part in parts:
        result += part.astype(np.uint64, copy=False) + np.uint64(_ODD)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            result ^= result >> np.uint64(shift)
            result *= np.uint64(factor)
        result ^= result >> np.uint64(31)
    return result


def of_labels(labels: Sequence[str | None]) -> Hashes:
    return np.frombuffer(b"".join(blake2b(repr(label).encode(), digest_size=8).digest() for label in labels), "<u8")


def of_names(names: np.ndarray) -> Hashes:
    """For an array of bytes, whatever its width."""
    words = names.astype(f"S{-(-names.itemsize // 8) * 8}").view("<u8").reshape(len(names), -1)
    hashes = [np.where(word, combined(word, np.full(len(word), at)), 0) for at, word in enumerate(words.T)]
    return combined(np.sum(hashes, axis=0))


def outcomes(log: Contents) -> Hashes:
    """`[rows]`: of the action and the reward."""
    episodes, actions = log.episodes, of_labels(log.codebook.actions)
    return in_batches(
        lambda span: combined(actions[episodes.actions[span]], rounded(episodes.rewards[span])), episodes.rows
    )


def situations(log: Contents) -> Hashes:
    """`[rows]`: of what the table says was observed."""
    episodes, places = log.episodes, list(log.codebook.places.values())[:_MOST_COLUMNS]
    labels = {place: of_labels(["", *log.codebook.columns[place].labels]) for place in places}

    def of_span(span: slice) -> Hashes:
        result = np.zeros(span.stop - span.start, np.uint64)
        for place in places:
            numbers = episodes.numbers.get(place)
            own = labels[place][episodes.observations[span, place]] if numbers is None else rounded(numbers[span])
            result = combined(result, own)
        return result

    return in_batches(of_span, episodes.rows)


def in_batches(of_span: Callable[[slice], Hashes], rows: int) -> Hashes:
    return joined(map(of_span, spans(rows, arrays.CACHED_ROWS)), (rows,), np.uint64)


def occurrences(hashes: Hashes) -> Ints:
    """How many times each one occurs among them."""
    _, places, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return counts[places]


class Runs:
    """The hash of any run of consecutive rows in constant time, as in the method of Karp and Rabin."""

    def __init__(self, rows: Hashes) -> None:
        powers, self._inverses = (
            np.full(len(rows), base, np.uint64).cumprod() for base in (_ODD, pow(_ODD, -1, 2**64))
        )
        self._sums = np.append(np.uint64(0), (rows * powers).cumsum())

    def of(self, starts: Ints, lengths: Ints | int) -> Hashes:
        return (self._sums[starts + lengths] - self._sums[starts]) * self._inverses[starts]

    def windows(self, width: int) -> Hashes:
        """Of every run of this width."""
        return self.of(np.arange(len(self._sums) - width), width)


def digest(rows: Hashes) -> int:
    """What `Runs` gives for all the rows, worked out a batch at a time."""
    return (
        sum(
            int(Runs(rows[span]).windows(span.stop - span.start)[0]) * pow(_ODD, span.start, 2**64)
            for span in spans(len(rows))
        )
        % 2**64
    )


def rounded(numbers: Floats) -> Hashes:
    """To single precision, so that a file's format does not matter."""
    bits = np.where(np.isnan(numbers), np.inf, numbers + 0.0).astype(np.float64).view(np.uint64)
    return (bits + np.uint64(1 << 28)) >> np.uint64(29)
