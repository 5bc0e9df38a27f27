"""A score for each logged decision, whose sum over the decisions that a policy agrees with estimates its gain.

Eq. 11 of Li, Liao and Carin weighs a reward by the product of all the importance ratios before it. Its first-order
expansion about the logger has one ratio for each decision, times that decision's advantage.
"""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, means_by, numbered, sums_by
from kinrl.logs.episodes import Episodes
from kinrl.models.returns import discounted_sums
from kinrl.policies.alphabet import Alphabet

_TRACE_DECAY = 0.8
"""The lambda of generalised advantage estimation."""
_CRITIC_PRIOR_ROWS = 5
"""An observation's value is shrunk towards its task's mean as if by this many rows."""
_SKILL_PRIOR_MEAN = 0.5
"""Of a normal prior with unit variance. It is positive so that the logger is followed where the log is silent."""
_PREDICTION_ROWS = 50
"""How many observed advantages of an action the prediction from the logger's preference is worth."""
_MOST_LEANING = 10


@dataclass(frozen=True, eq=False)
class Advantages:
    """Arrays are `[rows]`, and advantages are in their own task's standard deviations."""

    observed: Floats
    predicted: Floats
    """What the logger's preference for the action predicts of its advantage, over the propensity."""
    propensities: Floats
    symbols: Ints

    @classmethod
    def of(cls, episodes: Episodes, discount: float) -> "Advantages":
        symbols = Alphabet.seen_in(episodes).symbols(episodes.observations)
        tasks, choices = episodes.per_row(episodes.tasks), episodes.open_actions.sum(axis=1)
        # A task of one row has no baseline of its own, so all such tasks share one.
        tasks = np.where(np.bincount(tasks)[tasks] > 1, tasks, tasks.max() + 1)
        states, free, propensities = numbered(tasks, symbols), choices > 1, episodes.known_propensities
        observed = _standardized(_generalized_advantages(episodes, tasks, states, discount), tasks, free)
        preferences = (propensities - 1 / choices) * free
        leanings = np.maximum(preferences / propensities, -_MOST_LEANING)
        skill = _skill(episodes, observed, preferences, leanings, free)
        return cls(observed, skill * leanings, propensities, symbols)

    def scores(self, rows: Ints) -> Floats:
        """For these rows taken together: a doubly robust score whose weight is shrunk by implicit exploration.

        A constant is added to each propensity, and the prediction fills the share of the weight that this takes away.
        Many rows for each observation leave plain inverse propensity weighting, and few leave the prediction.
        """
        symbols = self.symbols[rows]
        added = _PREDICTION_ROWS / np.bincount(symbols)[symbols].mean()
        return (self.observed[rows] + added * self.predicted[rows]) / (self.propensities[rows] + added)


def _generalized_advantages(episodes: Episodes, tasks: Ints, states: Ints, discount: float) -> Floats:
    """The critic is the mean return after each observation in each task."""
    rewards = episodes.rewards
    if episodes.length_is_earned:
        rewards = rewards / np.where(sizes := means_by(tasks, abs(rewards)), sizes, 1)[tasks]
    else:  # A record's end must not look like a loss of reward.
        rewards = _standardized(rewards, tasks, np.ones(len(tasks), bool))
    returns = discounted_sums(episodes, rewards, discount)
    usual = means_by(tasks, returns)[tasks]
    values = usual + (sums_by(states, returns - usual) / (np.bincount(states) + _CRITIC_PRIOR_ROWS))[states]
    following = np.roll(values, -1)
    following[episodes.lasts] = usual[episodes.lasts] * ~episodes.ended
    return discounted_sums(episodes, rewards + discount * following - values, discount * _TRACE_DECAY).round(9)


def _standardized(values: Floats, tasks: Ints, counted: Bools) -> Floats:
    """Within each task. Rows that are not counted, and tasks whose values differ only by rounding, get 0."""
    means = means_by(tasks, values, counted * 1.0)
    centred = (values - means[tasks]) * counted
    spreads = np.sqrt(means_by(tasks, centred**2, counted * 1.0))
    return centred / np.where(spreads > 1e-9 * abs(means), spreads, np.inf)[tasks]


def _skill(episodes: Episodes, advantages: Floats, preferences: Floats, leanings: Floats, free: Bools) -> float:
    """The posterior mean slope of an action's advantage on the logger's probability of it, over all tasks."""
    contrasts = (leanings - leanings.sum() / (free.sum() or 1)) * free
    terms, exposure = episodes.per_episode(contrasts * advantages), contrasts @ preferences
    if not terms.any():
        return _SKILL_PRIOR_MEAN
    # Decisions of one episode share their luck, but a few long episodes cannot show by how much.
    variance = max(len(terms) * terms.var(), contrasts @ contrasts)
    return float((_SKILL_PRIOR_MEAN + exposure * terms.sum() / variance) / (1 + exposure**2 / variance))
