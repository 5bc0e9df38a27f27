"""The next action for every task at once, for a job that runs on a schedule."""

from hashlib import blake2b
from typing import Any

import numpy as np
import polars as pl

from kinrl.api.fitted import Fitted
from kinrl.arrays import Floats, one_hot, pick
from kinrl.logs.codebook import Codebook
from kinrl.logs.episodes import Episodes
from kinrl.logs.pending import Pending
from kinrl.pipeline.rivals import rival_policy
from kinrl.policies.agent import Agent


def next_actions(fitted: Fitted, pending: Pending, seed: int) -> pl.DataFrame:
    """One row for each task: its open episode, how many steps that has had, the action and its probability."""
    result, log, episodes = fitted._result, pending.history, pending.episodes
    names, labels = log.task_names, log.codebook.actions
    groups, chances = result.groups_of(names), np.zeros((len(names), len(labels)))
    for group in np.unique(groups).tolist():
        tasks = np.flatnonzero(groups == group)
        if group < 0 and result.trained.profiles:
            for task in tasks.tolist():
                known = _placed(fitted, pending, task)
                chances[task, : len(known)] = known
        else:
            own = episodes.select(tasks)
            chances[tasks] = rival_policy(result, log, group).replay(own)[own.lasts]
    chances[~episodes.available[episodes.lasts]] = one_hot(np.array(episodes.default_action), len(labels))
    chances /= chances.sum(axis=1, keepdims=True)

    # The same table gives the same answer, while each new decision gets a fresh draw under one seed.
    decided = np.bincount(log.episodes.tasks, log.episodes.lengths, len(names)).astype(int)
    keys = zip(names, pending.episode_names, episodes.lengths.tolist(), decided.tolist(), strict=True)
    draws = [int.from_bytes(blake2b(repr((seed, key)).encode(), digest_size=6).digest()) / 2**48 for key in keys]
    actions = pick(chances, np.array(draws))
    return pl.DataFrame(
        {
            "task": names,
            "episode": pl.Series(pending.episode_names, dtype=pl.String),
            "steps_so_far": episodes.lengths - 1,
            "action": [labels[action] for action in actions],
            "propensity": pl.Series(chances[np.arange(len(names)), actions]).round_sig_figs(6),  # Replays are float32.
        }
    )


def _placed(fitted: Fitted, pending: Pending, task: int) -> Floats:
    """The probabilities for a task that the fit never saw, from an agent that has lived through its episodes."""
    log = pending.history
    known = {feature.column.name for feature in fitted._result.trained.profiles.features}  # type: ignore[union-attr]
    features = {name: values.cells()[task] for name, values in log.task_features.items() if name in known}
    agent, current = fitted.agent(features=features), pending.episodes.select(np.array([task]))
    earlier = np.flatnonzero(log.episodes.tasks == task)
    # The history holds the open episode too, once that has a complete row.
    for episode in earlier[: len(earlier) - np.isfinite(current.rewards).any()]:
        past = log.episodes.select(np.array([episode]))
        _relive(agent, past, past.rows, fitted.codebook)
    _relive(agent, current, current.rows - 1, fitted.codebook)
    return np.array([*agent.probabilities(_seen(current, current.rows - 1, fitted.codebook)).values()])


def _relive(agent: Agent, episode: Episodes, rows: int, codebook: Codebook) -> None:
    agent.reset()
    for row in range(rows):
        free = bool(episode.available[row]) and episode.actions[row] < len(codebook.actions)
        action = codebook.actions[episode.actions[row] if free else codebook.default_action]
        agent.record(_seen(episode, row, codebook), action, bool(free))
        if np.isfinite(episode.rewards[row]):
            agent.reward(episode.rewards[row])


def _seen(episode: Episodes, row: int, codebook: Codebook) -> dict[str, Any]:
    """Codes back to labels. No file can hold the label that stands for no news."""
    return {
        column.name: ("\0", *column.labels)[code]
        for column, code in zip(codebook.columns, episode.observations[row], strict=True)
        if column.source == "table"
    }
