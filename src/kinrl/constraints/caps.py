"""Keeping any policy to caps on how often it takes some actions.

A price keeps a capped action for where it helps most. What is still too common, by ties or by exploring, is thinned.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kinrl.arrays import Floats, Ints, one_hot
from kinrl.constraints.prices import shadow_prices
from kinrl.logs.episodes import Episodes
from kinrl.models.behaviour import visit_weights
from kinrl.models.rollout import moments
from kinrl.policies.mixtures import Thinned, core_of, exploring
from kinrl.policies.model import Model
from kinrl.policies.protocol import FittedPolicy
from kinrl.policies.scoring import ScoringPolicy
from kinrl.policies.tasks import Choice, TaskPolicies

_SWEEPS, _WINDOW, _ROWS = 4, 4, 100_000
_RUNS, _STEPS, _HALVINGS = 600, 100, 6
_HIGHEST_PRICE = 8.0  # A model's rewards have a spread of 1.

Rates = Callable[[FittedPolicy], Floats]
"""`[actions]`: each one's share of a policy's decisions."""


@dataclass(frozen=True)
class Cap:
    actions: tuple[int, ...]
    rate: float

    def before_exploring(self, share: float, actions: int) -> "Cap":
        return replace(self, rate=max(self.rate - share * len(self.actions) / actions, 0) / max(1 - share, 1e-9))


def within_caps(
    policies: TaskPolicies, caps: Sequence[Cap], explore: float, episodes: Episodes, rng: np.random.Generator
) -> TaskPolicies:
    """The caps hold once each policy explores, and where only some actions are open."""
    if not caps:
        return policies
    own_caps = [cap.before_exploring(explore, episodes.action_count) for cap in caps]

    def capped(choice: Choice, tasks: Ints) -> Choice:
        own = episodes.select(episodes.some_of(np.flatnonzero(np.isin(episodes.tasks, tasks)), _ROWS, rng))
        policy = core_of(choice.policy)
        policy = _priced(policy, own_caps, own) if isinstance(policy, ScoringPolicy) else policy
        planning = choice.planning
        rates = rates_in(planning.model, own, rng) if planning and own.choices is None else _rates_on(own)
        return replace(choice, policy=thinned(policy, caps, explore, own.default_action, rates))

    return policies.changed(capped)


def thinned(policy: FittedPolicy, caps: Sequence[Cap], explore: float, default: int, rates: Rates) -> FittedPolicy:
    found = rates(policy)
    free = ~np.isin(np.arange(len(found)), [action for cap in caps for action in cap.actions])
    result = Thinned(
        policy, np.ones(len(found)), free, default if free[default] else int(np.where(free, found, -1).argmax())
    )
    for _ in range(3 * _SWEEPS):
        found, kept = rates(exploring(result, explore, len(free))), result.kept.copy()
        for cap in caps:
            rate = found[[*cap.actions]].sum()
            kept[[*cap.actions]] *= cap.rate / rate if rate > 1.002 * cap.rate else bool(cap.rate)
        if (kept == result.kept).all():
            break
        result = replace(result, kept=kept)
    return result if result.kept.min() < 1 else policy


def rates_in(model: Model, episodes: Episodes, rng: np.random.Generator) -> Rates:
    """By running the policy in a model."""
    firsts, seed = episodes.observations[rng.choice(episodes.firsts, _RUNS)], rng.integers(2**32)

    def rates(policy: FittedPolicy) -> Floats:
        met = moments(model, policy, firsts, min(episodes.longest, _STEPS), np.random.default_rng(seed))
        counts = np.sum([np.bincount(each.moves, each.survival, episodes.action_count + 1) for each in met], axis=0)
        return counts[:-1] / counts.sum()

    return rates


def planned_at_prices(
    plan: Callable[[Floats], FittedPolicy], caps: Sequence[Cap], actions: int, rates: Rates
) -> FittedPolicy:
    """For a planner, which must plan again at each price. Each rises until its actions are only just too common."""
    prices: Floats = np.zeros(actions)
    policy = plan(prices)
    for cap in (cap for cap in caps if rates(policy)[[*cap.actions]].sum() > cap.rate):
        low, high, own = 0.0, np.sqrt(_HIGHEST_PRICE), [*cap.actions]
        for _ in range(_HALVINGS):
            prices[own] = ((low + high) / 2) ** 2
            if rates(dearer := plan(prices))[own].sum() >= cap.rate:
                low, policy = (low + high) / 2, dearer
            else:
                high = (low + high) / 2
        prices[own] = low**2
    return policy


def _rates_on(episodes: Episodes) -> Rates:
    """On logged rows, weighted by how often the policy would meet them."""

    def rates(policy: FittedPolicy) -> Floats:
        chances = policy.replay(episodes)
        weights = visit_weights(episodes, chances, _WINDOW) * episodes.row_weights
        weights += episodes.row_weights * (not weights.any())
        return (weights * episodes.available) @ chances / weights.sum()

    return rates


def _priced(policy: ScoringPolicy, caps: Sequence[Cap], episodes: Episodes) -> ScoringPolicy:
    policy, count = replace(policy, prices=None), policy.action_count
    scores = np.where(episodes.open_choices, policy.preferences(policy.memories(episodes)), -1e30)
    members = np.array([np.isin(np.arange(count), cap.actions) for cap in caps])
    rates, weights = np.array([cap.rate for cap in caps]), episodes.row_weights
    for _ in range(_SWEEPS * len(caps)):
        # Rows that tie at the price keep the action, and are thinned if they are too many.
        prices = (shadow_prices(scores, members, rates * weights.sum(), weights * episodes.available) - 1e-6).clip(
            0, 1e5
        )
        chosen = one_hot((scores - prices @ members).argmax(axis=1), count)
        weights = (weights + visit_weights(episodes, chosen, _WINDOW) * episodes.row_weights) / 2
    return replace(policy, prices=prices @ members)
