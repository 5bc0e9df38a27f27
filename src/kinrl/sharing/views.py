"""Where to look for differences between tasks: cures for the blind spots of one-step counts."""

import numpy as np
from scipy.sparse import csr_array

from kinrl.arrays import Floats, Ints, means_by, numbered, sums_by
from kinrl.logs.episodes import Episodes
from kinrl.policies.profiles import FIRST, MAX_LAG, MOVE, View, keys_of
from kinrl.sharing.evidence import Transitions

_SAMPLE_ROWS = 100_000
_LIKELY, _SURE = 2.8, 4.0
_MAX_MEMORY_VIEWS = 40
_ROWS_TO_TELL = 50
_STRETCH_ROWS, _MOST_BLOCKS, _MOST_SETS = 10, 4, 16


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
    lags = [FIRST, *range(1, min(MAX_LAG + 1, episodes.longest))]
    earlier = [(MOVE, 1), (MOVE, 2), *((column, lag) for lag in lags for column in columns)][:_MAX_MEMORY_VIEWS]
    base = whole if len(columns) == 1 else best
    scores = {(*base, part): _disagreement(episodes, (*base, part), own) for part in earlier}
    remembered = max(scores, key=scores.__getitem__)
    return ([best, remembered], True) if scores[remembered] > _SURE else ([best], now[best] > _LIKELY)


def effects_differ(episodes: Episodes, views: list[View]) -> bool:
    """Whether tasks differ in what their actions earn, and not only in what their observations foretell."""
    if episodes.length_is_earned:
        return True
    episodes = _some_tasks(episodes)

    def situations(view: View) -> Ints:
        seen = tuple(part for part in view if part[0] != MOVE)
        return numbered(episodes.per_row(episodes.tasks), numbered(keys_of(seen, episodes), episodes.available * 1))

    return any(_disagreement(episodes, view, situations(view)) > _LIKELY for view in {((MOVE, 0),), *views})


def steers(dynamics: Transitions, membership: csr_array, action_count: int) -> bool | None:
    """Whether in some group actions change what the column shows next; None if too few rows show that they do not.

    Tasks that differ only in a column that is not steered, as more and less active people do, can share a policy.
    """
    free = (dynamics.moves >= 0) & (dynamics.moves < action_count)
    before, after = dynamics.situations[free].T
    moves, counts = dynamics.moves[free], (membership @ dynamics.counts.tallies).toarray()[:, free]
    if not free.any():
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
    if statistic > freedom + _SURE * np.sqrt(2 * freedom) + 1e-6:
        return True
    return None if counts.sum() < _ROWS_TO_TELL * (numbered(before, moves).max() + 1) else False


def _stretches(episodes: Episodes) -> Ints:
    """`[rows]`: a few parts of each task that share no luck: sets of whole episodes, or blocks of a long record."""
    task_count = len(np.unique(episodes.tasks))
    count = max(2, episodes.rows // (task_count * _STRETCH_ROWS))
    if len(episodes) < 2 * task_count:
        return episodes.steps * min(count, _MOST_BLOCKS) // episodes.per_row(episodes.lengths)
    return episodes.per_row(np.argsort(np.argsort(episodes.tasks, kind="stable")) % min(count, _MOST_SETS))


def _disagreement(episodes: Episodes, view: View, known: Ints | None) -> float:
    """In standard errors: how far a task's stretches agree on its residual in each context, beyond means by `known`."""
    contexts, tasks = numbered(keys_of(view, episodes)), numbered(episodes.per_row(episodes.tasks))
    levels, stretches = tasks if known is None else known, _stretches(episodes)
    cells = numbered(levels, contexts)
    freedom: Floats = np.ones(cells.max() + 1)
    residuals = episodes.rewards / (np.abs(episodes.rewards).max() or 1)
    residuals -= means_by(contexts, residuals)[contexts]
    if known is not None or not episodes.length_is_earned:
        # A level shared by the stretches would make them disagree a little, which over many tasks hides any signal.
        for labels in (numbered(levels, stretches), contexts) * 3:
            residuals -= means_by(labels, residuals)[labels]
        freedom = _freedom(np.bincount(cells).astype(float), _owners(cells, levels))
    parts = numbered(cells, stretches)
    owners, sums = _owners(parts, cells), sums_by(parts, residuals)
    products, squares = (np.bincount(owners, each) ** 2 - np.bincount(owners, each**2) for each in (sums, sums**2))
    variance = 2 * (squares * freedom).sum()
    return float(products.sum() / np.sqrt(variance)) if variance > 1e-30 else 0.0


def _freedom(sizes: Floats, levels: Ints) -> Floats:
    """`[cells]`: what the variance is multiplied by, since the residuals of a level's cells mirror each other."""
    effective = np.bincount(levels, sizes) ** 2 / np.bincount(levels, sizes**2)
    return np.minimum(2, effective / np.maximum(effective - 1, 0.5))[levels]


def _owners(finer: Ints, coarser: Ints) -> Ints:
    owners = np.zeros(finer.max() + 1, int)
    owners[finer] = coarser
    return owners


def _some_tasks(episodes: Episodes) -> Episodes:
    """A sample that is small enough to search, of evenly spaced tasks and many episodes of each."""
    if episodes.rows <= _SAMPLE_ROWS:
        return episodes
    tasks = np.unique(episodes.tasks)
    kept = tasks[:: max(1, min(episodes.rows // _SAMPLE_ROWS, len(tasks) // 50))]
    return episodes.select(np.flatnonzero(np.isin(episodes.tasks, kept))).sample(
        2 * _SAMPLE_ROWS, np.random.default_rng(0)
    )
