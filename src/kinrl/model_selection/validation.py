"""A fold with the models by which it judges policies."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kinrl.evaluation.estimand import Estimand
from kinrl.evaluation.folds import Fold, Group, HeldOut, Part
from kinrl.evaluation.replay import OnPolicy, PartReplay, Replay, Target
from kinrl.evaluation.succession import RECENT_STEPS
from kinrl.kernels.pool import parallel_map
from kinrl.learners.shape import STAGES, LogShape
from kinrl.learners.simulated import simulator_of
from kinrl.learners.transitions import FeatureRows
from kinrl.logs.splits import has_single_records, piecewise
from kinrl.models.dependence import explained_share, longest_delay, with_tail
from kinrl.models.logger_habits import logger_sees_more
from kinrl.models.sizing import sized_model
from kinrl.policies.tasks import TaskPolicies
from kinrl.preprocessing.estimands import for_learners
from kinrl.settings import Settings
from kinrl.simulator.ground import Ground
from kinrl.simulator.world import Simulator

_MODEL_ROWS = _SIMULATED_ROWS = 40_000
_MOST_GROUPS, _MISSED_SHARE = 50, 0.05
_LATE_ENDINGS, _UNFORESEEN = 12, 0.8
"""The least delay that is allowed for, where the models leave this share of the endings' variance."""


class ValidationFold(HeldOut):
    """It keeps what it has worked out about each policy."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.logged, self._replays = [*map(OnPolicy, self.parts)], dict[Target, list[PartReplay]]()

    def replays(self, target: Target) -> list[PartReplay]:
        return self._replays.setdefault(target, [PartReplay(part, target) for part in self.parts])


def replay_of(validations: Sequence[ValidationFold], targets: Sequence[Target]) -> Replay:
    """Each fold's target on that fold."""
    parts = [
        part for validation, target in zip(validations, targets, strict=True) for part in validation.replays(target)
    ]
    return Replay(validations[0].estimand, parts, [part for validation in validations for part in validation.logged])


def validations_for(
    estimand: Estimand,
    shape: LogShape,
    folds: Sequence[Fold],
    grouped: Sequence[TaskPolicies | None],
    rng: np.random.Generator,
    simulators: Sequence[Simulator | None] = (),
) -> list[ValidationFold]:
    """Labels that actions steer are judged by hidden-state models, of each fold's groups. All else is by features.

    `simulators` are any that have been learnt already, each from its fold's held-out rows alone.
    """
    log = estimand.log
    unsuited = shape.outruns_states or shape.crowded or shape.follows_luck
    modelled = shape.steered is not False and not unsuited and log.episodes.choices is None
    modelled = modelled and (shape.blind or not logger_sees_more(log))
    # Where they sway neither the logger nor, through the actions, what comes next, they would only add noise.
    past_rewards = not (shape.blind and shape.steered is False)
    steers = bool(shape.steered and shape.numbers), bool(shape.steered_labels)
    # In short records a late effect that the tests missed would be most of the level.
    lasting = past_rewards or shape.looks_ahead or log.episodes.length_is_earned or shape.steps <= RECENT_STEPS
    hindsight = has_single_records(log.episodes) and not lasting
    pitfalls = shape.follows_luck, *steers, bool(shape.local_actions), hindsight
    everyone = [Group(np.arange(len(log.task_names)))]

    def validation(
        fold: Fold, policies: TaskPolicies | None, learnt: Simulator | None, rng: np.random.Generator
    ) -> ValidationFold:
        groups = _groups(fold, policies, rng) if modelled else everyone
        seed = int(rng.integers(2**32))
        simulator = learnt or _simulator(estimand, fold, shape, rng) if shape.simulator_judges else None
        if simulator and (ground := Ground.of(log.episodes, simulator.columns)):
            # Walls are no noise to overfit, and a fold alone lacks ground that the log has covered.
            simulator = replace(simulator, ground=ground)
        return ValidationFold(estimand, fold, groups, seed, past_rewards, simulator, *pitfalls)

    jobs = zip(folds, grouped, simulators or [None] * len(folds), rng.spawn(len(folds)), strict=True)
    validations = parallel_map(lambda job: validation(*job), jobs)
    if modelled and shape.labels > 1 and _beliefs_lose_the_state(validations):
        modelled, validations = False, [replace(each, groups=everyone) for each in validations]
    if log.episodes.timing.settles and not shape.simulator_judges:
        # Regressions that are alike at every step cannot follow a policy that times its effort.
        for each in validations:
            each.delay, each.doubted = shape.steps, True
        return validations
    shown, possible = _missed_delays([part for each in validations for part in each.parts], shape)
    if possible > 1 or shape.delay > 1:
        follows_states = modelled or bool(shape.steered and shape.simulator_judges)
        for each in validations:
            each.follows_states, each.refuted, each.doubted = follows_states, shown > 1, possible > 1
            each.delay = max(0 if follows_states else shape.reach, with_tail(possible) if each.doubted else 0)
    return validations


def _beliefs_lose_the_state(validations: Sequence[ValidationFold]) -> bool:
    """Whether the row itself tells much of the reward that the beliefs do not. Columns that move each on its own
    need more hidden states than a model has, and it would value every policy as if it were like the logger."""
    parts = [part for each in validations for part in each.parts]
    shares = [
        explained_share(part.held_episodes, part.log.codebook, part.surprises.rewards) if part.by_beliefs else 0
        for part in parts
    ]
    return bool(np.average(shares, weights=[part.held.sum() for part in parts]) > _MISSED_SHARE)


def _missed_delays(parts: Sequence[Part], shape: LogShape) -> tuple[int, int]:
    """How many steps later an action clearly moves what the models did not expect, and how many later it may.

    A rise in the hazard too faint for any test can outweigh a clear gain. So where the models can hardly foresee
    endings, a late one is never ruled out.
    """
    episodes, codebook = parts[0].estimand.log.episodes, parts[0].estimand.log.codebook
    # Where nothing is earned on the way, the test of the rewards is that of the endings.
    at_risk = episodes.length_is_earned and shape.steps > STAGES and episodes.pays_on_the_way
    if not (at_risk or shape.delay > 1):
        return 0, 0
    rewards, endings = np.hstack(parallel_map(lambda part: part.surprises, parts))
    # Folds may cut a long episode into blocks, and an effect crosses from one to the next.
    rows, places = np.unique(np.concatenate([part.rows[part.held] for part in parts]), return_index=True)
    held, delays = episodes.runs(rows), [0]
    if shape.delay > 1:
        delays.append(longest_delay(replace(held, rewards=rewards[places]), codebook, shape.delay))
    if at_risk:
        delays.append(longest_delay(replace(held, rewards=endings[places]), codebook))
    unforeseen = at_risk and endings.var() > _UNFORESEEN * held.endings.var()
    return max(delays), max(*delays, _LATE_ENDINGS if unforeseen else 0)


def _simulator(estimand: Estimand, fold: Fold, shape: LogShape, rng: np.random.Generator) -> Simulator:
    held = piecewise(estimand.log, fold.pieces, fold.pieces.some_of(np.flatnonzero(fold.held), _SIMULATED_ROWS, rng))
    return simulator_of(
        FeatureRows(for_learners(held), Settings(discount=estimand.discount, sharing="none"), shape, rng)
    )


def _groups(fold: Fold, policies: TaskPolicies | None, rng: np.random.Generator) -> list[Group]:
    tasks = np.unique(fold.pieces.tasks)
    if policies is None:
        return [_modelled(fold, tasks, rng)]
    labels = policies.groups_of(tasks)
    # The smallest of very many groups are judged together.
    labels[~np.isin(labels, np.argsort(-np.bincount(labels + 1)[1:], kind="stable")[:_MOST_GROUPS])] = -1

    def group(label: int, rng: np.random.Generator) -> Group:
        planning, own = policies.choice(label).planning, tasks[labels == label]
        return Group(own, planning.model, planning.tabular) if planning else _modelled(fold, own, rng)

    present = np.unique(labels).tolist()
    return parallel_map(lambda job: group(*job), zip(present, rng.spawn(len(present)), strict=True))


def _modelled(fold: Fold, tasks: np.ndarray, rng: np.random.Generator) -> Group:
    pieces = fold.pieces
    known = np.flatnonzero(~fold.held & np.isin(pieces.tasks, tasks))
    found = sized_model(pieces.select(pieces.some_of(known, _MODEL_ROWS, rng)), rng) if len(known) else None
    return Group(tasks, *found or ())
