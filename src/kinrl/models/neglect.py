"""Which moves put off one of the logger's corrections, and where a policy does so oftener than any logged episode did.

A logger that corrects a drift never lets it go far. A model therefore has no state for where it leads, and lets a
cold room or a long queue recover unaided.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from kinrl.arrays import Bools, Floats, Ints, sums_by
from kinrl.logs.episodes import Episodes
from kinrl.models import behaviour
from kinrl.policies.alphabet import Alphabet

_NONE, _LEVEL = -1, 0.1


@dataclass(frozen=True, eq=False)
class Neglect:
    alphabet: Alphabet
    withheld: Ints
    """`[symbols, moves]`, as are the next two: the logger's favourite, where this move puts it off."""
    risks: Floats
    """By Laplace's rule, the chance that putting it off hides, behind the same observation, an outcome never logged."""
    dead_ends: Bools
    """Putting it off never led away from the observation, though the favourite does. What such a label stands for may
    go on getting worse, as behind a warning light."""
    most: dict[int, int]
    """How often a logged episode put off each correction before it made it."""

    @classmethod
    def of(cls, episodes: Episodes) -> "Neglect":
        """A disliked move puts off a correction if it clearly earns more at once, and may end the need for it under
        half as often; or if it leaves a rare observation under half as often."""
        cells = _Cells(episodes)
        counts, liked = cells.counts, cells.liked
        mended = cells.changes(cells.favourites[cells.symbols, 0])
        mends, leaves = cells.sums(mended), cells.sums(cells.changes(cells.symbols)) / counts.clip(min=1)
        least = np.nan_to_num(betaincinv(mends, counts - mends + 1, _LEVEL))  # Clopper and Pearson's lower limit.
        # A reward may be for where the move led, so rows that mended count only where there are no others.
        saves = cells.earn_more(~mended | (mends == counts).flat[cells.of_rows])
        skimps = saves & (least <= (mends / counts.clip(min=1))[liked] / 2)
        rare = counts.sum(axis=1, keepdims=True) < episodes.rows / len(counts) / 2
        put_off = cells.disliked & (skimps | (rare & (leaves < leaves[liked] / 2)))

        withheld = np.where(put_off, cells.favourites, _NONE)
        dead_ends = put_off & (counts > 0) & (leaves == 0) & (leaves[liked] > 0)
        owed, first = withheld.flat[cells.of_rows], episodes.steps == 0
        most = {
            each: max(_owed(owed == each, (episodes.moves == each) | first).max(), behaviour.STRETCH)
            for each in np.unique(withheld[put_off]).tolist()
        }
        return cls(cells.alphabet, withheld, put_off * (1 - leaves) / (counts + 2), dead_ends, most)

    def prolonged(self, seen: Ints, moves: Ints) -> Bools:
        """`[steps, runs]`, as is `moves`: by now some correction has been put off more than the `most`."""
        owed, overdue = self.withheld.flat[self.cells_of(seen, moves)], np.zeros(moves.shape, bool)
        for correction, most in self.most.items():
            overdue |= _owed(owed == correction, moves == correction) > most
        return np.maximum.accumulate(overdue)

    def cells_of(self, seen: Ints, moves: Ints) -> Ints:
        """Flat places in `withheld`. `seen` is shaped as `moves` is, and then has the columns."""
        return self.alphabet.symbols(seen.reshape(moves.size, -1)).reshape(moves.shape) * self.withheld.shape[1] + moves


class _Cells:
    """Tables are `[symbols, moves]`. Indexed by `liked`, one gives each symbol's entry for the logger's favourite."""

    def __init__(self, episodes: Episodes) -> None:
        self.episodes, self.alphabet, self.width = episodes, Alphabet.seen_in(episodes), episodes.action_count + 1
        self.symbols = self.alphabet.symbols(episodes.observations)
        self.of_rows = self.symbols * self.width + episodes.moves
        informed = episodes.propensities is not None and not behaviour.is_blind(episodes)
        self.counts, likings = self.sums(np.ones(episodes.rows)), self.sums(behaviour.favoured(episodes) & informed)
        self.favourites = likings.argmax(axis=1, keepdims=True)
        self.liked = np.arange(len(likings))[:, None], self.favourites
        self.disliked = likings < likings.mean(axis=1, keepdims=True) / 2
        self.disliked[:, -1] = False  # A forced move is nobody's choice.

    def sums(self, values: np.ndarray) -> Floats:
        return sums_by(self.of_rows, values, len(self.alphabet) * self.width).reshape(-1, self.width)

    def changes(self, values: Ints) -> Bools:
        """`[rows]`: the episode went on to another value, or ended."""
        found, going = self.episodes.endings.copy(), self.episodes.followed
        found[going] = values[going] != values[going + 1]
        return found

    def earn_more(self, counted: Bools) -> Bools:
        """Than the favourite, by two standard errors, over the rows that are counted."""
        rewards, sizes = self.episodes.rewards / (np.ptp(self.episodes.rewards) or 1), self.sums(counted) + 1e-12
        means = self.sums(rewards * counted) / sizes
        errors = (rewards - means.flat[self.of_rows])[counted].std() * np.sqrt(1 / sizes + 1 / sizes[self.liked])
        return (self.counts > 0) & (means - means[self.liked] > 2 * errors + 1e-9)


def _owed(put_off: Bools, settled: Bools) -> Ints:
    """Along the first axis: how many were put off since the last step that was `settled`."""
    totals = put_off.cumsum(axis=0)
    return totals - np.maximum.accumulate((totals - put_off) * settled)
