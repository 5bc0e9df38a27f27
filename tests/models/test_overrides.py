import numpy as np
import polars as pl
import pytest

import kinrl
from kinrl.models.overrides import Overrides, dead_ends
from kinrl.models.rollout import Moment
from kinrl.policies.alphabet import Alphabet


def overrides_in(episodes, actions, propensities):
    columns = {"episode": episodes, "action": actions, "propensity": propensities, "reward": np.arange(len(actions))}
    return Overrides.of(kinrl.read_log(pl.DataFrame(columns)).episodes)


def test_a_stretch_stops_at_a_favourite_and_at_the_end_of_its_episode():
    actions, liked = [0] * 12 + [1] * 6, [0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1]
    found = overrides_in([0] * 10 + [1] * 8, actions, np.where(liked, 0.8, 0.2))
    assert found.longest.tolist() == [5, 4]


def test_a_logger_without_likings_is_never_overridden():
    assert overrides_in([0] * 6, [0, 0, 0, 0, 0, 1], [0.5] * 6).longest is None


def test_a_dead_end_is_a_disliked_choice_that_never_leaves_what_the_favourite_leaves():
    steps = [("alarm", "wait", 0.1), ("alarm", "tap", 0.1), ("calm", "tap", 0.1), ("calm", "wait", 0.8)]
    steps += [("calm", "tap", 0.1), ("alarm", "fix", 0.8), ("calm", "fix", 0.1), ("calm", "wait", 0.8)]
    frame = pl.DataFrame(steps, ["observation", "action", "propensity"], orient="row")
    log = kinrl.read_log(frame.with_columns(episode=0, reward=np.arange(8.0)))
    episodes, alphabet = log.episodes, Alphabet.seen_in(log.episodes)
    found = dead_ends(episodes, alphabet)[alphabet.symbols(episodes.observations), episodes.moves]
    assert found.tolist() == [True] + [False] * 7


def run(seen, moves, overrides):
    one = np.ones(1)
    steps = zip(seen, moves, overrides, strict=True)
    return [
        Moment(one, np.array([[int(at)]]), np.array([int(move)]), np.array([own == "1"]), one, one, one)
        for at, move, own in steps
    ]


@pytest.mark.parametrize(
    ("seen", "moves", "overrides", "doubted"),
    [
        ("00000000", "00000000", "11111111", "00011111"),
        ("01010101", "00000000", "11111111", "00000011"),
        ("00000000", "00011100", "11111111", "00000000"),
        ("00000000", "00000000", "00000000", "00000000"),
        ("10000111", "10000111", "01111000", "00001111"),
    ],
)
def test_all_that_follows_a_longer_override_than_any_logged_is_in_doubt(seen, moves, overrides, doubted):
    found = Overrides(np.array([3, 3])).prolonged(run(seen, moves, overrides))
    assert found[:, 0].tolist() == [each == "1" for each in doubted]
