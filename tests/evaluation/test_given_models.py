import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import kinrl

ROLES = {"observation": "x", "independent": True}


def wave(features):
    return np.sin(60 * features[:, :1])


def rippled(seed, rows=2000):
    """Treating adds 0.5. A ripple too fine for kinrl's own models sways both the reward and the logger."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-9, 9, rows)
    chance = 1 / (1 + np.exp(-1.5 * np.sin(60 * x)))
    treated = rng.random(rows) < chance
    reward = rng.normal(0.5 * treated + 3 * np.sin(60 * x), 0.3)
    return pl.DataFrame({"x": x, "action": treated * 1, "reward": reward})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name, model", [("reward_model", LinearRegression()), ("logger_model", LogisticRegression())])
def test_either_model_that_knows_the_confounder_removes_its_bias(name, model, seed):
    frame, own = rippled(seed), make_pipeline(FunctionTransformer(wave), model)
    truth = 0.5 * (1 - frame["action"].mean())
    assert kinrl.evaluate(frame, "always=1", **ROLES).gain.estimate > truth + 0.5
    assert kinrl.evaluate(frame, "always=1", **ROLES, **{name: own}).gain.estimate == pytest.approx(truth, abs=0.2)
    assert not hasattr(model, "coef_")


def test_a_fit_uses_them_in_an_update_too_and_can_be_saved(tmp_path):
    own = make_pipeline(FunctionTransformer(wave), LinearRegression())
    fitted = kinrl.fit(rippled(0), reward_model=own, **ROLES).update(rippled(1), replace=True)
    assert fitted.value.gain.estimate == pytest.approx(0.25, abs=0.1)
    fitted.save(tmp_path)
    assert kinrl.load(tmp_path).summary == fitted.summary


def test_an_unsuitable_model_is_refused():
    with pytest.raises(kinrl.InputError, match=r"logger_model.*predict_proba"):
        kinrl.fit(rippled(0), logger_model=LinearRegression(), **ROLES)
    weighted = rippled(0, 300).with_columns(cases=1 + pl.col("x").abs())
    with pytest.raises(kinrl.InputError, match="takes no sample_weight"):
        kinrl.evaluate(weighted, "always=1", weight="cases", reward_model=KNeighborsRegressor(), **ROLES)
