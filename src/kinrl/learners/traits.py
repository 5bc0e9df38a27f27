"""The numbers that a policy is told of each task: the user's task features, and the task's own means."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.features.catalogue import history_of, label_features
from kinrl.features.history import NUMBER, History, inputs_of
from kinrl.features.task_means import TaskMeans, pieces_for_means
from kinrl.logs.log import Log
from kinrl.policies.traits import TaskTraits, Trait


class TraitTable:
    def __init__(self, log: Log, columns: Collection[int] | None, actions: Collection[int]) -> None:
        """Means are taken of the reward and of these columns, unless they are None, and shares of these actions. Each
        is kept if tasks differ in it."""
        tasks, present = len(log.task_names), np.unique(log.episodes.tasks)
        found = [(trait, values, np.zeros(tasks + 1)) for trait, values in _features(log, present)]
        self._without_own: dict[int, Floats] = {}
        if (columns is not None or actions) and len(present) > 1:
            pieces = pieces_for_means(log.episodes)
            for trait, signal in _signals(log, columns, actions):
                if means := TaskMeans.of(pieces, signal, tasks):
                    self._without_own[len(found)] = means.without_own(pieces, signal).astype(np.float32)
                    trait = replace(trait, strength=means.strength)
                    found.append((trait, np.append(means.values, means.centre), np.append(means.errors, means.spread)))
        values, errors = (np.reshape([each[part] for each in found], (-1, tasks + 1)).T.copy() for part in (1, 2))
        self.traits = TaskTraits(tuple(each[0] for each in found), values, errors)

    def by_row(self, rows: Ints, tasks: Ints) -> Floats:
        """`[rows, traits]` for rows of the log, none of which helps to make its own."""
        values = self.traits.values[tasks]
        for place, means in self._without_own.items():
            values[:, place] = means[rows]
        return values


def _features(log: Log, present: Ints) -> Iterator[tuple[Trait, Floats]]:
    for name, feature in log.task_features.items():
        if feature.labels is not None:
            for each in label_features(name, 0, feature.values[present], feature.labels):
                flags = (feature.values == each.code) * 1.0
                yield (
                    Trait(each.name, "feature", name, feature.labels[each.code]),
                    np.append(flags, flags[present].mean()),
                )
        elif len(known := feature.values[present][~np.isnan(feature.values[present])]):
            yield Trait(name, "feature", name), np.nan_to_num(np.append(feature.values, np.nan), nan=np.median(known))


def _signals(log: Log, columns: Collection[int] | None, actions: Collection[int]) -> Iterator[tuple[Trait, Floats]]:
    episodes = log.episodes
    for action in actions:
        name = f"the task's share of {log.codebook.actions[action]}"
        yield Trait(name, "practice"), (episodes.actions == action) * 1.0
    if columns is None:
        return
    yield Trait("the task's mean reward", "mean"), episodes.rewards
    history = history_of(episodes, log.codebook, columns={*columns} & {*log.codebook.places.values()}, memory=False)
    signals = History(tuple(each for each in history.features if each.code == NUMBER), history.columns)
    values = signals.values(episodes.offsets, inputs_of(episodes))
    for signal, own in zip(signals.features, values.T, strict=True):
        yield Trait(f"the task's mean {signal.name}", "mean", signal=signal), own
