"""What is to be estimated, and on which log."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kinrl.arrays import Bools, Floats, Ints
from kinrl.caching import lazy
from kinrl.evaluation.attrition import Attrition
from kinrl.evaluation.excursions import decision_blocks
from kinrl.evaluation.inference import Scores, skew_of
from kinrl.evaluation.succession import Succession
from kinrl.evaluation.value import Balance
from kinrl.evaluation.weights import discounted, discounts_for, recorded_share
from kinrl.logs.episodes import TIME, Episodes
from kinrl.logs.log import Log

_MOST_STEPS, _NEGLIGIBLE = 200, 0.01


@dataclass(frozen=True, eq=False)
class Estimand:
    """What is to be estimated, and on which log."""

    log: Log
    """With propensities, and rewards of which more is better."""
    discount: float
    horizon: int
    lags: int = 0
    tried: Bools | None = None
    """`[rows, actions]`: where propensities were estimated, the actions that the logger might have taken."""
    balance: tuple[Balance, ...] = ()
    level: float = 0.0
    """Taken off every reward, since float32 would lose small effects beside a large mean."""
    extremes: tuple[float, float, float, float] | None = None
    """The least and greatest reward that were seen: before an episode's end, and at it."""
    attrition: Attrition | None = None
    reward_model: Any = None
    dropouts: bool = False
    """Records stop because of what was done, so their stops count as endings."""

    def select(self, chosen: Ints) -> "Estimand":
        """The same estimand on some episodes."""
        rows = self.log.episodes.rows_of(chosen)
        tried, attrition = None if self.tried is None else self.tried[rows], self.attrition and self.attrition[rows]
        return replace(self, log=self.log.select(chosen), tried=tried, attrition=attrition)

    def weighted(self, scores: Scores) -> Scores:
        """With each unit counting for as many cases as it stands for."""
        if "weight" not in self.units.record:
            return scores
        weights = self.units.episode_weights
        return Scores(scores.totals * weights, scores.sizes * weights, scores.weights * weights)

    @lazy
    def units(self) -> Episodes:
        """What scores are kept for."""
        return decision_blocks(self.log.episodes)

    @lazy
    def owners(self) -> Ints:
        """`[units]`: each one's episode."""
        return self.log.episodes.offsets.searchsorted(self.units.firsts, side="right") - 1

    @lazy
    def returns(self) -> Floats:
        """`[episodes]`: what the logger earned."""
        return discounted(self.log.episodes, self.log.episodes.rewards, self.discounts)

    @lazy
    def succession(self) -> Succession:
        return Succession(self.log)

    @lazy
    def return_totals(self) -> Floats:
        return self.succession.totals(self.returns)

    @lazy
    def unexplained_stops(self) -> Ints:
        """The last rows of records that stop early, where neither a column nor the end of the log tells why."""
        episodes, roles = self.log.episodes, self.log.roles
        early = episodes.stops_early & (not (roles.done or roles.truncated))
        if early.any() and (times := episodes.record.get(TIME)) is not None:
            gap = (times[episodes.lasts] - times[episodes.firsts]).sum() / (episodes.rows - len(episodes))
            early &= times[episodes.lasts] + gap < times.max()
        return episodes.lasts[early]

    @lazy
    def skew(self) -> float:
        return skew_of(self.returns, rare=not self.level)

    @lazy
    def decision_skew(self) -> float:
        return skew_of(self.units.per_episode(self.units.rewards) / self.units.lengths)

    @lazy
    def discounts(self) -> Floats:
        return discounts_for(self.log.episodes, self.discount, self.horizon)

    @lazy
    def recorded(self) -> Floats:
        """The weight of each step for a model, which does not stop where records do."""
        return np.trim_zeros(self.discounts * recorded_share(self.log.episodes), "b")

    @lazy
    def modelled(self) -> Floats:
        """The same in fewer steps. Once a model has settled, its later steps stand for all the rest."""
        if self.log.episodes.timing.settles:
            return self.recorded
        left = self.recorded[::-1].cumsum()[::-1]
        steps = min(int((left > _NEGLIGIBLE * left[0]).sum()), _MOST_STEPS)
        kept = self.recorded[:steps].copy()
        kept[steps // 2 :] += self.recorded[steps:].sum() / (steps - steps // 2)
        return kept
