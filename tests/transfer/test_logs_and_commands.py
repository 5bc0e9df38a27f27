import json

import numpy as np
import polars as pl
import pytest

import kinrl
from kinrl.transfer import (
    Task,
    five_chain,
    induce,
    learner,
    paper_chain,
    paper_chain_model,
    read_model,
    replay,
    run,
)
from kinrl.transfer.expressions import Formulas

SO_FAR = "observation,action,reward\n1,b,0\n2,a,0\n3,a,0\n"


def logged(tasks, steps, seed=0):
    """Each task under random actions."""
    rng, rows = np.random.default_rng(seed), []
    for number, task in enumerate(tasks):
        state = 0
        for action, luck in zip(rng.integers(2, size=steps), rng.random(steps), strict=True):
            to = task.transition[state, action].cumsum()[:-1].searchsorted(luck)
            rows.append((f"t{number}", task.states[state], task.actions[action], task.reward[state, action, to]))
            state = to
    return pl.DataFrame(rows, ["task", "observation", "action", "reward"], orient="row")


@pytest.fixture
def chain(tmp_path):
    paper_chain_model().save(tmp_path / "chain.toml")
    return tmp_path / "chain.toml"


@pytest.fixture(scope="module")
def slippery():
    return induce(kinrl.read_log(logged([five_chain(slip) for slip in np.linspace(0.05, 0.95, 10)], 1500)))


def test_induction_finds_the_rewards_the_support_and_the_ties(slippery):
    assert slippery.to_dict()["reward"] == [{"to": "1", "value": 2}, {"from": "5", "to": "5", "value": 10}]
    texts = [each.text for each in slippery.direct]
    assert sum(">=" in text for text in texts) == 10
    assert sum(" - " in text for text in texts) >= 7


@pytest.mark.parametrize("slip", [0.12, 0.5, 0.83])
def test_induced_expressions_hold_for_new_tasks_and_help(slippery, slip):
    task = five_chain(slip)
    values = Formulas.of(slippery.direct).at(task.transition[None])[0]
    assert all(each.low <= value <= each.high for each, value in zip(slippery.direct, values, strict=True))
    regrets = [run(learner(slippery, method), task, steps=150).regrets.sum() for method in ("auto", "none")]
    assert regrets[0] <= regrets[1]


def test_induction_finds_shared_numbers_and_policies():
    model = induce(kinrl.read_log(logged([paper_chain()] * 5, 1500)))
    assert [each.text for each in model.indirect] == [
        f"policy({s}) == {a}" for s, a in zip("1234", "baab", strict=True)
    ]
    (stays,) = (each for each in model.direct if each.text.startswith("p(4, b, 4) ="))
    assert 0.65 < stays.low < 0.8 < stays.high < 0.95


def test_unrelated_tasks_share_nothing():
    rng = np.random.default_rng(0)
    reward = np.broadcast_to([0.0, 0, 1], (3, 2, 3))
    tasks = [Task(tuple("xyz"), tuple("ab"), rng.dirichlet([1] * 3, (3, 2)), reward, np.eye(3)[0]) for _ in range(12)]
    assert not induce(kinrl.read_log(logged(tasks, 600))).expressions


def test_an_ended_episode_leads_to_a_terminal_state():
    rows = [(task, n, "end", "go", 5.0, True) for task in "uv" for n in range(20)]
    log = kinrl.read_log(
        pl.DataFrame(rows, ["task", "episode", "observation", "action", "reward", "done"], orient="row")
    )
    model = induce(log)
    assert (model.states.labels, model.terminal.tolist()) == (("end", "end_"), [False, True])
    agent = learner(model)
    assert (replay(agent, log, task="u"), agent.steps) == (None, 20)
    assert agent.advise("end").values["go"] == pytest.approx(5, rel=0.05)


def test_the_file_may_come_first_or_alone(cli, chain):
    results = [cli("transfer", *words, "--json").json for words in (("check", chain), (chain, "check"), (chain,))]
    assert results[0] == results[1] == results[2]
    assert (results[0]["direct"], results[0]["indirect"], results[0]["best"]["4"]["b"]) == (5, 1, 1)
    assert "can all hold" in cli("transfer", chain).out


def test_run_compares_with_no_transfer(cli, chain):
    words = "transfer", chain, "run", "paper-chain", "--runs", 3, "--steps", 80, "--json"
    result = cli(*words, "--jobs", 1).json
    assert result["regret"]["estimate"] < result["regret_without"]["estimate"]
    assert result == cli(*words, "--jobs", 2).json


def test_a_pomdp_file_is_run_with_its_state_seen(cli, chain, tmp_path):
    task = paper_chain()
    tables = task.transition.swapaxes(0, 1), np.ones((2, 4, 1)), task.reward.swapaxes(0, 1)
    kinrl.worlds.write_pomdp(kinrl.worlds.Pomdp.from_arrays(task.start, *tables, 0.95), tmp_path / "chain.pomdp")
    results = [
        cli("transfer", "run", chain, world, "--runs", 1, "--steps", 40, "--json").json["reward"]
        for world in (tmp_path / "chain.pomdp", "paper-chain")
    ]
    assert results[0] == results[1]


def test_run_takes_a_gymnasium_id(cli, tmp_path):
    pytest.importorskip("gymnasium")
    (tmp_path / "lake.toml").write_text("states = 16\nactions = 4\n")
    result = cli("transfer", tmp_path / "lake.toml", "run", "FrozenLake-v1", "--runs", 1, "--steps", 20, "--json").json
    assert result["steps"] == 20
    assert "regret" not in result


def test_advice_is_that_of_a_learner_that_saw_the_log(cli, chain, tmp_path):
    agent = learner(chain)
    for transition in ("1b2", "2a3", "3a4"):
        agent.observe(*transition)
    (tmp_path / "waiting.csv").write_text(SO_FAR + "4,,\n")
    (tmp_path / "stopped.csv").write_text(SO_FAR)
    for words in ([tmp_path / "waiting.csv"], [tmp_path / "stopped.csv", "--state", 4]):
        advice = cli("transfer", chain, "advise", *words, "--json").json["tasks"]["all"]
        assert (advice["state"], advice["transitions"], advice["action"]) == ("4", 3, "b")
        assert advice["values"] == agent.advise("4").values


def test_each_task_is_advised_even_before_its_first_action(cli, chain, tmp_path):
    (tmp_path / "log.csv").write_text("task;observation;action;reward\nnew;4;;\nother;1;;\n")
    tasks = cli("transfer", chain, "advise", tmp_path / "log.csv", "--json").json["tasks"]
    assert [(each["state"], each["transitions"]) for each in tasks.values()] == [("4", 0), ("1", 0)]


def test_many_numbered_states_stay_labels(cli, tmp_path):
    rows = [f"{task},{step % 40},go,{step % 2}" for task in "uv" for step in range(400)]
    (tmp_path / "log.csv").write_text("\n".join(["task,place,action,reward", *rows]))
    words = "transfer", "induce", tmp_path / "log.csv", "-o", tmp_path / "ring.toml", "--observation", "place"
    assert cli(*words, "--json").json["states"] == 40


def test_advice_says_which_expression_failed(cli, chain, tmp_path):
    (tmp_path / "log.csv").write_text("observation,action,reward\n" + "3,a,0\n" * 60)
    out = cli("transfer", chain, "advise", tmp_path / "log.csv", "--state", 3).out
    assert [line.split("%")[1].split(" = ")[0].strip() for line in out.splitlines() if "failed" in line] == [
        "p(3, a, 4) - p(2, a, 2) * p(2, a, 3)"
    ]


def test_induce_takes_a_fitted_group(cli, tmp_path):
    logged([five_chain(0.1)] * 2 + [five_chain(0.9)] * 2, 800).write_csv(tmp_path / "log.csv")
    (tmp_path / "summary.json").write_text(json.dumps({"groups": [["t0", "t1"], ["t2", "t3"]]}))
    one, other = tmp_path / "one.toml", tmp_path / "other.toml"
    assert cli("transfer", "induce", tmp_path / "log.csv", "-o", one, "--group", tmp_path, 1).status == 0
    assert cli("transfer", other, "induce", tmp_path / "log.csv", "--only", "t2", "--only", "t3").status == 0
    assert one.read_text() == other.read_text()
    assert learner(read_model(one)).act("3") == "b"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("missing.toml", "Cannot read missing.toml"),
        ("chek chain.toml", "No such command"),
        ("chain.toml run five-chain", "'5', which the class model lacks"),
        ("chain.toml run Nowhere-v0", "Gymnasium cannot make it"),
        ("chain.toml advise log.csv", "Pass --state"),
        ("chain.toml advise log.csv --state 9", "no state '9'"),
        ("chain.toml advise log.csv --only x", "no task 'x'"),
        ("induce log.csv -o new.toml", "a class needs 2"),
        ("log.csv induce chain.toml", "not a .toml file"),
    ],
)
def test_bad_input_exits_with_2(cli, chain, monkeypatch, words, message):
    monkeypatch.chdir(chain.parent)
    chain.with_name("log.csv").write_text(SO_FAR)
    outcome = cli("transfer", *words.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert not chain.with_name("new.toml").exists()
