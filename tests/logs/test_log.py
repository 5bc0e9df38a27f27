import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from kinrl import InputError, Log, read_log
from kinrl.logs.codebook import Codebook, Column
from kinrl.logs.episodes import NO_NEWS
from kinrl.logs.intake.pending import read_pending
from kinrl.logs.intake.reader import read_as_before
from kinrl.logs.roles import Roles


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
def test_a_written_log_reads_back(suffix, log, read, tmp_path, assert_same):
    log.write(tmp_path / f"log.{suffix}")
    assert_same(read(tmp_path / f"log.{suffix}"), log)


def test_the_frame_is_the_table_that_was_read(log, table):
    assert log.to_frame().equals(table)


def test_arrays_hold_the_whole_log(table, read, assert_same):
    log = read(table, moderator="observation", control="walked", task_feature="task").with_reward_observed()
    header, arrays = log.to_arrays()
    again = Log.from_arrays(json.loads(json.dumps(header)), arrays)
    assert_same(again, log)
    assert again.roles == log.roles
    for name, array in arrays.items():
        with pytest.raises(InputError, match="damaged"):
            Log.from_arrays(header, arrays | {name: array[:-1]})
    with pytest.raises(InputError, match="damaged"):
        Log.from_arrays(header, arrays | {"observations": arrays["observations"] + 9})
    with pytest.raises(InputError, match="later kinrl"):
        Log.from_arrays(header | {"format": 99}, arrays)


def test_select_takes_everything_along(table, read):
    log = read(table, control="walked")
    part, rows = log.select([5, 2]), log.episodes.rows_of(np.array([5, 2]))
    for values in (part.numbers["walked"], part.controls["walked"].values):
        np.testing.assert_array_equal(values, table["walked"].to_numpy()[rows])
    assert part.times.tolist() == table["episode"].gather(rows).to_list()


def test_derived_columns_match_what_an_agent_encodes(log, table):
    log = log.with_reward_observed().with_time_observed().with_time_observed()
    assert [column.source for column in log.codebook.columns] == ["table", "table", "reward", "time"]
    previous = None
    for codes, row in zip(log.episodes.observations, table.iter_rows(named=True), strict=True):
        seen = {name: row[name] for name in ("observation", "walked")}
        encoded = log.codebook.encode_step(seen, previous if row["step"] else None, row["step"])
        assert encoded[0].tolist() == codes.tolist()
        previous = row["reward"]


def test_few_rewards_are_observed_by_value(saved):
    log = read_log(saved("action,reward a,-1 a,0.5 a,-1")).with_reward_observed()
    assert log.codebook.columns[0].labels == ("-1", "0.5", None)
    assert log.episodes.observations[:, 0].tolist() == [3, 1, 2]


def test_recoding_matches_by_text_and_appends_actions(saved):
    log = read_log(saved("observation,action,reward 1,b,0 50,z,0 ,b,0"))
    recoded = log.recoded(Codebook(("c", "b"), (Column("seen", ("50", "7")),)))
    assert recoded.codebook.actions == ("c", "b", "z")
    assert recoded.episodes.actions.tolist() == [1, 2, 1]
    assert recoded.episodes.observations[:, 0].tolist() == [NO_NEWS, 1, NO_NEWS]
    binned = log.recoded(Codebook(("b", "z"), (Column("observation", ("low", "high", None), (10.0,)),)))
    assert binned.episodes.observations[:, 0].tolist() == [1, 2, 3]


def test_extending_keeps_old_codes(saved):
    old = read_log(saved("task,observation,action,reward,age m,x,b,1,30 n,y,c,2,40"), task_feature="age")
    new = read_log(saved("task,observation,action,reward,age a,,a,3,50 m,w,c,4,30"), task_feature="age")
    both = old.extended(new)
    assert (both.task_names, both.codebook.actions) == (("m", "n", "a"), ("b", "c", "a"))
    assert both.codebook.columns[0].labels == ("x", "y", "w", None)
    assert both.to_frame().select("task", "episode", "observation", "action", "reward", "age").rows() == [
        ("m", 1, "x", "b", 1, 30),
        ("m", 2, "w", "c", 4, 30),
        ("n", 1, "y", "c", 2, 40),
        ("a", 1, None, "a", 3, 50),
    ]
    assert both.times.tolist() == [0, 1, 0, 0]


def test_extending_keeps_bins_and_their_numbers(table, read):
    first = read(table.filter(pl.col("episode") < 6))
    both = first.extended(read(table.filter(pl.col("episode") >= 6)))
    assert both.codebook == first.codebook
    assert both.to_frame().equals(table)


@pytest.fixture(scope="module")
def renamed(table):
    names = {"task": "user", "episode": "day", "action": "sent", "reward": "y", "available": "free"}
    frame = table.rename(names).drop("propensity")
    return frame, read_log(frame, **names, observation="walked", treat_probability=0.6, treatment="send")


def test_remembered_roles_read_the_original_and_a_written_log(renamed, assert_same):
    frame, log = renamed
    assert_same(read_as_before(frame, log.roles, log.codebook), log, ignoring=["notes"])
    again = read_as_before(log.to_frame(), log.roles, log.codebook)
    assert_same(again, log, ignoring=["notes", "time_name"])


def test_remembered_roles_read_an_agents_log_of_one_action(renamed, saved):
    _, log = renamed
    path = saved("observation,action,reward,propensity 1,wait,1,0.9 2999,wait,2,1")
    again = read_as_before(path, log.roles, log.codebook)
    assert again.codebook == log.codebook
    assert again.episodes.propensities.tolist() == [0.9, 1]
    assert again.episodes.observations[:, 0].tolist() == [1, 4]
    overruled = read_as_before(path, log.roles, log.codebook, Roles.of(propensity=0.5))
    assert overruled.episodes.propensities.tolist() == [0.5, 0.5]


def test_remembered_columns_keep_their_kind(saved):
    rows = "".join(f" {number},{number % 3},a,1,true" for number in range(40))
    log = read_log(saved(f"x,y,action,reward,available{rows}"), observation=["x", "y"], categorical="x", numeric="y")
    again = read_as_before(saved("y,x,action,reward 2,39,a,1 1,0.5,a,1"), log.roles, log.codebook)
    assert again.episodes.observations.tolist() == [[40, 3], [NO_NEWS, 2]]
    assert any("In 1 row, the observation 'x'" in note for note in again.notes)


def test_a_remembered_availability_column_does_not_silently_lapse(renamed):
    frame, log = renamed
    with pytest.raises(InputError, match="no column 'free'"):
        read_as_before(frame.drop("free"), log.roles, log.codebook)


def test_pending_decisions(saved):
    header = "task,episode,observation,action,reward,available,done"
    fitted = read_log(saved(f"{header} t,1,x,0,1,1,0 t,1,y,1,2,1,0 t,1,,1,2,1,0")).with_reward_observed()
    rows = "a,1,x,1,1,1,1 a,2,y,1,2,1,0 a,2,x,1,,1,0 a,2,y,,,0, b,1,y,0,1,0,0 c,1,x,1,1,1,1 d,7,x,,,1,"
    pending = read_pending(saved(f"{header} {rows}"), fitted.roles, fitted.codebook)
    episodes = pending.episodes
    assert pending.history.task_names == ("a", "b", "c", "d")
    assert pending.history.episodes.rewards.tolist() == [1, 2, 1, 1]
    assert pending.episode_names == ("2", "1", None, "7")
    assert pending.waiting.tolist() == [True, False, False, True]
    assert episodes.lengths.tolist() == [3, 2, 1, 1]
    assert episodes.observations.tolist() == [[2, 3], [1, 2], [2, 3], [2, 3], [3, 1], [3, 3], [1, 3]]
    assert episodes.available[episodes.lasts].tolist() == [False, True, True, True]
    assert episodes.actions[:2].tolist() == [1, 1]


def test_a_first_decision_needs_no_history(log, saved):
    pending = read_pending(
        saved("task,episode,observation,walked,action,reward,available new,1,home,5,,,1"),
        log.roles,
        log.codebook,
    )
    assert len(pending.history.episodes) == 0
    assert pending.episodes.observations.tolist() == [[2, 1]]


def test_a_deployed_agent_does_not_wait_for_polars():
    code = "import sys, kinrl.logs.log; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_saved_log_keeps_the_numbers_behind_the_columns_that_were_derived():
    days = [f"2024-01-{day:02}" for day in (1, 2, 4, 5, 9, 10, 12, 15, 16, 20, 21, 25)]
    rows = {"step": days, "observation": "a", "action": [0, 1] * 6, "reward": np.arange(12) / 7, "propensity": 0.5}
    log = read_log(pl.DataFrame(rows)).with_time_observed().with_reward_observed().with_elapsed_observed()
    readings = Log.from_arrays(*log.to_arrays()).episodes.readings()
    np.testing.assert_array_equal(readings[-1, 1:], [11, 10 / 7, 4])
    np.testing.assert_array_equal(readings, log.episodes.readings())
