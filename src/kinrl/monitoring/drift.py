"""Whether a later log looks like the one that a policy was fitted on, and whether it followed that policy.

A column has drifted if the shift is both large and sure. Its size is the population stability index, which is Jeffreys'
divergence between the shares of bins. Its sureness comes from Welch's t test of each bin's share, with cluster-robust
errors, under Bonferroni's correction for all bins of all columns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy.special import stdtr

from kinrl.arrays import Bools, Floats, Ints, numbered
from kinrl.logs.bins import bin_edges
from kinrl.logs.codebook import Column
from kinrl.logs.episodes import Episodes
from kinrl.logs.labels import number_text, quoted
from kinrl.logs.log import Log

LEAST_INDEX = 0.1
"""By convention, a smaller index is no shift to speak of."""
FALSE_ALARMS = 0.01
_BINS, _LABELS, _CLUSTERS, _SAMPLE_ROWS = 10, 20, 20, 200_000
_EPISODES_A_TASK = 4
_SLIPS = 0.01
"""A deployed policy may be overruled this often without remark."""
_SURE = 3.3

Kind = Literal["observation", "action", "task", "task feature"]


@dataclass(frozen=True)
class Drift:
    kind: Kind
    column: str
    index: float
    """The population stability index."""
    level: str
    """The label or range whose share has most surely changed, in words."""
    before: float
    after: float


@dataclass(frozen=True)
class Adherence:
    """Over the decisions that were free."""

    decisions: int
    departures: float
    """The share in which the logged action was not one of the policy's likeliest."""
    expected: float
    """That share if the policy itself had acted."""
    followed: bool


@dataclass(frozen=True, eq=False)
class Binned:
    """One column in both logs: a place in `levels` for each row, or -1 for a row that does not count."""

    kind: Kind
    column: str
    levels: Sequence[str]
    old: Ints
    new: Ints


def adherence_of(chances: Floats, actions: Ints) -> Adherence | None:
    """Under the policy each departure is a coin of known bias, whatever came before, so their count is a martingale."""
    if not len(actions):
        return None
    likeliest = chances >= chances.max(axis=1, keepdims=True) - 1e-6
    rows, risks = np.arange(len(actions)), (chances * ~likeliest).sum(axis=1)
    departures, impossible = (~likeliest[rows, actions]).mean(), (chances[rows, actions] == 0).mean()
    margin = _SURE * np.sqrt(risks @ (1 - risks)) / len(rows)
    # A few rare departures are too skewed for a normal margin, so it is widened by Bernstein's term.
    margin += _SURE**2 / 3 / len(rows) * bool(risks.any())
    followed = impossible <= _SLIPS and abs(departures - risks.mean()) <= max(float(margin), _SLIPS)
    return Adherence(len(rows), float(departures), float(risks.mean()), bool(followed))


def sampled(log: Log, rng: np.random.Generator) -> Log:
    """More rows would change no verdict on a shift of any size."""
    episodes = log.episodes
    if episodes.rows <= _SAMPLE_ROWS:
        return log
    return log.select(episodes.some_of(np.arange(len(episodes)), _SAMPLE_ROWS, rng))


def observations(old: Log, new: Log) -> Iterator[Binned]:
    """Numbers are cut at the fitted log's deciles. Both logs are in the fit's codes."""
    for name, place in old.codebook.places.items():
        if place in old.episodes.numbers and place in new.episodes.numbers:
            yield by_number("observation", name, old.episodes.numbers[place], new.episodes.numbers[place])
        else:
            yield by_label(
                "observation",
                name,
                _words(old.codebook.columns[place]),
                *(log.episodes.observations[:, place] for log in (old, new)),
            )


def by_number(kind: Kind, column: str, old: Floats, new: Floats) -> Binned:
    edges = bin_edges(old, _BINS)
    texts = [*map(number_text, edges)]
    ranges = [f"from {low} to {high}" for low, high in pairwise(texts)]
    ranges = [f"under {texts[0]}", *ranges, f"{texts[-1]} or more"] if edges else ["a number"]
    codes = (np.where(np.isnan(each), len(ranges), np.searchsorted(edges, each, "right")) for each in (old, new))
    return Binned(kind, column, [*ranges, "empty"], *codes)


def by_label(kind: Kind, column: str, levels: Sequence[str], old: Ints, new: Ints) -> Binned:
    """All but the labels that are commonest in either log share one bin."""
    if len(levels) <= _LABELS:
        return Binned(kind, column, levels, old, new)
    shares = [np.bincount(codes[codes >= 0], minlength=len(levels)) / max(len(codes), 1) for codes in (old, new)]
    # Chosen by the pooled share, which under no drift says nothing of the difference.
    kept = np.argsort(-(shares[0] * len(old) + shares[1] * len(new)), kind="stable")[: _LABELS - 1]
    places = np.append(np.full(len(levels), len(kept)), -1)
    places[kept] = np.arange(len(kept))
    return Binned(kind, column, [*(levels[code] for code in kept), "one of the rarer labels"], places[old], places[new])


def drifts(columns: Sequence[Binned], old: Episodes, new: Episodes) -> list[Drift]:
    """The largest first."""
    clusters = {
        within: [_clusters(each, within_tasks=within) for each in (old, new)]
        for within in {column.kind == "task" for column in columns}
    }
    tests, found = sum(len(column.levels) for column in columns), []
    for column in columns:
        if not ((column.old >= 0).any() and (column.new >= 0).any()):
            continue
        units = clusters[column.kind == "task"]
        before, after = (
            _Shares.of(*each, len(column.levels)) for each in zip((column.old, column.new), units, strict=True)
        )
        index, chances = _stability_index(before, after), _p_values(before, after)
        if index >= LEAST_INDEX and (sure := chances < FALSE_ALARMS / tests).any():
            level = int((np.abs(after.shares - before.shares) * sure).argmax())
            shares = float(before.shares[level]), float(after.shares[level])
            found.append(Drift(column.kind, column.column, index, column.levels[level], *shares))
    return sorted(found, key=lambda drift: -drift.index)


@dataclass(frozen=True, eq=False)
class _Shares:
    shares: Floats
    variances: Floats
    rows: int
    clusters: int

    @classmethod
    def of(cls, codes: Ints, clusters: Ints, levels: int) -> "_Shares":
        counted: Bools = codes >= 0
        cells = clusters[counted].astype(np.int64) * levels + codes[counted]
        counts = np.bincount(cells, minlength=(int(clusters.max()) + 1) * levels).reshape(-1, levels)
        sizes, rows = counts.sum(axis=1), int(counted.sum())
        shares, count = counts.sum(axis=0) / rows, int((sizes > 0).sum())
        scatter = ((counts - sizes[:, None] * shares) ** 2).sum(axis=0)
        return cls(shares, scatter / rows**2 * count / max(count - 1, 1), rows, count)

    @property
    def spread(self) -> Floats:
        """The variance of one row, with half a row added to either side so that no share is certain."""
        shares = (self.shares * self.rows + 0.5) / (self.rows + 1)
        return shares * (1 - shares)

    @property
    def design_effect(self) -> Floats:
        return self.variances * self.rows / self.spread


def _stability_index(before: _Shares, after: _Shares) -> float:
    """Half a row in each bin keeps it finite."""
    old, new = ((each.shares * each.rows + 0.5) / (each.rows + len(each.shares) / 2) for each in (before, after))
    return float((new - old) @ np.log(new / old))


def _p_values(before: _Shares, after: _Shares) -> Floats:
    # A bin that one log happens to lack shows no scatter there. So both take the larger binomial variance, and the
    # larger design effect (Kish), as far as their clusters are big enough to have it.
    spread = np.maximum(before.spread, after.spread)
    effect = np.maximum(before.design_effect, after.design_effect)
    old, new = (spread * effect.clip(1, each.rows / each.clusters) / each.rows for each in (before, after))
    old, new = np.maximum(old, before.variances), np.maximum(new, after.variances)
    # Satterthwaite's degrees of freedom.
    freedom = (old + new) ** 2 / (old**2 / max(before.clusters - 1, 1) + new**2 / max(after.clusters - 1, 1))
    return 2 * stdtr(freedom, -np.abs(after.shares - before.shares) / np.sqrt(old + new))


def _clusters(episodes: Episodes, *, within_tasks: bool) -> Ints:
    """`[rows]`: tasks if there are enough, or else episodes, or else stretches of them (batch means)."""
    tasks = numbered(episodes.tasks)
    if not within_tasks and tasks.max() + 1 >= _CLUSTERS:
        return episodes.per_row(tasks)
    if len(episodes) < min(_CLUSTERS, _EPISODES_A_TASK * (tasks.max() + 1)):
        episodes = episodes.chopped(-(-episodes.rows // _CLUSTERS))
    return episodes.per_row(np.arange(len(episodes)))


def _words(column: Column) -> list[str]:
    return ["a value that the fit never saw", *("empty" if label is None else quoted(label) for label in column.labels)]
