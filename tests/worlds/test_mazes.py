import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.csgraph import connected_components

from kinrl import InputError, worlds
from kinrl.worlds.hallway import hallway2_world


def test_a_maze_follows_the_rules(dense):
    world = worlds.maze(".... .#.# ...G")
    transition, observation, reward = dense(world)
    corner, goal = world.states.index("r1c1"), world.states.index("r3c4")
    east = dict(zip(world.states, transition[world.actions.index("east"), corner], strict=True))
    assert {state: chance for state, chance in east.items() if chance} == pytest.approx(
        {"r1c2": 0.7, "r2c1": 0.1, "r1c1": 0.2}
    )
    assert_allclose(transition[world.actions.index("stay")], np.eye(10))
    assert world.observations[observation[0, corner].argmax()] == "open-ES"
    assert_allclose(np.sort(observation[0, corner]), [0] + [0.2 / 15] * 15 + [0.8])
    assert observation[0, goal, world.observations.index("goal")] == 1
    assert set(np.nonzero(reward)[2]) == {goal} and world.start[goal] == 0 and world.stops_at_reward


@pytest.mark.parametrize("layout", ["", "...", "..G ..", ".x G."])
def test_bad_layouts_are_refused(layout):
    with pytest.raises(InputError, match="maze"):
        worlds.maze(layout)


def test_the_ten_tasks_form_three_families():
    tasks = list(worlds.paper_mazes().values())
    assert [tasks.count(world) for world in dict.fromkeys(tasks)] == [3, 3, 4]


def test_moving_the_goal_of_hallway2(shared_data, dense):
    original = worlds.read_pomdp(shared_data / "pomdp" / "Hallway2.pomdp")
    moved = worlds.move_hallway2_goal(original, 0)
    assert set(np.nonzero(dense(moved)[2])[2]) == {0, 1, 2, 3}
    assert moved.start[:4].sum() == 0 < moved.start[68]
    for ours, theirs in zip(dense(worlds.move_hallway2_goal(moved, 17)), dense(original), strict=True):
        assert_allclose(ours, theirs, atol=1e-4)
    with pytest.raises(InputError, match="not the Hallway2"):
        worlds.move_hallway2_goal(worlds.maze(".G"), 0)


@pytest.mark.parametrize("task", range(3))
def test_goals_in_opposite_corners_look_the_same_to_the_agent(dense, task):
    near, far = (worlds.move_hallway2_goal(hallway2_world(), cell) for cell in worlds.HALLWAY2_GOALS[task::3])
    cells, headings = np.divmod(np.arange(92), 4)
    turned = 4 * (22 - cells) + (headings + 2) % 4
    transition, observation, reward = dense(far)
    rotated = transition[:, turned][:, :, turned], observation[:, turned], reward[:, turned][:, :, turned]
    for ours, theirs in zip((near.start, *dense(near)), (far.start[turned], *rotated), strict=True):
        assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_random_worlds_hang_together(dense, seed):
    maze = worlds.random_maze(seed, rows=5, columns=6, walls=14)
    assert len(maze.states) == 16
    assert connected_components(dense(maze)[0].sum(axis=0), connection="weak")[0] == 1
    assert connected_components(dense(worlds.random_pomdp(seed))[0].sum(axis=0), connection="strong")[0] == 1
