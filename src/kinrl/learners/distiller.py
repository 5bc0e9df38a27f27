"""A small decision tree that loses as little as it can of a policy's own scores.

The tree is grown best first on a softened value, pruned exactly to each size, and then its splits are optimised in turn
(Carreira-Perpinan and Tavallali, 2018).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.kernels.forests import tally
from kinrl.logs.bins import roundest
from kinrl.models.safeguards import Safeguard
from kinrl.policies.forests import NUDGE, Forest, nudged

_CUTS, _MOST_FEATURES = 32, 32
_SPARE_LEAVES, _SWEEPS = 12, 2
_LEAST_SHARE = 0.003


@dataclass(eq=False)
class _Node:
    action: int = 0
    feature: int = 0
    cut: int = 0
    children: tuple["_Node", "_Node"] | None = None


class Distiller:
    def __init__(self, features: Floats, regrets: Floats, weights: Floats) -> None:
        """`regrets` is `[rows, actions]`: what each loses against the best. `weights` says how much each row counts."""
        self.weights = weights / weights.sum()
        self.losses, self.softness = (
            regrets * self.weights[:, None],
            float(self.weights @ regrets.mean(axis=1)) / 2 or 1.0,
        )
        self.cuts = [_thresholds(column) for column in features.T]
        self.codes = np.array(
            [cuts.searchsorted(column) for cuts, column in zip(self.cuts, features.T, strict=True)], np.uint8
        ).reshape(-1, len(regrets))
        self.everything = np.arange(len(regrets))
        self.offered = np.arange(len(self.cuts))
        if len(self.cuts) > _MOST_FEATURES:
            self.offered = np.sort(np.argsort(-self._gains(self.everything).max(axis=1))[:_MOST_FEATURES])

    def trees(self, sizes: list[int], safeguards: Sequence[Safeguard] = ()) -> Iterator[tuple[Forest, float]]:
        """For each size in turn: a tree of at most so many leaves, whose values are minus the regrets, and its loss.

        Too few rows lie in a tail to earn it a leaf, so leaves go first to the safeguards that the tree would not keep.
        Where there are too few for them, it has none, and its loss is infinite.
        """
        best = self._pruned(self._grown(max(sizes) + _SPARE_LEAVES), self.everything, max(sizes))
        refined = cache(lambda size: self._refined(best[:size]))
        for size in sizes:
            trees = ((self._safeguarded(tree, safeguards), loss) for tree, loss in map(refined, range(size, 0, -1)))
            fitting = next((each for each in trees if len(each[0].values) <= size), None)
            yield fitting or (refined(size)[0], np.inf)

    def _refined(self, pruned: list[tuple[float, _Node]]) -> tuple[Forest, float]:
        root = _copied(min(pruned, key=lambda each: each[0])[1])
        for _ in range(_SWEEPS):
            self._improve(root, self.everything)
        loss, root = min(self._pruned(root, self.everything, len(pruned)), key=lambda each: each[0])
        return self._forest(root), loss

    def _safeguarded(self, tree: Forest, safeguards: Sequence[Safeguard]) -> Forest:
        for each in safeguards:
            if not each.is_kept_by(tree):
                tree = each.put_before(tree, -2 * self.softness * (np.arange(tree.values.shape[1]) != each.action))
        return tree

    def _grown(self, leaves: int) -> _Node:
        root = _Node()
        open_leaves = {root: self._best_split(self.everything)}
        while len(open_leaves) < leaves and (node := max(open_leaves, key=lambda each: open_leaves[each][0])):
            gain, node.feature, node.cut, rows = open_leaves[node]
            if gain <= 1e-9 * self.softness:
                break
            del open_leaves[node]
            node.children = _Node(), _Node()
            open_leaves |= {child: self._best_split(own) for child, own in self._branches(node, rows)}
        return root

    def _best_split(self, rows: Ints) -> tuple[float, int, int, Ints]:
        if not len(self.offered):
            return 0.0, 0, 0, rows
        gains = self._gains(rows)
        place, cut = np.unravel_index(gains.argmax(), gains.shape)
        return float(gains[place, cut]), int(self.offered[place]), int(cut), rows

    def _gains(self, rows: Ints) -> Floats:
        """`[offered, cuts]`. A soft minimum over actions also rewards a split that does not yet change the action."""
        below = self._sums(rows, np.column_stack([self.losses[rows], self.weights[rows]]))
        sides = np.stack([below, below[..., -1:] - below], axis=1)
        mass, least = sides[-1].clip(min=1e-12), sides[:-1].min(axis=0)
        scale = mass * self.softness
        worth = (scale * np.log(np.exp((least - sides[:-1]) / scale).sum(axis=0)) - least).sum(axis=0)
        return np.where(mass.min(axis=0) >= _LEAST_SHARE, worth - worth[:, -1:], 0)

    def _sums(self, rows: Ints, values: Floats) -> Floats:
        """`[columns, offered, cuts]`: over the rows at or under each cut."""
        sums = np.zeros((values.shape[1], len(self.offered), _CUTS + 1))
        tally(self.codes, self.offered, rows, np.ascontiguousarray(values, float), sums)
        return sums.cumsum(axis=2)

    def _branches(self, node: _Node, rows: Ints) -> list[tuple[_Node, Ints]]:
        if node.children is None:
            return []
        over = self.codes[node.feature, rows] > node.cut
        return [*zip(node.children, (rows[~over], rows[over]), strict=True)]

    def _pruned(self, node: _Node, rows: Ints, most: int) -> list[tuple[float, _Node]]:
        """The least loss with 1, 2, ... leaves, and the subtree that has it. A split must lessen it to stay."""
        losses = self.losses[rows].sum(axis=0)
        best = [(float(losses.min()), _Node(int(losses.argmin())))]
        if node.children is not None:
            lefts, rights = (self._pruned(child, own, most) for child, own in self._branches(node, rows))
            for size in range(2, min(most, len(lefts) + len(rights)) + 1):
                pairs = [
                    (left, rights[size - 2 - place])
                    for place, left in enumerate(lefts)
                    if 0 <= size - 2 - place < len(rights)
                ]
                left, right = min(pairs, key=lambda pair: pair[0][0] + pair[1][0])
                split = left[0] + right[0], _Node(0, node.feature, node.cut, (left[1], right[1]))
                best.append(split if split[0] < best[-1][0] - 1e-9 * self.softness else best[-1])
        return best

    def _improve(self, node: _Node, rows: Ints) -> None:
        if node.children is None:
            node.action = int(self.losses[rows].sum(axis=0).argmin()) if len(rows) else node.action
            return
        left, right = (self.losses[rows, self._actions(child, rows)] for child in node.children)
        matters = left != right
        costs = self._sums(rows[matters], (left - right)[matters, None])[0]
        costs[np.arange(_CUTS + 1) >= np.array([len(self.cuts[feature]) for feature in self.offered])[:, None]] = np.inf
        if costs.min() < costs[self.offered.searchsorted(node.feature), node.cut] - 1e-9 * self.softness:
            place, node.cut = map(int, np.unravel_index(costs.argmin(), costs.shape))
            node.feature = int(self.offered[place])
        for child, own in self._branches(node, rows):
            self._improve(child, own)

    def _actions(self, node: _Node, rows: Ints) -> Ints:
        if node.children is None:
            return np.full(len(rows), node.action)
        over, actions = self.codes[node.feature, rows] > node.cut, np.empty(len(rows), int)
        actions[~over], actions[over] = (
            self._actions(node.children[0], rows[~over]),
            self._actions(node.children[1], rows[over]),
        )
        return actions

    def _forest(self, root: _Node) -> Forest:
        splits: list[_Node] = []
        children: dict[int, list[int]] = {}
        values: list[Floats] = []

        def number(node: _Node, rows: Ints) -> int:
            if node.children is None:
                values.append(-self.losses[rows].sum(axis=0) / (self.weights[rows].sum() or 1))
                return -len(values)
            splits.append(node)
            place = len(splits) - 1
            children[place] = [number(child, own) for child, own in self._branches(node, rows)]
            return place

        roots = np.array([number(root, self.everything)])
        return Forest(
            roots,
            np.array([node.feature for node in splits], np.int64),
            np.array([self.cuts[node.feature][node.cut] for node in splits], float),
            np.array([children[place] for place in range(len(splits))], np.int64).reshape(-1, 2),
            np.array(values),
        )


def _copied(node: _Node) -> _Node:
    return _Node(
        node.action, node.feature, node.cut, node.children and (_copied(node.children[0]), _copied(node.children[1]))
    )


def _thresholds(values: Floats) -> Floats:
    """Round numbers near evenly spaced quantiles, or between each pair of a few values."""
    ordered = np.sort(values)
    distinct = ordered[np.append(True, np.diff(ordered) > NUDGE * (ordered[-1] - ordered[0]))]
    if len(distinct) <= _CUTS:
        lows, highs = distinct[:-1], distinct[1:]
    else:
        shares = (np.arange(1, _CUTS + 1)[:, None] + [-0.4, 0.4]) / (_CUTS + 1)
        lows, highs = ordered[(shares * len(ordered)).astype(int)].T
    # A rule says "over the threshold", so the threshold may be the lower value but not the higher.
    cuts = np.unique([-roundest(-high, -low) if low < high else low for low, high in zip(lows, highs, strict=True)])
    return nudged(cuts, ordered[-1] - ordered[0])
