"""Choosing among candidate policies on held-out episodes.

Importance weights die over long episodes, so they take no part. Each half of the episodes makes every candidate
and judges the other half's, by running them in its own models.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from kinrl.arrays import Floats, Ints
from kinrl.caching import lazy
from kinrl.kernels.pool import parallel_map
from kinrl.learners.hidden_state.candidates import Candidates, Recipe
from kinrl.learners.hidden_state.memory_test import memory_helps, surprises
from kinrl.learners.shape import actions_affect_transitions
from kinrl.logs.episodes import Episodes
from kinrl.models import behaviour
from kinrl.models.additive import AdditiveRewardModel
from kinrl.models.chain import EmissionLayout, ModelData
from kinrl.models.markov import is_deterministic
from kinrl.models.overrides import Overrides
from kinrl.models.rollout import runs_for
from kinrl.models.sizing import LARGE_SIZE, SIZING_ROWS, choose_size, fit_several, is_tabular, rows_for
from kinrl.models.tabular import Tabular, with_moves
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.protocol import FittedPolicy
from kinrl.settings import Settings

_BLENDS = (0.3, 1.0, 3.0)
_POWERS = (0.0, 0.3, 0.6)
_RUN_STEPS, _STEPS = 5400, 45
_REPLAY_ROWS = 2000
_SKILLED = 0.6
_BONUS, _BONUS_ROWS, _BONUS_DECAY = 3.0, 100, 0.7
_ERRORS_ALLOWED = {"constant": 0.45, "pool": 0.7, "table": 2.0, "rule": 2.0, "model": 10.0}
_DECISIVE = 3.0
"""A lead of so many standard errors, which two thirds of the rows would show as well."""
_FEWEST_STEERED_STATES, _FEW_ROWS = 12, 5000


@dataclass(frozen=True, eq=False)
class FitContext:
    """What all the groups of one fit have in common."""

    settings: Settings
    layout: EmissionLayout
    trust: float
    """The probability that the logger's favourite actions are good ones; 0 if it has none."""
    steered: bool
    """Actions steer the tasks taken together, which a small group's rows may not show."""
    delivered: bool = True
    """A fold's plan is only valued, and compiling keeps its value, so it is not compiled."""

    @classmethod
    def of(cls, episodes: Episodes, settings: Settings, *, steered: bool) -> "FitContext":
        informed = settings.imitate and not behaviour.is_blind(episodes)
        trust = ndtr(behaviour.skill(episodes, settings.planning_discount) - 0.3) if informed else 0
        return cls(settings, EmissionLayout.of(episodes, with_logger=informed), float(trust), steered)

    @property
    def skilled(self) -> bool:
        return self.trust > _SKILLED


@dataclass(frozen=True, eq=False)
class Ranking:
    winner: Recipe
    scores: dict[Recipe, float]
    """Held-out values in the judging models. They rank; they do not estimate."""
    decisive: bool


@dataclass(frozen=True, eq=False)
class _Trial:
    """One half's candidate, in the other half's models and on a sample of its rows."""

    worth: float
    chances: Floats


class PolicySelection:
    """One group's episodes, in two halves."""

    def __init__(
        self,
        episodes: Episodes,
        sides: Ints,
        shared: FitContext,
        rng: np.random.Generator,
        most_states: int | None = None,
    ) -> None:
        self.shared, self.rng, self.seed = shared, rng, rng.integers(2**32)
        self._worths: dict[tuple[Recipe, int], float] = {}
        # With a single episode, there is nothing to hold out.
        parts = [episodes.select(np.flatnonzero(sides == side)) if len(set(sides)) > 1 else episodes for side in (0, 1)]
        known, unseen = (ModelData(part.sample(SIZING_ROWS, rng), shared.layout) for part in parts)
        self.sizing = choose_size(known, unseen, rng, most_states)
        self.steered = shared.steered or actions_affect_transitions(episodes, range(len(episodes.code_counts)))
        self._counts_suffice = shared.settings.method == "auto" and is_tabular(known, unseen, self.sizing)
        sampled = known.episodes.rows < parts[0].rows and not (most_states or self._counts_suffice)
        if sampled and self.sizing.best >= LARGE_SIZE:
            known, unseen = (ModelData(part, shared.layout) for part in parts)
            self.sizing = choose_size(known, unseen, rng, least=LARGE_SIZE)
        # Counts and rules gain from every row.
        rows = episodes.rows if self._counts_suffice or not self.steered else rows_for(self.sizing.states)
        self.episodes = episodes.sample(rows, rng)
        data = [
            ModelData(part.sample(rows // 2, rng) if rows < episodes.rows else part, shared.layout) for part in parts
        ]
        self.scarce = bool(self.steered) and episodes.rows < _FEW_ROWS
        if self.scarce:
            # On little data, likelihood favours too few states to show where actions lead.
            self.sizing = replace(self.sizing, states=max(self.sizing.states, _FEWEST_STEERED_STATES))
        self.halves = parallel_map(lambda job: self.candidates(job[0], 2, job[1]), zip(data, rng.spawn(2), strict=True))

    def candidates(self, data: ModelData, models: int, rng: np.random.Generator) -> Candidates:
        settings = self.shared.settings
        nodes = settings.nodes or int(np.clip(data.episodes.action_count + 1, 6, 12))
        return Candidates(
            data, fit_several(data, self.sizing.states, models, rng), settings.planning_discount, nodes, rng
        )

    @lazy
    def tabular(self) -> bool:
        """Whether counts by observation, rather than a hidden-state model, should plan and judge."""
        return self.ruled or self._counts_suffice

    @lazy
    def ruled(self) -> bool:
        """Whether actions steer nothing that is seen, and hidden states foretell no more than a rule does."""
        if self.shared.settings.method != "auto" or self.steered is not False:
            return False
        halves = [(half.episodes, half.models[0]) for half in self.halves]
        return not memory_helps(halves, np.random.default_rng(self.seed))

    @lazy
    def _overrides(self) -> Overrides:
        return Overrides.of(self.episodes) if self.shared.layout.with_logger else Overrides(None)

    @property
    def _exact(self) -> bool:
        """Whether a rule without memory can be valued with no runs, since there are no overrides to count."""
        return self._overrides.longest is None

    @lazy
    def _lags(self) -> int:
        return AdditiveRewardModel.of(self.episodes).lags if self.ruled else 0

    @property
    def plan(self) -> Recipe:
        """The candidate that makes most of what the world shows, without regard to the logger."""
        return Recipe("rule" if self.ruled else "table" if self.tabular else "model")

    @lazy
    def constants(self) -> list[Recipe]:
        taken = (
            np.unique(self.episodes.actions[self.episodes.available])
            if self.episodes.available.any()
            else [self.episodes.default_action]
        )
        return [Recipe("constant", int(action)) for action in taken]

    def recipes(self) -> list[Recipe]:
        method, informed = self.shared.settings.method, self.shared.layout.with_logger
        planned = [Recipe("model", blend) for blend in (0, *(_BLENDS if informed else ()))]
        if method == "model":
            return planned
        if method == "tempered":
            return [Recipe("tempered", power) for power in _POWERS]
        if self.tabular:
            return [self.plan, *self.constants, Recipe("logger")]
        cloned = [Recipe("cloned")] if informed and behaviour.favoured(self.episodes).any() else []
        return [*planned, *cloned, Recipe("tempered", _POWERS[1]), *self.constants, Recipe("logger")]

    def worth(self, policy: FittedPolicy, side: int, *, simulate: bool = False) -> float:
        """The policy's value, as judged by one half. That of a rule without memory may be exact, unless `simulate`."""
        half = self.halves[side]
        discounts = self.shared.settings.planning_discount ** np.arange(min(_STEPS, self.episodes.longest))
        if self.tabular:
            table, seen = self._tables[side]
            mean_chances = table.mean_chances(seen, policy.replay(half.episodes))
            return table.value(mean_chances, seen.observations[seen.firsts], discounts)
        rng = np.random.default_rng(self.seed)
        runs = runs_for(half.episodes.rows, max(len(discounts), 4), _RUN_STEPS)
        firsts = half.episodes.observations[rng.choice(half.episodes.firsts, runs)]
        if self._exact and not simulate and isinstance(policy, DeterministicController) and policy.nodes == 1:
            return float(np.mean([model.blind_value(policy.emission[0], firsts, discounts) for model in half.cautious]))
        return float(np.mean([self._overrides.returns(each, policy, firsts, discounts, rng) for each in half.cautious]))

    def own_worth(self, recipe: Recipe, side: int) -> float:
        """Of one half's candidate, as judged by the other."""
        if (recipe, side) not in self._worths:
            self._worths[recipe, side] = self.worth(self.halves[side][recipe], 1 - side)
        return self._worths[recipe, side]

    @lazy
    def trials(self) -> list[list[_Trial]]:
        """Of each half's candidates, in the order of `recipes`."""
        recipes = self.recipes()

        def judged(side: int) -> list[_Trial]:
            trials = [
                _Trial(self.own_worth(each, side), self._replay(self.halves[side][each], side)) for each in recipes
            ]
            # The best constant rule meets the others' luck, or a controller that copied it would lead half the time.
            constants = [place for place, recipe in enumerate(recipes) if recipe.method == "constant"]
            if constants and self._exact:
                best = max(constants, key=lambda place: trials[place].worth)
                luck = self.worth(self.halves[side][recipes[best]], 1 - side, simulate=True) - trials[best].worth
                for place in constants:
                    trials[place] = replace(trials[place], worth=trials[place].worth + luck)
            return trials

        return parallel_map(judged, (0, 1))

    def _replay(self, policy: FittedPolicy, side: int) -> Floats:
        return policy.replay(self._samples[1 - side])

    def rank(self, pool: list[FittedPolicy] | None = None) -> Ranking:
        """`pool` holds the pooled policy of each half. Where noise could explain a lead, the simpler policy wins."""
        recipes, (first, second) = [*self.recipes(), *([Recipe("pool")] if pool else [])], self.trials
        if pool:
            first, second = (
                [*own, _Trial(self.worth(pool[side], 1 - side), self._replay(pool[side], side))]
                for side, own in enumerate(self.trials)
            )
        worths = np.array([(one.worth + other.worth) / 2 for one, other in zip(first, second, strict=True)])
        replays = np.concatenate([[each.chances for each in trials] for trials in (second, first)], axis=1)
        scores = worths + self._bonus(replays) * np.ptp(worths)
        if self.plan.method == "table" and is_deterministic(self.episodes):
            # No rule can beat the plan by logged moves, and a half could only guess at the others.
            scores[[each.method in ("constant", "logger") for each in recipes]] = -np.inf
        best = top = self._cautious(recipes, scores, replays)
        for method in self._preferred():
            rival = max(
                (place for place, recipe in enumerate(recipes) if recipe.method == method),
                key=scores.__getitem__,
                default=best,
            )
            if scores[rival] >= scores[top] - _ERRORS_ALLOWED[method] * self._noise(replays[rival], replays[top]):
                best = rival
        decisive = recipes[best].method == "model" and all(
            worths[best] - worth > _DECISIVE * self._error(replays[best], replay)
            for recipe, worth, replay in zip(recipes, worths, replays, strict=True)
            if recipe.method in ("constant", "logger")
        )
        return Ranking(recipes[best], dict(zip(recipes, worths.tolist(), strict=True)), decisive)

    def _cautious(self, recipes: list[Recipe], scores: Floats, replays: Floats) -> int:
        """The leader, or the plan that keeps one step nearer a skilled logger, if within two standard errors.

        In a large world both halves' models make the same errors, which a freer plan exploits unseen.
        """
        top = int(scores.argmax())
        nearer = [place for place, each in enumerate(recipes) if place > top and each.method == "model"]
        if not (nearer and self.shared.skilled and self.sizing.states >= LARGE_SIZE):
            return top
        lead = scores[top] - scores[nearer[0]]
        return nearer[0] if lead < 2 * self._error(replays[top], replays[nearer[0]]) else top

    def _preferred(self) -> list[str]:
        """The methods that win a near tie, the last most of all."""
        if self.tabular:
            # A table's edges are already shrunk, while counts from half the rows judge it only roughly.
            return [self.plan.method, "pool"]
        if self.shared.settings.method != "auto":
            return ["pool"]
        # Where actions steer there is something to plan for, though half of a few rows can neither make nor judge it.
        return ["model" if self.scarce else "constant", "pool"]

    def finalists(self) -> list[FittedPolicy]:
        """Each half's version of the winner of `rank`."""
        winner = self.rank().winner
        return [half[winner] for half in self.halves]

    def _bonus(self, replays: Floats) -> Floats:
        """A prior for the logger's favourites, as a share of the range of values. It fades as the data grows."""
        actions = np.concatenate([sample.actions for sample in self._samples])
        rows = np.flatnonzero(np.concatenate([behaviour.favoured(sample) for sample in self._samples]))
        agreement = replays[:, rows, actions[rows]].sum(axis=1) / max(len(rows), 1)
        return _BONUS * self.shared.trust * (_BONUS_ROWS / self.episodes.rows) ** _BONUS_DECAY * agreement

    def _noise(self, one: Floats, other: Floats) -> float:
        """Under a skilled logger, the prior for its favourites stands in for that for simpler policies."""
        return self._error(one, other) * (1 if self.tabular else max(0, 1 - 1.5 * self.shared.trust))

    def _error(self, one: Floats, other: Floats) -> float:
        """Roughly the standard error of the difference between two policies' worths, from how often they disagree."""
        episodes = self.episodes
        disagreement = np.abs(one - other).sum(axis=1).mean()
        steps = episodes.per_episode(
            self.shared.settings.planning_discount**episodes.steps * (episodes.steps < _STEPS)
        ).mean()
        return float(self._residual_spread * steps * np.sqrt(disagreement * episodes.action_count / episodes.rows))

    @lazy
    def _residual_spread(self) -> float:
        """Of rewards about what a model from the other half expects."""
        return float(surprises(self.halves[1].models[0], self._samples[0]).std())

    @lazy
    def _samples(self) -> list[Episodes]:
        rng = np.random.default_rng(self.seed)
        return [half.episodes.sample(_REPLAY_ROWS, rng) for half in self.halves]

    @lazy
    def _tables(self) -> list[tuple[Tabular, Episodes]]:
        alphabet = Alphabet.seen_in(with_moves(self.episodes, self._lags))
        halves = [with_moves(half.episodes, self._lags) for half in self.halves]
        return [(Tabular.of(seen, alphabet), seen) for seen in halves]
