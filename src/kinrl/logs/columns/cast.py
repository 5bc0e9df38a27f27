"""Finding each role's column in a table."""

import re
from dataclasses import dataclass, replace
from dataclasses import field as default
from fractions import Fraction
from functools import cached_property
from typing import Any

from kinrl.arrays import Ints
from kinrl.logs.cells.fields import Field
from kinrl.logs.cells.tables import Table
from kinrl.logs.conditions import parse_guard, parse_limit
from kinrl.logs.labels import plain_name
from kinrl.logs.roles import PER_STAGE, PROBABILITIES, RECORDED, Roles, flag

DEFAULTED = ("task", "episode", "step", "action", "reward", "available", "done")
"""The roles of one column that default to the column of their own name."""
SINGLE = (*DEFAULTED, "truncated", "allowed", *RECORDED)
SEVERAL = ("observation", "moderator", "control", "task_feature")
KINDS = ("categorical", "numeric")


@dataclass(frozen=True, eq=False)
class Stages:
    """How a table with a row for each stage came from one with a row for each person."""

    roles: Roles
    """As they apply to the user's table."""
    people: Ints
    """`[rows]`: each one's index in the user's table."""
    numbers: Ints
    """`[rows]`: its stage, from 0."""
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Cast:
    """The columns that play each role."""

    table: Table
    roles: Roles
    """As given, with the default columns that were found."""
    fields: dict[str, tuple[Field, ...]]
    """By role. A role with no column is absent."""
    stages: Stages | None = None
    noticed: dict[int, str] = default(default_factory=dict)
    """Kinds that the rows have shown, by place. An "exact" column is labels that still stand for numbers."""

    def one(self, role: str) -> Field | None:
        return self.fields[role][0] if role in self.fields else None

    def all(self, role: str) -> tuple[Field, ...]:
        return self.fields.get(role, ())

    def field(self, name: str) -> Field:
        return Field(self.table, self.table.require(name, "Name one that it has"), name, self.roles)

    @property
    def levers(self) -> tuple[Field, ...]:
        """The action's columns."""
        return self.all("levers") or self.all("action")

    def observing(self, field: Field) -> "Cast":
        """With one more observation column."""
        if any(field.place == each.place for each in self.all("observation")):
            return self
        roles = replace(self.roles, observation=(*(self.roles.observation or ()), field.name))
        return replace(self, roles=roles, fields=self.fields | {"observation": (*self.all("observation"), field)})

    def labelling(self, names: list[Field], exact: list[Field]) -> "Cast":
        kinds = {field.place: kind for kind, own in (("exact", exact), ("categorical", names)) for field in own}
        return replace(self, noticed=self.noticed | kinds)

    def is_open(self, field: Field) -> bool:
        """Whether the rows may yet show its kind."""
        return field.place not in self._kinds | self.noticed

    def forced_kind(self, field: Field) -> str | None:
        """Whether the user called this column "categorical" or "numeric", or what was noticed of it."""
        stored = "numeric" if field.place in self.table.numeric else None
        return self._kinds.get(field.place, self.noticed.get(field.place, stored))

    @cached_property
    def _kinds(self) -> dict[int | None, str]:
        given = {self.table.find(name): kind for kind in KINDS for name in getattr(self.roles, kind) or ()}
        # A limit must see a number as it is, and not as the nearest label.
        levers = {field.place for field in self.levers}
        for each in (each for text in self.roles.forbid or () for each in parse_limit(text)):
            if (place := self.table.find(each.name)) not in levers:
                given[place] = "categorical" if isinstance(each.value, str) else "numeric"
        return given


def wanted_headers(*layers: Roles) -> set[str]:
    """Names by which to tell the header from the rows around it."""
    names = {*DEFAULTED, *PROBABILITIES, "observation"}
    for roles in layers:
        names |= {getattr(roles, role) for role in SINGLE} | {
            name for role in SEVERAL for name in getattr(roles, role) or ()
        }
        names |= staged_names(roles) | {*(roles.levers or ())}
    return {name for name in names if name}


def staged_names(roles: Roles) -> set[str]:
    """The names that are listed by stage."""
    texts = [*roles.stage, *(getattr(roles, role) for role in PER_STAGE)] if roles.stage else []
    return {name.strip() for text in texts if isinstance(text, str) for name in re.split("[=,]", text)}


def cast_roles(table: Table, roles: Roles) -> Cast:
    roles = _with_defaults(table, roles)
    roles = _expanded(table, replace(roles, **_gymnasium_defaults(table, roles)))
    fields: dict[str, tuple[Field, ...]] = {}
    for role in (*SINGLE, *PROBABILITIES, *SEVERAL, "levers", "guard"):
        given = getattr(roles, role)
        names = given if isinstance(given, tuple) else [given] if isinstance(given, str) else None
        if role == "guard":
            names = [*dict.fromkeys(parse_guard(text).column for text in names or ())]
        if names and given:
            fields[role] = tuple(
                Field(table, _place(table, name, role), name, roles, role == "allowed") for name in names
            )
    for role in KINDS:
        for name in getattr(roles, role) or ():
            _place(table, name, role)
    cast = Cast(table, roles, fields | {"action": fields.get("action") or fields["levers"][:1]})
    for field in cast.levers:
        if field.place == cast.fields["reward"][0].place:
            raise field.error(None, "it cannot be both the action and the reward. Name another.")
    # An agent can keep to a limit only if it is told the limit's columns.
    for each in (each for text in roles.forbid or () for each in parse_limit(text)):
        place = table.require(each.name, "Correct it in --forbid")
        if all(place != field.place for field in cast.levers):
            cast = cast.observing(Field(table, place, each.name, roles))
    return cast


def _with_defaults(table: Table, roles: Roles) -> Roles:
    # A column that was given one role is not also taken for another, as a count of steps walked might be.
    taken = {
        plain_name(name)
        for role in (*SINGLE, *PROBABILITIES, "observation", "levers")
        if role != "cluster"
        for name in (getattr(roles, role) or () if role in ("observation", "levers") else [getattr(roles, role)])
        if isinstance(name, str) and not (role == "observation" and plain_name(name) in DEFAULTED)
    }

    def has_default(role: str) -> bool:
        return getattr(roles, role) is None and plain_name(role) not in taken and table.find(role) is not None

    found: dict = {role: role for role in DEFAULTED if has_default(role)}
    found |= {role: role for role in ("action", "reward") if not getattr(roles, role)}
    if roles.levers:
        found["action"] = None
    if has_default("observation"):
        found["observation"] = ("observation",)
    if all(getattr(roles, role) is None for role in PROBABILITIES):
        found |= {role: role for role in [*filter(has_default, PROBABILITIES)][:1]}
    for role in PROBABILITIES:
        given = getattr(roles, role)
        if isinstance(given, str) and given and table.find(given) is None:
            found[role] = as_probability(given)
    return replace(roles, **found)


def as_probability(text: str) -> str | float:
    try:
        return float(Fraction(text)) if "/" in text else float(text.replace(",", "."))
    except (ValueError, ZeroDivisionError, OverflowError):
        return text


def _place(table: Table, name: str, role: str) -> int:
    cure = f"Name the right one with {flag(role)}"
    if role in PROBABILITIES:
        cure += ", or give a number"
    elif role in ("allowed", "available"):
        cure += f", or pass {flag(role)} '' if every action is open"
    return table.require(name, cure)


def _gymnasium_defaults(table: Table, roles: Roles) -> dict[str, Any]:
    """Without an episode column, `terminated` and `truncated` mark the ends of episodes."""
    if roles.episode:
        return {}
    taken = _places(table, roles, (*SINGLE, *PROBABILITIES, *SEVERAL))
    return {
        role: name
        for role, name in (("done", "terminated"), ("truncated", "truncated"))
        if getattr(roles, role) is None
        and (place := table.find(name)) is not None
        and place not in taken
        and Field(table, place, name, roles, joins_lists=True).holds_truths()
    }


def _expanded(table: Table, roles: Roles) -> Roles:
    """With each pattern, list or record replaced by its columns, less those that have another role."""
    given = _places(table, roles, (*SINGLE, *PROBABILITIES, "levers"))
    given |= {table.find(parse_guard(text).column) for text in roles.guard or ()}
    taken = {leaf for place in given if place is not None for leaf in table.leaves(place)}
    changes: dict[str, Any] = {}
    for role in (*SEVERAL, *KINDS):
        names: dict[int | str, str] = {}
        for name in getattr(roles, role) or ():
            place = table.find(name)
            found = table.matching(name) if place is None else table.leaves(place) if place in table.parts else []
            matches = [each for each in found if each not in taken]
            for match in matches:
                names.setdefault(match, table.headers[match])
            if not matches:
                names.setdefault(name if place is None else place, name)
        if names:
            changes[role] = tuple(names.values())
    return replace(roles, **changes)


def _places(table: Table, roles: Roles, among: tuple[str, ...]) -> set[int | None]:
    given = [getattr(roles, role) for role in among]
    names = [name for each in given for name in (each if isinstance(each, tuple) else [each])]
    return {table.find(name) for name in names if name and isinstance(name, str)}
