"""Decision trees as flat arrays: finding splits and each row's leaves, and fitting the leaves' values again."""

from kinrl.arrays import Floats, Ints
from kinrl.kernels.jit import helper, kernel

BATCH_ROWS = 264
"""Not a power of two, whose strides would fight for the same lines of the cache."""


@kernel
def descend(
    features: Floats,
    roots: Ints,
    splits: Ints,
    thresholds: Floats,
    children: Ints,
    leaves: Ints,
    block: Floats,
    nodes: Ints,
) -> None:
    """Fill in `leaves[tree, row]`. A child below zero is the leaf `~child`.

    Every split is tried on a whole batch, without branches, which is faster than following each row's own path.
    `block`, which is `[features, batch]`, and `nodes`, which is `[batch]`, are room to work in.
    """
    for first in range(0, len(features), len(nodes)):
        count = min(len(nodes), len(features) - first)
        for row in range(count):
            for feature in range(len(block)):
                block[feature, row] = features[first + row, feature]
        for tree in range(len(roots)):
            split = last = roots[tree]
            for row in range(count):
                nodes[row] = split
            while 0 <= split <= last:
                column, threshold = block[splits[split]], thresholds[split]
                low, high = children[split, 0], children[split, 1]
                for row in range(count):
                    child, node = high if column[row] > threshold else low, nodes[row]
                    nodes[row] = node + (child - node) * (node == split)
                split, last = split + 1, max(last, low, high)
            own = leaves[tree, first:]
            for row in range(count):
                own[row] = ~nodes[row]


@kernel
def boost(cells: Ints, bounds: Ints, factors: Floats, residuals: Floats, values: Floats) -> None:
    """One tree after another, give each cell `factors` times the sum of its rows' residuals, and take that off them.

    `cells` is `[trees, rows]`, and tree `t` owns `values[bounds[t] : bounds[t + 1]]`, which arrive as zeros.
    """
    for tree in range(len(cells)):
        for row in range(len(residuals)):
            values[cells[tree, row]] += residuals[row]
        for cell in range(bounds[tree], bounds[tree + 1]):
            values[cell] *= factors[cell]
        for row in range(len(residuals)):
            residuals[row] -= values[cells[tree, row]]


@kernel
def gather(cells: Ints, values: Floats, totals: Floats) -> None:
    """Add each row's values to its total."""
    for tree in range(len(cells)):
        for row in range(len(totals)):
            totals[row] += values[cells[tree, row]]


@kernel
def tally(codes: Ints, offered: Ints, rows: Ints, values: Floats, sums: Floats) -> None:
    """Add `values[place, column]` to `sums[column, feature, code]`, by `codes[offered[feature], rows[place]]`."""
    for place in range(len(rows)):
        for feature in range(len(offered)):
            code = codes[offered[feature], rows[place]]
            for column in range(values.shape[1]):
                sums[column, feature, code] += values[place, column]


@kernel
def grow(
    codes: Ints, residuals: Floats, known: int, least: int, prior: float, sums: Floats, offers: Floats, made: Floats,
    leaves: Ints,
) -> int:  # fmt: skip
    """Grow a tree best first on the first `known` rows of `[rows, features]`, and return how many leaves it has.

    Split `k` moves one side of a leaf to the new leaf `k + 1`. `made[k]` gets its gain, feature and cut, whether that
    side is over the cut, and the leaf. `leaves` gets each row's. It arrives as zeros, as does `sums`, which is
    `[leaves, features, codes, 2]`. `offers` is room for each leaf's best split.
    """
    for row in range(known):
        _add(codes[row], residuals[row], sums[0])
    _offer(sums[0], least, prior, offers[0])
    for new in range(1, len(sums)):
        old = 0
        for leaf in range(new):
            old = leaf if offers[leaf, 0] > offers[old, 0] else old
        if offers[old, 0] <= 0:
            return new
        for place in range(4):
            made[new - 1, place] = offers[old, place]
        made[new - 1, 4] = old
        feature, cut, over = int(offers[old, 1]), offers[old, 2], offers[old, 3] > 0
        for row in range(len(codes)):
            if leaves[row] == old and (codes[row, feature] > cut) == over:
                leaves[row] = new
                if row < known:
                    _add(codes[row], residuals[row], sums[new])
        for feature in range(sums.shape[1]):
            for code in range(sums.shape[2]):
                sums[old, feature, code, 0] -= sums[new, feature, code, 0]
                sums[old, feature, code, 1] -= sums[new, feature, code, 1]
        _offer(sums[old], least, prior, offers[old])
        _offer(sums[new], least, prior, offers[new])
    return len(sums)


@helper
def _add(codes: Ints, residual: float, sums: Floats) -> None:
    for feature in range(len(codes)):
        sums[feature, codes[feature], 0] += residual
        sums[feature, codes[feature], 1] += 1


@helper
def _offer(sums: Floats, least: int, prior: float, offer: Floats) -> None:
    """The split that most lessens the squared error, with `least` rows on each side. Its smaller side would move."""
    total, count, offer[0] = 0.0, 0.0, 0.0
    for code in range(sums.shape[1]):
        total, count = total + sums[0, code, 0], count + sums[0, code, 1]
    whole = total**2 / (count + prior)
    for feature in range(len(sums) if count >= 2 * least else 0):
        below, fewer = 0.0, 0.0
        for code in range(sums.shape[1]):
            below, fewer = below + sums[feature, code, 0], fewer + sums[feature, code, 1]
            if sums[feature, code, 1] and least <= fewer <= count - least:
                gain = below**2 / (fewer + prior) + (total - below) ** 2 / (count - fewer + prior) - whole
                if gain > offer[0]:
                    offer[0], offer[1], offer[2], offer[3] = gain, feature, code, 2 * fewer > count
