"""Cross-fitting: no row values a policy that it helped to make."""

import numpy as np

from kinrl.errors import InputError
from kinrl.evaluation.folds import Fold
from kinrl.features.task_means import TaskMeans, pieces_for_means
from kinrl.logs.episodes import Episodes
from kinrl.logs.log import Log
from kinrl.logs.splits import has_single_records, stratified_folds
from kinrl.sharing.views import reward_views

_FEW_EPISODES, _SHORTEST_BLOCK = 9, 4
_SAMPLE_ROWS, _MOST_SIGNALS = 100_000, 8
_LATEST, _LEAST_DATED = 0.25, 80


def make_folds(episodes: Episodes, count: int, rng: np.random.Generator, *, personal: bool) -> list[Fold]:
    """Whole episodes are held out where possible.

    Blocks of time are held out instead where episodes are too few, or where policies are `personal` and tasks that
    differ have one record each, since what suits a task must be found from its own other rows.
    """
    by_blocks = personal and not episodes.timing.settles and has_single_records(episodes) and _tasks_differ(episodes)
    wanted = count * len(episodes) if by_blocks else _FEW_EPISODES
    pieces = episodes.chopped(max(_SHORTEST_BLOCK, -(-episodes.rows // wanted))) if len(episodes) < wanted else episodes
    numbers = stratified_folds(pieces, count, rng)
    return [Fold(pieces, numbers == number) for number in np.unique(numbers)]


def held_back(episodes: Episodes, share: float, rng: np.random.Generator) -> Fold:
    """One fold of whole episodes, spread evenly over the tasks; or of whole clusters."""
    order = np.lexsort((rng.random(len(episodes)), episodes.tasks))
    held = np.zeros(len(episodes), bool)
    held[order] = np.diff(np.floor(np.arange(len(episodes) + 1) * share + 0.5)) > 0
    if (clusters := episodes.clusters) is not None:
        held = rng.permutation(clusters.max() + 1)[clusters] < share * (clusters.max() + 1)
    if held.all() or not held.any():
        raise InputError(f"--holdout {share:g} leaves no episodes on one side. Leave it out, or give more episodes.")
    return Fold(episodes, held)


def latest(log: Log) -> Fold | None:
    """The last quarter of the episodes by date, if there are dates and enough episodes on each side."""
    if log.dates is None or len(log.dates) < _LEAST_DATED or np.isnan(log.dates).any():
        return None
    held = log.dates >= np.quantile(log.dates, 1 - _LATEST, method="higher")
    return Fold(log.episodes, held) if _LATEST / 2 <= held.mean() <= 2 * _LATEST else None


def _tasks_differ(episodes: Episodes) -> bool:
    """In what they earn or what they see."""
    episodes = episodes.sample(_SAMPLE_ROWS, np.random.default_rng(0))
    if len(episodes) < 2 or episodes.longest <= _SHORTEST_BLOCK:
        return False
    if reward_views(episodes)[1]:
        return True
    if episodes.length_is_earned and episodes.numbers:
        return False
    codes = episodes.observations.T[:_MOST_SIGNALS]
    signals = (each == code for each in codes for code in np.argsort(-np.bincount(each))[:_MOST_SIGNALS])
    pieces, tasks = pieces_for_means(episodes), int(episodes.tasks.max()) + 1
    return any(TaskMeans.of(pieces, signal * 1.0, tasks) for signal in signals)
