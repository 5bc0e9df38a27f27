"""A small sample of a log, by which to recognise its rows in another.

Each row gets three keys: its place, what it observed, and the actions and rewards just before it. The sketch keeps the
rows with the lowest keys of each kind (a bottom-k sample), each with its own action and reward. A later log's rows
may have the same keys innocently, as when the same customers are written to again. They count as seen only if they
also have the same actions and rewards, nearly without fail, where chance would have them differ.
"""

from collections.abc import Iterator

import numpy as np

from kinrl.logs import hashing
from kinrl.logs.checks.evidence import LOG_EVIDENCE
from kinrl.logs.contents import Contents, places_in_task
from kinrl.logs.hashing import Hashes, Runs, combined

SAMPLE = 2048
_HEADER = 5
"""The digest of the whole log, the width of a window, and the bound on each kind of key."""
_OUTCOME = np.uint64(0xFFFF)
_KIND = np.uint64(3 << 16)
_MAX_WIDTH = 4096
_WIDTH_ROWS = 200_000
_RARELY = 0.01
_CORRECTED = 0.1
"""Of the disagreements that chance would bring, this share is put down to corrections."""


def sketch(log: Contents) -> np.ndarray:
    """At most 49 kB. It holds hashes, and no value of the log."""
    outcomes = hashing.outcomes(log)
    width = _width(outcomes[:_WIDTH_ROWS])
    bounds, entries = [], []
    for keys in _keys(log, outcomes, width):
        bound = np.partition(keys, SAMPLE)[SAMPLE] if len(keys) > SAMPLE else ~np.uint64(0)
        rows = np.flatnonzero(keys < bound)
        repeats = hashing.occurrences(keys[rows])
        # Keys that often recur would recur in a fresh log too, where the rest of the row may follow from them.
        rows = rows[repeats == 1] if (repeats == 1).sum() > len(rows) * 0.8 else rows[:0]
        bounds.append(bound)
        entries.append(keys[rows] | outcomes[rows] & _OUTCOME)
    return np.concatenate(
        [np.array([hashing.digest(outcomes), width, *bounds], np.uint64), np.sort(np.concatenate(entries))]
    )


def seen_share(sketch: np.ndarray, log: Contents) -> float:
    """About what share of the log's rows the sketched log had too; 0 unless chance is ruled out.

    The log must be in the sketched log's codebook, with its rewards as logged. An overlap of less than about
    one in a hundred of the sketched rows may be missed.
    """
    outcomes, entries = hashing.outcomes(log), sketch[_HEADER:]
    if sketch[0] == hashing.digest(outcomes):
        return 1.0
    if not len(entries):
        return 0.0
    known, frequencies = entries & ~_OUTCOME, np.bincount((entries & _OUTCOME).astype(int), minlength=1 << 16)
    shares = [0.0]
    for keys, bound in zip(_keys(log, outcomes, int(sketch[1])), sketch[2:_HEADER], strict=True):
        rows = np.flatnonzero(keys < bound)
        places = known.searchsorted(keys[rows]).clip(max=len(known) - 1)
        found = known[places] == keys[rows]
        own = outcomes[rows[found]] & _OUTCOME
        same = own == entries[places[found]] & _OUTCOME
        chance = frequencies[own.astype(int)] / len(entries)
        if -np.log(chance[same]).sum() > LOG_EVIDENCE and (~same).sum() <= _CORRECTED * (1 - chance).sum():
            shares.append(float(same.sum() / len(rows)))
    return max(shares)


def _keys(log: Contents, outcomes: Hashes, width: int) -> Iterator[Hashes]:
    """One kind at a time, to save memory."""
    episodes, situations = log.episodes, hashing.situations(log)
    tasks = hashing.of_labels(log.task_names)[episodes.tasks]
    names = None if log.episode_names is None else hashing.of_names(log.episode_names)
    steps = places_in_task(episodes) if names is None else episodes.steps

    def place(span: slice) -> Hashes:
        owners = episodes.owners(span)
        return combined(*(each[owners] for each in (tasks, names) if each is not None), steps[span])

    def observed(span: slice) -> Hashes:
        return combined(tasks[episodes.owners(span)], situations[span])

    def before(span: slice) -> Hashes:
        earlier = np.take(outcomes, np.arange(span.start - width, span.stop - 1), mode="wrap")
        return combined(Runs(earlier).windows(width))

    for kind, of_span in enumerate((place, observed, before)):
        keys = hashing.in_batches(of_span, episodes.rows)
        keys &= ~(_OUTCOME | _KIND)
        keys |= np.uint64(kind << 16)
        yield keys


def _width(outcomes: Hashes) -> int:
    """Twice as many rows as it takes for a run of them to be rarely repeated."""
    runs, width = Runs(outcomes), 1
    while (
        2 * width < min(_MAX_WIDTH, len(outcomes)) and (hashing.occurrences(runs.windows(width)) > 1).mean() > _RARELY
    ):
        width *= 2
    return 2 * width
