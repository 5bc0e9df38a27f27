"""`kinrl transfer`: check, run, advise from and induce task class models."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

import kinrl
from kinrl.cli.options import AsJson, Jobs, Seed
from kinrl.cli.output import note, print_json, progress_bar, say
from kinrl.cli.roles import LogPath, with_roles
from kinrl.errors import InputError
from kinrl.files import SUMMARY, check_output
from kinrl.logs.roles import Roles

if TYPE_CHECKING:
    from kinrl.transfer import ClassModel, Run, Task


class _FileFirst(TyperGroup):
    """Lets `FILE COMMAND ...` stand for `COMMAND FILE ...`, and `FILE` alone for `check FILE`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args and args[0] not in self.commands and not args[0].startswith("-"):
            file, *rest = args
            if rest and not rest[0].startswith("-"):
                command, *rest = rest
                # A mistyped command comes first, with the file after it.
                if command in self.commands or Path(file).suffix or Path(file).exists():
                    args = [command, *(["--output"] if command == "induce" else []), file, *rest]
            else:
                args = ["check", file, *rest]
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_FileFirst,
    no_args_is_help=True,
    help="Use what is known about a task's class. FILE may come before the command; alone, it is checked.",
)


class Method(StrEnum):
    auto = "auto"
    naive = "naive"
    perturbation = "perturbation"
    none = "none"


File = Annotated[Path, typer.Argument(metavar="FILE", help="A class model, in TOML.")]
MethodFlag = Annotated[Method, typer.Option(help="How to transfer; none leaves the expressions out.")]
Only = Annotated[list[str] | None, typer.Option(metavar="TASK", help="Use only this task. Repeatable.")]


@app.command()
def check(file: File, seed: Seed = 0, as_json: AsJson = False) -> None:
    """Check that a class model reads and can hold, and show what it favours before any experience."""
    model = kinrl.transfer.read_model(file)
    with progress_bar() as show:
        show("Looking for tasks that meet the expressions", 0)
        learner = kinrl.transfer.learner(model, seed=seed, guard=False)
    live = [state for state, ends in zip(model.states.labels, model.terminal, strict=True) if not ends]
    best = {state: learner.advise(state).best for state in live if model.reward is not None}
    if as_json:
        print_json({**_sizes(model), "discount": model.discount, "best": best})
        return
    say(f"{file}: {_described(model)}. They can all hold.")
    if best:
        say("Before any experience, the likeliest best action in each state:")
    for state, chances in best.items():
        action = max(chances, key=chances.__getitem__)
        say(f"  {state}: {action} ({chances[action]:.0%})")


@app.command()
def run(
    file: File,
    world: Annotated[
        str, typer.Argument(metavar="WORLD", help="paper-chain, five-chain, a .pomdp file or a Gymnasium id.")
    ],
    steps: Annotated[int, typer.Option(min=1, max=10_000_000, help="Steps in each run.")] = 300,
    runs: Annotated[int, typer.Option(min=1, max=100_000, help="Runs, each with a new learner.")] = 10,
    method: MethodFlag = Method.auto,
    guard: Annotated[bool, typer.Option(help="Weigh the class model against experience.")] = True,
    window: Annotated[
        tuple[int, int] | None,
        typer.Option(metavar="FIRST LAST", help="The steps of transfer.", show_default="all for auto, else 0 50"),
    ] = None,
    tau: Annotated[float, typer.Option(help="The tau model's exponent, for perturbation.")] = 1.0,
    seed: Seed = 0,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Learn in a world, beside the same learner without the expressions."""
    import numpy as np

    from kinrl.intervals import Interval
    from kinrl.kernels.pool import parallel_map, threads

    model, task = kinrl.transfer.read_model(file), _task(world)

    def play(chosen: Method, index: int) -> tuple["Run", list[str]]:
        show(f"Running {chosen}", index / runs)
        learner = kinrl.transfer.learner(model, chosen.value, seed + index, guard=guard, window=window, tau=tau)
        with _opened(world, task) as opened:
            return kinrl.transfer.run(learner, opened, steps=steps, seed=seed + index), learner.failed

    with threads(jobs), progress_bar() as show:
        played = parallel_map(lambda index: play(method, index), range(runs))
        plain = played if method == Method.none else parallel_map(lambda index: play(Method.none, index), range(runs))
    rewards = np.array([[result.rewards.sum() for result, _ in each] for each in (played, plain)])
    figures = {"reward": rewards[0], "reward_without": rewards[1], "gain": rewards[0] - rewards[1]}
    if task is not None:
        regrets = np.array([[result.regrets for result, _ in each] for each in (played, plain)]).sum(axis=2)
        figures |= {"regret": regrets[0], "regret_without": regrets[1]}
    intervals = {name: Interval.of_mean(samples) for name, samples in figures.items()}
    failed = Counter(text for _, texts in played for text in texts)
    if as_json:
        shown = {name: interval.to_json() for name, interval in intervals.items()}
        print_json({"method": method, "steps": steps, "runs": runs, **shown, "failed": failed})
        return
    say(f"Totals over {steps:,} steps, mean of {runs:,} runs, with {method} and without the expressions:")
    for name, interval in intervals.items():
        limits = "" if interval.low is None else f" [{interval.low:,.6g}, {interval.high:,.6g}]"
        say(f"  {name.replace('_', ' '):15} {interval.estimate:,.6g}{limits}")
    for text, count in failed.most_common():
        say(f"Failed in {count} of {runs} runs: {text}")


@app.command()
@with_roles
def advise(
    file: File,
    log: LogPath,
    roles: Roles,
    state: Annotated[
        str | None, typer.Option(help="The present state.", show_default="that of a last row with no action")
    ] = None,
    only: Only = None,
    method: MethodFlag = Method.auto,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Advise each task's next action from its log so far. The log's observations are the states."""
    from kinrl.transfer.history import read_history

    model = kinrl.transfer.read_model(file)
    history = read_history(log, roles, model.actions.labels)
    tasks = only or history.task_names.labels
    if state is not None and len(tasks) > 1:
        raise InputError(f"{log} has several tasks, each in a state of its own. Name one with --only.")
    results: dict[str, dict[str, Any]] = {}
    with progress_bar() as show:
        for task in tasks:
            show("Weighing the logs", len(results) / len(tasks))
            learner = kinrl.transfer.learner(model, method.value, seed)
            now = kinrl.transfer.replay(learner, history, task=task, state=state)
            advice = dict.fromkeys(("action", "values", "best")) if now is None else vars(learner.advise(now))
            results[task] = {"transitions": learner.steps, "state": now, **advice, "expressions": learner.report()}
    if all(result["state"] is None for result in results.values()):
        raise InputError(
            f"{log} does not give the present state. Pass --state, or end it with a row that has no action."
        )
    if as_json:
        for result in results.values():
            result["expressions"] = [standing.to_json() for standing in result["expressions"]]
        print_json({"tasks": results})
        return
    for task, result in results.items():
        _show_advice(task, result)


@app.command()
@with_roles
def induce(
    log: LogPath,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The class model to write.")],
    roles: Roles,
    only: Only = None,
    group: Annotated[
        tuple[Path, int] | None,
        typer.Option(metavar="DIR N", help="Use only group N of the tasks, as kinrl fit wrote it to DIR."),
    ] = None,
    discount: Annotated[float, typer.Option(help="Of future rewards, for each step.")] = 0.95,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Write the class model that a log's tasks share. The log's observations are the states."""
    from kinrl.transfer.history import read_history

    if only and group:
        raise InputError("Give either --only or --group, not both.")
    check_output(output, log, fit=group[0] if group else None)
    if output.exists() and output.suffix.lower() != ".toml":
        raise InputError(f"{output} exists and is not a .toml file. Name another file to write.")
    history = read_history(log, roles)
    with progress_bar() as show:
        show("Comparing the tasks", 0)
        model = kinrl.transfer.induce(history, tasks=_group(*group) if group else only, discount=discount, seed=seed)
    model.save(output)
    if not model.expressions:
        note("Nothing was found that the tasks share. Longer logs, or more tasks, may show more.")
    if as_json:
        print_json(_sizes(model))
    else:
        say(f"Wrote {output}: {_described(model)}.")


def _sizes(model: "ClassModel") -> dict[str, int]:
    return {name: len(getattr(model, name)) for name in ("states", "actions", "direct", "indirect")}


def _described(model: "ClassModel") -> str:
    return "{states} states, {actions} actions, {direct} direct and {indirect} indirect expressions".format(
        **_sizes(model)
    )


def _task(world: str) -> "Task | None":
    """None where the name can only be a Gymnasium id."""
    chains = {"paper-chain": kinrl.transfer.paper_chain, "five-chain": kinrl.transfer.five_chain}
    if world in chains:
        return chains[world]()
    if world.lower().endswith(".pomdp") or Path(world).is_file():
        return kinrl.transfer.Task.from_pomdp(kinrl.worlds.read_pomdp(world))
    return None


@contextmanager
def _opened(world: str, task: "Task | None") -> Iterator[Any]:
    if task is not None:
        yield task
        return
    import gymnasium

    try:
        env = gymnasium.make(world)
    except (gymnasium.error.Error, ImportError, TypeError, ValueError) as error:
        raise InputError(
            f"{world!r} is not paper-chain, five-chain or a file, and Gymnasium cannot make it: {error}"
        ) from error
    with env:
        yield env


def _group(folder: Path, number: int) -> list[str]:
    from kinrl.storage.transactions import read_committed

    path = folder / SUMMARY
    try:
        groups = [
            list(map(str, group)) for group in json.loads(read_committed(folder, SUMMARY, Path.read_bytes))["groups"]
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} lists no groups. Write it again with kinrl fit.") from error
    if not 0 <= number < len(groups):
        raise InputError(f"{path} has groups 0 to {len(groups) - 1}, and no group {number}.")
    return groups[number]


def _show_advice(task: str, result: dict[str, Any]) -> None:
    if result["state"] is None:
        say(f"{task}: no row is waiting for an action.")
    else:
        say("{}: in state {state}, take {action} (from {transitions:,} transitions).".format(task, **result))
        for action, value in result["values"].items():
            say(f"  {action}: value {value:,.6g}, best with probability {result['best'][action]:.0%}")
    for standing in result["expressions"]:
        if standing.status != "kept":
            say(f"  {standing}")
