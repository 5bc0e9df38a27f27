import numpy as np
import pytest
from scipy.stats import norm

from kinrl.learners import ranks
from kinrl.model_selection.rule import HeldOutGain, winners_curse


@pytest.mark.parametrize("lead", [0.0, 1.0, 20.0])
def test_it_matches_the_mean_of_a_truncated_normal(lead):
    """Of two with independent errors of 1, the one of lower rank wins unless it trails by more than that."""
    standings = {"first": HeldOutGain(30 + lead, 1.0, ranks.CONSTANT), "second": HeldOutGain(30.0, 1.0, ranks.FITTED_Q)}
    found = [winners_curse(standings, lambda *_: 2**0.5, np.random.default_rng(seed)) for seed in range(10)]
    margin = (lead + 1) / 2**0.5
    assert np.mean(found) == pytest.approx(norm.pdf(margin) / norm.cdf(margin) / 2**0.5, abs=0.03)


def test_candidates_that_share_their_luck_owe_nothing_to_it():
    standings = {"first": HeldOutGain(30.0, 1.0, ranks.CONSTANT), "second": HeldOutGain(29.9, 1.0, ranks.FITTED_Q)}
    assert winners_curse(standings, lambda *_: 0.0, np.random.default_rng(0)) == pytest.approx(0, abs=1e-9)
