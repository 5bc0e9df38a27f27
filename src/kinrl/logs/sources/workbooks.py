"""Spreadsheets."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import fastexcel
import polars as pl

from kinrl.errors import InputError
from kinrl.logs.cells.tables import HEADER_ROWS, Table, chosen_part, columns_of, header_score, numbered_place
from kinrl.logs.labels import quoted


@dataclass(frozen=True)
class _Header:
    sheet: str
    row: int
    """From 1."""
    names: tuple[str, ...]
    matches: int
    """How many of the wanted names it has."""


def read_workbook(path: Path, sheet: str | None, wanted: Collection[str]) -> Table:
    """With no sheet named, the one whose header has the most of the wanted names."""
    try:
        book = fastexcel.read_excel(path)
        header = _chosen_header(path, book, sheet, wanted)
        cells = _cells(book, header)
    except fastexcel.FastExcelError:
        raise InputError(f"{path} cannot be read as a workbook. Save it again, or as CSV.") from None
    frame = (
        cells.with_columns(pl.col(pl.Boolean).cast(pl.String).str.to_uppercase())
        .with_columns(line=pl.int_range(pl.len()) + header.row + 1)
        .filter(pl.any_horizontal(False, *(pl.nth(place).is_not_null() for place in range(cells.width))))
    )
    name = f"{path}, sheet {quoted(header.sheet)}" if len(book.sheet_names) > 1 else str(path)
    return Table(
        name=name,
        headers=header.names,
        rows=frame.height,
        column=columns_of(frame),
        place=numbered_place(name, frame.lazy().select("line"), "row {} of the sheet"),
        typed=False,
    )


def _chosen_header(path: Path, book: fastexcel.ExcelReader, sheet: str | None, wanted: Collection[str]) -> _Header:
    names = book.sheet_names
    if sheet:
        names = [chosen_part(path, "sheet", dict.fromkeys(names, 0), sheet)]
    headers = {name: _header(book, name, wanted) for name in names}
    return headers[chosen_part(path, "sheet", {name: header.matches for name, header in headers.items()}, None)]


def _cells(book: fastexcel.ExcelReader, header: _Header) -> pl.DataFrame:
    load = partial(book.load_sheet, header.sheet, header_row=None, skip_rows=header.row, schema_sample_rows=None)
    try:
        return load().to_polars()
    except fastexcel.CalamineCellError:
        # fastexcel can find no type for a column with #NAME? in it. As text, every error cell is empty.
        return load(dtypes="string").to_polars()


def _header(book: fastexcel.ExcelReader, sheet: str, wanted: Collection[str]) -> _Header:
    top = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=HEADER_ROWS, dtypes="string")
    rows = top.to_polars().rows() or [()]
    scores = [header_score(cells, wanted) for cells in rows]
    best = scores.index(max(scores))
    return _Header(sheet, best + 1, tuple((cell or "").strip() for cell in rows[best]), scores[best][0])
