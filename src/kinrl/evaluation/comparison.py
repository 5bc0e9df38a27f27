"""The one route from scores to a `Value`: a policy against the logger or a rival, over some of the held-out units."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from kinrl.arrays import Bools, Ints
from kinrl.caching import lazy
from kinrl.evaluation.assessment import Assessment, inference_for, logger_scores
from kinrl.evaluation.attenuation import driven_away, uncredited, unpaid
from kinrl.evaluation.bounds import capped, negligible, possible, rounded, within_rewards
from kinrl.evaluation.estimators.first_order import NAME as FIRST_ORDER
from kinrl.evaluation.estimators.protocol import Basis
from kinrl.evaluation.inference import (
    LEARNT_TAIL,
    TAIL,
    Clusters,
    Scores,
    between_folds,
    disagreement,
    reconciled,
)
from kinrl.evaluation.overlap import LEAST_SUPPORT
from kinrl.evaluation.spillover import Spillover, spillover
from kinrl.evaluation.value import Value, robustness_value
from kinrl.evaluation.weights import are_degenerate, discounted, effective_sample_size, lack_mass
from kinrl.intervals import LEAST_CLUSTERS, Interval

_LEAST_MODEL_ROWS, _LEAST_TASKS = 300, 3
_EXTRAPOLATED = 1.5
"""The margin for `Replay.extrapolated` or `untried`, in multiples of it."""
_DISAGREE = (
    "The estimators disagree on whether the policy gains or loses ({}), so the verdict is unclear however many "
    "episodes there are. A pilot with --explore would settle it."
)
_LUCKY = (
    "What each action earns differs from episode to episode, and current practice reacts to it. Models of such a log "
    "mistake that luck for a policy's merit, so they cannot show a gain. A pilot can."
)
_DROPOUTS = (
    "Records stop sooner after some actions than after others. So a stop counts as the end of its episode, after which "
    "nothing is earned."
)
_STOPS = (
    "Records may stop sooner under the policy, so the interval allows for what that would forgo. If some were merely "
    "cut off, pass --done with a column that is true only where an episode really ended."
)
_SPILLS = (
    "Actions seem to affect later episodes of the same task or cluster. The interval allows for that, but no policy "
    "was learnt for it, and a pilot must randomise each of them whole. To learn one, read each as a single episode: "
    "name it with --task, pass --episode '' and no --independent, and give a time stamp or '' as --step."
)
_BOUNDED = (
    "Rewards are unknown more often under some actions than under others, and those that are missing may be the best "
    "or the worst. The intervals reach to Lee's bounds for that."
)


class Comparison:
    def __init__(
        self,
        own: Assessment,
        rival: Assessment | None = None,
        *,
        tasks: Ints | None = None,
        among: Bools | None = None,
        anytime: bool = False,
    ) -> None:
        """Over some tasks or units, or all. A `rival` stands in for the logger."""
        self.own, self.rival, self.both, self.estimand = own, rival, [own, *([rival] if rival else [])], own.estimand
        self.is_whole, self.anytime, self.tail = tasks is None, anytime, LEARNT_TAIL if own.delivered else TAIL
        estimand = self.estimand
        chosen = (own.replay.counted > 0) & (True if tasks is None else np.isin(estimand.units.tasks, tasks))
        self.chosen = chosen = chosen if among is None or not (chosen & among).any() else chosen & among
        episodes, self.rows = np.unique(estimand.owners[chosen]), int(estimand.units.lengths[chosen].sum())
        cases = estimand.log.episodes.episode_weights[episodes]
        self.weights = [each.replay.weighted.final_weights[episodes] * cases / cases.mean() for each in self.both]
        self.degenerate = any(map(are_degenerate, self.weights))
        unweighable = self.degenerate or any(map(lack_mass, self.weights))
        self.modelled = unweighable and self.rows >= _LEAST_MODEL_ROWS and len(estimand.recorded) > 1
        self.basis: Literal["weights", "model"] = "model" if self.modelled else "weights"
        self.steady = self.modelled and len(episodes) < LEAST_CLUSTERS
        self.lucky = self.modelled and own.replay.parts[0].part.owner.follows_luck
        self.by_episode = replace(inference_for(estimand, chosen, estimand.owners), anytime=anytime)
        self.by_block = replace(inference_for(estimand, chosen, np.arange(len(chosen))), anytime=anytime)
        self.inference = self.by_block if self.steady else self.by_episode

    def value(self) -> Value:
        estimand, overlap = self.estimand, self.own.overlap
        policy, logger, gain = possible(estimand, *self._sampled())
        reach = self._reach(gain.estimate)
        policy, logger, gain = capped(estimand, policy.extended(*reach), logger, gain.extended(*reach))
        similar = self._for_similar_tasks(gain, reach)
        if self._unfounded or (self.degenerate and not self.modelled):
            policy, gain = Interval(policy.estimate), Interval(gain.estimate)
        shown = self._by_estimator(logger.estimate)
        return Value(
            policy=policy,
            logger=logger,
            gain=gain,
            horizon=estimand.horizon,
            episodes=len(self.weights[0]),
            effective_episodes=effective_sample_size(self.weights[0]),
            basis=self.basis,
            per_decision=gain if len(estimand.discounts) == 1 else self._per_decision(),
            lags=estimand.lags,
            importance=shown.pop("importance"),
            self_normalized=shown.pop("self_normalized"),
            doubly_robust=shown.pop("doubly_robust"),
            warnings=tuple(self._warnings(gain)),
            others=shown,
            disagreement=disagreement([*self._gains.values()]),
            support=min(overlap.logged, overlap.visited),
            similar_tasks=similar if gain.low is not None else None,
            sensitivity=None if estimand.tried is None else robustness_value(gain, self.rows),
            balance=estimand.balance if self.is_whole and not self.rival else (),
            anytime=self.anytime,
        )

    def _scores_of(self, assessment: Assessment, basis: Basis | None) -> dict[str, Scores]:
        return {name: scores.within(self.chosen) for name, scores in assessment.scores(basis).items()}

    @lazy
    def _scores(self) -> dict[str, Scores]:
        return self._scores_of(self.own, self.basis)

    @lazy
    def _rivals(self) -> dict[str, Scores]:
        if self.rival:
            return {
                name: each for name, each in self._scores_of(self.rival, self.basis).items() if name in self._scores
            }
        return dict.fromkeys(self._scores, logger_scores(self.estimand, steady=self.steady).within(self.chosen))

    @lazy
    def _gains(self) -> dict[str, Scores]:
        return {name: self._scores[name] - rival for name, rival in self._rivals.items()}

    @lazy
    def _instability(self) -> Scores | None:
        return self.own.instability(self.chosen)

    @lazy
    def _spillover(self) -> Spillover:
        return spillover(self.own.replay, self.rival.replay if self.rival else None, self.chosen)

    @lazy
    def _simulated(self) -> Interval | None:
        """The gain in the folds' simulators."""
        if not self.modelled:
            return None
        own = self._scores_of(self.own, "simulator")
        rivals = self._scores_of(self.rival, "simulator") if self.rival else self._rivals
        if not (own and rivals):
            return None
        first, second = (next(iter(each.values())) for each in (own, rivals))
        folds = [self.chosen & fold.held_rows[self.estimand.units.firsts] for fold in self.own.replay.folds]
        gains = [first.within(each).estimate - second.within(each).estimate for each in folds if each.any()]
        return self.inference.at(self.tail).interval([first - second]).widened(1.96 * between_folds(gains))

    def _sampled(self) -> tuple[Interval, Interval, Interval]:
        """The policy's value, the logger's and the gain, with the errors that are independent and so add in squares."""
        inference, unstable, simulated = self.inference, self._instability, self._simulated
        policy = inference.interval([self._scores[name] for name in self._gains], instability=unstable)
        gain = inference.at(self.tail).interval([*self._gains.values()], instability=unstable)
        if self.rival:
            logger = inference.interval([*self._rivals.values()])
        else:
            logger = self.by_episode.interval([logger_scores(self.estimand).within(self.chosen)])
        if simulated:
            # The regressions' errors leave out what their form misses, and the simulator's form is another.
            gain = reconciled(gain, simulated).including(simulated.estimate)
        if self.modelled:
            replays = [each.replay for each in self.both]
            doubts = [max(each.extrapolated(gain.estimate), each.untried(gain.estimate)) for each in replays]
            if delivered := self.own.delivered:
                # Each training finds its own way out of the log.
                doubts.append(delivered.replay.extrapolated(gain.estimate))
            guessed = _EXTRAPOLATED * max(doubts)
            policy, gain = policy.widened(guessed), gain.widened(guessed)
        owner = self.own.replay.parts[0].part.owner
        if doubted := FIRST_ORDER in self._gains and owner.doubted:
            # The other estimators share one blind spot, so their agreement is no comfort.
            late = inference.at(self.tail).interval([self._gains[FIRST_ORDER]])
            gain = gain.including(late.estimate - late.margin).including(late.estimate + late.margin)
            gain = replace(gain, estimate=late.estimate) if owner.follows_states and not simulated else gain
        if doubted or simulated or (self.steady and not self.rival):
            policy = gain.moved_to(logger.estimate + gain.estimate)
        policy, gain = (each.lowered(self.own.optimism + self._spillover.cost) for each in (policy, gain))
        return policy, logger, gain

    def _reach(self, gain: float) -> tuple[float, float]:
        """How far biases may put the truth below the interval, and above it."""
        below, above = self._attrition[0]
        below, above = below + self.own.shortfall(self.chosen) + self._spillover.below, above + self._spillover.above
        if share := self._spillover.overdosed:
            below += _EXTRAPOLATED * share * max(abs(gain), self.own.replay.stake)
        if self.modelled:
            # These are of gains over the logger, and a rival's count the other way.
            for side, each in zip((1, -1), self.both, strict=False):
                own = gain if self.rival is None else self._over_logger(each)
                owed = max(unpaid(policy.replay, own) for policy in (each, each.delivered) if policy)
                down, up = (owed, uncredited(each.replay, own))[::side]
                thin = 1.96 * each.replay.thin_error
                below, above = below + down + thin, above + up + thin
        if self.modelled and self.estimand.log.episodes.timing.wearing and not self._simulated:
            # The regressions follow no action's own count, so they credit a policy with actions that it has worn out.
            below += max(gain, 0)
        if self._simulated and (lead := self.own.lead(self.chosen)):
            # Held-out rows understate the delivered policy, and its own rows flatter it. The interval holds both.
            above += max(self._simulated.estimate + lead.estimate - gain, 0)
        if self.modelled and self.own.replay.is_exact:
            # Likewise, though here they flatter it only by their starts. From one start, only rounding is in doubt.
            lead, rounding = self.own.lead(self.chosen), negligible(self.estimand)
            below, above = below + rounding, above + rounding + (max(lead.estimate, 0) if lead else 0)
        if self.lucky:
            # All of a modelled gain is in doubt, and a loss per decision is real. A gain per decision proves nothing,
            # since it may rest on what the logger had found out.
            least = min(each.stepwise.within(self.chosen).estimate for each in (self.own, self.own.delivered) if each)
            rival = self.rival.stepwise.within(self.chosen).estimate if self.rival else 0
            below, above = below + max(gain, 0) + max(rival - least, 0), above + max(gain, 0)
        return below, above

    def _over_logger(self, assessment: Assessment) -> float:
        scores = self._scores_of(assessment, "simulator") or self._scores_of(assessment, self.basis)
        logger = logger_scores(self.estimand, steady=self.steady).within(self.chosen)
        return float(np.mean([each.estimate for each in scores.values()])) - logger.estimate

    @lazy
    def _attrition(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """How far below and above its estimate unknown rewards may put the gain: for an episode, and a decision."""
        estimand, episodes = self.estimand, self.estimand.log.episodes
        if estimand.attrition is None:
            return (0.0, 0.0), (0.0, 0.0)
        excess = self.own.replay.rows.ratios - (self.rival.replay.rows.ratios if self.rival else 1)
        counted = estimand.units.per_row(self.chosen) * episodes.row_weights
        sides = [each * counted for each in estimand.attrition.of_gain(excess)]
        count = (counted / episodes.per_row(episodes.lengths)).sum()
        return (
            tuple(float(discounted(episodes, each, estimand.discounts).sum() / count) for each in sides),
            tuple(float(each.sum() / counted.sum()) for each in sides),
        )

    def _per_decision(self) -> Interval:
        scores = self.own.decisions.within(self.chosen)
        scores = scores - self.rival.decisions.within(self.chosen) if self.rival else scores
        inference = replace(self.by_block, tail=self.tail, skew=self.estimand.decision_skew)
        found = inference.interval([scores], instability=self.own.decision_instability(self.chosen))
        found = rounded(self.estimand, found.extended(*self._attrition[1]))
        unsupported = min(each.overlap.logged for each in self.both) < LEAST_SUPPORT
        return Interval(found.estimate) if self._baseless or unsupported else found

    def _for_similar_tasks(self, gain: Interval, reach: tuple[float, float]) -> Interval | None:
        if gain.low is None or gain.high is None or self.estimand.units.clusters is not None:
            return None
        clusters = Clusters.of_tasks(self.estimand.units.tasks[self.chosen])
        by_task = replace(self.inference, clusters=clusters, tail=self.tail, least=_LEAST_TASKS)
        found = by_task.interval([*self._gains.values()], instability=self._instability)
        # Whatever is in doubt for these tasks is so for others too.
        found = found.moved_to(gain.estimate).extended(*reach).including(gain.low).including(gain.high)
        return None if found.low is None else found

    @property
    def _baseless(self) -> bool:
        """The propensities are wrong, or a policy takes an action that the logger never did."""
        return bool(self.own.misfit and self.own.misfit.fatal) or any(each.overlap.untried for each in self.both)

    @property
    def _unfounded(self) -> bool:
        return self._baseless or any(each.overlap.unsupported for each in self.both)

    def _by_estimator(self, logger: float) -> dict[str, Interval]:
        shown, degenerate = {}, are_degenerate(self.weights[0])
        for name, scores in (
            self._scores_of(self.own, None) | self._scores_of(self.own, "weights") | self._scores
        ).items():
            found = (self.inference if name in self._scores else self.by_episode).interval([scores])
            limitless = self._unfounded or (degenerate and not (self.modelled and name in self._scores))
            shown[name] = Interval(found.estimate) if limitless else found.extended(*self._attrition[0])
        if self._simulated:
            shown["simulator"] = self._simulated + logger
        return {name: within_rewards(self.estimand, each) for name, each in shown.items()}

    def _warnings(self, gain: Interval) -> Iterator[str]:
        if self.own.misfit:
            yield self.own.misfit.warning
        yield from self.own.overlap.warnings
        if any(self._attrition[0]):
            yield _BOUNDED
        if self.estimand.dropouts:
            yield _DROPOUTS
        if self.modelled and driven_away(self.own.replay):
            yield _STOPS
        if self._spillover.below or self.estimand.succession.builds_up:
            yield _SPILLS
        if self.lucky:
            yield _LUCKY
        gains, signs = [*self._gains.values()], {name: each.estimate for name, each in self._gains.items()}
        divided = gain.low is not None and not self._simulated and min(signs.values()) < 0 < max(signs.values())
        if divided and disagreement(gains) > self.inference.error(gains) / 2**0.5:
            yield _DISAGREE.format(", ".join(f"{name.replace('_', ' ')} {each:.3g}" for name, each in signs.items()))
