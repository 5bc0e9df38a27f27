"""The columns that a policy is shown beside the logged ones: the time, the gap since the last row, and the reward."""

from dataclasses import replace

import numpy as np

from kinrl.arrays import Ints, means_by, numbered
from kinrl.logs.episodes import NO_NEWS, Episodes
from kinrl.logs.log import Log
from kinrl.logs.recoding import elapsed_days
from kinrl.logs.splits import has_single_records
from kinrl.settings import Settings

_LONG_RECORD = 12
_SURE = 3.3
_UNEVEN = 0.25
_GAPS_NOTE = (
    "Decisions come at uneven times, so the policy also sees the days since the last. Give an agent those as 'elapsed'."
)
_DRIFT_NOTE = (
    "An action's effect drifts over time, so the policy also sees how far into the record it is. "
    "--no-observe-time turns that off."
)


def with_derived_columns(log: Log, settings: Settings) -> Log:
    gaps = elapsed_days(log)[log.episodes.steps > 0] if log.dates is not None else np.zeros(0)
    if len(gaps) and np.ptp(np.quantile(gaps, [0.1, 0.9])) > _UNEVEN * gaps.mean():
        log = replace(log.with_elapsed_observed(), notes=(*log.notes, _GAPS_NOTE))
    if settings.observe_reward:
        log = log.with_reward_observed()
    if settings.observe_time:
        log = log.with_time_observed()
    elif (
        settings.observe_time is None
        and has_single_records(log.episodes)
        and effects_change_with_time(log.episodes, log.episodes.steps)
    ):
        log = replace(log.with_time_observed(), notes=(*log.notes, _DRIFT_NOTE))
    return log


def without_unearned_time(log: Log, settings: Settings) -> Log:
    """A fold's policy sees time only if that fold's own training rows call for it."""
    episodes, places = (
        log.episodes,
        [place for place, column in enumerate(log.codebook.columns) if column.source == "time"],
    )
    if (
        settings.observe_time
        or not places
        or effects_change_with_time(episodes, episodes.numbers[places[0]].astype(int))
    ):
        return log
    observations = episodes.observations.copy()
    observations[:, places[0]] = NO_NEWS
    return replace(
        log,
        episodes=replace(
            episodes, observations=observations, numbers={**episodes.numbers, places[0]: np.zeros(episodes.rows)}
        ),
    )


def effects_change_with_time(episodes: Episodes, steps: Ints) -> bool:
    """Whether records are long, and some action's edge clearly drifts with the step."""
    if np.median(steps) < _LONG_RECORD / 2 - 1:
        return False
    free = episodes.available
    rewards, actions, steps = episodes.filled_rewards[free], episodes.actions[free], steps[free]
    if not free.any():
        return False
    tasks, stretch = numbered(episodes.per_row(episodes.tasks)[free]), steps * 8 // (steps.max() + 1)
    for labels in (tasks, actions, stretch):
        rewards = rewards - means_by(labels, rewards)[labels]
    for action in np.unique(actions):
        taken = (actions == action).astype(float)
        terms = rewards * (taken - means_by(stretch, taken)[stretch]) * (steps - steps.mean())
        if abs(terms.sum()) > _SURE * np.sqrt(terms @ terms) + 1e-9 * np.abs(episodes.filled_rewards).max():
            return True
    return False
