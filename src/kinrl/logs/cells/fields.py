"""One column of a table, read as labels, numbers, truth values or instants, in the table's order."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from kinrl import arrays
from kinrl.arrays import Floats, Ints
from kinrl.errors import InputError
from kinrl.logs import paging
from kinrl.logs.cells import dates
from kinrl.logs.cells.numbers import OTHER_MARK, parse_numbers
from kinrl.logs.cells.tables import Table
from kinrl.logs.cells.texts import as_texts, blanked, naturally_sorted, one_spelling
from kinrl.logs.labels import MISSING, MISSING_NUMBERS, number_text, quoted, truth_of
from kinrl.logs.roles import Roles

LIST_SEPARATOR = "\x1f"
NO_LABEL = -1
NO_INSTANT = np.iinfo(np.int64).min


@dataclass(frozen=True, eq=False)
class Labels:
    codes: Ints
    """int32 `[rows]`: a place in `names`, or `NO_LABEL`."""
    names: pl.Series


@dataclass(frozen=True, eq=False)
class Field:
    table: Table
    place: int
    name: str
    """What the user calls it, which may differ from its header in letter case or spacing."""
    roles: Roles
    joins_lists: bool = False
    """Whether a cell may be a list, which is then one text with `LIST_SEPARATOR` between its items."""

    @property
    def header(self) -> str:
        return self.table.headers[self.place]

    @cached_property
    def dtype(self) -> pl.DataType:
        return self._pieces[0].collect_schema().dtypes()[0]

    @cached_property
    def coded(self) -> "Field | None":
        """The values behind this column's value labels, if it has any."""
        codes = self.table.codes.get(self.place)
        return None if codes is None else replace(self, table=replace(self.table, column=lambda _: [codes], codes={}))

    def error(self, row: int | None, problem: str) -> InputError:
        where = self.table.name if row is None else self.table.place(row)
        return InputError(f"{where}, column {quoted(self.header)}: {problem}")

    def cell(self, row: int) -> str:
        """As a message shows it."""
        text = as_texts(pl.concat(self._pieces).slice(row, 1).collect().to_series()).item()
        return quoted(text) if text else "an empty cell"

    def batches(self) -> Iterator[pl.Series]:
        try:
            if self.table.rows <= arrays.BATCH_ROWS:
                yield pl.concat(self._pieces).collect().to_series()
            else:
                for piece in self._pieces:
                    yield from map(pl.DataFrame.to_series, piece.collect_batches(chunk_size=arrays.BATCH_ROWS))
        except pl.exceptions.PolarsError as error:
            raise self._unreadable(error) from None

    def mapped(self, convert: Callable[[pl.Series], np.ndarray], dtype: DTypeLike) -> np.ndarray:
        return paging.joined(map(convert, self.batches()), (self.table.rows,), dtype)

    def head(self, rows: int) -> pl.Series:
        try:
            return self._pieces[0].head(rows).collect().to_series()
        except pl.exceptions.PolarsError as error:
            raise self._unreadable(error) from None

    def distinct(self, limit: int | None = None) -> pl.Series | None:
        """The different values in order, or None as soon as there are more than `limit`."""
        found: list[pl.Series] = []
        for batch in self.batches():
            found.append(batch.unique().drop_nulls())
            # Merging only when the pile has doubled keeps the work linear.
            if limit is not None or sum(map(len, found[1:])) > len(found[0]):
                found = [pl.concat(found).unique()]
            if limit is not None and len(found[0]) > limit:
                return None
        return pl.concat(found).unique().sort()

    def labels(self, distinct: pl.Series | None = None, missing: Collection[str] = MISSING) -> Labels:
        """Labels in natural order. Pass `distinct()` if it is at hand."""
        distinct = self._all_distinct() if distinct is None else distinct
        texts = one_spelling(blanked(as_texts(distinct), missing))
        names = texts.drop_nulls().unique(maintain_order=True)
        if self.dtype == pl.String:
            names = naturally_sorted(names)
        places = texts.replace_strict(names, np.arange(len(names)), default=NO_LABEL, return_dtype=pl.Int32)
        return Labels(self._spread(distinct, places.to_numpy(), NO_LABEL), names)

    def truths(self) -> Ints:
        """int8: 1, 0, or `NO_LABEL` for an empty cell."""
        distinct = self._all_distinct()
        meanings = np.empty(len(distinct), np.int8)
        for place, text in enumerate(blanked(as_texts(distinct), MISSING_NUMBERS)):
            truth = NO_LABEL if text is None else truth_of(text)
            if truth is None and self.coded is not None and self.coded.holds_truths():
                return self.coded.truths()
            if truth is None:
                raise self.error(
                    self.row_of(text), f"{quoted(text)} is neither true nor false. Write true, false, 1, 0, yes or no."
                )
            meanings[place] = truth
        return self._spread(distinct, meanings, NO_LABEL)

    def numbers(self, cure: str, missing: Collection[str] = MISSING_NUMBERS) -> Floats:
        """NaN for an empty cell. True and false are 1 and 0."""
        found = self.numbers_or_obstacle(missing)
        if isinstance(found, str):
            if truth_of(found) is not None and self.holds_truths():
                return paging.paged(np.array([0, 1, np.nan])[self.truths()])
            if self.coded is not None:
                return self.coded.numbers(cure, missing)
            raise self.error(self.row_of(found), f"{quoted(found)} is not a number. {cure}")
        return found

    def numbers_or_obstacle(
        self, missing: Collection[str] = MISSING_NUMBERS, *, guessing: bool = False
    ) -> Floats | str:
        """The numbers, or the first text that is none. A guess tries the file's decimal mark alone."""
        if self.dtype.is_numeric() or self.dtype == pl.Boolean:
            return self.mapped(lambda batch: batch.cast(pl.Float64).to_numpy(), np.float64)
        known = "." if self.place in self.table.printed else self.roles.decimal or self.table.decimal
        mark = known or "."
        found = self._parsed(mark, missing)
        if isinstance(found, str):
            other = found if guessing and not self.table.semicolons else self._parsed(OTHER_MARK[mark], missing)
            # Of two obstacles, the later is the true one: the earlier is a number with the other mark.
            return max(found, other, key=self.row_of) if isinstance(other, str) else other
        if not known:
            self._refuse_two_readings(missing)
        return found

    def instants(self) -> Ints | None:
        """Microseconds, `NO_INSTANT` for an empty cell; or None if the column does not hold dates."""
        if self.dtype in (pl.Date, pl.Datetime):
            return self.mapped(lambda batch: batch.dt.timestamp("us").fill_null(NO_INSTANT).to_numpy(), np.int64)
        distinct = self._all_distinct()
        texts = blanked(as_texts(distinct), MISSING_NUMBERS)
        found = self.as_instants(texts.drop_nulls())
        if found is None:
            return None
        values = np.full(len(texts), NO_INSTANT)
        values[texts.is_not_null().to_numpy()] = found
        return self._spread(distinct, values, NO_INSTANT)

    def as_instants(self, texts: pl.Series, *, may_be_names: bool = False) -> Ints | None:
        """Some of this column's texts as microseconds, or None if they are not dates."""
        readings = dates.readings(texts, self.roles.date_format) if len(texts) else {}
        whole = {form: instants for form, instants in readings.items() if not instants.has_nulls()}
        if len(whole) == 2:
            (first, one), (second, other) = whole.items()
            if (one != other).any():
                text = texts.filter(one != other)[0]
                raise self.error(
                    self.row_of(text),
                    f"{quoted(text)} could have the day or the month first. "
                    f"Pass --date-format {first} or --date-format {second}.",
                )
        if whole:
            return next(iter(whole.values())).to_numpy()
        best = min(readings.values(), key=pl.Series.null_count, default=None)
        if may_be_names or best is None or best.null_count() > len(best) / 2:
            return None
        text = texts.filter(best.is_null())[0]
        raise self.error(
            self.row_of(text),
            f"{quoted(text)} is not a date like {quoted(texts.filter(best.is_not_null())[0])}. "
            "Write every date the same way.",
        )

    def whole_numbers(self) -> Ints | None:
        """Exactly, as floats cannot hold nanosecond stamps; or None unless every cell is a whole number."""
        if not (self.dtype.is_integer() or self.dtype == pl.String or getattr(self.dtype, "scale", None) == 0):
            return None
        result, start = paging.zeros((self.table.rows,), np.int64), 0
        for batch in self.batches():
            whole = batch.cast(pl.Int64, strict=False)
            if whole.has_nulls():
                return None
            result[start : start + len(whole)] = whole.to_numpy()
            start += len(whole)
        return result

    def has_values(self) -> bool:
        return any(len(self.texts(batch.unique())) for batch in self.batches())

    def row_of(self, text: str) -> int:
        start = 0
        for batch in self.batches():
            if len(found := (as_texts(batch) == text).arg_true()):
                return start + found[0]
            start += len(batch)
        return 0

    def texts(self, distinct: pl.Series) -> pl.Series:
        """The distinct values that are not missing, as text."""
        return blanked(as_texts(distinct), MISSING).drop_nulls()

    @cached_property
    def _pieces(self) -> list[pl.LazyFrame]:
        try:
            pieces, cells = self.table.column(self.place), pl.first()
            dtype = pieces[0].collect_schema().dtypes()[0]
        except pl.exceptions.PolarsError:
            raise self.error(None, "its type differs from file to file. Give it one type.") from None
        if dtype in (pl.List, pl.Array) and self.joins_lists:
            items = cells.cast(pl.List(pl.String), strict=False)
            if getattr(dtype, "inner", dtype).is_float():
                items = items.list.eval(pl.element().str.strip_suffix(".0"))
            cells = items.list.join(LIST_SEPARATOR)
        elif dtype.is_nested() or dtype in (pl.Binary, pl.Object):
            raise self.error(None, f"it holds {dtype.base_type()} values. Give each cell one label or number.")
        elif dtype.is_float():
            cells = cells.fill_nan(None)
        elif dtype == pl.Duration:
            cells = cells.dt.total_microseconds() / dates.DAY
        elif not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Date, pl.Datetime)):
            cells = cells.cast(pl.String)
        return [piece.select(cells.alias("cell")) for piece in pieces]

    def _unreadable(self, error: Exception) -> InputError:
        return self.error(None, f"it cannot be read ({error}). Write the file again.")

    def _all_distinct(self) -> pl.Series:
        distinct = self.distinct()
        assert distinct is not None
        return distinct

    def holds_truths(self) -> bool:
        distinct = self.distinct(limit=32)
        return distinct is not None and all(truth_of(text) is not None for text in self.texts(distinct))

    def _spread(self, distinct: pl.Series, values: np.ndarray, missing: int) -> np.ndarray:
        """For each row, the value that goes with its cell."""
        values = np.append(values, values.dtype.type(missing))

        def look_up(batch: pl.Series) -> np.ndarray:
            own = batch.unique().drop_nulls()
            places = distinct.search_sorted(own) if len(own) else pl.Series(dtype=pl.Int64)
            return values[batch.replace_strict(own, places, default=len(distinct), return_dtype=pl.Int64).to_numpy()]

        return self.mapped(look_up, values.dtype)

    def _parsed(self, mark: str, missing: Collection[str]) -> Floats | str:
        result, start = paging.zeros((self.table.rows,), np.float64), 0
        for batch in self.batches():
            texts, numbers = batch, batch.cast(pl.Float64, strict=False) if batch.dtype == pl.String else None
            if numbers is None or mark != "." or numbers.is_finite().sum() < batch.count():
                texts = blanked(as_texts(batch), missing)
                numbers = parse_numbers(texts, mark)
            if numbers.null_count() > texts.null_count():
                return texts.filter(numbers.is_null() & texts.is_not_null())[0]
            result[start : start + len(batch)] = numbers.to_numpy()
            start += len(batch)
        return result

    def _refuse_two_readings(self, missing: Collection[str]) -> None:
        doubtful = "[0-9][.,][0-9]" if self.table.semicolons else "[0-9],[0-9]"
        marked = (batch.filter(batch.cast(pl.String).str.contains(doubtful)) for batch in self.batches())
        text = next((texts[0].strip() for texts in marked if len(texts)), None)
        if text is not None and not isinstance(self._parsed(",", missing), str):
            one, other = (number_text(parse_numbers(pl.Series([text]), mark).item()) for mark in ".,")
            raise self.error(
                self.row_of(text),
                f"{quoted(text)} could be {one} or {other}. Pass --decimal . for the first, or --decimal , "
                "for the second.",
            )
