"""From a simulated log, through `fit`, back into the world."""

import json

import pytest

import kinrl
from kinrl import worlds
from kinrl.policies.export import read_pg

CORRIDORS = {"east": worlds.maze("...G"), "west": worlds.maze("G...")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    log = worlds.collect(CORRIDORS, episodes=60, steps=20, expert=0.5)
    kinrl.fit(log, sharing="none").save(folder / "out")
    worlds.write_pomdp(CORRIDORS["west"], folder / "west.pomdp")
    return folder


def test_simulate_runs_the_chosen_tasks_policy(cli, folder):
    def value(task):
        flags = "--policy", folder / "out", "--task", task, "--stop-at-reward", "--json"
        return cli("simulate", folder / "west.pomdp", *flags).json["value"]["estimate"]

    assert value("west") > 0.95 * worlds.solve(CORRIDORS["west"]).value > value("east")


def test_exported_files_hold_the_fitted_controller(cli, folder):
    world = CORRIDORS["west"]
    for format, extra in (("pg", ["--model", folder / "west.pomdp"]), ("dot", []), ("json", [])):
        outcome = cli("export", folder / "out", "--task", "west", "--format", format, "-o", folder / format, *extra)
        assert outcome.status == 0, outcome.err
    assert worlds.exact_value(world, read_pg(folder / "pg", world.codebook)) > 0.95 * worlds.solve(world).value
    assert "west" in (folder / "dot").read_text()
    assert json.loads((folder / "json").read_text())["actions"] == list(world.actions)


def test_an_agent_runs_in_gymnasium(folder):
    env, agent = worlds.to_gymnasium(CORRIDORS["east"]), kinrl.load(folder / "out").agent("east")
    assert worlds.simulate_gymnasium(env, agent, episodes=50, steps=15).goal_rate > 0.9
