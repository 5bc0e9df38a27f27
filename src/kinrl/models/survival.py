"""Censored times as complete ones, by the doubly robust censoring unbiased transformation (Rubin and van der Laan,
2007).

Both the event and the censoring have a proportional hazards model, with a piecewise constant baseline for each action.
"""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, one_hot
from kinrl.features.covariates import Covariates
from kinrl.logs.log import Log
from kinrl.logs.splits import piecewise
from kinrl.models.scikit import import_sklearn

_INTERVALS, _FIT_ROWS, _MOST_FEATURES, _STRATIFIED = 40, 50_000, 30, 8
_LEAST_FOLLOWED = 0.02
"""So no row's weight passes 50."""


def restricted_times(log: Log, limit: float, rng: np.random.Generator) -> Floats:
    """`[rows]`: numbers whose mean, given the covariates and the action, is that of the true time cut at the limit."""
    episodes, pieces = log.episodes, log.episodes.chopped(_FIT_ROWS)
    sample = piecewise(log, pieces, pieces.some_of(np.arange(len(pieces)), _FIT_ROWS, rng))
    covariates = Covariates(sample, means=False, past_rewards=False)
    design = _Design.of(covariates.of(sample), sample)
    own, (timed, times, censored) = sample.episodes, _times(sample, limit)
    grid = np.unique([0, limit, *np.quantile(times[timed], np.linspace(0, 1, _INTERVALS)), *np.linspace(0, limit, 9)])
    matrix, strata = design.matrix(covariates.of(sample), sample)
    event, censoring = (
        _Hazard.fit(matrix[timed], strata[timed], times[timed], ends[timed], grid, own.row_weights[timed])
        for ends in (~censored & (times < limit), censored)
    )
    result = np.minimum(episodes.rewards, limit)
    for chunk in np.array_split(np.arange(len(pieces)), -(-episodes.rows // _FIT_ROWS)):
        if len(chunk):
            part = piecewise(log, pieces, chunk)
            (timed, times, censored), given = _times(part, limit), design.matrix(covariates.of(part), part)
            found = _transformed(times, censored, grid, event.rates(*given), censoring.rates(*given))
            result[pieces.rows_of(chunk)[timed]] = found[timed]
    return result


def _times(log: Log, limit: float) -> tuple[Bools, Floats, Bools]:
    """The rows that have a time, the times cut at the limit, and which are censored before it."""
    times, censored = log.episodes.rewards, log.episodes.record["censored"]
    return (times > 0) | (censored & (times == 0)), np.minimum(np.nan_to_num(times), limit), censored & (times < limit)


def _transformed(times: Floats, censored: Bools, grid: Floats, event: Floats, censoring: Floats) -> Floats:
    """The expected time at the start, plus each interval's news about it over the chance of having seen that news."""
    widths, expected = np.diff(grid), np.full((len(times), len(grid)), grid[-1])
    for k in reversed(range(len(widths))):
        hazard = np.maximum(event[:, k] * widths[k], 1e-12)
        expected[:, k] = (
            grid[k] - np.expm1(-hazard) / hazard * widths[k] + np.exp(-hazard) * (expected[:, k + 1] - grid[k + 1])
        )
    result, lost = expected[:, 0].copy(), np.zeros(len(times))
    for k in range(len(widths)):
        ends = times <= grid[k + 1]
        seen = ((times > grid[k]) | (k == 0)) & ~(ends & censored)
        lost += censoring[:, k] * (times - grid[k]).clip(0, widths[k])
        news = np.where(ends, times, expected[:, k + 1]) - expected[:, k]
        result += seen * news / np.maximum(np.exp(-lost), _LEAST_FOLLOWED)
    return result


@dataclass(frozen=True, eq=False)
class _Design:
    places: Ints
    centres: Floats
    scales: Floats

    @classmethod
    def of(cls, features: Floats, log: Log) -> "_Design":
        centres, scales = features.mean(axis=0), features.std(axis=0) + 1e-300
        targets = np.column_stack([log.episodes.filled_rewards, log.episodes.record["censored"]])
        scores = np.abs(((features - centres) / scales).T @ (targets / (targets.std(axis=0) + 1e-300))).sum(axis=1)
        places = np.argsort(-scores)[:_MOST_FEATURES]
        return cls(places, centres[places], scales[places])

    def matrix(self, features: Floats, log: Log) -> tuple[Floats, Ints]:
        """Also each row's stratum. A few actions each have their own baseline and slopes."""
        episodes = log.episodes
        standard = ((features[:, self.places] - self.centres) / self.scales).clip(-4, 4)
        taken = one_hot(episodes.actions, episodes.action_count)
        if episodes.action_count > _STRATIFIED:
            return np.hstack([standard, standard**2 / 2, taken]), np.zeros(episodes.rows, int)
        own = (standard[:, None] * taken[:, :, None]).reshape(episodes.rows, -1)
        return np.hstack([standard, standard**2 / 2, own, taken]), episodes.actions


@dataclass(frozen=True, eq=False)
class _Hazard:
    slopes: Floats
    baselines: Floats
    """`[strata, intervals]`."""

    @classmethod
    def fit(cls, matrix: Floats, strata: Ints, times: Floats, ends: Bools, grid: Floats, weights: Floats) -> "_Hazard":
        """Breslow's baseline and a Poisson regression in turn, which maximise one likelihood."""
        exposures = (times[:, None] - grid[:-1]).clip(0, np.diff(grid))
        members = one_hot(strata, _STRATIFIED).T * weights
        events = members @ (one_hot((grid.searchsorted(times) - 1).clip(min=0), len(grid) - 1) * ends[:, None])
        slopes, model = np.zeros(matrix.shape[1]), import_sklearn("linear_model").PoissonRegressor
        for turn in range(4):
            baselines = events / np.maximum(members @ (exposures * np.exp(matrix @ slopes)[:, None]), 1e-300)
            expected = (exposures * baselines[strata]).sum(axis=1) + 1e-9
            if turn < 3 and ends.any():
                fitted = model(alpha=10 / (weights @ expected), fit_intercept=False, solver="newton-cholesky")
                slopes = fitted.fit(matrix, ends / expected, sample_weight=weights * expected).coef_
        return cls(slopes, baselines)

    def rates(self, matrix: Floats, strata: Ints) -> Floats:
        """`[rows, intervals]`."""
        return np.exp(matrix @ self.slopes)[:, None] * self.baselines[strata]
