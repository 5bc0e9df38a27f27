"""Turning a policy into the smallest controller that keeps its value."""

from dataclasses import replace

import numpy as np

from kinrl.arrays import Floats
from kinrl.learners.hidden_state.extraction import smallest_graph
from kinrl.logs.episodes import Episodes, offsets_of
from kinrl.models.controller import ControllerData, episode_weights, tempered
from kinrl.models.neglect import Neglect
from kinrl.models.rollout import moments, returns
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.belief import BeliefPolicy
from kinrl.policies.controller import Controller
from kinrl.policies.model import Model
from kinrl.policies.protocol import FittedPolicy

_MAX_SYMBOLS = 256
_RUNS = 250
_FLATTERY = 2.5
"""A graph is tuned to the very models that judge it. Where a blend shows them to be wrong, it loses this many times
more in the true world than a clone that they score alike."""


def compiled(
    policy: FittedPolicy,
    models: tuple[Model, ...],
    episodes: Episodes,
    discount: float,
    nodes: int | None,
    rng: np.random.Generator,
) -> FittedPolicy:
    """A controller of at most `nodes`; or with None, the policy itself if no small controller is close."""
    if policy.nodes is not None and policy.nodes <= (nodes or policy.nodes):
        return policy
    alphabet = Alphabet.seen_in(episodes, _MAX_SYMBOLS)
    if nodes is None and len(alphabet) > _MAX_SYMBOLS // 2:
        return policy
    if not isinstance(policy, BeliefPolicy):
        return policy if nodes is None else _imitation(policy, models, episodes, alphabet, nodes, rng)
    trial = _Trial(policy, episodes, discount, rng)
    earned = trial.returns(policy)
    graph, slack = smallest_graph(policy, alphabet, episodes, discount, nodes, rng)
    shortfall = earned - trial.returns(graph)
    if shortfall.mean() <= slack + 2 * shortfall.std() / np.sqrt(len(shortfall)):
        return graph
    if nodes is None:
        return policy
    clone = _imitation(policy, models, episodes, alphabet, nodes, rng)
    graph_loss = shortfall.mean() * (_FLATTERY if policy.blend else 1)
    return graph if graph_loss <= (earned - trial.returns(clone)).mean() else clone


class _Trial:
    """Runs policies in the models on the same luck, with a blend charged as in extraction."""

    def __init__(self, policy: BeliefPolicy, episodes: Episodes, discount: float, rng: np.random.Generator) -> None:
        self.models = [model.charging(policy.blend) for model in policy.models[:2]]
        self.firsts = episodes.observations[rng.choice(episodes.firsts, _RUNS)]
        self.discounts = discount ** np.arange(min(episodes.longest, 60))
        self.neglect, self.seed = Neglect.of(episodes), rng.integers(2**32)

    def returns(self, policy: FittedPolicy) -> Floats:
        """A step that the models cannot vouch for is charged one spread of the rewards."""
        rng, found = np.random.default_rng(self.seed), []
        for model in self.models:
            met = [*moments(model, policy, self.firsts, len(self.discounts), rng)]
            seen, moves = np.array([each.observations for each in met]), np.array([each.moves for each in met])
            doubted = self.neglect.prolonged(seen, moves) * [each.survival for each in met]
            found.append(returns(met, self.discounts) - self.discounts[: len(met)] @ doubted)
        return np.concatenate(found)


def _imitation(
    policy: FittedPolicy,
    models: tuple[Model, ...],
    episodes: Episodes,
    alphabet: Alphabet,
    nodes: int,
    rng: np.random.Generator,
) -> Controller:
    """A stochastic controller cloned from the policy's own runs. A belief over nodes holds more than one node."""
    steps, runs = min(episodes.longest, 50), 4000 // len(models)
    observations, moves, alive = [], [], []
    for model in models:
        met = list(moments(model, policy, episodes.observations[rng.choice(episodes.firsts, runs)], steps, rng))
        going = rng.random((runs, 1)) < np.array([moment.survival for moment in met]).T
        observations.append(np.stack([moment.observations for moment in met], axis=1)[going])
        moves.append(np.array([moment.moves for moment in met]).T[going])
        alive.append(going.sum(axis=1))
    move, lengths = np.concatenate(moves), np.concatenate(alive)
    free = move < episodes.action_count
    played = replace(
        episodes,
        offsets=offsets_of(lengths),
        tasks=np.zeros(len(lengths), np.int32),
        ended=np.zeros(len(lengths), bool),
        observations=np.concatenate(observations),
        actions=np.where(free, move, episodes.default_action),
        rewards=np.zeros(len(move)),
        propensities=None,
        available=free,
        record={},
        numbers={},
        allowed=None,
    )
    data = ControllerData(played, episode_weights(played), alphabet)
    learnt = tempered(data, nodes, rng, power=0, restarts=5, iterations=300)
    return replace(learnt.controller, greedy=True)
