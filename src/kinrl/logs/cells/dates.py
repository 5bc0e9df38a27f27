"""Dates and time stamps as people write them."""

import re

import polars as pl

DAY = 86_400_000_000
"""In microseconds, the unit of every instant here."""

# Polars infers the format of these. It is not left to infer others, as it takes 01/02/2024 for day first unasked.
_ISO = r"\d{4}-\d\d-\d\d"
_STAMP = (
    r"(?i)^(?<date>.*?)(?:(?:^|T|,?\s+)(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?<half>[AP]M)?\s*(?:Z|UTC|GMT)?(?:(?<sign>[+-])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?)?$"
)
# By the shape of the date once its separators are all "/". Two formats for one shape may both fit.
_FORMATS = {
    r"^\d{4}/\d\d?/\d\d?$": ["%Y/%m/%d"],
    r"^\d{8}$": ["%Y%m%d"],
    r"^\d\d?/\d\d?/\d{4}$": ["%d/%m/%Y", "%m/%d/%Y"],
    r"^\d\d?/\d\d?/\d\d$": ["%d/%m/%y", "%m/%d/%y"],
    r"^\d\d?/[[:alpha:]]+/\d{4}$": ["%d/%B/%Y"],
    r"^\d\d?/[[:alpha:]]+/\d\d$": ["%d/%B/%y"],
    r"^[[:alpha:]]+/\d\d?/\d{4}$": ["%B/%d/%Y"],
}


def readings(texts: pl.Series, date_format: str | None = None) -> dict[str, pl.Series]:
    """The texts as instants under each format that fits the first, null where it does not fit.

    Stamps with a time zone are moved to UTC. A time of day alone counts from midnight.
    """
    if date_format:
        whole = _parsed(texts, date_format)
        if whole[0] is not None:
            return {date_format: whole}
    elif re.match(_ISO, texts[0]) and not (whole := _parsed(texts, None)).has_nulls():
        return {"%Y-%m-%d": whole}
    parts = texts.str.extract_groups(_STAMP).struct.unnest()
    clock = parts.select(_clock()).to_series()
    written = parts["date"].str.strip_chars()
    if written[0] == "" and parts["hour"][0] is not None:
        return {"%H:%M": pl.select(pl.when(written == "").then(clock)).to_series()}
    if date_format and (days := _parsed(written, date_format))[0] is not None:
        return {date_format: days + clock}
    dates = written.str.replace_all(r"[\s,./-]+", "/")
    for shape, formats in _FORMATS.items():
        if dates.head(1).str.contains(shape).item():
            fitting = pl.select(pl.when(dates.str.contains(shape)).then(dates)).to_series()
            # Only day-first countries write dates with full stops.
            chosen = formats[:1] if "." in written[0] else formats
            mark = "-" if "-" in written[0] else "/"
            return {each.replace("/", mark): _parsed(fitting, each) + clock for each in chosen}
    return {}


def _parsed(texts: pl.Series, date_format: str | None) -> pl.Series:
    try:
        return texts.str.to_datetime(date_format, time_unit="us", strict=False).to_physical()
    except pl.exceptions.PolarsError:
        return pl.Series([None] * len(texts), dtype=pl.Int64)


def _clock() -> pl.Expr:
    def number(part: str) -> pl.Expr:
        return pl.col(part).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_uppercase()
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "PM"))
    zone = (number("zone_hour") * 60 + number("zone_minute")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = (hour * 60 + number("minute") - zone) * 60 + number("second")
    valid = (number("hour") <= 24) & (number("minute") < 60) & (number("second") < 61)
    return pl.when(valid).then((seconds * 1e6).round().cast(pl.Int64))
