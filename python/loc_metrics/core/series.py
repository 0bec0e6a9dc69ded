"""Polars columns by their literal names, and as Arrow arrays."""

import polars as pl
import polars.selectors as cs
import pyarrow as pa

from loc_metrics.core.unstable import Int128, UInt128, arrow_layout
from loc_metrics.errors import InputError

TEXT = (pl.String, pl.Categorical, pl.Enum)


def is_whole(weights: pl.DataType) -> bool:
    return not weights.is_float() and not getattr(weights, "scale", 0)


def column(name: str) -> pl.Expr:
    """The column of exactly this name; `pl.col` would expand `*` and `^...$`."""
    return cs.by_name(name).as_expr()


def series_to_arrow(series: pl.Series, shares_text: bool = True) -> pa.Array:
    """Text that is shared with Polars needs no copy, but Arrow cannot gather from or filter it."""
    if series.dtype in (Int128, UInt128):
        series = series.cast(pl.Decimal(38, 0))
    elif series.dtype == pl.Object:
        raise InputError(f"Column {series.name!r} holds Python objects. Cast it first.")
    is_text = series.dtype in (pl.String, pl.List(pl.String))
    return series.rechunk().to_arrow(compat_level=arrow_layout(shares_text and is_text))


def frame_to_arrow(frame: pl.DataFrame) -> pa.Table:
    return pa.table(list(map(series_to_arrow, frame)), frame.columns)
