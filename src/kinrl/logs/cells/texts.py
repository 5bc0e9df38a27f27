"""Cells as the text of labels."""

from collections.abc import Collection

import polars as pl

from kinrl.logs.labels import truth_of

_WHOLE_WORDS = ("true", "false", "yes", "no")


def as_texts(values: pl.Series) -> pl.Series:
    if values.dtype == pl.String:
        return values.str.strip_chars()
    texts = values.cast(pl.String)
    if values.dtype.is_float():
        # A whole number in a column of floats was an integer before an empty cell or a spreadsheet met it.
        return texts.str.replace(r"\.0$", "")
    return texts.str.replace(r"( 00:00:00)?\.0+$", "") if values.dtype == pl.Datetime else texts


def blanked(texts: pl.Series, missing: Collection[str]) -> pl.Series:
    """With null for each text that means a missing value."""
    return texts.to_frame().select(pl.when(~pl.first().is_in(sorted(missing))).then(pl.first())).to_series()


def one_spelling(texts: pl.Series) -> pl.Series:
    """Labels that print alike are one label. So are TRUE, True and yes in a column of truth values."""
    printed = texts.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)
    if (printed != texts).any():
        frame = pl.DataFrame({"text": texts, "printed": printed})
        texts = frame.select(pl.col("text").min().over("printed")).to_series()
    words = texts.drop_nulls().to_list() if len(texts) <= 32 else []
    if not words or any(word.casefold() not in _WHOLE_WORDS for word in words):
        return texts
    firsts = {truth_of(word): word for word in sorted(words, reverse=True)}
    return pl.Series([text and firsts[truth_of(text)] for text in texts], dtype=pl.String)


def naturally_sorted(names: pl.Series) -> pl.Series:
    """Numbers by size, and `site2` before `site10`."""
    numbers = names.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        padded = names.str.to_lowercase().str.replace_all("[0-9]+", "0" * 20 + "$0")
        keys = padded.str.replace_all("0*([0-9]{20,})", "$1")
    else:
        keys = numbers
    return pl.DataFrame({"key": keys, "name": names}).sort("key", "name")["name"]
