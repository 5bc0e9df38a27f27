"""Columns that the analysis uses and the policy does not see."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Ints

MISSING_LABEL = "(missing)"


@dataclass(frozen=True, eq=False)
class Covariate:
    values: np.ndarray
    """float64 numbers, NaN where missing; or, where there are labels, int32 places in them."""
    labels: tuple[str, ...] | None = None
    """An empty cell has the label `MISSING_LABEL`."""

    def take(self, places: Ints) -> "Covariate":
        return Covariate(self.values[places], self.labels)

    def cells(self) -> np.ndarray:
        """The values as a table would hold them."""
        if self.labels is None:
            return self.values
        return np.array([None if label == MISSING_LABEL else label for label in self.labels], object)[self.values]


Covariates = Mapping[str, Covariate]


def taken(covariates: Covariates, places: Ints) -> Covariates:
    return {name: covariate.take(places) for name, covariate in covariates.items()}


def appended(first: Covariates, second: Covariates, count: int) -> Covariates:
    """The first covariates with `count` more values each, which are missing where the second has none."""
    return {name: _appended(covariate, second.get(name), count) for name, covariate in first.items()}


def _appended(first: Covariate, second: Covariate | None, count: int) -> Covariate:
    if first.labels is None:
        more = np.full(count, np.nan) if second is None or second.labels is not None else second.values
        return Covariate(np.concatenate([first.values, more]))
    if second is None or second.labels is None:
        names, places = (MISSING_LABEL,) * bool(count), np.zeros(count, np.int32)
    else:
        names, places = second.labels, second.values
    codes = {label: code for code, label in enumerate(dict.fromkeys(first.labels + names))}
    more = np.array([codes[label] for label in names], np.int32)[places]
    return Covariate(np.concatenate([first.values, more]), tuple(codes))
