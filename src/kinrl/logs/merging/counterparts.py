"""Finding the rows of a new log that a stored log holds already. Both are in common codes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, sums_by
from kinrl.logs import hashing
from kinrl.logs.checks.evidence import LOG_EVIDENCE, binomial_evidence
from kinrl.logs.contents import Contents
from kinrl.logs.hashing import Hashes, Runs, combined, occurrences

NEW = -1
_CONTROLS = 4000
_RARELY = 0.01
_NEARLY_ALL = 0.9
_SECOND = 1 / 86_400


@dataclass(frozen=True, eq=False)
class Counterparts:
    rows: Ints
    """`[new rows]`: the stored row that each one repeats, or `NEW`."""
    superseded: Ints
    """Stored episodes of which the new log has a corrected copy."""
    numbering: int
    """The numbering that the new log's names belong to."""
    restarted: bool = False


@dataclass(frozen=True, eq=False)
class _Spans:
    starts: Ints
    lengths: Ints

    def __getitem__(self, chosen: Ints | Bools) -> "_Spans":
        return _Spans(self.starts[chosen], self.lengths[chosen])

    def owners(self) -> Ints:
        return np.repeat(np.arange(len(self.starts)), self.lengths)

    def rows(self) -> Ints:
        return np.repeat(self.starts - (self.lengths.cumsum() - self.lengths), self.lengths) + np.arange(
            self.lengths.sum()
        )


class _Side:
    def __init__(self, log: Contents) -> None:
        self.log, self.episodes = log, _Spans(log.episodes.firsts, log.episodes.lengths)
        self.situations, self.outcomes = hashing.situations(log), hashing.outcomes(log)
        self.runs, self.outcome_runs = Runs(combined(self.situations, self.outcomes)), Runs(self.outcomes)

    def keys(self, by_episode: np.ndarray) -> Hashes:
        return combined(self.log.episodes.tasks, by_episode)

    @cached_property
    def contents(self) -> Hashes:
        return self.keys(self.runs.of(self.episodes.starts, self.episodes.lengths))

    @cached_property
    def tasks(self) -> _Spans:
        episodes = self.log.episodes
        starts = np.full(len(self.log.task_names), episodes.rows)
        np.minimum.at(starts, episodes.tasks, episodes.firsts)
        return _Spans(starts, np.bincount(episodes.tasks, episodes.lengths, len(starts)).astype(int))


def counterparts(stored: Contents, more: Contents) -> Counterparts:
    """By decisions' identifiers; or else by the names of episodes; and where those fail, by the rows themselves."""
    if "id" in stored.episodes.record and "id" in more.episodes.record:
        rows, (olds, news) = (
            np.full(more.episodes.rows, NEW),
            _equal_pairs(stored.episodes.record["id"], more.episodes.record["id"]),
        )
        rows[news] = olds
        return Counterparts(rows, np.empty(0, np.int64), 0)
    old, new = _Side(stored), _Side(more)
    latest = 0 if stored.numberings is None else int(stored.numberings.max())
    found, settled = Counterparts(np.full(more.episodes.rows, NEW), np.empty(0, np.int64), latest), False
    if stored.episode_names is not None and more.episode_names is not None:
        names = old.keys(hashing.of_names(stored.episode_names)), new.keys(hashing.of_names(more.episode_names))
        found, settled = _by_name(old, new, *_equal_pairs(*names), latest)
        settled &= bool((stored.episode_names != b"").all())
    if not settled and (found.rows == NEW).any():
        rows = max(_by_sequence(old, new), _by_episode(old, new), key=lambda rows: (rows != NEW).sum())
        usable = (
            (found.rows == NEW) & ~np.isin(rows, found.rows) & ~np.isin(rows, old.episodes[found.superseded].rows())
        )
        found.rows[usable] = rows[usable]
    return found


def _by_name(old: _Side, new: _Side, olds: Ints, news: Ints, latest: int) -> tuple[Counterparts, bool]:
    """From the pairs of episodes with one name. Also whether every numbering that shares a name overlaps."""
    rows = np.full(new.log.episodes.rows, NEW)
    if not len(olds):
        return Counterparts(rows, olds, latest), True
    same, chance = _agreement(old, new, olds, news)
    numberings = np.zeros(len(olds), int) if old.log.numberings is None else old.log.numberings[olds]
    shared, agreed = (np.bincount(numberings[among], minlength=latest + 1) for among in (slice(None), same))
    needed = LOG_EVIDENCE / 2 + np.log(latest + 1)
    overlaps = np.array(
        [_beyond_chance(int(own), int(of), chance, needed) for own, of in zip(agreed, shared, strict=True)]
    )
    overlaps[latest] |= agreed[latest] == shared[latest] > 0
    olds, news, same = (each[overlaps[numberings]] for each in (olds, news, same))

    held, given = old.episodes[olds], new.episodes[news]
    common = np.minimum(held.lengths, given.lengths)
    revised = ~same & (given.lengths == held.lengths)
    revised |= ~same & (given.lengths > held.lengths) & (old.outcomes[held.starts] == new.outcomes[given.starts])
    # An export of the last few days may begin in the middle of an episode.
    cut_old, cut_new, _ = _alignments(old, new, held[~same], given[~same])
    revised[~same] &= cut_new.lengths < 2
    kept = ~revised[~same]
    rows[cut_new[kept].rows()] = cut_old[kept].rows()
    rows[_Spans(given.starts, common)[same].rows()] = _Spans(held.starts, common)[same].rows()
    restarted = bool(shared[latest]) and not overlaps.any()
    numbering = int(np.flatnonzero(overlaps)[-1]) if overlaps.any() else latest + restarted
    return Counterparts(rows, olds[revised], numbering, restarted), bool(overlaps[shared > 0].all())


def _by_sequence(old: _Side, new: _Side) -> Ints:
    """Where a task's new rows repeat a run of its stored rows, as when a file has grown or is sent again.

    A match is weighed by how surprising its rows are. One task may convince alone, or else nearly all must match.
    """
    rows = np.full(new.log.episodes.rows, NEW)
    shared = (old.tasks.lengths > 0) & (new.tasks.lengths > 0)
    held, given, anchored = _alignments(old, new, old.tasks[shared], new.tasks[shared])
    matched = held.lengths > 0
    if not matched.any():
        return rows
    totals = np.append(0, _surprise(old).cumsum())
    surprise = np.where(matched, totals[held.starts + held.lengths] - totals[held.starts], -np.inf)
    # The prior over alignments: 1 / (k (k + 1)) for the last k rows, and even for any other.
    others = (old.tasks.lengths + new.tasks.lengths)[shared]
    evidence = surprise - np.log(np.where(anchored, np.maximum(held.lengths * (held.lengths + 1.0), 1), 2 * others))
    # The usual cases need no such prior: every task's rows were sent again, or all its stored rows come first.
    whole = [
        np.where(anchored & (held.lengths == side.tasks.lengths[shared]), surprise, -np.inf) for side in (new, old)
    ]
    accepted = evidence > LOG_EVIDENCE + np.log(len(evidence))
    together = (
        np.logaddexp(np.log(1 - _NEARLY_ALL), np.log(_NEARLY_ALL) + np.array([evidence, *whole])).sum(axis=1).max()
    )
    identical = held.lengths.sum() == old.log.episodes.rows == new.log.episodes.rows
    if identical or (matched.mean() >= _NEARLY_ALL and together > LOG_EVIDENCE):
        accepted = matched
    rows[given[accepted].rows()] = held[accepted].rows()
    return rows


def _by_episode(old: _Side, new: _Side) -> Ints:
    """Where whole episodes recur in any order, though a fresh one would hardly equal a stored one."""
    rows = np.full(new.log.episodes.rows, NEW)
    olds, news = _equal_pairs(*(combined(side.contents, _ranks(side.contents)) for side in (old, new)))
    if not len(olds) or _same_subjects_afresh(old, new):
        return rows
    chances = _repeat_chances(old, new.episodes.lengths)
    telling = chances <= _RARELY
    if not (
        (len(news) == len(new.contents) and -np.log(chances).sum() > LOG_EVIDENCE)
        or (len(olds) == len(old.contents) and -np.log(_repeat_chances(new, old.episodes.lengths)).sum() > LOG_EVIDENCE)
    ):
        olds, news = olds[telling[news]], news[telling[news]]
        if binomial_evidence(len(news), int(telling.sum()), 2 * _RARELY) < LOG_EVIDENCE:
            return rows
    rows[new.episodes[news].rows()] = old.episodes[olds].rows()
    return rows


def _same_subjects_afresh(old: _Side, new: _Side) -> bool:
    """Whether first observations identify the subjects, whose other rows agree only as chance would have it."""
    subjects, returning = (side.keys(side.situations[side.episodes.starts]) for side in (old, new))
    alone = np.flatnonzero(occurrences(subjects) == 1)
    if len(alone) < len(subjects) / 2:
        return False
    olds, news = _equal_pairs(subjects[alone], returning)
    if not len(olds):
        return True
    same, chance = _agreement(old, new, alone[olds], news)
    return not _beyond_chance(int(same.sum()), len(same), chance, LOG_EVIDENCE)


def _agreement(old: _Side, new: _Side, olds: Ints, news: Ints) -> tuple[Bools, float]:
    """Which pairs of episodes are the same as far as both go, and how often unrelated ones share their outcomes."""

    def equal(one: Runs, other: Runs, held: _Spans, given: _Spans) -> Bools:
        common = np.minimum(held.lengths, given.lengths)
        return one.of(held.starts, common) == other.of(given.starts, common)

    same = equal(old.runs, new.runs, old.episodes[olds], new.episodes[news])
    if old.log.dates is not None and new.log.dates is not None:
        same &= np.abs(old.log.dates[olds] - new.log.dates[news]) < _SECOND
    rng = np.random.default_rng(0)
    pairs, strangers = rng.integers(len(news), size=_CONTROLS), rng.integers(len(old.log.episodes), size=_CONTROLS)
    alike = equal(old.outcome_runs, new.outcome_runs, old.episodes[strangers], new.episodes[news[pairs]])
    unrelated = strangers != olds[pairs]
    return same, float((alike[unrelated].sum() + 1) / (unrelated.sum() + 2))


def _beyond_chance(agreed: int, shared: int, chance: float, evidence: float) -> bool:
    """Cohen's kappa is over a half, and not by luck."""
    return agreed > shared * (1 + chance) / 2 and binomial_evidence(agreed, shared, chance) > evidence


def _alignments(old: _Side, new: _Side, held: _Spans, given: _Spans) -> tuple[_Spans, _Spans, Bools]:
    """For each pair of spans, the longest run that begins one of them and goes on until either ends.

    Returns that run in each, of length 0 if there is none, and whether it joins the stored end to the new start.
    """

    def longest(runs: Runs, spans: _Spans, other_runs: Runs, others: _Spans) -> _Spans:
        starts, owners = spans.rows(), spans.owners()
        lengths = np.minimum((spans.starts + spans.lengths)[owners] - starts, others.lengths[owners])
        hits = np.flatnonzero(runs.of(starts, lengths) == other_runs.of(others.starts[owners], lengths))
        hits = hits[np.argsort(lengths[hits], kind="stable")]
        best = _Spans(spans.starts.copy(), np.zeros_like(spans.lengths))
        best.starts[owners[hits]], best.lengths[owners[hits]] = starts[hits], lengths[hits]  # The last one stays.
        return best

    later, earlier = longest(old.runs, held, new.runs, given), longest(new.runs, given, old.runs, held)
    onward, lengths = later.lengths >= earlier.lengths, np.maximum(later.lengths, earlier.lengths)
    return (
        _Spans(np.where(onward, later.starts, held.starts), lengths),
        _Spans(np.where(onward, given.starts, earlier.starts), lengths),
        onward & (later.starts + lengths == held.starts + held.lengths),
    )


def _surprise(old: _Side) -> Floats:
    """`[rows]`: minus the log chance of each action and reward, at the lowest rate of any recurring run through it."""
    rows = len(old.outcomes)
    surprise, width = np.log(rows / occurrences(old.outcomes)), 2
    while width <= rows and ((counts := occurrences(old.outcome_runs.windows(width))) > 1).any():
        rates = np.where(counts > 1, np.log(len(counts) / counts) / width, np.inf)
        for covered in (slice(0, len(rates)), slice(width - 1, rows)):
            surprise[covered] = np.minimum(surprise[covered], rates)
        width *= 2
    return surprise


def _repeat_chances(side: _Side, lengths: Ints) -> Floats:
    """How likely a fresh episode of each length is to equal one of these, by Good and Turing's estimate."""
    size = max(lengths.max(), side.episodes.lengths.max()) + 1
    repeated = sums_by(side.episodes.lengths, occurrences(side.contents) > 1, size)
    # Longer episodes repeat no more often than shorter ones.
    return np.minimum.accumulate((repeated + 1) / (np.bincount(side.episodes.lengths, minlength=size) + 1))[lengths]


def _equal_pairs(olds: Hashes, news: Hashes) -> tuple[Ints, Ints]:
    order = np.argsort(olds, kind="stable")
    firsts, stops = (olds[order].searchsorted(news, side=side) for side in ("left", "right"))
    matches = _Spans(firsts, stops - firsts)
    return order[matches.rows()], matches.owners()


def _ranks(hashes: Hashes) -> Ints:
    """How many equal ones come before each."""
    order, ranks = np.argsort(hashes, kind="stable"), np.empty(len(hashes), np.int64)
    ranks[order] = np.arange(len(hashes)) - hashes[order].searchsorted(hashes[order])
    return ranks
