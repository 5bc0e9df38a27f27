"""Sunmola and Wyatt's two ways to revise the working prior: naive transfer and probability perturbation.

Each revision starts again from the working prior and the experience. Revising the last revision would
count the class model once for every step.
"""

import numpy as np
from scipy.special import expit, logit

from kinrl.arrays import Floats, normalized
from kinrl.transfer.belief import Draws
from kinrl.transfer.constrained import ConstrainedDirichlet, Snapshot, array_like, draw_dirichlet
from kinrl.transfer.ensemble import ModelDraws
from kinrl.transfer.planning import Planner

DELTAS = (1.0, 0.75, 0.5, 0.25, 0.0)
"""The perturbations tried. The first leaves the posterior as it is, and gives the initial realisations."""
_MATCHED = 0.05
_MOST_ROUNDS = 20
_COUNT_RANGE = (1e-3, 1e9)


def matched_counts(models: Floats) -> Floats:
    """The Dirichlet with the models' mean and, row by row, their total variance (eqs. 7 and 8)."""
    mean = models.mean(axis=0)
    variance = models.var(axis=0, ddof=1).sum(axis=-1, keepdims=True)
    total = (mean * (1 - mean)).sum(axis=-1, keepdims=True) / (variance + 1e-300) - 1
    return (mean * total).clip(*_COUNT_RANGE)


def tau_model(prior: Floats, given_data: Floats, given_indirect: Floats, tau: float) -> Floats:
    """Eq. 14, on each transition's mean probability, with the rows renormalised."""
    a, b, c = (-logit(mean.clip(1e-12, 1 - 1e-12)) for mean in (prior, given_data, given_indirect))
    return normalized(expit(-(b + tau * (c - a))))


class RevisedPrior:
    """A working prior that an algorithm revises while the window is open, and that only counts after."""

    def __init__(self, prior: Floats, samplers: list[ConstrainedDirichlet], draws: int) -> None:
        self._prior, self._samplers, self._draws = prior, samplers, draws
        self._revised, self._counted = prior, np.zeros_like(prior)

    def _realisations(self, counts: Floats, planner: Planner, rng: np.random.Generator) -> Floats:
        raise NotImplementedError

    def revise(self, experience: Floats, planner: Planner, rng: np.random.Generator) -> None:
        self._revised = matched_counts(self._realisations(self._prior + experience, planner, rng))
        self._counted = experience.copy()

    def draws(self, experience: Floats, planner: Planner, rng: np.random.Generator) -> Draws:
        counts = self._revised + (experience - self._counted)
        return Draws.even(planner.values(draw_dirichlet(counts, self._draws, rng)))

    def snapshot(self) -> Snapshot:
        return {
            "revised": self._revised.tolist(),
            "counted": self._counted.tolist(),
            "samplers": [sampler.snapshot() for sampler in self._samplers],
        }

    def restore(self, snapshot: Snapshot, planner: Planner) -> None:
        self._revised = array_like(self._prior, snapshot["revised"])
        self._counted = array_like(self._prior, snapshot["counted"])
        saved = zip(self._samplers, snapshot["samplers"], strict=True)
        self._samplers = [sampler.restored(each) for sampler, each in saved]


class NaiveTransfer(RevisedPrior):
    """Algorithm 1. So that it ends, the nearest misses make up the number after a fixed count of rounds."""

    def __init__(self, prior: Floats, start: ConstrainedDirichlet, draws: int) -> None:
        super().__init__(prior, [start], draws)

    def _realisations(self, counts: Floats, planner: Planner, rng: np.random.Generator) -> Floats:
        sampler = self._samplers[0] = self._samplers[0].toward(counts, rng)
        models: Floats = np.empty((0, *counts.shape))
        misses: Floats = np.empty(0)
        for _ in range(_MOST_ROUNDS):
            drawn = ModelDraws.of(sampler.draw(self._draws, rng), planner)
            misses = np.concatenate([misses, drawn.gaps @ planner.importance])
            best = np.argsort(misses, kind="stable")[: self._draws]
            models, misses = np.concatenate([models, drawn.models])[best], misses[best]
            if not misses.any():
                break
        return models


class Perturbation(RevisedPrior):
    """Algorithm 2. The mismatch is the weighted share of realisations that break an indirect expression."""

    def __init__(self, prior: Floats, start: ConstrainedDirichlet, draws: int, tau: float) -> None:
        # With a sampler for each delta, a step changes one row of each, and so costs little.
        super().__init__(prior, [start] * len(DELTAS), draws)
        self._tau = tau

    def _realisations(self, counts: Floats, planner: Planner, rng: np.random.Generator) -> Floats:
        before, after = normalized(self._prior), normalized(counts)
        least = np.inf
        for index, delta in enumerate(DELTAS):
            mean = tau_model(before, after, (1 - delta) * after + delta * before, self._tau)
            perturbed = (mean * counts.sum(axis=-1, keepdims=True)).clip(*_COUNT_RANGE)
            self._samplers[index] = self._samplers[index].toward(perturbed, rng)
            drawn = ModelDraws.of(self._samplers[index].draw(self._draws, rng), planner)
            mismatch = float((drawn.gaps > 0).mean(axis=0) @ planner.importance)
            if mismatch < least:
                least, best = mismatch, drawn.models
            if least <= _MATCHED:
                break
        return best
