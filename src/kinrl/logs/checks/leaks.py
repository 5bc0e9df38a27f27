"""Columns that give away their own row's action or reward, and so cannot have been known before it.

A column that merely predicts the action or the reward is honest: a deterministic logger follows its
observations, and a grid world pays by the square. The evidence used here is what no honest column can do.
"""

from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, numbered
from kinrl.logs.canonical_order import canonical_order
from kinrl.logs.checks.evidence import LOG_EVIDENCE, dependence
from kinrl.logs.episodes import Episodes
from kinrl.logs.limits import MAX_WHOLE_NUMBERS

SAMPLE_ROWS = 50_000
_CERTAIN = 0.99
_SIGMAS = 5.0
_ENOUGH_ROWS, _NEIGHBOURS = 100, 8


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows from all over the log, in an order that owes nothing to the file's unless rows follow one another."""

    rows: Ints
    actions: Ints
    rewards: Floats
    propensities: Floats | None
    available: Bools
    continues: Bools
    """`[rows - 1]`: the next row is in the same episode."""

    @classmethod
    def of(cls, episodes: Episodes) -> "Sample":
        pieces, rng = episodes.chopped(SAMPLE_ROWS // 100), np.random.default_rng(0)
        order = rng.permutation(canonical_order(pieces) if pieces.rows == len(pieces) else len(pieces))
        order = order[: np.searchsorted(pieces.lengths[order].cumsum(), SAMPLE_ROWS) + 1]
        rows = pieces.rows_of(order)
        continues = np.ones(len(rows), bool)
        continues[pieces.lengths[order].cumsum() - 1] = False
        known = ~np.isnan(episodes.rewards[rows])
        rows, continues = rows[known], (continues & np.roll(known, -1))[known]
        propensities = None if episodes.propensities is None else episodes.propensities[rows]
        return cls(
            rows, episodes.actions[rows], episodes.rewards[rows], propensities, episodes.available[rows], continues[:-1]
        )


def leak_in(keys: np.ndarray, numbers: Floats | None, sample: Sample) -> str | None:
    """Why a column cannot have been seen before the action, or None.

    Rows with equal `keys` have the same value; `numbers` are those values, if they are numbers.
    """
    groups = np.unique(keys, return_inverse=True)[1]
    if _foretells_action(groups, numbers, sample):
        return (
            "it gives away the same row's action, which the logged probabilities say was left to chance. "
            "Either it was recorded after the action, or the probabilities are wrong"
        )
    follows = (numbers is not None and _follows_reward(numbers, sample.rewards)) or _rounds_reward(groups, sample)
    fixed = np.ones(len(groups), bool) if follows else _rows_with_fixed_reward(groups, sample.rewards)
    if fixed.any() and _action_moves_reward(fixed, sample):
        return "it gives away the same row's reward, which depends on the action, so it was recorded after it"
    if follows and not _is_state(sample) and _correct_guesses(groups, numbers, sample) is None:
        return "it gives away the same row's reward, of which it is a copy, a rescaling or a rounding"
    return None


def determines_action(keys: np.ndarray, numbers: Floats | None, sample: Sample) -> bool:
    """Whether the column tells the action: by a leak, or because the logger never explored."""
    return _correct_guesses(np.unique(keys, return_inverse=True)[1], numbers, sample) is not None


def _foretells_action(groups: Ints, numbers: Floats | None, sample: Sample) -> bool:
    """Bet on each action at the odds that its propensity gives. No honest column makes that pay."""
    if sample.propensities is None:
        return False
    if _some_value_fixes_action(groups, sample.actions, sample.propensities):
        return True
    if (guessed := _correct_guesses(groups, numbers, sample)) is None:
        return False
    rows, right = guessed
    return bool(np.log(0.05 + 0.95 * right / sample.propensities[rows]).sum() > LOG_EVIDENCE)


def _some_value_fixes_action(groups: Ints, actions: Ints, propensities: Floats) -> bool:
    """As "opened" does, which only ever follows a message."""
    chancy = propensities < 1
    groups, actions = groups[chancy], actions[chancy]
    if not len(actions) or (actions == actions[0]).all():
        return False
    some_action = np.zeros(groups.max() + 1, actions.dtype)
    some_action[groups] = actions
    mixed = np.bincount(groups, actions != some_action[groups]) > 0
    surprise = np.bincount(groups, -np.log(propensities[chancy]))
    return bool((surprise[~mixed] > LOG_EVIDENCE + np.log(len(mixed) * (int(actions.max()) + 1))).any())


def _correct_guesses(groups: Ints, numbers: Floats | None, sample: Sample) -> tuple[Ints, Bools] | None:
    """Guess each free action from a row with the same or the next value, if that nearly always works."""
    free = np.flatnonzero(sample.available)
    ranked = free[np.argsort(groups[free].astype(np.min_scalar_type(len(groups))), kind="stable")]  # A radix sort.
    comparable = np.diff(groups[ranked]) == 0
    if numbers is not None and comparable.sum() < len(ranked) / 2:
        comparable[:] = True
    rows, guesses = ranked[1:][comparable], sample.actions[ranked[:-1][comparable]]
    right = sample.actions[rows] == guesses
    if len(rows) < max(10, len(free) / 4) or right.mean() < _CERTAIN:
        return None
    # Guessing the commonest action every time must not do nearly as well.
    usual = np.bincount(sample.actions[rows]).max() / len(rows)
    return (rows, right) if 1 - right.mean() < (1 - usual) / 10 else None


def _follows_reward(numbers: Floats, rewards: Floats) -> bool:
    """Whether the column is a copy of the reward, or rises or falls with it through many values."""
    known = np.isfinite(numbers)
    numbers, rewards = numbers[known], rewards[known]
    copy = np.allclose(numbers, rewards, rtol=1e-6, atol=0)
    concordance = np.sign(np.diff(numbers)) * np.sign(np.diff(rewards))
    if known.mean() < 0.5 or (not copy and (concordance > 0).any() and (concordance < 0).any()):
        return False
    if (levels := len(np.unique(rewards))) < 2:
        return False
    if copy:
        return len(rewards) >= _ENOUGH_ROWS or levels > MAX_WHOLE_NUMBERS
    if min(levels, len(np.unique(numbers))) <= MAX_WHOLE_NUMBERS:
        return False
    return any((np.diff(way[np.lexsort((way, numbers))]) >= 0).all() for way in (rewards, -rewards))


def _rounds_reward(groups: Ints, sample: Sample) -> bool:
    """Whether the column's values cut a finer reward into ranges that meet, and never overlap.

    An honest column that sets the reward's level leaves gaps between the ranges, or the action fixes the rest.
    """
    order = np.argsort(sample.rewards, kind="stable")
    rewards, groups, actions = sample.rewards[order], groups[order], sample.actions[order]
    cuts, levels = np.flatnonzero(np.diff(groups)), np.unique(rewards)
    if len(rewards) < _ENOUGH_ROWS or not 0 < len(cuts) == len(np.unique(groups)) - 1:
        return False
    if (rewards[cuts] == rewards[cuts + 1]).any() or len(levels) <= numbered(groups, actions).max() + 1:
        return False
    places = levels.searchsorted(rewards[cuts])
    low, high = (places - _NEIGHBOURS).clip(min=0), (places + 1 + _NEIGHBOURS).clip(max=len(levels) - 1)
    gaps = levels[places + 1] - levels[places]
    spacings = (levels[high] - levels[low] - gaps) / np.maximum(high - low - 1, 1)
    return bool(np.median(gaps - _NEIGHBOURS * spacings) < 0) or _action_moves_reward(
        np.ones(len(groups), bool), sample
    )


def _rows_with_fixed_reward(groups: Ints, rewards: Floats) -> Bools:
    """The rows whose value recurs, if each value always has the same reward."""
    last = np.empty(groups.max() + 1)
    last[groups] = rewards
    return (np.bincount(groups)[groups] > 1) & (last[groups] == rewards).all()


def _action_moves_reward(rows: Bools, sample: Sample) -> bool:
    """Weighted by 1 / propensity, an action has at most its share of any rows chosen before it was drawn."""
    rows = rows & sample.available
    if sample.propensities is None or not rows.any():
        return False
    actions, rewards, weights = sample.actions[rows], sample.rewards[rows], 1 / sample.propensities[rows]
    # Propensities that are wrong overall are no evidence about one column.
    scale = np.maximum(np.bincount(actions, weights) / len(actions), 1)
    for side in (rewards > rewards.mean(), rewards < rewards.mean()):
        if count := side.sum():
            total = np.bincount(actions[side], weights[side], len(scale))
            variance = np.bincount(actions[side], weights[side] * (weights[side] - 1), len(scale))
            if (total > scale * count * 1.05 + _SIGMAS * np.sqrt(variance)).any():
                return True
    return False


def _is_state(sample: Sample) -> bool:
    """Whether the reward behaves as a state does: it changes slowly, or the previous action steers it."""
    pairs = np.flatnonzero(sample.continues & sample.available[:-1])
    if len(pairs) < 2:
        return False
    levels = np.unique(sample.rewards, return_inverse=True)[1]
    before, after = levels[pairs], levels[pairs + 1]
    if np.square(after - before).mean() < 0.2 * 2 * levels.var():
        return True
    strata = before * min(8, int(levels.max()) + 1) // (levels.max() + 1)
    counts = np.zeros((8, sample.actions.max() + 1, 3))
    np.add.at(counts, (strata, sample.actions[pairs], np.sign(after - before) + 1), 1)
    return dependence(counts) > 4
