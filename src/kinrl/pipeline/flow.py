"""The whole job: a log goes in; a policy for each task, and its value on held-out episodes, come out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kinrl.evaluation.targets import ByRow
from kinrl.learners.protocol import Earlier, Learner
from kinrl.learners.shape import LogShape
from kinrl.learners.trees import with_relevance
from kinrl.logs.episodes import OUTDATED
from kinrl.logs.log import Log
from kinrl.model_selection.cross_fitting import CrossFitting, learners_for
from kinrl.model_selection.splits import held_back
from kinrl.pipeline.assembly import packed
from kinrl.pipeline.guard_tests import guard_tests
from kinrl.pipeline.named_policies import Named
from kinrl.pipeline.progress import Meter, Progress
from kinrl.pipeline.results import Result
from kinrl.pipeline.valuation import assess, on_holdout, on_latest
from kinrl.preprocessing.estimands import estimand_of, for_learners, in_canonical_order
from kinrl.preprocessing.options import caps_of, learning_settings
from kinrl.settings import Settings


def run(
    given: Log,
    settings: Settings,
    baseline: Named | None = None,
    progress: Progress | None = None,
    earlier: Earlier | None = None,
    own: Sequence[Learner] = (),
    *,
    built_in: bool = True,
) -> Result:
    """`own` holds the user's learners, which compete with those that are `built_in`."""
    preparing, learning, valuing = np.random.default_rng(settings.seed).spawn(3)
    meter = Meter(progress, settings)
    log, order = in_canonical_order(current_part(given))
    if isinstance(baseline, ByRow) and order is not None:
        baseline = replace(baseline, probabilities=baseline.probabilities[order])
    estimand = estimand_of(log, settings, preparing)
    shape = LogShape.of(for_learners(estimand.log))
    if settings.folds is None:
        settings = replace(settings, folds=settings.fold_count(simulated=shape.simulated))
    taught = learning_settings(log, estimand, settings)
    learners = [*(learners_for(shape, settings) if built_in else []), *own]
    procedure = CrossFitting(learners, taught, shape, caps_of(log, settings), earlier, meter.learnt)

    if settings.holdout:
        outcome, validations = on_holdout(
            procedure, estimand, held_back(estimand.log.episodes, settings.holdout, learning), learning
        )
    else:
        outcome, validations = procedure.cross_fitted(estimand, learning, valued=bool(settings.folds))
        # Learners that would slow every fit of labels are held in reserve.
        reserves = [each for each in learners_for(replace(shape, refuted=True), settings) if each not in learners]
        if built_in and reserves and any(each.refuted and each.follows_states for each in validations):
            procedure = replace(procedure, learners=[*learners, *reserves])
            outcome, validations = procedure.cross_fitted(estimand, learning, valued=bool(settings.folds))

    evaluation = None
    if settings.folds or settings.holdout:
        meter.valuing()
        evaluation = assess(validations, outcome, settings, shape, baseline, meter.valued)
        evaluation = replace(evaluation, guards=guard_tests(log, validations, outcome, settings, shape, valuing))
        evaluation = replace(evaluation, latest=on_latest(procedure, estimand, outcome, valuing))
    delivered = with_relevance(outcome.delivered, estimand.log, valuing)
    return replace(
        packed(given, settings, delivered, evaluation, outcome.selection),
        simulator=outcome.simulator and outcome.simulator.shifted(estimand.level),
    )


def current_part(log: Log) -> Log:
    """Without the episodes from before the world changed."""
    outdated = log.episodes.record.get(OUTDATED)
    return log if outdated is None else log.select(np.flatnonzero(~outdated[log.episodes.lasts]))
