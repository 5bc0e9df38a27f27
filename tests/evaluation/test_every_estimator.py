"""What must hold of every estimator in the registry, on short episodes of labels and of numbers."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from samples import machines_frame

import kinrl
from kinrl import worlds
from kinrl.evaluation.estimators import ESTIMATORS
from kinrl.learners.shape import LogShape
from kinrl.pipeline.crossfit import make_folds
from kinrl.pipeline.judging import judges_for, replay_of
from kinrl.pipeline.preparing import question_of
from kinrl.pipeline.targets import ByRow, target_of
from kinrl.policies.deterministic import DeterministicController
from kinrl.settings import Settings

DISCOUNTS = 0.95 ** np.arange(4)

pytestmark = [
    # The simulator is too slow to learn for each case here, and has its own tests.
    pytest.mark.parametrize(
        "estimator", [each for each in ESTIMATORS if each.basis != "simulator"], ids=lambda each: each.name
    ),
    pytest.mark.parametrize("kind", ["labels", "numbers"]),
]


@cache
def known(kind):
    """A log, a policy, its exact value, and the logger as a policy."""
    if kind == "numbers":
        log = kinrl.read_log(machines_frame(np.random.default_rng(1), 4000, 4), observation=["wear", "humidity"])
        # Wear starts at 1 on average, and grows by a half at each step.
        return log, "always=run", DISCOUNTS @ (1 - np.arange(4) / 2), ByRow(np.tile([0.7, 0.3], (4000, 1)))
    world = worlds.random_pomdp(3, states=3, actions=2, observations=3)
    exact = worlds.exact_value(world, DeterministicController.constant(np.eye(2)[1], 1), horizon=4)
    return worlds.collect(world, episodes=1500, steps=4), f"always={world.actions[1]}", exact, "uniform"


@cache
def replays(kind, scale=1.0, shift=0.0):
    (log, policy, _, logger), rng = known(kind), np.random.default_rng(0)
    log = replace(log, episodes=replace(log.episodes, rewards=scale * log.episodes.rewards + shift))
    question = question_of(log, Settings(), rng)
    folds = make_folds(question.log.episodes, 3, rng, personal=False)
    judges = judges_for(question, LogShape.of(question.log), folds, [None] * 3, rng)
    return [replay_of(judges, [target_of(each, question.log)] * 3) for each in (policy, logger)]


def estimate(estimator, replay):
    """With its standard error."""
    if (scores := estimator.scores(replay)) is None:
        assert replay.question.log.episodes.numbers, "every estimator applies to labels"
        pytest.skip("it does not apply to numbers")
    return scores.estimate, np.linalg.norm(scores.influences)


def test_it_is_near_the_exact_value(estimator, kind):
    replay, exact = replays(kind)[0], known(kind)[2]
    found, error = estimate(estimator, replay)
    assert abs(found - exact) < 3 * error < abs(exact - replay.question.returns.mean())


def test_the_logger_is_worth_what_it_earned(estimator, kind):
    replay = replays(kind)[1]
    returns = replay.question.returns
    assert estimate(estimator, replay)[0] == pytest.approx(
        returns.mean(), abs=2.5 * returns.std() / len(returns) ** 0.5
    )


@pytest.mark.parametrize("scale", [1e-9, 1e60])
def test_it_scales_with_the_rewards(estimator, kind, scale):
    plain, error = estimate(estimator, replays(kind)[0])
    scaled = np.divide(estimate(estimator, replays(kind, scale)[0]), scale)
    assert scaled == pytest.approx([plain, error], abs=error / 20)


def test_it_shifts_with_the_rewards(estimator, kind):
    # Unnormalised weights sum to 1 only on average, unless the policy is the logger.
    policy = int(estimator.name == "importance")
    plain, error = estimate(estimator, replays(kind)[policy])
    replay = replays(kind, 1.0, 1e4)[policy]
    shifted = estimate(estimator, replay)[0] + (replay.question.level - 1e4) * DISCOUNTS.sum()
    assert shifted == pytest.approx(plain, abs=error / 4)
