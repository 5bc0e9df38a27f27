"""Whether taking an action at random lowers what the same action earns later."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from kinrl.arrays import Floats, Ints, means_by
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
        residuals = unexplained(episodes, informative_columns(episodes, codebook.places.values()), episodes.rewards)
        return cls(episodes, residuals - means_by(episodes.steps, residuals)[episodes.steps])

    @property
    def is_shared(self) -> bool:
        """As in a rotting bandit (Levine, Crammer and Mannor, 2017).

        Actions are pooled, since among many each is seldom taken again. The worst is left out: where only one wears, as
        running a machine does, the others may undo that, and a model of the state does better than a count.
        """
        terms = worst = 0 * self.residuals
        for own in self._effects(self._ahead(0), self._ahead(self.episodes.longest)):
            terms, worst = terms + own, min(worst, own, key=np.sum)
        return bool(self.episodes.repeats.any()) and _is_negative(terms - worst, SIGNIFICANCE)

    @property
    def is_slow(self) -> bool:
        """Some action's use tells on it for longer than the features remember, as tolerance of a drug does."""
        level = LENIENT / self.episodes.action_count
        effects = self._effects(self._ahead(_REMEMBERED), self._ahead(LONGEST_DELAY))
        return bool(self.episodes.repeats.any()) and any(_is_negative(own, level) for own in effects)

    def outlasts_episodes(self, records: Episodes, within: int, level: float) -> bool:
        """Pooled over actions, for so many steps. `records` are the same rows, with each record's as one episode."""
        ends = self.episodes.per_row(self.episodes.lasts)
        last = np.minimum(np.arange(records.rows) + within, records.per_row(records.lasts))
        return _is_negative(sum(self._effects(ends, np.maximum(ends, last)), 0 * self.residuals), level)

    def _ahead(self, steps: int) -> Ints:
        return np.minimum(np.arange(self.episodes.rows) + steps, self.episodes.per_row(self.episodes.lasts))

    def _effects(self, first: Ints, last: Ints) -> Iterator[Floats]:
        """For each action, `[rows]` of terms of a score test on its own rewards, after one row and up to another."""
        episodes, opened, free = self.episodes, self.episodes.open_actions, self.episodes.available
        for action in np.unique(episodes.actions[free]):
            taken = free & (episodes.actions == action)
            totals, surprises = (self.residuals * taken).cumsum(), taken / episodes.known_propensities
            yield taken.mean() * (totals[last] - totals[first]) * (surprises - free * opened[:, action])


def _is_negative(terms: Floats, level: float) -> bool:
    return bool(terms.sum() < ndtri(level) * np.linalg.norm(terms))
