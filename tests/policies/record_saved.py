"""Adds to `saved/` some fits of a format, and a record of how each behaves.

    python tests/policies/record_saved.py FORMAT

Run it with the release that writes that format. Nothing that exists is written again.
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

import kinrl
from kinrl import worlds

SAVED = Path(__file__).parent / "saved"
_STEPS = 16


def present_fits():
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from samples import candidate_fits, machines_frame, people_frame, tiger

    from kinrl.learners.fitted_q.learner import FittedQ

    rng = np.random.default_rng(0)
    machines = kinrl.read_log(machines_frame(rng, 450), observation=["wear", "humidity"])
    people = people_frame(rng, np.linspace(-1, 1.5, 14), 25).with_columns(
        age=pl.col("task") * 3.5, observation=rng.normal(size=350).round(2)
    )
    people = kinrl.read_log(people.with_columns(pl.col("reward") + pl.col("observation")), task_feature="age")
    limits = {"forbid": "action = service and wear < 0.1", "guard": "humidity <= 10"}
    return {
        "tree": kinrl.fit(machines_frame(rng, 450), observation="wear", leaves=4, folds=2, **limits),
        "network": kinrl.fit(machines, method="simulator", folds=0),
        "traits": candidate_fits(FittedQ(), people)["fitted-q"],
        "controller": kinrl.fit(worlds.collect(tiger(), episodes=150, steps=12), nodes=5, explore=0.1, folds=2),
    }


def run_of(fitted, task, **options):
    """An agent's steps through some logged observations, and its stored state half way."""
    rows, agent = fitted._read_log().to_frame().head(_STEPS).to_dicts(), fitted.agent(task, seed=3, **options)
    run = {"task": task, "options": options, "steps": []}
    for step, row in enumerate(rows):
        if step == _STEPS // 2:
            run["state"] = agent.state
        seen = {name: row[name] for name in fitted.codebook.table_columns} or None
        chances = agent.probabilities(seen)
        run["steps"].append(
            {"seen": seen, "probabilities": chances, "action": agent.act(seen), "reward": row["reward"]}
        )
        agent.reward(row["reward"])
    return run


def main(version):
    for name, fitted in present_fits().items() if version > 1 else ():
        if not (home := SAVED / f"{version}-{name}").exists():
            fitted.save(home)
            for unneeded in set(home.iterdir()) - {*home.glob("*.zip")}:
                unneeded.unlink()
    for home in (each.parent for each in SAVED.glob(f"{version}-*/policy.zip")):
        if not (path := home / "recorded.json").exists():
            fitted = kinrl.load(home)
            runs = [run_of(fitted, task) for task in (fitted.groups[-1][-1], "new")]
            if home.name.endswith("traits"):
                runs.append(run_of(fitted, "new", learn=True, features={"age": 20}))
            path.write_text(json.dumps({"summary": fitted.summary, "runs": runs}) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(int(sys.argv[1]))
