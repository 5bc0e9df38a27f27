"""Causal excursion effects, by the weighted and centred least squares of Boruvka, Almirall, Witkiewitz and Murphy.

With a constant numerator in its weights, that estimator comes apart into one regression for each action, weighted
by `1 / propensity`. An effect is the difference between two of them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kinrl.arrays import Bools, Floats, Ints
from kinrl.effects.controls import residuals_of
from kinrl.effects.jackknife import Jackknife, ratio, replicated
from kinrl.effects.results import Breakdown, Effect, Effects, Level, Line
from kinrl.evaluation.attrition import Attrition
from kinrl.evaluation.inference import skew_of
from kinrl.intervals import Interval
from kinrl.logs.codebook import Column
from kinrl.logs.covariates import MISSING_LABEL, Covariate
from kinrl.logs.episodes import Episodes
from kinrl.logs.labels import number_text
from kinrl.logs.log import Log

MAX_LEVELS = 12
"""Of a moderator, of groups and of lags: the commonest labels, or evenly spread lags."""

_FEW_VALUES = 8
_FAR, _SURE = 0.1, 3.0
_ROUNDING, _NEGLIGIBLE = 1e-9, 1e-12


def effects_of(
    log: Log,
    lags: int = 0,
    groups: Covariate | None = None,
    *,
    tried: Bools | None = None,
    intervals: bool = True,
    attrition: Attrition | None = None,
) -> Effects | None:
    """None where no two actions can be compared. `groups` labels each row, with -1 to leave it out.

    Each action is compared with the reference only in the rows where both were open and, by `tried`, possible.
    """
    episodes = log.episodes
    # A certain action has nothing to be compared with.
    chancy = episodes.available & (episodes.known_propensities < 1)
    counts = np.bincount(episodes.actions[chancy], minlength=episodes.action_count)
    taken, default = np.flatnonzero(counts).tolist(), log.codebook.default_action
    if len(taken) < 2:
        return None
    reference = default if log.has_default_action and default in taken else taken[0]
    possible = [each for each in (episodes.allowed, tried) if each is not None]
    alike: dict[bytes, tuple[Bools, list[int]]] = {}
    for action in (action for action in taken if action != reference):
        used = np.logical_and.reduce([chancy, *(each[:, action] & each[:, reference] for each in possible)])
        if np.isin([action, reference], episodes.actions[used]).all():
            alike.setdefault(np.packbits(used).tobytes() if possible else b"", (used, []))[1].append(action)
    commonest = sorted(alike.values(), key=lambda each: -counts[each[1]].sum())[:MAX_LEVELS]
    found = [
        _effects(_Trial(log, used, reference, others, intervals, checked=tried is None), lags, groups)
        for used, others in commonest
    ]
    actions = {label: effect for each in found for label, effect in each.actions.items()}
    for label, effect in actions.items() if attrition else ():
        actions[label] = _bounded(
            effect, attrition, episodes.actions == log.codebook.actions.index(label), episodes.actions == reference
        )
    return (
        replace(found[0], actions={label: actions[label] for label in log.codebook.actions if label in actions})
        if found
        else None
    )


def _effects(trial: "_Trial", lags: int, groups: Covariate | None) -> Effects:
    log = trial.log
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
    for action in trial.others:
        if trial.ruled_out[[action, trial.reference]].any():
            actions[log.codebook.actions[action]] = _unidentified(actions[log.codebook.actions[action]])
    reference = trial.reference
    return Effects(
        log.codebook.actions[reference],
        log.has_default_action and reference == log.codebook.default_action,
        int(raw.rows[0, reference]),
        float(raw.values[0, reference, 0]),
        actions,
    )


def _bounded(effect: Effect, attrition: Attrition | None, own: Bools, reference: Bools) -> Effect:
    """Finer effects would each need bounds of their own, and are left out."""
    assert attrition is not None
    below = float(attrition.below[own].max() + attrition.above[reference].max())
    above = float(attrition.above[own].max() + attrition.below[reference].max())
    return replace(
        _unidentified(effect), plain=effect.plain.extended(below, above), effect=effect.effect.extended(below, above)
    )


def _unidentified(effect: Effect) -> Effect:
    """Its rows differ from the reference's in more than the action, so only the bare differences stand."""
    bare = Interval(effect.plain.estimate), Interval(effect.effect.estimate)
    return Effect(
        effect.rows, effect.mean, *bare, None, Breakdown(), dict.fromkeys(effect.moderators, Breakdown()), (), ()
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
    def __init__(
        self, log: Log, used: Bools, reference: int, others: list[int], intervals: bool, *, checked: bool
    ) -> None:
        """If `checked`, an action whose propensities show that it was often ruled out gets no intervals."""
        episodes = log.episodes
        self.log, self.jackknife = log, Jackknife(episodes, intervals=intervals)
        self.propensities, self.used, self.reference, self.others = episodes.known_propensities, used, reference, others
        self.ruled_out, self.skew = (
            np.zeros(episodes.action_count, bool),
            skew_of(episodes.rewards[:: episodes.rows // 10**6 + 1]),
        )
        cases = episodes.row_weights if "weight" in episodes.record else np.broadcast_to(1.0, episodes.rows)
        if "weight" in episodes.record:
            self.propensities = self.propensities / cases
        if checked:
            sums = self.jackknife.sums(
                lambda span: [
                    used[span] * cases[span],
                    *(used[span] / self.propensities[span] ** power for power in (1, 2)),
                ]
            )
            counts, weights, squares = sums.sum(axis=(1, 3))
            lacking = 1 - weights / counts.sum()
            errors = np.sqrt(squares / np.maximum(weights, 1) / counts.sum())
            self.ruled_out = lacking > np.maximum(_FAR, _SURE * errors)
        self.residuals = residuals_of(log, episodes.rewards, self.used)
        self.negligible = _NEGLIGIBLE * float(max(episodes.rewards.max(), -episodes.rewards.min()))

    def means(self, values: Floats, levels: Ints | None = None, count: int = 1) -> _Means:
        def terms(span: slice) -> list[np.ndarray]:
            weights = self.used[span] / self.propensities[span]
            return [weights * values[span], weights, self.used[span]]

        sums, weights, rows = self.jackknife.sums(terms, levels, count)
        return _Means(ratio(replicated(sums), replicated(weights)), rows > 0, rows.sum(axis=-1))

    def contrast(self, means: _Means, action: int, level: int = 0, less: int | None = None) -> Interval:
        """The effect at a level, or how far it exceeds the effect at another."""
        effects = means.values[:, action] - means.values[:, self.reference]
        levels = [level] if less is None else [level, less]
        arms = np.concatenate([means.present[each, [action, self.reference]] for each in levels])
        found = self._interval(effects[level] - (0 if less is None else effects[less]), arms)
        # An arm that met few of the rare outcomes shows too little variance. Each mean gets a score interval, as
        # Wilson's is for a rate, which leans towards the long tail.
        leans = 1.96**2 * self.skew / np.maximum(means.rows[:, [action, self.reference]], 1) @ [0.5, -0.5]
        lean = leans[level] - (0 if less is None else leans[less])
        return found.extended(
            *(max(side, 0) + np.hypot(max(side, 0), found.margin) - found.margin for side in (-lean, lean))
        )

    def risk_ratios(self, means: _Means) -> dict[int, Interval]:
        rewards, used = self.log.episodes.rewards, self.used
        if (used & (np.abs(np.abs(rewards - 0.5) - 0.5) > _ROUNDING)).any():
            return {}
        # What was foreseeable is put back, since a ratio needs the risks themselves.
        sums = self.jackknife.sums(lambda span: [used[span] * (rewards[span] - self.residuals[span]), used[span]])
        risks = means.values[0] + ratio(*replicated(sums.sum(axis=(1, 2))))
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
            numbers = covariate.values
            sums = self.jackknife.sums(lambda span: [numbers[span], self.used[span]], levels, len(labels))
            positions, lines = ratio(*sums.sum(axis=(2, 3))), self._lines(numbers, levels >= 0)
        return {
            action: Breakdown(self._by_level(means, action, labels, positions), lines.get(action))
            for action in self.others
        }

    def carry_over(self, lags: int) -> dict[int, tuple[Level, ...]]:
        """The effect on the reward of each later step of the same episode."""
        episodes = self.log.episodes
        found: dict[int, tuple[Level, ...]] = dict.fromkeys(self.others, ())
        if not (last := min(lags, episodes.longest - 1)):
            return found
        for lag in np.unique(np.linspace(0, last, MAX_LEVELS).round()).astype(int).tolist():
            later, kept = _later(episodes, lag)
            kept &= self.used
            means = self.means(residuals_of(self.log, later, kept), kept.astype(np.int8) - 1)
            for action in self.others:
                found[action] += self._by_level(means, action, [str(lag)], np.array([float(lag)]))
        return found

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
        if first >= last:
            return {}

        def terms(span: slice) -> list[np.ndarray]:
            x, y = np.where(known[span], (numbers[span] - first) / (last - first), 0), self.residuals[span]
            weights = known[span] / self.propensities[span]
            return [weights * term for term in (1, x, x * x, y, x * y)]

        sums = self.jackknife.sums(terms)[:, 0]
        x, xx, y, xy = ratio(replicated(sums[1:]), replicated(sums[0]))
        rises = ratio(xy - x * y, np.where(xx - x * x > _ROUNDING * xx, xx - x * x, 0))
        starts, present, lines = y - rises * x, sums[0] > 0, {}
        for action in self.others:
            start, rise = (each[action] - each[self.reference] for each in (starts, rises))
            if np.isfinite(rise[0]):
                arms = present[[action, self.reference]]
                ends = self._interval(start, arms), self._interval(start + rise, arms)
                lines[action] = Line(first, last, *ends, _divided(self._interval(rise, arms), last - first))
        return lines


def _later(episodes: Episodes, lag: int) -> tuple[Floats, Bools]:
    """The reward `lag` steps on, which is 0 past an episode's end; and the rows for which it counts."""
    reached = episodes.steps < episodes.per_row((episodes.lengths - lag).astype(np.int32))
    rewards = episodes.mapped(lambda part, rows: np.roll(part.rewards, -lag) * reached[rows])
    # Where actions can end an episode, keeping only those that go on would select on their outcome.
    return rewards, reached | episodes.length_is_earned


def _levels(covariate: Covariate, used: Bools) -> tuple[Ints, list[str]]:
    """Each row's level, or -1, and the levels' labels."""
    values = covariate.values
    level_of: Callable[[np.ndarray], Ints]
    if covariate.labels is not None:
        size = len(covariate.labels) + 1
        counts = np.bincount(values[used] + 1, minlength=size)[1:]
        kept = np.sort(np.argsort(-counts, kind="stable")[:MAX_LEVELS])
        places = np.full(size, -1)  # The spare last place serves the value -1.
        places[kept] = np.arange(len(kept))
        level_of, labels = places.take, [covariate.labels[code] for code in kept]
    else:
        lowest = np.unique(values)
        lowest = lowest[~np.isnan(lowest)]
        if len(lowest) <= _FEW_VALUES:
            edges, labels = lowest[1:], [*map(number_text, lowest)]
        else:
            column = Column.binned("", values, missing=False)
            edges, labels = np.array(column.edges), [*map(str, column.labels)]
        level_of = partial(np.digitize, bins=edges)
    return np.where(used & ~np.isnan(values), level_of(values).astype(np.int8), -1), labels or [MISSING_LABEL]


def _divided(interval: Interval, span: float) -> Interval:
    scaled = Interval(interval.estimate / span)
    if interval.low is None or interval.high is None:
        return scaled
    return replace(scaled, low=interval.low / span, high=interval.high / span)
