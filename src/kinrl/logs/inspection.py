"""What a table was read as, and what in it may spoil a fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinrl.logs import spill
from kinrl.logs.assembly import Reading
from kinrl.logs.casting import SEVERAL, SINGLE
from kinrl.logs.codebook import Column
from kinrl.logs.covariates import Covariate
from kinrl.logs.labels import counted, listing, quoted, suggestion
from kinrl.logs.reading import reading_with
from kinrl.logs.roles import PROBABILITIES, Roles, flag

_RARE_ACTION = 10
_TINY_PROPENSITY = 0.01
_WITHOUT = {
    "task": "one task, named 'all'",
    "episode": "each task is one long episode",
    "step": "the order of the file",
    "observation": "the policy sees only its own past actions",
    "propensity": "to be estimated from the log",
    "available": "every action is always allowed",
    "done": "episodes merely stop",
}
_ORDER = (
    "task",
    "episode",
    "step",
    "observation",
    "action",
    "reward",
    *PROBABILITIES,
    "available",
    "done",
    *SEVERAL[1:],
)


@dataclass(frozen=True)
class RoleRead:
    role: str
    column: str | None
    read_as: str


@dataclass(frozen=True)
class Inspection:
    source: str
    rows: int
    episodes: int
    tasks: int
    actions: dict[str, int]
    """How often each was taken."""
    dropped: dict[str, int]
    gaps: int
    roles: list[RoleRead]
    unused_columns: list[str]
    notes: list[str]
    warnings: list[str]


def inspect_log(source: Any, roles: Roles) -> Inspection:
    reading = reading_with(source, roles)
    log, cast = reading.log, reading.cast
    episodes = log.episodes
    counts = np.sum(
        [np.bincount(episodes.actions[span], minlength=episodes.action_count) for span in spill.spans(episodes.rows)],
        axis=0,
    )
    actions = dict(zip(log.codebook.actions, counts.tolist(), strict=True))
    used = {field.place for fields in cast.fields.values() for field in fields}
    unused = [header for place, header in enumerate(cast.table.headers) if header and place not in used]
    gaps = reading.arrangement.gaps()
    gap_notes = [f"The steps have {counted(gaps, 'gap')}. The rows on either side count as consecutive."]
    return Inspection(
        source=log.source,
        rows=episodes.rows,
        episodes=len(episodes),
        tasks=len(log.task_names),
        actions=actions,
        dropped=dict(log.dropped),
        gaps=gaps,
        roles=list(_roles_read(reading, actions)),
        unused_columns=unused,
        notes=[*log.notes, *(gap_notes if gaps else [])],
        warnings=[*_near_misses(reading, unused), *_thin_evidence(reading, actions)],
    )


def _roles_read(reading: Reading, actions: dict[str, int]) -> Iterator[RoleRead]:
    cast, log = reading.cast, reading.log
    covariates = {"moderator": log.moderators, "control": log.controls, "task_feature": log.task_features}
    for role in _ORDER:
        for place, field in enumerate(cast.all(role)):
            if role == "observation":
                text = _column_text(log.codebook.columns[place])
            elif role in covariates:
                text = _covariate_text(covariates[role][field.name])
            else:
                text = _role_text(role, reading, actions)
            yield RoleRead(role, field.header, text)
        if isinstance(number := getattr(cast.roles, role), float):
            yield RoleRead(role, None, f"{number:.4g} on every available row")
        elif not cast.all(role) and role in _WITHOUT and not (role == "propensity" and cast.roles.treat_probability):
            yield RoleRead(role, None, _WITHOUT[role])


def _role_text(role: str, reading: Reading, actions: dict[str, int]) -> str:
    log, episodes, steps = reading.log, reading.log.episodes, reading.arrangement.steps
    match role:
        case "task":
            return f"{counted(len(log.task_names), 'task')}: {listing(log.task_names, 5)}"
        case "episode":
            return f"{counted(len(episodes), 'episode')} of {_range(episodes.lengths)} rows"
        case "step" if steps is not None:
            return "dates or times" if steps.clock == "dates" else f"numbers, {_range(steps.values)}"
        case "action":
            default = log.codebook.actions[log.codebook.default_action] if log.has_default_action else None
            return ", ".join(
                f"{quoted(label)} ({count:,}{', no treatment' if label == default else ''})"
                for label, count in actions.items()
            )
        case "reward":
            return f"numbers, {_range(episodes.rewards)}, mean {episodes.rewards.mean():.4g}"
        case "available":
            return f"{counted(episodes.rows - int(episodes.available.sum()), 'row')} unavailable"
        case "done":
            return f"{counted(int(episodes.ended.sum()), 'episode')} ended"
    if episodes.propensities is None:
        return f"empty, so {_WITHOUT['propensity']}"
    return f"the action taken had probability {_range(episodes.propensities)}"


def _column_text(column: Column) -> str:
    labels = [label for label in column.labels if label is not None]
    parts = (
        [f"{counted(len(labels), 'label' if column.edges is None else 'bin')}: {listing(labels, 6)}"] if labels else []
    )
    return "; ".join([*parts, *(["nothing seen"] if None in column.labels else [])])


def _covariate_text(covariate: Covariate) -> str:
    if covariate.labels is None:
        return f"numbers, {_range(covariate.values)}"
    return f"{counted(len(covariate.labels), 'label')}: {listing(covariate.labels, 6)}"


def _range(values: np.ndarray) -> str:
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return f"{low:,.6g}" if low == high else f"{low:,.6g} to {high:,.6g}"


def _near_misses(reading: Reading, unused: list[str]) -> Iterator[str]:
    roles = reading.cast.roles
    for role in (*SINGLE, "observation", *(() if roles.treat_probability else ("propensity",))):
        near = [name for name in unused if suggestion(role, [name], cutoff=0.75) or role in name.casefold()]
        if getattr(roles, role) is None and near:
            yield f"The column {quoted(near[0])} is not used. If it should be, name it with {flag(role)}."


def _thin_evidence(reading: Reading, actions: dict[str, int]) -> Iterator[str]:
    log, episodes = reading.log, reading.log.episodes
    if len(actions) == 1:
        yield "Only one action was ever taken, so there is nothing to compare it with."
    elif rare := [label for label, count in actions.items() if count < _RARE_ACTION]:
        yield f"Little can be learnt about actions taken fewer than {_RARE_ACTION} times: {listing(rare)}."
    if episodes.rewards.min() == episodes.rewards.max():
        yield "The reward is the same on every row, so only the length of an episode can differ."
    if episodes.propensities is not None and episodes.propensities.min() == 1 and len(actions) > 1:
        yield "Every propensity is 1: the logger never explored, so weights cannot value another policy."
    if episodes.propensities is not None and (tiny := int((episodes.propensities < _TINY_PROPENSITY).sum())):
        yield f"Propensities are under {_TINY_PROPENSITY} in {counted(tiny, 'row')}: expect noise."
    for labels in (log.task_names, log.codebook.actions, *(column.labels for column in log.codebook.columns)):
        by_case: dict[str, str] = {}
        for label in filter(None, labels):
            if (first := by_case.setdefault(label.casefold(), label)) != label:
                yield f"{quoted(first)} and {quoted(label)} differ only in letter case, and count as two."
                break
    for column in log.codebook.columns:
        if len(column.labels) == 1:
            yield f"The observation {quoted(column.name)} never changes."
        elif len(column.labels) > max(20, episodes.rows / 5):
            yield f"The observation {quoted(column.name)} has too many labels to learn from each. Group them."
