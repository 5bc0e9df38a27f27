"""Levers, amounts, limits, guards, capacity, censoring and weights, each against a known truth.

python benchmarks/decisions.py [--seeds 10] [--first 100] [--small 100] [--peers]
"""

import argparse

import numpy as np
import polars as pl
from decision_worlds import WORLDS, Complaints, Dose, Survival

import kinrl


def measure(world, seed, rows=None):
    fitted = kinrl.fit(world.log(np.random.default_rng(seed), rows), seed=seed, jobs=1, **world.keywords)
    (gain, best, decided), found = world.truth(fitted), fitted.value.gain
    return {
        "share": gain / best,
        "held": found.low is not None and bool(found.low <= gain <= found.high),
        "deploy": fitted.summary["advice"]["step"] == "deploy",
        "crossed": bool(world.crossed(decided)),
    }


def econml_share(seed):
    """The best of a grid of doses, by a causal forest on the dose and its square."""
    from econml.dml import CausalForestDML, LinearDML
    from sklearn.preprocessing import PolynomialFeatures

    world, rng = Dose(), np.random.default_rng(99)
    log, cases, grid = world.log(np.random.default_rng(seed)), world.people(5000, rng), np.linspace(15, 75, 31)
    logger, shares = world.mean(world.logged(cases, rng)).mean(), []
    for model in (LinearDML, CausalForestDML):
        fitted = model(treatment_featurizer=PolynomialFeatures(2, include_bias=False), random_state=seed)
        fitted.fit(
            log["reward"].to_numpy(), (log.select("action").to_numpy() - 45) / 20, X=log.select("^x.$").to_numpy()
        )
        effects = [fitted.effect(cases.to_numpy(), T0=0, T1=(dose - 45) / 20) for dose in grid]
        gain = world.mean(cases.with_columns(action=grid[np.argmax(effects, axis=0)])).mean() - logger
        shares.append(gain / (world.best(cases) - logger))
    return shares


def lifelines_gap(seed):
    """kinrl's effect less the difference of Kaplan-Meier restricted means, where censoring is by the action alone."""
    from lifelines import KaplanMeierFitter
    from lifelines.utils import restricted_mean_survival_time

    world, rng = Survival(), np.random.default_rng(seed)
    log = world.logged(world.people(4000, rng), rng)
    lives, follow_up = rng.exponential(world.scale(log)), rng.exponential(2500 - 1500 * log["action"].to_numpy())
    log = log.with_columns(reward=np.minimum(lives, follow_up), censored=follow_up < lives)
    arms = [log.filter(action=action) for action in (0, 1)]
    means = [
        restricted_mean_survival_time(
            KaplanMeierFitter().fit(each["reward"].to_numpy(), ~each["censored"].to_numpy()), 1000
        )
        for each in arms
    ]
    effect = kinrl.fit(log, jobs=1, **world.keywords).effects.actions["1"].effect
    return effect.estimate - (means[1] - means[0]), effect.margin / 1.96


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first", type=int, default=100)
    parser.add_argument("--small", type=int, default=100, help="how many small logs test the guard")
    parser.add_argument("--peers", action="store_true")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    print("| World | Share of the best gain | Gain held | Deploy | Limit crossed |\n|---|---|---|---|---|")
    for name, world in WORLDS.items():
        means = pl.DataFrame([measure(world, seed) for seed in seeds]).mean().row(0)
        print(f"| {name} | {' | '.join(f'{each:.0%}' for each in means)} |", flush=True)
    if options.small:
        runs = pl.DataFrame([measure(Complaints(), options.first + seed, 1500) for seed in range(options.small)])
        print(
            f"Of {options.small} small logs, {runs['deploy'].sum()} say deploy, and "
            f"{(runs['deploy'] & runs['crossed']).sum()} of those break the guard."
        )
    if options.peers:
        print(
            "EconML's LinearDML and CausalForestDML on amounts:", np.mean([*map(econml_share, seeds)], axis=0).round(3)
        )
        gaps, errors = np.array([*map(lifelines_gap, seeds)]).T
        print(
            f"Against lifelines: {gaps.mean():.1f} days on average, {gaps.std():.1f} apart; the standard error "
            f"is {errors.mean():.1f}."
        )


if __name__ == "__main__":
    main()
