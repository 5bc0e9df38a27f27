import numpy as np
import pytest

import kinrl

# Listen until one side leads by two, then open the other door.
BEST_TIGER_GRAPH = "0 0  1 2\n1 0  3 0\n2 0  0 4\n3 2  0 0\n4 1  0 0\n"


def test_solve(cli, tiger_file, tmp_path):
    result = cli("solve", tiger_file, "--json", "-o", tmp_path / "tiger.alpha").json
    assert result["value"] == pytest.approx(19.371368, rel=1e-5)
    assert (result["states"], result["actions"], result["observations"]) == (2, 3, 2)
    blocks = np.array([block.split() for block in (tmp_path / "tiger.alpha").read_text().split("\n\n")[:-1]], float)
    assert blocks[:, 1:].mean(axis=1).max() == pytest.approx(result["value"])
    assert "Value at the start belief: -1.95\n" in cli("solve", tiger_file, "--horizon", 2).out


def test_simulate_writes_a_log_that_reads_back(cli, tiger_file, tmp_path):
    path = tmp_path / "log.csv"
    flags = "--episodes", 200, "--steps", 8, "--expert", 0.4, "--stop-at-reward", "--task", "zoo"
    result = cli("simulate", tiger_file, *flags, "-o", path, "--json").json
    log = kinrl.read_log(path)
    episodes = log.episodes
    assert log.task_names == ("zoo",)
    assert result["steps"] == episodes.rows / 200 and result["goal_rate"] == episodes.ended.mean()
    assert result["value"]["estimate"] == pytest.approx(0.95**episodes.steps @ episodes.rewards / 200)
    assert set(episodes.propensities.round(9)) == {0.2, 0.6}


def test_many_numbered_observations_come_with_a_warning(cli, tmp_path):
    model = tmp_path / "many.pomdp"
    model.write_text("discount: 0.9 states: 1 actions: 2 observations: 40 T: * identity O: * uniform")
    assert "--categorical observation" in cli("simulate", model, "--steps", 2, "-o", tmp_path / "log.csv").err


def test_simulate_runs_a_policy_graph(cli, tiger_file, tmp_path):
    path = tmp_path / "best.pg"
    path.write_text(BEST_TIGER_GRAPH)
    flags = "simulate", tiger_file, "--policy", path, "--steps", 200, "--episodes", 4000, "--json"
    assert cli(*flags).json["value"]["estimate"] == pytest.approx(19.37, abs=1.5)
    assert cli(*flags, "--start-node", 3).json["value"]["estimate"] == pytest.approx(-45 + 0.95 * 19.37, abs=3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--expert", "0.5", "--policy", "x"], "either --expert or --policy"),
        (["--start-node", "1"], ".pg file"),
        (["--policy", "absent.pg"], "absent.pg"),
    ],
)
def test_bad_flags_exit_with_a_message(cli, tiger_file, tmp_path, flags, message):
    outcome = cli("simulate", tiger_file, *flags, "-o", tmp_path / "log.csv")
    assert (outcome.status, outcome.out) == (2, "") and message in outcome.err
    assert not (tmp_path / "log.csv").exists()
