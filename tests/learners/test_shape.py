import numpy as np
import polars as pl
import pytest
from calibration_worlds import Learning, Slots
from numeric_worlds import Wear

import kinrl
from kinrl.learners import shape
from kinrl.learners.shape import LogShape


@pytest.mark.parametrize(("roles", "amounts"), [({}, True), ({"categorical": "observation"}, False)])
def test_many_whole_numbers_are_amounts_unless_they_are_said_to_be_labels(roles, amounts):
    rng = np.random.default_rng(0)
    columns = {"observation": rng.integers(22, size=3000), "action": rng.integers(2, size=3000), "reward": 1.0}
    log = kinrl.read_log(pl.DataFrame(columns), independent=True, **roles)
    assert not log.episodes.numbers
    assert LogShape.of(log).amounts == amounts


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("world", "simulated"), [(Slots, False), (Learning, False), (Wear, True)])
def test_no_simulator_judges_where_the_logger_heeded_past_rewards(world, simulated, seed, monkeypatch):
    monkeypatch.setattr(shape, "LEAST_SIMULATED_ROWS", 3000)
    log = kinrl.read_log(world(seed).log(4000, seed), observation="x*")
    assert shape.LogShape.of(log).simulator_judges == simulated
