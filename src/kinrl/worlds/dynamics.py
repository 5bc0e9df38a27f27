"""What a planner needs of a model: expected rewards, and the ways in which an episode goes on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kinrl.arrays import Floats, Ints
from kinrl.kernels.simulation import Rows


@dataclass(frozen=True, eq=False)
class Dynamics:
    starts: Floats
    """`[start beliefs, states]`."""
    transition: csr_array
    """`[actions * states, next states]`. What a row lacks of 1 is the chance that the episode ends."""
    observation: csr_array
    """`[actions * next states, observations]`."""
    reward: Floats
    """`[actions, states]`."""
    discount: float

    @property
    def states(self) -> int:
        return self.reward.shape[1]

    @property
    def actions(self) -> int:
        return self.reward.shape[0]

    @property
    def observations(self) -> int:
        return self.observation.shape[1]

    @cached_property
    def transition_rows(self) -> Rows:
        return kernel_rows(self.transition)

    @cached_property
    def observation_rows(self) -> Rows:
        return kernel_rows(self.observation)

    @cached_property
    def likelihood_rows(self) -> Rows:
        """`observation` turned round: `[actions * observations, next states]`."""
        actions, states = np.divmod(row_of_entries(self.observation), self.states)
        places = actions * self.observations + self.observation.indices, states
        shape = self.actions * self.observations, self.states
        return kernel_rows(csr_array((self.observation.data, places), shape))


def kernel_rows(matrix: csr_array) -> Rows:
    return matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data.astype(np.float64)


def row_of_entries(matrix: csr_array) -> Ints:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
