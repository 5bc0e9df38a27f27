"""Ordinary tables that tempt a wrong verdict, a broken limit or a leak, under default options."""

import os
import stat

import faults
import numpy as np
import polars as pl
import pytest

import kinrl
from kinrl import InputError
from kinrl.evaluation.attrition import completed
from kinrl.files import naming, private_folder

AB = faults.AB


def drawn(kind, seeds=3, **more):
    return [kind(np.random.default_rng(seed), **more) for seed in range(seeds)]


def campaign(seed=0, rows=1500, actions=2):
    rng = np.random.default_rng(seed)
    x, action = rng.normal(size=rows), rng.integers(actions, size=rows)
    return pl.DataFrame({"observation": x, "action": action, "reward": rng.normal(action * (1 + x))})


@pytest.mark.parametrize("kind", [faults.schools, faults.joined_thrice, faults.returning_people])
def test_an_unnamed_cluster_is_noticed_and_widens_the_interval(kind):
    for table, roles in drawn(kind):
        log = kinrl.read_log(table, **roles)
        assert any(f"the same {table.columns[0]!r}" in note for note in log.notes)
        found, named = (
            kinrl.evaluate(table, "always=1", **roles, **more).gain for more in ({}, {"cluster": table.columns[0]})
        )
        assert found == named
        assert found.margin > 1.5 * kinrl.evaluate(table, "always=1", cluster="", **roles).gain.margin


def test_a_real_effect_shows_through_clusters():
    assert [kinrl.fit(table, **roles).value.verdict for table, roles in drawn(faults.schools, 2, effect=2)] == [
        "better"
    ] * 2


def test_equal_rows_and_measurements_are_no_clusters():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        age, action = rng.integers(18, 80, 5000), rng.integers(2, size=5000)
        clicks = (rng.random(5000) < 0.05 + action * age / 200) * 1
        table = pl.DataFrame({"age": age, "minutes": rng.poisson(20 + 4 * action), "hour": rng.integers(24, size=5000)})
        table = table.with_columns(change=np.where(action, rng.integers(-60, -20, 5000), rng.integers(-20, 0, 5000)))
        assert kinrl.read_log(table.with_columns(action=action, reward=clicks), **AB).episodes.clusters is None


def test_a_drug_whose_worst_cases_drop_out_gets_no_verdict():
    for table, roles in drawn(faults.dropouts):
        fitted = kinrl.fit(table, **roles)
        assert fitted.summary["rows"] == 3000 and fitted.value.verdict == "unclear"
        assert fitted.effects.actions["1"].effect.low < -0.08


def test_lees_bounds_trim_the_arm_that_keeps_more():
    rewards = [*range(100), *[50.0] * 50, *[None] * 50] * 5
    table = pl.DataFrame({"action": ([0] * 100 + [1] * 100) * 5, "reward": pl.Series(rewards, strict=False)})
    log = kinrl.read_log(table, **AB)
    bounds = completed(log, log.episodes.rewards, np.random.default_rng(0))[1]
    assert (bounds.below[0], bounds.above[0], bounds.below[100]) == pytest.approx((25, 25, 0), abs=0.5)


def test_rewards_missing_by_a_covariate_are_weighted_for():
    for seed in range(3):
        table = campaign(seed, 4000)
        lost = np.random.default_rng(seed).random(4000) < 0.6 * (table["observation"] > 0).to_numpy()
        value = kinrl.evaluate(table.with_columns(pl.when(~pl.Series(lost)).then("reward")), "always=1", **AB)
        assert value.verdict == "better" and value.policy.estimate == pytest.approx(1, abs=0.12)


def test_a_confounder_with_many_labels_is_adjusted_for():
    gains = [kinrl.evaluate(table, "always=1", **roles).gain for table, roles in drawn(faults.many_stores, 4)]
    assert max(abs(each.estimate) for each in gains) < 0.4 and sum(each.verdict != "unclear" for each in gains) <= 1


def test_a_ramp_up_does_not_mislead_the_learner():
    for table, roles in drawn(faults.ramp_up):
        fitted = kinrl.fit(table, **roles)
        assert fitted.agent().act() == "0" and fitted.value.gain.estimate == pytest.approx(1.5, abs=0.3)
        assert "cloned" not in [each["name"] for each in fitted.summary["selection"]["contenders"]]


@pytest.mark.parametrize("steps", [12, 40])
def test_an_outcome_at_the_end_is_not_discounted(steps):
    table, _ = faults.late_outcome(np.random.default_rng(steps), steps)
    fitted = kinrl.fit(table)
    assert (fitted.discount, fitted.agent().act("start")) == (1, "carry-on")
    assert fitted.value.policy.estimate == pytest.approx(12, abs=0.4)
    assert max(each["estimate"] for each in fitted.summary["estimators"].values()) <= table["reward"].max()


@pytest.mark.parametrize("policy", ["column=proposed", "always=100", "always=40", lambda table: table["proposed"]])
def test_an_amount_unlike_those_logged_has_no_support(policy):
    rng = np.random.default_rng(0)
    doses = rng.uniform(0, 20, 1000) + 50 * rng.integers(2, size=1000)
    table = pl.DataFrame({"action": doses, "proposed": 100, "reward": rng.normal(doses / 30)})
    assert kinrl.evaluate(table, policy, independent=True).gain.low is None
    assert kinrl.evaluate(table, "always=60", independent=True).verdict == "better"


def test_the_order_of_independent_rows_changes_nothing():
    table, roles = faults.sorted_by_arm(np.random.default_rng(0))
    one, other = (kinrl.fit(each, **roles).summary for each in (table, table.sample(fraction=1, shuffle=True, seed=1)))
    assert one | {"version": None} == other | {"version": None}


@pytest.mark.parametrize("copy", [pl.col("reward").round(), pl.col("reward") > 0, (pl.col("reward") * 3).floor()])
def test_a_rounded_copy_of_the_reward_is_a_leak(copy):
    table = campaign().with_columns(reward=np.random.default_rng(1).normal(size=1500)).with_columns(copy=copy)
    with pytest.raises(InputError, match="gives away the same row's reward"):
        kinrl.read_log(table, observation="copy", **AB)


def test_a_leak_past_the_first_rows_is_found():
    late = pl.when(pl.int_range(pl.len()) > 60_000).then("action")
    with pytest.raises(InputError, match="gives away"):
        kinrl.read_log(campaign(rows=80_000).with_columns(late=late), observation="late", **AB)


def test_an_arm_with_no_events_gets_a_wide_interval():
    for table, roles in drawn(faults.no_events):
        assert kinrl.fit(table, **roles).effects.actions["1"].effect.high > 0.02


def test_balance_is_the_usual_standardised_difference():
    table = campaign(rows=4000).with_columns(observation=pl.col("observation") + 0.5 * pl.col("action"))
    assert kinrl.evaluate(table, "always=1", independent=True).balance[0].before == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(
    ("column", "factor", "shift"), [("reward", 1, 1e6), ("reward", 1e-6, 1), ("observation", 1e3, 1.7e9)]
)
def test_offsets_and_units_change_nothing(column, factor, shift):
    plain, moved = (
        kinrl.fit(table, **AB).value for table in (campaign(), campaign().with_columns(pl.col(column) * factor + shift))
    )
    factor, shift = (factor, shift) if column == "reward" else (1, 0)
    assert (moved.gain.low / factor, moved.gain.high / factor) == pytest.approx(
        (plain.gain.low, plain.gain.high), abs=0.02
    )
    assert (moved.policy.estimate - shift) / factor == pytest.approx(plain.policy.estimate, abs=0.02)


HINDSIGHT = pl.when(pl.col("reward") > 0.5).then("action").otherwise(1 - pl.col("action"))


@pytest.mark.parametrize(
    "policy", ["column=action", "column=wise", lambda table: (table["reward"] + table["observation"] > 1).cast(int)]
)
def test_a_policy_may_not_read_its_own_rows_outcome(policy):
    with pytest.raises(InputError, match="only what was known before"):
        kinrl.evaluate(campaign().with_columns(wise=HINDSIGHT), policy, **AB)


def test_a_function_may_read_earlier_rows_or_draw_at_random():
    rng = np.random.default_rng(0)
    for policy in (
        lambda table: (table["reward"].shift(fill_value=0) > 0).cast(int),
        lambda table: rng.integers(2, size=len(table)),
    ):
        assert kinrl.evaluate(campaign(), policy, **AB).gain.low is not None


def test_a_fit_is_never_valued_on_its_own_rows():
    table, more = campaign(), campaign(1)
    fitted = kinrl.fit(table, **AB)
    assert kinrl.evaluate(table, fitted).gain == fitted.value.gain
    assert kinrl.evaluate(table.head(1000), fitted).gain.low is None
    assert kinrl.evaluate(pl.concat([table, more]), fitted).gain == kinrl.evaluate(more, fitted).gain


def test_an_agent_made_for_each_request_explores():
    fitted = kinrl.fit(campaign(), explore=0.2, folds=0, **AB)
    assert 20 < sum(fitted.agent().act(2.0) == "0" for _ in range(600)) < 110


@pytest.mark.parametrize(
    "more", [{"explore": 0.1}, {"explore": 0.6}, {"allowed": "open"}, {"max_rate": {"1": 0.1, "2": 0.1}}]
)
def test_the_delivered_policy_keeps_to_every_cap(more):
    def table(seed, rows):
        own = campaign(seed, rows, 3)
        opened = np.random.default_rng(seed).choice(["0|1|2", "1|2", "0|2"], rows)
        return own.with_columns(open=opened).filter(
            pl.col("open").str.contains(pl.col("action").cast(str)) | ("allowed" not in more)
        )

    options = {"max_rate": {"2": 0.1}} | more
    fitted = kinrl.fit(table(0, 3000), independent=True, folds=0, **options)
    shares = fitted.predict(table(1, 20_000).drop("action", "reward"), seed=0)["action"].to_numpy()
    assert all(0.07 < (shares == action).mean() < 0.12 for action in options["max_rate"])


def customers(seed, count, steps):
    return campaign(seed, count * steps).with_columns(
        episode=pl.int_range(pl.len()) // steps, step=pl.int_range(pl.len()) % steps
    )


def test_every_waiting_episode_is_decided_and_history_spends_no_budget(cli, tmp_path):
    kinrl.fit(customers(0, 300, 4), propensity=0.5, folds=0).save(tmp_path / "out")
    today = customers(1, 100, 3).with_columns(pl.when(pl.col("step") < 2).then(pl.col("action", "reward")))
    today.write_csv(tmp_path / "today.csv")
    actions = cli("act", tmp_path / "out", tmp_path / "today.csv", "--budget", 20, "--json").json["actions"]
    assert (len(actions), sum(each["action"] == "1" for each in actions)) == (100, 20)
    scored = kinrl.load(tmp_path / "out").predict(today, budget=20)
    assert (scored["action"] == "1").sum() == (scored.filter(today["step"] == 2)["action"] == "1").sum() == 20


def test_formats_that_cannot_close_actions_refuse(tmp_path):
    fitted = kinrl.fit(campaign().with_columns(open=pl.lit("0|1")), allowed="open", folds=0, **AB)
    for suffix in ("json", "dot", "pg"):
        with pytest.raises(InputError, match="python or js"):
            fitted.export(tmp_path / f"policy.{suffix}")


def test_the_shared_folder_holds_no_log_and_exports_no_names(tmp_path):
    table = campaign().with_columns(task=pl.format("patient-{}", pl.int_range(pl.len()) % 4))
    table = table.with_columns(reward=pl.col("reward") * pl.when(pl.col("task") < "patient-2").then(1).otherwise(-1))
    fitted = kinrl.fit(table, folds=0, **AB)
    fitted.save(home := tmp_path / "out")
    assert {path.name for path in home.iterdir()} == {"policy.zip", "summary.json", "report.html"}
    assert os.name == "nt" or not stat.S_IMODE(private_folder(home).stat().st_mode) & 0o077
    fitted.export(path := tmp_path / "policy.py")
    exec(text := path.read_text(), names := {"__name__": "policy"})
    assert "patient-" not in text
    assert [names["Agent"](task).act(1.0) for task in ("patient-0", "patient-3")] == ["1", "0"]


@pytest.mark.parametrize(("label", "status"), [("=1+1", 2), ("@SUM(A1)", 2), ("-2+3", 2), ("-10%", 0)])
def test_a_formula_is_not_written_to_csv(label, status, cli, tmp_path):
    table = campaign().with_columns(pl.col("action").replace_strict({0: "none", 1: label}))
    kinrl.fit(table, folds=0, **AB).save(tmp_path / "out")
    table.select("observation").write_csv(cases := tmp_path / "cases.csv")
    outcome = cli("act", tmp_path / "out", cases, "-o", tmp_path / "next.csv")
    assert outcome.status == status and (".xlsx" in outcome.err) == bool(status)
    assert cli("act", tmp_path / "out", cases, "-o", tmp_path / "next.csv", "--allow-formulas").status == 0
    assert label in pl.read_csv(tmp_path / "next.csv")["action"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs a device that is always full")  # noqa: PTH110
def test_a_full_disk_is_named(tmp_path):
    with pytest.raises(OSError, match=r"next\.csv"), naming(tmp_path / "next.csv"), open("/dev/full", "wb", 0) as full:  # noqa: PTH123
        full.write(b"0")
