"""Generated echoes of four targets in two families, and of clutter."""

import numpy as np

from kinrl.arrays import Floats
from kinrl.aspects.views import TURN, Views
from kinrl.errors import InputError

CLUTTER = "clutter"
_FAMILIES = {"cylinder-1": 0, "cylinder-2": 0, "irregular-1": 1, "irregular-2": 1, CLUTTER: 2}
_HIGHLIGHTS, _SAMPLES, _BINS = 10, 128, 32
_SHAPE_SEED = 2009
_KINSHIP = 0.02
"""How far a family's members differ, as a share of each property's range."""


def scattering(*, noise: float = 0.0, raw: bool = False, step: float = 5, seed: int = 0) -> Views:
    """Five objects, each a class, seen every `step` degrees. `seed` draws the noise; the objects never change.

    A view is the magnitude of the echo in 32 bands of frequency or, if `raw`, its 128 samples. Either has a
    root mean square of 1 before Gaussian noise of deviation `noise` is added.
    """
    if not (noise >= 0 and 0.1 <= step <= TURN / 2):
        raise InputError(f"noise must be 0 or more and step from 0.1 to 180 degrees, not {noise} and {step}.")
    shapes, angles = np.random.default_rng(_SHAPE_SEED), np.arange(0, TURN, step)
    families = shapes.random((3, 5, _HIGHLIGHTS))
    kin = [families[family] + shapes.normal(0, _KINSHIP, families[0].shape) for family in _FAMILIES.values()]
    echoes = np.array([_echoes(highlights, np.radians(angles)) for highlights in kin])
    clean = echoes if raw else np.abs(np.fft.rfft(echoes)[..., 1:]).reshape(*echoes.shape[:2], _BINS, -1).mean(axis=3)
    clean /= np.sqrt((clean**2).mean(axis=(1, 2), keepdims=True))
    features = np.random.default_rng(seed).normal(np.vstack(list(clean)), noise)
    names = np.repeat(list(_FAMILIES), len(angles))
    return Views.of(features, names, np.tile(angles, len(_FAMILIES)), names)


def _echoes(highlights: Floats, angles: Floats) -> Floats:
    """`[angles, samples]`. Each highlight rings at its own pitch, is loudest head on, and is delayed by its range."""
    facing, beam, radius, pitch, strength = highlights[:, :, None, None]
    bearing = angles[:, None] - 2 * np.pi * (np.arange(_HIGHLIGHTS)[:, None, None] + facing) / _HIGHLIGHTS
    gain = (0.5 + strength) * np.exp((np.cos(bearing) - 1) * (2 + 6 * beam))
    since = np.arange(_SAMPLES) - _SAMPLES * (0.7 - 0.55 * radius * np.cos(bearing).clip(min=0))
    return (gain * np.exp(-((since / 7) ** 2)) * np.cos(2 * np.pi * (0.05 + 0.4 * pitch) * since)).sum(axis=0)
