"""From many noisy features to the few directions in which views really differ."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from kinrl.arrays import Floats, Ints, numbered
from kinrl.aspects.angles import neighbours, sector_of

_MOST_DIRECTIONS = 48
_LEAST_DIRECTIONS = 6
_PATCHES = 18
_FEW_FEATURES = 64


@dataclass(frozen=True, eq=False)
class Projection:
    centre: Floats
    """`[features]`."""
    axes: Floats
    """`[features, directions]`."""

    def __call__(self, features: Floats) -> Floats:
        return (features - self.centre) @ self.axes


def fit_projection(features: Floats, angles: Floats, objects: Ints) -> tuple[Projection, Floats]:
    """Principal directions of each object's means over patches of angle, and the training views' places on them.

    A view's own noise pulls the directions towards it. Its place comes back without that pull, as a new view's would.
    """
    centre = features.mean(axis=0)
    scales, noise = _scales(features - centre, angles, objects)
    standard = (features - centre) / scales
    if features.shape[1] <= _LEAST_DIRECTIONS:
        axes = np.linalg.eigh(standard.T @ standard)[1]
        return Projection(centre, axes / scales[:, None]), standard @ axes
    patches = numbered(objects, sector_of(angles, _PATCHES))
    averaging = csr_array((np.bincount(patches)[patches] ** -0.5, (patches, np.arange(len(patches)))))
    left, sizes, right = np.linalg.svd(averaging @ standard, full_matrices=False)
    # Noise alone gives singular values up to this edge (Marchenko and Pastur).
    edge = np.sqrt(noise.sum()) + np.sqrt(noise.mean() * len(left))
    kept = int(np.clip((sizes > edge).sum(), _LEAST_DIRECTIONS, _MOST_DIRECTIONS))
    kept = min(kept, max(1, int((sizes > 1e-9 * sizes[0]).sum())))
    axes, sizes = right[:kept].T, np.maximum(sizes[:kept], 1e-12)
    outside = noise.sum() * (1 - kept / features.shape[1])
    pull = averaging.T @ left[:, :kept] * np.minimum(outside / sizes, sizes)
    return Projection(centre, axes / scales[:, None]), standard @ axes - pull


def _scales(centred: Floats, angles: Floats, objects: Ints) -> tuple[Floats, Floats]:
    """`[features]`: a unit for each, and the variance in that unit between neighbouring views.

    Many features are taken to be pixels or samples in one unit, where scaling each alone would blow up the quiet ones.
    """
    first, second = neighbours(angles, objects)
    spread = centred.var(axis=0)
    noise = ((centred[first] - centred[second]) ** 2).mean(axis=0) / 2 if len(first) else spread / 2
    own = noise + 0.01 * spread
    if not own.any():
        return np.ones(len(own)), noise
    typical = np.median(own[own > 0])
    variances = np.where(own > 0, own, typical) if len(own) <= _FEW_FEATURES else np.maximum(own, 2 * typical)
    return np.sqrt(variances), noise / variances
