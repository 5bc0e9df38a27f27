"""The one place that makes intervals, from each unit's score under one estimator or several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, stdtrit

from kinrl.arrays import Bools, Floats, Ints, means_by, numbered, sums_by
from kinrl.intervals import LEAST_CLUSTERS, Interval

TAIL = 0.025
LEARNT_TAIL = TAIL / 2
"""For the gain of a learnt policy, which follows noise that all folds share whichever way it points (Bonferroni)."""
_TIGHTEST_AT = 1000
"""The number of clusters at which a confidence sequence is narrowest."""


@dataclass(frozen=True, eq=False)
class Scores:
    """An estimate is the sum of its totals over the sum of its sizes. Each has an entry for every unit in question."""

    totals: Floats
    sizes: Floats
    weights: Floats
    """How much each unit's rewards count, against a plain mean's 1."""

    @property
    def estimate(self) -> float:
        return float(self.totals.sum() / (self.sizes.sum() or 1))

    @property
    def influences(self) -> Floats:
        return (self.totals - self.estimate * self.sizes) / (self.sizes.sum() or 1)

    def moved_to(self, estimate: float) -> "Scores":
        return Scores(self.totals + (estimate - self.estimate) * self.sizes, self.sizes, self.weights)

    def controlled(self, noise: "Scores", rival: "Scores", clusters: Ints) -> "Scores":
        """Less the regression of its lead over a rival on an estimate of zero: a control variate."""
        own, other = (sums_by(clusters, each.influences) for each in (self - rival, noise))
        scale = np.abs(other).max() or 1
        slope = float(np.clip((own / scale) @ (other / scale) / ((other / scale) @ (other / scale) or 1), 0, 1))
        totals = self.totals - slope * (noise.estimate * self.sizes + noise.influences * self.sizes.sum())
        return Scores(totals, self.sizes, self.weights)

    def within(self, chosen: Bools) -> "Scores":
        if chosen.all():
            return self
        return Scores(self.totals * chosen, self.sizes * chosen, self.weights * chosen)

    def of(self, units: Ints) -> "Scores":
        """With entries for these units alone."""
        return Scores(self.totals[units], self.sizes[units], self.weights[units])

    def __add__(self, other: "Scores") -> "Scores":
        """The scores of more units."""
        return Scores(self.totals + other.totals, self.sizes + other.sizes, self.weights + other.weights)

    def __sub__(self, other: "Scores") -> "Scores":
        """The paired difference."""
        sizes = np.maximum(self.sizes, other.sizes)
        totals = (self.estimate - other.estimate) * sizes + (self.influences - other.influences) * sizes.sum()
        return Scores(totals, sizes, self.weights - other.weights)


@dataclass(frozen=True, eq=False)
class Clusters:
    """What is independent in a log, within strata whose differences are not sampling error."""

    clusters: Ints
    """`[units]`."""
    strata: Ints
    """One for each cluster."""

    @classmethod
    def within(cls, clusters: Ints, tasks: Ints) -> "Clusters":
        """For the tasks in the log. Those with one cluster cannot show their own noise, and share a stratum."""
        clusters = numbered(clusters)
        strata = np.zeros(clusters.max() + 1, int)
        strata[clusters] = tasks
        strata *= bool((strata[clusters] == tasks).all())  # A cluster may span tasks.
        lone = np.bincount(strata)[strata] == 1
        return cls(clusters, numbered(np.where(lone, strata[~lone][0] if lone.sum() == 1 < len(lone) else -1, strata)))

    @classmethod
    def of_tasks(cls, tasks: Ints) -> "Clusters":
        """For other tasks like these."""
        return cls(numbered(tasks), np.zeros(len(np.unique(tasks)), int))

    def __len__(self) -> int:
        return len(self.strata)

    def error(self, influences: Floats) -> tuple[float, float]:
        """The cluster-robust standard error, and its degrees of freedom."""
        totals, counts = sums_by(self.clusters, influences), np.bincount(self.strata)
        scale = np.abs(totals).max() or 1  # Squares of huge weighted rewards would overflow.
        squares = ((totals - means_by(self.strata, totals)[self.strata]) / scale) ** 2
        squares *= (counts / np.maximum(counts - 1, 1))[self.strata]
        # Where a few clusters carry the variance, it is itself poorly known.
        shares = squares / (squares.sum() or 1)
        freedom = min(len(totals) - len(counts), 2 / max(float(shares @ shares), 1e-12))
        return float(scale * np.sqrt(squares.sum())), max(freedom, 1)


@dataclass(frozen=True, eq=False)
class Inference:
    clusters: Clusters
    units: Ints
    """Those that the clusters are of."""
    skew: float
    """The outcomes' third central moment over their second: how fast their variance grows with their mean."""
    tail: float = TAIL
    anytime: bool = False
    least: int = LEAST_CLUSTERS

    def at(self, tail: float) -> "Inference":
        return replace(self, tail=tail)

    def error(self, scores: Sequence[Scores]) -> float:
        return float(np.hypot(self._sampling(scores)[0], disagreement(scores)))

    def interval(self, scores: Sequence[Scores], *, instability: Scores | None = None) -> Interval:
        """About the estimators' mean, with their disagreement added to its variance (Buckland and others, 1997).

        `instability` is the score of the delivered policy less that of the folds' policies. Its variance stands in for
        the covariance between folds, each of which learnt from the others' rows. Its estimate raises the upper limit.
        """
        estimate = float(np.mean([each.estimate for each in scores]))
        if len(self.clusters) < self.least:
            return Interval(estimate)
        error, freedom = self._sampling(scores)
        margin, optimism = stdtrit(freedom, 1 - self._tail) * error, 0.0
        if instability is not None:
            # Folds either share their noise, which the tail allows for, or part ways.
            apart = np.hypot(error, min(error, self._sampling([instability])[0]))
            margin, optimism = max(margin, stdtrit(freedom, 1 - TAIL) * apart), instability.estimate
        margin = np.hypot(margin, stdtrit(1e6, 1 - TAIL) * disagreement(scores))
        # A score interval, as Wilson's is for a rate: were the mean further into the tail, so would the variance be.
        weights = np.mean([each.weights for each in scores], axis=0)[self.units]
        weights, sizes = weights.clip(-1e6, 1e6), np.count_nonzero(scores[0].sizes[self.units])
        lean = (
            stdtrit(1e6, 1 - self._tail) ** 2
            * self.skew
            * (weights**3).sum()
            / (weights @ weights or 1)
            / max(sizes, 1)
            / 2
        )
        below, above = (max(side, 0) + np.hypot(max(side, 0), margin) for side in (-lean, lean))
        return Interval(estimate, float(estimate - below), float(estimate + above + optimism))

    def _sampling(self, scores: Sequence[Scores]) -> tuple[float, float]:
        """The estimators' mean error, as if theirs went together. None sees all that the others extrapolate."""
        errors, freedoms = np.array([self.clusters.error(each.influences[self.units]) for each in scores]).T
        return float(errors.mean()), float(freedoms.mean())

    @property
    def _tail(self) -> float:
        return anytime_tail(self.tail, len(self.clusters)) if self.anytime else self.tail


def reconciled(first: Interval, second: Interval) -> Interval:
    """One interval from estimators of two kinds, which share their data.

    It is as wide as the narrower, about their precision-weighted mean. It then reaches out to whichever is over one of
    its own standard errors away, since the surer of the two may be the one that is biased.
    """
    if first.low is None or second.low is None or not (first.margin and second.margin):
        return first
    share = 1 / (1 + (first.margin / second.margin) ** 2)
    moved = min(first, second, key=lambda each: each.margin).moved_to(
        share * first.estimate + (1 - share) * second.estimate
    )
    gaps = [(each.estimate - moved.estimate, each.margin / 1.96) for each in (first, second)]
    return moved.extended(max(0, *(-gap - error for gap, error in gaps)), max(0, *(gap - error for gap, error in gaps)))


def between_folds(estimates: Sequence[float]) -> float:
    """The standard error of their mean."""
    return float(np.std(estimates, ddof=1) / len(estimates) ** 0.5) if len(estimates) > 1 else 0.0


def anytime_errors(alpha: Floats | float, count: Floats | float) -> Floats:
    """How many standard errors wide the asymptotic confidence sequence of Waudby-Smith and others (2024) is."""
    mass = np.asarray(count) * (-2 * np.log(alpha) + np.log(1 - 2 * np.log(alpha))) / _TIGHTEST_AT
    return np.sqrt((mass + 1) / mass * np.log((mass + 1) / np.square(alpha)))


def anytime_tail(tail: float, count: int) -> float:
    """The tail of a fixed interval that is as wide."""
    return float(ndtr(-min(float(anytime_errors(2 * tail, count)), 8)))


def disagreement(scores: Sequence[Scores]) -> float:
    estimates = np.array([each.estimate for each in scores])
    scale = np.abs(estimates).max() or 1
    return float(scale * (estimates / scale).std())


def skew_of(rewards: Floats, *, rare: bool = True) -> float:
    """With no reward but 0, it is that of a `rare` event."""
    centred = rewards - rewards.mean()
    if not (scale := np.abs(centred).max()):
        return float(rare and not rewards.any())
    centred /= scale
    return float(scale * (centred**3).sum() / (centred @ centred))
