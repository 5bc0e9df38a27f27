"""Fitted Q iteration (Ernst, Geurts and Wehenkel, 2005), by a smooth model and by boosted trees."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kinrl.arrays import Bools, Floats, Ints
from kinrl.caching import lazy
from kinrl.learners.shape import STAGES
from kinrl.learners.transitions import FeatureRows, relevance_of
from kinrl.logs.episodes import DECAY, Episodes
from kinrl.models import boosting
from kinrl.models.boosted_q import BoostedQ
from kinrl.models.factors import factors_of
from kinrl.models.returns import returns_ahead
from kinrl.models.rewards import task_baselines
from kinrl.models.smooth import SmoothQ, draw_basis
from kinrl.policies.scoring import AtStep, Scorer

_ROUNDS = 40
_BOOTSTRAPS = 15
"""Over a longer horizon, targets follow the logged rewards for some steps (Peng's Q(lambda)), so that errors of
approximation are compounded only about this often."""
_RETUNED = (5, 20)


@dataclass(frozen=True, eq=False)
class Solved:
    scorers: tuple[Scorer, ...]
    """Their mean is Q."""
    discount: float

    def __add__(self, other: "Solved") -> "Solved":
        return Solved((*self.scorers, *other.scorers), self.discount)

    def scores(self, features: Floats) -> Floats:
        return np.mean([scorer.scores(features) for scorer in self.scorers], axis=0)


class Bellman:
    """The regressions of one log. Rewards have a spread of 1, and a mean of 0 unless the world ends episodes."""

    def __init__(self, rows: FeatureRows) -> None:
        self.rows, self.rng = rows, rows.rng
        episodes = rows.episodes
        # Where actions steer nothing, a task's baseline is only noise.
        rewards = episodes.rewards - (0 if rows.shape.steered else task_baselines(episodes))
        self.centre = 0.0 if episodes.length_is_earned else float(rewards.mean())
        self.unit = (
            float(rewards.std())
            if rewards.std() > 1e-12 * np.abs(rewards).max()
            else float(np.abs(rewards).max()) or 1.0
        )
        self.episodes = replace(episodes, rewards=(rewards - self.centre) / self.unit)
        self.count = episodes.action_count + (not episodes.available.all())
        self.factors, self.weights = factors_of(rows.log.codebook, self.count), episodes.case_weights
        self.final, self.open = rows.is_final(episodes), self.open_moves(episodes, rows.features)

    def open_moves(self, episodes: Episodes, features: Floats) -> Bools:
        """`[rows, moves]`: what a backup may take the best of, which is what was open and the logger tried there."""
        allowed = np.ones((1, episodes.action_count), bool) if episodes.choices is None else episodes.choices
        tried = allowed & (self.rows.behaviour_policy.scores(features) > 0)
        tried = np.where(tried.any(axis=1, keepdims=True), tried, allowed)
        return np.column_stack([tried & episodes.available[:, None], ~episodes.available])[:, : self.count]

    @lazy
    def relevance(self) -> Floats:
        return relevance_of(self.rows.features, self.episodes, self.rows.settings.planning_discount, self.rng)

    def solved(self, discount: float) -> tuple[Solved, Solved]:
        """The smooth model and the boosted one."""
        staged = 1 < self.rows.shape.steps <= STAGES and "the step" in self.rows.names
        if discount and staged and self.weights is None and DECAY not in self.episodes.record:
            return self._by_stage(discount)
        episodes, features = self.episodes, self.rows.features
        rows = np.union1d(episodes.followed, np.flatnonzero(self.final)) if discount else np.arange(episodes.rows)
        if not len(rows):
            return self.solved(0.0)
        rounds = min(round(2 * self._horizon(discount)), _ROUNDS) if discount else 1
        moves, targets = episodes.moves[rows], returns_ahead(episodes, discount)[rows]
        smooth = self._smooth(features, self.relevance, rows, moves)
        for done in range(rounds):
            if not done or done in _RETUNED:
                smooth.tune(targets, 2 if done else 4 if discount else 8)
            weights = smooth.fit(targets)
            targets = self._backed_up(smooth, weights, rows, discount)
        first = Solved((smooth.scorer(weights, episodes.action_count),), discount)
        levels = smooth.predict(weights).mean(axis=1, where=self.open)[rows]
        del smooth  # Its design is the largest array of a fit.
        boosted = BoostedQ(features, rows, moves, self.count, targets, levels, self.rng)
        for _ in range(-(-rounds // 2)):
            leaves = boosted.fit(targets)
            targets = self._backed_up(boosted, leaves, rows, discount)
        return first, Solved((boosted.scorer(leaves, episodes.action_count),), discount)

    def _smooth(self, features: Floats, relevance: Floats, rows: Ints, moves: Ints) -> SmoothQ:
        """Related actions share their terms, so they can afford as many as a few actions could."""
        basis = draw_basis(features, relevance, min(self.count, 8) if self.factors else self.count, self.rng)
        return SmoothQ(*basis, features, rows, moves, self.count, self.factors, self.weights)

    def _backed_up(self, model: Any, parameters: Any, rows: Ints, discount: float) -> Floats:
        rewards = self.episodes.rewards
        if not discount:
            return rewards[rows]
        values = np.where(self.open, model.predict(parameters), -np.inf).max(axis=1)
        # Off-policy least squares can run away, and no return lies outside these bounds.
        values = values.clip(rewards.min(initial=0) / (1 - discount), rewards.max(initial=0) / (1 - discount))
        # All that a settlement tells must be carried back from the last step.
        bootstraps = STAGES if self.episodes.timing.settles else _BOOTSTRAPS
        trace, going = max(0, 1 - bootstraps / self._horizon(discount)), self.episodes.followed
        returns = np.where(self.final, rewards, values)
        decay = self.episodes.record.get(DECAY)
        onward = discount if decay is None else np.minimum(discount * decay[going + 1] / decay[going], 1)
        for depth in range(round(2 / (1 - trace))):
            ahead = values[going + 1] + (trace * (returns - values)[going + 1] if depth else 0)
            returns[going] = rewards[going] + onward * ahead
        return returns[rows]

    def _horizon(self, discount: float) -> float:
        return min(1 / (1 - discount), self.rows.shape.steps)

    def _by_stage(self, discount: float) -> tuple[Solved, Solved]:
        """Backward induction. A stage passes on its outcome plus the estimated regret of its action (Murphy, 2003).

        Passing on its fitted value instead would lose whatever effects of earlier actions the model has missed.
        """
        episodes, actions, clock = self.episodes, self.episodes.action_count, self.rows.names.index("the step")
        known, values = self.final.copy(), np.zeros(episodes.rows + 1)
        known[episodes.followed] = True
        stages: list[list[Scorer]] = []
        for step in reversed(range(episodes.longest)):
            here = np.flatnonzero(episodes.steps == step)
            rows, features = np.flatnonzero(known[here] if known[here].any() else here >= 0), self.rows.features[here]
            targets = (episodes.rewards[here] + discount * (known & ~self.final)[here] * values[here + 1])[rows]
            moves = episodes.moves[here[rows]]
            own = boosting.relevance(features[rows], moves, [targets], self.rng)
            smooth = self._smooth(features, self.relevance + own, rows, moves)
            smooth.tune(targets, 8)
            weights = smooth.fit(targets)
            predicted = smooth.predict(weights)
            levels = predicted.mean(axis=1, where=self.open[here])[rows]
            boosted = BoostedQ(features, rows, moves, self.count, targets, levels, self.rng)
            leaves = boosted.fit(targets)
            both = (predicted + boosted.predict(leaves)) / 2
            values[here] = np.where(self.open[here], both, -np.inf).max(axis=1)
            values[here[rows]] += targets - both[rows, moves]
            stages.insert(0, [smooth.scorer(weights, actions), boosted.scorer(leaves, actions)])
        smooths, forests = zip(*stages, strict=True)
        return Solved((AtStep(clock, smooths),), discount), Solved((AtStep(clock, forests),), discount)
