"""Parquet files, alone or by the folder."""

import base64
import glob
import os
import re
from collections.abc import Sequence
from itertools import groupby, takewhile
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from kinrl import arrays
from kinrl.errors import InputError
from kinrl.logs.cells.tables import Table, nested_places
from kinrl.logs.labels import listing

SUFFIXES = (".parquet", ".parq", ".pq")

_FIXED_OFFSET = r"[+-]\d\d:\d\d"


def read_file(path: Path) -> Table:
    return _table(str(path), [path], path)


def read_folder(folder: Path) -> Table:
    return _table(str(folder), _files_in(folder), folder)


def read_files(name: str, paths: Sequence[Path], pattern: Path | None = None) -> Table:
    """Folders named `column=value` count even where all the files share them."""
    files = [*dict.fromkeys(file for path in paths for file in (_files_in(path) if path.is_dir() else [path]))]
    places = [file.absolute().parent for file in files]
    if pattern is not None:
        places.append(Path(*takewhile(lambda part: not glob.has_magic(part), pattern.parts)).absolute())
    root = Path(os.path.commonpath(places))
    while "=" in root.name:
        root = root.parent
    return _table(name, files, root)


def _files_in(folder: Path) -> list[Path]:
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    ]
    if not files:
        raise InputError(f"{folder} is a folder with no Parquet files in it. Name the log's file.")
    return files


def _table(name: str, files: Sequence[Path], root: Path) -> Table:
    scans, sizes = zip(*(_scan(file, root) for file in files), strict=True)
    headers = tuple(scans[0].collect_schema())
    for file, scan in zip(files, scans, strict=True):
        if differing := set(scan.collect_schema()) ^ set(headers):
            raise InputError(
                f"{files[0]} and {file} differ in the columns {listing(sorted(differing))}. "
                "Give every file the same columns."
            )
    starts = np.cumsum([0, *sizes])

    def place(row: int) -> str:
        file = int(starts.searchsorted(row, side="right")) - 1
        return f"{files[file]}, row {row - starts[file] + 1}"

    def column(place: int) -> list[pl.LazyFrame]:
        parts = [scan.select(pl.selectors.by_name(headers[place])) for scan in scans]
        dtype = pl.concat(parts, how="vertical_relaxed").collect_schema().dtypes()[0]
        # One query over every file would have them all open and buffered at once.
        batches = groupby(range(len(parts)), key=lambda file: starts[file] // arrays.BATCH_ROWS)
        return [pl.concat([parts[file].cast(dtype) for file in batch]) for _, batch in batches]

    return Table(
        name=name, headers=headers, rows=int(starts[-1]), column=column, place=place, nested=nested_places(scans[0])
    )


def _scan(file: Path, root: Path) -> tuple[pl.LazyFrame, int]:
    """Folders named `column=value`, as Spark and Arrow write them, add that column."""
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    scan = pl.scan_parquet(file.absolute(), glob=False, hive_partitioning=False)
    try:
        _tolerate_fixed_offsets(file.absolute())
        schema, rows = scan.collect_schema(), scan.select(pl.len()).collect().item()
    except pl.exceptions.PolarsError:
        raise InputError(
            f"{file} is not a whole Parquet file. Copy or write it again; other formats are read one file at a time."
        ) from None
    for place, dtype in enumerate(schema.dtypes()):
        if isinstance(dtype, pl.Datetime) and re.fullmatch(_FIXED_OFFSET, dtype.time_zone or ""):
            scan = scan.with_columns(pl.nth(place).to_physical().cast(pl.Datetime(dtype.time_unit, "UTC")))
    for folder in file.absolute().relative_to(root.absolute()).parts[:-1]:
        key, equals, value = folder.partition("=")
        if equals and key not in schema:
            label = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            scan = scan.with_columns(pl.lit(label, pl.String).alias(key))
    return scan, rows


def _tolerate_fixed_offsets(file: Path) -> None:
    """Polars panics at a time zone such as +05:30, even in an unused column, and only this variable stops it."""
    schema = base64.b64decode(pl.read_parquet_metadata(file).get("ARROW:schema", ""))
    if re.search(_FIXED_OFFSET.encode() + b"\0", schema):
        os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"
