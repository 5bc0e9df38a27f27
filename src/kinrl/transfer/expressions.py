"""What a class model can say about a task (Sunmola and Wyatt, eq. 9 and Figure 1)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Bools, Floats, Ints
from kinrl.kernels.constraints import PROBABILITY, evaluate

Program = tuple[tuple[int, float], ...]
"""Postfix steps, as in `kernels.constraints`. A probability is its place in the flattened table."""


@dataclass(frozen=True, eq=False)
class Direct:
    """Arithmetic over transition probabilities lies between `low` and `high`, tolerance included."""

    text: str
    weight: float
    program: Program
    low: float
    high: float

    @property
    def entries(self) -> list[int]:
        return sorted({int(operand) for operation, operand in self.program if operation == PROBABILITY})


@dataclass(frozen=True, eq=False)
class PolicyRule:
    """The optimal actions in two states, which may be the same state, are an allowed pair."""

    text: str
    weight: float
    tolerance: float
    states: tuple[int, int]
    allowed: Bools
    """`[actions, actions]`."""

    def gap(self, values: Floats) -> Floats:
        """The value lost by obeying, beyond the tolerance, for each of `[models, states, actions]`."""
        both = values[:, self.states]
        losses = both.max(axis=2, keepdims=True) - both
        first, second = self.allowed.nonzero()
        least = np.maximum(losses[:, 0, first], losses[:, 1, second]).min(axis=1)
        return np.maximum(least - self.tolerance, 0)


@dataclass(frozen=True, eq=False)
class ValueRule:
    """The first state is worth more than the second."""

    text: str
    weight: float
    tolerance: float
    states: tuple[int, int]

    def gap(self, values: Floats) -> Floats:
        better, worse = values[:, self.states].max(axis=2).T
        return np.maximum(worse - better - self.tolerance, 0)


Indirect = PolicyRule | ValueRule
Expression = Direct | Indirect


@dataclass(frozen=True, eq=False)
class Formulas:
    """Direct expressions, packed for the kernels."""

    steps: Floats
    starts: Ints

    @classmethod
    def of(cls, expressions: Sequence[Direct], places: dict[int, int] | None = None) -> "Formulas":
        """`places` says where each probability is in a point, if the points are not whole models."""
        steps = [
            (operation, places[int(operand)] if places and operation == PROBABILITY else operand)
            for expression in expressions
            for operation, operand in expression.program
        ]
        starts = np.cumsum([0, *(len(expression.program) for expression in expressions)])
        return cls(np.array(steps, dtype=float).reshape(-1, 2), starts)

    def at(self, points: Floats) -> Floats:
        """`[points, expressions]`."""
        values = np.empty((len(points), len(self.starts) - 1))
        evaluate(self.steps, self.starts, np.ascontiguousarray(points.reshape(len(points), -1)), values)
        return values
