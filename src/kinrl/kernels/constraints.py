"""Arithmetic over probabilities, and slice sampling from Dirichlet densities that it constrains.

Expression `e` is the postfix program `steps[starts[e]:starts[e + 1]]`. A step is an operation and an operand:
the number or the index of the probability to push.
"""

import numpy as np

from kinrl.arrays import Bools, Floats, Ints
from kinrl.kernels.jit import helper, kernel

PROBABILITY, NUMBER, NEGATE, ABS, SQRT, LOG, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MIN, MAX = range(13)
STACK_SIZE = 256
_MOST_SHRINKS = 50


@helper
def _value(steps: Floats, first: int, last: int, point: Floats, stack: Floats) -> float:
    depth, top = 0, 0.0
    for step in range(first, last):
        operation = int(steps[step, 0])
        if operation <= NUMBER:
            stack[depth] = top
            depth += 1
            top = point[int(steps[step, 1])] if operation == PROBABILITY else steps[step, 1]
        elif operation >= ADD:
            depth -= 1
            left = stack[depth]
            if operation == ADD:
                top = left + top
            elif operation == SUBTRACT:
                top = left - top
            elif operation == MULTIPLY:
                top = left * top
            elif operation == DIVIDE:
                top = left / top
            elif operation == POWER:
                top = left**top
            else:
                top = min(left, top) if operation == MIN else max(left, top)
        elif operation == NEGATE:
            top = -top
        elif operation == ABS:
            top = abs(top)
        else:
            top = np.sqrt(top) if operation == SQRT else np.log(top)
    return top


@kernel
def evaluate(steps: Floats, starts: Ints, points: Floats, values: Floats) -> None:
    """Write each expression's value at each of `[points, probabilities]` into `[points, expressions]`."""
    stack = np.empty(STACK_SIZE)
    for index in range(len(points)):
        point = points[index]
        for which in range(len(starts) - 1):
            values[index, which] = _value(steps, starts[which], starts[which + 1], point, stack)


@kernel
def slice_sweep(
    points: Floats,
    counts: Floats,
    directions: Floats,
    touched: Bools,
    steps: Floats,
    starts: Ints,
    bounds: Floats,
    stiffness: float,
    rng: np.random.Generator,
) -> None:
    """Move each of `[points, probabilities]` along each direction in turn, by slice sampling (Neal 2003).

    The density is Dirichlet, times `exp(-stiffness * gap^2)` for each expression's gap to its bounds.
    `bounds` is `[expressions, (low, high, scale of the gap)]`; `touched` is `[directions, expressions]`.
    """
    stack = np.empty(STACK_SIZE)
    moved, checked = np.empty(len(counts), np.int64), np.empty(len(bounds), np.int64)
    origin = np.empty(len(counts))
    for move in range(len(directions)):
        direction = directions[move]
        moved_count = checked_count = 0
        for cell in range(len(counts)):
            if direction[cell] != 0:
                moved[moved_count] = cell
                moved_count += 1
        for which in range(len(bounds)):
            if touched[move, which]:
                checked[checked_count] = which
                checked_count += 1
        for index in range(len(points)):
            point = points[index]
            left, right = -np.inf, np.inf
            for cell in moved[:moved_count]:
                origin[cell] = point[cell]
                if direction[cell] > 0:
                    left = max(left, -point[cell] / direction[cell])
                else:
                    right = min(right, -point[cell] / direction[cell])
            # The first pass stays put and sets the slice's level. The last gives up and goes back.
            distance, level = 0.0, -np.inf
            for attempt in range(_MOST_SHRINKS + 1):
                density = 0.0
                for cell in moved[:moved_count]:
                    point[cell] = origin[cell] + distance * direction[cell]
                    if point[cell] <= 0:
                        density = -np.inf
                    elif counts[cell] != 1:
                        density += (counts[cell] - 1) * np.log(point[cell])
                for which in checked[:checked_count]:
                    if density < level:
                        break
                    value = _value(steps, starts[which], starts[which + 1], point, stack)
                    gap = max(bounds[which, 0] - value, value - bounds[which, 1]) / bounds[which, 2]
                    if not np.isfinite(value):
                        density = -np.inf
                    elif gap > 0:
                        density -= stiffness * gap * gap
                if attempt == 0:
                    level = density + np.log(1 - rng.random())
                elif density > level:
                    break
                elif distance < 0:
                    left = distance
                else:
                    right = distance
                distance = left + rng.random() * (right - left) if attempt < _MOST_SHRINKS - 1 else 0.0
