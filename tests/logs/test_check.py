import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl


def test_check_counts_and_explains(cli, table, tmp_path):
    table.write_csv(tmp_path / "log.csv")
    flags = ("--observation", "observation", "--observation", "Walked", "--moderator", "step")
    found = cli("check", tmp_path / "log.csv", *flags, "--json").json
    assert (found["rows"], found["episodes"], found["tasks"]) == (len(table), 44, 4)
    assert found["actions"] == dict(table["action"].value_counts().rows())
    read_as = {(role["role"], role["column"]): role["read_as"] for role in found["roles"]}
    assert read_as["observation", "walked"].startswith("numbers, ")
    assert read_as["moderator", "step"] == "numbers, 0 to 4"
    assert found["warnings"] == []
    assert "No problems found." in cli("check", tmp_path / "log.csv", *flags).out


def test_check_warns_of_what_may_spoil_a_fit(cli, saved):
    path = saved("step,action,reward,propensty 1,go,1,1 2,Go,1,1 3,go,1,1 4,go,,1 7,go,2,1")
    outcome = cli("check", path)
    assert outcome.status == 0
    for expected in (
        "'propensty' is not used",
        "letter case",
        "1 gap",
        "unknown in 1 row",
        "fewer than 10 times",
    ):
        assert expected in outcome.out


def test_bad_input_exits_with_status_2(cli, saved, tmp_path):
    outcome = cli("check", saved("action,reward a,1 b,x"), "--json")
    assert (outcome.status, outcome.out) == (2, "")
    assert "row 2 (line 3 of the file), column 'reward'" in outcome.err
    assert "Did you mean 'log.csv'" in cli("check", tmp_path / "logs.csv").err


def test_check_proposes_a_command_for_an_unfamiliar_table(cli, tmp_path):
    rng = np.random.default_rng(0)
    arm = rng.choice(["none", "it's on"], 200)
    frame = {"customer id": np.arange(200), "age's": rng.normal(size=200), "shown": arm, "Variant": arm}
    pl.DataFrame(frame | {"total cost": rng.normal(size=200), "later": 1}).write_csv(path := tmp_path / "a b.csv")
    outcome = cli("check", path)
    assert outcome.status == 2 and "Guessed --action 'Variant'" in outcome.out
    command = shlex.split(next(line for line in outcome.out.splitlines() if "kinrl fit" in line))
    assert command[:5] == ["kinrl", "fit", str(path), "-o", "out"]
    assert {"Variant", "total cost", "--minimize", "--independent", "age's"} < {
        *command
    } and "customer id" not in command
    assert cli("check", path, *command[5:], "--json").json["episodes"] == 200
    assert cli("check", path, "--json").out == ""
    assert "Guessed" not in cli("check", path, "--action", "Variant").out


def test_the_manuals_commands_read_the_public_data(cli, shared_data, monkeypatch):
    pages = (Path(__file__).parents[2] / "docs" / name for name in ("tables.md", "trials.md"))
    manual = "".join(page.read_text(encoding="utf-8") for page in pages).replace("\\\n", " ")
    monkeypatch.chdir(shared_data / "logs")
    found = {}
    for name, flags in re.findall(r"^\$ kinrl fit (\S+) -o out (.*)", manual, re.MULTILINE):
        read = cli("check", name, *shlex.split(flags), "--json").json
        found[name] = (read["rows"], read["episodes"], read["warnings"])
    assert found == {
        "hillstrom.csv.gz": (64_000, 64_000, []),
        "ACTG175.txt": (2139, 2139, []),
        "nhefs_complete.dta": (1566, 1566, []),
        "bmiData.RData": (420, 210, []),
        "heartsteps.csv": (7540, 1529, []),
    }
