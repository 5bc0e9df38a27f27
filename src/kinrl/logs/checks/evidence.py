"""How much evidence it takes to conclude something about a log from its rows alone."""

import numpy as np

from kinrl.arrays import Floats

LOG_EVIDENCE = 14.0
"""A log likelihood ratio that chance reaches with a probability of about one in a million (Markov's inequality)."""


def dependence(counts: Floats) -> float:
    """Pearson's statistic for `[strata, rows, columns]`, in standard deviations above independence."""
    by_row, by_column = counts.sum(axis=2, keepdims=True), counts.sum(axis=1, keepdims=True)
    expected = by_row * by_column / np.maximum(by_row.sum(axis=1, keepdims=True), 1)
    statistic = (np.square(counts - expected)[expected > 0] / expected[expected > 0]).sum()
    freedom = (((by_row > 0).sum(axis=(1, 2)) - 1).clip(0) * ((by_column > 0).sum(axis=(1, 2)) - 1).clip(0)).sum()
    return float((statistic - freedom) / np.sqrt(2 * max(freedom, 1)))


def binomial_evidence(hits: int, trials: int, chance: float) -> float:
    """Minus the log of Chernoff's bound on so many hits or more."""
    share = hits / max(trials, 1)
    if share <= chance:
        return 0.0
    misses = (trials - hits) * np.log((1 - share) / (1 - chance)) if hits < trials else 0
    return float(hits * np.log(share / chance) + misses)
