"""Features of the history. Each is updated from one new row, and is never missing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.caching import lazy
from kinrl.logs.episodes import Episodes

Summary = Literal["latest", "change", "mean", "since", "earlier", "total"]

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
    | earlier | whether the signal was 1 just `lag` steps ago |
    | total | how many times the signal has been 1 |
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
    lag: int = 0
    less: "HistoryFeature | None" = None
    """Another number to take off the input, as a set point is off a measurement."""

    @property
    def inputs(self) -> tuple[int, ...]:
        return (self.input, self.less.input) if self.less else (self.input,)

    def number(self, inputs: Floats) -> Floats:
        """`[rows]`, from `[rows, inputs]`."""
        own = inputs[:, self.input]
        if self.numbers:
            # One spare slot at the end catches every code past the largest, and `NO_ACTION`.
            own = np.array([*self.numbers, None], float).take(own.astype(int).clip(-1, len(self.numbers)))
        return own - self.less.number(inputs) if self.less else own


@dataclass(frozen=True, eq=False)
class History:
    """Inputs are the observation's readings, the last action, the step, and then whatever else the owner supplies.

    Memory is `[episodes, 2, features]`: each feature's value, and the last signal, count or bits that it needs.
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
        places, codes, _, rates, restarts, _ = self._table
        # Features go first, so that those of one summary are whole rows.
        read, before, codes = self._decoded(inputs).T[places], memory.transpose(1, 2, 0), codes[:, None]
        signals = np.where(codes == NUMBER, read, np.where(codes == MISSING, np.isnan(read), read == codes))
        after = np.stack([np.where(np.isnan(signals), before[0], signals), before[1]])
        for summary, own in self._by_summary.items():
            signal, (values, held), rate = signals[own], before[:, own], rates[own, None]
            seen = ~np.isnan(signal)
            if summary == "change":
                found = np.where(seen & ~np.isnan(held), signal - held, 0), np.where(seen, signal, held)
            elif summary == "mean":
                counts = np.where(inputs[:, self.columns] == restarts[own, None], 0, held) + seen
                found = values + np.maximum(rate, 1 / np.fmax(counts, 1)) * (after[0, own] - values), counts
            elif summary == "since":
                found = np.where(signal == 1, 1, values + 1), held
            elif summary == "total":
                found = values + (signal == 1), held
            else:
                found = held >= rate, 2 * (held - rate * (held >= rate)) + (signal == 1)
            after[0, own], after[1, own] = found
        return after.transpose(2, 0, 1)

    def values(self, offsets: Ints, inputs: Floats) -> Floats:
        """`[rows, features]`, from the `[rows, inputs]` of whole episodes."""
        from kinrl.kernels.histories import summarize  # Imported here so that a deployed agent starts without Numba.

        values, last_actions = np.empty((len(inputs), len(self))), inputs[:, self.columns].astype(float)
        columns = np.ascontiguousarray(self._decoded(inputs).T, float)
        columns[:, :1].take(self._table[0], axis=0)  # The kernel checks no index.
        summarize(offsets, columns, last_actions, *self._table, np.empty((3, len(self))), values)
        return values

    def _decoded(self, inputs: Floats) -> Floats:
        """The numbers that must be worked out, and then the inputs."""
        derived = [each.number(inputs) for each in self._derived.values()]
        return np.column_stack([*derived, inputs]) if derived else inputs

    @lazy
    def _derived(self) -> dict[tuple[int, ...], HistoryFeature]:
        return {each.inputs: each for each in self.features if each.numbers or each.less}

    @lazy
    def _by_summary(self) -> dict[str, Ints]:
        summaries = np.array([each.summary for each in self.features])
        return {summary: np.flatnonzero(summaries == summary) for summary in {*summaries.tolist()} - {"latest"}}

    @lazy
    def _table(self) -> tuple[Ints, Ints, Ints, Floats, Ints, Floats]:
        """The rate of an `earlier` feature is the bit that holds its signal."""
        features, summaries = self.features, get_args(Summary)
        derived = {inputs: place for place, inputs in enumerate(self._derived)}
        places = [derived[each.inputs] if each.numbers or each.less else len(derived) + each.input for each in features]
        return (
            np.array(places, np.int64),
            np.array([each.code for each in features], np.int64),
            np.array([summaries.index(each.summary) for each in features], np.int64),
            np.array([2 ** (each.lag - 1) if each.lag else each.rate for each in features], float),
            np.array([each.restart for each in features], np.int64),
            np.array([each.fill for each in features], float),
        )


def inputs_of(episodes: Episodes, others: Floats | None = None) -> Floats:
    """`[rows, inputs]` for a `History`, stored by column, with `[rows, any]` of others."""
    own = [episodes.readings().T, episodes.lagged(episodes.actions, NO_ACTION), episodes.steps]
    rows = np.empty((len(own[0]) + 2 + (0 if others is None else others.shape[1]), episodes.rows))
    return np.concatenate([*map(np.atleast_2d, own if others is None else [*own, others.T])], out=rows).T
