"""Comparing candidates on held-out rows, and choosing whether a small tree will do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from operator import add

import numpy as np

from kinrl.constraints.caps import Cap, within_caps
from kinrl.evaluation.assessment import Assessment, inference_for, logger_scores
from kinrl.evaluation.attenuation import unpaid
from kinrl.evaluation.estimators.first_order import NAME as FIRST_ORDER
from kinrl.evaluation.estimators.marginalized import Marginalized
from kinrl.evaluation.estimators.simulated import NAME as SIMULATOR
from kinrl.evaluation.inference import Scores, between_folds, reconciled
from kinrl.evaluation.overlap import Overlap
from kinrl.evaluation.spillover import clear_cost
from kinrl.evaluation.targets import ByTask
from kinrl.intervals import LEAST_CLUSTERS, Interval
from kinrl.kernels.pool import parallel_map
from kinrl.learners.protocol import Candidate
from kinrl.learners.shape import LogShape
from kinrl.learners.trees import Distilled, distilled
from kinrl.logs.log import Log
from kinrl.model_selection.rule import (
    Contender,
    HeldOutGain,
    Selection,
    allowance,
    keeps_value,
    one_standard_error,
    winners_curse,
)
from kinrl.model_selection.training_check import training_failed
from kinrl.model_selection.validation import ValidationFold, replay_of
from kinrl.policies.tasks import TaskPolicies
from kinrl.settings import Settings
from kinrl.simulator.world import Simulator


@dataclass(frozen=True, eq=False)
class FoldFit:
    """The candidates that some rows gave."""

    log: Log
    candidates: Mapping[str, Candidate]
    seed: int

    @property
    def simulator(self) -> Simulator | None:
        return next((each.simulator for each in self.candidates.values() if each.simulator), None)


@dataclass(frozen=True, eq=False)
class Selected:
    delivered: TaskPolicies
    by_fold: list[ByTask]
    """The same candidate, as learnt without each fold."""
    selection: Selection | None
    optimism: float = 0.0
    """What having won adds to its held-out gain."""
    simulator: Simulator | None = None


class Selector:
    def __init__(self, validations: Sequence[ValidationFold], fits: Sequence[FoldFit], shape: LogShape) -> None:
        self.validations, self.fits, self.shape, self.estimand = validations, fits, shape, validations[0].estimand
        target = cache(ByTask)
        self.targets = [{name: target(each.policies) for name, each in fit.candidates.items()} for fit in fits]
        self._gains: dict[tuple[int, ByTask], dict[str, Scores]] = {}
        self._sampled = np.unique(np.concatenate([part.sampled for each in validations for part in each.parts]))

    def decide(self, whole: FoldFit, settings: Settings, caps: Sequence[Cap]) -> Selected:
        offered = [*whole.candidates]
        shared = [name for name in offered if all(name in each for each in self.targets)]
        names = [name for name in shared if len(shared) == 1 or not self._failed(whole, name)] or offered[:1]
        scoring = any(each.policies.pool.q for each in whole.candidates.values())
        treed = bool(settings.leaves) or (scoring and not caps)
        if len(names) == 1 and not treed:
            return Selected(whole.candidates[names[0]].finished(), self._entries(names[0]), None)

        self._score([self._entries(name) for name in names])
        standings = {name: self._standing(whole.candidates[name], self._entries(name)) for name in names}
        paired_error = cache(lambda one, other: self._difference(self._entries(one), self._entries(other))[1])
        winner = one_standard_error(standings, paired_error)
        selection = Selection(winner, tuple(Contender(name, each.gain, each.error) for name, each in standings.items()))
        optimism = winners_curse(standings, paired_error, np.random.default_rng(whole.seed))
        best = replace(whole.candidates[winner], policies=whole.candidates[winner].finished())
        whole = replace(whole, candidates={winner: best})
        full = Selected(best.policies, self._entries(winner), selection, optimism)
        return self._as_tree(full, whole, standings[winner], settings, caps) if treed else full

    def _entries(self, name: str) -> list[ByTask]:
        return [each[name] for each in self.targets]

    def _failed(self, whole: FoldFit, name: str) -> bool:
        folds = [each.candidates[name] for each in self.fits]
        return training_failed(whole.candidates[name], folds, whole.log, self.estimand.modelled, whole.seed)

    def _as_tree(
        self, full: Selected, whole: FoldFit, standing: HeldOutGain, settings: Settings, caps: Sequence[Cap]
    ) -> Selected:
        """The winner's tree, where that keeps its value or was asked for."""
        assert full.selection
        asked, name, steps = bool(settings.leaves), full.selection.winner, float(self.estimand.recorded.sum())
        # A tree that kept the modelled reward might still pass a guard's limit, or keep to one action as if lucky,
        # or until it is worn out.
        untestable = whole.log.roles.guard or self.shape.follows_luck or self.shape.timing.wearing
        slack = allowance(standing) / steps

        def distil(fit: FoldFit, least: int = 1) -> Distilled:
            own, log, rng = fit.candidates[name], fit.log, np.random.default_rng(fit.seed)
            simulated = (own.simulator, self.estimand.modelled) if own.simulator else None
            tree = distilled(own.policies, log, self.shape, settings.leaves, slack, rng, simulated, least)
            if not (caps and tree.is_tree):
                return tree
            return replace(tree, policies=within_caps(tree.policies, caps, settings.explore, log.episodes, rng))

        if whole.candidates[name].simulator and not asked:
            # The folds' trees are slow to grow, and serve only to test one that might be delivered.
            tree = distil(whole)
            if untestable or tree.loss > slack:
                return replace(full, delivered=tree.shown)
            tested = parallel_map(distil, self.fits)
        else:
            tree, *tested = parallel_map(distil, [whole, *self.fits])
        if tree.leaves < (least := min(each.leaves for each in tested)):
            # Held-out rows vouch only for trees as large as the folds' were.
            tree = distil(whole, least)
        small = [ByTask(each.policies) if each.is_tree else own for each, own in zip(tested, full.by_fold, strict=True)]
        self._score([small])
        loss = self._difference(full.by_fold, small)
        selection = replace(full.selection, tree_loss=Interval.around(*loss, 1e6) if tree.is_tree else None)

        def keeps() -> bool:
            # No model can tell what a tree loses by leaving the log where its teacher did not.
            strayed = self._standing(whole.candidates[name], small).extrapolated - standing.extrapolated
            return keeps_value(standing, tree.loss * steps + max(strayed, 0), *loss)

        if asked or (not untestable and tree.loss <= slack and keeps()):
            return replace(full, delivered=tree.policies, by_fold=small, selection=selection)
        return replace(full, delivered=tree.shown, selection=selection)

    def _standing(self, own: Candidate, entries: list[ByTask]) -> HeldOutGain:
        (gain, error), replay = self._difference(entries), replay_of(self.validations, entries)
        # A policy that was trained in a simulator has already been charged for leaving the log.
        guessed = replay.extrapolated(gain, excused=0.5 if own.simulator else 0)
        # The policy from all rows may have found a way out of the log that the folds' did not.
        delivered = replay_of(self.validations, [ByTask(own.policies)] * len(entries))
        if novelty := max(replay.novelty, delivered.novelty):
            # What is only doubted in a value is shunned in a choice: the gain may go, and a whole spread with it.
            guessed = max(guessed, novelty * (abs(gain) + replay.stake))
        if unsupported := Overlap.of(replay).unsupported:
            guessed = max(guessed, unsupported * max(abs(gain), replay.stake))
        owed = unpaid(replay, gain) + clear_cost(replay)
        return HeldOutGain(gain, error, own.rank, own.policies.has_effects, guessed + owed)

    def _score(self, entries: list[list[ByTask]]) -> None:
        estimand = self.estimand
        logged = logger_scores(estimand, steady=len(estimand.log.episodes) < LEAST_CLUSTERS).of(self._sampled)

        def score(fold: int, target: ByTask) -> dict[str, Scores]:
            replay = replay_of([self.validations[fold]], [target])
            assessment = Assessment(replay)
            if self.shape.follows_luck:
                return {"": assessment.stepwise.of(self._sampled)}
            # With one step the doubly robust score is unbiased, and a model could only add its own bias.
            found = (
                assessment.scores("model") | assessment.scores("simulator")
                if len(estimand.recorded) > 1
                else {"": Marginalized().scores(replay)}
            )
            own = {name: scores.of(self._sampled) for name, scores in found.items() if scores}
            return {name: scores - logged.within(scores.sizes > 0) for name, scores in own.items()}

        parallel_map(lambda validation: [part.design for part in validation.parts], self.validations)
        jobs = [*dict.fromkeys(job for each in entries for job in enumerate(each) if job not in self._gains)]
        self._gains |= zip(jobs, parallel_map(lambda job: score(*job), jobs), strict=True)

    def _difference(self, ones: list[ByTask], others: list[ByTask] | None = None) -> tuple[float, float]:
        """The gain of each fold's one over its other, or over the logger, and the standard error."""
        folds = range(len(self.validations))
        by_fold = [(self._gains[fold, ones[fold]], others and self._gains[fold, others[fold]]) for fold in folds]
        kinds = [
            name for name in by_fold[0][0] if all(name in one and name in (other or one) for one, other in by_fold)
        ]
        by_kind = {name: [one[name] - other[name] if other else one[name] for one, other in by_fold] for name in kinds}
        simulated, gains = by_kind.pop(SIMULATOR, None), [*by_kind.values()]
        scores = [reduce(add, each) for each in gains]
        estimand, units = self.estimand, self._sampled
        clusters = units if len(estimand.log.episodes) < LEAST_CLUSTERS else estimand.owners[units]
        inference = inference_for(estimand, scores[0].sizes > 0, clusters, among=units)
        error = inference.error(scores)
        if len(estimand.recorded) > 1 and len(folds) > 1:
            # Folds that part ways show an extrapolation that their own standard errors do not.
            estimates = np.mean([[each.estimate for each in own] for own in gains], axis=0)
            error = max(error, float(np.ptp(estimates)) / len(folds))
        gain = float(np.mean([each.estimate for each in scores]))
        if others is None and FIRST_ORDER in by_kind:
            # The models have forgotten what it remembers, so they cannot outvote it.
            gain = min(gain, reduce(add, by_kind[FIRST_ORDER]).estimate)
        if simulated is None:
            return gain, error
        total = reduce(add, simulated)
        doubt = float(np.hypot(inference.error([total]), between_folds([each.estimate for each in simulated])))
        both = reconciled(Interval.around(gain, error, 1e6), Interval.around(total.estimate, doubt, 1e6))
        return both.estimate, min(error, doubt)
