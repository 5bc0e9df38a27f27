"""Numbers that stand for separate states are read as labels, and amounts never are."""

import numpy as np
import polars as pl
import pytest
from drift_worlds import WORLDS as DRIFTS
from numeric_worlds import WORLDS as AMOUNTS
from state_worlds import WORLDS

import kinrl


def columns_of(frame, **roles):
    return kinrl.read_log(frame, observation="x*", **roles).codebook.columns


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", ["taxi", "cliff", "large lake", "garnet", "large garnet"])
def test_numbers_of_states_are_names(name, seed):
    log = kinrl.read_log(WORLDS[name](seed).log(4000, seed), observation="x*")
    [column] = log.codebook.columns
    assert column.nominal and column.edges is None
    assert any("'x0' have little in common" in note for note in log.notes)


@pytest.mark.parametrize("name", ["maze", "taxi, scaled"])
def test_coordinates_are_labels_that_keep_their_order(name):
    columns = columns_of(WORLDS[name]().log(8000, 0))
    assert [(each.edges, each.nominal) for each in columns] == [(None, False)] * len(columns)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("world", [AMOUNTS["stock"], DRIFTS["shelf"], DRIFTS["seats"], DRIFTS["queue"]])
def test_amounts_are_not_names(world, seed):
    log = kinrl.read_log(world(seed).log(3000 * (1 + 2 * seed), seed), observation="x*")
    assert not any(each.nominal for each in log.codebook.columns)
    assert not any("read as labels" in note for note in log.notes)


@pytest.mark.parametrize("seed", range(10, 14))
def test_a_coordinate_that_is_rough_at_walls_is_no_name(seed):
    assert not any(each.nominal for each in columns_of(WORLDS["slippery maze"]().log(20_000, seed)))


def test_dates_and_ages_stay_numbers_however_rough_their_effects():
    rng, episode, step = np.random.default_rng(0), *np.divmod(np.arange(12_000), 60)
    day, age = step + episode % 40, 20 + episode % 50
    rewards = (day % 7 > 4) + rng.normal(size=70)[age] + 0.1 * rng.normal(size=len(day))
    frame = pl.DataFrame({"episode": episode, "x0": day, "x1": age, "action": rng.integers(2, size=len(day))})
    assert all(each.edges for each in columns_of(frame.with_columns(reward=rewards), propensity=0.5))


def test_coordinates_beside_a_measurement_that_carries_over_stay_numbers():
    frame = WORLDS["maze"]().log(8000, 0)
    noise = pl.Series(np.random.default_rng(0).normal(size=frame.height))
    assert columns_of(frame.with_columns(x2=noise))[1].edges is None
    assert columns_of(frame.with_columns(x2=noise.ewm_mean(alpha=0.3)))[1].edges


def test_the_user_has_the_last_word():
    frame = WORLDS["large garnet"]().log(3000, 0)
    assert columns_of(frame, numeric="x0")[0].edges
    assert columns_of(DRIFTS["shelf"]().log(1000, 0), categorical="x0")[0].nominal


def test_a_list_of_numbers_is_read_as_its_columns_would_be():
    frame = WORLDS["taxi, scaled"]().log(4000, 0)
    listed = frame.with_columns(state=pl.concat_list("^x.$")).drop("^x.$")
    found = kinrl.read_log(listed, observation="state*").codebook.columns
    assert [each.labels for each in found] == [each.labels for each in columns_of(frame)]
