"""Merging groups that one-step counts split for no good reason, such as having different loggers."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from kinrl.arrays import Ints
from kinrl.learners.candidates import Recipe
from kinrl.pipeline.selection import Study

_HOSTS = 8
_SAME_WORLD = 0.06
"""The most log likelihood a row that a model of one world may lose on another."""
_SAME_POLICY = 0.15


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
            alike = min(deficit(host, group), deficit(group, host)) < _SAME_WORLD
            if alike and (_serves(studies[host], studies[group]) or _serves(studies[group], studies[host])):
                hosts[group] = host
                break
    return hosts


def _serves(giver: Study, taker: Study) -> bool:
    """Whether the giver's plan keeps most of what the taker's own gains over its worst constant policy."""

    def worth(study: Study, recipe: Recipe) -> float:
        return sum(taker.worth(study.halves[side][recipe], 1 - side) for side in (0, 1))

    plan = Recipe("table") if taker.tabular else Recipe("model")
    own = worth(taker, plan)
    return own - worth(giver, plan) <= _SAME_POLICY * (own - min(worth(taker, recipe) for recipe in taker.constants))
