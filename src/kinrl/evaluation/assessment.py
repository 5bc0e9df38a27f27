"""From the estimators' scores to a `Value`."""

from dataclasses import replace
from typing import Literal

import numpy as np

from kinrl.arrays import Bools, Ints
from kinrl.caching import lazy
from kinrl.evaluation.estimators import ESTIMATORS
from kinrl.evaluation.estimators.marginalized import Marginalized
from kinrl.evaluation.estimators.protocol import Basis, Estimator
from kinrl.evaluation.estimators.simulated import Simulated
from kinrl.evaluation.folds import Question
from kinrl.evaluation.inference import (
    LEARNT_TAIL,
    TAIL,
    Clusters,
    Inference,
    Scores,
    between_folds,
    disagreement,
    reconciled,
    skew_of,
)
from kinrl.evaluation.overlap import LEAST_SUPPORT, Overlap
from kinrl.evaluation.replay import Replay
from kinrl.evaluation.value import Value, robustness_value
from kinrl.evaluation.weights import are_degenerate, discounted, effective_sample_size, lack_mass
from kinrl.intervals import LEAST_CLUSTERS, Interval
from kinrl.logs.checks.misfit import Misfit, propensity_misfit

_LEAST_MODEL_ROWS, _LEAST_TASKS = 300, 3
_ROUNDING = 1e-6
_EXTRAPOLATED = 1.5
"""The margin for `Replay.extrapolated`, in multiples of it."""
_DISAGREE = (
    "The estimators disagree on whether the policy gains or loses ({}), so the verdict is unclear however many "
    "episodes there are. A pilot with --explore would settle it."
)
_LUCKY = (
    "What each action earns differs from episode to episode, and current practice reacts to it. Models of such a log "
    "mistake that luck for a policy's merit, so they cannot show a gain. A pilot can."
)
_BOUNDED = (
    "Rewards are unknown more often under some actions than under others, and those that are missing may be the best "
    "or the worst. The intervals reach to Lee's bounds for that."
)


class Assessment:
    def __init__(self, replay: Replay, *, delivered: Replay | None = None, anytime: bool = False) -> None:
        """If the replay is of cross-fitted policies, `delivered` is that of the one learnt from all rows."""
        self.replay, self.question, self.delivered, self.anytime = replay, replay.question, delivered, anytime
        self._scores: dict[str, Scores | None] = {}

    def scores(self, basis: Basis | None) -> dict[str, Scores]:
        own = [estimator for estimator in ESTIMATORS if estimator.basis == basis]
        for estimator in own:
            if estimator.name not in self._scores:
                self._scores[estimator.name] = self._scores_by(estimator)
        return {each.name: scores for each in own if (scores := self._scores[each.name]) is not None}

    def value(
        self, tasks: Ints | None = None, against: "Assessment | None" = None, among: Bools | None = None
    ) -> Value:
        """Over some tasks or units, or all. Gains are over the logger, or another policy, which is then `logger`."""
        question, both = self.question, [self, *([against] if against else [])]
        chosen = (self.replay.counted > 0) & (True if tasks is None else np.isin(question.units.tasks, tasks))
        chosen = chosen if among is None or not (chosen & among).any() else chosen & among
        episodes, rows = np.unique(question.owners[chosen]), int(question.units.lengths[chosen].sum())
        cases = question.log.episodes.episode_weights[episodes]
        weights = [each.replay.weighted.final_weights[episodes] * cases / cases.mean() for each in both]
        degenerate, few = any(map(are_degenerate, weights)), len(episodes) < LEAST_CLUSTERS
        modelled = (degenerate or any(map(lack_mass, weights))) and rows >= _LEAST_MODEL_ROWS
        basis: Literal["weights", "model"] = "model" if modelled and len(question.recorded) > 1 else "weights"
        by_episode = replace(inference_for(question, chosen, question.owners), anytime=self.anytime)
        by_block = replace(inference_for(question, chosen, np.arange(len(chosen))), anytime=self.anytime)
        inference, steady = (by_block, True) if few and basis == "model" else (by_episode, False)

        own = {name: scores.within(chosen) for name, scores in self.scores(basis).items()}
        logged = logger_scores(question).within(chosen)
        rivals = dict.fromkeys(own, logger_scores(question, steady=True).within(chosen) if steady else logged)
        if against:
            rivals = {name: scores.within(chosen) for name, scores in against.scores(basis).items() if name in own}
        gains = {name: own[name] - rival for name, rival in rivals.items()}
        unstable = self._instability(chosen)
        tail = LEARNT_TAIL if self.delivered else TAIL
        policy = inference.interval([own[name] for name in gains], instability=unstable)
        logger = inference.interval([*rivals.values()]) if against else by_episode.interval([logged])
        gain = inference.at(tail).interval([*gains.values()], instability=unstable)
        simulated = (
            self._simulated_gain(chosen, against, next(iter(rivals.values())), inference.at(tail))
            if basis == "model"
            else None
        )
        if simulated:
            gain = reconciled(gain, simulated)
            # The regressions' errors leave out what their form misses, and the simulator's form is another.
            gain = gain.including(simulated.estimate)
            gain = gain.widened(_EXTRAPOLATED * max(each.replay.extrapolated(gain.estimate) for each in both))
        if simulated or (steady and not against):
            policy = gain.moved_to(logger.estimate + gain.estimate)
        policy, logger, gain = self._possible(policy, logger, gain)
        bias, decision_bias = self._attrition(chosen, against)
        reach = bias[0] + self.shortfall(chosen), bias[1]
        if simulated and self.delivered:
            # Held-out rows understate the delivered policy, and its own rows flatter it. The interval holds both.
            reach = reach[0], reach[1] + max(simulated.estimate + self._lead(chosen).estimate - gain.estimate, 0)
        lucky = basis == "model" and self.replay.parts[0].part.owner.follows_luck
        if lucky:
            reach = reach[0] + self._unconfirmed(gain.estimate, chosen, against), reach[1] + max(gain.estimate, 0)
        policy, gain = policy.extended(*reach), gain.extended(*reach)

        decisions = (
            self._decisions.within(chosen) - against._decisions.within(chosen)
            if against
            else self._decisions.within(chosen)
        )
        one_step = len(question.discounts) == 1
        per_decision = (
            gain
            if one_step
            else self._rounded(
                replace(by_block, tail=tail, skew=self._decision_skew)
                .interval([decisions], instability=self._decision_instability(chosen))
                .extended(*decision_bias)
            )
        )
        by_task = replace(
            inference, clusters=Clusters.of_tasks(question.units.tasks[chosen]), tail=tail, least=_LEAST_TASKS
        )
        similar = by_task.interval([*gains.values()], instability=unstable).moved_to(gain.estimate).extended(*reach)

        misfit, overlaps = self._misfit, [each.overlap for each in both]
        unfounded = bool(misfit and misfit.fatal) or any(each.untried for each in overlaps)
        if unfounded or min(each.logged for each in overlaps) < LEAST_SUPPORT:
            per_decision = Interval(per_decision.estimate)
        unfounded |= min(each.visited for each in overlaps) < LEAST_SUPPORT
        if unfounded or (degenerate and basis == "weights"):
            policy, gain = Interval(policy.estimate), Interval(gain.estimate)
        warnings = [*([misfit.warning] if misfit else []), *self.overlap.warnings, *[_BOUNDED] * any(bias)]
        warnings += [_LUCKY] * lucky
        if (
            gain.low is not None
            and not simulated
            and min(signs := [each.estimate for each in gains.values()]) < 0 < max(signs)
            and disagreement([*gains.values()]) > inference.error([*gains.values()]) / 2**0.5
        ):
            warnings.append(
                _DISAGREE.format(
                    ", ".join(f"{name.replace('_', ' ')} {each.estimate:.3g}" for name, each in gains.items())
                )
            )

        shown = {}
        for name, scores in (self.scores(None) | self.scores("weights") | own).items():
            found = (inference if name in own else by_episode).interval([scores.within(chosen)])
            limitless = unfounded or (are_degenerate(weights[0]) and not (basis == "model" and name in own))
            shown[name] = self._within_rewards(Interval(found.estimate) if limitless else found.extended(*bias))
        if simulated:
            shown["simulator"] = self._within_rewards(simulated + logger.estimate)
        return Value(
            policy=policy,
            logger=logger,
            gain=gain,
            horizon=question.horizon,
            episodes=len(episodes),
            effective_episodes=effective_sample_size(weights[0]),
            basis=basis,
            per_decision=gain if one_step else per_decision,
            lags=question.lags,
            importance=shown.pop("importance"),
            self_normalized=shown.pop("self_normalized"),
            doubly_robust=shown.pop("doubly_robust"),
            warnings=tuple(warnings),
            others=shown,
            disagreement=disagreement([*gains.values()]),
            support=min(self.overlap.logged, self.overlap.visited),
            similar_tasks=similar if None not in (similar.low, gain.low) and question.units.clusters is None else None,
            sensitivity=None if question.tried is None else robustness_value(gain, rows),
            balance=question.balance if tasks is None and against is None else (),
            anytime=self.anytime,
        )

    def _simulated_gain(
        self, chosen: Bools, against: "Assessment | None", logged: Scores, inference: Inference
    ) -> Interval | None:
        own, rival = self.scores("simulator"), against.scores("simulator") if against else {"": logged}
        if not (own and rival):
            return None
        first, second = (next(iter(each.values())).within(chosen) for each in (own, rival))
        folds = [chosen & fold.held_rows[self.question.units.firsts] for fold in self.replay.folds]
        gains = [first.within(each).estimate - second.within(each).estimate for each in folds if each.any()]
        return inference.interval([first - second]).widened(1.96 * between_folds(gains))

    def _attrition(self, chosen: Bools, against: "Assessment | None") -> tuple[tuple[float, ...], tuple[float, ...]]:
        """How far below and above its estimate unknown rewards may put the gain: for an episode, and a decision."""
        question = self.question
        if question.attrition is None:
            return (0.0, 0.0), (0.0, 0.0)
        episodes, excess = (
            question.log.episodes,
            self.replay.rows.ratios - (against.replay.rows.ratios if against else 1),
        )
        counted = question.units.per_row(chosen) * episodes.row_weights
        sides = [each * counted for each in question.attrition.of_gain(excess)]
        count = (counted / episodes.per_row(episodes.lengths)).sum()
        return (
            tuple(float(discounted(episodes, each, question.discounts).sum() / count) for each in sides),
            tuple(float(each.sum() / counted.sum()) for each in sides),
        )

    def _scores_by(self, estimator: Estimator) -> Scores | None:
        """A model's error on the logger, whose value is known, tells of its error on a policy like the logger."""
        scores, question = estimator.scores(self.replay), self.question
        if (
            scores is None
            or estimator.basis != "model"
            or (logged := estimator.scores(Replay(question, self.replay.logged))) is None
        ):
            return scores
        few = len(question.log.episodes) < LEAST_CLUSTERS
        earned = logger_scores(question, steady=few).within(logged.sizes > 0)
        return scores.controlled(logged - earned, earned, np.arange(len(question.owners)) if few else question.owners)

    @lazy
    def overlap(self) -> Overlap:
        return Overlap.of(self.replay)

    @lazy
    def _misfit(self) -> Misfit | None:
        """Estimated propensities are checked by overlap and balance instead."""
        log = self.question.log
        return propensity_misfit(log.episodes, log.codebook.actions) if self.question.tried is None else None

    @lazy
    def _decisions(self) -> Scores:
        units, counted, rows = self.question.units, self.replay.counted, self.replay.rows
        weights = units.per_episode(rows.ratios - 1).astype(float) / units.lengths
        totals = units.per_episode(rows.gains).astype(float)
        return self.question.weighted(Scores(totals * counted, units.lengths * counted, weights * counted))

    @lazy
    def _of_delivered(self) -> "Assessment | None":
        return Assessment(self.delivered) if self.delivered else None

    @lazy
    def _decision_skew(self) -> float:
        units = self.question.units
        return skew_of(units.per_episode(units.rewards) / units.lengths)

    @property
    def stepwise(self) -> Scores:
        """The gain per decision, were it made at every step of an episode. It needs no model."""
        return replace(self._decisions, totals=self._decisions.totals * self.question.recorded.sum())

    def _unconfirmed(self, gain: float, chosen: Bools, against: "Assessment | None") -> float:
        """All of a modelled gain, and any loss per decision too. A gain per decision proves nothing here, since it may
        rest on what the logger had found out."""
        least = min(each.stepwise.within(chosen).estimate for each in (self, self._of_delivered) if each)
        return max(gain, 0) + max((against.stepwise.within(chosen).estimate if against else 0) - least, 0)

    def shortfall(self, chosen: Bools) -> float:
        """How much less the delivered policy earns than the folds' policies, beyond one standard error. Its own rows
        flatter it, so that is real."""
        if self.delivered is None:
            return 0.0
        lead = self._lead(chosen)
        return max(-lead.estimate - inference_for(self.question, chosen, self.question.owners).error([lead]), 0)

    def _lead(self, chosen: Bools) -> Scores:
        """Of the delivered policy over the folds' policies."""
        assert self.delivered is not None
        replays = self.delivered, self.replay
        first, second = map(Simulated().scores, replays)
        if first is None or second is None:
            first, second = map(Marginalized().scores, replays)
        assert first is not None and second is not None
        return first.within(chosen) - second.within(chosen)

    def _instability(self, chosen: Bools) -> Scores | None:
        """Its estimate is the share of any lead that is put down to the folds' having learnt from fewer rows."""
        if self.delivered is None:
            return None
        lead, folds = self._lead(chosen), len({each.part.owner for each in self.replay.parts})
        return lead.moved_to(max(lead.estimate, 0) / (2 * folds - 1))

    def _decision_instability(self, chosen: Bools) -> Scores | None:
        if self._of_delivered is None:
            return None
        gap = self._of_delivered._decisions.within(chosen) - self._decisions.within(chosen)
        return replace(gap, totals=gap.totals - gap.estimate * gap.sizes)

    def _possible(self, policy: Interval, logger: Interval, gain: Interval) -> tuple[Interval, Interval, Interval]:
        policy, logger = self._within_rewards(policy), self._within_rewards(logger)
        if gain.low is not None and gain.high is not None:
            moved = policy.estimate - logger.estimate
            gain = Interval(moved, min(gain.low, moved), max(gain.high, moved))
        else:
            gain = Interval(policy.estimate - logger.estimate)
        return policy, logger, self._rounded(gain, float(self.question.recorded.sum()))

    def _within_rewards(self, value: Interval) -> Interval:
        """Weights and regressions can stray outside what any run of the logged rewards would earn."""
        question = self.question
        episodes, discounts = question.log.episodes, question.discounts
        earlier = question.extremes or (episodes.rewards.min(), episodes.rewards.max()) * 2
        shortest = 1 if episodes.ended.any() else episodes.lengths.min()
        before = (discounts.cumsum() - discounts)[shortest - 1 :]
        extremes = np.outer(earlier[:2], before) + np.outer(earlier[2:], discounts[shortest - 1 :])
        estimate = float(np.clip(value.estimate, extremes.min(), extremes.max()))
        if value.low is None or value.high is None:
            return Interval(estimate)
        return Interval(estimate, value.low, value.high).including(estimate)

    def _rounded(self, gain: Interval, steps: float = 1.0) -> Interval:
        """Rounding in float32 must not pass for a gain."""
        negligible = _ROUNDING * steps * float(np.abs(self.question.log.episodes.rewards).max())
        if abs(gain.estimate) > negligible:
            return gain
        if gain.low is None or gain.high is None:
            return Interval(0.0)
        return Interval(0.0, gain.low if gain.low < -negligible else 0.0, gain.high if gain.high > negligible else 0.0)


def logger_scores(question: Question, *, steady: bool = False) -> Scores:
    """What each episode earned. If `steady`, since few episodes show little, what it would at a block's mean."""
    episodes, units = question.log.episodes, question.units
    shares = units.lengths / episodes.lengths[question.owners]
    if steady:
        earned = question.recorded.sum() * units.per_episode(episodes.rewards) / units.lengths
    else:
        earned = question.returns[question.owners]
    return question.weighted(Scores(earned * shares, shares, np.ones(len(units))))


def inference_for(question: Question, chosen: Bools, clusters: Ints, among: Ints | slice = slice(None)) -> Inference:
    """For the tasks in the log, over the chosen units, which are independent by the log's clusters or by these.

    `among` is the units that `chosen`, `clusters` and the scores have entries for.
    """
    tasks, named = question.units.tasks[among], question.units.clusters
    clusters = clusters if named is None else named[among]
    return Inference(Clusters.within(clusters[chosen], tasks[chosen]), np.flatnonzero(chosen), question.skew)
