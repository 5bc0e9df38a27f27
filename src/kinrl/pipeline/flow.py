"""The whole job: a log goes in; groups, a policy for each, and a held-out value come out."""

from collections.abc import Callable
from itertools import count

import numpy as np

from kinrl.errors import InputError
from kinrl.kernels.pool import spread
from kinrl.logs.log import Log
from kinrl.pipeline.assessing import assess
from kinrl.pipeline.crossfit import held_back, make_folds
from kinrl.pipeline.placing import with_features
from kinrl.pipeline.preparing import caps_of, net_of_costs, with_propensities
from kinrl.pipeline.results import Facts, Result, Trained
from kinrl.pipeline.rivals import Named
from kinrl.pipeline.settings import Settings
from kinrl.pipeline.training import Earlier, train
from kinrl.pipeline.valuing import Fold

Progress = Callable[[str, float], None]


def run(
    given: Log,
    settings: Settings,
    baseline: Named | None,
    progress: Progress | None,
    earlier: Earlier | None = None,
) -> Result:
    report, finished = progress or (lambda stage, share: None), count(1)
    preparing, training, splitting, valuing = np.random.default_rng(settings.seed).spawn(4)
    log = with_propensities(net_of_costs(given, settings.cost), preparing)
    caps = caps_of(log, settings)

    def trained_without(fold: Fold, rng: np.random.Generator) -> Trained:
        trained = train(fold.pieces, settings, caps, rng, among=np.flatnonzero(~fold.held))
        report("Learning again without each fold", next(finished) / (settings.folds + 2))
        return trained

    report("Finding groups and learning policies", 0)
    if settings.holdout:
        folds = [held_back(log, settings.holdout, splitting)]
        if folds[0].held.all() or not folds[0].held.any():
            raise InputError(
                f"--holdout {settings.holdout:g} leaves no episodes on one side. Leave it out, or give more episodes."
            )
        trained = trained_without(folds[0], training)
        by_fold = [trained]
    else:
        trained = train(log.episodes, settings, caps, training, earlier=earlier)
        report("Learning again without each fold", next(finished) / (settings.folds + 2))
        folds = (
            make_folds(log, settings.folds, splitting, grouped=trained.partition.count > 1) if settings.folds else []
        )
        jobs = zip(folds, splitting.spawn(len(folds)), strict=True)
        # A log of one piece has nothing to hold out, and gets no interval.
        by_fold = spread(lambda job: trained_without(*job), jobs) if len(folds) != 1 else [trained]

    report("Valuing on held-out episodes", (settings.folds + 1) / (settings.folds + 2))
    findings = assess(log, folds, by_fold, trained, settings, baseline, valuing) if folds else None
    episodes = given.episodes
    facts = Facts(
        episodes.rows,
        len(episodes),
        given.notes,
        given.dropped,
        episodes.propensities is None,
        episodes.fingerprint,
    )
    codebook = folds[0].log.codebook if settings.holdout else given.codebook
    return Result(codebook, given.roles, given.task_names, facts, settings, with_features(trained, log), findings)


def extend(result: Result, old: Log, more: Log, progress: Progress | None) -> tuple[Result, Log]:
    """The result for the old log and more episodes together, and that log."""
    if more.episodes.fingerprint == old.episodes.fingerprint:
        raise InputError("These are the very episodes that the policy was fitted on. Give only the new ones.")
    both = old.recoded(result.codebook).extended(more)
    changed = np.flatnonzero(np.isin(both.task_names, more.task_names))
    # A policy that does not know of an action cannot be kept.
    changed = changed if both.codebook.actions == result.codebook.actions else np.arange(len(both.task_names))
    return run(both, result.settings, None, progress, Earlier(result.trained, changed)), both
