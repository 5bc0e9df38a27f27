"""A hidden-state model of held-out episodes, or their counts by observation, in which to run a policy."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kinrl.arrays import Floats, Ints, means_by, occurrences_before
from kinrl.caching import lazy
from kinrl.logs.episodes import NO_NEWS, Episodes
from kinrl.logs.splits import LONGEST_PIECE
from kinrl.models.chain import EmissionLayout, ModelData
from kinrl.models.dependence import without_noise
from kinrl.models.overrides import Overrides
from kinrl.models.rewards import standardized
from kinrl.models.rollout import moments, returns, runs_for
from kinrl.models.tabular import Tabular
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.model import Model
from kinrl.policies.protocol import FittedPolicy

_RUN_STEPS = 20_000


class ModelRun(NamedTuple):
    returns: Floats
    novelty: float
    """The share of decisions from the first move that its observation's rows never made; 0 in a hidden-state model."""
    depleted: float
    """How much of the value would be lost, where a move pays less each time that an episode makes it again, or
    where a prize that was seen once was luck."""


class LabelWorld:
    """It has so many `states`, or with None takes the observation for the state. It answers in the log's units."""

    def __init__(self, logged: Episodes, states: int | None, seed: list[int], starts: Ints | None = None) -> None:
        """`starts` is for a deterministic log, whose rows the policy has seen: the episodes that runs begin as."""
        self.logged, self.seed, self.starts = logged, seed, starts
        self.model: Model | Tabular
        self.depletion: Floats | None = None
        episodes, self.unit = standardized(without_noise(logged))
        self.firsts = episodes.observations[episodes.firsts]
        self.level = float(np.mean(logged.rewards - self.unit * episodes.rewards))
        if states:
            data = ModelData(episodes.chopped(LONGEST_PIECE), EmissionLayout.of(episodes))
            self.model = data.model(data.fit(states, np.random.default_rng(seed)))
        else:
            self.model = Tabular.of(episodes, Alphabet.seen_in(episodes))
            self.depletion = self.model.depletion(episodes)
            if starts is not None:
                self.depletion = np.tile(self.model.windfalls, (2, 1))

    def run(self, policy: FittedPolicy, discounts: Floats) -> ModelRun:
        logged, model, rng = self.logged, self.model, np.random.default_rng(self.seed)
        if (starts := self.starts) is None:
            starts = rng.integers(len(logged), size=runs_for(logged.rows, min(len(discounts), 50), _RUN_STEPS))
        own = policy.for_tasks(logged.tasks[starts])
        given = _OnCodes(own, logged) if own.reads_numbers else own, self.firsts[starts]
        level = self.level * discounts.sum()
        if not isinstance(model, Tabular):
            met = [*moments(model, *given, len(discounts), rng)]
            lost = self.unit * self._overrides.worsening(met, discounts)
            return ModelRun(self.unit * returns(met, discounts) + level, 0.0, lost)
        earned, novelty, cells = model.runs(*given, discounts, rng)
        return ModelRun(self.unit * earned + level, novelty, self._depleted(cells, discounts))

    @lazy
    def _overrides(self) -> Overrides:
        """An interval has the sampling error already."""
        return replace(Overrides.of(self.logged), doubt=0.0)

    def _depleted(self, cells: Ints, discounts: Floats) -> float:
        if self.depletion is None:
            return 0.0
        runs = cells.shape[1]
        again = occurrences_before((cells * runs + np.arange(runs)).ravel()).reshape(cells.shape).clip(max=1)
        lost = (self.depletion[again, cells] * (cells >= 0)).mean(axis=1) @ discounts[: len(cells)]
        return max(float(self.unit * lost), 0)


class _OnCodes(FittedPolicy):
    """A policy that reads numbers, given each bin's mean."""

    def __init__(self, policy: FittedPolicy, logged: Episodes) -> None:
        self.policy = policy
        self.means = {place: means_by(logged.observations[:, place], own) for place, own in logged.numbers.items()}

    def begin(self, observations: Ints) -> Floats:
        return self.policy.begin(self._readings(observations))

    def advance(self, memory: Floats, moves: Ints, observations: Ints) -> Floats:
        return self.policy.advance(memory, moves, self._readings(observations))

    def probabilities(self, memory: Floats) -> Floats:
        return self.policy.probabilities(memory)

    def _readings(self, codes: Ints) -> Floats:
        readings = codes.astype(float)
        for place, means in self.means.items():
            readings[:, place] = np.where(codes[:, place] == NO_NEWS, np.nan, means.take(codes[:, place], mode="clip"))
        return readings
