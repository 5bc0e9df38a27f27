"""Logs whose right answers are known, and are easy to get wrong."""

import numpy as np
import polars as pl
import pytest
from samples import tiger

import kinrl
from kinrl import worlds


def holds(interval, truth):
    return interval.low <= truth <= interval.high


@pytest.mark.parametrize("options", [{"sharing": "none"}, {"holdout": 0.2}], ids=str)
def test_a_group_or_holdout_without_the_longest_episode_is_valued(options):
    rng, lengths = np.random.default_rng(0), np.array([1] * 300 + [3] * 150 + [9])
    episodes = np.arange(len(lengths)).repeat(lengths)
    actions = rng.integers(2, size=len(episodes))
    frame = pl.DataFrame({"task": lengths[episodes] > 1, "episode": episodes, "action": actions, "reward": actions})
    value = kinrl.fit(frame, propensity=0.5, discount=1, **options).value
    assert holds(value.policy, lengths.mean())
    assert value.verdict == "better"


def noise_frame(seed, first):
    rng, rows = np.random.default_rng(seed), np.arange(240)
    columns = {"task": rows % 8, "episode": first + rows // 8, "observation": rng.integers(3, size=240)}
    return pl.DataFrame(
        columns | {"action": rng.integers(2, size=240), "reward": rng.normal(size=240), "propensity": 0.5}
    )


def test_a_retried_nightly_job_finds_nothing_in_noise(cli, tmp_path):
    first, more, out = tmp_path / "first.csv", tmp_path / "more.csv", tmp_path / "out"
    noise_frame(0, 0).write_csv(first)
    noise_frame(1, 30).write_csv(more)
    cli("fit", first, "-o", out)
    for path in (more, more, first):
        summary = cli("fit", path, "-o", out, "--from", out, "--json").json
        assert (summary["rows"], len(summary["groups"]), summary["value"]["verdict"]) == (480, 1, "unclear")


def test_a_file_whose_numbering_has_restarted_is_all_added():
    fitted = kinrl.fit(noise_frame(0, 0), method="mv", sharing="pool", folds=0)
    assert fitted.update(noise_frame(1, 0)).summary["episodes"] == 480


def test_done_on_the_last_row_is_a_horizon():
    frame = worlds.collect(tiger(), episodes=150, steps=30).to_frame()
    value = kinrl.evaluate(frame.with_columns(done=pl.col("episode").is_last_distinct()), "always=listen")
    assert holds(value.policy, -15.71)
    assert value.policy.margin < 15


def wearing(rng, serviced, count, steps=20):
    """A machine that has run for three steps or more without a service may fail, at a great loss."""
    ages, frames = np.zeros(count), []
    for step in range(steps):
        services = serviced(ages)
        failed = ~services & (ages >= 3) & (rng.random(count) < 0.04)
        rewards = np.where(services, -1, 1 + 0.2 * rng.normal(size=count)) - 40 * failed
        columns = {"episode": range(count), "step": step, "action": np.where(services, "service", "run")}
        frames.append(pl.DataFrame(columns | {"reward": rewards, "propensity": np.where(services, 0.2, 0.8)}))
        ages = np.where(services, 0, ages + 1)
    return pl.concat(frames)


def test_a_rare_large_loss_is_not_averaged_away():
    rng, discounts = np.random.default_rng(0), 0.95 ** np.arange(20)
    frames = [wearing(rng, lambda ages: rng.random(len(ages)) < 0.2, 400) for _ in range(8)]
    values = [kinrl.evaluate(frame, "always=run") for frame in frames]
    assert sum(holds(each.policy, discounts.sum() - 40 * 0.04 * discounts[3:].sum()) for each in values) >= 5
    assert all(each.gain.estimate < 0 for each in values)
    agent = kinrl.fit(frames[0], folds=0).agent()
    habit = [agent.act(None) for _ in range(12)]
    assert habit[:2] == ["run", "run"] and 2 <= habit.count("service") <= 4


def test_one_of_many_columns_gives_the_rule_also_for_combinations_never_seen():
    rng, names = np.random.default_rng(0), [f"c{place}" for place in range(7)]
    codes, actions = rng.integers(3, size=(7, 1500)), rng.integers(2, size=1500)
    rewards = codes[1] + (actions == (codes[0] == 1)) + 0.5 * rng.normal(size=1500)
    frame = pl.DataFrame(dict(zip(names, codes, strict=True)) | {"action": actions, "reward": rewards})
    fitted = kinrl.fit(frame, observation="c*", propensity=0.5, independent=True, folds=0)
    assert fitted.summary["tasks"]["all"]["leaves"] == 2
    for row in rng.integers(3, size=(60, 7)).tolist():
        assert fitted.agent().act(dict(zip(names, row, strict=True)) | {"c6": "77"}) == str(int(row[0] == 1))


@pytest.mark.parametrize("propensity", ["propensity", ""], ids=["logged", "estimated"])
def test_a_logger_that_stays_when_it_wins_is_not_mistaken_for_its_action(propensity):
    rng, count, frames = np.random.default_rng(0), 800, []
    paying, favoured = rng.random((2, count)) < 0.5
    for step in range(5):
        chances = np.where(favoured, 0.85, 0.15) if step else np.full(count, 0.5)
        first = rng.random(count) < chances
        won = rng.random(count) < np.where(first == paying, 0.9, 0.1)
        columns = {"episode": range(count), "step": step, "action": np.where(first, "A", "B"), "reward": won * 1}
        frames.append(pl.DataFrame(columns | {"propensity": np.where(first, chances, 1 - chances)}))
        favoured = first == won
    value = kinrl.evaluate(pl.concat(frames), "always=A", discount=1, propensity=propensity)
    assert holds(value.policy, 2.5)
    assert value.verdict == "worse"


def confounded(seed):
    """Those who spend are treated more often and earn more, and treatment does nothing."""
    rng = np.random.default_rng(seed)
    spend = rng.normal(size=3000)
    treated = rng.random(3000) < 1 / (1 + np.exp(-1.5 * spend))
    return pl.DataFrame({"spend": spend, "action": treated * 1, "reward": 3 * spend + rng.normal(size=3000)})


def test_a_measured_confounder_does_not_pass_for_an_effect():
    fits = [kinrl.fit(confounded(seed), control="spend", independent=True) for seed in range(6)]
    assert sum(holds(each.value.gain, 0) and holds(each.effects.actions["1"].effect, 0) for each in fits) >= 5
    values = [kinrl.evaluate(confounded(seed), "always=1", observation="spend", independent=True) for seed in range(8)]
    assert sum(holds(value.gain, 0) for value in values) >= 7
    [balance] = values[0].balance
    assert (balance.covariate, balance.before > 0.4, balance.after < 0.1) == ("spend", True, True)


def test_an_arm_without_a_click_is_not_known_to_be_worse():
    actions = np.arange(3000) % 10
    clicks = (np.random.default_rng(0).random(3000) < 0.005) & (actions > 0)
    frame = pl.DataFrame({"action": actions, "reward": clicks * 1})
    value = kinrl.evaluate(frame, "always=0", propensity=0.1, independent=True)
    assert value.verdict == "unclear"
    assert 0.005 < value.policy.high < 0.03


def test_an_action_that_is_open_only_in_good_places_has_no_effect():
    rng = np.random.default_rng(0)
    home = rng.random(1500) < 0.5
    columns = {
        "open": np.where(home, "none|tip|walk", "none|tip"),
        "action": np.array(["none", "tip", "walk"])[rng.integers(2 + home)],
        "reward": home + 0.5 * rng.normal(size=1500),
        "propensity": 1 / (2 + home),
    }
    fitted = kinrl.fit(pl.DataFrame(columns), allowed="open", default_action="none", independent=True)
    assert [holds(fitted.effects.actions[action].effect, 0) for action in ("tip", "walk")] == [True, True]
    assert fitted.value.verdict == "unclear"


def test_a_cost_is_minimised_and_keeps_its_sign():
    rng = np.random.default_rng(0)
    actions = rng.integers(3, size=600)
    frame = pl.DataFrame({"action": actions, "reward": np.array([5, 3, 7])[actions] + rng.normal(size=600)})
    fitted = kinrl.fit(frame, propensity=1 / 3, independent=True, minimize=True)
    assert (fitted.agent().act(None), fitted.value.verdict) == ("1", "better")
    assert holds(fitted.value.policy, 3) and holds(fitted.value.gain, 2)
