"""Keeping an estimate within what the logged rewards allow."""

from dataclasses import replace

import numpy as np

from kinrl.evaluation.estimand import Estimand
from kinrl.intervals import Interval

_ROUNDING = 1e-6


def possible(estimand: Estimand, policy: Interval, logger: Interval, gain: Interval) -> tuple[Interval, ...]:
    policy, logger = within_rewards(estimand, policy), within_rewards(estimand, logger)
    moved = policy.estimate - logger.estimate
    # An estimate past what is possible is out by at least so much, and so may its limits be.
    excess = gain.estimate - moved
    gain = replace(gain.extended(max(excess, 0), max(-excess, 0)), estimate=moved).including(moved)
    return policy, logger, rounded(estimand, gain, float(estimand.recorded.sum()))


def within_rewards(estimand: Estimand, value: Interval) -> Interval:
    """Weights and regressions can stray outside what any run of the logged rewards would earn."""
    estimate = float(np.clip(value.estimate, *_extremes(estimand)))
    return replace(value, estimate=estimate).including(estimate)


def capped(estimand: Estimand, policy: Interval, logger: Interval, gain: Interval) -> tuple[Interval, ...]:
    """An outcome of yes or no has no greater value that the log could have missed, so it bounds the limits too."""
    rewards = estimand.log.episodes.rewards
    low, high = rewards.min(), rewards.max()
    if low == high or ((rewards > low) & (rewards < high)).any() or logger.low is None or logger.high is None:
        return policy, logger, gain

    def within(value: Interval, least: float, most: float) -> Interval:
        if value.low is None or value.high is None:
            return value
        return Interval(value.estimate, max(value.low, least), min(value.high, most)).including(value.estimate)

    least, most = _extremes(estimand)
    return (
        within(policy, least, most),
        within(logger, least, most),
        within(gain, min(least - logger.high, 0), max(most - logger.low, 0)),
    )


def _extremes(estimand: Estimand) -> tuple[float, float]:
    episodes, discounts = estimand.log.episodes, estimand.discounts
    earlier = estimand.extremes or (episodes.rewards.min(), episodes.rewards.max()) * 2
    shortest = 1 if episodes.ended.any() else episodes.lengths.min()
    before = (discounts.cumsum() - discounts)[shortest - 1 :]
    extremes = np.outer(earlier[:2], before) + np.outer(earlier[2:], discounts[shortest - 1 :])
    return float(extremes.min()), float(extremes.max())


def negligible(estimand: Estimand) -> float:
    """What rounding in float32 may add to a reward."""
    return _ROUNDING * float(np.abs(estimand.log.episodes.rewards).max())


def rounded(estimand: Estimand, gain: Interval, steps: float = 1.0) -> Interval:
    """Rounding must not pass for a gain."""
    if abs(gain.estimate) > (least := steps * negligible(estimand)):
        return gain
    if gain.low is None or gain.high is None:
        return Interval(0.0)
    return Interval(0.0, gain.low if gain.low < -least else 0.0, gain.high if gain.high > least else 0.0)
