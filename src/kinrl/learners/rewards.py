"""Putting rewards on a common footing, so that neither their units nor a task's baseline sways learning."""

from dataclasses import replace

import numpy as np

from kinrl.arrays import Floats, Ints, means_by
from kinrl.learners.logger import is_blind
from kinrl.logs.episodes import Episodes
from kinrl.policies.alphabet import Alphabet

MAX_EXACT_REWARDS = 24
"""With more distinct rewards than this, a model sorts them into classes."""

_CLEAR_BASELINES = 4.0
_MOST_SHARED_VALUES = 200


def standardized(episodes: Episodes) -> tuple[Episodes, float]:
    """The episodes with rewards of unit spread, and the size of that unit.

    Rewards are centred too, unless episodes can be cut short, where that would change which policy is best.
    """
    rewards = episodes.rewards
    if not episodes.length_is_earned:
        rewards = rewards - _baselines(episodes)
    unit = float(rewards.std())
    if unit <= 1e-12 * np.abs(episodes.rewards).max():
        unit = float(np.abs(episodes.rewards).max()) or 1.0
    return replace(episodes, rewards=rewards / unit), unit


def centred(episodes: Episodes, contexts: Ints) -> tuple[Floats, Floats, Floats]:
    """Split rewards into a residual, a mean for each context, and a baseline for each row's task.

    Where episodes can be cut short, no baseline is taken out.
    """
    tasks, baselines = episodes.per_row(episodes.tasks), np.zeros(episodes.rows)
    for _ in range(0 if episodes.length_is_earned else 3):
        baselines = means_by(tasks, episodes.rewards - means_by(contexts, episodes.rewards - baselines)[contexts])[
            tasks
        ]
    means = means_by(contexts, episodes.rewards - baselines)
    return episodes.rewards - baselines - means[contexts], means, baselines


def _on_one_scale(episodes: Episodes) -> bool:
    """Whether all tasks earn the same few values, and their levels may be no more than their loggers' skill."""
    values = np.unique(episodes.rewards)
    if len(values) == 2:
        return True
    if len(values) > _MOST_SHARED_VALUES or is_blind(episodes):
        return False
    tasks = episodes.per_row(episodes.tasks).astype(np.int64)
    earned = np.unique(tasks * len(values) + values.searchsorted(episodes.rewards))
    return bool(len(values) <= 1.5 * np.bincount(earned // len(values)).max())


def _baselines(episodes: Episodes) -> Floats | float:
    """Each row's task's level, if tasks clearly differ and taking it out would not blur a few exact rewards."""
    mean, tasks = float(episodes.rewards.mean()), len(np.unique(episodes.tasks))
    if tasks == 1 or episodes.rows < 5 * tasks or _on_one_scale(episodes):
        return mean
    symbols = Alphabet.seen_in(episodes, 64).symbols(episodes.observations)
    residuals, _, baselines = centred(episodes, symbols * (episodes.action_count + 1) + episodes.moves)
    between, within = baselines.var() * episodes.rows / (tasks - 1), residuals.var()
    if len(episodes) >= 2 * tasks:
        # Rewards within an episode can be alike, so tasks must differ by more than episodes do.
        within = max(within, (episodes.per_episode(residuals) ** 2 / episodes.lengths).mean())
    return mean + baselines * (1 - within / between) if between > _CLEAR_BASELINES * within else mean
