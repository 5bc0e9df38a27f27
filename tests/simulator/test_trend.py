"""The linear part of a simulator's forecast, and what it costs to be where few rows were."""

import numpy as np
import pytest
from numeric_worlds import World
from trainings import candidate_of, training_on, true_value

from kinrl.simulator.columns import Number
from kinrl.simulator.trend import Trend


class Trolley(World):
    """It is pushed, and should stand at zero. The logger is nearly the best regulator, so it is seldom far away."""

    actions, steps, discount, explore, trials = 7, 80, 0.97, 0.1, 500

    def start(self, count, rng):
        self.state = rng.normal(size=(count, 2))

    def observe(self, rng):
        return self.state + rng.normal(0, 0.05, self.state.shape)

    def step(self, actions, rng):
        push = 0.7 * (actions - 3)
        change = np.column_stack([self.state[:, 1], push])
        self.state = self.state + 0.2 * change + rng.normal(0, 0.07, change.shape)
        return -np.square(self.state).sum(axis=1) - 0.1 * push**2, False

    def rule(self, seen):
        return (3 - seen @ [2.9, 4]).round().clip(0, 6).astype(int)


@pytest.mark.quality
def test_a_policy_keeps_up_with_a_good_regulator_since_its_simulator_does_not_drift_home():
    world = Trolley()
    training = training_on(world, 20_000)
    assert true_value(world, training, candidate_of(training).policies) > 1.08 * world.logger_value()


def test_each_column_is_fitted_where_it_is_known_and_the_reward_not_at_all():
    rng = np.random.default_rng(0)
    parts, law = rng.normal(size=(2, 4000, 3)), rng.normal(size=(6, 4))
    known = np.column_stack([np.ones((4000, 2)), rng.random(4000) < 0.5, np.ones(4000)])
    departures = (1 + np.hstack(parts) @ law + [0, 0.5, 0.3, 0] * rng.normal(size=(4000, 4))) * known
    trend = Trend.of(*parts, departures, known)
    np.testing.assert_allclose(trend.expected(*parts), (1 + np.hstack(parts) @ law) * [0, 1, 1, 1], atol=0.1)
    np.testing.assert_allclose(trend.errors, [1, 0.5, 0.3, 0.1], atol=0.02)


def test_a_tail_costs_by_how_few_rows_it_has_unless_rewards_are_better_there():
    values = np.arange(1000.0)
    number = Number(0, 0.0, 0.0, 0.0, 1e-9, values[[0, -1]], False).with_tails(values, -values, 64)
    rarity = number.rarity(np.array([3, 500, 936, 984, 996, 999.0])).clip(min=0)
    assert rarity == pytest.approx([0, 0, 0, 1 / 4 - 1 / 8, 1 / 2 - 1 / 8, 1 - 1 / 8], abs=1e-6)
