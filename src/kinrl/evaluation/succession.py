"""How the episodes of a record follow one another. A record is a task's, or a cluster's if that is one person."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from kinrl.arrays import Floats, Ints, means_by, numbered
from kinrl.caching import lazy
from kinrl.features.correlation import SIGNIFICANCE, less_fit, related
from kinrl.logs.canonical_order import is_shuffled
from kinrl.logs.episodes import Episodes
from kinrl.logs.log import Log
from kinrl.models.dependence import LEAST_STOPS, LENIENT, LONGEST_DELAY, TESTED_ROWS, dice_of, signals_of
from kinrl.models.wear import Wear

RECENT_STEPS = 12
_LEAST_PAIRS = 20


class Succession:
    def __init__(self, log: Log) -> None:
        self.log, episodes = log, log.episodes
        self._by_cluster = _clusters_are_records(episodes)
        self._records = self._records_of(episodes)
        counts, reach = np.bincount(self._records), max(LONGEST_DELAY * len(episodes) / episodes.rows, 2)
        self.bounds = np.append(0, counts.cumsum())
        timeless = is_shuffled(episodes) and not np.ptp(log.times)
        spans = [] if timeless else [2**power for power in range(int(reach).bit_length())]
        self.spans = [span for span in spans if (counts - span).clip(min=0).sum() >= _LEAST_PAIRS]
        """Numbers of later episodes that the log can speak of."""
        self.level = SIGNIFICANCE if episodes.longest == 1 and not log.roles.episode else LENIENT
        """Of a test for harm to later episodes. Rows that were logged as independent get the benefit of the doubt."""

    def _records_of(self, episodes: Episodes) -> Ints:
        return episodes.clusters if self._by_cluster and episodes.clusters is not None else episodes.tasks

    def joined(self, episodes: Episodes) -> tuple[Episodes, Ints]:
        """Some of the log's episodes, with each record's as one; and where its rows were."""
        records = self._records_of(episodes)
        order = np.argsort(records, kind="stable")
        return _as_records(episodes.select(order), records[order]), episodes.rows_of(order)

    @lazy
    def order(self) -> Ints:
        """The episodes, by record and then by time."""
        log = self.log
        times = log.times if log.dates is None and is_shuffled(log.episodes) else log.dates
        return np.lexsort((self._records,) if times is None else (times, self._records))

    @lazy
    def _places(self) -> Ints:
        return np.argsort(self.order, kind="stable")

    def _around(self, chosen: Ints | slice) -> tuple[Ints, Ints]:
        """How many episodes of its record come before each chosen one, and how many after."""
        places, records = self._places[chosen], self._records[chosen]
        return places - self.bounds[records], self.bounds[records + 1] - places - 1

    def totals(self, by_episode: Floats) -> Floats:
        """Running sums in that order, about the mean."""
        return np.append(0, (by_episode[self.order] - by_episode.mean()).cumsum())

    def later(self, totals: Floats, chosen: Ints, span: int) -> Floats:
        """For each chosen episode, the sum over so many next ones, less what its record's earlier ones foretell.

        The record's own mean would not do, since the episode's decisions move it (Nickell, 1981).
        """
        before, remaining = self._around(chosen)
        places, ahead = self._places[chosen], remaining.clip(max=span)
        sums = totals[places + 1 + ahead] - totals[places + 1]
        unit = np.abs(sums).max() or 1
        means = [(totals[places] - totals[places - count]) / (count + 1) for count in (before, before.clip(max=span))]
        # Whether any follow, and how many, is left to `staying`.
        given = np.column_stack([ahead > 0, ahead, *(ahead * each / unit for each in means)])
        return unit * less_fit(sums[:, None] / unit, given)[:, 0]

    @lazy
    def staying(self) -> list[Floats]:
        """`[episodes]` for each of a few spans: how many more episodes follow than usually do at that place in a
        record. Each is scaled to whole records, since whoever leaves within a span is gone for good."""
        sizes = np.diff(self.bounds)
        if not self.spans or ((sizes > 0) & (sizes < sizes.max())).sum() < LEAST_STOPS:
            return []
        before, remaining = self._around(slice(None))
        counts = (remaining.clip(max=span) for span in sorted({1, min(4, remaining.max()), remaining.max()}))
        return [(each - means_by(before, each)[before]) * remaining.mean() / each.mean() for each in counts]

    @lazy
    def _tested(self) -> Episodes:
        episodes, order = self.log.episodes, self.order[:TESTED_ROWS]
        return episodes.select(order[episodes.lengths[order].cumsum() <= TESTED_ROWS])

    @lazy
    def _tested_records(self) -> Episodes:
        return _as_records(self._tested, self._records_of(self._tested))

    @lazy
    def builds_up(self) -> bool:
        """Whether a state runs on, or an action's use tells on what it earns in later episodes."""
        if not (self.spans and len(episodes := self._tested)):
            return False
        if self.runs_on:
            return True
        return Wear.of(episodes, self.log.codebook).outlasts_episodes(self._tested_records, RECENT_STEPS, self.level)

    @lazy
    def runs_on(self) -> bool:
        """Whether the logger's random choices move how the next episode starts, or move something that starts each
        episode about where the last one left it."""
        if not self.spans:
            return False
        episodes = self._tested
        pairs = np.flatnonzero(np.diff(self._records_of(episodes)) == 0)
        if len(pairs) < _LEAST_PAIRS:
            return False
        signals, records = signals_of(episodes, self.log.codebook), self._tested_records

        def moved(outcomes: Floats, rows: Ints) -> bool:
            if not (len(rows := rows[episodes.available[rows]]) and outcomes.size):
                return False
            return related(outcomes[rows + 1], dice_of(episodes, rows), signals[rows])

        # Were episodes exchangeable, the step from one's end to the next's start would be as long in reverse.
        starts, ends = signals[episodes.firsts], signals[episodes.lasts]
        closer = np.abs(starts[pairs] - ends[pairs + 1]) - np.abs(starts[pairs + 1] - ends[pairs])
        carried = closer.sum(axis=0) > -ndtri(SIGNIFICANCE) * np.linalg.norm(closer, axis=0)
        return moved(signals, episodes.lasts[pairs]) or moved(signals[:, carried], records.followed)


def _clusters_are_records(episodes: Episodes) -> bool:
    """Not where they cut across tasks, as days do, nor where they were randomised whole, as schools are."""
    if (clusters := episodes.clusters) is None:
        return False
    count, by_row = clusters.max() + 1, episodes.per_row(clusters)
    pairs = (numbered(clusters, episodes.tasks), numbered(by_row, episodes.actions))
    return bool(pairs[0].max() + 1 == count < pairs[1].max() + 1)


def _as_records(episodes: Episodes, records: Ints) -> Episodes:
    """The same rows, with each run of one record's episodes as one."""
    firsts = np.flatnonzero(np.diff(records, prepend=-1))
    offsets = np.append(episodes.firsts[firsts], episodes.rows)
    return replace(episodes, offsets=offsets, tasks=episodes.tasks[firsts], ended=np.zeros(len(firsts), bool))
