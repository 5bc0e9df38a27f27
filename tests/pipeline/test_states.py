"""Worlds of separate states that are logged as numbers, where smoothing leads a policy into a wall."""

import numpy as np
import polars as pl
import pytest
from outside_games import Lake
from players import player_of
from state_worlds import WORLDS

import kinrl


def fit_on(world, rows, seed=0):
    return kinrl.fit(kinrl.read_log(world.log(rows, seed), observation="x*"), world.discount, seed=seed)


@pytest.mark.parametrize(("name", "gain"), [("taxi", 40), ("maze", 15), ("garnet", 4)])
def test_the_policy_gains_and_its_interval_holds(name, gain):
    world = WORLDS[name](1)
    fitted = fit_on(world, 7000)
    value = world.value(player_of(world, fitted), 300)
    assert value > world.logger_value(trials=300) + gain
    assert fitted.value.verdict == "better"
    assert fitted.value.policy.low < value < fitted.value.policy.high


def test_an_exact_value_is_of_the_delivered_policy_and_not_only_of_the_folds():
    class OneStart(WORLDS["maze"]):
        def start(self, count, rng):
            self.place = np.tile([10, 2], (count, 1))

    world = OneStart()
    fitted = fit_on(world, 4000)
    value = world.earnings(player_of(world, fitted), 1)[: fitted.value.horizon].sum()
    assert fitted.value.policy.low <= value <= fitted.value.policy.high


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.quality
def test_a_small_world_in_full_view_gets_its_best_policy(seed):
    world = Lake()
    assert world.value(player_of(world, fit_on(world, 15_000, seed)), 400) > 0.35


def test_a_saved_fit_keeps_its_names_and_takes_a_decimal_however_it_is_rounded(tmp_path):
    fit_on(WORLDS["garnet"](), 2500).save(tmp_path / "names")
    assert kinrl.load(tmp_path / "names").codebook.columns[0].nominal

    frame = WORLDS["maze"]().log(5000, 0)
    thirds = frame.with_columns((frame[name] / 3).round(4) for name in ("x0", "x1"))
    fitted = kinrl.fit(kinrl.read_log(thirds, observation="x*"), 0.99, method="model", folds=0)
    column = fitted.codebook.columns[1]
    assert column.encode(4 / 3) == column.encode(1.3333) != column.encode(5 / 3)


@pytest.mark.parametrize("seed", range(2))
def test_the_limits_of_a_chance_of_success_lie_between_0_and_1(seed):
    log = kinrl.read_log(Lake().log(1500, seed), observation="x*")
    value = kinrl.evaluate(log, "always=1", discount=1)
    assert 0 <= value.policy.low <= value.policy.high <= 1
    assert value.gain.low >= -value.logger.high


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_prize_at_the_end_of_one_logged_path_is_not_taken_for_certain(seed):
    """Every path has the same small chance of it, and most are logged once."""
    actions = np.random.default_rng(seed).integers(2, size=(600, 11))
    paths = np.array([["/" + "".join(map(str, own[:step])) for step in range(11)] for own in actions])
    rewards, (_, firsts, counts) = np.zeros(actions.shape), np.unique(actions, True, False, True, axis=0)
    rewards[firsts[counts == 1][::100], -1] = 1
    episode, step = np.divmod(np.arange(actions.size), 11)
    columns = {"observation": paths.ravel(), "action": actions.ravel(), "reward": rewards.ravel(), "done": step == 10}
    log = kinrl.read_log(pl.DataFrame({"episode": episode} | columns), propensity=0.5, allow_leaks=True)
    assert kinrl.fit(log, seed=seed).value.verdict == "unclear"
