"""Telling a horizon, at which every episode stops, from a hazard, by which the world ends some."""

from dataclasses import replace

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, sums_by
from kinrl.logs.episodes import Episodes

_COINCIDENCE = 1e-3


def without_horizon_endings(episodes: Episodes) -> Episodes:
    """The episodes, with those that end only because they reached the last step marked as merely stopping."""
    if not episodes.ended.any():
        return episodes
    longest, alike = episodes.lengths == episodes.longest, np.zeros_like(episodes.tasks)
    together = episodes.ended[longest].all() and _last_hazards(episodes, alike)[0] ** longest.sum() < _COINCIDENCE
    at_horizon = _at_task_horizon(episodes) | (longest & together)
    return replace(episodes, ended=episodes.ended & ~at_horizon) if at_horizon.any() else episodes


def _at_task_horizon(episodes: Episodes) -> Bools:
    """A task's longest episodes, if all end and the hazard of its earlier steps would hardly end so many at once."""
    tasks, lengths, ended = episodes.tasks, episodes.lengths, episodes.ended
    longest = _steps_short(episodes, tasks) == 0
    reached = sums_by(tasks, longest)
    # Laplace's rule of succession, so that a task with no earlier ending still has some hazard.
    hazard = (sums_by(tasks, ended & ~longest) + 1) / (sums_by(tasks, lengths - longest) + 2)
    together = (reached - 1) * np.log(np.maximum(hazard, _last_hazards(episodes, tasks))) < np.log(_COINCIDENCE)
    return longest & (together & (sums_by(tasks, longest & ended) == reached))[tasks]


def _last_hazards(episodes: Episodes, groups: Ints) -> Floats:
    """`[groups]`, at the step before the last of each. A goal that is reached at a steady pace ends no episode early,
    and most of them there."""
    short = _steps_short(episodes, groups)
    return sums_by(groups, episodes.ended & (short == 1)) / (sums_by(groups, short <= 1) + 1)


def _steps_short(episodes: Episodes, groups: Ints) -> Ints:
    """Of the longest in each episode's group."""
    horizons = np.zeros(groups.max() + 1, np.int64)
    np.maximum.at(horizons, groups, episodes.lengths)
    return horizons[groups] - episodes.lengths
