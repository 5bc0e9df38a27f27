import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kinrl import InputError, worlds
from kinrl.logs.codebook import Codebook, Column
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.controller import Controller
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.export import export, read_pg

WORLD = worlds.random_pomdp(0, states=6, actions=3, observations=3)
SHUFFLED = Codebook(("a2", "a0", "a1"), (Column("observation", (None, "o2", "o0")),))


def random_graph(alphabet, actions, nodes=5):
    rng = np.random.default_rng(2)
    return DeterministicController(
        alphabet,
        rng.integers(nodes, size=len(alphabet)).astype(np.int16),
        np.eye(actions)[np.arange(nodes) % actions],
        rng.integers(nodes, size=(actions + 1, len(alphabet), nodes)).astype(np.int16),
    )


def random_controller(alphabet, actions, nodes=4):
    rng = np.random.default_rng(2)
    shapes = (nodes, len(alphabet)), (actions, nodes), (nodes, (actions + 1, len(alphabet), nodes))
    return Controller(alphabet, *(rng.dirichlet([0.4] * size, rows).astype(np.float32) for size, rows in shapes))


def actions_taken(policy, codebook):
    return worlds.simulate(WORLD, policy, episodes=200, steps=10, codebook=codebook, record=True).episodes.actions


def test_a_graph_keeps_its_value_in_the_models_numbers(tmp_path):
    graph, path = random_graph(Alphabet.of_column(4), 3), tmp_path / "policy.pg"
    notes = export(graph, SHUFFLED, path, format="pg", model=WORLD.codebook)
    assert notes[:3] == (
        "Actions: 0 = a0; 1 = a1; 2 = a2",
        "Observations: 0 = o0; 1 = o1; 2 = o2",
        "Start in node 0.",
    )
    assert not re.search("approximate|at random", " ".join(notes))
    value = worlds.exact_value(WORLD, read_pg(path, WORLD.codebook))
    assert value == pytest.approx(worlds.exact_value(WORLD, graph, SHUFFLED))


def test_whole_number_labels_keep_their_places_without_a_model(tmp_path):
    world = replace(WORLD, actions=("0", "1", "2"), observations=("0", "1", "2"))
    codebook = Codebook(("2", "1"), (Column("observation", ("2", None, "0")),))
    graph, path = random_graph(Alphabet.of_column(4), 2), tmp_path / "policy.pg"
    export(graph, codebook, path, format="pg")
    value = worlds.exact_value(world, read_pg(path, world.codebook))
    assert value == pytest.approx(worlds.exact_value(world, graph, codebook))


def test_a_stochastic_controller_is_unrolled_greedily(tmp_path):
    controller, path = random_controller(Alphabet.of_column(4), 3), tmp_path / "policy.pg"
    notes = " ".join(export(controller, SHUFFLED, path, format="pg", model=WORLD.codebook))
    assert "always takes the likeliest" in notes and "approximate" in notes
    greedy = actions_taken(replace(controller, greedy=True), SHUFFLED)
    assert len(set(greedy)) > 1
    assert (actions_taken(read_pg(path, WORLD.codebook), None) == greedy).mean() > 0.97


def test_a_controller_with_sure_moves_unrolls_exactly(tmp_path):
    graph, path = random_graph(Alphabet.of_column(4), 3), tmp_path / "policy.pg"
    controller = Controller(graph.alphabet, np.eye(5)[graph.start], graph.emission, np.eye(5)[graph.successor])
    notes = export(controller, SHUFFLED, path, format="pg", model=WORLD.codebook)
    assert not re.search("approximate|at random", " ".join(notes))
    assert_array_equal(actions_taken(read_pg(path, WORLD.codebook), None), actions_taken(graph, SHUFFLED))


def test_requests_that_do_not_fit_write_nothing(tmp_path):
    graph, path = random_graph(Alphabet.of_column(4), 3), tmp_path / "policy"
    for codebook, format, message in (
        (replace(SHUFFLED, actions=("a0", "a1", "jump")), "pg", "no action 'jump'"),
        (replace(SHUFFLED, columns=(Column("time", ("0",), source="time"),)), "pg", "Drop --model"),
        (SHUFFLED, "dot", "only with --format pg"),
        (SHUFFLED, "svg", "pg, dot or json"),
    ):
        with pytest.raises(InputError, match=message):
            export(graph, codebook, path, format=format, model=WORLD.codebook)
    assert not path.exists()


def test_reading_a_graph_from_another_tool(tmp_path):
    path = tmp_path / "other.pg"
    path.write_bytes(b"\xef\xbb\xbf7 2  X 3 -\r\n\r\n3 1  7 7 3\r\n")
    graph = read_pg(path, WORLD.codebook, start=3)
    assert_array_equal(graph.start, 1)
    assert_array_equal(graph.emission.argmax(axis=1), [2, 1])
    assert_array_equal(graph.successor[0, 1:4].T, [[0, 1, 0], [0, 0, 1]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no node 0"),
        ("0 0 0 0", "line 1: .*3 successors"),
        ("0 3 0 0 0", "line 1: .*actions 0 to 2"),
        ("0 0 0 0 0\n1 0 0 0 2", "line 2: there is no line for node 2"),
        ("0 0 0 0 0\n0 0 0 0 0", "line 2: node 0 is on line 1"),
        ("0 X 0 0 0", "whole number, found 'X'"),
    ],
)
def test_bad_graphs_name_their_line(tmp_path, text, message):
    (tmp_path / "bad.pg").write_text(text)
    with pytest.raises(InputError, match=message):
        read_pg(tmp_path / "bad.pg", WORLD.codebook)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
@pytest.mark.parametrize("make", [random_graph, random_controller])
def test_graphviz_draws_labels_as_typed(tmp_path, make):
    actions, seen = ("<b>x</b>", 'a"b', "end\\"), ("$x$", "C:\\new\\N", "&lt; é")
    codebook = Codebook(actions, (Column("observation", seen),))
    export(make(Alphabet.of_column(4), 3), codebook, tmp_path / "policy.dot", format="dot")
    drawn = subprocess.run(["dot", "-Tsvg", tmp_path / "policy.dot"], capture_output=True, check=True).stdout
    texts = [element.text for element in ElementTree.fromstring(drawn).findall(".//{*}text")]
    assert {re.sub(r" \(0\.\d\d\)$", "", text) for text in texts} >= {*actions, *seen}


@pytest.fixture
def documented_runner():
    """The class that docs/export.md offers as enough to run the JSON."""
    page = (Path(__file__).parents[2] / "docs" / "export.md").read_text(encoding="utf-8")
    names = {}
    exec(next(code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "class Runner" in code), names)
    return names["Runner"]


@pytest.mark.parametrize("kind", ["graph", "sampled", "greedy"])
def test_the_documented_code_runs_the_json(tmp_path, documented_runner, kind):
    columns = (
        Column("place", ("home", "007", None)),
        Column("steps", ("few", "many", None), (2.5,)),
        Column("reward", ("0", "1.5", None), source="reward"),
        Column("time", ("early", "late"), (9,), "time"),
    )
    codebook, rng = Codebook(("send", "wait"), columns, default_action=1), np.random.default_rng(0)
    alphabet = Alphabet(np.array([(0, 0, 0, 0), *np.ndindex(4, 4, 4, 3)][::2], np.int16))
    policy = (random_graph if kind == "graph" else random_controller)(alphabet, 2)
    policy = replace(policy, greedy=True) if kind == "greedy" else policy
    export(policy, codebook, tmp_path / "policy.json", format="json")
    runner = documented_runner(json.loads((tmp_path / "policy.json").read_text()))

    memory = move = reward = None
    for step in range(200):
        seen = {"place": rng.choice(["home", "007", "new", None]), "steps": rng.choice([1, 2.5, 9, None])}
        codes, available = codebook.encode_step(seen, reward, step), rng.random() < 0.8
        memory = policy.advance(memory, np.array([move]), codes) if step else policy.begin(codes)
        action = runner.act(seen, available=available, last_reward=reward)
        assert_allclose(runner.chances, policy.probabilities(memory)[0] if available else [0, 1], atol=1e-5)
        move, reward = codebook.actions.index(action) if available else 2, rng.choice([0, 1.5, 7])


@pytest.mark.parametrize("labels", [3, 30])
def test_the_documented_code_takes_the_nearest_symbol(tmp_path, documented_runner, labels):
    codebook = Codebook(("a", "b", "c"), tuple(Column(name, tuple(map(str, range(labels)))) for name in "wxyz"))
    rng = np.random.default_rng(0)
    graph = random_graph(Alphabet.of_rows(rng.integers(1, labels + 1, (12, 4)) * [1, 1, 0, 1]), 3)
    notes = export(graph, codebook, tmp_path / "policy.json", format="json")
    policy = json.loads((tmp_path / "policy.json").read_text())
    assert notes and policy["nearest"]
    for _ in range(100):
        seen = {name: str(rng.integers(labels + 1)) for name in "wxyz"}
        action = graph.probabilities(graph.begin(codebook.encode_step(seen))).argmax()
        assert documented_runner(policy).act(seen) == codebook.actions[action]
