"""A table in any format, read one column and one batch of rows at a time."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from kinrl.errors import InputError
from kinrl.logs.labels import listing, quoted

HEADER_ROWS = 100
"""The header is looked for in this many rows at the top."""


@dataclass(frozen=True, kw_only=True)
class Table:
    name: str
    headers: tuple[str, ...]
    rows: int
    column: Callable[[int], list[pl.LazyFrame]]
    """The column at a place in `headers`, unread, in one or more pieces of one type."""
    place: Callable[[int], str]
    """Where a user finds the row with this index."""
    decimal: str | None = None
    """The decimal mark, if the file's numbers show it."""
    semicolons: bool = False
    """Files with semicolons come from places where 1.234 may be over a thousand."""
    keep_alive: object = None
    """The temporary folder that the columns are read from."""

    def find(self, name: str) -> int | None:
        """The column of this name, or else of this name in another letter case or spacing."""
        for spelling in (str, plain_name):
            places = [place for place, header in enumerate(self.headers) if spelling(header) == spelling(name)]
            if len(places) > 1:
                raise InputError(
                    f"{self.name} has {len(places)} columns that could be {quoted(name)}: "
                    f"{listing(self.headers[place] for place in places)}. Rename all but one."
                )
            if places:
                return places[0]
        return None


def plain_name(header: str) -> str:
    return re.sub(r"[\s_.-]+", " ", header.casefold()).strip()


def columns_of(frame: pl.LazyFrame | pl.DataFrame) -> Callable[[int], list[pl.LazyFrame]]:
    # By position, since Polars takes some names for patterns.
    return lambda place: [frame.lazy().select(pl.nth(place))]


def header_score(cells: Sequence[str | None], wanted: Iterable[str]) -> tuple[int, int]:
    """How much a row looks like the header: it names the wanted columns, or else is the widest."""
    names = [plain_name(cell) for cell in cells if cell and cell.strip()]
    return len(set(names) & set(map(plain_name, wanted))), len(names)


def numbered_place(name: str, lines: pl.LazyFrame, where: str) -> Callable[[int], str]:
    """Name a row both by its count among the data and by what an editor shows beside it."""
    return lambda row: f"{name}, row {row + 1} ({where.format(lines.slice(row, 1).collect().item())})"
