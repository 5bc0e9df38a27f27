"""Text files: CSV with any usual separator, and JSON Lines."""

import csv
import gzip
import json
import re
import shutil
import tempfile
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from pathlib import Path

import polars as pl

from kinrl.errors import InputError
from kinrl.files import naming
from kinrl.logs.cells.numbers import decimal_mark
from kinrl.logs.cells.tables import HEADER_ROWS, Table, columns_of, header_score, nested_places, numbered_place
from kinrl.logs.labels import number_of, quoted

SEPARATORS = ",;\t| "
IN_MEMORY_BYTES = 32_000_000
"""A larger file is parsed once into a temporary Parquet file."""
MAX_FIELDS = 20_000
_HEAD_CHARACTERS = 4_000_000
_SAMPLE_ROWS = 2_000


@dataclass(frozen=True)
class _Header:
    separator: str
    line: int
    """From 1."""
    names: tuple[str, ...]


def read_text(path: Path, encoding: str | None, wanted: Collection[str], *, json_lines: bool) -> Table:
    folder = tempfile.TemporaryDirectory(prefix="kinrl-")
    text = Path(folder.name, "text")
    with naming(text):
        _transcode(path, encoding, text)
    table = _json_table(str(path), text) if json_lines else _csv_table(str(path), text, wanted)
    text.unlink()
    return replace(table, keep_alive=folder)


def _transcode(path: Path, encoding: str | None, target: Path) -> None:
    """Copy as UTF-8 with plain line ends and no byte-order mark."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with (
            opener(path, "rt", encoding=encoding or "utf-8") as source,
            target.open("w", encoding="utf-8", newline="\n") as copy,
        ):
            start = source.read(1024)
            if "\0" in start:
                raise UnicodeError
            copy.write(start.removeprefix("\ufeff"))
            shutil.copyfileobj(source, copy)
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text. Name its encoding with --encoding: Windows "
            "programs often write cp1252, or utf-16 for 'Unicode text'."
        ) from None
    except LookupError:
        raise InputError(f"There is no text encoding {quoted(encoding)}. Try cp1252 or utf-16.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}). Copy or compress it again.") from None


def _csv_table(name: str, text: Path, wanted: Collection[str]) -> Table:
    header = _find_header(name, text, wanted)
    # One spare column catches a cell too many, and forgives a separator at the end of each line.
    columns = [str(place) for place in range(len(header.names) + 1)]
    cells = pl.scan_csv(
        text,
        has_header=False,
        schema=dict.fromkeys(columns, pl.String),
        separator=header.separator,
        skip_lines=header.line,
        missing_columns="insert",
        raise_if_empty=False,
        glob=False,
    )
    filled = pl.any_horizontal(pl.col(columns).str.strip_chars() != "")
    numbered = cells.with_columns(line=pl.int_range(pl.len()) + header.line + 1).filter(filled)
    try:
        frame = _stored(numbered, text)
    except pl.exceptions.PolarsError:
        raise _malformed(name, text, header) from None
    if frame.lazy().select((pl.col(columns[-1]).str.strip_chars() != "").any()).collect().item():
        raise _malformed(name, text, header)
    return Table(
        name=name,
        headers=header.names,
        rows=frame.lazy().select(pl.len()).collect().item(),
        column=columns_of(frame),
        place=numbered_place(name, frame.lazy().select("line"), "line {} of the file"),
        typed=False,
        decimal=decimal_mark(frame.lazy().head(_SAMPLE_ROWS).select(columns).collect(), header.separator),
        semicolons=header.separator == ";",
    )


def _stored(frame: pl.LazyFrame, text: Path) -> pl.DataFrame | pl.LazyFrame:
    if text.stat().st_size <= IN_MEMORY_BYTES:
        return frame.collect()
    copy = text.with_suffix(".parquet")
    frame.sink_parquet(copy, compression="lz4", statistics=False)
    return pl.scan_parquet(copy, glob=False)


def _find_header(name: str, text: Path, wanted: Collection[str]) -> _Header:
    with text.open(encoding="utf-8", newline="\n") as file:
        lines = file.read(_HEAD_CHARACTERS).split("\n", 2 * HEADER_ROWS)[: 2 * HEADER_ROWS]
    if not any(line.strip() for line in lines):
        raise InputError(f"{name} is empty. A log has a header, and then one row for each decision.")
    lines = _uncommented(lines, wanted)
    try:
        candidates = [
            (header_score(cells, wanted), separator, place, cells)
            for separator in SEPARATORS
            for place, cells in enumerate(_split(line, separator) for line in lines[:HEADER_ROWS])
            # Words in a title are no header; R's write.table quotes its names.
            if separator != " " or lines[place].startswith('"') or place == 0
        ]
    except csv.Error as error:
        raise InputError(f"{name} does not look like a table: {error}.") from None
    (matches, _), separator, place, cells = max(candidates, key=lambda each: _rank(*each[:3]))
    if len(cells) > MAX_FIELDS:
        raise InputError(f"{name} has more than {MAX_FIELDS:,} columns. Keep only those that you need.")
    names = tuple(cell.strip() for cell in cells)
    if matches and _has_row_names(len(names), separator, lines[place + 1 : HEADER_ROWS + place]):
        names = ("", *names)
    return _Header(separator, place + 1, names)


def _uncommented(lines: list[str], wanted: Collection[str]) -> list[str]:
    """NumPy's savetxt writes the header as a comment above rows of numbers."""
    comments = len(list(takewhile(lambda line: line.startswith("# "), lines)))
    if not 0 < comments < len(lines) or any(name.startswith("#") for name in wanted):
        return lines
    if any(number_of(cell) is None and cell != "nan" for cell in re.split(f"[{SEPARATORS}]+", lines[comments].strip())):
        return lines
    return [*lines[: comments - 1], lines[comments - 1].removeprefix("# "), *lines[comments:]]


def _rank(score: tuple[int, int], separator: str, place: int) -> tuple[int, ...]:
    matches, width = score
    return matches * (width > 1), separator != " " and width > 1, width, -place


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "), [])


def _has_row_names(width: int, separator: str, lines: list[str]) -> bool:
    """R's write.table gives row names a cell in every row, and none in the header."""
    rows = [_split(line, separator) for line in lines if line.strip()]
    return (
        all(len(row) == width + 1 for row in rows)
        and any(row[-1].strip() for row in rows)
        and len({row[0] for row in rows}) == len(rows)
        and all(row[0].isdigit() for row in rows)
    )


def _malformed(name: str, text: Path, header: _Header) -> InputError:
    """Polars does not say where a file is broken, so read it again slowly."""
    width, line = len(header.names), header.line + 1
    with text.open(encoding="utf-8", newline="\n") as file:
        reader = csv.reader(islice(file, header.line, None), delimiter=header.separator, strict=True)
        try:
            for cells in reader:
                if len(cells) > width + 1 or any(cell.strip() for cell in cells[width:]):
                    return InputError(
                        f"{name}, line {line}: {len(cells)} cells, but the header has {width}. "
                        f"Put double quotes around any cell that holds {header.separator!r}."
                    )
                line = header.line + reader.line_num + 1
        except csv.Error:
            pass
        else:
            line = next((number for number, row in _lines(text) if row.count('"') % 2), line)
    return InputError(
        f"{name}, line {line}: a double quote is out of place. Put double quotes around the whole cell, "
        "and write any quote inside it twice."
    )


def _json_table(name: str, text: Path) -> Table:
    try:
        frame = _stored(pl.scan_ndjson(text, infer_schema_length=None), text)
        headers = tuple(frame.collect_schema())
    except pl.exceptions.PolarsError:
        line = next((number for number, row in _lines(text) if row.strip() and not _is_object(row)), None)
        if line is None:
            raise InputError(f"{name} holds no table. Give each line the same keys, with plain values.") from None
        raise InputError(
            f"{name}, line {line}: not a JSON object. Write one object on each line, with null for NaN."
        ) from None
    return Table(
        name=name,
        headers=headers,
        rows=frame.lazy().select(pl.len()).collect().item(),
        column=columns_of(frame),
        place=lambda row: f"{name}, row {row + 1}",
        nested=nested_places(frame),
    )


def _lines(text: Path) -> Iterator[tuple[int, str]]:
    with text.open(encoding="utf-8", newline="\n") as file:
        yield from enumerate(file, 1)


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line, parse_constant=int), dict)
    except (ValueError, RecursionError):
        return False
