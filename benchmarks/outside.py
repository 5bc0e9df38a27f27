"""Policy quality and coverage on worlds that others designed, beside boosted fitted Q, CQL and an earlier release.

    python benchmarks/outside.py RESULTS.jsonl --seeds 1 2 3 [--release SRC] [--worlds NAME ...] [--methods NAME ...]

Cells are shares of the gap from the logger to the best policy known, which is the best mean of any method here.
The worlds' packages pin versions that clash, and need none of them here:

    pip install --no-deps simglucose stepcountjitai industrial-benchmark-python popgym gym-invmgmt
    pip install --no-deps mo-gymnasium box2d pygame
"""

import time

import numeric_peers as peers
import outside_games as games
import outside_worlds as published
import polars as pl
from numeric_worlds import PoleByPositions
from players import player_of
from runs import collected, print_shares

import kinrl

TUNING = {
    "glucose": published.Glucose,
    "HIV": published.Hiv,
    "messages": published.Messages,
    "industrial": published.Industrial,
    "pipeline": published.Pipeline,
    "treatment": published.Treatment,
    "supply": published.Supply,
    "sepsis": published.Sepsis,
    "sysadmin": published.SysAdmin,
    "pole": PoleByPositions,
    "recall": games.Recall,
    "pendulum": games.Pendulum,
    "bandits": games.Bandits,
    "blackjack": games.Blackjack,
    "cliff": games.Cliff,
    "taxi": games.Taxi,
    "higher or lower": games.HigherLower,
    "first card": games.FirstCard,
    "mines": games.Mines,
    "noisy pole": games.NoisyPole,
    "lander": games.Lander,
    "mountain car": games.MountainCar,
    "counting": games.Counting,
    "rooms": games.Rooms,
    "treasure": games.Treasure,
    "minecart": games.Minecart,
    "lake": games.Lake,
}
UNSEEN = {"pole by speeds": games.PoleBySpeeds, "fruit tree": games.FruitTree, "reservoir": games.Reservoir}
WORLDS, ROWS = TUNING | UNSEEN, 20_000
FITTED_Q = [f"fitted Q, window {window}" for window in peers.WINDOWS]
OWN = {"auto": {}, "release": {}, "12 leaves": {"leaves": 12}, "20 useless columns": {}}
METHODS = ["logger", "auto", "12 leaves", "20 useless columns", *FITTED_Q, "CQL"]


def measure(name, method, seed, first_seed, explore, worlds=WORLDS, rows=ROWS):
    world = worlds[name](seed, 20 * (method == "20 useless columns"))
    world.explore = explore or world.explore
    if method == "logger":
        return {"value": world.logger_value()}
    if method in ("12 leaves", "20 useless columns") and not first_seed:
        return None
    frame, started = world.log(rows, seed), time.perf_counter()
    if method in FITTED_Q:
        return {"value": world.value(peers.fitted_q(world, frame, peers.WINDOWS[FITTED_Q.index(method)]))}
    if method == "CQL":
        return {"value": world.value(peers.cql(world, frame, seed))}
    fitted = kinrl.fit(kinrl.read_log(frame, observation="x*"), world.discount, seed=seed, **OWN[method])
    found = {"seconds": time.perf_counter() - started, "verdict": fitted.value.verdict}
    found |= fitted.value.policy.to_json() | {"method chosen": fitted.summary["policies"][0]["method"]}
    earned = world.earnings(player_of(world, fitted))
    return found | {"value": float(earned.sum()), "valued": float(earned[: fitted.value.horizon].sum())}


def table(runs):
    method, value = pl.col("method"), pl.col("value")
    runs = runs.with_columns(gain=value - value.filter(method == "logger").first().over("world", "seed"))
    means = runs.group_by("world", "method", maintain_order=True).agg(pl.col("gain").mean())
    best = means.filter(~method.is_in(["12 leaves", "20 useless columns"])).group_by("world").agg(gap=pl.max("gain"))
    runs = runs.join(best, on="world", maintain_order="left").with_columns(share=pl.col("gain") / pl.col("gap"))
    shares = runs.pivot("method", index="world", values="share", aggregate_function="mean")
    if windows := [each for each in FITTED_Q if each in shares]:
        shares = shares.with_columns(pl.max_horizontal(windows).alias("fitted Q"))
    print_shares(shares.select("world", *(each for each in ("auto", "release", "fitted Q", "CQL") if each in shares)))
    firsts = runs.filter(pl.col("seed") == runs["seed"][0]).pivot("method", index="world", values="share")
    print_shares(firsts.select("world", *(each for each in METHODS[1:4] if each in firsts)))
    for (name,), own in runs.filter(method.is_in(["auto", "release"])).group_by("method", maintain_order=True):
        bounded, gaining = own.drop_nulls("low"), own.filter(pl.col("share") >= 0.5)
        print(
            f"{name}: {bounded['valued'].is_between(bounded['low'], bounded['high']).sum()} of {bounded.height} cover, "
            f"{own.height - bounded.height} logs have none; {(gaining['verdict'] == 'better').sum()} of "
            f"{gaining.height} that close half the gap are 'better', and "
            f"{own.filter(pl.col('gain') <= 0, verdict='better').height} wrongly; {own['seconds'].mean():.0f} s a fit"
        )


if __name__ == "__main__":
    found = collected(__doc__, WORLDS, METHODS, measure, explore="how often every logger explores; use a new file")
    for part in found.with_columns(unseen=pl.col("world").is_in([*UNSEEN])).partition_by("unseen"):
        table(part)
