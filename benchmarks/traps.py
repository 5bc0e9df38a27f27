"""Verdicts on logs in which an action pays at once, and what it costs later is faint or unseen.

python benchmarks/traps.py RESULTS.jsonl --seeds 41 42 43 [--rows N] [--release SRC] [--worlds NAME ...]
"""

import polars as pl
from outside import measure
from runs import collected, with_gains
from trap_worlds import HARMLESS, WORLDS

ROWS = 2500


def measured(name, method, seed, first_seed, rows):
    return measure(name, method, seed, first_seed, None, WORLDS, int(rows or ROWS))


if __name__ == "__main__":
    runs = with_gains(
        collected(__doc__, WORLDS, ["logger", "auto"], measured, rows=f"{ROWS} by default; use a new file")
    )
    better, harmful = pl.col("verdict") == "better", pl.col("gain") <= 0
    counts = runs.filter(pl.col("method") != "logger").group_by("method", harmless=pl.col("world").is_in([*HARMLESS]))
    print(
        counts.agg(
            logs=pl.len(),
            held=pl.col("valued").is_between("low", "high").sum(),
            better=better.sum(),
            wrongly=(better & harmful).sum(),
            harmful=harmful.sum(),
        ).sort("method", "harmless")
    )
