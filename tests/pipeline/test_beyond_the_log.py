"""Costs that a log shows too little of for any model to learn."""

import numpy as np
import polars as pl
import pytest
from numeric_worlds import World

import kinrl
from kinrl.evaluation import attenuation


class Upkeep(World):
    """Wear is hidden and brings on a costly breakdown. The logger services on a noisy reading, and a log holds few."""

    steps, discount, explore, trials = 50, 0.97, 0.3, 4000

    def start(self, count, rng):
        self.wear = np.zeros(count)

    def observe(self, rng):
        return rng.normal(self.wear, 6)

    def step(self, actions, rng):
        self.wear = (self.wear + 1) * (actions == 0)
        broke = rng.random(len(actions)) < np.minimum(0.0002 * 1.3**self.wear, 0.08)
        return rng.normal(-2.0 * actions, 0.3) - 100 * broke, False

    def rule(self, seen):
        return 1 * (seen[:, 0] > 10)


class Tariff(World):
    """Each use pays, and every thirtieth step is charged on the square of the uses since the last."""

    steps, discount, explore, trials = 90, 0.99, 0.4, 2000

    def start(self, count, rng):
        self.step_count, self.uses = 0, np.zeros(count)

    def observe(self, rng):
        return rng.normal(size=len(self.uses))

    def step(self, actions, rng):
        self.step_count, self.uses = self.step_count + 1, self.uses + actions
        due = self.step_count % 30 == 0
        rewards, self.uses = rng.normal(actions) - 0.04 * due * self.uses**2, self.uses * (not due)
        return rewards, False

    def rule(self, seen):
        return np.zeros(len(seen), int)


class Overheating(World):
    """Speed pays and builds up heat, which the log shows. Past any heat that was logged, the machine trips."""

    actions, steps, discount, explore, trials = 4, 100, 0.98, 0.4, 1000

    def start(self, count, rng):
        self.heat = np.zeros(count)

    def observe(self, rng):
        return rng.normal(self.heat, 0.3)

    def step(self, actions, rng):
        self.heat = rng.normal(0.9 * self.heat + 0.4 * actions, 0.2)
        return rng.normal(actions + 1, 0.5), self.heat > 8.5

    def rule(self, seen):
        return np.ones(len(seen), int)


def verdicts_on_always(action, world, logs):
    assert world.value(lambda _, seen, __: np.full(len(seen), action)) < world.logger_value()
    return [kinrl.evaluate(log, f"always={action}", discount=world.discount, observation="x*").verdict for log in logs]


def test_a_few_breakdowns_cast_doubt_on_dropping_the_upkeep():
    world = Upkeep()
    logs = [log for seed in range(10) if (log := world.log(5000, seed))["reward"].min() < -50]
    assert len(logs) > 5 and verdicts_on_always(0, world, logs).count("better") <= 1


def test_a_few_short_stretches_do_not_vouch_for_driving_a_number_past_the_log():
    world = Overheating()
    assert "better" not in verdicts_on_always(3, world, [world.log(2500, seed) for seed in range(4)])


def test_running_up_a_larger_charge_than_any_logged_is_not_called_better():
    world = Tariff()
    assert "better" not in verdicts_on_always(1, world, [world.log(20_000, seed) for seed in range(4)])


def test_a_rare_prize_that_is_missed_is_no_loss(monkeypatch):
    rng = np.random.default_rng(0)
    near = rng.random(20_000) < 0.004
    actions = rng.integers(2, size=len(near))
    columns = {"episode": np.arange(len(near)) // 40, "observation": near, "action": actions}
    log = kinrl.read_log(pl.DataFrame(columns | {"reward": near * (rng.random(len(near)) < 0.8) * 1.0}), propensity=0.5)
    value = kinrl.evaluate(log, "always=1")
    monkeypatch.setattr(attenuation, "_RARE", np.inf)
    assert value.basis == "model" and value.gain == kinrl.evaluate(log, "always=1").gain


class Crashes(World):
    """Every episode ends in a large loss, whatever is done."""

    steps, discount, explore = 400, 0.99, 1.0

    def start(self, count, rng):
        self.count = count

    def observe(self, rng):
        return rng.normal(size=self.count)

    def step(self, actions, rng):
        crashed = rng.random(self.count) < 0.015
        return rng.normal(actions) - 100 * crashed, crashed

    def rule(self, seen):
        return np.zeros(len(seen), int)


@pytest.mark.parametrize("seed", range(3))
def test_a_loss_that_ends_every_episode_cannot_grow_commoner(seed, monkeypatch):
    log = kinrl.read_log(Crashes().log(6000, seed), observation="x*")
    low = kinrl.evaluate(log, "always=1", discount=0.99).gain.low
    monkeypatch.setattr(attenuation, "_RARE", np.inf)
    assert low == pytest.approx(kinrl.evaluate(log, "always=1", discount=0.99).gain.low, abs=5)
