"""A hidden-state model of the world and its logger, and belief tracking in it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kinrl.arrays import Floats, Ints, normalized
from kinrl.logs.episodes import NO_NEWS, Episodes


@dataclass(frozen=True, eq=False)
class Model:
    """The state emits each observation column and the logger's move; state and move decide the rest.

    Moves are the actions and then the forced default. All arrays are float32.
    """

    start: Floats
    """`[states]`."""
    transition: Floats
    """`[moves, states, next states]`, given that the episode goes on."""
    observation: Floats
    """`[codes of every column in turn, states]`. The `NO_NEWS` row of each column is all ones."""
    code_counts: Ints
    """`[columns]`."""
    forced: Floats
    """`[states]`: the probability that only the default action is allowed."""
    favourite: Floats
    """`[actions, states]`: the action that the logger takes when it is not exploring."""
    reward: Floats
    """`[moves, states]`: the mean reward."""
    ending: Floats
    """`[moves, states]`: the probability that the world ends the episode."""

    @property
    def states(self) -> int:
        return len(self.start)

    @cached_property
    def column_starts(self) -> Ints:
        return np.cumsum(self.code_counts) - self.code_counts

    @cached_property
    def evidence(self) -> Floats:
        """`[moves, states]`: being free or forced tells of the state. A policy's own choice does not."""
        return np.vstack([np.tile(1 - self.forced, (len(self.favourite), 1)), self.forced])

    @cached_property
    def onward(self) -> Floats:
        """`[moves, states, next states]`: the move's evidence, surviving it, and the transition, in one."""
        return (self.evidence * (1 - self.ending))[:, :, None] * self.transition

    def charging(self, blend: float, prices: Floats | float = 0.0) -> "Model":
        """With a price on each action, and `blend` charged for leaving the logger's favourite."""
        reward = self.reward.copy()
        reward[:-1] += blend * (self.favourite - self.favourite.max(axis=0)) - np.reshape(prices, (-1, 1))
        return replace(self, reward=reward)

    def blind_value(self, chances: Floats, firsts: Ints, discounts: Floats) -> float:
        """The exact worth of always acting by the same probabilities, from these first observations."""
        moves = self.evidence * np.append(chances, 1)[:, None]
        reward, onward = ((moves * self.reward).sum(axis=0), np.tensordot(np.append(chances, 1), self.onward, 1))
        belief, total = self.begin(firsts).mean(axis=0), 0.0
        for discount in discounts:
            belief, total = belief @ onward, total + discount * (belief @ reward)
        return float(total)

    def factors(self, observations: Ints) -> Ints:
        """The rows of `observation` for these codes. Codes added since fitting carry no news."""
        return np.where(observations < self.code_counts, observations, NO_NEWS) + self.column_starts

    def observe(self, predicted: Floats, observations: Ints) -> Floats:
        """Weigh `[episodes, states]` by the observations, and normalise."""
        beliefs = predicted
        for rows in self.factors(observations).T:
            beliefs = normalized(beliefs * self.observation.take(rows, axis=0))
        return beliefs if observations.shape[1] else normalized(beliefs)

    def begin(self, observations: Ints) -> Floats:
        return self.observe(np.broadcast_to(self.start, (len(observations), self.states)), observations)

    def predict(self, beliefs: Floats, moves: Ints) -> Floats:
        """The next state's weights before its observation, not normalised."""
        return (beliefs @ self.onward)[moves, np.arange(len(moves))]

    def advance(self, beliefs: Floats, moves: Ints, observations: Ints) -> Floats:
        return self.observe(self.predict(beliefs, moves), observations)

    def beliefs(self, episodes: Episodes) -> Floats:
        """`[rows, states]`: the belief before each action, from observations and moves alone."""
        # Imported here so that a deployed agent starts without Numba.
        from kinrl.kernels import blocks, parameters, passes

        table = parameters.ChainParameters.of(self.start[None], self.onward, self.observation)
        keys = episodes.lagged(episodes.moves, 0)
        return passes.beliefs(table, blocks.make_blocks(episodes.offsets, keys, self.factors(episodes.observations)))
