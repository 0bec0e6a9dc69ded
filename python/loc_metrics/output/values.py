"""A result's values as text: for a terminal, a chart, a paper, CSV and JSON."""

import polars as pl
import polars.selectors as cs

# Persian and Indic words, and some emoji, are written with these invisible joiners.
JOINERS = "\u200c\u200d"


def printable(value: object) -> str:
    """Text with its control characters escaped, so that a terminal or a chart only shows it."""
    return "".join(c if c.isprintable() or c in JOINERS else repr(c)[1:-1] for c in str(value))


def shown(value: object) -> str:
    """A cell as people read it: a dash for null, and four decimals or significant digits."""
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:.4g}" if 0 < abs(value) < 1e-3 or abs(value) >= 1e12 else f"{value:.4f}"
    return printable(value)


def as_csv_types(table: pl.DataFrame) -> pl.DataFrame:
    """Text in place of what CSV has no form for: durations, bytes, lists and structs."""
    table = as_json_types(table)
    return table.with_columns(json_values(column) for column in table if column.dtype.is_nested())


def as_json_types(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(cs.duration().dt.to_string("iso"), cs.binary().bin.encode("hex"))


def json_values(values: pl.Series) -> pl.Series:
    """Each value as JSON. Polars would write null for NaN and infinity, and so merge groups."""
    text = (
        values.to_frame("v").to_struct().struct.json_encode().str.slice(len('{"v":')).str.head(-1)
    )
    if values.dtype.is_float():
        numbers = values.cast(pl.String).str.replace("inf", "1e999")
        text = text.zip_with(values.is_finite().fill_null(True), numbers)
    return text.zip_with(values.is_not_null(), pl.Series([None], dtype=pl.String)).alias(
        values.name
    )
