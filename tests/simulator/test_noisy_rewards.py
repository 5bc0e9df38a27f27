"""Rewards whose noise dwarfs what any policy can change."""

import numpy as np
import pytest
from numeric_worlds import World
from trainings import candidate_of, training_on, true_value

from kinrl.simulator.fitting import _ceiling


class Appetite(World):
    """Treats pay a little more now, and spoil the appetite on which all later rewards depend."""

    steps, discount, explore = 40, 0.99, 0.5

    def start(self, count, rng):
        self.appetite = rng.uniform(-1, 1, count)

    def observe(self, rng):
        return self.appetite + rng.normal(0, 0.3, len(self.appetite))

    def step(self, actions, rng):
        self.appetite = 0.9 * self.appetite + 0.2 * (1 - 2 * actions)
        return self.appetite + 0.4 * actions + rng.normal(0, 3, len(actions)), False

    def rule(self, seen):
        return np.ones(len(seen), int)


@pytest.mark.quality
def test_noise_does_not_pin_the_policy_to_the_logger():
    world = Appetite()
    trainings = [training_on(world, 8000, seed) for seed in range(3)]
    earned = [true_value(world, each, candidate_of(each).policies) for each in trainings]
    logger, best = world.logger_value(), world.value(lambda step, seen, last: np.zeros(len(seen), int))
    assert np.mean(earned) > logger + 0.5 * (best - logger)


@pytest.mark.parametrize(("noise", "share"), [(0, 0), (1, 0.009), (2, 0.036), (100, 0.1)])
def test_the_noisier_the_rewards_the_more_rows_must_share_the_ceiling(noise, share):
    expected = np.linspace(-1, 1, 1000)
    rewards = expected + noise * expected.std() * (-1) ** np.arange(1000)
    assert (expected > _ceiling(expected, rewards)).mean() == pytest.approx(share, abs=0.0011)
