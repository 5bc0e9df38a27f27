"""All that a log shows before an action, as features for the models of the logger and of the value.

These see more than a policy may: controls, moderators, past rewards, which actions were open, and the date.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.features.catalogue import MOST_LABELS, history_of, label_features, number_features
from kinrl.features.history import History, HistoryFeature, inputs_of
from kinrl.features.task_means import TaskMeans, pieces_for_means
from kinrl.logs.covariates import Covariate
from kinrl.logs.episodes import DECAY, Episodes
from kinrl.logs.log import Log
from kinrl.logs.splits import has_single_records

_MOST_ACTIONS, _COLUMNS_WITH_MEMORY = 8, 24
_RECENT, _PRIOR_TRIES, _ROUNDING = 0.3, 2, 0.05
_RECENT_REWARD, _MEAN_REWARD = "the recent reward of", "the task's mean reward"


class Covariates:
    def __init__(
        self,
        log: Log,
        *,
        means: bool = True,
        action_shares: bool = False,
        past_rewards: bool = True,
        chance: bool = True,
        hindsight: bool = False,
    ) -> None:
        """Each task's means come from this log. With `action_shares`, those include how often it took each action.
        `chance` allows the logger's own probability as a feature, and `hindsight` later rewards in a task's level."""
        # A critic has a regression of its own for the settlement.
        episodes = replace(log.episodes, timing=replace(log.episodes.timing, closing=None))
        self.sequential, self.middle = bool(episodes.longest > 1), float(episodes.rewards.mean())
        self.past_rewards, self.hindsight = past_rewards, hindsight
        self.actions = np.argsort(-np.bincount(episodes.actions), kind="stable")[:_MOST_ACTIONS].tolist()
        pieces = pieces_for_means(episodes)
        signals = _levels(log)
        if action_shares:
            signals |= {
                f"the task's share of {log.codebook.actions[each]}": (episodes.actions == each) * 1.0
                for each in self.actions
            }
        found = {name: TaskMeans.of(pieces, signal, len(log.task_names)) for name, signal in signals.items() if means}
        self.means = {name: means for name, means in found.items() if means}
        self._fitted = log, [means.without_own(pieces, signals[name]) for name, means in self.means.items()]

        self.by_label = {} if not means else dict(self._label_means(log))
        self.chance = chance and _chance_varies(episodes)

        others: list[HistoryFeature] = []
        listed = [*self._others(log)]
        rewards = (1 + 2 * len(self.actions)) * (self.sequential and past_rewards)
        self._withheld = {*range(len(log.controls) + len(log.moderators)), *range(len(listed) - rewards, len(listed))}
        for place, (name, covariate) in enumerate(listed):
            if covariate.labels is not None:
                others += label_features(name, place, covariate.values, covariate.labels)
            elif name.startswith(_RECENT_REWARD):
                others += [
                    replace(each, summary="mean", rate=_RECENT)
                    for each in number_features(name, place, covariate.values)[:1]
                ]
            else:
                others += number_features(name, place, covariate.values)
        wide = len(log.codebook.columns) > _COLUMNS_WITH_MEMORY
        own = history_of(
            episodes, log.codebook, others, columns=_most_telling(episodes) if wide and self.sequential else None
        )
        latest = history_of(episodes, log.codebook, memory=False).features if wide and self.sequential else ()
        self.history = History(tuple(dict.fromkeys((*own.features, *latest))), own.columns)

    @property
    def unobserved(self) -> list[int]:
        """The features of what a hidden-state model of observations and actions is not told."""
        first = self.history.columns + 2
        return [place for place, each in enumerate(self.history.features) if each.input >= first]

    @property
    def withheld(self) -> list[int]:
        """Of those, the features of controls, moderators and past rewards, which a simulator is not told either."""
        first = self.history.columns + 2
        return [place for place, each in enumerate(self.history.features) if each.input - first in self._withheld]

    def of(self, log: Log) -> Floats:
        """`[rows, features]`. The log that gave the tasks' means gets them without each row's own piece."""
        others = np.array([covariate.values for _, covariate in self._others(log)], float).reshape(
            -1, log.episodes.rows
        )
        return self.history.values(log.episodes.offsets, inputs_of(log.episodes, others.T))

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_fitted": (None, [])}

    def _label_means(self, log: Log) -> Iterator[tuple[tuple[str, int | None], TaskMeans]]:
        """A column with too many labels for an indicator each is summed up as tasks are: by its mean reward, and how
        often it had each action (Mundlak, 1978). The key has the column, and the action or None."""
        for name, (codes, count) in _many_labels(log).items():
            for action in (None, *self.actions[len(self.actions) == 2 :]):
                pieces = replace(log.episodes, tasks=codes)
                if means := TaskMeans.of(pieces, _signal(log.episodes, action), count, significance=0.05):
                    yield (name, action), means

    def _others(self, log: Log) -> Iterator[tuple[str, Covariate]]:
        episodes, labels = log.episodes, log.codebook.actions
        tasks = episodes.per_row(episodes.tasks)
        yield from (*log.controls.items(), *log.moderators.items())
        yield from ((name, feature.take(tasks)) for name, feature in log.task_features.items())
        # A mean over the rest of a task's only episode would hold an action's late effects, and so explain them away.
        single = self.sequential and has_single_records(episodes)
        running = _levels(log) if single else {}
        if self.sequential and not self.past_rewards:
            # Nothing is confounded, so a running mean will do, and it serves a new task too.
            running[_MEAN_REWARD] = episodes.rewards
        for place, (name, means) in enumerate(self.means.items()):
            if name == _MEAN_REWARD and self.hindsight:
                values = means.within(pieces_for_means(episodes), episodes.rewards)
            elif name in running:
                values = means.so_far(episodes, running[name])
            else:
                values = self._fitted[1][place] if log is self._fitted[0] else means.values[tasks]
            yield name, Covariate(values)
        columns = _many_labels(log, {name for name, _ in self.by_label})
        for (name, action), means in self.by_label.items():
            codes, title = columns[name][0], "mean reward" if action is None else f"share of {labels[action]}"
            if log is self._fitted[0]:
                values = means.without_own(replace(episodes, tasks=codes), _signal(episodes, action))
            else:
                values = episodes.per_row(means.values[codes])
            yield f"the {title} for its {name}", Covariate(values)
        if self.chance:
            # Whatever swayed the logger, this sums it up (Rosenbaum and Rubin, 1983).
            yield f"the logger's chance of {labels[1]}", Covariate(_chance_of_second(episodes))
        if DECAY in episodes.record:
            yield "the discount by time", Covariate(episodes.record[DECAY])
        if log.dates is not None:
            yield "the date", Covariate(episodes.per_row(log.dates))
        if episodes.allowed is not None:
            yield from (
                (f"{labels[each]} is open", Covariate(episodes.allowed[:, each] * 1.0)) for each in self.actions
            )
        if self.sequential and self.past_rewards:
            last = np.where(episodes.steps > 0, np.roll(episodes.rewards, 1), np.nan)
            yield "the last reward", Covariate(last)
            for action in self.actions:
                took = (episodes.steps > 0) & (np.roll(episodes.actions, 1) == action)
                yield f"{_RECENT_REWARD} {labels[action]}", Covariate(np.where(took, last, np.nan))
                # Shrunk as a posterior mean is, so that one lucky try does not look like many.
                lead = episodes.running(np.where(took, last - self.middle, 0)) / (
                    episodes.running(took * 1.0) + _PRIOR_TRIES
                )
                yield f"the mean reward of {labels[action]}", Covariate(lead)


def _levels(log: Log) -> dict[str, Floats]:
    numbers = [*log.numbers.items()][:_COLUMNS_WITH_MEMORY]
    return {_MEAN_REWARD: log.episodes.rewards} | {f"the task's mean {name}": values for name, values in numbers}


def _many_labels(log: Log, names: set[str] | None = None) -> dict[str, tuple[Ints, int]]:
    """Each episode's code, and how many codes there are: for these columns, or for all such that episodes keep."""
    episodes = log.episodes
    found: dict[str, tuple[Ints, int]] = {}
    columns = [
        (name, episodes.observations[:, place], episodes.code_counts[place])
        for name, place in log.codebook.places.items()
        if place not in episodes.numbers
    ]
    columns += [
        (name, each.values, len(each.labels))
        for name, each in {**log.controls, **log.moderators}.items()
        if each.labels
    ]
    for name, codes, count in columns:
        if (
            name in names
            if names is not None
            else count > MOST_LABELS and (episodes.per_row(codes[episodes.firsts]) == codes).all()
        ):
            found[name] = codes[episodes.firsts].astype(np.int32), count
    return found


def _signal(episodes: Episodes, action: int | None) -> Floats:
    return episodes.rewards if action is None else (episodes.actions == action) * 1.0


def _chance_of_second(episodes: Episodes) -> Floats:
    return np.where(episodes.actions == 1, episodes.known_propensities, 1 - episodes.known_propensities).round(2)


def _chance_varies(episodes: Episodes) -> bool:
    if episodes.propensities is None or episodes.action_count != 2 or not episodes.available.any():
        return False
    return bool(np.ptp(_chance_of_second(episodes)[episodes.available]) > _ROUNDING)


def _most_telling(episodes: Episodes) -> list[int]:
    """The columns whose bins explain the most of the reward and the action."""

    def explained(codes: np.ndarray, values: Floats) -> float:
        return float(
            (np.bincount(codes, values) ** 2 / np.maximum(np.bincount(codes), 1)).sum() / (values @ values or 1)
        )

    targets = [each - each.mean() for each in (episodes.rewards, episodes.actions * 1.0, episodes.endings * 1.0)]
    scores = [sum(explained(codes, each) for each in targets) for codes in episodes.observations.T]
    return np.argsort(scores)[-_COLUMNS_WITH_MEMORY // 2 :].tolist()
