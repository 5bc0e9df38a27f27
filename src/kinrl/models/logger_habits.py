"""What sways the logger besides the observations. A model that is not told of it takes what the actions reveal for
what they cause."""

from collections.abc import Sequence

import numpy as np

from kinrl.arrays import Floats, means_by, numbered
from kinrl.features.correlation import related
from kinrl.features.covariates import Covariates
from kinrl.features.task_means import TaskMeans, means_tell_fate, pieces_for_means
from kinrl.logs.episodes import Episodes
from kinrl.logs.log import Log
from kinrl.logs.splits import has_single_records, piecewise
from kinrl.models.boosting import SMALL_TREES, Binned, boosted
from kinrl.models.dependence import MOST_SIGNALS, RECALLED, ROWS_A_CELL, SMALL_CORRELATION, TESTED_ROWS, sample_of

_LOCAL_SHARE = 0.1


def logger_follows_luck(episodes: Episodes, columns: Sequence[int]) -> bool:
    """Whether the logger repeats an action that did well, and what an action has earned so far in an episode foretells
    what it earns next, as a bandit's arm does. Luck is what these columns, the task and the moves do not explain."""
    episodes = sample_of(episodes)
    residuals, rows = unexplained(episodes, columns, episodes.rewards), episodes.followed
    repeated = unexplained(episodes, columns, (np.roll(episodes.moves, -1) == episodes.moves) * 1.0)
    if not _rises_with(repeated[rows], residuals[rows], np.zeros((len(rows), 0))):
        return False

    def mean_so_far(counted: np.ndarray) -> Floats:
        totals, counts = (episodes.running(each) - each for each in (residuals * counted, counted * 1.0))
        return counted * totals / (counts + 2)

    own = np.sum([mean_so_far(episodes.moves == each) for each in np.unique(episodes.moves)[:MOST_SIGNALS]], axis=0)
    given = np.column_stack(
        [mean_so_far(np.ones(episodes.rows)), *(episodes.lagged(residuals, 0, lag) for lag in (1, 2))]
    )
    return _rises_with(own, residuals, given)


def unexplained(episodes: Episodes, columns: Sequence[int], values: Floats) -> Floats:
    """Less their means in cells as fine as the rows allow, and then less what boosted trees make of the rest."""
    tasks = episodes.per_row(episodes.tasks) * (not has_single_records(episodes))
    given = [episodes.moves, tasks, episodes.lagged(episodes.moves, -1), *episodes.observations.T[[*columns]]]
    cells = np.zeros(episodes.rows, int)
    for codes in given:
        finer = numbered(cells, codes)
        cells = finer if ROWS_A_CELL * finer.max() < episodes.rows else cells
    codes = Binned.of(np.column_stack([given[0], given[2], *given[3:]]).astype(float)).codes
    residuals = boosted(codes, values - means_by(cells, values)[cells], SMALL_TREES)[1]
    return residuals / (np.abs(residuals).max() or 1)


def _rises_with(values: np.ndarray, residuals: Floats, given: Floats) -> bool:
    return bool(values @ residuals > 0) and related(residuals[:, None], values[:, None], given, SMALL_CORRELATION)


def logger_sees_more(log: Log, *, simulated: bool = False) -> bool:
    """Whether past rewards, controls or the like predict the action beyond what a hidden-state model is told, or a
    simulator."""
    pieces = log.episodes.chopped(TESTED_ROWS // 10)
    sample = piecewise(log, pieces, pieces.some_of(np.arange(len(pieces)), TESTED_ROWS // 3, np.random.default_rng(0)))
    covariates = Covariates(sample, means=simulated, action_shares=simulated, chance=not simulated)
    free = sample.episodes.available
    features, unobserved = covariates.of(sample)[free], covariates.withheld if simulated else covariates.unobserved
    if not free.any() or not unobserved:
        return False
    features /= np.abs(features).max(axis=0) + 1e-300
    order = np.random.default_rng(0).permutation(len(features))
    features, actions = features[order], sample.episodes.actions[free][order]
    # Past rewards would otherwise stand in for whatever is not linear in the logger's rule.
    codes = Binned.of(observed := np.delete(features, unobserved, axis=1)).codes
    surprises = [
        boosted(codes, (actions == each) * 1.0, SMALL_TREES)[1] for each in np.argsort(-np.bincount(actions))[:RECALLED]
    ]
    return related(features[:, unobserved], np.column_stack(surprises), observed, SMALL_CORRELATION)


def local_actions(episodes: Episodes, columns: Sequence[int]) -> tuple[int, ...]:
    """The actions whose share clearly differs between tasks, beyond what these columns explain, as where each site has
    its own practice."""
    episodes = sample_of(episodes)
    if episodes.longest == 1 or not np.ptp(episodes.tasks) or means_tell_fate(episodes):
        return ()
    codes = Binned.of(np.column_stack([episodes.steps, episodes.observations[:, [*columns]]]).astype(float)).codes
    pieces, counts = pieces_for_means(episodes), np.bincount(episodes.actions)

    def differs(action: int) -> bool:
        left = boosted(codes, (episodes.actions == action) * 1.0, SMALL_TREES)[1]
        means = TaskMeans.of(pieces, np.where(episodes.available, left, np.nan), int(episodes.tasks.max()) + 1)
        return bool(means and means.spread > _LOCAL_SHARE)

    common = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), RECALLED)].tolist()
    # Of two, either share tells the other.
    return tuple(sorted(filter(differs, common[len(common) == 2 :])))
