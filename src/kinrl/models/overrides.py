"""What a policy risks by overriding the logger in the same way for longer than any logged episode did.

A logger that corrects a drift never lets it go far. A hidden-state model therefore has no state for where it leads, and
lets a cold room or a long queue recover unaided. So a reward that has been falling is taken to go on falling.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.logs.episodes import Episodes
from kinrl.models import behaviour
from kinrl.models.rollout import Moment, moments, returns
from kinrl.policies.model import Model
from kinrl.policies.protocol import Policy


@dataclass(frozen=True, eq=False)
class Overrides:
    longest: Ints | None
    """`[actions]`: the most rows running that took each against the logger's liking. None if it shows no likings."""
    doubt: float = 0.0
    """How much steeper the fall of standardised rewards may be than a model shows."""

    @classmethod
    def of(cls, episodes: Episodes) -> "Overrides":
        if episodes.propensities is None or behaviour.is_blind(episodes):
            return cls(None)
        moves = np.where(behaviour.favoured(episodes), episodes.action_count, episodes.moves)
        firsts = np.flatnonzero(moves != episodes.lagged(moves, -1))
        longest = np.full(episodes.action_count + 1, behaviour.STRETCH)
        np.maximum.at(longest, moves[firsts], np.diff(firsts, append=episodes.rows))
        return cls(longest[:-1], episodes.rows**-0.5)

    def worsening(self, met: Sequence[Moment], discounts: Floats) -> float:
        """The mean loss of these runs if, past the `longest`, rewards kept the slope that they had in the override."""
        if self.longest is None:
            return 0.0
        runs, forgone, loss = len(met[0].moves), returns(met, discounts).mean(), 0.0
        lengths, last, first, known = np.zeros(runs, int), np.full(runs, -1), np.zeros(runs), np.ones(runs, bool)
        for step, moment in enumerate(met):
            lengths, last = (lengths * (moment.moves == last) + 1) * moment.overrides, moment.moves
            worth = moment.rewards - moment.endings * forgone
            first = np.where(lengths == 1, worth, first)
            past = known & (lengths > self.longest.take(last, mode="clip"))
            slopes = (first - worth)[past] / (lengths[past] - 1) + self.doubt
            loss += float(slopes @ moment.survival[past] * (discounts[step:] @ np.arange(len(discounts) - step)))
            known &= ~past
        return max(loss / runs, 0)

    def returns(
        self, model: Model, policy: Policy, firsts: Ints, discounts: Floats, rng: np.random.Generator
    ) -> Floats:
        """`[runs]`, each less the `worsening` of all."""
        met = [*moments(model, policy, firsts, len(discounts), rng)]
        return returns(met, discounts) - self.worsening(met, discounts)
