"""Where a policy overrides the logger in the same way for longer than any logged episode did.

A logger that corrects a drift never lets it go far. A model therefore has no state for where it leads, and lets a
cold room or a long queue recover unaided.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Bools, Ints
from kinrl.logs.episodes import Episodes
from kinrl.models import behaviour
from kinrl.models.rollout import Moment
from kinrl.policies.alphabet import Alphabet


@dataclass(frozen=True, eq=False)
class Overrides:
    longest: Ints | None
    """`[actions]`: the most rows running that took each against the logger's liking. None if it shows no likings."""

    @classmethod
    def of(cls, episodes: Episodes) -> "Overrides":
        if episodes.propensities is None or behaviour.is_blind(episodes):
            return cls(None)
        moves = np.where(behaviour.favoured(episodes), episodes.action_count, episodes.moves)
        firsts = np.flatnonzero(moves != episodes.lagged(moves, -1))
        longest = np.full(episodes.action_count + 1, behaviour.STRETCH)
        np.maximum.at(longest, moves[firsts], np.diff(firsts, append=episodes.rows))
        return cls(longest[:-1])

    def prolonged(self, met: Sequence[Moment]) -> Bools:
        """`[steps, runs]`: by now an override has outlasted the `longest` while nothing seen changed, or has lasted
        twice as long."""
        moves, overrides = np.array([each.moves for each in met]), np.array([each.overrides for each in met])
        still = _unchanged(np.array([each.observations for each in met])).all(axis=2)
        return self._outlasted(moves, overrides & still, 1) | self._outlasted(moves, overrides, 2)

    def _outlasted(self, moves: Ints, counted: Bools, times: int) -> Bools:
        if self.longest is None:
            return np.zeros(moves.shape, bool)
        steps = np.arange(len(moves))[:, None]
        repeats = steps - np.maximum.accumulate(steps * ~(counted & _unchanged(moves)))
        return np.maximum.accumulate(repeats >= times * self.longest.take(moves, mode="clip"))


def dead_ends(episodes: Episodes, alphabet: Alphabet) -> Bools:
    """`[symbols, moves]`: a logged choice that never led away from an observation which the logger's favourite leaves.

    What such a label stands for may go on getting worse, as behind a warning light.
    """
    symbols, going, liked = alphabet.symbols(episodes.observations), episodes.followed, behaviour.favoured(episodes)
    leaves, dead = episodes.endings.copy(), np.zeros((len(alphabet), episodes.action_count + 1), bool)
    leaves[going] = symbols[going] != symbols[going + 1]
    corrected = np.isin(symbols, symbols[liked & leaves]) & episodes.available
    dead[symbols[corrected], episodes.moves[corrected]] = not behaviour.is_blind(episodes)
    dead[symbols[liked | leaves], episodes.moves[liked | leaves]] = False
    return dead


def _unchanged(by_step: Ints) -> Bools:
    return by_step == np.concatenate([by_step[:1], by_step[:-1]])
