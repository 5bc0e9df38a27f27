"""Estimating what the logger would do, where the log does not say."""

import numpy as np

from kinrl.arrays import Floats, Ints, normalized, numbered
from kinrl.learners.controller import ControllerData, episode_weights, tempered
from kinrl.logs.episodes import Episodes
from kinrl.policies.alphabet import Alphabet

_FIT_ROWS, _SYMBOLS = 30_000, 256
_STRENGTHS = (3.0, 30.0, 300.0)
_LEAST = 0.005
_CLEARLY = 2.0


def estimated_propensities(episodes: Episodes, sides: Ints, rng: np.random.Generator) -> Floats:
    """`[rows]`, from the task, the observation, the last move, or a controller's memory of the whole episode.

    Each of those is taken up only if it clearly predicts held-out actions better. `sides` splits episodes in two.
    """
    free, actions = episodes.available, episodes.actions
    shares = normalized(np.bincount(actions[free], minlength=episodes.action_count) + 1e-9)
    best = np.broadcast_to(shares.astype(np.float32), (episodes.rows, len(shares)))
    symbols, last = (
        Alphabet.seen_in(episodes).symbols(episodes.observations),
        episodes.lagged(episodes.moves, -1),
    )
    tasks = episodes.per_row(episodes.tasks)

    def adopt(candidates: list[Floats]) -> Floats:
        gains = [np.log(_taken(candidate, episodes) / _taken(best, episodes)) for candidate in candidates]
        top = int(np.argmax([gain.sum() for gain in gains]))
        return candidates[top] if gains[top].sum() > _CLEARLY * np.sqrt(gains[top] @ gains[top]) else best

    for contexts in (*episodes.observations.T, symbols, numbered(symbols, last)):
        best = adopt([_refined(best, contexts, episodes, strength) for strength in _STRENGTHS])
    if len(set(sides)) > 1 and episodes.lengths.max() > 2:
        best = adopt([_remembered(episodes, sides, rng)])
    for contexts in (tasks, numbered(tasks, symbols)):
        best = adopt([_refined(best, contexts, episodes, strength) for strength in _STRENGTHS])
    return _taken(best, episodes)


def _taken(chances: Floats, episodes: Episodes) -> Floats:
    taken = chances[np.arange(episodes.rows), episodes.actions].astype(float)
    return np.where(episodes.available, taken.clip(_LEAST, 1), 1)


def _refined(chances: Floats, contexts: Ints, episodes: Episodes, strength: float) -> Floats:
    """Scale the chances by how much more often each action was taken in the context's other rows than they expect."""
    free, every = episodes.available, np.arange(episodes.rows)
    taken = np.zeros(chances.shape, np.float32)
    taken[every, episodes.actions] = free
    expected = chances * free[:, None]
    seen, foreseen = (
        np.column_stack([np.bincount(contexts, column) for column in table.T]).astype(np.float32)[contexts] - table
        for table in (taken, expected)
    )
    prior = strength / chances.shape[1]
    return normalized(chances * (seen + prior) / (foreseen.clip(min=0) + prior))


def _remembered(episodes: Episodes, sides: Ints, rng: np.random.Generator) -> Floats:
    chances = np.empty((episodes.rows, episodes.action_count), np.float32)
    nodes = int(np.clip(2 * episodes.action_count, 6, 12))
    for side in (0, 1):
        known, unseen = (
            episodes.select(np.flatnonzero(sides != side)).sample(_FIT_ROWS, rng),
            np.flatnonzero(sides == side),
        )
        data = ControllerData(known, episode_weights(known), Alphabet.seen_in(known, _SYMBOLS))
        chances[episodes.rows_of(unseen)] = tempered(data, nodes, rng, power=0).controller.replay(
            episodes.select(unseen)
        )
    return chances
