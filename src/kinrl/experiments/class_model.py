"""Learning with and without a task class model: Figure 3 of Sunmola and Wyatt."""

from typing import Any

import numpy as np
from scipy.signal import lfilter

from kinrl.arrays import Floats
from kinrl.experiments import figures
from kinrl.experiments.design import Cell, Line, Measures
from kinrl.experiments.experiment import Experiment
from kinrl.transfer import learner, paper_chain, paper_chain_model, run
from kinrl.transfer.planning import Planner

_WINDOW = 50
_TAIL = 100
"""Steps run past those reported, so that the last rewards to go miss under 1% of their discounted weight."""

_LEARNERS: dict[str, dict[str, Any]] = {
    "naive": {"method": "naive"},
    "perturbation": {"method": "perturbation"},
    "none": {"method": "none", "guard": False},
    "kinrl": {"method": "auto"},
    "kinrl-none": {"method": "none"},
}
_LINES = {
    "optimal": Line("Optimal policy", figures.BLACK),
    "naive": Line("Naive transfer", figures.GREEN),
    "perturbation": Line("Perturbation", figures.ORANGE),
    "none": Line("No transfer", figures.RED),
    "kinrl": Line("kinrl", figures.BLUE),
    "kinrl-none": Line("kinrl, no class model", figures.BLUE, ":"),
}


def chain(quick: bool) -> Experiment:
    """A size is a number of steps."""
    return Experiment(
        methods=_LINES,
        sizes=(100 if quick else 300,),
        seeds=3 if quick else 100,
        measure=_measure,
        draw=lambda results: {"figure3": figures.over_time(results, "reward_to_go", "Discounted reward to go")},
        headline="to_go_overall",
        axes={"reward_to_go": ("step",)},
    )


def rewards_to_go(rewards: Floats, discount: float) -> Floats:
    return lfilter([1], [1, -discount], rewards[::-1])[::-1]


def _measure(cell: Cell) -> Measures:
    model, steps = paper_chain_model(), cell.size + _TAIL
    if cell.method == "optimal":
        rewards = _optimal_rewards(steps)
    else:
        agent = learner(model, seed=cell.seed_for("learner"), **_LEARNERS[cell.method])
        rewards = run(agent, paper_chain(), steps=steps, seed=cell.seed_for("trials")).rewards
    to_go = rewards_to_go(rewards, model.discount)[: cell.size]
    return {
        "reward_to_go": to_go,
        "to_go_overall": float(to_go.mean()),
        "to_go_early": float(to_go[:_WINDOW].mean()),
        "to_go_late": float(to_go[-_WINDOW:].mean()),
    }


def _optimal_rewards(steps: int) -> Floats:
    """`[steps]`: the exact expected reward of the policy that knows the chain."""
    task = paper_chain()
    best = np.arange(len(task.states)), Planner.of(paper_chain_model()).values(task.transition[None])[0].argmax(axis=1)
    moves, expected = task.transition[best], (task.transition * task.reward).sum(axis=2)[best]
    return np.array([task.start @ np.linalg.matrix_power(moves, step) @ expected for step in range(steps)])
