"""Putting what a fit found into a `Result`."""

from dataclasses import fields, is_dataclass, replace
from hashlib import blake2b
from typing import Any

import numpy as np

from kinrl.arrays import normalized
from kinrl.logs.bins import are_whole
from kinrl.logs.codebook import Column, spelled_numbers
from kinrl.logs.log import Log
from kinrl.logs.merging.sketches import sketch
from kinrl.model_selection.rule import Selection
from kinrl.models.behaviour import is_blind
from kinrl.pipeline.results import Evaluation, Facts, Result
from kinrl.policies.tasks import TaskPolicies
from kinrl.settings import Settings


def packed(
    given: Log, settings: Settings, policies: TaskPolicies, evaluation: Evaluation | None, selection: Selection | None
) -> Result:
    episodes, codebook = given.episodes, given.codebook
    limited = {each.name for limit in codebook.limits for each in limit}

    def nearest(column: Column) -> bool:
        """A controller takes a new whole number for no news, but a decimal may only be rounded another way."""
        numbers = np.array(spelled_numbers(column), float)
        return bool(len(numbers)) and (policies.pool.policy.reads_numbers or not are_whole(numbers))

    columns = (replace(each, nearest=nearest(each) and each.name not in limited) for each in codebook.columns)
    codebook = replace(codebook, columns=tuple(columns))
    estimated = episodes.propensities is None
    facts = Facts(
        episodes.rows,
        len(episodes),
        given.notes,
        given.dropped,
        estimated,
        episodes.fingerprint,
        given.warnings,
        sketch(given),
        normalized(np.bincount(episodes.moves, minlength=episodes.action_count + 1)[:-1] * 1.0)
        if is_blind(episodes)
        else None,
    )
    digest = blake2b(digest_size=8)
    _digest((episodes.fingerprint, codebook, settings.explore, policies), digest)
    return Result(
        codebook, given.roles, given.task_names, facts, settings, policies, evaluation, selection, digest.hexdigest()
    )


def _digest(value: Any, digest: Any) -> None:
    if isinstance(value, np.ndarray):
        digest.update(np.ascontiguousarray(value).data)
    elif isinstance(value, tuple | list):
        for each in value:
            _digest(each, digest)
    elif is_dataclass(value):
        _digest([getattr(value, each.name) for each in fields(value)], digest)
    elif not callable(value):
        digest.update(str(value).encode(errors="replace"))
