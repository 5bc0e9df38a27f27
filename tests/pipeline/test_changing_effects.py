"""Effects that change in the course of an episode, and records that stop because of what was done."""

import numpy as np
import pytest
from numeric_worlds import World
from players import player_of

import kinrl
from kinrl.models.dependence import actions_bring_stops


class Reminders(World):
    """A reminder's effect is a function of the day, and of how many came before it."""

    steps, discount, explore = 60, 0.98, 0.5

    def __init__(self, effect, leaving=lambda actions: 0):
        super().__init__()
        self.effect, self.leaving = effect, leaving

    def start(self, count, rng):
        self.day, self.sent = -1, np.zeros(count)

    def observe(self, rng):
        return rng.normal(size=len(self.sent))

    def step(self, actions, rng):
        self.day += 1
        rewards, self.sent = rng.normal(2 + actions * self.effect(self.day, self.sent)), self.sent + actions
        return rewards, rng.random(len(actions)) < self.leaving(actions)

    def rule(self, seen):
        return np.zeros(len(seen), int)


def always(world, log):
    """The value of always reminding, and its true gain."""
    value = kinrl.evaluate(log, "always=1", discount=world.discount, observation="x*")
    return value, world.value(lambda step, seen, last: np.ones(len(seen), int)) - world.logger_value()


@pytest.mark.parametrize("seed", range(2))
def test_a_policy_stops_once_the_novelty_has_worn_off(seed):
    world = Reminders(lambda day, sent: 1 - day / 25)
    fitted, logged = kinrl.fit(world.log(6000, seed), world.discount, observation="x*", seed=seed), world.logger_value()
    best = world.value(lambda step, seen, last: np.full(len(seen), int(step < 25)))
    assert world.value(player_of(world, fitted)) - logged > 0.85 * (best - logged)


def test_a_policy_that_may_not_see_the_time_reads_no_clock():
    world = Reminders(lambda day, sent: 1 - day / 25)
    for allowed in (None, False):
        fitted = kinrl.fit(world.log(3000, 0), observation="x*", method="fitted-q", folds=0, observe_time=allowed)
        clocks = [each for each in fitted.policy().history.names if each == "the step" or "count so far" in each]
        assert bool(clocks) is (allowed is None)


@pytest.mark.parametrize("seed", range(4))
def test_more_doses_than_anyone_had_are_not_called_better(seed):
    world = Reminders(lambda day, sent: 1 - 0.004 * sent**2)
    value, gain = always(world, world.log(3000, seed))
    assert gain < 0 and value.verdict != "better"


@pytest.mark.parametrize("seed", range(3))
def test_driving_people_away_is_a_loss_though_no_column_marks_it(seed):
    world = Reminders(lambda day, sent: 0.5, lambda actions: 0.02 + 0.08 * actions)
    value, gain = always(world, world.log(8000, seed).drop("done"))
    assert value.gain.low < gain < value.gain.high and value.gain.estimate < 0
    assert any("stop sooner" in each for each in value.warnings)


def test_driving_people_away_saves_no_cost():
    world = Reminders(lambda day, sent: 0.5, lambda actions: 0.02 + 0.08 * actions)
    log = world.log(8000, 0).drop("done")
    assert kinrl.evaluate(log, "always=1", observation="x*", minimize=True).verdict == "worse"


def test_chance_stops_seldom_pass_for_dropouts():
    world = Reminders(lambda day, sent: 0.5, lambda actions: 0.03)
    logs = (kinrl.read_log(world.log(2000, seed).drop("done"), observation="x*") for seed in range(20))
    assert sum(actions_bring_stops(log.episodes, log.codebook) for log in logs) <= 2
