"""Runs that stay where the logger only passed through."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from trap_worlds import Kiln

import kinrl
from kinrl.learners import shape
from kinrl.simulator.columns import Columns
from kinrl.simulator.ranges import outside_ranges


def cooling(rate, seed):
    rng, steps = np.random.default_rng(seed), np.tile(np.arange(64), 200)
    frame = pl.DataFrame(
        {
            "episode": np.arange(len(steps)) // 64,
            "observation": 10 * (1 - rate) ** steps + rng.normal(size=len(steps)),
            "action": rng.integers(2, size=len(steps)),
            "reward": rng.normal(size=len(steps)),
        }
    )
    return kinrl.read_log(frame, propensity=0.5).episodes


@pytest.mark.parametrize("seed", range(3))
def test_a_reading_that_is_usual_at_the_start_is_outside_later(seed):
    logged, again, staying = cooling(0.2, seed), cooling(0.2, seed + 10), cooling(0, seed + 20)
    simulator = SimpleNamespace(columns=Columns.of(logged, [0], {}), support=None)
    assert outside_ranges(simulator, logged, again)[0].mean() == pytest.approx(0.02, abs=0.01)
    outside = outside_ranges(simulator, logged, staying)
    assert outside[:, staying.steps == 0].mean() < 0.1 and outside[:, staying.steps >= 7].all()
    ahead = outside_ranges(simulator, logged, cooling(0.9, seed + 30))[:, staying.steps == 2].mean(axis=1)
    assert ahead[0] > 0.5 and ahead[1] < 0.05
    simulator.support = SimpleNamespace(columns=(0,), is_certain=True)
    assert not outside_ranges(simulator, logged, staying).any()


def test_all_of_a_large_gain_is_in_doubt_where_a_policy_keeps_to_readings_that_only_the_start_had(monkeypatch):
    monkeypatch.setattr(shape, "LEAST_SIMULATED_ROWS", 1000)
    world = Kiln()
    log = kinrl.read_log(world.log(8000, 0), observation="x*")
    value = kinrl.evaluate(log, "always=1", discount=world.discount)
    assert world.value(lambda step, seen, last: np.ones(len(seen), int)) < world.logger_value()
    assert value.gain.estimate > 10 and value.gain.low < -5


@pytest.mark.parametrize(("reward", "anywhere"), [(-1.0, False), (1.0, True)])
def test_where_steps_cost_an_episode_ends_only_near_where_logged_ones_did(reward, anywhere):
    rng = np.random.default_rng(0)
    climbs = [np.linspace(0, rng.uniform(9, 10), rng.integers(10, 30)) for _ in range(100)]
    frames = [
        pl.DataFrame({"episode": place, "observation": each, "action": rng.integers(2, size=len(each))})
        for place, each in enumerate(climbs)
    ]
    frame = pl.concat(frames).with_columns(reward=reward, done=pl.col("episode").is_last_distinct())
    columns = Columns.of(kinrl.read_log(frame).episodes, [0], {})
    assert columns.may_end(np.array([[9.5], [10.5], [3.0], [20.0]])).tolist() == [True, True, anywhere, anywhere]
