"""The values that a fit reports, and the value of any policy on any log."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from kinrl.constraints.quotas import Quotas, periods_of, rationed
from kinrl.effects.trials import effects_of
from kinrl.evaluation.assessment import Assessment
from kinrl.evaluation.comparison import Comparison
from kinrl.evaluation.estimand import Estimand
from kinrl.evaluation.folds import Fold
from kinrl.evaluation.replay import Target, score_rows
from kinrl.evaluation.targets import ByRow, ByTask, pooled
from kinrl.evaluation.value import ESTIMATED, Value
from kinrl.evaluation.weights import discounted
from kinrl.kernels.pool import parallel_map
from kinrl.learners.shape import LogShape
from kinrl.learners.simulated import NAME as SIMULATOR
from kinrl.learners.simulated import Simulated
from kinrl.logs.checks.misfit import propensity_misfit
from kinrl.logs.covariates import Covariate
from kinrl.logs.episodes import FRESH
from kinrl.logs.log import Log
from kinrl.model_selection.cross_fitting import CrossFitting
from kinrl.model_selection.selector import Selected
from kinrl.model_selection.splits import latest, make_folds
from kinrl.model_selection.validation import ValidationFold, replay_of, validations_for
from kinrl.pipeline.named_policies import Named, target_of
from kinrl.pipeline.results import Evaluation, Result
from kinrl.pipeline.rivals import best_constant, targeting
from kinrl.policies.mixtures import exploring
from kinrl.policies.tasks import TaskPolicies
from kinrl.preprocessing.estimands import as_logged, estimand_of, in_canonical_order
from kinrl.settings import Settings

_MAX_GROUP_VALUES = 50
_NOTICEABLE = 0.01
_UNTRIED_AMOUNTS = "In {:.0%} of rows the policy gives an amount unlike any that was logged, so no interval is given."


def assess(
    validations: Sequence[ValidationFold],
    outcome: Selected,
    settings: Settings,
    shape: LogShape,
    baseline: Named | None,
    finished: Callable[[], None],
) -> Evaluation:
    """Value each fold's policies on its held-out rows, beside the logger and simpler rivals."""
    estimand, delivered = validations[0].estimand, outcome.delivered
    log, by_fold = estimand.log, [each.policies for each in outcome.by_fold]
    targets: dict[str, Sequence[Target]] = {"policy": [as_delivered(each, settings, log) for each in outcome.by_fold]}
    if not settings.holdout:
        targets["delivered"] = [as_delivered(ByTask(delivered), settings, log)] * len(validations)
    constants = parallel_map(lambda job: best_constant(*job, settings, shape), zip(validations, by_fold, strict=True))
    if None not in constants:
        targets["constant"] = constants  # type: ignore[assignment]
    if delivered.partition.count > 1 or (
        delivered.traits and any(each.kind != "feature" for each in delivered.traits.traits)
    ):
        targets["pooled"] = [*map(pooled, by_fold)]
    if baseline is not None:
        targets["baseline"] = [target_of(baseline, log)] * len(validations)
    replays = {name: replay_of(validations, each) for name, each in targets.items()}
    score_rows([*replays.values()])
    finished()

    own, whole = replays.pop("policy"), replays.pop("delivered", None)
    assessment = Assessment(own, delivered=whole, optimism=outcome.optimism)
    value = Comparison(assessment).value()
    finished()
    groups = [delivered.tasks[delivered.partition.labels == group] for group in range(delivered.partition.count)]
    valued = np.unique(estimand.units.tasks[own.counted > 0])
    by_group = (
        [Comparison(assessment, tasks=tasks).value() if np.isin(tasks, valued).any() else None for tasks in groups]
        if 1 < len(groups) <= _MAX_GROUP_VALUES
        else []
    )
    # The policy in service would be flattered by the rows that it was learnt from.
    fresh = {"baseline": estimand.units.record[FRESH][estimand.units.firsts]} if FRESH in log.episodes.record else {}
    rivals = {
        name: Comparison(assessment, Assessment(replay), among=fresh.get(name)).value()
        for name, replay in replays.items()
    }
    if "baseline" in rivals:
        rivals["baseline"] = _within_logged_amounts(rivals["baseline"], baseline)
    finished()

    misfit = estimand.tried is None and propensity_misfit(log.episodes, log.codebook.actions)
    folds = [validation.fold for validation in validations]
    effects = effects_of(
        as_logged(estimand, settings),
        settings.lags,
        held_out_groups(folds, by_fold, delivered),
        tried=estimand.tried,
        intervals=not (misfit and misfit.fatal),
        attrition=estimand.attrition and (-estimand.attrition if log.roles.minimize else estimand.attrition),
    )
    finished()
    best = Counter(int(each.policies.pool.policy.emission.argmax()) for each in constants if each).most_common(1)  # type: ignore[attr-defined]
    return Evaluation(
        _in_log_units(value, estimand),
        tuple(each and _in_log_units(each, estimand) for each in by_group),
        {name: _in_log_units(each, estimand) for name, each in rivals.items()},
        effects,
        log.codebook.actions[best[0][0]] if "constant" in rivals else None,
        targeting=targeting(validations, by_fold)
        if log.has_default_action and not shape.steered and value.per_decision.low is not None
        else (),
    )


def on_holdout(
    procedure: CrossFitting, estimand: Estimand, fold: Fold, rng: np.random.Generator
) -> tuple[Selected, list[ValidationFold]]:
    """Learn and choose without the fold, which then judges the very policy delivered."""
    outcome = procedure.cross_fitted(estimand.select(np.flatnonzero(~fold.held)), rng, valued=False)[0]
    grouped = None if outcome.delivered.pool.policy.reads_numbers else outcome.delivered
    return replace(outcome, by_fold=[ByTask(outcome.delivered)]), validations_for(
        estimand, procedure.shape, [fold], [grouped], rng
    )


def on_latest(procedure: CrossFitting, estimand: Estimand, outcome: Selected, rng: np.random.Generator) -> Value | None:
    """Whether the gain survives drift: the winning candidate is learnt again from the earlier episodes alone."""
    if (fold := latest(estimand.log)) is None:
        return None
    winner = outcome.selection.winner if outcome.selection else ""
    if winner != SIMULATOR and procedure.settings.method != SIMULATOR:
        learners = [each for each in procedure.learners if not isinstance(each, Simulated)]
        procedure = replace(procedure, learners=learners)
    candidates = procedure.fits(estimand.log, [(fold, rng)])[0].candidates
    policies = candidates.get(winner, next(iter(candidates.values()))).policies
    validations = validations_for(
        estimand, procedure.shape, [fold], [None if policies.pool.policy.reads_numbers else policies], rng
    )
    target = as_delivered(ByTask(policies), procedure.settings, estimand.log)
    return _in_log_units(Comparison(Assessment(replay_of(validations, [target]))).value(), estimand)


def value_of(
    policy: Named,
    given: Log,
    settings: Settings,
    rng: np.random.Generator,
    *,
    anytime: bool = False,
    baseline: Named | None = None,
) -> Value:
    """The value of a policy that is given, not learnt. With a `baseline`, that stands in for the logger."""
    warnings = [ESTIMATED] * (given.episodes.propensities is None)
    log, order = in_canonical_order(given)
    estimand = estimand_of(log, settings, rng)

    def target_for(named: Named) -> Target:
        if isinstance(named, ByRow) and order is not None:
            return replace(named, probabilities=named.probabilities[order])
        found = target_of(named, estimand.log)
        capacity = named.settings.capacity if isinstance(named, Result) else {}
        return _within_capacity(found, capacity, estimand.log) if capacity and isinstance(found, ByTask) else found

    target = target_for(policy)
    # The folds serve only the models of the value.
    shape = LogShape.of(estimand.log)
    folds = make_folds(estimand.log.episodes, settings.fold_count(simulated=shape.simulated), rng, personal=False)
    grouped = (
        target.policies.changed(lambda choice, _: replace(choice, planning=None))
        if isinstance(target, ByTask) and isinstance(policy, Result) and not policy.trained.pool.q
        else None
    )
    validations = validations_for(estimand, shape, folds, [grouped] * len(folds), rng)
    rival = None if baseline is None else Assessment(replay_of(validations, [target_for(baseline)] * len(folds)))
    value = Comparison(Assessment(replay_of(validations, [target] * len(folds))), rival, anytime=anytime).value()
    for named in (policy, baseline):
        value = _within_logged_amounts(value, named)
    return replace(_in_log_units(value, estimand), warnings=(*warnings, *value.warnings))


def _within_logged_amounts(value: Value, policy: Named | None) -> Value:
    if not (isinstance(policy, ByRow) and policy.untried):
        return value
    value = replace(value, support=min(value.support or 0, 1 - policy.untried))
    # Even a few doses that nobody has had could do any harm.
    return value.without_verdict(_UNTRIED_AMOUNTS.format(policy.untried)) if policy.untried > _NOTICEABLE else value


def held_out_groups(folds: Sequence[Fold], by_fold: Sequence[TaskPolicies], trained: TaskPolicies) -> Covariate | None:
    """Each row's group as found without it, numbered as the final group that it shares most tasks with; or -1.

    The final groups were chosen because their rewards differ, so their own rows would overstate by how much.
    """
    count = trained.partition.count
    if count == 1:
        return None
    labels = np.full(len(folds[0].pieces), -1, np.int32)
    for fold, own in zip(folds, by_fold, strict=True):
        if own.partition.count == 1:
            continue
        final = trained.groups_of(own.tasks)
        known = final >= 0
        shared = csr_array(
            (np.ones(known.sum()), (own.partition.labels[known], final[known])), (len(own.choices), count)
        )
        matches = np.append(shared.argmax(axis=1), -1)  # The spare last place serves tasks that the fold never saw.
        labels[fold.held] = matches[own.groups_of(fold.pieces.tasks[fold.held])]
    return Covariate(folds[0].pieces.per_row(labels), tuple(map(str, range(count))))


def as_delivered(target: ByTask, settings: Settings, log: Log) -> Target:
    """Exploring, and within any capacity."""
    if settings.explore:
        actions = len(log.codebook.actions)
        target = ByTask(
            target.policies.changed(
                lambda choice, _: replace(choice, policy=exploring(choice.policy, settings.explore, actions))
            )
        )
    return _within_capacity(target, settings.capacity, log) if settings.capacity else target


def _within_capacity(target: ByTask, capacity: Mapping[str, int], log: Log) -> ByRow:
    """What `act` would have given the rows of each period."""
    episodes, q, rng = log.episodes, target.policies.pool.q, np.random.default_rng(0)
    chances = np.concatenate([target.policies.replay(part) for part, _ in episodes.stretches()], dtype=float)
    gains = np.zeros(chances.shape)
    for part, span in episodes.stretches() if q else ():
        assert q is not None
        gains[span, : q.action_count] = q.scores(q.memories(part))
    periods, opened, quotas = periods_of(log), episodes.open_choices, Quotas.of(log.codebook, capacity)
    order = np.flatnonzero(episodes.available)[np.argsort(periods[episodes.available], kind="stable")]
    for rows in np.split(order, np.flatnonzero(np.diff(periods[order])) + 1):
        chances[rows] = rationed(chances[rows], rng.random(len(rows)), gains[rows], opened[rows], quotas, rng)
    return ByRow(chances.astype(np.float32))


def _in_log_units(value: Value, estimand: Estimand) -> Value:
    if estimand.level:
        episodes = estimand.log.episodes
        steps = discounted(episodes, np.ones(episodes.rows), estimand.discounts)
        value = value.shifted(estimand.level * float(np.average(steps, weights=episodes.episode_weights)))
    return value.negated() if estimand.log.roles.minimize else value
