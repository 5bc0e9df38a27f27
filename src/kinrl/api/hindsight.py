"""Refusing a policy, given as a column or a function, that knows its own row's action or reward."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from kinrl.arrays import Floats
from kinrl.errors import InputError
from kinrl.logs.checks import leaks
from kinrl.logs.checks.evidence import LOG_EVIDENCE, binomial_evidence
from kinrl.logs.conditions import parse_guard
from kinrl.logs.log import Log

_CURE = "A policy may read only what was known before the action. Pass --allow-leaks if it really does."
_CHANGED = 0.1


def refuse_hindsight(chances: Floats, log: Log, source: str) -> None:
    """By its choices alone, which are checked as an observation is. So is whether each was the logged one."""
    sample = leaks.Sample.of(log.episodes)
    choices = chances[sample.rows].argmax(axis=1)
    agrees = choices == sample.actions
    if reason := leaks.leak_in(choices, None, sample):
        raise InputError(f"{source} cannot be valued: {reason}. {_CURE}")
    free = sample.available & (True if sample.propensities is None else sample.propensities < 1)
    rewards, agrees = sample.rewards[free], agrees[free]
    if min(agrees.sum(), (~agrees).sum()) > LOG_EVIDENCE:
        one, other = rewards[agrees], rewards[~agrees]
        if one.min() > other.max() or one.max() < other.min():
            raise InputError(
                f"{source} cannot be valued: it agrees with the logged action just where the reward was good, "
                f"or just where it was bad. {_CURE}"
            )


def refuse_peeking(policy: Callable[[Any], Floats], table: Any, chances: Floats, log: Log) -> None:
    """Shuffle the outcomes of some rows. A function that reads only earlier rows, or draws at random, changes its mind
    there no more often than elsewhere."""
    roles, rng = log.roles, np.random.default_rng(0)
    names = [
        *roles.action_columns,
        roles.reward or "reward",
        roles.censored,
        roles.done,
        *(parse_guard(each).column for each in roles.guard or ()),
    ]
    if log.origin is None:
        columns = [name for name in table.columns if name in ("action", "reward", *names)]
    else:
        columns = [
            log.origin.table.headers[place]
            for name in names
            if name and (place := log.origin.table.find(name)) is not None
        ]
    columns = [name for name in table.columns if str(name) in columns]
    order = np.arange(len(table))
    changed = np.flatnonzero(rng.random(len(table)) < _CHANGED)
    order[changed] = rng.integers(len(table), size=len(changed))
    if isinstance(table, pl.DataFrame):
        shuffled = table.with_columns(table[name].gather(order) for name in columns)
    else:
        shuffled = table.copy()
        for name in columns:
            shuffled[name] = table[name].array.take(order)
    moved = np.abs(policy(shuffled) - chances).max(axis=1) > 1e-6
    own = np.isin(log.origin.rows if log.origin else np.arange(len(table)), changed)
    if binomial_evidence(int(moved[own].sum()), int(moved.sum()), max(own.mean(), 1e-9)) > LOG_EVIDENCE / 2:
        raise InputError(f"The policy's function reads its own row's action or reward. {_CURE}")
