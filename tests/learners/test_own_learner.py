import numpy as np
import polars as pl
import pytest

import kinrl


class Linear:
    """Least squares for each action."""

    def __init__(self, name="linear", sign=1):
        self.name, self.sign = name, sign

    def candidates(self, training):
        rows = training.rows
        design = np.column_stack([np.ones(len(rows.features)), rows.features])
        weights = np.column_stack(
            [np.linalg.lstsq(design[rows.actions == each], rows.rewards[rows.actions == each])[0] for each in range(2)]
        )
        yield training.candidate(self.name, lambda features: self.sign * (weights[0] + features @ weights[1:]))


class Silent:
    def candidates(self, training):
        return []


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    (x, y, noise), treated = rng.normal(size=(3, 600)), rng.integers(2, size=600)
    frame = pl.DataFrame({"x": x, "y": y, "action": treated, "reward": treated * (x - y) + 0.3 * noise})
    return kinrl.read_log(frame, observation=["x", "y"], propensity=0.5, independent=True)


def actions(fitted, **options):
    return [fitted.agent().act(seen, **options) for seen in ({"x": 1.5, "y": -1}, {"x": -1.5, "y": 1})]


def test_as_the_method_it_is_cross_fitted_valued_and_delivered(log):
    fitted = kinrl.fit(log, method=Linear())
    assert (fitted.summary["tasks"]["all"]["method"], fitted.value.verdict) == ("linear", "better")
    assert fitted.value.policy.low < 1 / np.sqrt(np.pi) < fitted.value.policy.high
    assert (actions(fitted), actions(fitted, allowed=["0"])) == (["1", "0"], ["0", "0"])


def test_a_policy_that_goes_wrong_only_on_the_whole_log_is_not_called_better(log):
    class Fickle:
        def candidates(self, training):
            return Linear(sign=-1 if training.log.episodes.rows == 600 else 1).candidates(training)

    fitted = kinrl.fit(log, method=Fickle())
    assert actions(fitted) == ["0", "1"]
    assert fitted.value.verdict != "better" and fitted.value.gain.low < -0.4


@pytest.mark.parametrize("sign", [1, -1], ids=["right", "backwards"])
def test_among_the_built_in_learners_it_wins_only_if_it_is_as_good(log, sign):
    fitted = kinrl.fit(log, learners=[Linear(sign=sign)], folds=0)
    selection = fitted.summary["selection"]
    assert {"linear", "fitted-q"} <= {each["name"] for each in selection["contenders"]}
    assert (selection["winner"] == "linear") == (sign == 1)
    assert actions(fitted) == ["1", "0"]


def test_its_code_is_never_saved_but_its_tree_is(log, tmp_path):
    with pytest.raises(kinrl.InputError, match="leaves"):
        kinrl.fit(log, method=Linear(), folds=0).save(tmp_path / "code")
    assert not list(tmp_path.glob("code/*"))
    kinrl.fit(log, method=Linear(), leaves=6, folds=0).save(tmp_path / "tree")
    assert actions(kinrl.load(tmp_path / "tree")) == ["1", "0"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learners": [object()]}, "needs a method `candidates`"),
        ({"method": Silent()}, "No learner offered"),
        ({"method": Linear(), "learners": [Linear()]}, "share a name"),
    ],
    ids=["no learner", "no candidate", "one name twice"],
)
def test_a_wrong_learner_is_refused(log, options, message):
    with pytest.raises(kinrl.InputError, match=message):
        kinrl.fit(log, **options)
