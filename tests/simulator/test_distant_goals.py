"""A goal that the logger reaches, and a random policy all but never does."""

import numpy as np
from outside_games import MountainCar

import kinrl
from kinrl.learners import simulated
from kinrl.learners.protocol import Training
from kinrl.learners.shape import LogShape
from kinrl.settings import Settings
from kinrl.simulator.rollouts import played
from kinrl.simulator.world import Starts


def test_every_training_reaches_it_sooner_than_the_logger(monkeypatch):
    log = kinrl.read_log(MountainCar().log(8000, 0), observation="x*")
    settings, shape = Settings(discount=0.99, method="simulator"), LogShape.of(log)
    trainings = [Training(log, settings, shape, np.random.default_rng(seed), (), None) for seed in range(4)]
    simulator = simulated.simulator_of(trainings[0].rows)
    monkeypatch.setattr(simulated, "simulator_of", lambda rows, personal: simulator)

    def value(policies):
        rng = np.random.default_rng(0)
        runs = played(simulator, log.codebook, policies, Starts.of(log.episodes, 300, rng), 200, rng)
        return runs.returns(0.99 ** np.arange(200)).mean()

    learnt = [next(simulated.Simulated().candidates(each)).policies for each in trainings]
    assert min(map(value, learnt)) > 0.9 * value(None)
