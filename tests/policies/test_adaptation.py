"""Agents that go on learning their own task."""

import json

import numpy as np
import pytest
from samples import people_frame

import kinrl

EFFECTS = np.linspace(-1.2, 1.2, 40)


@pytest.fixture(scope="module")
def fitted():
    return kinrl.fit(people_frame(np.random.default_rng(0), EFFECTS), folds=0)


def live(agent, effect, decisions):
    """Each decision's probability of a nudge, and whether there was one."""
    rng, lived = np.random.default_rng(1), []
    for _ in range(decisions):
        agent.reset()
        chances = agent.probabilities(None)
        action = agent.act(None)
        assert agent.propensity == chances[action]
        agent.reward((action == "nudge") * effect + 0.5 * rng.normal())
        lived.append((chances["nudge"], action == "nudge"))
    return np.array(lived).T


def test_each_known_task_acts_on_its_own_effect(fitted):
    clear = np.flatnonzero(np.abs(EFFECTS) > 0.4)
    assert [fitted.agent(task).act(None) == "nudge" for task in clear] == (EFFECTS[clear] > 0).tolist()


@pytest.mark.parametrize(("effect", "settled"), [(0.8, 0.9), (-0.8, 0.1)])
def test_a_new_task_learns_its_effect_and_keeps_to_the_floor(fitted, effect, settled):
    chances, _ = live(fitted.agent("new", seed=0, learn=True, floor=0.1), effect, 60)
    assert chances[0] == pytest.approx(0.5, abs=0.15)
    assert chances[-10:] == pytest.approx(settled, abs=0.01)
    assert np.abs(chances - 0.5).max() <= 0.4 + 1e-9


def test_actions_are_drawn_as_often_as_the_logged_propensities_say(fitted):
    chances, nudged = live(fitted.agent("new", seed=0, learn=True, floor=0.2), 0.1, 1500)
    assert abs((nudged - chances).sum()) < 3 * np.sqrt(chances @ (1 - chances))
    assert abs(chances.mean() - 0.5) > 0.1


def test_a_known_task_changes_its_mind_only_if_asked_to_learn(fitted):
    assert not live(fitted.agent(12), 1.5, 150)[1].any()
    assert live(fitted.agent(12, seed=0, learn=True, floor=0.15), 1.5, 150)[0, -1] == pytest.approx(0.85)


def test_what_was_learnt_survives_being_stored(fitted, tmp_path):
    fitted.save(tmp_path)
    agent, restored = (each.agent("new", seed=0, learn=True) for each in (fitted, kinrl.load(tmp_path)))
    live(agent, 0.3, 5)
    restored.state = json.loads(json.dumps(agent.state))
    np.testing.assert_array_equal(live(restored, 0.3, 20), live(agent, 0.3, 20))


def test_the_floor_does_not_open_a_closed_action(fitted):
    assert fitted.agent("new", seed=0, learn=True).probabilities(None, allowed=["none"]) == {"none": 1, "nudge": 0}


@pytest.mark.parametrize("options", [{"floor": 0.1}, {"learn": True, "floor": 0.6}], ids=str)
def test_an_impossible_floor_is_refused(fitted, options):
    with pytest.raises(kinrl.InputError, match="floor"):
        fitted.agent("new", **options)
