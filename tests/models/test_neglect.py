import numpy as np
import polars as pl
import pytest

import kinrl
from kinrl.models.neglect import Neglect
from kinrl.policies.alphabet import Alphabet

LIKED, DISLIKED = 0.8, 0.1
CALM, FIXED = ("calm", "wait", 0, LIKED), ("alarm", "fix", -1, LIKED)


def neglect_in(steps):
    """And each row's cell."""
    frame = pl.DataFrame(steps, ["observation", "action", "reward", "propensity"], orient="row")
    episodes = kinrl.read_log(frame.with_columns(episode=0), allow_leaks=True).episodes
    neglect = Neglect.of(episodes)
    return neglect, neglect.cells_of(episodes.observations, episodes.moves)


def test_a_cheaper_move_that_never_leaves_an_alarm_puts_off_its_repair():
    waits = [("alarm", "wait", 0, DISLIKED)] * 5
    neglect, cells = neglect_in([*waits, FIXED, CALM, *waits[:2], FIXED, CALM, CALM])
    assert neglect.dead_ends.flat[cells].tolist() == [True] * 5 + [False] * 2 + [True] * 2 + [False] * 3
    assert neglect.risks.flat[cells[[0, 5]]].tolist() == [1 / 9, 0]
    assert neglect.most == {0: 5}


def test_a_move_that_clearly_leaves_as_often_as_the_favourite_puts_nothing_off():
    neglect, _ = neglect_in([("alarm", "wait", 0, DISLIKED), CALM, FIXED, CALM] * 10)
    assert not neglect.most and not neglect.risks.any()


@pytest.mark.parametrize(("others", "put_off"), [(1, False), (40, True)])
def test_a_dearer_move_that_keeps_to_an_observation_counts_only_where_that_is_rare(others, put_off):
    steps = [("hot", "heat", -1, DISLIKED), *[("hot", "wait", 0, LIKED)] * 2, *[("cold", "heat", -1, LIKED)] * others]
    neglect, cells = neglect_in(steps * 2)
    assert (neglect.risks.flat[cells[0]] > 0) == put_off


def test_a_logger_without_likings_corrects_nothing():
    assert not neglect_in([("alarm", "wait", 0, 0.5), ("alarm", "fix", -1, 0.5), ("calm", "wait", 0, 0.5)] * 2)[0].most


@pytest.mark.parametrize(
    ("seen", "moves", "doubted"),
    [
        ("11111111", "00000000", "00011111"),
        ("10101010", "00000000", "00000011"),
        ("11111111", "00010001", "00000000"),
        ("11101111", "00010000", "00000001"),
        ("11110000", "00001111", "00011111"),
    ],
)
def test_all_that_follows_more_delays_of_a_correction_than_any_logged_is_in_doubt(seen, moves, doubted):
    withheld = np.array([[-1, -1], [1, -1]])
    neglect = Neglect(Alphabet.of_column(2), withheld, 0.0 * withheld, withheld < -1, {1: 3})
    seen, moves = (np.array([*each], int)[:, None] for each in (seen, moves))
    assert neglect.prolonged(seen[..., None], moves)[:, 0].tolist() == [each == "1" for each in doubted]
