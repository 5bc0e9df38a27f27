"""Whether the propensities fit the actions."""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import spans
from kinrl.logs.episodes import Episodes
from kinrl.logs.labels import quoted

_FAR, _SURE = 0.15, 4.0


@dataclass(frozen=True)
class Misfit:
    warning: str
    fatal: bool
    """No logger could have had these propensities, so nothing weighted by them can be trusted."""


def propensity_misfit(episodes: Episodes, labels: tuple[str, ...]) -> Misfit | None:
    """Over the free choices in which an action was open, `1 / propensity` if it was taken and else 0 must average 1."""
    counts, sums, squares, occasions = np.zeros((4, len(labels)))
    lightest, by_row = np.inf, episodes.row_weights if "weight" in episodes.record else None
    for span in spans(episodes.rows):
        free = episodes.available[span]
        if episodes.allowed is not None:
            free = free & (episodes.allowed[span].sum(axis=1) > 1)
        actions, weights = episodes.actions[span][free], 1 / episodes.known_propensities[span][free]
        cases = np.ones(len(actions)) if by_row is None else by_row[span][free]
        for total, terms in zip((counts, sums, squares), (cases, cases * weights, (cases * weights) ** 2), strict=True):
            total += np.bincount(actions, terms, len(labels))
        occasions += cases.sum() if episodes.allowed is None else cases @ episodes.allowed[span][free]
        lightest = weights.min(initial=lightest)
    if counts.sum() < 2:
        return None
    occasions = np.maximum(occasions, 1)
    means = sums / occasions
    # The larger of the spread seen and the spread that a mean of 1 would bring.
    errors = np.sqrt(
        np.maximum(squares / occasions - means**2, sums / np.maximum(counts, 1) - 1).clip(min=0) / occasions
    )
    off = (counts > 0) & (np.abs(means - 1) > np.maximum(_FAR, _SURE * errors))
    if not off.any():
        return None
    worst = int(np.where(off, np.abs(np.log(means + ~off)), 0).argmax())
    found = (
        f"The propensities do not fit the actions: the mean weight of {quoted(labels[worst])} "
        f"is {means[worst]:.2f}, and should be 1. "
    )
    # A mean below 1 is honest where the logger sometimes ruled the action out, and then some row had no choice left.
    if (means[off] > 1).any() or (len(labels) == 2 and lightest > 1.001):
        cure = (
            "--propensity is the probability of the action that was taken, and --treat-probability that of treating; "
            "check that one was not given for the other. No interval is given until they fit."
        )
        return Misfit(found + cure, fatal=True)
    return Misfit(
        found + "Either they are wrong, or the logger never took it in some situations, where its worth is unknown. "
        "If it was not open there, say so with --allowed.",
        fatal=False,
    )
