from itertools import pairwise, product

import numpy as np
import pytest

from kinrl.features.history import MISSING, NEVER, NO_ACTION, NUMBER, History, HistoryFeature

NAN = np.nan


def by_steps(history, offsets, inputs):
    rows = []
    for first, stop in pairwise(offsets):
        memory = history.begin(1)
        for row in inputs[first:stop]:
            memory = history.advance(memory, row[None])
            rows.append(memory[0, 0])
    return np.array(rows)


def in_a_batch(history, offsets, inputs):
    return history.values(np.asarray(offsets), inputs)


@pytest.mark.parametrize("compute", [by_steps, in_a_batch])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"fill": 9.0}, [9, 2, 2, 6, 1, 4]),
        ({"summary": "change"}, [0, 0, 0, 4, -5, 0]),
        ({"summary": "mean"}, [0, 2, 2, 4, 3, 4]),
        ({"summary": "mean", "rate": 0.75}, [0, 2, 2, 5, 2, 4]),
        ({"summary": "mean", "restart": 1}, [0, 2, 2, 6, 3.5, 4]),
        ({"code": MISSING}, [1, 0, 1, 0, 0, 0]),
        ({"code": MISSING, "summary": "earlier", "lag": 1}, [0, 1, 0, 1, 0, 0]),
        ({"code": 2, "summary": "earlier", "lag": 3}, [0, 0, 0, 0, 1, 0]),
        ({"less": HistoryFeature("the step", 2), "fill": 9.0}, [9, 1, 1, 3, -3, 4]),
        ({"code": 2, "summary": "since", "fill": 10.0}, [11, 1, 2, 3, 4, 11]),
        ({"code": MISSING, "summary": "total"}, [1, 1, 2, 2, 2, 0]),
    ],
    ids=str,
)
def test_each_summary_of_two_short_episodes(compute, options, expected):
    readings, last_actions = [NAN, 2, NAN, 6, 1, 4], [NO_ACTION, 0, 0, 1, 0, NO_ACTION]
    inputs = np.column_stack([readings, last_actions, [0, 1, 2, 3, 4, 0]])
    history = History((HistoryFeature("x", 0, **options),), columns=1)
    np.testing.assert_allclose(compute(history, [0, 5, 6], inputs)[:, 0], expected)


@pytest.mark.parametrize("compute", [by_steps, in_a_batch])
def test_labels_that_spell_numbers_are_read_as_those_and_others_are_no_news(compute):
    history = History((HistoryFeature("x", 0, numbers=(None, 10.0, 25.0), fill=-1.0),), columns=1)
    inputs = np.column_stack([[0, 2, 7, 1], np.zeros(4), range(4)])
    np.testing.assert_allclose(compute(history, [0, 4], inputs)[:, 0], [-1, 25, 25, 10])


@pytest.mark.parametrize("seed", range(3))
def test_a_batch_equals_one_step_at_a_time(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 30, 8)
    offsets, rows = np.append(0, lengths.cumsum()), lengths.sum()
    steps = np.concatenate([np.arange(length) for length in lengths])
    numbers = np.where(rng.random(rows) < 0.3, NAN, rng.standard_cauchy(rows))
    last_actions = np.where(steps, rng.integers(3, size=rows), NO_ACTION)
    inputs = np.column_stack([numbers, rng.integers(5, size=rows), last_actions, steps])
    signals = [(0, NUMBER, ()), (0, MISSING, ()), (1, 2, ()), (1, NUMBER, (None, 3.0, None, 8.0)), (2, 1, ())]
    choices = product(signals, ["latest", "change", "mean", "since", "total"], [0.0, 0.4], [NEVER, 2])
    features = (
        HistoryFeature("x", place, code, summary, rate, restart, rng.normal(), spelled)
        for (place, code, spelled), summary, rate, restart in choices
    )
    others = [HistoryFeature("x", 1, 2, "earlier", lag=lag) for lag in (1, 2, 8)]
    others += [HistoryFeature("x", 0, less=HistoryFeature("y", 1, numbers=signals[3][2]))]
    history = History((*features, *others), columns=2)
    values = history.values(offsets, inputs)
    assert np.isfinite(values).all()
    np.testing.assert_allclose(values, by_steps(history, offsets, inputs), atol=1e-12)
