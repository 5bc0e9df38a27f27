from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from kinrl import Log, arrays, read_log
from kinrl.logs import paging
from kinrl.logs.merging.overlap import merged
from kinrl.logs.merging.sketches import seen_share, sketch

REWARDS = {
    "continuous": lambda rng, size: rng.normal(size=size).round(2),
    "binary": lambda rng, size: rng.integers(2, size=size),
    "rare": lambda rng, size: (rng.random(size) < 0.02).astype(int),
}


def trial(seed, rewards="binary", tasks=4, episodes=60, length=1):
    """Rows in order of time."""
    rng, rows = np.random.default_rng(seed), np.arange(tasks * episodes * length)
    return pl.DataFrame(
        {
            "task": rows % tasks,
            "episode": rows // (tasks * length),
            "action": rng.integers(2, size=len(rows)),
            "reward": REWARDS[rewards](rng, len(rows)),
        }
    )


def as_saved(log):
    return Log.from_arrays(*log.to_arrays())


def rows_of(log):
    return log.to_frame().rows()


READERS = {
    "named": read_log,
    "one long episode": lambda frame: read_log(frame.drop("episode")),
    "independent": lambda frame: read_log(frame.drop("episode"), independent=True),
    "saved without names": lambda frame: replace(read_log(frame), episode_names=None),
}


@pytest.mark.parametrize(("rewards", "length"), [("continuous", 1), ("binary", 5), ("rare", 1)])
@pytest.mark.parametrize("reader", READERS)
def test_an_overlapping_file_adds_only_what_is_new(reader, length, rewards):
    frame, read = trial(0, rewards, episodes=300 // length, length=length), READERS[reader]
    read_more = read_log if reader == "saved without names" else read
    old, whole = as_saved(read(frame[:810])), rows_of(read(frame))
    for more in (frame, frame[400:]):
        found = merged(old, read_more(more))
        assert rows_of(found.log) == whole
        assert found.changed_tasks == ("0", "1", "2", "3")
        assert f"Skipped {len(more) - 390} rows" in found.notes[0] and found.notes[0] in found.log.notes
    for again in (frame, frame[200:600]):
        retried = merged(as_saved(found.log), read_more(again))
        assert retried.changed_tasks == () and rows_of(retried.log) == whole


@pytest.mark.parametrize("rewards", REWARDS)
@pytest.mark.parametrize("reader", ["named", "independent"])
@pytest.mark.parametrize(("tasks", "episodes"), [(1, 40), (200, 1)])
def test_nightly_files_are_all_added_and_retries_are_not(reader, rewards, tasks, episodes):
    read = READERS[reader]
    log = read(trial(0, rewards, tasks, episodes))
    for night in range(1, 4):
        more = read(trial(night, rewards, tasks, episodes))
        log = merged(log, more).log
        assert log.episodes.rows == (night + 1) * tasks * episodes
    assert merged(log, more).changed_tasks == ()
    if reader == "named" or rewards == "continuous":
        assert merged(log, read(trial(2, rewards, tasks, episodes))).changed_tasks == ()


def test_a_file_that_starts_in_the_middle_of_an_episode():
    frame = trial(0, "continuous", tasks=1, episodes=20, length=10)
    found = merged(read_log(frame[:155]), read_log(frame[33:]))
    assert rows_of(found.log) == rows_of(read_log(frame))
    assert "Extended 1 episode that had grown." in found.notes


def test_only_tasks_with_news_change():
    frame = trial(0, "continuous").with_columns(done=False)
    revised = frame.with_columns(
        reward=pl.when(task=1, episode=7).then(9.0).otherwise("reward"),
        done=(pl.col("task") == 3) & (pl.col("episode") == 2),
    )
    found = merged(read_log(frame), read_log(revised))
    assert found.changed_tasks == ("1", "3")
    assert sorted(found.log.episodes.rewards) == sorted(revised["reward"])
    assert found.log.episodes.ended.sum() == 1


def customers(seed, rows=2000):
    """The same people every time, with new actions and rewards."""
    people = np.random.default_rng(99).normal(size=rows)
    return trial(seed, tasks=1, episodes=rows).select("action", "reward", observation=people)


def test_rows_in_another_order_are_recognised_but_the_same_people_again_are_not():
    old = read_log(customers(0)[:1500], independent=True)
    shuffled = read_log(customers(0)[500:].sample(fraction=1, shuffle=True, seed=0), independent=True)
    assert merged(old, shuffled).log.episodes.rows == 2000
    assert seen_share(sketch(old), shuffled) == pytest.approx(2 / 3, abs=0.05)
    again = read_log(customers(1), independent=True)
    assert merged(old, again).log.episodes.rows == 3500
    assert seen_share(sketch(old), again) == 0


def test_warnings_of_a_small_file_do_not_outlive_the_merge():
    frame = trial(0)
    more = read_log(frame[-4:])
    assert more.warnings and merged(read_log(frame[:-4]), more).log.warnings == ()


def test_days_count_from_the_first_row_of_both(saved):
    old = read_log(saved("episode,action,reward 2024-01-01,a,1 2024-01-02,b,2"))
    both = merged(old, read_log(saved("episode,action,reward 2024-01-02,b,2 2024-01-05,b,3"))).log
    assert both.times.tolist() == [0, 1, 4]
    assert both.dates.tolist() == [19723, 19724, 19727]


@pytest.mark.parametrize(("rewards", "length"), [("continuous", 1), ("binary", 1), ("rare", 5)])
@pytest.mark.parametrize("reader", ["named", "independent"])
def test_the_share_of_rows_that_a_fit_has_seen(reader, length, rewards):
    frame, read = trial(0, rewards, episodes=3000 // length, length=length), READERS[reader]
    small = sketch(read(frame[:8000]))
    assert small.nbytes < 50_000
    assert seen_share(small, read(frame[:8000])) == 1
    assert seen_share(small, read(frame)) == pytest.approx(2 / 3, abs=0.06)
    assert seen_share(small, read(frame[7000:])) == pytest.approx(1 / 5, abs=0.08)
    assert seen_share(small, read(frame[8000:])) == 0
    assert seen_share(small, read(trial(1, rewards, episodes=3000 // length, length=length))) == 0


def test_a_file_that_has_grown_for_many_small_tasks():
    frame = trial(0, "rare", tasks=60, episodes=5).drop("episode")
    assert rows_of(merged(read_log(frame[:180]), read_log(frame)).log) == rows_of(read_log(frame))


@pytest.mark.parametrize("reader", READERS)
def test_a_log_on_disk_has_the_same_sketch_and_rows(reader, monkeypatch):
    frame = trial(0, "continuous", length=5).with_columns(observation=pl.int_range(pl.len()).sin())
    whole = READERS[reader](frame)
    wanted = sketch(whole)
    monkeypatch.setattr(arrays, "BATCH_ROWS", 71)
    monkeypatch.setattr(arrays, "CACHED_ROWS", 71)
    monkeypatch.setattr(paging, "PAGED_ROWS", 0)
    mapped = READERS[reader](frame)
    assert sketch(mapped).tolist() == wanted.tolist()
    assert rows_of(mapped.select([3, 1])) == rows_of(whole.select([3, 1]))
    assert rows_of(mapped) == rows_of(whole)
