"""What has been seen of one task."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from kinrl.arrays import Floats
from kinrl.transfer.constrained import Snapshot, array_like
from kinrl.transfer.model import ClassModel
from kinrl.transfer.planning import Planner


@dataclass(eq=False)
class Experience:
    counts: Floats
    """`[states, actions, states]`."""
    reward_sums: Floats
    """`[states, actions, states]`."""
    endings: Floats
    """`[states, actions, states]`: how many of the counts ended an episode."""

    @classmethod
    def none(cls, model: ClassModel) -> "Experience":
        return cls(*np.zeros((3, *model.prior.shape)))

    def informed(self, planner: Planner, *, learn_rewards: bool) -> Planner:
        """The planner with the endings seen and, if asked, the rewards.

        An unseen transition is taken to end the episode if its next state has ended one and has never been
        left. It is taken to pay its action's mean reward in that state, counting one more try that paid the
        best mean yet, or more while all have paid alike, so that the learner goes looking.
        """
        if self.endings.any():
            final = (self.endings.sum(axis=(0, 1)) > 0) & (self.counts.sum(axis=(1, 2)) == 0)
            planner = replace(planner, carry=planner.carry * (1 - self._mean(self.endings, unseen=final)))
        if learn_rewards and self.counts.any():
            means = self._mean(self.reward_sums, unseen=0)[self.counts > 0]
            best = means.max() + (means.max() == means.min())
            hoped = (self.reward_sums.sum(axis=2) + best) / (self.counts.sum(axis=2) + 1)
            planner = replace(planner, reward=self._mean(self.reward_sums, unseen=hoped[..., None]))
        return planner

    def _mean(self, sums: Floats, unseen: ArrayLike) -> Floats:
        return np.where(self.counts > 0, sums / np.maximum(self.counts, 1), unseen)

    def snapshot(self) -> Snapshot:
        return {name: array.tolist() for name, array in vars(self).items()}

    def restored(self, snapshot: Snapshot) -> "Experience":
        return Experience(**{name: array_like(array, snapshot[name]) for name, array in vars(self).items()})
