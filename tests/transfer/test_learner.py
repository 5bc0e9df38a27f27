import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kinrl import InputError
from kinrl.transfer import (
    ClassModel,
    five_chain,
    five_chain_model,
    learner,
    load_learner,
    paper_chain,
    paper_chain_model,
    run,
)

FLAT = paper_chain_model().replace(prior=1)


def mean_regret(model, method, seeds=4, steps=150):
    runs = [run(learner(model, method, seed), paper_chain(), steps=steps, seed=seed) for seed in range(seeds)]
    return np.mean([each.regrets.sum() for each in runs])


def test_the_five_state_chain_has_its_known_optimum_and_random_value():
    task = five_chain()
    at_random = replace(task, transition=task.transition.mean(axis=1, keepdims=True), reward=task.reward[:, :1])
    assert task.optimum(1000) == pytest.approx(3665.8, abs=0.05)
    assert at_random.optimum(1000) == pytest.approx(1311, abs=1)


def test_regrets_add_up_to_the_optimum_less_the_mean_reward():
    # With action a never slipping, nothing is left to luck.
    task = five_chain(slip=0)
    result = run(learner(five_chain_model(), "none"), task, steps=60)
    assert result.regrets.sum() > 0
    assert result.regrets.sum() == pytest.approx(task.optimum(60) - result.rewards.sum())


def test_a_true_class_model_lessens_regret():
    assert mean_regret(paper_chain_model(), "auto") < 0.75 * mean_regret(paper_chain_model(), "none")


def test_ties_alone_solve_the_five_state_chain():
    assert run(learner(five_chain_model()), five_chain(), steps=300).regrets.sum() < 60


def test_many_ties_do_not_multiply_a_flat_prior_into_a_confident_one():
    ties = [f"p({state}, a, {min(state + 1, 5)}) == p(1, a, 2)" for state in range(2, 6)]
    agent = learner(five_chain_model().replace(direct=ties))
    for to in "22221" * 4:
        agent.observe("1", "a", to)
    assert agent.prior_trust < 0.1
    assert all(each.trust > 0.5 for each in agent.report())


def test_none_is_the_same_learner_without_the_expressions():
    bare = paper_chain_model().replace(direct=[], indirect=[])
    runs = [run(each, paper_chain(), steps=60) for each in (learner(paper_chain_model(), "none"), learner(bare))]
    assert runs[0].actions == runs[1].actions


@pytest.mark.parametrize("prior", [1, [1, 1, 1, 20]])
@pytest.mark.parametrize(
    ("kind", "wrong"),
    [("direct", "p(2, a, 1) >= 0.9"), ("direct", "p(4, b, 4) == 0.55"), ("indirect", "policy(3) == b")],
)
def test_the_guard_names_the_wrong_expression_and_recovers(prior, kind, wrong):
    keys = {"prior": prior, "direct": ["p(3, a, 4) >= 0.6"], "indirect": []}
    keys[kind] = [*keys[kind], wrong]
    agent = learner(FLAT.replace(**keys))
    run(agent, paper_chain(), steps=400)
    assert agent.failed == [wrong]
    assert [agent.act(state) for state in "1234"] == list("baab")


def test_without_the_guard_a_wrong_expression_is_never_given_up():
    model = FLAT.replace(direct=["p(4, b, 4) <= 0.1"], indirect=[])
    guarded, unguarded = learner(model), learner(model, guard=False)
    for _ in range(50):
        guarded.observe("4", "b", "4")
        unguarded.observe("4", "b", "4")
    assert unguarded.advise("4").values["b"] < 0.6 * guarded.advise("4").values["b"]
    assert (unguarded.failed, guarded.failed) == ([], ["p(4, b, 4) <= 0.1"])


def test_in_a_block_only_the_culprit_fails():
    agent = learner(FLAT.replace(direct=["p(1, a, 1) > 0.5", "p(1, a, 2) < 0.02"], indirect=[]))
    for to in "1112" * 20:
        agent.observe("1", "a", to)
    assert [each.status for each in agent.report()] == ["dropped", "failed"]
    assert agent.report()[1].observed.estimate == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize(("to", "trusted"), [("4", True), ("2", False)])
def test_the_guard_weighs_the_working_prior_too(to, trusted):
    agent = learner(paper_chain_model(), "none")
    for _ in range(10):
        agent.observe("1", "b", to)
    assert (agent.prior_trust > 0.5) == trusted


@pytest.mark.parametrize(("method", "lasts"), [("auto", False), ("naive", True), ("perturbation", True)])
def test_transfer_waits_for_the_window_and_only_a_revised_prior_outlasts_it(method, lasts):
    model = FLAT.replace(direct=["p(1, a, 4) > 0.9", "p(4, b, 4) > 0.9"], indirect=[])
    agent, values = learner(model, method, window=(2, 3), guard=False), []
    for _ in range(5):
        values.append(agent.advise("4").values["b"])
        agent.observe("2", "a", "3")
    assert [value > 9000 for value in values] == [False, False, True, True, lasts]


@pytest.mark.parametrize("asked", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"guard": False, "window": (0, 20)}, {"method": "naive"}, {"method": "perturbation", "tau": 2}],
)
def test_a_saved_learner_carries_on_exactly(tmp_path, options, asked):
    agent = learner(paper_chain_model(), seed=3, **options)
    run(agent, paper_chain(), steps=12)
    if asked:
        agent.act("1")
    agent.save(tmp_path / "agent.json")
    twins = agent, load_learner(tmp_path / "agent.json"), load_learner(agent.state)
    assert len({run(each, paper_chain(), steps=15).actions for each in twins}) == 1
    assert twins[0].advise("2") == twins[1].advise("2") == twins[2].advise("2")


@pytest.mark.parametrize("path", sorted((Path(__file__).parent / "saved").iterdir()), ids=lambda path: path.name)
def test_what_a_release_saved_still_opens(path):
    """These files are never written again. A new format adds new ones."""
    agent, stored = load_learner(path), json.loads(path.read_text())
    assert json.loads(json.dumps(agent.state))["experience"] == stored["experience"]
    assert agent.model.to_dict() == paper_chain_model().to_dict()
    assert len(run(agent, paper_chain(), steps=5).actions) == 5


def test_a_damaged_or_later_learner_is_refused(tmp_path):
    state = learner(FLAT).state
    (tmp_path / "cut.json").write_text(json.dumps(state)[:500])
    with pytest.raises(InputError, match=r"cut\.json is damaged"):
        load_learner(tmp_path / "cut.json")
    with pytest.raises(InputError, match="Upgrade"):
        load_learner(state | {"format": 2})
    state["beliefs"][0]["posteriors"][0]["direct"]["populations"][0]["points"].pop()
    with pytest.raises(InputError, match="damaged"):
        load_learner(state)


@pytest.mark.parametrize("options", [{"method": "best"}, {"tau": -1}, {"window": (5, 2)}, {"draws": 1}])
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        learner(FLAT, **options)


def test_a_refused_observation_changes_nothing():
    agent = learner(FLAT)
    before = agent.state
    with pytest.raises(InputError, match="no state '5'"):
        agent.observe("1", "a", "5")
    assert agent.state == before


def test_nothing_is_earned_after_a_terminal_state():
    document = {"states": ["on", "off"], "actions": ["go"], "reward": [{"value": 1}], "prior": 1e6}
    advice = learner(ClassModel.from_dict(document | {"terminal": ["off"]}), guard=False).advise("on")
    assert advice.values["go"] == pytest.approx(1 / (1 - 0.95 / 2), rel=1e-3)


def test_it_learns_rewards_and_endings_in_gymnasium():
    gymnasium = pytest.importorskip("gymnasium")
    model = ClassModel.from_dict({"states": 16, "actions": ["left", "down", "right", "up"], "prior": 0.001})
    result = run(learner(model, draws=8), gymnasium.make("FrozenLake-v1", is_slippery=False), steps=900)
    assert result.rewards[-120:].sum() >= 15  # The shortest way earns 20, and acting at random under 1.


def test_it_runs_on_tuples_and_offset_spaces():
    gymnasium = pytest.importorskip("gymnasium")

    class Matching(gymnasium.Env):
        observation_space = gymnasium.spaces.Tuple([gymnasium.spaces.Discrete(2, start=5)] * 2)
        action_space = gymnasium.spaces.Discrete(2, start=5)

        def reset(self, *, seed=None):
            super().reset(seed=seed)
            self.seen = tuple(self.np_random.integers(5, 7, 2))
            return self.seen, {}

        def step(self, action):
            return self.seen, float(action == self.seen[0]), True, False, {}

    model = ClassModel.from_dict({"states": ["5/5", "5/6", "6/5", "6/6"], "actions": [5, 6], "prior": 0.01})
    assert run(learner(model), Matching(), steps=200).rewards[-50:].mean() > 0.9
    with pytest.raises(InputError, match="must be Discrete"):
        run(learner(model), gymnasium.make("CartPole-v1"), steps=1)
