"""Noise on the numbers that a simulator reads while it learns (Sanchez-Gonzalez and others, 2020).

A run reads its own slightly wrong predictions. A simulator that has read only true rows lets those errors build up,
until it is somewhere that no world could be. One that must predict the true next row from a noisy one corrects them.
"""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats
from kinrl.features.history import NUMBER, History
from kinrl.simulator.columns import Columns

_SPREAD = 0.1
"""Of each column's usual change."""


@dataclass(frozen=True, eq=False)
class Jitter:
    """What a unit of noise in each number adds to each standardised input, and takes off its own next departure."""

    latest: Floats
    change: Floats
    slopes: Floats

    @classmethod
    def of(cls, columns: Columns, inputs: History, scales: Floats) -> "Jitter":
        """A prediction that is rounded to a logged value cannot drift, so those columns have none."""
        drifting = {each.place: row for row, each in enumerate(columns.numbers) if row and not each.rounded}
        effects = {name: np.zeros((len(columns.numbers), len(inputs)), np.float32) for name in ("latest", "change")}
        slopes = np.zeros(len(columns.numbers), np.float32)
        for place, feature in enumerate(inputs.features):
            for source, sign in zip(feature.inputs, (1, -1), strict=False):
                if source in drifting and feature.code == NUMBER and feature.summary in effects:
                    number = columns.numbers[row := drifting[source]]
                    effects[feature.summary][row, place] = sign * number.scale / scales[place]
                    slopes[row] = number.slope
        return cls(effects["latest"], effects["change"], slopes)

    def added_to(self, batch: dict[str, Floats], rng: np.random.Generator) -> dict[str, Floats]:
        """For a batch of `[steps, windows]` rows."""
        steps, windows = batch["goes on"].shape
        noise = _SPREAD * rng.standard_normal((steps + 1, windows, len(self.slopes)), np.float32)
        changes = np.diff(noise, axis=0) * batch["goes on"][..., None]
        return batch | {
            "standard": batch["standard"] + noise[1:] @ self.latest + changes @ self.change,
            "departures": batch["departures"] - self.slopes * noise[1:],
        }
