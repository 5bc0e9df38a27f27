"""What each method earns in the true world, from the same logs.

    python benchmarks/quality.py FOLDER [--worlds ...] [--episodes 1000 ...] [--methods ...] [--seeds 5] [--first 0]

FOLDER holds the `.pomdp` files. CQL and BCQ need the `benchmarks` extra. A world named `random:N` is drawn from seed N,
and `random:N:0.5` is that world under a half-expert logger.
Each cell is the mean over seeds of the value, and of the share of the gap from logger to planner that it closes.
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import peers

import kinrl
from kinrl import worlds
from kinrl.experiments.baselines import em_pbvi
from kinrl.policies.deterministic import DeterministicController

FILES = {
    "Tiger": "Tiger.pomdp",
    "cheese": "cheese.pomdp",
    "4x3": "4x3.pomdp",
    "loadunload": "loadunload.pomdp",
    "network": "network.pomdp",
    "shuttle": "shuttle_95.POMDP",
}
HALLWAYS = {"Hallway2:0.5": 0.5, "Hallway2:0.3": 0.3}
OPTIONS = {
    "auto": {},
    "model": {"method": "model"},
    "tempered": {"method": "tempered"},
    "MV": {"method": "mv"},
    "20 nodes": {"nodes": 20},
}


@dataclass
class Bench:
    world: worlds.Pomdp
    expert: float = 0.0
    logged_steps: int = 40

    def __post_init__(self):
        self.planner = worlds.solve(self.world, beliefs=600 if self.expert else 300)
        self.logger = self.value(worlds.SemiRandom(self.planner, self.expert))
        self.best = self.value(self.planner, runs=10_000)

    def log(self, episodes, seed):
        policies = {"all": self.planner}
        return worlds.collect(
            self.world, episodes=episodes, steps=self.logged_steps, expert=self.expert, seed=seed, policies=policies
        )

    def value(self, policy, runs=3000):
        """Exact for a deterministic controller. Runs stop at 120 steps, where the discount has fallen to 0.002."""
        if isinstance(policy, DeterministicController):
            return worlds.exact_value(self.world, policy, horizon=120)
        return worlds.simulate(self.world, policy, episodes=runs, steps=120, seed=1).value.estimate


def bench_of(name, folder):
    if name in HALLWAYS:
        return Bench(worlds.read_pomdp(folder / "Hallway2.pomdp").stopping_at_reward(), HALLWAYS[name], 251)
    if name.startswith("random:"):
        seed, _, expert = name.removeprefix("random:").partition(":")
        return Bench(worlds.random_pomdp(int(seed)), float(expert or 0))
    return Bench(worlds.read_pomdp(folder / FILES[name]))


def policies_of(method, log, seed):
    """Where there are several, the peer is credited with whichever does best in the true world."""
    episodes = log.episodes
    if method in OPTIONS:
        return [kinrl.fit(log, 0.95, seed=seed, folds=0, jobs=1, **OPTIONS[method]).policy()]
    if method == "EM-PBVI":
        return [em_pbvi(episodes, 0.95, 64 if episodes.ended.any() else 24, np.random.default_rng(seed))]
    if method == "fitted Q":
        return [peers.fitted_q(episodes, window, 0.95) for window in peers.WINDOWS]
    return [peers.deep_q(episodes, method, 0.95, seed)]


def cell(bench, method, episodes, seeds):
    values, nodes, seconds = [], [], 0.0
    for seed in seeds:
        log, began = bench.log(episodes, seed), time.process_time()
        policies = policies_of(method, log, seed)
        seconds += time.process_time() - began
        values.append([bench.value(policy, 3000 if method in OPTIONS else 1000) for policy in policies])
        nodes.append(policies[0].nodes)
    value = np.mean(values, axis=0).max()
    share = (value - bench.logger) / (bench.best - bench.logger)
    return f"{value:.4g} | {share:.1%} | {' '.join(str(count or '-') for count in nodes)} | {seconds / len(seeds):.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--worlds", nargs="+", default=[*FILES, *HALLWAYS])
    parser.add_argument("--episodes", nargs="+", type=int, default=[1000])
    parser.add_argument(
        "--methods", nargs="+", default=["auto", "model", "tempered", "MV", "EM-PBVI", "fitted Q", "CQL", "BCQ"]
    )
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    print("| World | Episodes | Method | Value | Gap closed | Nodes | CPU seconds |")
    for name in options.worlds:
        bench = bench_of(name, options.folder)
        print(f"| {name} | | logger | {bench.logger:.4g} |\n| {name} | | planner | {bench.best:.4g} |")
        for episodes in options.episodes:
            for method in options.methods:
                print(f"| {name} | {episodes} | {method} | {cell(bench, method, episodes, seeds)} |", flush=True)


if __name__ == "__main__":
    main()
