"""The Python file and the ES module."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from export_engines import SUFFIXES, answers_of, check_program, command
from export_fits import ACTIONS, MEMBER, PLACE, STEPS, VISITS, WITH_MEMORY, Maker, fit_of

import kinrl
from kinrl import InputError
from kinrl.logs.codebook import Column
from kinrl.policies.scoring import Function

pytestmark = pytest.mark.parametrize("language", SUFFIXES)


def answers(language, folder, fitted, *calls, task="dover"):
    fitted.export(path := folder / f"policy{SUFFIXES[language]}")
    run = {"task": task, "seed": 0, "features": None, "calls": [(name, given, {}) for name, *given in calls]}
    return [answer for answer, _ in answers_of(language, path, [run])]


@pytest.mark.parametrize("kind", [*WITH_MEMORY, "constant", "rule", "rule of format 1", "one-step traits"])
def test_every_call_gets_the_answer_of_kinrls_agent(language, kind, tmp_path):
    taken = check_program(fit_of(kind), language, tmp_path)
    assert len(taken) > 1 or kind == "constant"


def test_the_file_checks_itself_and_notices_a_change(language, tmp_path):
    fit_of("groups").export(path := tmp_path / f"policy{SUFFIXES[language]}")
    run = [*command(language), path, "--self-check"]
    assert subprocess.run(run, capture_output=True, text=True).stdout == "All 120 test decisions match kinrl's.\n"
    path.write_text(path.read_text().replace('"default_action": 1', '"default_action": 0'))
    changed = subprocess.run(run, capture_output=True, encoding="utf-8")
    assert changed.returncode and "where kinrl had" in changed.stderr


def test_no_label_is_in_the_file_as_typed(language, tmp_path):
    fit_of("graph").export(path := tmp_path / "policy", language)
    text = path.read_bytes().decode("ascii")
    assert not [label for label in (*ACTIONS, "</script>", "o'neil") if label in text]


def test_values_are_read_as_kinrl_reads_them(language, tmp_path):
    labels = ("1", "2.5", "1.10", "007", "é", "a b", "true", "1e-05", "12345678901234567890", None)
    values = [*labels, 1, 1.0, "1.0", " 1 ", "2,5", 2.5, 1.1, "1.1", 7, "e\u0301", "a\u00a0b", True, False, 1e-5]
    values += ["", "NA", "nan", "inf", "-Infinity", "1_0", "0x10", ".1", "1e400", "yes", "NO", 0, "toString", -0.5]
    for column in (Column("x", labels), replace(STEPS, name="x"), replace(VISITS, name="x"), replace(MEMBER, name="x")):
        maker = Maker(replace(Maker().codebook, columns=(column,)))
        fitted = maker.fit(maker.controller())
        refused = [value for value in values if refuses(column, value)]
        assert bool(refused) == bool(column.edges or column.nearest)
        found = answers(language, tmp_path, fitted, *(("probabilities", value) for value in values))
        for value, answer in zip(values, found, strict=True):
            if refuses(column, value):
                assert "must be one number" in str(answer), (column, value)
            else:
                assert answer == pytest.approx(fitted.agent("dover").probabilities(value), abs=1e-5), (column, value)


def refuses(column, value):
    try:
        column.encode(value)
    except kinrl.InputError:
        return True
    return False


def test_bad_calls_are_refused_and_change_nothing(language, tmp_path):
    fitted, seen = fit_of("stochastic"), {PLACE.name: "home", "customer": 7}
    bad = {
        "Pass a": ("act", "home"),
        "no observation column": ("act", {"visit": 1, PLACE.name: "home"}),
        "one label or number": ("act", {PLACE.name: ["home"]}),
        "no action": ("record", seen, "jump"),
        "true or false": ("act", seen, "perhaps"),
        "finite number": ("reward", "1"),
        "another export or task": ("state", {"export": "other"}),
        "damaged": ("state", {"task": {"memory": [1], "traits": []}}),
    }
    found = answers(language, tmp_path, fitted, ("record", seen, ACTIONS[0]), *bad.values(), ("probabilities", seen))
    for words, answer in zip(bad, found[1:-1], strict=True):
        assert words in answer["error"]
    agent = fitted.agent("dover")
    agent.record(seen, ACTIONS[0])
    assert found[-1] == pytest.approx(agent.probabilities(seen), abs=1e-5)


def test_a_state_passes_between_the_languages(language, tmp_path):
    fitted, seen, other = fit_of("groups"), {STEPS.name: 0.3}, "js" if language == "python" else "python"
    past, future = [("act", seen), ("reward", 2.0)] * 3, [("probabilities", seen), ("act", seen)] * 3
    found = answers(language, tmp_path, fitted, *past, ("state", {}), *future, task="new")
    assert found[-6:] != answers(other, tmp_path, fitted, *future, task="new")
    resumed = answers(other, tmp_path, fitted, ("state", found[len(past)]), *future, task="new")
    assert resumed[1:] == [pytest.approx(answer) for answer in found[-6:]]


def test_requests_that_do_not_fit_write_nothing(language, tmp_path):
    maker = Maker()
    history = maker.history()
    own = maker.fit(maker.scoring(history, Function(lambda rows: np.zeros((len(rows), 3)), len(history))))
    for fitted, options, message in (
        (own, {"format": language}, "your own code"),
        (fit_of("tree"), {"format": language, "task": "dover"}, "every task's policy"),
        (fit_of("tree"), {"format": language, "model": maker.codebook}, "only with --format pg"),
        (fit_of("tree"), {"format": "rust"}, "python, js, sql, json, dot or pg, not 'rust'"),
        (fit_of("tree"), {}, "does not tell the format"),
    ):
        with pytest.raises(InputError, match=message):
            fitted.export(tmp_path / "policy.txt", **options)
    assert not [*tmp_path.iterdir()]
