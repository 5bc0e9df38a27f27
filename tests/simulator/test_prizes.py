"""A prize that is paid as an episode ends."""

import numpy as np
import polars as pl
import pytest
from numeric_worlds import World
from players import player_of
from trainings import training_on

import kinrl
from kinrl.learners import shape
from kinrl.learners.simulated import simulator_of
from kinrl.simulator.columns import Columns
from kinrl.simulator.runs import Runs
from kinrl.simulator.world import Starts


class Crossing(World):
    """A boat must cross a river to a quay. The logger often lands below it, and never above."""

    actions, tasks, steps, discount, explore, trials = 5, 5, 40, 0.99, 0.4, 500

    def start(self, count, rng):
        self.across, self.height, self.heading = np.zeros(count), rng.uniform(6, 14, count), np.zeros(count)

    def observe(self, rng):
        return np.column_stack([self.across, self.height, self.heading])

    def step(self, actions, rng):
        self.heading = self.heading + 0.4 * (0.6 * (actions - 2) - self.heading)
        self.across = self.across + np.cos(self.heading)
        current = (0.4 + 0.03 * self.task) * (self.across / 5 - (self.across / 10) ** 2)
        self.height = self.height + np.sin(self.heading) - rng.normal(current, 0.1)
        landed, off = self.across >= 20, abs(self.height - 11)
        return landed * np.where(off < 2, 10 - 5 * off, -10), landed

    def rule(self, seen):
        return 2 + (seen[:, 1] < 9)


def test_no_policy_is_chosen_for_a_prize_that_only_a_simulator_pays(monkeypatch):
    monkeypatch.setattr(shape, "LEAST_SIMULATED_ROWS", 3000)
    world = Crossing()
    fitted = kinrl.fit(world.log(20_000, 1), world.discount, observation="x*", seed=1)
    assert world.value(player_of(world, fitted)) > world.logger_value()
    assert fitted.value.policy.low < world.value(player_of(world, fitted))


def test_a_tail_where_episodes_end_early_is_no_better_for_its_rewards():
    rng = np.random.default_rng(0)
    episodes = np.repeat(np.arange(300), 20)
    heat = rng.uniform(size=len(episodes))
    last = np.arange(len(episodes)) % 20 == 19
    heat[last] += episodes[last] % 2
    columns = {
        "episode": episodes,
        "observation": heat,
        "action": rng.integers(2, size=len(heat)),
        "reward": rng.normal(1 + heat),
    }

    def highest(done):
        log = kinrl.read_log(pl.DataFrame(columns | {"done": done}), propensity=0.5)
        return Columns.of(log.episodes, [0], {}).numbers[1].highest

    assert not len(highest(np.zeros(len(heat), bool)))
    assert highest(heat > 1)[0] == heat.max()


class Hurry(Crossing):
    def step(self, actions, rng):
        return -np.ones(len(actions)), super().step(actions, rng)[1]


def test_guesses_cost_something_though_every_step_earns_the_same():
    rows = training_on(Hurry(), 3000).rows
    runs = Runs(simulator_of(rows), Starts.of(rows.episodes, 50, rng := np.random.default_rng(0)), rng, cautious=True)
    outcomes = [runs.step(np.full(50, 4)) for _ in range(10)]
    assert (outcomes[-1].rewards == -1).all() and outcomes[-1].cautious.mean() < -1.03


@pytest.mark.parametrize("seed", range(2))
def test_a_run_that_leaves_the_log_is_paid_no_prize_until_it_ends(seed):
    simulator = simulator_of(training_on(Crossing(), 4000, seed).rows)
    reward, rng = simulator.columns.numbers[0], np.random.default_rng(seed)
    far = 5 * rng.normal(size=(200, simulator.whitener.shape[1])).astype(np.float32)
    going_on, _, ending = simulator.forecast(far, rng.integers(5, size=200), np.zeros(200, int)).means.T
    np.testing.assert_allclose(reward.level + reward.scale * going_on, 0, atol=1e-5)
    assert np.ptp(reward.scale * ending) > 5
