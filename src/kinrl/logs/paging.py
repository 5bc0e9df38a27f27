"""Keeping a large log's arrays in temporary files, which the system can page out. They are used as any others are."""

import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from kinrl import arrays
from kinrl.arrays import Ints, spans
from kinrl.files import naming

PAGED_ROWS = 4_000_000

_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
_listing = threading.Lock()


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    if shape[0] <= PAGED_ROWS or not all(shape) or not _has_spare_files():
        return np.zeros(shape, dtype)
    with naming(tempfile.gettempdir()), tempfile.TemporaryFile(prefix="kinrl-") as file:
        values = np.memmap(file, dtype, "w+", shape=shape)
        if hasattr(os, "posix_fallocate"):
            # A full disk is an error here, but would be a crash on a later write to the mapping.
            os.posix_fallocate(file.fileno(), 0, values.nbytes)
    hand_back_pages()
    assert isinstance(values.base, mmap.mmap)
    with _listing:
        _mappings.add(values.base)
    return np.asarray(values)


def paged(values: np.ndarray) -> np.ndarray:
    return values if len(values) <= PAGED_ROWS else joined([values], values.shape, values.dtype)


def joined(batches: Iterable[np.ndarray], shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    result, start = zeros(shape, dtype), 0
    for batch in batches:
        result[start : start + len(batch)] = batch
        start += len(batch)
        if start % arrays.BATCH_ROWS < len(batch):
            hand_back_pages()
    return result


def side_by_side(columns: Sequence[Ints], rows: int) -> Ints:
    """int16 `[rows, columns]`."""
    parts = spans(rows if columns else 0, arrays.CACHED_ROWS)
    batches = (np.array([column[span] for column in columns]).T for span in parts)
    return joined(batches, (rows, len(columns)), np.int16)


def picked(values: np.ndarray, rows: Ints | slice) -> np.ndarray:
    """`values[rows]`. Scattered rows touch every page of a mapped array, so those are handed back at once."""
    result, source = values[rows], values.base
    while isinstance(source, np.ndarray):
        source = source.base
    if not isinstance(rows, slice) and isinstance(source, mmap.mmap) and source in _mappings:
        _hand_back(source)
    return result


def _has_spare_files() -> bool:
    """After asking for more: each mapping holds one open, and macOS starts programs with a soft limit of 256."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < (wanted := 10_240 if hard < 0 else min(10_240, hard)):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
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
