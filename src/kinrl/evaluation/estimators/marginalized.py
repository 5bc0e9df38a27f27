"""Importance weights of the state at each step, with a doubly robust correction.

Each step's weights are regressed on the state before they are carried on, so they do not degenerate as products do.
"""

from collections.abc import Iterator

import numpy as np

from kinrl.arrays import Floats
from kinrl.evaluation.critic import Critic, reward_shares
from kinrl.evaluation.estimators.protocol import Basis, by_parts, cached
from kinrl.evaluation.estimators.residuals import corrected
from kinrl.evaluation.inference import Scores
from kinrl.evaluation.replay import PartReplay, Replay
from kinrl.features.catalogue import is_staged

NAME = "marginalized"
_TRACE = 0.3
"""The share of a weight that is carried on as it is. It makes up for what the state leaves out of the recent past."""
_DENSEST = 12
"""How many times oftener than the logger a policy is taken to meet any state."""


class Marginalized:
    name = NAME
    basis: Basis | None = "model"

    def scores(self, replay: Replay) -> Scores | None:
        return by_parts(replay, NAME, _scores)


def part_scores(replay: PartReplay) -> Scores:
    scores = cached(replay, NAME, _scores)
    assert scores is not None
    return scores


def _scores(replay: PartReplay) -> Scores:
    part = replay.part
    matrix, critic = replay.design.matrix, replay.critic
    if critic is None:
        # With nothing to learn from, every reward is expected to be the mean.
        matrix, moves = matrix[:, :1], replay.chances.shape[1]
        left = np.append(part.estimand.modelled[::-1].cumsum()[::-1], 0)
        means, kinds = np.full((moves, 1), replay.episodes.rewards.mean()), len(reward_shares(replay.episodes, 1))
        critic = Critic(
            left[:, None, None] * means,
            0 * left,
            np.array([means] * kinds),
            np.outer([-np.inf, np.inf], np.ones(len(left))),
        )
    weights, onward = (np.column_stack(each) for each in zip(*_weights(replay), strict=True))
    scores = corrected(replay, critic, matrix, weights, onward)[1]
    return scores.moved_to(np.clip(scores.estimate, *critic.bounds[:, 0])) if weights.shape[1] > 1 else scores


def _weights(replay: PartReplay) -> Iterator[tuple[Floats, Floats]]:
    """For each step, the weight of each held-out row: among all, and among those whose sequel is known."""
    part, episodes = replay.part, replay.episodes
    rows, steps, goes_on = np.flatnonzero(part.held), len(part.estimand.modelled), part.goes_on
    ratios, known = replay.ratios[rows], goes_on | episodes.endings[rows]
    flows = np.flatnonzero(goes_on[:-1] & (np.diff(rows) == 1))
    staged = is_staged(part.estimand.log.episodes.longest) or episodes.timing.settles
    staged &= part.starts is not part.held
    arriving: Floats = part.starts[rows] / part.starts.sum()
    mass, endings = 1.0, episodes.endings[rows]
    for step in range(steps):
        if steps > 1:
            smooth = part.smoothed(arriving).clip(min=0)
            smooth *= episodes.steps[rows] == step if staged else 1
            # An outlying row predicts itself, and would otherwise feed its own weight from step to step.
            smooth = _truncated(smooth, mass, _DENSEST / max(int((smooth > 0).sum()), 1))
            arriving = _TRACE * arriving + (1 - _TRACE) * smooth
        weights = _truncated(arriving * ratios, mass, max(int((arriving > 0).sum()), 1) ** -0.5 if steps > 1 else 1)
        onward = _scaled(weights * known, mass) if step < steps - 1 else 0 * weights
        yield weights, onward
        mass -= float(onward @ endings)
        carried = np.zeros(len(rows))
        carried[flows + 1] = onward[flows]
        arriving = _scaled(carried, mass := max(mass, 0))


def _truncated(weights: Floats, mass: float, share: float) -> Floats:
    """Scaled to the mass, with none much over that share of it (Ionides, 2008)."""
    for _ in range(2):
        weights = _scaled(weights, mass).clip(max=share * mass)
    return _scaled(weights, mass)


def _scaled(weights: Floats, mass: float) -> Floats:
    return weights * (mass / total) if (total := weights.sum()) > 1e-30 else weights
