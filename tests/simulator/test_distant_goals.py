"""A goal that the logger reaches, and a random policy all but never does."""

import numpy as np
import pytest
from outside_games import MountainCar
from trainings import candidate_of, training_on, true_value


@pytest.mark.quality
def test_policies_reach_it_sooner_than_the_logger():
    world = MountainCar()
    trainings = [training_on(world, 8000, seed) for seed in range(2)]
    earned = [true_value(world, each, candidate_of(each).policies, 50) for each in trainings]
    assert np.mean(earned) > world.logger_value(trials=100) + 4
