"""Other ways to learn from a log of numbers. Each gives `player(step, observations, last actions) -> actions`."""

import contextlib
import io

import numpy as np
import polars as pl

WINDOWS = (1, 4)


class Rows:
    """A log as arrays, with each row's window of observations and earlier actions, the latest first."""

    def __init__(self, world, frame, window):
        self.world, self.window = world, window
        self.actions, self.rewards, self.ended = (frame[name].to_numpy() for name in ("action", "reward", "done"))
        steps, seen = frame["step"].to_numpy(), frame.select(pl.col("^x.*$")).to_numpy()
        self.firsts, self.lasts = steps == 0, np.roll(steps, -1) == 0
        latest = np.column_stack([seen, np.where(self.firsts, -1, np.roll(self.actions, 1))])
        lagged = [latest[np.arange(len(steps)) - np.minimum(lag, steps)] for lag in range(window)]
        self.inputs = np.column_stack([*lagged, frame["task"]])

    def player(self, choose):
        recent = []

        def play(step, seen, last):
            latest = np.column_stack([seen, last if step else np.full(len(seen), -1)])
            recent[:] = [latest, *recent[:-1]] if step else [latest] * self.window
            return choose(np.column_stack([*recent, self.world.task]))

        return play


def _boosted(inputs, targets, trees=100):
    import lightgbm

    settings = {"objective": "regression", "learning_rate": 0.1, "num_leaves": 15, "num_threads": 1, "verbose": -1}
    return lightgbm.train(settings, lightgbm.Dataset(inputs, targets), trees)


def fitted_q(world, frame, window, rounds=20):
    """LightGBM for a baseline, and for each action's departure from it."""
    rows = Rows(world, frame, window)
    known, values = ~rows.lasts | rows.ended | (world.steps == 1), np.zeros(len(frame))
    inputs, actions = rows.inputs[known], rows.actions[known]

    def q(inputs):
        return baseline.predict(inputs)[:, None] + np.column_stack([each.predict(inputs) for each in departures])

    for _ in range(1 if world.steps == 1 else min(round(1 / max(1 - world.discount, 1 / world.steps)), 3 * rounds)):
        targets = (rows.rewards + world.discount * ~rows.lasts * np.roll(values, -1))[known]
        baseline = _boosted(inputs, targets, 50)
        left = targets - baseline.predict(inputs)
        departures = [_boosted(inputs[actions == each], left[actions == each], 40) for each in range(world.actions)]
        values = q(rows.inputs).max(axis=1)
    return rows.player(lambda inputs: q(inputs).argmax(axis=1))


def t_learner(world, frame):
    rows = Rows(world, frame, 1)
    taken = [rows.actions == action for action in range(world.actions)]
    models = [_boosted(rows.inputs[own], rows.rewards[own]) for own in taken]
    return rows.player(lambda inputs: np.argmax([model.predict(inputs) for model in models], axis=0))


def policy_forest(world, frame, seed):
    """EconML's doubly robust policy forest, with boosted models of the reward and the logger."""
    from econml.policy import DRPolicyForest
    from lightgbm import LGBMClassifier, LGBMRegressor

    rows, small = Rows(world, frame, 1), {"n_estimators": 60, "num_leaves": 15, "n_jobs": 1, "verbose": -1}
    forest = DRPolicyForest(
        model_regression=LGBMRegressor(**small),
        model_propensity=LGBMClassifier(**small),
        min_propensity=0.03,
        min_samples_leaf=20,
        max_depth=10,
        n_jobs=1,
        random_state=seed,
    )
    return rows.player(forest.fit(rows.rewards, rows.actions, X=rows.inputs).predict)


def cql(world, frame, seed, updates=8000):
    """d3rlpy's discrete CQL on four stacked rows, with the settings of `peers.deep_q` and standardised inputs."""
    import d3rlpy
    import torch

    torch.set_num_threads(1)
    rows = Rows(world, frame, 1 if world.steps == 1 else 4)
    middle, spread, ended = rows.inputs.mean(axis=0), rows.inputs.std(axis=0) + 1e-9, rows.ended | (world.steps == 1)

    def scaled(inputs):
        return ((inputs - middle) / spread).astype(np.float32)

    rewards = rows.rewards / (rows.rewards.std() or 1)
    with contextlib.redirect_stdout(io.StringIO()):
        d3rlpy.seed(seed)
        data = d3rlpy.dataset.MDPDataset(
            scaled(rows.inputs), rows.actions, rewards, ended, rows.lasts & ~ended, action_size=world.actions
        )
        learner = d3rlpy.algos.DiscreteCQLConfig(
            alpha=0.1,
            gamma=world.discount,
            batch_size=128,
            learning_rate=1e-3,
            target_update_interval=50,
            encoder_factory=d3rlpy.models.VectorEncoderFactory([64, 64]),
        ).create()
        learner.fit(data, updates, updates, show_progress=False, logger_adapter=d3rlpy.logging.NoopAdapterFactory())
    return rows.player(lambda inputs: learner.predict(scaled(inputs)))
