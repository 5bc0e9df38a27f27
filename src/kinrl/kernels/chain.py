"""The forward and backward pass that the controller and the predictive model share.

A chain is a hidden state that moves by a matrix chosen by each row's key, and is then weighed by the row's
emission factors. All its numbers sit in one table of `width` columns, one for each state and the rest zero:
start rows, then the matrices (`height` rows each, likewise padded), then the emission rows. Rows of data
arrive as a `Block`, whose order puts every row after the one before it in its episode.
"""

import numpy as np

from kinrl.arrays import Bools, Floats, Ints
from kinrl.kernels.jit import inlined, kernel
from kinrl.kernels.lanes import WIDTH, flush_denormals, load, load_one, restore_mode, splat, store, total

FLOOR = 1e-8
"""The least probability in a table. It bounds the messages, so float32 neither overflows nor underflows."""

_NEGLIGIBLE = 1e-30
_FACTORS_PER_RESCALING = 4  # FLOOR to this power is still a normal float32.


@inlined
def _multiply(vectors: Floats, vector: int, table: Floats, matrix: int, height: int, out: Floats, target: int) -> None:
    """`out[target] = vectors[vector] @ table[matrix : matrix + height]`, on four independent sums."""
    width = out.shape[1]
    source, column = vector * width, 0
    while column < width:
        at, to = matrix * width + column, target * width + column
        a = b = c = d = splat(0)
        if width - column >= 4 * WIDTH:
            for i in range(height):
                x, row = load_one(vectors, source + i), at + i * width
                a, b = a + x * load(table, row), b + x * load(table, row + WIDTH)
                c, d = c + x * load(table, row + 2 * WIDTH), d + x * load(table, row + 3 * WIDTH)
            store(out, to, a)
            store(out, to + WIDTH, b)
            store(out, to + 2 * WIDTH, c)
            store(out, to + 3 * WIDTH, d)
            column += 4 * WIDTH
        elif width - column >= 2 * WIDTH:
            for i in range(0, height, 2):
                x, y, row = load_one(vectors, source + i), load_one(vectors, source + i + 1), at + i * width
                a, b = a + x * load(table, row), b + x * load(table, row + WIDTH)
                c, d = c + y * load(table, row + width), d + y * load(table, row + width + WIDTH)
            store(out, to, a + c)
            store(out, to + WIDTH, b + d)
            column += 2 * WIDTH
        else:
            for i in range(0, height, 4):
                row = at + i * width
                a = a + load_one(vectors, source + i) * load(table, row)
                b = b + load_one(vectors, source + i + 1) * load(table, row + width)
                c = c + load_one(vectors, source + i + 2) * load(table, row + 2 * width)
                d = d + load_one(vectors, source + i + 3) * load(table, row + 3 * width)
            store(out, to, (a + b) + (c + d))
            column += WIDTH


@kernel
def forward(
    table: Floats,
    bounds: tuple[int, int, int],
    previous: Ints,
    keys: Ints,
    factors: Ints,
    predicted: Floats,
    filtered: Floats,
    likelihoods: Floats,
) -> None:
    """Eqs. 30 and 32: each row's belief before and after its factors, and their probability given the past."""
    first_matrix, height, first_emission = bounds
    width, factor_count = table.shape[1], factors.shape[1]
    mode = flush_denormals()
    for row in range(len(keys)):
        here = row * width
        if previous[row] < 0:
            for column in range(0, width, WIDTH):
                store(predicted, here + column, load(table, keys[row] * width + column))
        else:
            _multiply(filtered, previous[row], table, first_matrix + keys[row] * height, height, predicted, row)
        likelihood, done = 1.0, 0
        while True:
            stop, mass = min(done + _FACTORS_PER_RESCALING, factor_count), splat(0)
            for column in range(0, width, WIDTH):
                belief = load(predicted, here + column) if done == 0 else load(filtered, here + column)
                for factor in range(done, stop):
                    belief = belief * load(table, (first_emission + factors[row, factor]) * width + column)
                store(filtered, here + column, belief)
                mass = mass + belief
            scale = total(mass)
            inverse = splat(np.float32(1) / scale)
            for column in range(0, width, WIDTH):
                store(filtered, here + column, load(filtered, here + column) * inverse)
            likelihood, done = likelihood * scale, stop
            if done == factor_count:
                break
        likelihoods[row] = likelihood
    restore_mode(mode)


@kernel
def backward(
    flipped: Floats,
    bounds: tuple[int, int, int],
    previous: Ints,
    keys: Ints,
    factors: Ints,
    lasts: Bools,
    weights: Floats,
    messages: Floats,
    filtered: Floats,
    future: Floats,
    counts: Floats,
) -> None:
    """Add the start and emission counts of `sum_t weights[t] log p(rows up to t)` to `counts`.

    The paper runs one backward pass for each rewarded step (eq. 31). The pass is linear, so their weighted
    sum is one pass that adds `weights[t]` at each step. `messages` arrives as the predicted beliefs, and leaves
    as the smoothed beliefs divided by them, which is what `count_moves` needs.
    """
    first_matrix, height, first_emission = bounds
    width = flipped.shape[1]
    mode = flush_denormals()
    for row in range(len(keys) - 1, -1, -1):
        here = row * width
        for column in range(0, width, WIDTH):
            ahead = splat(weights[row])
            if not lasts[row]:
                ahead = ahead + load(future, here + column)
            smoothed = load(filtered, here + column) * ahead
            store(messages, here + column, smoothed / (load(messages, here + column) + splat(_NEGLIGIBLE)))
            for factor in range(factors.shape[1]):
                at = (first_emission + factors[row, factor]) * width + column
                store(counts, at, load(counts, at) + smoothed)
            if previous[row] < 0:
                at = keys[row] * width + column
                store(counts, at, load(counts, at) + smoothed)
        if previous[row] >= 0:
            _multiply(messages, row, flipped, first_matrix + keys[row] * height, height, future, previous[row])
    restore_mode(mode)


@kernel
def count_moves(
    table: Floats,
    bounds: tuple[int, int, int],
    runs: Ints,
    pairs: Ints,
    messages: Floats,
    filtered: Floats,
    counts: Floats,
) -> None:
    """Add the transition counts (eqs. 28 and 35): outer products, summed in registers over rows of one key.

    A run is `(key, start, stop)` in `pairs`, and a pair is `(previous row, row)`.
    """
    first_matrix, height, _ = bounds
    width = table.shape[1]
    mode = flush_denormals()
    for run in range(len(runs)):
        for i in range(0, height, 4):
            column = 0
            while column < width:
                at = (first_matrix + runs[run, 0] * height + i) * width + column
                a = b = c = d = e = f = g = h = splat(0)
                if width - column >= 2 * WIDTH:
                    for pair in range(runs[run, 1], runs[run, 2]):
                        source, target = pairs[pair, 0] * width + i, pairs[pair, 1] * width + column
                        left, right = load(messages, target), load(messages, target + WIDTH)
                        w, x = load_one(filtered, source), load_one(filtered, source + 1)
                        y, z = load_one(filtered, source + 2), load_one(filtered, source + 3)
                        a, b, c, d = a + w * left, b + x * left, c + y * left, d + z * left
                        e, f, g, h = e + w * right, f + x * right, g + y * right, h + z * right
                    _add_rows(counts, table, at + WIDTH, width, e, f, g, h)
                    column += 2 * WIDTH
                else:
                    for pair in range(runs[run, 1], runs[run, 2]):
                        source, left = (
                            pairs[pair, 0] * width + i,
                            load(messages, pairs[pair, 1] * width + column),
                        )
                        a, b = (
                            a + load_one(filtered, source) * left,
                            b + load_one(filtered, source + 1) * left,
                        )
                        c, d = (
                            c + load_one(filtered, source + 2) * left,
                            d + load_one(filtered, source + 3) * left,
                        )
                    column += WIDTH
                _add_rows(counts, table, at, width, a, b, c, d)
    restore_mode(mode)


@inlined
def _add_rows(counts: Floats, table: Floats, at: int, width: int, a: Floats, b: Floats, c: Floats, d: Floats) -> None:
    store(counts, at, load(counts, at) + a * load(table, at))
    store(counts, at + width, load(counts, at + width) + b * load(table, at + width))
    store(counts, at + 2 * width, load(counts, at + 2 * width) + c * load(table, at + 2 * width))
    store(counts, at + 3 * width, load(counts, at + 3 * width) + d * load(table, at + 3 * width))


@kernel
def flip(table: Floats, bounds: tuple[int, int, int], flipped: Floats) -> None:
    """Transpose every matrix."""
    first_matrix, height, first_emission = bounds
    for matrix in range(first_matrix, first_emission, height):
        for i in range(height):
            for j in range(height):
                flipped[matrix + i, j] = table[matrix + j, i]


@kernel
def normalize(counts: Floats, bounds: tuple[int, int, int], states: int, groups: Ints, table: Floats) -> None:
    """The M-step (eqs. 33 to 35). A distribution with no counts stays as it is.

    Start and matrix rows sum to 1 across states. Emission rows sum to 1 down each `(start, stop)` of `groups`;
    rows in no group stay as they are.
    """
    first_matrix, height, first_emission = bounds
    for row in range(first_emission):
        if row < first_matrix or (row - first_matrix) % height < states:
            mass = np.float32(0)
            for state in range(states):
                mass += counts[row, state]
            if mass > _NEGLIGIBLE:
                for state in range(states):
                    table[row, state] = max(counts[row, state] / mass, np.float32(FLOOR))
    for group in range(len(groups)):
        start, stop = first_emission + groups[group, 0], first_emission + groups[group, 1]
        for state in range(states):
            mass = np.float32(0)
            for row in range(start, stop):
                mass += counts[row, state]
            if mass > _NEGLIGIBLE:
                for row in range(start, stop):
                    table[row, state] = max(counts[row, state] / mass, np.float32(FLOOR))


@kernel
def running_sums(previous: Ints, values: Floats) -> None:
    """Replace each value by the sum of its episode's values up to and including it."""
    for row in range(len(previous)):
        if previous[row] >= 0:
            values[row] += values[previous[row]]
