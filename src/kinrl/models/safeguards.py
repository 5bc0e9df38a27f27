"""What the logger does at the extremes of a number, which a policy keeps to.

A logger that corrects a drift seldom lets it go far, so no model learns what else would work there, or that nothing
does. This is the baseline bootstrapping of Laroche, Trichelair and Tachet des Combes (2019), for each number's tails.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtrc

from kinrl.arrays import Bools, Floats, Ints
from kinrl.features.history import NUMBER, History, inputs_of
from kinrl.logs.bins import roundest
from kinrl.logs.episodes import Episodes
from kinrl.models.behaviour import favoured
from kinrl.policies.forests import Forest, nudged

_TAIL_ROWS, _TAIL_SHARE = 45, 0.015
"""A tail is no larger than either. Further in, the logger's exploring has shown what other actions do."""
_LEAST_ROWS = 10
"""Unless it takes more to hold this many, where values are tied."""
_MOST_ROWS, _LEVEL = 100_000, 1e-3


@dataclass(frozen=True)
class Safeguard:
    """Where the feature is `over` the threshold, or else at most that, take the action."""

    feature: int
    over: bool
    threshold: float
    action: int

    def put_before(self, tree: Forest, values: Floats) -> Forest:
        """The tree under a new root, whose other branch is a leaf with these values."""
        root, children = (np.where(links < 0, links, links + 1) for links in (tree.roots, tree.children))
        branches = [root[0], ~len(tree.values)]
        return Forest(
            np.zeros(1, np.int64),
            np.append(self.feature, tree.splits),
            np.append(self.threshold, tree.thresholds),
            np.vstack([branches if self.over else branches[::-1], children]),
            np.vstack([tree.values, values]),
        )

    def is_kept_by(self, tree: Forest) -> bool:
        """Whether the tree takes the action once the feature is far enough out, whatever the others are."""

        def kept(node: int) -> bool:
            if node < 0:
                return bool(tree.values[~node].argmax() == self.action)
            branches = tree.children[node]
            return all(map(kept, branches[[int(self.over)]] if tree.splits[node] == self.feature else branches))

        return kept(tree.roots[0])


def safeguards_of(episodes: Episodes, history: History, columns: Collection[int]) -> list[Safeguard]:
    """For the features that are these columns' latest numbers. Where two apply, the later one holds."""
    places = [
        place
        for place, each in enumerate(history.features)
        if each.summary == "latest" and each.code == NUMBER and each.input in columns
    ]
    if not places:
        return []
    episodes = episodes.sample(_MOST_ROWS, np.random.default_rng(0))
    free = episodes.available
    features = history.keeping(np.array(places)).values(episodes.offsets, inputs_of(episodes))[free]
    actions, liked = episodes.actions[free], favoured(episodes)[free]
    found: list[Safeguard] = []
    for place, values in zip(places, features.T, strict=True):
        for sign in (1, -1):
            rows = _tail(sign * values)
            while (habit := min(_habits(rows, values, actions, liked), default=None)) and habit[0] < _LEVEL:
                _, size, action = habit
                low, high = sorted(values[rows[size - 1 : size + 1]])
                threshold = nudged(np.array(-roundest(-high, -low)), float(np.ptp(values)))
                if found and (last := found[-1]) == replace(last, feature=place, over=sign > 0, action=action):
                    found.pop()
                found.append(Safeguard(place, sign > 0, float(threshold), action))
                rows = rows[size:]
    return found[::-1]


def _tail(values: Floats) -> Ints:
    """The rows with the greatest values, in order, and one more."""
    rows = np.argsort(-values, kind="stable")[: int(_TAIL_SHARE * len(values)) + 1]
    tied = values[rows] >= values[rows[:_LEAST_ROWS]].min(initial=np.inf)
    return rows[: max(_TAIL_ROWS, tied.sum()) + 1]


def _habits(rows: Ints, values: Floats, actions: Ints, liked: Bools) -> Iterator[tuple[float, int, int]]:
    """Each run of the first `rows` that mostly has one action, and where the logger liked no other: the binomial chance
    of so many at the whole log's rate, the run's size, and the action."""
    for action in np.unique(actions[rows]):
        taken = actions == action
        unopposed = ~np.logical_or.accumulate((liked & ~taken)[rows])
        sizes = 1 + np.flatnonzero((np.diff(values[rows]) != 0) & unopposed[:-1])
        for marked in (taken, taken & liked):
            counts = marked[rows].cumsum()[sizes - 1]
            chances = bdtrc(counts - 1, sizes, (marked.sum() - counts + 1) / len(marked))
            mostly = 2 * counts > sizes
            yield from ((own, size, int(action)) for own, size in zip(chances[mostly], sizes[mostly], strict=True))
