"""What a log's columns tell, and whether its actions change them."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc

from kinrl.arrays import Floats, Ints, means_by, numbered
from kinrl.features.catalogue import history_of
from kinrl.features.correlation import SIGNIFICANCE, evidence_of, less_fit, related
from kinrl.features.history import inputs_of
from kinrl.logs.codebook import Codebook
from kinrl.logs.episodes import NO_NEWS, Episodes

TESTED_ROWS, MOST_SIGNALS = 30_000, 60
LENIENT = 0.02
"""The level of a test whose miss would turn a loss into a gain."""
DELAYS, RECALLED, LONGEST_DELAY = (4, 8, 16, 32), 8, 48
_REWARD_CLASSES, ROWS_A_CELL, LEAST_STOPS = 4, 5, 10
SMALL_CORRELATION = 0.1


def sample_of(episodes: Episodes) -> Episodes:
    """Rows enough for a test, and the same each time."""
    return episodes.chopped(TESTED_ROWS).sample(TESTED_ROWS, np.random.default_rng(0))


def lenient_level(rows: int) -> float:
    """A small log needs less evidence still, by Good's (1982) square-root rule."""
    return min(LENIENT * max(TESTED_ROWS / rows, 1) ** 0.5, 0.1)


def actions_change_signals(episodes: Episodes, codebook: Codebook) -> bool:
    """Whether some action clearly moves the next observation or the chance of ending, by partial regression."""
    episodes = sample_of(episodes)
    if not episodes.available[episodes.followed].any():
        return False
    signals = signals_of(episodes, codebook)
    given = np.hstack([signals, signals - episodes.lagged(signals, 0)])
    left = episodes.per_row(episodes.lengths) - episodes.steps
    # A push shows first in a speed, which may be unseen, and only a step later in a position.
    for lag in (1, 2):
        rows = np.flatnonzero(episodes.available & (left > lag))
        if len(rows) and _depends(signals[rows + lag], episodes.actions[rows], given[rows]):
            return True
    rows = np.flatnonzero(episodes.available & (left > 1))
    if _moved_by_task(less_fit(signals[rows + 1], given[rows]), episodes, rows):
        return True
    free = episodes.available
    return _depends(
        (episodes.per_row(episodes.ended) & (left <= 2))[free, None] * 1.0, episodes.actions[free], given[free]
    )


def _moved_by_task(outcomes: Floats, episodes: Episodes, rows: Ints) -> bool:
    """Effects that differ in sign between tasks cancel in a pooled test, so each task's squared score is summed."""
    tasks = numbered(episodes.per_row(episodes.tasks)[rows])
    if not (tasks.any() and outcomes.size) or episodes.propensities is None:
        return False
    members, dice = csr_array((np.ones(len(rows)), (tasks, np.arange(len(rows))))), dice_of(episodes, rows)

    def level(terms: Floats) -> float:
        variances = members @ terms**2
        statistics = (np.square(members @ terms) / (variances + 1e-30)).sum(axis=0)
        return float(chdtrc((variances > 0).sum(axis=0).clip(min=1), statistics).min())

    return min(level(outcomes * each[:, None]) for each in dice.T) * dice.shape[1] * outcomes.shape[1] < SIGNIFICANCE


def longest_delay(episodes: Episodes, codebook: Codebook, suspected: int = 0) -> int:
    """How many steps later an action still clearly moves the reward, beyond what that row shows; or 0.

    An effect may be spread too thin to show at any one lag, so bands that double in width are tested too, and the sums
    up to each. Those need less evidence, since missing one turns a loss into a gain. If a delay is already
    `suspected`, only the sum up to it is tested.
    """
    episodes = sample_of(episodes)
    rows = episodes.followed[episodes.available[episodes.followed]]
    if not len(rows) or episodes.propensities is None:
        return 0
    signals, tasks = signals_of(episodes, codebook), episodes.per_row(episodes.tasks)
    taken = episodes.moves[:, None] == np.argsort(-np.bincount(episodes.moves))[:MOST_SIGNALS]
    both = np.column_stack([episodes.rewards / (np.abs(episodes.rewards).max() or 1), signals, taken])
    both -= np.column_stack([means_by(tasks, each) for each in both.T])[tasks]
    totals, ends = np.append(0, less_fit(both[:, :1], both[:, 1:]).cumsum()), episodes.per_row(episodes.offsets[1:])
    lags = np.arange(1, min(LONGEST_DELAY + 1, episodes.longest))
    edges = np.unique(np.minimum(2 ** np.arange(LONGEST_DELAY.bit_length() + 1), lags[-1]))
    causes, given = dice_of(episodes, rows), signals[rows]

    def evidence(firsts: Ints | int, lasts: Ints, level: float) -> Floats:
        low, high = (totals[np.minimum(rows[:, None] + each, ends[rows, None])] for each in (firsts, lasts + 1))
        return evidence_of(high - low, causes, given, level=level)

    lasts, spans = np.append(edges[1:], lags), np.array([suspected]) if suspected else edges
    sums = evidence(1, spans, lenient_level(episodes.rows))
    clear = lasts[evidence(np.append(edges[:-1] + 1, lags), lasts, SIGNIFICANCE) > 1]
    return int(clear.max(initial=spans[sums.argmax()] * (sums.max() > 1)))


def actions_bring_stops(episodes: Episodes, codebook: Codebook) -> bool:
    """Whether the logger's random choices move the chance that a record stops within the next few steps, unended."""
    if (early := episodes.stops_early).sum() < LEAST_STOPS:
        return False
    episodes = sample_of(replace(episodes, ended=early))
    rows, left = np.flatnonzero(episodes.available), episodes.per_row(episodes.lengths) - episodes.steps
    if episodes.ended.sum() < LEAST_STOPS or not len(rows):
        return False
    stops = episodes.per_row(episodes.ended)[rows, None] & (left[rows, None] <= (1, *DELAYS))
    given = np.column_stack([signals_of(episodes, codebook), episodes.steps / episodes.steps.max(initial=1)])[rows]
    return bool(evidence_of(stops * 1.0, dice_of(episodes, rows), given, level=LENIENT).max() > 1)


def with_tail(delay: int) -> int:
    """With room for the end of an effect, which is too faint to be clear."""
    return delay * 3 // 2


def past_sways_effects(episodes: Episodes, codebook: Codebook) -> bool:
    """Whether an action's effect turns on what was seen at first or some steps ago, beyond what running means keep."""
    episodes = sample_of(episodes)
    rows = np.flatnonzero(episodes.available & (episodes.steps >= RECALLED))
    if not len(rows) or episodes.propensities is None:
        return False
    columns = informative_columns(episodes, codebook.places.values())[:RECALLED]
    named = history_of(episodes, codebook, columns=columns).values(episodes.offsets, inputs_of(episodes))[rows]
    signals = signals_of(episodes, codebook)[:, : 2 * RECALLED]
    lagged = np.hstack([signals[rows - lag] for lag in (*range(2, RECALLED + 1), episodes.steps[rows])])
    rewards = episodes.rewards[rows] - episodes.rewards[rows].mean()
    effects = dice_of(episodes, rows) * (rewards / (np.abs(rewards).max() or 1))[:, None]
    return related(effects, lagged, named / (np.abs(named).max(axis=0) + 1e-300))


def dice_of(episodes: Episodes, rows: Ints) -> Floats:
    """`[rows, common actions]`, with a mean of 0 whatever came before. An action must have been open."""
    common = np.argsort(-np.bincount(episodes.actions[rows]))[:RECALLED]
    taken = episodes.actions[rows, None] == common
    return taken / episodes.known_propensities[rows, None] - episodes.open_actions[rows][:, common]


def signals_of(episodes: Episodes, codebook: Codebook) -> Floats:
    columns = informative_columns(episodes, codebook.places.values())
    history = history_of(episodes, codebook, columns=columns, memory=False)
    signals = history.keeping(range(min(len(history), MOST_SIGNALS))).values(episodes.offsets, inputs_of(episodes))
    return signals / (np.abs(signals).max(axis=0) + 1e-300)


def informative_columns(episodes: Episodes, places: Iterable[int]) -> list[int]:
    """Those that depend on the reward, the actions, their own past or the step, by Pearson's test.

    A column that varies is kept unless there are enough rows to tell, and so is a lone one.
    """
    episodes = sample_of(episodes)
    varying = [place for place in places if np.ptp(episodes.observations[:, place])]
    if len(varying) < 2:
        return varying
    edges = np.unique(np.quantile(episodes.rewards, np.linspace(0, 1, _REWARD_CLASSES + 1)[1:-1]))
    classes = edges.searchsorted(episodes.rewards) + edges.searchsorted(episodes.rewards, side="right")
    outcomes = numbered(episodes.moves, 2 * classes + episodes.endings)
    contexts = [outcomes, numbered(episodes.lagged(episodes.moves, -1)), numbered(np.roll(outcomes, -1))]
    by_task = [numbered(episodes.per_row(episodes.tasks), outcomes)]  # Tasks that differ may cancel out.

    def tells(place: int) -> bool:
        codes = numbered(episodes.observations[:, place])
        if episodes.rows < ROWS_A_CELL * (codes.max() + 1) * (outcomes.max() + 1):
            return True
        tests = [*contexts, *by_task, numbered(episodes.lagged(codes, -1))]
        return min(_independence(codes, each) for each in tests) < SIGNIFICANCE

    return [*filter(tells, varying)]


def _independence(first: Ints, second: Ints) -> float:
    cells, counts = np.unique(first.astype(np.int64) * (second.max() + 1) + second, return_counts=True)
    margins = np.bincount(first)[cells // (second.max() + 1)] * np.bincount(second)[cells % (second.max() + 1)]
    freedom = int(first.max()) * int(second.max())
    return float(chdtrc(freedom, max(len(first) * ((counts**2 / margins).sum() - 1), 0))) if freedom else 1.0


def _depends(outcomes: Floats, actions: Ints, given: Floats) -> bool:
    return related(outcomes, actions[:, None] == np.argsort(-np.bincount(actions))[:MOST_SIGNALS], given)


def explained_share(episodes: Episodes, codebook: Codebook, values: Floats) -> float:
    """The adjusted R squared of these values, by what each row shows."""
    signals = signals_of(episodes, codebook)
    if (freedom := episodes.rows - signals.shape[1] - 1) < ROWS_A_CELL * signals.shape[1] or not np.ptp(values):
        return 0.0
    values = (values - values.mean()) / np.ptp(values)
    return float(1 - np.square(less_fit(values[:, None], signals)).sum() / freedom / values.var())


def without_noise(episodes: Episodes) -> Episodes:
    """With no news in the columns that tell nothing, on which a hidden-state model would spend its states."""
    columns = range(len(episodes.code_counts))
    told = informative_columns(episodes, columns) if len(columns) > 1 else columns
    if len(told) == len(columns):
        return episodes
    return replace(episodes, observations=np.where(np.isin(columns, told), episodes.observations, np.int16(NO_NEWS)))
