"""Merging groups that one-step counts split for no good reason, such as having different loggers."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from kinrl.arrays import Ints
from kinrl.learners.hidden_state.candidates import Recipe
from kinrl.learners.hidden_state.group import Group
from kinrl.models.behaviour import favoured
from kinrl.policies.partition import Partition
from kinrl.policies.tasks import Choice

_HOSTS = 8
_SAME_WORLD = 0.06
"""The most log likelihood a row that a model of one world may lose on another."""
_SAME_POLICY = 0.15
_STRAY = 0.1
_ROWS_TO_OVERRULE = 500
"""With fewer, a group's own model and plan are so poor that almost any other's would pass."""
_TINY_ROWS, _MOST_TINY = 100, 4


def with_few_tiny_groups(partition: Partition, rows: np.ndarray) -> Partition:
    """A tiny group costs as much to fit as a large one, and learns little. Past a few, the smallest become one.

    `rows` is `[tasks]`.
    """
    sizes, hosts = np.bincount(partition.labels, rows), np.arange(partition.count)
    largest_first = np.argsort(-sizes, kind="stable")
    rest = largest_first[sizes[largest_first] < _TINY_ROWS][_MOST_TINY - 1 :]
    hosts[rest] = rest[:1]
    return partition.merged(hosts)


def hosts_of(groups: Sequence[Group]) -> Ints:
    """`[groups]`: the larger group that each should join, or itself.

    A group joins another if a hidden-state model finds the worlds alike, and the other's plan serves it as well
    as its own. The second test keeps apart tasks whose rewards differ a little, but in a way that matters.
    """
    order = np.argsort([-each.episodes.rows for each in groups], kind="stable")
    hosts = np.arange(len(groups))

    @cache
    def likelihoods(modeller: int, subject: int) -> np.ndarray:
        pairs = zip(groups[modeller].halves, groups[subject].halves[::-1], strict=True)
        return np.concatenate([unseen.data.world_log_likelihoods(known.tables) for known, unseen in pairs])

    def deficit(modeller: int, subject: int) -> float:
        """An upper limit on what the subject's episodes lose under the other's model."""
        losses = likelihoods(subject, subject) - likelihoods(modeller, subject)
        return float((losses.sum() + np.sqrt(len(losses)) * losses.std()) / groups[subject].episodes.rows)

    for place, group in enumerate(order):
        for host in [other for other in order[:place] if hosts[other] == other][:_HOSTS]:
            if _loggers_know_better(groups[host], groups[group]):
                continue
            alike = min(deficit(host, group), deficit(group, host)) < _SAME_WORLD
            if alike and (_serves(groups[host], groups[group]) or _serves(groups[group], groups[host])):
                hosts[group] = host
                break
    return hosts


def without_twins(
    partition: Partition, choices: tuple[Choice, ...], *, any_size: bool
) -> tuple[Partition, tuple[Choice, ...]]:
    """Fold each tiny group, or one of `any_size`, into the largest that acts just as it does."""
    sizes, hosts = np.bincount(partition.labels), np.arange(partition.count)
    largest_first = np.argsort(-sizes, kind="stable")
    for group in np.flatnonzero(any_size | (sizes < _STRAY * sizes.max())):
        twins = (host for host in largest_first if _same_rule(choices[host], choices[group]))
        hosts[group] = next(twins, group)
    merged = partition.merged(hosts)
    return merged, tuple(choices[hosts[partition.labels[members[0]]]] for members in merged.members)


def _loggers_know_better(larger: Group, smaller: Group) -> bool:
    """Whether both have skilled loggers, whose ways set them apart, and too few rows to show that this misled."""
    return (
        smaller.shared.skilled
        and smaller.episodes.rows < _ROWS_TO_OVERRULE
        and all(favoured(each.episodes).any() for each in (larger, smaller))
    )


def _same_rule(one: Choice, other: Choice) -> bool:
    return one.policy is other.policy or (one.method == other.method == "constant" and one.setting == other.setting)


def _serves(giver: Group, taker: Group) -> bool:
    """Whether the giver's plan keeps most of what the taker's own gains over its worst constant policy."""
    own, worst = worth_range(taker)
    return own - _worth(giver, taker.plan, taker) <= _SAME_POLICY * (own - worst)


def worth_range(group: Group) -> tuple[float, float]:
    """The worth of a group's own plan, and of its worst constant policy."""
    return _worth(group, group.plan, group), min(_worth(group, each, group) for each in group.halves[0].constants)


def _worth(maker: Group, recipe: Recipe, judge: Group) -> float:
    """Of the policy that each half of one group makes, to the other half of another."""
    halves = zip(maker.halves, judge.halves[::-1], strict=True)
    return sum(other.worth(own[recipe], tabular=judge.tabular) for own, other in halves)
