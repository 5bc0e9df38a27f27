"""A task's controller, for the formats that can hold nothing else."""

import warnings
from collections.abc import Callable

import numpy as np

from kinrl.errors import InputError
from kinrl.exports.histories import random_episodes
from kinrl.exports.imitation import nearest_controller
from kinrl.logs.labels import counted
from kinrl.logs.log import Log
from kinrl.pipeline.results import Result
from kinrl.policies.finite_state import FiniteStateController
from kinrl.policies.mixtures import unrestricted

_ROWS, _LONGEST = 4000, 200


def controller_of(
    result: Result, log: Callable[[], Log], task: str | None
) -> tuple[FiniteStateController, tuple[str, ...]]:
    """The policy or the controller nearest to it, and a note if that is approximate."""
    group, number = (-1, -1) if task is None else (int(result.groups_of([task])[0]), int(result.numbers_of([task])[0]))
    policy = unrestricted(result.policy_of(group, number))
    if isinstance(policy, FiniteStateController):
        return policy, ()
    rng, steps = np.random.default_rng(0), min(-(-result.facts.rows // result.facts.episodes), _LONGEST)
    try:
        episodes, source = log().episodes.chopped(_LONGEST).sample(_ROWS, rng), "logged"
    except InputError:  # A policy may be handed over without its log.
        episodes, source = random_episodes(result.codebook, _ROWS // steps, steps, rng), "made-up"
    nearest = nearest_controller(policy, result.codebook, episodes, rng, one_step=steps == 1)
    if nearest.agreement is None:
        return nearest.controller, ()
    return nearest.controller, (
        f"The policy is not a controller. The nearest one, of {counted(nearest.controller.nodes, 'node')}, is "
        f"approximate: it has the policy's likeliest action in {nearest.agreement:.1%} of {source} decisions, and "
        "the fit's value does not hold for it. The python and js formats are exact.",
    )


def controller_with_warning(result: Result, log: Callable[[], Log], task: str | None) -> FiniteStateController:
    controller, notes = controller_of(result, log, task)
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return controller
