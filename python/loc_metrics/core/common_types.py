"""The one rule for parts of a column whose types differ: files, batches, models or joined tables.

A type only ever widens, and the order of the parts does not matter.

| The parts hold | The column holds |
|---|---|
| No value, and anything else | The latter |
| Booleans and numbers | Numbers, with 0 and 1 for the Booleans |
| Integers, decimals or floats of several widths | The narrowest that has room for all |
| Dates and times, or times in several units | Times in the finest unit |
| Times in several zones | Times in UTC |
| Text and categories | Text |
| Lists or structs | The same, with this rule applied inside |

Text and numbers have no common type, and nor have times with and without a zone.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import Array
from loc_metrics.core.series import TEXT, series_to_arrow
from loc_metrics.core.unstable import Int128
from loc_metrics.errors import InputError

FINEST_FIRST = ("ns", "us", "ms")


class NoCommonTypeError(InputError):
    """The parts of a column cannot be brought to one type."""


def common_type(dtypes: Iterable[Any]) -> pl.DataType | None:
    """The type that holds the values of all these types, or None if there is none.

    >>> common_type([pl.Boolean, pl.Int8, pl.Null]), common_type([pl.String, pl.Int8])
    (Int8, None)
    """
    types = sorted({pl.Series(dtype=dtype).dtype for dtype in dtypes if dtype != pl.Null}, key=str)
    if len(types) < 2:
        return types[0] if types else pl.Null()
    if all(isinstance(dtype, TEXT) for dtype in types):
        return pl.String()
    if all(dtype.is_numeric() or dtype == pl.Boolean for dtype in types):
        numbers = [pl.Series(dtype=dtype).to_frame() for dtype in types if dtype != pl.Boolean]
        return pl.concat(numbers, how="vertical_relaxed").dtypes[0]
    if all(isinstance(dtype, pl.List | pl.Array) for dtype in types):
        return _common_list(types)
    if all(isinstance(dtype, pl.Struct) for dtype in types):
        return _common_struct(types)
    return _common_time(types)


def _common_list(types: Sequence[Any]) -> pl.DataType | None:
    inner = common_type(dtype.inner for dtype in types)
    if inner is None:
        return None
    size, *other_sizes = {getattr(dtype, "size", None) for dtype in types}
    return pl.List(inner) if size is None or other_sizes else pl.Array(inner, size)


def _common_struct(types: Sequence[Any]) -> pl.DataType | None:
    structs = [dtype.to_schema() for dtype in types]
    names = dict.fromkeys(name for struct in structs for name in struct)
    fields = {name: common_type(struct.get(name, pl.Null) for struct in structs) for name in names}
    known = {name: dtype for name, dtype in fields.items() if dtype is not None}
    return pl.Struct(known) if len(known) == len(fields) else None


def _common_time(types: Sequence[Any]) -> pl.DataType | None:
    units = {getattr(dtype, "time_unit", "ms") for dtype in types}
    unit: Any = min(units, key=FINEST_FIRST.index)
    if all(dtype == pl.Duration for dtype in types):
        return pl.Duration(unit)
    zones = {getattr(dtype, "time_zone", None) for dtype in types}
    if not all(dtype in (pl.Date, pl.Datetime) for dtype in types) or zones > {None}:
        return None
    return pl.Datetime(unit, zones.pop() if len(zones) == 1 else "UTC")


def widened(values: pl.Series, dtype: Any, **_: object) -> pl.Series:
    """The values in a wider type, or as text. One that would change on the way is refused.

    A Float32 becomes the Float64 of the same digits. A plain cast would turn 0.7 into
    0.699999988, which fails a threshold of 0.7.

    >>> widened(pl.Series([0.7], dtype=pl.Float32), pl.Float64).item()
    0.7
    """
    have = values.dtype
    if have == dtype:
        return values
    if not has_values(values) and not (have.is_float() and dtype.is_float()):
        return pl.Series(values.name, dtype=dtype).extend_constant(None, len(values))
    if isinstance(have, pl.List | pl.Array):
        items = converted(pl.element(), have.inner, dtype.inner)
        return values.cast(pl.List(have.inner)).list.eval(items).cast(dtype)
    if isinstance(have, pl.Struct):
        given = values.struct.unnest()
        fields = [
            widened(given.get_column(name, default=values.clear(len(values))), inner).alias(name)
            for name, inner in dtype.to_schema().items()
        ]
        return pl.select(pl.when(values.is_not_null()).then(pl.struct(fields)))[:, 0].alias(
            values.name
        )
    if dtype == pl.String and (have.is_float() or have.is_decimal()):
        text = (values.fill_nan(None) if have.is_float() else values).cast(pl.String)
        return text.str.replace(r"\.0+$", "")
    if dtype == pl.Float64 and (have == pl.Float32 or have.is_decimal()):
        return values.cast(pl.String).cast(pl.Float64)
    wide = (values.cast(pl.Int8) if have == pl.Boolean and dtype != pl.String else values).cast(
        dtype, strict=False
    )
    is_lost = wide.is_null() & values.is_not_null()
    if have.is_integer() and dtype.is_float():
        is_lost = wide.cast(Int128, strict=False) != values.cast(Int128, strict=False)
    if is_lost.any():
        raise NoCommonTypeError(
            f"A column holds {values.filter(is_lost)[0]} beside values of the type {dtype}, which "
            "cannot hold that exactly. Give the column one type throughout."
        )
    return wide


def converted(values: pl.Expr, have: Any, want: Any) -> pl.Expr:
    """As `widened`, for an expression."""
    if have == want:
        return values
    return values.map_batches(partial(widened, dtype=want), want, is_elementwise=True)


def widened_scores(scores: Array, dtype: np.dtype[Any]) -> Array:
    """As `widened`, for NumPy's scores."""
    if scores.dtype == np.float32 and dtype == np.float64:
        return widened(pl.Series(scores), pl.Float64).to_numpy()
    return scores.astype(dtype, copy=False)


def has_values(values: pl.Series) -> bool:
    """Writers give a column of nulls or NaN any type, mostly floats, so its type says nothing."""
    return (values.is_not_nan() if values.dtype.is_float() else values.is_not_null()).any()


def type_of_parts(parts: Sequence[pl.Series]) -> pl.DataType:
    """The common type of a column's parts. Those without a value count only if all are so."""
    filled = [part.dtype for part in parts if has_values(part)]
    dtype = common_type(filled or [part.dtype for part in parts])
    if dtype is None and filled:
        subject = f"Column {parts[0].name!r}" if parts[0].name else "A column"
        held = " and ".join(sorted(set(map(str, filled))))
        raise NoCommonTypeError(f"{subject} holds {held}. Give it one type throughout.")
    return pl.Null() if dtype is None else dtype


def alike(arrays: Sequence[pa.Array]) -> list[pa.Array]:
    """The parts of a column in their common type."""
    if all(array.type == arrays[0].type for array in arrays):
        return list(arrays)
    parts = [pl.Series(array) for array in arrays]
    dtype = type_of_parts(parts)
    return [series_to_arrow(widened(part, dtype), shares_text=False) for part in parts]


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Frames with the same columns, one below the other, each column in its common type."""
    if all(frame.schema == frames[0].schema for frame in frames):
        return pl.concat(frames)
    types = {name: type_of_parts([frame[name] for frame in frames]) for name in frames[0].columns}
    return pl.concat(
        pl.DataFrame([widened(frame[name], dtype) for name, dtype in types.items()])
        for frame in frames
    )
