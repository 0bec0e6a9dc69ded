"""Score and weight columns as NumPy arrays."""

import numpy as np
import pyarrow as pa

from loc_metrics.core.arrays import Array, to_numpy, validity
from loc_metrics.errors import InputError


def read_numbers(column: pa.Array, name: str) -> Array:
    """The numbers in their own type, with NaN for null."""
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary_decode()
    dtype = column.type
    if pa.types.is_decimal(dtype):
        # Arrow's direct cast can miss the nearest float by one bit, and so fail a threshold.
        try:
            column = (
                column.cast(pa.string()).cast(pa.float64())
                if dtype.scale
                else column.cast(pa.int64())
            )
        except pa.ArrowInvalid:
            raise InputError(
                f"Column {name!r} comes to more than 2^63. Cast it to a float."
            ) from None
    elif pa.types.is_boolean(dtype) or pa.types.is_null(dtype):
        column = column.cast(pa.int8())
    elif not (pa.types.is_integer(dtype) or pa.types.is_floating(dtype)):
        raise InputError(f"Column {name!r} must hold numbers, but holds {dtype}. Cast it first.")
    numbers = to_numpy(column)
    if not column.null_count:
        return numbers
    floats = np.where(validity(column), numbers, np.nan)
    if numbers.dtype.kind != "f" and (np.abs(floats) >= 2**53).any():
        raise InputError(
            f"Column {name!r} holds nulls beside integers too large for a float to tell apart. "
            "Fill in or drop those rows."
        )
    return floats


def read_weights(column: pa.Array, name: str) -> Array:
    """Weights as Int64 or Float64."""
    weights = read_numbers(column, name)
    if len(weights) and not 0 <= weights.min() <= weights.max() < np.inf:
        bad = weights[~((weights >= 0) & (weights < np.inf))][0]
        raise InputError(
            f"Weight column {name!r} holds {'a null or NaN' if np.isnan(bad) else bad}. "
            "Weights must be finite and not negative: mend or drop those rows."
        )
    require_summable(weights)
    return weights.astype(np.float64 if weights.dtype.kind == "f" else np.int64, copy=False)


def require_summable(weights: Array) -> None:
    may_wrap = weights.dtype.kind != "f" and int(weights.max(initial=0)) * len(weights) >= 2**63
    if may_wrap and weights.sum(dtype=float) >= 2**63:
        raise InputError("The weights add up to more than 2^63. Cast the weight column to a float.")
