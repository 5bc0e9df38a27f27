"""Telling a horizon, at which every episode stops, from a hazard, by which the world ends some."""

from dataclasses import replace

import numpy as np

from kinrl.arrays import Bools, sums_by
from kinrl.logs.episodes import Episodes

_COINCIDENCE = 1e-3


def without_horizon_endings(episodes: Episodes) -> Episodes:
    """The episodes, with those that end only because they reached the last step marked as merely stopping."""
    if not episodes.ended.any():
        return episodes
    longest = episodes.lengths == episodes.longest
    at_horizon = _at_task_horizon(episodes) | (longest & episodes.ended[longest].all())
    return replace(episodes, ended=episodes.ended & ~at_horizon) if at_horizon.any() else episodes


def _at_task_horizon(episodes: Episodes) -> Bools:
    """A task's longest episodes, if all end and the hazard of its earlier steps would hardly end so many at once."""
    tasks, lengths, ended = episodes.tasks, episodes.lengths, episodes.ended
    horizons = np.zeros(tasks.max() + 1, np.int64)
    np.maximum.at(horizons, tasks, lengths)
    longest = lengths == horizons[tasks]
    reached = sums_by(tasks, longest)
    # Laplace's rule of succession, so that a task with no earlier ending still has some hazard.
    hazard = (sums_by(tasks, ended & ~longest) + 1) / (sums_by(tasks, lengths - longest) + 2)
    together = (reached - 1) * np.log(hazard) < np.log(_COINCIDENCE)
    return longest & (together & (sums_by(tasks, longest & ended) == reached))[tasks]
