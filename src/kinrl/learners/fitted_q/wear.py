"""One curve for how all actions wear out with use. Taking the best for now is then best overall, where none recovers
(Heidari, Kearns and Roth, 2016)."""

import numpy as np

from kinrl.arrays import Floats, sums_by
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
    curve = np.minimum.accumulate(totals / (counts + _PRIOR_ROWS))
    falls, actions = np.flatnonzero(np.diff(curve)), np.arange(scores.shape[1])
    if not len(falls):
        return Forest.constant(np.zeros(len(actions)))
    levels, splits = curve[np.append(0, falls + 1)] - curve[0], np.arange(len(falls))
    children = np.column_stack([~splits, np.append(splits[1:], ~len(splits))])
    places = {each.code: place for place, each in enumerate(history.features) if each.summary == "total"}
    trees = (
        Forest(np.array([0]), np.full(len(falls), place), _EDGES[falls], children, np.outer(levels, actions == action))
        for action, place in places.items()
    )
    # An action too rare to be counted must not look fresh for ever.
    return Forest.joined([Forest.constant(levels[-1] * np.isin(actions, [*places], invert=True)), *trees])
