"""A save that is killed, or that meets another, leaves a whole fit and loses no rows."""

import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from samples import contexts_frame

import kinrl
from kinrl.files import private_folder
from kinrl.report import page
from kinrl.storage import folder, transactions

SHARED = {"policy.zip", "summary.json", "report.html"}


def copied(home, target):
    if private_folder(home).exists():
        shutil.copytree(private_folder(home), private_folder(target))
    return shutil.copytree(home, target)


def episodes_of(task):
    return contexts_frame(np.random.default_rng(ord(task)), {task: [[1, 0], [0, 1]]}, episodes=20)


@pytest.fixture(scope="module")
def fits():
    return [kinrl.fit(episodes_of(task), folds=0, sharing="pool") for task in "ab"]


@pytest.fixture(autouse=True)
def brief_reports(monkeypatch):
    monkeypatch.setattr(page, "render", lambda result, _: f"<title>kinrl report</title>{result.task_names[0]}")


@pytest.fixture
def home(fits, tmp_path):
    fits[0].save(tmp_path / "out")
    return tmp_path / "out"


def tasks_in(home):
    """Reading the log checks that it is the policy's."""
    return "".join(sorted(kinrl.load(home)._read_log().task_names))


def names_in(home):
    return {path.name for path in home.iterdir()}


def states_during(save, home, copies):
    """A copy of the folder at every line of the code that saves, which is what a kill there would leave."""
    seen = {}

    def trace(frame, *_):
        if frame.f_globals.get("__package__") != "kinrl.storage":
            return None
        if frame.f_code.co_name not in ("packed", "<listcomp>", "<dictcomp>"):
            paths = sorted([*home.rglob("*"), *private_folder(home).rglob("*")])
            state = tuple((path, path.is_file() and path.read_bytes()) for path in paths)
            if state not in seen and home.exists():
                seen[state] = copied(home, copies / str(len(seen)))
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        save()
    finally:
        sys.settrace(earlier)
    return list(seen.values())


def test_a_kill_at_any_point_leaves_the_old_fit_or_the_new(fits, home, tmp_path, monkeypatch):
    states, found = states_during(lambda: fits[1].save(home), home, tmp_path / "copies"), ""
    for state in states:
        with monkeypatch.context() as patch:  # As if the folder were read-only.
            patch.setattr(folder, "recover", lambda _: None)
            task = tasks_in(state)
        resaved = copied(state, tmp_path / "resaved" / state.name)
        fits[0].save(resaved)
        assert (names_in(resaved), tasks_in(resaved)) == (SHARED, "a")
        assert (tasks_in(state), names_in(state)) == (task, SHARED)
        assert [*json.loads((state / "summary.json").read_text())["tasks"]] == [task]
        assert (state / "report.html").read_text().endswith(task)
        found += task
    assert found == "".join(sorted(found)) and min(found.count("a"), found.count("b")) >= 6


def test_a_killed_first_save_leaves_no_fit_or_a_whole_one(fits, tmp_path):
    home, found = tmp_path / "out", []
    for state in states_during(lambda: fits[1].save(home), home, tmp_path / "copies"):
        try:
            found.append(tasks_in(state))
        except kinrl.InputError as error:
            assert "has no policy.zip" in str(error) and not found
        assert names_in(state) == (SHARED if found else set())
    assert set(found) == {"b"}


def test_a_dead_writers_lock_is_free(fits, home):
    code = "import os, pathlib, sys; from kinrl.storage.transactions import *\n"
    code += "with transaction(pathlib.Path(sys.argv[1])) as draft: (draft / 'policy.zip').touch(); os._exit(9)"
    assert subprocess.run([sys.executable, "-c", code, home]).returncode == 9
    fits[1].save(home)
    assert (tasks_in(home), names_in(home)) == ("b", SHARED)


def test_a_reader_leaves_a_live_writers_draft_alone(home):
    with transactions.transaction(home) as draft, ThreadPoolExecutor(1) as other:
        (draft / "report.html").write_text("new")
        assert other.submit(tasks_in, home).result() == "a"
    assert (home / "report.html").read_text() == "new"


def test_writers_take_turns(tmp_path):
    def count(_):
        with transactions.transaction(tmp_path) as draft:
            (draft / "count").write_text(str(int((tmp_path / "count").read_text()) + 1))

    (tmp_path / "count").write_text("0")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(60)))
    assert ((tmp_path / "count").read_text(), names_in(tmp_path)) == ("60", {"count"})


def test_the_second_of_two_updates_is_refused(home, tmp_path):
    (tmp_path / "link").symlink_to(home)
    first, second, late = kinrl.load(home).update(episodes_of("b")), kinrl.load(home), kinrl.load(home)
    second.update(episodes_of("c"))
    first.save(home)
    for stale in (lambda: second.save(tmp_path / "link"), lambda: late.update(episodes_of("d"))):
        with pytest.raises(kinrl.InputError, match="Load it again"):
            stale()
    second.save(tmp_path / "elsewhere")
    first.update(episodes_of("e")).save(home)
    kinrl.load(home).update(episodes_of("f")).save(home)
    with pytest.raises(kinrl.InputError, match="Load it again"):
        first.save(home)
    assert (tasks_in(home), tasks_in(tmp_path / "elsewhere")) == ("abef", "ac")


def test_new_fits_replace_each_other(fits, home):
    for fitted, task in ((fits[1], "b"), (fits[0], "a")):
        fitted.save(home)
        assert tasks_in(home) == task


def test_the_command_waits_for_another_update(cli, home, tmp_path, monkeypatch):
    waiting = threading.Event()
    monkeypatch.setattr("kinrl.cli.fit.note", lambda _: waiting.set())
    episodes_of("c").write_csv(tmp_path / "more.csv")
    with ThreadPoolExecutor(1) as other, transactions.locked(home):
        second = other.submit(cli, "fit", tmp_path / "more.csv", "--from", home, "-o", home)
        assert waiting.wait(60)
        kinrl.load(home).update(episodes_of("b")).save(home)
    assert (second.result().status, tasks_in(home), names_in(home)) == (0, "abc", SHARED)


def test_a_damaged_fit_can_be_replaced(fits, home):
    (home / "policy.zip").write_bytes(bytes(100))
    fits[1].save(home)
    assert tasks_in(home) == "b"
