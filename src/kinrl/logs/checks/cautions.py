"""Warnings that a log's own rows give cause for. They are made afresh when logs are merged."""

import shlex
from collections.abc import Iterator
from itertools import compress

import numpy as np

from kinrl.arrays import Bools, Ints
from kinrl.logs.checks.evidence import LOG_EVIDENCE
from kinrl.logs.contents import Contents
from kinrl.logs.episodes import Episodes
from kinrl.logs.labels import counted, listing, number_of, quoted
from kinrl.logs.limits import MAX_STAGES

_RARE_ACTION = 10
_FEW_ACTIONS = 10
_TINY_PROPENSITY = 0.01
_SAMPLE_ROWS = 200_000
_MOST_CELLS = 2_000_000


def log_warnings(log: Contents) -> Iterator[str]:
    yield from _numbers_as_labels(log)
    yield from _thin_evidence(log)
    if not log.codebook.is_factored:  # Many levels and combinations are untried somewhere. Overlap weighs that.
        yield from _missing_actions(log)
    yield from _labels(log)


def action_counts(episodes: Episodes) -> Ints:
    return np.bincount(episodes.actions, minlength=episodes.action_count)


def _numbers_as_labels(log: Contents) -> Iterator[str]:
    labels = log.codebook.actions
    if len(labels) > _FEW_ACTIONS and log.codebook.action_edges is None and None not in map(number_of, labels):
        yield (
            f"The {len(labels)} actions are numbers, but each counts as an unrelated label. If they are amounts, such "
            f"as doses or prices, pass --numeric {shlex.quote(log.roles.action or 'action')}."
        )


def _thin_evidence(log: Contents) -> Iterator[str]:
    episodes, labels = log.episodes, log.codebook.actions
    counts = action_counts(episodes)
    if np.count_nonzero(counts) == 1:
        yield "Only one action was ever taken, so there is nothing to compare it with."
    elif not log.codebook.is_factored and (rare := [*compress(labels, counts < _RARE_ACTION)]):
        yield f"Little can be learnt about actions taken fewer than {_RARE_ACTION} times: {listing(rare)}."
    if np.fmin.reduce(episodes.rewards) == np.fmax.reduce(episodes.rewards):
        yield "The reward is the same on every row, so only the length of an episode can differ."
    if episodes.propensities is not None and episodes.propensities.min() == 1 and len(labels) > 1:
        yield "Every propensity is 1: the logger never explored, so weights cannot value another policy."
    least = _TINY_PROPENSITY * (2 / len(labels) if log.codebook.is_factored else 1)
    if episodes.propensities is not None and (tiny := int((episodes.propensities < least).sum())):
        yield f"Propensities are under {least:.2g} in {counted(tiny, 'row')}: expect noise."


def _labels(log: Contents) -> Iterator[str]:
    columns = log.codebook.table_columns.values()
    for labels in (log.task_names, log.codebook.actions, *(column.labels for column in columns)):
        by_case: dict[str, str] = {}
        for label in filter(None, labels):
            if (first := by_case.setdefault(label.casefold(), label)) != label:
                yield f"{quoted(first)} and {quoted(label)} differ only in letter case, and count as two."
                break
    if constant := [column.name for column in columns if len(column.labels) == 1]:
        subject = "observation {} never changes" if len(constant) == 1 else "observations {} never change"
        yield f"The {subject.format(listing(constant))}."
    for column in columns:
        if len(column.labels) > max(20, log.episodes.rows / 5):
            yield (
                f"The observation {quoted(column.name)} has too many labels to learn from each. Group them, or "
                "leave it out if it is an identifier."
            )


def _missing_actions(log: Contents) -> Iterator[str]:
    """An action that is common elsewhere and never occurs in some situation may have been closed there."""
    episodes = log.episodes
    rows = np.arange(episodes.rows)
    if episodes.rows > _SAMPLE_ROWS:
        rows = np.unique(np.random.default_rng(0).integers(episodes.rows, size=_SAMPLE_ROWS))
    rows = rows[episodes.available[rows]]
    if not len(rows):
        return
    owners = episodes.offsets.searchsorted(rows, side="right") - 1
    actions, allowed = episodes.actions[rows], None if episodes.allowed is None else episodes.allowed[rows]

    def gap(situations: Ints) -> tuple[int, str] | None:
        found = _never_taken(situations, actions, allowed, episodes.action_count)
        return found and (found[0], quoted(log.codebook.actions[found[1]]))

    def places() -> Iterator[str]:
        observations = episodes.observations[rows]
        for name, place in log.codebook.places.items():
            if found := gap(observations[:, place]):
                label = log.codebook.columns[place].words(found[0], named=False)
                yield f"{found[1]} was never taken where {quoted(name)} is {quoted(label)}"
        if episodes.longest <= MAX_STAGES and (found := gap(rows - episodes.offsets[owners])):
            yield f"{found[1]} was never taken as decision {found[0] + 1} of an episode"
        if found := gap(episodes.tasks[owners]):
            yield f"{found[1]} was never taken in task {quoted(log.task_names[found[0]])}"

    if place := next(places(), None):
        where = "The action" if episodes.rows <= _SAMPLE_ROWS else f"In a sample of {len(rows):,} rows, the action"
        yield (
            f"{where} {place}. If it was not open there, list each row's open actions in a column and name that "
            "with --allowed. If it was, the log cannot show what it would have done there."
        )


def _never_taken(situations: Ints, actions: Ints, allowed: Bools | None, count: int) -> tuple[int, int] | None:
    """The situation and action whose absence chance explains least, given the action's share elsewhere."""
    size = int(situations.max()) + 1
    if size * count > _MOST_CELLS:
        return None
    taken = np.bincount(situations.astype(np.int64) * count + actions, minlength=size * count).reshape(size, count)
    occasions = np.broadcast_to(taken.sum(axis=1, keepdims=True), taken.shape)
    if not (absent := (taken == 0) & (occasions > 0)).any():
        return None
    if allowed is not None:
        occasions = np.column_stack([np.bincount(situations, column, size) for column in allowed.T])
    share = taken.sum(axis=0) / np.maximum(occasions.sum(axis=0), 1)
    # With the situation's own rows in the share, this bounds the hypergeometric tail from the safe side.
    surprise = np.where(absent, occasions * -np.log1p(-np.minimum(share, 0.999)), 0)
    if surprise.max() < LOG_EVIDENCE + np.log(taken.size):
        return None
    situation, action = np.unravel_index(surprise.argmax(), surprise.shape)
    return int(situation), int(action)
