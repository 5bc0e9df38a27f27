"""Cumulative importance weights, and the sums that are weighted by them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats, sums_by
from kinrl.caching import lazy
from kinrl.logs.episodes import Episodes

_LEAST_EFFECTIVE, _LEAST_MASS = 30, 0.9
_MOST_LOG_WEIGHT = 100.0


@dataclass(frozen=True, eq=False)
class Weighted:
    """A policy's cumulative importance weights on some episodes."""

    episodes: Episodes
    ratios: Floats
    """`[rows]`: the policy's probability of the logged action over the logger's."""
    discounts: Floats
    """`[steps]`: zero from the horizon on."""

    @lazy
    def weights(self) -> Floats:
        return self.episodes.mapped(lambda part, rows: _products(part, self.ratios[rows]))

    @lazy
    def final_weights(self) -> Floats:
        """`[episodes]`: at each one's last step within the horizon."""
        episodes = self.episodes
        return self.weights[episodes.firsts + np.minimum(episodes.lengths, np.count_nonzero(self.discounts)) - 1]

    def importance(self) -> Floats:
        """`[episodes]`: per-decision and unnormalised, as in eq. 11 of Li, Liao and Carin."""
        return _summed(self.episodes, lambda part, rows: self.weights[rows] * part.rewards, self.discounts)

    def doubly_robust(self, taken: Floats, expected: Floats) -> Floats:
        """`[episodes]`, after Jiang and Li (2016), from a model's Q of the logged action and under the policy."""

        def terms(part: Episodes, rows: slice) -> Floats:
            weights = self.weights[rows]
            return weights * (part.rewards - taken[rows]) + part.lagged(weights, 1) * expected[rows]

        return _summed(self.episodes, terms, self.discounts)

    def self_normalized(self) -> tuple[float, Floats]:
        """The estimate and each episode's influence on it. A finished episode keeps its weight, and earns nothing."""
        episodes, lasts = self.episodes, self.weights[self.episodes.lasts]
        totals = np.bincount(episodes.lengths, lasts).cumsum()[:-1]
        earned = np.zeros(len(totals))
        for part, rows in episodes.stretches():
            totals += sums_by(part.steps, self.weights[rows], len(totals))
            earned += sums_by(part.steps, self.weights[rows] * part.rewards, len(totals))
        totals[totals == 0] = np.inf
        # These episodes may lack the log's longest.
        means, discounts = earned / totals, self.discounts[: len(totals)]
        afterwards = np.append((discounts * means / totals)[::-1].cumsum()[::-1], 0)

        def surprises(part: Episodes, rows: slice) -> Floats:
            return self.weights[rows] / totals[part.steps] * (part.rewards - means[part.steps])

        during = _summed(episodes, surprises, self.discounts)
        return float(discounts @ means), during - lasts * afterwards[episodes.lengths]


def discounts_for(episodes: Episodes, discount: float, horizon: int) -> Floats:
    steps = np.arange(episodes.longest)
    return discount**steps * (steps < horizon)


def discounted(episodes: Episodes, by_row: Floats, discounts: Floats) -> Floats:
    return _summed(episodes, lambda _, rows: by_row[rows], discounts)


def recorded_share(episodes: Episodes) -> Floats:
    """`[steps]`: the chance that the record, if the world lets it, goes on to each step (Kaplan and Meier).

    A value counts only the steps that the log would have held, so a model's must be thinned by this.
    """
    lengths = episodes.lengths
    stops = np.bincount(lengths[~episodes.ended], minlength=lengths.max() + 1)
    at_risk = stops + len(lengths) - np.bincount(lengths).cumsum()
    return np.cumprod(1 - stops / np.maximum(at_risk, 1))[:-1]


def _summed(episodes: Episodes, terms: Callable[[Episodes, slice], Floats], discounts: Floats) -> Floats:
    """`[episodes]`: the discounted sum of each row's term, made a stretch at a time."""
    sums = (part.per_episode(terms(part, rows) * discounts[part.steps]) for part, rows in episodes.stretches())
    return np.concatenate([*sums])


def _products(episodes: Episodes, ratios: Floats) -> Floats:
    impossible = ratios == 0
    logs = episodes.running(np.log(np.where(impossible, 1, ratios), dtype=float))
    return np.exp(logs.clip(-_MOST_LOG_WEIGHT, _MOST_LOG_WEIGHT)) * (episodes.running(impossible.astype(float)) == 0)


def effective_sample_size(weights: Floats) -> float:
    weights = weights / (weights.max() or 1)
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def are_degenerate(weights: Floats) -> bool:
    """Whether too few episodes count for an interval, or the weights do not average about 1, as they must."""
    enough = effective_sample_size(weights) >= min(_LEAST_EFFECTIVE, 0.9 * len(weights))
    return not (enough and 0.5 <= weights.mean() <= 2)


def lack_mass(weights: Floats) -> bool:
    """Whether they clearly average under 1. The rest then lies on runs that no logged episode made, where a doubly
    robust estimate is the critic's word alone, and its standard error does not show that."""
    return bool(weights.mean() + 2 * weights.std() / np.sqrt(len(weights)) < _LEAST_MASS)
