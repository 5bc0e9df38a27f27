"""Small logs for tests."""

import numpy as np

from kinrl.logs.episodes import Episodes, offsets_of


def episodes_of(lengths, actions, rewards, *, observations=None, propensities=None, action_count=2, **others):
    rows = len(actions)
    observations = np.ones((rows, 1)) if observations is None else np.reshape(observations, (rows, -1))
    fields = {
        "tasks": np.zeros(len(lengths), np.int32),
        "ended": np.zeros(len(lengths), bool),
        "available": np.ones(rows, bool),
    }
    return Episodes(
        offsets=offsets_of(np.asarray(lengths)),
        observations=observations.astype(np.int16),
        actions=np.asarray(actions, np.int16),
        rewards=np.asarray(rewards, float),
        propensities=np.full(rows, 1 / action_count) if propensities is None else np.asarray(propensities, float),
        code_counts=tuple(int(top) + 1 for top in observations.max(axis=0)),
        action_count=action_count,
        **fields | {name: np.asarray(values) for name, values in others.items()},
    )


def random_episodes(rng, lengths, *, actions=2, symbols=2, columns=1, unavailable=0.0):
    rows = sum(lengths)
    available = rng.random(rows) >= unavailable
    return episodes_of(
        lengths,
        rng.integers(actions, size=rows) * available,
        rng.random(rows),
        observations=rng.integers(1, symbols + 1, size=(rows, columns)),
        propensities=np.where(available, 1 / actions, 1),
        action_count=actions,
        available=available,
    )
