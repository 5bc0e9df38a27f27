"""Whether personalising pays in generated trials: the delivered policy beside both constant rules, in the true world.

    python benchmarks/trials.py [--seeds 20] [--first 0] [SETTING ...]

Each trial has 350 people and 30 decisions, with an outcome of 0 or 1. Values are discounted sums of its chance.
"""

import argparse

import numpy as np
from generated import trial

import kinrl

SETTINGS = {
    "helps half, harms half": (0.4, lambda people, last: np.where(people % 2, 0.2, -0.2)),
    "the same, weakly": (0.13, lambda people, last: np.where(people % 2, 0.09, -0.09)),
    "tires when repeated": (0.2, lambda people, last: np.where(last, -0.05, 0.2)),
    "tires a little": (0.2, lambda people, last: np.where(last, -0.01, 0.08)),
    "helps all alike": (0.04, lambda people, last: np.full(len(people), 0.09)),
}


def measure(setting, seed):
    base, lift = SETTINGS[setting]
    log, truth = trial(seed, lift, base=base)
    return truth(0), truth(1), truth(kinrl.fit(log, seed=seed, folds=0, jobs=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", default=list(SETTINGS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    print("| Treatment | Never | Always | Delivered | Seeds above both | Seeds below the better |")
    for setting in options.settings:
        seeds = range(options.first, options.first + options.seeds)
        never, always, delivered = np.array([measure(setting, seed) for seed in seeds]).T
        lead, value = delivered - np.maximum(never, always), kinrl.Interval.of_mean(delivered)
        print(
            f"| {setting} | {never[0]:.2f} | {always[0]:.2f} | {value.estimate:.2f} ± {value.margin:.2f} "
            f"| {(lead > 1e-9).sum()} | {(lead < -1e-9).sum()} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
