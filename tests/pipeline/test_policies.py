"""Fitted policies, judged in the true world."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from samples import contexts_frame, tiger, trial_frame

import kinrl
from kinrl import worlds
from kinrl.learners.hidden_state import choices, offers
from kinrl.learners.hidden_state.candidates import Recipe
from kinrl.pipeline import flow
from kinrl.policies.mixtures import swapped

TIGER_OPTIMUM = 19.371368


@pytest.fixture(scope="module")
def tiger_log():
    return worlds.collect(tiger(), episodes=1000, steps=40, seed=3)


def test_tiger_gets_the_optimal_five_nodes_and_a_verdict_of_better(tiger_log):
    fitted = kinrl.fit(tiger_log)
    assert worlds.exact_value(tiger(), fitted.controller()) == pytest.approx(TIGER_OPTIMUM, abs=1e-3)
    assert fitted.summary["tasks"]["all"]["nodes"] == 5
    assert (fitted.value.verdict, fitted.value.basis) == ("better", "model")


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e5, 0), (1, 1e4), (3, -500)])
def test_the_units_of_reward_do_not_matter(tiger_log, scale, shift):
    episodes = replace(tiger_log.episodes, rewards=scale * tiger_log.episodes.rewards + shift)
    fitted = kinrl.fit(replace(tiger_log, episodes=episodes), folds=0)
    assert worlds.exact_value(tiger(), fitted.controller()) == pytest.approx(TIGER_OPTIMUM, abs=1e-3)


@pytest.mark.parametrize("nodes", [1, 3])
def test_a_node_limit_is_kept(tiger_log, nodes):
    assert kinrl.fit(tiger_log, nodes=nodes, folds=0).controller().nodes <= nodes


def test_a_noisy_choice_of_one_step_gets_the_best_action_in_each_context():
    payoffs, covered = {"all": [[0, 0.5], [0.4, 0], [1, 1.5]]}, 0
    for seed in range(6):
        fitted = kinrl.fit(contexts_frame(np.random.default_rng(seed), payoffs, episodes=600, noise=1))
        assert [fitted.agent().act(weather) for weather in ("sun", "rain", "fog")] == ["ride", "walk", "ride"]
        covered += fitted.value.policy.low < 0.8 < fitted.value.policy.high
    assert covered >= 5


def test_intervals_widen_as_the_folds_policies_part_from_the_one_delivered(monkeypatch):
    frame = contexts_frame(np.random.default_rng(0), {"all": [[0, 2], [2, 0]]}, episodes=600)
    steady, real = kinrl.fit(frame).value, flow.assess

    def with_another_policy(validations, outcome, *others):
        opposite = outcome.delivered.changed(lambda own, _: replace(own, policy=swapped(own.policy, np.eye(2)[::-1])))
        return real(validations, replace(outcome, delivered=opposite), *others)

    monkeypatch.setattr(flow, "assess", with_another_policy)
    wavering = kinrl.fit(frame).value
    assert wavering.policy.margin > 1.3 * steady.policy.margin
    # A steady gain is already wider, since luck in either direction is followed.
    assert wavering.gain.margin > 1.1 * steady.gain.margin


def test_ten_episodes_are_enough_to_plan_where_actions_plainly_steer():
    world = worlds.maze("....G")
    for seed in range(3):
        fitted = kinrl.fit(worlds.collect(world, episodes=10, steps=100, seed=seed), folds=0)
        assert worlds.simulate(world, fitted.policy(), episodes=200, steps=20).goal_rate > 0.9


def test_a_cost_at_every_step_makes_the_policy_hurry():
    world = worlds.maze("...G")
    log = worlds.collect(world, episodes=200, steps=60)
    fitted = kinrl.fit(replace(log, episodes=replace(log.episodes, rewards=np.full(log.episodes.rows, -1.0))), folds=0)
    assert worlds.simulate(world, fitted.policy(), episodes=500, steps=60).steps < 4


@pytest.mark.parametrize(
    ("goal", "least"), [(".... .#.# ...G", 0.72), ("G... .#.# ....", 0.6)], ids=["expert", "misled"]
)
@pytest.mark.quality
def test_the_logger_is_followed_only_when_it_knows_better(goal, least):
    world, expert = worlds.maze(".... .#.# ...G"), worlds.solve(worlds.maze(goal), beliefs=64)
    logs = (
        worlds.collect(world, episodes=120, steps=40, expert=0.5, policies={"all": expert}, seed=k) for k in range(3)
    )
    runs = [worlds.simulate(world, kinrl.fit(log, folds=0).policy(), episodes=2000, steps=15) for log in logs]
    assert np.mean([run.value.estimate for run in runs]) > least


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.quality
def test_a_short_sighted_logger_does_not_hold_the_plan_back(seed):
    world = worlds.random_pomdp(seed, states=8, actions=3, observations=4)
    greedy, planner = worlds.solve(world, horizon=1), worlds.solve(world, beliefs=64)
    fitted = kinrl.fit(worlds.collect(world, episodes=60, steps=40, expert=0.6, policies={"all": greedy}, seed=seed))
    own, low, high = (
        worlds.simulate(world, each, episodes=500, steps=40).value.estimate
        for each in (fitted.policy(), greedy, planner)
    )
    assert own > high - 0.2 * (high - low) - 0.05 * abs(high)
    assert {"hidden-state", "hidden-state-anchored"} <= {
        each["name"] for each in fitted.summary["selection"]["contenders"]
    }


def test_under_a_blend_a_controller_that_strays_from_the_logger_is_not_delivered(monkeypatch):
    world = worlds.maze(".... .#.# ...G")
    log = worlds.collect(world, episodes=120, steps=100, expert=0.5, policies={"all": worlds.solve(world, beliefs=64)})
    wrong = kinrl.fit(log, folds=0, nodes=1).controller()
    monkeypatch.setattr(offers, "_recipes", lambda _: {"leaning": (Recipe("model", 0.3), 0)})
    monkeypatch.setattr(choices, "compiled", lambda *_: wrong)
    runs = [worlds.simulate(world, each, episodes=2000, steps=15) for each in (kinrl.fit(log, folds=0).policy(), wrong)]
    assert runs[0].value.low > runs[1].value.high


@pytest.mark.parametrize(
    "options",
    [
        {"method": "mv"},
        {"method": "mv", "inner_iterations": 3},
        {"method": "vb", "vb_scale": 100},
        {"method": "vb", "vb_scale": 100, "posterior": "mode"},
        {"method": "vb", "vb_scale": 100, "posterior": "ensemble"},
        {"method": "tempered"},
        {"method": "model"},
    ],
    ids=str,
)
def test_every_method_learns_a_rule_for_each_context(options, tmp_path):
    frame = contexts_frame(np.random.default_rng(0), {"all": [[1, 0], [0, 1]]}, episodes=400, noise=0)
    kinrl.fit(frame, **options).save(tmp_path)
    fitted = kinrl.load(tmp_path)
    assert [fitted.agent().act(weather) for weather in ("sun", "rain")] == ["walk", "ride"]
    assert (fitted.summary["tasks"]["all"]["method"], fitted.value.verdict) == (options["method"], "better")


def test_many_columns_need_no_table_of_their_combinations():
    rng = np.random.default_rng(0)
    hidden, actions = rng.integers(2, size=(2, 4000))
    clues = {f"clue{k}": np.where(rng.random(4000) < 0.6, hidden, rng.integers(5, size=4000)) for k in range(10)}
    frame = pl.DataFrame(
        {"episode": np.arange(4000) // 4, **clues, "action": actions, "reward": (actions == hidden) * 1}
    )
    fitted = kinrl.fit(kinrl.read_log(frame, observation=list(clues), propensity=0.5), folds=0)
    for truth in (0, 1):
        assert fitted.agent().act({name: truth if k % 2 else 4 for k, name in enumerate(clues)}) == str(truth)


def test_hundreds_of_observed_states_get_a_table():
    rng = np.random.default_rng(0)
    best, states, actions = rng.integers(3, size=300), rng.integers(300, size=15_000), rng.integers(3, size=15_000)
    frame = pl.DataFrame(
        {"episode": range(15_000), "observation": states, "action": actions, "reward": (actions == best[states]) * 1}
    )
    fitted = kinrl.fit(kinrl.read_log(frame, categorical="observation", propensity=1 / 3), folds=0)
    assert np.mean([fitted.agent().act(state) == str(best[state]) for state in range(300)]) > 0.98


def fit_trial(effect, **options):
    return kinrl.fit(
        kinrl.read_log(trial_frame(np.random.default_rng(0), effect), treat_probability=0.6), folds=0, **options
    )


def habit(agent, steps=30):
    return [int(agent.act(None)) for _ in range(steps)]


def test_a_treatment_that_helps_everyone_gives_the_constant_rule():
    fitted = fit_trial(lambda people, step, last: 0.4)
    assert fitted.summary["tasks"]["0"] == {"group": 0, "method": "constant", "nodes": 1, "leaves": None}
    assert habit(fitted.agent("0")) == [1] * 30


def test_a_treatment_that_tires_is_spaced_out():
    assert habit(fit_trial(lambda people, step, last: 0.8 - 1.5 * last).agent("0"), 6) == [1, 0, 1, 0, 1, 0]


def test_a_treatment_that_fades_into_harm_is_stopped():
    actions = habit(fit_trial(lambda people, step, last: 1 - step / 15).agent("0"))
    assert (actions[:6], actions[-6:]) == ([1] * 6, [0] * 6)


def test_a_cost_above_the_benefit_stops_treatment():
    assert habit(fit_trial(lambda people, step, last: 0.4, cost={"1": 0.8}).agent("0")) == [0] * 30


def test_a_cap_keeps_the_action_where_it_helps_most():
    frame = contexts_frame(np.random.default_rng(0), {"all": [[0, 2], [0, 0.5]]}, episodes=1500, noise=0.1)
    fitted = kinrl.fit(frame, max_rate={"ride": 0.3}, folds=0)
    sun, rain = (fitted.agent().probabilities(weather)["ride"] for weather in ("sun", "rain"))
    assert (sun, rain) == pytest.approx((0.6, 0), abs=0.06)


def test_an_observed_reward_can_be_the_only_clue():
    rng = np.random.default_rng(0)
    lucky, actions = rng.integers(2, size=300).repeat(6), rng.integers(2, size=1800)
    frame = pl.DataFrame(
        {"episode": np.arange(1800) // 6, "action": actions, "reward": (actions == lucky) * 1, "propensity": 0.5}
    )
    agent = kinrl.fit(frame, observe_reward=True, folds=0).agent()
    for paying in "01":
        agent.reset()
        agent.reward(float(agent.act(None) == paying))
        assert agent.act(None) == paying


def test_many_thinly_logged_actions_are_not_planned_for():
    rng, rows = np.random.default_rng(0), np.arange(600)
    columns = {"episode": rows // 5, "observation": rng.integers(3, size=600), "action": rng.permutation(rows % 30)}
    frame = pl.DataFrame(columns | {"reward": rng.normal(3.0 * (columns["action"] == 7)), "propensity": 1 / 30})
    fitted = kinrl.fit(frame, folds=0)
    assert "hidden-state" not in {each["name"] for each in fitted.summary["selection"]["contenders"]}
    assert fitted.agent().act(1) == "7"
