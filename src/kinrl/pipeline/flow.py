"""The whole job: a log goes in; a policy for each task, and its value on held-out episodes, come out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kinrl.learners.protocol import Earlier, Learner
from kinrl.learners.shape import LogShape
from kinrl.learners.trees import with_relevance
from kinrl.logs.episodes import OUTDATED
from kinrl.logs.log import Log
from kinrl.pipeline.assessing import assess, on_holdout, on_latest
from kinrl.pipeline.crossfit import held_back
from kinrl.pipeline.guard_tests import guard_tests
from kinrl.pipeline.learning import Course, learners_for
from kinrl.pipeline.packing import packed
from kinrl.pipeline.preparing import caps_of, for_learners, in_canonical_order, learning_settings, question_of
from kinrl.pipeline.progress import Meter, Progress
from kinrl.pipeline.results import Result
from kinrl.pipeline.targets import ByRow, Named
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
    question = question_of(log, settings, preparing)
    shape = LogShape.of(for_learners(question.log))
    if settings.folds is None:
        settings = replace(settings, folds=settings.fold_count(simulated=shape.simulated))
    taught = learning_settings(log, question, settings)
    learners = [*(learners_for(shape, settings) if built_in else []), *own]
    course = Course(learners, taught, shape, caps_of(log, settings), earlier, meter.learnt)

    if settings.holdout:
        outcome, judges = on_holdout(
            course, question, held_back(question.log.episodes, settings.holdout, learning), learning
        )
    else:
        outcome, judges = course.cross_fitted(question, learning, valued=bool(settings.folds))

    evaluation = None
    if settings.folds or settings.holdout:
        meter.valuing()
        evaluation = assess(judges, outcome, settings, shape, baseline, meter.valued)
        evaluation = replace(evaluation, guards=guard_tests(log, judges, outcome, settings, shape, valuing))
        evaluation = replace(evaluation, latest=on_latest(course, question, outcome, valuing))
    delivered = with_relevance(outcome.delivered, question.log, valuing)
    return replace(
        packed(given, settings, delivered, evaluation, outcome.selection),
        simulator=outcome.simulator and outcome.simulator.shifted(question.level),
    )


def current_part(log: Log) -> Log:
    """Without the episodes from before the world changed."""
    outdated = log.episodes.record.get(OUTDATED)
    return log if outdated is None else log.select(np.flatnonzero(~outdated[log.episodes.lasts]))
