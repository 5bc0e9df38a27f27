"""Polars and pandas frames."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from kinrl.errors import InputError
from kinrl.logs.cells.tables import Table, columns_of, nested_places
from kinrl.logs.labels import quoted, text_of

_LISTS = (list, set, np.ndarray)
"""A tuple is one label, such as a square of a grid."""


def is_pandas(source: Any) -> bool:
    return any(kind.__module__.startswith("pandas") and kind.__name__ == "DataFrame" for kind in type(source).__mro__)


def polars_table(frame: pl.DataFrame | pl.LazyFrame) -> Table:
    return Table(
        name="the frame",
        headers=tuple(frame.collect_schema()),
        rows=frame.lazy().select(pl.len()).collect().item(),
        column=columns_of(frame),
        place=_place,
        nested=nested_places(frame),
        frame=frame,
    )


def pandas_table(given: Any) -> Table:
    levels = [name for name in given.index.names if name is not None and name not in given.columns]
    frame = given.reset_index(levels) if levels else given
    firsts = {place: _first(frame.iloc[:, place]) for place, dtype in enumerate(frame.dtypes) if dtype.kind in "Of"}
    return Table(
        name="the frame",
        headers=tuple(map(str, frame.columns)),
        rows=len(frame),
        column=lambda place: [_from_pandas(frame.iloc[:, place]).to_frame().lazy()],
        place=_place,
        nested=frozenset(place for place, cell in firsts.items() if isinstance(cell, (dict, *_LISTS))),
        printed=frozenset(place for place, cell in firsts.items() if isinstance(cell, float | np.floating | Decimal)),
        frame=given,
    )


def _place(row: int) -> str:
    return f"the frame, row {row + 1} (position {row})"


def _first(column: Any) -> Any:
    return next(iter(column.head(1000).dropna()), None)


def _from_pandas(column: Any) -> pl.Series:
    """Columns of objects may mix types, which Polars' own conversion refuses."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return pl.Series(column.to_numpy())
    if column.dtype.kind == "m":
        return pl.Series(column.dt.total_seconds().to_numpy() / 86_400)
    try:
        if isinstance(_first(column), dict):
            cells = [cell if isinstance(cell, dict) else None for cell in column]
            return pl.from_dicts([{"cell": cell} for cell in cells], infer_schema_length=None, strict=False).to_series()
        if isinstance(_first(column), _LISTS):
            return _lists([cell if isinstance(cell, (tuple, *_LISTS)) else [cell] for cell in column])
        codes, values = column.factorize()
    except (TypeError, pl.exceptions.PolarsError):
        raise InputError(
            f"The frame's column {quoted(column.name)} must hold one kind of value in each cell."
        ) from None
    texts = [text_of(value) if isinstance(value, float) else str(value) for value in values]
    return pl.Series([None, *texts], dtype=pl.String).gather(codes + 1)


def _lists(cells: list[Any]) -> pl.Series:
    if all(isinstance(item, Real | None) and not isinstance(item, bool) for cell in cells for item in cell):
        return pl.Series([np.array([*cell], float).tolist() for cell in cells], dtype=pl.List(pl.Float64))
    return pl.Series([[text_of(item) for item in cell] for cell in cells], dtype=pl.List(pl.String))
