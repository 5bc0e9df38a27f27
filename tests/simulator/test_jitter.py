import numpy as np
import polars as pl
import pytest

import kinrl
from kinrl.features.history import History, HistoryFeature, inputs_of
from kinrl.simulator.columns import Columns
from kinrl.simulator.jitter import Jitter

FIRST, SECOND = HistoryFeature("", 0), HistoryFeature("", 1)
CHANGE, GAP = HistoryFeature("", 0, summary="change"), HistoryFeature("", 0, less=SECOND)
HISTORY, SCALES = History((FIRST, SECOND, CHANGE, GAP), 2), np.array([2.0, 3.0, 0.5, 4.0])


def episodes_of(readings):
    table = {"episode": np.arange(len(readings)) // 20, "x0": readings[:, 0], "x1": readings[:, 1]}
    table |= {"action": np.arange(len(readings)) % 2, "reward": readings[:, 0]}
    return kinrl.read_log(pl.DataFrame(table), observation="x*").episodes


def inputs(episodes):
    return HISTORY.values(episodes.offsets, inputs_of(episodes)) / SCALES


def jittered(readings, seed):
    episodes = episodes_of(readings)
    columns = Columns.of(episodes, [0, 1], {})
    rows = {"standard": inputs(episodes), "departures": columns.targets(episodes)[0], "goes on": episodes.steps > 0}
    batch = {name: values[:, None] for name, values in rows.items()}
    found = Jitter.of(columns, HISTORY, SCALES).added_to(batch, np.random.default_rng(seed))
    return columns, episodes.followed, found["standard"][:, 0], found["departures"][:, 0]


@pytest.mark.parametrize("seed", range(3))
def test_the_inputs_are_those_of_noisy_readings_and_the_targets_lead_to_the_true_next_row(seed):
    readings = np.random.default_rng(seed).normal(size=(1200, 2)).cumsum(axis=0)
    columns, rows, standard, departures = jittered(readings, seed)
    noisy = standard[:, :2] * SCALES[:2]
    np.testing.assert_allclose(standard, inputs(episodes_of(noisy)), atol=1e-4)
    for place, number in enumerate(columns.numbers[1:]):
        assert (noisy - readings)[:, place].std() == pytest.approx(0.1 * number.scale, rel=0.1)
        reached = number.value(noisy[rows, place], departures[rows, place + 1])
        np.testing.assert_allclose(reached, readings[rows + 1, place], atol=1e-4)


def test_a_column_of_few_values_is_left_alone():
    readings = np.random.default_rng(0).normal(size=(1200, 2)).cumsum(axis=0)
    readings[:, 1] = np.arange(1200) % 97 / 2
    np.testing.assert_allclose(jittered(readings, 0)[2][:, 1] * SCALES[1], readings[:, 1])
