"""Where to look for differences between tasks: cures for the blind spots of one-step counts."""

import numpy as np
from scipy.sparse import csr_array

from kinrl.arrays import Floats, Ints, means_by, numbered, sums_by
from kinrl.learners.rewards import centred
from kinrl.logs.episodes import Episodes
from kinrl.policies.profiles import FIRST, MAX_LAG, MOVE, View, keys_of
from kinrl.sharing.evidence import Dynamics

_SAMPLE_ROWS = 100_000
_LIKELY, _SURE = 2.8, 4.0
_MAX_MEMORY_VIEWS = 40
_ROWS_TO_TELL = 50


def reward_views(episodes: Episodes) -> tuple[list[View], bool]:
    """The view of the present in which tasks' rewards differ most, and one with memory if that shows more.

    Also whether they differ at all. Skewed rewards would otherwise fool a mixture of normals into finding groups.
    """
    episodes = _some_tasks(episodes)
    columns = range(len(episodes.code_counts))
    whole: View = ((MOVE, 0), *((column, 0) for column in columns))
    present = dict.fromkeys([((MOVE, 0),), *(((MOVE, 0), (column, 0)) for column in columns), whole])
    now = {view: _disagreement(episodes, view, None) for view in present}
    best = max(now, key=now.__getitem__)

    own = numbered(episodes.per_row(episodes.tasks), numbered(keys_of(best, episodes)))
    lags = [FIRST, *range(1, min(MAX_LAG + 1, episodes.lengths.max()))]
    earlier = [(MOVE, 1), (MOVE, 2), *((column, lag) for lag in lags for column in columns)][:_MAX_MEMORY_VIEWS]
    base = whole if len(columns) == 1 else best
    scores = {(*base, part): _disagreement(episodes, (*base, part), own) for part in earlier}
    remembered = max(scores, key=scores.__getitem__)
    return ([best, remembered], True) if scores[remembered] > _SURE else ([best], now[best] > _LIKELY)


def ignores_actions(dynamics: Dynamics, membership: csr_array, action_count: int) -> bool:
    """Whether there is ample data, and in no group do actions change what the column shows next.

    Tasks that differ only in such a column, as more and less active people do, can share a policy.
    """
    free = (dynamics.moves >= 0) & (dynamics.moves < action_count)
    before, after = dynamics.situations[free].T
    moves, counts = dynamics.moves[free], (membership @ dynamics.counts.tallies).toarray()[:, free]
    if not free.any():
        return True
    if counts.sum() < _ROWS_TO_TELL * (numbered(before, moves).max() + 1):
        return False
    # Pearson's test that the next value is independent of the move, given the last value and the group.
    statistic = freedom = 0.0
    for row in counts:
        here, by_move, by_value = (
            np.bincount(labels, row)[labels]
            for labels in (numbered(before), numbered(before, moves), numbered(before, after))
        )
        seen = row > 0
        statistic += (row[seen] ** 2 * here[seen] / (by_move[seen] * by_value[seen])).sum() - row.sum()
        for value in np.unique(before[seen]):
            cells = seen & (before == value)
            freedom += (len(np.unique(moves[cells])) - 1) * (len(np.unique(after[cells])) - 1)
    return statistic <= freedom + _SURE * np.sqrt(2 * freedom) + 1e-6


def _disagreement(episodes: Episodes, view: View, known: Ints | None) -> float:
    """In standard errors: how far residuals of one task and context share a sign, beyond the means by `known`."""
    contexts = numbered(keys_of(view, episodes))
    residuals = centred(episodes, contexts)[0]
    if known is not None:
        residuals -= means_by(known, residuals)[known]
    cells = numbered(episodes.per_row(episodes.tasks), contexts)
    if len(episodes) >= 2 * len(np.unique(episodes.tasks)):
        # Rows of one episode are alike for other reasons, so only pairs across episodes count.
        parts = numbered(episodes.per_row(np.arange(len(episodes))), cells)
        owners = np.zeros(parts.max() + 1, int)
        owners[parts] = cells
        cells, residuals = owners, sums_by(parts, residuals)
    return _pair_score(cells, residuals / (np.abs(episodes.rewards).max() or 1))


def _pair_score(cells: Ints, residuals: Floats) -> float:
    sums, squares, fourths = (np.bincount(cells, residuals**power) for power in (1, 2, 4))
    variance = 2 * (squares**2 - fourths).sum()
    return float((sums**2 - squares).sum() / np.sqrt(variance)) if variance > 1e-30 else 0.0


def _some_tasks(episodes: Episodes) -> Episodes:
    """A sample that is small enough to search, of evenly spaced tasks and many episodes of each."""
    if episodes.rows <= _SAMPLE_ROWS:
        return episodes
    tasks = np.unique(episodes.tasks)
    kept = tasks[:: max(1, min(episodes.rows // _SAMPLE_ROWS, len(tasks) // 50))]
    return episodes.select(np.flatnonzero(np.isin(episodes.tasks, kept))).sample(
        2 * _SAMPLE_ROWS, np.random.default_rng(0)
    )
