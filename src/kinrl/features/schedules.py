"""Whether the logger goes by the clock, as a protocol does.

A model without the step would then credit late actions with whatever changes in the course of an episode. Other long
episodes are better without it, since a policy that reads no clock also serves beyond their end.
"""

import numpy as np

from kinrl.arrays import one_hot
from kinrl.features.correlation import less_fit
from kinrl.features.history import History, inputs_of
from kinrl.logs.episodes import Episodes

_ROWS, _LEAST_EPISODES, _STAGES, _MOST_SIGNALS = 10_000, 8, 8, 60
_SMALL_EFFECT, _BY_CHANCE = 0.02, 30
"""Cohen's (1988) small share of variance; and the 99.99th percentile of chi-square for so many stages."""


def is_scheduled(episodes: Episodes, signals: History) -> bool:
    """The stage of an episode explains some of the actions' variance that these signals leave."""
    if len(episodes) < _LEAST_EPISODES or episodes.lengths.mean() > _ROWS / _LEAST_EPISODES:
        return False
    episodes = episodes.sample(_ROWS, np.random.default_rng(0))
    free, signals = episodes.available, signals.keeping(range(min(len(signals), _MOST_SIGNALS)))
    if not free.any():
        return False
    seen, steps = signals.values(episodes.offsets, inputs_of(episodes))[free], episodes.steps[free]
    seen /= np.abs(seen).max(axis=0) + 1e-300
    stages = one_hot(np.quantile(steps, np.arange(1, _STAGES) / _STAGES).searchsorted(steps), _STAGES)
    taken = (episodes.actions[free, None] == np.argsort(-np.bincount(episodes.actions))[:_MOST_SIGNALS]) * 1.0
    gained = np.square(less_fit(taken, seen)).sum() - np.square(less_fit(taken, np.hstack([seen, stages]))).sum()
    return bool(gained > (_SMALL_EFFECT * len(taken) + _BY_CHANCE) * taken.var(axis=0).sum() + 1e-6)
