"""One step of a world, for a batch of episodes."""

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.kernels.jit import helper, kernel

Index = int | np.int64
Rows = tuple[Ints, Ints, Floats]
"""A sparse matrix as row offsets, column numbers and values. Unsigned indices need no check for wrapping."""


@helper
def draw_entry(rows: Rows, row: Index, uniform: float) -> Index:
    """The entry of a row that a uniform draw lands on, or -1 if it lands in what the row lacks of 1."""
    offsets, _, chances = rows
    first, last = np.int64(offsets[row]), np.int64(offsets[row + 1])
    for entry in range(first, last):
        uniform -= chances[entry]
        if uniform < 0:
            return entry
    return last - 1 if uniform < 1e-9 and last > first else -1


@kernel
def step_world(
    rows: Ints, state_count: int, transition: Rows, observation: Rows,
    reward: Floats, observed_reward: Rows, uniforms: Floats,
) -> tuple[Ints, Ints, Floats]:  # fmt: skip
    """Next states, observations and rewards, from `rows` (action * states + state) and two draws for each."""
    count = len(rows)
    states, seen, rewards = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
    offsets, columns, extras = observed_reward
    for i in range(count):
        edge = draw_entry(transition, rows[i], uniforms[i, 0])
        states[i] = transition[1][edge]
        arrival = rows[i] - rows[i] % state_count + states[i]
        seen[i] = observation[1][draw_entry(observation, arrival, uniforms[i, 1])]
        rewards[i] = reward[edge]
        for entry in range(offsets[edge], offsets[edge + 1]):
            if columns[entry] == seen[i]:
                rewards[i] += extras[entry]
    return states, seen, rewards
