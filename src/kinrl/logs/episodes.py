"""The one form that logged decisions take inside kinrl."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kinrl.arrays import Bools, Floats, Ints

NO_NEWS = 0
"""The code, in every observation column, of a value that training never saw."""


@dataclass(frozen=True, eq=False)
class Episodes:
    """Episodes as flat arrays. Row `t` holds the observation before action `t` and the reward after it."""

    offsets: Ints
    """int64 `[episodes + 1]`: episode `k` is rows `offsets[k]` up to `offsets[k + 1]`, and is never empty."""
    tasks: Ints
    """int32 `[episodes]`."""
    ended: Bools
    """`[episodes]`: the world ended it; otherwise the record merely stops."""
    observations: Ints
    """int16 `[rows, columns]`: `NO_NEWS`, or a code from 1. There may be no columns."""
    actions: Ints
    """int16 `[rows]`."""
    rewards: Floats
    """float64 `[rows]`."""
    propensities: Floats | None
    """float64 `[rows]`: the logger's probability of the action taken, or None where it was not logged."""
    available: Bools
    """`[rows]`: false where only `default_action` was allowed."""
    code_counts: tuple[int, ...]
    """How many codes each observation column has, `NO_NEWS` included."""
    action_count: int
    default_action: int = 0

    def __len__(self) -> int:
        return len(self.tasks)

    @property
    def rows(self) -> int:
        return len(self.actions)

    @property
    def firsts(self) -> Ints:
        return self.offsets[:-1]

    @property
    def lasts(self) -> Ints:
        return self.offsets[1:] - 1

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def steps(self) -> Ints:
        """`[rows]`: each row's place in its episode, from 0."""
        return (np.arange(self.rows) - self.per_row(self.firsts)).astype(np.int32)

    @cached_property
    def moves(self) -> Ints:
        """`[rows]`: the action, or `action_count` where it was forced and so says nothing of any choice."""
        return np.where(self.available, self.actions, self.action_count).astype(np.int16)

    def per_row(self, by_episode: np.ndarray) -> np.ndarray:
        return np.repeat(by_episode, self.lengths, axis=0)

    def per_episode(self, by_row: np.ndarray) -> np.ndarray:
        """Sum over each episode's rows."""
        return np.add.reduceat(by_row, self.firsts, axis=0)

    def rows_of(self, chosen: Ints) -> Ints:
        """The rows of the chosen episodes, in the order chosen."""
        lengths = self.lengths[chosen]
        return np.repeat(self.firsts[chosen] - (lengths.cumsum() - lengths), lengths) + np.arange(
            lengths.sum()
        )

    def select(self, chosen: Ints) -> "Episodes":
        rows = self.rows_of(chosen)
        return replace(
            self,
            offsets=offsets_of(self.lengths[chosen]),
            tasks=self.tasks[chosen],
            ended=self.ended[chosen],
            observations=self.observations[rows],
            actions=self.actions[rows],
            rewards=self.rewards[rows],
            propensities=None if self.propensities is None else self.propensities[rows],
            available=self.available[rows],
        )


def offsets_of(lengths: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def concatenate(parts: Sequence[Episodes]) -> Episodes:
    """Join episodes that share one set of codes. Propensities survive only if every part has them."""
    known = [part.propensities for part in parts if part.propensities is not None]
    arrays = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("tasks", "ended", "observations", "actions", "rewards", "available")
    }
    return replace(
        parts[0],
        offsets=offsets_of(np.concatenate([part.lengths for part in parts])),
        propensities=np.concatenate(known) if len(known) == len(parts) else None,
        **arrays,  # type: ignore[arg-type]
    )
