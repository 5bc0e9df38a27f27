"""What one policy does on held-out rows. Estimators read this, and it works out only what they ask for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from kinrl.arrays import Floats, Ints, means_by, one_hot
from kinrl.caching import lazy
from kinrl.evaluation.critic import Critic, Design, move_chances
from kinrl.evaluation.designs import FeatureRegressors, PolicyTerms, StateRegressors
from kinrl.evaluation.estimand import Estimand
from kinrl.evaluation.excursions import outcomes
from kinrl.evaluation.folds import Fold, Part
from kinrl.evaluation.inference import Scores
from kinrl.evaluation.label_world import ModelRun
from kinrl.evaluation.weights import Weighted
from kinrl.kernels.cluster import stream
from kinrl.kernels.pool import parallel_map
from kinrl.logs.episodes import Episodes
from kinrl.logs.log import Log
from kinrl.logs.splits import piecewise
from kinrl.models.behaviour import STRETCH, effective_stretches, seldom_strays
from kinrl.models.dependence import LONGEST_DELAY
from kinrl.policies.protocol import FittedPolicy
from kinrl.policies.tasks import TaskPolicies
from kinrl.simulator.ranges import outside_ranges
from kinrl.simulator.rollouts import played
from kinrl.simulator.thin_cells import luck_of, thin_error
from kinrl.simulator.world import Starts

_CHUNK_ROWS, _FLOAT32_ROWS = 25_000, 1_000_000
_LEAST_ROWS = 30
_SIMULATED_STEPS, _LEAST_RUNS, _MOST_RUNS = 16_000, 200, 2000


class Target(Protocol):
    """A policy to value."""

    @property
    def policies(self) -> TaskPolicies | None:
        """None unless it can be run on episodes other than the log's."""

    def chances(self, episodes: Episodes, rows: Ints) -> Floats:
        """`[rows, actions]` for some episodes, which are these rows of the log."""

    def stepwise(self, tasks: Ints) -> FittedPolicy | None:
        """The policy of all these tasks, if they share one."""


@dataclass(frozen=True, eq=False)
class SimulatedRuns:
    tasks: Ints
    returns: Floats
    """Of the expected rewards."""
    luck: float
    """The spread of the returns with their noise, from like starts."""
    thin_error: float
    """In units of `luck`."""
    novelty: float
    """From 0, where every decision is in a situation like some that were logged, towards 1."""
    plain_novelty: float
    """The same, with no extra weight on prizes or on moves without support."""
    unfamiliar: float
    """The share of decisions in situations that are at all outside the logged ones."""
    stake: float
    """The spread of the expected rewards, were it to last a whole episode."""
    outside: Floats
    """The shares of decisions at numbers that the log does not show at that stage of an episode, and then or later."""


class PartReplay:
    """On one part's sample."""

    def __init__(self, part: Part, target: Target) -> None:
        self.part, self.target, self.episodes = part, target, part.log.episodes
        self.cache: dict[str, Scores | None] = {}

    @lazy
    def chances(self) -> Floats:
        """`[rows, moves]`."""
        return move_chances(self.episodes, self.target.chances(self.episodes, self.part.rows))

    @lazy
    def ratios(self) -> Floats:
        return _ratios(self.episodes, self.chances)

    @lazy
    def terms(self) -> PolicyTerms:
        return PolicyTerms.of(self.part.design, self.chances)

    @property
    def design(self) -> Design:
        return self.terms.added_to(self.part.design, self.chances)

    @lazy
    def critic(self) -> Critic | None:
        """From the rows that are not held out."""
        part = self.part
        if (~part.held).sum() < _LEAST_ROWS:
            return None
        return Critic.fit(self.design, self.episodes, ~part.held, self.chances, part.estimand.modelled)

    @lazy
    def overdosed(self) -> float:
        weights = self.part.estimand.discounts[self.episodes.steps]
        return float(np.average(overdosed(self.episodes, self.chances), weights=weights))

    @lazy
    def neglected(self) -> float:
        """Where no model may judge its value, counts still show whether the policy lets a drift run."""
        part = self.part
        policy = not part.group.model and self.target.stepwise(part.group.tasks)
        return part.world.neglected(policy, part.estimand.modelled) if policy else 0.0

    @lazy
    def modelled(self) -> ModelRun | None:
        part = self.part
        policy = part.group.model and self.target.stepwise(part.group.tasks)
        return part.world.run(policy, part.estimand.modelled) if policy else None

    @lazy
    def simulated(self) -> SimulatedRuns | None:
        """In the simulator of the held-out rows. Every policy meets the same luck."""
        part, policies, rng = self.part, self.target.policies, np.random.default_rng(self.part.seed)
        if part.owner.simulator is None or not (policies or isinstance(self.target, _Logged)):
            return None
        logged, discounts = part.held_episodes, part.estimand.modelled
        runs = int(np.clip(_SIMULATED_STEPS * len(logged) / logged.rows, _LEAST_RUNS, _MOST_RUNS))
        found = played(
            part.owner.simulator, part.log.codebook, policies, Starts.of(logged, runs, rng), len(discounts), rng
        )
        episodes, drawn = found.episodes, found.returns(discounts, found.episodes.rewards)
        # A prize may be won in a few unfamiliar steps, after many familiar ones.
        prizes = (found.expected - logged.rewards.mean()).clip(min=1e-300)
        plain, prized = (
            np.average(-np.expm1(-found.novelty), weights=discounts[episodes.steps] * each) for each in (1, prizes)
        )
        novelty = max(plain, prized)
        outside = outside_ranges(part.owner.simulator, logged, episodes)
        if support := part.owner.simulator.support:
            # As in a table, all that follows a move without support rests on a guess.
            surprises = support.surprise(support.cells_of(episodes.observations, episodes.moves))
            rate = np.average(surprises, weights=discounts[episodes.steps])
            novelty = max(
                novelty, 1 - np.average((1 - rate) ** (episodes.steps + 1), weights=discounts[episodes.steps])
            )
        return SimulatedRuns(
            episodes.tasks,
            found.returns(discounts),
            luck_of(drawn),
            thin_error(part.owner.simulator, logged, episodes, discounts),
            float(novelty),
            float(plain),
            float(np.average(found.novelty > 0, weights=discounts[episodes.steps])),
            _stake(episodes, found.expected, discounts, settles=logged.timing.settles),
            np.average(outside, axis=1, weights=discounts[episodes.steps]),
        )


def overdosed(episodes: Episodes, chances: Floats) -> Floats:
    """`[rows]`: the chance of taking an action more times than any logged episode did, in all or of late."""

    def counts(taken: Floats) -> Floats:
        totals = episodes.running(taken)
        return np.array([totals, totals - episodes.lagged(totals, 0, LONGEST_DELAY)])

    beyond = np.zeros(episodes.rows)
    for move, own in enumerate(chances.T.astype(float)):
        most = counts((episodes.moves == move) * 1.0).max(axis=1, keepdims=True)
        beyond += own * (counts(own) > most).any(axis=0)
    return beyond


def _stake(episodes: Episodes, expected: Floats, discounts: Floats, *, settles: bool) -> float:
    """A settlement comes once, so beside one no step counts for over three spreads of its own."""
    reached = np.bincount(episodes.steps) / len(episodes) * discounts[: episodes.longest]
    stake = float(expected.std() * reached.sum())
    if not settles:
        return stake
    spreads = np.sqrt(means_by(episodes.steps, (expected - means_by(episodes.steps, expected)[episodes.steps]) ** 2))
    return min(stake, float(3 * spreads @ reached))


class _Logged:
    policies = None

    def chances(self, episodes: Episodes, rows: Ints) -> Floats:
        return one_hot(episodes.actions, episodes.action_count)

    def stepwise(self, tasks: Ints) -> None:
        return None


class OnPolicy(PartReplay):
    """The logger itself, by the actions that it took. Its value is known, so an estimator's error on it shows."""

    def __init__(self, part: Part) -> None:
        super().__init__(part, _Logged())

    @lazy
    def ratios(self) -> Floats:
        return np.ones(self.episodes.rows)

    @lazy
    def terms(self) -> PolicyTerms:
        return PolicyTerms(np.zeros(0, int), np.zeros(0, int))


@dataclass(frozen=True, eq=False)
class Rows:
    """`[rows]` each, for every held-out row of the log."""

    ratios: Floats
    taken: Floats
    """The critic's Q of the logged move, as `expected` is its mean under the policy."""
    expected: Floats
    gains: Floats
    """The doubly robust gain from letting the policy make this one decision."""


class Replay:
    def __init__(self, estimand: Estimand, parts: Sequence[PartReplay], logged: Sequence[PartReplay] = ()) -> None:
        """`logged` holds the logger's own replay of the same parts."""
        self.estimand, self.parts, self.logged = estimand, parts, logged
        self._rows: Rows | None = None

    @property
    def rows(self) -> Rows:
        if self._rows is None:
            score_rows([self])
        assert self._rows is not None
        return self._rows

    def extrapolated(self, gain: float, *, excused: float = 0.0) -> float:
        """How much of a gain rests on situations unlike any logged, by the simulators, tables or counts of doses.

        There the policy may lose its gain, or earn a whole spread of the logger's rewards less.
        The share of a simulator's plain novelty that is `excused` does not count.
        """
        found = [(own.novelty - excused * own.plain_novelty) * max(abs(gain), usual.stake) for own, usual in self._runs]
        modelled = [(each.modelled, each.part.stake) for each in self.parts if each.modelled]
        found += [
            max(max(run.guessed, run.novelty) * abs(gain), run.novelty * stake, run.depleted) for run, stake in modelled
        ]
        if self.estimand.log.episodes.timing.counts_actions and not self._runs:
            found += [each.overdosed * max(abs(gain), each.part.stake) for each in self.parts]
        lingered = [(own.outside - usual.outside).clip(min=0) @ [usual.stake, abs(gain)] for own, usual in self._runs]
        return float(max(np.mean(found or [0]), np.mean(lingered or [0])))

    def untried(self, gain: float) -> float:
        """Of a gain that no simulator has tested, how much rests on stretches of decisions that were never logged: any
        under a timid logger, and otherwise those that keep to one action. Effects could wear off or build up unseen.
        Where actions steer numbers, they are known to build up, and a short stretch vouches for no long one."""
        rows, parts = self.estimand.log.episodes.rows, self.parts
        if self._runs or len(self.estimand.recorded) <= STRETCH:
            return 0.0
        unseen = np.exp(-effective_stretches(np.concatenate([each.ratios for each in parts]), rows))
        share = unseen * np.mean([1 if seldom_strays(each.episodes, rows) else each.overdosed for each in parts])
        if parts[0].part.owner.steers_numbers:
            share = max(share, np.mean([each.overdosed for each in parts]))
        elif parts[0].part.owner.steers_labels:
            share = max(share, np.mean([each.neglected for each in parts]))
        return float(share * max(abs(gain), self.stake))

    @property
    def novelty(self) -> float:
        """The share of decisions that go beyond the whole log, by the models of labels."""
        return float(np.mean([each.modelled.novelty if each.modelled else 0 for each in self.parts]))

    @property
    def is_exact(self) -> bool:
        return all(each.part.is_exact and each.modelled for each in self.parts)

    @property
    def stake(self) -> float:
        return float(np.mean([each.part.stake for each in self.parts]))

    @property
    def thin_error(self) -> float:
        """A standard error for the part of the gain that rests on moves of which a simulator's rows had few."""
        found = [own.thin_error * max(own.luck, usual.luck) for own, usual in self._runs]
        return float(np.mean(found)) if found else 0.0

    @property
    def _runs(self) -> list[tuple[SimulatedRuns, SimulatedRuns]]:
        """Of the policy and of the logger, in each part that has a simulator."""
        runs = ((own.simulated, usual.simulated) for own, usual in zip(self.parts, self.logged, strict=False))
        return [(own, usual) for own, usual in runs if own and usual]

    @lazy
    def counted(self) -> Floats:
        """`[units]`: 1 for those that were held out."""
        return np.logical_or.reduce([fold.held_rows[self.estimand.units.firsts] for fold in self.folds]) * 1.0

    @property
    def folds(self) -> list[Fold]:
        return [*dict.fromkeys(each.part.owner.fold for each in self.parts)]

    @lazy
    def weighted(self) -> Weighted:
        return Weighted(self.estimand.log.episodes, self.rows.ratios, self.estimand.discounts)

    def by_episode(self, totals: Floats, weights: Floats | None = None) -> Scores:
        """From `[episodes]` of scores."""
        estimand = self.estimand
        shares = self.counted * estimand.units.lengths / estimand.log.episodes.lengths[estimand.owners]
        weights = self.weighted.final_weights if weights is None else weights
        return estimand.weighted(
            Scores(totals[estimand.owners] * shares, shares, weights[estimand.owners] * self.counted)
        )


def score_rows(replays: Sequence[Replay]) -> None:
    """Fill in `rows` for several policies on the same parts, which share the work on features."""
    episodes = replays[0].estimand.log.episodes
    kind = np.float32 if episodes.rows > _FLOAT32_ROWS else float
    found = [Rows(*(episodes.zeros(kind if name else np.float32) for name in range(4))) for _ in replays]
    values = outcomes(episodes, replays[0].estimand.lags)

    def fill(alike: tuple[PartReplay, ...]) -> None:
        part = alike[0].part
        estimand, held = part.estimand, part.owner.fold.held_rows
        chosen = np.flatnonzero(
            np.isin(episodes.tasks, part.group.tasks) & np.logical_or.reduceat(held, episodes.firsts)
        )
        chunks = np.split(chosen, np.flatnonzero(np.diff(episodes.lengths[chosen].cumsum() // _CHUNK_ROWS)) + 1)
        shared = (
            part.owner.regressors,
            part.states,
            [(each.target, each.terms, each.critic) for each in alike],
            estimand.recorded,
        )

        def job_of(chunk: Ints) -> Callable[[], list[Rows]]:
            rows = episodes.rows_of(chunk)
            return partial(_scored, piecewise(estimand.log, episodes, chunk), rows, values[rows], *shared)

        def take(chunk: Ints, scored: list[Rows]) -> None:
            keep = held[rows := episodes.rows_of(chunk)]
            for whole, own in zip(found, scored, strict=True):
                for name, values_of_chunk in vars(own).items():
                    getattr(whole, name)[rows[keep]] = values_of_chunk[keep]

        stream(chunks, job_of, take)

    parallel_map(fill, zip(*(replay.parts for replay in replays), strict=True))
    for replay, rows in zip(replays, found, strict=True):
        replay._rows = rows


def _scored(
    log: Log,
    rows: Ints,
    values: Floats,
    regressors: FeatureRegressors,
    states: StateRegressors | None,
    policies: list[tuple[Target, PolicyTerms, Critic | None]],
    recorded: Floats,
) -> list[Rows]:
    episodes, features = log.episodes, regressors.features(log)
    design = states.design(log) if states else regressors.design(log, features)
    predicted, logged, found = regressors.outcomes(features), (np.arange(episodes.rows), episodes.moves), []
    # The critic discounts from the episode's start, and allows for records that stop before each step.
    reached = np.maximum(recorded, 1e-300).take(episodes.steps, mode="clip")[:, None]
    for target, terms, critic in policies:
        chances = move_chances(episodes, target.chances(episodes, rows))
        ratios = _ratios(episodes, chances)
        q = (
            predicted
            if episodes.longest == len(recorded) == 1
            else critic.at_steps(terms.added_to(design, chances).matrix, episodes.steps) / reached
            if critic
            else np.zeros(chances.shape)
        )
        gains = (predicted * chances).sum(axis=1) + ratios * (values - predicted[logged]) - values
        found.append(Rows(ratios, q[logged], (q * chances).sum(axis=1), gains))
    return found


def _ratios(episodes: Episodes, chances: Floats) -> Floats:
    return chances[np.arange(episodes.rows), episodes.moves] / episodes.known_propensities
