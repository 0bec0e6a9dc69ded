"""Numbers that users give, as arguments or as columns, read and checked."""

from collections.abc import Iterable
from typing import cast

import numpy as np
import polars as pl

from loc_metrics.arithmetic import allowed, requirement
from loc_metrics.core.arrays import Array
from loc_metrics.core.numbers import read_numbers
from loc_metrics.core.series import series_to_arrow
from loc_metrics.errors import InputError

MOST_THRESHOLDS = 250_000


def read_numbers_argument(name: str, values: float | Iterable[float]) -> Array:
    """One or more numbers, sorted and without repeats."""
    is_several = isinstance(values, Iterable) and not isinstance(values, str)
    try:
        numbers = np.unique(
            np.array(list(cast("Iterable[float]", values)) if is_several else values, float)
        )
    except (TypeError, ValueError):
        raise InputError(f"{name}= takes numbers, not {values!r}.") from None
    if not 0 < len(numbers) <= MOST_THRESHOLDS or np.isnan(numbers).any():
        raise InputError(f"{name}= takes 1 to {MOST_THRESHOLDS:,} numbers, none of them NaN.")
    return numbers


def number_column(table: pl.DataFrame, name: str) -> Array:
    """A column as floats with NaN for null, refusing values out of range."""
    return in_range(
        name, read_numbers(series_to_arrow(table[name]), name).astype(float, copy=False)
    )


def one_number(name: str, value: float) -> float:
    if np.ndim(value):
        raise InputError(f"{name}= takes one number, not {value!r}.")
    return float(in_range(name, read_numbers_argument(name, [value]))[0])


def in_range(name: str, values: Array) -> Array:
    if len(bad := values[~allowed(name, values) & ~np.isnan(values)]):
        raise InputError(f"{requirement(name)}, not {bad[0]}.")
    return values


def require_filled(table: pl.DataFrame) -> pl.DataFrame:
    for series in table:
        is_number = series.name in ("score", "information")
        if is_number and len(series) and not series.dtype.is_numeric():
            raise InputError(f"Column {series.name!r} must hold numbers, but holds {series.dtype}.")
        if series.null_count() or (series.dtype.is_float() and series.is_nan().any()):
            raise InputError(f"Column {series.name!r} holds a null or NaN. Drop those rows.")
    return table
