"""What must hold of every estimator in the registry, on short episodes of labels and of numbers."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from samples import machines_frame

import kinrl
from kinrl import worlds
from kinrl.evaluation.estimators import ESTIMATORS
from kinrl.evaluation.targets import ByRow
from kinrl.learners.shape import LogShape
from kinrl.model_selection.splits import make_folds
from kinrl.model_selection.validation import replay_of, validations_for
from kinrl.pipeline.named_policies import target_of
from kinrl.policies.deterministic import DeterministicController
from kinrl.preprocessing.estimands import estimand_of
from kinrl.settings import Settings

DISCOUNTS = 0.95 ** np.arange(4)

pytestmark = [
    # The simulator is too slow to learn for each case here, and has its own tests.
    pytest.mark.parametrize(
        "estimator", [each for each in ESTIMATORS if each.basis != "simulator"], ids=lambda each: each.name
    ),
    pytest.mark.parametrize("kind", ["labels", "numbers"]),
]


def machines_value(share):
    # Wear starts at 1 on average, and grows by a half at each step.
    running, wear = 0.7 + 0.3 * share, [1.0]
    for _ in range(3):
        wear.append(running * wear[-1] + 0.5)
    return running * DISCOUNTS @ (2 - np.array(wear))


@cache
def known(kind):
    """A log, a policy, the exact value of following it in a share of the decisions, and the logger as a policy."""
    if kind == "numbers":
        log = kinrl.read_log(machines_frame(np.random.default_rng(1), 4000, 4), observation=["wear", "humidity"])
        return log, "always=run", machines_value, ByRow(np.tile([0.7, 0.3], (4000, 1)))
    world = worlds.random_pomdp(3, states=3, actions=2, observations=3)

    def value(share):
        mixture = DeterministicController.constant(np.array([1 - share, 1 + share]) / 2, 1)
        return worlds.exact_value(world, mixture, horizon=4)

    return worlds.collect(world, episodes=1500, steps=4), f"always={world.actions[1]}", value, "uniform"


@cache
def replays(kind, scale=1.0, shift=0.0):
    (log, policy, _, logger), rng = known(kind), np.random.default_rng(0)
    log = replace(log, episodes=replace(log.episodes, rewards=scale * log.episodes.rewards + shift))
    estimand = estimand_of(log, Settings(), rng)
    folds = make_folds(estimand.log.episodes, 3, rng, personal=False)
    validations = validations_for(estimand, LogShape.of(estimand.log), folds, [None] * 3, rng)
    for each in validations:
        each.delay = 3  # So that the first-order estimator applies.
    return [replay_of(validations, [target_of(each, estimand.log)] * 3) for each in (policy, logger)]


def estimate(estimator, replay):
    """With its standard error."""
    if (scores := estimator.scores(replay)) is None:
        assert replay.estimand.log.episodes.numbers, "every estimator applies to labels"
        pytest.skip("it does not apply to numbers")
    return scores.estimate, np.linalg.norm(scores.influences)


def test_it_is_near_the_exact_value(estimator, kind):
    replay, value = replays(kind)[0], known(kind)[2]
    # The first-order estimator follows the tangent at the logger.
    share = 1e-6 if estimator.name == "first_order" else 1
    exact = value(0) + (value(share) - value(0)) / share
    found, error = estimate(estimator, replay)
    assert abs(found - exact) < 3 * error < abs(value(1) - replay.estimand.returns.mean())


def test_the_logger_is_worth_what_it_earned(estimator, kind):
    replay = replays(kind)[1]
    returns = replay.estimand.returns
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
    shifted = estimate(estimator, replay)[0] + (replay.estimand.level - 1e4) * DISCOUNTS.sum()
    assert shifted == pytest.approx(plain, abs=error / 4)
