"""The link between the user's labels and the codes in `Episodes`."""

import math
import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from kinrl.arrays import Bools, Floats, Ints
from kinrl.errors import InputError
from kinrl.logs.bins import are_whole, bin_edges, bin_labels
from kinrl.logs.conditions import Comparison, Limit
from kinrl.logs.episodes import MAX_READING, NO_NEWS
from kinrl.logs.labels import MISSING_NUMBERS, Matcher, as_number, listing, number_of, quoted, suggestion, text_of

Source = Literal["table", "reward", "time", "elapsed"]
ELAPSED = "elapsed"
"""The key of an observation under which an agent is told the days since the last decision."""

_MAX_CODES = np.iinfo(np.int16).max
_MAX_CACHED = 65_536
_RANGE = re.compile(r"(\S+) to (\S+)")
_BARE = (str, int, float, type(None))
"""Quicker to recognise than it is to rule out a `Mapping`."""


@dataclass(frozen=True)
class Column:
    """One observation column. Code `k` is `labels[k - 1]`; the label None is "nothing seen"."""

    name: str
    labels: tuple[str | None, ...]
    edges: tuple[float, ...] | None = None
    """For a binned column, the cuts between its bins, which are the first `len(edges) + 1` labels."""
    source: Source = "table"
    """Where the value comes from: the user, the previous reward, the count of steps so far, or the time since the
    last."""
    nearest: bool = False
    """The labels are amounts, so a number that training never saw counts as the nearest that it did."""
    nominal: bool = False
    """The labels are only names, even if they spell numbers."""

    @classmethod
    def binned(cls, name: str, numbers: np.ndarray, *, missing: bool, source: Source = "table") -> "Column":
        """Bins fitted to these numbers, and the label None if some may be `missing`."""
        edges = bin_edges(numbers)
        return cls(name, (*bin_labels(edges, whole=are_whole(numbers)), *([None] if missing else [])), edges, source)

    @cached_property
    def nothing_seen(self) -> int:
        """The code of an empty cell."""
        return self.labels.index(None) + 1 if None in self.labels else NO_NEWS

    def encode(self, value: Any) -> int:
        """The code of one label or number. A value that training never saw is `NO_NEWS`."""
        if value is None:
            return self.nothing_seen
        if self.edges is not None:
            return (
                self.nothing_seen if math.isnan(number := self.number(value)) else bisect_right(self.edges, number) + 1
            )
        # The type is part of the key because True == 1 == 1.0, and they may be three labels.
        key = (type(value), value)
        try:
            return self._cache[key]
        except KeyError:
            code = self._label_code(value)
        except TypeError:
            raise InputError(
                f"The observation {quoted(self.name)} must be one label or number, not a {type(value).__name__}."
            ) from None
        if len(self._cache) < _MAX_CACHED:
            self._cache[key] = code
        return code

    def number(self, value: Any) -> float:
        """For a numeric column. Nothing seen is NaN."""
        try:
            return min(max(float(value), -MAX_READING), MAX_READING)
        except (TypeError, ValueError, OverflowError):
            if text_of(value) is None or text_of(value) in MISSING_NUMBERS:
                return math.nan
            raise self._no_number(value) from None

    def _no_number(self, value: Any) -> InputError:
        return InputError(
            f"The observation {quoted(self.name)} must be one number, such as 25.5, or None, not {quoted(value)}."
        )

    def encode_numbers(self, numbers: np.ndarray) -> Ints:
        """Codes for an array of numbers, in which NaN is nothing seen."""
        if self.edges is None:
            distinct, places = np.unique(numbers, return_inverse=True)
            return np.array([self._label_code(number) for number in distinct], np.int16)[places]
        codes = np.searchsorted(self.edges, numbers, side="right").astype(np.int16) + 1
        codes[np.isnan(numbers)] = self.nothing_seen
        return codes

    def words(self, code: int, *, named: bool) -> str:
        """A code as a reader is told of it, after the column's name if `named`."""
        label = "(other)" if code == NO_NEWS else self.labels[code - 1]
        return f"{self.name}: " * named + ("(nothing seen)" if label is None else label)

    def _label_code(self, value: object) -> int:
        place = self._matcher.find(value)
        if (
            place is None
            and self.nearest
            and text_of(value) is not None
            and not math.isnan(number := self.number(value))
        ):
            distances = [math.inf if (own := as_number(label)) is None else abs(own - number) for label in self.labels]
            place = distances.index(min(distances))
        return NO_NEWS if place is None else place + 1

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.labels)

    @cached_property
    def _cache(self) -> dict[tuple[type, object], int]:
        return {}


def spelled_numbers(column: Column) -> tuple[float | None, ...]:
    """The number of each code, if the column's labels stand for three or more numbers."""
    numbers = {label: number_of(label) for label in column.labels if label is not None}
    if column.nominal or column.edges is not None or len(numbers) < 3 or None in numbers.values():
        return ()
    return (None, *(None if label is None else numbers[label] for label in column.labels))


@dataclass(frozen=True)
class Lever:
    """One of the columns of an action that has several."""

    name: str
    labels: tuple[str, ...]
    edges: tuple[float, ...] | None = None
    """For an amount, the cuts between its levels."""

    @cached_property
    def codebook(self) -> "Codebook":
        """Were it the whole action."""
        return Codebook(self.labels, (), action_edges=self.edges)


@dataclass(frozen=True)
class Codebook:
    actions: tuple[str, ...]
    columns: tuple[Column, ...]
    default_action: int = 0
    action_edges: tuple[float, ...] | None = None
    """Where the action is a number, the cuts between its levels. Each label is a number that stands for its level."""
    stage_actions: tuple[tuple[int, ...], ...] | None = None
    """Where a trial's stages have different actions, those of each stage."""
    levers: tuple[Lever, ...] = ()
    """Empty where the action is one column."""
    combinations: tuple[tuple[str, ...], ...] = ()
    """For each action, the label of each lever."""
    limits: tuple[Limit, ...] = ()

    def __repr__(self) -> str:
        seen = listing([column.name for column in self.columns], 4) or "nothing"
        return f"<Codebook: takes {listing(self.actions, 4)}; observes {seen}>"

    @property
    def is_factored(self) -> bool:
        """Whether actions are related, as amounts or as combinations of levers."""
        return bool(self.levers) or self.action_edges is not None

    @property
    def code_counts(self) -> tuple[int, ...]:
        return tuple(len(column.labels) + 1 for column in self.columns)

    @cached_property
    def table_columns(self) -> dict[str, Column]:
        """The columns whose values the user supplies, by name."""
        return {column.name: column for column in self.columns if column.source == "table"}

    @cached_property
    def places(self) -> dict[str, int]:
        """Where each of the `table_columns` is among all columns."""
        return {column.name: place for place, column in enumerate(self.columns) if column.source == "table"}

    def encode_step(self, observation: Any, previous_reward: float | None = None, step: int = 0) -> Ints:
        """`[1, columns]` of codes for None, a bare value of the only column, or a dict by column name."""
        by_name = self.by_name(observation)
        codes = np.empty((1, len(self.columns)), np.int16)
        for place, column in enumerate(self.columns):
            if column.source == "table":
                value = observation if by_name is None else by_name.get(column.name)
            else:
                value = _derived(column, observation, previous_reward, step)
            codes[0, place] = column.encode(value)
        return codes

    def read_step(self, observation: Any, previous_reward: float | None = None, step: int = 0) -> Floats:
        """Like `encode_step`, but with numbers as they are: one row of `Episodes.readings`."""
        by_name, readings = self.by_name(observation), np.empty((1, len(self.columns)))
        for place, column in enumerate(self.columns):
            if column.source == "table":
                given = observation if by_name is None else by_name.get(column.name)
            else:
                given = _derived(column, observation, previous_reward, step)
            readings[0, place] = column.encode(given) if column.edges is None else column.number(given)
        return readings

    def words(self, codes: Ints) -> str:
        """One row of observation codes, as a reader is told of it."""
        return ", ".join(
            column.words(code, named=len(codes) > 1) for column, code in zip(self.columns, codes, strict=True)
        )

    def exact(self) -> "Codebook":
        """For learning again, in which a new number must stay what it is."""
        return replace(self, columns=tuple(replace(column, nearest=False) for column in self.columns))

    def find_action(self, label: object) -> int | None:
        if self.levers and isinstance(label, Mapping):
            codes = [lever.codebook.find_action(label.get(lever.name)) for lever in self.levers]
            settings = tuple(
                None if at is None else each.labels[at] for each, at in zip(self.levers, codes, strict=True)
            )
            return self.combinations.index(settings) if settings in self.combinations else None
        if self.action_edges is not None and (number := as_number(label)) is not None:
            return bisect_right(self.action_edges, number)
        return self._action_matcher.find(label)

    def listed_actions(self, item: object) -> list[int]:
        """Those that an item of a list of open actions stands for: a label, a lever's value, or amounts `0 to 40`."""
        if self.action_edges is not None:
            ends = _RANGE.fullmatch(item.strip()) if isinstance(item, str) else None
            low, high = map(as_number, ends.groups() if ends else (item, item))
            if low is None or high is None:
                return []
            return [code for code, label in enumerate(self.actions) if low <= float(label) <= high]
        code = self.find_action(item)
        return list(self.lever_values.get(str(item).strip(), ())) if code is None else [code]

    def named_actions(self, name: object) -> list[int]:
        """Those that a cost, cap or capacity is for: one action, or all that have some value of a lever."""
        if sum(name in lever.labels for lever in self.levers) > 1:
            raise InputError(f"Several levers have the value {quoted(name)}. Write it as {self.levers[0].name}={name}.")
        return self.listed_actions(name) or [self.action_code(name)]

    @cached_property
    def lever_values(self) -> dict[str, list[int]]:
        """The actions that have each value of a lever, under `value` and `lever=value`."""
        found: dict[str, list[int]] = {}
        for code, settings in enumerate(self.combinations):
            named = (f"{lever.name}={setting}" for lever, setting in zip(self.levers, settings, strict=True))
            for name in {*settings, *named}:
                found.setdefault(name, []).append(code)
        return found

    def settings_of(self, lever: int) -> tuple[str, ...]:
        """`[actions]`: the label of one lever."""
        return tuple(each[lever] for each in self.combinations) if self.levers else self.actions

    def action_value(self, code: int) -> Any:
        """The action as the user takes it: its label, its amount, or a dict of those by lever."""
        if self.levers:
            settings = zip(self.levers, self.combinations[code], strict=True)
            return {lever.name: label if lever.edges is None else float(label) for lever, label in settings}
        return self.actions[code] if self.action_edges is None else float(self.actions[code])

    def limited_actions(self, limit: Limit) -> Bools:
        """`[actions]`: those that a limit rules out, wherever its comparisons of observations hold."""
        limited = np.ones(len(self.actions), bool)
        for each in limit:
            if each.lever is not None:
                labels = self.settings_of(each.lever)
                is_label = isinstance(each.value, str)
                limited &= (
                    each.holds(np.array(labels))
                    if is_label
                    else each.may_hold(np.array([*map(as_number, labels)], float))
                )
        return limited

    def permitted(self, readings: Floats) -> Bools:
        """`[rows, actions]`: those that cross no limit. A missing value counts as crossing."""
        permitted = np.ones((len(readings), len(self.actions)), bool)
        for limit in self.limits:
            applies = np.ones(len(readings), bool)
            for each in (each for each in limit if each.lever is None):
                place = self.places[each.name]
                values, column = readings[:, place], self.columns[place]
                if isinstance(each.value, str):
                    same = values == column.encode(each.value)
                    applies &= (values == column.nothing_seen) | (same == (each.operator == "="))
                else:
                    applies &= each.may_hold(values)
            permitted &= ~np.outer(applies, self.limited_actions(limit))
        return permitted

    def action_code(self, label: object) -> int:
        code = self.find_action(label)
        if code is None:
            raise InputError(
                f"There is no action {quoted(label)}.{suggestion(str(label), self.actions)} "
                f"The actions are {listing(self.actions, 30)}."
            )
        return code

    def to_json(self) -> dict[str, Any]:
        columns = [
            {
                key: list(value) if isinstance(value, tuple) else value
                for key, value in asdict(column).items()
                if value is not False
            }
            for column in self.columns
        ]
        stored = {"actions": list(self.actions), "columns": columns, "default_action": self.default_action}
        if self.action_edges is not None:
            stored["action_edges"] = list(self.action_edges)
        if self.stage_actions is not None:
            stored["stage_actions"] = [list(codes) for codes in self.stage_actions]
        if self.levers:
            stored["levers"] = [[each.name, [*each.labels], each.edges and [*each.edges]] for each in self.levers]
            stored["combinations"] = [*map(list, self.combinations)]
        if self.limits:
            stored["limits"] = [[*map(asdict, limit)] for limit in self.limits]
        return stored

    @classmethod
    def from_json(cls, stored: Any) -> "Codebook":
        match stored:
            case {"actions": list(actions), "columns": list(columns), "default_action": int(default)} if (
                _are_labels(actions) and None not in actions and 0 <= default < len(actions)
            ):
                edges, stages = stored.get("action_edges"), stored.get("stage_actions")
                if (edges is None or _are_levels(edges, actions)) and (stages is None or _are_stages(stages, actions)):
                    return cls(
                        tuple(actions),
                        tuple(map(_column_from_json, columns)),
                        default,
                        None if edges is None else tuple(map(float, edges)),
                        None if stages is None else tuple(map(tuple, stages)),
                        tuple(
                            Lever(name, tuple(labels), None if cuts is None else tuple(cuts))
                            for name, labels, cuts in stored.get("levers", ())
                        ),
                        tuple(map(tuple, stored.get("combinations", ()))),
                        tuple(tuple(Comparison(**each) for each in limit) for limit in stored.get("limits", ())),
                    )
        raise InputError("The saved list of actions and observations is damaged. Fit the policy again.")

    def by_name(self, observation: Any) -> Mapping[str, Any] | None:
        """The observation if it names its columns, or None if it is a bare value."""
        known = self.table_columns
        if isinstance(observation, list | tuple | np.ndarray) and (stem := next(iter(known), "")).endswith("_0"):
            observation = {stem.removesuffix("_0"): observation}
        if not isinstance(observation, (*_BARE, Mapping)) and hasattr(observation, "to_dict"):
            observation = observation.to_dict()  # A pandas row.
        if isinstance(observation, _BARE) or not isinstance(observation, Mapping):
            if len(known) > 1 and text_of(observation) is not None:
                raise InputError(f"This policy observes {listing(known)}. Pass a dict with those keys.")
            return None
        if ELAPSED not in known:
            observation = {name: value for name, value in observation.items() if name != ELAPSED}
        if not observation.keys() <= known.keys():
            observation = dict(_spread(observation.items(), known))
        lacking = [name for name in known if name not in observation]
        # Other keys are ignored, unless one looks like a misspelling or none of the columns is there.
        for name in observation.keys() - known.keys() if lacking else ():
            if (near := suggestion(str(name), lacking, cutoff=0.75)) or len(lacking) == len(known):
                raise InputError(
                    f"There is no observation column {quoted(name)}.{near or suggestion(str(name), known)} "
                    f"This policy observes {listing(known)}."
                )
        return observation

    @cached_property
    def _action_matcher(self) -> Matcher:
        return Matcher(self.actions)


def _derived(column: Column, observation: Any, previous_reward: float | None, step: int) -> Any:
    elapsed = observation.get(ELAPSED) if isinstance(observation, Mapping) else None
    return {"reward": previous_reward, "time": step, "elapsed": elapsed}[column.source]


def _spread(items: Iterable[tuple[str, Any]], known: Collection[str]) -> Iterator[tuple[str, Any]]:
    """Records and lists under the names that reading gives to their fields and items, if the policy has such names."""
    for name, value in items:
        if isinstance(value, Mapping) and any(each.startswith(f"{name}.") for each in known):
            parts = [(f"{name}.{key}", part) for key, part in value.items()]
        elif isinstance(value, list | tuple | np.ndarray) and any(each.startswith(f"{name}_0") for each in known):
            parts = [(f"{name}_{place}", part) for place, part in enumerate(value)]
        else:
            yield name, value
            continue
        yield from (part for part in _spread(parts, known) if part[0] in known)


def _column_from_json(stored: Any) -> Column:
    match stored:
        case {
            "name": str(name),
            "labels": list(labels),
            "edges": None | list() as edges,
            "source": "table" | "reward" | "time" | "elapsed" as source,
        } if _are_labels(labels) and (edges is None or _are_edges(edges, labels)):
            return Column(
                name,
                tuple(labels),
                None if edges is None else tuple(map(float, edges)),
                source,
                bool(stored.get("nearest")),
                bool(stored.get("nominal")),
            )
    raise InputError("A saved observation column is damaged. Fit the policy again.")


def _are_labels(labels: list[Any]) -> bool:
    return all(isinstance(label, str | None) for label in labels) and len(set(labels)) == len(labels) < _MAX_CODES


def _are_edges(edges: list[Any], labels: list[Any]) -> bool:
    return (
        len(edges) < len(labels)
        and all(isinstance(edge, int | float) and abs(edge) <= np.finfo(float).max.item() for edge in edges)
        and all(low < high for low, high in pairwise(edges))
    )


def _are_levels(edges: Any, actions: list[str]) -> bool:
    return isinstance(edges, list) and _are_edges(edges, actions) and None not in map(as_number, actions)


def _are_stages(stages: Any, actions: list[str]) -> bool:
    return isinstance(stages, list) and all(
        isinstance(codes, list) and all(type(code) is int and 0 <= code < len(actions) for code in codes)
        for codes in stages
    )
