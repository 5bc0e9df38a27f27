"""Fitted Q that is held near the logger, and the rule that chooses it."""

from types import SimpleNamespace

import numpy as np
import pytest
from outside_worlds import SysAdmin
from players import player_of

import kinrl
from kinrl.learners import ranks
from kinrl.learners.fitted_q.learner import FittedQ
from kinrl.learners.protocol import Training
from kinrl.learners.shape import LogShape
from kinrl.model_selection.rule import HeldOutGain, keeps_value, one_standard_error
from kinrl.settings import Settings


@pytest.mark.quality
def test_it_earns_more_than_either_the_logger_s_favourites_or_a_noisy_q():
    earned = []
    for seed in (11, 12, 13):
        world = SysAdmin(seed)
        log = kinrl.read_log(world.log(10_000, seed), observation="x*")
        training = Training(log, Settings(discount=world.discount), LogShape.of(log), np.random.default_rng(seed))
        found = {each.name: each.policies.pool for each in FittedQ().candidates(training)}
        fits = {
            name: SimpleNamespace(codebook=log.codebook, policy=lambda _, own=own: own.policy)
            for name, own in found.items()
        }
        earned.append([world.value(player_of(world, fits[name]), 300) for name in ("anchored", "cloned", "fitted-q")])
        # What an action is said to gain leaves out the pull towards the logger.
        anchored, plain = (found[name].q for name in ("anchored", "fitted-q"))
        np.testing.assert_array_equal(*(q.scores(q.memories(log.episodes)) for q in (anchored, plain)))
    anchored, *others = np.mean(earned, axis=0)
    assert anchored > max(others) + 2


@pytest.mark.parametrize(("gain", "winner"), [(-30, "bold"), (-5, "cloned"), (10, "cloned")])
def test_a_clear_loss_does_not_tie_with_a_noisy_gain(gain, winner):
    standings = {"cloned": HeldOutGain(gain, 4, ranks.LOGGER), "bold": HeldOutGain(100, 85, ranks.FITTED_Q)}
    assert one_standard_error(standings, lambda *_: 85) == winner


@pytest.mark.parametrize(("rank", "winner"), [(ranks.STEERING, "noisy"), (ranks.ANCHORED, "cloned")])
def test_only_a_simulator_s_policy_ties_by_its_own_noise(rank, winner):
    standings = {"cloned": HeldOutGain(30, 3, ranks.LOGGER), "noisy": HeldOutGain(40, 25, rank)}
    assert one_standard_error(standings, lambda *_: 25) == winner


def test_a_clear_loss_wins_only_where_nothing_seems_to_gain():
    cloned = HeldOutGain(-17, 5, ranks.LOGGER)
    for gain, winner in ((70, "bold"), (-5, "cloned")):
        standings = {"cloned": cloned, "bold": HeldOutGain(gain, 30, ranks.FITTED_Q, extrapolated=100)}
        assert one_standard_error(standings, lambda *_: 30) == winner


def test_a_tree_that_its_teacher_faults_is_not_saved_by_a_lucky_estimate():
    full = HeldOutGain(10, 1, rank=1)
    assert keeps_value(full, claimed_loss=0.1, loss=-3, error=1)
    assert not keeps_value(full, claimed_loss=5, loss=-3, error=1)


@pytest.mark.parametrize(("gain", "winner"), [(95, "anchored"), (85, "free")])
def test_a_free_plan_must_lead_by_its_own_error_however_alike_the_two_are(gain, winner):
    standings = {"free": HeldOutGain(100, 10, ranks.CONTROLLER), "anchored": HeldOutGain(gain, 10, ranks.ANCHORED_PLAN)}
    assert one_standard_error(standings, lambda *_: 1) == winner
