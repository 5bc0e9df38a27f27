"""Dealing episodes into parts, so that every task is in every part where it can be."""

import numpy as np

from kinrl.arrays import Ints
from kinrl.logs.episodes import Episodes

LONGEST_PIECE = 400
"""Longer episodes are cut for learning, so that the kernels can run many at once."""

MAX_TRAINING_ROWS = 1_200_000
"""Past this, learning takes a sample. Values always use every row."""

_SHORTEST_PIECE = 4


def dealt(episodes: Episodes, parts: int, rng: np.random.Generator) -> Ints:
    """`[episodes]`: each one's part."""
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


def manageable(episodes: Episodes, among: Ints | None, rng: np.random.Generator) -> Episodes:
    """The chosen episodes or, from a very large log, an equal sample of each task's."""
    among = np.arange(len(episodes)) if among is None else among
    if episodes.lengths[among].sum() <= MAX_TRAINING_ROWS:
        return episodes if len(among) == len(episodes) else episodes.select(among)
    pieces = episodes.chopped(LONGEST_PIECE)
    chosen = np.flatnonzero(np.isin(episodes.offsets.searchsorted(pieces.firsts, side="right") - 1, among))
    chosen = chosen[np.lexsort((rng.random(len(chosen)), pieces.tasks[chosen]))]
    tasks, before = pieces.tasks[chosen], pieces.lengths[chosen].cumsum() - pieces.lengths[chosen]
    within_task = before - before[tasks.searchsorted(tasks)]
    return pieces.select(np.sort(chosen[within_task < MAX_TRAINING_ROWS / len(np.unique(tasks))]))
