"""One policy's scores under each estimator, and how far the delivered policy departs from the folds' policies."""

from dataclasses import replace

import numpy as np

from kinrl.arrays import Bools, Ints
from kinrl.caching import lazy
from kinrl.evaluation.estimand import Estimand
from kinrl.evaluation.estimators import ESTIMATORS
from kinrl.evaluation.estimators.first_order import FirstOrder
from kinrl.evaluation.estimators.marginalized import Marginalized
from kinrl.evaluation.estimators.model import ModelBased
from kinrl.evaluation.estimators.protocol import Basis, Estimator
from kinrl.evaluation.estimators.simulated import Simulated
from kinrl.evaluation.inference import Clusters, Inference, Scores
from kinrl.evaluation.overlap import Overlap
from kinrl.evaluation.replay import Replay
from kinrl.intervals import LEAST_CLUSTERS
from kinrl.logs.checks.misfit import Misfit, propensity_misfit


class Assessment:
    def __init__(self, replay: Replay, *, delivered: Replay | None = None, optimism: float = 0.0) -> None:
        """If the replay is of cross-fitted policies, `delivered` is that of the one learnt from all rows.

        `optimism` is what they owe to having been chosen on these rows.
        """
        self.replay, self.estimand, self.optimism = replay, replay.estimand, optimism
        self.delivered = Assessment(delivered) if delivered else None
        self._scores: dict[str, Scores | None] = {}

    def scores(self, basis: Basis | None) -> dict[str, Scores]:
        own = [estimator for estimator in ESTIMATORS if estimator.basis == basis]
        if basis == "model" and self.replay.is_exact:
            own = [ModelBased()]  # Regressions could only blur what counts have settled.
        for estimator in own:
            if estimator.name not in self._scores:
                self._scores[estimator.name] = self._scores_by(estimator)
        return {each.name: scores for each in own if (scores := self._scores[each.name]) is not None}

    def _scores_by(self, estimator: Estimator) -> Scores | None:
        """A model's error on the logger, whose value is known, tells of its error on a policy like the logger."""
        scores, estimand = estimator.scores(self.replay), self.estimand
        if (
            scores is None
            or estimator.basis != "model"
            or (logged := estimator.scores(Replay(estimand, self.replay.logged))) is None
        ):
            return scores
        few = len(estimand.log.episodes) < LEAST_CLUSTERS
        earned = logger_scores(estimand, steady=few).within(logged.sizes > 0)
        return scores.controlled(logged - earned, earned, np.arange(len(estimand.owners)) if few else estimand.owners)

    @lazy
    def overlap(self) -> Overlap:
        return Overlap.of(self.replay)

    @lazy
    def misfit(self) -> Misfit | None:
        """Estimated propensities are checked by overlap and balance instead."""
        log = self.estimand.log
        return propensity_misfit(log.episodes, log.codebook.actions) if self.estimand.tried is None else None

    @lazy
    def decisions(self) -> Scores:
        """The gain from letting the policy make one decision."""
        units, counted, rows = self.estimand.units, self.replay.counted, self.replay.rows
        weights = units.per_episode(rows.ratios - 1).astype(float) / units.lengths
        totals = units.per_episode(rows.gains).astype(float)
        return self.estimand.weighted(Scores(totals * counted, units.lengths * counted, weights * counted))

    @property
    def stepwise(self) -> Scores:
        """The gain per decision, were it made at every step of an episode. It needs no model."""
        return replace(self.decisions, totals=self.decisions.totals * self.estimand.recorded.sum())

    def shortfall(self, chosen: Bools) -> float:
        """How much less the delivered policy earns than the folds' policies, beyond one standard error. Its own rows
        flatter it, so that is real."""
        if (lead := self.lead(chosen)) is None:
            return 0.0
        return max(-lead.estimate - inference_for(self.estimand, chosen, self.estimand.owners).error([lead]), 0)

    def lead(self, chosen: Bools) -> Scores | None:
        """Of the delivered policy over the folds' policies."""
        if self.delivered is None:
            return None
        replays = self.delivered.replay, self.replay
        judges: list[Estimator] = [Simulated(), FirstOrder(), Marginalized()]
        if self.replay.is_exact:
            judges.insert(0, ModelBased())
        pairs = ([*map(each.scores, replays)] for each in judges)
        first, second = next((one, other) for one, other in pairs if one and other)
        return first.within(chosen) - second.within(chosen)

    def instability(self, chosen: Bools) -> Scores | None:
        """Its estimate is the share of any lead that is put down to the folds' having learnt from fewer rows."""
        lead, folds = self.lead(chosen), len({each.part.owner for each in self.replay.parts})
        return lead and lead.moved_to(max(lead.estimate, 0) / (2 * folds - 1))

    def decision_instability(self, chosen: Bools) -> Scores | None:
        if self.delivered is None:
            return None
        return (self.delivered.decisions.within(chosen) - self.decisions.within(chosen)).moved_to(0)


def logger_scores(estimand: Estimand, *, steady: bool = False) -> Scores:
    """What each episode earned. If `steady`, since few episodes show little, what it would at a block's mean."""
    episodes, units = estimand.log.episodes, estimand.units
    shares = units.lengths / episodes.lengths[estimand.owners]
    if steady:
        earned = estimand.recorded.sum() * units.per_episode(episodes.rewards) / units.lengths
    else:
        earned = estimand.returns[estimand.owners]
    return estimand.weighted(Scores(earned * shares, shares, np.ones(len(units))))


def inference_for(estimand: Estimand, chosen: Bools, clusters: Ints, among: Ints | slice = slice(None)) -> Inference:
    """For the tasks in the log, over the chosen units, which are independent by the log's clusters or by these.

    `among` is the units that `chosen`, `clusters` and the scores have entries for.
    """
    tasks, named = estimand.units.tasks[among], estimand.units.clusters
    clusters = clusters if named is None else named[among]
    return Inference(Clusters.within(clusters[chosen], tasks[chosen]), np.flatnonzero(chosen), estimand.skew)
