"""The part of a reward that was foreseeable before the action, from the observations and the controls."""

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.sparse.linalg import lsqr

from kinrl.arrays import Bools, Floats, Ints
from kinrl.logs import spill
from kinrl.logs.log import Log

_FIT_ROWS = 200_000
_BLOCKS = 30
_DAMPING = 2.0


def residuals_of(log: Log, values: Floats, used: Bools) -> Floats:
    """`[rows]`: the values, less what a ridge regression on the used rows makes of how they vary.

    Each half of the log is guessed from the other. So even a control with a label for every row cannot soak up
    an effect, or make an interval narrower than it should be.
    """
    offsets = log.episodes.chopped(max(5, len(values) // _BLOCKS)).offsets
    rows = np.arange(0, len(values), -(-len(values) // _FIT_ROWS))
    rows = rows[used[rows]]
    sides = (offsets.searchsorted(rows, side="right") - 1) % 2
    if not (log.controls or log.codebook.columns) or len(rows) < _BLOCKS or sides.min() == sides.max():
        return values
    design = _Design(log, rows)
    slopes = np.column_stack(
        [
            lsqr(design.of(known), values[known] - values[known].mean(), _DAMPING, iter_lim=100)[0]
            for known in (rows[sides == 1], rows[sides == 0])
        ]
    )

    def residuals(span: slice) -> Floats:
        guesses = design.of(np.arange(span.start, span.stop)) @ slopes
        return values[span] - np.where(spill.owners(offsets, span) % 2, guesses[:, 1], guesses[:, 0])

    return spill.computed(len(values), float, residuals)


class _Design:
    """A column for each label, and one for each number, in standard units. A missing number counts as the mean."""

    def __init__(self, log: Log, sample: Ints) -> None:
        self.labelled = list(zip(log.episodes.observations.T, log.episodes.code_counts, strict=True))
        self.numbers = []
        for control in log.controls.values():
            if control.labels is not None:
                self.labelled.append((control.values, len(control.labels)))
            else:
                known = control.values[sample]
                known = known[~np.isnan(known)] if not np.isnan(known).all() else np.zeros(1)
                self.numbers.append((control.values, known.mean(), known.std() or np.inf))

    def of(self, rows: Ints) -> csr_array:
        ones, starts = np.ones(len(rows)), np.arange(len(rows) + 1)
        parts = [csr_array((ones, codes[rows], starts), (len(rows), count)) for codes, count in self.labelled]
        for values, middle, spread in self.numbers:
            parts.append(csr_array(np.nan_to_num((values[rows, None] - middle) / spread)))
        return hstack(parts, format="csr")
