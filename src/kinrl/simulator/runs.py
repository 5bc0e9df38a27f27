"""Episodes of a simulator, a step at a time."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from kinrl.arrays import Bools, Floats, Ints, draw, normalized
from kinrl.features.history import NO_ACTION
from kinrl.simulator import network
from kinrl.simulator.world import Simulator, Starts

_DOUBT, _STRAYING, _DISTANCE = 0.4, 3.0, 2.0
"""What each costs a cautious policy, in standard deviations of the expected reward. Its noise must not count, or a
policy would never leave the logger's ways where rewards are noisy."""
_FARTHEST, _FADING = 5.0, 0.4
"""The novelty past which the cost grows no more, and the rate at which a prize fades with it."""
_BLOCKED = 2.0
"""The novelty of a step off the logged ground."""
_STEADY = 0.3
"""The share of a constant reward that stands in for that spread."""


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
    beyond all but a few logged ones, where the move has no support, and in proportion to the memory's Mahalanobis
    distance beyond the logged ones (Jin, Yang and Wang, 2021), which also shrinks a prize."""
    novelty: Floats
    """The log of how far out the memory was, by its squared Mahalanobis distance; or 0 among the logged ones."""


class Runs:
    """Episodes in lock step, one from each start. Each keeps to one member of the ensemble."""

    def __init__(
        self, simulator: Simulator, starts: Starts, rng: np.random.Generator, *, cautious: bool = False
    ) -> None:
        """Unless they are `cautious`, which asks every member about every run, no reward is lowered."""
        self.simulator, self.starts, self.rng, self.cautious = simulator, starts, rng, cautious
        count = len(starts.tasks)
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
        (asked, own), may_end = self._asked(), columns.may_end(self._last)
        repeats = self._counts[np.arange(count), moves]
        self._counts[np.arange(count), moves] += 1
        ahead = simulator.forecast(self.memory[asked], moves[asked], repeats[asked])
        shares, errors = network.shares_of(ahead), simulator.trend.errors
        chosen = (*own, draw(shares[own], rng))
        centres = simulator.trend_at(self.memory, moves, repeats) + errors * ahead.centres[chosen]
        if "override offsets" in simulator.weights:
            leaves = simulator.behaviour_policy.leaves_of(self.features)[0]
            centres += simulator.weights["override offsets"][leaves, moves]
        departures = centres + errors * ahead.spreads[chosen] * rng.standard_normal(centres.shape, np.float32)
        noisy = (logits := ahead.logits[chosen]) + rng.gumbel(size=logits.shape)
        ended, *outcomes = (each.argmax(axis=1) for each in np.split(noisy, np.cumsum(columns.sizes)[:-1], axis=1))
        logged, over = rng.integers(len(pool.tasks), size=count), (ended == 1) & may_end
        readings = columns.readings(self._last, departures, outcomes, pool.readings[logged])
        blocked = np.zeros(count, bool)
        if ground := simulator.ground:
            blocked = ground.lacks(columns.seen(self._last, readings)) & ~over
            readings[np.ix_(blocked, ground.columns)] = self.readings[np.ix_(blocked, ground.columns)]

        by_member = network.mean_rewards(ahead, network.ending_chances(ahead, shares) * may_end[asked])
        reward = columns.numbers[0]
        expected, drawn = simulator.believed(by_member[own]), reward.value(np.zeros(count), departures[:, 0])
        strayed = columns.strayed(self._last, centres) * ~over if self.cautious else np.zeros(count)
        if support := simulator.support:
            cells = support.cells_of(self.readings, moves)
            readings, over = support.settled(cells, self.readings, readings, over)
            # A logged cell earns no bonus, which would pay a policy to go round among them.
            strayed += support.surprise(cells).clip(min=0)
            expected, drawn = (each.clip(*support.bounds[:, cells]) for each in (expected, drawn))
        novelty, cautious = np.maximum(simulator.novelty(self.memory), _BLOCKED * blocked), expected
        if self.cautious:
            doubt, distance = _doubt(shares, ahead.centres, by_member), np.expm1(novelty.clip(max=_FARTHEST) / 2)
            penalty = _unit(simulator) * (_DOUBT * doubt + _STRAYING * strayed + _DISTANCE * distance)
            # A prize for ending is far larger than that unit, and is known only where logged episodes ended.
            prize = reward.scale * (by_member - ahead.means[..., 0])[own].clip(min=0)
            cautious = expected - penalty + prize * np.expm1(-_FADING * novelty)
        onward = np.exp(ahead.means[(*own, 1)].astype(float))
        outcome = Outcome(expected, drawn, over, onward, cautious, novelty)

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

    def _asked(self) -> tuple[Ints | slice, tuple[Ints, Ints]]:
        """The runs that each member is asked about, and where each run finds its own member's answer."""
        runs = np.arange(len(self.members))
        if self.cautious:
            return slice(None), (self.members, runs)
        places = (self.members == np.arange(network.MEMBERS)[:, None]).cumsum(axis=1)[self.members, runs] - 1
        asked = np.zeros((network.MEMBERS, places.max() + 1), int)
        asked[self.members, places] = runs
        return asked, (self.members, places)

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


def _unit(simulator: Simulator) -> float:
    """Where every step earns the same, all that is at stake is how many steps there are."""
    reward = simulator.columns.numbers[0]
    return _STEADY * abs(reward.level) if len(reward.values) == 1 else reward.scale * simulator.stake


def _doubt(shares: Floats, centres: Floats, rewards: Floats) -> Floats:
    """The spread of the members' predictions, against that of the rewards and of the trend's errors."""
    means = (shares[:, :, None] @ centres)[:, :, 0, 1:]
    apart = means - means.mean(axis=0)
    return np.sqrt(rewards.var(axis=0) + np.einsum("mrn,mrn->r", apart, apart) / (apart[:, 0].size or 1))
