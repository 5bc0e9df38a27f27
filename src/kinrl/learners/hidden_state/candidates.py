"""Every policy that one set of episodes can give, each built when first asked for."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kinrl.arrays import Floats, normalized
from kinrl.caching import lazy
from kinrl.kernels.parameters import ChainParameters
from kinrl.kernels.pool import parallel_map
from kinrl.learners.hidden_state.planning import likelihoods_of, plans_in
from kinrl.learners.hidden_state.table import table_policy
from kinrl.models import behaviour
from kinrl.models.additive import AdditiveRewardModel
from kinrl.models.chain import ModelData
from kinrl.models.controller import ControllerData, Learnt, episode_weights, reward_weights, tempered
from kinrl.models.neglect import Neglect
from kinrl.models.rollout import moments, returns, runs_for
from kinrl.models.tabular import Tabular
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.belief import BeliefPolicy
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.model import Model
from kinrl.policies.protocol import FittedPolicy

_CONTROLLER_ROWS = 30_000
_CONTROLLER_SYMBOLS = 256
_ERRORS = 2.0
_RUN_STEPS, _STEPS = 5400, 45


@dataclass(frozen=True)
class Recipe:
    method: Literal["model", "table", "rule", "cloned", "tempered", "constant"]
    setting: float = 0
    """The blend of `model`, in spreads of Q; the power of `tempered`; the action of `constant`."""


class Candidates:
    def __init__(
        self, data: ModelData, tables: list[ChainParameters], discount: float, nodes: int, rng: np.random.Generator
    ) -> None:
        """`tables` are the fitted models, and `nodes` is the size of any stochastic controller."""
        self.data, self.episodes, self.tables = data, data.episodes, tables
        self.discount, self.nodes, self.rng = discount, nodes, rng
        self.curves: dict[Recipe, Learnt] = {}
        self._made: dict[Recipe, FittedPolicy] = {}
        self._worths: dict[FittedPolicy, float] = {}

    @lazy
    def models(self) -> tuple[Model, ...]:
        return tuple(map(self.data.model, self.tables))

    @lazy
    def cautious(self) -> tuple[Model, ...]:
        """With each reward at a lower confidence bound (Rashidinejad and others, 2021), against the best known action
        in its state. A model would otherwise credit an action with what it did in the states where the logger chose it.

        Putting off a correction risks one spread of the rewards for the rest of the episode.
        """
        if not self.data.layout.with_logger:
            return self.models
        neglect, steps = Neglect.of(self.episodes), (self.discount ** np.arange(self.episodes.longest)).sum()

        def at_lower_bounds(model: Model, visits: Floats) -> Model:
            doubts, reward = _ERRORS / np.sqrt(visits + 1), model.reward.copy()
            reward[:-1] -= doubts - doubts.min(axis=0)
            if (risks := neglect.risks[1:]).any():
                reward -= steps * risks.T @ normalized(likelihoods_of(model, neglect.alphabet.codes[1:]), 0)
            return replace(model, reward=reward)

        return tuple(map(at_lower_bounds, self.models, map(self.data.visits, self.tables)))

    def __getitem__(self, recipe: Recipe) -> FittedPolicy:
        if recipe not in self._made:
            self._made[recipe] = self._make(recipe)
        return self._made[recipe]

    def _make(self, recipe: Recipe) -> FittedPolicy:
        episodes, columns = self.episodes, len(self.episodes.code_counts)
        match recipe.method:
            case "model":
                return replace(self._planned, blend=recipe.setting * self._spread)
            case "table":
                return table_policy(episodes, self.discount)
            case "rule":
                return AdditiveRewardModel.of(episodes).policy(episodes, self.discount)
            case "constant":
                return DeterministicController.always(
                    int(recipe.setting), episodes.action_count, columns, episodes.default_action
                )
            case _:
                learnt = self.curves[recipe] = self._controller(recipe)
                return replace(learnt.controller, greedy=True)

    def _controller(self, recipe: Recipe) -> Learnt:
        episodes = self.episodes.sample(_CONTROLLER_ROWS, self.rng)
        weights = reward_weights(episodes, self.discount) if recipe.method == "tempered" else episode_weights(episodes)
        taught = behaviour.favoured(episodes) if recipe.method == "cloned" else None
        data = ControllerData(episodes, weights, Alphabet.seen_in(episodes, _CONTROLLER_SYMBOLS), taught)
        return tempered(data, self.nodes, self.rng, power=recipe.setting)

    @property
    def constants(self) -> list[Recipe]:
        episodes = self.episodes
        taken = np.unique(episodes.actions[episodes.available]).tolist() or [episodes.default_action]
        return [Recipe("constant", action) for action in taken]

    def worth(self, policy: FittedPolicy, *, tabular: bool) -> float:
        """A policy's value by these episodes' counts, or in their models. It compares policies, and is biased."""
        if policy not in self._worths:
            self._worths[policy] = self._worth(policy, tabular)
        return self._worths[policy]

    def _worth(self, policy: FittedPolicy, tabular: bool) -> float:
        episodes = self.episodes
        discounts, firsts = self.discount ** np.arange(min(_STEPS, episodes.longest)), episodes.firsts
        if tabular:
            chances = self._counts.mean_chances(episodes, policy.replay(episodes))
            return self._counts.value(chances, episodes.observations[firsts], discounts)
        rng = np.random.default_rng(0)
        starts = episodes.observations[rng.choice(firsts, runs_for(episodes.rows, max(len(discounts), 4), _RUN_STEPS))]
        if isinstance(policy, DeterministicController) and policy.nodes == 1:
            return float(np.mean([each.blind_value(policy.emission[0], starts, discounts) for each in self.cautious]))
        met = ([*moments(each, policy, starts, len(discounts), rng)] for each in self.cautious)
        return float(np.mean([returns(each, discounts) for each in met]))

    @lazy
    def _counts(self) -> Tabular:
        return Tabular.of(self.episodes, Alphabet.seen_in(self.episodes))

    def priced(self, recipe: Recipe, prices: Floats) -> BeliefPolicy:
        """The policy of a `model` recipe, were each action to cost this much."""
        planned = self._plan(tuple(model.charging(0, prices) for model in self.cautious))
        return replace(planned, blend=recipe.setting * self._spread)

    @lazy
    def _planned(self) -> BeliefPolicy:
        return self._plan(self.cautious)

    def _plan(self, models: tuple[Model, ...]) -> BeliefPolicy:
        jobs = zip(models, self.rng.spawn(len(models)), strict=True)
        return BeliefPolicy(
            models, tuple(parallel_map(lambda job: plans_in(job[0], self.episodes, self.discount, job[1]), jobs))
        )

    @lazy
    def _spread(self) -> float:
        """How much the action matters, typically: unlike the size of Q, it ignores a constant added to the rewards."""
        policy = self._planned
        return float(policy.values(policy.memories(self.episodes.sample(2000, self.rng))).std(axis=1).mean())
