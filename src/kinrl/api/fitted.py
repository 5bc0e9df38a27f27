"""What `fit` returns and `load` reads back."""

import dataclasses
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from kinrl.arrays import Floats
from kinrl.effects.results import Effects
from kinrl.errors import InputError
from kinrl.evaluation.value import Value
from kinrl.files import PathLike, same_file
from kinrl.logs.codebook import Codebook
from kinrl.logs.labels import counted, listing, quoted, suggestion, text_of
from kinrl.logs.log import Log
from kinrl.pipeline.results import Result
from kinrl.policies.finite_state import FiniteStateController
from kinrl.policies.protocol import FittedPolicy
from kinrl.serving.agent import Agent
from kinrl.serving.task_agents import agent_of
from kinrl.storage import folder
from kinrl.text.summary import summary_of
from kinrl.text.warnings import value_with_warnings

if TYPE_CHECKING:
    import polars as pl

    from kinrl.api.environment import SimulatorEnv
    from kinrl.api.pilots import Plan
    from kinrl.api.simulate import Simulation
    from kinrl.serving.action_gains import ActionGains
    from kinrl.serving.world import World

MAX_SIMILARITY_TASKS = 5000


class Fitted:
    """Groups of tasks, a policy for each, and what they are worth."""

    def __init__(
        self,
        result: Result,
        log: Callable[[], Log],
        origin: Path | None = None,
        *,
        learners: Sequence[Any] = (),
        built_in: bool = True,
    ) -> None:
        self._result, self._whole_log, self._learners, self._built_in = result, log, learners, built_in
        self._first_log, self._origin = result.facts.fingerprint, origin
        self._folders = {} if origin is None else {origin: self._first_log}
        """Each folder that this was read from or saved to, and the fingerprint of the log that it then held."""
        self._gains: ActionGains | None = None
        self._learnt_world: World | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the log too, so that it outlives the folder and can go to another machine."""
        state = self.__dict__ | {"_gains": None, "_learnt_world": None}
        with suppress(InputError):
            state["_whole_log"] = partial(_itself, self._whole_log())
        return state

    def __repr__(self) -> str:
        verdict = f", {self.value.verdict}" if self.value else ""
        tasks, groups = counted(len(self._result.task_names), "task"), counted(len(self.groups), "group")
        return f"<Fitted: {tasks} in {groups}{verdict}>"

    def _repr_html_(self) -> str:
        from kinrl.api.display import html_of

        return html_of(self._result)

    @property
    def groups(self) -> list[list[str]]:
        return [list(names) for names in self._result.groups]

    @property
    def value(self) -> Value | None:
        """From held-out episodes; None only where `folds` was 0."""
        return value_with_warnings(self._result)

    @property
    def effects(self) -> Effects | None:
        """Each action's effect against no treatment; None where `folds` was 0, or nothing was left to chance."""
        return self._result.evaluation.effects if self._result.evaluation else None

    @property
    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds."""
        return json.loads(json.dumps(summary_of(self._result)))

    @property
    def codebook(self) -> Codebook:
        return self._result.codebook

    @property
    def discount(self) -> float:
        return self._result.settings.discount

    @property
    def version(self) -> str:
        """Names these very policies. `kinrl act` records it with each decision."""
        return self._result.identity

    def plan(self, min_gain: float, *, power: float = 0.8, per_week: float | None = None, split: float = 0.5) -> "Plan":
        """Size a pilot of this policy against current practice.

        Parameters
        ----------
        min_gain
            The least gain worth having, in the units of `value.gain`.
        power
            The chance of showing such a gain, by a two-sided test at 5%.
        per_week
            How many units can join in a week. By default, as in the log's dates.
        split
            The share of units that gets the policy.

        Returns
        -------
        Plan
            Its `units` is the total over both arms.

        Examples
        --------
        >>> fitted.plan(0.5, per_week=400).weeks
        3
        """
        from kinrl.api.pilots import plan_of

        return plan_of(self._result, self._read_log, min_gain, power, per_week, split)

    def simulator(self, task: Any = None) -> "SimulatorEnv":
        """The world as learnt from the log. A fit that needed no simulator learns one now.

        Parameters
        ----------
        task
            A task of the log. With none, each episode is of a task drawn from the log.

        Returns
        -------
        gymnasium.Env
            Its observations and actions are an agent's. A whole number is taken as a place in its `actions`.

        Examples
        --------
        >>> env, agent = fitted.simulator("dover"), fitted.agent("dover")
        >>> observation, info = env.reset(seed=0)
        >>> observation, reward, ended, cut, info = env.step(agent.act(observation))
        """
        from kinrl.api.environment import SimulatorEnv

        return SimulatorEnv(self._world(), self._number(task))

    def simulate(
        self, policy: Any = None, *, task: Any = None, episodes: int = 1000, steps: int | None = None, seed: int = 0
    ) -> "Simulation":
        """Run a policy in the `simulator`. This is no held-out value, and flatters a policy that was trained there.

        Parameters
        ----------
        policy
            By default this fit's. Otherwise another fit of the same log, "uniform", "always=ACTION" or "logger".
        task
            Whose episodes to run. By default, the log's mix.
        episodes, steps, seed
            By default, episodes are as long as the longest logged.

        Returns
        -------
        Simulation
            Its `value`, the `logger`'s beside it, and the episodes as a `log`.

        Examples
        --------
        >>> fitted.simulate("always=flush").value
        """
        from kinrl.api.simulate import LOGGER, simulation

        other = None if policy in (None, LOGGER) else fitted_policy(policy)
        return simulation(self._world(), other._result if other else policy, self._number(task), episodes, steps, seed)

    def similarity(self, tasks: Sequence[str] | None = None) -> Floats:
        """`[tasks, tasks]`: the posterior probability that two share a group. By default, in the log's order."""
        result = self._result
        numbers = (
            result.trained.tasks if tasks is None else [result.task_names.index(self._name(task)) for task in tasks]
        )
        if len(numbers) > MAX_SIMILARITY_TASKS:
            raise InputError(f"Name at most {MAX_SIMILARITY_TASKS:,} tasks: the table grows as their square.")
        return result.trained.partition.similarity(result.trained.tasks.searchsorted(numbers))

    def to_frame(
        self,
        part: Literal["values", "effects", "targeting", "tasks", "similarity"] = "values",
        tasks: Sequence[str] | None = None,
    ) -> "pl.DataFrame":
        """One part of the results as a labelled Polars frame. `tasks` picks some for `tasks` or `similarity`."""
        from kinrl.api import frames

        result = self._result
        plain = {"values": frames.values_frame, "effects": frames.effects_frame, "targeting": frames.targeting_frame}
        if part not in (parts := [*plain, "tasks", "similarity"]):
            raise InputError(
                f"A fit has no frame {quoted(part)}.{suggestion(str(part), parts)} Ask for {listing(parts)}."
            )
        if part in plain:
            if tasks is not None:
                raise InputError(f"The frame {quoted(part)} is for all tasks together. Leave out tasks.")
            return plain[part](result)
        names = (
            None if tasks is None else [*dict.fromkeys(map(self._name, [tasks] if isinstance(tasks, str) else tasks))]
        )
        if part == "tasks":
            table = frames.tasks_frame(result)
            return table if names is None else table.filter(table["task"].is_in(names))
        everyone = [result.task_names[task] for task in result.trained.tasks]
        return frames.similarity_frame(everyone if names is None else names, self.similarity(names))

    def predict(
        self,
        source: Any = None,
        /,
        *,
        budget: int | None = None,
        capacity: Mapping[str, int] | None = None,
        learn: bool = False,
        pilot: float | None = None,
        seed: int | None = None,
        **roles: Any,
    ) -> "pl.DataFrame":
        """Decide each row of a table.

        Parameters
        ----------
        source
            Anything that `read_log` reads. It needs the observation columns, and the task where tasks differ; with
            episodes, also the earlier rows and their actions.
        budget
            Treat at most this many rows: those with the most to gain.
        capacity
            At most so many of each action, or of a lever's value. It adds to the fit's own.
        learn
            Give each row what `agent(task, learn=True)` would do after the task's earlier rows.
        pilot
            Give the policy to this share of cases and current practice to the rest, with an `arm` column.
        seed
            Repeat the same draws. Without it they are fresh, but for rows that have an `id`.
        **roles
            Where they differ from the fit's.

        Returns
        -------
        polars.DataFrame
            In order, each row's `action`, or a column for each lever; its `propensity`; and its `advantage`, which is
            the expected gain over no treatment, or else over the logger.

        Examples
        --------
        >>> fitted.predict(customers, capacity={"call": 70})
        """
        from kinrl.api.decisions import Request
        from kinrl.api.keywords import split_keywords
        from kinrl.api.predict import predictions

        request = Request(budget, {**self._result.settings.capacity, **(capacity or {})}, learn, seed, pilot)
        source = roles.pop("table", None) if source is None else source  # With a source, it names a database's table.
        given = split_keywords(self.predict, roles)[0]
        return predictions(self._result, self._read_log, self._advantages(), source, given, request)

    def policy(self, task: Any = None) -> FittedPolicy:
        """A task's policy, in the codes of `codebook`. With no task, the one for all tasks together."""
        number = -1 if task is None else int(self._result.numbers_of([self._name(task)])[0])
        return self._result.policy_of(self._group(task), number)

    def controller(self, task: Any = None) -> FiniteStateController:
        """A task's policy if it is a controller, or else the nearest one, with a warning if that is approximate."""
        from kinrl.exports.nearest import controller_with_warning

        return controller_with_warning(self._result, self._read_log, None if task is None else self._name(task))

    def export(
        self, path: PathLike, format: str | None = None, *, task: Any = None, model: Codebook | None = None
    ) -> tuple[str, ...]:
        """Write a file that needs no kinrl, and return what its user must be told. The suffix may tell the format.

        "python", "js" and "sql" hold every task's policy. "json", "dot" and "pg" hold the `controller` of one `task`.
        `model` is the codebook of a world, whose numbers a `.pg` file then uses.
        """
        from kinrl.exports.writers import export

        return export(self._result, self._read_log, path, format, None if task is None else self._name(task), model)

    def agent(
        self,
        task: Any = None,
        seed: int | None = None,
        *,
        features: Mapping[str, Any] | None = None,
        learn: bool = False,
        floor: float | None = None,
    ) -> Agent:
        """An agent, which decides one case at a time.

        Parameters
        ----------
        task
            A task of the log. Any other, or none, is new, and its agent finds its group as it goes.
        seed
            Repeat the same draws. Without it they are fresh.
        features
            A new task's values of the `task_feature` columns.
        learn, floor
            Also learn how the task departs from the others, by posterior sampling, giving each open action at least
            the floor.

        Returns
        -------
        Agent

        Examples
        --------
        >>> agent = fitted.agent("dover")
        >>> agent.act({"use": 0.4, "fee": 20}), agent.propensity
        ('call', 0.95)
        """
        return agent_of(self._result, text_of(task), seed, features, learn=learn, floor=floor)

    def update(
        self,
        log: Any,
        *,
        replace: bool = False,
        jobs: int | None = None,
        progress: Callable[[str, float], None] | None = None,
        **roles: Any,
    ) -> "Fitted":
        """Add episodes, tasks, actions or columns, and fit again, in place.

        Parameters
        ----------
        log
            Anything that `read_log` reads. Rows that the fit holds already are not counted twice.
        replace
            Take the new policy even if it does not beat the one in service.
        jobs, progress
            As for `fit`.
        **roles
            Where they differ from the fit's. An `observation` that it lacks is added.

        Returns
        -------
        Fitted
            This one. `summary["succession"]` says how the new policy fared.

        Examples
        --------
        >>> kinrl.load("out").update("week-2.csv").save("out")
        """
        from kinrl.api.keywords import split_keywords
        from kinrl.api.update import updated

        given, own = split_keywords(self.update, roles)[0], self._learners
        self._result, both = updated(
            self._result,
            self._whole_log(),
            log,
            given,
            own,
            built_in=self._built_in,
            forced=replace,
            jobs=jobs,
            progress=progress,
        )
        self._whole_log, self._gains, self._learnt_world = lambda: both, None, None
        return self

    def rolled_back(self, version: str | None = None) -> "Fitted":
        """The policies that this fit's folder held before, or those of a `version`. The log stays as it is now."""
        if self._origin is None:
            raise InputError("Earlier versions are kept beside a saved fit. Load it from its folder.")
        earlier = folder.read_version(self._origin, version, self.version)
        facts = dataclasses.replace(self._result.facts, shares=earlier.facts.shares)
        return Fitted(dataclasses.replace(earlier, facts=facts, succession=None), self._whole_log, self._origin)

    def save(self, path: PathLike) -> None:
        """Write the policies, `summary.json` and `report.html` into a folder, and a copy of the log into
        `PATH.private`.

        An update is refused if someone else has saved other episodes there in the meantime.
        """
        from kinrl.report.page import render

        folder.check_writable(Path(path))
        log, fingerprint = self._whole_log(), self._result.facts.fingerprint
        home = next((known for known in self._folders if same_file(known, Path(path))), Path(path).resolve())
        # A fit that was neither updated nor read from there builds on nothing in the folder, and simply replaces it.
        builds_on_it = fingerprint != self._first_log or home == self._origin
        expected = self._folders.get(home) if builds_on_it else None
        folder.save(Path(path), self._result, log, render(self._result, self._read_log()), expected)
        self._folders[home] = fingerprint

    def _read_log(self) -> Log:
        """As much of the log as the policies know the actions, columns and tasks of."""
        from kinrl.pipeline.refit import known_to

        return known_to(self._result, self._whole_log())

    def _advantages(self) -> "ActionGains":
        from kinrl.serving.action_gains import ActionGains

        self._gains = self._gains or ActionGains(self._result, self._read_log)
        return self._gains

    def _world(self) -> "World":
        from kinrl.serving.world import World

        self._learnt_world = self._learnt_world or World.of(self._result, self._read_log())
        return self._learnt_world

    def _number(self, task: Any) -> int | None:
        return None if task is None else self._result.task_numbers[self._name(task)]

    def _name(self, task: Any) -> str:
        name, known = text_of(task), self._result.task_names
        if name not in self._result.task_numbers:
            raise InputError(
                f"There is no task {quoted(task)}.{suggestion(str(task), known)} The tasks are {listing(known)}."
            )
        return known[self._result.task_numbers[str(name)]]

    def _group(self, task: Any) -> int:
        return -1 if task is None else int(self._result.groups_of([self._name(task)])[0])


def load(path: PathLike) -> Fitted:
    """Open a folder written by `kinrl fit` or `Fitted.save`, of this release or any earlier one.

    Returns
    -------
    Fitted

    Examples
    --------
    >>> kinrl.load("out").agent("dover").act(4.2)
    'flush'
    """
    home = Path(path).absolute()
    result = folder.read_result(Path(path))
    return Fitted(result, partial(folder.read_saved_log, home, result), home)


def fitted_policy(policy: Any) -> Fitted | None:
    """None for a policy that is not a fit."""
    from kinrl.pipeline.named_policies import is_rule

    if isinstance(policy, Fitted):
        return policy
    if callable(policy) or is_rule(policy):
        return None
    if not isinstance(policy, str | os.PathLike) or not Path(policy).exists():
        raise InputError(
            f"There is no policy {quoted(policy)}. Give a fit's folder, uniform, always=ACTION or column=COL."
        )
    return load(policy)


def _itself(log: Log) -> Log:
    return log
