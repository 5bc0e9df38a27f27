"""Which features of the history a log offers."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from kinrl.arrays import Floats
from kinrl.features.history import MISSING, NUMBER, History, HistoryFeature, inputs_of
from kinrl.features.schedules import is_scheduled
from kinrl.logs.codebook import Codebook, spelled_numbers
from kinrl.logs.episodes import NO_NEWS, Episodes
from kinrl.logs.labels import counted, number_of

_RECENT, LONG_RUN, _RESTARTED = 0.4, 0.12, 0.25
"""The weight of the latest row in each kind of running mean."""
MOST_LABELS, _MOST_REMEMBERED_LABELS = 64, 16
_MOST_ACTIONS, _MOST_REMEMBERED_ACTIONS, _MOST_COUNTED_ACTIONS = 16, 8, 128
_LABELS_BESIDE_NUMBERS = 100
_FEW_STEPS = 10
_GAP_ROWS, _GAP_COLUMNS, _MOST_GAPS, _GAP_EXPLAINS = 2000, 12, 2, 0.2
_LAGS, _MOST_RECALLED = 8, 16


def is_staged(steps: int) -> bool:
    """Whether episodes are so short that the best action may depend on how many steps are left."""
    return steps <= _FEW_STEPS


def action_amounts(codebook: Codebook) -> tuple[float | None, ...]:
    """The number of each action, if they are three or more numbers."""
    amounts = tuple(map(number_of, codebook.actions))
    return amounts if len(amounts) >= 3 and None not in amounts else ()


def history_of(
    episodes: Episodes,
    codebook: Codebook,
    others: Sequence[HistoryFeature] = (),
    *,
    columns: Collection[int] | None = None,
    memory: bool = True,
) -> History:
    """Features of some `columns`, or all, and of the actions. `others` count their inputs from 0."""
    count = len(codebook.columns)
    signals = [*_signals(episodes, codebook, range(count) if columns is None else sorted(columns))]
    features = [*signals, *(replace(each, input=count + 2 + each.input) for each in others)]
    if memory and episodes.longest > 1:
        features += _gaps([each for each in signals if each.code == NUMBER][:_GAP_COLUMNS], episodes, count)
        counts = np.bincount(episodes.actions, minlength=episodes.action_count)
        taken = [action for action in np.argsort(-counts, kind="stable").tolist() if counts[action]]
        common = taken[:_MOST_ACTIONS]
        # The rarest action is the likeliest to reset the world, as a repair or a treatment does.
        restart = common[-1] if 1 < len(common) <= 3 else None
        for signal in _worth_remembering(signals, episodes, codebook):
            features += _remembered(signal, restart, codebook)
        for action in sorted(common):
            label, did = codebook.actions[action], HistoryFeature("", count, action)
            features.append(replace(did, name=f"the last action was {label}"))
            if action in common[:_MOST_REMEMBERED_ACTIONS]:
                features += [
                    replace(did, name=f"steps since {label}", summary="since"),
                    replace(did, name=f"the recent share of {label}", summary="mean", rate=_RESTARTED),
                ]
        timing = episodes.timing
        counted_actions = _MOST_COUNTED_ACTIONS if timing.wearing else _MOST_REMEMBERED_ACTIONS * timing.drifting
        features += [
            HistoryFeature(f"the count so far of {codebook.actions[action]}", count, action, "total")
            for action in sorted(taken[:counted_actions])
        ]
        if amounts := action_amounts(codebook):
            given = HistoryFeature("", count, summary="mean", numbers=amounts)
            features += [
                replace(given, name="the recent mean of the amounts given", rate=_RECENT),
                replace(given, name="the long-run mean of the amounts given", rate=LONG_RUN),
            ]
        closing, step = timing.closing, HistoryFeature("the step", count + 1)
        clocked = timing.counts_steps or is_staged(episodes.longest)
        if clocked or is_scheduled(episodes, History(tuple(signals), count)):
            features.append(step)
        if closing is not None:
            features.append(replace(step, name="the chance that this is the last step", numbers=(*closing.tolist(),)))
    return History(tuple(features), count)


def with_recall(history: History, episodes: Episodes, codebook: Codebook) -> History:
    """With what its labels were at each of the last few steps."""
    flags = [each for each in history.features if each.input < history.columns and each.summary == "latest"]
    flags = [each for each in _worth_remembering(flags, episodes, codebook) if each.code >= 0][:_MOST_RECALLED]
    earlier = (
        replace(each, name=f"{each.name}, {counted(lag, 'step')} ago", summary="earlier", lag=lag)
        for lag in range(1, _LAGS + 1)
        for each in flags
    )
    return History((*history.features, *earlier), history.columns)


def _gaps(numbers: list[HistoryFeature], episodes: Episodes, columns: int) -> list[HistoryFeature]:
    """Trees cannot subtract. These are the pairs whose distance explains much of the reward that each alone leaves."""
    if len(numbers) < 2:
        return []
    sample = episodes.chopped(_GAP_ROWS // 20).sample(_GAP_ROWS, np.random.default_rng(0))
    values, known = (
        History(tuple(numbers), columns).values(sample.offsets, inputs_of(sample)),
        np.isfinite(sample.rewards),
    )
    values, rewards, found = values[known], sample.rewards[known], {}
    for one, other in (
        combinations(range(len(numbers)), 2) if len(rewards) > _GAP_ROWS // 10 and np.ptp(rewards) else ()
    ):
        terms = np.column_stack([values[:, [one, other]], np.abs(values[:, one] - values[:, other]), rewards])
        terms = (terms - terms.min(axis=0)) / (np.ptp(terms, axis=0) + 1e-300)
        alone = np.column_stack([np.ones(len(terms)), terms[:, :2], terms[:, :2] ** 2])
        distance, reward = (terms[:, 2:] - alone @ np.linalg.lstsq(alone, terms[:, 2:])[0]).T
        found[one, other] = (distance @ reward) ** 2 / ((distance @ distance + 1e-9) * (reward @ reward + 1e-9))
    best = sorted((pair for pair in found if found[pair] > _GAP_EXPLAINS), key=found.__getitem__)[-_MOST_GAPS:]
    pairs = [(numbers[one], numbers[other]) for one, other in best]
    return [
        replace(one, name=f"{one.name} less {other.name}", fill=one.fill - other.fill, less=other)
        for one, other in pairs
    ]


def number_features(name: str, place: int, values: Floats) -> list[HistoryFeature]:
    """None if the numbers never vary."""
    seen = values[np.isfinite(values)]
    varies, lacking = len(seen) and seen.min() < seen.max(), 0 < np.isnan(values).sum() < len(values)
    return [
        HistoryFeature(name, place, fill=float(np.median(seen[:: len(seen) // 5000 + 1]))) for _ in range(bool(varies))
    ] + [HistoryFeature(f"{name} is missing", place, MISSING)] * bool(lacking)


def label_features(name: str, place: int, codes: np.ndarray, labels: Sequence[str | None]) -> list[HistoryFeature]:
    """One for each of the commonest labels, or one for both of two. `labels` has a place for each code."""
    counts = np.bincount(codes, minlength=len(labels))
    common = [code for code in np.sort(np.argsort(-counts, kind="stable")[:MOST_LABELS]).tolist() if counts[code]]
    words = ["missing" if label is None else label for label in labels]
    return [HistoryFeature(f"{name} is {words[code]}", place, code) for code in common[len(common) <= 2 :]]


def _signals(episodes: Episodes, codebook: Codebook, places: Sequence[int]) -> Iterator[HistoryFeature]:
    spelled = {place: spelled_numbers(codebook.columns[place]) for place in places}
    # Whole numbers may be amounts or mere names, so they count as both while that is cheap.
    both = sum(map(len, spelled.values())) <= _LABELS_BESIDE_NUMBERS
    for place in places:
        column, codes = codebook.columns[place], episodes.observations[:, place]
        if place in episodes.numbers:
            yield from number_features(column.name, place, episodes.numbers[place])
            continue
        if numbers := spelled[place]:
            found = number_features(column.name, place, np.array(numbers, float)[codes])
            yield from (replace(each, numbers=numbers) for each in found)
        if both or not numbers:
            found = label_features(column.name, place, codes, ("", *column.labels))
            yield from (each for each in found if each.code != NO_NEWS)


def _worth_remembering(signals: list[HistoryFeature], episodes: Episodes, codebook: Codebook) -> list[HistoryFeature]:
    """Numbers other than the time, and each column's commonest labels, if they change within an episode."""
    changing = {place for place in {each.input for each in signals} if _changes(episodes, place)}
    commonest = {
        place: np.argsort(-np.bincount(episodes.observations[:, place]), kind="stable")[:_MOST_REMEMBERED_LABELS]
        for place in {each.input for each in signals if each.code >= 0}
    }
    return [
        each
        for each in signals
        if each.input in changing
        and codebook.columns[each.input].source != "time"
        and (each.code in commonest[each.input] if each.code >= 0 else each.code != MISSING)
    ]


def _changes(episodes: Episodes, place: int) -> bool:
    values, rows = episodes.numbers.get(place, episodes.observations[:, place]), episodes.followed
    return not np.array_equal(values[rows], values[rows + 1], equal_nan=True)


def _remembered(signal: HistoryFeature, restart: int | None, codebook: Codebook) -> Iterator[HistoryFeature]:
    name, mean = signal.name, replace(signal, summary="mean")
    if signal.code >= 0:
        yield replace(mean, name=f"how often of late {name}", rate=_RECENT)
        yield replace(mean, name=f"how often in the long run {name}", rate=LONG_RUN)
        return
    yield replace(signal, name=f"the change in {name}", summary="change", fill=0.0)
    yield replace(mean, name=f"{name}'s recent mean", rate=_RECENT)
    yield replace(mean, name=f"{name}'s long-run mean", rate=LONG_RUN)
    if restart is not None:
        yield replace(mean, name=f"{name}'s mean since {codebook.actions[restart]}", rate=_RESTARTED, restart=restart)
