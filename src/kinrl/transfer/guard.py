"""The guard's account of each expression."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from kinrl.arrays import Floats
from kinrl.intervals import Interval
from kinrl.transfer.blocks import blocks_of
from kinrl.transfer.constrained import draw_dirichlet
from kinrl.transfer.expressions import Expression, Formulas
from kinrl.transfer.model import ClassModel

DROPPED_BELOW = 0.05
_DRAWS = 400

Status = Literal["kept", "failed", "dropped"]


@dataclass(frozen=True)
class Standing:
    """How one expression has fared against experience."""

    expression: str
    status: Status
    """`dropped` is blameless: it shares rows with one that `failed`, or the whole model is in doubt."""
    trust: float
    """The probability that it holds, and so its share in decisions."""
    observed: Interval | None
    """A direct expression's value by experience alone; where two sides are compared, left minus right."""

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"observed": self.observed and self.observed.to_json()}

    def __str__(self) -> str:
        seen = f"; experience gives {self.observed}" if self.observed and self.status == "failed" else ""
        return f"{self.status:7}  trust {self.trust:4.0%}  {self.expression}{seen}"


def standings(model: ClassModel, trust: Floats, own_trust: Floats, counts: Floats) -> list[Standing]:
    """Both kinds of trust are as from `ExactBelief.trust`.

    A block stands or falls as one. The blame goes to what experience puts furthest outside its bounds.
    """
    observed = _observed(model, counts)
    excused: set[Expression] = set()
    for block in blocks_of(model):
        misses = np.array([_miss(observed[each], each.low, each.high) for each in block.expressions])
        excused.update(block.expressions[index] for index in np.flatnonzero(misses < 0.75 * misses.max()))

    def standing(expression: Expression, share: float, own_share: float) -> Standing:
        status: Status = "kept"
        if share < DROPPED_BELOW:
            status = "dropped" if expression in excused or own_share > 0.5 else "failed"
        return Standing(expression.text, status, share, observed.get(expression))

    return list(map(standing, model.expressions, trust.tolist(), own_trust.tolist()))


def _observed(model: ClassModel, counts: Floats) -> dict[Expression, Interval | None]:
    states, rng = len(model.states), np.random.default_rng(0)
    vague = (counts + 1 / states).reshape(-1, states)
    observed: dict[Expression, Interval | None] = {}
    for expression in model.direct:
        rows = sorted({entry // states for entry in expression.entries})
        places = {entry: rows.index(entry // states) * states + entry % states for entry in expression.entries}
        values = Formulas.of([expression], places).at(draw_dirichlet(vague[rows], _DRAWS, rng))
        defined = values[np.isfinite(values)]
        observed[expression] = Interval(*np.quantile(defined, [0.5, 0.025, 0.975]).tolist()) if len(defined) else None
    return observed


def _miss(observed: Interval | None, low: float, high: float) -> float:
    """How many interval widths the estimate lies outside the bounds."""
    if observed is None or observed.low is None or observed.high is None:
        return np.inf
    return max(low - observed.estimate, observed.estimate - high, 0) / (observed.high - observed.low + 1e-12)
