"""Matching pursuit: a raw signal as the strengths of a few bursts (McClure and Carin, 1997)."""

import warnings
from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats
from kinrl.errors import InputError, import_extra

MAX_ATOMS = 32
_SHORTEST = 16
_TIMES, _KEPT = 12, 64


@dataclass(frozen=True, eq=False)
class Pursuit:
    dictionary: Floats
    """`[samples, bursts, 2]`: Gabor atoms in two phases, so that a burst's strength does not depend on its phase."""
    atoms: int
    """How many of them make up one signal."""

    @classmethod
    def fit(cls, signals: Floats, atoms: int) -> "Pursuit":
        """Of bursts on a grid of time and frequency, keep those where the training signals have most energy."""
        length = signals.shape[1]
        if length < _SHORTEST:
            raise InputError(f"Matching pursuit needs signals of {_SHORTEST} samples or more, not {length}.")
        clock, spacing = np.arange(length), max(length / _TIMES, 4.0)
        windows = np.exp(-((((clock - np.arange(spacing / 2, length, spacing)[:, None]) / spacing) * 1.5) ** 2))
        stride = round(length / spacing / 2)
        cycles = np.arange(stride // 2, length // 2, stride)
        energies = [(np.abs(np.fft.rfft(signals * window)[:, cycles]) ** 2).sum(axis=0) for window in windows]
        times, pitches = np.divmod(np.argsort(-np.ravel(energies), kind="stable")[:_KEPT], len(cycles))
        waves = windows[times].T * np.exp(2j * np.pi * np.outer(clock, cycles[pitches]) / length)
        dictionary = np.stack([waves.real, waves.imag], axis=2)
        return cls(dictionary / np.linalg.norm(dictionary, axis=0), min(atoms, length // 2, len(times)))

    @property
    def length(self) -> int:
        return len(self.dictionary)

    def __call__(self, signals: Floats) -> Floats:
        """`[signals, bursts]`."""
        pursue = import_extra("sklearn.linear_model", "aspects").orthogonal_mp
        sizes = np.linalg.norm(signals, axis=1, keepdims=True)
        with warnings.catch_warnings():
            # It warns where fewer atoms already explain the whole signal.
            warnings.simplefilter("ignore", RuntimeWarning)
            weights = pursue(
                self.dictionary.reshape(self.length, -1),
                (signals / np.where(sizes > 0, sizes, 1)).T,
                n_nonzero_coefs=self.atoms,
                precompute=True,
            )
        return sizes * np.linalg.norm(weights.T.reshape(len(signals), -1, 2), axis=2)
