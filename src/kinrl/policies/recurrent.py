"""A learnt memory: a gated recurrent unit (Cho and others, 2014), beside a linear memory of past actions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.policies.smooth import Basis


def gated(units: Any, drive: Any, loop: Any, arrays: Any = np) -> Any:
    """The units after one step, in NumPy or in JAX. `drive` and `loop` have a third of their width for each gate."""
    count, fed = units.shape[-1], units @ loop
    gates = (1 + arrays.tanh((drive[..., : 2 * count] + fed[..., : 2 * count]) / 2)) / 2
    proposed = arrays.tanh(drive[..., 2 * count :] + gates[..., count:] * fed[..., 2 * count :])
    return units + gates[..., :count] * (proposed - units)


@dataclass(frozen=True, eq=False)
class Recurrence:
    """Its state is float32 `[episodes, units + linear]`, and starts at zero."""

    inputs: Basis
    """Without sigmoids: it only picks features and puts them in standard units."""
    entry: Floats
    """`[1 + inputs, 3 * units]`, with the biases first."""
    loop: Floats
    """`[units, 3 * units]`."""
    feed: Floats
    """`[inputs, linear]`."""
    decay: Floats
    """`[linear, linear]`."""

    def __len__(self) -> int:
        return len(self.loop) + len(self.decay)

    @property
    def used(self) -> Ints:
        return self.inputs.features

    def renumbered(self, places: Ints) -> "Recurrence":
        return replace(self, inputs=replace(self.inputs, features=places[self.inputs.features]))

    def advance(self, state: Floats, standard: Floats) -> Floats:
        units, linear = np.split(state.astype(np.float32, copy=False), [len(self.loop)], axis=1)
        units = gated(units, self.entry[0] + standard @ self.entry[1:], self.loop)
        return np.hstack([units, linear @ self.decay + standard @ self.feed])

    def states(self, offsets: Ints, standard: Floats) -> Floats:
        """At each row of whole episodes."""
        order = np.argsort(-np.diff(offsets), kind="stable")
        firsts, lengths = offsets[order], np.diff(offsets)[order]
        states, state = np.empty((len(standard), len(self)), np.float32), np.zeros((len(order), len(self)), np.float32)
        for step in range(lengths[0]):
            rows = firsts[: np.searchsorted(-lengths, -step)] + step
            state = states[rows] = self.advance(state[: len(rows)], standard[rows])
        return states
