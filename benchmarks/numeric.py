"""Policy quality on logs of numbers, beside boosted trees, CQL, causal learners and an earlier release.

    python benchmarks/numeric.py RESULTS.jsonl [--release SRC] [--worlds NAME ...] [--methods NAME ...]

Cells are shares of the gap from the logger to the best policy known, which is a hand-written expert who sees the hidden
state, or else the best method.
"""

import time

import numeric_peers as peers
import polars as pl
from numeric_fresh_worlds import FRESH_WORLDS
from numeric_worlds import WORLDS as TUNING_WORLDS
from players import player_of
from runs import collected, gap_shares, print_shares, with_gains

import kinrl

WORLDS = TUNING_WORLDS | FRESH_WORLDS
ROWS, USELESS = 20_000, 20
FITTED_Q = [f"fitted Q, window {window}" for window in peers.WINDOWS]
PEERS = ["release", "fitted Q", "CQL", "T-learner", "policy forest"]
WIDE = "auto, 20 useless columns"
METHODS = ["logger", "expert", "auto", WIDE, *FITTED_Q, *PEERS[2:]]


def applies(method, world, first_seed):
    if method in ("T-learner", "policy forest", FITTED_Q[-1]):
        return (world.steps == 1) == (method != FITTED_Q[-1])
    return first_seed or method != "CQL"


def auto(world, frame, seed, *, valued):
    started = time.process_time()
    fitted = kinrl.fit(
        kinrl.read_log(frame, observation="x*"), world.discount, seed=seed, jobs=1, **({} if valued else {"folds": 0})
    )
    found = {"seconds": time.process_time() - started, "value": world.value(player_of(world, fitted))}
    return found | ({"verdict": fitted.value.verdict} if valued else {})


def measure(name, method, seed, first_seed):
    if not applies(method, WORLDS[name], first_seed):
        return None
    world = WORLDS[name](seed, USELESS * (method == WIDE))
    if method in ("logger", "expert"):
        return {"value": getattr(world, f"{method}_value")()}
    frame = world.log(ROWS, seed)
    if method in ("auto", WIDE, "release"):
        return auto(world, frame, seed, valued=method != WIDE)
    started = time.process_time()
    if method in FITTED_Q:
        player = peers.fitted_q(world, frame, peers.WINDOWS[FITTED_Q.index(method)])
    elif method == "T-learner":
        player = peers.t_learner(world, frame)
    else:
        player = {"CQL": peers.cql, "policy forest": peers.policy_forest}[method](world, frame, seed)
    return {"seconds": time.process_time() - started, "value": world.value(player)}


def table(runs):
    method, gains, runs = pl.col("method"), gap_shares(runs), with_gains(runs)
    shares = gains.with_columns(method.replace(FITTED_Q, ["fitted Q"] * len(FITTED_Q))).pivot(
        "method", index="world", values="gain", aggregate_function="max"
    )
    rivals = [name for name in PEERS if name in shares.columns]
    own = runs.filter(method == "auto").group_by("world")
    shares = shares.select(
        "world",
        *(name for name in ("auto", *rivals, WIDE) if name in shares.columns),
        lead=pl.col("auto") - pl.max_horizontal(rivals or 0),
    ).join(own.agg(better=(pl.col("verdict") == "better").mean()), on="world", maintain_order="left")
    print_shares(shares)
    for name in rivals:
        print(f"auto leads {name} by {100 * (shares['auto'] - shares[name]).mean():.0f} points where both ran")
    print(f"Runs of auto below the logger: {runs.filter(method == 'auto', pl.col('gain') < 0).height}")
    print(runs.group_by("method", maintain_order=True).agg(pl.col("seconds").mean().round(1)).drop_nulls().rows())


if __name__ == "__main__":
    found = collected(__doc__, WORLDS, METHODS, measure)
    for part in found.with_columns(fresh=pl.col("world").is_in([*FRESH_WORLDS])).partition_by("fresh"):
        table(part)
