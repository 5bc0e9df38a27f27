"""A critic's value at the starts, plus its weighted Bellman residuals on held-out rows."""

import numpy as np

from kinrl.arrays import Floats, one_hot, sums_by
from kinrl.evaluation.critic import Critic, reward_shares
from kinrl.evaluation.inference import Scores
from kinrl.evaluation.replay import PartReplay


def corrected(
    replay: PartReplay, critic: Critic, matrix: Floats, weights: Floats, onward: Floats
) -> tuple[float, Scores]:
    """The value before the correction, and the sampled units' scores after it.

    `weights` is `[held-out rows, steps]` for each row's reward, as `onward` is for the value of its sequel.
    """
    part, episodes, discounts = replay.part, replay.episodes, replay.part.estimand.modelled
    rows, taken = np.flatnonzero(part.held), one_hot(episodes.moves[part.held], replay.chances.shape[1])
    kinds, shares = episodes.settlements * 1, reward_shares(episodes, len(discounts))
    foreseen = np.column_stack([(matrix[rows] @ each.T * taken).sum(axis=1) for each in critic.rewards])
    following = np.minimum(rows + 1, episodes.rows - 1)
    terms = weights @ discounts * (episodes.rewards[rows] - foreseen[np.arange(len(rows)), kinds[rows]])
    if len(discounts) > 1:
        after = critic.by_step(matrix[following], replay.chances[following] * part.goes_on[:, None])[:, 1:]
        expected = critic.by_step(matrix[rows], taken)[:, :-1] - foreseen @ (shares * discounts)
        terms += (onward * (after - expected)).sum(axis=1)
    starts = part.starts[rows]
    first = (critic.at_steps(matrix[part.starts], np.zeros(starts.sum(), int)) * replay.chances[part.starts]).sum(
        axis=1
    )
    terms[starts] += (first - first.mean()) / len(first)
    sizes, total = part.sizes, weights @ discounts
    totals = first.mean() * sizes + sizes.sum() * sums_by(part.places, terms)
    leverage = np.count_nonzero(sizes) * sums_by(part.places, total) / (np.abs(total.sum()) or 1)
    return float(first.mean()), Scores(totals, sizes, leverage)
