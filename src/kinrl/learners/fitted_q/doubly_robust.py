"""Doubly robust policy learning for one decision: the DR-learner of Kennedy (2023).

Its model of the reward may use controls that the policy never sees, so that confounding is not taken for an effect.
"""

import numpy as np

from kinrl.arrays import Floats, gram, one_hot
from kinrl.learners.fitted_q.iteration import Bellman
from kinrl.models.regression import cross_predicted
from kinrl.models.ridge import Ridge
from kinrl.models.smooth import draw_basis, trimmed
from kinrl.policies.smooth import Smooth

_MOST_WEIGHT = 25
"""Times the number of actions."""


def doubly_robust_scores(bellman: Bellman) -> Floats:
    """`[rows, actions]`, less each row's mean. Under a blind logger the actions' plain means serve as well."""
    episodes, actions = bellman.episodes, bellman.episodes.action_count
    if bellman.rows.shape.blind and not bellman.factors and episodes.allowed is None:
        free = episodes.row_weights * episodes.available
        totals, counts = (np.bincount(episodes.actions, each, actions) for each in (free * episodes.rewards, free))
        return np.tile(
            np.where(counts > 0, totals / np.maximum(counts, 1e-300), episodes.rewards.min()), (episodes.rows, 1)
        )
    predicted = cross_predicted(bellman.rows.log, [(episodes.rewards, None)], bellman.rng)[0]
    surprises = episodes.rewards - predicted[np.arange(episodes.rows), episodes.actions]
    weights = np.minimum(1 / episodes.known_propensities, _MOST_WEIGHT * actions)
    scores = predicted + one_hot(episodes.actions, actions) * (weights * surprises)[:, None]
    return scores - scores.mean(axis=1, keepdims=True)


def doubly_robust_scorer(bellman: Bellman, scores: Floats) -> Smooth:
    free, actions = bellman.episodes.available, bellman.episodes.action_count
    basis, blocks = draw_basis(bellman.rows.features, bellman.relevance, actions, bellman.rng)
    roots = np.float32(1) if bellman.weights is None else np.sqrt(bellman.weights[free, None], dtype=np.float32)
    design, scores = basis.design(bellman.rows.features[free]) * roots, scores[free] * roots
    ridge, moments = Ridge([gram(design)] * actions, blocks), gram(design, scores.astype(np.float32)).T
    ridge.tune(moments, float((scores**2).sum()), 8)
    return trimmed(Smooth(basis, ridge.solve(moments).T.astype(np.float32)))
