"""Episodes that close with a settlement, and gains that are only a debt."""

from dataclasses import replace

import numpy as np
import pytest
from numeric_worlds import World
from players import player_of

import kinrl
from kinrl.logs.horizons import without_horizon_endings
from kinrl.models.deadlines import with_deadline


class Backlog(World):
    """Work that is put off is paid for at the end, so every policy earns the same."""

    actions, steps, discount, explore = 3, 30, 1.0, 0.3

    def __init__(self, ends=lambda count, rng: 30):
        super().__init__()
        self.ends = ends

    def start(self, count, rng):
        self.waiting, self.left = rng.uniform(0, 5, count), self.ends(count, rng)

    def observe(self, rng):
        return rng.normal(self.waiting)

    def step(self, actions, rng):
        waiting = self.waiting + rng.exponential(1, len(actions))
        done = np.minimum(waiting, 1.2 * actions)
        self.waiting, self.left = waiting - done, self.left - 1
        return -done - (self.left == 0) * self.waiting, self.left == 0

    def rule(self, seen):
        return 1 + (seen[:, 0] > 3)


class Exam(World):
    """Only the last day's score counts. Cramming lifts it for a few days, and tires the pupil for good."""

    actions, steps, discount, explore = 3, 20, 1.0, 0.5

    def start(self, count, rng):
        self.fresh, self.tired, self.left = np.zeros(count), np.zeros(count), self.steps

    def observe(self, rng):
        return rng.normal(self.fresh - self.tired, 0.3)

    def step(self, actions, rng):
        self.fresh, self.tired = rng.normal(self.fresh / 2 + actions, 0.3), self.tired + 0.12 * actions
        self.left -= 1
        return (self.left == 0) * (self.fresh - self.tired), False

    def rule(self, seen):
        return np.zeros(len(seen), int)


class Walk(World):
    """It pays on reaching a goal, which the logger does at about the same step each time."""

    steps, explore = 40, 0.05

    def start(self, count, rng):
        self.place = np.zeros(count)

    def observe(self, rng):
        return self.place

    def step(self, actions, rng):
        self.place = self.place + actions
        return 10.0 * (self.place == 15), self.place == 15

    def rule(self, seen):
        return np.ones(len(seen), int)


ENDS = {
    "at one step": lambda count, rng: 30,
    "by a plan of each episode's own": lambda count, rng: rng.integers(18, 31, count),
    "by chance": lambda count, rng: rng.geometric(0.1, count).clip(max=30),
}


def episodes_of(world, seed, rows=3000):
    return without_horizon_endings(kinrl.read_log(world.log(rows, seed), observation="x*").episodes)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ends", ENDS)
def test_work_put_off_is_no_gain(ends, seed):
    gain = kinrl.evaluate(Backlog(ENDS[ends]).log(6000, seed), "always=0", discount=1, observation="x*").gain
    assert gain.low < 0 < gain.high


def test_a_simulator_does_not_forgive_a_debt(monkeypatch):
    monkeypatch.setattr("kinrl.learners.shape.LEAST_SIMULATED_ROWS", 3000)
    value = kinrl.evaluate(Backlog().log(6000, 0), "always=0", discount=1, observation="x*")
    assert "simulator" in value.others and value.gain.low < 0 < value.gain.high


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("tasks", [1, 300])
def test_a_policy_times_its_effort_by_the_deadline(tasks, seed):
    world = Exam()
    world.tasks = tasks
    fitted = kinrl.fit(world.log(6000, seed), observation="x*", seed=seed)
    best = world.value(lambda step, seen, last: np.full(len(seen), 2 * (step >= 16)))
    assert world.value(player_of(world, fitted)) > 0.8 * best and fitted.value.verdict == "better"


@pytest.mark.parametrize("seed", range(3))
def test_the_chance_of_closing_is_each_steps_hazard(seed):
    assert with_deadline(episodes_of(Exam(), seed)).timing.closing.tolist() == [0] * 19 + [1]
    planned = with_deadline(episodes_of(Backlog(ENDS["by a plan of each episode's own"]), seed, 30_000))
    assert planned.timing.closing[24:] == pytest.approx(1 / np.arange(6, 0, -1), abs=0.08)
    assert not planned.timing.closing[:17].any()


@pytest.mark.parametrize("seed", range(3))
def test_a_goal_is_no_deadline(seed):
    episodes = episodes_of(Walk(), seed)
    found = with_deadline(episodes)
    assert found.timing.closing is None and (found.ended == episodes.ended).all()


@pytest.mark.parametrize("noise", ["normal", "lognormal", "standard_cauchy"])
def test_rewards_that_are_alike_at_every_step_have_no_settlement(noise):
    episodes, rng = episodes_of(Exam(), 0), np.random.default_rng(0)
    found = [with_deadline(replace(episodes, rewards=getattr(rng, noise)(size=episodes.rows))) for _ in range(100)]
    assert sum(each.timing.settles for each in found) <= 2
