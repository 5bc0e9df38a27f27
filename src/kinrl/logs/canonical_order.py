"""An order for independent rows that owes nothing to the file's."""

import numpy as np

from kinrl.arrays import Ints
from kinrl.logs.episodes import TIME, Episodes

MOST_SHUFFLED_ROWS = 2_000_000
"""Past this, a sorted copy would cost more than the luck of the folds could."""
_NUMBERS = 3


def is_shuffled(episodes: Episodes) -> bool:
    """Whether they are valued in the canonical order."""
    return len(episodes) == episodes.rows <= MOST_SHUFFLED_ROWS


def canonical_order(episodes: Episodes) -> Ints:
    """Of one-row episodes: by task and time, and otherwise as a fixed shuffle of their contents' ranks would have it.

    Ranks do not change with a column's offset or units.
    """
    if episodes.rows > MOST_SHUFFLED_ROWS:
        return np.arange(episodes.rows)
    labels = np.zeros(episodes.rows, np.int64)
    for place, codes in enumerate(episodes.observations.T):
        labels = labels if place in episodes.numbers else labels * 32_771 + codes
    keys = [episodes.rewards, *[*episodes.numbers.values()][:_NUMBERS], labels, episodes.actions, episodes.tasks]
    keys += [each for each in (episodes.propensities, *episodes.record.values()) if each is not None]
    order = np.argsort(keys[0], kind="stable")
    if not (np.diff(keys[0][order]) > 0).all():
        order = np.lexsort(keys[::-1])
    order = np.random.default_rng(0).permutation(order)
    times = [episodes.record[TIME][order]] if TIME in episodes.record else []
    return order[np.lexsort((*times, episodes.tasks[order]))]
