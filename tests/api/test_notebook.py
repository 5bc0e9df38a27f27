import os
import pickle
from html.parser import HTMLParser
from pathlib import Path

import joblib
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import kinrl

EXAMPLE = Path(__file__).parents[2] / "examples" / "campaign.ipynb"


def test_a_wrong_keyword_gets_a_plain_message(campaign):
    with pytest.raises(kinrl.InputError, match=r"fit has no option 'observations'\. Did you mean 'observation'"):
        kinrl.fit(campaign.frame, action="offer", reward="spend", observations=["warmth"])


def test_the_html_summary_has_the_verdict_and_keeps_labels_as_text(weather):
    class Page(HTMLParser):
        tags, text = frozenset(), ""

        def handle_starttag(self, tag, _):
            self.tags |= {tag}

        def handle_data(self, data):
            self.text += data

    fitted, page = weather[0], Page()
    page.feed(source := fitted._repr_html_())
    assert "b" not in page.tags and "<b>a</b>" in page.text
    assert "better" in page.text and f"{fitted.value.gain.estimate:.4g}" in page.text
    assert len(source) < 3000


def test_the_frames_hold_what_the_members_do(campaign, weather):
    fitted, value = campaign.fitted, campaign.fitted.value
    values = fitted.to_frame("values")
    assert values.filter(quantity="gain").row(0) == ("gain", None, *value.gain.to_json().values(), "better")
    assert values.filter(quantity="logger")["estimate"].item() == value.logger.estimate
    effects, effect = fitted.to_frame("effects"), fitted.effects.actions["coupon"]
    assert effects.row(0) == ("coupon", "none", None, None, effect.rows, *effect.effect.to_json().values())
    assert effects.filter(by="region")["level"].sort().to_list() == ["north", "south"]
    curve = fitted.to_frame("targeting")
    assert curve["estimate"].to_list() == [point["gain"]["estimate"] for point in fitted.summary["targeting"]]
    assert curve.filter(share=0.5)["estimate"].item() == pytest.approx(0.5, abs=0.08)

    fitted = weather[0]
    similarity = fitted.to_frame("similarity")
    assert similarity.columns == ["task_", *similarity["task_"]]
    assert np.array_equal(similarity.drop("task_").to_numpy(), fitted.similarity())
    assert fitted.to_frame("similarity", ["c", "<b>a</b>"]).rows() == [("c", 1, 0), ("<b>a</b>", 0, 1)]
    groups = {name: task["group"] for name, task in fitted.summary["tasks"].items()}
    assert dict(fitted.to_frame("tasks").select("task", "group").iter_rows()) == groups
    assert fitted.to_frame("values").filter(quantity="gain")["group"].to_list() == [None, 0, 1]
    with pytest.raises(kinrl.InputError, match="Did you mean 'effects'"):
        fitted.to_frame("effect")


def test_the_tasks_frame_has_intervals_that_hold_each_true_effect(people):
    tasks = kinrl.fit(people.frame, observation="mood", propensity=0.5, folds=0).to_frame("tasks")
    truth = people.effects[[int(name[1:]) for name in tasks["task"]]]
    assert ((tasks["effect of 1 low"] < truth) & (tasks["effect of 1 high"] > truth)).mean() >= 0.85
    assert (tasks["effect of 1 high"] - tasks["effect of 1 low"]).mean() < 1
    ages = (dict(each.select("task", "age").iter_rows()) for each in (people.fitted.to_frame("tasks"), people.frame))
    assert next(ages) == next(ages)
    assert people.fitted.to_frame("tasks", ["p3"])["task"].to_list() == ["p3"]
    assert people.fitted.to_frame("values").is_empty() and people.fitted.to_frame("effects").is_empty()
    assert "not been valued" in people.fitted._repr_html_()


def test_an_agent_takes_a_row_of_the_table_whatever_else_it_holds(campaign, weather):
    agent, rows = campaign.fitted.agent(), campaign.frame[:20]
    expected = campaign.fitted.predict(rows)["action"].to_list()
    for each in ([row for _, row in rows.to_pandas().iterrows()], rows.to_pandas().itertuples(), rows.to_dicts()):
        assert [agent.act(row) for row in each] == expected
    fitted, frame = weather
    row = frame.to_pandas().iloc[-1]
    assert fitted.agent().probabilities(row) == fitted.agent(features={"site": "hill"}).probabilities(row.observation)


def test_fits_logs_and_agents_survive_pickling(weather, tmp_path):
    fitted, frame = weather
    fitted.save(tmp_path / "first")
    cases, expected = frame[::100], fitted.predict(frame[::100])
    joblib.dump(kinrl.load(tmp_path / "first"), tmp_path / "fit.joblib")
    (tmp_path / "first.private" / "episodes.zip").unlink()
    for copy in (pickle.loads(pickle.dumps(fitted)), joblib.load(tmp_path / "fit.joblib")):
        assert copy.summary == fitted.summary
        assert_frame_equal(copy.predict(cases), expected)
    copy.save(tmp_path / "second")
    assert kinrl.load(tmp_path / "second").summary == fitted.summary
    assert pickle.loads(pickle.dumps(kinrl.load(tmp_path / "first"))).agent("c").act("sun") == "ride"

    log, agent = kinrl.read_log(frame.to_pandas()), fitted.agent()
    assert_frame_equal(pickle.loads(pickle.dumps(log)).to_frame(), log.to_frame())
    agent.record("sun", "ride")
    agent.reward(2)
    assert pickle.loads(pickle.dumps(agent)).state == agent.state


def test_reprs_are_short(people, campaign):
    fitted = campaign.fitted
    shown = [fitted, people.fitted, fitted.value, fitted.agent(), fitted.codebook, kinrl.read_log(people.frame)]
    assert max(len(repr(each)) for each in shown) < 160


def test_the_example_notebook_runs(tmp_path, monkeypatch):
    nbformat, nbclient = (pytest.importorskip(name, reason="it runs notebooks") for name in ("nbformat", "nbclient"))
    monkeypatch.setenv("PYTHONPATH", str(Path(kinrl.__file__).parents[1]), prepend=os.pathsep)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(EXAMPLE, as_version=4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": str(tmp_path)}}).execute()
    pages = [
        output.get("data", {}).get("text/html", "") for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert any("kinrl" in page and "better" in page for page in pages)
    assert (pl.read_csv(tmp_path / "scored.csv")["action"] != "none").sum() == 100
    assert "class Agent" in (tmp_path / "offers.py").read_text(encoding="utf-8")
