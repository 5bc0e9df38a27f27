"""A logger that corrects a drift never shows where it leads, so a model makes neglect look cheap."""

import numpy as np
import pytest
from numeric_worlds import World
from players import player_of

import kinrl
from kinrl.simulator.columns import amounts_in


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
        return np.where(seen[:, 0] > 1, 2, 1)


class Machine(World):
    """After Smallwood and Sondik (1973): make, inspect or replace, while two hidden parts fail."""

    actions, steps, discount, explore, trials = 3, 40, 0.95, 0.3, 4000

    def start(self, count, rng):
        self.failed, self.report = np.zeros((2, count), int)

    def observe(self, rng):
        return self.report

    def step(self, actions, rng):
        good = rng.random(len(actions)) < 0.5**self.failed
        self.report = (actions == 1) * (1 + good)
        self.failed = (actions != 2) * (self.failed + rng.binomial(2 - self.failed, 0.1))
        return np.where(actions == 2, -1, good - 0.25 * actions), False

    def rule(self, seen):
        return 2 * (seen[:, 0] == 1)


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


def shortfalls(world, seeds):
    """How far below the logger each log's policy is, as a share of the logger's cost; and the verdicts."""
    logger = world.logger_value()
    fits = [kinrl.fit(world.log(3000, seed), world.discount, observation="x*", seed=seed) for seed in seeds]
    earned = np.array([world.value(player_of(world, each)) for each in fits])
    return (logger - earned) / abs(logger), np.array([each.value.verdict for each in fits])


def test_letting_a_queue_grow_is_seldom_delivered_and_never_called_better():
    lost, verdicts = shortfalls(Queue(), range(6))
    assert np.median(lost) < 0.02 and "better" not in verdicts[lost > 0.02]


def test_an_action_is_not_credited_with_the_states_in_which_the_logger_chose_it():
    assert shortfalls(Shelf(), range(3))[0].max() < 0.05


def test_the_interval_for_never_replacing_a_machine_holds_its_value():
    world = Machine()
    gain = world.value(lambda _, seen, __: np.zeros(len(seen), int)) - world.logger_value()
    found = [kinrl.evaluate(world.log(3000, seed), "always=0", discount=0.95, observation="x*") for seed in range(8)]
    assert sum(each.gain.low <= gain for each in found) >= 7


@pytest.mark.parametrize("seed", range(3))
def test_a_stock_that_each_order_adds_to_is_an_amount(seed):
    log = kinrl.read_log(Shelf().log(3000, seed), observation="x*")
    assert len(log.codebook.columns[0].labels) <= 20 and [*amounts_in(log.episodes, log.codebook)] == [0]


class Habit(Queue):
    def rule(self, seen):
        return np.ones(len(seen), int)

    def observe(self, rng):
        return rng.normal(self.waiting, 0.2)


def test_a_logger_that_mostly_keeps_to_one_action_has_that_offered():
    fitted = kinrl.fit(Habit().log(2000, 0), Habit.discount, observation="x*")
    assert "cloned" in [each["name"] for each in fitted.summary["selection"]["contenders"]]
