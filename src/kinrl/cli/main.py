"""The `kinrl` command."""

import sys

import typer

from kinrl.cli import act, aspects, check, demo, evaluate, export, fit, pilots, reproduce, transfer, worlds
from kinrl.cli.output import escape_unwritable, note
from kinrl.errors import InputError
from kinrl.garbage import collect_seldom

app = typer.Typer(
    help="Small, readable policies for related tasks, learnt from logs and honestly valued.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (fit, evaluate, demo, check, act, export, pilots, worlds, reproduce):
    app.add_typer(commands.app)
app.add_typer(transfer.app, name="transfer")
app.add_typer(aspects.app, name="aspects")


def run(arguments: list[str] | None = None) -> None:
    escape_unwritable()
    if arguments is None:
        collect_seldom()
    try:
        app(arguments, prog_name="kinrl")
    except (InputError, OSError) as error:
        note(f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        note("Error: There is not enough memory. Fewer --jobs or fewer --observation columns need less.")
        sys.exit(2)
