"""Databases, late rewards, pilots, the monitor and refits."""

import signal
import sqlite3
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from manual import ROOT, run_page
from postgres import PASSWORD

import kinrl
from kinrl.logs.sources import databases

EVERY_KIND = pytest.mark.parametrize("database", ["sqlite", "duckdb", "postgresql"], indirect=True)
SERVED = pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)
ROLES = {"independent": True, "observation": "x"}
ODD = 'odd "name"; DROP TABLE today %s :x'


def week(seed, rows=1500, sign=1, actions=("mail", "none")):
    rng = np.random.default_rng(seed)
    x, taken = rng.uniform(-1, 1, rows).round(3), rng.choice(actions, rows)
    columns = {"id": seed * 10**6 + np.arange(rows), "x": x, "action": taken, "propensity": 1 / len(actions)}
    return earning(pl.DataFrame(columns), rng, sign)


def earning(table, rng, sign=1):
    effects = 2 * sign * np.sign(table["x"]) * (table["action"] == "mail") + 5.0 * (table["action"] == "gift")
    return table.with_columns(reward=10 + effects + rng.normal(0, 2, len(table)))


def served(fitted, seed, sign=1, rows=1500, **options):
    cases = week(seed, rows).select("id", "x")
    return earning(cases.hstack(fitted.predict(cases, seed=seed, **options)), np.random.default_rng(seed), sign)


def put(url, name, table):
    with databases.appending(url, name) as (_, append):
        append(table)


def read(url, name):
    with databases.appending(url, name) as (held, _):
        return held


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("loop") / "policy"
    kinrl.fit(week(1), id="id", explore=0.2, default_action="none", **ROLES).save(path)
    return path


@SERVED
def test_twelve_weeks(database, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = run_page(ROOT / "docs" / "loop.md", cli, DB=database)
    assert "is better than" in printed["compare"][0]
    assert [each.split()[1] for each in printed["monitor"]] == ["watch", "alarm", "ok"] and "coupon" in printed[
        "monitor"
    ][0]
    decisions = read(database, "decisions")
    assert decisions["id"].n_unique() == len(decisions) == 13 * 1500
    assert decisions["policy_version"].drop_nulls().n_unique() == 3
    ninth, last = (decisions.filter(pl.col("id") // 10_000 == each) for each in (9, 12))
    assert (ninth.filter(pl.col("visits") > 8.5)["action"] == "coupon").mean() > 0.8
    # Only the exploring rows show the reversal, and they are too few to place its threshold.
    emailed = last["action"] == "email"
    assert emailed.filter(last["visits"] < 4).mean() < 0.2 and emailed.filter(last["visits"] > 8).mean() > 0.8
    saved = [each.read_bytes() for each in tmp_path.rglob("*") if each.is_file() and each.suffix != ".zip"]
    assert not any(PASSWORD.encode() in each for each in [*saved, str(printed).encode()])
    assert PASSWORD not in repr([kinrl.load("policy")._result, kinrl.load("policy")._whole_log().to_arrays()[0]])


@EVERY_KIND
def test_a_table_or_a_query_reads_as_the_frame_does(database):
    table = week(1, 200).with_columns(pl.col("action").replace("mail", "o'clock %s"))
    put(database, ODD, table)
    put(database, "plain", table)
    expected = kinrl.read_log(table, **ROLES).to_frame()
    for where in ({"table": ODD}, {"query": "SELECT * FROM plain WHERE action LIKE '%' ORDER BY id"}):
        assert kinrl.read_log(database, **where, **ROLES).to_frame().equals(expected)
    with pytest.raises(kinrl.InputError, match=r"no table 'missing'.*plain"):
        kinrl.read_log(database, table="missing")


def test_connections_and_relations(tmp_path):
    duckdb, table = pytest.importorskip("duckdb"), week(1, 200)
    sqlite3.connect(tmp_path / "shop.db").close()
    put(f"sqlite:///{tmp_path}/shop.db", "log", table)
    table.write_parquet(tmp_path / "log.parquet")
    duck, expected = duckdb.connect(), kinrl.read_log(table, **ROLES).to_frame()
    duck.execute(f"CREATE TABLE log AS FROM '{tmp_path}/log.parquet'")
    for source in (sqlite3.connect(tmp_path / "shop.db"), duck):
        assert kinrl.read_log(source, table="log", **ROLES).to_frame().equals(expected)
    assert kinrl.read_log(duck.table("log"), **ROLES).to_frame().equals(expected)


@SERVED
def test_a_query_changes_nothing(database, cli):
    put(database, "log", week(1, 50))
    assert cli("check", database, "--query", "DELETE FROM log").status == 2
    assert len(read(database, "log")) == 50


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_no_message_holds_a_password(database, cli, folder):
    wrong = database.replace(PASSWORD, PASSWORD + "!")
    for url in (wrong, database + "x", database, database.replace(PASSWORD, PASSWORD + "@x")):
        for words in (["check", url], ["act", folder, url, "--into", "d"], ["monitor", url, "--policy", folder]):
            outcome = cli(*words, "--table", "missing")
            assert outcome.status == 2 and PASSWORD not in outcome.out + outcome.err


@EVERY_KIND
def test_a_job_that_runs_twice_decides_once(database, cli, folder):
    put(database, "today", week(2, 300).select("x"))
    for _ in range(2):
        assert cli("act", folder, database, "--table", "today", "--into", ODD, "--capacity", "mail=40").status == 0
    put(database, "today", week(3, 100).select("x"))
    assert cli("act", folder, database, "--table", "today", "--into", ODD, "--capacity", "mail=40").status == 0
    held = read(database, ODD)
    assert (len(held), held["id"].n_unique(), (held["action"] == "mail").sum()) == (400, 400, 40)
    assert set(held["policy_version"]) == {kinrl.load(folder).version}


@SERVED
def test_a_job_that_is_killed_halfway_loses_and_doubles_nothing(database, cli, folder):
    put(database, "today", week(2, 300).select("id", "x"))
    put(database, "decisions", week(1, 20).drop("reward"))
    script = (
        "import os, signal, sys; from kinrl.logs.sources import databases; from kinrl.cli.main import run;"
        "insert = databases._insert;"
        "databases._insert = lambda *given: (insert(*given[:2], given[2][:150]), os.kill(os.getpid(), signal.SIGKILL));"
        "run(sys.argv[1:])"
    )
    words = ["act", str(folder), database, "--table", "today", "--into", "decisions"]
    assert subprocess.run([sys.executable, "-c", script, *words], check=False).returncode == -signal.SIGKILL
    assert (
        kinrl.read_log(database, query="SELECT *, x AS reward FROM decisions", allow_leaks=True, **ROLES).episodes.rows
        == 20
    )
    assert cli(*words).status == 0
    assert read(database, "decisions")["id"].sort().to_list() == [*week(1, 20)["id"], *week(2, 300)["id"]]


def test_young_decisions_are_pending_and_old_ones_earned_nothing(tmp_path):
    days = pl.date(2025, 1, 1) + pl.duration(days=pl.col("id") % 10)
    decisions = week(0, 100).drop("reward").with_columns(day=days)
    sales = pl.DataFrame({"id": [0, 1, 1, 9], "reward": [5.0, 1.0, 7.0, 100.0]})
    sales.write_csv(tmp_path / "sales.csv")
    log = kinrl.read_log(decisions, rewards=tmp_path / "sales.csv", id="id", settle="7d", step="day", **ROLES)
    assert (log.episodes.rows, log.episodes.rewards.sum()) == (30, 12)


def test_a_corrected_row_replaces_the_earlier_one(folder):
    fitted, corrections = kinrl.load(folder), week(1)[:306].with_columns(pl.col("reward") + 1)
    assert fitted.update(corrections).summary["rows"] == 1500
    assert fitted._whole_log().episodes.rewards.sum() == pytest.approx(week(1)["reward"].sum() + 306)


def test_the_monitor_tells_health_from_a_bad_season_and_a_reversal(folder, cli, tmp_path):
    fitted = kinrl.load(folder)
    healthy = served(fitted, 2)
    for table in (healthy, healthy.sort("reward", descending=True), healthy.sort("action"), healthy.sort("x")):
        assert kinrl.monitor(table, fitted).status == "ok"
    assert kinrl.monitor(healthy.with_columns(pl.col("reward") - 3), fitted).status == "watch"
    pl.concat([healthy, served(fitted, 3, -1)]).write_csv(tmp_path / "log.csv")
    outcome = cli("monitor", tmp_path / "log.csv", "--policy", folder, "--json")
    assert outcome.status == 3 and '"alarm"' in outcome.out


@pytest.mark.parametrize("seed", range(3))
def test_good_weeks_do_not_hide_a_reversal_of_a_policy_that_hardly_explores(seed):
    fitted = kinrl.fit(week(seed), explore=0.04, **ROLES)
    weeks = served(fitted, 10 + seed, rows=6000), served(fitted, 20 + seed, -1, rows=400)
    assert kinrl.monitor(pl.concat(weeks), fitted).status == "alarm"


def test_a_refit_keeps_the_policy_in_service_unless_it_is_beaten(folder, cli, tmp_path):
    fitted = kinrl.load(folder)
    fitted.save(tmp_path / "out")
    first = fitted.version
    assert fitted.update(served(fitted, 2)).version == first and not fitted.summary["succession"]["replaced"]
    assert fitted.update(week(3, actions=("mail", "none", "gift"))).version != first
    assert fitted.value.verdict == "better" and fitted.agent().probabilities(0.5)["gift"] > 0.8
    fitted.save(tmp_path / "out")
    assert cli("rollback", tmp_path / "out", "--json").json == {"version": first}
    assert kinrl.load(tmp_path / "out").predict(week(4, 50))["action"].is_in(["mail", "none"]).all()


def test_a_refit_follows_a_reversal(folder):
    fitted = kinrl.load(folder)
    fitted.update(served(fitted, 2, -1, 3000))
    assert fitted.agent().probabilities(-0.5)["mail"] > 0.8 and "changed" in str(fitted.summary["notes"])


def test_a_refit_takes_a_new_column_and_a_week_under_a_budget(folder):
    fitted = kinrl.load(folder)
    fitted.update(served(fitted, 2, budget=100))
    assert fitted.value.verdict == "better"
    rng = np.random.default_rng(0)
    more = week(3, 3000).with_columns(z=rng.choice([-1.5, 1.5], 3000) + rng.normal(0, 0.1, 3000))
    fitted.update(more.with_columns(pl.col("reward") + 4 * pl.col("z") * (pl.col("action") == "mail")), observation="z")
    assert fitted.agent().probabilities({"x": 0.5, "z": -1.5})["none"] > 0.8


def test_a_plan_is_that_of_a_two_sample_test(folder):
    spreads = week(5, 100_000)["reward"].var(), served(kinrl.load(folder), 6, rows=100_000)["reward"].var()
    plan = kinrl.load(folder).plan(0.2, per_week=1000)
    assert plan.units == pytest.approx(2 * sum(spreads) * (1.96 + 0.8416) ** 2 / 0.2**2, rel=0.1)
    assert plan.weeks == -(-plan.units // 1000)


def test_compare_sets_arm_against_arm_and_checks_the_split(folder):
    pilot = served(kinrl.load(folder), 2, rows=8000, pilot=0.5)
    found = kinrl.compare(pilot, "arm", "current", **ROLES)
    assert found.verdict == "better" and found.gain.estimate == pytest.approx(0.8, abs=0.15)
    assert kinrl.compare(pilot, "arm", "current", anytime=True, **ROLES).gain.margin > 1.3 * found.gain.margin
    leaking = pilot.filter((pl.col("arm") == "current") | (pl.col("reward") > 8.5))
    assert kinrl.compare(leaking, "arm", "current", split=0.5, **ROLES).gain.low is None
