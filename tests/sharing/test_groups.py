from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest
from samples import contexts_frame, random_episodes, tiger, trial_frame

import kinrl
from kinrl import worlds
from kinrl.kernels import grouping
from kinrl.learners.hidden_state import merging
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.partition import Partition, in_order
from kinrl.policies.profiles import FIRST, MOVE, key_of, keys_of
from kinrl.sharing import process, views
from kinrl.sharing.counts import Evidence
from kinrl.sharing.evidence import stacked


def groups_of(log, **options):
    return kinrl.fit(log, folds=0, **options).groups


def small_sampler(seed=0):
    rng = np.random.default_rng(seed)
    episodes = replace(random_episodes(rng, [3, 20, 2, 2]), tasks=np.arange(4, dtype=np.int32))
    evidence = Evidence.of(episodes, 4)
    return process.Sampler(*stacked(evidence.counted, evidence.earnings), rng)


@pytest.mark.parametrize("moves", ["sweeps", "splits and merges"])
def test_each_kind_of_move_samples_the_exact_posterior(moves):
    sampler, partitions = small_sampler(), {tuple(in_order(np.array(labels))) for labels in product(range(4), repeat=4)}
    exact = {}
    for labels in partitions:
        sampler._assign(np.array(labels))
        exact[labels] = np.exp(sampler.log_posterior())
    seen = Counter()
    for _ in range(12_000):
        if moves == "sweeps":
            grouping.sweep(sampler.data, sampler.totals, sampler.labels, sampler.sizes, 1.0, sampler.rng.random(4))
        else:
            sampler._split_or_merge()
        seen[tuple(in_order(sampler.labels))] += 1
    for labels, weight in exact.items():
        assert seen[labels] / 12_000 == pytest.approx(weight / sum(exact.values()), abs=0.025)


def test_the_concentration_follows_its_posterior():
    rng, draws = np.random.default_rng(0), [1.0]
    for _ in range(8000):
        draws.append(process.draw_concentration(draws[-1], 5, 12, rng))
    grid = np.linspace(0.01, 20, 4000)
    density = np.exp(-grid) * grid**5 / np.prod(grid[:, None] + np.arange(12), axis=1)
    assert np.mean(draws) == pytest.approx(grid @ density / density.sum(), rel=0.04)


def test_an_agent_computes_the_keys_that_grouping_did():
    episodes = random_episodes(np.random.default_rng(0), [6], actions=3, symbols=5, columns=2)
    view, rows = (
        ((MOVE, 0), (1, 0), (0, 2), (1, FIRST), (MOVE, 1)),
        np.column_stack([episodes.observations, episodes.moves]).tolist(),
    )
    assert [key_of(view, rows[0], rows[: step + 1]) for step in range(6)] == keys_of(view, episodes).tolist()


def test_the_ten_mazes_fall_into_their_families():
    mazes = worlds.paper_mazes()
    experts = {world: worlds.solve(world, beliefs=100) for world in set(mazes.values())}
    log = worlds.collect(mazes, episodes=20, steps=100, expert=0.5, policies={k: experts[w] for k, w in mazes.items()})
    fitted = kinrl.fit(log, folds=0)
    assert fitted.groups == [["1", "2", "3"], ["4", "5", "6"], ["7", "8", "9", "10"]]
    np.testing.assert_allclose(fitted.similarity(["1", "2", "4"]), [[1, 1, 0], [1, 1, 0], [0, 0, 1]], atol=0.1)


def test_tasks_that_differ_only_in_their_logger_share():
    tasks = dict.fromkeys("abcdef", tiger())
    loggers = {task: DeterministicController.constant(np.eye(3)[place % 2], 1) for place, task in enumerate(tasks)}
    assert len(groups_of(worlds.collect(tasks, episodes=60, steps=30, expert=0.5, policies=loggers))) == 1


def test_a_skilled_logger_and_a_random_one_share_a_world():
    expert, frames = worlds.solve(tiger(), beliefs=16), []
    for seed, (names, share) in enumerate((("abc", 0), ("def", 0.8))):
        tasks, policies = dict.fromkeys(names, tiger()), dict.fromkeys(names, expert)
        frames.append(
            worlds.collect(tasks, episodes=60, steps=20, expert=share, seed=seed, policies=policies).to_frame()
        )
    assert len(groups_of(pl.concat(frames, how="vertical_relaxed"))) == 1


def test_poor_models_of_small_tasks_do_not_merge_what_counts_told_apart(monkeypatch):
    tasks = {str(task): worlds.random_maze(task) for task in range(3)}
    experts = {task: worlds.solve(world, beliefs=64) for task, world in tasks.items()}
    monkeypatch.setattr(merging, "_SAME_WORLD", np.inf)
    monkeypatch.setattr(merging, "_SAME_POLICY", np.inf)
    assert len(groups_of(worlds.collect(tasks, episodes=15, steps=100, expert=0.5, policies=experts))) == 3


def test_tasks_that_differ_only_in_baseline_share():
    frame = contexts_frame(np.random.default_rng(0), dict.fromkeys("abcd", ((1, 0), (0, 1))), baselines=[0, 5, 20, -40])
    fitted = kinrl.fit(frame, folds=0)
    assert len(fitted.groups) == 1
    assert [fitted.agent().act(weather) for weather in ("sun", "rain")] == ["walk", "ride"]


def test_opposite_rewards_do_not_share():
    tasks = {"a": tiger(), "b": tiger(-1), "c": tiger(), "d": tiger(-1)}
    assert groups_of(worlds.collect(tasks, episodes=20, steps=20)) == [["a", "c"], ["b", "d"]]


def test_tasks_that_differ_only_in_what_must_be_remembered_are_told_apart():
    rng, frames = np.random.default_rng(0), []
    for task in range(4):
        cues, actions = rng.integers(2, size=150), rng.integers(2, size=(150, 4))
        seen = np.column_stack([cues, np.tile([2, 3, 4], (150, 1))])
        rewards = np.column_stack([np.zeros((150, 3)), actions[:, 3] == cues ^ task % 2])
        columns = {"observation": seen.ravel(), "action": actions.ravel(), "reward": rewards.ravel()}
        frames.append(pl.DataFrame({"task": task, "episode": np.arange(600) // 4, **columns, "propensity": 0.5}))
    fitted = kinrl.fit(pl.concat(frames), folds=0)
    assert fitted.groups == [["0", "2"], ["1", "3"]]
    for task, cue in product(range(2), repeat=2):
        agent = fitted.agent(task)
        assert [agent.act(seen) for seen in (cue, 2, 3, 4)][-1] == str(cue ^ task)


def test_people_who_merely_see_different_things_share():
    rng = np.random.default_rng(0)
    frame = trial_frame(rng, lambda people, step, last: 0.5, people=20, decisions=100)
    frame = frame.with_columns(observation=pl.Series(rng.random(len(frame))) < 0.1 + 0.8 * (pl.col("task") % 2))
    assert len(groups_of(kinrl.read_log(frame, treat_probability=0.6))) == 1


def binary_trial(seed, lift, spread=0.0):
    """350 people with 30 outcomes of 0 or 1 each. The odd gain `lift` from treatment, and the even lose it."""
    rng = np.random.default_rng(seed)
    people, treated = np.arange(350).repeat(30), rng.random(350 * 30) < 0.6
    chances = 0.4 + rng.uniform(-spread, spread, 350)[people] + treated * np.where(people % 2, lift, -lift)
    columns = {"task": people, "action": treated * 1, "reward": (rng.random(len(people)) < chances) * 1}
    return kinrl.read_log(pl.DataFrame(columns), treat_probability=0.6)


@pytest.mark.quality
def test_many_short_records_do_not_hide_that_effects_differ():
    fitted = kinrl.fit(binary_trial(0, 0.2), folds=0)
    assert np.mean([fitted.agent(person).act(None) == str(person % 2) for person in range(350)]) > 0.75


def test_the_evidence_that_effects_differ_is_standard_normal_where_only_baselines_do():
    logs = (binary_trial(seed, 0, spread=0.3) for seed in range(60))
    scores = [views._disagreement(log.episodes, ((MOVE, 0),), None) for log in logs]
    assert (np.mean(scores), np.std(scores)) == pytest.approx((0, 1), abs=0.4)


@pytest.fixture(scope="module")
def helped_and_harmed():
    frame = trial_frame(
        np.random.default_rng(0),
        lambda people, step, last: np.where(people % 2, 1, -1),
        age=np.resize(["young", "old"], 120),
    )
    return kinrl.fit(kinrl.read_log(frame, treat_probability=0.6, task_feature="age"))


def test_half_helped_and_half_harmed_get_opposite_rules(helped_and_harmed):
    assert np.mean([helped_and_harmed.agent(person).act(None) == str(person % 2) for person in range(120)]) > 0.95
    assert helped_and_harmed.summary["versus"]["constant"]["per_decision"]["verdict"] == "better"


@pytest.mark.parametrize("effect", [1, -1])
def test_a_new_task_finds_its_group_from_rewards_whatever_its_baseline(helped_and_harmed, effect):
    agent = helped_and_harmed.agent()
    assert agent.probabilities(None)["1"] == pytest.approx(0.5, abs=0.1)
    for step in range(40):
        agent.record(None, step % 2)
        agent.reward(2.5 + effect * (step % 2))
    agent.reset()
    assert agent.probabilities(None)["1"] == pytest.approx((1 + effect) / 2, abs=0.01)


def test_a_task_feature_places_a_new_task_at_once(helped_and_harmed):
    assert helped_and_harmed.agent(features={"age": "old"}).probabilities(None)["1"] > 0.9
    assert helped_and_harmed.agent().probabilities({"age": "young"})["1"] < 0.1


def test_pool_and_none_do_as_told():
    frame = contexts_frame(np.random.default_rng(0), {"a": [[1, 0]], "b": [[1, 0]], "c": [[0, 1]]}, episodes=40)
    assert groups_of(frame, sharing="pool") == [["a", "b", "c"]]
    assert groups_of(frame, sharing="none") == [["a"], ["b"], ["c"]]


def test_the_papers_sampler_groups_once_the_log_counts_for_more_than_one_observation():
    payoffs = {"a": [[1, 0]], "b": [[1, 0]], "c": [[0, 1]], "d": [[0, 1]]}
    frame = contexts_frame(np.random.default_rng(0), payoffs, episodes=60, noise=0)
    fitted = kinrl.fit(frame, sharing="gibbs-printed", vb_scale=30, nodes=1, concentration=0.1, folds=0)
    similarity = fitted.similarity()
    assert similarity[0, 1] > 0.5 > 0.05 > similarity[0, 2]
    assert [fitted.agent(task).act("sun") for task in "ac"] == ["walk", "ride"]


def test_past_a_few_tiny_groups_the_smallest_become_one():
    rows = np.array([10, 500, 90, 20, 80, 70, 30, 100])
    joined = merging.with_few_tiny_groups(Partition.certain(np.arange(8)), rows)
    assert sorted(joined.members) == [(0, 3, 6), (1,), (2,), (4,), (5,), (7,)]
    assert merging.with_few_tiny_groups(Partition.certain(np.arange(5)), rows[:5]).count == 5
