"""Estimating what the logger would do, where the log does not say, from all that it shows before the action."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, normalized
from kinrl.features.covariates import Covariates
from kinrl.kernels.pool import parallel_map
from kinrl.logs.episodes import Episodes
from kinrl.logs.log import Log
from kinrl.logs.splits import in_pieces, piecewise, stratified_folds
from kinrl.models import boosting
from kinrl.models.given import fitted_copy
from kinrl.models.scikit import import_sklearn, on_one_thread

_FIT_ROWS, _CHUNK_ROWS, _FOLDS = 40_000, 100_000, 3
_LEAST_ROWS, _LEAST_BOOSTED_ROWS, _MOST_BOOSTED_ACTIONS = 30, 300, 12
_LEAST = 0.005
_POSSIBLE = 0.01
"""Of two actions, one that is less likely than this counts as ruled out. With more, the limit falls in proportion."""
_CLEARLY = 1.0
"""The standard errors by which a model must predict held-out actions better than their shares do."""
_BALANCED = 200

Guess = Callable[[Floats], Floats]
"""`[rows, features]` to `[rows, actions]`."""


@dataclass(frozen=True, eq=False)
class Behaviour:
    propensities: Floats
    """`[rows]`, each from a model of other rows."""
    tried: Bools
    """`[rows, actions]`."""
    balance: list[tuple[str, float, float]]
    """The least balanced covariates, with their standardised mean differences before and after weighting."""


def estimate_behaviour(log: Log, rng: np.random.Generator, classifier: Any = None) -> Behaviour:
    """By the user's `classifier`, or else whichever predicts best of the actions' shares, logistic regression, boosted
    trees and the mean of those two."""
    episodes, count = log.episodes, log.episodes.action_count
    blocks = in_pieces(episodes, 3 * _FOLDS)
    folds, pieces = blocks.per_row(stratified_folds(blocks, _FOLDS, rng)), episodes.chopped(_CHUNK_ROWS // 10)
    chosen = pieces.some_of(np.arange(len(pieces)), _FIT_ROWS, rng)
    sample = piecewise(log, pieces, chosen)
    covariates, free = Covariates(sample, action_shares=True, chance=False), sample.episodes.available
    features, sides = covariates.of(sample), folds[pieces.rows_of(chosen)]
    shares = normalized(np.bincount(episodes.moves, episodes.case_weights, count + 1)[:count] + 1e-9)
    cases = sample.episodes.row_weights

    def fitted(side: int, rng: np.random.Generator) -> list[Guess]:
        rows = free & (sides != side)
        return _models(features[rows], sample.episodes.actions[rows], cases[rows], shares, rng, classifier)

    models = parallel_map(lambda job: fitted(*job), enumerate(rng.spawn(_FOLDS)))
    held_out = [
        _chances([each[kind] for each in models], features, sides, sample.episodes) for kind in range(len(models[0]))
    ]
    logs = np.log([_taken(chances, sample.episodes) for chances in held_out]) * cases
    best = int(logs.sum(axis=1).argmax())
    best *= (lead := logs[best] - logs[0]).sum() > _CLEARLY * np.sqrt(lead @ lead)
    best = best if classifier is None else 1

    propensities, tried = episodes.zeros(float), episodes.zeros(bool, count)
    for chunk in np.split(np.arange(len(pieces)), np.flatnonzero(np.diff(pieces.offsets[1:] // _CHUNK_ROWS)) + 1):
        rows, part = (
            pieces.rows_of(chunk),
            sample if len(chunk) == len(chosen) == len(pieces) else piecewise(log, pieces, chunk),
        )
        own = covariates.of(part) if best else np.zeros((len(rows), 0))
        chances = (
            held_out[best]
            if part is sample
            else _chances([each[best] for each in models], own, folds[rows], part.episodes)
        )
        propensities[rows], tried[rows] = (
            _taken(chances, part.episodes),
            chances >= (2 * _POSSIBLE / max(count, 2) if best else 1e-8),
        )
    weights = 1 / _taken(held_out[best], sample.episodes)
    return Behaviour(
        propensities,
        tried,
        _balance(covariates.history.names, features[free], sample.episodes.actions[free], cases[free], weights[free]),
    )


def _models(
    features: Floats, actions: Ints, cases: Floats, shares: Floats, rng: np.random.Generator, classifier: Any
) -> list[Guess]:
    def constant(features: Floats) -> Floats:
        return np.tile(shares, (len(features), 1))

    if len(actions) < _LEAST_ROWS or not features.shape[1] or not np.ptp(actions):
        return [constant] * (4 if classifier is None else 2)
    if classifier is not None:
        model = fitted_copy(classifier, features, actions, cases)
        return [constant, lambda features: _for_all_actions(model, features, shares)]
    linear = _logistic(features, actions, cases, shares)
    if len(actions) < _LEAST_BOOSTED_ROWS or len(np.unique(actions)) > _MOST_BOOSTED_ACTIONS:
        return [constant, linear, linear, linear]
    trees = _boosted(features, actions, cases, shares, rng)
    return [constant, linear, trees, lambda features: (linear(features) + trees(features)) / 2]


def _logistic(features: Floats, actions: Ints, cases: Floats, shares: Floats) -> Guess:
    lows, highs = np.quantile(features[:: len(features) // 2000 + 1], [0, 1], axis=0)
    spans = np.where(highs > lows, highs - lows, 1)
    scaled = (features.clip(lows, highs) - lows) / spans
    centres, spreads = scaled.mean(axis=0), np.maximum(scaled.std(axis=0), 0.1)

    def standard(features: Floats) -> Floats:
        return ((features.clip(lows, highs) - lows) / spans - centres) / spreads

    # A prior under which all the features together move the log odds by about 3.
    model = import_sklearn("linear_model").LogisticRegression(C=9 / features.shape[1], max_iter=60, tol=1e-3)
    with warnings.catch_warnings(), on_one_thread():
        warnings.simplefilter("ignore")  # Held-out rows judge the fit, whether or not it converged.
        model.fit(standard(features), actions, sample_weight=cases)
    return lambda features: _for_all_actions(model, standard(features), shares)


def _boosted(features: Floats, actions: Ints, cases: Floats, shares: Floats, rng: np.random.Generator) -> Guess:
    held = rng.random(len(actions)) < 0.15
    held[np.unique(actions, return_index=True)[1]] = False
    model = import_sklearn("ensemble").HistGradientBoostingClassifier(
        max_iter=60,
        max_leaf_nodes=12,
        learning_rate=0.25,
        l2_regularization=boosting.LEAF_PRIOR,
        max_bins=boosting.BINS - 1,
        early_stopping=True,
        n_iter_no_change=boosting.PATIENCE,
        tol=0,
        random_state=0,
    )
    with on_one_thread():
        model.fit(
            features[~held],
            actions[~held],
            cases[~held] if np.ptp(cases) else None,
            X_val=features[held],
            y_val=actions[held],
            sample_weight_val=cases[held] if np.ptp(cases) else None,
        )
    return lambda features: _for_all_actions(model, features, shares)


def _for_all_actions(model: Any, features: Floats, shares: Floats) -> Floats:
    chances = np.tile(shares, (len(features), 1))
    with on_one_thread():
        chances[:, model.classes_] = model.predict_proba(features)
    return chances


def _chances(by_fold: list[Guess], features: Floats, folds: Ints, episodes: Episodes) -> Floats:
    chances = np.empty((len(folds), episodes.action_count))
    for fold in np.unique(folds):
        chances[folds == fold] = by_fold[fold](features[folds == fold])
    return normalized((chances + 1e-12) * episodes.open_actions)


def _taken(chances: Floats, episodes: Episodes) -> Floats:
    return chances[np.arange(len(chances)), episodes.actions].clip(min(_LEAST, 0.1 / episodes.action_count), 1)


def _balance(
    names: list[str], features: Floats, actions: Ints, cases: Floats, weights: Floats
) -> list[tuple[str, float, float]]:
    """The widest gap between two actions' means, over the pooled standard deviation within actions."""
    common = [action for action, rows in enumerate(np.bincount(actions)) if rows >= _LEAST_ROWS]
    if len(common) < 2:
        return []
    features = (features - features.min(axis=0)) / (np.ptp(features, axis=0) + 1e-300)
    spreads = np.sqrt(np.mean([features[actions == each].var(axis=0, ddof=1) for each in common], axis=0)) + 1e-3
    before, after = (
        np.ptp([np.average(features[actions == each], 0, by_row[actions == each]) for each in common], axis=0) / spreads
        for by_row in (cases, cases * weights)
    )
    return [
        (names[place], float(before[place]), float(after[place]))
        for place in np.argsort(-np.maximum(before, after))[:_BALANCED]
    ]
