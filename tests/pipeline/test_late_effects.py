"""Effects that come long after the features have forgotten their action."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numeric_worlds import World
from players import player_of

import kinrl
from kinrl.learners.shape import LogShape
from kinrl.models.returns import weighted_ahead


class Offers(World):
    """An offer brings a sale forward, and the steps at `lags` then lack it."""

    tasks, steps, discount, explore, trials = 10, 100, 0.99, 0.5, 300

    def __init__(self, lags, harm):
        super().__init__()
        self.lags, self.harm = np.array(lags), harm

    def start(self, count, rng):
        self.offers = np.zeros((count, self.lags.max()))

    def observe(self, rng):
        self.interest = rng.normal(size=len(self.offers))
        return self.interest

    def step(self, actions, rng):
        lost = self.harm * self.offers[:, self.lags - 1].mean(axis=1)
        self.offers = np.column_stack([actions, self.offers[:, :-1]])
        return rng.normal(actions * (1 + self.interest / 2) - lost), False

    def rule(self, seen):
        return np.zeros(len(seen), int)


class Moods(Offers):
    """An offer also moves the customer's mood, which is seen as one of three labels."""

    def start(self, count, rng):
        super().start(count, rng)
        self.mood = rng.integers(3, size=count)

    def observe(self, rng):
        self.interest = self.mood - 1
        return self.mood

    def step(self, actions, rng):
        outcome, drawn = super().step(actions, rng), rng.integers(3, size=len(actions))
        self.mood = np.where(rng.random(len(actions)) < 0.5, (self.mood + 1 + actions) % 3, drawn)
        return outcome


class Orders(Offers):
    """An offer opens an order, which pays three steps later. Only whether one is open is seen."""

    def start(self, count, rng):
        self.age = np.zeros(count, int)

    def observe(self, rng):
        return self.age > 0

    def step(self, actions, rng):
        rewards = rng.normal(4.0 * (self.age == 3))
        self.age = np.where(self.age > 0, (self.age + 1) % 4, actions)
        return rewards, False


def delays(world, rows):
    return [LogShape.of(kinrl.read_log(world.log(rows, seed), observation="x*")).delay for seed in range(5)]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("lags", [[14], range(2, 27)])
def test_a_sale_brought_forward_is_no_gain(lags, seed):
    world = Offers(lags, 2)
    log = world.log(5000, seed)
    fitted = kinrl.fit(log, world.discount, observation="x*", seed=seed)
    assert world.value(player_of(world, fitted)) > world.logger_value()
    assert kinrl.evaluate(log, "always=1", discount=world.discount, observation="x*").verdict != "better"


@pytest.mark.parametrize("seed", range(2))
def test_a_model_of_steered_labels_does_not_hide_a_late_loss(seed):
    world = Moods([14], 2)
    log, logged = world.log(5000, seed), world.logger_value()
    assert world.value(player_of(world, kinrl.fit(log, world.discount, observation="x*", seed=seed))) > logged
    loss = world.value(lambda step, seen, last: np.ones(len(seen), int)) - logged
    gain = kinrl.evaluate(log, "always=1", discount=world.discount, observation="x*").gain
    assert gain.low < loss < gain.high and gain.estimate < 0


@pytest.mark.parametrize("seed", range(2))
def test_a_delay_that_a_hidden_state_explains_costs_no_certainty(seed):
    world = Orders([1], 0)
    log = kinrl.read_log(world.log(5000, seed), observation="x*")
    value = kinrl.evaluate(log, "always=1", discount=world.discount)
    assert LogShape.of(log).delay > 1
    assert value.verdict == "better" and "first_order" not in value.others


@pytest.mark.parametrize("lag", [1, 7, 30])
def test_the_delay_is_found(lag):
    assert lag <= np.median(delays(Offers([lag], 1), 4000)) < 2 * lag


@pytest.mark.parametrize("tasks", [1, 10])
def test_effects_that_come_at_once_have_no_delay(tasks):
    world = Offers([1], 0)
    world.tasks = tasks
    assert np.median(delays(world, 4000)) == 0


def test_later_rewards_are_nothing_after_an_ending_and_unknown_after_a_cut():
    rows = {"episode": [0, 0, 1, 1], "observation": "a", "action": [0, 1, 0, 1], "reward": [0.0, 4, 2, 6]}
    episodes = kinrl.read_log(pl.DataFrame(rows | {"propensity": 0.5})).episodes
    ended, cut = (replace(episodes, ended=np.full(2, each)) for each in (True, False))
    assert weighted_ahead(ended, np.array([0, 1])) == pytest.approx([1, -3, 3, -3])
    assert weighted_ahead(cut, np.array([0, 1])) == pytest.approx([2, 0, 6, 0])
