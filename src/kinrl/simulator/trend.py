"""The linear part of a simulator's forecast, by least squares. The network predicts only what that leaves.

A network flattens out where rows are few, and its weights' decay draws every run back to the middle of the log,
whatever is done. A policy then learns that it need not steer. A linear law holds there as well as anywhere.
The linear memory of earlier actions is left to the network, since their effects more often level off than add up.
"""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats, gram

_RIDGE = 1e-4
_LEAST_ERROR = 0.1
"""Of a column's usual change. Its inputs are read with that much noise."""


@dataclass(frozen=True, eq=False)
class Trend:
    weights: Floats
    """`[1 + inputs + factors, numbers]`. The reward has none."""
    errors: Floats
    """`[numbers]`: the spread of what is left, which is the network's unit."""

    @classmethod
    def of(cls, standard: Floats, moves: Floats, departures: Floats, known: Floats) -> "Trend":
        design = np.column_stack([np.ones(len(moves)), standard, moves])
        weights, errors = np.zeros((design.shape[1], known.shape[1])), np.ones(known.shape[1])
        # Columns that are never missing share one solution.
        patterns = [each.tobytes() for each in known.T]
        for pattern in dict.fromkeys(patterns[1:]):
            own = [place for place, each in enumerate(patterns) if place and each == pattern]
            rows = known[:, own[0]] > 0
            given, targets = design[rows], departures[rows][:, own].astype(float)
            penalty = (1 + _RIDGE * len(given)) * np.eye(len(weights))
            weights[:, own] = np.linalg.solve(gram(given) + penalty, gram(given, targets))
            errors[own] = (targets - given @ weights[:, own]).std(axis=0).clip(min=_LEAST_ERROR)
        return cls(weights.astype(np.float32), errors.astype(np.float32))

    def expected(self, standard: Floats, moves: Floats) -> Floats:
        return self.weights[0] + np.concatenate([standard, moves], axis=-1) @ self.weights[1:]
