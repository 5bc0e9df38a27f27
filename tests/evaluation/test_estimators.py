from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from samples import contexts_frame, episodes_of, random_episodes, tiger, trial_frame

import kinrl
from kinrl import worlds
from kinrl.evaluation.excursions import outcomes
from kinrl.evaluation.inference import Clusters
from kinrl.evaluation.weights import Weighted, are_degenerate, discounts_for, lack_mass, recorded_share

ESTIMATORS = ("importance", "self_normalized", "doubly_robust")


def test_four_one_step_episodes():
    frame = pl.DataFrame({"episode": [1, 2, 3, 4], "action": list("abaa"), "reward": [3, 0, 1, 2], "propensity": 0.5})
    value = kinrl.evaluate(frame, "always=a")
    assert (value.importance.estimate, value.self_normalized.estimate) == pytest.approx((3, 2))
    assert value.policy.low is None
    assert value.verdict == "unclear"


@pytest.mark.parametrize(("actions", "propensity"), [("aaaa", 1), ("abab", 0.5)])
def test_ragged_episodes_with_unit_weights_are_worth_their_mean_return(actions, propensity):
    frame = pl.DataFrame({"episode": [1, 2, 2, 2], "action": list(actions), "reward": 1, "propensity": propensity})
    value = kinrl.evaluate(frame, "uniform", discount=1)
    assert [getattr(value, name).estimate for name in ESTIMATORS] == pytest.approx([2, 2, 2])


@pytest.mark.parametrize("constant", [7.3, -1e6, 0])
def test_a_constant_reward_is_worth_that_constant_and_unclear(constant):
    frame = contexts_frame(np.random.default_rng(0), {"all": [[constant] * 2]}, noise=0)
    value = kinrl.evaluate(frame, "always=walk")
    assert value.self_normalized.estimate == pytest.approx(constant)
    assert (value.verdict, value.per_decision.verdict) == ("unclear", "unclear")
    assert kinrl.fit(frame).value.verdict == "unclear"


@pytest.mark.parametrize("seed", range(3))
def test_the_estimators_equal_their_definitions(seed):
    rng = np.random.default_rng(seed)
    episodes = random_episodes(rng, [3, 1, 5, 2, 5])
    ratios, taken, expected = (
        rng.choice([0, 0.5, 1, 2], episodes.rows, p=[0.1, 0.3, 0.3, 0.3]),
        *rng.random((2, episodes.rows)),
    )
    weighted = Weighted(episodes, ratios, discounts_for(episodes, 0.9, 4))
    importance, robust, weights, rewards = [], [], np.zeros((5, 4)), np.zeros((5, 4))
    for number, (first, stop) in enumerate(pairwise(episodes.offsets)):
        rows = range(first, min(stop, first + 4))
        for step in range(4):
            weights[number, step] = ratios[rows[: step + 1]].prod()
        rewards[number, : len(rows)] = episodes.rewards[rows]
        importance.append(weights[number] * rewards[number] @ 0.9 ** np.arange(4))
        ahead = 0
        for row in reversed(rows):
            ahead = expected[row] + ratios[row] * (episodes.rewards[row] + 0.9 * ahead - taken[row])
        robust.append(ahead)
    np.testing.assert_allclose(weighted.importance(), importance)
    np.testing.assert_allclose(weighted.doubly_robust(taken, expected), robust)
    normalised = (weights * rewards).sum(axis=0) / weights.sum(axis=0) @ 0.9 ** np.arange(4)
    assert weighted.self_normalized()[0] == pytest.approx(normalised)


def test_repeating_a_tasks_episodes_does_not_narrow_the_interval_for_similar_tasks():
    values = np.random.default_rng(0).normal(size=20)
    for times in (1, 50):
        error, _ = Clusters.of_tasks(np.arange(20).repeat(times)).error(values.repeat(times) / (20 * times))
        assert error == pytest.approx(values.std(ddof=1) / np.sqrt(20))


def test_for_the_tasks_in_the_log_their_differences_are_not_error():
    noise, tasks = np.random.default_rng(0).normal(size=(4, 25)), np.arange(4).repeat(25)
    error, _ = Clusters.within(np.arange(100), tasks).error((noise.ravel() + 50 * tasks) / 100)
    assert error == pytest.approx(np.sqrt(noise.var(axis=1, ddof=1).mean() / 100))


def test_records_that_stop_thin_later_steps_but_endings_do_not():
    episodes = episodes_of([1, 1, 2, 3], [0] * 7, [0] * 7, ended=[True, False, False, False])
    np.testing.assert_allclose(recorded_share(episodes), [1, 2 / 3, 1 / 3])


def test_lags_add_later_rewards_of_the_same_episode():
    episodes = episodes_of([3, 2], [0] * 5, [1, 2, 4, 8, 16])
    np.testing.assert_allclose(outcomes(episodes, 1), [3, 6, 4, 24, 16])


def test_dead_weights_get_no_interval_and_a_model_takes_over():
    value = kinrl.evaluate(worlds.collect(tiger(), episodes=150, steps=30), "always=listen")
    assert (value.basis, value.effective_episodes, value.verdict) == ("model", 0, "better")
    assert all(getattr(value, name).low is None for name in ESTIMATORS)
    assert value.policy.low < -(0.95 ** np.arange(30)).sum() < value.policy.high


def test_lags_show_a_cost_that_comes_a_step_later():
    frame = trial_frame(np.random.default_rng(0), lambda people, step, last: 0.5)
    log = kinrl.read_log(
        frame.with_columns(reward=pl.col("reward") - pl.col("action").shift(fill_value=0).over("task")),
        treat_probability=0.6,
    )
    now, later = (kinrl.evaluate(log, "always=1", lags=lags).per_decision for lags in (0, 1))
    assert now.low < 0.4 * 0.5 < now.high
    assert later.high < 0


def test_a_control_narrows_the_interval():
    rng = np.random.default_rng(0)
    frame = trial_frame(rng, lambda people, step, last: 0.5, decisions=5)
    frame = frame.with_columns(weather=rng.normal(size=len(frame))).with_columns(
        reward=pl.col("reward") + 5 * pl.col("weather")
    )
    plain, controlled = (
        kinrl.evaluate(kinrl.read_log(frame, treat_probability=0.6, control=control), "always=1").per_decision
        for control in (None, "weather")
    )
    assert controlled.margin < plain.margin / 2
    assert controlled.low < 0.2 < controlled.high


@pytest.mark.parametrize("mistake", ["treating as taken", "taken as treating"])
def test_swapped_kinds_of_propensity_are_caught(mistake):
    frame = trial_frame(np.random.default_rng(0), lambda people, step, last: 1, decisions=8)
    frame = frame.with_columns(taken=0.4 + 0.2 * pl.col("action"))
    roles = {"propensity": 0.6} if mistake == "treating as taken" else {"treat_probability": "taken"}
    value = kinrl.evaluate(kinrl.read_log(frame, **roles), "always=1")
    assert "do not fit the actions" in value.warnings[0]
    assert value.gain.low is value.per_decision.low is None
    assert not kinrl.evaluate(kinrl.read_log(frame, propensity="taken"), "always=1").warnings


def test_an_action_that_the_logger_never_tried_cannot_be_valued():
    frame = contexts_frame(np.random.default_rng(0), {"all": [[0, 1]]})
    fitted = kinrl.fit(frame, folds=0)
    value = kinrl.evaluate(frame.filter(action="walk").with_columns(propensity=1.0), fitted)
    assert any("'ride', which the logger never tried" in each for each in value.warnings)
    assert value.verdict == "unclear"


def test_missing_propensities_are_estimated_from_what_the_logger_saw():
    rng = np.random.default_rng(0)
    sick = rng.random(3000) < 0.5
    treated = rng.random(3000) < np.where(sick, 0.8, 0.2)
    rewards = treated - 3 * sick + rng.normal(size=3000) / 2
    frame = pl.DataFrame({"episode": range(3000), "observation": sick, "action": treated * 1, "reward": rewards})
    value = kinrl.evaluate(frame, "always=1")
    assert value.importance.estimate == pytest.approx(-0.5, abs=0.1)
    assert "biased" in value.warnings[0]


def test_an_unclear_verdict_says_how_much_more_it_would_take():
    frame = contexts_frame(np.random.default_rng(3), {"all": [[0.05, 0]]}, episodes=100)
    value = kinrl.evaluate(frame, "always=walk")
    assert value.verdict == "unclear"
    assert value.more_episodes == pytest.approx(4 * (2.8 * frame["reward"].std() / value.gain.estimate) ** 2, rel=0.08)


def test_weights_lack_mass_only_where_they_clearly_average_under_one():
    matched = np.arange(8000) < 80
    assert lack_mass(55.0 * matched) and not are_degenerate(55.0 * matched)
    assert not lack_mass(85.0 * matched) and not lack_mass(np.full(8000, 0.95))
