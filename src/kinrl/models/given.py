"""A user's own scikit-learn estimators, as the models of the reward and of the logger."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.errors import InputError
from kinrl.models.scikit import import_sklearn, on_one_thread

_LEAST_ROWS = 20


def fitted_copy(estimator: Any, features: Floats, targets: Floats | Ints, weights: Floats | None) -> Any:
    """The user's own object is never changed."""
    copy, weighted = import_sklearn("base").clone(estimator), weights is not None and np.ptp(weights) > 0
    if weighted and not import_sklearn("utils.validation").has_fit_parameter(copy, "sample_weight"):
        raise InputError(
            f"The log has weights, and {type(copy).__name__}.fit takes no sample_weight. Use one that does."
        )
    with on_one_thread():
        return copy.fit(features, targets, **({"sample_weight": weights} if weighted else {}))


@dataclass(frozen=True, eq=False)
class GivenRewards:
    """A copy for each move, so that even a linear model lets effects vary. A move with few rows gets their mean."""

    by_move: list[Any]

    @classmethod
    def fit(
        cls, estimator: Any, features: Floats, moves: Ints, count: int, targets: Floats, weights: Floats | None
    ) -> "GivenRewards":
        def model(rows: Ints) -> Any:
            if len(rows) < _LEAST_ROWS or not features.shape[1]:
                return float(targets[rows].mean() if len(rows) else targets.mean())
            return fitted_copy(estimator, features[rows], targets[rows], None if weights is None else weights[rows])

        return cls([model(np.flatnonzero(moves == move)) for move in range(count)])

    def scores(self, features: Floats) -> Floats:
        """`[rows, moves]`."""
        with on_one_thread():
            found = [each if isinstance(each, float) else each.predict(features) for each in self.by_move]
        return np.column_stack([np.broadcast_to(each, len(features)) for each in found])
