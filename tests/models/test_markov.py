from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from state_worlds import WORLDS

import kinrl
from kinrl.learners.hidden_state.table import table_policy
from kinrl.models.markov import is_deterministic, is_markov


def episodes_of(name, seed, rows):
    return kinrl.read_log(WORLDS[name](seed).log(rows, seed), observation="x*").episodes


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("name", "markov"), [("garnet", True), ("worn garnet", False), ("typed garnet", False)])
def test_a_hidden_cost_or_type_shows_that_the_observation_is_not_the_state(name, markov, seed):
    assert is_markov(episodes_of(name, seed, 15_000)) == markov


@pytest.mark.parametrize(("name", "settled"), [("maze", True), ("taxi", True), ("lake", False), ("garnet", False)])
def test_only_a_world_without_chance_is_deterministic(name, settled):
    assert is_deterministic(episodes_of(name, 0, 8000)) == settled


def test_single_decisions_are_neither():
    frame = pl.DataFrame({"observation": ["a", "b"] * 1500, "action": [0, 0, 1] * 1000, "reward": 1.0})
    episodes = kinrl.read_log(frame, independent=True, propensity=0.5).episodes
    assert not is_markov(episodes) and not is_deterministic(episodes)


def test_an_ending_by_chance_is_noise_but_one_at_the_horizon_is_not():
    episodes = episodes_of("maze", 0, 8000)
    assert is_deterministic(replace(episodes, ended=episodes.ended & (episodes.lengths < episodes.longest)))
    assert not is_deterministic(replace(episodes, ended=episodes.ended & (np.arange(len(episodes)) % 2 == 0)))


def test_a_table_does_not_count_on_a_move_whose_sequel_was_never_logged():
    steps = [("low", "stay", 1.0)] * 20 + [("low", "climb", 1.0), ("high", "fall", 1.0), ("low", "climb", 1.0)]
    frame = pl.DataFrame([*steps, ("high", "climb", 2.0)], ["observation", "action", "reward"], orient="row")
    dire = pl.DataFrame({"observation": ["pit"] * 9, "action": "stay", "reward": -5.0}).with_columns(episode=2)
    log = kinrl.read_log(pl.concat([frame.with_columns(episode=1), dire]), propensity=0.3)
    policy = table_policy(log.episodes, 0.9)
    high = np.array([[log.codebook.columns[0].encode("high")]])
    assert log.codebook.actions[policy.probabilities(policy.begin(high)).argmax()] == "fall"
