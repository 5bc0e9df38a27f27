"""Whether the latest observation is the whole state.

If it is, then what a row earns and where it leads owe nothing more to its past. So rows that share an episode, or the
row before, agree no more than any others with their observation and move; and earlier moves foretell no reward.
"""

from functools import reduce

import numpy as np

from kinrl.arrays import Floats, Ints, means_by, numbered, successive
from kinrl.logs.episodes import Episodes

_CLEARLY, _RECENT, _MOST_MOVES = 3.5, 8, 8
_LEAST_REPEATS = 200


def is_deterministic(episodes: Episodes) -> bool:
    """Whether most moves are made again from the same observation, and always earn the same and lead the same way."""
    symbols, going = _symbols(episodes), episodes.followed
    cells, after = numbered(symbols, episodes.moves), np.roll(symbols, -1)
    (earlier, later), at_horizon = successive(cells), episodes.steps == episodes.longest - 1
    before, again = (going[each] for each in successive(cells[going]))
    return bool(
        (after != symbols)[again].sum() >= _LEAST_REPEATS
        and len(later) > episodes.rows / 2
        and (after[before] == after[again]).all()
        and ((episodes.endings[earlier] == episodes.endings[later]) | at_horizon[earlier] | at_horizon[later]).all()
        and (episodes.rewards[earlier] == episodes.rewards[later]).all()
    )


def is_markov(episodes: Episodes) -> bool:
    """Single decisions have no state to carry on, and so are not."""
    if episodes.longest == 1:
        return False
    symbols = _symbols(episodes)
    cells, going = numbered(symbols, episodes.moves), episodes.followed
    rewards = episodes.rewards / (np.abs(episodes.rewards).max() or 1)
    surprises, sequels = rewards - means_by(cells, rewards)[cells], numbered(cells[going], symbols[going + 1])
    # Of the cell's other rows, the share that led to the same place.
    usual = (np.bincount(sequels)[sequels] - 1) / (np.bincount(cells[going])[cells[going]] - 1).clip(min=1)
    for past in (episodes.per_row(np.arange(len(episodes))), episodes.lagged(cells + 1, 0)):
        earlier, later = successive(past)
        if abs(_in_errors(surprises[earlier] * surprises[later])) > _CLEARLY:
            return False
        earlier, later = successive(numbered(cells, past)[going])
        if _in_errors((sequels[earlier] == sequels[later]) - usual[earlier]) > _CLEARLY:
            return False
    for move in np.argsort(-np.bincount(episodes.moves), kind="stable")[:_MOST_MOVES]:
        totals = episodes.lagged(episodes.running((episodes.moves == move) * 1.0), 0)
        recent = totals - episodes.lagged(totals, 0, _RECENT)
        if abs(_in_errors(surprises * (recent - means_by(cells, recent)[cells]))) > _CLEARLY:
            return False
    return True


def _symbols(episodes: Episodes) -> Ints:
    return reduce(numbered, episodes.observations.T, np.zeros(episodes.rows, int))


def _in_errors(terms: Floats) -> float:
    """Their sum, were each to have a mean of 0. Rounding counts for nothing."""
    return float(terms.sum() / (np.linalg.norm(terms) + 1e-9))
