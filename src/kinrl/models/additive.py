"""A policy for logs in which actions do not steer what is seen, such as most trials and one-step choices.

Mean rewards are sums of effects, each shrunk by empirical Bayes. An action's effect varies with an observation, or with
the last few actions, only where the log shows that it does, so noise leaves a constant rule.
"""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats, Ints, means_by, one_hot
from kinrl.logs.episodes import Episodes
from kinrl.models.carry_over import CarryOver
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.deterministic import DeterministicController, alike_nodes

_SHOWN = 2.0
"""In standard errors: the evidence needed that an action's effect varies."""
_LEAST_SIGNAL = 0.01
_SWEEPS, _PLANNING_SWEEPS = 5, 100
_ROWS_TO_RULE_OUT = 10


@dataclass(frozen=True, eq=False)
class AdditiveRewardModel:
    alphabet: Alphabet
    rewards: Floats
    """`[symbols, actions]`, as is `counts`."""
    counts: Ints
    carry_over: CarryOver | None

    @classmethod
    def of(cls, episodes: Episodes) -> "AdditiveRewardModel":
        alphabet, free = Alphabet.seen_in(episodes), episodes.available
        shape = len(alphabet), episodes.action_count
        cells = np.ravel_multi_index((alphabet.symbols(episodes.observations), episodes.actions), shape)
        counts = np.bincount(cells[free], minlength=shape[0] * shape[1]).reshape(shape)
        if not free.any():
            return cls(alphabet, np.zeros(shape), counts, None)
        rewards = _shrunk_means(alphabet.codes, cells[free], episodes.rewards[free], shape)
        return cls(alphabet, rewards, counts, CarryOver.shown_by(episodes, episodes.rewards - rewards.flat[cells]))

    @property
    def lags(self) -> int:
        return len(self.carry_over.weights) if self.carry_over else 0

    def predicted(self, episodes: Episodes) -> Floats:
        rewards = self.rewards[self.alphabet.symbols(episodes.observations), episodes.actions]
        return rewards + self.carry_over.predicted(episodes) if self.carry_over else rewards

    def policy(self, episodes: Episodes, discount: float) -> DeterministicController:
        """It takes no action that the logger avoided, everywhere or at a common observation."""
        actions, default = episodes.action_count, episodes.default_action
        tried = self.counts > 0
        tried[self.counts.sum(axis=1) < _ROWS_TO_RULE_OUT * actions] = tried.any(axis=0)
        # A history is the last few actions, as the digits of a number whose lowest is the latest.
        histories = np.arange(actions**self.lags)
        onward = (histories[:, None] * actions + np.arange(actions)) % len(histories)
        carried = np.zeros(onward.shape)
        if self.carry_over:
            for lag, weight in enumerate(self.carry_over.weights):
                carried += weight * self.carry_over.effects[histories // actions**lag % actions]
        shares, forced = self.counts.sum(axis=1) / episodes.rows, 1 - episodes.available.mean()
        discount *= 1 - len(episodes) / episodes.rows
        now, values = np.where(tried, self.rewards, -np.inf), np.zeros(len(histories))
        for _ in range(_PLANNING_SWEEPS if self.carry_over else 0):
            later = carried + discount * values[onward]
            values = (now + later[:, None]).max(axis=2) @ shares + forced * later[:, default]
        best = (now + (carried + discount * values[onward])[:, None]).argmax(axis=2)
        first = default * sum(actions**lag for lag in range(self.lags))
        return _smallest(self.alphabet, best, np.column_stack([onward, onward[:, default]]), first)


def _smallest(alphabet: Alphabet, best: Ints, onward: Ints, first: int) -> DeterministicController:
    """The graph that acts by `best[history, symbol]`, where `onward[history, move]` is the next history."""
    actions = onward.shape[1] - 1
    pairs, places = np.unique(np.arange(len(best))[:, None] * actions + best, return_inverse=True)
    links = places.reshape(best.shape)[onward[pairs // actions]]
    nodes, kept = alike_nodes(pairs % actions, links.reshape(len(pairs), -1))
    start, successor = nodes[places.reshape(best.shape)[first]], nodes[links[kept]].transpose(1, 2, 0)
    emission = one_hot(pairs[kept] % actions, actions)
    return DeterministicController(alphabet, start.astype(np.int16), emission, successor.astype(np.int16, order="C"))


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
    noise = max(float(values @ values - explained) / max(len(values) - int(levels), 1), 1e-12)
    excess = explained / noise - (freedom := levels - fixed)
    if freedom < 1 or len(values) == levels or excess < needed * np.sqrt(2 * freedom):
        return np.zeros(len(labels))
    return (sums / (counts + len(values) / max(excess, _LEAST_SIGNAL)))[labels]
