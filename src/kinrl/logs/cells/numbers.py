"""Numbers as people write them: with a decimal point or comma, grouped thousands, or a percent sign."""

import polars as pl

OTHER_MARK = {".": ",", ",": "."}

_GROUP_SPACES = " \u00a0\u202f'\u2019"


def parse_numbers(texts: pl.Series, mark: str) -> pl.Series:
    """Float64, null where a text is not a number with this decimal mark."""
    if mark == ".":
        plain = texts.cast(pl.Float64, strict=False).fill_nan(None)
        if plain.null_count() == texts.null_count():
            return plain
    group = f"[{OTHER_MARK[mark]}{_GROUP_SPACES}]"
    percent = texts.str.ends_with("%")
    text = pl.first().str.replace("\u2212", "-", literal=True).str.strip_suffix("%").str.strip_chars_end()
    grouped = text.str.contains(rf"^[+-]?[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+([{mark}][0-9]*)?$")
    digits = pl.when(grouped).then(text.str.replace_all(group, "")).when(~text.str.contains(group)).then(text)
    # Shifting the exponent keeps 33.3% exactly equal to 0.333.
    written = digits.str.replace(",", ".", literal=True) + pl.when(percent).then(pl.lit("e-2")).otherwise(pl.lit(""))
    return texts.to_frame().select(written.cast(pl.Float64, strict=False).fill_nan(None)).to_series()


def decimal_mark(cells: pl.DataFrame, separator: str) -> str | None:
    """The mark that a file's columns of numbers show, if they show just one."""
    texts = cells.unpivot(variable_name="column", value_name="text")
    points, commas = (_showing(texts, mark) for mark in ".,")
    if separator == "," and len(commas) == 1 and not cells[commas[0]].str.contains(r"^-?0,\d{3}|,\d{4}").any():
        # One column of quoted cells such as "3,4" is more likely pairs than decimals.
        commas = []
    return None if bool(points) == bool(commas) else "." if points else ","


def _showing(texts: pl.DataFrame, mark: str) -> list[str]:
    """The columns in which some cell is a number with this decimal mark, and cannot be one with the other."""
    marked = texts.filter(pl.col("text").str.contains(rf"^\s*[+-]?[0-9.,]*[0-9][{mark}][0-9]+\s*$"))
    cells = marked["text"].str.strip_chars()
    telling = parse_numbers(cells, mark).is_not_null() & parse_numbers(cells, OTHER_MARK[mark]).is_null()
    return marked["column"].filter(telling).unique().to_list()
