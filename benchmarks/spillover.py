"""Verdicts where each day is logged as an episode, though the world runs on from one day to the next.

python benchmarks/spillover.py RESULTS.jsonl --seeds 51 52 [--rows N] [--release SRC] [--worlds NAME ...]
"""

from types import SimpleNamespace

import drift_worlds as drifts
import numpy as np
import polars as pl
import trap_worlds as traps
from players import player_of
from runs import collected

import kinrl

ROWS, DISCOUNT = 4000, 0.95


class Tomorrow(traps.Cued):
    """An offer draws on the sale of five steps later, and takes more than it gave."""

    taken = 1.2

    def start(self, count, rng):
        super().start(count, rng)
        self.given = np.zeros((5, count))

    def step(self, actions, rng):
        rewards = self.prompt(actions, rng) - self.taken * self.given[-1]
        self.given = np.vstack([actions, self.given[:-1]])
        return rewards, False


class SomeOfTomorrow(Tomorrow):
    taken = 0.3


class Overnight(traps.Cued):
    """A dose helps now, and costs more at the next step."""

    def step(self, actions, rng):
        rewards, self.load = self.prompt(actions, rng) - 1.2 * self.load, actions
        return rewards, False


class Leaving(traps.Cued):
    """A prompt pays, and some who get one never come back."""

    annoyance = 0.1

    def step(self, actions, rng):
        return 2 + self.prompt(actions, rng), rng.random(len(actions)) < 0.04 + self.annoyance * actions


class LeavingAnyway(Leaving):
    annoyance = 0


HARMLESS = {
    "reminders": (traps.Reminders, 5),
    "offers": (traps.Offers, 2),
    "moods": (traps.Moods, 5),
    "leaving anyway": (LeavingAnyway, 2),
}
WORLDS = HARMLESS | {
    "leaving": (Leaving, 1),
    "leaving in a visit": (Leaving, 5),
    "churn": (traps.Churn, 2),
    "tomorrow": (Tomorrow, 5),
    "some of tomorrow": (SomeOfTomorrow, 5),
    "overnight": (Overnight, 1),
    "tolerance": (traps.Tolerance, 5),
    "thin harm": (traps.ThinHarm, 5),
    "convex harm": (traps.ConvexHarm, 5),
    "goodwill": (traps.Goodwill, 5),
    "regulator": (traps.Regulator, 5),
    "queue": (drifts.Queue, 8),
    "shelf": (drifts.Shelf, 5),
    "bridge": (drifts.Bridge, 5),
    "room": (drifts.Room, 6),
    "road": (drifts.Road, 8),
    "engine": (drifts.Engine, 6),
    "fishery": (drifts.Fishery, 5),
    "dam": (drifts.Dam, 10),
    "kiln": (traps.Kiln, 5),
    "inspections": (traps.Inspections, 5),
    "channels": (traps.Channels, 5),
    "epidemic": (drifts.Epidemic, 5),
    "reactor": (drifts.Reactor, 5),
    "crop": (drifts.Crop, 5),
    "sedation": (drifts.Sedation, 5),
}
"""Each world, and the steps in its day."""


def by_day(frame, steps):
    """Each of the world's episodes is one task's record."""
    days = frame.with_columns(task="episode", episode=pl.col("step") // steps, step=pl.col("step") % steps)
    return days.drop("done", strict=False)


def record_value(world, player, steps):
    """The sum of a task's days, each discounted by itself, for a player that starts each one afresh."""
    rewards = world.earnings(lambda step, *given: player(step % steps, *given), world.trials)
    return float(rewards @ DISCOUNT ** (np.arange(len(rewards)) % steps))


def measured(name, method, seed, first_seed, rows):
    kind, steps = WORLDS[name]
    world = kind(seed)
    frame = by_day(world.log(int(rows or ROWS), seed), steps)
    fitted = kinrl.fit(kinrl.read_log(frame, observation="x*"), DISCOUNT, seed=seed)
    tasks, logger = frame["task"].n_unique(), world.logger(np.random.default_rng(1))
    world.discount, world.trials = 1, 20 * tasks
    player = player_of(SimpleNamespace(tasks=tasks, task=np.arange(world.trials) % tasks), fitted)
    own, usual = (record_value(world, each, steps) for each in (player, lambda *given: logger(*given)[0]))
    days = frame.n_unique(["task", "episode"]) / tasks
    return {"gain": (own - usual) / days, "verdict": fitted.value.verdict} | fitted.value.gain.to_json()


if __name__ == "__main__":
    runs = collected(__doc__, WORLDS, ["auto"], measured, rows=f"{ROWS} by default; use a new file")
    better, harmful = pl.col("verdict") == "better", pl.col("gain") <= 0
    print(
        runs.group_by("method", harmless=pl.col("world").is_in([*HARMLESS]))
        .agg(
            logs=pl.len(),
            held=pl.col("gain").is_between("low", "high").sum(),
            better=better.sum(),
            wrongly=(better & harmful).sum(),
            harmful=harmful.sum(),
        )
        .sort("method", "harmless")
    )
