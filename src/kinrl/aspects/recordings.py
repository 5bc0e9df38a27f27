"""Moving from view to view among those that were recorded."""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.aspects.angles import rows_by
from kinrl.aspects.views import TURN

NOWHERE = -1
_WIDEST_GAP = 3.5
"""In steps, or in the usual spacing if that is wider. A wider gap ends an arc."""


@dataclass(frozen=True, eq=False)
class Recording:
    onward: dict[int, Ints]
    """For each move, `[views]`: the same object's view that is nearest to one step on, or `NOWHERE`."""

    @classmethod
    def of(cls, angles: Floats, objects: Ints, step: float) -> "Recording":
        onward = {move: np.empty(len(angles), int) for move in (1, -1)}
        for rows in rows_by(objects):
            for move, following in onward.items():
                places = _following(move * angles[rows] % TURN, step)
                following[rows] = np.where(places == NOWHERE, NOWHERE, rows[places])
        return cls(onward)

    def sweep(self, start: int, move: int, most: int) -> list[int]:
        """The rows met by making one move again and again, until the arc ends or comes round."""
        rows = [start]
        while len(rows) < most and (following := int(self.onward[move][rows[-1]])) not in (NOWHERE, *rows):
            rows.append(following)
        return rows


def _following(angles: Floats, step: float) -> Ints:
    order = np.argsort(angles, kind="stable")
    if len(distinct := np.unique(angles)) == 1:
        return np.full(len(angles), NOWHERE)
    unrolled = np.concatenate([angles[order] + turns * TURN for turns in range(3)])
    after = unrolled.searchsorted(angles + step)
    short, past = unrolled[after - 1] - angles, unrolled[after] - angles
    chosen = after - ((step - short < past - step) & (short > step / 2))
    reach = _WIDEST_GAP * max(step, float(np.median(np.diff(distinct))))
    return np.where(unrolled[chosen] - angles <= reach, order[chosen % len(order)], NOWHERE)
