"""Decision trees as plain arrays, so that an agent needs no boosting library."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.caching import lazy

_FEW_ROWS, _ROWS_AT_ONCE = 64, 16_384
NUDGE, _SINGLE = 1e-9, 2.0**-23


def nudged(thresholds: Floats, span: float) -> Floats:
    """A running mean, or a number in single precision, may land on a round threshold. Its last bit must not count."""
    sizes = np.abs(thresholds)
    return thresholds + np.clip(_SINGLE * sizes, NUDGE * 1e-3 * span, 1e-5 * span + NUDGE**1.5 * sizes)


@dataclass(frozen=True, eq=False)
class Forest:
    """The sum of some trees. A root or child below zero is the leaf `~child`; any other is a split."""

    roots: Ints
    """`[trees]`."""
    splits: Ints
    """`[splits]`: the feature that each compares with its threshold."""
    thresholds: Floats
    children: Ints
    """`[splits, 2]`: for a feature at most the threshold, and over it. A child comes after its parent."""
    values: Floats
    """`[leaves, outputs]`."""

    def __post_init__(self) -> None:
        links, parents = np.append(self.roots, self.children), np.arange(len(self.splits))[:, None]
        sound = self.children.shape == (len(self.splits), 2) and len(self.thresholds) == len(self.splits)
        if not sound or ((self.children >= 0) & (self.children <= parents)).any():
            raise ValueError("a tree's splits are out of order")
        if ((links >= len(self.splits)) | (~links >= len(self.values))).any():
            raise ValueError("a tree leads nowhere")

    @classmethod
    def constant(cls, values: Floats) -> "Forest":
        return cls(np.array([-1]), np.zeros(0, np.int64), np.zeros(0), np.zeros((0, 2), np.int64), values[None])

    @classmethod
    def joined(cls, forests: Sequence["Forest"]) -> "Forest":
        roots, children, splits, leaves = [], [], 0, 0
        for forest in forests:
            roots.append(forest.roots + np.where(forest.roots < 0, -leaves, splits))
            children.append(forest.children + np.where(forest.children < 0, -leaves, splits))
            splits, leaves = splits + len(forest.splits), leaves + len(forest.values)
        return cls(
            np.concatenate(roots),
            np.concatenate([forest.splits for forest in forests]),
            np.concatenate([forest.thresholds for forest in forests]),
            np.concatenate(children),
            np.concatenate([forest.values for forest in forests]),
        )

    @property
    def used(self) -> Ints:
        return np.unique(self.splits)

    def renumbered(self, places: Ints) -> "Forest":
        return replace(self, splits=places[self.splits])

    def leaves_of(self, features: Floats) -> Ints:
        """int32 `[trees, rows]`."""
        if len(features) <= _FEW_ROWS:
            return self._leaves_by_levels(features)
        from kinrl.kernels.forests import BATCH_ROWS, descend  # Here, so that a deployed agent starts without Numba.

        features[:1].take(self.splits, axis=1)  # The kernel checks no index.
        leaves = np.empty((len(self.roots), len(features)), np.int32)
        features = np.ascontiguousarray(features, float)
        block, nodes = np.empty((features.shape[1], BATCH_ROWS)), np.empty(BATCH_ROWS, np.int64)
        descend(features, self.roots, self.splits, self.thresholds, self.children, leaves, block, nodes)
        return leaves

    def scores(self, features: Floats) -> Floats:
        """`[rows, outputs]`."""
        if len(features) <= _FEW_ROWS:
            return self.values[self._leaves_by_levels(features)].sum(axis=0)
        from kinrl.kernels.forests import gather

        totals = np.zeros((self.values.shape[1], len(features)))
        for first in range(0, len(features), _ROWS_AT_ONCE):
            leaves = self.leaves_of(features[first : first + _ROWS_AT_ONCE])
            for total, values in zip(totals, self._by_output, strict=True):
                gather(leaves, values, total[first : first + _ROWS_AT_ONCE])
        return totals.T

    def _leaves_by_levels(self, features: Floats) -> Ints:
        nodes = np.repeat(self.roots[:, None], len(features), axis=1)
        while len((going := np.nonzero(nodes >= 0))[0]):
            splits = nodes[going]
            nodes[going] = self.children[
                splits, (features[going[1], self.splits[splits]] > self.thresholds[splits]) * 1
            ]
        return (~nodes).astype(np.int32)

    @lazy
    def _by_output(self) -> Floats:
        return np.ascontiguousarray(self.values.T, float)
