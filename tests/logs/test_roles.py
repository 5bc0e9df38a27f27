import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinrl import InputError, read_log
from kinrl.logs.limits import MAX_ACTIONS, MAX_COLUMNS, MAX_LABELS


def test_only_action_and_reward_are_needed(saved):
    log = read_log(saved("action,reward b,1 a,2"))
    assert (log.task_names, log.codebook.actions, log.codebook.columns) == (("all",), ("a", "b"), ())
    assert (log.episodes.offsets.tolist(), log.episodes.actions.tolist()) == ([0, 2], [1, 0])
    assert log.episodes.propensities is None
    assert not log.episodes.ended.any() and not log.has_default_action
    assert "estimated" in log.notes[0]


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.integers(1, 11), st.integers(8, 11), st.integers(-3, 12), st.booleans()),
        min_size=1,
        max_size=40,
        unique_by=lambda row: row[:3],
    ).filter(lambda rows: any(row[3] for row in rows))
)
def test_rows_come_out_as_a_plain_sort_would_give_them(rows):
    records = [
        {
            "task": f"t{task}",
            "episode": str(episode),
            "step": step,
            "action": "a",
            "reward": place if known else None,
        }
        for place, (task, episode, step, known) in enumerate(rows)
    ]
    log = read_log(pl.DataFrame(records), missing_reward="drop")
    kept = sorted((row[:3], place) for place, row in enumerate(rows))
    if len({key[:2] for key, _ in kept}) == len(kept):  # Only a row that is an episode of its own is dropped.
        kept = [each for each in kept if rows[each[1]][3]]
    assert log.to_frame()["reward"].to_list() == [place if rows[place][3] else None for _, place in kept]
    assert [log.task_names[task] for task in log.episodes.per_row(log.episodes.tasks)] == [
        f"t{key[0]}" for key, _ in kept
    ]
    assert len(log.episodes) == len({key[:2] for key, _ in kept})
    assert sum(log.dropped.values()) == len(rows) - len(kept)


def test_without_steps_interleaved_tasks_keep_the_order_of_the_file(saved):
    log = read_log(saved("task,action,reward y,a,1 x,a,2 y,a,3 x,a,0"))
    assert log.episodes.rewards.tolist() == [2, 0, 1, 3]
    assert log.times.tolist() == [0, 1, 0, 1]


def test_nanosecond_steps_stay_distinct(saved):
    log = read_log(saved("step,action,reward 1700000000000000001,a,2 1700000000000000000,a,1"))
    assert log.episodes.rewards.tolist() == [1, 2]


def test_labels_come_back_as_spelled(saved):
    log = read_log(saved("task,observation,action,reward 007,01,1e3,0 525e5427,1,None,0 NA,1.50,null,1 7,,1e3,0"))
    assert set(log.task_names) == {"007", "7", "525e5427", "NA"}
    assert log.codebook.actions == ("1e3", "None", "null")
    assert log.codebook.columns[0].labels == ("01", "1", "1.50", None)


@pytest.mark.parametrize(
    ("values", "roles", "labels"),
    [
        (np.arange(32), {}, 32),
        (np.arange(32.0), {}, 32),
        (np.arange(33), {}, None),
        (np.array([0.5, 1.5]), {}, None),
        (np.arange(716), {"categorical": "observation"}, 716),
        (np.arange(5), {"numeric": "observation"}, None),
        (np.array([f"{number:03}" for number in range(50, 150)]), {}, 100),
    ],
)
@pytest.mark.parametrize("as_text", [False, True])
def test_which_columns_hold_numbers(values, roles, labels, as_text):
    frame = pl.DataFrame({"observation": np.tile(values, 3), "action": "a", "reward": 1, "propensity": 1})
    log = read_log(frame.cast(pl.String) if as_text else frame, **roles)
    column = log.codebook.columns[0]
    assert (None if column.edges is not None else len(column.labels)) == labels
    assert ("observation" in log.numbers) == (labels is None)


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("TRUE", "FALSE"), ("yes", "no"), ("ja", "nein")])
def test_treat_probability_and_availability(yes, no, saved):
    path = saved(f"action,reward,p,avail {yes},1,0.6,1 {no},1,0.25,1 {no},1,0,0 NA,1,NA,0")
    log = read_log(path, treat_probability="p", available="avail")
    assert log.codebook.actions == (no, yes) and log.has_default_action
    assert log.episodes.actions.tolist() == [1, 0, 0, 0]
    assert log.episodes.propensities.tolist() == [0.6, 0.75, 1, 1]
    constant = read_log(path, treat_probability="3/4", available="avail")
    assert constant.episodes.propensities.tolist() == [0.75, 0.25, 1, 1]


def test_naming_the_treatment(saved):
    path = saved("action,reward nudge,1 rest,2")
    with pytest.raises(InputError, match="Name it with --treatment"):
        read_log(path, treat_probability=0.75)
    for roles in ({"treatment": "nudge"}, {"default_action": "rest"}):
        log = read_log(path, treat_probability=0.75, **roles)
        assert log.episodes.propensities.tolist() == [0.75, 0.25]
        assert log.codebook.default_action == 1


def test_missing_rewards_stay_unknown_and_no_episode_is_spliced(saved):
    path = saved("episode,action,reward,done 1,a,1,0 1,b,NA,0 1,,3,0 1,b,4,1 2,a,5,0 2,a,,1")
    log = read_log(path)
    assert log.to_frame()["reward"].to_list() == [1, None, 4, 5, None]
    assert (log.episodes.lengths.tolist(), log.episodes.ended.tolist()) == ([2, 1, 2], [False, True, True])
    assert log.dropped == {"missing action": 1}
    assert any("unknown in 2 rows" in note for note in log.notes)
    zeroed = read_log(path, missing_reward="zero")
    assert zeroed.episodes.rewards.tolist() == [1, 0, 4, 5, 0]
    assert zeroed.dropped == {"missing action": 1}


def test_done_splits_a_task_that_has_no_episode_column(saved):
    episodes = read_log(saved("action,reward,done a,1,no a,2,yes a,3,yes a,4,no")).episodes
    assert episodes.offsets.tolist() == [0, 2, 3, 4]
    assert episodes.ended.tolist() == [True, True, False]


def test_time_moderators_controls_and_features(saved):
    path = saved(
        "task,day,action,reward,age,sex,mood a,2024-01-31,x,1,30,f,1.5 a,2024-02-02,y,2,,f, b,2024-03-01,x,3,41,,2"
    )
    log = read_log(path, episode="day", moderator=["day", "sex"], control="mood", task_feature=["age", "sex"])
    assert (log.time_name, log.times.tolist()) == ("day", [0, 2, 0])
    assert log.moderators["day"].values.tolist() == [0, 2, 30]
    assert log.moderators["sex"].cells().tolist() == ["f", "f", None]
    np.testing.assert_array_equal(log.controls["mood"].values, [1.5, np.nan, 2])
    assert log.task_features["age"].values.tolist() == [30, 41]
    assert log.task_features["sex"].cells().tolist() == ["f", None]


@pytest.mark.parametrize(
    ("text", "roles", "message"),
    [
        (
            "action,rewrd a,1",
            {},
            "no column 'reward'. Did you mean 'rewrd'\\? Name the right one with --reward",
        ),
        ("action,reward,user a,1,u", {"task": "usr"}, "no column 'usr'. Did you mean 'user'"),
        (
            "action,reward a,1 a,lots",
            {},
            r"log.csv, row 2 \(line 3 of the file\), column 'reward': 'lots' is not",
        ),
        (
            "Title\n\naction,reward\n\na,1\na,inf\n",
            {},
            r"row 2 \(line 6 of the file\).*'inf' is not a finite",
        ),
        ("action,reward a,1 a,2 a,nan", {}, "row 3 .*'nan' is not a number"),
        ("action;reward a;1,5 a;x", {}, "row 2 .*'x' is not a number"),
        ("action,reward a, a, a,1", {}, "--missing-reward zero"),
        ("action,reward,propensity a,1,0.5 b,1,0", {}, "row 2 .*column 'propensity': a propensity of 0 "),
        ("action,reward,propensity a,1,1.5", {}, "row 1 .*column 'propensity': 1.5 is not a probability"),
        ("action,reward,propensity a,1,0.5 b,1,", {}, "row 2 .*the probability is missing"),
        ("action,reward a,1", {"propensity": 0}, "--propensity is 0"),
        ("action,reward 1,1 0,1", {"treat_probability": 1}, "row 2 .*'0' could not be taken"),
        ("action,reward,p 0,1,-0.0000001", {"treat_probability": "p"}, "is not a probability"),
        ("action,reward a,1 b,1 c,1", {"treat_probability": 0.5}, "is for two actions"),
        ("action,reward a,1", {"propensity": 0.5, "treat_probability": 0.5}, "not both"),
        (
            "step,action,reward 1,a,1 2,a,1 1,a,1",
            {},
            r"row 3 .*'step': step '1' is repeated.*row 1 .*--episode",
        ),
        ("step,action,reward 1,a,1 ,a,1", {}, "row 2 .*an empty cell is not a step"),
        ("step,action,reward 1,a,1 noon,a,1", {}, "row 2 .*'noon' is not a step"),
        ("step,action,reward 2024-01-05,a,1 2024-02-30,a,1", {}, "row 2 .*'2024-02-30' is not a date"),
        ("task,action,reward u,a,1 ,a,1", {}, "row 2 .*the task is missing"),
        (
            "episode,action,reward,done 1,a,1,true 1,a,1,false",
            {},
            "row 1 .*is done here, but has later steps",
        ),
        ("action,reward,done a,1,maybe", {}, "row 1 .*'maybe' is neither true nor false"),
        ("action,reward,available 0,1,1 1,1,0", {}, "row 2 .*marked unavailable, which allows only '0'"),
        ("action,reward,available a,1,0 b,1,0", {}, "--default-action"),
        ("action,reward send,1 wait,1", {"default_action": "wiat"}, "Did you mean 'wait'"),
        ("action,reward,age a,1,30 b,1,31", {"task_feature": "age"}, "row 2 .*both '30' and '31'"),
        ("observation,action,reward 0.5,a,1 1.5,a,1 2.5,a,1 3.5,a,1 4.S,a,1", {}, "row 5 .*--categorical"),
        ("task,action,reward u,a,1", {"action": "task", "task": "task"}, "identifies the task"),
    ],
)
def test_bad_input_names_the_place_and_the_cure(text, roles, message, saved):
    with pytest.raises(InputError, match=message):
        read_log(saved(text), **roles)


@pytest.mark.parametrize("actions", [np.arange(40), np.arange(4000) % (MAX_ACTIONS + 1), np.arange(4000) // 400 + 100])
def test_an_identifier_is_no_action(actions):
    frame = pl.DataFrame({"task": np.arange(len(actions)) // 400, "action": actions, "reward": 1})
    with pytest.raises(InputError, match="looks like an identifier"):
        read_log(frame)


def test_limits_on_observations():
    frame = pl.DataFrame({"observation": [f"id{row}" for row in range(MAX_LABELS + 1)], "action": "a", "reward": 1})
    with pytest.raises(InputError, match="more than 10,000 different labels"):
        read_log(frame)
    wide = {f"x{place}": [1] for place in range(MAX_COLUMNS + 1)}
    with pytest.raises(InputError, match="the limit is 500"):
        read_log(pl.DataFrame(wide | {"action": "a", "reward": 1}), observation=list(wide))
