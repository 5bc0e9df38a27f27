"""Asking a fit's simulator what a policy would do."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kinrl.errors import InputError
from kinrl.intervals import Interval
from kinrl.logs.log import Log
from kinrl.pipeline.named_policies import COLUMN, target_of
from kinrl.pipeline.results import Result
from kinrl.preprocessing.options import prices_of
from kinrl.serving.world import World

LOGGER = "logger"
_MOST_ROWS = 5_000_000


@dataclass(frozen=True)
class Simulation:
    """The intervals show only the luck of these runs. They leave out the simulator's own error."""

    value: Interval
    logger: Interval
    """Current practice in the same simulator. `logged` is what it really earned, so the gap shows that error."""
    logged: float
    unfamiliar: float
    """The share of decisions made in situations unlike those in the log."""
    log: Log

    def to_json(self) -> dict[str, Any]:
        figures = {"value": self.value.to_json(), "logger": self.logger.to_json(), "logged": self.logged}
        return figures | {"unfamiliar": self.unfamiliar, "steps": self.log.episodes.rows / len(self.log.episodes)}


def simulation(world: World, policy: Any, task: int | None, episodes: int, steps: int | None, seed: int) -> Simulation:
    result, log = world.result, world.log
    steps = steps or min(result.settings.horizon or world.simulator.steps, _MOST_ROWS // episodes)
    if not 1 < episodes * steps <= _MOST_ROWS:
        raise InputError(f"Episodes times steps must be from 2 to {_MOST_ROWS:,}.")
    policies = None if policy == LOGGER else target_of(_named(policy, result), log).policies
    own, usual = (world.played(each, episodes, steps, seed, task) for each in (policies, None))
    discounts, sign = world.discount ** np.arange(steps), -1 if result.roles.minimize else 1
    going = np.append(1, 1 - world.simulator.closing(np.arange(steps - 1))).cumprod()
    value, logger = (
        Interval.around(sign * float(each.mean()), float(each.std()) / episodes**0.5, max(episodes - 1, 1))
        for each in (own.returns(discounts * going), usual.returns(discounts * going))
    )
    prices = prices_of(log, result.settings)
    rewards = sign * (own.episodes.rewards + (0 if prices is None else prices[own.episodes.actions]))
    simulated = Log.from_episodes(replace(own.episodes, rewards=rewards), log.codebook, log.task_names)
    return Simulation(value, logger, sign * world.earned(discounts, task), float((own.novelty > 0).mean()), simulated)


def _named(policy: Any, result: Result) -> str | Result:
    if callable(policy) or str(policy).startswith(COLUMN):
        raise InputError("A simulator runs a fit's folder, uniform, always=ACTION or logger. For code, use its steps.")
    if isinstance(policy, Result) and (policy.codebook.exact().columns, policy.codebook.actions) != (
        result.codebook.exact().columns,
        result.codebook.actions,
    ):
        raise InputError("That policy reads other columns or takes other actions. Fit it on the same log.")
    return policy or result
