"""Rewards that are unknown: weighting for them, and bounds where their loss depends on the action."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from kinrl.arrays import Bools, Floats, Ints, numbered, sums_by
from kinrl.logs.episodes import Episodes
from kinrl.logs.log import Log
from kinrl.models.regression import cross_predicted

_LEAST_RESPONSE = 0.05
_DIFFERS = 0.1
"""The level of the test that actions lose different shares. It is lenient, since a miss risks a wrong verdict."""


@dataclass(frozen=True, eq=False)
class Attrition:
    """Lee's (2009) bounds. An action that keeps more rewards than another may owe its mean to the extra cases, so its
    best or its worst are trimmed until the shares are equal. Each is `[rows]`, for the action of that row."""

    below: Floats
    """How far under the weighted mean the truth may lie, as `above` is over."""
    above: Floats

    def __getitem__(self, rows: Ints) -> "Attrition":
        return Attrition(self.below[rows], self.above[rows])

    def __neg__(self) -> "Attrition":
        return Attrition(self.above, self.below)

    def of_gain(self, excess: Floats) -> tuple[Floats, Floats]:
        """`[rows]` each, where `excess` is a policy's importance ratio less that of its rival."""
        more, fewer = excess.clip(min=0), (-excess).clip(min=0)
        return more * self.below + fewer * self.above, more * self.above + fewer * self.below


def completed(log: Log, values: Floats, rng: np.random.Generator) -> tuple[Floats, Attrition | None]:
    """Each value as its augmented inverse probability weighted score, whose mean is right if values go missing at
    random given the action and the covariates, and either the model of that or the model of the values holds."""
    episodes, known = log.episodes, ~np.isnan(values)
    if known.all():
        return values, None
    # One who drops out loses the outcome of the whole episode, at whichever stage they were.
    at_end = len(episodes) < episodes.rows and not np.nan_to_num(values[episodes.followed], nan=1).any()
    sources = episodes.per_row(episodes.lasts) if at_end else np.arange(episodes.rows)
    modelled = episodes.steps == 0 if at_end else np.ones(episodes.rows, bool)
    outcomes, known = np.nan_to_num(values[sources]), known[sources]
    filled = replace(log, episodes=replace(episodes, rewards=replace(episodes, rewards=values).filled_rewards))
    means, chances = (
        each[np.arange(episodes.rows), episodes.actions]
        for each in cross_predicted(filled, [(outcomes, known & modelled), (known * 1.0, modelled)], rng)
    )
    if at_end:
        means, chances = (episodes.per_row(each[episodes.firsts]) for each in (means, chances))
    residuals = known * (outcomes - means)
    scores = means + residuals / chances.clip(_LEAST_RESPONSE, 1)
    arms = numbered(episodes.steps * at_end, episodes.actions)
    bounds = _bounds(episodes, arms, residuals, known, episodes.steps * at_end)
    return np.where(sources == np.arange(episodes.rows), scores, 0), bounds


def _bounds(episodes: Episodes, arms: Ints, residuals: Floats, known: Bools, stages: Ints) -> Attrition | None:
    free = episodes.known_propensities < 1
    weights = free * episodes.row_weights / episodes.known_propensities
    below, above, differs = np.zeros(episodes.rows), np.zeros(episodes.rows), False
    for stage in np.unique(stages[free]):
        own = weights * (stages == stage)
        totals = sums_by(arms, own)
        present = np.flatnonzero(totals)
        rates, sizes = (
            sums_by(arms, own * known)[present] / totals[present],
            totals[present] ** 2 / sums_by(arms, own**2)[present],
        )
        mean = np.average(rates, weights=sizes)
        if not 0 < mean < 1 or len(present) < 2:
            continue
        statistic = sizes @ (rates - mean) ** 2 / (mean * (1 - mean))
        if chdtrc(len(present) - 1, statistic) > _DIFFERS / (stages.max() + 1):
            continue
        differs = True
        for arm, rate in zip(present, rates, strict=True):
            rows = np.flatnonzero((arms == arm) & known & free)
            rows = rows[np.argsort(residuals[rows])]
            if len(rows):
                middle = np.average(residuals[rows], weights=own[rows])
                lowest, highest = (
                    _leading_mean(residuals[each], own[each], rates.min() / rate) for each in (rows, rows[::-1])
                )
                below[arms == arm], above[arms == arm] = middle - lowest, highest - middle
    return Attrition(below, above) if differs else None


def _leading_mean(values: Floats, weights: Floats, share: float) -> float:
    """Of the first values, up to a share of the weight."""
    kept = (share * weights.sum() - (weights.cumsum() - weights)).clip(0, weights)
    return float(np.average(values, weights=kept)) if kept.any() else float(values[0])
