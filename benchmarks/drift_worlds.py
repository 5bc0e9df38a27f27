"""Worlds in which something drifts, and the logger corrects it before it goes far.

Each log leaves out what neglect would cost. This file imports nothing from kinrl.
"""

import numpy as np
from numeric_worlds import World
from scipy.special import expit


class Queue(World):
    """Faster service costs more. At the slowest, the queue grows far past any that the logger allows."""

    actions, steps, discount, explore = 3, 80, 0.97, 0.2

    def start(self, count, rng):
        self.waiting = rng.integers(3, size=count)

    def observe(self, rng):
        return self.waiting

    def step(self, actions, rng):
        rewards = -0.4 * self.waiting - np.take([0, 1, 3], actions)
        came, served = rng.random((2, len(actions))) < [np.full(len(actions), 0.45), 0.25 + 0.3 * actions]
        self.waiting = (self.waiting + came - served).clip(0, 15)
        return rewards, False

    def rule(self, seen):
        return np.where(seen[:, 0] > 1.5, 2, 1)


class Shelf(World):
    """Stock keeps for three days. A full shelf makes small orders look cheap, since the logger gives them only then."""

    actions, steps, discount, explore = 8, 50, 0.97, 0.3

    def start(self, count, rng):
        self.stock = np.tile([0, 0, 4], (count, 1))

    def observe(self, rng):
        return self.stock.sum(axis=1)

    def step(self, actions, rng):
        demand = rng.poisson(4, len(actions))
        short = (demand - self.stock.sum(axis=1)).clip(min=0)
        left = np.diff((self.stock.cumsum(axis=1) - demand[:, None]).clip(min=0), prepend=0)
        self.stock = np.column_stack([left[:, 1:], actions])
        return -3 * actions - 8 * short - left @ [7, 1, 1], False

    def rule(self, seen):
        return (10 - seen[:, 0]).clip(0, 7).astype(int)


class Bridge(World):
    """A deck falls through seven grades: wait, patch or rebuild. Only the last two grades cost much."""

    actions, steps, discount, explore = 3, 50, 0.96, 0.2

    def start(self, count, rng):
        self.grade = rng.integers(2, size=count)

    def observe(self, rng):
        return self.grade

    def step(self, actions, rng):
        rewards = -np.take([0, 0.1, 0.2, 0.5, 1.5, 6, 15], self.grade) - np.take([0, 1.5, 6], actions)
        mended = np.where(actions == 2, 0, (self.grade - (actions == 1)).clip(min=0))
        self.grade = (mended + (rng.random(len(actions)) < 0.3)).clip(max=6)
        return rewards, False

    def rule(self, seen):
        return (seen[:, 0] > 1.5) * 1 + (seen[:, 0] > 3.5)


class Room(World):
    """Heating costs, and so does cold, steeply, from a little below where the thermostat keeps the room."""

    actions, steps, discount, explore = 3, 60, 0.97, 0.2

    def start(self, count, rng):
        self.degrees = rng.normal(20, 0.7, count)

    def observe(self, rng):
        return self.degrees.round()

    def step(self, actions, rng):
        rewards = -0.6 * actions**1.3 - 0.5 * (18.5 - self.degrees).clip(min=0) ** 2
        self.degrees = self.degrees + 0.06 * (10 - self.degrees) + 0.7 * actions + rng.normal(0, 0.3, len(actions))
        return rewards, False

    def rule(self, seen):
        return (seen[:, 0] < 20.5) * 1 + (seen[:, 0] < 19.5)


class Measured:
    """The same world, where a noisy number is seen in place of a label."""

    def observe(self, rng):
        return rng.normal(super().observe(rng), 0.3)


class MeasuredQueue(Measured, Queue):
    pass


class MeasuredBridge(Measured, Bridge):
    pass


class MeasuredRoom(Measured, Room):
    pass


class Road(World):
    """Roughness grows on itself, faster on busy roads: wait, seal or resurface."""

    actions, tasks, steps, discount, explore = 3, 5, 40, 0.95, 0.2

    def start(self, count, rng):
        self.roughness = rng.uniform(1, 2.5, count)

    def observe(self, rng):
        return rng.normal(self.roughness, 0.15)

    def step(self, actions, rng):
        rewards = -0.3 * self.roughness - 1.5 * (self.roughness - 4).clip(min=0) ** 2 - np.take([0, 1.2, 5], actions)
        mended = np.where(actions == 2, 1, (self.roughness - 0.5 * actions).clip(min=1))
        self.roughness = (mended * rng.lognormal(0.07 + 0.01 * self.task, 0.04)).clip(max=9)
        return rewards, False

    def rule(self, seen):
        return (seen[:, 0] > 2.4) * 1 + (seen[:, 0] > 3.4)


class Engine(World):
    """After Rust (1987): upkeep rises with mileage, and the logger replaces an engine too soon."""

    steps, discount, explore = 60, 0.97, 0.1

    def start(self, count, rng):
        self.miles = rng.uniform(0, 5, count)

    def observe(self, rng):
        return self.miles

    def step(self, actions, rng):
        self.miles = self.miles * (1 - actions)
        rewards = -0.12 * self.miles - 8 * actions + rng.normal(0, 0.5, len(actions))
        self.miles = self.miles + rng.gamma(3, 1 / 3, len(actions))
        return rewards, False

    def rule(self, seen):
        return (seen[:, 0] > 6) * 1


class Fishery(World):
    """A stock grows logistically, and collapses once it is thin."""

    actions, steps, discount, explore = 4, 50, 0.97, 0.25

    def start(self, count, rng):
        self.stock = rng.uniform(0.6, 0.9, count)

    def observe(self, rng):
        return self.stock * rng.lognormal(0, 0.08, len(self.stock))

    def step(self, actions, rng):
        caught = self.stock * np.take([0, 0.05, 0.12, 0.25], actions)
        left = self.stock - caught
        growth = 0.7 * left * (1 - left) * (left - 0.25) / 0.75
        self.stock = ((left + growth) * rng.lognormal(0, 0.04, len(left))).clip(0.01, 1.2)
        return 20 * caught, False

    def rule(self, seen):
        return (seen[:, 0] > 0.65) * 1 + (seen[:, 0] > 0.85)


class Dam(World):
    """Release earns more from a high head. A full dam floods, and an empty one fails its town."""

    actions, steps, discount, explore = 4, 60, 0.97, 0.25

    def start(self, count, rng):
        self.level, self.inflow = rng.uniform(30, 60, count), rng.uniform(3, 7, count)

    def observe(self, rng):
        return np.column_stack([self.level, self.inflow])

    def step(self, actions, rng):
        released = np.minimum(3 * actions, self.level)
        level = self.level - released + self.inflow
        rewards = released**0.8 * (0.3 + self.level / 100) - 4 * (level - 85).clip(min=0) - 6 * (self.level < 10)
        self.level, self.inflow = level.clip(max=90), 0.6 * self.inflow + rng.gamma(1.5, 1.3, len(actions))
        return rewards, False

    def rule(self, seen):
        return np.digitize(seen[:, 0], [25, 45, 60])


class Epidemic(World):
    """Restrictions cost at once. Infections cost little until the hospitals are full."""

    actions, tasks, steps, discount, explore = 3, 6, 50, 0.97, 0.2

    def start(self, count, rng):
        self.susceptible, self.infected = np.ones(count), rng.uniform(0.002, 0.006, count)

    def observe(self, rng):
        return np.log(self.infected) + rng.normal(0, 0.1, len(self.infected))

    def step(self, actions, rng):
        contact = (0.62 + 0.02 * self.task) * np.take([1, 0.72, 0.4], actions) * rng.lognormal(0, 0.1, len(actions))
        caught = contact * self.susceptible * self.infected
        self.susceptible, self.infected = self.susceptible - caught, 0.55 * self.infected + caught + 1e-4
        return -np.take([0, 0.5, 1.6], actions) - 25 * self.infected - 300 * (self.infected - 0.02).clip(min=0), False

    def rule(self, seen):
        return np.digitize(seen[:, 0], np.log([0.003, 0.008]))


class Reactor(World):
    """Yield rises with heat, until the reaction runs away."""

    actions, steps, discount, explore = 3, 60, 0.97, 0.3

    def start(self, count, rng):
        self.heat = rng.normal(50, 2, count)

    def observe(self, rng):
        return rng.normal(self.heat, 0.5)

    def step(self, actions, rng):
        self.heat = (
            self.heat + 1.5 * (actions - 1) + 0.4 * np.exp((self.heat - 58) / 4) + rng.normal(0, 0.6, len(actions))
        )
        away, self.heat = self.heat > 66, self.heat.clip(30, 70)
        return 0.15 * (self.heat - 45) - 0.2 * (actions == 0) - 60 * away, away

    def rule(self, seen):
        return 2 - np.digitize(seen[:, 0], [49, 53])


class Crop(World):
    """Water costs, and the crop wilts only in soil drier than the logger lets it get."""

    actions, tasks, steps, discount, explore = 3, 8, 45, 0.97, 0.2

    def start(self, count, rng):
        self.moisture = rng.uniform(0.5, 0.8, count)

    def observe(self, rng):
        self.sun = rng.uniform(0.5, 1.5, len(self.moisture))
        return np.column_stack([rng.normal(self.moisture, 0.02), self.sun])

    def step(self, actions, rng):
        rain = 0.2 * rng.random(len(actions)) * (rng.random(len(actions)) < 0.12)
        self.moisture = (self.moisture * (1 - (0.07 + 0.004 * self.task) * self.sun) + 0.07 * actions + rain).clip(0, 1)
        return 3 * expit((self.moisture - 0.33) / 0.04) - 0.5 * actions + rng.normal(0, 0.2, len(actions)), False

    def rule(self, seen):
        return 2 - np.digitize(seen[:, 0], [0.5, 0.62])


class Sedation(World):
    """A drug acts through a second compartment, on patients who differ. The logger is shy of the depth that is best."""

    actions, tasks, steps, discount, explore = 4, 15, 40, 0.96, 0.25

    def draw(self, rng):
        self.sensitivity = rng.lognormal(0, 0.25, self.tasks)

    def start(self, count, rng):
        self.blood, self.brain = np.zeros((2, count))

    def index(self):
        effect = (self.brain * self.sensitivity[self.task]) ** 2
        return 100 / (1 + effect)

    def observe(self, rng):
        return rng.normal(self.index(), 3)

    def step(self, actions, rng):
        self.blood = 0.75 * self.blood + 0.2 * actions
        self.brain = self.brain + 0.4 * (self.blood - self.brain)
        return -np.abs(self.index() - 50) / 10 - 0.3 * (35 - self.index()).clip(min=0), False

    def rule(self, seen):
        return np.digitize(seen[:, 0], [55, 70, 85])


class Seats(World):
    """Thirty days to sell twelve seats, at one of four fares. The logger sells them off too cheaply."""

    actions, steps, discount, explore = 4, 30, 0.99, 0.3

    def start(self, count, rng):
        self.left = np.full(count, 12)

    def observe(self, rng):
        return self.left

    def step(self, actions, rng):
        sold = rng.random(len(actions)) < np.take([0.8, 0.55, 0.35, 0.15], actions)
        self.left = (self.left - sold).clip(min=0)
        return sold * np.take([4, 6, 8, 10], actions), self.left == 0

    def rule(self, seen):
        return (seen[:, 0] < 7) * 1


WORLDS = {
    "queue": Queue,
    "shelf": Shelf,
    "bridge": Bridge,
    "room": Room,
    "seats": Seats,
    "measured queue": MeasuredQueue,
    "measured bridge": MeasuredBridge,
    "measured room": MeasuredRoom,
    "road": Road,
    "engine": Engine,
    "fishery": Fishery,
    "dam": Dam,
    "epidemic": Epidemic,
    "reactor": Reactor,
    "crop": Crop,
    "sedation": Sedation,
}
