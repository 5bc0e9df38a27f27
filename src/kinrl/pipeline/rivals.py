"""Simpler things to do than the policy: one action always, or treating only those with the most to gain."""

from collections.abc import Sequence

import numpy as np

from kinrl.arrays import sums_by
from kinrl.evaluation.assessment import inference_for
from kinrl.evaluation.excursions import outcomes
from kinrl.evaluation.inference import Scores
from kinrl.evaluation.targets import ByTask, always, constant
from kinrl.learners.shape import LogShape
from kinrl.model_selection.validation import ValidationFold
from kinrl.pipeline.results import Targeting
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.tasks import TaskPolicies
from kinrl.settings import Settings

_MOST_CONSTANTS = 6
_SHARES = np.linspace(0.1, 1, 10).round(1)


def best_constant(
    validation: ValidationFold, policies: TaskPolicies, settings: Settings, shape: LogShape
) -> ByTask | None:
    """Chosen on the fold's training rows. None where the learner was not asked to consider such rules, or where
    no model could tell how one action wears out."""
    log, choice = validation.estimand.log, policies.pool
    if shape.wears_unseen:
        return None
    if choice.planning and (chances := choice.planning.constant) is not None:
        chosen = always(int(chances.argmax()), log) if chances.max() == 1 else None
        return chosen or constant(DeterministicController.constant(chances, len(log.codebook.columns)))
    if settings.is_capped or log.roles.guard or (choice.q is None and settings.method != "auto") or settings.uses_gibbs:
        return None
    part = max(validation.parts, key=lambda each: len(each.rows))
    episodes, known = part.log.episodes, ~part.held
    counts = np.bincount(episodes.moves[known], minlength=episodes.action_count + 1)[:-1]
    if not counts.any():
        return None
    if not shape.steered:
        regressors = validation.regressors
        means = regressors.outcomes(regressors.features(part.log)[known])[:, :-1]
        means = episodes.row_weights[known] @ means
        return always(int(np.where(counts > 0, means, -np.inf).argmax()), log)

    def worth(target: ByTask) -> float:
        replay = validation.replays(target)[validation.parts.index(part)]
        firsts = episodes.firsts
        q = replay.critic.at_steps(replay.design.matrix[firsts], np.zeros(len(firsts), int)) if replay.critic else 0
        return float((q * replay.chances[firsts]).sum())

    return max(
        (always(int(action), log) for action in np.argsort(-counts)[:_MOST_CONSTANTS] if counts[action]), key=worth
    )


def targeting(validations: Sequence[ValidationFold], by_fold: Sequence[TaskPolicies]) -> tuple[Targeting, ...]:
    """The Qini curve, from doubly robust scores. Each fold ranks its rows by a model of other rows."""
    estimand = validations[0].estimand
    default, units = estimand.log.codebook.default_action, len(estimand.units)
    totals, sizes = np.zeros((len(_SHARES), units)), np.zeros(units)
    for validation, policies in zip(validations, by_fold, strict=True):
        for part in validation.parts:
            episodes, held, regressors, q = part.log.episodes, part.held, validation.regressors, policies.pool.q
            predicted = regressors.outcomes(regressors.features(part.log))[held, :-1]
            scores = q.scores(q.memories(episodes))[held] if q and q.unit else predicted
            others = episodes.open_choices[held] & (np.arange(episodes.action_count) != default)
            treatable, rows = others.any(axis=1) & episodes.open_actions[held, default], np.arange(held.sum())
            best, actions = np.where(others, scores, -np.inf).argmax(axis=1), episodes.actions[held]
            surprises = (
                outcomes(episodes, estimand.lags)[held] - predicted[rows, actions]
            ) / episodes.known_propensities[held]
            gains = (
                predicted[rows, best]
                - predicted[:, default]
                + surprises * ((actions == best) * 1.0 - (actions == default))
            )
            leads = np.where(treatable, scores[rows, best] - scores[:, default], -np.inf)
            # Ties are broken at random, since the log's order may follow the outcome.
            ranks = np.argsort(np.lexsort((np.random.default_rng(part.seed).random(len(rows)), -leads))) / max(
                treatable.sum(), 1
            )
            cases = estimand.units.episode_weights[part.units]
            totals += [sums_by(part.units, cases * gains * treatable * (ranks < share), units) for share in _SHARES]
            sizes += np.bincount(part.units, cases, units)
    inference = inference_for(estimand, sizes > 0, np.arange(units))
    return tuple(
        Targeting(float(share), inference.interval([Scores(own, sizes, np.zeros(units))]))
        for share, own in zip(_SHARES, totals, strict=True)
    )
