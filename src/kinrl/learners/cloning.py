"""Behaviour cloning: what the logger does when it is not exploring."""

import warnings

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.learners.transitions import FeatureRows
from kinrl.models.behaviour import favoured
from kinrl.models.scikit import import_sklearn, on_one_thread
from kinrl.policies.scoring import Scorer
from kinrl.policies.smooth import Basis, Smooth

_MOST_ROWS, _ROWS_A_FEATURE, _CHECKED = 8000, 20, 0.2
_CLEARLY = 3


def clone_of(rows: FeatureRows) -> Scorer:
    """The behaviour policy's tree, unless logistic regression is clearly right more often.

    A rule that weighs several numbers, as a score or a regulator does, cuts across a tree's splits.
    """
    history, tree = rows.history, rows.behaviour_policy
    seen = [
        place
        for place, each in enumerate(history.features)
        if each.summary in ("latest", "change") and each.input != history.columns
    ]
    places = np.union1d(seen, tree.used).astype(int)
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(favoured(rows.episodes)))[:_MOST_ROWS]
    if not 0 < _ROWS_A_FEATURE * len(places) < len(chosen):
        return tree
    checked, taught = np.split(chosen, [int(_CHECKED * len(chosen))])

    def right(scorer: Scorer) -> Floats:
        return (scorer.scores(rows.features[checked]).argmax(axis=1) == rows.actions[checked]) * 1.0

    if (1 - right(tree)).sum() <= _CLEARLY**2 or not np.ptp(rows.actions[taught]):
        return tree
    linear = _logistic(rows.features[taught], places, rows.actions[taught], rows.episodes.action_count)
    lead = right(linear) - right(tree)
    return linear if lead.sum() > _CLEARLY * np.linalg.norm(lead) else tree


def _logistic(features: Floats, places: Ints, actions: Ints, count: int) -> Smooth:
    """Its scores are scaled to have about the spread of shares."""
    own, nothing = features[:, places], np.zeros((len(places), 0), np.float32)
    scales = own.std(axis=0) + (np.ptp(own, axis=0) == 0)
    basis = Basis(places, own.min(axis=0), own.max(axis=0), own.mean(axis=0), scales, nothing, np.zeros(0))
    model = import_sklearn("linear_model").LogisticRegression(C=30, max_iter=100, tol=1e-4)
    with warnings.catch_warnings(action="ignore"), on_one_thread():  # Other rows judge it, converged or not.
        model.fit(basis.standard(features), actions)
    known = np.vstack([model.intercept_, model.coef_.T])
    weights = np.zeros((len(basis), count))
    weights[0] = -10  # The best of the others, whose logits sum to 0, is never below 0.
    weights[:, model.classes_] = known if len(model.classes_) > 2 else known * [-0.5, 0.5]
    scores = np.sort(basis.design(features) @ weights, axis=1)
    return Smooth(basis, (weights / (scores[:, -1] - scores[:, -2]).mean()).astype(np.float32))
