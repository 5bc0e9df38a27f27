"""`kinrl fit`."""

from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kinrl.cli.messages import tell_fit
from kinrl.cli.options import VALUE_PANEL, AsJson, Capacity, Horizon, Jobs, Lags, Output, Seed, option, pairs
from kinrl.cli.output import note, note_compiling, progress_bar
from kinrl.cli.roles import LogPath, with_roles
from kinrl.errors import InputError
from kinrl.files import same_file
from kinrl.logs.roles import Roles

if TYPE_CHECKING:
    from kinrl.api.fitted import Fitted

app = typer.Typer()

Method = StrEnum("Method", "auto mv vb tempered model fitted-q simulator")
Sharing = StrEnum("Sharing", "auto gibbs gibbs-printed pool none")
Posterior = StrEnum("Posterior", "mean mode ensemble")


_POLICY, _PAPER = "The policy", "The paper's methods"
Discount = Annotated[
    float | None,
    option("What a reward one step later is worth.", show_default="1 where episodes end by themselves, or 0.95"),
]


@app.command()
@with_roles
def fit(
    log: LogPath,
    output: Output,
    roles: Roles,
    discount: Discount = None,
    discount_per: Annotated[
        str | None, option("Apply the discount for each such stretch of time, and not each row.", metavar="30d")
    ] = None,
    method: Annotated[Method | None, option("How to learn a policy.", show_default="auto")] = None,
    sharing: Annotated[Sharing | None, option("How tasks share data.", show_default="auto")] = None,
    nodes: Annotated[int | None, option("Give a controller of at most this many nodes.")] = None,
    leaves: Annotated[int | None, option("Give a decision tree of at most this many leaves.")] = None,
    earlier: Annotated[
        Path | None, option("Add the log to the fit in this folder.", None, "--from", metavar="DIR")
    ] = None,
    replace: Annotated[
        bool, option("With --from: take the new policy even if it does not beat the one in service.", None, "--replace")
    ] = False,
    capacity: Capacity = None,
    explore: Annotated[
        float | None, option("Act at random this often, so that the next log can be valued.", _POLICY, metavar="P")
    ] = None,
    cost: Annotated[
        list[str] | None, option("Take X off the action's reward. Repeatable.", _POLICY, metavar="ACTION=X")
    ] = None,
    max_rate: Annotated[
        list[str] | None,
        option("Take the action in at most this share of decisions. Repeatable.", _POLICY, metavar="ACTION=P"),
    ] = None,
    observe_reward: Annotated[
        bool | None, option("Let the policy see the last reward.", _POLICY, "--observe-reward")
    ] = None,
    observe_time: Annotated[
        bool | None,
        option("Let the policy see how far into the episode it is.", _POLICY, show_default="if effects drift"),
    ] = None,
    imitate: Annotated[
        bool | None, option("Give credit for acting as a skilled logger did.", _POLICY, show_default="imitate")
    ] = None,
    horizon: Horizon = None,
    lags: Lags = None,
    holdout: Annotated[
        float | None,
        option("Keep this share of episodes back, to value the very policy delivered.", VALUE_PANEL, metavar="SHARE"),
    ] = None,
    folds: Annotated[
        int | None,
        option("Folds of cross-fitting; 0 skips the value.", VALUE_PANEL, show_default="3, or 2 with a simulator"),
    ] = None,
    baseline: Annotated[
        str | None,
        option("Also compare with this policy.", VALUE_PANEL, metavar="DIR|uniform|always=ACTION|column=COL"),
    ] = None,
    greedy: Annotated[
        bool | None,
        option(
            "Take a stochastic controller's likeliest action, or draw one.",
            _PAPER,
            "--greedy/--sampled",
            show_default="greedy",
        ),
    ] = None,
    inner_iterations: Annotated[
        int | None, option("For mv: more than 1 gives the double EM of eq. 23.", _PAPER)
    ] = None,
    vb_scale: Annotated[
        float | None,
        option(
            "For vb and gibbs-printed: how many observations the log counts as; for gibbs, each row.",
            _PAPER,
            show_default="1",
        ),
    ] = None,
    concentration: Annotated[
        float | None, option("For gibbs: of the Dirichlet process.", _PAPER, show_default="sampled")
    ] = None,
    posterior: Annotated[
        Posterior | None, option("For vb and gibbs: which policy to take.", _PAPER, show_default="mean")
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, option("Learn on the Dask cluster whose scheduler is here.", metavar="ADDRESS")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find which tasks are alike, learn a policy for each, and say whether it beats the logger."""
    flags = {name: value for name, value in locals().items() if value is not None}
    from kinrl.kernels.processes import workers
    from kinrl.settings import Settings

    options: dict[str, Any] = {
        name: str(value) if isinstance(value, StrEnum) else value
        for name, value in flags.items()
        if name in Settings.__annotations__
    }
    options |= {name: pairs(name, options[name]) for name in ("cost", "max_rate", "capacity") if name in options}
    Settings(**options)
    options |= {} if baseline is None else {"baseline": baseline}
    # The workers start first, so that they load their libraries while this process loads its own.
    with workers(jobs, wanted=scheduler is None):
        fitted = _fitted(log, roles, output, earlier, scheduler, options, replace=replace)
    tell_fit(fitted, output, as_json)


def _fitted(
    log: Any,
    roles: Roles,
    output: Path,
    earlier: Path | None,
    scheduler: str | None,
    options: dict[str, Any],
    *,
    replace: bool,
) -> "Fitted":
    import kinrl
    from kinrl.kernels.cluster import connected
    from kinrl.logs.intake.reader import read_with
    from kinrl.storage.folder import check_writable
    from kinrl.storage.transactions import locked

    check_writable(output)
    in_place = earlier is not None and same_file(earlier, output)
    turn = locked(output, lambda: note(f"Waiting for another update of {output}.")) if in_place else nullcontext()
    with turn, connected(scheduler), progress_bar() as progress:
        progress("Reading the log", 0)
        note_compiling()
        if earlier is None:
            fitted = kinrl.fit(read_with(log, roles), progress=progress, **options)
        else:
            fitted = kinrl.load(earlier)
            _refuse_changes(fitted, options)
            fitted.update(log, replace=replace, progress=progress, **roles.to_json())
        progress("Writing the report", 1)
        fitted.save(output)
    return fitted


def _refuse_changes(fitted: "Fitted", options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name != "seed" and getattr(fitted._result.settings, name, None) != value:
            raise InputError(
                f"--from keeps the fit's options. To change --{name.replace('_', '-')}, fit the whole log again."
            )
