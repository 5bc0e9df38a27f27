import numpy as np
import polars as pl
import pytest

import kinrl
from kinrl.features.task_means import TaskMeans, pieces_for_means


@pytest.fixture(scope="module")
def pieces():
    """Three tasks of 40 episodes, whose rewards have levels of their own."""
    rng, rows = np.random.default_rng(0), np.arange(1200)
    columns = {"task": rows // 400, "episode": rows // 10, "action": rng.integers(2, size=1200)}
    return pieces_for_means(kinrl.read_log(pl.DataFrame(columns | {"reward": rng.normal(rows // 400)})).episodes)


def test_a_row_does_not_help_to_make_its_own_tasks_mean(pieces):
    means, changed = TaskMeans.of(pieces, pieces.rewards, 3), pieces.rewards.copy()
    changed[:10] += 100
    moved = means.within(pieces, changed) - means.within(pieces, pieces.rewards)
    assert moved[:10] == pytest.approx(0, abs=1e-9)
    assert moved[10:20] == pytest.approx(1000 / (300 + means.strength))


def test_a_running_mean_is_of_the_task_s_earlier_rows_that_are_known(pieces):
    signal = np.where(np.arange(1200) % 7, pieces.rewards, np.nan)
    means = TaskMeans.of(pieces, signal, 3)
    earlier = [signal[row // 400 * 400 : row] - means.centre for row in range(1200)]
    slow = [means.centre + np.nansum(each) / (np.isfinite(each).sum() + means.strength) for each in earlier]
    assert means.so_far(pieces, signal) == pytest.approx(slow)


def test_a_tasks_mean_does_not_give_away_what_an_episode_will_earn(pieces):
    """With only the episode itself left out, the correlation within a task would be -1."""
    own = TaskMeans.of(pieces, pieces.rewards, 3).without_own(pieces, pieces.rewards)[pieces.firsts]
    for task in range(3):
        chosen = pieces.tasks == task
        assert np.corrcoef(own[chosen], pieces.per_episode(pieces.rewards)[chosen])[0, 1] > -0.6
