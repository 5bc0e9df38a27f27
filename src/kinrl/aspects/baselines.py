"""Classifiers that take a fixed sweep of views. Each gives `[trials, looks]`: its answer after every look."""

import logging

import numpy as np
from scipy.spatial.distance import cdist

from kinrl.arrays import Floats, Ints, normalized
from kinrl.aspects.angles import sector_of
from kinrl.aspects.quantiser import Quantiser
from kinrl.aspects.scenes import STEP, SWEEP, Sweeps
from kinrl.aspects.views import TURN
from kinrl.errors import import_extra

_STATES, _ITERATIONS, _PRIOR = 12, 5, 16.0


def hidden_markov(sweeps: Sweeps, quantiser: Quantiser, swept: Floats) -> Ints:
    """One model for each class, whose states begin as sectors of angle (Runkle and others, 1999)."""
    codes, seen = quantiser(sweeps.features), quantiser(swept)
    own = [sweeps.classes == label for label in np.unique(sweeps.classes)]
    models = [_fitted_chain(codes[rows], sweeps.angles[rows], len(quantiser)) for rows in own]
    return np.argmax([_running_log_likelihoods(*model, seen) for model in models], axis=0)


def nearest_neighbours(sweeps: Sweeps, quantiser: Quantiser, swept: Floats) -> Ints:
    """Each view votes for the class of its nearest training view. The earlier views settle a tie."""
    views, places = sweeps.views, quantiser.projection(np.vstack(list(swept)))
    nearest = cdist(places, quantiser.projection(views.features), "sqeuclidean").argmin(axis=1)
    weights = 1 + 0.01 * 0.5 ** np.arange(swept.shape[1])
    votes = views.labels[nearest].reshape(*swept.shape[:2], 1) == np.unique(views.labels)
    return (votes * weights[:, None]).cumsum(axis=1).argmax(axis=2)


def _fitted_chain(codes: Ints, angles: Floats, code_count: int) -> tuple[Floats, Floats]:
    """Transition and emission, by Baum-Welch from the geometry of a step."""
    crossing, same = STEP * _STATES / TURN, np.eye(_STATES)
    geometry = (1 - crossing) * same + crossing / 2 * (np.roll(same, 1, axis=1) + np.roll(same, -1, axis=1))
    counts = np.zeros((_STATES, code_count))
    np.add.at(counts, (sector_of(angles, _STATES), codes), 1)
    # Sectors that training never saw show what the object shows elsewhere.
    usual = _PRIOR * normalized(counts.sum(axis=0) + 0.5)
    model = import_extra("hmmlearn.hmm", "aspects").CategoricalHMM(
        _STATES,
        n_features=code_count,
        transmat_prior=1 + _PRIOR * geometry,
        emissionprob_prior=1 + usual,
        n_iter=_ITERATIONS,
        params="te",
        init_params="",
        implementation="scaling",
    )
    model.startprob_, model.transmat_, model.emissionprob_ = same.mean(axis=0), geometry, normalized(counts + usual)
    # It warns of few data and of a falling likelihood, neither of which allows for the priors.
    logger = logging.getLogger("hmmlearn.base")
    disabled, logger.disabled = logger.disabled, True
    try:
        model.fit(codes.reshape(-1, 1), [SWEEP] * len(codes))
    finally:
        logger.disabled = disabled
    return model.transmat_, model.emissionprob_


def _running_log_likelihoods(transition: Floats, emission: Floats, codes: Ints) -> Floats:
    """`[trials, looks]`. hmmlearn scores only whole sequences, one call at a time."""
    predicted, chances = np.full((len(codes), _STATES), 1 / _STATES), []
    for column in codes.T:
        joint = predicted * emission.T[column]
        chances.append(joint.sum(axis=1))
        predicted = normalized(joint) @ transition
    return np.log(chances).cumsum(axis=0).T
