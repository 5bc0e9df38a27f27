import pickle
from functools import partial

import numpy as np
import polars as pl
import pytest
from samples import contexts_frame, machines_frame

import kinrl
from kinrl.kernels import processes
from kinrl.logs import splits
from kinrl.worlds.demo import demo_log

LIKE, UNLIKE = [[1, 0], [0, 1]], [[0, 1], [1, 0]]


def two_kinds(seed=0, names="abcd", **options):
    return contexts_frame(
        np.random.default_rng(seed), dict(zip(names, [LIKE, LIKE, UNLIKE, UNLIKE], strict=False)), **options
    )


@pytest.mark.parametrize("numbers", [False, True])
def test_any_number_of_threads_and_processes_saves_the_same_bytes(numbers, monkeypatch, tmp_path):
    monkeypatch.setattr(processes, "_LEAST_ROWS", 0)
    monkeypatch.setattr(processes, "_LEAST_THREADED_ROWS", 0)
    machines = kinrl.read_log(machines_frame(np.random.default_rng(0), rows=2000), observation="wear")
    log = machines if numbers else demo_log().select(np.arange(0, 480, 2))
    for jobs in (1, 2):
        kinrl.fit(log, jobs=jobs, seed=5).save(tmp_path / str(jobs))
    for name in ("summary.json", "policy.zip"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes()


def test_memorising_noise_earns_nothing_on_held_out_episodes():
    rng = np.random.default_rng(0)
    seen, actions = rng.integers(100, size=400), rng.integers(2, size=400)
    frame = pl.DataFrame(
        {"episode": range(400), "observation": seen, "action": actions, "reward": rng.normal(size=400)}
    )
    log = kinrl.read_log(frame, propensity=0.5, categorical="observation")
    fitted = kinrl.fit(log, method="mv")
    flattered = kinrl.evaluate(log, fitted)
    assert flattered.gain == fitted.value.gain and fitted.value.policy.low < 0
    assert fitted.value.verdict == "unclear"
    assert "these very rows" in flattered.warnings[0]


class Spy:
    """A learner that only notes which rows it was given, by their rewards."""

    def __init__(self):
        self.given = []

    def candidates(self, training):
        self.given.append(set(training.log.episodes.rewards.tolist()))
        return []


def test_a_holdout_is_never_learnt_from():
    fitted = kinrl.fit(two_kinds(), holdout=0.25, learners=[spy := Spy()])
    assert (len(set().union(*spy.given)), fitted.value.episodes) == (450, 150)
    assert fitted.summary["valued"] == "policy"
    assert fitted.value.policy.low < 1 < fitted.value.policy.high


def test_each_row_is_held_out_of_exactly_one_fold():
    frame = two_kinds(names="a")
    kinrl.fit(frame, learners=[spy := Spy()])
    held_out = [set(frame["reward"]) - rows for rows in spy.given]
    assert sorted(len(rows) for rows in held_out if rows) == [50, 50, 50]
    assert set().union(*held_out) == set(frame["reward"])


def test_personalising_is_compared_with_simpler_rules():
    summary = kinrl.fit(two_kinds(), baseline="always=walk").summary
    assert {name: rival["verdict"] for name, rival in summary["versus"].items()} == dict.fromkeys(
        ("constant", "pooled", "baseline"), "better"
    )
    assert [value["policy"]["estimate"] for value in summary["group_values"]] == pytest.approx([1, 1], abs=0.15)


def test_a_fit_is_no_better_than_itself_as_baseline():
    earlier = kinrl.fit(two_kinds(), folds=0)
    assert kinrl.fit(two_kinds(1), baseline=earlier).summary["versus"]["baseline"]["verdict"] == "unclear"


def test_a_baseline_keeps_its_own_groups():
    earlier = kinrl.fit(two_kinds(), folds=0)
    rival = kinrl.fit(two_kinds(1), sharing="pool", baseline=earlier).summary["versus"]["baseline"]
    assert rival["value"]["estimate"] == pytest.approx(1, abs=0.15)
    assert rival["verdict"] == "worse"


@pytest.mark.parametrize("sharing", ["pool", "auto"])
def test_maximum_value_learns_from_every_row_of_a_large_log(monkeypatch, sharing):
    monkeypatch.setattr(splits, "MAX_TRAINING_ROWS", 40)
    frame = two_kinds(names="ab")
    fitted = kinrl.fit(frame, method="mv", sharing=sharing, nodes=1, folds=0)
    shifted = frame["reward"] - frame["reward"].min()
    values = [(shifted * (frame["action"] == action) / frame["propensity"]).mean() for action in ("walk", "ride")]
    assert np.exp(fitted._result.trained.pool.search.objectives[-1]) == pytest.approx(max(values), rel=1e-3)


def test_an_update_adds_tasks_and_keeps_untouched_groups(tmp_path):
    kinrl.fit(two_kinds(), folds=0).save(tmp_path)
    fitted = kinrl.load(tmp_path)
    untouched = pickle.dumps(fitted.policy("c"))
    fitted.update(two_kinds(1, names="ae"))
    assert fitted.groups == [["a", "b", "e"], ["c", "d"]]
    assert fitted.summary["episodes"] == 900
    assert pickle.dumps(fitted.policy("c")) == untouched


def test_episodes_that_a_fit_holds_are_not_added_again():
    frame = two_kinds(names="ac")
    fitted = kinrl.fit(frame.filter(pl.col("episode") < 100), folds=0)
    assert fitted.update(frame.filter(pl.col("episode") >= 50)).summary["rows"] == 300
    policy = fitted.policy("a")
    assert fitted.update(frame).summary["rows"] == 300
    assert fitted.policy("a") is policy
    assert fitted.summary["notes"]


@pytest.mark.parametrize("method", ["auto", "mv", "vb", "tempered", "model"])
@pytest.mark.parametrize(
    "columns",
    [
        {"action": ["a"], "reward": [1]},
        {"action": ["a", "b"], "reward": [0, 0], "task": ["x", "y"]},
        {"action": ["a"] * 40, "reward": range(40), "episode": np.arange(40) // 2},
        {"action": [0, 1] * 20, "reward": [-1e100, 1e100] * 20, "episode": range(40), "done": True},
        {"action": [0] * 39 + [1], "reward": range(40), "available": [False] * 39 + [True], "task": [0, 1] * 20},
    ],
    ids=["one row", "a row a task", "one action", "huge rewards", "hardly available"],
)
def test_degenerate_logs_still_give_a_result(columns, method, tmp_path):
    kinrl.fit(pl.DataFrame(columns), method=method).save(tmp_path)
    fitted = kinrl.load(tmp_path)
    assert sum(fitted.agent().probabilities(None).values()) == pytest.approx(1)
    assert np.isfinite(fitted.value.policy.estimate)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discount": 1.5}, "--discount must be a number from 0 to 1"),
        ({"discount": float("nan")}, "--discount"),
        ({"nodes": 10**6}, "--nodes must be a whole number from 1 to 200"),
        ({"method": "best"}, "--method must be one of"),
        ({"folds": 1}, "--folds"),
        ({"cost": {"fly": 1}}, "no action 'fly'"),
        ({"max_rate": {"walk": 0.1, "ride": 0.1}}, "at least one action"),
        ({"baseline": "nowhere"}, "no policy 'nowhere'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(kinrl.InputError, match=message):
        kinrl.fit(two_kinds(episodes=5), **options)


def test_exploring_together_logs_its_propensities_and_learns():
    corridors = {"left": kinrl.worlds.maze("G..."), "right": kinrl.worlds.maze("...G")}
    envs, rounds = {name: kinrl.worlds.to_gymnasium(world) for name, world in corridors.items()}, []
    fitted = kinrl.explore(envs, rounds=3, episodes=40, steps=30, floor=0.05, folds=0, after_round=rounds.append)
    propensities = fitted._read_log().episodes.propensities
    assert (len(rounds), fitted.summary["episodes"]) == (2, 240)
    assert set(propensities.round(6)) == {0.05, 0.2, 0.8}
    for name, env in envs.items():
        run = partial(kinrl.worlds.simulate_gymnasium, env, episodes=500, steps=30)
        assert run(fitted.agent(name)).steps < run().steps / 3
