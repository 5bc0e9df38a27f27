"""Turning a policy into the smallest controller that keeps its value."""

from dataclasses import replace

import numpy as np

from kinrl.arrays import Floats
from kinrl.evaluation.rollout import moments, returns
from kinrl.learners.controller import ControllerData, episode_weights, tempered
from kinrl.learners.extraction import smallest_graph
from kinrl.logs.episodes import Episodes, offsets_of
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.belief import BeliefPolicy
from kinrl.policies.controller import Controller
from kinrl.policies.graph import Graph
from kinrl.policies.model import Model
from kinrl.policies.protocol import Policy

_MAX_SYMBOLS = 256
_RUNS = 250


def compiled(
    policy: Policy,
    models: tuple[Model, ...],
    episodes: Episodes,
    discount: float,
    nodes: int | None,
    rng: np.random.Generator,
) -> Policy:
    """A controller of at most `nodes`; or with None, the policy itself if no small controller is close."""
    if policy.nodes is not None and policy.nodes <= (nodes or policy.nodes):
        return policy
    alphabet = Alphabet.seen_in(episodes, _MAX_SYMBOLS)
    if nodes is None and len(alphabet) > _MAX_SYMBOLS // 2:
        return policy
    trial = _Trial(policy, models, episodes, discount, rng)
    graphs = []
    if isinstance(policy, BeliefPolicy):
        graph, slack = smallest_graph(policy, alphabet, episodes, discount, nodes, rng)
        graphs.append(graph)
        shortfall = trial.returns(policy) - trial.returns(graph)
        if shortfall.mean() <= slack + 2 * shortfall.std() / np.sqrt(len(shortfall)):
            return graph
    if nodes is None:
        return policy
    rivals: list[Graph | Controller] = [*graphs, _imitation(policy, models, episodes, alphabet, nodes, rng)]
    return max(rivals, key=lambda controller: trial.returns(controller).mean())


class _Trial:
    """Runs policies in the models on the same luck, with a blend charged as in extraction."""

    def __init__(
        self,
        policy: Policy,
        models: tuple[Model, ...],
        episodes: Episodes,
        discount: float,
        rng: np.random.Generator,
    ) -> None:
        blend = policy.blend if isinstance(policy, BeliefPolicy) else 0
        self.models = [
            model.charging(blend) for model in (policy.models if isinstance(policy, BeliefPolicy) else models)[:2]
        ]
        self.firsts = episodes.observations[rng.choice(episodes.firsts, _RUNS)]
        self.discounts, self.seed = (
            discount ** np.arange(min(episodes.lengths.max(), 60)),
            rng.integers(2**32),
        )

    def returns(self, policy: Policy) -> Floats:
        rng = np.random.default_rng(self.seed)
        return np.concatenate([returns(model, policy, self.firsts, self.discounts, rng) for model in self.models])


def _imitation(
    policy: Policy,
    models: tuple[Model, ...],
    episodes: Episodes,
    alphabet: Alphabet,
    nodes: int,
    rng: np.random.Generator,
) -> Controller:
    """A stochastic controller cloned from the policy's own runs. A belief over nodes holds more than one node."""
    steps, runs = min(int(episodes.lengths.max()), 50), 4000 // len(models)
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
        weights=None,
    )
    learnt = tempered(ControllerData(played, episode_weights(played), alphabet), nodes, rng, power=0, iterations=120)
    return replace(learnt.controller, greedy=True)
