"""`kinrl evaluate`."""

from typing import Annotated, Any

import typer

from kinrl.cli.messages import value_lines
from kinrl.cli.options import AsJson, Horizon, Jobs, Lags, Seed, option
from kinrl.cli.output import note_compiling, print_json, progress_bar, say
from kinrl.cli.roles import LogPath, with_roles
from kinrl.logs.roles import Roles

app = typer.Typer()


@app.command()
@with_roles
def evaluate(
    log: LogPath,
    policy: Annotated[str, option("The policy to value.", metavar="DIR|uniform|always=ACTION|column=COL")],
    roles: Roles,
    discount: Annotated[
        float | None, option("What a reward one step later is worth.", show_default="the policy's, or as for a fit")
    ] = None,
    baseline: Annotated[
        str | None,
        option("Compare with this policy, and not with the logger.", metavar="DIR|uniform|always=ACTION|column=COL"),
    ] = None,
    horizon: Horizon = None,
    lags: Lags = None,
    anytime: Annotated[
        bool, option("Give intervals that hold however often a growing log is looked at.", None, "--anytime")
    ] = False,
    seed: Seed = 0,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Value a policy on a log, and say where the log has drifted from the one that it was fitted on."""
    import kinrl
    from kinrl.api.evaluate import log_for
    from kinrl.api.fitted import Fitted
    from kinrl.pipeline.named_policies import is_rule

    with progress_bar():
        note_compiling()
        named: Any = policy if is_rule(policy) else kinrl.load(policy)
        read = log_for(log, named._result if isinstance(named, Fitted) else None, roles)
        value = kinrl.evaluate(
            read,
            named,
            baseline=baseline,
            discount=discount,
            horizon=horizon,
            lags=lags or 0,
            anytime=anytime,
            seed=seed,
            jobs=jobs,
        )
    if as_json:
        print_json(value.to_json(estimators=True) | {"notes": list(read.notes)})
        return
    estimators = (
        f"  Importance {value.importance}; self-normalised {value.self_normalized}; "
        f"doubly robust {value.doubly_robust}."
    )
    say(
        "\n".join(
            [
                *value_lines(value, read.roles, "the baseline" if baseline else None),
                estimators,
                *read.notes,
                *(f"Warning: {text}" for text in (*read.warnings, *value.warnings)),
            ]
        )
    )
