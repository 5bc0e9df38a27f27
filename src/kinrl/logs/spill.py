"""Arrays with a value for every row, built a batch at a time, and kept on disk when they are large."""

import math
import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from kinrl.arrays import Bools, Ints
from kinrl.files import naming

BATCH_ROWS = 500_000
SPILL_ROWS = 4_000_000
"""Longer arrays are mapped from temporary files, so the system can page them out."""
CACHED_ROWS = 16_384
"""A batch that stays in the cache, for work that passes over it many times."""

_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
_listing = threading.Lock()


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if shape[0] <= SPILL_ROWS or not size:
        return np.empty(shape, dtype)
    _allow_more_files()
    if not _has_spare_files():
        return np.empty(shape, dtype)
    with naming(tempfile.gettempdir()), tempfile.TemporaryFile(prefix="kinrl-") as file:
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):
            # A full disk is an error here, but would be a crash on a later write to the mapping.
            os.posix_fallocate(file.fileno(), 0, size)
        mapping = mmap.mmap(file.fileno(), size)
    hand_back_pages()
    with _listing:
        _mappings.add(mapping)
    return np.frombuffer(mapping, dtype).reshape(shape)


def _allow_more_files() -> None:
    """Each mapping holds a file open, and macOS starts programs with a soft limit of 256."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < (wanted := 10_240 if hard < 0 else min(10_240, hard)):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _has_spare_files() -> bool:
    return not hasattr(os, "sysconf") or len(_mappings) < os.sysconf("SC_OPEN_MAX") // 2


def hand_back_pages() -> None:
    """Let go of the pages that have been read or written, which stay in their files."""
    with _listing:
        mappings = [*_mappings]
    for mapping in mappings:
        _hand_back(mapping)


def _hand_back(mapping: mmap.mmap) -> None:
    if hasattr(mmap, "MADV_DONTNEED"):
        mapping.madvise(mmap.MADV_DONTNEED)


def _mapping_of(values: np.ndarray) -> mmap.mmap | None:
    """The one that `allocate` made for this array, if any."""
    source: object = values
    while isinstance(source, np.ndarray):
        source = source.base
    buffer = source.obj if isinstance(source, memoryview) else None
    return buffer if isinstance(buffer, mmap.mmap) and buffer in _mappings else None


def picked(values: np.ndarray, rows: Ints | slice) -> np.ndarray:
    """`values[rows]`. Scattered rows touch every page of a mapped array, so those are handed back at once."""
    result = values[rows]
    if not isinstance(rows, slice) and (mapping := _mapping_of(values)) is not None:
        _hand_back(mapping)
    return result


def spans(rows: int, size: int | None = None) -> Iterator[slice]:
    size = size or BATCH_ROWS
    for start in range(0, rows, size):
        yield slice(start, min(start + size, rows))
        if start // BATCH_ROWS != (start + size) // BATCH_ROWS:
            hand_back_pages()


def joined(batches: Iterable[np.ndarray], shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    result = allocate(shape, dtype)
    start = 0
    for batch in batches:
        result[start : start + len(batch)] = batch
        start += len(batch)
    return result


def computed(rows: int, dtype: DTypeLike, values: Callable[[slice], np.ndarray], size: int | None = None) -> np.ndarray:
    return joined(map(values, spans(rows, size)), (rows,), dtype)


def constant(rows: int, value: float | bool, dtype: DTypeLike) -> np.ndarray:
    result = allocate((rows,), dtype)
    result.fill(value)
    return result


def gathered(values: np.ndarray, places: Ints) -> np.ndarray:
    """`values[places]`."""
    return computed(len(places), values.dtype, lambda span: values[places[span]])


def stacked(columns: list[Ints], rows: int) -> Ints:
    """int16 `[rows, columns]`."""
    result = allocate((rows, len(columns)), np.int16)
    for span in spans(rows if columns else 0, CACHED_ROWS):
        result[span] = np.array([column[span] for column in columns]).T
    return result


def first_where(rows: int, test: Callable[[slice], Bools]) -> int | None:
    for span in spans(rows):
        if (found := test(span)).any():
            return span.start + int(found.argmax())
    return None


def all_where(rows: int, test: Callable[[slice], Bools]) -> Ints:
    found = [span.start + np.flatnonzero(test(span)) for span in spans(rows)]
    return np.concatenate([np.empty(0, np.int64), *found])


def owners(offsets: Ints, span: slice) -> Ints:
    """The episode of each row in the span."""
    first, last = offsets.searchsorted([span.start, span.stop - 1], side="right") - 1
    lengths = np.diff(offsets[first : last + 2].clip(span.start, span.stop))
    return np.repeat(np.arange(first, last + 1), lengths)
