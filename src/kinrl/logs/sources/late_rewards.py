"""Decisions that have identifiers: rows that are sent again, and rewards that come later in a table of their own."""

from dataclasses import replace

import polars as pl

from kinrl.errors import InputError
from kinrl.logs.cells.tables import Table
from kinrl.logs.cells.texts import as_texts
from kinrl.logs.conditions import parse_guard
from kinrl.logs.labels import counted, quoted
from kinrl.logs.roles import Roles


def latest_rows(table: Table, id: str) -> Table:
    """Of rows with one identifier, the last."""
    keys = keys_of(table, id)
    kept = (keys.is_last_distinct() | keys.is_null()).arg_true().to_numpy()
    if len(kept) == table.rows:
        return table
    note = (
        f"In {table.name}, {counted(table.rows - len(kept), 'row')} gave way to a later one with the same {quoted(id)}."
    )
    return replace(table.taking(kept), notes=(*table.notes, note))


def with_rewards(table: Table, rewards: Table, roles: Roles) -> Table:
    """With the reward, and any other outcome that the second table has. A decision that it lacks earned nothing."""
    if not roles.id:
        raise InputError("--rewards is joined to the decisions by their identifier. Name its column with --id.")
    rewards = latest_rows(rewards, roles.id)
    keys, others = keys_of(table, roles.id), keys_of(rewards, roles.id)
    places = keys.replace_strict(
        others.drop_nulls(), others.is_not_null().arg_true(), default=None, return_dtype=pl.UInt32
    )
    if not places.count() and rewards.rows:
        raise InputError(f"No {quoted(roles.id)} of {rewards.name} is that of a decision in {table.name}. Check --id.")
    outcomes = [each for each in (roles.censored, *(parse_guard(text).column for text in roles.guard or ())) if each]
    reward = rewards.require(roles.reward or "reward", "Name the right one with --reward")
    for place in (reward, *(found for name in outcomes if (found := rewards.find(name)) is not None)):
        cells = rewards.cells(place).gather(places)
        if roles.missing_reward in (None, "zero"):
            cells = cells.cast(pl.Float64) if cells.dtype in (pl.Null, pl.Boolean) else cells
            cells = cells.scatter(places.is_null().arg_true(), "0" if cells.dtype == pl.String else 0)
        table = table.with_column(cells)
    notes = [*rewards.notes]
    if places.null_count() and roles.missing_reward in (None, "zero"):
        waiting = "unless they are pending" if roles.settle else "however young. If rewards take time, pass --settle"
        notes.append(
            f"{counted(places.null_count(), 'decision')} with no row in {rewards.name} earned nothing, {waiting}."
        )
    return replace(table, notes=(*table.notes, *notes))


def keys_of(table: Table, id: str) -> pl.Series:
    return as_texts(table.cells(table.require(id, "Name the right one with --id"))).replace("", None)
