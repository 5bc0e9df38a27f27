"""Held-out rows, and the models by which any policy is judged on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from kinrl.arrays import Bools, Floats, Ints, gram, means_by, numbered
from kinrl.caching import lazy
from kinrl.evaluation.critic import Design
from kinrl.evaluation.designs import FeatureRegressors, StateRegressors
from kinrl.evaluation.estimand import Estimand
from kinrl.evaluation.label_world import LabelWorld
from kinrl.logs.episodes import Episodes
from kinrl.logs.splits import piecewise
from kinrl.models.dependence import without_noise
from kinrl.models.markov import is_deterministic
from kinrl.models.returns import discounted_sums
from kinrl.policies.model import Model
from kinrl.simulator.world import Simulator

_FIT_ROWS = 30_000
_PART_ROWS, _LEAST_PART_ROWS, _FOLD_ROWS = 60_000, 9_000, 180_000
_LONGEST = 10_000
_LEAST_STARTS = 5
_SMOOTHING = 100.0


@dataclass(frozen=True, eq=False)
class Fold:
    pieces: Episodes
    """The log's episodes, perhaps cut into blocks of time."""
    held: Bools
    """`[pieces]`."""

    @lazy
    def held_rows(self) -> Bools:
        return self.pieces.per_row(self.held)


@dataclass(frozen=True, eq=False)
class Group:
    """Tasks that share a world, with a hidden-state model of it from the fold's other rows, if one suits."""

    tasks: Ints
    model: Model | None = None
    tabular: bool = False
    """Counts by observation describe it better than the model does."""


@dataclass(eq=False)
class HeldOut:
    """One fold. Its models are fitted when first needed."""

    estimand: Estimand
    fold: Fold
    groups: Sequence[Group]
    seed: int
    past_rewards: bool = True
    """The models of the value see them."""
    simulator: Simulator | None = None
    """Of the held-out rows alone."""
    follows_luck: bool = False
    steers_numbers: bool = False
    steers_labels: bool = False
    local_practice: bool = False
    """The logger differs by task, so its past actions tell which task this is. The models are told outright."""
    hindsight: bool = False
    """Actions have no bearing on other rows' rewards, so later ones may tell the models a task's level."""
    delay: int = 0
    """For how many steps an action may move the reward, if that is longer than the models can be trusted to see."""
    follows_states: bool = False
    """A simulator or a model of labels follows what the actions steer."""
    refuted: bool = False
    """Actions move later rewards or endings in a way that the models did not expect."""
    doubted: bool = False
    """That is so, or it cannot be ruled out."""

    def __post_init__(self) -> None:
        estimand, fold, groups, seed = self.estimand, self.fold, self.groups, self.seed
        rows = int(np.clip(_FOLD_ROWS // len(groups), _LEAST_PART_ROWS, _PART_ROWS))
        present = np.bincount(fold.pieces.tasks[fold.held], minlength=len(estimand.log.task_names)) > 0
        self.parts = [
            Part(self, group, rows, [seed, place]) for place, group in enumerate(groups) if present[group.tasks].any()
        ]

    @lazy
    def regressors(self) -> FeatureRegressors:
        estimand, fold, rng = self.estimand, self.fold, np.random.default_rng(self.seed)
        pieces = fold.pieces.chopped(_LONGEST)
        known = np.flatnonzero(~fold.held_rows[pieces.firsts])
        # A log of one piece has nothing to hold out, and gets no interval.
        chosen = pieces.some_of(known if len(known) else np.arange(len(pieces)), _FIT_ROWS, rng)
        by_states = all(part.states for part in self.parts)
        log = piecewise(estimand.log, pieces, chosen)
        return FeatureRegressors(
            log,
            min(estimand.discount, 0.99),
            estimand.lags,
            rng,
            linear=by_states,
            critic=not by_states,
            past_rewards=self.past_rewards,
            action_shares=self.local_practice,
            hindsight=self.hindsight,
            reward_model=estimand.reward_model,
        )


class Surprises(NamedTuple):
    """`[held-out rows]` each: what happened, less what the best model of the past expects."""

    rewards: Floats
    endings: Floats


class Part:
    """One group in one fold: a sample of its episodes, with both held-out rows and others."""

    def __init__(self, owner: HeldOut, group: Group, rows: int, seed: list[int]) -> None:
        self.owner, self.group, self.seed, self.estimand = owner, group, seed, owner.estimand
        episodes = owner.estimand.log.episodes
        pieces = episodes.chopped(_LONGEST)
        self.chosen = pieces.some_of(
            np.flatnonzero(np.isin(pieces.tasks, group.tasks)), rows, np.random.default_rng(seed)
        )
        self.rows = pieces.rows_of(self.chosen)
        if not owner.fold.held_rows[self.rows].any():
            self.chosen = np.flatnonzero(np.isin(pieces.tasks, group.tasks))
            self.rows = pieces.rows_of(self.chosen)
        self.log, self.held = piecewise(owner.estimand.log, pieces, self.chosen), owner.fold.held_rows[self.rows]
        self.units = self.estimand.units.offsets.searchsorted(self.rows[self.held], side="right") - 1
        # Scores are kept for these units alone, since a log may have millions of others.
        self.sampled, self.places = np.unique(self.units, return_inverse=True)

    @property
    def by_beliefs(self) -> bool:
        return self.group.model is not None and not self.group.tabular

    @lazy
    def states(self) -> StateRegressors | None:
        """None where only features of the history will do."""
        if self.group.model is None:
            return None
        return (
            StateRegressors.of_symbols(self.log.episodes) if self.group.tabular else StateRegressors(self.group.model)
        )

    @lazy
    def design(self) -> Design:
        return (self.states or self.owner.regressors).design(self.log)

    @lazy
    def held_episodes(self) -> Episodes:
        return self.log.episodes.runs(np.flatnonzero(self.held))

    @lazy
    def is_exact(self) -> bool:
        """Without noise there is nothing to overfit, so all rows may judge, and each sampled unit gets a run."""
        return self.group.tabular and is_deterministic(without_noise(self.log.episodes))

    @lazy
    def world(self) -> LabelWorld:
        """Of the kind and size that the group's own model is."""
        model, episodes = self.group.model, self.log.episodes
        if self.is_exact:
            owners = episodes.per_row(np.arange(len(episodes)))[self.held]
            return LabelWorld(episodes, episodes, None, self.seed, owners[np.unique(self.places, return_index=True)[1]])
        states = model.states if model and self.by_beliefs else None
        return LabelWorld(self.held_episodes, episodes, states, self.seed)

    @lazy
    def surprises(self) -> Surprises:
        episodes = self.held_episodes
        moves, seen = episodes.moves, np.array([episodes.rewards, episodes.endings])
        if self.owner.simulator:
            return Surprises(*seen - self.owner.simulator.expected(episodes))
        if self.group.tabular:
            cells = reduce(numbered, episodes.observations.T, moves)
            return Surprises(*(each - means_by(cells, each)[cells] for each in seen))
        matrix = self.design.matrix[self.held]
        for move in np.unique(moves):
            own = matrix[rows := moves == move]
            seen[:, rows] -= seen[:, rows] @ own @ self._inverse_for(own) @ own.T
        return Surprises(*seen)

    @lazy
    def stake(self) -> float:
        """The spread of the expected rewards, were it to last a whole episode."""
        episodes = self.held_episodes
        steps = self.estimand.discounts[self.log.episodes.steps].sum() / len(self.log.episodes)
        return float((episodes.rewards - self.surprises.rewards).std() * steps)

    @lazy
    def worth_of_going_on(self) -> float:
        """What follows a row that does not end its episode, on average."""
        episodes, discount = self.held_episodes, self.estimand.discount
        later = discount * discounted_sums(episodes, episodes.rewards, discount)[episodes.followed + 1]
        return float(np.average(later, weights=discount ** episodes.steps[episodes.followed]))

    @lazy
    def goes_on(self) -> Bools:
        """`[held-out rows]`: another follows in its episode."""
        return np.isin(np.flatnonzero(self.held), self.log.episodes.lasts, invert=True)

    def smoothed(self, values: Floats) -> Floats:
        """`[held-out rows]`: a ridge regression of the values on the design."""
        matrix, inverse = self._smoother
        return matrix @ (inverse @ (values.astype(np.float32) @ matrix)).astype(np.float32)

    @lazy
    def _smoother(self) -> tuple[Floats, Floats]:
        return (matrix := self.design.matrix[self.held]), self._inverse_for(matrix)

    def _inverse_for(self, matrix: Floats) -> Floats:
        penalties = np.append(0, np.full(matrix.shape[1] - 1, 1.0 if self.states else _SMOOTHING))
        return np.linalg.pinv(gram(matrix) + np.diag(penalties), hermitian=True)

    @lazy
    def starts(self) -> Bools:
        """`[rows]`: held-out first steps. Where records are long and few, every held-out row stands for one."""
        firsts = self.held & (self.estimand.log.episodes.steps[self.rows] == 0)
        whole = len(self.owner.fold.pieces) == len(self.estimand.log.episodes)
        return firsts if firsts.sum() >= (1 if whole else _LEAST_STARTS) else self.held

    @lazy
    def sizes(self) -> Floats:
        """`[sampled units]`: how many episodes each stands for."""
        estimand, fold = self.estimand, self.owner.fold
        episodes, pieces = estimand.log.episodes, fold.pieces
        held = np.flatnonzero(fold.held & np.isin(pieces.tasks, self.group.tasks))
        owners = episodes.offsets.searchsorted(pieces.firsts[held], side="right") - 1
        sizes = np.bincount(self.places, 1 / episodes.lengths[estimand.owners[self.units]])
        return sizes * (pieces.lengths[held] / episodes.lengths[owners]).sum() / sizes.sum()
