"""A fit's simulator as a Gymnasium environment."""

from numbers import Integral
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from kinrl.errors import InputError
from kinrl.logs.codebook import Column
from kinrl.serving.world import World
from kinrl.simulator.rollouts import open_actions
from kinrl.simulator.runs import Runs
from kinrl.simulator.world import Starts

_STARTS = 2000


class _Number(spaces.Box):
    """NaN is a missing value."""

    def contains(self, x: Any) -> bool:
        return np.shape(x) == () and np.asarray(x).dtype.kind == "f"


class SimulatorEnv(gymnasium.Env):
    """An observation is the dict that an agent takes. An action is what an agent gives, or a whole number, which is a
    place in `actions`. Rewards are net of costs, and more is better."""

    def __init__(self, world: World, task: int | None) -> None:
        self._world, self._codebook = world, world.log.codebook
        self._starts = world.starts(_STARTS, np.random.default_rng(0), task)
        self._columns = {
            at: each for at, each in enumerate(self._codebook.columns) if each.source in ("table", "elapsed")
        }
        self._runs: Runs | None = None
        self.actions = [*map(self._codebook.action_value, range(len(self._codebook.actions)))]
        self.action_space = spaces.Discrete(len(self.actions))
        self.observation_space = spaces.Dict({each.name: _space(each) for each in self._columns.values()})

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        chosen = self.np_random.integers(_STARTS, size=1)
        start = Starts(self._starts.readings[chosen], self._starts.tasks[chosen])
        self._runs = Runs(self._world.simulator, start, self.np_random)
        return self._seen(self._runs)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._runs is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        code = int(action) if isinstance(action, Integral) else self._codebook.action_code(action)
        if not 0 <= code < len(self.actions):
            raise InputError(
                f"A whole number must be a place in `actions`, from 0 to {len(self.actions) - 1}, not {code}."
            )
        outcome, (seen, info) = self._runs.step(np.array([code]), pool=self._starts), self._seen(self._runs)
        simulator, steps = self._world.simulator, self._runs.steps
        cut = bool(steps[0] >= simulator.steps or self.np_random.random() < simulator.closing(steps - 1)[0])
        return seen, float(outcome.drawn[0]), bool(outcome.ended[0]), cut, info

    def _seen(self, runs: Runs) -> tuple[dict[str, Any], dict[str, Any]]:
        opened, seen = open_actions(runs, self._codebook), {}
        for place, column in self._columns.items():
            reading = runs.readings[0, place]
            seen[column.name] = (
                np.array(reading) if column.edges is not None else (None, *column.labels)[int(reading)] or ""
            )
        allowed = [each for place, each in enumerate(self.actions) if opened is None or opened[0, place]]
        return seen, {"available": bool(runs.available[0]), "allowed": allowed}


def _space(column: Column) -> spaces.Space[Any]:
    if column.edges is not None:
        return _Number(-np.inf, np.inf, (), np.float64)
    labels = [each or "" for each in column.labels]
    return spaces.Text(max([1, *map(len, labels)]), min_length=0, charset=frozenset("".join(labels) or " "))
