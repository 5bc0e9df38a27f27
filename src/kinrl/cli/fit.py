"""`kinrl fit`, `evaluate` and `demo`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kinrl.cli.options import AsJson, Jobs, Seed
from kinrl.cli.output import print_json, progress_bar, say
from kinrl.cli.roles import LogPath, with_roles
from kinrl.cli.telling import tell_fit, value_lines
from kinrl.errors import InputError
from kinrl.logs.roles import Roles

if TYPE_CHECKING:
    from kinrl.api.fitted import Fitted

app = typer.Typer()

Method = StrEnum("Method", "auto mv vb tempered model")
Sharing = StrEnum("Sharing", "auto gibbs pool none")
Posterior = StrEnum("Posterior", "mean mode ensemble")


def _option(text: str, panel: str | None = None, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **{"show_default": False, **more})


_POLICY, _VALUE, _PAPER = "The policy", "The value", "The paper's methods"
Output = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")]
Discount = Annotated[float | None, _option("What a reward one step later is worth.", show_default="0.95")]
Horizon = Annotated[int | None, _option("How many steps a value counts.", _VALUE, show_default="the longest episode")]
Lags = Annotated[int | None, _option("Count the next K rewards in the per-decision gain too.", _VALUE, metavar="K")]


@app.command()
@with_roles
def fit(
    log: LogPath,
    output: Output,
    roles: Roles,
    discount: Discount = None,
    method: Annotated[Method | None, _option("How to learn a policy.", show_default="auto")] = None,
    sharing: Annotated[Sharing | None, _option("How tasks share data.", show_default="auto")] = None,
    nodes: Annotated[int | None, _option("Give a controller of at most this many nodes.")] = None,
    earlier: Annotated[
        Path | None, _option("Add the log to the fit in this folder.", None, "--from", metavar="DIR")
    ] = None,
    explore: Annotated[
        float | None, _option("Act at random this often, so that the next log can be valued.", _POLICY, metavar="P")
    ] = None,
    cost: Annotated[
        list[str] | None, _option("Take X off the action's reward. Repeatable.", _POLICY, metavar="ACTION=X")
    ] = None,
    max_rate: Annotated[
        list[str] | None,
        _option("Take the action in at most this share of decisions. Repeatable.", _POLICY, metavar="ACTION=P"),
    ] = None,
    observe_reward: Annotated[
        bool | None, _option("Let the policy see the last reward.", _POLICY, "--observe-reward")
    ] = None,
    observe_time: Annotated[
        bool | None,
        _option("Let the policy see how far into the episode it is.", _POLICY, show_default="if effects drift"),
    ] = None,
    imitate: Annotated[
        bool | None, _option("Give credit for acting as a skilled logger did.", _POLICY, show_default="imitate")
    ] = None,
    horizon: Horizon = None,
    lags: Lags = None,
    holdout: Annotated[
        float | None,
        _option("Keep this share of episodes back, to value the very policy delivered.", _VALUE, metavar="SHARE"),
    ] = None,
    folds: Annotated[
        int | None, _option("Folds of cross-fitting; 0 skips the value.", _VALUE, show_default="3")
    ] = None,
    baseline: Annotated[
        str | None, _option("Also compare with this policy.", _VALUE, metavar="DIR|uniform|always=ACTION")
    ] = None,
    greedy: Annotated[
        bool | None,
        _option(
            "Take a stochastic controller's likeliest action, or draw one.",
            _PAPER,
            "--greedy/--sampled",
            show_default="greedy",
        ),
    ] = None,
    inner_iterations: Annotated[
        int | None, _option("For mv: more than 1 gives the double EM of eq. 23.", _PAPER)
    ] = None,
    vb_scale: Annotated[
        float | None, _option("For vb and gibbs: how many observations the log counts as.", _PAPER, show_default="1")
    ] = None,
    concentration: Annotated[
        float | None, _option("For gibbs: of the Dirichlet process.", _PAPER, show_default="sampled")
    ] = None,
    posterior: Annotated[
        Posterior | None, _option("For vb and gibbs: which policy to take.", _PAPER, show_default="mean")
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, _option("Learn on the Dask cluster whose scheduler is here.", metavar="ADDRESS")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find which tasks are alike, learn a policy for each, and say whether it beats the logger."""
    flags = {name: value for name, value in locals().items() if value is not None}
    import kinrl
    from kinrl.api.folder import check_writable
    from kinrl.kernels.cluster import connected
    from kinrl.logs.reading import read_more, read_with
    from kinrl.pipeline.settings import Settings

    options: dict[str, Any] = {
        name: str(value) if isinstance(value, StrEnum) else value
        for name, value in flags.items()
        if name in Settings.__annotations__
    }
    options |= {name: _pairs(name, options[name]) for name in ("cost", "max_rate") if name in options}
    Settings(**options)
    check_writable(output)
    with connected(scheduler), progress_bar() as progress:
        progress("Reading the log", 0)
        if earlier is None:
            fitted = kinrl.fit(read_with(log, roles), baseline=baseline, jobs=jobs, progress=progress, **options)
        else:
            fitted = kinrl.load(earlier)
            _refuse_changes(fitted, options | ({"baseline": baseline} if baseline else {}))
            more = read_more(log, fitted._result.roles, fitted.codebook, roles)
            fitted.update(more, jobs=jobs, progress=progress)
        progress("Writing the report", 1)
        fitted.save(output)
    tell_fit(fitted, output, as_json)


@app.command()
@with_roles
def evaluate(
    log: LogPath,
    policy: Annotated[str, _option("The policy to value.", metavar="DIR|uniform|always=ACTION")],
    roles: Roles,
    discount: Annotated[
        float | None, _option("What a reward one step later is worth.", show_default="the policy's, or 0.95")
    ] = None,
    horizon: Horizon = None,
    lags: Lags = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Value a policy on a log."""
    import kinrl
    from kinrl.api.fitting import is_rule
    from kinrl.logs.reading import read_as_before, read_with

    with progress_bar():
        named: Any = policy if is_rule(policy) else kinrl.load(policy)
        read = (
            read_with(log, roles)
            if is_rule(policy)
            else read_as_before(log, named._result.roles, named.codebook, roles)
        )
        value = kinrl.evaluate(read, named, discount=discount, horizon=horizon, lags=lags or 0, seed=seed, jobs=jobs)
    if as_json:
        print_json(value.to_json(estimators=True) | {"notes": list(read.notes)})
        return
    estimators = (
        f"  Importance {value.importance}; self-normalised {value.self_normalized}; "
        f"doubly robust {value.doubly_robust}."
    )
    say("\n".join([*value_lines(value), estimators, *read.notes, *(f"Warning: {text}" for text in value.warnings)]))


@app.command()
def demo(output: Output, seed: Seed = 0, jobs: Jobs = None, as_json: AsJson = False) -> None:
    """Make a small log of related tasks, and fit it."""
    import kinrl
    from kinrl.api.folder import check_writable
    from kinrl.worlds.demo import demo_log

    check_writable(output)
    with progress_bar() as progress:
        log = demo_log(seed)
        fitted = kinrl.fit(kinrl.read_log(log.to_frame()), seed=seed, jobs=jobs, progress=progress)
        fitted.save(output)
        log.write(output / "log.csv")
    if not as_json:
        say(f"Made {output / 'log.csv'}: pumps at two kinds of site, run, flushed and greased at random.")
    tell_fit(fitted, output, as_json)


def _pairs(name: str, texts: list[str]) -> dict[str, float]:
    pairs = {}
    for text in texts:
        label, _, number = text.rpartition("=")
        try:
            pairs[label] = float(number if label else "")
        except ValueError:
            raise InputError(f"--{name.replace('_', '-')} takes ACTION=NUMBER, not {text!r}.") from None
    return pairs


def _refuse_changes(fitted: "Fitted", options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name != "seed" and getattr(fitted._result.settings, name, None) != value:
            raise InputError(
                f"--from keeps the fit's options. To change --{name.replace('_', '-')}, fit the whole log again."
            )
