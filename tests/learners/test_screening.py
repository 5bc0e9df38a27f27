import numpy as np
import polars as pl
import pytest

import kinrl
from kinrl.learners.shape import LogShape
from kinrl.learners.transitions import FeatureRows
from kinrl.settings import Settings


@pytest.mark.parametrize("seed", range(3))
def test_a_column_that_matters_only_later_is_kept_among_many_of_noise(seed):
    rng, rows = np.random.default_rng(seed), 4000
    cards = rng.integers(4, size=rows)
    actions = np.where(rng.random(rows) < 0.5, cards, rng.integers(4, size=rows))
    table = {f"x{place}": rng.normal(size=rows) for place in range(40)} | {"x card": cards, "action": actions}
    table |= {"episode": np.arange(rows) // 40, "reward": (actions == np.roll(cards, 4)) * 1.0}
    table["propensity"] = 0.125 + 0.5 * (actions == cards)
    log = kinrl.read_log(pl.DataFrame(table), observation="x*")
    kept = FeatureRows(log, Settings(), LogShape.of(log), rng).history.features
    assert log.codebook.places["x card"] in {each.input for each in kept}
