import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from kinrl import InputError, worlds

HEAD = "discount: 0.5\nstates: a b c\nactions: 1\nobservations: 1\n"
BODY = "T: * identity\nO: * uniform\n"
reusing_fixtures = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])


def assert_same(first, second, names=True):
    for field in ("states", "actions", "observations") if names else ():
        assert getattr(first, field) == getattr(second, field)
    assert first.discount == second.discount
    assert_array_equal(first.start, second.start)
    assert_array_equal(first.reward, second.reward)
    for field in ("transition", "observation", "observed_reward"):
        assert (getattr(first, field) != getattr(second, field)).nnz == 0


def rewritten(world, folder):
    worlds.write_pomdp(world, folder / "copy.pomdp")
    return worlds.read_pomdp(folder / "copy.pomdp")


def test_tiger_has_its_tables(tiger, dense):
    transition, observation, _ = dense(tiger)
    assert tiger.codebook.columns[0].labels == ("hear-left", "hear-right", None)
    assert_array_equal(transition, [np.eye(2), np.full((2, 2), 0.5), np.full((2, 2), 0.5)])
    assert_array_equal(observation[:2], [[[0.85, 0.15], [0.15, 0.85]], np.full((2, 2), 0.5)])
    assert_array_equal(tiger.expected_reward, [[-1, -1], [-100, 10], [10, -100]])


def test_public_models_survive_writing_and_reading(shared_data, tmp_path):
    paths = sorted((shared_data / "pomdp").iterdir())
    assert paths
    for path in paths:
        world = worlds.read_pomdp(path)
        assert_same(world, rewritten(world, tmp_path))


def test_reward_by_next_state_and_observation(lottery, tmp_path):
    in_b = 0.6 * 8 - 0.4
    assert_allclose(lottery.expected_reward, [[0.5 * in_b, 0.75 * in_b + 0.25 * 0.1 * 2], [0, 0]])
    assert_same(lottery, rewritten(lottery, tmp_path))


def test_costs_are_negated(parse):
    assert_array_equal(parse(f"values: cost\n{HEAD}{BODY}R: * : b : * : * 3").expected_reward, [[0, -3, 0]])


def test_twelve_rounded_start_probabilities(parse):
    world = parse(HEAD.replace("a b c", "12") + "start: " + "0.083333 " * 12 + BODY)
    assert_allclose(world.start, 1 / 12, rtol=1e-14)


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("", [1 / 3] * 3),
        ("start: 0.25 0 7.5e-1", [0.25, 0, 0.75]),
        ("start: 0 1 0", [0, 1, 0]),
        ("start: b", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start: a c", [0.5, 0, 0.5]),
        ("start include: 0 c", [0.5, 0, 0.5]),
        ("start exclude : a", [0, 0.5, 0.5]),
    ],
)
def test_start_forms(parse, line, start):
    world = parse(f"{HEAD}{line}\n{BODY}T: 0 : b reset")
    assert_allclose(world.start, start)
    assert_allclose(world.transition.toarray()[1], start)


def test_keywords_can_be_names(parse):
    world = parse(HEAD.replace("a b c", "t r start") + f"start: start\n{BODY}R: * : r : r : * 1")
    assert (world.start.tolist(), world.expected_reward.tolist()) == ([0, 0, 1], [[0, 1, 0]])


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " \n\n").replace(" ", "\t"),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
        lambda text: text.split("\n", 1)[1].replace("\n", " "),
        lambda text: text.split("\n", 1)[1].replace("\n", " " * 70_000),
        lambda text: re.sub(r" *: *", ":", text),
        lambda text: text.replace("T:", "t:").replace("states", "States").replace("uniform", "UNIFORM"),
        lambda text: text.replace(": left :", ": Left :"),
        lambda text: b"# caf\xe9 \xff\x00\n" + text.encode(),
    ],
)
def test_other_spellings_give_the_same_model(parse, tiger, tiger_text, respell):
    assert_same(tiger, parse(respell(tiger_text)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.85 0.15", "0.85 0.25", r"line 13 in 'O: listen : left': .* sum to 1.1"),
        ("0.85 0.15", "0,85 0,15", r"line 13 in 'O: listen': .*'0,85'.* decimal point"),
        ("0.15 0.85", "0.15", r"line 15 in 'O: listen': .*2 by 2 numbers\), found 'R'"),
        ("0.15 0.85", "0.15 0.85 0", r"line 14 in 'O: listen': '0' is one number too many"),
        ("0.15 0.85", "-0.15 1.15", r"line 14 .* from 0 to 1"),
        ("R: listen", "R: lisen", r"line 16 in 'R:': 'lisen' .* Did you mean 'listen'"),
        ("R: listen", "R: 3", r"a number from 0 to 2"),
        ("-1\n", "nan\n", r"line 16 in 'R: listen : \* : \* : \*': expected a reward"),
        ("-1\n", "1e999\n", r"no larger than"),
        ("T: open-left uniform", "", r"no entry for 'T: open-left : left'"),
        ("discount: 0.95", "", r"no 'discount:' line"),
        ("discount: 0.95", "discount: 95", r"line 2 .* from 0 to 1"),
        ("# A", "A", r"line 1: .* needs # before it"),
        ("states: left right", "states: left, right", r"line 4 .* only spaces between"),
        ("states: left right", "states: left left", r"'left' is taken"),
        ("states: left right", "states: 99999999999", r"line 4 .* from 1 to 200,000"),
        ("states: left right", "", r"'states:' must come before"),
        ("start: uniform", "start: 0.5 0.4", r"line 7 .* sum to 0.9"),
        ("start: uniform", "start exclude: *", r"excludes every state"),
        ("values: reward", "values: reward values: cost", r"already set"),
    ],
)
def test_errors_name_the_line_and_entry(parse, tiger_text, old, new, message):
    with pytest.raises(InputError, match=message):
        parse(tiger_text.replace(old, new))


def test_other_encodings_are_named(parse, tiger_text):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        parse(tiger_text.encode("utf-16"))


def test_memory_follows_the_entries_not_the_states_squared(parse):
    big = "discount: 0.9 states: 10000 actions: 5 observations: 1000 O: * : * : 7 1 R: * : * : * : 7 1 "
    tracemalloc.start()
    try:
        assert parse(big + "T: * : * : * 0 T: * identity").expected_reward.min() == 1
        with pytest.raises(InputError, match="500,000,000 entries"):
            parse(big + "T: * uniform")
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_written_files_have_plain_names_and_no_exponents(tmp_path):
    names = ["a b", "a_b", "uniform", "7", "é:#"]
    reward = [[1e-12, 1e30, 0, -1, 0.1]]
    world = worlds.Pomdp.from_arrays([0.2] * 5, [np.eye(5)], np.ones((1, 5, 1)), reward, 1e-7, states=names)
    copy = rewritten(world, tmp_path)
    assert_same(world, copy, names=False)
    assert copy.states == ("a_b_0", "a_b", "xuniform", "x7", "x___")
    assert not re.search(r"\de[-+]?\d", (tmp_path / "copy.pomdp").read_text())


def test_a_maze_keeps_its_value_as_a_file(tmp_path):
    world = worlds.maze("..G", noise=0)
    assert_same(replace(world, stops_at_reward=False), rewritten(world, tmp_path))


@reusing_fixtures
@given(st.lists(st.tuples(st.lists(st.sampled_from("01*"), min_size=2, max_size=4), st.integers(-2, 2))))
def test_later_rewards_overwrite_earlier_ones(parse, dense, entries):
    lines, expected = [], np.zeros((2, 2, 2, 2))
    for key, value in entries:
        block = value * np.arange(1, 1 + 2 ** (4 - len(key))).reshape([2] * (4 - len(key))) % 3
        expected[tuple(slice(None) if word == "*" else int(word) for word in key)] = block
        lines.append(f"R: {' : '.join(key)} {' '.join(map(str, block.ravel()))}")
    head = "discount: 1 states: 2 actions: 2 observations: 2 T: * uniform O: * uniform "
    assert_array_equal(dense(parse(head + "\n".join(lines)))[2], expected)


WORDS = [
    *("", ":", "*", "#", "\n", "0", "1", "2", "-1", "0.5", "1e400", "9" * 5000, "0" * 5000, "²", "\0", "inf"),
    *("T:", "O:", "R:", "start:", "start include:", "states:", "uniform", "identity", "reset", "cost", "a"),
]


@reusing_fixtures
@given(
    st.booleans(),
    st.lists(st.tuples(st.integers(0, 200), st.integers(0, 3), st.sampled_from(WORDS)), max_size=3),
)
def test_mutated_files_give_a_model_or_a_clear_error(parse, tiger_text, lottery_text, tmp_path, which, edits):
    words = re.findall(r"[^\s:]+|:|\n", tiger_text if which else lottery_text)
    for place, removed, word in edits:
        words[place % len(words) : place % len(words) + removed] = [word]
    try:
        world = parse(" ".join(words))
    except InputError as error:
        assert "model.pomdp" in str(error) and len(str(error)) < 500
        return
    for rows in (world.transition, world.observation, world.start[None]):
        assert_allclose(rows.sum(axis=1), 1)
    assert_same(world, rewritten(world, tmp_path), names=False)
    assert np.isfinite(worlds.solve(world.stopping_at_reward(), horizon=2, beliefs=2).value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": [0.5, 0.6]}, "start must hold probabilities"),
        ({"transition": [[[1, 0], [np.nan, 1]]]}, r"transition\[0, 1\]"),
        ({"reward": [0, 0]}, "reward must have shape"),
        ({"reward": [[0, np.nan]]}, "Every reward"),
        ({"discount": 2}, "discount"),
        ({"states": ["a", "a"]}, "2 different names"),
    ],
)
def test_arrays_are_checked(change, message):
    valid = {"start": [1, 0], "transition": [np.eye(2)], "observation": [np.eye(2)], "reward": [[0, 1]]}
    with pytest.raises(InputError, match=message):
        worlds.Pomdp.from_arrays(**valid | {"discount": 0.9} | change)
