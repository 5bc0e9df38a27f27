"""Sharing by degree: a Dirichlet-process mixture of groups, and each task's normal departure from its group.

The mixture is fitted by variational Bayes with a truncated stick-breaking prior (Blei and Jordan, 2006), and the
covariance by EM (Laird and Ware, 1982). The bound on the evidence decides how many groups there are.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaln, digamma, softmax, xlogy

from kinrl.arrays import Floats, one_hot
from kinrl.policies.random_effects import Population

MAX_GROUPS = 12
_MOST_TASKS = 2000
_SWEEPS, _TOLERANCE = 80, 0.02
_POSITIVE = 1.0
"""The log Bayes factor that more groups must earn: positive evidence, on the scale of Kass and Raftery (1995)."""
_LEAST_VARIANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Regressions:
    """Sums over each task's rows. The first `effects` terms are those of actions; the rest are its baseline."""

    grams: Floats
    moments: Floats
    squares: Floats
    rows: Floats
    effects: int

    def __add__(self, other: "Regressions") -> "Regressions":
        return Regressions(
            self.grams + other.grams,
            self.moments + other.moments,
            self.squares + other.squares,
            self.rows + other.rows,
            self.effects,
        )

    def of(self, tasks: np.ndarray) -> "Regressions":
        return Regressions(self.grams[tasks], self.moments[tasks], self.squares[tasks], self.rows[tasks], self.effects)


def fit_population(data: Regressions, rng: np.random.Generator) -> Population:
    data = data.of(rng.permutation(np.flatnonzero(data.rows))[:_MOST_TASKS])
    noise, tasks = max(float(data.squares.sum() / data.rows.sum()), _LEAST_VARIANCE), len(data.rows)
    start = Population(
        np.zeros(1), np.zeros((1, data.moments.shape[1])), noise / 4 * np.eye(data.moments.shape[1]), noise
    )
    spread = np.diag(start.covariance)
    single, bound = _fitted(data, start, np.ones((tasks, 1)), spread)
    own = single.posterior(data.grams, data.moments)[1][:, 0]
    spread = np.diag(single.covariance) + single.means[0] ** 2
    best, bound = _fitted(data, single, np.ones((tasks, 1)), spread)
    tight = np.where(np.arange(len(spread)) < data.effects, 0.5, 1)
    narrower, failures = replace(single, covariance=single.covariance * np.outer(tight, tight)), 0
    for groups in range(2, min(MAX_GROUPS, tasks) + 1):
        found, evidence = _fitted(data, narrower, _clustered(own[:, : data.effects], groups, rng), spread)
        if evidence > bound + _POSITIVE:
            best, bound, failures = found, evidence, 0
        elif (failures := failures + 1) == 2:
            break
    return best


def _fitted(data: Regressions, start: Population, membership: Floats, spread: Floats) -> tuple[Population, float]:
    """`spread` is the prior variance of a group's mean in each term."""
    (tasks, terms), groups = data.moments.shape, membership.shape[1]
    covariance, noise, bound = start.covariance, start.noise, -np.inf
    prior = np.diag(1 / spread)
    for _ in range(_SWEEPS):
        grams, moments = data.grams / noise, data.moments / noise
        inverse = np.linalg.inv(covariance)
        posteriors = np.linalg.inv(inverse + grams)
        # With the task's own departure integrated out, its likelihood is normal in its group's mean.
        keeps = posteriors @ inverse
        precisions, linear = grams @ keeps, np.einsum("tij,ti->tj", keeps, moments)
        doubts = np.linalg.inv(prior + np.tensordot(membership.T, precisions, 1))
        means = np.einsum("gij,gj->gi", doubts, membership.T @ linear)
        seconds = doubts + means[:, :, None] * means[:, None]
        fits = linear @ means.T - precisions.reshape(tasks, -1) @ seconds.reshape(groups, -1).T / 2
        log_shares, sticks = _sticks(membership.sum(axis=0))
        membership = softmax(fits + log_shares, axis=1)

        own = np.einsum("tij,tj->ti", posteriors, moments)
        constant = (own * moments).sum() - data.squares.sum() / noise - data.rows.sum() * np.log(noise)
        constant += np.linalg.slogdet(keeps)[1].sum()
        divergence = (prior * seconds).sum() - groups * terms - np.linalg.slogdet(doubts @ prior)[1].sum()
        earlier, bound = bound, (membership * fits).sum() - xlogy(membership, membership).sum() + sticks
        bound += (constant - divergence) / 2
        if abs(bound - earlier) < _TOLERANCE:
            break

        centres = own[:, None] + np.einsum("tij,gj->tgi", keeps, means)
        gaps = centres - means
        scatter = np.einsum("tg,tgi,tgj->ij", membership, gaps, gaps) / tasks
        shrinking = np.eye(terms) - keeps
        scatter += (shrinking @ np.tensordot(membership, doubts, 1) @ shrinking.transpose(0, 2, 1)).mean(axis=0)
        covariance = _regularized(_accelerated(covariance, scatter, posteriors.mean(axis=0)), tasks, noise)
        explained = np.einsum("tg,tgi,tgi->", membership, centres, 2 * data.moments[:, None] - centres @ data.grams)
        noise = (data.squares.sum() - explained + (data.grams * posteriors).sum()) / data.rows.sum()
        noise = max(noise, 1e-4 * start.noise, _LEAST_VARIANCE)
    sizes = membership.sum(axis=0)
    kept = np.flatnonzero(sizes >= sizes.max().clip(max=0.5))
    return Population(np.log(sizes[kept] / sizes[kept].sum()), means[kept], covariance, float(noise)), float(bound)


def _accelerated(covariance: Floats, scatter: Floats, doubt: Floats) -> Floats:
    """EM's step, with the variances moved on to MacKay's fixed point, since EM crawls towards a small one."""
    following = scatter + doubt
    settled = np.maximum(1 - np.diag(doubt) / np.diag(covariance), 1e-9)
    factors = np.sqrt((np.diag(scatter) / settled / np.diag(following)).clip(0.5, 2))
    return following * np.outer(factors, factors)


def _regularized(covariance: Floats, tasks: int, noise: float) -> Floats:
    """Correlations from few tasks are shrunk, as if as many more tasks as there are terms had shown none."""
    terms = len(covariance)
    kept = np.where(np.eye(terms), 1, tasks / (tasks + terms))
    return (covariance + covariance.T) / 2 * kept + 1e-6 * noise * np.eye(terms)


def _sticks(sizes: Floats) -> tuple[Floats, float]:
    """Each group's expected log share, and the log probability of these sizes, at a concentration of 1."""
    order = np.argsort(-sizes)
    own, rest = 1 + sizes[order], 1 + sizes.sum() - sizes[order].cumsum()
    taken, left = digamma(own) - digamma(own + rest), digamma(rest) - digamma(own + rest)
    return (taken + left.cumsum() - left)[np.argsort(order)], float(betaln(own, rest).sum())


def _clustered(points: Floats, groups: int, rng: np.random.Generator) -> Floats:
    """`[tasks, groups]` by k-means, seeded with the furthest of a few draws each time."""
    centres = points[rng.integers(len(points), size=1)]
    for _ in range(groups - 1):
        distances = ((points[:, None] - centres) ** 2).sum(axis=2).min(axis=1) + 1e-30
        drawn = rng.choice(len(points), 3, p=distances / distances.sum())
        centres = np.vstack([centres, points[drawn[distances[drawn].argmax()]]])
    for _ in range(10):
        membership = one_hot(((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1), groups).astype(float)
        centres = (membership.T @ points + 1e-9 * centres) / (membership.sum(axis=0)[:, None] + 1e-9)
    return membership
