"""Sums of the rewards that follow a row."""

import numpy as np

from kinrl.arrays import Floats
from kinrl.logs.episodes import Episodes

_STEPS = 10


def discounted_sums(episodes: Episodes, values: Floats, discount: float) -> Floats:
    """`[rows]`: from each row to the end of its episode. Each pass doubles how far ahead the sums reach."""
    sums, left, reach = values.astype(float), episodes.per_row(episodes.lengths) - episodes.steps, 1
    while reach < episodes.longest and discount**reach:
        sums[:-reach] += np.where(left[:-reach] > reach, discount**reach * sums[reach:], 0)
        reach *= 2
    return sums


def returns_ahead(episodes: Episodes, discount: float) -> Floats:
    """`[rows]`: the next few rewards. Where a record merely stops, the mean stands in for those that it lacks."""
    mean, ahead = episodes.rewards.mean(), episodes.rewards
    for step in range(min(_STEPS, episodes.longest - 1)):
        later = np.roll(ahead, -1)
        later[episodes.lasts] = ~episodes.ended * mean * (discount ** np.arange(step + 1)).sum()
        ahead = episodes.rewards + discount * later
    return ahead


def weighted_ahead(episodes: Episodes, weights: Floats) -> Floats:
    """`[rows]`: the sum of each lag's reward, less the mean, times its weight.

    Where records merely stop, the rows that do have a lag count for those that lack it.
    """
    left, ended = episodes.per_row(episodes.lengths) - episodes.steps, episodes.per_row(episodes.ended)
    mean, sums = episodes.rewards.mean(), np.zeros(episodes.rows)
    for lag, weight in enumerate(weights):
        if (known := (left > lag) | ended).any():
            sums += weight / known.mean() * known * (np.roll(episodes.rewards, -lag) * (left > lag) - mean)
    return sums
