"""Names and values as SQL that DuckDB and Polars read alike.

A condition must select the very rows that were counted. So times and decimals are counted as whole
numbers of ticks, and cut only where a literal can say so exactly. A tick is a day for a date, a
second for a time with a zone, a microsecond for other times, and a decimal's last place, down to
the sixth.
"""

import math
import re
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from loc_metrics.core.series import column
from loc_metrics.core.unstable import Int128, UInt128
from loc_metrics.errors import InputError

NAN = "CAST('NaN' AS DOUBLE)"
# Longer decimals may not come to the nearest float in DuckDB.
SHORT_DECIMAL = re.compile(r"-?\d{1,7}(\.\d{1,6})?")
MOST_DECIMAL_PLACES = 6
MOST_TICKS = 2**62
PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


def operand(name: str, dtype: pl.DataType) -> str:
    """The column as it is compared. No literal with a time zone suits both engines."""
    quoted = '"' + name.replace('"', '""') + '"'
    is_bare = re.fullmatch(r"[a-z_][a-z0-9_]*", name) and name not in _keywords()
    text = name if is_bare and _reads_as(name, name) else quoted
    if not _reads_as(text, name):
        raise InputError(f"Polars' SQL cannot name the column {name!r}. Rename it.")
    if dtype == pl.Time:
        # DuckDB does not compare its nanosecond times with a literal.
        return f"CAST({text} AS TIME)"
    if dtype == pl.Float16:
        # Polars would round the literal to 16 bits.
        return f"CAST({text} AS DOUBLE)"
    return f"date_part('epoch', {text})" if getattr(dtype, "time_zone", None) else text


def in_ticks(name: str, dtype: pl.DataType) -> pl.Expr:
    """The column in ticks, rounded down. A type that has no ticks stays as it is."""
    stored = column(name).to_physical()
    if dtype in (pl.Datetime, pl.Time):
        have, want = PER_SECOND[getattr(dtype, "time_unit", "ns")], ticks_per_second(dtype)
        return stored // (have // want) if have >= want else stored * (want // have)
    if dtype in (pl.Decimal, Int128, UInt128):
        ticks: pl.Expr = stored // 10 ** max(getattr(dtype, "scale", 0) - MOST_DECIMAL_PLACES, 0)
        return ticks.clip(-MOST_TICKS * (dtype != UInt128), MOST_TICKS).cast(pl.Int64)
    return stored if dtype == pl.Date else column(name)


def rounds_to_ticks(dtype: pl.DataType) -> bool:
    """Whether two values of this type may lie in one tick."""
    return dtype in (pl.Datetime, pl.Time) or getattr(dtype, "scale", 0) > MOST_DECIMAL_PLACES


def ticks_per_second(dtype: pl.DataType) -> int:
    return 1 if getattr(dtype, "time_zone", None) else PER_SECOND["us"]


def literal(value: Any, dtype: pl.DataType) -> str:
    """The value is text, a float, or a whole number of ticks."""
    if isinstance(value, str):
        return value.upper() if dtype == pl.Boolean else "'" + value.replace("'", "''") + "'"
    if dtype == pl.Date:
        return f"DATE '{np.datetime64(int(value), 'D')}'"
    if dtype in (pl.Datetime, pl.Time) and ticks_per_second(dtype) > 1:
        day, _, time = str(np.datetime64(int(value), "us")).removesuffix(".000000").partition("T")
        return f"TIME '{time}'" if dtype == pl.Time else f"TIMESTAMP '{day} {time}'"
    if scale := getattr(dtype, "scale", 0):
        text = f"{Decimal(int(value)).scaleb(-min(scale, MOST_DECIMAL_PLACES)).normalize():f}"
        is_exact = SHORT_DECIMAL.fullmatch(text) and not rounds_to_ticks(dtype)
        return text if is_exact else f"CAST('{text}' AS DECIMAL(38, {scale}))"
    if not dtype.is_float():
        return str(int(value))
    if math.isinf(value):
        return f"CAST('{value}' AS DOUBLE)"
    short = str(np.float32(value)) if dtype == pl.Float32 else repr(float(value))
    return short if SHORT_DECIMAL.fullmatch(short) else np.format_float_scientific(float(value))


def _reads_as(text: str, name: str) -> bool:
    try:
        return pl.sql_expr(f"{text} IS NULL").meta.root_names() == [name]
    except pl.exceptions.PolarsError:
        return False


@cache
def _keywords() -> set[str]:
    import duckdb

    query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
    with duckdb.connect() as connection:
        return {word for (word,) in connection.execute(query).fetchall()}
