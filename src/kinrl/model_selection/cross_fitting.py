"""Running every learner that suits a log, with and without each fold, and choosing among what they offer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from kinrl.constraints.caps import Cap, within_caps
from kinrl.errors import InputError
from kinrl.evaluation.estimand import Estimand
from kinrl.evaluation.folds import Fold
from kinrl.kernels.cluster import dispatch, takes_shards
from kinrl.kernels.pool import has_spare_threads, parallel_map
from kinrl.learners.protocol import Candidate, Earlier, Learner, Training
from kinrl.learners.registry import LEARNERS
from kinrl.learners.shape import LogShape
from kinrl.logs.labels import listing
from kinrl.logs.log import Log
from kinrl.logs.splits import manageable_pieces, piecewise
from kinrl.model_selection.selector import FoldFit, Selected, Selector
from kinrl.model_selection.splits import make_folds
from kinrl.model_selection.validation import ValidationFold, validations_for
from kinrl.policies.tasks import TaskPolicies
from kinrl.preprocessing.derived_columns import without_unearned_time
from kinrl.preprocessing.estimands import for_learners
from kinrl.settings import Settings


@dataclass(frozen=True, eq=False)
class CrossFitting:
    """How a log is to be learnt from."""

    learners: Sequence[Learner]
    settings: Settings
    shape: LogShape
    caps: tuple[Cap, ...] = ()
    earlier: Earlier | None = None
    finished: Callable[[], None] = lambda: None
    """Hears of each set of rows that has been learnt from."""

    def cross_fitted(
        self, estimand: Estimand, rng: np.random.Generator, *, valued: bool
    ) -> tuple[Selected, list[ValidationFold]]:
        """Unless the policy is to be `valued`, folds are fitted only if there is a choice to make."""
        log, settings = estimand.log, self.settings
        training, splitting, judging = rng.spawn(3)
        count, personal = settings.fold_count(simulated=self.shape.simulated), settings.sharing != "pool"
        folds = make_folds(log.episodes, count, splitting, personal=personal)
        # A log of one piece has nothing to hold out, and gets no interval.
        jobs = [*zip(folds, splitting.spawn(len(folds)), strict=True)] if len(folds) > 1 else []
        whole, *fits = self.fits(log, [(None, training), *(jobs if valued else [])])
        first, *others = whole.candidates.values()
        if not (valued or others or first.policies.pool.q or settings.leaves):
            return Selected(first.finished(), [], None), []
        fits = fits or self.fits(log, jobs) or [whole]
        # Each of two folds holds out just the rows that the other learnt from.
        simulators = [fit.simulator for fit in reversed(fits)] if len(fits) == 2 else []
        validations = validations_for(estimand, self.shape, folds, [*map(_grouped, fits)], judging, simulators)
        selected = Selector(validations, fits, self.shape).decide(whole, settings, self.caps)
        return replace(selected, simulator=whole.simulator), validations

    def fits(self, log: Log, jobs: Sequence[tuple[Fold | None, np.random.Generator]]) -> list[FoldFit]:
        """From all rows but each fold's. Whole jobs go to a cluster, unless their own E-steps are worth sending."""
        settings, caps, trainings = self.settings, self.caps, []
        for fold, rng in jobs:
            own = for_learners(self._sample(log, fold, rng))
            own = without_unearned_time(own, settings) if fold else own
            earlier = None if fold else self.earlier
            trainings.append(Training(own, settings, self.shape, rng, caps, earlier, delivered=not fold))
        here = settings.learns_from_every_row and all(takes_shards(each.log.episodes.rows) for each in trainings)
        seeds = [int(each.rng.integers(2**32)) for each in trainings]
        # Each process would load JAX and compile a simulator's updates anew, which threads do once.
        costly_to_move = settings.learns_from_every_row or (self.shape.simulated and has_spare_threads())
        plain = all(each in LEARNERS for each in self.learners) and not costly_to_move
        work = [partial(_candidates, self.learners, each) for each in trainings]
        found = dispatch(work, self.finished, here=here, plain=plain)
        return [FoldFit(each.log, own, seed) for each, own, seed in zip(trainings, found, seeds, strict=True)]

    def _sample(self, log: Log, fold: Fold | None, rng: np.random.Generator) -> Log:
        chosen: np.ndarray
        pieces, chosen = (
            (fold.pieces, np.flatnonzero(~fold.held)) if fold else (log.episodes, np.arange(len(log.episodes)))
        )
        if not self.settings.learns_from_every_row:
            pieces, chosen = manageable_pieces(pieces, chosen, rng)
        whole = pieces is log.episodes and len(chosen) == len(pieces)
        return replace(log, origin=None) if whole else piecewise(log, pieces, chosen)


def learners_for(shape: LogShape, settings: Settings) -> list[Learner]:
    return [learner for learner in LEARNERS if learner.suits(shape, settings)]


def _candidates(learners: Sequence[Learner], training: Training) -> dict[str, Candidate]:
    trainings = [replace(training, rng=rng) for rng in training.rng.spawn(len(learners))]
    found = parallel_map(lambda job: [*job[0].candidates(job[1])], zip(learners, trainings, strict=True))
    if not (candidates := [each for own in found for each in own]):
        raise InputError("No learner offered a policy for this log.")
    if len({each.name for each in candidates}) < len(candidates):
        raise InputError(
            f"Two candidates share a name, among {listing(each.name for each in candidates)}. Rename yours."
        )
    if training.delivered:
        # Two that came to the same need no contest, though the folds' may differ.
        firsts = {each.policies: each for each in reversed(candidates)}
        candidates = [each for each in candidates if firsts[each.policies] is each]
    limits = training.caps, training.settings.explore, training.log.episodes, training.rng
    capped = cache(lambda policies: within_caps(policies, *limits))
    return {each.name: replace(each, policies=capped(each.policies)) for each in candidates}


def _grouped(fit: FoldFit) -> TaskPolicies | None:
    """The groups by which to judge: those of a candidate that has a policy for each."""
    return next(
        (each.policies for each in fit.candidates.values() if not each.policies.pool.policy.reads_numbers), None
    )
