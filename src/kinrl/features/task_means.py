"""Each task's own level of some signals, shrunk by how much data it has: a one-way random-effects model."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc

from kinrl.arrays import Floats, Ints, sums_by
from kinrl.logs.episodes import Episodes
from kinrl.logs.splits import has_single_records

_PIECES_A_TASK, _SHORTEST_PIECE = 4, 3


@dataclass(frozen=True, eq=False)
class TaskMeans:
    centre: float
    strength: float
    """How many rows the centre is worth: the variance within tasks over that between them."""
    spread: float
    """The standard deviation between tasks."""
    sums: Floats
    """`[tasks]`, as is `counts`: of the signal less the centre."""
    counts: Floats

    @classmethod
    def of(cls, pieces: Episodes, signal: Floats, tasks: int, significance: float = 1e-4) -> "TaskMeans | None":
        """None unless tasks clearly differ, by an F test on pieces, since rows within a piece may be alike."""
        sums, counts, centre = _by_piece(pieces, signal)
        totals, sizes = (sums_by(pieces.tasks, each, tasks) for each in (sums, counts))
        present, freedom = np.count_nonzero(sizes), np.count_nonzero(counts) - np.count_nonzero(sizes)
        if present < 2 or freedom < 2:
            return None
        between = (totals**2 / np.maximum(sizes, 1)).sum()
        within = max((sums**2 / np.maximum(counts, 1)).sum() - between, 1e-9 * between) / freedom
        between /= present - 1
        if between <= within or fdtrc(present - 1, freedom, between / within) > significance:
            return None
        variance = (between - within) * (present - 1) / (sizes.sum() - sizes @ sizes / sizes.sum())
        return cls(centre, float(within / variance), float(np.sqrt(variance)), totals, sizes)

    @property
    def values(self) -> Floats:
        """`[tasks]`."""
        return self.centre + self.sums / (self.counts + self.strength)

    @property
    def errors(self) -> Floats:
        return self.spread * np.sqrt(self.strength / (self.counts + self.strength))

    def without_own(self, pieces: Episodes, signal: Floats) -> Floats:
        """`[rows]`: for rows that went into the means, the task's value from the other folds of its pieces.

        Leaving out only a row's own piece would let a regression work out that piece's sum, and so see the future.
        """
        tasks: Ints = pieces.tasks
        order, ranks = np.argsort(tasks, kind="stable"), np.empty(len(tasks), np.int64)
        ranks[order] = np.arange(len(tasks)) - tasks[order].searchsorted(tasks[order])
        folds = tasks.astype(np.int64) * _PIECES_A_TASK + ranks % _PIECES_A_TASK
        sums, counts = (sums_by(folds, each)[folds] for each in _by_piece(pieces, signal, self.centre)[:2])
        others = (self.sums[tasks] - sums) / ((self.counts[tasks] - counts).clip(min=0) + self.strength)
        return pieces.per_row(self.centre + others)

    def within(self, pieces: Episodes, signal: Floats) -> Floats:
        """`[rows]`: the same for any rows, from their tasks' other pieces among them."""
        sums, counts = (sums_by(pieces.tasks, each) for each in _by_piece(pieces, signal, self.centre)[:2])
        return replace(self, sums=sums, counts=counts).without_own(pieces, signal)

    def so_far(self, episodes: Episodes, signal: Floats) -> Floats:
        """`[rows]`: for any rows, the task's value from those just before, which no later action can have moved."""
        seen, tasks = np.isfinite(signal), episodes.per_row(episodes.tasks)
        firsts = np.maximum.accumulate(np.arange(len(tasks)) * (np.diff(tasks, prepend=-1) != 0))
        totals = (np.append(0, each.cumsum()) for each in (np.where(seen, signal - self.centre, 0), seen))
        sums, counts = (each[:-1] - each[firsts] for each in totals)
        return self.centre + sums / (counts + self.strength)


def means_tell_fate(episodes: Episodes) -> bool:
    """Whether a task's means would tell of its only episode's future, which is how it ends."""
    return has_single_records(episodes) and (episodes.length_is_earned or episodes.timing.settles)


def pieces_for_means(episodes: Episodes) -> Episodes:
    """The same rows, cut so that a typical task has several pieces."""
    tasks = len(np.unique(episodes.tasks))
    return episodes.chopped(max(_SHORTEST_PIECE, -(-episodes.rows // (tasks * _PIECES_A_TASK))))


def _by_piece(pieces: Episodes, signal: Floats, centre: float | None = None) -> tuple[Floats, Floats, float]:
    seen = np.isfinite(signal)
    centre = float(signal.sum(where=seen) / max(seen.sum(), 1)) if centre is None else centre
    return pieces.per_episode(np.where(seen, signal - centre, 0)), pieces.per_episode(seen * 1.0), centre
