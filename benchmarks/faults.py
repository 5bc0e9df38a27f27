"""Small one-off logs with known answers, each of a kind that tempts a wrong verdict or needs more than one action
column.

Each function takes a generator, and gives a table and the keywords to fit it with.
"""

from datetime import date, timedelta

import numpy as np
import polars as pl

AB = {"independent": True, "propensity": 0.5}


def schools(rng, effect=0.0):
    school = np.repeat(np.arange(30), 60)
    action = rng.permutation(np.arange(30) % 2)[school]
    reward = effect * action + 0.7 * rng.normal(size=30)[school] + rng.normal(size=len(school))
    table = {"school": school, "age": rng.normal(15, 1, len(school)), "action": action, "reward": reward}
    return pl.DataFrame(table), AB | {"observation": "age"}


def joined_thrice(rng):
    table = {"customer": np.arange(700), "region": rng.choice([*"ABCDEFGH"], 700), "action": rng.integers(2, size=700)}
    return pl.concat([pl.DataFrame(table | {"reward": rng.normal(size=700)})] * 3), AB | {"observation": "region"}


def returning_people(rng):
    """Each person has an effect of their own, which averages 0 and which their age does not foretell."""
    person, action = np.repeat(np.arange(60), 40), rng.integers(2, size=2400)
    reward = rng.normal(size=60)[person] * (action - 0.5) * 2 + rng.normal(size=2400)
    table = {"person": [f"p{each}" for each in person], "age": rng.uniform(20, 70, 60)[person], "action": action}
    return pl.DataFrame(table | {"reward": reward}), AB | {"observation": "age"}


def dropouts(rng):
    """The drug does harm, and its worst sixth have no score."""
    action = rng.integers(2, size=3000)
    reward = rng.normal(-0.1 * action)
    reward[(action == 1) & (reward < np.quantile(reward[action == 1], 1 / 6))] = np.nan
    table = {"age": rng.uniform(40, 80, 3000), "action": action, "reward": reward}
    return pl.DataFrame(table, nan_to_null=True), AB | {"observation": "age"}


def many_stores(rng):
    """Busy stores promote more often, to no effect."""
    store, busy = np.repeat(np.arange(300), 15), rng.normal(size=300)
    action = rng.random(len(store)) < 1 / (1 + np.exp(-1.2 * busy[store]))
    table = {
        "store": [f"s{each}" for each in store],
        "action": action * 1,
        "reward": rng.normal(50 + 10 * busy[store], 2),
    }
    return pl.DataFrame(table), {"independent": True, "observation": "store"}


def ramp_up(rng):
    """The worse arm, 1, gets more of the traffic as sales rise."""
    day = np.repeat(np.arange(40), 100)
    share = 0.1 + 0.8 * day / 39
    action = rng.random(len(day)) < share
    table = {
        "action": action * 1,
        "propensity": np.where(action, share, 1 - share),
        "reward": rng.normal(20 + day / 2 - 3 * action, 4),
    }
    return pl.DataFrame(table), {"independent": True}


def late_outcome(rng, steps=12):
    """Carrying on earns 12 at the last visit, and stopping 9 at once."""
    rows = []
    for episode, stops in enumerate(rng.random(400) < 0.5):
        for step in range(1 if stops else steps):
            last = stops or step == steps - 1
            seen, action = "visit" if step else "start", "stop" if stops else "carry-on"
            rows.append(
                (
                    episode,
                    step,
                    seen,
                    action,
                    1.0 if step else 0.5,
                    rng.normal(9 if stops else 12, 1.5) * last,
                    bool(last),
                )
            )
    return pl.DataFrame(
        rows, ["episode", "step", "observation", "action", "propensity", "reward", "done"], orient="row"
    ), {}


def sorted_by_arm(rng):
    table = {"plan": rng.choice([10, 20, 40], 640), "action": rng.integers(2, size=640), "reward": rng.normal(size=640)}
    return pl.DataFrame(table).sort("action"), AB | {"control": "plan"}


def no_events(rng):
    action = np.repeat([0, 1], [3000, 60])
    table = {"action": action, "reward": (rng.random(3060) < 0.01) * (action == 0) * 1}
    return pl.DataFrame(table), {"independent": True, "minimize": True}


def dated(table, first, per_day):
    days = [date(2026, 1, 5) + timedelta(first + place // per_day) for place in range(len(table))]
    return table.with_columns(day=pl.Series(days))
