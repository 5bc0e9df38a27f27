"""Whether taking an action at random lowers what the same action earns later in the episode."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from kinrl.arrays import Floats, means_by
from kinrl.features.correlation import SIGNIFICANCE
from kinrl.logs.codebook import Codebook
from kinrl.logs.episodes import Episodes
from kinrl.models.dependence import LENIENT, LONGEST_DELAY, informative_columns
from kinrl.models.logger_habits import unexplained

_REMEMBERED = 4
"""About how many steps the recent share of an action covers."""


@dataclass(frozen=True, eq=False)
class Wear:
    episodes: Episodes
    residuals: Floats

    @classmethod
    def of(cls, episodes: Episodes, codebook: Codebook) -> "Wear":
        if not episodes.repeats.any():
            return cls(episodes, np.zeros(episodes.rows))
        residuals = unexplained(episodes, informative_columns(episodes, codebook.places.values()), episodes.rewards)
        return cls(episodes, residuals - means_by(episodes.steps, residuals)[episodes.steps])

    @property
    def is_shared(self) -> bool:
        """As in a rotting bandit (Levine, Crammer and Mannor, 2017).

        Actions are pooled, since among many each is seldom taken again. The worst is left out: where only one wears, as
        running a machine does, the others may undo that, and a model of the state does better than a count.
        """
        terms = worst = 0 * self.residuals
        for own in self._effects(0, self.episodes.longest):
            terms, worst = terms + own, min(worst, own, key=np.sum)
        return _is_negative(terms - worst, SIGNIFICANCE)

    @property
    def is_slow(self) -> bool:
        """Some action's use tells on it for longer than the features remember, as tolerance of a drug does."""
        level = LENIENT / self.episodes.action_count
        return any(_is_negative(own, level) for own in self._effects(_REMEMBERED, LONGEST_DELAY))

    def _effects(self, after: int, within: int) -> Iterator[Floats]:
        """For each action, `[rows]` of terms of a score test on its own rewards, between so many steps later."""
        episodes, opened, free = self.episodes, self.episodes.open_actions, self.episodes.available
        first, last = (
            np.minimum(np.arange(episodes.rows) + lag, episodes.per_row(episodes.lasts)) for lag in (after, within)
        )
        for action in np.unique(episodes.actions[free]):
            taken = free & (episodes.actions == action)
            totals, surprises = (self.residuals * taken).cumsum(), taken / episodes.known_propensities
            yield taken.mean() * (totals[last] - totals[first]) * (surprises - free * opened[:, action])


def _is_negative(terms: Floats, level: float) -> bool:
    return bool(terms.sum() < ndtri(level) * np.linalg.norm(terms))
