"""Partial correlations, and whether chance could explain them."""

import numpy as np
from scipy.special import ndtri

from kinrl.arrays import Floats, gram

SIGNIFICANCE = 1e-3


def related(outcomes: Floats, causes: np.ndarray, given: Floats, least: float = 0.0) -> bool:
    return bool((evidence_of(outcomes, causes, given, least) > 1).any())


def evidence_of(
    outcomes: Floats, causes: np.ndarray, given: Floats, least: float = 0.0, level: float = SIGNIFICANCE
) -> Floats:
    """`[outcomes]`: over 1 where it has a partial correlation of at `least` with some cause, by a robust score test
    with Bonferroni's correction."""
    moved, taken = np.split(less_fit(np.column_stack([outcomes, causes]), given), [outcomes.shape[1]], axis=1)
    products, spreads = np.abs(gram(moved, taken)), np.outer(*(np.linalg.norm(each, axis=0) for each in (moved, taken)))
    scores = products * (products >= least * spreads) / np.sqrt(gram(moved**2, taken**2) + 1e-30)
    return scores.max(axis=1, initial=0) / -ndtri(level / 2 / max(scores.size, 1))


def less_fit(values: Floats, given: Floats) -> Floats:
    given = np.column_stack([np.ones(len(given)), given])
    left = values - given @ np.linalg.lstsq(gram(given), gram(given, values), rcond=1e-10)[0]
    return left * (np.abs(left) > 1e-9)
