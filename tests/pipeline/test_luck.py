"""Logs in which each episode has its own effects, and the logger stays with those that are good."""

import numpy as np
import pytest
from numeric_worlds import World
from players import player_of

import kinrl
from kinrl.learners.shape import LogShape
from kinrl.models.logger_habits import logger_follows_luck


class Arms(World):
    """It shows whether the last pull won. The logger stays after a win, and goes on to the next arm after a loss."""

    actions, steps, discount, explore, trials = 6, 50, 0.98, 0.3, 1000

    def start(self, count, rng):
        self.odds, self.won, self.last = rng.random((count, self.actions)), np.zeros(count), np.zeros(count, int)

    def observe(self, rng):
        return self.won

    def step(self, actions, rng):
        self.won, self.last = (rng.random(len(actions)) < self.odds[np.arange(len(actions)), actions]) * 1.0, actions
        return self.won, False

    def rule(self, seen):
        return (self.last + (seen[:, 0] == 0)) % self.actions


class Heedless(Arms):
    def rule(self, seen):
        return self.last


class Fixed(Arms):
    def start(self, count, rng):
        super().start(count, rng)
        self.odds[:] = np.linspace(0.2, 0.8, self.actions)


def log_of(world, seed):
    return kinrl.read_log(world.log(6000, seed), observation="x*")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [Arms, Heedless, Fixed])
def test_it_takes_both_luck_and_a_logger_that_follows_it(kind, seed):
    assert LogShape.of(log_of(kind(), seed)).follows_luck == (kind is Arms)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [Arms, Heedless, Fixed])
def test_many_columns_neither_hide_luck_nor_pass_for_it(kind, seed):
    log = log_of(kind(useless=20), seed)
    assert LogShape.of(log).follows_luck == logger_follows_luck(log.episodes, range(21)) == (kind is Arms)


@pytest.mark.parametrize("seed", range(2))
def test_keeping_to_one_arm_is_neither_delivered_nor_called_better(seed):
    world = Arms()
    log = log_of(world, seed)
    assert world.value(player_of(world, kinrl.fit(log, world.discount, seed=seed))) > world.logger_value()
    value = kinrl.evaluate(log, "always=3", discount=world.discount)
    assert value.verdict != "better"
    assert value.policy.low < 0.5 * (world.discount ** np.arange(world.steps)).sum() < value.policy.high
