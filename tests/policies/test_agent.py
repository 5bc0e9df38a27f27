import json
import subprocess
import sys

import numpy as np
import pytest
from samples import contexts_frame

import kinrl
from kinrl.worlds.demo import demo_log

SEEN = [None, "hum", "rattle", "rattle", "hum", "rattle", "hum", "hum"] * 3


@pytest.fixture(
    scope="module", params=[{"explore": 0.3}, {"method": "mv", "greedy": False}], ids=["graph", "stochastic"]
)
def fitted(request):
    return kinrl.fit(demo_log().select(np.arange(0, 480, 2)), folds=0, **request.param)


def play(agent, observations=SEEN):
    steps = []
    for observation in observations:
        steps.append((agent.act(observation), agent.propensity))
        agent.reward(1.0)
    return steps


@pytest.mark.parametrize("task", ["hull", None])
def test_a_saved_policy_acts_as_before(fitted, task, tmp_path):
    fitted.save(tmp_path)
    assert play(kinrl.load(tmp_path).agent(task, seed=4)) == play(fitted.agent(task, seed=4))
    assert kinrl.load(tmp_path).summary == fitted.summary == json.loads((tmp_path / "summary.json").read_text())


@pytest.mark.parametrize("task", ["hull", None])
def test_state_carries_an_agent_from_one_process_to_the_next(fitted, task):
    state, steps = fitted.agent(task, seed=4).state, []
    for observation in SEEN:
        agent = fitted.agent(task)
        agent.state = json.loads(json.dumps(state))
        steps += play(agent, [observation])
        state = agent.state
    assert steps == play(fitted.agent(task, seed=4))


@pytest.mark.parametrize("task", ["hull", None])
def test_probabilities_advance_nothing_and_record_matches_act(fitted, task):
    acting, following = fitted.agent(task), fitted.agent(task)
    for observation in SEEN:
        chances = following.probabilities(observation)
        assert chances == following.probabilities(observation) == acting.probabilities(observation)
        action = acting.act(observation)
        following.record(observation, action)
        assert acting.propensity == following.propensity == chances[action]


def test_the_agent_follows_the_policy_that_was_valued(fitted):
    episodes, agent = demo_log(1).episodes.select(np.array([0])), fitted.agent("dover")
    labels = fitted.codebook.columns[0].labels
    for row, chances in enumerate(fitted.policy("dover").replay(episodes)):
        seen = labels[episodes.observations[row, 0] - 1]
        np.testing.assert_allclose(list(agent.probabilities(seen).values()), chances, atol=1e-4)
        agent.record(seen, fitted.codebook.actions[episodes.actions[row]])


def test_actions_are_drawn_as_often_as_their_propensities_say():
    frame = contexts_frame(np.random.default_rng(0), {"all": [[1, 0]]})
    fitted = kinrl.fit(frame, explore=0.4, folds=0)
    across_seeds, across_steps = (
        [fitted.agent(seed=seed).act("sun") for seed in range(2000)],
        play(fitted.agent(), ["sun"] * 2000),
    )
    assert across_seeds.count("ride") / 2000 == pytest.approx(0.2, abs=0.03)
    assert [action for action, _ in across_steps].count("ride") / 2000 == pytest.approx(0.2, abs=0.03)


def test_an_unseen_observation_is_no_news(fitted):
    agent = fitted.agent("hull")
    agent.act(None)
    assert agent.probabilities("smoke") == agent.probabilities(17.5)
    assert sum(agent.probabilities("smoke").values()) == pytest.approx(1)


@pytest.mark.parametrize("no", [False, "FALSE", 0, np.False_])
def test_an_unavailable_agent_takes_the_default(fitted, no):
    agent = fitted.agent("hull")
    assert (agent.act(None, available=no), agent.propensity) == ("run", 1)


@pytest.mark.parametrize(
    "damage",
    [{"memories": [[[0.5]]] * 2}, {"memories": [[999]]}, {"move": 99}, {"step": None}, {"format": 2}, {"policy": "x"}],
)
def test_a_damaged_state_is_refused_and_changes_nothing(fitted, damage):
    agent = fitted.agent("hull")
    play(agent)
    state = agent.state
    with pytest.raises(kinrl.InputError):
        agent.state = state | damage
    assert agent.state == state


def test_a_deployed_agent_loads_no_heavy_library(fitted, tmp_path):
    fitted.save(tmp_path)
    heavy = "{'numba', 'polars', 'matplotlib'}"
    script = f"import kinrl, sys; kinrl.load(sys.argv[1]).agent().act(None); print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).strip() == "set()"
