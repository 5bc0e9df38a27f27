"""What sharing earns on families of mazes, beside learning alone and pooling.

    python benchmarks/sharing.py [--seeds 20] [--first 0] [PART ...]

Logs have up to 100 steps, and policies are run for 15 in the true mazes.
"""

import argparse
import resource
import time
from functools import cache

import numpy as np
from generated import true_value

import kinrl
from kinrl import worlds
from kinrl.sharing.counts import Evidence, group_by_counts

MAZES = worlds.paper_mazes()
FAMILIES = np.array(worlds.MAZE_FAMILIES)


@cache
def planner(world):
    return worlds.solve(world, beliefs=200)


@cache
def planner_value(world):
    return worlds.simulate(world, planner(world), episodes=20_000, steps=15).value.estimate


def fit(tasks, episodes, seed, *, expert=0.5, **options):
    policies = {name: planner(world) for name, world in tasks.items()}
    log = worlds.collect(tasks, episodes=episodes, steps=100, expert=expert, seed=seed, policies=policies)
    return kinrl.fit(log, 0.95, seed=seed, folds=0, jobs=1, **options)


def earned(tasks, fitted):
    values = []
    for group in fitted.groups:
        speakers = {tasks[task]: task for task in group}
        known = {world: true_value(world, fitted, task, steps=15, runs=1000) for world, task in speakers.items()}
        values += [known[tasks[task]] for task in group]
    return np.mean(values)


def pairs_right(fitted):
    groups = np.array([fitted.summary["tasks"][task]["group"] for task in MAZES])
    return ((groups[:, None] == groups) == (FAMILIES[:, None] == FAMILIES))[np.triu_indices(10, 1)].mean()


def show(label, values):
    interval = kinrl.Interval.of_mean(np.array(values, float))
    print(f"{label}: {interval.estimate:.3f} ± {interval.margin:.3f}", flush=True)


def families(seeds):
    show("planner", [planner_value(world) for world in MAZES.values()])
    for episodes in (3, 12, 60):
        for sharing in ("auto", "none", "pool"):
            fits = [fit(MAZES, episodes, seed, sharing=sharing) for seed in seeds]
            show(f"{episodes} episodes, {sharing}", [earned(MAZES, fitted) for fitted in fits])
            if sharing == "auto":
                show(f"{episodes} episodes, pairs right", [*map(pairs_right, fits)])


def other_families(seeds):
    for size in ({"rows": 3, "columns": 4, "walls": 2}, {"rows": 4, "columns": 5, "walls": 5}):
        leads = []
        for seed in seeds:
            layouts = [worlds.random_maze(1000 + 3 * seed + family, **size) for family in range(3)]
            tasks = {str(task): layouts[task % 3] for task in range(10)}
            leads.append(earned(tasks, fit(tasks, 12, seed)) - earned(tasks, fit(tasks, 12, seed, sharing="none")))
        show(f"random mazes of {size}, auto less none (least {min(leads):.3f})", leads)


def pairs(seeds):
    """One merged pair of families costs 27% of the pairs, so this needs many seeds."""
    show("12 episodes, pairs right", [pairs_right(fit(MAZES, 12, seed)) for seed in seeds])


def random_logger(seeds):
    show("random logger, 60 episodes, pairs right", [pairs_right(fit(MAZES, 60, seed, expert=0)) for seed in seeds])


def copies(seeds):
    for episodes in (3, 12, 60):
        counts = [len(fit(dict.fromkeys(MAZES, MAZES["1"]), episodes, seed).groups) for seed in seeds]
        print(f"ten copies, {episodes} episodes: one group in {counts.count(1)} of {len(counts)}", flush=True)


def unrelated(seeds):
    losses = []
    for seed in seeds:
        tasks = {str(task): worlds.random_maze(np.random.default_rng([seed, task])) for task in range(10)}
        losses.append(earned(tasks, fit(tasks, 12, seed, sharing="none")) - earned(tasks, fit(tasks, 12, seed)))
    show("ten unrelated mazes, 12 episodes, none less auto", losses)


def newcomers(seeds):
    """Each agent lives through three episodes, and is then scored on its fourth, from many starts."""
    shortfalls = []
    for seed in seeds:
        fitted = fit(MAZES, 60, seed)
        for task in ("1", "4", "7"):
            env, new, known = worlds.to_gymnasium(MAZES[task]), [], []
            for run in range(1000 * seed, 1000 * seed + 40):
                agent, play = fitted.agent(seed=run), {"steps": 15, "discount": 0.95}
                worlds.simulate_gymnasium(env, agent, episodes=3, seed=run, **play)
                for scores, player in ((new, agent), (known, fitted.agent(task))):
                    scores += [worlds.simulate_gymnasium(env, player, episodes=1, seed=run + 500, **play).returns[0]]
            shortfalls.append(np.mean(known) - np.mean(new))
    show("a new maze after 3 episodes, behind its family's policy by", shortfalls)


def exploring(seeds):
    goal = 0.9 * np.mean([planner_value(world) for world in MAZES.values()])
    for sharing, batch in (("auto", 4), ("none", 12)):
        needed = []
        for seed in seeds:
            envs = {task: worlds.to_gymnasium(world) for task, world in MAZES.items()}
            fitted = kinrl.explore(
                envs, rounds=20, episodes=batch, steps=100, seed=seed, sharing=sharing, folds=0, jobs=1,
                after_round=lambda fitted: earned(MAZES, fitted) >= goal,
            )  # fmt: skip
            needed.append(fitted.summary["episodes"] / 10)
        show(f"exploring with {sharing}, in rounds of {batch}, episodes a task to reach 90%", needed)


def many_tasks(seeds):
    kinds = [worlds.random_pomdp(seeds[0] + kind, states=8, actions=3, observations=4) for kind in range(4)]
    episodes = worlds.collect({str(task): kinds[task % 4] for task in range(10_000)}, episodes=1, steps=100).episodes
    began = time.process_time()
    labels = group_by_counts(Evidence.of(episodes, 10_000), 3, np.random.default_rng(0), skilled=False)[0].labels
    right = sum(np.bincount(labels[kind::4]).max() for kind in range(4)) / 10_000
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"10,000 tasks of 4 kinds: groups of {np.bincount(labels)}, {right:.1%} with their kind, ", end="")
    print(f"{time.process_time() - began:.1f} s, {memory:.0f} MB")


PARTS = {
    part.__name__: part
    for part in (many_tasks, families, other_families, pairs, random_logger, copies, unrelated, newcomers, exploring)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    for name in options.parts:
        PARTS[name](range(options.first, options.first + options.seeds))
