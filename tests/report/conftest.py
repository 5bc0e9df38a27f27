from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import kinrl
from kinrl.intervals import Interval
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.belief import BeliefPolicy
from kinrl.policies.controller import Controller
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.mixtures import Ensemble, exploring
from kinrl.policies.partition import Partition
from kinrl.policies.tasks import Explanation
from kinrl.report.monitor_page import render_monitoring
from kinrl.report.page import render
from kinrl.worlds.demo import COACHING_ROLES, coaching_table

ACTIONS = np.array(["<b>x</b>", 'a"b', "$x$"])
SEEN = np.array(["日本語", "a very long label " * 12 + "ends", "_a\\b & c"])
TASKS = ["<i>t</i>", "$a^$", "שלום", "w" * 200]


@pytest.fixture(scope="session")
def awkward():
    """A fit of two kinds of task, each with its own best action for each observation, in labels that need care."""
    rng, rows = np.random.default_rng(0), 960
    seen, taken, task = rng.integers(3, size=rows), rng.integers(3, size=rows), np.arange(rows) * 4 // rows
    frame = pl.DataFrame(
        {
            "task": np.array(TASKS)[task],
            "episode": np.arange(rows) // 4,
            "$seen$": SEEN[seen],
            "action": ACTIONS[taken],
            "reward": (taken == (seen + task % 2) % 3) + 0.1 * rng.normal(size=rows),
            "<m>": ACTIONS[rng.integers(3, size=rows)],
        }
    )
    log = kinrl.read_log(frame, observation="$seen$", propensity=1 / 3, moderator="<m>", default_action='a"b')
    return kinrl.fit(log, lags=2, folds=2, method="model")


@pytest.fixture(scope="session")
def coaching():
    return kinrl.fit(kinrl.read_log(coaching_table(), **COACHING_ROLES))


@pytest.fixture(scope="session")
def clinic():
    """One row a patient. The drug saves the old 20 and costs the young 10, and the old were given it more often."""
    rng, rows = np.random.default_rng(0), 1500
    age = rng.integers(20, 80, rows)
    drug = rng.random(rows) < 0.3 + age / 200
    bill = 100 + drug * np.where(age > 50, -20, 10) + rng.normal(0, 5, rows)
    frame = pl.DataFrame({"age": age, "shoe": rng.normal(size=rows), "drug": drug, "bill": bill})
    roles = {"observation": ["age", "shoe"], "action": "drug", "reward": "bill"}
    return kinrl.fit(kinrl.read_log(frame, **roles, independent=True, minimize=True))


def calls(seed, rows=4000, effect=1.0):
    """A call pays, an e-mail pays less, and calling the new annoys them."""
    rng = np.random.default_rng(seed)
    tenure, offer = rng.uniform(0, 10, rows).round(1), rng.choice(["none", "email", "call"], rows)
    spend = 10 + effect * ((offer == "call") * (1 + tenure / 3) + (offer == "email")) + rng.normal(size=rows)
    complaint = rng.random(rows) < 0.03 + 0.4 * (offer == "call") * (tenure < 5)
    return pl.DataFrame(
        {"tenure": tenure, "action": offer, "reward": spend, "complaint": complaint, "propensity": 1 / 3}
    )


CALLS = {"observation": "tenure", "independent": True, "default_action": "none"}


@pytest.fixture(scope="session")
def guarded():
    return kinrl.fit(calls(0), **CALLS, guard="complaint <= 0.12", forbid="action == call and tenure < 1", explore=0.1)


def changed(fitted, log=None, **fields):
    return kinrl.Fitted(replace(fitted._result, **fields), (lambda: log) if log else fitted._read_log)


def with_value(fitted, **fields):
    evaluation = fitted._result.evaluation
    return changed(fitted, evaluation=replace(evaluation, value=replace(evaluation.value, **fields)))


def with_policy(fitted, policy, **fields):
    """The same fit, but for its first group's policy."""
    trained = fitted._result.trained
    choices = (replace(trained.choices[0], policy=policy, **fields), *trained.choices[1:])
    return changed(fitted, trained=replace(trained, choices=choices))


def with_many_groups(fitted):
    log, trained, tasks = fitted._read_log(), fitted._result.trained, np.arange(10_000)
    log = log.select(tasks % len(log.episodes))
    log = replace(log, episodes=replace(log.episodes, tasks=tasks), task_names=tuple(map(str, tasks)))
    partition = Partition(tasks % 1000, np.array([tasks % 1000] * 3 + [np.where(tasks < 50, 0, tasks % 1000)]))
    trained = replace(trained, tasks=tasks, partition=partition, choices=trained.choices * 500)
    return changed(fitted, log, task_names=log.task_names, trained=trained, evaluation=None)


@pytest.fixture(scope="session")
def gallery(awkward, coaching, clinic, guarded):
    """A fit for every verdict and every kind of policy."""
    rng, model, alphabet = (
        np.random.default_rng(0),
        awkward._result.trained.choices[0].planning.model,
        Alphabet.of_column(4),
    )

    def chances(*shape):
        return rng.dirichlet(np.full(shape[-1], 0.2), shape[:-1])

    def controller(successor, start):
        emission = np.eye(3)[np.arange(successor.shape[-1]) % 3]
        return DeterministicController(alphabet, np.array(start, np.int16), emission, successor.astype(np.int16))

    stochastic = Controller(alphabet, chances(4, 5), chances(5, 3), chances(4, 4, 5, 5))
    tree, (seen,) = clinic._result.trained.pool, awkward.codebook.columns
    short = replace(awkward.codebook, columns=(replace(seen, labels=("hum", "rattle", "knock")),))
    plain = changed(awkward, replace(awkward._read_log(), codebook=short), codebook=short)
    randomised = changed(clinic, facts=replace(clinic._result.facts, estimated_propensities=False, notes=()))
    latest = replace(coaching.value, gain=Interval(-30, -50, -10), episodes=60)
    return {
        "deploy": with_value(randomised, support=1.0, sensitivity=None, balance=(), warnings=()),
        "confounded": clinic,
        "unclear": with_value(clinic, gain=Interval(0.4, -0.2, 1), sensitivity=None, disagreement=0.0),
        "no-interval": with_value(clinic, gain=Interval(4.76e-06), sensitivity=None, warnings=("Weights are uneven.",)),
        "worse": with_value(clinic, gain=Interval(-2, -3, -1)),
        "unvalued": changed(clinic, evaluation=None),
        "full-model": with_policy(clinic, tree.q, explanation=replace(tree.explanation, tree=tree.policy)),
        "constant": with_policy(
            clinic, DeterministicController.always(1, 2, 2), method="constant", setting=1, explanation=Explanation()
        ),
        "personal-tree": changed(coaching, evaluation=replace(coaching._result.evaluation, latest=latest)),
        "long-labels": awkward,
        "small-controller": with_policy(
            plain, controller(np.tile([[0, 0], [0, 0], [1, 0], [1, 0]], (4, 1, 1)), [0] * 4)
        ),
        "large-controller": with_policy(plain, controller(rng.integers(12, size=(4, 4, 12)), [7, 7, 9, 11])),
        "stochastic": with_policy(awkward, exploring(stochastic, 0.2, 3)),
        "ensemble": with_policy(plain, Ensemble((stochastic, stochastic))),
        "beliefs": with_policy(plain, BeliefPolicy((model,), (rng.random((4, 3, model.states)),))),
        "many-groups": with_many_groups(awkward),
        "guarded": guarded,
        "capped": kinrl.fit(calls(1), **CALLS, cost={"call": 0.5}, max_rate={"call": 0.2}),
        "keep": kinrl.fit(calls(2), **CALLS, guard="complaint <= 0.001"),
        "simulated": changed(coaching, simulator=coaching._world().simulator),
    }


@pytest.fixture(scope="session")
def pages(gallery, guarded):
    rng, later = np.random.default_rng(0), calls(3, 3000)
    decided = guarded.predict(later.select("tenure"), seed=0)
    soured = later.with_columns(
        decided["action"], decided["propensity"], reward=rng.normal(10 - 2.0 * (decided["action"] != "none"))
    )
    return {name: render(fitted._result, fitted._read_log()) for name, fitted in gallery.items()} | {
        "monitor": render_monitoring(kinrl.monitor(soured, guarded))
    }
