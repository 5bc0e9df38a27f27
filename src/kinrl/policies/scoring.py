"""Policies that score each action from features of the history, and take the best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from kinrl.arrays import Floats, Ints, one_hot
from kinrl.features.history import NO_ACTION, History, inputs_of
from kinrl.logs.episodes import Episodes
from kinrl.policies.forests import Forest
from kinrl.policies.protocol import FittedPolicy
from kinrl.policies.random_effects import RandomEffects
from kinrl.policies.recurrent import Recurrence
from kinrl.policies.smooth import Smooth

UNSUPPORTED = 1e6
"""Taken off the score of an action that the logger did not try there. Scores have about the spread of returns."""


class Scorer(Protocol):
    @property
    def used(self) -> Ints:
        """The features that it reads."""

    def renumbered(self, places: Ints) -> Self:
        """The same function, where feature `k` has moved to `places[k]`."""

    def scores(self, features: Floats) -> Floats:
        """`[rows, actions]`."""


@dataclass(frozen=True, eq=False)
class AtStep:
    """A `Scorer` with a part for each step. The last serves any later one."""

    clock: int
    """The feature that is the step."""
    stages: tuple[Scorer, ...]

    @property
    def used(self) -> Ints:
        return np.concatenate([[self.clock], *(stage.used for stage in self.stages)])

    def renumbered(self, places: Ints) -> "AtStep":
        return AtStep(int(places[self.clock]), tuple(stage.renumbered(places) for stage in self.stages))

    def scores(self, features: Floats) -> Floats:
        steps = features[:, self.clock].clip(max=len(self.stages) - 1).astype(int)
        order, present = np.argsort(steps, kind="stable"), np.unique(steps)
        return np.concatenate([self.stages[step].scores(features[steps == step]) for step in present])[
            np.argsort(order)
        ]


@dataclass(frozen=True, eq=False)
class Function:
    """A user's own `Scorer`. It is code, so it cannot be saved."""

    function: Callable[[Floats], Floats]
    features: int

    @property
    def used(self) -> Ints:
        return np.arange(self.features)

    def renumbered(self, places: Ints) -> "Function":
        return self

    def scores(self, features: Floats) -> Floats:
        return np.asarray(self.function(features), float)


def scaled(scorer: Scorer, factor: float) -> Scorer:
    if isinstance(scorer, AtStep):
        return replace(scorer, stages=tuple(scaled(each, factor) for each in scorer.stages))
    if isinstance(scorer, Forest):
        return replace(scorer, values=scorer.values * factor)
    assert isinstance(scorer, Smooth)
    return replace(scorer, weights=(scorer.weights * factor).astype(np.float32))


def with_added(scorers: Sequence[Scorer], added: Sequence[Scorer]) -> tuple[Scorer, ...]:
    """Scorers whose mean is the mean of the first, plus the sum of those added."""
    count = len(scorers) + len(added)
    return *(scaled(each, count / len(scorers)) for each in scorers), *(scaled(each, count) for each in added)


@dataclass(frozen=True, eq=False, repr=False)
class ScoringPolicy(FittedPolicy):
    """Its memory is the features, the state of any recurrence, what else its `History` holds, and the step.

    Scorers read the features and that state.
    """

    history: History
    scorers: tuple[Scorer, ...]
    """Their mean, with the random effects and less the prices, is Q in multiples of `unit`, up to a shared term."""
    traits: Floats
    """`[tasks + 1, traits]`: each task's own inputs, and last those of a new task, which `begin` and `advance` use."""
    action_count: int
    default_action: int
    unit: float = 1.0
    behaviour_policy: Forest | None = None
    """One tree of the logger's probabilities. An action at zero is taken only if no other is open."""
    is_tree: bool = False
    """The only scorer is one small tree."""
    random_effects: RandomEffects | None = None
    prices: Floats | None = None
    """`[actions]`: what keeps each to its cap."""
    recurrence: Recurrence | None = None

    @property
    def width(self) -> int:
        """How much of the memory a decision reads."""
        return len(self.history) + len(self.recurrence or ())

    @property
    def leaves(self) -> int | None:
        return len(self.tree.values) if self.is_tree else None

    @property
    def tree(self) -> Forest:
        assert isinstance(self.scorers[0], Forest)
        return self.scorers[0]

    @property
    def reads_numbers(self) -> bool:
        return True

    @property
    def traits_read(self) -> list[int]:
        first = self.history.columns + 2
        return sorted({each.input - first for each in self.history.features if each.input >= first})

    def columns_read(self, count: int) -> list[int]:
        return sorted({place for each in self.history.features for place in each.inputs if place < count})

    def with_traits(self, traits: Floats) -> "ScoringPolicy":
        return replace(self, traits=traits)

    def for_tasks(self, tasks: Ints) -> "ScoringPolicy":
        return replace(self, traits=self.traits[None, np.minimum(tasks, len(self.traits) - 1)])

    def begin(self, observations: np.ndarray) -> Floats:
        count = len(observations)
        state = np.zeros((count, self.width - len(self.history)))
        return self._taking_in(
            self.history.begin(count), state, observations, np.full(count, NO_ACTION), np.zeros(count)
        )

    def advance(self, memory: Floats, moves: Ints, observations: np.ndarray) -> Floats:
        actions = np.where(moves < self.action_count, moves, self.default_action)
        features, state, rest = np.split(memory[:, :-1], [len(self.history), self.width], axis=1)
        return self._taking_in(np.stack([features, rest], axis=1), state, observations, actions, memory[:, -1] + 1)

    def memories(self, episodes: Episodes) -> Floats:
        """Only what a decision reads."""
        return self.features_of(
            episodes, episodes.per_row(self.traits[np.minimum(episodes.tasks, len(self.traits) - 1)])
        )

    def features_of(self, episodes: Episodes, traits: Floats | None) -> Floats:
        """`[rows, width]`, given each row's traits."""
        return self.with_states(self.history.values(episodes.offsets, inputs_of(episodes, traits)), episodes.offsets)

    def with_states(self, features: Floats, offsets: Ints) -> Floats:
        if self.recurrence is None:
            return features
        return np.hstack([features, self.recurrence.states(offsets, self.recurrence.inputs.standard(features))])

    def retraited(self, memory: Floats, traits: Floats) -> Floats:
        """One episode's memory, once for each row of `[rows, traits]`."""
        first, copies = self.history.columns + 2, memory.repeat(len(traits), axis=0)
        for place, feature in enumerate(self.history.features):
            if feature.input >= first:
                copies[:, place] = traits[:, feature.input - first]
        return copies

    def pooled_scores(self, memory: Floats) -> Floats:
        """Those of a task that does not depart from the others."""
        features = memory[:, : self.width]
        return sum((scorer.scores(features) for scorer in self.scorers[1:]), self.scorers[0].scores(features)) / len(
            self.scorers
        )

    def scores(self, memory: Floats) -> Floats:
        return self.pooled_scores(memory) + (self.random_effects.scores(memory) if self.random_effects else 0)

    def penalties(self, memory: Floats) -> Floats | float:
        """What is taken off the scores before the best is chosen."""
        prices = 0.0 if self.prices is None else self.prices
        if self.behaviour_policy is None or self.behaviour_policy.values.all():
            return prices
        return prices + UNSUPPORTED * (self.behaviour_policy.scores(memory[:, : len(self.history)]) == 0)

    def preferences(self, memory: Floats) -> Floats:
        return self.scores(memory) - self.penalties(memory)

    def probabilities(self, memory: Floats) -> Floats:
        return one_hot(self.preferences(memory).argmax(axis=1), self.action_count)

    def trimmed(self) -> "ScoringPolicy":
        """Without the features that nothing reads."""
        readers = [
            *self.scorers,
            *(each for each in (self.behaviour_policy, self.random_effects, self.recurrence) if each),
        ]
        used = np.unique(np.concatenate([reader.used for reader in readers])).astype(np.int64)
        used, count = used[used < len(self.history)], len(self.history)
        places = np.append(used.searchsorted(np.arange(count)), len(used) + np.arange(self.width - count))
        return replace(
            self,
            recurrence=self.recurrence and self.recurrence.renumbered(places),
            history=self.history.keeping(used),
            scorers=tuple(scorer.renumbered(places) for scorer in self.scorers),
            behaviour_policy=self.behaviour_policy and self.behaviour_policy.renumbered(places),
            random_effects=self.random_effects and self.random_effects.renumbered(places),
        )

    def _taking_in(self, held: Floats, state: Floats, readings: np.ndarray, actions: Ints, steps: Floats) -> Floats:
        traits = np.broadcast_to(self.traits[-1], (len(steps), self.traits.shape[-1]))
        held = self.history.advance(held, np.column_stack([readings, actions, steps, traits]))
        if self.recurrence:
            state = self.recurrence.advance(state, self.recurrence.inputs.standard(held[:, 0]))
        return np.column_stack([held[:, 0], state, held[:, 1], steps])
