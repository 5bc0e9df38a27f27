"""Whether episodes close with a settlement, such as a final score or the cost of what was left undone.

A model that knew of none would spread it over every step. A policy would then be paid for its whole path, where only
the end of the path counts.
"""

from dataclasses import replace

import numpy as np

from kinrl.arrays import Bools, Floats, means_by
from kinrl.logs.episodes import Episodes
from kinrl.logs.splits import LONGEST_PIECE
from kinrl.models.boosting import SMALL_TREES, VALIDATION, Binned, boosted

_ROWS, _MANY_ROWS = 30_000, 200_000
_LEAST_EPISODES, _SHORTEST = 8, 4
_BY_CHANCE, _NOTABLE = 3.3, 0.2
"""A settlement must add so many standard errors, and this share, to how far the reward usually moves."""
_DUE = 3
"""An ending is due at a step whose hazard is this many times the mean."""
_MOST_COLUMNS, _NO_BETTER = 60, 0.95


def with_deadline(episodes: Episodes) -> Episodes:
    """With their `closing` if they have one. Endings that the clock brings about then count as stops."""
    episodes = replace(episodes, timing=replace(episodes.timing, closing=None))
    if not _SHORTEST <= episodes.longest <= LONGEST_PIECE or len(episodes) < _LEAST_EPISODES:
        return episodes
    stops, due = ~episodes.ended, episodes.ended & _due(episodes)
    for stopped in [stops | due, stops] if due.any() else [stops]:
        if _settles(episodes, stopped) and _go_by_the_clock(episodes, stopped):
            timing = replace(episodes.timing, closing=_hazards(episodes, stopped))
            return replace(episodes, ended=~stopped, timing=timing)
    return episodes


def _hazards(episodes: Episodes, chosen: Bools) -> Floats:
    """`[steps]`: of the episodes that reach each, the share that are chosen and have it as their last."""
    lasts = episodes.lengths - 1
    return np.bincount(lasts, chosen) / np.bincount(lasts)[::-1].cumsum()[::-1]


def _due(episodes: Episodes) -> Bools:
    return _hazards(episodes, np.ones(len(episodes), bool))[episodes.lengths - 1] > _DUE / episodes.lengths.mean()


def _settles(episodes: Episodes, stopped: Bools) -> bool:
    """Whether rewards move clearly further on the last step of these episodes than others' do on the step before."""
    chosen = episodes.some_of(np.arange(len(episodes)), _MANY_ROWS, np.random.default_rng(0))
    episodes, stopped = episodes.select(chosen), stopped[chosen]
    lasts = episodes.lasts[stopped & (episodes.lengths >= _SHORTEST)]
    if len(lasts) < _LEAST_EPISODES:
        return False
    moved, steps = np.abs(np.diff(episodes.rewards, prepend=0)), episodes.steps
    moved /= moved.max() or 1
    # The world's own endings count among the others, since the last step may hold one too.
    others = np.delete(np.arange(episodes.rows), lasts)
    if not moved[others].any():
        return bool(moved.any())
    usual = means_by(steps[others], moved[others])[steps[lasts] - 1].mean()
    error = np.sqrt((moved[lasts].var(ddof=1) + moved[lasts - 1].var(ddof=1)) / len(lasts))
    return bool(moved[lasts].mean() - usual > max(_BY_CHANCE * error, _NOTABLE * usual, 1e-9))


def _go_by_the_clock(episodes: Episodes, stopped: Bools) -> bool:
    """A goal pays on the last row too, and a steady logger reaches it at a steady pace. So where the world ends most
    episodes, the step must foretell last rows better than what is seen and done there. An ending becomes a stop only
    if those add nothing to the step."""
    overruled = (stopped & episodes.ended).any()
    if not overruled and episodes.ended.mean() <= 0.5:
        return True
    rng = np.random.default_rng(0)
    sample = episodes.sample(_ROWS, rng)
    last, order = np.isin(np.arange(sample.rows), sample.lasts) * 1.0, rng.permutation(sample.rows)
    seen = np.nan_to_num(np.column_stack([sample.moves, sample.readings()[:, :_MOST_COLUMNS]]))

    def error(*features: np.ndarray) -> float:
        residuals = boosted(Binned.of(np.column_stack(features)[order] * 1.0).codes, last[order], SMALL_TREES)[1]
        return float(residuals[-int(VALIDATION * sample.rows) :].var())

    clock, others = error(sample.steps), (seen, sample.lagged(seen, 0))
    return clock < error(*others) and not (overruled and error(sample.steps, *others) < _NO_BETTER * clock)
