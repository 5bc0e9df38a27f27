"""Whether the propensities fit the actions."""

from dataclasses import dataclass

import numpy as np

from kinrl.logs.episodes import Episodes
from kinrl.logs.labels import quoted

_FAR, _SURE = 0.15, 4.0


@dataclass(frozen=True)
class Misfit:
    warning: str
    fatal: bool
    """No logger could have had these propensities, so nothing weighted by them can be trusted."""


def propensity_misfit(episodes: Episodes, labels: tuple[str, ...]) -> Misfit | None:
    """Over free choices, `1 / propensity` where an action was taken and 0 elsewhere must average 1."""
    actions, weights = episodes.actions[episodes.available], 1 / episodes.known_propensities[episodes.available]
    if len(actions) < 2:
        return None
    counts, sums, squares = (np.bincount(actions, weights**power, len(labels)) for power in (0, 1, 2))
    means = sums / len(actions)
    # The larger of the spread seen and the spread that a mean of 1 would bring.
    errors = np.sqrt(
        np.maximum(squares / len(actions) - means**2, sums / np.maximum(counts, 1) - 1).clip(min=0) / len(actions)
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
    if (means[off] > 1).any() or (len(labels) == 2 and weights.min() > 1.001):
        cure = (
            "--propensity is the probability of the action that was taken, and --treat-probability that of treating; "
            "check that one was not given for the other. No interval is given until they fit."
        )
        return Misfit(found + cure, fatal=True)
    return Misfit(
        found + "Either they are wrong, or the logger never took it in some situations, where its worth is unknown.",
        fatal=False,
    )
