"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from kinrl.errors import InputError


def option(text: str, panel: str | None = None, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **{"show_default": False, **more})


VALUE_PANEL = "The value"

Seed = Annotated[int, typer.Option(min=0, help="Seed of every random draw.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="Threads to use.", show_default="one for each core")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")]
Horizon = Annotated[
    int | None, option("How many steps a value counts.", VALUE_PANEL, show_default="the longest episode")
]
Lags = Annotated[int | None, option("Count the next K rewards in the per-decision gain too.", VALUE_PANEL, metavar="K")]
Capacity = Annotated[
    list[str] | None,
    option("At most N of an action, or of a lever's value, at a time. Repeatable.", metavar="ACTION=N"),
]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder written by kinrl fit.")]


def pairs(name: str, texts: list[str] | None) -> dict[str, Any]:
    found = {}
    for text in texts or ():
        label, _, number = text.rpartition("=")
        try:
            found[label] = float(number if label else "")
        except ValueError:
            raise InputError(f"--{name.replace('_', '-')} takes ACTION=NUMBER, not {text!r}.") from None
    return found
