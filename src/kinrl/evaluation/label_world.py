"""A hidden-state model of held-out episodes, or their counts by observation, in which to run a policy."""

from typing import NamedTuple

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, means_by, occurrences_before
from kinrl.caching import lazy
from kinrl.logs.episodes import NO_NEWS, Episodes
from kinrl.logs.splits import LONGEST_PIECE
from kinrl.models.chain import EmissionLayout, ModelData
from kinrl.models.dependence import without_noise
from kinrl.models.neglect import Neglect
from kinrl.models.rewards import standardized
from kinrl.models.rollout import Moment, moments, returns, runs_for
from kinrl.models.tabular import TableRuns, Tabular
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.model import Model
from kinrl.policies.protocol import FittedPolicy

_RUN_STEPS = 20_000


class ModelRun(NamedTuple):
    returns: Floats
    guessed: float
    """The share of decisions from a run's first move that a table has no row for."""
    novelty: float
    """The share from its first that goes beyond the whole log, by how often or how long it makes one move."""
    depleted: float
    """How much of the value would be lost, where a move pays less each time that an episode makes it again, or
    where a prize that was seen once was luck."""


class LabelWorld:
    """It has so many `states`, or with None takes the observation for the state. It answers in the log's units."""

    def __init__(
        self, logged: Episodes, whole: Episodes, states: int | None, seed: list[int], starts: Ints | None = None
    ) -> None:
        """`logged` is the held-out part of the `whole`. `starts` is for a deterministic log, whose rows the policy has
        seen: the episodes that runs begin as."""
        self.logged, self.whole, self.seed, self.starts = logged, whole, seed, starts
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
        model, rng = self.model, np.random.default_rng(self.seed)
        given = self._begun(policy, len(discounts), rng)
        if isinstance(model, Tabular):
            run = self._by_counts(model, model.runs(*given, discounts, rng), discounts)
        else:
            run = self._in_model([*moments(model, *given, len(discounts), rng)], discounts)
        earned = self.unit * run.returns + self.level * discounts.sum()
        return run._replace(returns=earned, depleted=self.unit * run.depleted)

    def neglected(self, policy: FittedPolicy, discounts: Floats) -> float:
        """By counts: the share of decisions after a correction has been put off oftener than in any logged episode."""
        table, rng = self.model, np.random.default_rng(self.seed)
        assert isinstance(table, Tabular)
        cells = table.runs(*self._begun(policy, len(discounts), rng), discounts, rng).cells
        symbols, moves = np.divmod(cells, table.counts.shape[1])
        prolonged = self._neglect.prolonged(table.alphabet.codes[symbols], moves)
        return _share_from_first(prolonged, discounts[: len(cells), None] * (cells >= 0))

    def _begun(self, policy: FittedPolicy, steps: int, rng: np.random.Generator) -> tuple[FittedPolicy, Ints]:
        """The policy of each run's task, and its first observation."""
        logged = self.logged
        if (starts := self.starts) is None:
            starts = rng.integers(len(logged), size=runs_for(logged.rows, min(steps, 50), _RUN_STEPS))
        own = policy.for_tasks(logged.tasks[starts])
        return _OnCodes(own, logged) if own.reads_numbers else own, self.firsts[starts]

    @lazy
    def _neglect(self) -> Neglect:
        return Neglect.of(self.whole)

    @lazy
    def _counts_by_column(self) -> list[Ints]:
        """`[labels * moves]` each: the whole log's rows."""
        moves, width = self.whole.moves, self.whole.action_count + 1
        columns = zip(self.whole.observations.T, self.whole.code_counts, strict=True)
        return [np.bincount(codes.astype(int) * width + moves, minlength=count * width) for codes, count in columns]

    def _in_model(self, met: list[Moment], discounts: Floats) -> ModelRun:
        seen, moves = np.array([each.observations for each in met]), np.array([each.moves for each in met])
        weights = discounts[: len(met), None] * [each.survival for each in met]
        beyond = self._overused(seen, moves) | self._neglect.prolonged(seen, moves)
        return ModelRun(returns(met, discounts), 0.0, _share_from_first(beyond, weights), 0.0)

    def _by_counts(self, table: Tabular, runs: TableRuns, discounts: Floats) -> ModelRun:
        cells, width = runs.cells, table.counts.shape[1]
        weights, guessed = discounts[: len(cells), None] * (cells >= 0), table.counts.flat[cells] == 0
        guessed[1:] |= table.lost.flat[cells[:-1]]
        novelty = 0.0
        if self.starts is None:  # Without noise, one row shows all that a move can do.
            beyond = self._overused(table.alphabet.codes[cells // width], cells % width)
            # After a guess, a run may be where it could never get.
            beyond[1:] &= ~np.maximum.accumulate(guessed)[:-1]
            novelty = _share_from_first(beyond, weights)
        lost = 0 if self.depletion is None else self.depletion[_met_before(cells).clip(max=1), cells]
        depleted = max(float((lost * weights).mean(axis=1).sum()), 0)
        return ModelRun(runs.returns, _share_from_first(guessed, weights), novelty, depleted)

    def _overused(self, seen: Ints, moves: Ints) -> Bools:
        """`[steps, runs]`, as is `moves`; `seen` has the columns as well.

        A run that has made a move beside some label oftener than the whole log did has probably, by Laplace's rule, met
        an outcome that the log missed. One that is back at a dead end may never have got out of it.
        """
        width, joint = self.whole.action_count + 1, self._neglect.cells_of(seen, moves)
        beyond = self._neglect.dead_ends.flat[joint] & (_met_before(joint) > 0)
        for place, counts in enumerate(self._counts_by_column):
            cells = seen[..., place].astype(int) * width + moves
            beyond |= (seen[..., place] != NO_NEWS) & (_met_before(cells) >= counts[cells])
        return beyond


def _met_before(cells: Ints) -> Ints:
    """`[steps, runs]`: how often each run has already met its cell."""
    return occurrences_before((cells * cells.shape[1] + np.arange(cells.shape[1])).ravel()).reshape(cells.shape)


def _share_from_first(marked: Bools, weights: Floats) -> float:
    return float(np.average(np.maximum.accumulate(marked), weights=weights))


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
