"""The part of a reward that was foreseeable before the action, from the observations and the controls."""

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.sparse.linalg import lsqr

from kinrl.arrays import Bools, Floats, Ints
from kinrl.logs.covariates import Covariate
from kinrl.logs.log import Log

_FIT_ROWS, _CHUNK_ROWS = 100_000, 500_000
_BLOCKS = 30
_DAMPING = 2.0


def explained(log: Log, values: Floats, used: Bools) -> Floats:
    """`[rows]`: a ridge regression's guess at each used row, about their mean, and 0 elsewhere.

    Each half of the log is guessed from the other. So even a control with a label for every row cannot soak up
    an effect, or make an interval narrower than it should be.
    """
    guesses, rows = np.zeros(len(values)), np.flatnonzero(used)
    if not (log.controls or log.codebook.columns) or len(rows) < _BLOCKS:
        return guesses
    blocks = log.episodes.chopped(max(5, len(values) // _BLOCKS))
    odd = blocks.per_row(np.arange(len(blocks)) % 2 == 1)[rows]
    controls = [_standardized(control) for control in log.controls.values()]
    controls += [
        Covariate(codes, ("",) * count)
        for codes, count in zip(log.episodes.observations.T, log.episodes.code_counts, strict=True)
    ]
    for known, unknown in ((rows[odd], rows[~odd]), (rows[~odd], rows[odd])):
        if not len(known) or not len(unknown):
            continue
        known = known[:: -(-len(known) // _FIT_ROWS)]
        slopes = lsqr(_design(controls, known), values[known] - values[known].mean(), _DAMPING, iter_lim=100)[0]
        for chunk in np.array_split(unknown, -(-len(unknown) // _CHUNK_ROWS)):
            guesses[chunk] = _design(controls, chunk) @ slopes
    guesses[rows] -= guesses[rows].mean()
    return guesses


def _standardized(control: Covariate) -> Covariate:
    if control.labels is not None:
        return control
    known = control.values[~np.isnan(control.values)]
    middle, spread = (known.mean(), known.std() or 1) if len(known) else (0, 1)
    return Covariate(np.nan_to_num(((control.values - middle) / spread).astype(np.float32)))


def _design(controls: list[Covariate], rows: Ints) -> csr_array:
    starts = np.arange(len(rows) + 1)
    parts = [
        csr_array((control.values[rows].astype(float), np.zeros(len(rows), int), starts), (len(rows), 1))
        if control.labels is None
        else csr_array((np.ones(len(rows)), control.values[rows], starts), (len(rows), len(control.labels)))
        for control in controls
    ]
    return hstack(parts, format="csr")
