"""Finding each role's column in a table."""

from dataclasses import dataclass, replace
from fractions import Fraction

from kinrl.errors import InputError
from kinrl.logs.fields import Field
from kinrl.logs.labels import listing, quoted, suggestion
from kinrl.logs.roles import PROBABILITIES, Roles, flag
from kinrl.logs.tables import Table, plain_name

SINGLE = ("task", "episode", "step", "action", "reward", "available", "done")
SEVERAL = ("observation", "moderator", "control", "task_feature")


@dataclass(frozen=True)
class Cast:
    """The columns that play each role."""

    table: Table
    roles: Roles
    """As given, with the default columns that were found."""
    fields: dict[str, tuple[Field, ...]]
    """By role. A role with no column is absent."""

    def one(self, role: str) -> Field | None:
        return self.fields[role][0] if role in self.fields else None

    def all(self, role: str) -> tuple[Field, ...]:
        return self.fields.get(role, ())

    def forced_kind(self, field: Field) -> str | None:
        """Whether the user called this column "categorical" or "numeric"."""
        for kind in ("categorical", "numeric"):
            names = getattr(self.roles, kind) or ()
            if any(name == field.name or self.table.find(name) == field.place for name in names):
                return kind
        return None


def wanted_headers(*layers: Roles) -> set[str]:
    """Names by which to tell the header from the rows around it."""
    names = {*SINGLE, *PROBABILITIES, "observation"}
    for roles in layers:
        names |= {getattr(roles, role) for role in SINGLE} | {*(roles.observation or ())}
    return {name for name in names if name}


def cast_roles(table: Table, roles: Roles) -> Cast:
    roles = _with_defaults(table, roles)
    fields: dict[str, tuple[Field, ...]] = {}
    for role in (*SINGLE, *PROBABILITIES, *SEVERAL):
        given = getattr(roles, role)
        names = given if role in SEVERAL else [given] if isinstance(given, str) else None
        if names and given:
            fields[role] = tuple(Field(table, _place(table, name, role), name, roles) for name in names)
    for role in ("categorical", "numeric"):
        for name in getattr(roles, role) or ():
            _place(table, name, role)
    cast = Cast(table, roles, fields)
    if cast.fields["action"][0].place == cast.fields["reward"][0].place:
        raise cast.fields["action"][0].error(None, "it cannot be both the action and the reward. Name another.")
    return cast


def still_fitting(table: Table, remembered: Roles, given: Roles) -> Roles:
    """The remembered roles as they apply to a table that may have the default column names instead."""
    plain, constant = table.find("propensity") is not None, remembered.has_constant_probability

    def has(name: object) -> bool:
        return isinstance(name, str) and bool(name) and table.find(name) is not None

    changes: dict = {"categorical": None, "numeric": None, "decimal": None if table.decimal else remembered.decimal}
    for role in SINGLE:
        name = getattr(remembered, role)
        # Without these the log would be misread, unless it is one that kinrl or an agent wrote.
        structural = role in ("task", "episode", "available") and name != role
        needed = role in ("action", "reward") or (not plain and (structural or (role == "available" and constant)))
        # A simulated log may hold a column that also marked time in the original, now only as an observation.
        displaced = plain and has(role) and any(name in (getattr(remembered, each) or ()) for each in SEVERAL)
        if name and (displaced or (not has(name) and (has(role) or not needed))):
            changes[role] = None
    for role in SEVERAL[1:]:
        changes[role] = tuple(filter(has, getattr(remembered, role) or ())) or None
    for role in PROBABILITIES:
        stated = getattr(remembered, role)
        if stated and not has(stated) and (plain or isinstance(stated, str)):
            changes |= dict.fromkeys(PROBABILITIES)
    seen = remembered.observation or ()
    if len(seen) == 1 and not has(seen[0]) and has("observation"):
        changes["observation"] = None
    return given.over(replace(remembered, **changes))


def _with_defaults(table: Table, roles: Roles) -> Roles:
    # A column that was given one role is not also taken for another, as a count of steps walked might be.
    taken = {
        plain_name(name)
        for role in (*SINGLE, *PROBABILITIES, "observation")
        for name in (getattr(roles, role) or () if role == "observation" else [getattr(roles, role)])
        if isinstance(name, str) and not (role == "observation" and plain_name(name) in SINGLE)
    }

    def has_default(role: str) -> bool:
        return getattr(roles, role) is None and plain_name(role) not in taken and table.find(role) is not None

    found: dict = {role: role for role in SINGLE if has_default(role)}
    found |= {role: role for role in ("action", "reward") if not getattr(roles, role)}
    if has_default("observation"):
        found["observation"] = ("observation",)
    if all(getattr(roles, role) is None for role in PROBABILITIES):
        found |= {role: role for role in [*filter(has_default, PROBABILITIES)][:1]}
    for role in PROBABILITIES:
        given = getattr(roles, role)
        if isinstance(given, str) and given and table.find(given) is None:
            found[role] = _as_probability(given)
    return replace(roles, **found)


def _as_probability(text: str) -> str | float:
    try:
        return float(Fraction(text)) if "/" in text else float(text.replace(",", "."))
    except (ValueError, ZeroDivisionError, OverflowError):
        return text


def _place(table: Table, name: str, role: str) -> int:
    place = table.find(name)
    if place is not None:
        return place
    headers = [header for header in table.headers if header]
    cure = f"Name the right one with {flag(role)}" + (", or give a number" if role in PROBABILITIES else "")
    raise InputError(
        f"{table.name} has no column {quoted(name)}.{suggestion(name, headers)} "
        f"{cure}. Its columns are {listing(headers, 40)}."
    )
