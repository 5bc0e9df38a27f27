import csv
import gzip
import io
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from samples import contexts_frame

import kinrl
from kinrl.worlds.demo import demo_log

HEARTSTEPS = [
    "--task",
    "user",
    "--episode",
    "study.day.nogap",
    "--step",
    "sugg.select.slot",
    "--observation",
    "jbsteps30pre",
    "--action",
    "send",
    "--reward",
    "jbsteps30.log",
    "--available",
    "avail",
    "--treat-probability",
    "0.6",
    "--discount",
    "1",
]
PAYOFFS = {"a": [[1, 0], [0, 1]], "007": [[1, 0], [0, 1]], "c": [[0, 1], [1, 0]]}


@pytest.fixture
def log(tmp_path):
    contexts_frame(np.random.default_rng(0), PAYOFFS).write_csv(tmp_path / "log.csv")
    return tmp_path / "log.csv"


def test_the_demo_finds_its_two_kinds_of_site(cli, tmp_path):
    assert cli("demo", "-o", tmp_path).status == 0
    assert kinrl.load(tmp_path).value.verdict == "better"
    assert kinrl.load(tmp_path).groups == [
        ["brecon", "buxton", "keswick", "moffat"],
        ["dover", "hull", "oban", "tenby"],
    ]


def test_heartsteps(cli, shared_data, tmp_path):
    path = shared_data / "logs" / "heartsteps.csv"
    summary = cli("fit", path, "-o", tmp_path, *HEARTSTEPS, "--json").json
    assert (summary["rows"], summary["episodes"], len(summary["tasks"])) == (7540, 1529, 37)
    assert "worse" not in (summary["value"]["verdict"], summary["value"]["per_decision"]["verdict"])
    agent = kinrl.load(tmp_path).agent("1")
    assert {agent.act(steps, available=False) for steps in (0.5, 100, 4000)} == {"FALSE"}
    assert "TRUE" in {agent.act(steps) for steps in (0.5, 100, 4000)}
    gain = cli("evaluate", path, "--policy", "always=TRUE", *HEARTSTEPS, "--json").json["per_decision"]["gain"]
    assert gain["estimate"] == pytest.approx(0.04, abs=0.012)
    assert gain["low"] < 0


def test_a_saved_policy_remembers_its_roles_and_discount(cli, log, tmp_path):
    pl.read_csv(log, infer_schema=False).rename({"task": "who", "reward": "joy"}).write_csv(log)
    summary = cli(
        "fit", log, "-o", tmp_path / "out", "--task", "who", "--reward", "joy", "--discount", 0.5, "--json"
    ).json
    assert sorted(map(sorted, summary["groups"])) == [["007", "a"], ["c"]]
    value = cli("evaluate", log, "--policy", tmp_path / "out", "--json").json
    assert set(value["estimators"]) >= {"importance", "self_normalized", "doubly_robust"}
    assert value["policy"]["estimate"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("a,900,0,sun,walk,lots,0.5", ["reward", "lots"]),
        ("a,900,0,sun,walk,1,0", ["propensity"]),
        ("a,900,0,sun,walk,1,1.2", ["propensity", "1.2"]),
        ("a,1,0,sun,walk,1,0.5", ["step"]),
    ],
)
def test_bad_input_names_its_row_and_leaves_the_earlier_result(cli, tmp_path, row, words):
    path, out = tmp_path / "log.csv", tmp_path / "out"
    good = "task,episode,step,observation,action,reward,propensity\na,1,0,sun,walk,1,0.5\na,2,0,sun,ride,0,0.5\n"
    path.write_text(good)
    assert cli("fit", path, "-o", out).status == 0
    before = {file.name: file.read_bytes() for file in out.iterdir()}
    path.write_text(good + row)
    outcome = cli("fit", path, "-o", out, "--json")
    assert (outcome.status, outcome.out) == (2, "")
    assert all(word in outcome.err for word in ["log.csv", "4", *words])
    assert {file.name: file.read_bytes() for file in out.iterdir()} == before


def spellings(clean):
    rows = list(csv.reader(io.StringIO(clean)))

    def text(rows, delimiter=",", change=lambda cell: cell):
        stream = io.StringIO()
        csv.writer(stream, delimiter=delimiter).writerows([map(change, row) for row in rows])
        return stream.getvalue()

    shuffled = [rows[0], *np.random.default_rng(0).permutation(rows[1:]).tolist()]
    numbered = [["", *rows[0]], *([str(number), *row] for number, row in enumerate(rows[1:], 1))]
    comma = text(rows, ";", lambda cell: cell.replace(".", ",") if cell[-1:].isdigit() else cell)
    return {
        "excel.csv": ("\ufeffMy study\r\n\r\n" + comma + "\r\n\r\n").encode(),
        "r.tsv": text(numbered, "\t", lambda cell: cell).encode(),
        "export.csv.gz": gzip.compress(text([[f" {name.upper()}" for name in shuffled[0]], *shuffled[1:]]).encode()),
    }


@pytest.mark.parametrize("source", ["demo", "heartsteps"])
def test_other_spellings_give_the_same_summary(cli, request, tmp_path, source):
    if source == "demo":
        clean, flags = demo_log().select(np.arange(0, 480, 12)).to_frame().write_csv(), []
    else:
        clean, flags = (request.getfixturevalue("shared_data") / "logs" / "heartsteps.csv").read_text(), HEARTSTEPS
    summaries = set()
    for name, data in {"clean.csv": clean.encode(), **spellings(clean)}.items():
        (tmp_path / name).write_bytes(data)
        outcome = cli(
            "fit", tmp_path / name, "-o", tmp_path / "out", *flags, "--method", "mv", "--nodes", 2, "--folds", 2
        )
        assert outcome.status == 0, outcome.err
        summaries.add((tmp_path / "out" / "summary.json").read_text())
    assert len(summaries) == 1


def test_from_adds_a_task_and_keeps_the_options(cli, log, tmp_path):
    out, more = tmp_path / "out", tmp_path / "more.csv"
    cli("fit", log, "-o", out, "--discount", 0.5, "--folds", 0)
    contexts_frame(np.random.default_rng(1), {"d": PAYOFFS["c"]}).write_csv(more)
    assert "--discount" in cli("fit", more, "-o", out, "--from", out, "--discount", 0.9).err
    summary = cli("fit", more, "-o", out, "--from", out, "--json").json
    assert (summary["discount"], summary["rows"]) == (0.5, 600)
    assert summary["tasks"]["d"]["group"] == summary["tasks"]["c"]["group"]


def test_act_answers_for_known_new_and_unavailable_tasks(cli, log, tmp_path):
    out, tonight = tmp_path / "out", tmp_path / "tonight.csv"
    cli("fit", log, "-o", out, "--folds", 0)
    history = [
        f"new,{k},sun,{action},{reward},0.5,true" for k, (action, reward) in enumerate([("ride", 1), ("walk", 0)] * 8)
    ]
    waiting = ["a,1,sun,,,,true", "c,1,sun,,,,true", "007,1,rain,,,,false", "new,99,sun,,,,true"]
    tonight.write_text("\n".join(["task,episode,observation,action,reward,propensity,available", *history, *waiting]))
    flags = "act", out, tonight, "--default-action", "walk"
    rows = cli(*flags, "--json").json["actions"]
    assert {row["task"]: row["action"] for row in rows} == {"a": "walk", "c": "ride", "007": "walk", "new": "ride"}
    assert [row["propensity"] for row in rows] == pytest.approx([1] * 4, abs=0.01)
    assert pl.read_csv(io.StringIO(cli(*flags).out))["action"].to_list() == [row["action"] for row in rows]


def test_act_keeps_a_formula_as_text_in_a_workbook(cli, tmp_path):
    frame = contexts_frame(np.random.default_rng(0), {"=1+1": [[1, 0]]})
    frame.write_csv(tmp_path / "log.csv")
    kinrl.fit(frame, folds=0).save(tmp_path / "out")
    assert "formulas" in cli("act", tmp_path / "out", tmp_path / "log.csv").err
    cli("act", tmp_path / "out", tmp_path / "log.csv", "-o", tmp_path / "next.xlsx")
    assert pl.read_excel(tmp_path / "next.xlsx")["task"].to_list() == ["=1+1"]


def test_a_deployed_agents_own_log_can_be_valued(cli, log, tmp_path):
    cli("fit", log, "-o", tmp_path / "out", "--explore", 0.2, "--folds", 0)
    agent, rng, rows = kinrl.load(tmp_path / "out").agent("a", seed=1), np.random.default_rng(0), []
    for episode, weather in enumerate(rng.choice(["sun", "rain"], 300).tolist()):
        agent.reset()
        action = agent.act(weather)
        reward = float((weather == "sun") == (action == "walk"))
        rows.append(
            {
                "task": "a",
                "episode": episode,
                "observation": weather,
                "action": action,
                "reward": reward,
                "propensity": agent.propensity,
            }
        )
    pl.DataFrame(rows).write_csv(log)
    itself, walking = (
        cli("evaluate", log, "--policy", policy, "--json").json for policy in (tmp_path / "out", "always=walk")
    )
    assert itself["effective_episodes"] == pytest.approx(300)
    assert (itself["verdict"], walking["verdict"]) == ("unclear", "worse")


def test_help_and_import_load_no_heavy_library():
    script = "import sys, json, kinrl.cli.main; print(json.dumps([*sys.modules]))"
    loaded = set(json.loads(subprocess.check_output([sys.executable, "-c", script])))
    assert not loaded & {"numba", "numpy", "polars", "scipy", "matplotlib"}
