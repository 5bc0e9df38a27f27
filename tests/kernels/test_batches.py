"""Work done a batch of rows at a time gives what it gives on all rows at once."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from samples import random_episodes

import kinrl
from kinrl import arrays
from kinrl.evaluation.excursions import outcomes
from kinrl.evaluation.weights import Weighted, discounts_for
from kinrl.features.history import History, HistoryFeature
from kinrl.logs import paging, splits
from kinrl.models import propensities


def test_batches_change_no_estimate(monkeypatch):
    rng = np.random.default_rng(0)
    episodes = random_episodes(rng, [*rng.integers(1, 9, 150), 200, 3], actions=3, symbols=3, unavailable=0.1)
    ratios, taken, expected = rng.choice([0, 0.5, 1.2, 1.5], (3, episodes.rows))

    def estimates():
        weighted = Weighted(episodes, ratios, discounts_for(episodes, 0.9, 100))
        robust = weighted.doubly_robust(taken, expected)
        return weighted.importance(), robust, *weighted.self_normalized(), outcomes(episodes, 2)

    whole = estimates()
    monkeypatch.setattr(arrays, "BATCH_ROWS", 64)
    monkeypatch.setattr(paging, "PAGED_ROWS", 100)
    for found, wanted in zip(estimates(), whole, strict=True):
        assert found == pytest.approx(wanted, rel=1e-5, abs=1e-9)


def test_chunks_change_no_estimated_propensity(monkeypatch):
    rng = np.random.default_rng(0)
    seen, actions = rng.integers(3, size=(2, 280))
    actions = np.where(rng.random(280) < 0.6, seen, actions)
    log = kinrl.read_log(
        pl.DataFrame({"episode": np.arange(280) // 4, "observation": seen, "action": actions, "reward": 0})
    )
    whole = propensities.estimate_behaviour(log, np.random.default_rng(0)).propensities
    assert whole[actions == seen].mean() == pytest.approx(0.6 + 0.4 / 3, abs=0.1)
    monkeypatch.setattr(propensities, "_CHUNK_ROWS", 64)
    assert propensities.estimate_behaviour(log, np.random.default_rng(0)).propensities == pytest.approx(whole)


def test_a_sample_keeps_small_tasks_whole_and_fills_its_room(monkeypatch):
    monkeypatch.setattr(splits, "MAX_TRAINING_ROWS", 1000)
    rng, tasks = np.random.default_rng(0), np.repeat(np.arange(4), [2, 300, 8, 200])
    episodes = replace(random_episodes(rng, [10] * len(tasks)), tasks=tasks)
    sample = splits.manageable(episodes, rng)
    assert np.bincount(sample.tasks).tolist() == [2, 45, 8, 45]
    assert splits.manageable(sample, rng) is sample


def test_a_wide_log_gives_a_smaller_sample(monkeypatch):
    monkeypatch.setattr(splits, "_MOST_CELLS", 600)
    monkeypatch.setattr(splits, "_LEAST_TRAINING_ROWS", 50)
    rng = np.random.default_rng(0)
    for columns, rows in ((1, 400), (4, 150), (30, 50)):
        frame = pl.DataFrame(rng.normal(size=(400, columns)), [f"x{place}" for place in range(columns)], orient="row")
        frame = frame.with_columns(action=rng.integers(2, size=400), reward=rng.normal(size=400))
        assert splits.manageable(kinrl.read_log(frame, observation="x*", independent=True).episodes, rng).rows == rows


def test_a_batch_of_inputs_is_freed_without_waiting_for_the_garbage_collector():
    history = History((HistoryFeature("", 0, less=HistoryFeature("", 1)),), 2)
    inputs = np.ones((5, 4))
    gc.disable()
    try:
        history.values(np.array([0, 5]), inputs)
        watched, inputs = weakref.ref(inputs), None
        assert watched() is None
    finally:
        gc.enable()
