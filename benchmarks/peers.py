"""Other ways to learn from a log, each given a window of recent history in place of memory."""

import contextlib
import io
from dataclasses import dataclass

import numpy as np

from kinrl.arrays import numbered, one_hot
from kinrl.policies.protocol import replay_by_steps

WINDOWS = (1, 2, 3, 4)


@dataclass(frozen=True)
class WindowPolicy:
    """Memory is `[episodes, window, 2]`: each observation with the move before it, oldest first, and 0 for none."""

    window: int
    action_count: int
    choose: object
    nodes = None

    def begin(self, observations):
        memory = np.zeros((len(observations), self.window, 2), np.int64)
        memory[:, -1, 0] = observations[:, 0]
        return memory

    def advance(self, memory, moves, observations):
        return np.concatenate([memory[:, 1:], np.column_stack([observations[:, 0], moves + 1])[:, None]], axis=1)

    def probabilities(self, memory):
        return one_hot(self.choose(memory), self.action_count)

    def replay(self, episodes):
        return replay_by_steps(self, episodes)


def windows_of(episodes, window):
    latest = np.column_stack([episodes.observations[:, 0], episodes.lagged(episodes.moves + 1, 0)]).astype(np.int64)
    return np.stack([episodes.lagged(latest, 0, lag) for lag in reversed(range(window))], axis=1)


def fitted_q(episodes, window, discount):
    """Tabular, over the actions that were tried. A window never seen takes the commonest action."""
    actions, mixer = episodes.action_count, np.random.default_rng(0).integers(2**48, size=2 * window)
    keys = windows_of(episodes, window).reshape(episodes.rows, -1) @ mixer
    known, states = np.unique(keys), numbered(keys)
    rows = np.union1d(episodes.followed, np.flatnonzero(episodes.endings))
    cells, after = (states * actions + episodes.actions)[rows], np.roll(states, -1)[rows]
    counts = np.bincount(cells, minlength=len(known) * actions)
    floor = min(episodes.rewards.min(), 0) / (1 - discount)
    values = np.zeros(len(known))
    for _ in range(150):
        targets = episodes.rewards[rows] + discount * np.where(episodes.endings[rows], 0, values[after])
        q = np.where(counts, np.bincount(cells, targets, len(counts)) / counts.clip(1), floor - 1).reshape(-1, actions)
        values = np.where(q.max(axis=1) < floor, values[states].mean(), q.max(axis=1))
    best, usual = q.argmax(axis=1), np.bincount(episodes.actions).argmax()

    def choose(memory):
        wanted = memory.reshape(len(memory), -1) @ mixer
        places = known.searchsorted(wanted).clip(max=len(known) - 1)
        return np.where(known[places] == wanted, best[places], usual)

    return WindowPolicy(window, actions, choose)


def deep_q(episodes, name, discount, seed, *, window=4, updates=4000):
    """d3rlpy's discrete CQL or BCQ on stacked one-hot frames.

    Rewards are scaled to unit spread. The learning rate is raised and the target follows sooner than by default, which
    is set for a million updates. CQL's penalty is lowered from 1 to 0.1, since a random logger tries everything.
    """
    import d3rlpy
    import torch

    torch.set_num_threads(1)
    codes, actions = episodes.code_counts[0], episodes.action_count

    def frames(memory):
        parts = one_hot(memory[..., 0], codes), one_hot(memory[..., 1], actions + 2)
        return np.concatenate(parts, axis=2).reshape(len(memory), -1)

    cut = np.zeros(episodes.rows, bool)
    cut[episodes.lasts] = ~episodes.ended
    shared = {
        "gamma": discount,
        "batch_size": 128,
        "learning_rate": 1e-3,
        "target_update_interval": 50,
        "encoder_factory": d3rlpy.models.VectorEncoderFactory([64, 64]),
    }
    with contextlib.redirect_stdout(io.StringIO()):
        d3rlpy.seed(seed)
        data = d3rlpy.dataset.MDPDataset(
            frames(windows_of(episodes, window)),
            episodes.actions.astype(int),
            episodes.rewards / episodes.rewards.std(),
            episodes.endings,
            cut,
            action_size=actions,
        )
        algos = d3rlpy.algos
        config = algos.DiscreteCQLConfig(alpha=0.1, **shared) if name == "CQL" else algos.DiscreteBCQConfig(**shared)
        learner = config.create()
        learner.fit(data, updates, updates, show_progress=False, logger_adapter=d3rlpy.logging.NoopAdapterFactory())
    return WindowPolicy(window, actions, lambda memory: learner.predict(frames(memory)))
