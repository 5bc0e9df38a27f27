"""`kinrl demo`."""

from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinrl.cli.messages import tell_fit
from kinrl.cli.options import AsJson, Jobs, Output, Seed, option
from kinrl.cli.output import note_compiling, progress_bar, say
from kinrl.errors import InputError

if TYPE_CHECKING:
    import polars as pl

app = typer.Typer()

Example = StrEnum("Example", "pumps coaching")
_STORIES = {
    "pumps": "pumps at two kinds of site, run, flushed and greased at random",
    "coaching": "an app that sends its users a tip, a challenge or nothing each day, at random",
}


@app.command()
def demo(
    output: Output,
    example: Annotated[
        Example, option("Pumps have labels and hidden wear; coaching has numbers, memory and users who differ.")
    ] = Example.pumps,
    seed: Seed = 0,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Make a small log of related tasks, and fit it."""
    import kinrl
    from kinrl.logs.writer import write_table
    from kinrl.storage.folder import check_writable
    from kinrl.worlds.demo import COACHING_ROLES

    check_writable(output)
    with progress_bar() as progress:
        _check_log_is_the_demos(output / "log.csv", seed)
        note_compiling()
        table = _table(example, seed)
        log = kinrl.read_log(table, **(COACHING_ROLES if example == "coaching" else {}))
        fitted = kinrl.fit(log, seed=seed, jobs=jobs, progress=progress)
        fitted.save(output)
        write_table(table, output / "log.csv")
    if not as_json:
        say(f"Made {output / 'log.csv'}: {_STORIES[example]}.")
    tell_fit(fitted, output, as_json)


def _table(example: str, seed: int) -> "pl.DataFrame":
    from kinrl.worlds.demo import coaching_table, demo_log

    return coaching_table(seed) if example == "coaching" else demo_log(seed).to_frame()


def _check_log_is_the_demos(path: Path, seed: int) -> None:
    """Only a log that the demo can make again, with this seed or that of the fit beside it, may be replaced."""
    import kinrl

    if not (found := path.resolve()).exists():
        return
    seeds = {0, seed}
    with suppress(InputError):
        seeds.add(kinrl.load(path.parent)._result.settings.seed)
    made = (_table(example, each).write_csv().encode() for example in Example for each in seeds)
    if not (found.is_file() and any(found.stat().st_size == len(text) and found.read_bytes() == text for text in made)):
        raise InputError(f"{path} is not the demo's log, and would be overwritten. Give another -o, or move it.")
