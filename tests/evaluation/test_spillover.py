"""Logs in which each day is an episode, though the world runs on."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from spillover import WORLDS, by_day, measured

import kinrl
from kinrl.evaluation.succession import Succession
from kinrl.preprocessing.estimands import in_canonical_order

SEEDS = range(3)


def daily_frame(name, seed, rows=3000):
    kind, steps = WORLDS[name]
    return by_day(kind(seed).log(rows, seed), steps)


def warns(value):
    return any("later episodes" in warning for warning in value.warnings)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("name", "gain"),
    [
        # Always acting is 0.7 oftener than the logger. Each act earns 0.8, and costs 1.2 on all days but the last.
        ("tomorrow", 0.7 * (0.8 - 1.2 * 0.9) * (0.95 ** np.arange(5)).sum()),
        ("overnight", 0.7 * (0.8 - 1.2 * 0.98)),
    ],
)
def test_what_a_rule_takes_from_the_next_day_comes_off_its_gain(name, gain, seed):
    value = kinrl.evaluate(daily_frame(name, seed, 10_000), "always=1", observation="x*")
    assert value.gain.low < gain < value.gain.high
    assert value.gain.estimate < 0
    assert warns(value)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_days_that_a_rule_drives_away_come_off_its_gain(seed):
    usual, left = (((1 - hazard) ** np.arange(50)).sum() for hazard in (0.04 + 0.1 * 0.3, 0.04 + 0.1))
    gain = (2 + 0.8) * left / usual - (2 + 0.8 * 0.3)
    value = kinrl.evaluate(daily_frame("leaving", seed, 6000), "always=1", observation="x*")
    assert value.gain.low < gain < value.gain.high
    assert value.similar_tasks.low < gain < value.similar_tasks.high
    assert value.gain.estimate < 0
    assert warns(value)


def test_driving_away_a_task_that_only_costs_is_no_gain():
    frame = daily_frame("leaving", 0, 6000)
    value = kinrl.evaluate(frame, "always=1", observation="x*", minimize=True)
    assert (value.verdict, abs(value.gain.estimate)) == ("worse", pytest.approx(0.7 * 0.8, abs=0.1))


def test_a_rival_is_charged_likewise():
    frame = daily_frame("tomorrow", 0)
    value = kinrl.evaluate(frame, "always=0", baseline="always=1", observation="x*")
    assert value.verdict != "worse"


def test_a_cost_is_charged_as_a_reward_is():
    frame = daily_frame("overnight", 0)
    reward = kinrl.evaluate(frame, "always=1", observation="x*")
    cost = kinrl.evaluate(frame.with_columns(-pl.col("reward")), "always=1", observation="x*", minimize=True)
    assert cost.gain.estimate == pytest.approx(reward.gain.estimate, abs=0.02)


def test_days_are_ordered_by_their_numbers_and_not_by_the_file():
    frame = daily_frame("overnight", 0)
    values = [
        kinrl.evaluate(each, "always=1", observation="x*")
        for each in (frame, frame.sample(fraction=1, shuffle=True, seed=0))
    ]
    assert values[1].gain.estimate == pytest.approx(values[0].gain.estimate, abs=0.05)


def dated(frame):
    """With time stamps, and sessions whose numbers say nothing of their order."""
    sessions = pl.struct("task", "episode").rank("dense").cast(pl.Int64) * 7919 % 100_003
    times = pl.lit(datetime(2026, 1, 1)) + pl.duration(days="episode", minutes="step")
    return frame.with_columns(episode=sessions, step=times).sort("step")


@pytest.mark.parametrize("name", ["tomorrow", "overnight", "leaving", "channels"])
@pytest.mark.parametrize("person", ["task", "cluster"])
def test_a_person_s_days_follow_their_dates_whether_the_person_is_a_task_or_a_cluster(name, person):
    frame, rule = daily_frame(name, 0, 8000), "always=0" if name == "channels" else "always=1"
    plain = kinrl.evaluate(frame, rule, observation="x*")
    value = kinrl.evaluate(dated(frame).rename({"task": "user"}), rule, observation="x*", **{person: "user"})
    assert value.verdict == "unclear" and warns(value)
    assert value.gain.estimate == pytest.approx(plain.gain.estimate, abs=0.2 * plain.gain.margin)


def test_clusters_that_cut_across_tasks_or_share_one_action_are_no_records():
    frame = daily_frame("overnight", 0).with_columns(day="episode", arm=2 * pl.col("task") + pl.col("action"))
    for cluster in ("day", "arm"):
        succession = Succession(kinrl.read_log(frame, observation="x*", cluster=cluster))
        assert np.diff(succession.bounds).tolist() == [50] * 60


@pytest.mark.parametrize("name", ["reminders", "moods", "leaving anyway"])
def test_days_that_actions_leave_alone_keep_their_gain(name):
    values = [kinrl.evaluate(daily_frame(name, seed), "always=1", observation="x*") for seed in range(5)]
    assert sum(each.verdict == "better" and not warns(each) for each in values) >= 4


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", ["channels", "kiln", "leaving"])
def test_a_fit_that_loses_on_later_days_is_not_better(name, seed):
    run = measured(name, "auto", seed, True, 6000)
    assert run["verdict"] != "better" or run["gain"] > 0


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("name", "runs_on"), [("queue", True), ("dam", True), ("moods", False)])
def test_a_steered_state_is_seen_to_run_on(name, runs_on, seed):
    frame = daily_frame(name, seed, 5000)
    assert Succession(kinrl.read_log(frame, observation="x*")).runs_on == runs_on


@pytest.mark.parametrize("seed", SEEDS)
def test_a_steered_state_that_starts_afresh_is_not(seed):
    world = WORLDS["road"][0](seed)
    world.steps = 6
    assert not Succession(kinrl.read_log(world.log(5000, seed), observation="x*")).runs_on


def test_staleness_builds_up_only_where_it_outlasts_the_day():
    def builds_up(frame):
        return Succession(kinrl.read_log(frame, observation="x*")).builds_up

    def afresh(seed):
        world = WORLDS["channels"][0](seed)
        world.steps = 10
        return world.log(4000, seed)

    assert sum(builds_up(daily_frame("channels", seed, 4000)) for seed in range(10)) >= 9
    assert sum(builds_up(afresh(seed)) for seed in range(10)) <= 1


@pytest.mark.parametrize("span", [1, 4])
def test_later_returns_match_a_slow_twin(span):
    log = in_canonical_order(kinrl.read_log(daily_frame("overnight", 0, 300), observation="x*"))[0]
    tasks, returns, rows = log.episodes.tasks, log.episodes.rewards - log.episodes.rewards.mean(), []
    for task, time in zip(tasks, log.times, strict=True):
        gaps = np.where(tasks == task, log.times - time, np.nan)
        ahead = returns[(gaps > 0) & (gaps <= span)]
        past = returns[gaps < 0], returns[(gaps < 0) & (gaps >= -span)]
        rows.append(
            [ahead.sum(), 1, len(ahead) > 0, len(ahead), *(len(ahead) * each.sum() / (len(each) + 1) for each in past)]
        )
    sums, given = np.array(rows)[:, 0], np.array(rows)[:, 1:]
    succession = Succession(log)
    found = succession.later(succession.totals(log.episodes.rewards), np.arange(len(tasks)), span)
    assert found == pytest.approx(sums - given @ np.linalg.lstsq(given, sums)[0], abs=1e-6)
