"""Whether intervals hold the true value of the delivered policy, and verdicts are wrong as rarely as they claim.

    python benchmarks/calibration.py [--logs 200] [--first 0] [SETTING ...]

Every log comes from a world of its own, drawn from its seed.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from generated import bandit, trial, true_value

import kinrl
from kinrl import worlds


@dataclass(frozen=True)
class Case:
    log: kinrl.Log
    truth: Callable[[kinrl.Fitted], float]
    logger: float | None = None
    """The logger's true value, where a verdict of "better" is to be checked."""


def small_world(seed, actions):
    return worlds.random_pomdp(seed, states=4, actions=actions, observations=2)


def one_step(seed):
    return Case(*bandit(seed, episodes=600))


def in_world(world, seed, episodes, steps, expert=0.0):
    policies = {"all": worlds.solve(world, beliefs=64)} if expert else None
    log = worlds.collect(world, episodes=episodes, steps=steps, expert=expert, seed=seed, policies=policies)
    logger = worlds.SemiRandom(policies["all"], expert) if expert else None
    return Case(
        log,
        lambda fitted: true_value(world, fitted, steps=fitted.value.horizon),
        worlds.simulate(world, logger, episodes=2000, steps=steps, seed=seed).value.estimate,
    )


def five_steps(seed):
    return in_world(small_world(seed, 2), seed, 1300, 5)


def forty_steps(seed):
    return in_world(small_world(seed, 3), seed, 100, 40)


def to_a_goal(seed, episodes=100):
    return in_world(worlds.random_maze(seed), seed, episodes, 60, expert=0.5)


def baselines(seed, these_tasks=False):
    """Forty tasks in one world, whose rewards differ by a constant about as large as their noise.

    With so many, an interval speaks of tasks like these, whose constants average 0, and not of `these_tasks` alone.
    """
    world, rng = small_world(seed, 2), np.random.default_rng(seed)
    log = worlds.collect(dict.fromkeys(map(str, range(40)), world), episodes=35, steps=5, seed=seed)
    episodes = log.episodes
    levels = rng.normal(size=40) * episodes.rewards.std()
    noise = rng.normal(size=episodes.rows) * episodes.rewards.std()
    log = replace(
        log, episodes=replace(episodes, rewards=episodes.rewards + episodes.per_row(levels[episodes.tasks]) + noise)
    )

    def truth(fitted):
        values = [len(group) * true_value(world, fitted, group[0], steps=5) for group in fitted.groups]
        return sum(values) / 40 + these_tasks * levels.mean() * (0.95 ** np.arange(5)).sum()

    return Case(log, truth)


def estimated(seed):
    case = in_world(small_world(seed, 2), seed, 600, 5, expert=0.5)
    return replace(case, log=replace(case.log, episodes=replace(case.log.episodes, propensities=None)))


def no_effect(seed, episodes, steps):
    """Actions are drawn afresh after the fact, so they can have changed nothing."""
    world = small_world(seed, 2)
    case = in_world(world, seed, episodes, steps)
    actions = np.random.default_rng(seed).integers(2, size=case.log.episodes.rows).astype(np.int16)
    return Case(replace(case.log, episodes=replace(case.log.episodes, actions=actions)), lambda fitted: case.logger)


def generated_trial(seed, lift):
    return Case(*trial(seed, lambda people, last: np.full(len(people), lift), base=0.04))


SETTINGS = {
    "one step": one_step,
    "5 steps": five_steps,
    "40 steps": forty_steps,
    "to a goal": to_a_goal,
    "baselines": baselines,
    "baselines, these tasks": partial(baselines, these_tasks=True),
    "estimated": estimated,
    "no effect, 5 steps": partial(no_effect, episodes=1200, steps=5),
    "no effect, 30 steps": partial(no_effect, episodes=100, steps=30),
    "to a goal, 10 episodes": partial(to_a_goal, episodes=10),
    "trial": partial(generated_trial, lift=0.09),
    "trial, no effect": partial(generated_trial, lift=0.0),
}


def measure(setting, seed):
    case = SETTINGS[setting](seed)
    fitted = kinrl.fit(case.log, seed=seed, jobs=1)
    return fitted.value, case.truth(fitted), case.logger


def describe(setting, runs):
    for basis in ("weights", "model"):
        given = [(value, truth) for value, truth, _ in runs if value.basis == basis and value.policy.low is not None]
        if given:
            errors = np.array([value.policy.estimate - truth for value, truth in given])
            margins = np.array([value.policy.margin for value, _ in given])
            held = np.mean([value.policy.low <= truth <= value.policy.high for value, truth in given])
            print(
                f"| {setting} | {basis} | {len(given)} | {held:.1%} "
                f"| {margins.mean() / (1.96 * np.sqrt((errors**2).mean())):.2f} | {errors.mean():+.3f} |"
            )
    shares = {
        f"{kind} {verdict}": np.mean([pick(value) == verdict for value, _, _ in runs])
        for kind, pick in (("verdict", lambda v: v.verdict), ("per decision", lambda v: v.per_decision.verdict))
        for verdict in ("better", "worse")
    }
    shares["wrongly better"] = np.mean([v.verdict == "better" and t < (logger or -np.inf) for v, t, logger in runs])
    shares["no interval"] = np.mean([value.policy.low is None for value, _, _ in runs])
    print(f"    {setting}:", ", ".join(f"{name} {share:.1%}" for name, share in shares.items()), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", default=list(SETTINGS))
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    print("| Setting | Basis | Logs | Coverage | Width over what the errors call for | Mean error |")
    for setting in options.settings:
        describe(setting, [measure(setting, seed) for seed in range(options.first, options.first + options.logs)])


if __name__ == "__main__":
    main()
