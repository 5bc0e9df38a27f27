"""Stata, SPSS and SAS files, through ReadStat, and R's, through rdata."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinrl.errors import InputError, import_extra
from kinrl.logs.cells.tables import Table, chosen_part, header_score
from kinrl.logs.cells.texts import as_texts
from kinrl.logs.labels import text_of
from kinrl.logs.roles import Roles
from kinrl.logs.sources import frames

READSTAT = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
R = (".rds", ".rda", ".rdata")


def read_with_readstat(path: Path, suffix: str, encoding: str | None) -> Table:
    """SAS keeps value labels in a catalogue, which is looked for beside the file."""
    readstat = import_extra("pyreadstat", "stats")
    options = {"encoding": encoding} if encoding and suffix != ".por" else {}
    catalogues = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")) if suffix == ".sas7bdat" else ()
    try:
        frame, about = getattr(readstat, READSTAT[suffix])(str(path), output_format="polars", **options)
        labels = about.variable_value_labels
        if catalogue := next(filter(Path.is_file, catalogues), None):
            formats = readstat.read_sas7bcat(str(catalogue), output_format="dict", **options)[1].value_labels
            labels = {name: formats[form] for name, form in about.variable_to_label.items() if form in formats}
    except (readstat.ReadstatError, readstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Save it again, or name its text encoding with --encoding."
        ) from None
    return _labelled(_named(frames.polars_table(frame), str(path)), labels)


def read_r(path: Path, roles: Roles, wanted: Collection[str]) -> Table:
    """Of several data frames, the one that `--sheet` names, or that has the most of the wanted columns."""
    rdata = import_extra("rdata", "stats")
    classes = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "data.frame": lambda columns, about: rdata.conversion.dataframe_constructor(_without_matrices(columns), about),
        "Date": lambda days, _: _instants(days, 86_400),
        "POSIXct": lambda seconds, _: _instants(seconds, 1),
        "haven_labelled": _haven_labels,
        "integer64": _integers,
    }
    try:
        with warnings.catch_warnings(action="ignore"):  # It warns of each class, such as a tibble's, that it skips.
            found = rdata.read_rda(path, constructor_dict=classes, default_encoding=roles.encoding or "utf-8")
    except Exception as error:  # It has no error of its own, and raises whatever a broken file leads to.
        raise InputError(f"{path} cannot be read as R data ({error}). Save it again, or as CSV.") from None
    objects = found if isinstance(found, dict) else {"": found}
    tables = {str(name): frames.pandas_table(each) for name, each in objects.items() if frames.is_pandas(each)}
    if not tables:
        raise InputError(f"{path} holds no data frame. Save one, made with as.data.frame if need be.")
    matches = {name: header_score(table.headers, wanted)[0] for name, table in tables.items()}
    name = chosen_part(path, "data frame", matches, roles.sheet)
    return replace(_named(tables[name], f"{path}, data frame {name!r}" if len(tables) > 1 else str(path)), typed=False)


def _named(table: Table, name: str) -> Table:
    return replace(table, name=name, place=lambda row: f"{name}, row {row + 1}", frame=None)


def _labelled(table: Table, labels: Mapping[str, Mapping[Any, str]]) -> Table:
    """With each labelled value shown by its label. The codes stay at hand for a role that needs numbers."""
    places = {place: labels[header] for place, header in enumerate(table.headers) if labels.get(header)}

    def column(place: int) -> list[pl.LazyFrame]:
        if place not in places:
            return table.column(place)
        cells = pl.concat(table.column(place)).collect().to_series()
        codes = as_texts(cells.fill_nan(None) if cells.dtype.is_float() else cells)
        names = {text: label for code, label in places[place].items() if (text := text_of(code)) and label}
        return [codes.replace(names).to_frame().lazy()]

    return replace(table, column=column, codes={place: table.column(place)[0] for place in places})


def _without_matrices(columns: Mapping[str, Any]) -> dict[str, Any]:
    """R's `scale` leaves a matrix of one column. A wider one is a list in each cell."""
    matrices = {name: np.asarray(cells) for name, cells in columns.items() if getattr(cells, "ndim", 1) == 2}
    return {
        **columns,
        **{name: cells[:, 0] if cells.shape[1] == 1 else cells.tolist() for name, cells in matrices.items()},
    }


def _instants(counts: Any, seconds: int) -> np.ndarray:
    return (np.ma.filled(np.ma.asarray(counts, float), np.nan) * seconds * 1e6).round().astype("datetime64[us]")


def _integers(doubles: Any, _: Mapping[str, Any]) -> Any:
    """The package bit64 keeps each integer in the bits of a double, and the least of them for a missing one."""
    integers = np.ascontiguousarray(np.ma.getdata(doubles), float).view(np.int64)
    return np.array([None if each == -(2**63) else str(each) for each in integers.tolist()], object)


def _haven_labels(codes: Any, attributes: Mapping[str, Any]) -> Any:
    """The columns that R's haven makes of labelled Stata and SPSS variables."""
    named: Any = attributes.get("labels")
    codes = np.ma.masked_array(codes, np.isin(codes, np.asarray(attributes.get("na_values", []))))
    if "na_range" in attributes:
        codes = np.ma.masked_inside(codes, *np.asarray(attributes["na_range"]))
    if not hasattr(named, "coords"):
        return codes.astype(float).filled(np.nan) if codes.dtype.kind in "if" else np.array(codes.tolist(), object)
    labels = dict(zip(named.values.tolist(), named.coords[named.dims[0]].values.tolist(), strict=True))
    return np.array([labels.get(code, text_of(code)) for code in np.ma.asarray(codes).tolist()], object)
