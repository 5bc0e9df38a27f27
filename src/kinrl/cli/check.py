"""`kinrl check`: read a log and say what it holds, without fitting."""

from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from kinrl.cli.options import AsJson
from kinrl.cli.output import note, print_json, say
from kinrl.cli.roles import LogPath, with_roles
from kinrl.logs.roles import Roles, flag

if TYPE_CHECKING:
    from kinrl.logs.intake.inspection import LogInspection
    from kinrl.logs.intake.proposals import Proposal

app = typer.Typer()


@app.command()
@with_roles
def check(log: LogPath, roles: Roles, as_json: AsJson = False) -> None:
    """Show what each column of a log is read as, the counts, and any problems. With no flags, propose some."""
    from kinrl.logs.intake.inspection import UnfamiliarTable, inspect_log

    try:
        found = inspect_log(log, roles)
    except UnfamiliarTable as error:
        _propose(error.proposal, note if as_json else say)
        raise
    if as_json:
        print_json(asdict(found))
    else:
        _show(found)


def _show(found: "LogInspection") -> None:
    from kinrl.logs.labels import counted, listing

    sizes = {"row": found.rows, "episode": found.episodes, "task": found.tasks}
    say(f"{found.source}: {', '.join(counted(size, noun) for noun, size in sizes.items())}.\n")
    rows = [("Role", "Column", "Read as")]
    rows += [(each.role.replace("_", "-"), each.column or "-", each.read_as) for each in found.roles]
    widths = [max(len(row[place]) for row in rows) for place in (0, 1)]
    for role, column, text in rows:
        say(f"{role:{widths[0]}}  {column:{widths[1]}}  {text}")
    say()
    if found.unused_columns:
        say(f"Columns not used: {listing(found.unused_columns)}.")
    for text in found.notes:
        say(text)
    for warning in found.warnings:
        say(f"Warning: {warning}")
    if not found.warnings:
        say("No problems found.")
    if found.proposal:
        say()
        _propose(found.proposal, say)


def _propose(proposal: "Proposal", write: Callable[[str], None]) -> None:
    from kinrl.logs.labels import listing

    write("This command may fit the table. Every flag in it is a guess, so check each before you run it.")
    write(f"\n  {proposal.command}\n")
    for guess in proposal.guesses:
        write(f"Guessed {flag(guess.role)} {listing(guess.values, 4)}".rstrip() + f" ({guess.reason}).")
    if proposal.problem:
        write(f"With these flags, one problem is left: {proposal.problem}")
