import shutil

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import kinrl
from kinrl.files import private_folder


def by_agents(fitted, frame, seen, *, features=(), learn=False):
    """The slow twin: each row's probabilities, from an agent that has lived through the task's earlier rows."""
    agents, episodes, chances = {}, {}, []
    for row in frame.iter_rows(named=True):
        task = row["task"]
        if task not in agents:
            agents[task] = fitted.agent(task, features={name: row[name] for name in features}, learn=learn)
        if episodes.get(task) != row.get("episode") or "episode" not in row:
            agents[task].reset()
        episodes[task], observation = row.get("episode"), {name: row[name] for name in seen}
        chances.append(agents[task].probabilities(observation))
        if row.get("action") is not None:
            agents[task].record(observation, row["action"])
            agents[task].reward(row["reward"])
    return chances


def assert_as_agents(predicted, chances):
    expected = [own[action] for own, action in zip(chances, predicted["action"], strict=True)]
    assert predicted["propensity"].to_list() == pytest.approx(expected, rel=1e-3)


def test_a_list_gets_the_agents_actions_and_the_true_gains(campaign):
    customers = campaign.customers(1, 300)
    predicted = campaign.fitted.predict(customers)
    assert predicted.schema == {"action": pl.String, "propensity": pl.Float64, "advantage": pl.Float64}
    assert_as_agents(
        predicted, by_agents(campaign.fitted, customers.with_columns(task=pl.lit("all")), ["warmth", "region"])
    )
    truth = 2 * customers["warmth"] * (predicted["action"] == "coupon")
    assert (predicted["advantage"] - truth).abs().mean() < 0.05
    assert_frame_equal(campaign.fitted.predict(customers.to_pandas()), predicted)
    assert_frame_equal(kinrl.load(campaign.folder).predict(customers.reverse()), predicted.reverse())
    assert_frame_equal(campaign.fitted.predict(customers[:1]), predicted[:1])
    assert_frame_equal(campaign.fitted.predict(customers[:0]), predicted[:0])


@pytest.mark.parametrize("budget", [0, 40, 10_000])
def test_a_budget_goes_to_those_with_most_to_gain(campaign, budget):
    customers = campaign.customers(1, 300)
    free, rationed = (campaign.fitted.predict(customers, budget=each) for each in (None, budget))
    wanted, treated = (each["action"] == "coupon" for each in (free, rationed))
    assert treated.sum() == min(budget, wanted.sum())
    assert rationed["advantage"].sum() == pytest.approx(free["advantage"].filter(wanted).top_k(budget).sum())
    assert (rationed["propensity"] == 1).all()


def test_propensities_stay_exact_under_a_budget_with_exploring(campaign):
    fitted = kinrl.fit(campaign.frame[:600], explore=0.4, folds=0, **campaign.roles)
    predicted = fitted.predict(campaign.customers(2, 8000), budget=2400)
    assert (predicted["action"] == "coupon").sum() == 2400
    drawn = predicted.filter(pl.col("propensity") < 1)
    assert set(drawn["propensity"]) == {0.8, 0.2}
    assert (drawn["propensity"] == 0.8).mean() == pytest.approx(0.8, abs=0.03)
    assert set(predicted.filter(propensity=1)["action"]) == {"none"}

    today, tomorrow = (fitted.predict(campaign.customers(seed, 2000))["propensity"] == 0.2 for seed in (3, 4))
    assert (today & tomorrow).mean() == pytest.approx(0.04, abs=0.02)
    assert not today.equals(fitted.predict(campaign.customers(3, 2000))["propensity"] == 0.2)
    assert fitted.predict(campaign.customers(3, 200), seed=1).equals(fitted.predict(campaign.customers(3, 200), seed=1))


def test_closed_actions_are_never_taken(campaign):
    columns = {"warmth": [0.9, 0.8, -0.9, 0.7, 0.6], "region": "north", "free": [True, True, True, False, True]}
    customers = pl.DataFrame(columns | {"open": ["none", "none|coupon", "coupon", "none|coupon", "none|coupon"]})
    roles = {"allowed": "open", "available": "free"}
    predicted = campaign.fitted.predict(customers, **roles)
    assert predicted["action"].to_list() == ["none", "coupon", "coupon", "none", "coupon"]
    assert predicted["advantage"].to_list() == pytest.approx([0, 1.6, -1.8, 0, 1.2], abs=0.2)
    rationed = campaign.fitted.predict(customers, budget=2, **roles)
    assert rationed["action"].to_list() == ["none", "coupon", "coupon", "none", "none"]
    with pytest.raises(kinrl.InputError, match="the budget is spent"):
        campaign.fitted.predict(customers, budget=0, **roles)


def test_a_dose_is_a_number_and_a_saving_is_a_gain():
    rng = np.random.default_rng(0)
    weight, dose = rng.uniform(0, 20, 1500), rng.choice([0, 10, 20], 1500)
    frame = pl.DataFrame({"weight": weight, "dose": dose, "harm": abs(dose - weight) + rng.normal(size=1500)})
    roles = {"action": "dose", "reward": "harm", "observation": "weight", "numeric": "dose", "default_action": 0}
    fitted = kinrl.fit(frame, independent=True, minimize=True, propensity=1 / 3, cost={20: 2}, folds=0, **roles)
    predicted = fitted.predict(pl.DataFrame({"weight": [1.0, 10.0, 19.0]}))
    assert predicted["action"].to_list() == [0, 10, 20]
    assert predicted["advantage"].to_list() == pytest.approx([0, 10, 16], abs=1.2)


def test_episodes_follow_their_earlier_rows_in_any_order_for_known_and_new_tasks(pumps):
    fitted, frame = pumps
    frame = frame.filter(pl.col("episode") < 3).with_columns(pl.col("task").replace("dover", "calais"))
    order = np.random.default_rng(0).permutation(len(frame))
    chances = by_agents(fitted, frame, ["observation"])
    predicted = fitted.predict(frame[order])
    assert_as_agents(predicted, [chances[row] for row in order])
    assert predicted["advantage"].mean() > 1


def test_a_policy_with_memory_needs_the_earlier_actions(pumps):
    fitted, frame = pumps
    with pytest.raises(kinrl.InputError, match=r"row \d+.*the action is missing"):
        fitted.predict(frame.select("task", "episode", "step", "observation"))
    assert len(fitted.predict(frame.select("task", "observation"))) == len(frame)


def test_a_controllers_gain_is_over_the_logger_and_new_tasks_are_placed_by_their_features(weather):
    fitted, _ = weather
    assert fitted.policy("c").nodes
    cases = pl.DataFrame(
        {
            "task": ["task", "task", "c", "c", "x", "y"],
            "site": ["town", "town", "hill", "hill", "town", "hill"],
            "observation": ["sun", "rain", "sun", "rain", "sun", "sun"],
        }
    )
    predicted = fitted.predict(cases)
    assert predicted["action"][:4].to_list() == ["walk", "ride", "ride", "walk"]
    assert predicted["advantage"][:4].to_list() == pytest.approx([0.5, 0.5, 1, 1], abs=0.2)
    assert_as_agents(predicted, by_agents(fitted, cases, ["observation"], features=["site"]))
    with pytest.raises(kinrl.InputError, match="no column 'task'"):
        fitted.predict(cases.drop("task"))
    with pytest.raises(kinrl.InputError, match="--default-action"):
        fitted.predict(cases, budget=1)


def test_a_controller_acts_without_its_episodes_but_knows_no_gain(weather, tmp_path):
    weather[0].save(tmp_path)
    (private_folder(tmp_path) / "episodes.zip").unlink()
    cases, fitted = pl.DataFrame({"task": ["c"], "observation": ["sun"]}), kinrl.load(tmp_path)
    assert fitted.predict(cases).row(0) == ("ride", 1, None)
    with pytest.raises(kinrl.InputError, match=r"episodes\.zip is gone"):
        fitted.predict(cases, budget=1, default_action="walk")


@pytest.mark.parametrize("learn", [False, True])
def test_people_who_differ_by_degree_get_their_agents_probabilities(people, learn):
    newcomers = people.log(1, {"helped": 1.5, "harmed": -1.5, "p3": people.effects[3]}, 25)
    fresh = people.log(2, {f"q{number}": 0 for number in range(10)}, 1).with_columns(action=None, reward=None)
    frame = pl.concat([newcomers, fresh], how="vertical_relaxed")
    predicted = people.fitted.predict(frame, learn=learn, seed=0)
    assert_as_agents(predicted, by_agents(people.fitted, frame, ["mood"], features=["age"], learn=learn))
    if learn:
        late = predicted.with_columns(frame["task"]).filter(frame["episode"] > 10)
        helped, harmed = (late.filter(task=name) for name in ("helped", "harmed"))
        treated = pl.when(action="1").then("propensity").otherwise(1 - pl.col("propensity")).mean()
        assert helped.select(treated).item() > 0.8 > 0.2 > harmed.select(treated).item()
        assert helped.filter(action="1")["advantage"].mean() > 0.5


def test_each_known_person_has_their_own_gain(people):
    cases = pl.DataFrame({"task": [f"p{number}" for number in range(40)], "mood": 0.0})
    assert (people.fitted.predict(cases)["advantage"] - people.effects.clip(0)).abs().mean() < 0.15


def test_a_trial_with_a_row_for_each_person_gets_each_ones_next_stage():
    rng = np.random.default_rng(0)
    (before, between), (first, second) = rng.normal(size=(2, 800)), rng.integers(2, size=(2, 800))
    columns = {"x1": before, "a1": first, "x2": between, "a2": second, "y": first * before - second * between}
    stages = {"a1": "x1", "a2": "x2"}
    fitted = kinrl.fit(pl.DataFrame(columns), 1, stage=stages, reward="y", propensity=0.5, folds=0, method="fitted-q")
    cases = pl.DataFrame({"x1": [1.5, 1.5, -1.5, -1.5], "a1": [1, None, 0, None], "x2": [1.5, None, -1.5, None]})
    assert fitted.predict(cases)["action"].to_list() == ["0", "1", "1", "0"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"budget": -1}, "whole number"),
        ({"budget": 0.3}, "whole number"),
        ({"seed": -1}, "seed"),
        ({"budgit": 3}, "Did you mean 'budget'"),
        ({"observation": "warmth"}, "region"),
    ],
)
def test_bad_options_are_named(campaign, options, words):
    with pytest.raises(kinrl.InputError, match=words):
        campaign.fitted.predict(campaign.customers(1, 5), **options)


def test_act_scores_a_list_beside_its_own_columns(cli, campaign, tmp_path):
    customers, path = campaign.customers(1, 100), tmp_path / "list.csv"
    customers.write_csv(path)
    assert cli("act", campaign.folder, path, "--budget", 10, "-o", tmp_path / "out.csv").status == 0
    written = pl.read_csv(tmp_path / "out.csv", schema_overrides={"id": pl.String})
    assert_frame_equal(written, customers.hstack(campaign.fitted.predict(customers, budget=10)))
    rows = cli("act", campaign.folder, path, "--json").json["actions"]
    assert [row["action"] for row in rows] == campaign.fitted.predict(customers)["action"].to_list()

    customers.drop("warmth").write_csv(path)
    outcome = cli("act", campaign.folder, path, "-o", tmp_path / "none.csv")
    assert outcome.status == 2 and "no column 'warmth'" in outcome.err and not (tmp_path / "none.csv").exists()


def waiting(frame):
    last = frame.group_by("task", maintain_order=True).last()
    last = last.with_columns(pl.col("episode") + 1, mood=pl.lit(0.0), action=None, reward=None)
    return pl.concat([frame, last], how="vertical_relaxed")


def test_act_rations_the_next_decisions_of_a_log(cli, people, tmp_path):
    waiting(people.frame).write_csv(tmp_path / "log.csv")
    rows = cli("act", people.folder, tmp_path / "log.csv", "--budget", 5, "--json").json["actions"]
    treated = [int(row["task"][1:]) for row in rows if row["action"] == "1"]
    assert len(rows) == 40 and len(treated) == 5 and min(treated) >= 30


def test_act_learns_from_new_rows_and_not_again_from_those_fitted(cli, people, tmp_path):
    old = people.frame.filter(pl.col("task").is_in(["p18", "p20", "p22"]))
    new = people.log(3, {"p18": 0.3, "p20": 0, "new": 0.2}, 8).with_columns(pl.col("episode") + 100)
    ages = dict(old.select("task", "age").iter_rows())
    new = new.with_columns(age=pl.col("task").replace_strict(ages, default=40.0))
    log = waiting(pl.concat([old, new]))
    log.write_csv(tmp_path / "log.csv")
    predicted = pl.DataFrame(cli("act", people.folder, tmp_path / "log.csv", "--learn", "--json").json["actions"])
    unseen = log[len(old) :]
    chances = dict(
        zip(unseen["task"], by_agents(people.fitted, unseen, ["mood"], features=["age"], learn=True), strict=True)
    )
    assert_as_agents(predicted, [chances[task] for task in predicted["task"]])
    assert predicted["propensity"].max() <= 0.975

    alone = tmp_path / "policy"
    alone.mkdir()
    shutil.copy(people.folder / "policy.zip", alone)
    assert "episodes.zip is gone" in cli("act", alone, tmp_path / "log.csv", "--learn").err
