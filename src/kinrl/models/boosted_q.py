"""Boosted trees for Q: a baseline for all actions, and each action's departure from it.

The trees are grown once. Fitted Q then keeps their splits, and fits only the leaves again in each round.
"""

from dataclasses import replace

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.kernels.forests import boost, gather
from kinrl.kernels.pool import parallel_map
from kinrl.models.boosting import GROWING_ROWS, LEAF_PRIOR, Binned, Shape, boosted
from kinrl.policies.forests import Forest

_BASELINE, _DEPARTURE = Shape(60, 16, 0.2), Shape(50, 8, 0.15)


class Trees:
    """Trees grown on some rows, whose leaves can be fitted to other targets for those rows."""

    def __init__(self, features: Floats, rows: Ints, targets: Floats, shape: Shape, rng: np.random.Generator) -> None:
        """`targets` has one for each of the `rows` of `features`."""
        sample = rng.permutation(len(rows))[:GROWING_ROWS]
        binned = Binned.of(features[rows[sample]])
        grown = boosted(binned.codes, targets[sample], shape)[0]
        # The first tree is one leaf, which takes the mean in full.
        forests = [Forest.constant(np.zeros(1)), *map(binned.tree, grown)]
        self.forest, self.bounds = Forest.joined(forests), np.cumsum([0, *(len(each.values) for each in forests)])
        self.leaves = self.forest.leaves_of(features)
        self.own = np.ascontiguousarray(self.leaves[:, rows])
        self.factors = shape.rate / (np.bincount(self.own.ravel(), minlength=self.bounds[-1]) + LEAF_PRIOR)
        self.factors[0] = 1 / (len(rows) + 1)

    def fit(self, residuals: Floats) -> Floats:
        """The leaves' values, which are taken off the residuals in place."""
        values = np.zeros(len(self.factors))
        boost(self.own, self.bounds, self.factors, residuals, values)
        return values

    def predict(self, values: Floats) -> Floats:
        totals = np.zeros(self.leaves.shape[1])
        gather(self.leaves, values, totals)
        return totals


class BoostedQ:
    def __init__(
        self,
        features: Floats,
        rows: Ints,
        moves: Ints,
        count: int,
        targets: Floats,
        levels: Floats,
        rng: np.random.Generator,
    ) -> None:
        """`moves`, `targets` and `levels` are for the `rows` that are fitted. A level is a rough value of the row's
        state. Without it, a move that the logger makes in good states would start out as good everywhere."""
        self.moves, self.places = moves, [np.flatnonzero(moves == move) for move in range(count)]
        self.levels = levels
        residuals = targets - self._means(targets)[moves]
        self.baseline = Trees(features, rows, residuals, _BASELINE, rng)
        self.baseline.fit(residuals)
        self.departures = parallel_map(
            lambda job: Trees(features, rows[job[0]], residuals[job[0]], _DEPARTURE, job[1]),
            zip(self.places, rng.spawn(count), strict=True),
        )

    def fit(self, targets: Floats) -> list[Floats]:
        means = self._means(targets)
        residuals = targets - means[self.moves]
        values = [self.baseline.fit(residuals)]
        for trees, places, mean in zip(self.departures, self.places, means, strict=True):
            values.append(trees.fit(residuals[places]))
            values[-1][0] += mean
        return values

    def predict(self, values: list[Floats]) -> Floats:
        """`[rows, moves]`, for every row of the features."""
        own = [trees.predict(each) for trees, each in zip(self.departures, values[1:], strict=True)]
        return self.baseline.predict(values[0])[:, None] + np.column_stack(own)

    def scorer(self, values: list[Floats], actions: int) -> Forest:
        outputs = np.vstack([np.ones(actions), np.eye(actions)])
        parts = zip([self.baseline, *self.departures], values, outputs, strict=False)
        return Forest.joined([replace(trees.forest, values=np.outer(each, output)) for trees, each, output in parts])

    def _means(self, targets: Floats) -> Floats:
        leads = targets - self.levels
        return np.array([(leads[places].sum() + leads.mean()) / (len(places) + 1) for places in self.places])
