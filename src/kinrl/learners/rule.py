"""The action with the best immediate reward at each observation, for logs in which actions steer nothing.

Mean rewards are sums of effects, each shrunk by empirical Bayes. An action's effect varies with an observation only
where the log shows that it does, so noise leaves a constant rule.
"""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats, Ints, means_by
from kinrl.logs.episodes import Episodes
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.graph import Graph

_SHOWN = 2.0
"""In standard errors: the evidence needed that an action's effect varies."""
_LEAST_SIGNAL = 0.01
_SWEEPS = 5
_ROWS_TO_RULE_OUT = 10


@dataclass(frozen=True, eq=False)
class Rule:
    alphabet: Alphabet
    rewards: Floats
    """`[symbols, actions]`, as is `counts`."""
    counts: Ints

    @classmethod
    def of(cls, episodes: Episodes) -> "Rule":
        alphabet, free = Alphabet.seen_in(episodes), episodes.available
        symbols, actions = alphabet.symbols(episodes.observations[free]), episodes.actions[free].astype(int)
        shape = len(alphabet), episodes.action_count
        cells = np.ravel_multi_index((symbols, actions), shape)
        counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
        rewards = _shrunk_means(alphabet.codes, cells, episodes.rewards[free], shape) if free.any() else np.zeros(shape)
        return cls(alphabet, rewards, counts)

    def predicted(self, episodes: Episodes) -> Floats:
        return self.rewards[self.alphabet.symbols(episodes.observations), episodes.actions]

    def policy(self) -> Graph:
        """It takes no action that the logger avoided, everywhere or at a common observation."""
        tried = self.counts > 0
        tried[self.counts.sum(axis=1) < _ROWS_TO_RULE_OUT * tried.shape[1]] = tried.any(axis=0)
        return Graph.reactive(self.alphabet, np.where(tried, self.rewards, -np.inf).argmax(axis=1), tried.shape[1])


def _shrunk_means(codes: Ints, cells: Ints, rewards: Floats, shape: tuple[int, int]) -> Floats:
    """`[symbols, actions]`: effects of the action, of each column, of each with the action, and of all together."""
    symbols, actions = np.indices(shape).reshape(2, -1)
    columns = [column[symbols] for column in codes.T.astype(int)]
    means, residuals = np.full(len(symbols), rewards.mean()), rewards - rewards.mean()

    mains = [actions, *columns]
    effects = [np.zeros(len(cells)) for _ in mains]
    for _ in range(_SWEEPS):
        for labels, effect in zip(mains, effects, strict=True):
            step = means_by(labels[cells], residuals)[labels[cells]]
            effect += step
            residuals -= step
    for labels, effect in zip(mains, effects, strict=True):
        means += _shrunk(labels, cells, effect + residuals, 1, -np.inf)

    for contexts in [*columns, *([symbols] if len(columns) > 1 else [])]:
        within = residuals - means_by(contexts[cells], residuals)[contexts[cells]]
        fixed = len(np.unique(contexts[cells])) + len(np.unique(actions[cells])) - 1
        joint = _shrunk(contexts * shape[1] + actions, cells, within, fixed, _SHOWN)
        means += joint
        residuals -= joint[cells]
    return means.reshape(shape)


def _shrunk(labels: Ints, cells: Ints, values: Floats, fixed: int, needed: float) -> Floats:
    """`[cells]`: each label's posterior mean, or 0 if the labels differ by fewer than `needed` standard errors.

    `fixed` is how many degrees of freedom the values have already lost.
    """
    counts, sums = (np.bincount(labels[cells], weights, labels.max() + 1) for weights in (None, values))
    levels, explained = np.count_nonzero(counts), (sums**2 / np.maximum(counts, 1)).sum()
    noise = max((values @ values - explained) / max(len(values) - levels, 1), 1e-12)
    excess = explained / noise - (freedom := levels - fixed)
    if freedom < 1 or len(values) == levels or excess < needed * np.sqrt(2 * freedom):
        return np.zeros(len(labels))
    return (sums / (counts + len(values) / max(excess, _LEAST_SIGNAL)))[labels]
