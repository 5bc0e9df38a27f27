"""A simulator must not let a run through a wall that the logger walks round."""

import numpy as np
import pytest
from outside_games import MountainCar, Pendulum
from state_worlds import HeavyMaze, PointMaze, SlipperyMaze
from trainings import candidate_of, training_on, true_value

import kinrl
from kinrl.simulator.columns import Columns, amounts_in
from kinrl.simulator.ground import Ground


def ground_of(world, seed):
    log = kinrl.read_log(world.log(8000, seed), observation="x*")
    columns = Columns.of(log.episodes, range(len(log.codebook.columns)), amounts_in(log.episodes, log.codebook))
    return Ground.of(log.episodes, columns)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("world", [HeavyMaze, PointMaze, SlipperyMaze])
def test_it_lacks_the_inside_of_a_wall_and_has_the_logger_s_way(world, seed):
    assert ground_of(world(), seed).lacks(np.array([[10.0, 10], [17, 10]])).tolist() == [True, False]


@pytest.mark.parametrize("world", [MountainCar, Pendulum])
def test_a_position_and_its_speed_are_no_ground_and_nor_are_a_sine_and_its_cosine(world):
    assert ground_of(world(), 0) is None


@pytest.mark.quality
def test_the_policy_goes_round_the_walls():
    world = HeavyMaze()
    training = training_on(world, 12_000)
    assert true_value(world, training, candidate_of(training).policies, 200) > world.logger_value() + 10
