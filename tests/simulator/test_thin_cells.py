"""What a simulated gain may be out by, where few logged rows made its moves."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import kinrl
from kinrl.simulator.thin_cells import luck_of, thin_error

ONE_LEAF = SimpleNamespace(
    behaviour_policy=SimpleNamespace(values=[None]), factors=[None] * 3, cells_of=lambda episodes: episodes.moves
)


def episodes_with(rare, steps=4, rows=400):
    frame = pl.DataFrame({"episode": np.arange(rows) // steps, "action": 1 * (np.arange(rows) < rare), "reward": 0.5})
    return kinrl.read_log(frame, propensity=0.5).episodes


@pytest.mark.parametrize(("rare", "error"), [(8, 2 * (0.75 - 0.02) / 3), (24, 2 * (0.75 - 0.06) / 5), (40, 0)])
def test_it_is_the_error_of_a_mean_of_so_few_rows_at_each_extra_visit(rare, error):
    assert thin_error(ONE_LEAF, episodes_with(rare), episodes_with(300), np.ones(4)) == pytest.approx(error)


def test_the_logger_s_own_visits_cost_nothing():
    assert thin_error(ONE_LEAF, episodes_with(8), episodes_with(8), np.ones(4)) == pytest.approx(0, abs=1e-12)


def test_luck_leaves_out_what_the_starts_explain():
    returns = np.random.default_rng(0).normal(np.repeat([0, 10, 20], 1000), 2)
    assert luck_of(returns) == pytest.approx(2, rel=0.05)
