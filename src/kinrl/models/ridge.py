"""The one ridge regression: weights that all actions share, and each action's own departure from them.

Penalties are set for each block of terms by maximising the evidence (MacKay, 1992), which switches useless blocks off.
Everything is a function of sums, so that fitted Q factorises once and then only solves.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from kinrl.arrays import Floats, Ints

_FREE, _OFF = 1e-6, 1e3
"""Penalties, for each row: one that only keeps the system regular, and one that leaves a block nothing."""
_LEAST_NOISE = 1e-4
_FADING = 0.4


class Ridge:
    """The first term is the constant, and is block 0. Its shared weight is not penalised."""

    def __init__(self, grams: Sequence[Floats], blocks: Ints, penalties: Floats | None = None) -> None:
        """`grams` has one for each action, and `penalties` is `[2, blocks]`: on shared weights, and on departures."""
        self.grams, self.blocks = np.array(grams), blocks
        self.rows = max(float(self.grams[:, 0, 0].sum()), 1.0)
        self.penalize(np.repeat([[10.0], [100.0]], blocks.max() + 1, axis=1) if penalties is None else penalties)

    def solve(self, moments: Floats) -> Floats:
        """`[actions, terms, ...]` of weights, from each action's `design.T @ targets` in the same shape."""
        shared, own = self._parts(moments.reshape(*moments.shape[:2], -1))
        weights = np.zeros((*moments.shape[:2], shared.shape[1]))
        weights[:, self._on] = shared + own
        return weights.reshape(moments.shape)

    def tune(self, moments: Floats, squares: float, sweeps: int = 5) -> None:
        """`squares` is the sum of the targets' squares."""
        variance = squares / self.rows - (moments[:, 0].sum() / self.rows) ** 2
        for _ in range(sweeps if variance > 1e-12 * squares / self.rows else 0):
            shared, own = (part[..., 0] for part in self._parts(moments[..., None]))
            on, blocks, weights = self._on, self.blocks[self._on], shared + own
            uncertain = np.einsum("aii->ai", self._inverses) + ((self._pulls @ self._shared) * self._pulls).sum(axis=2)
            # How far the data rather than the prior settles each weight.
            settled = 1 - self._by_term[0] * np.diag(self._shared), (1 - self._by_term[1] * uncertain).sum(axis=0)
            fitted = np.einsum("ai,aij,aj->", weights, self._grams, weights)
            residual = squares - 2 * (weights * moments[:, on]).sum() + fitted
            noise = max(residual / max(self.rows - np.sum(settled), 1), _LEAST_NOISE * variance)
            size = self.penalties.shape[1]
            freedom = np.array([np.bincount(blocks, each, size) for each in settled]).clip(min=0)
            power = np.array([np.bincount(blocks, each, size) for each in (shared**2, (own**2).sum(axis=0))])
            penalties = noise * (freedom + 1e-9) / (power + 1e-30)
            sizes = np.einsum("aii->ai", self._grams)
            explained = [np.bincount(blocks, (sizes * each**2).sum(axis=0), size) for each in (shared, own)]
            # The iteration crawls towards an infinite penalty, so a block that is well on its way is sent there.
            # Near copies of a useful term share its freedom, and would all go at once but for what they explain.
            fading = (penalties > self.penalties) & (freedom < _FADING) & (np.array(explained) < _FADING * noise)
            self.penalize(np.where(fading, np.inf, penalties))

    def penalize(self, penalties: Floats) -> None:
        self.penalties = penalties.clip(_FREE * self.rows, _OFF * self.rows)
        self.penalties[0, 0] = _FREE
        # A penalty well past a term's own sum of squares leaves it next to nothing, so it need not be carried.
        self._on = on = np.flatnonzero(
            self.penalties.min(axis=0)[self.blocks] < _OFF * self.rows / 100 + (self.blocks == 0)
        )
        self._grams, self._by_term = self.grams.take(on, axis=1).take(on, axis=2), self.penalties[:, self.blocks[on]]
        shared, own = self._by_term
        self._inverses = np.array([_inverse(each + np.diag(own)) for each in self._grams])
        self._pulls = np.eye(len(on)) - self._inverses * own
        self._shared = _inverse(np.diag(shared) + own[:, None] * self._pulls.sum(axis=0))

    def _parts(self, moments: Floats) -> tuple[Floats, Floats]:
        alone = self._inverses @ moments[:, self._on]
        shared = self._shared @ (self._by_term[1][:, None] * alone.sum(axis=0))
        return shared, alone - self._pulls @ shared


def _inverse(matrix: Floats) -> Floats:
    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    if failed:  # Rounding has left it short of positive definite.
        return np.linalg.pinv(matrix, hermitian=True)
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    whole = lower + lower.T
    np.fill_diagonal(whole, lower.diagonal())
    return whole
