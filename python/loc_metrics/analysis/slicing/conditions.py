"""Names and values as SQL that DuckDB and Polars read alike."""

import math
import re
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from loc_metrics.errors import InputError

NAN = "CAST('NaN' AS DOUBLE)"
# Longer decimals may not come to the nearest float in DuckDB.
SHORT_DECIMAL = re.compile(r"-?\d{1,7}\.\d{1,6}")
MICROSECONDS_PER_SECOND = 10**6


def operand(name: str, dtype: pl.DataType) -> str:
    """The column as it is compared. No literal with a time zone suits both engines."""
    quoted = '"' + name.replace('"', '""') + '"'
    is_bare = re.fullmatch(r"[a-z_][a-z0-9_]*", name) and name not in _keywords()
    spelling = name if is_bare and _reads_as(name, name) else quoted
    if not _reads_as(spelling, name):
        raise InputError(f"Polars' SQL cannot name the column {name!r}. Rename it.")
    if dtype == pl.Time:
        # DuckDB does not compare its nanosecond times with a literal.
        return f"CAST({spelling} AS TIME)"
    return f"date_part('epoch', {spelling})" if getattr(dtype, "time_zone", None) else spelling


def ticks_per_second(dtype: pl.DataType) -> int:
    """Times are cut at whole ticks: microseconds, or seconds if they have a time zone."""
    return 1 if getattr(dtype, "time_zone", None) else MICROSECONDS_PER_SECOND


def literal(value: Any, dtype: pl.DataType) -> str:
    """Text as it is, a date in days, and any other time in ticks."""
    if isinstance(value, str):
        return value.upper() if dtype == pl.Boolean else "'" + value.replace("'", "''") + "'"
    if dtype == pl.Date:
        return f"DATE '{np.datetime64(int(value), 'D')}'"
    if dtype == pl.Duration:
        return f"INTERVAL '{int(value)} microseconds'"
    if dtype in (pl.Datetime, pl.Time) and ticks_per_second(dtype) > 1:
        day, _, time = str(np.datetime64(int(value), "us")).removesuffix(".000000").partition("T")
        return f"TIME '{time}'" if dtype == pl.Time else f"TIMESTAMP '{day} {time}'"
    if not (dtype.is_float() or dtype.is_decimal()):
        return str(int(value))
    if math.isinf(value):
        return f"CAST('{value}' AS DOUBLE)"
    short = str(np.float32(value)) if dtype == pl.Float32 else repr(float(value))
    return short if SHORT_DECIMAL.fullmatch(short) else np.format_float_scientific(float(value))


def _reads_as(spelling: str, name: str) -> bool:
    try:
        return pl.sql_expr(f"{spelling} IS NULL").meta.root_names() == [name]
    except pl.exceptions.PolarsError:
        return False


@cache
def _keywords() -> set[str]:
    import duckdb

    query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
    with duckdb.connect() as connection:
        return {word for (word,) in connection.execute(query).fetchall()}
