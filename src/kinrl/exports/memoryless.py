"""Whether a policy can act on one row alone."""

import numpy as np

from kinrl.arrays import Bools
from kinrl.errors import InputError
from kinrl.exports.essentials import Essentials
from kinrl.logs.labels import listing
from kinrl.pipeline.results import Result
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.finite_state import FiniteStateController
from kinrl.policies.mixtures import core_of
from kinrl.policies.protocol import FittedPolicy
from kinrl.policies.scoring import ScoringPolicy


def check_memoryless(fit: Essentials) -> None:
    for policy in fit.policies if fit.result.facts.rows > fit.result.facts.episodes else ():
        if reason := _what_it_remembers(core_of(policy), fit.result):
            raise InputError(
                f"SQL sees one row at a time, and this policy needs memory: {reason}. Export it as python or js. "
                "If rows do not affect each other, fit with --independent."
            )


def _what_it_remembers(policy: FittedPolicy, result: Result) -> str | None:
    codebook = result.codebook
    derived = [place for place, column in enumerate(codebook.columns) if column.source != "table"]
    if codebook.stage_actions:
        return "the actions open to it depend on the stage"
    if isinstance(policy, ScoringPolicy):
        past = {*derived, policy.history.columns, policy.history.columns + 1}
        names = [each.name for each in policy.history.features if each.summary != "latest" or past & {*each.inputs}]
        return f"it reads {listing(names, 3)}" if names else None
    if not isinstance(policy, FiniteStateController):
        return "it tracks a hidden state"
    if policy.nodes > 1 and policy.alphabet.codes[:, derived].any():
        return f"it reads {listing(codebook.columns[place].name for place in derived)}"
    if policy.nodes == 1:
        return None
    forced = np.full(policy.nodes, bool(result.roles.available))
    moves = np.vstack([(policy.emission.T > 0) | bool(result.roles.allowed), forced])
    reactive = isinstance(policy, DeterministicController) and _is_reactive(policy, moves)
    return None if reactive else "its action depends on earlier steps"


def _is_reactive(controller: DeterministicController, moves: Bools) -> bool:
    """Whether each observation that the fit saw gets the action that it would get at the start of an episode.

    `moves` is `[moves, nodes]`: those that can be made.
    """
    behaviour_policy = np.unique(controller.emission.round(6), axis=0, return_inverse=True)[1].ravel()
    seen = slice(min(1, len(controller.alphabet) - 1), None)
    links, reached = controller.successor[:, seen].swapaxes(1, 2), np.unique(controller.start[seen])
    while True:
        following = links[:, reached][moves[:, reached]]
        if len(more := np.union1d(reached, following)) == len(reached):
            return bool((behaviour_policy[following] == behaviour_policy[controller.start[seen]]).all())
        reached = more
