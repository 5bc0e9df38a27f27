"""Keeping other outcomes within their guards, by a Lagrange multiplier on a model of each.

A limit is tightened by enough standard errors that the held-out test can be expected to pass.
"""

from dataclasses import dataclass, replace

import numpy as np

from kinrl.arrays import Floats, one_hot
from kinrl.learners.transitions import FeatureRows
from kinrl.logs.conditions import Guard, parse_guard
from kinrl.logs.episodes import outcome_key
from kinrl.models import boosting
from kinrl.models.behaviour import visit_weights
from kinrl.models.factors import factors_of
from kinrl.models.regression import cross_predicted
from kinrl.models.returns import returns_ahead
from kinrl.models.smooth import SmoothQ, draw_basis
from kinrl.policies.scoring import ScoringPolicy, scaled, with_added
from kinrl.policies.smooth import Smooth

_ERRORS = 1.645 + 1.0
"""The test's own one-sided 5%, and one more for the luck of its estimate."""
_MULTIPLIERS = np.geomspace(1e-3, 1e3, 121)
_WINDOW, _LEAST_EFFECTIVE = 3, 0.1
_MOST_WEIGHT = 5.0
"""Over many steps the test rests on models, and is far less noisy than full weights would be."""


def margin_of(outcomes: Floats) -> float:
    """How much worse than the logger's a mean may be and still count as no worse: a tenth of it, or of the spread."""
    return 0.1 * float(min(abs(outcomes.mean()), outcomes.std()))


@dataclass(frozen=True, eq=False)
class _Harm:
    """One outcome, in standard units of which less is better."""

    scorer: Smooth
    predicted: Floats
    """`[rows, actions]`: the scorer's."""
    scores: Floats
    """`[rows, actions]`: doubly robust scores of the mean, less its limit."""
    spare: float
    """The part of the margin within which an estimate may be unsure, and which it must not use."""


class Guards:
    def __init__(self, rows: FeatureRows) -> None:
        self.rows, self.harms = rows, [_harm(rows, parse_guard(text)) for text in rows.log.roles.guard or ()]

    def kept_by(self, policy: ScoringPolicy, features: Floats) -> ScoringPolicy:
        """With the least multipliers that keep it within every guard, or else those that come nearest."""
        if not self.harms:
            return policy
        scores = np.where(self.rows.episodes.open_choices, policy.preferences(features), -np.inf)
        multipliers = np.zeros(len(self.harms))
        for _ in range(2 * len(self.harms) - 1):
            for place, harm in enumerate(self.harms):
                multipliers[place] = 0
                others = scores - sum(own * each.predicted for own, each in zip(multipliers, self.harms, strict=True))
                excesses = []
                for multiplier in (0, *_MULTIPLIERS):
                    excesses.append(self._excess(harm, (others - multiplier * harm.predicted).argmax(axis=1)))
                    if excesses[-1] <= 0:
                        break
                multipliers[place] = (0, *_MULTIPLIERS)[int(np.argmin(excesses))]
        penalties = [scaled(each.scorer, -own) for each, own in zip(self.harms, multipliers, strict=True) if own]
        return replace(policy, scorers=with_added(policy.scorers, penalties))

    def _excess(self, harm: _Harm, actions: np.ndarray) -> float:
        episodes = self.rows.episodes
        weights = episodes.row_weights
        if episodes.rows > len(episodes):
            # The longest window that leaves rows enough. A few would let luck pick the multiplier.
            chances = one_hot(actions, episodes.action_count)
            visits = (visit_weights(episodes, chances, window) for window in range(_WINDOW, 0, -1))
            weights = weights * next((each for each in visits if 0 < (each**2).mean() <= 1 / _LEAST_EFFECTIVE), 1)
        scores = harm.scores[np.arange(episodes.rows), actions]
        mean = np.average(scores, weights=weights)
        terms = episodes.per_episode(weights * (scores - mean)) if len(episodes) > 30 else weights * (scores - mean)
        if episodes.clusters is not None and len(terms) == len(episodes):
            terms = np.bincount(episodes.clusters, terms)
        return float(mean + max(_ERRORS * np.sqrt(terms @ terms) / weights.sum() - harm.spare, 0))


def _harm(rows: FeatureRows, guard: Guard) -> _Harm:
    episodes, rng, count = rows.episodes, rows.rng, rows.episodes.action_count + (not rows.episodes.available.all())
    outcomes = episodes.record[outcome_key(guard.column)]
    centre, unit = outcomes.mean(), guard.sign * (outcomes.std() or 1)
    values, everything = (outcomes - centre) / unit, np.arange(episodes.rows)
    targets = values
    if rows.shape.looks_ahead:
        targets = returns_ahead(replace(episodes, rewards=values), rows.settings.planning_discount)
    basis = draw_basis(rows.features, boosting.relevance(rows.features, episodes.moves, [targets], rng), count, rng)
    model = SmoothQ(
        *basis,
        rows.features,
        everything,
        episodes.moves,
        count,
        factors_of(rows.log.codebook, count),
        episodes.case_weights,
    )
    model.tune(targets, 8)
    scorer = model.scorer(model.fit(targets), episodes.action_count)
    predicted = cross_predicted(rows.log, [(values, None)], rng)[0]
    weights = (1 / episodes.known_propensities).clip(max=_MOST_WEIGHT if episodes.rows > len(episodes) else np.inf)
    surprises = (values - predicted[everything, episodes.actions]) * weights
    scores = predicted + one_hot(episodes.actions, episodes.action_count) * surprises[:, None]
    scores -= values[:, None] if guard.limit is None else (guard.limit - centre) / unit
    spare = margin_of(outcomes) / abs(unit) / 2 * (guard.limit is None)
    return _Harm(scorer, scorer.scores(rows.features), scores, spare)
