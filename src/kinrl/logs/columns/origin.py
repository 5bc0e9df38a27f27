"""The table that a log was read from, for policies that are given as one of its columns or as a function of it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from kinrl.arrays import Ints
from kinrl.errors import InputError
from kinrl.logs.cells.fields import Field
from kinrl.logs.cells.tables import Table
from kinrl.logs.cells.texts import as_texts, blanked
from kinrl.logs.columns.observations import plain_numbers
from kinrl.logs.labels import MISSING
from kinrl.logs.roles import Roles


@dataclass(frozen=True, eq=False)
class Origin:
    table: Table
    roles: Roles
    order: Ints | None
    """`rows`, or None if the log is the whole table in its own order."""

    @property
    def rows(self) -> Ints:
        """`[log rows]`: each one's index in the table."""
        return np.arange(self.table.rows) if self.order is None else self.order

    def take(self, rows: Ints) -> "Origin":
        return replace(self, order=rows if self.order is None else self.order[rows])

    def column(self, name: str) -> pl.Series:
        """In the table's order. The cells of a text file are text, and a missing one is null."""
        place = self.table.require(name, "Name one that it has")
        cells = self.table.cells(place)
        return (blanked(as_texts(cells), MISSING) if cells.dtype == pl.String else cells).alias(cells.name)

    def frame(self) -> Any:
        """The user's own frame if one was given, or else a Polars frame in which numbers are numbers."""
        if isinstance(self.table.frame, pl.LazyFrame):
            return self.table.frame.collect()
        if self.table.frame is not None:
            return self.table.frame
        places = {
            header: place
            for place, header in reversed([*enumerate(self.table.headers)])
            if header and place not in self.table.numeric
        }
        return pl.DataFrame({self.table.headers[place]: self._typed(place) for place in sorted(places.values())})

    def _typed(self, place: int) -> pl.Series:
        cells = self.table.cells(place)
        if cells.dtype.is_decimal():
            return cells.cast(pl.Float64)
        if self.table.typed or cells.dtype != pl.String:
            return cells
        texts = blanked(as_texts(cells), MISSING)
        if texts.count() and texts.drop_nulls().str.to_lowercase().is_in(["true", "false"]).all():
            return texts.str.to_lowercase() == "true"
        try:
            numbers = plain_numbers(Field(self.table, place, cells.name, self.roles))
        except InputError:  # They could be read two ways, which matters only to a column with a role.
            numbers = None
        if numbers is None or not texts.count():
            return texts
        whole = texts.cast(pl.Int64, strict=False)
        return whole if whole.count() == texts.count() else pl.Series(numbers, nan_to_null=True)
