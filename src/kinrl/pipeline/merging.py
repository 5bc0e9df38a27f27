"""Merging groups that one-step counts split for no good reason, such as having different loggers."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from kinrl.arrays import Ints
from kinrl.learners.candidates import Recipe
from kinrl.learners.logger import favoured
from kinrl.pipeline.results import Choice
from kinrl.pipeline.selection import Study
from kinrl.sharing.partition import Partition

_HOSTS = 8
_SAME_WORLD = 0.06
"""The most log likelihood a row that a model of one world may lose on another."""
_SAME_POLICY = 0.15
_STRAY = 0.1
_ROWS_TO_OVERRULE = 500
"""With fewer, a group's own model and plan are so poor that almost any other's would pass."""


def hosts_of(studies: Sequence[Study]) -> Ints:
    """`[groups]`: the larger group that each should join, or itself.

    A group joins another if a hidden-state model finds the worlds alike, and the other's plan serves it as well
    as its own. The second test keeps apart tasks whose rewards differ a little, but in a way that matters.
    """
    order = np.argsort([-study.episodes.rows for study in studies], kind="stable")
    hosts = np.arange(len(studies))

    @cache
    def likelihoods(modeller: int, subject: int) -> np.ndarray:
        pairs = zip(studies[modeller].halves, studies[subject].halves[::-1], strict=True)
        return np.concatenate([unseen.data.world_log_likelihoods(known.tables) for known, unseen in pairs])

    def deficit(modeller: int, subject: int) -> float:
        """An upper limit on what the subject's episodes lose under the other's model."""
        losses = likelihoods(subject, subject) - likelihoods(modeller, subject)
        return float((losses.sum() + np.sqrt(len(losses)) * losses.std()) / studies[subject].episodes.rows)

    for place, group in enumerate(order):
        for host in [other for other in order[:place] if hosts[other] == other][:_HOSTS]:
            if _loggers_know_better(studies[host], studies[group]):
                continue
            alike = min(deficit(host, group), deficit(group, host)) < _SAME_WORLD
            if alike and (_serves(studies[host], studies[group]) or _serves(studies[group], studies[host])):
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


def _loggers_know_better(larger: Study, smaller: Study) -> bool:
    """Whether both have skilled loggers, whose ways set them apart, and too few rows to show that this misled."""
    return (
        smaller.shared.skilled
        and smaller.episodes.rows < _ROWS_TO_OVERRULE
        and all(favoured(study.episodes).any() for study in (larger, smaller))
    )


def _same_rule(one: Choice, other: Choice) -> bool:
    return one.policy is other.policy or (one.method == other.method == "constant" and one.setting == other.setting)


def _serves(giver: Study, taker: Study) -> bool:
    """Whether the giver's plan keeps most of what the taker's own gains over its worst constant policy."""

    def worth(study: Study, recipe: Recipe) -> float:
        return sum(taker.worth(study.halves[side][recipe], 1 - side) for side in (0, 1))

    plan = taker.plan
    own = worth(taker, plan)
    return own - worth(giver, plan) <= _SAME_POLICY * (own - min(worth(taker, recipe) for recipe in taker.constants))
