"""How much of a policy's behaviour the log supports."""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats
from kinrl.evaluation.replay import Replay
from kinrl.logs.labels import listing
from kinrl.models.behaviour import visit_weights

LEAST_SUPPORT = 0.95
_SURE, _UNTRIED, _WINDOW = 3.0, 0.01, 3


@dataclass(frozen=True)
class Overlap:
    logged: float
    """The supported share of its decisions in the logger's situations, as `visited` is in those that it leads to."""
    visited: float
    untried: tuple[str, ...]
    """Actions that it takes and the logger never did."""

    @classmethod
    def of(cls, replay: Replay) -> "Overlap":
        estimand = replay.estimand
        episodes, labels = estimand.log.episodes, np.array(estimand.log.codebook.actions)
        shares, weights, cases, uses = [], [], [], np.zeros(len(labels))
        for each in replay.parts:
            rows, chances = each.part.held & each.episodes.available, each.chances[:, :-1]
            # A ratio averages the share of the policy's probability that lies on actions the logger could have taken.
            shares.append(
                (each.ratios if estimand.tried is None else (chances * estimand.tried[each.part.rows]).sum(axis=1))[
                    rows
                ]
            )
            weights.append(visit_weights(each.episodes, chances, _WINDOW)[rows])
            cases.append(each.episodes.row_weights[rows])
            uses += chances[rows].sum(axis=0)
        share, visits = np.concatenate(shares), np.concatenate(weights)
        never = (np.bincount(episodes.moves, minlength=len(labels) + 1)[:-1] == 0) & (uses > _UNTRIED * uses.sum())
        most = 1 - uses[never].sum() / (uses.sum() or 1)
        logged, visited = (
            float(min(_mean(share, each * np.concatenate(cases), exact=estimand.tried is not None), most))
            for each in (np.ones(len(share)), visits)
        )
        return cls(logged, visited, tuple(labels[never].tolist()))

    @property
    def unsupported(self) -> float:
        """The share of decisions without support, if it is so large that the policy gets no interval; or 0."""
        return 1 - min(self.logged, self.visited) if self.untried or self.visited < LEAST_SUPPORT else 0.0

    @property
    def warnings(self) -> list[str]:
        if self.untried:
            return [f"The policy takes {listing(self.untried)}, which the logger never tried, so no interval is given."]
        if (least := min(self.logged, self.visited)) >= LEAST_SUPPORT:
            return []
        return [
            f"In {1 - least:.0%} of its decisions, the policy takes an action that the logger all but never "
            "took in such a situation. The log cannot show what those earn, so what rests on them has no interval."
        ]


def _mean(shares: Floats, weights: Floats, *, exact: bool) -> float:
    """A mean of ratios is noisy, and counts as 1 unless it is surely less."""
    if not weights.any():
        return 1.0
    mean = np.average(shares, weights=weights)
    # The larger of the spread seen and the spread that a mean of 1 would bring.
    variance = np.maximum(shares.var(), shares @ shares / (shares.sum() or 1) - 1)
    variance *= (weights @ weights) / weights.sum() ** 2
    return (
        float(mean)
        if exact
        or (shares.any() and mean + _SURE * np.sqrt(variance) < LEAST_SUPPORT)
        or (len(shares) > 300 and not shares.any())
        else 1.0
    )
