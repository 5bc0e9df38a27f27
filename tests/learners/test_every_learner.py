"""What must hold of every candidate of every learner in the registry."""

from typing import get_args

import numpy as np
import polars as pl
import pytest
from samples import candidate_fits

import kinrl
from kinrl.learners.registry import LEARNERS
from kinrl.learners.shape import LogShape
from kinrl.settings import Method, Settings

ACTIONS = np.array(["rest", "ride", "walk"])
SETTINGS = [Settings(discount=0.5, method=method, vb_scale=100) for method in get_args(Method)]


def weather_frame(kind, rows=900):
    """Walking pays in the warm and riding in the cold, as the logger half knows. Some actions are closed."""
    rng = np.random.default_rng(0)
    warmth = rng.normal(size=rows)
    best, is_open = 1 + (warmth > 0), rng.random((rows, 3)) < 0.85
    is_open[~is_open.any(axis=1)] = True
    chances = is_open * (1 + 2 * np.eye(3)[best])
    chances /= chances.sum(axis=1, keepdims=True)
    actions = (chances.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)
    seen = pl.Series(warmth.round(3) if kind == "numbers" else np.where(warmth > 0, "warm", "cold"))
    columns = {
        "task": np.arange(rows) // (rows // 2),
        "episode": np.arange(rows) // 3,
        "observation": seen.scatter(np.arange(0, rows, 41), None),
        "open": [ACTIONS[own].tolist() for own in is_open],
        "action": ACTIONS[actions],
        "reward": (actions == best) + 0.1 * rng.normal(size=rows),
        "propensity": chances[np.arange(rows), actions],
    }
    return pl.DataFrame(columns)


class Learnt:
    def __init__(self, learner, kind):
        self.learner, self.kind, self.frame = learner, kind, weather_frame(kind)
        self.log = kinrl.read_log(self.frame, allowed="open")
        self.fits = self.learn()

    def learn(self):
        shape = LogShape.of(self.log)
        settings = next((each for each in SETTINGS if self.learner.suits(shape, each)), SETTINGS[0])
        return candidate_fits(self.learner, self.log, settings)

    def replayed(self, fitted):
        return fitted._result.policies_for(self.log).replay(self.log.episodes)


@pytest.fixture(
    scope="module",
    params=[(learner, kind) for learner in LEARNERS for kind in ("labels", "numbers")],
    ids=lambda each: f"{type(each[0]).__name__} on {each[1]}",
)
def learnt(request):
    learnt = Learnt(*request.param)
    assert learnt.fits
    return learnt


def test_probabilities_sum_to_one_over_the_open_actions(learnt):
    for name, fitted in learnt.fits.items():
        chances = learnt.replayed(fitted)
        assert chances.min() >= 0 and not chances[~learnt.log.episodes.allowed].any(), name
        np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-5, err_msg=name)


def test_the_same_seed_gives_the_same_policies(learnt):
    first, second = (
        {name: each._result.identity for name, each in fits.items()} for fits in (learnt.fits, learnt.learn())
    )
    assert first == second


def test_an_agent_does_step_by_step_what_was_replayed_in_a_batch(learnt):
    for name, fitted in learnt.fits.items():
        agent, stepped = fitted.agent(0), []
        for number, row in enumerate(learnt.frame.head(90).iter_rows(named=True)):
            if number % 3 == 0:
                agent.reset()
            stepped.append([*agent.probabilities(row["observation"], allowed=row["open"]).values()])
            agent.record(row["observation"], row["action"], allowed=row["open"])
        np.testing.assert_allclose(stepped, learnt.replayed(fitted)[:90], atol=1e-4, err_msg=name)


def test_what_is_saved_loads_the_same(learnt, tmp_path):
    for name, fitted in learnt.fits.items():
        fitted.save(tmp_path / name)
        loaded = kinrl.load(tmp_path / name)
        assert loaded.summary == fitted.summary, name
        np.testing.assert_array_equal(learnt.replayed(loaded), learnt.replayed(fitted), name)


def test_an_obvious_rule_is_learnt(learnt):
    seen = (1.3, -1.3) if learnt.kind == "numbers" else ("warm", "cold")
    for name, fitted in learnt.fits.items():
        assert name == "constant" or [fitted.agent(1).act(each) for each in seen] == ["walk", "ride"], name
