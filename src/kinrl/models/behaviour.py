"""What the propensities give away about the logger."""

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, means_by
from kinrl.logs.episodes import Episodes
from kinrl.models.returns import discounted_sums
from kinrl.policies.alphabet import Alphabet

_ROUNDING = 0.02  # Propensities are often logged to two or three digits.
_MOST_WEIGHT = 10
STRETCH, _FEW_STRETCHES = 3, 200


def open_counts(episodes: Episodes) -> Ints | int:
    return episodes.action_count if episodes.allowed is None else episodes.allowed.sum(axis=1)


def is_blind(episodes: Episodes) -> bool:
    """Whether each action always had the same probability, so that the logger's choices carry no news."""
    if episodes.propensities is None:
        return False
    free = episodes.available
    actions, propensities = (
        episodes.actions[free],
        (episodes.propensities * open_counts(episodes))[free] / episodes.action_count,
    )
    low, high = np.ones(episodes.action_count), np.zeros(episodes.action_count)
    np.minimum.at(low, actions, propensities)
    np.maximum.at(high, actions, propensities)
    return bool((high - low < _ROUNDING).all())


def effective_stretches(ratios: Floats, rows: int) -> float:
    """How often a log of so many rows shows `STRETCH` decisions running of the policy with these importance ratios.

    This is Kish's effective sample size, were the steps independent.
    """
    return rows * _efficiency(ratios) ** STRETCH


def well_shown(ratios: Floats, rows: int, steps: int) -> Bools:
    """`[steps]`: whether such a log often shows so many of the policy's decisions running."""
    return rows * _efficiency(ratios) ** np.arange(steps) >= _FEW_STRETCHES


def _efficiency(ratios: Floats) -> float:
    return float(ratios.mean() ** 2 / (np.mean(np.square(ratios)) or 1))


def seldom_strays(episodes: Episodes, rows: int) -> bool:
    """Whether a log of so many rows like these hardly shows the logger's rare choices close together. No test could
    then tell whether their effects wear off or build up."""
    if episodes.propensities is None or not episodes.available.any():
        return False
    uniform = (1 / (episodes.propensities * open_counts(episodes)))[episodes.available]
    return effective_stretches(uniform, rows) < min(_FEW_STRETCHES, rows / 2**STRETCH)


def favoured(episodes: Episodes) -> Bools:
    """`[rows]`: the logger chose an action that it liked better than chance, rather than exploring.

    Without propensities every free choice counts.
    """
    if episodes.propensities is None:
        return episodes.available
    return episodes.available & (episodes.propensities > (1 + _ROUNDING) / open_counts(episodes))


def agreement(episodes: Episodes, probabilities: Floats) -> float:
    """The share of the logger's favoured actions that a policy with these `[rows, actions]` would take too.

    Each action counts alike, since a rare one may be the correction that all depends on.
    """
    rows = np.flatnonzero(favoured(episodes))
    actions = np.unique(episodes.actions[rows], return_inverse=True)[1]
    return float(means_by(actions, probabilities[rows, episodes.actions[rows]]).mean()) if len(rows) else 0.0


def skill(episodes: Episodes, discount: float) -> float:
    """How many standard errors better the logger's own choices turned out than its exploring ones.

    This is the gain of its choice over a uniform one, for one decision. It needs no model, and no weights multiply.
    """
    if episodes.propensities is None or len(episodes) < 2:
        return 0.0
    left = episodes.per_row(episodes.lengths) - episodes.steps
    symbols = Alphabet.seen_in(episodes).symbols(episodes.observations)
    returns = discounted_sums(episodes, episodes.rewards, discount)
    if not episodes.length_is_earned:
        returns -= episodes.rewards.mean() * (left if discount == 1 else (1 - discount**left) / (1 - discount))
    returns -= means_by(symbols, returns)[symbols]
    leanings = np.maximum(1 - 1 / (open_counts(episodes) * episodes.propensities), -_MOST_WEIGHT) * episodes.available
    terms = episodes.per_episode(leanings * returns)
    return float(terms.sum() / np.sqrt(terms @ terms)) if terms.any() else 0.0


def visit_weights(episodes: Episodes, chances: Floats, window: int) -> Floats:
    """`[rows]`, of mean 1: how much oftener a policy would meet each, going by the last few actions before it.

    This is the partial-history importance weighting of Hu and Wager (2023).
    """
    ratios = chances[np.arange(episodes.rows), episodes.actions] / episodes.known_propensities
    ratios = np.where(episodes.available, ratios.clip(max=_MOST_WEIGHT), 1)
    weights = np.prod([episodes.lagged(ratios, 1, lag) for lag in range(1, window + 1)], axis=0)
    return weights / (weights.mean() or 1)
