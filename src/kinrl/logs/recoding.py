"""The same rows under other codes."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, means_by
from kinrl.errors import InputError
from kinrl.logs import amounts
from kinrl.logs.codebook import Codebook, Column
from kinrl.logs.conditions import limit_text
from kinrl.logs.contents import Contents
from kinrl.logs.episodes import NO_NEWS, TIME
from kinrl.logs.labels import as_number, listing, number_text, quoted
from kinrl.logs.limits import MAX_LABELS
from kinrl.logs.paging import paged, side_by_side

AnyLog = TypeVar("AnyLog", bound=Contents)

FEW_REWARDS = 8
"""Up to this many different rewards are observed by value; more are binned."""


def with_columns_of(log: AnyLog, codebook: Codebook) -> AnyLog:
    """With nothing seen in the columns that `widened` added."""
    episodes, added = log.episodes, codebook.columns[len(log.codebook.columns) :]
    if not added:
        return log
    own = replace(log.codebook, columns=(*log.codebook.columns, *added))
    blanks = np.tile(np.array([column.nothing_seen for column in added], np.int16), (episodes.rows, 1))
    numbers = {own.places[each.name]: np.full(episodes.rows, np.nan) for each in added if each.edges is not None}
    episodes = replace(
        episodes,
        observations=np.hstack([episodes.observations, blanks]),
        code_counts=own.code_counts,
        numbers={**episodes.numbers, **numbers},
    )
    return replace(log, episodes=episodes, codebook=own, roles=replace(log.roles, observation=tuple(own.table_columns)))


def recoded(log: AnyLog, codebook: Codebook) -> AnyLog:
    if codebook == log.codebook:
        return log
    if codebook.action_edges is not None:
        log = _at_levels(log, codebook, codebook.action_edges)
    episodes = log.episodes
    codebook, action_codes = _with_logged_actions(codebook, log)
    numbers = {}
    for place, column in enumerate(codebook.columns):
        own = _counterpart(log, codebook, column) if column.source == "table" else column
        if column.edges is not None and own is not None and (values := _numbers(log, own)) is not None:
            numbers[place] = values.astype(float, copy=False)
    columns = [_codes(log, codebook, column) for column in codebook.columns]
    episodes = replace(
        episodes,
        observations=side_by_side(columns, episodes.rows),
        actions=_translated(episodes.actions, action_codes),
        code_counts=codebook.code_counts,
        action_count=len(codebook.actions),
        default_action=codebook.default_action,
        numbers=numbers,
        allowed=_by_action(episodes.allowed, log, codebook),
        permitted=_by_action(episodes.permitted, log, codebook),
    )
    return within_limits(replace(log, episodes=episodes, codebook=codebook))


def with_derived_numbers(log: AnyLog) -> AnyLog:
    """With the numbers behind the time, the gap and the last reward, which are not saved."""
    derived = {
        place: np.asarray(_numbers(log, column), float)
        for place, column in enumerate(log.codebook.columns)
        if column.source != "table" and column.edges is not None
    }
    return replace(log, episodes=replace(log.episodes, numbers={**log.episodes.numbers, **derived}))


def within_limits(log: AnyLog) -> AnyLog:
    """With what its codebook's limits permit in each row."""
    episodes, codebook = log.episodes, log.codebook
    if not codebook.limits:
        return log
    permitted = np.concatenate([codebook.permitted(part.readings()) for part, _ in episodes.stretches()])
    permitted &= episodes.open_actions & (True if episodes.permitted is None else episodes.permitted)
    if not (some := permitted.any(axis=1)).all():
        row = int(some.argmin())
        place = log.source if log.origin is None else log.origin.table.place(int(log.origin.rows[row]))
        raise InputError(
            f"{place}: no action is left by the limits {listing(map(limit_text, codebook.limits))}. A missing value "
            "counts as crossing one. Loosen --forbid or --levels, or correct the row."
        )
    return replace(log, episodes=replace(episodes, permitted=permitted, code_counts=codebook.code_counts))


def widened(codebook: Codebook, log: Contents) -> Codebook:
    """The codebook with the log's new observation labels appended."""

    def widen(column: Column) -> Column:
        labels: list[str | None]
        if column.source == "table":
            own = _counterpart(log, codebook, column)
            labels = [None] if own is None else _logged_labels(log, own, numbers_too=column.edges is None)
        elif column.source == "reward" and column.edges is None:
            labels = [*map(number_text, _known_rewards(log)[: 2 * FEW_REWARDS])]
        else:
            return column
        new = [each for each in labels if (column.edges is None or each is None) and column.encode(each) == NO_NEWS]
        if len(column.labels) + len(new) > MAX_LABELS:
            raise InputError(
                f"With {log.source}, the observation {quoted(column.name)} would have more than "
                f"{MAX_LABELS:,} labels. Group them into fewer."
            )
        return replace(column, labels=(*column.labels, *new))

    columns, own = tuple(map(widen, codebook.columns)), log.codebook.table_columns
    # A new column has a code for the earlier rows, in which it was not seen.
    added = [
        column if None in column.labels else replace(column, labels=(*column.labels, None))
        for name, column in own.items()
        if name not in codebook.table_columns and own.keys() >= codebook.table_columns.keys()
    ]
    return replace(codebook, columns=(*columns, *added))


def reward_column(log: Contents) -> Column:
    name, rewards = "previous reward", log.episodes.rewards
    values = _known_rewards(log)
    if len(values) <= FEW_REWARDS:
        return Column(name, (*map(number_text, values), None), source="reward")
    return Column.binned(name, rewards, missing=True, source="reward")


def time_column(log: Contents) -> Column:
    return Column.binned("step in episode", log.episodes.steps, missing=False, source="time")


def elapsed_column(log: Contents) -> Column:
    return Column.binned("days since the last decision", elapsed_days(log), missing=True, source="elapsed")


def elapsed_days(log: Contents) -> Floats:
    """`[rows]`, NaN at an episode's first row and in a log without dates."""
    episodes = log.episodes
    if log.dates is None or TIME not in episodes.record:
        return np.full(episodes.rows, np.nan)
    return np.where(episodes.steps > 0, np.diff(episodes.record[TIME], prepend=np.nan), np.nan)


def _known_rewards(log: Contents) -> Floats:
    values = np.unique(log.episodes.rewards)
    return values[~np.isnan(values)]


def _at_levels(log: AnyLog, codebook: Codebook, edges: tuple[float, ...]) -> AnyLog:
    """With the log's amounts cut at the codebook's edges."""
    if (log.codebook.actions, log.codebook.action_edges) == (codebook.actions, edges):
        return log
    episodes, labels, given = log.episodes, log.codebook.actions, log.amounts
    if None in (numbers := [*map(as_number, labels)]):
        raise InputError(
            f"The policy's actions are amounts, but {log.source} has {quoted(labels[numbers.index(None)])}."
        )
    exact = np.array(numbers)[episodes.actions]
    given = exact if given is None else np.where(np.isnan(given), exact, given)
    levels, free, propensities = amounts.levels_of(given, edges), episodes.available, episodes.propensities
    if propensities is not None and not amounts.are_labels(given, codebook.actions):
        if amounts.are_labels(given, labels):
            found = amounts.level_propensities(given[free, None], propensities[free], levels[free])
        elif not np.allclose(propensities, means_by(episodes.actions, propensities)[episodes.actions], rtol=0.02):
            found = None
        else:  # Every row drew from one distribution.
            found = np.bincount(levels[free])[levels[free]] / free.sum()
        propensities = None
        if found is not None:
            propensities = np.ones(episodes.rows)
            propensities[free] = found
    allowed, permitted = (_by_action(each, log, codebook) for each in (episodes.allowed, episodes.permitted))
    episodes = replace(episodes, actions=levels, propensities=propensities, allowed=allowed, permitted=permitted)
    return replace(log, episodes=episodes, codebook=replace(codebook, columns=log.codebook.columns))


def _with_logged_actions(codebook: Codebook, log: Contents) -> tuple[Codebook, Ints]:
    actions, combinations = list(codebook.actions), list(codebook.combinations)
    codes = np.zeros(len(log.codebook.actions), np.int16)
    for old, label in enumerate(log.codebook.actions):
        code = codebook.find_action(label)
        if code is None and (log.episodes.actions == old).any():
            code = len(actions)
            actions.append(label)
            combinations += log.codebook.combinations[old : old + 1]
        codes[old] = code or 0
    levers = log.codebook.levers if len(actions) > len(codebook.actions) else codebook.levers
    return replace(codebook, actions=tuple(actions), levers=levers, combinations=tuple(combinations)), codes


def _by_action(before: Bools | None, log: Contents, codebook: Codebook) -> Bools | None:
    """`[rows, actions]` in the codebook's codes. An action that the log does not know was never listed as open."""
    if before is None or codebook.actions == log.codebook.actions:
        return before
    allowed = np.zeros((len(before), len(codebook.actions)), bool)
    for old, label in enumerate(log.codebook.actions):
        if (code := codebook.find_action(label)) is not None:
            allowed[:, code] |= before[:, old]
    return allowed


def _counterpart(log: Contents, codebook: Codebook, column: Column) -> Column | None:
    """The log's column of the same name. A lone column stands for a lone column, whatever its name."""
    own = log.codebook.table_columns
    if column.name in own:
        return own[column.name]
    if len(own) == len(codebook.table_columns) == 1:
        return next(iter(own.values()))
    if column.labels == (None,):
        return None
    raise InputError(
        f"{log.source} was read without the observation {quoted(column.name)}. "
        f"Read it with the observations {listing(codebook.table_columns)}."
    )


def _numbers(log: Contents, column: Column) -> Floats | Ints | None:
    """What one of the log's own columns, or a derived one, held before it was coded."""
    if column.source == "time":
        return log.episodes.steps
    if column.source == "elapsed":
        return elapsed_days(log)
    if column.source == "table":
        return log.episodes.numbers.get(log.codebook.places[column.name])
    previous = np.roll(log.episodes.rewards, 1)
    previous[log.episodes.firsts] = np.nan
    return previous


def _codes(log: Contents, codebook: Codebook, column: Column) -> Ints:
    rows = log.episodes.rows
    own = _counterpart(log, codebook, column) if column.source == "table" else column
    if own is None:
        return np.full(rows, column.nothing_seen, np.int16)
    if own == column and (place := _place(log, own)) is not None:
        return log.episodes.observations[:, place]
    numbers = _numbers(log, own)
    if numbers is not None:
        return paged(column.encode_numbers(numbers))
    table = np.array([NO_NEWS, *map(column.encode, own.labels)], np.int16)
    return _translated(log.episodes.observations[:, _place(log, own)], table)


def _place(log: Contents, column: Column) -> int | None:
    if column.source == "table":
        return log.codebook.places[column.name]
    return log.codebook.columns.index(column) if column in log.codebook.columns else None


def _logged_labels(log: Contents, column: Column, *, numbers_too: bool) -> list[str | None]:
    if numbers_too and column.name in log.numbers:
        values = np.unique(log.numbers[column.name])[: MAX_LABELS + 1]
        return [None if np.isnan(value) else number_text(value) for value in values]
    codes = np.unique(log.episodes.observations[:, _place(log, column)])
    return [column.labels[code - 1] for code in codes if code != NO_NEWS]


def _translated(codes: Ints, table: Ints) -> Ints:
    return codes if np.array_equal(table, np.arange(len(table))) else paged(table[codes])
