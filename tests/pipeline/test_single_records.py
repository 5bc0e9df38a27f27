"""People who differ, with one short record each. A mean over that record would tell the models its future."""

import numpy as np
import pytest
from players import player_of
from trap_worlds import Cued

import kinrl


class BroughtForward(Cued):
    """An offer draws on the sale of two steps later, and takes more than it gave."""

    tasks, steps, discount, trials = 800, 7, 0.95, 16_000

    def draw(self, rng):
        self.levels = rng.normal(0, 2, self.tasks)

    def start(self, count, rng):
        self.load, self.given = np.zeros(count), np.zeros((2, count))

    def step(self, actions, rng):
        rewards = self.levels[self.task] + self.prompt(actions, rng) - 1.6 * self.given[-1]
        self.given = np.vstack([actions, self.given[:-1]])
        return rewards, False


class Converting(Cued):
    tasks, steps, discount, explore = 1500, 6, 0.95, 1.0

    def step(self, actions, rng):
        bought = rng.random(len(actions)) < 0.1 + 0.08 * actions
        return bought, bought


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("dropped", [[], ["propensity"]])
def test_a_late_loss_is_not_taken_for_a_person_s_level(dropped, seed):
    world = BroughtForward(seed)
    weights = world.discount ** np.arange(world.steps)
    gain = 0.7 * (0.8 * weights.sum() - 1.6 * weights[2:].sum())
    value = kinrl.evaluate(world.log(5600, seed).drop(dropped), "always=1", discount=world.discount, observation="x*")
    assert value.gain.low < gain < value.gain.high
    assert value.verdict != "better"


@pytest.mark.parametrize("seed", range(2))
def test_the_interval_holds_for_a_policy_that_was_learnt_there(seed):
    world = BroughtForward(seed)
    fitted = kinrl.fit(world.log(5600, seed), world.discount, observation="x*", seed=seed)
    gain = world.value(player_of(world, fitted)) - world.logger_value()
    assert fitted.value.gain.low < gain < fitted.value.gain.high


def test_a_value_is_the_same_whether_leads_are_named_as_tasks_or_as_episodes():
    gaps = []
    for seed in range(4):
        frame = Converting().log(6000, seed)
        own, plain = (kinrl.evaluate(each, "always=1", discount=0.95) for each in (frame, frame.drop("task")))
        gaps.append(own.gain.estimate - plain.gain.estimate)
    assert abs(np.mean(gaps)) < 0.015
