"""Corrections to a trained simulator, where the log has too few rows to have swayed its networks."""

import numpy as np

from kinrl.arrays import Floats, sums_by
from kinrl.logs.episodes import Episodes
from kinrl.simulator.network import shares_of
from kinrl.simulator.world import Simulator

_MOST_ROWS = 10_000


def ending_offsets(chances: Floats, episodes: Episodes) -> Floats:
    """`[members, moves]`: what to add to the log odds of an ending, so that each move has as many as were logged.

    Endings are too rare to hold their own against the weights' decay, which evens out the moves' hazards. The offsets
    are shrunk by the share of them that noise could explain, after James and Stein (1961).
    """
    count = episodes.action_count + 1
    excess, variance = (
        np.array([sums_by(episodes.moves, own, count) for own in each])
        for each in (episodes.endings - chances, chances * (1 - chances))
    )
    noise = (variance / (variance + 1)).sum(axis=1) / ((excess**2 / (variance + 1)).sum(axis=1) + 1e-12)
    return np.log1p((excess / (variance + 1)).clip(-0.7, 2)) * (1 - noise[:, None]).clip(min=0)


def override_offsets(
    simulator: Simulator,
    episodes: Episodes,
    memories: Floats,
    rows: dict[str, np.ndarray],
    rng: np.random.Generator,
) -> Floats:
    """`[leaves, moves, numbers]`: the mean error of forecasts for a move that is rare in that leaf of the behaviour
    policy.

    A policy may live on such rows, where a network only carries on the trend of those in which the logger liked the
    move. Each mean is shrunk by the share of it that noise could explain.
    """
    shares = np.pad(simulator.behaviour_policy.values, ((0, 0), (0, 1)), constant_values=1)
    cells, rare = simulator.cells_of(episodes), (shares < shares[:, :-1].max(axis=1, keepdims=True) / 2).ravel()
    own = rng.permutation(np.flatnonzero(rare[cells]))[:_MOST_ROWS]
    offsets = np.zeros((shares.size, rows["known"].shape[1]), np.float32)
    if len(own):
        given = memories[own], episodes.moves[own], episodes.repeats[own]
        ahead = simulator.forecast(*given)
        centres = (shares_of(ahead)[..., None] * ahead.centres).sum(axis=2).mean(axis=0)
        errors = rows["departures"][own] - simulator.trend_at(*given) - simulator.trend.errors * centres
        for number in range(1, errors.shape[1]):
            known, error = rows["known"][own, number], errors[:, number]
            counts, sums, squares = (sums_by(cells[own], known * error**power, shares.size) for power in range(3))
            kept = (1 - squares / (sums**2 + 1e-12)).clip(min=0)
            offsets[:, number] = kept * sums / counts.clip(min=1)
    return offsets.reshape(*shares.shape, -1)
