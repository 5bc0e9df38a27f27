import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from export_engines import chances_in_sql, query, random_table
from export_fits import ACTIONS, CODEBOOK, MEMORYLESS, ROLES, WITH_MEMORY, Maker, fit_of
from numpy.testing import assert_allclose

from kinrl import InputError
from kinrl.policies.deterministic import DeterministicController

in_each_engine = pytest.mark.parametrize("engine", ["sqlite", "duckdb", "postgresql"], indirect=True)


@pytest.fixture
def engine(request):
    return f"{request.getfixturevalue('postgres_server')}/postgres" if request.param == "postgresql" else request.param


def sql_of(fitted, folder):
    fitted.export(folder / "policy.sql")
    return (folder / "policy.sql").read_text(encoding="utf-8")


@in_each_engine
@pytest.mark.parametrize("kind", MEMORYLESS)
def test_every_row_gets_the_probabilities_of_kinrls_agent(engine, kind, tmp_path):
    fitted = fit_of(kind)
    sql, (table, expected) = sql_of(fitted, tmp_path), random_table(fitted, 120, np.random.default_rng(0))
    assert len(np.unique(expected, axis=0)) > 1 or "constant" in kind
    assert_allclose(chances_in_sql(engine, sql, table, fitted.codebook), expected, atol=1e-5)


@in_each_engine
@pytest.mark.parametrize("kind", ["plain tree", "mixed groups", "one-step traits"])
def test_the_test_vectors_hold_in_a_table_of_text(engine, kind, tmp_path):
    """As a CSV file is when SQLite imports it."""
    fitted = fit_of(kind)
    sql = sql_of(fitted, tmp_path)
    vectors = [json.loads(line) for line in sql.splitlines() if line.startswith('{"row"')]
    table = pl.DataFrame([each["row"] for each in vectors], infer_schema_length=None).cast(pl.String).fill_null("")
    expected = [[*each["probabilities"].values()] for each in vectors]
    assert len(vectors) == 24
    assert_allclose(chances_in_sql(engine, sql, table, fitted.codebook), expected, atol=1e-5)


@in_each_engine
@pytest.mark.parametrize("kind", ["plain tree", "restricted scores"])
def test_it_is_one_select_of_the_logs_columns_and_the_action(engine, kind, tmp_path):
    sql = sql_of(fit_of(kind), tmp_path)
    table = random_table(fit_of(kind), 30, np.random.default_rng(0))[0].with_columns(input_0=1, outcome=2)
    rows = query(engine, f"SELECT * FROM ({sql.strip()}) AS scored", table)
    assert sql.startswith("SELECT") and len(rows) == 30
    assert [*rows[0]] == [*table.columns, "next_action"]


@in_each_engine
def test_identical_rows_each_get_their_own_draw(engine, tmp_path):
    rows = query(engine, sql_of(fit_of("exploring constant"), tmp_path), pl.DataFrame({"same": [1] * 20_000}))
    shares = [np.mean([row["next_action"] == action for row in rows]) for action in ACTIONS]
    assert_allclose(shares, [0.1, 0.1, 0.8], atol=0.02)  # Seven standard errors, since engines draw unseeded.


@in_each_engine
def test_open_actions_may_be_a_list_and_an_empty_cell_closes_none(engine, tmp_path):
    maker = Maker(replace(CODEBOOK, actions=("tip", "Tip", "t%")), roles=replace(ROLES, allowed="open"))
    sql = sql_of(maker.fit(DeterministicController.always(0, 3, 4, instead=1)), tmp_path)
    menus = {"Tip | t%": "Tip", '["t%"]': "t%", "[t%, tip]": "tip", None: "tip", "tips": None}
    rows = query(engine, sql, pl.DataFrame({"open": [*menus]}))
    assert {row["open"]: row["next_action"] for row in rows} == menus


@pytest.mark.parametrize("kind", WITH_MEMORY)
def test_a_policy_with_memory_is_refused(kind, tmp_path):
    with pytest.raises(InputError, match=r"needs memory: .* python or js"):
        sql_of(fit_of(kind), tmp_path)
    assert not [*tmp_path.iterdir()]


def test_memory_counts_only_after_moves_that_can_be_made(tmp_path):
    """A graph is compiled along its own actions, and may go anywhere after another."""
    codebook = replace(CODEBOOK, columns=CODEBOOK.columns[:1])
    rule = Maker(codebook).rule()
    own = np.vstack([rule.emission.T, np.zeros(rule.nodes)])[:, None] > 0
    graph = replace(rule, successor=np.where(own, rule.successor, 0))
    assert sql_of(Maker(codebook).fit(graph), tmp_path) == sql_of(Maker(codebook).fit(rule), tmp_path)
    for roles, explore in ((ROLES, 0.1), (replace(ROLES, available="free"), 0), (replace(ROLES, allowed="open"), 0)):
        with pytest.raises(InputError, match="depends on earlier steps"):
            sql_of(Maker(codebook, roles=roles).fit(graph, explore=explore), tmp_path)
