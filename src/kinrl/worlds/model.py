"""A partially observable Markov decision process with sparse rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, eye_array, hstack, vstack

from kinrl.arrays import Floats, Ints
from kinrl.errors import InputError
from kinrl.kernels.simulation import Rows
from kinrl.logs.codebook import Codebook, Column
from kinrl.worlds.dynamics import Dynamics, kernel_rows, row_of_entries

MAX_STATES = 200_000
MAX_ACTIONS = 1_000
MAX_OBSERVATIONS = 30_000
MAX_ENTRIES = 10_000_000
"""Of each table: transitions, observations, and rewards that depend on the observation."""
MAX_REWARD = 1e100

# The small excess lets through a row that is off by exactly 1e-5 in decimal.
SUM_TOLERANCE = 1.001e-5


@dataclass(frozen=True, eq=False)
class Pomdp:
    """A world to plan and simulate in. Make one with `from_arrays`, `read_pomdp` or `maze`.

    An edge is a stored entry of `transition`: an action, a state and a next state that can follow them.
    """

    states: tuple[str, ...]
    actions: tuple[str, ...]
    observations: tuple[str, ...]
    discount: float
    start: Floats
    """`[states]`."""
    transition: csr_array
    """`[actions * states, next states]`."""
    observation: csr_array
    """`[actions * next states, observations]`."""
    reward: Floats
    """`[edges]`: the reward of each edge, or 0 where it depends on the observation."""
    observed_reward: csr_array
    """`[edges, observations]`: the rewards that depend on the observation."""
    stops_at_reward: bool = False
    """The first positive reward ends the episode."""

    @classmethod
    def from_arrays(
        cls,
        start: ArrayLike,
        transition: ArrayLike,
        observation: ArrayLike,
        reward: ArrayLike,
        discount: float,
        *,
        states: Sequence[str] | None = None,
        actions: Sequence[str] | None = None,
        observations: Sequence[str] | None = None,
    ) -> "Pomdp":
        """From `start[S]`, `transition[A, S, S']`, `observation[A, S', O]` and `reward[A, S]`.

        A reward may also be `[A, S, S']`. Names default to "0", "1" and so on.
        """
        first, moves, sights, pay = (np.asarray(x, float) for x in (start, transition, observation, reward))
        _check_shapes(first, moves, sights, pay)
        if not 0 <= discount <= 1:
            raise InputError(f"The discount must be from 0 to 1, not {discount}.")
        if not (np.abs(pay) <= MAX_REWARD).all():
            raise InputError(f"Every reward must be a number no larger than {MAX_REWARD:g}.")
        action_count, state_count, observation_count = sights.shape
        edges = _distributions(moves, "transition")
        by_row = np.broadcast_to(pay.reshape(action_count * state_count, -1), edges.shape)
        return cls(
            states=_names(states, state_count, "states"),
            actions=_names(actions, action_count, "actions"),
            observations=_names(observations, observation_count, "observations"),
            discount=float(discount),
            start=_distributions(first, "start").toarray()[0],
            transition=edges,
            observation=_distributions(sights, "observation"),
            reward=by_row[row_of_entries(edges), edges.indices],
            observed_reward=csr_array((edges.nnz, observation_count)),
        )

    def stopping_at_reward(self) -> "Pomdp":
        """The same world, except that the first positive reward ends the episode."""
        return replace(self, stops_at_reward=True)

    @cached_property
    def codebook(self) -> Codebook:
        """Observation `k` has code `k + 1`. The last code is "nothing seen", which opens every episode."""
        return Codebook(self.actions, (Column("observation", (*self.observations, None)),))

    @cached_property
    def tables(self) -> tuple[Rows, Rows, Floats, Rows]:
        """The model as `step_world` takes it."""
        transition, observation = kernel_rows(self.transition), kernel_rows(self.observation)
        return transition, observation, self.reward, kernel_rows(self.observed_reward)

    @cached_property
    def expected_reward(self) -> Floats:
        """`[actions, states]`."""
        by_edge = self.reward.copy()
        edges, chances, rewards = self.outcomes_of_varied_edges()
        by_edge[edges] = chances.multiply(rewards).sum(axis=1)
        totals = np.add.reduceat(by_edge * self.transition.data, self.transition.indptr[:-1])
        return totals.reshape(len(self.actions), -1)

    def outcomes_of_varied_edges(self) -> tuple[Ints, csr_array, csr_array]:
        """The edges whose reward depends on the observation; then its chance and reward for each of them."""
        edges = np.flatnonzero(np.diff(self.observed_reward.indptr))
        rows = row_of_entries(self.transition)[edges]
        arrivals = rows - rows % len(self.states) + self.transition.indices[edges]
        return edges, self.observation[arrivals], self.observed_reward[edges]

    @cached_property
    def dynamics(self) -> Dynamics:
        whole = Dynamics(self.start[None], self.transition, self.observation, self.expected_reward, self.discount)
        if not self.stops_at_reward:
            return whole
        going_on = self.transition.copy()
        going_on.data[(self.reward > 0) | (np.diff(self.observed_reward.indptr) > 0)] = 0
        going_on.eliminate_zeros()
        stopping = replace(whole, transition=going_on)
        return self._split_by_observation(stopping) if self.observed_reward.nnz else stopping

    def _split_by_observation(self, dynamics: Dynamics) -> Dynamics:
        """Restore the edges on which the observation decides whether the episode ends.

        Each leads to copies of its next state that always emit one of the observations that go on.
        """
        edges, chances, rewards = self.outcomes_of_varied_edges()
        outcomes = (chances - chances.multiply(rewards > 0)).tocoo()
        edges = edges[outcomes.row]
        pairs = np.column_stack([self.transition.indices[edges], outcomes.col])
        copies, copy_of = np.unique(pairs, axis=0, return_inverse=True)
        actions, states = dynamics.reward.shape
        places = row_of_entries(self.transition)[edges], copy_of.ravel()
        into = csr_array((outcomes.data * self.transition.data[edges], places), (actions * states, len(copies)))
        originals = np.concatenate([np.arange(states), copies[:, 0]])
        rows = np.arange(actions)[:, None] * states + originals
        sights = rows.copy()
        sights[:, states:] = actions * states + copies[:, 1]
        return Dynamics(
            np.pad(dynamics.starts, [(0, 0), (0, len(copies))]),
            hstack([dynamics.transition, into], format="csr")[rows.ravel()],
            vstack([self.observation, eye_array(len(self.observations))], format="csr")[sights.ravel()],
            dynamics.reward[:, originals],
            self.discount,
        )


def renormalized(matrix: csr_array) -> csr_array:
    """Scale rows to sum to 1. Rows that do already keep their bits, so that a file reads back exactly."""
    totals = matrix.sum(axis=1)
    totals[np.abs(totals - 1) < 1e-12] = 1
    return csr_array((matrix.data / totals[row_of_entries(matrix)], matrix.indices, matrix.indptr), matrix.shape)


def numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _check_shapes(start: Floats, transition: Floats, observation: Floats, reward: Floats) -> None:
    if observation.ndim != 3 or not observation.size:
        raise InputError(f"observation must be [actions, states, observations], not {observation.shape}.")
    actions, states, observations = observation.shape
    if states > MAX_STATES or actions > MAX_ACTIONS or observations > MAX_OBSERVATIONS:
        raise InputError(
            f"A model may have {MAX_STATES:,} states, {MAX_ACTIONS:,} actions and {MAX_OBSERVATIONS:,} "
            f"observations; this has {states:,}, {actions:,} and {observations:,}."
        )
    for name, array, shapes in (
        ("start", start, [(states,)]),
        ("transition", transition, [(actions, states, states)]),
        ("reward", reward, [(actions, states), (actions, states, states)]),
    ):
        if array.shape not in shapes:
            raise InputError(f"{name} must have shape {' or '.join(map(str, shapes))}, not {array.shape}.")


def _distributions(array: Floats, name: str) -> csr_array:
    valid = (array >= 0).all(axis=-1) & (np.abs(array.sum(axis=-1) - 1) <= SUM_TOLERANCE)
    if not valid.all():
        place = np.argwhere(~valid)[0].tolist() or ""
        raise InputError(f"{name}{place} must hold probabilities that sum to 1.")
    return renormalized(csr_array(array.reshape(-1, array.shape[-1])))


def _names(given: Sequence[str] | None, count: int, kind: str) -> tuple[str, ...]:
    names = numbered(count) if given is None else tuple(map(str, given))
    if len(names) != count or len(set(names)) != count:
        raise InputError(f"{kind} must be {count} different names.")
    return names
