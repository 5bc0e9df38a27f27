"""Features of the history. Each is updated from one new row, and is never missing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.caching import lazy
from kinrl.logs.episodes import Episodes

Summary = Literal["latest", "change", "mean", "since"]

NUMBER, MISSING = -1, -2
NEVER = -1
NO_ACTION = -9
"""The last action, at an episode's first step."""


@dataclass(frozen=True)
class HistoryFeature:
    """A summary of one signal, which is an input's number, whether it has some code, or whether it is missing.

    | summary | value |
    | latest | the last that was seen |
    | change | that less the one before it, or 0 |
    | mean | the mean so far, until `rate` weighs more than 1 / count, and an exponential moving average from then |
    | since | 1 where the signal is 1, and one more at each later step |
    """

    name: str
    input: int
    code: int = NUMBER
    summary: Summary = "latest"
    rate: float = 0.0
    restart: int = NEVER
    """The action after which a mean starts again."""
    fill: float = 0.0
    """The value until the signal has been seen."""
    numbers: tuple[float | None, ...] = ()
    """For labels or actions that spell numbers: the number of each code."""


@dataclass(frozen=True, eq=False)
class History:
    """Inputs are the observation's readings, the last action, the step, and then whatever else the owner supplies.

    Memory is `[episodes, 2, features]`: each feature's value, and the last signal or the count that it needs.
    """

    features: tuple[HistoryFeature, ...]
    columns: int
    """How many readings come before the last action."""

    def __len__(self) -> int:
        return len(self.features)

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def remembers(self) -> bool:
        """Whether some feature looks past the present row, other than to fill in a missing number."""
        return any(each.summary != "latest" or each.input - self.columns in (0, 1) for each in self.features)

    def keeping(self, places: Sequence[int] | Ints) -> "History":
        return History(tuple(self.features[place] for place in places), self.columns)

    def begin(self, episodes: int) -> Floats:
        _, _, summaries, _, _, fills = self._table
        return np.tile([fills, np.where(summaries == 1, np.nan, 0)], (episodes, 1, 1))

    def advance(self, memory: Floats, inputs: Floats) -> Floats:
        """Take in one row of `[episodes, inputs]`."""
        places, codes, summaries, rates, restarts, _ = self._table
        read, values, held = self._decoded(inputs)[:, places], memory[:, 0], memory[:, 1]
        signals = np.where(codes == NUMBER, read, np.where(codes == MISSING, np.isnan(read), read == codes))
        seen = ~np.isnan(signals)
        counts = np.where(inputs[:, [self.columns]] == restarts, 0, held) + seen
        latest = np.where(seen, signals, values)
        change = np.where(seen & ~np.isnan(held), signals - held, 0)
        mean = values + np.maximum(rates, 1 / np.fmax(counts, 1)) * (latest - values)
        since = np.where(signals == 1, 1, values + 1)
        held = np.choose(summaries, [held, np.where(seen, signals, held), counts, held])
        return np.stack([np.choose(summaries, [latest, change, mean, since]), held], axis=1)

    def values(self, offsets: Ints, inputs: Floats) -> Floats:
        """`[rows, features]`, from the `[rows, inputs]` of whole episodes."""
        from kinrl.kernels.histories import summarize  # Imported here so that a deployed agent starts without Numba.

        values, last_actions = np.empty((len(inputs), len(self))), inputs[:, self.columns].astype(float)
        columns = np.ascontiguousarray(self._decoded(inputs).T, float)
        columns[:, :1].take(self._table[0], axis=0)  # The kernel checks no index.
        summarize(offsets, columns, last_actions, *self._table, np.empty((3, len(self))), values)
        return values

    def _decoded(self, inputs: Floats) -> Floats:
        """The numbers that codes spell, and then the inputs."""
        spelled = [
            numbers.take(inputs[:, place].astype(int).clip(-1, len(numbers) - 1))
            for place, numbers in self._spelled.items()
        ]
        return np.column_stack([*spelled, inputs]) if spelled else inputs

    @lazy
    def _spelled(self) -> dict[int, Floats]:
        # One spare slot at the end catches every code past the largest, and `NO_ACTION`.
        return {each.input: np.array([*each.numbers, None], float) for each in self.features if each.numbers}

    @lazy
    def _table(self) -> tuple[Ints, Ints, Ints, Floats, Ints, Floats]:
        features, summaries = self.features, get_args(Summary)
        spelled = {place: index for index, place in enumerate(self._spelled)}
        return (
            np.array(
                [spelled[each.input] if each.numbers else len(spelled) + each.input for each in features], np.int64
            ),
            np.array([each.code for each in features], np.int64),
            np.array([summaries.index(each.summary) for each in features], np.int64),
            np.array([each.rate for each in features], float),
            np.array([each.restart for each in features], np.int64),
            np.array([each.fill for each in features], float),
        )


def inputs_of(episodes: Episodes, others: Floats | None = None) -> Floats:
    """`[rows, inputs]` for a `History`, stored by column, with `[rows, any]` of others."""
    own = [episodes.readings().T, episodes.lagged(episodes.actions, NO_ACTION), episodes.steps]
    rows = np.empty((len(own[0]) + 2 + (0 if others is None else others.shape[1]), episodes.rows))
    return np.concatenate([*map(np.atleast_2d, own if others is None else [*own, others.T])], out=rows).T
