"""A table in any format, read one column and one batch of rows at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from kinrl.arrays import Ints
from kinrl.errors import InputError
from kinrl.logs.labels import NameMatcher, listing, plain_name, quoted, suggestion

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
    frame: Any = None
    """The user's own pandas or Polars frame, if that is what this is."""
    typed: bool = True
    """False where the file holds only text, so that a number looks like any other cell."""
    printed: frozenset[int] = frozenset()
    """The columns whose text kinrl made from numbers, so that it has a decimal point whatever `--decimal` says."""
    nested: frozenset[int] = frozenset()
    """The columns whose cells are lists or records."""
    parts: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    """For such a column, the columns that hold its items or fields."""
    numeric: frozenset[int] = frozenset()
    """The items of lists of numbers, which are numbers however few values they have."""
    codes: Mapping[int, pl.LazyFrame] = field(default_factory=dict)
    """For a column that shows value labels, the values behind them."""

    notes: tuple[str, ...] = ()
    """What was done to the source to make this table."""

    def find(self, name: str) -> int | None:
        """The column of this name, or else of this name in another letter case or spacing."""
        places = self._matcher.candidates(name)
        if len(places) > 1:
            raise InputError(
                f"{self.name} has {len(places)} columns that could be {quoted(name)}: "
                f"{listing(self.headers[place] for place in places)}. Rename all but one."
            )
        return places[0] if places else None

    def leaves(self, place: int) -> list[int]:
        """The column itself, or all the plain columns that it is spread over."""
        return [leaf for part in self.parts[place] for leaf in self.leaves(part)] if place in self.parts else [place]

    def matching(self, pattern: str) -> list[int]:
        return [leaf for place in self._matcher.matching(pattern) for leaf in self.leaves(place)]

    def require(self, name: str, cure: str) -> int:
        if (place := self.find(name)) is not None:
            return place
        headers = [header for header in self.headers if header]
        raise InputError(
            f"{self.name} has no column {quoted(name)}.{suggestion(name, headers)} "
            f"{cure}. Its columns are {listing(headers, 40)}."
        )

    def cells(self, place: int) -> pl.Series:
        return pl.concat(self.column(place)).collect().to_series().alias(self.headers[place])

    def taking(self, rows: Ints) -> "Table":
        return replace(
            self,
            rows=len(rows),
            column=lambda place: [self.cells(place).gather(rows).to_frame().lazy()],
            place=lambda row: self.place(int(rows[row])),
            frame=None,
            codes={place: codes.collect()[rows].lazy() for place, codes in self.codes.items()},
        )

    def with_column(self, cells: pl.Series) -> "Table":
        """In place of any column of that name."""
        own = len(self.headers) if (found := self.find(cells.name)) is None else found
        return replace(
            self,
            headers=(*self.headers[:own], cells.name, *self.headers[own + 1 :]),
            column=lambda place: [cells.to_frame().lazy()] if place == own else self.column(place),
            frame=None,
        )

    def with_empty(self, names: Iterable[str]) -> "Table":
        """With an empty column for each of these names that it lacks."""
        empty, width = pl.select(pl.repeat(None, self.rows, dtype=pl.String)).lazy(), len(self.headers)
        return replace(
            self,
            headers=(*self.headers, *(name for name in dict.fromkeys(names) if self.find(name) is None)),
            column=lambda place: self.column(place) if place < width else [empty],
        )

    @cached_property
    def _matcher(self) -> NameMatcher:
        return NameMatcher(self.headers)


def columns_of(frame: pl.LazyFrame | pl.DataFrame) -> Callable[[int], list[pl.LazyFrame]]:
    # By position, since Polars takes some names for patterns.
    if isinstance(frame, pl.DataFrame):
        return lambda place: [frame.to_series(place).to_frame().lazy()]
    return lambda place: [frame.lazy().select(pl.nth(place))]


def nested_places(frame: pl.LazyFrame | pl.DataFrame) -> frozenset[int]:
    return frozenset(place for place, dtype in enumerate(frame.collect_schema().dtypes()) if dtype.is_nested())


def chosen_part(path: Path, kind: str, matches: Mapping[str, int], named: str | None) -> str:
    """Of a file's sheets or frames, the one named, or else the one with the most of the wanted columns."""
    names = list(matches)
    if named is not None:
        best = [names[place] for place in NameMatcher(names).candidates(named)]
    else:
        best = [name for name in names if matches[name] == max(matches.values())]
    if not best:
        raise InputError(f"{path} has no {kind} {quoted(named)}. Its {kind}s are {listing(names)}.")
    if len(best) > 1:
        raise InputError(f"The log could be in any of the {kind}s {listing(best)} of {path}. Name one with --sheet.")
    return best[0]


def header_score(cells: Sequence[str | None], wanted: Iterable[str]) -> tuple[int, int]:
    """How much a row looks like the header: it names the wanted columns, or else is the widest."""
    names = [plain_name(cell) for cell in cells if cell and cell.strip()]
    return len(set(names) & set(map(plain_name, wanted))), len(names)


def numbered_place(name: str, lines: pl.LazyFrame, where: str) -> Callable[[int], str]:
    """Name a row both by its count among the data and by what an editor shows beside it."""
    return lambda row: f"{name}, row {row + 1} ({where.format(lines.slice(row, 1).collect().item())})"
