"""Which column of a table plays which part. Each role is declared here alone: its flag, keyword and saved form follow.

A role with a `record` kind is also read into `Episodes.record`, and goes wherever its rows go.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Real
from typing import Any, Literal

from kinrl.errors import InputError

Names = str | Sequence[str]

_COLUMNS = "Columns of the log (each defaults to the column of the same name)"
_SHAPE, _RECORD = "The shape of the log", "More about each decision (these have no default column)"
_LIMITS, _TRIAL, _READING = "What the policy must keep to", "Columns for the analysis of a trial", "Reading the log"


def _role(
    panel: str | None,
    metavar: str | None,
    text: str,
    *,
    several: bool = False,
    record: Literal["name", "weight", "truth"] | None = None,
) -> Any:
    """With no `metavar` it is a switch, and with no `panel` it has no flag."""
    about = {"panel": panel, "metavar": metavar, "help": text, "several": several, "record": record}
    return field(default=None, metadata=about)


@dataclass(frozen=True, kw_only=True)
class Roles:
    """None is "not given", which means the default column if there is one. An empty name means no column."""

    task: str | None = _role(_COLUMNS, "COL", "A user, site, machine or environment.")
    episode: str | None = _role(_COLUMNS, "COL", "The episode, unique within its task.")
    step: str | None = _role(_COLUMNS, "COL", "Order within the episode: a number or a time stamp.")
    observation: tuple[str, ...] | None = _role(
        _COLUMNS, "COL", "Seen before the action. Repeatable; 'x*' is every column that matches.", several=True
    )
    action: str | None = _role(_COLUMNS, "COL", "The action taken. Repeatable: one column for each lever.")
    levers: tuple[str, ...] | None = _role(None, "COL", "The action's columns, where it has several.", several=True)
    reward: str | None = _role(_COLUMNS, "COL", "The reward that followed it.")
    propensity: str | float | None = _role(_COLUMNS, "COL|P", "The probability, or density, of the action taken.")
    treat_probability: str | float | None = _role(
        _COLUMNS, "COL|P", "For two actions, instead: the probability of treating."
    )
    available: str | None = _role(_COLUMNS, "COL", "False where only the no-treatment action was allowed.")
    done: str | None = _role(_COLUMNS, "COL", "True where the world ended the episode.")

    independent: bool | None = _role(
        _SHAPE, None, "Every row is an episode of its own, as in an A/B test; or rows follow one another."
    )
    stage: tuple[str, ...] | None = _role(
        _SHAPE,
        "COL[=COL,...]",
        "For a trial with one row a person, once for each stage: its treatment, and the columns first known then.",
        several=True,
    )
    truncated: str | None = _role(_SHAPE, "COL", "True where a record stops and the next row begins another episode.")
    allowed: str | None = _role(_SHAPE, "COL", "The actions open in that row: labels joined by |, or a list.")
    minimize: bool | None = _role(
        _SHAPE, None, "The reward column is a cost; or more of it is better, whatever its name."
    )

    id: str | None = _role(_RECORD, "COL", "Identifies a decision. A later row replaces an earlier.", record="name")
    cluster: str | None = _role(
        _RECORD, "COL", "Rows that were randomised together, or that move together.", record="name"
    )
    weight: str | None = _role(_RECORD, "COL", "How many cases the row stands for.", record="weight")
    censored: str | None = _role(
        _RECORD, "COL", "True where the reward, a time, is only a lower bound.", record="truth"
    )
    up_to: float | None = _role(_RECORD, "T", "Count censored times up to this. By default, as follow-up allows.")
    rewards: str | None = _role(_RECORD, "TABLE|FILE", "Where rewards that come later are, by --id.")
    settle: str | None = _role(_RECORD, "7d", "How long a reward may take. A younger decision is pending.")

    levels: tuple[str, ...] | None = _role(
        _LIMITS, "[LEVER=]0,20,40", "The only amounts that the policy may choose. Repeatable.", several=True
    )
    forbid: tuple[str, ...] | None = _role(
        _LIMITS, "'dose > 40 and kidney < 45'", "Take no action that makes all these true. Repeatable.", several=True
    )
    guard: tuple[str, ...] | None = _role(
        _LIMITS,
        "'COL[ <= X]'",
        "Keep another outcome's mean no higher than the logger's, or within X. Repeatable.",
        several=True,
    )

    moderator: tuple[str, ...] | None = _role(
        _TRIAL, "COL", "Show how effects differ by this column. Repeatable.", several=True
    )
    control: tuple[str, ...] | None = _role(
        _TRIAL, "COL", "Adjust for this column, which the policy does not see. Repeatable.", several=True
    )
    task_feature: tuple[str, ...] | None = _role(
        _TRIAL, "COL", "Fixed for each task; helps place a new task in a group. Repeatable.", several=True
    )

    table: str | None = _role(_READING, "NAME", "The table of a database.")
    query: str | None = _role(_READING, "SQL", "A query of a database, instead of --table.")
    treatment: str | None = _role(_READING, "LABEL", "The action that treats, if it is not 1, true or yes.")
    default_action: str | None = _role(_READING, "LABEL", "The no-treatment action, if it is not 0, false or no.")
    categorical: tuple[str, ...] | None = _role(
        _READING, "COL", "Keep this column's numbers as labels. Repeatable.", several=True
    )
    numeric: tuple[str, ...] | None = _role(
        _READING, "COL", "Read this column as numbers; an action is then an amount. Repeatable.", several=True
    )
    missing_reward: str | None = _role(
        _READING, "unknown|zero|drop", "An empty reward is unknown, or counts as 0, or its row is left out."
    )
    repeated_reward: str | None = _role(
        _READING, "once|sum", "How a reward counts that is the same on every row of its episode."
    )
    allow_leaks: bool | None = _role(
        _READING, None, "Accept a column that seems to give away its row's action or reward."
    )
    encoding: str | None = _role(_READING, "NAME", "The text encoding, if it is not UTF-8: cp1252, utf-16, ...")
    decimal: str | None = _role(_READING, ".|,", "The decimal mark, where a number could be read two ways.")
    date_format: str | None = _role(_READING, "FORMAT", "How dates are written, such as %d/%m/%Y.")
    sheet: str | None = _role(
        _READING, "NAME", "The sheet of a workbook, or the frame in an R file, if several could hold the log."
    )

    @classmethod
    def of(cls, **given: Any) -> "Roles":
        """From values as people give them: one name or several, a label as a number or a truth value."""
        if isinstance(stages := given.get("stage"), Mapping):
            given["stage"] = [stage_text(*each) for each in stages.items()]
        for role in PER_STAGE if stages else ():
            if isinstance(given.get(role), list | tuple):
                given[role] = ",".join(map(str, given[role]))
        if isinstance(given.get("action"), list | tuple):
            names = _tidied("levers", given.pop("action"))
            given |= {"levers": names} if len(names) > 1 else {"action": next(iter(names), None)}
        return cls(**{role: _tidied(role, value) for role, value in given.items() if value is not None})

    def __post_init__(self) -> None:
        for one, other in (PROBABILITIES, ("table", "query")):
            if all(getattr(self, role) not in (None, "") for role in (one, other)):
                raise InputError(f"Give either {flag(one)} or {flag(other)}, not both.")
        for role, choices in _CHOICES.items():
            if getattr(self, role) not in (None, *choices):
                raise InputError(f"{flag(role)} must be {' or '.join(map(repr, choices))}.")
        if "://" in (self.rewards or ""):
            raise InputError("--rewards is a table in the log's database, or a file. It cannot be another URL.")
        if both := set(self.categorical or ()) & set(self.numeric or ()):
            raise InputError(f"{min(both)!r} is both --categorical and --numeric. Give only one.")

    @property
    def action_columns(self) -> tuple[str, ...]:
        return self.levers or (self.action or "action",)

    @property
    def has_constant_probability(self) -> bool:
        return any(isinstance(getattr(self, role), float) for role in PROBABILITIES)

    def over(self, remembered: "Roles") -> "Roles":
        """These roles, with remembered ones wherever none is given here."""
        given, remembered = self.to_json(), replace(remembered, table=None)
        for rivals in _RIVALS:
            if given.keys() & rivals:
                forgotten: dict[str, Any] = dict.fromkeys(rivals)
                remembered = replace(remembered, **forgotten)
        retyped = {*(self.categorical or ()), *(self.numeric or ())}
        for role in ("categorical", "numeric"):
            kept = [name for name in getattr(remembered, role) or () if name not in retyped]
            given[role] = [*kept, *(getattr(self, role) or ())] or None
        return Roles.of(**remembered.to_json() | given)

    def to_json(self) -> dict[str, Any]:
        """Only what was given."""
        given = {role: value for role, value in asdict(self).items() if value is not None}
        return {role: list(value) if role in LISTS else value for role, value in given.items()}

    @classmethod
    def from_json(cls, stored: Any) -> "Roles":
        if not isinstance(stored, dict) or stored.keys() - ROLES.keys():
            raise InputError("The saved roles of the log's columns are damaged. Fit the policy again.")
        return cls.of(**stored)


ROLES = {each.name: each.metadata for each in fields(Roles)}
LISTS = tuple(role for role, about in ROLES.items() if about["several"])
RECORDED = {role: about["record"] for role, about in ROLES.items() if about["record"]}
PROBABILITIES = ("propensity", "treat_probability")
PER_STAGE = ("reward", *PROBABILITIES, "available", "allowed")
"""With stages, these may name a column for each, joined by commas."""
READING = ("table", "query", "encoding", "decimal", "date_format", "sheet")
"""These say where the table is and how it is written, and nothing of its columns."""
PLACE_IN_TASK = "decision"
"""The name of time when it is only the count of a task's rows."""
STAGE = "stage number"
"""The column that is added when a row for each person becomes a row for each stage."""
_CHOICES = {"decimal": (".", ","), "missing_reward": ("unknown", "zero", "drop"), "repeated_reward": ("once", "sum")}
_RIVALS = (PROBABILITIES, ("treatment", "default_action"), ("action", "levers"), ("table", "query"))


def flag(role: str) -> str:
    return "--action" if role == "levers" else "--" + role.replace("_", "-")


def stage_text(action: str, covariates: Names | None) -> str:
    names = _tidied("stage", covariates or ())
    return f"{action}={','.join(names)}" if names else action


def _tidied(role: str, value: Any) -> Any:
    if role == "levels" and not isinstance(value, str):
        value = _levels_text(value)
    if role in LISTS:
        names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        if all(isinstance(name, str) for name in names):
            return tuple(dict.fromkeys(name for name in names if name))
        raise InputError(f"{role} must be text or a list of texts, not {value!r}.")
    if not ROLES[role]["metavar"]:
        return bool(value)
    if role == "up_to":
        return _positive(value)
    if role in PROBABILITIES and isinstance(value, Real):
        return float(value)
    if role == "default_action" and isinstance(value, Mapping):
        return ", ".join(f"{lever}={setting}" for lever, setting in value.items())
    if isinstance(value, str) or (role in ("treatment", "default_action", "rewards") and not hasattr(value, "__len__")):
        return str(value)
    raise InputError(f"{role} must be text, not a {type(value).__name__}.")


def _levels_text(given: Any) -> Any:
    """Python may give the amounts themselves, or a mapping from levers to those."""
    if isinstance(given, Mapping):
        return [f"{lever}={','.join(map(str, amounts))}" for lever, amounts in given.items()]
    amounts = isinstance(given, Iterable) and all(isinstance(each, Real) for each in given)
    return ",".join(map(str, given)) if amounts else given


def _positive(given: Any) -> float:
    try:
        if 0 < float(given) < float("inf"):
            return float(given)
    except (TypeError, ValueError):
        pass
    raise InputError(f"--up-to must be a time above 0, in the reward's units, not {given!r}.")
