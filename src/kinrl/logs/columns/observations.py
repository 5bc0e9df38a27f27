"""Observation, moderator, control and task feature columns: labels, or numbers?"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from kinrl.arrays import Floats, Ints, first_of
from kinrl.logs.bins import are_whole
from kinrl.logs.cells.dates import DAY
from kinrl.logs.cells.fields import MISSING_NUMBERS, NO_INSTANT, Field
from kinrl.logs.cells.numbers import parse_numbers
from kinrl.logs.codebook import Column
from kinrl.logs.columns.cast import Cast
from kinrl.logs.columns.layout import Layout
from kinrl.logs.covariates import MISSING_LABEL, Covariate
from kinrl.logs.labels import quoted, truth_of
from kinrl.logs.limits import MAX_LABELS, MAX_WHOLE_NUMBERS
from kinrl.logs.paging import paged

# Leading zeros, huge exponents and runs of digits too long for a float mark names, not quantities.
_NAME_LIKE = r"^[+-]?0[0-9]|[0-9][eE][0-9]{3}|^[0-9]{17,}$"
_MOSTLY = 0.8


@dataclass(frozen=True, eq=False)
class Observed:
    column: Column
    codes: Ints
    numbers: Floats | None
    """Before binning."""
    is_new: bool
    """No earlier fit knows the column."""


def read_observation(cast: Cast, field: Field, known: Column | None, layout: Layout) -> Observed:
    """A `known` column settles its name, whether it holds numbers, and their bins."""
    name = field.name if known is None else known.name
    kind = cast.forced_kind(field) if known is None else "categorical" if known.edges is None else "numeric"
    values = _values(field, kind, layout, few=MAX_WHOLE_NUMBERS)
    if isinstance(values, tuple):
        codes, labels = values
        column = Column(name, labels, nominal=kind == "categorical" if known is None else known.nominal)
        return Observed(column, paged(codes.astype(np.int16) + 1), None, known is None)
    missing = bool(np.isnan(values).any())
    if known is None:
        column = Column.binned(name, values, missing=missing)
    else:
        column = replace(known, labels=(*known.labels, None)) if missing and None not in known.labels else known
    return Observed(column, paged(column.encode_numbers(values)), values, known is None)


def plain_numbers(field: Field) -> Floats | None:
    """The column's numbers, unless some cell is no number or is spelled as a name."""
    if field.dtype == pl.String and next(field.batches()).str.strip_chars().str.contains(_NAME_LIKE).any():
        return None
    numbers = field.numbers_or_obstacle(guessing=True)
    return None if isinstance(numbers, str) else numbers


def read_covariate(cast: Cast, field: Field, layout: Layout, *, from_earliest: bool = True) -> Covariate:
    """Numbers, unless it is text or truth values. Dates are days since the earliest, or since 1970."""
    kind = cast.forced_kind(field)
    if kind != "categorical" and (instants := _instants(field)) is not None:
        instants = layout.arranged(instants)
        days = paged(np.where(instants == NO_INSTANT, np.nan, instants / DAY))
        days -= np.fmin.reduce(days) if from_earliest else 0
        return Covariate(days)
    values = _values(field, kind, layout, few=0)
    if isinstance(values, tuple):
        codes, labels = values
        return Covariate(codes, tuple(MISSING_LABEL if label is None else label for label in labels))
    if (row := first_of(np.isinf(values))) is not None:
        raise field.error(layout.table_row(row), "the number is infinite. Write a finite one, or leave the cell empty.")
    return Covariate(values)


def read_task_feature(cast: Cast, field: Field, layout: Layout) -> Covariate:
    """One value for each task, which may be written on only some of its rows."""
    feature = read_covariate(cast, field, layout, from_earliest=False)
    labels, offsets = feature.labels, layout.task_offsets
    blank = labels.index(MISSING_LABEL) if labels and MISSING_LABEL in labels else np.nan
    values = np.where(feature.values == blank, np.nan, feature.values)
    lowest, highest = np.fmin.reduceat(values, offsets[:-1]), np.fmax.reduceat(values, offsets[:-1])
    if (lowest < highest).any():
        task = int((lowest < highest).argmax())
        own = values[offsets[task] : offsets[task + 1]]
        one, other = sorted(layout.table_row(offsets[task] + place) for place in (np.nanargmin(own), np.nanargmax(own)))
        raise field.error(
            other,
            f"task {quoted(layout.task_names[task])} has both {field.cell(one)} and {field.cell(other)}, "
            "but a task feature is fixed for each task. Use --observation or --moderator for a column that "
            "changes.",
        )
    if labels is None:
        return Covariate(lowest)
    used, codes = np.unique(np.nan_to_num(lowest, nan=blank).astype(np.int32), return_inverse=True)
    return Covariate(codes.astype(np.int32), tuple(labels[code] for code in used))


def _instants(field: Field) -> Ints | None:
    if field.dtype == pl.String:
        head = field.texts(field.head(100))
        if (
            not head.str.contains(r"^[0-9]+[-/. ]\w+[-/. ][0-9]+|^[[:alpha:]]+ [0-9]+,? [0-9]{4}").all()
            or head.is_empty()
        ):
            return None
    return field.instants() if field.dtype == pl.String or field.dtype.is_temporal() else None


def _values(
    field: Field, kind: str | None, layout: Layout, *, few: int
) -> Floats | tuple[Ints, tuple[str | None, ...]]:
    """Numbers, or codes and labels, in the log's order. Up to `few` whole numbers stay labels."""
    if kind == "numeric":
        return layout.arranged(field.numbers(f"Correct it, or pass --categorical {quoted(field.name)}."))
    if kind is None and _starts_with_decimals(field) and (numbers := plain_numbers(field)) is not None:
        return layout.arranged(numbers)
    distinct = field.distinct(limit=MAX_LABELS + len(MISSING_NUMBERS))
    if kind is None and (numbers := _guessed_numbers(field, distinct, few)) is not None:
        return layout.arranged(numbers)
    if distinct is None or len(field.texts(distinct)) > MAX_LABELS:
        raise field.error(
            None,
            f"it has more than {MAX_LABELS:,} different labels, like an identifier or a time stamp. "
            "Leave it out, group its labels, or have it read as numbers with --numeric.",
        )
    found = field.labels(distinct)
    codes, labels = layout.arranged(found.codes), [*found.names, None]
    seen = np.zeros(len(labels), bool)
    seen[codes] = True
    used = np.flatnonzero(seen).tolist()
    if all(label is None or truth_of(label) is not None for label in labels):
        used.sort(key=lambda code: (labels[code] is None, truth_of(labels[code] or "") is True))
    renumbered = np.zeros(len(labels), np.int32)
    renumbered[used] = np.arange(len(used))
    return paged(renumbered[codes]), tuple(labels[code] for code in used)


def _starts_with_decimals(field: Field) -> bool:
    """Such a column need not have its different values counted."""
    if not (
        field.dtype.is_float() or (field.dtype == pl.String and (field.roles.decimal or field.table.decimal) == ".")
    ):
        return False
    head = field.head(100).cast(pl.Float64, strict=False).to_numpy()
    return bool((head > np.floor(head)).any())


def _has_decimal_commas(texts: pl.Series) -> bool:
    """Labels such as 3,4 may be pairs, but no pair is written 3,04 or 3,1415."""
    return texts.str.contains(r"^[+-]?\d+,(0\d+|\d{4,})$").any() and not parse_numbers(texts, ",").has_nulls()


def _guessed_numbers(field: Field, distinct: pl.Series | None, few: int) -> Floats | None:
    if not (field.dtype.is_numeric() or field.dtype == pl.String):
        return None
    if distinct is None and field.dtype.is_numeric():
        return field.numbers("")
    texts = field.texts(next(field.batches()) if distinct is None else distinct)
    if texts.is_empty() or (field.dtype == pl.String and texts.str.contains(_NAME_LIKE).any()):
        return None
    numbers = field.numbers_or_obstacle(guessing=True)
    if isinstance(numbers, str) and not (field.roles.decimal or field.table.decimal) and _has_decimal_commas(texts):
        numbers = field.numbers_or_obstacle()
    if isinstance(numbers, str):
        parsed = parse_numbers(texts, field.table.decimal or ".").drop_nulls()
        decimals = (parsed != parsed.floor()).any()
        if len(parsed) >= _MOSTLY * len(texts) and (decimals or len(parsed) > MAX_WHOLE_NUMBERS):
            raise field.error(
                field.row_of(numbers),
                f"{quoted(numbers)} is not a number, as the rest of the column is. Correct it, leave the "
                f"cell empty, or pass --categorical {quoted(field.name)} to keep every value as a label.",
            )
        return None
    if distinct is None or texts.n_unique() > few:
        return numbers
    return None if are_whole(numbers) else numbers
