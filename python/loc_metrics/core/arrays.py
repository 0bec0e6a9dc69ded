"""Views between Arrow and NumPy arrays.

PyArrow's own conversions copy when there are nulls, and import pandas if it is installed, which
takes longer than most jobs.
"""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# By the id, since hashing an Arrow type spells it out.
NUMPY_TYPES = {pa.from_numpy_dtype(dtype).id: dtype for dtype in map(np.dtype, "?bBhHiIqQefd")}
BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())


def to_arrow(array: Array) -> pa.Array:
    if array.dtype == bool:
        arrow_type, data = pa.bool_(), np.packbits(array, bitorder="little")
    else:
        arrow_type, data = pa.from_numpy_dtype(array.dtype), np.ascontiguousarray(array)
    return pa.Array.from_buffers(arrow_type, len(array), [None, pa.py_buffer(data)])


def to_numpy(array: pa.Array) -> Array:
    """The values of a numeric or Boolean array. Those of null rows are arbitrary."""
    dtype = NUMPY_TYPES[array.type.id]
    if len(array) == 0:
        return np.empty(0, dtype)
    if dtype.kind == "b":
        return _bits(array, 1)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def validity(array: pa.Array) -> Array:
    """Which rows hold a value, for an array that has nulls."""
    return _bits(array, 0)


def _bits(array: pa.Array, buffer: int) -> Array:
    skipped, start = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[skipped:]
    return np.unpackbits(packed, count=start + len(array), bitorder="little")[start:].view(bool)


def repeated(text: str | None, length: int) -> pa.Array:
    """A coded column that holds one value throughout."""
    data = (text or "").encode()
    offsets = pa.py_buffer(np.array([0, len(data)], np.int32))
    values = pa.StringArray.from_buffers(1, offsets, pa.py_buffer(data))
    codes = pa.nulls(length, pa.int32()) if text is None else to_arrow(np.zeros(length, np.int32))
    return pa.DictionaryArray.from_arrays(codes, values, safe=False)


def is_text(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view())


def is_list(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def plain_type(arrow_type: pa.DataType) -> pa.DataType:
    """Without dictionaries and views. Hive and Impala store text as plain binary."""
    if pa.types.is_dictionary(arrow_type):
        return plain_type(arrow_type.value_type)
    if isinstance(arrow_type, pa.BaseExtensionType):
        return plain_type(arrow_type.storage_type)
    if is_list(arrow_type) and not pa.types.is_fixed_size_list(arrow_type):
        return pa.large_list(plain_type(arrow_type.value_type))
    return pa.large_string() if is_text(arrow_type) or arrow_type in BINARY else arrow_type


def decoded(column: pa.Array) -> pa.Array:
    """Plain values: Polars would add a dictionary's to the user's global categories."""
    if not isinstance(column, pa.DictionaryArray):
        return column
    # Arrow cannot gather from views.
    return column.dictionary.cast(plain_type(column.type)).take(column.indices)
