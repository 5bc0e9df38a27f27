"""The numbers that make one rule serve many tasks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.features.history import HistoryFeature
from kinrl.logs.labels import as_number, text_of
from kinrl.policies.random_effects import Population


@dataclass(frozen=True)
class Trait:
    """A task `feature` that the user gave, the task's own `mean` of a signal, how often its logged `practice` took an
    action, an `effect` of an action on it, or a part of its `vector` in the simulator."""

    name: str
    kind: Literal["feature", "mean", "practice", "effect", "vector"]
    column: str | None = None
    """The task feature's column."""
    label: str | None = None
    """The label for which a task feature is 1, or None if it is a number."""
    signal: HistoryFeature | None = None
    """What a mean is of, or None for the reward."""
    strength: float = 0.0
    """How many rows a mean's prior is worth."""

    def given(self, features: Mapping[str, Any]) -> float | None:
        """Its value, if it is a task feature and these name it."""
        if self.column is None or (text := text_of(features.get(self.column))) is None:
            return None
        return as_number(text) if self.label is None else float(text == self.label)


@dataclass(frozen=True, eq=False)
class EffectsPosterior:
    """What an agent needs to go on learning a task's effects. A residual is that of the pooled Q's Bellman equation."""

    population: Population
    grams: Floats
    """`[tasks, terms, terms]`."""
    moments: Floats
    centre: float
    """Of the rewards, before they were scaled."""
    discount: float
    groups: Ints
    """The fit's group for each component of the mixture."""


@dataclass(frozen=True, eq=False)
class TaskTraits:
    traits: tuple[Trait, ...]
    values: Floats
    """`[tasks + 1, traits]`. The last row is for a task of which nothing is known."""
    errors: Floats
    """Posterior standard deviations, in the same shape."""
    effects: EffectsPosterior | None = None

    def for_new_task(self, features: Mapping[str, Any]) -> Floats:
        given = [trait.given(features) for trait in self.traits]
        return np.array([usual if own is None else own for own, usual in zip(given, self.values[-1], strict=True)])
