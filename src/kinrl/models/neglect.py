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
        alphabet, width = Alphabet.seen_in(episodes), episodes.action_count + 1
        symbols, moves, going = alphabet.symbols(episodes.observations), episodes.moves, episodes.followed
        cells = symbols * width + moves

        def sums(values: np.ndarray) -> Floats:
            return sums_by(cells, values, len(alphabet) * width).reshape(-1, width)

        def changes(values: Ints) -> Bools:
            """`[rows]`: the episode went on to another value, or ended."""
            found = episodes.endings.copy()
            found[going] = values[going] != values[going + 1]
            return found

        informed = episodes.propensities is not None and not behaviour.is_blind(episodes)
        counts, likings = sums(np.ones(episodes.rows)), sums(behaviour.favoured(episodes) & informed)
        favourites, disliked = likings.argmax(axis=1, keepdims=True), likings < likings.mean(axis=1, keepdims=True) / 2
        disliked[:, -1] = False  # A forced move is nobody's choice.
        liked, mended = (np.arange(len(alphabet))[:, None], favourites), changes(favourites[symbols, 0])
        mends, leaves = sums(mended), sums(changes(symbols)) / counts.clip(min=1)
        least = np.nan_to_num(betaincinv(mends, counts - mends + 1, _LEVEL))  # Clopper and Pearson's lower limit.

        # Rewards are of rows that mended nothing, where there are any, since one may be for where the move led.
        counted, rewards = ~mended | (mends == counts).flat[cells], episodes.rewards / (np.ptp(episodes.rewards) or 1)
        sizes = sums(counted) + 1e-12
        means = sums(rewards * counted) / sizes
        errors = (rewards - means.flat[cells])[counted].std() * np.sqrt(1 / sizes + 1 / sizes[liked])
        saves = (counts > 0) & (means - means[liked] > 2 * errors + 1e-9)
        rare = counts.sum(axis=1, keepdims=True) < episodes.rows / len(alphabet) / 2
        put_off = saves & (least <= (mends / counts.clip(min=1))[liked] / 2) | rare & (leaves < leaves[liked] / 2)
        put_off &= disliked

        withheld = np.where(put_off, favourites, _NONE)
        dead_ends = put_off & (counts > 0) & (leaves == 0) & (leaves[liked] > 0)
        owed, first = withheld.flat[cells], episodes.steps == 0
        most = {
            each: max(_owed(owed == each, (moves == each) | first).max(), behaviour.STRETCH)
            for each in np.unique(withheld[put_off]).tolist()
        }
        return cls(alphabet, withheld, put_off * (1 - leaves) / (counts + 2), dead_ends, most)

    def prolonged(self, seen: Ints, moves: Ints) -> Bools:
        """`[steps, runs]`, as is `moves`: by now some correction has been put off more than the `most`."""
        owed, overdue = self.withheld.flat[self.cells_of(seen, moves)], np.zeros(moves.shape, bool)
        for correction, most in self.most.items():
            overdue |= _owed(owed == correction, moves == correction) > most
        return np.maximum.accumulate(overdue)

    def cells_of(self, seen: Ints, moves: Ints) -> Ints:
        """Flat places in `withheld`. `seen` is shaped as `moves` is, and then has the columns."""
        return self.alphabet.symbols(seen.reshape(moves.size, -1)).reshape(moves.shape) * self.withheld.shape[1] + moves


def _owed(put_off: Bools, settled: Bools) -> Ints:
    """Along the first axis: how many were put off since the last step that was `settled`."""
    totals = put_off.cumsum(axis=0)
    return totals - np.maximum.accumulate((totals - put_off) * settled)
