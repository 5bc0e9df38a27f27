"""The one form that logged decisions take inside kinrl."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from hashlib import blake2b
from itertools import pairwise

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, numbered, occurrences_before, spans
from kinrl.logs import paging
from kinrl.logs.timing import Timing

NO_NEWS = 0
"""The code, in every observation column, of a value that training never saw."""
MAX_READING = 1e100
"""A larger number, or an infinite one, counts as this, so that sums and differences stay finite."""
TIME, AMOUNT, DECAY = "time", "amount", "decay"
"""Keys of `Episodes.record`. A time is in days since 1970, or as the log numbers it. The decay is a reward's
discount by time over its discount by rows."""


OUTDATED, UNVALUED, FRESH = "outdated", "unvalued", "fresh"
"""Also keys: the world has changed since; the logger explored too little for the row to value any policy; the policy in
service was not learnt from it."""


def outcome_key(column: str) -> str:
    return f"outcome {column}"


@dataclass(frozen=True, eq=False)
class Episodes:
    """Episodes as flat arrays. Row `t` holds the observation before action `t` and the reward after it."""

    offsets: Ints
    """int64 `[episodes + 1]`: episode `k` is rows `offsets[k]` up to `offsets[k + 1]`, and is never empty."""
    tasks: Ints
    """int32 `[episodes]`."""
    ended: Bools
    """`[episodes]`: the world ended it; otherwise the record merely stops."""
    observations: Ints
    """int16 `[rows, columns]`: `NO_NEWS`, or the code of a label or a bin, from 1. There may be no columns."""
    actions: Ints
    """int16 `[rows]`."""
    rewards: Floats
    """float64 `[rows]`, NaN where unknown. Learners and estimators are given no NaN."""
    propensities: Floats | None
    """float64 `[rows]`: the logger's probability of the action taken, or None where it was not logged."""
    available: Bools
    """`[rows]`: false where only `default_action` was allowed."""
    code_counts: tuple[int, ...]
    """How many codes each observation column has, `NO_NEWS` included."""
    action_count: int
    default_action: int = 0
    record: Mapping[str, np.ndarray] = field(default_factory=dict)
    """`[rows]` each, for whatever else is known of a decision: each role that `roles.py` marks as recorded, `TIME`,
    the `AMOUNT` of an action that is cut into levels, and each other outcome."""
    numbers: Mapping[int, Floats] = field(default_factory=dict)
    """float64 `[rows]` for each numeric column, by its place: the values as logged, NaN where nothing was seen."""
    allowed: Bools | None = None
    """`[rows, actions]`: the actions open in each row, or None if all always are. The action taken is open."""
    permitted: Bools | None = None
    """`[rows, actions]`: those that a policy may take, where limits make them fewer than the logger's."""
    timing: Timing = field(default_factory=Timing)

    def __len__(self) -> int:
        return len(self.tasks)

    @property
    def rows(self) -> int:
        return len(self.actions)

    @property
    def firsts(self) -> Ints:
        return self.offsets[:-1]

    @property
    def lasts(self) -> Ints:
        return self.offsets[1:] - 1

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def longest(self) -> int:
        """How many steps the longest episode has."""
        return int(self.lengths.max())

    @cached_property
    def steps(self) -> Ints:
        """`[rows]`: each row's place in its episode, from 0."""
        rises = np.ones(self.rows, np.int32)
        rises[self.firsts] = np.append(0, 1 - self.lengths)[:-1]
        return rises.cumsum(out=rises)

    @cached_property
    def moves(self) -> Ints:
        """`[rows]`: the action, or `action_count` where it was forced and so says nothing of any choice."""
        return np.where(self.available, self.actions, self.action_count).astype(np.int16)

    @cached_property
    def endings(self) -> Bools:
        """`[rows]`: the world ended the episode after this row."""
        endings = np.zeros(self.rows, bool)
        endings[self.lasts] = self.ended
        return endings

    @cached_property
    def settlements(self) -> Bools:
        """`[rows]`: the episode stopped after this row, and settled."""
        settlements = np.zeros(self.rows, bool)
        settlements[self.lasts] = ~self.ended & self.timing.settles
        return settlements

    @cached_property
    def repeats(self) -> Ints:
        """`[rows]`: how many times the episode has made this move before."""
        return self.times_before(self.moves)

    @cached_property
    def followed(self) -> Ints:
        """The rows that have another after them in their episode."""
        return np.delete(np.arange(self.rows), self.lasts)

    @property
    def known_propensities(self) -> Floats:
        """For code that runs only after missing ones have been estimated."""
        assert self.propensities is not None
        return self.propensities

    @property
    def open_actions(self) -> Bools:
        """`[rows, actions]`: what could have been taken, by both `available` and `allowed`."""
        forced = np.arange(self.action_count) == self.default_action
        return np.where(self.available[:, None], True if self.allowed is None else self.allowed, forced)

    @property
    def choices(self) -> Bools | None:
        """`[rows, actions]`: what a policy may choose among, or None if that is always every action."""
        return self.allowed if self.permitted is None else self.permitted

    @property
    def open_choices(self) -> Bools:
        """`[rows, actions]`: `open_actions`, within the policy's limits."""
        return self.open_actions if self.permitted is None else self.open_actions & self.permitted

    @cached_property
    def clusters(self) -> Ints | None:
        """`[episodes]`, numbered from 0; or None if each is its own."""
        return numbered(self.record["cluster"][self.firsts]) if "cluster" in self.record else None

    @property
    def filled_rewards(self) -> Floats:
        """With the mean for those that are unknown, for a rough look at a log. No value rests on these."""
        unknown = np.isnan(self.rewards)
        return np.where(unknown, self.rewards[~unknown].mean(), self.rewards) if unknown.any() else self.rewards

    def readings(self, rows: Ints | slice = slice(None)) -> Floats:
        """`[rows, columns]`, stored by column: numbers as logged, and the codes of labels."""
        codes = self.observations[rows]
        readings = np.empty(codes.shape, order="F")
        for place, column in enumerate(readings.T):
            if place in self.numbers:
                self.numbers[place][rows].clip(-MAX_READING, MAX_READING, out=column)
            else:
                column[:] = codes[:, place]
        return readings

    @property
    def episode_weights(self) -> Floats:
        """How much each counts, with a mean of 1."""
        weights = self.record["weight"][self.firsts] if "weight" in self.record else np.ones(len(self))
        return weights / weights.mean()

    @property
    def row_weights(self) -> Floats:
        return self.per_row(self.episode_weights)

    @property
    def case_weights(self) -> Floats | None:
        """`[rows]`, adding up to Kish's effective size so that a regression is no surer than it should be; or None."""
        if "weight" not in self.record:
            return None
        weights = self.row_weights
        return weights * weights.sum() / (weights @ weights)

    @property
    def stops_early(self) -> Bools:
        """`[episodes]`: the record is shorter than the longest, with no ending."""
        return ~self.ended & (self.lengths < self.longest)

    @property
    def length_is_earned(self) -> bool:
        """Whether the world ends episodes at varying times, so that adding a constant to rewards matters."""
        return bool(self.ended.any() and self.lengths[self.ended].min() < self.longest)

    @property
    def pays_on_the_way(self) -> bool:
        """Whether any row but an episode's last has a reward."""
        return bool(self.rewards[self.followed].any())

    @cached_property
    def fingerprint(self) -> str:
        """Tells one log's decisions from another's, however its observations are coded."""
        digest = blake2b(digest_size=8)
        for array in (self.offsets, self.actions, self.rewards):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def lagged(self, by_row: np.ndarray, fill: int, lag: int = 1) -> np.ndarray:
        """Each row's value from `lag` steps earlier in its episode, and `fill` where there is none."""
        result = np.roll(by_row, lag, axis=0)
        result[self.steps < lag] = fill
        return result

    def per_row(self, by_episode: np.ndarray) -> np.ndarray:
        return np.repeat(by_episode, self.lengths, axis=0)

    def owners(self, rows: slice) -> Ints:
        """The episode of each of these rows."""
        first, last = self.offsets.searchsorted([rows.start, rows.stop - 1], side="right") - 1
        return np.repeat(
            np.arange(first, last + 1), np.diff(self.offsets[first : last + 2].clip(rows.start, rows.stop))
        )

    def per_episode(self, by_row: np.ndarray) -> np.ndarray:
        """Sum over each episode's rows."""
        return np.add.reduceat(by_row, self.firsts, axis=0)

    def times_before(self, codes: Ints) -> Ints:
        """`[rows]`: how many earlier rows of the episode have the same code."""
        return occurrences_before(self.per_row(np.arange(len(self))) * (int(codes.max()) + 1) + codes)

    def running(self, by_row: Floats) -> Floats:
        """Each row's sum over its episode so far."""
        totals = by_row.cumsum()
        return totals - self.per_row((totals - by_row)[self.firsts])

    def rows_of(self, chosen: Ints) -> Ints:
        """The rows of the chosen episodes, in the order chosen."""
        lengths = self.lengths[chosen]
        return np.repeat(self.firsts[chosen] - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())

    def select(self, chosen: Ints) -> "Episodes":
        return self._with(chosen, self.rows_of(chosen))

    def of_rows(self, rows: Ints | slice, lengths: Ints, tasks: Ints, ended: Bools) -> "Episodes":
        """Other episodes, made of these rows."""
        picked = partial(paging.picked, rows=rows)
        return replace(
            self,
            offsets=offsets_of(lengths),
            tasks=tasks,
            ended=ended,
            observations=picked(self.observations),
            actions=picked(self.actions),
            rewards=picked(self.rewards),
            propensities=None if self.propensities is None else picked(self.propensities),
            available=picked(self.available),
            record={name: picked(values) for name, values in self.record.items()},
            permitted=None if self.permitted is None else picked(self.permitted),
            numbers={place: picked(values) for place, values in self.numbers.items()},
            allowed=None if self.allowed is None else picked(self.allowed),
        )

    def runs(self, rows: Ints) -> "Episodes":
        """Each unbroken run of these rising rows, as an episode."""
        begins = np.flatnonzero((self.steps[rows] == 0) | (np.diff(rows, prepend=-2) > 1))
        lengths, owners = np.diff(begins, append=len(rows)), self.offsets.searchsorted(rows[begins], side="right") - 1
        return self.of_rows(rows, lengths, self.tasks[owners], self.endings[rows[begins + lengths - 1]])

    def _with(self, chosen: Ints | slice, rows: Ints | slice) -> "Episodes":
        return self.of_rows(rows, self.lengths[chosen], self.tasks[chosen], self.ended[chosen])

    def stretches(self) -> Iterator[tuple["Episodes", slice]]:
        """The episodes a batch at a time, with each batch's rows. Work on a batch needs little memory."""
        cuts = np.unique(self.offsets.searchsorted([*(span.start for span in spans(self.rows)), self.rows]))
        if len(cuts) <= 2:
            yield self, slice(0, self.rows)
            return
        for first, stop in pairwise(cuts):
            rows = slice(self.offsets[first], self.offsets[stop])
            yield self._with(slice(first, stop), rows), rows
            paging.hand_back_pages()

    def mapped(self, by_row: Callable[["Episodes", slice], Floats]) -> Floats:
        """`[rows]` of figures, made a stretch at a time and kept on disk if they are very many."""
        return paging.joined((by_row(*stretch) for stretch in self.stretches()), (self.rows,), float)

    def zeros(self, dtype: type, *widths: int) -> np.ndarray:
        """`[rows, *widths]` to fill in, kept on disk if they are very many."""
        return paging.zeros((self.rows, *widths), dtype)

    def sample(self, rows: int, rng: np.random.Generator) -> "Episodes":
        """Random whole episodes with about this many rows in all, or these very ones if they have no more."""
        return self if self.rows <= rows else self.select(self.some_of(np.arange(len(self)), rows, rng))

    def some_of(self, chosen: Ints, rows: int, rng: np.random.Generator) -> Ints:
        """As many of the chosen episodes, at random, as it takes to have this many rows."""
        order = rng.permutation(chosen)
        return np.sort(order[: np.searchsorted(self.lengths[order].cumsum(), rows) + 1])

    def chopped(self, length: int) -> "Episodes":
        """The same rows, with each longer episode cut into nearly equal pieces of at most `length`."""
        pieces = -(-self.lengths // length)
        if pieces.max() == 1:
            return self
        source = np.repeat(np.arange(len(self)), pieces)
        place = np.arange(len(source)) - offsets_of(pieces)[source]
        return replace(
            self,
            offsets=np.append(self.firsts[source] + place * self.lengths[source] // pieces[source], self.rows),
            tasks=self.tasks[source],
            ended=self.ended[source] & (place == pieces[source] - 1),
        )


def offsets_of(lengths: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def concatenate(parts: Sequence[Episodes]) -> Episodes:
    """Join episodes that share one set of codes. Propensities survive only if every part has them."""
    known = [part.propensities for part in parts if part.propensities is not None]
    limited = any(part.permitted is not None for part in parts)
    arrays = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("tasks", "ended", "observations", "actions", "rewards", "available")
    }
    restricted = any(part.allowed is not None for part in parts)
    numeric = [place for place in parts[0].numbers if all(place in part.numbers for part in parts)]
    return replace(
        parts[0],
        numbers={place: np.concatenate([part.numbers[place] for part in parts]) for place in numeric},
        allowed=np.concatenate([part.open_actions for part in parts]) if restricted else None,
        offsets=offsets_of(np.concatenate([part.lengths for part in parts])),
        propensities=np.concatenate(known) if len(known) == len(parts) else None,
        permitted=np.concatenate([part.open_choices for part in parts]) if limited else None,
        record=_joined_record(parts),
        **arrays,  # type: ignore[arg-type]
    )


def _joined_record(parts: Sequence[Episodes]) -> dict[str, np.ndarray]:
    """Where a part lacks an entry, its episodes have names of their own, a weight of 1, and unknown numbers."""
    kinds = {name: values.dtype for part in parts for name, values in part.record.items()}
    starts = offsets_of(np.array([part.rows for part in parts]))

    def of_part(name: str, part: Episodes, start: int) -> np.ndarray:
        if name in part.record:
            return part.record[name]
        if kinds[name].kind == "u":
            return (1 + start + (np.arange(part.rows) if name == "id" else part.per_row(part.firsts))).astype(np.uint64)
        return np.full(part.rows, False if kinds[name].kind == "b" else 1.0 if name == "weight" else np.nan)

    return {name: np.concatenate([of_part(name, *each) for each in zip(parts, starts, strict=False)]) for name in kinds}
