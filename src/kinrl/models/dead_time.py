"""Actions that show only some steps later, as through a pipe or a queue.

A model that misses this credits a policy with what the logger had set on its way. Only the logger's own dice can tell
such an effect from its habits.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy.special import chdtrc

from kinrl.arrays import Bools, Floats, Ints, gram, means_by, normalized, numbered
from kinrl.features.correlation import SIGNIFICANCE, less_fit, related
from kinrl.logs.codebook import Codebook
from kinrl.logs.episodes import Episodes
from kinrl.models.dependence import DELAYS, LENIENT, LONGEST_DELAY, SMALL_CORRELATION, dice_of, sample_of, signals_of
from kinrl.models.sizing import sized_model

_LEAST_ROWS, _LARGE_SHARE, _MISSED_SHARE = 100, 0.5, 0.1


def actions_show_late(episodes: Episodes, codebook: Codebook) -> bool:
    """Whether some action moves what is seen two or more steps later.

    In bands that double in width, an effect that stays shows in the change, and one that passes in the sum.
    """
    episodes = sample_of(episodes)
    if episodes.longest <= 2 or episodes.propensities is None:
        return False
    signals, left = signals_of(episodes, codebook), episodes.per_row(episodes.lengths) - episodes.steps
    given, totals = np.hstack([signals, signals - episodes.lagged(signals, 0)]), signals.cumsum(axis=0, dtype=float)
    for lag in (2, *DELAYS):
        rows = np.flatnonzero(episodes.available & (left > lag))
        band = np.hstack([each[rows + lag] - each[rows + lag // 2] for each in (signals, totals)])
        if len(rows) and related(band, dice_of(episodes, rows), given[rows]):
            return True
    return False


def states_miss_late_effects(episodes: Episodes, codebook: Codebook, labels: Sequence[int]) -> bool:
    """Whether an earlier action moves the next labels in a way that neither counts nor a hidden-state model foresee."""
    episodes = sample_of(episodes)
    if episodes.propensities is None or (episodes.steps > 2).sum() < _LEAST_ROWS:
        return False
    rows, news = episodes.followed, _News(episodes, labels)
    following, moves = signals_of(episodes, codebook)[rows + 1].astype(float), episodes.moves[rows]
    following /= following.std(axis=0) + 1e-300
    effects, levels = news.effects(following)
    if not (late := _are_late(effects, levels, news.bands)).any():
        return False
    if sized := sized_model(episodes, np.random.default_rng(0)):
        beliefs = normalized(sized[0].beliefs(episodes))[rows]
        for move in np.unique(moves):
            following[moves == move] = less_fit(following[moves == move], beliefs[moves == move])
    missed, levels = (each[late] for each in news.effects(following))
    return bool(((missed / effects[late] > _MISSED_SHARE) & (levels < LENIENT / late.sum())).any())


def _are_late(effects: Floats, levels: Floats, bands: Sequence[range]) -> Bools:
    """What passes through a hidden state fades from the step after the action, and keeps its sign. So an effect is
    late if it peaks later, or pays the first one back. It must also be large enough to undo much of that."""
    now, sizes = effects[0], np.abs(effects)
    starts, widths = np.array([(band.start, len(band)) for band in bands]).T[..., None, None]
    clear = levels < SIGNIFICANCE / (levels.size or 1)
    peaks = (widths == 1) & clear & (sizes > sizes[1])
    # To miss this turns a loss into a gain, so it needs less evidence.
    owed = (widths > 1) & clear[0]
    pays_back = owed & (effects * now < 0) & (levels < LENIENT / (owed.sum() or 1))
    return (starts > 1) & (peaks | pays_back) & (sizes > np.maximum(SMALL_CORRELATION, _LARGE_SHARE * np.abs(now)))


class _News:
    """What follows each row, beyond what its labels foretell, against the logger's dice in bands of steps before."""

    def __init__(self, episodes: Episodes, labels: Sequence[int]) -> None:
        self.episodes, rows = episodes, episodes.followed
        self.seen = reduce(numbered, episodes.observations[rows].T[[*labels]], 0 * rows)
        self.cells = numbered(self.seen, episodes.moves[rows])
        self.dice = dice_of(episodes, np.arange(episodes.rows)) * episodes.available[:, None]
        self.dice /= self.dice.std(axis=0) + 1e-300
        lags = min(LONGEST_DELAY, int(np.sort(episodes.steps)[-_LEAST_ROWS]))
        self.bands = [range(lag, lag + 1) for lag in range(lags)] + [range(2, min(lag, lags)) for lag in DELAYS]

    def effects(self, following: Floats) -> tuple[Floats, Floats]:
        """`[bands, signals, actions]`: the sums of the correlations in each, and their p-values by a robust test."""
        episodes, found = self.episodes, []
        first, later = ((news := _less_means(following, each), news**2) for each in (self.seen, self.cells))
        for band in self.bands:
            dice = np.sum([episodes.lagged(self.dice, 0, lag) for lag in band], axis=0)[episodes.followed]
            found.append([*map(gram, later if band.start else first, (dice, dice**2))])
        totals, variances = np.swapaxes(found, 0, 1)
        return totals / len(following), chdtrc(1, totals**2 / (variances + 1e-30))


def _less_means(values: Floats, cells: Ints) -> Floats:
    return values - np.array([means_by(cells, each)[cells] for each in values.T]).T.reshape(values.shape)
