"""A model that takes the observation for the whole state, for logs with more observations than a model has states."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kinrl.arrays import Bools, Floats, Ints, draw, means_by, one_hot, sums_by
from kinrl.logs.episodes import Episodes
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.protocol import Policy

_CLEARLY = 3.3


class TableRuns(NamedTuple):
    returns: Floats
    cells: Ints
    """`[steps, runs]`, with -1 once a run has ended."""


@dataclass(frozen=True, eq=False)
class Tabular:
    """Sums over the logged rows of each cell, which is an observation symbol and a move."""

    alphabet: Alphabet
    counts: Floats
    """`[symbols, moves]`, as is `rewards`."""
    rewards: Floats
    arrivals: csr_array
    """`[cells, symbols]`. A record that merely stops is taken to go on as the cell's other rows did."""
    ends: bool
    lost: Bools
    """`[symbols, moves]`: every row of the cell was cut short, so the log does not show where it leads."""

    @classmethod
    def of(cls, episodes: Episodes, alphabet: Alphabet) -> "Tabular":
        shape = len(alphabet), episodes.action_count + 1
        symbols, weights = alphabet.symbols(episodes.observations), episodes.row_weights
        cells, followed = np.ravel_multi_index((symbols, episodes.moves), shape), episodes.followed
        counts = sums_by(cells, weights, shape[0] * shape[1])
        cut = episodes.lasts[~episodes.ended]
        known = counts - sums_by(cells[cut], weights[cut], len(counts))
        stretched = weights[followed] * counts[cells[followed]] / known[cells[followed]]
        arrivals = csr_array((stretched, (cells[followed], symbols[followed + 1])), (len(counts), shape[0]))
        # A lost cell stays put rather than seeming to end.
        lost = np.flatnonzero(unknown := (known < 1e-9) & (counts > 0))
        arrivals += csr_array((counts[lost], (lost, lost // shape[1])), arrivals.shape)
        rewards = sums_by(cells, weights * episodes.rewards, len(counts))
        ends = bool(episodes.ended.any())
        return cls(alphabet, counts.reshape(shape), rewards.reshape(shape), arrivals, ends, unknown.reshape(shape))

    @cached_property
    def forced(self) -> Floats:
        """`[symbols]`: how often only the default action was allowed."""
        return self.counts[:, -1] / np.maximum(self.counts.sum(axis=1), 1e-9)

    def backed_up(self, values: Floats, discount: float, caution: float) -> Floats:
        """`[symbols, moves]`: Q from the next step's values.

        Each cell leans on its observation's mean, as if that had been seen `caution` more times. A lost one is taken
        to lead to the worst.
        """
        ahead = np.where(self.lost, self.counts * values.min(), (self.arrivals @ values).reshape(self.counts.shape))
        totals = self.rewards + discount * ahead
        free, free_totals = self.counts[:, :-1], totals[:, :-1]
        overall = free_totals.sum() / max(free.sum(), 1e-9)
        means = ((free_totals.sum(axis=1) + 0.01 * overall) / (free.sum(axis=1) + 0.01))[:, None]
        return (totals + caution * means) / (self.counts + caution)

    def value(self, chances: Floats, firsts: Ints, discounts: Floats) -> float:
        """The worth of acting by `[symbols, actions]` from these first observations, over `len(discounts)` steps."""
        values: Floats = np.zeros(len(self.alphabet))
        for ratio in np.append(0, (discounts[1:] / np.maximum(discounts[:-1], 1e-300))[::-1]):
            values = self.mixed(self.backed_up(values, ratio, 0.5), chances)
        return float(values[self.alphabet.symbols(firsts)].mean())

    def visits(self, actions: Ints, firsts: Ints, steps: int) -> Floats:
        """`[symbols]`: how often an episode of so many steps meets each, if it takes this action at each."""
        chosen = one_hot(actions, self.counts.shape[1] - 1) * (1 - self.forced[:, None])
        rates = np.column_stack([chosen, self.forced]) / self.counts.clip(min=1e-9)
        here = np.bincount(self.alphabet.symbols(firsts), minlength=len(actions)) / len(firsts)
        total = np.zeros(len(actions))
        for _ in range(steps):
            here, total = (here[:, None] * rates).ravel() @ self.arrivals, total + here
        return total

    def depletion(self, episodes: Episodes) -> Floats | None:
        """`[2, cells]`: how much less than its mean a cell pays on an episode's first visit, and on later ones. None
        unless it clearly pays less on those, as where something is used up."""
        cells = self.alphabet.symbols(episodes.observations) * self.counts.shape[1] + episodes.moves
        again = episodes.times_before(cells) > 0
        shortfalls, later = (means_by(cells, each)[cells] - each for each in (episodes.rewards, again * 1.0))
        if -shortfalls @ later <= _CLEARLY * np.linalg.norm(shortfalls * later) + 1e-6:
            return None
        halves = again * self.counts.size + cells
        totals, counts = (sums_by(halves, each, 2 * self.counts.size) for each in (shortfalls, np.ones(len(cells))))
        return (totals / counts.clip(min=1)).reshape(2, -1)

    @cached_property
    def windfalls(self) -> Floats:
        """`[cells]`: what one that was logged once paid beyond all that were logged again. That may have been luck."""
        means, repeated = (self.rewards / self.counts.clip(min=1e-9)).ravel(), self.counts.ravel() > 1
        return (means - means[repeated].max(initial=means.min())).clip(min=0) * (self.counts.ravel() > 0)

    def runs(self, policy: Policy, firsts: Ints, discounts: Floats, rng: np.random.Generator) -> "TableRuns":
        """Of the policy itself, with its memory, so that it is held in any loop that the rows show.

        A move never logged at an observation is barred there in as many runs as it is at other observations, and leaves
        all as it was. In the rest it leads where some other move did, and earns what such a move usually adds.
        """
        counts, moves, runs = self.counts, self.counts.shape[1], len(firsts)
        by_symbol, by_move = (self.rewards.sum(axis) / np.maximum(counts.sum(axis), 1e-9) for axis in (1, 0))
        guesses = by_symbol[:, None] + (by_move - self.rewards.sum() / counts.sum()) * counts.any(axis=0)
        means = np.divide(self.rewards, counts, out=guesses, where=counts > 0)
        totals, bounds = np.append(0, self.arrivals.data.cumsum()), self.arrivals.indptr
        symbols, memory = self.alphabet.symbols(firsts), policy.begin(firsts)
        earned, alive = np.zeros(runs), np.ones(runs, bool)
        visited, luck = [], rng.random(runs)
        barred_shares, barred_rewards = self._barriers
        for discount in discounts:
            chosen = draw(policy.probabilities(memory), rng)
            taken = np.where(rng.random(runs) < self.forced[symbols], moves - 1, chosen)
            tried = counts[symbols, taken] > 0
            barred = ~tried & (luck < barred_shares[taken])
            earned += discount * alive * np.where(barred, barred_rewards[taken], means[symbols, taken])
            visited.append(np.where(alive, symbols * moves + taken, -1))
            cells = symbols * moves + np.where(tried, taken, draw(counts[symbols] + 1e-12, rng))
            places = totals.searchsorted(totals[bounds[cells]] + rng.random(runs) * counts.flat[cells], "right") - 1
            alive &= barred | (places < bounds[cells + 1])
            if not alive.any():
                break
            symbols = np.where(barred, symbols, self.arrivals.indices.take(places, mode="clip"))
            memory = policy.advance(memory, taken, self.alphabet.codes[symbols])
        return TableRuns(earned, np.array(visited))

    @cached_property
    def _barriers(self) -> tuple[Floats, Floats]:
        """`[moves]` each: the share of observations at which the move never led on, and what it earned at those.

        Each that has it twice or more counts once, since most rows are where the logger knew that the move would work.
        """
        cells, repeated = np.arange(self.counts.size), self.counts > 1
        stays = self.arrivals[cells, cells // self.counts.shape[1]].reshape(self.counts.shape)
        barred = repeated & np.isclose(stays, self.counts)
        rewards = np.divide(self.rewards, self.counts, out=0 * self.rewards, where=barred).sum(axis=0)
        return barred.sum(axis=0) / repeated.sum(axis=0).clip(min=1), rewards / barred.sum(axis=0).clip(min=1)

    def mixed(self, by_move: Floats, chances: Floats) -> Floats:
        return (1 - self.forced) * (by_move[:, :-1] * chances).sum(axis=1) + self.forced * by_move[:, -1]

    def mean_chances(self, episodes: Episodes, probabilities: Floats) -> Floats:
        """`[symbols, actions]`: a policy's mean probabilities at each observation."""
        symbols = self.alphabet.symbols(episodes.observations)
        sums = 1e-6 * np.tile(probabilities.mean(axis=0, dtype=float), (len(self.alphabet), 1))
        np.add.at(sums, symbols, probabilities)
        return sums / sums.sum(axis=1, keepdims=True)


def table_log_likelihood(
    known: Episodes, outcomes: Ints, unseen: Episodes, unseen_outcomes: Ints, alphabet: Alphabet
) -> float:
    """How well counts by observation and move predict unseen rows, to set beside a hidden-state model's likelihood.

    Outcomes are `[rows, 2]`: the codes of the logger's choice and of the reward and ending.
    """
    sides = []
    for episodes, codes in ((known, outcomes), (unseen, unseen_outcomes)):
        symbols = alphabet.symbols(episodes.observations)
        before, move = episodes.lagged(symbols, len(alphabet)), episodes.lagged(episodes.moves, 0)
        sides.append([(symbols, [before, move]), (codes[:, 0], [symbols]), (codes[:, 1], [episodes.moves, symbols])])
    predicted = sum(float(np.log(_smoothed(*old, *new)).sum()) for old, new in zip(*sides, strict=True))
    # A combination that is not listed counts as its nearest, once it has been spelt out a column at a time.
    strange = np.unique(unseen.observations[alphabet.listed(unseen.observations) == 0], axis=0)
    columns = zip(known.observations.T, strange.T, strict=True)
    return predicted + sum(float(np.log(_smoothed(old, [], new, [])).sum()) for old, new in columns)


def _smoothed(outcomes: Ints, contexts: list[Ints], new_outcomes: Ints, new_contexts: list[Ints]) -> Floats:
    """Witten and Bell's interpolation: each longer context leans on the shorter by how varied its outcomes were."""
    both = np.concatenate([outcomes, new_outcomes]).astype(np.int64)
    old, size = len(outcomes), both.max() + 1
    chances, context = np.full(len(new_outcomes), 1 / size), np.zeros(len(both), np.int64)
    for more in (context, *map(np.concatenate, zip(contexts, new_contexts, strict=True))):
        context = np.unique(context * (int(more.max()) + 1) + more, return_inverse=True)[1]
        keys, cells = np.unique(context * size + both, return_inverse=True)
        counts = np.bincount(cells[:old], minlength=len(keys))
        totals, kinds = (np.bincount(keys // size, weights)[context[old:]] for weights in (counts, counts > 0))
        chances = (counts[cells[old:]] + np.maximum(kinds, 1) * chances) / (totals + np.maximum(kinds, 1))
    return chances
