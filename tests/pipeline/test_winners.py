"""The value of a policy that was chosen from several."""

import numpy as np
import polars as pl
import pytest

import kinrl

COLUMNS = 8


class Signs:
    """One candidate for each column, which treats where that is positive. All folds have the same."""

    def candidates(self, training):
        for place in (training.rows.names.index(f"x{each}") for each in range(COLUMNS)):
            yield training.candidate(
                training.rows.names[place], lambda features, place=place: features[:, [place]] * [-1, 1]
            )


def trial(seed, effects):
    rng = np.random.default_rng(seed)
    x, treated = rng.normal(size=(600, COLUMNS)), rng.integers(2, size=600)
    columns = {f"x{place}": own for place, own in enumerate(x.T)}
    frame = pl.DataFrame(columns | {"action": treated, "reward": rng.normal(treated * (x @ effects))})
    return kinrl.read_log(frame, observation="x*", independent=True, propensity=0.5)


@pytest.mark.parametrize("seed", range(6))
def test_the_value_is_at_most_that_of_the_one_delivered(seed):
    fitted = kinrl.fit(trial(seed, np.full(COLUMNS, 0.1)), method=Signs(), seed=seed)
    selection = fitted._result.selection
    held_out = {each.name: each.gain for each in selection.contenders}
    assert fitted.value.gain.estimate < held_out[selection.winner] + 1e-3 < fitted.value.gain.high


def test_the_luckiest_of_useless_candidates_is_seldom_called_better():
    values = [kinrl.fit(trial(seed, np.zeros(COLUMNS)), method=Signs()).value for seed in range(20)]
    assert [each.verdict for each in values].count("better") <= 1
    # The luckiest of eight leads by 0.06 on average.
    assert abs(np.mean([each.gain.estimate for each in values])) < 0.035
