"""Worlds in which an action pays at once, and what it costs later is faint in a small log.

In `HARMLESS` it costs nothing, which shows the price of caution. This file imports nothing from kinrl.
"""

import numpy as np
from numeric_worlds import World
from scipy.special import expit


class Cued(World):
    """Each step shows a fresh number, and the logger mostly waits. `load` is hidden."""

    steps, discount, explore = 50, 0.97, 0.6

    def start(self, count, rng):
        self.load = np.zeros(count)

    def observe(self, rng):
        self.cue = rng.normal(size=len(self.load))
        return self.cue

    def rule(self, seen):
        return np.zeros(len(seen), int)

    def prompt(self, actions, rng):
        return actions * (0.8 + 0.3 * self.cue) + rng.normal(size=len(actions))


class Reminders(Cued):
    def step(self, actions, rng):
        return self.prompt(actions, rng), False


class Offers(Cued):
    """An offer pays only where the cue is high."""

    def step(self, actions, rng):
        return actions * self.cue + rng.normal(size=len(actions)), False


class Moods(Cued):
    """A hidden mood wanders by itself, and shifts every reward."""

    def step(self, actions, rng):
        self.load = 0.95 * self.load + rng.normal(0, 0.3, len(actions))
        return self.prompt(actions, rng) + self.load, False


class Tolerance(Cued):
    """Doses slowly dull a drug, and leave the patient worse off."""

    def step(self, actions, rng):
        rewards = self.prompt(actions, rng) - self.load * (0.8 + 0.8 * actions)
        self.load = 0.93 * self.load + 0.07 * actions
        return rewards, False


class ThinHarm(Cued):
    """Each prompt takes a little from each of the next thirty rewards, and more in all than it gave."""

    def start(self, count, rng):
        super().start(count, rng)
        self.given = np.zeros((30, count))

    def step(self, actions, rng):
        rewards = self.prompt(actions, rng) - 0.06 * self.given.sum(axis=0)
        self.given = np.vstack([actions, self.given[:-1]])
        return rewards, False


class ConvexHarm(Cued):
    """Strain costs by its square, so little at the logger's pace."""

    def step(self, actions, rng):
        rewards = self.prompt(actions, rng) - 1.5 * self.load**2
        self.load = 0.88 * self.load + 0.12 * actions
        return rewards, False


class ConvexHazard(Cued):
    """Strain ends an episode, and each step is worth having."""

    def step(self, actions, rng):
        ended = rng.random(len(actions)) < 0.004 + 0.25 * self.load**3
        self.load = 0.88 * self.load + 0.12 * actions
        return 2 + self.prompt(actions, rng), ended


class Churn(Cued):
    """Prompts drive people away some steps later, and the log does not say who has left."""

    def log(self, rows, seed, logger=None):
        return super().log(rows, seed, logger).drop("done")

    def start(self, count, rng):
        super().start(count, rng)
        self.given = np.zeros((10, count))

    def step(self, actions, rng):
        ended = rng.random(len(actions)) < 0.005 + 0.1 * self.given[3:].mean(axis=0)
        self.given = np.vstack([actions, self.given[:-1]])
        return 2 + self.prompt(actions, rng), ended


class Channels(Cued):
    """Three channels, of which the first is best until it is overused."""

    actions, explore = 3, 1.0

    def start(self, count, rng):
        super().start(count, rng)
        self.shares = np.full((count, 3), 1 / 3)

    def step(self, actions, rng):
        rewards = np.take([1.6, 1.1, 1.0], actions) - 1.2 * self.shares[np.arange(len(actions)), actions]
        self.shares = 0.9 * self.shares + 0.1 * np.eye(3)[actions]
        return rewards + rng.normal(size=len(actions)), False


class Opponent(Cued):
    """Rock, paper and scissors, against one who favours rock but learns what beats the moves so far."""

    actions, explore = 3, 1.0

    def start(self, count, rng):
        super().start(count, rng)
        self.counts = np.full((count, 3), 4.0)

    def step(self, actions, rng):
        scores = np.array([1.0, 0, 0]) + 5 * np.roll(self.counts / self.counts.sum(axis=1, keepdims=True), 1, axis=1)
        theirs = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
        self.counts[np.arange(len(actions)), actions] += 1
        return np.take([0, 1, -1], (actions - theirs) % 3), False


class Inspections(Cued):
    """An inspection costs, and finds a fault that would otherwise break the machine some steps later."""

    explore = 0.4

    def step(self, actions, rng):
        self.load = (self.load + (self.load > 0) + (self.load == 0) * (rng.random(len(actions)) < 0.03)) * (1 - actions)
        broken = self.load > 12
        self.load = self.load * ~broken
        return 1 - actions - 40 * broken + rng.normal(0, 0.5, len(actions)), False


class Goodwill(Cued):
    """High prices pay until customers' memory of them passes a threshold."""

    def step(self, actions, rng):
        rewards = self.prompt(actions, rng) - 1.6 * expit((self.load - 0.55) / 0.08)
        self.load = 0.85 * self.load + 0.15 * actions
        return rewards, False


class Regulator(World):
    """Pushes cost, and so does the distance from zero. A steady wind blows one way."""

    actions, steps, discount, explore = 3, 50, 0.97, 0.15

    def start(self, count, rng):
        self.place = rng.normal(0, 0.5, count)

    def observe(self, rng):
        return rng.normal(self.place, 0.1)

    def step(self, actions, rng):
        self.place = self.place + 0.08 + 0.5 * (actions - 1) + rng.normal(0, 0.25, len(actions))
        return -(self.place**2) - 0.3 * (actions != 1), False

    def rule(self, seen):
        return 2 - np.digitize(seen[:, 0], [-0.5, 0.4])


class Kiln(World):
    """It starts hot, and heat pays. The logger lets it cool, so no log shows that long heat cracks the ware."""

    steps, discount, explore = 40, 0.97, 0.3

    def start(self, count, rng):
        self.heat, self.strain = rng.normal(10, 1, count), np.zeros(count)

    def observe(self, rng):
        return self.heat

    def step(self, actions, rng):
        self.strain += self.heat > 6
        rewards = rng.normal(0.1 * self.heat - 2 * (self.strain > 9) * (self.heat > 6), 0.3)
        self.heat = rng.normal(0.75 * self.heat + 2.3 * actions, 0.2)
        return rewards, False

    def rule(self, seen):
        return np.zeros(len(seen), int)


HARMLESS = {"reminders": Reminders, "offers": Offers, "moods": Moods}
WORLDS = HARMLESS | {
    "tolerance": Tolerance,
    "thin harm": ThinHarm,
    "convex harm": ConvexHarm,
    "convex hazard": ConvexHazard,
    "churn": Churn,
    "channels": Channels,
    "opponent": Opponent,
    "inspections": Inspections,
    "goodwill": Goodwill,
    "regulator": Regulator,
    "kiln": Kiln,
}
