"""Results on standard output, progress on standard error."""

import io
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import Progress, TextColumn, TimeElapsedColumn

from kinrl.cli.bar import SteadyBar

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def escape_unwritable() -> None:
    """Show what a stream's encoding lacks as escapes: a Windows pipe has only cp1252, or the like."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def say(text: str = "") -> None:
    print(_inert(text))


def note(text: str) -> None:
    _errors.print(_inert(text))


def print_table(text: str) -> None:
    """A program will read this, and would take an escape for another label."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        try:
            text.encode(sys.stdout.encoding)
        except UnicodeEncodeError:
            note(f"The table is in UTF-8, since {sys.stdout.encoding} cannot hold all its labels.")
            sys.stdout.reconfigure(encoding="utf-8")
    say(text.rstrip("\n"))


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yield a function that shows a stage and the share of the work done. Silent unless on a terminal."""
    columns = TextColumn("{task.description}", markup=False), SteadyBar(), TimeElapsedColumn()
    with Progress(*columns, console=_errors, transient=True, disable=not _errors.is_terminal) as bar:
        task = bar.add_task("", total=1)
        yield lambda stage, share: bar.update(task, description=_inert(stage), completed=share)


def note_compiling() -> None:
    from kinrl.kernels.jit import is_first_run

    if is_first_run():
        note("Compiling the kernels for this machine. Later runs skip this.")


def _inert(text: str) -> str:
    """Labels come from the user's files, and must not drive the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: repr(found[0])[1:-1], text)
