import pickle

import numpy as np
import polars as pl
import pytest

from kinrl import InputError, Log, read_log
from kinrl.logs import paging
from kinrl.logs.checks.misfit import propensity_misfit
from kinrl.logs.codebook import Codebook
from kinrl.logs.horizons import without_horizon_endings
from kinrl.logs.intake.pending import has_decisions, read_pending, read_rows
from kinrl.logs.intake.reader import read_as_before
from kinrl.logs.roles import Roles

MENUS = "episode,open,action,reward,propensity 1,a|b,a,1,0.5 1,c,c,2, 2,b|c|z,b,3,0.25"
OPEN = [[True, True, False], [False, False, True], [False, True, True]]


def warns(log, text):
    return any(text in warning for warning in log.warnings)


@pytest.fixture(scope="module")
def campaign():
    """Walking is open only at home."""
    rng = np.random.default_rng(0)
    home = rng.random(900) < 0.5
    return pl.DataFrame(
        {
            "id": rng.permutation(900) + 1000,
            "place": np.where(home, "home", "out"),
            "x1": rng.normal(size=900),
            "x2": rng.integers(20_000, 9_000_000, size=900),
            "menu": np.where(home, "none|tip|walk", "none|tip"),
            "action": np.array(["none", "tip", "walk"])[rng.integers(2 + home)],
            "reward": rng.normal(size=900),
            "propensity": 1 / (2 + home),
        }
    )


def test_allowed_actions(saved):
    log = read_log(saved(MENUS), allowed="open")
    assert log.episodes.allowed.tolist() == OPEN
    assert log.episodes.propensities.tolist() == [0.5, 1, 0.25]
    assert "never taken are left out: 'z'" in log.notes[0]
    assert read_log(saved(MENUS.replace("open", "allowed")), propensity="").episodes.allowed is None


@pytest.mark.parametrize("form", ["list", "pandas", "written"])
def test_allowed_actions_as_lists(form):
    menus = [[1, 2], [3], [2, 3]]
    frame = pl.DataFrame(
        {"open": list(map(str, menus)) if form == "written" else menus, "action": [1, 3, 2], "reward": 0}
    )
    assert read_log(frame.to_pandas() if form == "pandas" else frame, allowed="open").episodes.allowed.tolist() == OPEN


@pytest.mark.parametrize(
    ("cell", "message"), [("b|c", "'a' was taken, but only 'b|c'"), ("", "open actions are missing")]
)
def test_a_closed_action_is_an_error(cell, message, saved):
    with pytest.raises(InputError, match=r"row 1 .*column 'open'") as error:
        read_log(saved(MENUS.replace("a|b", cell)), allowed="open")
    assert message in str(error.value)


def test_allowed_actions_survive(saved):
    log = read_log(saved(MENUS), allowed="open")
    assert Log.from_arrays(*log.to_arrays()).episodes.allowed.tolist() == OPEN
    assert read_as_before(log.to_frame(), log.roles, log.codebook).episodes.allowed.tolist() == OPEN
    assert log.recoded(Codebook(("c", "b", "a"), ())).episodes.allowed[:, ::-1].tolist() == OPEN
    both = log.extended(read_log(saved("open,action,reward d|a,d,1 a,a,1"), allowed="open"))
    assert both.to_frame()["allowed"].to_list() == ["a|b", "c", "b|c", "a|d", "a"]
    pending = read_pending(saved("episode,open,action,reward 1,a|b,a,1 1,b|c,,"), log.roles, log.codebook).episodes
    assert pending.allowed.tolist() == [OPEN[0], OPEN[2]] and pending.actions.tolist() == [0, 1]
    with pytest.raises(InputError, match=r"no column 'open'.*--allowed ''"):
        read_as_before(saved("episode,action,reward,propensity 1,a,1,1"), log.roles, log.codebook)


def test_an_action_that_never_occurs_somewhere(campaign, cli, tmp_path):
    free = read_log(campaign, observation="place", independent=True)
    assert warns(free, "'walk' was never taken where 'place' is 'out'") and warns(free, "--allowed")
    assert propensity_misfit(free.episodes, free.codebook.actions)
    bound = read_log(campaign, observation="place", independent=True, allowed="menu")
    assert bound.warnings == () and propensity_misfit(bound.episodes, bound.codebook.actions) is None
    campaign.write_csv(tmp_path / "log.csv")
    assert "do not fit the actions" in cli("check", tmp_path / "log.csv", "--independent").out


def test_independent_rows(campaign):
    chained, apart = read_log(campaign), read_log(campaign, independent=True)
    assert (len(chained.episodes), len(apart.episodes)) == (1, 900)
    assert warns(chained, "--independent") and warns(Log.from_arrays(*chained.to_arrays()), "--independent")
    assert apart.warnings == read_log(campaign, independent=False).warnings == ()
    assert warns(read_log(campaign.with_columns(step=pl.lit("2024-01-05"))), "--independent")
    steered = campaign.with_columns(observation=pl.col("action").shift())
    assert not warns(read_log(steered), "--independent")


def test_truncated_records(saved):
    text = "step,action,reward,terminated,truncated 0,a,1,0,0 1,a,2,1,0 0,a,3,0,1 0,a,4,1,1 0,a,5,0,0"
    episodes = read_log(saved(text)).episodes
    assert episodes.rewards.tolist() == [1, 2, 3, 4, 5]
    assert (episodes.lengths.tolist(), episodes.ended.tolist()) == ([2, 1, 1, 1], [True, False, True, False])
    assert read_log(saved(text), step="", observation="truncated").episodes.lengths.tolist() == [2, 2, 1]
    assert not read_log(saved(text.replace("step", "episode"))).episodes.ended.any()


def test_a_reward_named_like_a_cost(saved):
    path = saved("episode,action,totalCost 1,a,3 2,b,4")
    with pytest.raises(InputError, match="--minimize"):
        read_log(path, reward="totalCost")
    log = read_log(path, reward="totalCost", minimize=True)
    assert log.roles.minimize and log.episodes.rewards.tolist() == [3, 4] and not warns(log, "--minimize")


def test_a_role_given_twice(cli, saved):
    found = cli("check", saved("action,gain,loss a,1,2"), "--reward", "loss", "--reward", "gain")
    assert found.status == 2 and "--reward takes one value" in found.err


def test_patterns_and_identifiers(campaign):
    assert read_log(campaign, observation="x*").roles.observation == ("x1", "x2")
    assert read_log(campaign.rename({"place": "x*"}), observation="x*").roles.observation == ("x*",)
    everything = read_log(campaign.rename({"id": "person"}), observation="*", allowed="menu", independent=True)
    assert everything.roles.observation == ("person", "place", "x1", "x2")
    assert len(everything.warnings) == 1 and warns(everything, "'person' looks like an identifier")
    with pytest.raises(InputError, match=r"no column 'y\*'"):
        read_log(campaign, observation="y*")


def test_dates_of_episodes(saved):
    path = saved("episode,step,action,reward b,1970-01-12,x,1 b,1970-01-11T12:00,x,1 a,1970-02-01,x,1")
    log = read_log(path)
    assert log.dates.tolist() == Log.from_arrays(*log.to_arrays()).dates.tolist() == [31, 10.5]
    assert log.select([1]).extended(log).dates.tolist() == [10.5, 31, 10.5]
    assert read_log(saved("step,action,reward 09:30,x,1 10:30,x,1")).dates is None


def test_equal_time_stamps_keep_the_order_of_the_file(saved):
    log = read_log(saved("step,action,reward 2024-01-06,a,3 2024-01-05,b,1 2024-01-05,a,2"))
    assert log.episodes.rewards.tolist() == [1, 2, 3] and "same time stamp" in log.notes[0]


def test_the_table_behind_a_log(saved, campaign):
    origin = read_log(saved("step,action,reward,Rule,code,x 2,a,1,b,007,1.5 1,b,,a,8,NA 0,b,3,,9,2")).origin
    assert origin.rows.tolist() == [2, 1, 0]
    assert origin.column("rule").to_list() == ["b", "a", None]
    assert origin.frame().select("step", "code", "x").rows() == [(2, "007", 1.5), (1, "8", None), (0, "9", 2)]
    with pytest.raises(InputError, match="Did you mean 'Rule'"):
        origin.column("rul")
    frame = campaign.to_pandas()
    part = read_log(frame, independent=True).select([7, 3])
    assert part.origin.frame() is frame and part.origin.rows.tolist() == [7, 3]


def test_a_log_survives_pickling(table, read, tmp_path, monkeypatch, assert_same):
    monkeypatch.setattr(paging, "PAGED_ROWS", 0)
    table.write_csv(tmp_path / "log.csv")
    log = read(tmp_path / "log.csv")
    again = pickle.loads(pickle.dumps(log))
    assert_same(again, log)
    assert again.origin is None and log.origin is not None


def test_a_plain_list(log, saved):
    path = saved("task,observation,walked site2,home,5 007,,2999.5 site2,beach,")
    assert not has_decisions(path, log.roles)
    with pytest.raises(InputError, match="no column 'available'"):
        read_rows(path, log.roles, log.codebook)
    rows = read_rows(path, log.roles, log.codebook, Roles(available=""))
    episodes = rows.log.episodes
    assert rows.log.codebook == log.codebook
    assert (rows.order.tolist(), rows.acted.any(), len(episodes)) == ([1, 0, 2], False, 3)
    assert episodes.observations.tolist() == [[3, 4], [2, 1], [0, 5]]
    np.testing.assert_array_equal(episodes.numbers[1], [2999.5, 5, np.nan])
    assert np.isnan(episodes.rewards).all() and (episodes.actions == log.codebook.default_action).all()
    taskless = saved("observation,walked home,5")
    with pytest.raises(InputError, match="no column 'task'"):
        read_rows(taskless, log.roles, log.codebook, Roles(available=""))
    assert read_rows(taskless, log.roles, log.codebook, Roles(available=""), needs_task=False).log.task_names == (
        "all",
    )


def test_a_list_with_earlier_rows(log, table):
    unfinished = table.with_columns(action=pl.when(pl.col("step") < 2).then("action")).reverse()
    assert has_decisions(unfinished, log.roles) and not has_decisions(unfinished, log.roles, Roles(independent=True))
    rows = read_rows(unfinished.drop("reward", "propensity"), log.roles, log.codebook)
    assert rows.order.tolist() == list(reversed(range(len(table))))
    assert rows.acted.tolist() == (table["step"] < 2).to_list()
    np.testing.assert_array_equal(rows.log.episodes.offsets, log.episodes.offsets)


@pytest.mark.parametrize(
    ("lengths", "ended", "expected"),
    [
        ({"a": [5, 5, 2]}, [1, 1, 1], [0, 0, 1]),
        ({"a": [5, 5, 2]}, [1, 0, 1], [1, 0, 1]),
        ({"a": [9, 9], "b": [5] * 6 + [2]}, [0, 0] + [1] * 7, [0] * 8 + [1]),
        ({"a": [9, 9], "b": [3, 2, 3]}, [1] * 5, [0, 0, 1, 1, 1]),
        ({"a": [20] * 40 + [21] * 5}, [1] * 45, [1] * 45),
        ({"a": [20] * 40 + [21] * 5, "b": [21] * 40 + [22] * 5}, [1] * 90, [1] * 90),
        ({"a": [20] * 40 + [21] * 40}, [1] * 80, [1] * 40 + [0] * 40),
    ],
)
def test_an_ending_at_the_last_step_is_a_horizon(lengths, ended, expected):
    episodes = [(task, length) for task, own in lengths.items() for length in own]
    rows = [
        (task, episode, "go", 1, bool(ended[episode]) and step == length - 1)
        for episode, (task, length) in enumerate(episodes)
        for step in range(length)
    ]
    log = read_log(pl.DataFrame(rows, ["task", "episode", "action", "reward", "done"], orient="row"))
    assert log.episodes.ended.tolist() == ended
    assert without_horizon_endings(log.episodes).ended.tolist() == expected


def test_a_row_of_totals(campaign):
    cases = campaign.select("action", "reward")
    total = cases.select(action=pl.lit("Total"), reward=pl.col("reward").sum())
    with pytest.raises(InputError, match=r"row 901.*like a total"):
        read_log(pl.concat([cases, total]))
    assert read_log(cases).episodes.rows == 900


def test_decimal_commas_in_a_frame_of_text():
    frame = pl.DataFrame({"observation": ["84,05", "3,5", "7"], "action": "a", "reward": 1})
    assert read_log(frame).numbers["observation"].tolist() == [84.05, 3.5, 7]
