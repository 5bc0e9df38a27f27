"""What drawn models say about acting: their optimal values, and whether the indirect expressions hold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kinrl.arrays import Floats
from kinrl.kernels.mdp import iterate_policies
from kinrl.transfer.expressions import Indirect
from kinrl.transfer.model import ClassModel


@dataclass(frozen=True, eq=False)
class Planner:
    reward: Floats
    """`[states, actions, states]`."""
    carry: Floats
    """`[states, actions, states]`: the discount, times the chance that the episode goes on."""
    rules: tuple[Indirect, ...] = ()

    @classmethod
    def of(cls, model: ClassModel) -> "Planner":
        live = ~model.terminal
        reward = np.zeros(model.prior.shape) if model.reward is None else model.reward
        carry = np.full(model.prior.shape, model.discount)
        return cls(reward * live[:, None, None], carry * live[:, None, None] * live, model.indirect)

    @cached_property
    def importance(self) -> Floats:
        """`[rules]`: the weights, scaled to sum to 1."""
        weights = np.array([rule.weight for rule in self.rules], dtype=float)
        return weights / weights.sum()

    def values(self, models: Floats) -> Floats:
        """`[models, states, actions]`: each model's optimal action values."""
        values = np.empty(models.shape[:3])
        iterate_policies(models, self.reward, self.carry, np.zeros(len(self.carry), np.int64), values)
        return values

    def gaps(self, values: Floats) -> Floats:
        """`[models, rules]`: 0 where a rule holds, and otherwise the value by which it fails."""
        gaps = np.empty((len(values), len(self.rules)))
        for index, rule in enumerate(self.rules):
            gaps[:, index] = rule.gap(values)
        return gaps
