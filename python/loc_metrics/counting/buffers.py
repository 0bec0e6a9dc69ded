"""Views between Arrow and NumPy arrays.

PyArrow's own conversions copy when there are nulls, and import pandas if it is installed, which
takes longer than most jobs.
"""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def to_arrow(array: Array) -> pa.Array:
    if array.dtype == bool:
        kind, data = pa.bool_(), np.packbits(array, bitorder="little")
    else:
        kind, data = pa.from_numpy_dtype(array.dtype), np.ascontiguousarray(array)
    return pa.Array.from_buffers(kind, len(array), [None, pa.py_buffer(data)])


def to_numpy(array: pa.Array) -> Array:
    """The values of a numeric or Boolean array. Those in null slots are arbitrary."""
    dtype = _numpy_type(array.type)
    if len(array) == 0:
        return np.empty(0, dtype)
    if dtype.kind == "b":
        return _bits(array, 1)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def validity(array: pa.Array) -> Array:
    """Which slots hold a value, for an array that has nulls."""
    return _bits(array, 0)


def _bits(array: pa.Array, buffer: int) -> Array:
    skipped, start = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[skipped:]
    return np.unpackbits(packed, count=start + len(array), bitorder="little")[start:].view(bool)


@cache
def _numpy_type(kind: pa.DataType) -> np.dtype[Any]:
    if pa.types.is_boolean(kind):
        return np.dtype(bool)
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    return np.dtype(f"{letter}{kind.byte_width}")


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
