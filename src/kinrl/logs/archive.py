"""A log as a JSON header and plain arrays, to be saved inside a fitted policy."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kinrl import formats
from kinrl.errors import InputError
from kinrl.logs.codebook import Codebook
from kinrl.logs.contents import BY_EPISODE, Contents
from kinrl.logs.covariates import Covariate
from kinrl.logs.episodes import Episodes
from kinrl.logs.roles import Roles

_EPISODE_ARRAYS = (
    "offsets",
    "tasks",
    "ended",
    "observations",
    "actions",
    "rewards",
    "propensities",
    "available",
    "allowed",
    "permitted",
)
_COVARIATES = ("moderators", "controls", "task_features")


def packed(log: Contents) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    header = {
        "format": formats.LOG,
        "codebook": log.codebook.to_json(),
        "roles": log.roles.to_json(),
        "task_names": list(log.task_names),
        "time_name": log.time_name,
        "times_are_days": log.times_are_days,
        "source": log.source,
        "notes": list(log.notes),
        "warnings": list(log.warnings),
        "dropped": dict(log.dropped),
        "has_default_action": log.has_default_action,
        "numbers": list(log.numbers),
        "record": list(log.episodes.record),
    }
    arrays = {name: array for name in _EPISODE_ARRAYS if (array := getattr(log.episodes, name)) is not None}
    arrays |= {name: array for name in ("times", *BY_EPISODE) if (array := getattr(log, name)) is not None}
    arrays |= {f"numbers_{place}": values for place, values in enumerate(log.numbers.values())}
    arrays |= {f"record_{place}": values for place, values in enumerate(log.episodes.record.values())}
    for kind in _COVARIATES:
        covariates = getattr(log, kind).items()
        header[kind] = [[name, None if each.labels is None else list(each.labels)] for name, each in covariates]
        arrays |= {f"{kind}_{place}": each.values for place, (_, each) in enumerate(covariates)}
    return header, arrays


def unpacked(header: Any, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The fields of a `Log`. Every index is checked, since compiled loops will trust it."""
    match header:
        case {"format": int(number)} if number > formats.LOG:
            raise InputError(f"The saved log has format {number}, from a later kinrl. Upgrade kinrl.")
    try:
        return _fields(header, arrays)
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"The saved log is damaged ({error}). Fit the policy again.") from error


def _fields(header: Any, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    codebook = Codebook.from_json(header["codebook"])
    task_names = tuple(map(str, header["task_names"]))
    episodes = _episodes(arrays, codebook, len(task_names))
    rows, names = episodes.rows, [column.name for column in codebook.columns]
    numbers = {
        names.index(name): _checked(arrays, f"numbers_{place}", np.float64, (rows,))
        for place, name in enumerate(header["numbers"])
    }
    record = {
        str(name): _checked(arrays, f"record_{place}", arrays[f"record_{place}"].dtype.type, (rows,))
        for place, name in enumerate(header.get("record", ()))
    }
    episodes = replace(episodes, numbers=numbers, record=record)
    covariates = {
        kind: {
            str(name): _covariate(arrays, f"{kind}_{place}", size, labels)
            for place, (name, labels) in enumerate(header[kind])
        }
        for kind, size in zip(_COVARIATES, (rows, rows, len(task_names)), strict=True)
    }
    by_episode = {
        name: _checked(arrays, name, dtype, (len(episodes),))
        for name, dtype in zip(BY_EPISODE, (np.float64, np.bytes_, np.int32), strict=True)
        if name in arrays
    }
    return {
        **covariates,
        **by_episode,
        "episodes": episodes,
        "codebook": codebook,
        "task_names": task_names,
        "times": _checked(arrays, "times", np.float64, (rows,)),
        "time_name": str(header["time_name"]),
        "times_are_days": bool(header.get("times_are_days")),
        "warnings": tuple(map(str, header.get("warnings", ()))),
        "roles": Roles.from_json(header["roles"]),
        "source": str(header["source"]),
        "notes": tuple(map(str, header["notes"])),
        "dropped": {str(reason): int(count) for reason, count in header["dropped"].items()},
        "has_default_action": bool(header["has_default_action"]),
    }


def _episodes(arrays: Mapping[str, np.ndarray], codebook: Codebook, tasks: int) -> Episodes:
    count, rows = len(arrays["tasks"]), len(arrays["actions"])
    offsets = _checked(arrays, "offsets", np.int64, (count + 1,))
    if offsets[0] != 0 or offsets[-1] != rows or (offsets[1:] <= offsets[:-1]).any():
        raise ValueError("its episodes do not cover its rows")
    known, choices = "propensities" in arrays, (rows, len(codebook.actions))
    return Episodes(
        offsets=offsets,
        tasks=_checked(arrays, "tasks", np.int32, (count,), tasks),
        ended=_checked(arrays, "ended", np.bool_, (count,)),
        observations=_checked(
            arrays, "observations", np.int16, (rows, len(codebook.columns)), np.array(codebook.code_counts)
        ),
        actions=_checked(arrays, "actions", np.int16, (rows,), len(codebook.actions)),
        rewards=_checked(arrays, "rewards", np.float64, (rows,)),
        propensities=_checked(arrays, "propensities", np.float64, (rows,)) if known else None,
        available=_checked(arrays, "available", np.bool_, (rows,)),
        allowed=_checked(arrays, "allowed", np.bool_, choices) if "allowed" in arrays else None,
        permitted=_checked(arrays, "permitted", np.bool_, choices) if "permitted" in arrays else None,
        code_counts=codebook.code_counts,
        action_count=len(codebook.actions),
        default_action=codebook.default_action,
    )


def _covariate(arrays: Mapping[str, np.ndarray], name: str, size: int, labels: list[str] | None) -> Covariate:
    if labels is None:
        return Covariate(_checked(arrays, name, np.float64, (size,)))
    return Covariate(_checked(arrays, name, np.int32, (size,), len(labels)), tuple(map(str, labels)))


def _checked(
    arrays: Mapping[str, np.ndarray], name: str, dtype: type, shape: tuple[int, ...], below: Any = None
) -> np.ndarray:
    array = arrays[name]
    if array.shape != shape or (below is not None and ((array < 0) | (array >= below)).any()):
        raise ValueError(f"its array {name} does not fit")
    return array.astype(dtype, casting="same_kind", copy=False)
