"""The held-out test of each guard, and what loosening it would gain."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kinrl.arrays import Floats
from kinrl.evaluation.assessment import Assessment
from kinrl.evaluation.comparison import Comparison
from kinrl.evaluation.targets import ByTask
from kinrl.learners.guards import margin_of
from kinrl.learners.shape import LogShape
from kinrl.logs.conditions import Guard, parse_guard
from kinrl.logs.episodes import DECAY, outcome_key
from kinrl.logs.log import Log
from kinrl.model_selection.selector import Selected
from kinrl.model_selection.validation import ValidationFold, replay_of, validations_for
from kinrl.pipeline.results import GuardTest
from kinrl.pipeline.valuation import as_delivered
from kinrl.preprocessing.estimands import about
from kinrl.settings import Settings

_ONE_SIDED = 1.645 / 1.96
_MULTIPLIERS = (0, *np.geomspace(0.03, 30, 16))


def guard_tests(
    given: Log,
    validations: Sequence[ValidationFold],
    outcome: Selected,
    settings: Settings,
    shape: LogShape,
    rng: np.random.Generator,
) -> tuple[GuardTest, ...]:
    """Each outcome is valued as a reward is, on the same folds, and without a discount."""
    if not given.roles.guard:
        return ()
    estimand, found = validations[0].estimand, []
    episodes, folds = estimand.log.episodes, [validation.fold for validation in validations]
    targets = [as_delivered(each, settings, estimand.log) for each in outcome.by_fold]
    delivered = [as_delivered(ByTask(outcome.delivered), settings, estimand.log)] * len(validations)
    record = {key: values for key, values in episodes.record.items() if key != DECAY}
    plain = replace(
        estimand, log=replace(estimand.log, episodes=replace(episodes, record=record)), discount=1.0, lags=0
    )
    for guard in map(parse_guard, given.roles.guard):
        complete = episodes.record[outcome_key(guard.column)]
        logger = float(np.average(complete, weights=episodes.row_weights))
        margin = margin_of(complete) * (guard.limit is None)
        limit = logger + guard.sign * margin if guard.limit is None else guard.limit
        # Counted from the limit, the sum has the sign of the mean however long the policy's episodes are.
        slack = limit - given.episodes.record[outcome_key(guard.column)]
        own = about(plain, slack, slack, guard.sign, None, rng)
        recut = [
            replace(fold, pieces=replace(fold.pieces, rewards=own.log.episodes.rewards, record=own.log.episodes.record))
            for fold in folds
        ]
        own_validations = validations_for(own, replace(shape, simulator_judges=False), recut, [None] * len(folds), rng)
        replay = replay_of(own_validations, targets)
        value = Comparison(Assessment(replay)).value()
        steps = float(own.discounts[: episodes.longest] @ _reached(episodes.lengths))
        shortfall = (
            Assessment(replay, delivered=replay_of(own_validations, delivered)).shortfall(replay.counted > 0) / steps
        )
        room = value.gain * (1 / steps) + margin if guard.limit is None else value.policy * (1 / steps) + own.level
        found.append(
            GuardTest(
                guard.column,
                guard.sign,
                limit,
                margin,
                logger,
                room.extended(shortfall, 0) * -guard.sign + limit,
                room.stretched(_ONE_SIDED).extended(shortfall, 0).verdict == "better",
                ()
                if shape.looks_ahead
                else _frontier(validations, own_validations, guard, limit - guard.sign * own.level),
            )
        )
    return tuple(found)


def _reached(lengths: np.ndarray) -> Floats:
    """`[steps]`: the share of episodes that have each."""
    return 1 - np.bincount(lengths).cumsum()[:-1] / len(lengths)


def _frontier(
    validations: Sequence[ValidationFold], others: Sequence[ValidationFold], guard: Guard, limit: float
) -> tuple[tuple[float, float], ...]:
    """The outcome's mean and the gain for each decision, as the price of the outcome falls. Each fold's rows are
    decided by regressions on other rows, and scored doubly robustly."""
    totals, count = np.zeros((len(_MULTIPLIERS), 2)), 0.0
    spreads = [each[0].estimand.log.episodes.rewards.std() or 1 for each in (validations, others)]
    for pair in zip(validations, others, strict=True):
        part = pair[0].parts[0]
        episodes, held = part.log.episodes, part.held
        rows, actions, weights = np.arange(held.sum()), episodes.actions[held], episodes.row_weights[held]
        predicted = [each.regressors.outcomes(each.regressors.features(part.log))[held, :-1] for each in pair]
        seen = [each.estimand.log.episodes.rewards[part.rows][held] for each in pair]
        for total, multiplier in zip(totals, _MULTIPLIERS, strict=True):
            scores = predicted[0] / spreads[0] + multiplier * predicted[1] / spreads[1]
            chosen = np.where(episodes.open_choices[held], scores, -np.inf).argmax(axis=1)
            ratios = (chosen == actions) / episodes.known_propensities[held]
            reward, slack = (
                each[rows, chosen] + ratios * (own - each[rows, actions])
                for each, own in zip(predicted, seen, strict=True)
            )
            total += weights @ slack, weights @ (reward - seen[0])
        count += float(weights.sum())
    return tuple(sorted({(float(limit - guard.sign * slack), float(gain)) for slack, gain in totals / count}))
