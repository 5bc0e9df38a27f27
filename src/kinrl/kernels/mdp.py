"""Dynamic programming for many Markov decision processes at once."""

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.kernels.jit import helper, kernel

_MOST_IMPROVEMENTS = 1000


@kernel
def iterate_policies(models: Floats, reward: Floats, carry: Floats, policy: Ints, values: Floats) -> None:
    """Write each model's optimal action values into `values`, `[models, states, actions]`.

    `models` is `[models, states, actions, states]`. `reward`, and `carry`, the discount on what follows a
    transition, are `[states, actions, states]`. Each model starts from the last one's optimal `policy`.
    """
    count, states, actions, _ = models.shape
    expected = np.empty((states, actions))
    system = np.empty((states, states + 1))
    future = np.empty(states)
    for model in range(count):
        for state in range(states):
            for action in range(actions):
                total = 0.0
                for to in range(states):
                    total += models[model, state, action, to] * reward[state, action, to]
                expected[state, action] = total
        for _ in range(_MOST_IMPROVEMENTS):
            for state in range(states):
                action = policy[state]
                for to in range(states):
                    system[state, to] = -carry[state, action, to] * models[model, state, action, to]
                system[state, state] += 1
                system[state, states] = expected[state, action]
            _solve_dominant(system, future)
            stable = True
            for state in range(states):
                for action in range(actions):
                    total = expected[state, action]
                    for to in range(states):
                        total += models[model, state, action, to] * carry[state, action, to] * future[to]
                    values[model, state, action] = total
                for action in range(actions):
                    held = values[model, state, policy[state]]
                    if values[model, state, action] > held + 1e-12 * abs(held):
                        policy[state] = action
                        stable = False
            if stable:
                break


@helper
def _solve_dominant(system: Floats, solution: Floats) -> None:
    """Gaussian elimination on `[A | b]`. A is diagonally dominant, so no rows need swapping."""
    size = len(solution)
    for pivot in range(size):
        for row in range(pivot + 1, size):
            factor = system[row, pivot] / system[pivot, pivot]
            # Unsigned indices skip the test for negative ones, which lets this loop vectorise.
            for column in range(np.uint64(pivot + 1), np.uint64(size + 1)):
                system[row, column] -= factor * system[pivot, column]
    for row in range(size - 1, -1, -1):
        total = system[row, size]
        for later in range(row + 1, size):
            total -= system[row, later] * solution[later]
        solution[row] = total / system[row, row]
