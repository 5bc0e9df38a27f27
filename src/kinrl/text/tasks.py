"""What is known of each task: how sure its group is, and its own numbers."""

import numpy as np

from kinrl.arrays import Floats
from kinrl.intervals import Interval
from kinrl.pipeline.results import Result
from kinrl.policies.partition import Partition
from kinrl.text.numbers import percent

SURE, MOST_TRAITS = 0.9, 3


def normal_interval(estimate: float, error: float) -> Interval:
    if not 0 < error < np.inf:
        return Interval(float(estimate))
    return Interval(float(estimate), float(estimate - 1.96 * error), float(estimate + 1.96 * error))


def membership(partition: Partition) -> Floats:
    """`[tasks]`: the share of posterior draws in which each is where most of its group is."""
    labels, found = partition.labels.astype(np.int64), np.zeros(len(partition.labels))
    if len(partition.samples) == 1:
        return found + 1
    for sample in partition.samples:
        width = int(sample.max()) + 1
        counts = np.bincount(labels * width + sample, minlength=partition.count * width)
        found += sample == counts.reshape(-1, width).argmax(axis=1)[labels]
    return found / len(partition.samples)


def membership_sentence(chances: Floats, task: str) -> str:
    if not (unsure := int((chances < SURE).sum())):
        return f"Every {task} is in its group with a probability of at least {percent(SURE)}."
    return f"For {unsure:,} of the {len(chances):,} {task}s, even the likeliest group is under {percent(SURE)} sure."


def leading_traits(result: Result) -> list[int]:
    """The places of a few numbers that were learnt of each task, beginning with those that most sway the policy."""
    traits = result.trained.traits.traits if result.trained.traits else ()
    read, relevance = result.trained.pool.policy.traits_read, dict(result.trained.pool.explanation.relevance)

    def rank(place: int) -> tuple[float, bool, bool, bool]:
        trait = traits[place]
        return -relevance.get(trait.name, 0), place not in read, trait.kind != "effect", ": slope on " in trait.name

    return sorted((place for place, trait in enumerate(traits) if trait.kind != "feature"), key=rank)[:MOST_TRAITS]
