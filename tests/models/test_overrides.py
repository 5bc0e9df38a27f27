import numpy as np
import polars as pl
import pytest

import kinrl
from kinrl.models.overrides import Overrides
from kinrl.models.rollout import Moment


def overrides_in(episodes, actions, propensities):
    columns = {"episode": episodes, "action": actions, "propensity": propensities, "reward": np.arange(len(actions))}
    return Overrides.of(kinrl.read_log(pl.DataFrame(columns)).episodes)


def test_a_stretch_stops_at_a_favourite_and_at_the_end_of_its_episode():
    actions, liked = [0] * 12 + [1] * 6, [0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1]
    found = overrides_in([0] * 10 + [1] * 8, actions, np.where(liked, 0.8, 0.2))
    assert found.longest.tolist() == [5, 4]


def test_a_logger_without_likings_is_never_overridden():
    assert overrides_in([0] * 6, [0, 0, 0, 0, 0, 1], [0.5] * 6).longest is None


def run(rewards, overrides):
    one = np.ones(1)
    return [
        Moment(one, one, np.zeros(1, int), np.array([own]), reward * one, 0 * one, one)
        for reward, own in zip(rewards, overrides, strict=True)
    ]


@pytest.mark.parametrize(
    ("rewards", "overrides", "lost"),
    [
        ([0, -1, -2, -3, 0, 0], [True] * 6, 1 + 2),
        ([0, 1, 2, 3, 0, 0], [True] * 6, 0),
        ([0, -1, -2, -3, -4, -5], [True, True, True, False, True, True], 0),
        ([9, 0, -2, -4, -6, 0], [False] + [True] * 5, 2),
    ],
)
def test_a_fall_goes_on_once_the_longest_stretch_is_passed(rewards, overrides, lost):
    assert Overrides(np.array([3])).worsening(run(rewards, overrides), np.ones(6)) == lost
