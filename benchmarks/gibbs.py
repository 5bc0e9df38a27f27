"""The repaired Gibbs-variational sampler, beside the printed one, its own learner alone and pooled, and the logger.

    python benchmarks/gibbs.py [--seeds 5] [--first 0] [PART ...]

Values are discounted reward over 15 steps in the true worlds. Every policy meets the same random draws.
"""

import argparse
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from itertools import product
from unittest.mock import patch

import numpy as np
import polars as pl

import kinrl
from kinrl import worlds
from kinrl.kernels.pool import threads
from kinrl.learners import paper
from kinrl.logs.episodes import concatenate
from kinrl.logs.log import Log
from kinrl.models import advantages, scored
from kinrl.models.controller import ControllerData, reward_weights
from kinrl.models.variational import variational
from kinrl.policies.deterministic import DeterministicController
from kinrl.settings import Settings
from kinrl.sharing import gibbs

MAZES = list(worlds.paper_mazes().values())
FAMILIES = np.array(worlds.MAZE_FAMILIES)
REPAIRED = Settings(sharing="gibbs")


@cache
def planner(world):
    return worlds.solve(world, beliefs=200)


def half_expert(world):
    return worlds.SemiRandom(planner(world), 0.5)


def at_random(world):
    return worlds.SemiRandom(planner(world), 0)


def habit(world):
    """Takes the last action 40% of the time whatever it sees, and otherwise acts at random."""
    return worlds.SemiRandom(DeterministicController.constant(np.eye(len(world.actions))[-1], 1), 0.4)


def logged(tasks, loggers, episodes, seed, steps):
    rngs = np.random.default_rng(seed).spawn(len(tasks))
    parts = [
        worlds.simulate(world, logger, episodes=episodes, steps=steps, seed=rng, record=True).episodes
        for world, logger, rng in zip(tasks, loggers, rngs, strict=True)
    ]
    numbered = [replace(part, tasks=np.full(episodes, task, np.int32)) for task, part in enumerate(parts)]
    return Log.from_episodes(concatenate(numbered), tasks[0].codebook, tuple(map(str, range(len(tasks)))))


def value(world, policy, codebook=None, steps=15):
    return worlds.simulate(world, policy, episodes=4000, steps=steps, seed=1, codebook=codebook).value.estimate


def earned(tasks, policies, codebook=None, steps=15):
    once = cache(value)
    return np.mean([once(world, policy, codebook, steps) for world, policy in zip(tasks, policies, strict=True)])


def pairs_right(groups, families):
    return (np.equal.outer(groups, groups) == np.equal.outer(families, families))[
        np.triu_indices(len(groups), 1)
    ].mean()


def compare(tasks, loggers, episodes, seed, truths, *, steps=100):
    """One seed's measures. `truths` names each way of saying which tasks belong together."""
    log, found, horizon = logged(tasks, loggers, episodes, seed, steps), {}, min(steps, 15)
    for sharing in ("gibbs", "gibbs-printed"):
        began = time.process_time()
        fitted = kinrl.fit(log, 0.95, sharing=sharing, seed=seed, folds=0, jobs=1)
        found[f"{sharing}, seconds"] = time.process_time() - began
        found[sharing] = earned(tasks, map(fitted.policy, log.task_names), fitted.codebook, horizon)
        groups = [fitted.summary["tasks"][task]["group"] for task in log.task_names]
        found |= {f"{sharing}, pairs right by {name}": pairs_right(groups, truth) for name, truth in truths.items()}
    rng, everything = np.random.default_rng(seed), log.episodes
    parts = (everything.select(np.flatnonzero(everything.tasks == task)) for task in range(len(tasks)))
    rivals = {
        "alone": [paper.by_paper(part, REPAIRED, rng).policy for part in parts],
        "pooled": [paper.by_paper(everything, REPAIRED, rng).policy] * len(tasks),
        "logger": loggers,
    }
    for name, policies in rivals.items():
        found[name] = earned(tasks, policies, steps=horizon)
        found[f"gibbs less {name}"] = found["gibbs"] - found[name]
    return found


def show(title, runs):
    print(title)
    for measure in runs[0]:
        interval = kinrl.Interval.of_mean(np.array([run[measure] for run in runs]))
        print(f"  {measure}: {interval.estimate:.3f} ± {interval.margin:.3f}", flush=True)


def mazes(seeds):
    """The same policy is good in the second and third layouts, so by the paper's criterion they belong together."""
    truths = {"layout": FAMILIES, "policy": FAMILIES.clip(max=1)}
    print(f"planner: {earned(MAZES, map(planner, MAZES)):.3f}")
    for logger, episodes in ((half_expert, 3), (half_expert, 10), (half_expert, 60), (at_random, 10), (at_random, 60)):
        runs = [compare(MAZES, [*map(logger, MAZES)], episodes, seed, truths) for seed in seeds]
        show(f"ten mazes, {logger.__name__}, {episodes} episodes", runs)


def layouts(seeds):
    """What each layout's controller, learnt from 60 episodes in each of its tasks, earns in each layout."""
    runs, firsts = [], np.unique(FAMILIES, return_index=True)[1]
    for seed in seeds:
        episodes = logged(MAZES, [*map(half_expert, MAZES)], 60, seed, 100).episodes
        parts = (episodes.select(np.flatnonzero(FAMILIES[episodes.tasks] == family)) for family in range(3))
        policies = [paper.by_paper(part, REPAIRED, np.random.default_rng(seed)).policy for part in parts]
        runs.append({f"{a + 1} in {b + 1}": value(MAZES[firsts[b]], policies[a]) for a, b in np.ndindex(3, 3)})
    show("one layout's controller in another layout", runs)


def corners(seeds):
    """The ten mazes with the third layout mirrored, so that each layout needs a policy of its own."""
    tasks = MAZES[:6] + [worlds.maze("...G #.#. ....")] * 4
    for episodes in (10, 60):
        runs = [compare(tasks, [*map(half_expert, tasks)], episodes, seed, {"layout": FAMILIES}) for seed in seeds]
        show(f"three goal corners, {episodes} episodes", runs)


@cache
def random_families(kind, seed):
    rng = np.random.default_rng(seed)
    drawn = [
        worlds.random_maze(rng) if kind == "mazes" else worlds.random_pomdp(rng, states=8, actions=3, observations=4)
        for _ in range(3)
    ]
    return [drawn[family] for family in FAMILIES]


def other_worlds(seeds):
    for kind, steps in (("mazes", 100), ("POMDPs", 30)):
        for logger, episodes in ((half_expert, 10), (half_expert, 60), (at_random, 60), (habit, 60)):
            runs = [
                compare(tasks, [*map(logger, tasks)], episodes, seed, {"world": FAMILIES}, steps=steps)
                for seed in seeds
                for tasks in [random_families(kind, seed)]
            ]
            show(f"three random {kind}, {logger.__name__}, {episodes} episodes", runs)


def same_policy(seeds):
    """Ten different worlds and two good policies. Each task also has a logger of its own."""
    rules = [(0.05, 0.3), (0.15, 0.05), (0.25, 0.2), (0.35, 0.1), (0.45, 0.25)]
    tasks = [worlds.maze(layout, slip=a, noise=b) for layout in ("G... ..#. ....", ".... .#.. ...G") for a, b in rules]
    loggers = [worlds.SemiRandom(planner(world), 0.2 * (task % 5)) for task, world in enumerate(tasks)]
    runs = [compare(tasks, loggers, 60, seed, {"policy": np.arange(10) // 5}) for seed in seeds]
    show("two mazes, each with five levels of slip, noise and logger's skill, 60 episodes", runs)


def one_step(seeds):
    """A family agrees on each context's best action. Tasks differ in its gain and in their level of reward."""
    runs = []
    for seed in seeds:
        rng, rows = np.random.default_rng(seed), 300
        best = (rng.integers(3, size=4) + FAMILIES[:, None]) % 3
        gains, levels = rng.uniform(0.5, 2, (10, 4)), rng.normal(0, 10, 10)
        task, context, action = (
            np.arange(10).repeat(rows),
            rng.integers(4, size=10 * rows),
            rng.integers(3, size=10 * rows),
        )
        reward = levels[task] + gains[task, context] * (action == best[task, context]) + rng.normal(size=10 * rows)
        columns = {
            "task": task,
            "episode": range(10 * rows),
            "observation": context,
            "action": action,
            "reward": reward,
        }
        log, found = kinrl.read_log(pl.DataFrame(columns), propensity=1 / 3), {}
        for sharing in ("gibbs", "gibbs-printed"):
            fitted = kinrl.fit(log, 0.95, sharing=sharing, seed=seed, folds=0, jobs=1)
            groups = [fitted.summary["tasks"][str(task)]["group"] for task in range(10)]
            found[f"{sharing}, pairs right by policy"] = pairs_right(groups, FAMILIES)
            right = [int(fitted.agent(task).act(seen)) == best[task, seen] for task, seen in np.ndindex(10, 4)]
            found[f"{sharing}, best actions taken"] = np.mean(right)
        runs.append(found)
    show("one-step logs of 300 rows a task", runs)


def whole_episode_weights(episodes, scores, nodes, rng, *, scale, iterations=100):
    """Table 3 on eq. 11, with each episode counting as one observation."""
    data = ControllerData(episodes, reward_weights(episodes, 0.95))
    return variational(data, nodes, rng, scale=len(episodes), restarts=1, iterations=iterations)


def flat_prior(data, counts):
    counts.start[:] += 1
    counts.transition[:] += 1
    return counts


def evidence_a_row(gains, whole=gibbs.log_evidence):
    return whole(gains) / gains.shape[1]


UNDOINGS = {
    "nothing undone": [],
    "evidence of one row": [(gibbs, "log_evidence", evidence_a_row)],
    "whole-episode weights": [(module, "posterior_by_scores", whole_episode_weights) for module in (gibbs, paper)],
    "unshrunk weights": [(advantages, "_PREDICTION_ROWS", 0)],
    "random start": [
        (scored, "_even_start", lambda data, totals, nodes, rng: data.random_table(nodes, rng)),
        (scored, "_cloned", lambda data, table: table),
    ],
    "flat prior": [(scored, "_backed_off", flat_prior)],
}


def repairs(seeds):
    """What is lost when one repair is undone and the others stay."""
    for kind, logger, episodes in (("mazes", half_expert, 10), ("mazes", at_random, 60), ("POMDPs", half_expert, 60)):
        runs = defaultdict(dict)
        for seed, (name, changes) in product(seeds, UNDOINGS.items()):
            tasks, steps = (MAZES, 100) if kind == "mazes" else (random_families(kind, seed), 30)
            log = logged(tasks, [*map(logger, tasks)], episodes, seed, steps)
            with ExitStack() as stack:
                for change in changes:
                    stack.enter_context(patch.object(*change))
                partition, choices = paper.by_gibbs(log.episodes, REPAIRED, np.random.default_rng(seed))
            runs[seed][name] = earned(tasks, [choices[group].policy for group in partition.labels])
            runs[seed][f"{name}, loss"] = runs[seed]["nothing undone"] - runs[seed][name]
        show(f"ten {kind}, {logger.__name__}, {episodes} episodes", [*runs.values()])


def many_tasks(seeds):
    tasks = MAZES * 20
    log, began = logged(tasks, [*map(half_expert, tasks)], 10, seeds[0], 100), time.process_time()
    fitted = kinrl.fit(log, 0.95, sharing="gibbs", seed=seeds[0], folds=0, jobs=1)
    print(f"200 mazes, 10 episodes: groups of {[*map(len, fitted.groups)]}, {time.process_time() - began:.0f} s")


PARTS = {
    part.__name__: part for part in (mazes, layouts, corners, same_policy, one_step, other_worlds, repairs, many_tasks)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    with threads(1):
        for name in options.parts:
            PARTS[name](range(options.first, options.first + options.seeds))
