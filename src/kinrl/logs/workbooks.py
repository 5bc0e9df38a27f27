"""Spreadsheets."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import fastexcel
import polars as pl

from kinrl.errors import InputError
from kinrl.logs.labels import listing, quoted
from kinrl.logs.tables import HEADER_ROWS, Table, columns_of, header_score, numbered_place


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
        body = book.load_sheet(header.sheet, header_row=None, skip_rows=header.row, schema_sample_rows=None)
        cells = body.to_polars()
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
    )


def _chosen_header(path: Path, book: fastexcel.ExcelReader, sheet: str | None, wanted: Collection[str]) -> _Header:
    if sheet is not None and sheet not in book.sheet_names:
        raise InputError(f"{path} has no sheet {quoted(sheet)}. Its sheets are {listing(book.sheet_names)}.")
    headers = [_header(book, name, wanted) for name in ([sheet] if sheet else book.sheet_names)]
    most = max(header.matches for header in headers)
    best = [header for header in headers if header.matches == most]
    if len(best) > 1:
        raise InputError(
            f"The log could be in any of the sheets {listing(header.sheet for header in best)} of {path}. "
            "Name one with --sheet."
        )
    return best[0]


def _header(book: fastexcel.ExcelReader, sheet: str, wanted: Collection[str]) -> _Header:
    top = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=HEADER_ROWS, dtypes="string")
    rows = top.to_polars().rows() or [()]
    scores = [header_score(cells, wanted) for cells in rows]
    best = scores.index(max(scores))
    return _Header(sheet, best + 1, tuple((cell or "").strip() for cell in rows[best]), scores[best][0])
