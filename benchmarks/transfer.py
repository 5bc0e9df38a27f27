"""Regret and speed of task class models, over paired seeds: python benchmarks/transfer.py [PART ...]

Times are CPU time. Each cut in regret is beside the same learner, prior and seeds without the expressions.
"""

import argparse
import time
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl

import kinrl
from kinrl.intervals import Interval
from kinrl.transfer import (
    ClassModel,
    Task,
    five_chain,
    five_chain_model,
    induce,
    learner,
    paper_chain,
    paper_chain_model,
    run,
)
from kinrl.transfer.planning import Planner

PRIORS = {"paper's prior": paper_chain_model(), "flat prior": paper_chain_model().replace(prior=1)}


class Timed:
    """A learner that notes how long each step takes."""

    def __init__(self, inner):
        self.inner, self.model, self.seconds = inner, inner.model, []

    def act(self, state):
        self.began = time.process_time()
        return self.inner.act(state)

    def observe(self, *transition, **more):
        self.inner.observe(*transition, **more)
        self.seconds.append(time.process_time() - self.began)


class PosteriorSampling:
    """The peer (Strens 2000): follow one draw from the plain posterior, and draw again every 20 steps."""

    def __init__(self, model, seed):
        self.model, self.planner, self.counts = model, Planner.of(model), model.prior.copy()
        self.rng, self.steps = np.random.default_rng(seed), 0

    def act(self, state):
        if self.steps % 20 == 0:
            drawn = self.rng.standard_gamma(self.counts)
            self.policy = self.planner.values(drawn[None] / drawn.sum(axis=2, keepdims=True))[0].argmax(axis=1)
        return self.model.actions[self.policy[self.model.states.index(state)]]

    def observe(self, state, action, to, reward):
        states = self.model.states
        self.counts[states.index(state), self.model.actions.index(action), states.index(to)] += 1
        self.steps += 1


@dataclass(frozen=True)
class Results:
    regrets: np.ndarray
    rewards: np.ndarray
    step_seconds: np.ndarray
    start_seconds: float
    failures: int

    def cut(self, baseline):
        """The percentage of the baseline's regret saved, with a paired interval (the delta method)."""
        ratio = self.regrets.mean() / baseline.regrets.mean()
        residuals = (self.regrets - ratio * baseline.regrets) / baseline.regrets.mean()
        return Interval.of_mean(100 * (1 - ratio - residuals))


def measure(model, tasks, steps, make=learner, **options):
    """One run in each task, seeded by its place in the list."""
    regrets, rewards, seconds, starting, failures = [], [], [], 0.0, 0
    for seed, task in enumerate(tasks):
        began = time.process_time()
        agent = Timed(make(model, seed=seed, **options))
        starting += time.process_time() - began
        result = run(agent, task, steps=steps, seed=seed)
        regrets.append(result.regrets.sum())
        rewards.append(result.rewards.sum())
        seconds += agent.seconds
        failures += bool(getattr(agent.inner, "failed", []))
    return Results(np.array(regrets), np.array(rewards), np.array(seconds), starting / len(tasks), failures)


def show(name, results, baseline=None):
    milliseconds = 1000 * results.step_seconds
    print(
        f"  {name:32} regret {plain(Interval.of_mean(results.regrets))}"
        f"  reward {plain(Interval.of_mean(results.rewards))}"
        + (f"  cut {plain(results.cut(baseline))}%" if baseline else "")
        + f"  step {milliseconds.mean():.2f} ms, slowest {milliseconds.max():.1f}"
        f"  start {results.start_seconds:.2f} s  runs with a failed expression {results.failures}",
        flush=True,
    )


def plain(interval):
    if interval.low is None:
        return f"{interval.estimate:,.1f}"
    return f"{interval.estimate:,.1f} [{interval.low:,.1f}, {interval.high:,.1f}]"


@cache
def without_transfer(prior, seeds, guard):
    return measure(PRIORS[prior], [paper_chain()] * seeds, 300, method="none", guard=guard)


def default(seeds):
    for prior, model in PRIORS.items():
        print(f"The paper's chain, {prior}, 300 steps")
        baseline = without_transfer(prior, seeds, True)
        show("none", baseline)
        show("auto", measure(model, [paper_chain()] * seeds, 300), baseline)


def unguarded(seeds):
    methods = {"auto": {"guard": False}, "naive": {"method": "naive"}}
    methods |= {f"perturbation, tau {tau}": {"method": "perturbation", "tau": tau} for tau in (0.5, 1, 2)}
    for prior, model in PRIORS.items():
        print(f"The paper's chain without the guard, {prior}, 300 steps")
        baseline = without_transfer(prior, seeds, False)
        show("none", baseline)
        for name, options in methods.items():
            show(name, measure(model, [paper_chain()] * seeds, 300, **options), baseline)


def wrong(seeds):
    direct = paper_chain_model().to_dict()["direct"]

    def shifted(*shifts):
        return [each | {"equals": each["equals"] + shift} for each, shift in zip(direct, shifts, strict=True)]

    swap = str.maketrans("ab", "ba")
    mistakes = {
        "every phi off by 0.1": {"direct": shifted(-0.1, 0.1, -0.1, -0.1, 0.1)},
        "one phi off by 0.6": {"direct": shifted(0, 0, 0, -0.6, 0)},
        "actions swapped": {"direct": [each | {"expression": each["expression"].translate(swap)} for each in direct]},
        "hides the best actions": {"direct": ["p(2, a, 1) >= 0.9", "p(3, a, 1) >= 0.9"], "indirect": []},
        "wrong policy": {"direct": [], "indirect": ["policy(2) == b", "policy(3) == b"]},
    }
    for prior, model in PRIORS.items():
        print(f"Wrong class models on the paper's chain, {prior}, 300 steps")
        for name, keys in mistakes.items():
            results = measure(model.replace(**keys), [paper_chain()] * seeds, 300)
            show(name, results, without_transfer(prior, seeds, True))


def tied(seeds):
    print(f"The five-state Chain, 1,000 steps; optimum {five_chain().optimum(1000):,.1f}")
    model, tasks = five_chain_model(), [five_chain()] * seeds
    baseline = measure(model, tasks, 1000, method="none")
    show("posterior sampling", measure(model, tasks, 1000, PosteriorSampling))
    show("none", baseline)
    show("auto", measure(model, tasks, 1000), baseline)


def induced(seeds):
    families = {
        "Chains that slip 5% to 95% of the time": slippery_chain,
        "the paper's chain, varied": varied_chain,
    }
    for name, draw_task in families.items():
        rng = np.random.default_rng(0)
        model = induce(random_log([draw_task(rng) for _ in range(10)], 1000, rng))
        print(f"Induced from 10 logs of {name}: {len(model.direct)} direct, {len(model.indirect)} indirect")
        tasks = [draw_task(rng) for _ in range(seeds)]
        baseline = measure(model, tasks, 300, method="none")
        show("none", baseline)
        show("auto", measure(model, tasks, 300), baseline)


def slippery_chain(rng):
    return five_chain(rng.uniform(0.05, 0.95))


def varied_chain(rng):
    """Each row is a Dirichlet draw, of 20 counts, around the paper's."""
    weights = rng.standard_gamma(20 * paper_chain().transition)
    return replace(paper_chain(), transition=weights / weights.sum(axis=2, keepdims=True))


def random_log(tasks, steps, rng):
    rows = []
    for number, task in enumerate(tasks):
        state = 0
        for action in rng.integers(len(task.actions), size=steps):
            to = rng.choice(len(task.states), p=task.transition[state, action])
            rows.append((str(number), task.states[state], task.actions[action], task.reward[state, action, to]))
            state = to
    return kinrl.read_log(pl.DataFrame(rows, ["task", "observation", "action", "reward"], orient="row"))


def large(seeds, states=50):
    print(f"A Chain of {states} states, with every slip tied and an indirect expression, 300 steps")
    onward = np.minimum(np.arange(states) + 1, states - 1)
    slips = [f"p({state}, {action}, {to})" for state in range(states) for action, to in ((0, 0), (1, onward[state]))]
    model = ClassModel.from_dict(
        {
            "states": states,
            "actions": 2,
            "reward": [{"to": 0, "value": 2}, {"from": states - 1, "to": states - 1, "value": 10}],
            "direct": [f"p({s}, {a}, 0) + p({s}, {a}, {onward[s]}) == 1" for s in range(states) for a in (0, 1)]
            + [f"{slip} == {slips[0]}" for slip in slips[1:]],
            "indirect": ["policy(1) == policy(2)"],
        }
    )
    moves = np.stack([np.eye(states)[onward], np.eye(states)[[0] * states]], axis=1)
    transition = 0.8 * moves + 0.2 * moves[:, ::-1]
    tasks = [Task(model.states.labels, model.actions.labels, transition, model.reward, np.eye(states)[0])]
    show("none", measure(model, tasks, 300, method="none"))
    show("auto", measure(model, tasks, 300))


PARTS = {part.__name__: part for part in (default, unguarded, wrong, tied, induced, large)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--seeds", type=int, default=100)
    arguments = parser.parse_args()
    run(learner(paper_chain_model()), paper_chain(), steps=2)  # Compile before any timing.
    for name in arguments.parts or PARTS:
        PARTS[name](arguments.seeds)
