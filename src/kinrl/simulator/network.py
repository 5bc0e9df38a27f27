"""What each member of the ensemble predicts from the memory and a move. It runs in NumPy and in JAX alike."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

MEMBERS, COMPONENTS = 2, 3
_LEAST_SPREAD = 0.05
"""Of a component, against that of the column's changes. A value that recurs exactly would otherwise take over."""

Weights = dict[str, Any]


class Forecast(NamedTuple):
    """Each begins `[members, rows]`."""

    means: Any
    """`[3]`: of the reward if the episode goes on, of the log of what the time to the next row adds to the discount,
    and of the reward if it ends. Were the rewards one, a run could collect a final prize again and again."""
    shares: Any
    """`[components]`: logits."""
    centres: Any
    """`[components, numbers]`."""
    spreads: Any
    logits: Any
    """`[components, outcomes]`: for the end, and then for each label of each column of labels."""


def hidden(weights: Weights, memory: Any, moves: Any, arrays: Any = np) -> Any:
    """`moves` are rows of factors. They scale the first layer as well as shift it, since effects multiply."""
    first = memory @ weights["first"] + weights["first bias"]
    shift, scale = arrays.split(moves @ weights["move"], 2, axis=-1)
    first = _swish(first * (1 + scale) + shift, arrays)
    return first + _swish(first @ weights["second"] + weights["second bias"], arrays)


def forecast(weights: Weights, last: Any, numbers: int, arrays: Any = np) -> Forecast:
    out = last @ weights["out"] + weights["out bias"]
    out = out.reshape(*out.shape[:-1], COMPONENTS, -1)
    shares, centres, spreads, logits = arrays.split(out, [1, 1 + numbers, 1 + 2 * numbers], axis=-1)
    spreads = _LEAST_SPREAD + arrays.exp(arrays.minimum(spreads, 3))
    return Forecast(last @ weights["means"] + weights["means bias"], shares[..., 0], centres, spreads, logits)


def shares_of(ahead: Forecast) -> Any:
    """The components' probabilities. `softmax` is slow over so short an axis."""
    odds = np.exp((ahead.shares - ahead.shares[..., :1]).clip(max=50))
    return odds / np.einsum("...k->...", odds)[..., None]


def ending_chances(ahead: Forecast, shares: Any) -> Any:
    """Given the components' probabilities."""
    return np.einsum("...k,...k->...", shares, expit(ahead.logits[..., 1] - ahead.logits[..., 0]))


def mean_rewards(ahead: Forecast, ending: Any) -> Any:
    """Given the chances of an ending."""
    return ahead.means[..., 0] + ending * (ahead.means[..., 2] - ahead.means[..., 0])


def open_logits(weights: Weights, memory: Any, arrays: Any = np) -> Any:
    """Whether there is a choice, and whether each action is open."""
    return _swish(memory @ weights["open"] + weights["open bias"], arrays) @ weights["opened"] + weights["opened bias"]


def _swish(values: Any, arrays: Any) -> Any:
    half = values / 2
    return half + half * arrays.tanh(half)
