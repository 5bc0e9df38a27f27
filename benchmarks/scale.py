"""Time and memory of a default `kinrl fit` as the log grows, from reading Parquet to saving the report.

    python benchmarks/scale.py [TASKSxEPISODESxSTEPS ...]

Each fit runs in a process of its own. Memory is the peak resident size, mapped temporary files included.
With --workers, the fit uses a local Dask cluster, whose own CPU time and memory are not counted.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

import kinrl
from kinrl.arrays import draw

FAMILIES, STATES, ACTIONS, OBSERVATIONS = 3, 6, 5, 17
RESTART = 20
SHAPES = "100x5x20 100x50x20 1000x5x20 100x5x200 10000x5x20 1x1x100000 1x1x1000000 1000x500x20"


def write_log(path, tasks, episodes, steps, propensities):
    """A random logger in three random POMDPs, whose hidden state is drawn afresh every `RESTART` rows."""
    rng, rows = np.random.default_rng(0), tasks * episodes * steps
    transition = rng.dirichlet(np.full(STATES, 0.2), (FAMILIES, ACTIONS, STATES))
    emission = rng.dirichlet(np.full(OBSERVATIONS, 0.15), STATES)
    reward = rng.normal(size=(FAMILIES, ACTIONS, STATES))
    places = np.arange(rows)
    task, actions, states = places // (episodes * steps), rng.integers(ACTIONS, size=rows), np.zeros(rows, int)
    observations = np.zeros(rows, int)
    for step in range(RESTART):
        now = places[step::RESTART]
        if step:
            states[now] = draw(transition[task[now] % FAMILIES, actions[now - 1], states[now - 1]], rng)
        observations[now] = draw(emission[states[now]], rng)
    columns = {
        "task": task,
        "episode": places // steps,
        "observation": observations,
        "action": actions,
        "reward": reward[task % FAMILIES, actions, states] + rng.normal(size=rows),
    }
    pl.DataFrame(columns | ({"propensity": 1 / ACTIONS} if propensities else {})).write_parquet(path)


def measure(path, jobs, address):
    marks = {"Reading": time.perf_counter()}

    def mark(stage, share=0):
        marks.setdefault(stage, time.perf_counter())

    fitted = kinrl.fit(kinrl.read_log(path), jobs=jobs, client=address, progress=mark)
    mark("Saving")
    fitted.save(path.with_name("fit"))
    stages = np.diff([*marks.values(), time.perf_counter()])
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    shares = " | ".join(f"{share:.0%}" for share in stages / stages.sum())
    return f"{stages.sum():.0f} s | {time.process_time():.0f} s | {memory:,.0f} MB | {shares} | {len(fitted.groups)}"


def in_own_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


@contextmanager
def scheduler(workers):
    if not workers:
        yield None
        return
    from distributed import LocalCluster

    options = {"processes": True, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=workers, threads_per_worker=1, **options) as cluster:
        yield cluster.scheduler_address


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shapes", nargs="*", default=SHAPES.split(), metavar="TASKSxEPISODESxSTEPS")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--no-propensities", action="store_true", help="leave them to be estimated")
    options = parser.parse_args()
    print(f"Load average: {os.getloadavg()[0]:.1f}\n")
    print("| Tasks | episodes each | steps | rows | time | CPU | memory | read | learn | value | save | groups |")
    print("|---" * 12 + "|")
    for shape in options.shapes:
        sizes = [int(size) for size in shape.split("x")]
        with tempfile.TemporaryDirectory() as folder, scheduler(options.workers) as address:
            path = Path(folder) / "log.parquet"
            in_own_process(write_log, path, *sizes, not options.no_propensities)
            cells = [f"{size:,}" for size in (*sizes, np.prod(sizes))]
            print(f"| {' | '.join(cells)} | {in_own_process(measure, path, options.jobs, address)} |", flush=True)


if __name__ == "__main__":
    main()
