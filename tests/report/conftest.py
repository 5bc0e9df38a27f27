from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import kinrl

ACTIONS = np.array(["<b>x</b>", 'a"b', "$x$"])
SEEN = np.array(["日本語", "a very long label " * 12 + "ends", "_a\\b & c"])
TASKS = ["<i>t</i>", "$a^$", "שלום", "w" * 200]


@pytest.fixture(scope="session")
def awkward():
    """A fit of two kinds of task, each with its own best action for each observation, in labels that need care."""
    rng, rows = np.random.default_rng(0), 960
    seen, taken, task = rng.integers(3, size=rows), rng.integers(3, size=rows), np.arange(rows) * 4 // rows
    frame = pl.DataFrame(
        {
            "task": np.array(TASKS)[task],
            "episode": np.arange(rows) // 4,
            "$seen$": SEEN[seen],
            "action": ACTIONS[taken],
            "reward": (taken == (seen + task % 2) % 3) + 0.1 * rng.normal(size=rows),
            "<m>": ACTIONS[rng.integers(3, size=rows)],
        }
    )
    log = kinrl.read_log(frame, observation="$seen$", propensity=1 / 3, moderator="<m>", default_action='a"b')
    return kinrl.fit(log, lags=2, folds=2)


@pytest.fixture
def with_policy(awkward):
    """The same fit, but for its first group's policy."""

    def swap(policy):
        result = awkward._result
        choices = (replace(result.trained.choices[0], policy=policy), *result.trained.choices[1:])
        return kinrl.Fitted(replace(result, trained=replace(result.trained, choices=choices)), awkward._read_log)

    return swap
