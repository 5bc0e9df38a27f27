"""Fitted Q evaluation, linear in a model's beliefs."""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats, normalized
from kinrl.logs.episodes import Episodes
from kinrl.policies.model import Model

_MAX_FEATURES = 600
_RIDGE = 0.3


@dataclass(frozen=True, eq=False)
class Critic:
    """A policy's Q. It takes only beliefs from the model; rewards and transitions come from the rows."""

    model: Model
    weights: Floats
    """`[steps, moves, features]`."""
    split: bool
    """Features are beliefs for each action that the policy would take, since Q bends where its choice changes."""

    @classmethod
    def fit(cls, model: Model, episodes: Episodes, chances: Floats, discounts: Floats) -> "Critic":
        """`chances` is `[rows, moves]` under the policy, and `discounts` gives the weight of each step that counts."""
        moves = episodes.action_count + 1
        size = model.states * moves**2
        split = size <= min(_MAX_FEATURES, episodes.rows // 20)
        features = _features(model, episodes, chances, split)
        width, middle = features.shape[1], episodes.rewards.mean()
        known = ~np.isin(np.arange(episodes.rows), episodes.lasts[~episodes.ended])
        rewards, onward = np.zeros((moves, width)), np.zeros((moves, width, moves * width))
        for move in range(moves):
            rows = np.flatnonzero(episodes.moves == move)
            rewards[move] = middle + _ridge(features[rows], episodes.rewards[rows] - middle)
            rows = rows[known[rows]]
            after = np.minimum(rows + 1, episodes.rows - 1)
            following = (chances[after, :, None] * features[after, None]).reshape(len(rows), moves * width)
            following[episodes.endings[rows]] = 0
            typical = following.mean(axis=0) if len(rows) else 0
            onward[move] = typical + _ridge(features[rows], following - typical)
        weights, mass = np.zeros((len(discounts) + 1, moves, width)), 0.0
        low, high = min(episodes.rewards.min(), 0), max(episodes.rewards.max(), 0)
        for step in reversed(range(len(discounts))):
            ratio = discounts[step + 1] / discounts[step] if step + 1 < len(discounts) and discounts[step] else 0
            mass = 1 + ratio * mass
            # Off-policy least squares can run away, and no return lies outside these bounds.
            weights[step] = (rewards + ratio * (onward @ weights[step + 1].ravel())).clip(low * mass, high * mass)
        return cls(model, weights, split)

    def guesses(self, episodes: Episodes, chances: Floats) -> tuple[Floats, Floats]:
        """`[rows]` each: Q of the logged move, and its mean under the policy. Both are 0 past the last step."""
        features, steps = (
            _features(self.model, episodes, chances, self.split),
            episodes.steps.clip(max=len(self.weights) - 1),
        )
        weights = self.weights
        by_move = np.column_stack(
            [np.einsum("rf,rf->r", features, weights[steps, move]) for move in range(weights.shape[1])]
        )
        return by_move[np.arange(episodes.rows), episodes.moves], np.einsum("rm,rm->r", by_move, chances)


def move_chances(episodes: Episodes, probabilities: Floats) -> Floats:
    """`[rows, moves]` from a policy's `[rows, actions]`: where the default was forced, the policy too is forced."""
    chances = np.zeros((episodes.rows, episodes.action_count + 1), np.float32)
    chances[:, : probabilities.shape[1]] = probabilities * episodes.available[:, None]
    chances[:, -1] = ~episodes.available
    return chances


def _features(model: Model, episodes: Episodes, chances: Floats, split: bool) -> Floats:
    beliefs = normalized(model.beliefs(episodes))
    return (chances[:, :, None] * beliefs[:, None]).reshape(episodes.rows, -1) if split else beliefs


def _ridge(inputs: Floats, targets: Floats) -> Floats:
    return np.linalg.solve(inputs.T @ inputs + _RIDGE * np.eye(inputs.shape[1]), inputs.T @ targets)
