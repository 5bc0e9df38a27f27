"""Point-based planning: the backups of Pineau, Gordon and Thrun (2003), sped up by policy iteration.

Each round simulates the current policy to find new beliefs, then improves the alpha vectors at all beliefs
found so far. Every vector is at most the value of some real plan, so values are lower bounds.
"""

from dataclasses import dataclass, replace
from math import ceil, inf, log
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kinrl.arrays import Floats, Ints
from kinrl.kernels.planning import back_up, best_vectors, choose_plans, wander
from kinrl.worlds.dynamics import Dynamics

_FIRST_BELIEFS = 32
_MAX_BACKUPS = 200
_MAX_SWEEPS = 30
_MAX_DEPTH = 500
# A discount of 1 is treated as this where a geometric series must converge.
_ALMOST_ONE = 1 - 1e-6


class AlphaVectors(NamedTuple):
    """The value of a belief is the highest `vectors @ belief`, and that vector gives the action."""

    vectors: Floats
    """`[vectors, states]`, in order of action."""
    actions: Ints
    """`[vectors]`."""


def plan(
    start_beliefs: Floats,
    transition: Floats,
    observation: Floats,
    reward: Floats,
    discount: float,
    *,
    rng: np.random.Generator,
    beliefs: int = 128,
    seed_beliefs: Floats | None = None,
    horizon: int | None = None,
    tolerance: float = 1e-3,
) -> AlphaVectors:
    """Plan in `transition[A, S, S']`, `observation[A, S', O]` and `reward[A, S]` from `start_beliefs[n, S]`.

    What a transition row lacks of 1 ends the episode. At most `beliefs` points are backed up, of which up to
    half come from `seed_beliefs[m, S]`. With a horizon, the vectors are those of the first step.
    """

    def sparse(dense: Floats) -> csr_array:
        return csr_array(np.where(dense > 1e-9, dense, 0).reshape(-1, dense.shape[-1]), dtype=np.float64)

    dynamics = Dynamics(
        np.array(start_beliefs, np.float64, order="C", ndmin=2),
        sparse(transition),
        sparse(observation),
        np.array(reward, np.float64, order="C"),
        float(discount),
    )
    return plan_stages(
        dynamics, rng=rng, beliefs=beliefs, seed_beliefs=seed_beliefs, horizon=horizon, tolerance=tolerance
    )[-1]


def plan_stages(
    dynamics: Dynamics,
    *,
    rng: np.random.Generator,
    beliefs: int,
    seed_beliefs: Floats | None = None,
    horizon: int | None,
    tolerance: float,
    effort: float = inf,
) -> list[AlphaVectors]:
    """The vectors with 1, 2, ... steps to go. The last serve for any more, and alone without a horizon.

    `effort` bounds the multiply-adds: unlike a time limit, it gives the same plan on every run.
    """
    scale = float(np.abs(dynamics.reward).max()) or 1.0
    planner = _Planner(replace(dynamics, reward=dynamics.reward / scale), rng, horizon, tolerance, effort)
    points = planner.distinct(rng.permutation(dynamics.starts), max(1, beliefs // 4))
    if seed_beliefs is not None:
        points = planner.distinct(np.vstack([points, rng.permutation(seed_beliefs)]), max(1, beliefs // 2))
    stages = [planner.blind]
    quotas = [
        beliefs >> halvings for halvings in range(max(0, int(log(beliefs / _FIRST_BELIEFS, 2))), -1, -1)
    ]
    # The first beliefs are found with no policy to follow, so even a small budget is spent in two rounds.
    for quota in quotas if len(quotas) > 1 else [max(1, beliefs // 2), beliefs]:
        before = planner.work
        points = planner.expand(points, max(quota, min(beliefs, len(points) * 5 // 4)), stages[-1])
        stages = [planner.improve(points, stages[-1])] if horizon is None else planner.induct(points)
        if planner.work + 2 * (planner.work - before) > effort:
            break
    return [AlphaVectors(stage.vectors.T * scale, stage.actions) for stage in stages]


def steps_that_matter(horizon: int, discount: float) -> int:
    """The horizon, cut where the discount leaves nothing that float64 sums would notice much."""
    return min(horizon, ceil(log(1e-10) / log(min(max(discount, 1e-10), _ALMOST_ONE))))


@dataclass(frozen=True, eq=False)
class _Stage:
    vectors: Floats
    """`[states, vectors]`, in order of action."""
    actions: Ints


class _Planner:
    """The state of one search: its model, its random draws and the work done so far."""

    def __init__(
        self, model: Dynamics, rng: np.random.Generator, horizon: int | None, tolerance: float, effort: float
    ) -> None:
        self.model, self.rng, self.horizon = model, rng, horizon
        self.tolerance, self.effort, self.work = tolerance, effort, 0.0
        survival = np.minimum(model.discount * model.transition.sum(axis=1), _ALMOST_ONE)
        self.least_survival, self.most_survival = survival.min(), survival.max()
        # The cost of backing up one plan, in the multiply-adds of a score; indexed loads are slower.
        self.sweep_cost = (4 * model.transition.nnz + 12 * model.observation.nnz) / model.actions
        self.probes = rng.standard_normal((model.states, 4))
        self.mixer = rng.integers(1 << 62, size=model.observations + 4)
        self.blind = self._blind_policies()
        self.guide = self._guide()

    def distinct(self, beliefs: Floats, limit: int) -> Floats:
        """The first beliefs that differ, judged by a few rounded random projections."""
        keys = np.rint(beliefs @ self.probes * 200).astype(np.int64) @ self.mixer[:4]
        return beliefs[np.sort(np.unique(keys, return_index=True)[1])[:limit]]

    def expand(self, points: Floats, quota: int, stage: _Stage) -> Floats:
        """Add beliefs met on trials, until there are `quota` or hardly any are new."""
        model = self.model
        depth = _MAX_DEPTH if self.horizon is None else max(1, self.horizon - 1)
        for _ in range(4):
            if len(points) >= quota:
                break
            met = wander(
                model.starts, stage.vectors.astype(np.float32), stage.actions, self.guide,
                (1 + model.discount) / 2, depth,
                model.transition_rows, model.observation_rows, model.likelihood_rows,
                self.rng.random((2 * quota, 8)),
            )  # fmt: skip
            points = self.distinct(np.vstack([points, met]), quota)
        return points

    def improve(self, points: Floats, stage: _Stage) -> _Stage:
        """Policy iteration at the points, until their values stop rising."""
        stage, owners, values = self._best_of(points, stage, self.blind)
        for _ in range(_MAX_BACKUPS):
            before = self.work
            actions, follow, plan_of = self._choose(points, stage)
            sweeps = int(np.clip((self.work - before) / (len(actions) * self.sweep_cost), 3, _MAX_SWEEPS))
            once = self._back_up(stage.vectors, actions, follow)
            # Send each link to the new plan at a point where its old vector was best. That closes the plans
            # into a controller, whose value takes cheap sweeps instead of backups.
            looped = self._evaluate(once, actions, plan_of[owners][follow], sweeps)
            previous = values
            stage, owners, values = self._best_of(
                points, _Stage(looped, actions), _Stage(once, actions), stage
            )
            if (values - previous).mean() <= self.tolerance * np.abs(
                values
            ).mean() or self.work > self.effort:
                break
        return stage

    def induct(self, points: Floats) -> list[_Stage]:
        """Backward induction from the end of the horizon."""
        assert self.horizon is not None
        stages = [_Stage(self.model.reward.T.copy(), np.arange(self.model.actions))]
        for _ in range(steps_that_matter(self.horizon, self.model.discount) - 1):
            actions, follow, _ = self._choose(points, stages[-1])
            stages.append(_Stage(self._back_up(stages[-1].vectors, actions, follow), actions))
        return stages

    def _choose(self, points: Floats, stage: _Stage) -> tuple[Ints, Ints, Ints]:
        """The different best plans, as actions and `[observations, plans]` of vectors; each point's plan."""
        model = self.model
        plans, work = choose_plans(
            points, stage.vectors, stage.vectors.astype(np.float32), model.reward, model.discount,
            model.transition_rows, model.likelihood_rows,
        )  # fmt: skip
        self.work += work + 2 * len(points) * model.actions * self.sweep_cost
        # The action takes the top bits of the key, so the plans come out in order of action.
        keys = plans[:, 0] << 48 | (plans[:, 1:] @ self.mixer[4:]) & (1 << 48) - 1
        _, firsts, plan_of = np.unique(keys, return_index=True, return_inverse=True)
        return plans[firsts, 0], plans[firsts, 1:].T, plan_of

    def _back_up(self, vectors: Floats, actions: Ints, follow: Ints, sweeps: int = 1) -> Floats:
        model = self.model
        self.work += sweeps * len(actions) * self.sweep_cost
        return back_up(
            vectors, actions.searchsorted(np.arange(model.actions + 1)), follow.astype(np.uint32, order="C"),
            model.reward, model.discount, model.transition_rows, model.observation_rows, sweeps,
        )  # fmt: skip

    def _evaluate(self, vectors: Floats, actions: Ints, follow: Ints, sweeps: int) -> Floats:
        """Move lower bounds towards a controller's value. What every one gained last, all go on gaining."""
        vectors = self._back_up(vectors, actions, follow, sweeps - 1)
        result = self._back_up(vectors, actions, follow)
        rise = max(0.0, (result - vectors).min())
        return result + rise * self.least_survival / (1 - self.least_survival)

    def _best_of(self, points: Floats, *stages: _Stage) -> tuple[_Stage, Ints, Floats]:
        """The vectors that are best at some point; such a point for each; and the value of every point."""
        vectors = np.hstack([stage.vectors for stage in stages])
        actions = np.concatenate([stage.actions for stage in stages])
        best = best_vectors(points, vectors.astype(np.float32, order="C"))
        self.work += np.count_nonzero(points) * len(actions)
        kept, owners = np.unique(best, return_index=True)
        order = np.argsort(actions[kept], kind="stable")
        values = np.einsum("ps,sp->p", points, vectors.take(best, axis=1))
        return _Stage(vectors.take(kept[order], axis=1), actions[kept[order]]), owners[order], values

    def _blind_policies(self) -> _Stage:
        """A lower bound on the value of repeating each action for ever."""
        actions = np.arange(self.model.actions)
        follow = np.tile(actions, (self.model.observations, 1))
        vectors = np.zeros((self.model.states, len(actions)))
        for sweeps in (30, 100, 300, 1000):
            earlier = self._back_up(vectors, actions, follow, sweeps)
            vectors = self._back_up(earlier, actions, follow)
            fall = (
                np.minimum(0, (vectors - earlier).min(axis=0)) * self.most_survival / (1 - self.most_survival)
            )
            if -fall.min() <= 0.1 * np.abs(vectors).max() or self.work > self.effort / 10:
                break
        return _Stage(vectors + fall, actions)

    def _guide(self) -> Ints:
        """`[states]`: the best action were the state in view, which leads trials to distant rewards."""
        model = self.model
        values = self.blind.vectors.max(axis=1)
        for _ in range(min(self.horizon or _MAX_DEPTH, 30 + model.states, _MAX_DEPTH)):
            ahead = model.reward + model.discount * (model.transition @ values).reshape(model.reward.shape)
            values = ahead.max(axis=0)
        return ahead.argmax(axis=0)
