"""Causal excursion effects, by the weighted and centred least squares of Boruvka, Almirall, Witkiewitz and Murphy.

With a constant numerator in its weights, that estimator comes apart into one regression for each action, weighted
by `1 / propensity`. An effect is the difference between two of them.
"""

from dataclasses import dataclass, replace

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, means_by
from kinrl.evaluation.controls import explained
from kinrl.evaluation.effects import Breakdown, Effect, Effects, Level, Line
from kinrl.evaluation.jackknife import Jackknife, ratio
from kinrl.intervals import Interval
from kinrl.logs.codebook import Column
from kinrl.logs.covariates import Covariate
from kinrl.logs.labels import number_text
from kinrl.logs.log import Log

MAX_LEVELS = 12
"""Of a moderator, of groups and of lags: the commonest labels, or evenly spread lags."""

_FEW_VALUES = 8
_ROUNDING = 1e-9


def effects_of(log: Log, lags: int = 0, groups: Covariate | None = None, *, intervals: bool = True) -> Effects | None:
    """None where no two actions can be compared. `groups` labels each row, with -1 to leave it out."""
    trial = _Trial(log, intervals)
    if not trial.others:
        return None
    raw = trial.means(log.episodes.rewards)
    adjusted = trial.means(trial.residuals)
    ratios = trial.risk_ratios(adjusted)
    time, by_lag = trial.breakdown(Covariate(log.times)), trial.carry_over(lags)
    moderators = {name: trial.breakdown(values) for name, values in log.moderators.items()}
    by_group = trial.breakdown(groups) if groups else {}
    actions = {
        log.codebook.actions[action]: Effect(
            rows=int(raw.rows[0, action]),
            mean=float(raw.values[0, action, 0]),
            plain=trial.contrast(raw, action),
            effect=trial.contrast(adjusted, action),
            risk_ratio=ratios.get(action),
            time=time[action],
            moderators={name: each[action] for name, each in moderators.items()},
            groups=by_group.get(action, Breakdown()).levels,
            lags=by_lag[action],
        )
        for action in trial.others
    }
    reference = trial.reference
    return Effects(
        log.codebook.actions[reference],
        log.has_default_action and reference == log.codebook.default_action,
        int(raw.rows[0, reference]),
        float(raw.values[0, reference, 0]),
        actions,
    )


@dataclass(frozen=True, eq=False)
class _Means:
    values: Floats
    """`[levels, actions, replicates]`."""
    present: Bools
    """`[levels, actions, units]`."""
    rows: Floats
    """`[levels, actions]`."""


class _Trial:
    def __init__(self, log: Log, intervals: bool) -> None:
        episodes = log.episodes
        self.log, self.jackknife = log, Jackknife(episodes, intervals=intervals)
        # A certain action has nothing to be compared with.
        self.used = episodes.available & (episodes.known_propensities < 1)
        self.weights = self.used / episodes.known_propensities
        taken = np.flatnonzero(np.bincount(episodes.actions[self.used])).tolist()
        default = log.codebook.default_action
        self.reference = default if not taken or (log.has_default_action and default in taken) else taken[0]
        self.others = [action for action in taken if action != self.reference]
        self.residuals = self._adjusted(episodes.rewards, self.used)
        self.negligible = _ROUNDING * float(np.abs(episodes.rewards).max())

    def means(self, values: Floats, levels: Ints | None = None, count: int = 1) -> _Means:
        sums, weights = (self.jackknife.replicates(by, levels, count) for by in (self.weights * values, self.weights))
        rows = self.jackknife.sums(self.used, levels, count)
        return _Means(ratio(sums, weights), rows > 0, rows.sum(axis=-1))

    def contrast(self, means: _Means, action: int, level: int = 0, less: int | None = None) -> Interval:
        """The effect at a level, or how far it exceeds the effect at another."""
        effects = means.values[:, action] - means.values[:, self.reference]
        levels = [level] if less is None else [level, less]
        arms = np.concatenate([means.present[each, [action, self.reference]] for each in levels])
        return self._interval(effects[level] - (0 if less is None else effects[less]), arms)

    def risk_ratios(self, means: _Means) -> dict[int, Interval]:
        rewards = self.log.episodes.rewards
        if (self.used & (np.minimum(np.abs(rewards), np.abs(rewards - 1)) > _ROUNDING)).any():
            return {}
        # What was foreseeable is put back, since a ratio needs the risks themselves.
        taken_out, rows = (
            self.jackknife.replicates(by).sum(axis=(0, 1)) for by in (rewards - self.residuals, self.used)
        )
        risks = means.values[0] + ratio(taken_out, rows)
        logs = np.log(np.where(risks > _ROUNDING, risks, np.nan))
        ratios = {}
        for action in self.others:
            found = self.jackknife.interval(
                logs[action] - logs[self.reference], means.present[0, [action, self.reference]]
            )
            if np.isfinite(found.estimate):
                limits = (found.low, found.high) if found.low is not None and found.high is not None else ()
                ratios[action] = Interval(*np.exp([found.estimate, *limits]).tolist())
        return ratios

    def breakdown(self, covariate: Covariate) -> dict[int, Breakdown]:
        levels, labels = _levels(covariate, self.used)
        means, positions, lines = self.means(self.residuals, levels, len(labels)), None, {}
        if covariate.labels is None and len(labels) > 1:
            positions = means_by(levels + 1, np.nan_to_num(covariate.values))[1:]
            lines = self._lines(covariate.values, levels >= 0)
        return {
            action: Breakdown(self._by_level(means, action, labels, positions), lines.get(action))
            for action in self.others
        }

    def carry_over(self, lags: int) -> dict[int, tuple[Level, ...]]:
        """The effect on the reward of each later step of the same episode."""
        episodes = self.log.episodes
        found: dict[int, tuple[Level, ...]] = dict.fromkeys(self.others, ())
        if not (last := min(lags, int(episodes.lengths.max()) - 1)):
            return found
        remaining = episodes.per_row(episodes.lengths.astype(np.int32)) - episodes.steps
        for lag in np.unique(np.linspace(0, last, MAX_LEVELS).round()).astype(int).tolist():
            later = np.where(remaining > lag, np.roll(episodes.rewards, -lag), 0)
            # Where actions can end an episode, keeping only those that go on would select on their outcome.
            kept = self.used & ((remaining > lag) | episodes.length_is_earned)
            means = self.means(self._adjusted(later, kept), kept.astype(np.int8) - 1)
            for action in self.others:
                found[action] += self._by_level(means, action, [str(lag)], np.array([float(lag)]))
        return found

    def _adjusted(self, values: Floats, used: Bools) -> Floats:
        return values - explained(self.log, values, used)

    def _interval(self, replicates: Floats, arms: Bools) -> Interval:
        return self.jackknife.interval(np.where(np.abs(replicates) <= self.negligible, 0, replicates), arms)

    def _by_level(self, means: _Means, action: int, labels: list[str], positions: Floats | None) -> tuple[Level, ...]:
        rows = means.rows[:, [action, self.reference]]
        compared = np.flatnonzero(rows.min(axis=1)).tolist()
        return tuple(
            Level(
                labels[level],
                int(rows[level].sum()),
                self.contrast(means, action, level),
                None if level == compared[0] else self.contrast(means, action, level, less=compared[0]),
                None if positions is None else float(positions[level]),
            )
            for level in compared
        )

    def _lines(self, numbers: Floats, known: Bools) -> dict[int, Line]:
        first, last = float(numbers.min(where=known, initial=np.inf)), float(numbers.max(where=known, initial=-np.inf))
        place, weights = np.where(known, (numbers - first) / (last - first), 0), self.weights * known
        total = self.jackknife.replicates(weights)[0]
        x, xx, y, xy = (
            ratio(self.jackknife.replicates(weights * left * right)[0], total)
            for left, right in ((place, 1), (place, place), (self.residuals, 1), (place, self.residuals))
        )
        rises = ratio(xy - x * y, np.where(xx - x * x > _ROUNDING * xx, xx - x * x, 0))
        starts, present, lines = y - rises * x, self.jackknife.sums(known)[0] > 0, {}
        for action in self.others:
            start, rise = (each[action] - each[self.reference] for each in (starts, rises))
            if np.isfinite(rise[0]):
                arms = present[[action, self.reference]]
                ends = self._interval(start, arms), self._interval(start + rise, arms)
                lines[action] = Line(first, last, *ends, _divided(self._interval(rise, arms), last - first))
        return lines


def _levels(covariate: Covariate, used: Bools) -> tuple[Ints, list[str]]:
    """Each row's level, or -1, and the levels' labels."""
    values = covariate.values
    if covariate.labels is not None:
        counts = np.bincount(values[used & (values >= 0)], minlength=len(covariate.labels))
        kept = np.sort(np.argsort(-counts, kind="stable")[:MAX_LEVELS])
        places = np.full(len(counts) + 1, -1, np.int8)  # The spare last place serves the value -1.
        places[kept] = np.arange(len(kept))
        return np.where(used, places[values], -1), [covariate.labels[code] for code in kept]
    known = used & ~np.isnan(values)
    numbers = values[known]
    distinct = np.unique(numbers)
    levels: Ints
    if len(distinct) <= _FEW_VALUES:
        levels, labels = distinct.searchsorted(values), [*map(number_text, distinct)]
    else:
        column = Column.binned("", numbers, missing=False)
        levels, labels = column.encode_numbers(values) - 1, [*map(str, column.labels)]
    return np.where(known, levels.astype(np.int8), -1), labels


def _divided(interval: Interval, span: float) -> Interval:
    scaled = Interval(interval.estimate / span)
    if interval.low is None or interval.high is None:
        return scaled
    return replace(scaled, low=interval.low / span, high=interval.high / span)
