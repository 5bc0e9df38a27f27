"""Flags that several commands share."""

from typing import Annotated

import typer

Seed = Annotated[int, typer.Option(min=0, help="Seed of every random draw.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="Threads to use.", show_default="one for each core")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
