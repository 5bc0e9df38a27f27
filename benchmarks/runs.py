"""Runs that are kept in a file, so that a long benchmark can be resumed, and another release can add its own."""

import argparse
import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import polars as pl


def collected(description, worlds, methods, measure, **numbers):
    """Every run so far. `measure(world, method, seed, is the first seed)` gives figures, or None to skip.

    `numbers` has the help for further options, which `measure` is given by name.
    """
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path, help="each run is added, and one that is already there is not repeated")
    parser.add_argument("--worlds", nargs="+", default=[*worlds], choices=worlds, metavar="WORLD")
    parser.add_argument("--methods", nargs="*", default=methods, choices=methods, metavar="METHOD")
    parser.add_argument("--seeds", nargs="+", type=int, default=[101, 102, 103, 104, 105])
    parser.add_argument("--release", metavar="SRC", help="the src folder of a release to compare with")
    parser.add_argument("--as-release", action="store_true", help=argparse.SUPPRESS)
    for name, text in numbers.items():
        parser.add_argument(f"--{name}", type=float, help=text)
    options = parser.parse_args()
    measure = partial(measure, **{name: getattr(options, name) for name in numbers})
    options.results.touch()
    for seed in options.seeds:
        runs = map(json.loads, options.results.read_text().splitlines())
        done = {(run["world"], run["method"]) for run in runs if run["seed"] == seed}
        for world in options.worlds:
            for method in ["release"] if options.as_release else options.methods:
                if (world, method) not in done and (found := measure(world, method, seed, seed == options.seeds[0])):
                    with options.results.open("a") as file:
                        print(json.dumps({"world": world, "method": method, "seed": seed} | found), file=file)
    if options.as_release:
        sys.exit()
    if options.release:
        command = [sys.executable, *sys.argv, "--as-release"]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": options.release}, check=True)
    return pl.read_ndjson(options.results, infer_schema_length=None)


def with_gains(runs):
    """Each run beside its world's logger and expert."""
    method, value = pl.col("method"), pl.col("value")
    known = {name: value.filter(method == name).first().over("world", "seed") for name in ("logger", "expert")}
    return runs.with_columns(**known).with_columns(gain=value - pl.col("logger"))


def gap_shares(runs):
    """The mean share of the gap from the logger to the expert, or to the best method if that is further."""
    share = pl.col("gain").mean() / (pl.col("expert") - pl.col("logger")).mean()
    shares = with_gains(runs).group_by("world", "method", maintain_order=True).agg(share)
    return shares.with_columns(pl.col("gain") / pl.col("gain").max().over("world"))


def print_shares(table):
    print(f"| {' | '.join(table.columns)} |\n{'|---' * table.width}|")
    for name, *cells in [*table.rows(), ("Mean", *table.drop("world").mean().row(0))]:
        print(f"| {name} | {' | '.join('' if cell is None else f'{cell:.0%}' for cell in cells)} |")
