"""A simulator must not let a run through a wall that the logger walks round."""

import numpy as np
import pytest
from numeric_worlds import CartPole
from state_worlds import PointMaze, SlipperyMaze
from trainings import candidate_of, training_on, true_value

import kinrl
from kinrl.simulator.columns import Columns, amounts_in
from kinrl.simulator.passages import Passages


def passages_of(world, seed):
    log = kinrl.read_log(world.log(8000, seed), observation="x*")
    columns = Columns.of(log.episodes, range(len(log.codebook.columns)), amounts_in(log.episodes, log.codebook))
    return Passages.of(log.episodes, columns)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("world", [PointMaze, SlipperyMaze])
def test_a_step_inside_a_wall_is_blocked_and_one_along_the_logger_s_way_is_not(world, seed):
    before, after = np.array([[10.0, 9], [17, 9], [10, 9]]), np.array([[10.0, 10], [17, 10], [10, 9]])
    assert passages_of(world(), seed).blocks(before, after).tolist() == [True, False, False]


def test_speeds_that_one_push_changes_together_are_no_floor():
    assert passages_of(CartPole(), 0) is None


def test_the_policy_goes_round_the_walls():
    world = PointMaze()
    training = training_on(world, 12_000)
    assert true_value(world, training, candidate_of(training).policies, 200) > world.logger_value() + 10
