"""One curve for how all actions wear out with use. Taking the best for now is then best overall, where none recovers
(Heidari, Kearns and Roth, 2016)."""

import numpy as np

from kinrl.arrays import Floats, one_hot, sums_by
from kinrl.features.history import History
from kinrl.logs.episodes import Episodes
from kinrl.policies.forests import Forest

_EDGES = 2 ** np.arange(8) - 0.5
_GOOD, _PRIOR_ROWS = 0.75, 10


def wear_of(episodes: Episodes, history: History, scores: Floats) -> Forest:
    """What to add to `[rows, actions]` of scores, by each action's own count.

    It is measured where the logged action scored well, since a good action has the most to lose.
    """
    free = np.flatnonzero(episodes.available)
    own = scores[free, episodes.actions[free]]
    good = own >= np.quantile(scores[free], _GOOD, axis=1, method="lower")
    bands, residuals = _EDGES.searchsorted(episodes.repeats[free[good]]), (episodes.rewards[free] - own)[good]
    totals, counts = (sums_by(bands, each, len(_EDGES) + 1) for each in (residuals, np.ones(len(bands))))
    falls = np.diff(np.minimum.accumulate(totals / (counts + _PRIOR_ROWS)))

    def stump(place: int, edge: float, fall: float) -> Forest:
        values = np.outer([0, fall], one_hot(np.array([history.features[place].code]), scores.shape[1]))
        return Forest(np.array([0]), np.array([place]), np.array([edge]), np.array([[-1, -2]]), values)

    places = [place for place, each in enumerate(history.features) if each.summary == "total"]
    stumps = [stump(place, *step) for place in places for step in zip(_EDGES, falls, strict=True) if step[1]]
    return Forest.joined([Forest.constant(np.zeros(scores.shape[1])), *stumps])
