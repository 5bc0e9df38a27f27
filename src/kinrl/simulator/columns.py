"""How a simulator treats each column: what it is asked to predict of it, and how a prediction becomes a reading."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, means_by
from kinrl.features.catalogue import MOST_LABELS
from kinrl.logs.codebook import Codebook, Column, spelled_numbers
from kinrl.logs.episodes import Episodes

_MOST_VALUES, _FEW_LABELS, _MANY_LABELS = 1000, 10, 20
_OVERSHOOT = 0.25
"""Of a column's usual change. A prediction at a real limit, such as an empty shelf, may pass it by this much."""
_TAILS = 0.03
"""The most rows, as a share, that are in the lower tails of all columns; or in their upper tails."""


@dataclass(frozen=True, eq=False)
class Number:
    """Predicted as a departure from its own regression on the last value seen."""

    place: int
    usual: float
    slope: float
    level: float
    scale: float
    values: Floats
    """The logged values, to which a prediction is rounded; or, if they are many, their least and greatest."""
    rounded: bool
    spelled: Floats | None = None
    """For labels that are amounts: the number of each code."""
    lowest: Floats = field(default_factory=lambda: np.zeros(0))
    """The 1st, 2nd, 4th, 8th... of the logged values, as `highest` has from the top. A tail in which rewards are better
    than usual has none, since nothing there hints at worse beyond."""
    highest: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of(cls, place: int, before: Floats, after: Floats, seen: Floats, spelled: Floats | None = None) -> "Number":
        before, after = before[np.isfinite(after)], after[np.isfinite(after)]
        usual, level = float(before.mean()), float(after.mean())
        slope = float((before - usual) @ (after - level) / (np.square(before - usual).sum() or 1))
        values, counts = np.unique(seen[np.isfinite(seen)], return_counts=True)
        scale = max(float(np.std(after - slope * (before - usual))), 1e-9 * float(np.ptp(values)), 1e-300)
        rounded = bool(len(values) <= _MOST_VALUES or counts.max() > 0.05 * counts.sum())
        places = np.append(np.linspace(0, len(values) - 1, _MOST_VALUES).round().astype(int), counts.argmax())
        return cls(
            place, usual, slope, level, scale, values[np.unique(places) if rounded else [0, -1]], rounded, spelled
        )

    def with_tails(self, seen: Floats, rewards: Floats, rows: float) -> "Number":
        def tail(values: Floats) -> Floats:
            ranks = 2 ** np.arange(int(np.log2(np.clip(rows, 1, np.isfinite(values).sum()))) + 1)
            found = np.sort(values)[ranks - 1]
            return found[: 0 if rewards[values <= found[-1]].mean() > rewards.mean() else None]

        return replace(self, lowest=tail(seen), highest=-tail(-seen))

    def rarity(self, values: Floats) -> Floats:
        """Outside the logged range, by how many usual changes. In a tail, one over the root of how many rows lie as
        far out, which is how a lower confidence bound shrinks."""
        slack = _OVERSHOOT * self.scale
        found = (np.maximum(self.values[0] - values, values - self.values[-1]) - slack) / self.scale
        for sign, tail in ((1, self.lowest), (-1, self.highest)):
            if len(tail):
                bounds = 0.5 ** (np.arange(len(tail)) / 2)
                found = np.maximum(found, np.interp(sign * values + slack, sign * tail, bounds - bounds[-1]))
        return found

    def expected(self, before: Floats) -> Floats:
        return self.level + self.slope * (before - self.usual)

    def value(self, before: Floats, departures: Floats) -> Floats:
        found = self.expected(before) + self.scale * departures
        if not self.rounded:
            return found.clip(*self.values)
        return self.values[((self.values[1:] + self.values[:-1]) / 2).searchsorted(found)]

    def reading(self, values: Floats) -> Floats:
        if self.spelled is None:
            return values
        order, missing = np.argsort(self.spelled), np.flatnonzero(np.isnan(self.spelled))[-1]
        return np.where(np.isnan(values), missing, order[self.spelled[order].searchsorted(values)]).astype(float)


@dataclass(frozen=True, eq=False)
class Label:
    place: int
    codes: Ints
    """The commonest."""


@dataclass(frozen=True, eq=False)
class Columns:
    numbers: tuple[Number, ...]
    """The first is the reward."""
    labels: tuple[Label, ...]
    gaps: tuple[int, ...]
    """The columns of numbers that are sometimes missing."""
    unrelated: Ints
    """Those that tell nothing, and are drawn from logged rows. All others stay as they were at an episode's start."""
    exits: Floats
    """`[2, columns]`: the least and greatest numbers at which an episode may end."""

    @classmethod
    def of(cls, episodes: Episodes, modelled: Collection[int], amounts: Mapping[int, Floats]) -> "Columns":
        values, rows = _decoded(episodes.readings(), amounts), episodes.followed
        last, numbers = _last_seen(episodes, values), [Number.of(-1, 0 * episodes.rewards, *[episodes.rewards] * 2)]
        changing = [
            at for at, own in enumerate(values.T) if not np.array_equal(own[rows], own[rows + 1], equal_nan=True)
        ]
        labels, gaps = [], []
        for place in (each for each in changing if each in modelled):
            after = values[rows + 1, place]
            if place not in episodes.numbers and place not in amounts:
                counts = np.bincount(after.astype(int))
                common = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MOST_LABELS)]
                labels.append(Label(place, common))
            elif np.isfinite(after).any():
                numbers.append(Number.of(place, last[rows, place], after, values[:, place], amounts.get(place)))
                gaps += [place] * bool(np.isnan(after).any())
        rare = _TAILS * episodes.rows / max(len(numbers) - 1, 1)
        # An ending forgoes about as much as an episode earns.
        worth = episodes.rewards - episodes.endings * episodes.rewards.sum() / len(episodes)
        numbers[1:] = [each.with_tails(values[:, each.place], worth, rare) for each in numbers[1:]]
        unrelated = np.array([each for each in changing if each not in modelled], int)
        return cls(tuple(numbers), tuple(labels), tuple(gaps), unrelated, _exits(episodes, last, numbers[1:]))

    @property
    def sizes(self) -> tuple[int, ...]:
        """How many outcomes the end has, each gap, and each column of labels."""
        return (2, *[2] * len(self.gaps), *(len(each.codes) for each in self.labels))

    def targets(self, episodes: Episodes) -> tuple[Floats, Floats]:
        """`[rows, numbers]` of departures, NaN where unknown; and `[rows, outcomes]`, 1 for those that came next."""
        values, goes_on = self._values(episodes.readings()), np.zeros((episodes.rows, 1), bool)
        goes_on[episodes.followed] = True
        last = np.column_stack([_last_seen(episodes, values), np.zeros(episodes.rows)])
        after = np.column_stack([np.where(goes_on, np.roll(values, -1, axis=0), np.nan), episodes.rewards])
        departures = [(after[:, each.place] - each.expected(last[:, each.place])) / each.scale for each in self.numbers]
        outcomes = [
            episodes.endings[:, None] == [False, True],
            *((np.isnan(after[:, [place]]) == [False, True]) & goes_on for place in self.gaps),
            *(after[:, [each.place]] == each.codes for each in self.labels),
        ]
        return np.column_stack(departures).astype(np.float32), np.hstack(outcomes).astype(np.float32)

    def readings(self, last: Floats, departures: Floats, outcomes: list[Ints], logged: Floats) -> Floats:
        """The next row's, from the last seen, a draw of each number, gap and label, and a logged row."""
        found, gaps = last.copy(), dict(zip(self.gaps, outcomes, strict=False))
        for number, own in zip(self.numbers[1:], departures.T[1:], strict=True):
            values = number.value(last[:, number.place], own)
            found[:, number.place] = number.reading(np.where(gaps.get(number.place, 0), np.nan, values))
        for label, drawn in zip(self.labels, outcomes[len(self.gaps) :], strict=True):
            found[:, label.place] = label.codes[drawn]
        found[:, self.unrelated] = logged[:, self.unrelated]
        return found

    def strayed(self, last: Floats, centres: Floats) -> Floats:
        excess = np.zeros(len(last))
        for number, own in zip(self.numbers[1:], centres.T[1:], strict=True):
            np.maximum(excess, number.rarity(number.expected(last[:, number.place]) + number.scale * own), out=excess)
        return excess.clip(max=1)

    def may_end(self, last: Floats) -> Bools:
        return ~((last < self.exits[0]) | (last > self.exits[1])).any(axis=1)

    def seen(self, last: Floats | None, readings: Floats) -> Floats:
        """The last value seen of each, a row at a time."""
        found = self._values(readings)
        for number in self.numbers[1:]:
            missing = np.isnan(found[:, number.place])
            found[missing, number.place] = number.usual if last is None else last[missing, number.place]
        return found

    def _values(self, readings: Floats) -> Floats:
        return _decoded(readings, {each.place: each.spelled for each in self.numbers if each.spelled is not None})


def spells_many_numbers(column: Column) -> bool:
    """So many are more likely amounts than names, however they move."""
    return bool(spelled_numbers(column)) and len(column.labels) > _MANY_LABELS


def amounts_in(episodes: Episodes, codebook: Codebook, likely: Collection[int] = ()) -> dict[int, Floats]:
    """The columns whose labels are many whole numbers, or several that move by small steps beyond what each action
    adds; and each code's number. The `likely` columns may have fewer."""
    found, rows = {}, episodes.followed
    for place, column in enumerate(codebook.columns):
        spelled = np.array(spelled_numbers(column), float)
        if np.isfinite(spelled).sum() > _FEW_LABELS * (place not in likely) and len(rows):
            values = spelled[episodes.observations[:, place]]
            steps, spread = (
                np.nan_to_num(values[rows + 1] - values[rows]),
                np.nan_to_num(values - np.nanmedian(spelled)),
            )
            steps -= means_by(episodes.moves[rows], steps)[episodes.moves[rows]]
            if spells_many_numbers(column) or steps.var() < spread.var():
                found[place] = spelled
    return found


def _exits(episodes: Episodes, last: Floats, numbers: list[Number]) -> Floats:
    """Where steps cost, a policy seeks out any ending that a network imagines. So endings keep near the logged ones."""
    exits, ends = np.full((2, last.shape[1]), [[-np.inf], [np.inf]]), last[episodes.endings]
    for number in numbers if episodes.length_is_earned and episodes.rewards.mean() < 0 else ():
        own = ends[:, number.place]
        margin = np.ptp(own) / 2 + np.ptp(number.values) / len(own) ** 0.5
        exits[:, number.place] = own.min() - margin, own.max() + margin
    return exits


def _decoded(readings: Floats, amounts: Mapping[int, Floats]) -> Floats:
    values = readings.copy()
    for place, spelled in amounts.items():
        values[:, place] = spelled.take(readings[:, place].astype(int), mode="clip")
    return values


def _last_seen(episodes: Episodes, values: Floats) -> Floats:
    """`[rows, columns]`, with the column's mean until an episode has shown a value."""
    missing = np.isnan(values)
    if not missing.any():
        return values
    rows = np.where(missing & (episodes.steps > 0)[:, None], 0, np.arange(episodes.rows)[:, None])
    found = np.take_along_axis(values, np.maximum.accumulate(rows), axis=0)
    return np.where(np.isnan(found), np.nansum(values, axis=0) / np.maximum((~missing).sum(axis=0), 1), found)
