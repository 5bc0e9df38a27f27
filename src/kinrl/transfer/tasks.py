"""Tasks whose transitions are known."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.transfer.model import require_size

if TYPE_CHECKING:
    from kinrl.worlds.model import Pomdp


@dataclass(frozen=True, eq=False)
class Task:
    """A Markov decision process that never ends."""

    states: tuple[str, ...]
    actions: tuple[str, ...]
    transition: Floats
    """`[states, actions, states]`."""
    reward: Floats
    """`[states, actions, states]`."""
    start: Floats
    """`[states]`."""

    @classmethod
    def from_pomdp(cls, world: "Pomdp") -> "Task":
        """The same world with its state seen. A reward that depends on the observation becomes its mean."""
        require_size(len(world.states), len(world.actions))
        paid = world.transition.copy()
        paid.data = world.reward.copy()
        edges, chances, rewards = world.outcomes_of_varied_edges()
        paid.data[edges] = chances.multiply(rewards).sum(axis=1)
        shape = len(world.actions), len(world.states), len(world.states)
        transition, reward = (table.toarray().reshape(shape).swapaxes(0, 1) for table in (world.transition, paid))
        return cls(world.states, world.actions, transition, reward, world.start)

    def optimum(self, steps: int) -> float:
        """The most total reward that can be expected over `steps`, without discount."""
        best, expected = np.zeros(len(self.states)), (self.transition * self.reward).sum(axis=2)
        for _ in range(steps):
            best = (expected + self.transition @ best).max(axis=1)
        return float(self.start @ best)

    def regrets(self, states: Ints, actions: Ints) -> Floats:
        """`[steps]`: the expected total reward that each decision gave up.

        Their sum has the same mean as the optimum less the reward earned, without the luck of the draws.
        """
        best, expected = np.zeros(len(self.states)), (self.transition * self.reward).sum(axis=2)
        regrets = np.empty(len(actions))
        for step in reversed(range(len(actions))):
            values = expected + self.transition @ best
            best = values.max(axis=1)
            regrets[step] = best[states[step]] - values[states[step], actions[step]]
        return regrets
