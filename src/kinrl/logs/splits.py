"""Dealing episodes into parts, so that every task is in every part where it can be."""

from dataclasses import replace

import numpy as np

from kinrl.arrays import Ints
from kinrl.logs.episodes import Episodes
from kinrl.logs.log import Log

LONGEST_PIECE = 400
"""Longer episodes are cut for learning, so that the kernels can run many at once."""

MAX_TRAINING_ROWS = 1_200_000
"""Past this, learning takes a sample, except by the paper's methods. Values always use every row."""
_MOST_CELLS, _LEAST_TRAINING_ROWS = 8_000_000, 120_000
"""A wide log gives a smaller sample, since each fold holds its own in memory."""

_SHORTEST_PIECE = 4


def stratified_folds(episodes: Episodes, parts: int, rng: np.random.Generator) -> Ints:
    """`[episodes]`: each one's part. A cluster is never divided."""
    if (clusters := episodes.clusters) is not None and clusters.max() >= parts:
        # Dealt in order of an action of theirs, so that each part has every arm.
        arms = np.zeros(clusters.max() + 1, int)
        arms[clusters] = episodes.actions[episodes.firsts]
        return (np.argsort(np.lexsort((rng.random(len(arms)), arms))) % parts).astype(np.int8)[clusters]
    shuffled_tasks = rng.permutation(episodes.tasks.max() + 1)[episodes.tasks]
    result = np.empty(len(episodes), np.int8)
    result[np.lexsort((rng.random(len(episodes)), shuffled_tasks))] = np.arange(len(episodes)) % parts
    return result


def in_pieces(episodes: Episodes, wanted: int) -> Episodes:
    """Cut into blocks of time until there are about `wanted`, but not into crumbs."""
    if len(episodes) >= wanted:
        return episodes.chopped(LONGEST_PIECE)
    return episodes.chopped(int(np.clip(-(-episodes.rows // wanted), _SHORTEST_PIECE, LONGEST_PIECE)))


def has_single_records(episodes: Episodes) -> bool:
    """Whether most tasks have just one episode."""
    counts = np.bincount(episodes.tasks)
    return bool(np.median(counts[counts > 0]) < 2)


def manageable(episodes: Episodes, rng: np.random.Generator) -> Episodes:
    pieces, chosen = manageable_pieces(episodes, np.arange(len(episodes)), rng)
    return pieces if len(chosen) == len(pieces) else pieces.select(chosen)


def manageable_pieces(episodes: Episodes, among: Ints, rng: np.random.Generator) -> tuple[Episodes, Ints]:
    """The episodes and which to take: of a very large log, pieces that keep small tasks whole and trim others."""
    most = min(MAX_TRAINING_ROWS, max(_MOST_CELLS // max(len(episodes.code_counts), 1), _LEAST_TRAINING_ROWS))
    if episodes.lengths[among].sum() <= most:
        return episodes, among
    pieces = episodes.chopped(LONGEST_PIECE)
    order = np.flatnonzero(np.isin(episodes.offsets.searchsorted(pieces.firsts, side="right") - 1, among))
    order = order[np.lexsort((rng.random(len(order)), pieces.tasks[order]))]
    tasks, lengths = pieces.tasks[order], pieces.lengths[order]
    before = lengths.cumsum() - lengths
    within_task = before - before[tasks.searchsorted(tasks)]
    # The task with the fewest rows so far takes the next piece, and every task takes one.
    turns = np.argsort(within_task, kind="stable")
    taken = (lengths[turns].cumsum() <= most) | (within_task[turns] == 0)
    return pieces, np.sort(order[turns[taken]])


def piecewise(log: Log, pieces: Episodes, chosen: Ints) -> Log:
    """The log of some pieces of its episodes."""
    return replace(log, origin=None).with_rows(pieces.select(chosen), pieces.rows_of(chosen))
