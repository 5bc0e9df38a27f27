"""A learnt simulator as plain arrays."""

from dataclasses import dataclass, field, replace

import numpy as np

from kinrl.arrays import Floats, Ints, spans
from kinrl.features.history import History, inputs_of
from kinrl.logs.episodes import DECAY, Episodes
from kinrl.policies.forests import Forest
from kinrl.policies.recurrent import Recurrence
from kinrl.simulator import network
from kinrl.simulator.columns import Columns
from kinrl.simulator.ground import Ground
from kinrl.simulator.support import Support
from kinrl.simulator.trend import Trend

VECTOR = 4
"""How many numbers each task has of its own."""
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
    limits: Floats
    """`[2, 3]`: the least and greatest that was logged of each of a forecast's `means`. Far from the log, a network
    would pay a final prize at every step, and an error in the discount would compound."""
    default_action: int
    steps: int
    """Of the longest logged episode."""
    closings: Floats
    counts_repeats: bool
    """It is told how often each move has been made before."""
    steered_labels: tuple[int, ...] = ()
    support: Support | None = field(default=None, compare=False)
    """Of those labels. It is too near the rows to be saved with a policy, so it is counted again from the log."""
    ground: Ground | None = field(default=None, compare=False)
    """Likewise."""

    @property
    def action_count(self) -> int:
        return len(self.factors) - 1

    def closing(self, steps: Ints) -> Floats:
        """The chance that an episode settles and stops after each of these steps. Runs leave that to their callers."""
        return self.closings.take(steps, mode="clip")

    def supported_by(self, episodes: Episodes) -> "Simulator":
        support = Support.of(episodes, [*self.steered_labels]) if self.steered_labels else None
        return replace(self, support=support, ground=Ground.of(episodes, self.columns))

    def forecast(self, memory: Floats, moves: Ints, repeats: Ints) -> network.Forecast:
        """Of what the trend leaves, after moves made so many times before. Each member may be given its own rows."""
        told, weights = self._told(moves, repeats), self.weights
        ahead = network.forecast(weights, network.hidden(weights, memory, told), len(self.columns.numbers))
        if "ending offsets" in weights:
            ahead.logits[..., 1] += weights["ending offsets"][np.arange(network.MEMBERS)[:, None], moves, None]
        return ahead._replace(means=ahead.means.clip(*self.limits))

    def trend_at(self, memory: Floats, moves: Ints, repeats: Ints) -> Floats:
        return self.trend.expected(memory[:, : len(self.recurrence.used)], self._told(moves, repeats))

    def _told(self, moves: Ints, repeats: Ints) -> Floats:
        return described(self.factors[moves], repeats if self.counts_repeats else None)

    def expected(self, episodes: Episodes) -> tuple[Floats, Floats]:
        """`[rows]` each: the reward and the chance of an ending, given each logged row's past and its move."""
        standard = self.recurrence.inputs.standard(self._features(episodes))
        memories = np.hstack([standard, self.recurrence.states(episodes.offsets, standard)])
        reward, (endings, means) = self.columns.numbers[0], self.outlook(episodes, memories).mean(axis=1, dtype=float)
        return (reward.level + reward.scale * means) * episodes.record.get(DECAY, 1), endings

    def cells_of(self, episodes: Episodes) -> Ints:
        """`[rows]`: one number for the leaf of the behaviour policy and the move."""
        return self.behaviour_policy.leaves_of(self._features(episodes))[0] * len(self.factors) + episodes.moves

    def _features(self, episodes: Episodes) -> Floats:
        traits = self.traits[episodes.per_row(np.minimum(episodes.tasks, len(self.traits) - 1))]
        return self.history.values(episodes.offsets, inputs_of(episodes, traits))

    def outlook(self, episodes: Episodes, memories: Floats) -> Floats:
        """`[2, members, rows]`: the chance of an ending, and the mean reward in the network's units."""
        found = []
        for rows in spans(episodes.rows, _ROWS_AT_ONCE):
            ahead = self.forecast(memories[rows], episodes.moves[rows], episodes.repeats[rows])
            ending = network.ending_chances(ahead, network.shares_of(ahead))
            found.append([ending, network.mean_rewards(ahead, ending)])
        return np.concatenate(found, axis=-1)

    def believed(self, means: Floats) -> Floats:
        """The network's mean rewards in the log's units, bent over at the `ceiling`."""
        reward, stake = self.columns.numbers[0], self.stake + 1e-12
        excess = (means.astype(float) - self.ceiling).clip(min=0)
        bent = means - excess + stake * np.tanh(excess / stake)
        return (reward.level + reward.scale * bent).clip(reward.values[0], reward.values[-1])

    def novelty(self, memory: Floats) -> Floats:
        white = self.whitener[0] + memory @ self.whitener[1:]
        return np.log(np.einsum("rm,rm->r", white, white).clip(min=1))

    def shifted(self, level: float) -> "Simulator":
        """With this added to every reward, and without its support."""
        reward, *others = self.columns.numbers
        reward = replace(reward, level=reward.level + level, values=reward.values + level)
        return replace(self, columns=replace(self.columns, numbers=(reward, *others)), support=None, ground=None)


def described(factors: Floats, repeats: Ints | None) -> Floats:
    """What the network is told of each move. All actions share what it learns of repeating one."""
    return factors if repeats is None else np.append(factors, np.log1p(repeats[..., None], dtype=np.float32), axis=-1)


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
