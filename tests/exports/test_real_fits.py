"""Exports of what kinrl fits, and of what earlier releases saved."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from export_engines import chances_in_sql, check_program, random_table
from numpy.testing import assert_allclose

import kinrl
from kinrl import worlds
from kinrl.policies.export import read_pg

SAVED = sorted(each.parent for each in Path(__file__).parents[1].glob("policies/saved/*/policy.zip"))


@pytest.fixture(scope="module")
def offers(tmp_path_factory):
    rng, rows, folder = np.random.default_rng(0), 900, tmp_path_factory.mktemp("offers")
    age, plan, offer = rng.uniform(18, 80, rows), rng.choice(["basic", "plus"], rows), rng.integers(3, size=rows)
    spend = np.choose(offer, [0, (age - 45) / 10, 2.0 * (plan == "plus") - 1]) + 0.3 * rng.normal(size=rows)
    frame = pl.DataFrame({"age": age, "plan": plan, "action": offer, "reward": spend})
    log = kinrl.read_log(frame, observation=["age", "plan"], propensity=1 / 3, independent=True)
    kinrl.fit(log, method="fitted-q", leaves=4, explore=0.1, folds=0).save(folder)
    return folder


@pytest.mark.parametrize("language", ["python", "js"])
def test_a_fitted_tree_runs_as_a_program(offers, language, tmp_path):
    assert check_program(kinrl.load(offers), language, tmp_path) == {"0", "1", "2"}


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_the_command_writes_sql_and_says_what_it_needs(offers, engine, cli, tmp_path):
    notes = cli("export", offers, "--format", "sql", "-o", tmp_path / "query", "--json").json["notes"]
    assert notes[0] == "The table log needs the columns 'age', 'plan'." and "at random" in notes[1]
    fitted = kinrl.load(offers)
    table, expected = random_table(fitted, 100, np.random.default_rng(0))
    found = chances_in_sql(engine, (tmp_path / "query").read_text(), table, fitted.codebook)
    assert_allclose(found, expected, atol=1e-6)


def test_the_command_says_that_a_trees_controller_is_approximate(offers, cli, tmp_path):
    outcome = cli("export", offers, "-o", tmp_path / "policy.dot")
    assert outcome.status == 0 and "approximate" in outcome.out and "of logged decisions" in outcome.out
    assert "age: " in (tmp_path / "policy.dot").read_text(encoding="utf-8")


def test_the_graph_of_a_tree_keeps_its_value_in_the_world(tmp_path):
    """Guess a side that seldom changes, from a noisy cue. The last cue alone earns 7.6, and no cue earns 0."""
    stays, cue = [[0.97, 0.03], [0.03, 0.97]], [[0.7, 0.3], [0.3, 0.7]]
    world = worlds.Pomdp.from_arrays(
        np.array([0.5, 0.5]), np.array([stays] * 2), np.array([cue] * 2), np.array([[1.0, -1], [-1, 1]]), 0.95
    )
    log = worlds.collect(world, episodes=150, steps=20, seed=0)
    fitted = kinrl.fit(log, method="fitted-q", leaves=8, folds=0)
    fitted.export(tmp_path / "policy.pg", model=world.codebook)
    own = worlds.simulate(world, fitted.policy(), episodes=4000, steps=100, codebook=fitted.codebook).value
    assert 7.6 < own.low - 1 < worlds.exact_value(world, read_pg(tmp_path / "policy.pg", world.codebook))


@pytest.mark.parametrize("folder", SAVED, ids=lambda folder: folder.name)
def test_an_earlier_releases_fit_runs_as_a_program(folder, tmp_path):
    assert check_program(kinrl.load(folder), "python", tmp_path, steps=10)


@pytest.fixture(scope="module", params=["limits", "levers", "caps"])
def restricted(request):
    rng, rows = np.random.default_rng(0), 900
    x, dose, form = rng.normal(size=rows), rng.choice([0, 20, 40], rows), rng.choice(["pill", "patch"], rows)
    frame = pl.DataFrame({"x": x, "dose": dose, "form": form, "reward": rng.normal(dose / 20 + x * (form == "pill"))})
    options = {
        "limits": {"action": "dose", "numeric": "dose", "forbid": "dose > 20 and x < 0.1"},
        "levers": {"action": ["dose", "form"], "forbid": "form == pill and x > 1"},
        "caps": {"action": "dose", "max_rate": {"40": 0.1, "20": 0.3}},
    }[request.param]
    return kinrl.fit(frame, observation="x", independent=True, explore=0.2, folds=0, **options)


@pytest.mark.parametrize("language", ["python", "js"])
def test_programs_keep_to_limits_levers_and_caps_as_the_agent_does(restricted, language, tmp_path):
    assert len(check_program(restricted, language, tmp_path)) > 1


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_sql_keeps_to_limits_levers_and_caps_as_the_agent_does(restricted, engine, tmp_path):
    restricted.export(tmp_path / "policy.sql")
    table, expected = random_table(restricted, 100, np.random.default_rng(0))
    found = chances_in_sql(engine, (tmp_path / "policy.sql").read_text(), table, restricted.codebook)
    assert_allclose(found, expected, atol=1e-5)
