"""Running a policy in a fitted model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.kernels.rollouts import step_model
from kinrl.logs.episodes import offsets_of
from kinrl.policies.model import Model
from kinrl.policies.protocol import Policy

_NEGLIGIBLE = 0.01
_STEPS_A_ROW, _LEAST_RUNS = 10, 60


@dataclass(frozen=True, eq=False)
class Moment:
    """One step of every run."""

    memory: np.ndarray
    observations: Ints
    moves: Ints
    rewards: Floats
    """Expected under the model's belief, which takes most of the noise out."""
    endings: Floats
    survival: Floats
    """The probability that the episode got this far. Runs are weighed by it rather than ended."""


def moments(
    model: Model, policy: Policy, firsts: Ints, steps: int, rng: np.random.Generator, explore: float = 0.0
) -> Iterator[Moment]:
    """Run once from each of the first observations.

    The draws do not depend on the policy, so two policies meet the same luck.
    """
    observations, runs, actions = firsts, len(firsts), len(model.favourite)
    beliefs, memory, survival = (
        np.array(model.begin(firsts), np.float32, order="C"),
        policy.begin(firsts),
        np.ones(runs),
    )
    bounds, emitted = offsets_of(model.code_counts), model.observation.min(axis=1) < 1
    tables = model.evidence, model.reward, model.ending, model.onward, model.observation
    arrays = tuple(np.ascontiguousarray(each, np.float32) for each in tables)
    room = np.empty(model.states, np.float32), np.empty(len(model.observation), np.float32)
    for _ in range(steps):
        chances = np.empty((runs, actions), np.float32)
        chances[:] = (1 - explore) * policy.probabilities(memory) + explore / actions
        moves, expected = np.empty(runs, np.int64), np.empty((2, runs))
        following, uniforms = np.empty((runs, len(bounds) - 1), np.int16), rng.random((runs, len(bounds) + 1))
        step_model(arrays, bounds, emitted, chances, uniforms, beliefs, moves, expected, following, *room)
        yield Moment(memory, observations, moves, expected[0], expected[1], survival)
        survival, observations = survival * (1 - expected[1]), following
        if survival.sum() < _NEGLIGIBLE * runs / steps:
            return
        memory = policy.advance(memory, moves, observations)


def runs_for(rows: int, steps: int, most: int) -> int:
    """How many runs of so many steps to make in a model of so many rows, within `most` steps in all.

    Beside the model's own error, the luck of the runs then adds at most a tenth to the variance.
    """
    return min(max(_STEPS_A_ROW * rows // steps, _LEAST_RUNS), most // steps)


def returns(met: Sequence[Moment], discounts: Floats) -> Floats:
    """`[runs]`: each run's reward, with `discounts[t]` on step `t`."""
    return discounts[: len(met)] @ np.array([moment.survival * moment.rewards for moment in met])
