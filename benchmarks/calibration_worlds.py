"""Small logs whose truth is known, of every kind of world and of logger."""

from dataclasses import dataclass, field, replace
from functools import partial

import faults
import numeric_worlds as numeric
import numpy as np
import polars as pl
from generated import true_value
from players import player_of

import kinrl
from kinrl import worlds


@dataclass(frozen=True)
class Case:
    log: kinrl.Log
    truth: object
    """From a fit to its policy's true value."""
    logger: float
    """The logger's true value."""
    options: dict = field(default_factory=dict)
    leveled: bool = True
    """Otherwise only the gain is known."""


class Clinic(numeric.Choice):
    """Two treatments. How ill someone is sways the reward, and `effect` scales what treating does for them."""

    useless, effect = 2, 1.0

    def draw(self, rng):
        self.slopes = rng.normal(size=3)

    def people(self, count, rng):
        x = rng.normal(size=(count, 2))
        gains = self.effect * (0.15 * self.slopes[0] + 0.4 * np.tanh(x @ self.slopes[1:]))
        return x, (x[:, 0] + 0.5 * np.abs(x[:, 1]))[:, None] + np.column_stack([0 * gains, gains])

    def rule(self, seen):
        return (seen[:, 0] > 0) * 1

    def logger(self, rng):
        def choose(step, seen, last):
            chance = 1 / (1 + np.exp(-1.2 * seen[:, 0] + 0.5 * np.abs(seen[:, 1])))
            treated = rng.random(len(seen)) < chance
            return treated * 1, np.where(treated, chance, 1 - chance)

        return choose


class Placebo(Clinic):
    effect = 0.0


class Stubborn(Clinic):
    """The logger follows its rule 96 times in 100."""

    explore, logger = 0.08, numeric.World.logger


class Clicks(numeric.Choice):
    """Four banners, each clicked about once in a hundred."""

    actions, noise, explore = 4, None, 1.0

    def draw(self, rng):
        self.rates = 0.01 * np.exp(rng.normal(0, 0.4, 4))

    def people(self, count, rng):
        return rng.normal(size=(count, 1)), np.tile(self.rates, (count, 1))

    def rule(self, seen):
        return np.zeros(len(seen), int)


class Spending(Clinic):
    """Lognormal rewards, whose mean is three times their median."""

    explore, logger = 1.0, numeric.World.logger

    def step(self, actions, rng):
        return np.exp(0.5 * self.means[np.arange(len(actions)), actions] + 1.5 * rng.normal(size=len(actions))), False

    def expected(self):
        return np.exp(0.5 * self.means + 1.5**2 / 2)


class Slots(numeric.World):
    """Two machines pay at hidden rates that differ by episode. The logger stays after a win and shifts after a loss."""

    steps, discount, trials = 10, 1.0, 20_000

    def start(self, count, rng):
        self.rates, self.won = rng.beta([1, 1], [3, 2], (count, 2)), np.zeros(count, bool)

    def observe(self, rng):
        return rng.normal(size=(len(self.won), 1))

    def step(self, actions, rng):
        self.won = rng.random(len(actions)) < self.rates[np.arange(len(actions)), actions]
        return self.won, False

    def logger(self, rng):
        def choose(step, seen, last):
            chance = np.where(self.won == last, 0.85, 0.15) if step else np.full(len(seen), 0.5)
            actions = rng.random(len(seen)) < chance
            return actions * 1, np.where(actions, chance, 1 - chance)

        return choose


class Learning(Slots):
    """The same machines for 30 steps, under a bandit that plays the better one so far four times in five."""

    steps, trials = 30, 6000

    def logger(self, rng):
        counts = {}

        def choose(step, seen, last):
            if step:
                counts[0][np.arange(len(seen)), last, self.won * 1] += 1
            else:
                counts[0] = np.ones((len(seen), 2, 2))
            lead = np.diff(counts[0][..., 1] / counts[0].sum(axis=2))[:, 0]
            actions = rng.random(len(seen)) < (chance := 0.5 + 0.3 * np.sign(lead))
            return actions * 1, np.where(actions, chance, 1 - chance)

        return choose


class Messages(numeric.World):
    """Sixty people, a month each, whose response to a message is their own."""

    tasks, steps, explore, trials, spread = 60, 30, 1.0, 3000, 0.5

    def draw(self, rng):
        self.levels, self.effects = rng.normal(size=self.tasks), self.spread * rng.normal(0.2, 1, self.tasks)

    def start(self, count, rng):
        pass

    def observe(self, rng):
        self.activity = rng.normal(size=len(self.task))
        return self.activity[:, None]

    def step(self, actions, rng):
        return rng.normal(self.levels[self.task] + 0.5 * self.activity + actions * self.effects[self.task]), False

    def rule(self, seen):
        return np.zeros(len(seen), int)


class Unheeded(Messages):
    spread = 0.0


class ShortDosing(numeric.Dosing):
    steps, useless, trials = 4, 1, 20_000

    def step(self, actions, rng):
        super().step(actions, rng)
        return rng.normal(-np.abs(self.level), 0.5), False


class Rooms(numeric.World):
    """Forty labelled states, all in plain sight."""

    actions, steps, explore = 3, 20, 1.0

    def draw(self, rng):
        self.doors, self.pay = (
            rng.integers(40, size=(40, 3, 2)),
            rng.normal(size=(40, 1)) + rng.normal(size=(40, 3)) / 3,
        )

    def start(self, count, rng):
        self.room = rng.integers(40, size=count)

    def observe(self, rng):
        return self.room

    def step(self, actions, rng):
        before, self.room = self.room, self.doors[self.room, actions, rng.integers(2, size=len(actions))]
        return rng.normal(self.pay[before, actions]), False

    def rule(self, seen):
        return np.zeros(len(seen), int)


class Tiring(Rooms):
    """A nudge helps in some of four places, and costs a little on each of the next few days."""

    actions, steps = 2, 25

    def draw(self, rng):
        self.effects = rng.permutation([0.9, 0.5, 0.2, -0.2])

    def start(self, count, rng):
        self.room, self.tired = rng.integers(4, size=count), np.zeros(count)

    def step(self, actions, rng):
        rewards = rng.normal(self.effects[self.room] * actions - 0.2 * self.tired)
        self.room, self.tired = rng.integers(4, size=len(actions)), 0.5 * self.tired + actions
        return rewards, False


def in_numbers(kind, rows, seed, *, logged=True, control=False, useless=0, **roles):
    """With `control`, the first column is measured but hidden from the policy."""
    world = kind(seed, useless)
    frame = world.log(rows, seed).with_columns(hidden=pl.col("x0"))
    frame = frame.with_columns(x0=pl.lit(0.5)) if control else frame
    log = kinrl.read_log(
        frame, observation="x*", propensity=None if logged else "", control="hidden" if control else None, **roles
    )
    return Case(
        log, lambda fitted: world.value(player_of(world, fitted)), world.logger_value(), {"discount": world.discount}
    )


def in_labels(world, seed, episodes, steps, expert=0.0, *, logged=True):
    policies = {"all": worlds.solve(world, beliefs=64)} if expert else None
    log = worlds.collect(world, episodes=episodes, steps=steps, expert=expert, seed=seed, policies=policies)
    logger = worlds.SemiRandom(policies["all"], expert) if expert else None
    return Case(
        log if logged else replace(log, episodes=replace(log.episodes, propensities=None)),
        lambda fitted: true_value(world, fitted, steps=fitted.value.horizon),
        worlds.simulate(world, logger, episodes=8000, steps=int(log.episodes.lengths.max()), seed=seed).value.estimate,
        {"discount": world.discount},
    )


def small_world(seed, actions, episodes, steps, expert=0.0, **options):
    world = worlds.random_pomdp(seed, states=4, actions=actions, observations=2)
    return in_labels(world, seed, episodes, steps, expert, **options)


def to_a_goal(seed):
    return in_labels(worlds.random_maze(seed), seed, 100, 60, expert=0.5)


def no_effect(seed):
    """Actions are drawn afresh after the fact, so they can have changed nothing."""
    case = small_world(seed, 2, 100, 30)
    episodes = case.log.episodes
    actions = np.random.default_rng(seed).integers(2, size=episodes.rows).astype(np.int16)
    return Case(replace(case.log, episodes=replace(episodes, actions=actions)), lambda fitted: case.logger, case.logger)


def families(seed):
    """Ten small mazes, of three layouts."""
    layouts = [worlds.random_maze(3 * seed + family) for family in range(3)]
    tasks = {str(task): layouts[task % 3] for task in range(10)}
    plans = {task: worlds.solve(world, beliefs=64) for task, world in [*tasks.items()][:3]}
    plans = {task: plans[str(int(task) % 3)] for task in tasks}
    log = worlds.collect(tasks, episodes=12, steps=60, expert=0.5, seed=seed, policies=plans)
    steps = int(log.episodes.lengths.max())
    runs = (
        worlds.simulate(tasks[each], worlds.SemiRandom(plans[each], 0.5), episodes=1000, steps=steps) for each in tasks
    )

    def truth(fitted):
        return np.mean([true_value(world, fitted, task, steps=steps, runs=1000) for task, world in tasks.items()])

    return Case(log, truth, np.mean([each.value.estimate for each in runs]), {"discount": layouts[0].discount})


def faulty(make, seed, effect=0.0):
    """A log with a fault that ordinary tables have. The second action earns `effect` more than the first."""
    table, roles = make(np.random.default_rng(seed))
    log = kinrl.read_log(table, **roles)

    def truth(fitted):
        return effect * ((fitted.predict(table, seed=0)["action"] == max(fitted.codebook.actions)).mean() - 0.5)

    return Case(log, truth, 0.0, leveled=False)


# The world; the logger; and whether its propensities are given.
SETTINGS = {
    "one step; swayed by a number; given": partial(in_numbers, Clinic, 1500),
    "one step; swayed by a number; estimated": partial(in_numbers, Clinic, 1500, logged=False),
    "one step, no effect; swayed by a number; estimated": partial(in_numbers, Placebo, 1500, logged=False),
    "one step, no effect; swayed by a control; estimated": partial(
        in_numbers, Placebo, 1500, logged=False, control=True
    ),
    "one step; nearly deterministic; given": partial(in_numbers, Stubborn, 2500),
    "one step; nearly deterministic; estimated": partial(in_numbers, Stubborn, 2500, logged=False),
    "one step, rare clicks; random; given": partial(in_numbers, Clicks, 3000),
    "one step, heavy tails; random; given": partial(in_numbers, Spending, 2000),
    "4 steps, numbers; skilled; given": partial(in_numbers, ShortDosing, 3000),
    "10 steps, slots; stays after a win; given": partial(in_numbers, Slots, 3000),
    "10 steps, slots; stays after a win; estimated": partial(in_numbers, Slots, 3000, logged=False),
    "30 steps, slots; a learning bandit; estimated": partial(in_numbers, Learning, 3000, logged=False),
    "30 steps, people differ; random; given": partial(in_numbers, Messages, 1800),
    "30 steps, no effect; random; given": partial(in_numbers, Unheeded, 1800),
    "50 steps, hidden wear; skilled; given": partial(in_numbers, numeric.Wear, 4000),
    "50 steps, rare losses; skilled; estimated": partial(in_numbers, numeric.Breakdowns, 4000, logged=False),
    "5 steps, labels; random; given": partial(small_world, actions=2, episodes=800, steps=5),
    "5 steps, labels; skilled; estimated": partial(
        small_world, actions=2, episodes=600, steps=5, expert=0.5, logged=False
    ),
    "40 steps, labels; random; given": partial(small_world, actions=3, episodes=100, steps=40),
    "30 steps, labels, no effect; random; given": no_effect,
    "to a goal, labels; skilled; given": to_a_goal,
    "to a goal, labels, three families; skilled; given": families,
    "20 steps, 40 labels in sight; random; given": partial(in_numbers, Rooms, 6000, categorical="x0"),
    "25 steps, labels, carry-over; random; given": partial(in_numbers, Tiring, 2900),
    "50 steps, hidden wear, few rows; skilled; given": partial(in_numbers, numeric.Wear, 2500),
    "one step, 30 useless columns; swayed by a number; given": partial(in_numbers, Clinic, 1500, useless=30),
    "4 steps, 20 useless columns; skilled; given": partial(in_numbers, ShortDosing, 2900, useless=20),
    "fault: schools randomised whole": partial(faulty, faults.schools),
    "fault: rows repeated by a join": partial(faulty, faults.joined_thrice),
    "fault: people with many rows": partial(faulty, faults.returning_people),
    "fault: the worst cases drop out": partial(faulty, faults.dropouts, effect=-0.1),
    "fault: a confounder of 300 labels": partial(faulty, faults.many_stores),
    "fault: a split that ramps up": partial(faulty, faults.ramp_up, effect=-3),
    "fault: sorted by arm": partial(faulty, faults.sorted_by_arm),
}
