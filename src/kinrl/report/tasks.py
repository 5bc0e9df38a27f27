"""A table of tasks: each one's group, how sure that is, and its own numbers."""

from dataclasses import dataclass

import numpy as np

from kinrl.intervals import Interval
from kinrl.pipeline.results import Result
from kinrl.report.charts import spread
from kinrl.text.features import FeatureWords
from kinrl.text.tasks import leading_traits, membership, membership_sentence, normal_interval

MAX_TASKS_LISTED = 60


@dataclass(frozen=True)
class TaskRow:
    name: str
    group: int
    membership: float
    numbers: tuple[Interval, ...]


@dataclass(frozen=True)
class TaskTable:
    traits: dict[int, str]
    """The name of each, by its place."""
    read: bool
    """Whether the policy reads any of them."""
    has_effects: bool
    rows: tuple[TaskRow, ...]
    """An even spread by the first number, or else the least sure tasks. Empty where there is nothing to tell."""
    sureness: str


def task_table(result: Result, words: FeatureWords) -> TaskTable:
    trained, traits, places = result.trained, result.trained.traits, leading_traits(result)
    chances = membership(trained.partition)
    if traits and places:
        order = np.argsort(-traits.values[trained.tasks, places[0]], kind="stable")
        shown = order[spread(len(order), MAX_TASKS_LISTED)]
    else:
        shown = np.argsort(chances, kind="stable")[: min(int((chances < 1).sum()), MAX_TASKS_LISTED)]
    rows = (
        TaskRow(
            result.task_names[task],
            int(trained.partition.labels[row]),
            float(chances[row]),
            tuple(normal_interval(traits.values[task, each], traits.errors[task, each]) for each in places if traits),
        )
        for row, task in zip(shown, trained.tasks[shown], strict=True)
    )
    return TaskTable(
        {place: words.trait_name(traits.traits[place]) for place in places if traits},
        bool({*places} & {*result.trained.pool.policy.traits_read}),
        any(traits.traits[place].kind == "effect" for place in places if traits),
        tuple(rows),
        membership_sentence(chances, words.terms.task)
        if len(trained.choices) > 1 and len(trained.partition.samples) > 1
        else "",
    )
