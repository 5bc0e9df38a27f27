"""The simulator, its learner and its estimator, in a world whose actions take effect late."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from export_engines import check_program
from gymnasium.utils.env_checker import check_env
from numeric_worlds import World
from players import player_of

import kinrl
from kinrl import InputError
from kinrl.evaluation.estimators.simulated import Simulated
from kinrl.evaluation.targets import always
from kinrl.learners import shape
from kinrl.model_selection import cross_fitting
from kinrl.model_selection.selector import Selector
from kinrl.model_selection.validation import replay_of


class Tank(World):
    """What is poured arrives three steps later. Half the tanks drain faster, and all should stay at 4."""

    actions, tasks, steps, discount, explore = 3, 4, 30, 0.95, 0.4

    def start(self, count, rng):
        self.level, self.pipe = rng.uniform(2, 6, count), np.ones((3, count))

    def observe(self, rng):
        return self.level

    def step(self, actions, rng):
        self.level = self.level + self.pipe[0] - (0.7 + 0.6 * (self.task % 2)) + 0.1 * rng.normal(size=len(actions))
        self.pipe = np.vstack([self.pipe[1:], actions])
        return -np.abs(self.level - 4), False

    def rule(self, seen):
        return 2 * (seen[:, 0] < 4)


WORLD = Tank()


@pytest.fixture(scope="module")
def contests():
    return []


@pytest.fixture(scope="module")
def fitted(contests):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cross_fitting, "Selector", lambda *given: contests.append(Selector(*given)) or contests[-1])
        patch.setattr(shape, "LEAST_SIMULATED_ROWS", 3000)
        return kinrl.fit(WORLD.log(6000, 0), WORLD.discount, observation="x0")


@pytest.fixture(scope="module")
def folder(fitted, tmp_path_factory):
    fitted.save(path := tmp_path_factory.mktemp("tank") / "out")
    return path


def test_auto_plans_for_the_delay_and_its_interval_holds_the_truth(fitted):
    truth, value = WORLD.value(player_of(WORLD, fitted)), fitted.value
    assert fitted.summary["selection"]["winner"] == "simulator" and value.verdict == "better"
    assert truth > 0.5 * WORLD.logger_value() and value.policy.low < truth < value.policy.high
    assert value.others["simulator"].low < truth < value.others["simulator"].high


def test_no_policy_is_judged_in_a_simulator_of_the_rows_that_taught_it(contests, fitted):
    (selector,) = contests
    assert len(selector.validations) == 2
    for validation, own, other in zip(selector.validations, selector.fits, selector.fits[::-1], strict=True):
        held = selector.estimand.log.episodes.rewards[validation.fold.held_rows]
        assert validation.simulator is other.simulator is not own.simulator
        np.testing.assert_array_equal(other.log.episodes.rewards, held)
        assert not np.isin(own.log.episodes.rewards, held).any()


def test_it_expects_the_rewards_of_rows_that_it_never_saw(contests, fitted):
    taught, (part,) = contests[0].fits[0].simulator, contests[0].validations[0].parts
    rewards = part.held_episodes.rewards
    assert np.abs(rewards - taught.expected(part.held_episodes)[0]).mean() < 0.25 * rewards.std()


@pytest.mark.parametrize(("bias", "lowered"), [(1, True), (-1, False)])
def test_rewards_that_it_overrates_at_the_policys_actions_are_taken_off(contests, fitted, bias, lowered, monkeypatch):
    (selector,) = contests

    def value():
        return Simulated().scores(replay_of(selector.validations, [always(1, selector.estimand.log)] * 2)).estimate

    before = value()
    for (part,) in (each.parts for each in selector.validations):
        rewards = part.surprises.rewards - bias * (part.held_episodes.actions == 1)
        monkeypatch.setitem(vars(part), "surprises", part.surprises._replace(rewards=rewards))
    expected = selector.estimand.recorded.sum() * (1 - WORLD.explore / 3) * lowered
    assert before - value() == pytest.approx(expected, rel=0.25, abs=0.5)


def test_the_folds_do_not_vouch_for_a_network_whose_own_training_failed(contests, fitted):
    (selector,) = contests
    fit, settings = selector.fits[0], fitted._result.settings
    failed = replace(fit.candidates["simulator"], policies=always(2, fit.log).policies)
    assert selector.decide(fit, settings, ()).selection.winner == "simulator"
    selected = selector.decide(replace(fit, candidates={**fit.candidates, "simulator": failed}), settings, ())
    assert "simulator" not in [each.name for each in selected.selection.contenders]


def test_a_policy_that_leaves_the_log_risks_more_than_a_small_gain(contests, fitted):
    (selector,) = contests
    flooding = replay_of(selector.validations, [always(2, selector.estimand.log)] * 2)
    learnt = replay_of(selector.validations, [each["simulator"] for each in selector.targets])
    assert flooding.extrapolated(0.01) > 1 > learnt.extrapolated(0.01)
    assert 0 <= flooding.extrapolated(0.1) - flooding.extrapolated(0.01) <= 0.09
    assert flooding.extrapolated(1000) > 10 * flooding.extrapolated(0.1)

    def lingering(replay):
        return np.mean([max(own.outside[0] - usual.outside[0], 0) * usual.stake for own, usual in replay._runs])

    assert lingering(flooding) > 1 > lingering(learnt)


def test_runs_that_end_are_dropped_and_the_rest_keep_their_order_and_memory(fitted):
    world, policies = fitted._world(), fitted._result.policies_for(fitted._read_log())
    weights = {name: each.copy() for name, each in world.simulator.weights.items()}
    # The last two outcomes are going on and ending, which now has a chance of 1 in 7.
    weights["out"].reshape(2, -1, 3, weights["out"].shape[-1] // 3)[..., -2:] = 0
    weights["out bias"].reshape(2, 3, -1)[..., -2:] = np.log([6, 1])
    world = replace(world, simulator=replace(world.simulator, weights=weights))
    episodes = world.played(policies, 200, WORLD.steps, 0).episodes
    assert np.median(episodes.lengths) < episodes.lengths.max() / 2
    assert episodes.ended[episodes.lengths < WORLD.steps].all()
    assert (policies.replay(episodes).argmax(axis=1) == episodes.actions).mean() > 0.999


def test_what_the_log_never_shows_does_not_happen_even_far_from_it(fitted):
    world = fitted._world()
    flooded = world.played(always(2, world.log).policies, 500, WORLD.steps, 0)
    assert flooded.novelty.any() and not flooded.episodes.ended.any() and (flooded.decay == 1).all()


def test_a_saved_fit_acts_and_simulates_the_same(fitted, folder):
    loaded = kinrl.load(folder)
    assert WORLD.value(player_of(WORLD, loaded), 40) == WORLD.value(player_of(WORLD, fitted), 40)
    assert loaded.simulate(episodes=50).value == fitted.simulate(episodes=50).value


@pytest.mark.parametrize("language", ["python", "js"])
def test_the_network_exports(fitted, language, tmp_path):
    assert fitted.policy().recurrence
    assert len(check_program(fitted, language, tmp_path)) > 1


def test_sql_is_refused_for_a_policy_with_memory(fitted, tmp_path):
    with pytest.raises(InputError, match="python"):
        fitted.export(tmp_path / "policy.sql")


def test_simulated_values_are_near_the_true_ones(fitted):
    run, truth = fitted.simulate(), WORLD.value(player_of(WORLD, fitted))
    assert run.logger.estimate == pytest.approx(WORLD.logger_value(), rel=0.15)
    assert run.value.estimate == pytest.approx(truth, rel=0.25)
    assert fitted.simulate("always=0").value.estimate < run.logger.estimate < run.value.estimate


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_agent_runs_in_the_environment(fitted):
    env, agent, total = fitted.simulator("1"), fitted.agent("1"), 0.0
    check_env(env, skip_render_check=True)
    for episode in range(10):
        (seen, _), cut, step = env.reset(seed=episode), False, 0
        agent.reset()
        while not cut:
            seen, reward, _, cut, _ = env.step(agent.act(seen))
            total, step = total + WORLD.discount**step * reward / 10, step + 1
    assert step == WORLD.steps and total == pytest.approx(fitted.simulate(task="1").value.estimate, rel=0.3)


def test_the_command_writes_a_log_that_can_be_read(folder, cli, tmp_path):
    found = cli("simulate", folder, "--episodes", 20, "-o", tmp_path / "log.csv", "--json").json
    assert found["value"]["estimate"] > found["logger"]["estimate"]
    assert cli("check", tmp_path / "log.csv", "--observation", "x0", "--json").json["rows"] == 20 * WORLD.steps


def test_every_kind_of_column_and_limit_is_simulated_and_kept_to(tmp_path, monkeypatch):
    monkeypatch.setattr("kinrl.learners.dagger._ROUNDS_IF_ASKED", 2)
    rng, frame = np.random.default_rng(0), WORLD.log(1500, 1)
    count = len(frame)
    frame = frame.with_columns(
        x0=pl.when(pl.Series(rng.random(count) < 0.9)).then("x0"),
        shift=rng.choice(["day", "night"], count),
        valve=rng.choice(["open", "shut"], count),
        propensity=pl.col("propensity") / 2,
        spill=(pl.col("x0") > 6).cast(int),
    )
    roles = {"observation": ["x0", "shift"], "action": ["action", "valve"], "guard": "spill <= 0.5"}
    fitted = kinrl.fit(frame, method="simulator", folds=0, leaves=6, forbid="valve == open and x0 > 5", **roles)
    table = fitted.simulate(episodes=100).log.to_frame()
    assert 0.03 < table["x0"].null_count() / len(table) < 0.2 and set(table["shift"]) == {"day", "night"}
    assert set(table.filter(pl.col("x0").fill_null(9) > 5)["valve"]) == {"shut"}
    assert "available" not in table.columns
    assert fitted.agent().act({"x0": 5.5, "shift": "day"})["valve"] == "shut"
    check_program(fitted, "python", tmp_path, steps=5)


def test_one_decision_can_be_simulated():
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=800), rng.integers(2, size=800)
    frame = pl.DataFrame({"observation": x, "action": action, "reward": rng.normal(action * np.sign(x), 0.3)})
    fitted = kinrl.fit(frame, method="simulator", folds=0, independent=True, propensity=0.5)
    assert [fitted.agent().act(each) for each in (-1.0, 1.0)] == ["0", "1"]
