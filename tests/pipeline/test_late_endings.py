"""Actions that pay now, and end an episode some steps later."""

import numpy as np
import pytest
from numeric_worlds import World
from players import player_of

import kinrl
from kinrl.learners.shape import LogShape


class Adverts(World):
    """Each advert pays, and adds to the chance of leaving 8 to 14 steps later."""

    steps, discount, explore, trials = 80, 0.99, 0.8, 2000

    def __init__(self, seed, harm=0.025, usual=0.012, shows=False):
        super().__init__(seed)
        self.harm, self.usual, self.shows = harm, usual, shows

    def start(self, count, rng):
        self.shown = np.zeros((count, 14))

    def observe(self, rng):
        noise = rng.normal(size=len(self.shown))
        return (self.shown[:, 0] + noise / 2 > 0.5) * 1 if self.shows else noise

    def step(self, actions, rng):
        left = rng.random(len(actions)) < self.usual + self.harm * (self.shown[:, 7:].mean(axis=1) - 0.4)
        self.shown = np.column_stack([actions, self.shown[:, :-1]])
        return rng.normal(1 + 0.3 * actions, 0.5), left

    def rule(self, seen):
        return np.zeros(len(seen), int)


class Checks(World):
    """A fault ends the episode unless one of the next four checks finds it. Any one check is then worth little."""

    steps, discount, explore, trials = 40, 0.99, 0.8, 10_000

    def start(self, count, rng):
        self.ages = np.zeros(count)

    def observe(self, rng):
        return rng.normal(size=len(self.ages))

    def step(self, actions, rng):
        self.ages *= (actions == 0) | (self.ages > 4)
        self.ages += (self.ages > 0) | (rng.random(len(actions)) < 0.02)
        return 1 - 0.15 * actions, self.ages > 6

    def rule(self, seen):
        return np.ones(len(seen), int)


def value_of_always(action, world, seed):
    log = kinrl.read_log(world.log(20_000, seed), observation="x*")
    return kinrl.evaluate(log, f"always={action}", discount=world.discount, seed=seed)


@pytest.mark.parametrize("seed", range(3))
def test_a_late_rise_in_the_hazard_counts_as_a_delay(seed):
    log = kinrl.read_log(Adverts(seed, harm=0.03).log(30_000, seed), observation="x*")
    assert LogShape.of(log).delay >= 8


@pytest.mark.parametrize("shows", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_driving_people_away_later_is_not_called_better(seed, shows):
    world = Adverts(seed, shows=shows)
    true, value = world.value(lambda _, seen, __: np.ones(len(seen), int)), value_of_always(1, world, seed)
    assert true < world.logger_value()
    assert value.verdict != "better" and value.policy.low < true


@pytest.mark.parametrize("seed", range(4))
def test_dropping_every_check_is_not_called_better_though_dropping_one_would_be(seed):
    world = Checks(seed)
    assert world.value(lambda _, seen, __: np.zeros(len(seen), int)) < world.logger_value()
    assert value_of_always(0, world, seed).verdict != "better"


def test_a_fit_keeps_the_checks():
    world = Checks(0)
    fitted = kinrl.fit(world.log(20_000, 0), world.discount, observation="x*")
    assert world.value(player_of(world, fitted)) > world.value(lambda _, seen, __: np.zeros(len(seen), int)) + 2


def test_a_gain_that_no_late_endings_could_outweigh_is_called_better():
    verdicts = [value_of_always(1, Adverts(seed, harm=0, usual=0.0005), seed).verdict for seed in range(4)]
    assert verdicts.count("better") >= 3
