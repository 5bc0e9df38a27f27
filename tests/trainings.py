"""The simulator's learner alone. A fit would also train it on each fold, which takes three times as long."""

from types import SimpleNamespace

import numpy as np
from players import player_of

import kinrl
from kinrl.learners.protocol import Training
from kinrl.learners.shape import LogShape
from kinrl.learners.simulated import Simulated
from kinrl.preprocessing.estimands import estimand_of
from kinrl.settings import Settings


def training_on(world, rows, seed=0):
    settings, rng = Settings(discount=world.discount, method="simulator"), np.random.default_rng(seed)
    log = estimand_of(kinrl.read_log(world.log(rows, seed), observation="x*"), settings, rng).log
    return Training(log, settings, LogShape.of(log), rng, (), None)


def candidate_of(training):
    return next(Simulated().candidates(training))


def true_value(world, training, policies, trials=None):
    def policy(task):
        return policies.pool.policy.for_tasks(np.array([training.log.task_names.index(task)]))

    return world.value(player_of(world, SimpleNamespace(codebook=training.log.codebook, policy=policy)), trials)
