"""A fit's simulator, with the log that its episodes start from."""

from dataclasses import dataclass, replace

import numpy as np

from kinrl.errors import InputError
from kinrl.learners.shape import LogShape
from kinrl.learners.simulated import simulator_of
from kinrl.learners.transitions import FeatureRows
from kinrl.logs.episodes import Episodes
from kinrl.logs.log import Log, with_rewards
from kinrl.logs.splits import manageable_pieces, piecewise
from kinrl.pipeline.flow import current_part
from kinrl.pipeline.results import Result
from kinrl.policies.tasks import TaskPolicies
from kinrl.preprocessing.estimands import estimand_of, for_learners
from kinrl.preprocessing.options import prices_of
from kinrl.simulator.rollouts import Played, played
from kinrl.simulator.world import Simulator, Starts


@dataclass(frozen=True, eq=False)
class World:
    result: Result
    log: Log
    simulator: Simulator

    @classmethod
    def of(cls, result: Result, log: Log) -> "World":
        """A fit that learnt no simulator gets one now."""
        log = current_part(log)
        if result.simulator and not result.simulator.steered_labels:
            return cls(result, log, result.simulator)
        rng, settings = (
            np.random.default_rng(result.settings.seed),
            replace(result.settings, sharing="pool", method="auto"),
        )
        estimand = estimand_of(
            piecewise(log, *manageable_pieces(log.episodes, np.arange(len(log.episodes)), rng)), settings, rng
        )
        own = for_learners(estimand.log)
        learnt = result.simulator or simulator_of(FeatureRows(own, settings, LogShape.of(own), rng)).shifted(
            estimand.level
        )
        return cls(result, log, learnt.supported_by(with_rewards(own, own.episodes.rewards + estimand.level).episodes))

    @property
    def discount(self) -> float:
        return self.result.settings.discount

    def starts(self, count: int, rng: np.random.Generator, task: int | None = None) -> Starts:
        return Starts.of(self._episodes(task), count, rng)

    def played(
        self, policies: TaskPolicies | None, count: int, steps: int, seed: int, task: int | None = None
    ) -> Played:
        rng = np.random.default_rng(seed)
        return played(self.simulator, self.log.codebook, policies, self.starts(count, rng, task), steps, rng)

    def earned(self, discounts: np.ndarray, task: int | None = None) -> float:
        """By the logged episodes, net of costs, with more as better."""
        episodes, prices = self._episodes(task), prices_of(self.log, self.result.settings)
        rewards = episodes.filled_rewards * (-1 if self.result.roles.minimize else 1)
        rewards -= 0 if prices is None else prices[episodes.actions]
        returns = episodes.per_episode(rewards * np.append(discounts, 0).take(episodes.steps, mode="clip"))
        return float(np.average(returns, weights=episodes.episode_weights))

    def _episodes(self, task: int | None) -> Episodes:
        episodes = self.log.episodes
        if task is not None and task not in episodes.tasks:
            raise InputError(f"The task {self.log.task_names[task]!r} has no recent episode to start from.")
        return episodes if task is None else episodes.select(np.flatnonzero(episodes.tasks == task))
