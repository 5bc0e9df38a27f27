"""A learnt simulator as plain arrays, and runs of it."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from kinrl.arrays import Bools, Floats, Ints, normalized, spans
from kinrl.features.history import NO_ACTION, History, inputs_of
from kinrl.logs.episodes import DECAY, Episodes
from kinrl.policies.forests import Forest
from kinrl.policies.recurrent import Recurrence
from kinrl.simulator import network
from kinrl.simulator.columns import Columns
from kinrl.simulator.support import Support
from kinrl.simulator.trend import Trend

VECTOR = 4
"""How many numbers each task has of its own."""
_DOUBT, _STRAYING, _NOVELTY = 0.4, 3.0, 0.4
"""What each costs a cautious policy, in standard deviations of the expected reward. Its noise must not count, or a
policy would never leave the logger's ways where rewards are noisy."""
_STEADY = 0.3
"""The share of a constant reward that stands in for that spread."""
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Simulator:
    """It holds no logged row, so runs are given the `Starts` of a log."""

    history: History
    """The last features are the task's vector."""
    recurrence: Recurrence
    weights: dict[str, Floats]
    """Of `network`, each with the member first."""
    trend: Trend
    columns: Columns
    factors: Floats
    """`[moves, factors]`."""
    traits: Floats
    """`[tasks + 1, traits]`. A new task's vector is zero, and the memory has learnt to make up for that."""
    behaviour_policy: Forest
    """The logger's probabilities, from the features."""
    whitener: Floats
    """`[1 + memory, memory]`: an affine map that puts 99% of logged rows' memories in the unit ball."""
    stake: float
    """The spread of the logged rows' expected rewards, over that of their rewards."""
    ceiling: float
    """In the network's units. A reward that is expected to be higher is believed by at most one `stake` more."""
    onward: tuple[float, float]
    """The least and greatest log of what a logged gap multiplied the discount by. An error there would compound."""
    default_action: int
    steps: int
    """Of the longest logged episode."""
    closings: Floats
    counts_repeats: bool
    """It is told how often each move has been made before."""
    steered_labels: tuple[int, ...] = ()
    support: Support | None = field(default=None, compare=False)
    """Of those labels. It is too near the rows to be saved with a policy, so it is counted again from the log."""

    @property
    def action_count(self) -> int:
        return len(self.factors) - 1

    def closing(self, steps: Ints) -> Floats:
        """The chance that an episode settles and stops after each of these steps. Runs leave that to their callers."""
        return self.closings.take(steps, mode="clip")

    def supported_by(self, episodes: Episodes) -> "Simulator":
        return replace(self, support=Support.of(episodes, [*self.steered_labels]) if self.steered_labels else None)

    def forecast(self, memory: Floats, moves: Ints, repeats: Ints) -> network.Forecast:
        """Of departures, after moves that have been made so many times before."""
        told, weights = described(self.factors[moves], repeats if self.counts_repeats else None), self.weights
        ahead = network.forecast(weights, network.hidden(weights, memory, told), len(self.columns.numbers))
        if "ending offsets" in weights:
            ahead.logits[..., 1] += weights["ending offsets"][:, moves, None]
        trend, errors = self.trend.expected(memory[:, : len(self.recurrence.used)], told), self.trend.errors
        return ahead._replace(centres=trend[:, None] + errors * ahead.centres, spreads=errors * ahead.spreads)

    def expected(self, episodes: Episodes) -> tuple[Floats, Floats]:
        """`[rows]` each: the reward and the chance of an ending, given each logged row's past and its move."""
        traits = self.traits[episodes.per_row(np.minimum(episodes.tasks, len(self.traits) - 1))]
        standard = self.recurrence.inputs.standard(self.history.values(episodes.offsets, inputs_of(episodes, traits)))
        memories = np.hstack([standard, self.recurrence.states(episodes.offsets, standard)])
        reward, (endings, means) = self.columns.numbers[0], self.outlook(episodes, memories).mean(axis=1, dtype=float)
        return (reward.level + reward.scale * means) * episodes.record.get(DECAY, 1), endings

    def outlook(self, episodes: Episodes, memories: Floats) -> Floats:
        """`[2, members, rows]`: the chance of an ending, and the mean reward in the network's units."""
        found = []
        for rows in spans(episodes.rows, _ROWS_AT_ONCE):
            ahead = self.forecast(memories[rows], episodes.moves[rows], episodes.repeats[rows])
            ending = network.ending_chances(ahead, softmax(ahead.shares, axis=-1))
            found.append([ending, network.mean_rewards(ahead, ending)])
        return np.concatenate(found, axis=-1)

    def shifted(self, level: float) -> "Simulator":
        """With this added to every reward, and without its support."""
        reward, *others = self.columns.numbers
        reward = replace(reward, level=reward.level + level, values=reward.values + level)
        return replace(self, columns=replace(self.columns, numbers=(reward, *others)), support=None)


def described(factors: Floats, repeats: Ints | None) -> Floats:
    """What the network is told of each move. All actions share what it learns of repeating one."""
    return factors if repeats is None else np.column_stack([factors, np.log1p(repeats, dtype=np.float32)])


@dataclass(frozen=True, eq=False)
class Starts:
    readings: Floats
    tasks: Ints

    @classmethod
    def of(cls, episodes: Episodes, count: int, rng: np.random.Generator) -> "Starts":
        """A systematic sample of first rows, so that each has its share."""
        totals = episodes.episode_weights.cumsum()
        chosen = totals.searchsorted((np.arange(count) + rng.random()) * totals[-1] / count).clip(max=len(totals) - 1)
        return cls(np.ascontiguousarray(episodes.readings(episodes.firsts[chosen])), episodes.tasks[chosen])


class Outcome(NamedTuple):
    """`[runs]` each."""

    rewards: Floats
    """As expected. `drawn` has their noise."""
    drawn: Floats
    ended: Bools
    onward: Floats
    """What the time to the next row multiplies the discount by."""
    cautious: Floats
    """The rewards, lowered where the members disagree (Yu and others, 2020), where the next row is expected to lie
    beyond all but a few logged ones, where the move has no support, and by the novelty."""
    novelty: Floats
    """The log of how far out the memory was, by its squared Mahalanobis distance; or 0 among the logged ones."""


class Runs:
    """Episodes in lock step, one from each start. Each keeps to one member of the ensemble."""

    def __init__(self, simulator: Simulator, starts: Starts, rng: np.random.Generator) -> None:
        self.simulator, self.starts, self.rng, count = simulator, starts, rng, len(starts.tasks)
        self.members = (np.arange(count) + rng.integers(network.MEMBERS)) % network.MEMBERS
        self.readings, self.tasks, self.steps = starts.readings, starts.tasks.copy(), np.zeros(count, int)
        self._last = simulator.columns.seen(None, self.readings)
        self._held = simulator.history.begin(count)
        self._state: Floats = np.zeros((count, len(simulator.recurrence)), np.float32)
        self._counts = np.zeros((count, len(simulator.factors)), np.int32)
        self._take_in(np.full(count, NO_ACTION))

    def step(self, actions: Ints, *, restart: Bools | None = None, pool: Starts | None = None) -> Outcome:
        """With `restart`, those runs and any that end begin again. Logged rows come from the `pool`, or the starts."""
        simulator, rng, columns, count = self.simulator, self.rng, self.simulator.columns, len(actions)
        moves, pool = np.where(self.available, actions, simulator.action_count), pool or self.starts
        own, may_end = (self.members, np.arange(count)), columns.may_end(self._last)
        ahead = simulator.forecast(self.memory, moves, self._counts[own[1], moves])
        self._counts[own[1], moves] += 1
        chosen = (*own, (ahead.shares[own] + rng.gumbel(size=ahead.shares.shape[1:])).argmax(axis=1))
        centres, logits = ahead.centres[chosen], ahead.logits[chosen]
        departures = centres + ahead.spreads[chosen] * rng.standard_normal(centres.shape, np.float32)
        noisy = np.split(logits + rng.gumbel(size=logits.shape), np.cumsum(columns.sizes)[:-1], axis=1)
        ended, *outcomes = (each.argmax(axis=1) for each in noisy)
        shares = softmax(ahead.shares, axis=-1)
        by_member = network.mean_rewards(ahead, network.ending_chances(ahead, shares) * may_end)
        reward, means, onward = columns.numbers[0], by_member[own].astype(float), ahead.means[own][:, 1].astype(float)
        logged, over = rng.integers(len(pool.tasks), size=count), (ended == 1) & may_end
        readings = columns.readings(self._last, departures, outcomes, pool.readings[logged])
        strayed = columns.strayed(self._last, centres) * ~over
        excess, stake = (means - simulator.ceiling).clip(min=0), simulator.stake + 1e-12
        means += stake * np.tanh(excess / stake) - excess
        expected = (reward.level + reward.scale * means).clip(reward.values[0], reward.values[-1])
        drawn = reward.value(np.zeros(count), departures[:, 0])
        if support := simulator.support:
            cells = support.cells_of(self.readings, moves)
            readings, over = support.settled(cells, self.readings, readings, over)
            # A logged cell earns no bonus, which would pay a policy to go round among them.
            strayed += support.surprise(cells).clip(min=0)
            expected, drawn = (each.clip(*support.bounds[:, cells]) for each in (expected, drawn))
        novelty = np.log(
            np.square(simulator.whitener[0] + self.memory @ simulator.whitener[1:]).sum(axis=1).clip(min=1)
        )
        # Where every step earns the same, all that is at stake is how many steps there are.
        unit = _STEADY * abs(reward.level) if len(reward.values) == 1 else reward.scale * simulator.stake
        doubt = _doubt(shares, ahead.centres / simulator.trend.errors, by_member)
        cautious = expected - unit * (_DOUBT * doubt + _STRAYING * strayed + _NOVELTY * novelty)
        outcome = Outcome(expected, drawn, over, np.exp(onward.clip(*simulator.onward)), cautious, novelty)

        self.readings, self._last, self.steps = readings, columns.seen(self._last, readings), self.steps + 1
        actions = np.where(self.available, actions, simulator.default_action)
        if restart is not None and len(again := np.flatnonzero(restart | outcome.ended)):
            self.readings[again], self.tasks[again] = pool.readings[logged[again]], pool.tasks[logged[again]]
            self._last[again], self._held[again] = columns.seen(None, self.readings[again]), simulator.history.begin(1)
            self._state[again], self._counts[again], self.steps[again], actions[again] = 0, 0, 0, NO_ACTION
        self._take_in(actions)
        return outcome

    def logger_chances(self, allowed: Bools | None) -> Floats:
        chances = self.simulator.behaviour_policy.scores(self.features) + 1e-9
        return normalized(chances * (True if allowed is None else allowed))

    def keep(self, runs: Bools) -> None:
        """Go on with these alone."""
        for name, values in vars(self).items():
            if isinstance(values, np.ndarray):
                setattr(self, name, values[runs])

    def _take_in(self, actions: Ints) -> None:
        simulator, count = self.simulator, len(actions)
        traits = simulator.traits[np.minimum(self.tasks, len(simulator.traits) - 1)]
        self._held = simulator.history.advance(
            self._held, np.column_stack([self.readings, actions, self.steps, traits])
        )
        self.features = self._held[:, 0]
        standard = simulator.recurrence.inputs.standard(self.features)
        self._state = simulator.recurrence.advance(self._state, standard)
        self.memory = np.hstack([standard, self._state])
        self.available: Bools = np.ones(count, bool)
        self.allowed: Bools | None = None
        if "open" in simulator.weights:
            chances = expit(network.open_logits(simulator.weights, self.memory).mean(axis=0))
            opened = self.rng.random(chances.shape) < chances
            opened[np.arange(count), 1 + chances[:, 1:].argmax(axis=1)] = True
            self.available, self.allowed = opened[:, 0], opened[:, 1:]


def _doubt(shares: Floats, centres: Floats, rewards: Floats) -> Floats:
    """The spread of the members' predictions, against that of the rewards and of the trend's errors."""
    centres = np.einsum("mrk,mrkn->mrn", shares, centres[..., 1:])
    return np.sqrt(rewards.var(axis=0) + centres.var(axis=0).sum(axis=1) / max(centres.shape[2], 1))
