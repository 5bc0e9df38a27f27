"""What each object looks like from every angle, and how sure that is: a Gaussian process round the circle."""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.aspects.angles import rows_by, sector_of
from kinrl.aspects.views import TURN
from kinrl.caching import lazy

_REACHES = (6.0, 15.0, 35.0, 80.0)
"""Degrees over which a look may stay alike."""
_RATIOS = np.geomspace(0.01, 300, 19)
"""Of the variance between angles to the variance of noise."""
_OBJECTS_TO_TUNE_ON, _ENOUGH_REPEATS = 24, 20
_FREEDOM, _CAUTION, _MISS = 20.0, 1.25, 6.0
_LEVEL, _WHITE = 0.5, 0.02


@dataclass(frozen=True, eq=False)
class Appearance:
    means: Floats
    """`[objects, sectors, directions]`."""
    variances: Floats
    """`[objects, sectors, directions]`: noise, and doubt about the mean, which grows away from the views seen."""

    @property
    def sectors(self) -> int:
        return self.means.shape[1]

    @lazy
    def _quadratic(self) -> tuple[Floats, Floats, Floats]:
        means, precisions = (each.reshape(-1, self.means.shape[2]) for each in (self.means, 1 / self.variances))
        weights = np.hstack([precisions, -2 * means * precisions]).T
        return weights, (means**2 * precisions).sum(axis=1), np.log(precisions).sum(axis=1) / 2

    def log_likelihoods(self, places: Floats) -> Floats:
        """`[views, objects, sectors]`, by Student's t, so that a view unlike anything known says little."""
        weights, constants, normalisers = self._quadratic
        distances = np.maximum(np.hstack([places**2, places]) @ weights + constants, 0)
        logs = normalisers - (_FREEDOM + places.shape[1]) / 2 * np.log1p(distances / _FREEDOM)
        return logs.reshape(len(places), -1, self.sectors)


@dataclass(frozen=True, eq=False)
class Tally:
    """One object's views, gathered by sector."""

    sectors: Ints
    """`[seen]`."""
    counts: Ints
    """`[seen]`."""
    means: Floats
    """`[seen, directions]`."""
    scatter: Floats
    """`[directions]`: the sum of squares about those means."""

    @classmethod
    def of(cls, places: Floats, sectors: Ints) -> "Tally":
        seen, cells = np.unique(sectors, return_inverse=True)
        counts, sums = np.bincount(cells), np.zeros((len(seen), places.shape[1]))
        np.add.at(sums, cells, places)
        means = sums / counts[:, None]
        return cls(seen, counts, means, ((places - means[cells]) ** 2).sum(axis=0))

    def spectrum(self, kernel: Floats) -> tuple[Floats, Floats]:
        """Eigenvalues, and `[seen, modes]` that turn the means into independent draws with unit noise."""
        roots = np.sqrt(self.counts)
        values, vectors = np.linalg.eigh(kernel[np.ix_(self.sectors, self.sectors)] * np.outer(roots, roots))
        return values.clip(min=0), vectors * roots[:, None]


@dataclass(frozen=True, eq=False)
class Smoothness:
    kernel: Floats
    """`[sectors, sectors]`."""
    ratios: Floats
    """`[directions]`."""
    noise: Floats
    """`[directions]`: its variance."""
    evidence: float


def tallies_of(places: Floats, angles: Floats, objects: Ints, sectors: int) -> list[Tally]:
    return [Tally.of(places[rows], sector_of(angles[rows], sectors)) for rows in rows_by(objects)]


def fit_smoothness(tallies: list[Tally], sectors: int) -> Smoothness:
    """The reach, and each direction's signal and noise, that make the views likeliest."""
    some = tallies[:: -(-len(tallies) // _OBJECTS_TO_TUNE_ON)]
    least_noise = _least_noise(some)
    candidates = (_smoothness_at(_kernel(reach, sectors), some, least_noise) for reach in _REACHES)
    return max(candidates, key=lambda each: each.evidence)


def fit_appearance(tallies: list[Tally], smoothness: Smoothness) -> Appearance:
    means, variances, errors = map(np.array, zip(*(_posterior(tally, smoothness) for tally in tallies), strict=True))
    # Where objects differ no more than noise would make them, they are taken to be alike (James and Stein).
    # Otherwise a long stretch of such luck would add up to a confident mistake.
    differences, precisions = means - means.mean(axis=0), 1 / variances.mean(axis=0)
    luck = errors * (1 - 2 / len(means)) + errors.mean(axis=0) / len(means)
    explained = _CAUTION * (luck * precisions).sum(axis=2) / ((differences**2 * precisions).sum(axis=2) + 1e-30)
    # A trace is kept, so that with very few views the nearest still wins.
    return Appearance(means - differences * explained.clip(0, 0.97)[..., None], variances)


def _posterior(tally: Tally, smoothness: Smoothness) -> tuple[Floats, Floats, Floats]:
    """`[sectors, directions]`: the mean, the variance of a new view, and the variance that noise gave the mean."""
    kernel, ratios, noise = smoothness.kernel, smoothness.ratios, smoothness.noise
    values, modes = tally.spectrum(kernel)
    gains, reaching = ratios / (1 + values[:, None] * ratios), kernel[:, tally.sectors] @ modes
    means = reaching @ (gains * (modes.T @ tally.means))
    variances = noise * (1 + ratios * (kernel[0, 0] - reaching**2 @ gains).clip(min=0))
    # A smooth curve misses a sudden change by more than noise does.
    misses = (tally.means - means[tally.sectors]) ** 2 - _MISS * noise / tally.counts[:, None]
    variances[tally.sectors] += 2 * misses.clip(min=0)
    return means, variances, noise * (reaching**2 @ gains**2)


def _kernel(reach: float, sectors: int) -> Floats:
    """Matern's 3/2 kernel on the chord, plus a level of the object's own and a little that is each sector's own."""
    centres = np.arange(sectors) * TURN / sectors
    chords = 2 * np.abs(np.sin(np.radians(centres[:, None] - centres) / 2))
    scaled = np.sqrt(3) * chords / np.radians(reach)
    return (1 + scaled) * np.exp(-scaled) + _LEVEL + _WHITE * np.eye(sectors)


def _smoothness_at(kernel: Floats, tallies: list[Tally], least_noise: Floats) -> Smoothness:
    squares, volumes = np.full((len(_RATIOS), tallies[0].means.shape[1]), 1e-6), np.zeros((len(_RATIOS), 1))
    for tally in tallies:
        values, modes = tally.spectrum(kernel)
        stretches = 1 + _RATIOS[:, None] * values
        squares += (1 / stretches) @ (modes.T @ tally.means) ** 2 + tally.scatter
        volumes += np.log(stretches).sum(axis=1, keepdims=True)
    views = sum(tally.counts.sum() for tally in tallies)
    noise = np.maximum(squares / views, least_noise)
    evidence = -(squares / noise + views * np.log(noise) + volumes) / 2
    best, directions = evidence.argmax(axis=0), np.arange(squares.shape[1])
    return Smoothness(kernel, _RATIOS[best], noise[best, directions], float(evidence.max(axis=0).sum()))


def _least_noise(tallies: list[Tally]) -> Floats:
    """`[directions]`. Unless views repeat, a curve through every one fits as well as noise does, so rule that out."""
    if sum(tally.counts.sum() - len(tally.counts) for tally in tallies) >= _ENOUGH_REPEATS:
        return np.zeros(tallies[0].means.shape[1])
    changes = np.vstack([tally.means - np.roll(tally.means, 1, axis=0) for tally in tallies])
    # The median of a squared difference of two draws is 0.91 of their variance, and ignores the few sudden changes.
    return 0.8 * np.median(changes**2, axis=0)
