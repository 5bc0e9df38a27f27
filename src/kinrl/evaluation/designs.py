"""What the models of the value regress on: all that the log shows before an action, or a hidden state's beliefs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kinrl.arrays import Floats, Ints, gram, normalized, one_hot
from kinrl.evaluation.critic import Design
from kinrl.evaluation.excursions import outcomes
from kinrl.features.covariates import Covariates
from kinrl.logs.episodes import Episodes
from kinrl.logs.log import Log
from kinrl.models import boosting
from kinrl.models.behaviour import is_blind
from kinrl.models.dependence import without_noise
from kinrl.models.given import GivenRewards
from kinrl.models.markov import is_markov
from kinrl.models.returns import returns_ahead
from kinrl.models.smooth import MANY_ACTIONS, SmoothQ, draw_basis, trimmed
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.model import Model
from kinrl.policies.smooth import Smooth

_FEW_FEATURES, _SCREENING_ROWS, _SIGMOIDS = 20, 15_000, 60
_MOST_UNKNOWNS = 1500
"""Moves times terms. A critic's operator is the square of it."""
_BELIEF_PENALTY, _POLICY_PENALTY = 0.3, 3.0
_MOST_PRODUCTS, _ROWS_A_PRODUCT = 100, 25
_LOOKAHEADS, _MOST_TERMS = 3, 100
_LIGHT, _CLEARLY, _LISTED = 1.0, 4.0, 0.99


@dataclass(frozen=True, eq=False)
class StateRegressors:
    """The beliefs of a hidden-state model or, where the observation is the state, an indicator of each symbol."""

    states: Model | Alphabet

    @classmethod
    def of_symbols(cls, episodes: Episodes) -> "StateRegressors | None":
        """None where they are too many for a critic, or the past tells more."""
        told = without_noise(episodes)
        alphabet = Alphabet.seen_in(told, _MOST_UNKNOWNS // (episodes.action_count + 1))
        return cls(alphabet) if (alphabet.listed(told.observations) > 0).mean() > _LISTED and is_markov(told) else None

    def design(self, log: Log) -> Design:
        if isinstance(states := self.states, Alphabet):
            beliefs = one_hot(states.symbols(log.episodes.observations), len(states))
        else:
            beliefs = normalized(states.beliefs(log.episodes))
        return Design(
            np.column_stack([np.ones(len(beliefs), np.float32), beliefs]),
            np.append(0, np.ones(beliefs.shape[1], int)),
            np.full((2, 2), _BELIEF_PENALTY),
            1 + np.arange(beliefs.shape[1]),
            _BELIEF_PENALTY,
        )


class FeatureRegressors:
    """Everything is chosen from the rows given, which are a fold's training rows."""

    def __init__(
        self,
        log: Log,
        discount: float,
        lags: int,
        rng: np.random.Generator,
        *,
        linear: bool,
        critic: bool,
        past_rewards: bool,
        action_shares: bool,
        hindsight: bool,
        reward_model: Any = None,
    ) -> None:
        """`linear` leaves out the sigmoids, and `critic` tunes the penalties for one."""
        episodes = log.episodes
        self.covariates = Covariates(log, past_rewards=past_rewards, action_shares=action_shares, hindsight=hindsight)
        features, moves, count = self.covariates.of(log), episodes.moves, episodes.action_count + 1
        rows, unit = np.arange(episodes.rows), float(np.abs(episodes.rewards).max()) or 1.0
        scaled = replace(episodes, rewards=episodes.rewards / unit)
        ahead, relevance = returns_ahead(scaled, discount), np.full(features.shape[1], float(not linear))
        if not linear and features.shape[1] > _FEW_FEATURES:
            some = rng.permutation(rows)[:_SCREENING_ROWS]
            targets = (scaled.rewards / (scaled.rewards.std() or 1) + ahead / (ahead.std() or 1))[some]
            relevance = boosting.relevance(features[some], moves[some], [targets], rng)
        self.basis, blocks = draw_basis(
            features,
            relevance,
            count,
            rng,
            _SIGMOIDS,
            most=max(_most_unknowns(len(rows), count) // count, 2) if critic else None,
        )
        model = SmoothQ(self.basis, blocks, features, rows, moves, count, weights=episodes.case_weights)
        untuned, targets = model.ridge.penalties, outcomes(scaled, lags)
        model.tune(targets, 4)
        self.outcome: Smooth | GivenRewards = trimmed(Smooth(self.basis, weights := model.fit(targets)))
        self.unit = unit
        if reward_model is not None:
            own = targets * unit, episodes.case_weights
            self.outcome, self.unit = GivenRewards.fit(reward_model, features, moves, count, *own), 1.0
        penalties, uses = model.ridge.penalties, _uses(model, weights)
        if critic and episodes.longest > 1:
            # Penalties that suit the logger's one-step targets, which are much less noisy than its returns.
            model.ridge.penalize(untuned)
            for _ in range(_LOOKAHEADS):
                values = model.predict(model.fit(ahead))[rows, moves]
                ahead = np.where(episodes.endings, scaled.rewards, values)
                ahead[episodes.followed] = scaled.rewards[episodes.followed] + discount * values[episodes.followed + 1]
            model.tune(ahead, 3)
            penalties, uses = np.minimum(penalties, model.ridge.penalties), uses + _uses(model, model.fit(ahead))
        swaying = np.zeros(0, int)
        if critic and not is_blind(episodes):
            # Shrinking what sways the logger would leave confounding behind (Belloni, Chernozhukov and Hansen, 2014).
            swaying = 1 + _swaying(model.design[model.positions, : 1 + len(self.basis.features)], episodes)
            swaying = swaying[np.isin(self.basis.features[swaying - 1], self.covariates.unobserved)]
            penalties[:, blocks[swaying]], uses[swaying] = np.minimum(penalties[:, blocks[swaying]], _LIGHT), np.inf
        uses[0] = np.inf
        self.terms = np.sort(np.argsort(-uses)[: min(np.count_nonzero(uses), _MOST_TERMS)])
        self.penalties, self.blocks = penalties, blocks[self.terms]
        self.pivotal = np.flatnonzero(np.isin(self.terms, swaying))

    def features(self, log: Log) -> Floats:
        return self.covariates.of(log)

    def design(self, log: Log, features: Floats | None = None) -> Design:
        matrix = self.basis.design(self.features(log) if features is None else features)
        return Design(matrix.take(self.terms, axis=1), self.blocks, self.penalties, self.pivotal, _POLICY_PENALTY)

    def outcomes(self, features: Floats) -> Floats:
        """`[rows, moves]`: the expected reward, with any lags."""
        return self.unit * self.outcome.scores(features)


def _most_unknowns(rows: int, moves: int) -> int:
    return _MOST_UNKNOWNS if moves <= MANY_ACTIONS + 1 else min(_MOST_UNKNOWNS, rows // 8)


def _swaying(linear: Floats, episodes: Episodes) -> Ints:
    """The features, which follow a constant and have a spread of 1, that clearly go with some action."""
    taken = one_hot(episodes.actions, episodes.action_count)[episodes.available]
    taken -= taken.mean(axis=0)
    scores = gram(linear[episodes.available, 1:], taken) / np.sqrt((taken**2).sum(axis=0) + 1)
    return np.flatnonzero(np.abs(scores).max(axis=1, initial=0) > _CLEARLY)


def _uses(model: SmoothQ, weights: Floats) -> Floats:
    """`[terms]`: each one's share in the fit's variance, were they independent. Actions' differences count apart."""
    variances = model.design[:: len(model.design) // 2000 + 1].var(axis=0)
    parts = variances * weights.mean(axis=1) ** 2, variances * weights.var(axis=1)
    return np.sum([part / (part.sum() or 1) for part in parts], axis=0)


@dataclass(frozen=True, eq=False)
class PolicyTerms:
    """Q bends where the policy's choice changes, and the choice may tell of what no feature does, such as a task's own
    numbers. So some of its probabilities are terms too, alone and times the design's `pivotal` terms."""

    moves: Ints
    factors: Ints

    @classmethod
    def of(cls, design: Design, chances: Floats) -> "PolicyTerms":
        moves, (rows, count), terms = np.flatnonzero(chances.std(axis=0) > 1e-3)[1:], chances.shape, len(design.blocks)
        factors = design.pivotal
        if len(moves) * len(factors) > min(_MOST_PRODUCTS, rows // _ROWS_A_PRODUCT // count):
            factors = factors[:0]
        factors = np.append(0, factors)
        fits = (terms + len(moves) * len(factors)) * count <= 2 * _most_unknowns(rows, count)
        return cls(moves if fits else moves[:0], factors)

    def added_to(self, design: Design, chances: Floats) -> Design:
        if not len(self.moves):
            return design
        added = (chances[:, self.moves, None] * design.matrix[:, None, self.factors]).reshape(len(chances), -1)
        blocks = np.tile(design.penalties.shape[1] + (self.factors > 0), len(self.moves))
        penalties = np.hstack([design.penalties, [[_POLICY_PENALTY, design.pivotal_penalty]] * 2])
        return Design(np.hstack([design.matrix, added]), np.append(design.blocks, blocks), penalties)
