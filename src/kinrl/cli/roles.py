"""The flags that say how to read a log, declared once for every command that reads one."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from kinrl.errors import InputError
from kinrl.logs.roles import LISTS, PER_STAGE, ROLES, Roles, flag

LogPath = Annotated[
    str,
    typer.Argument(
        metavar="LOG",
        help="A CSV, JSON Lines, .xlsx, Parquet, Stata, SPSS, SAS or R file; Parquet files; or a database's URL.",
    ),
]

_OPPOSITES = {"independent": "/--sequential", "minimize": "/--maximize"}


def with_roles(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `roles: Roles` parameter by the flags. Put it below `@app.command()`."""
    options = [
        _option(role, about["metavar"], about["help"], about["panel"])
        for role, about in ROLES.items()
        if about["panel"]
    ]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        command(roles=_roles({option.name: arguments.pop(option.name) for option in options}), **arguments)

    signature = inspect.signature(command, eval_str=True)
    own = [parameter for parameter in signature.parameters.values() if parameter.name != "roles"]
    wrapper.__signature__ = signature.replace(parameters=own + options)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in own + options}
    return wrapper


def _roles(given: dict[str, Any]) -> Roles:
    for role, values in given.items():
        repeatable = role in (*LISTS, "action") or (given["stage"] and role in PER_STAGE)
        if isinstance(values, list) and not repeatable:
            if len(set(values)) > 1:
                raise InputError(f"{flag(role)} takes one value, but was given {' and '.join(map(repr, values))}.")
            given[role] = next(iter(values), None)
    return Roles.of(**given)


def _option(role: str, metavar: str | None, text: str, panel: str) -> inspect.Parameter:
    kind = list[str] if metavar else bool
    name = flag(role) + _OPPOSITES.get(role, "")
    option = typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)
    return inspect.Parameter(
        role, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )
