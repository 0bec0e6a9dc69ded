"""Key columns as small integer codes into a list of values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loc_metrics.core.arrays import Array, is_list, to_arrow, to_numpy, validity
from loc_metrics.core.common_types import alike
from loc_metrics.errors import InputError

FEWEST_VIEWS = 1 << 14
VIEWS_PER_SAMPLE = 127
BUCKET_BITS = 12
VIEW = pa.string_view()
BOOLEANS = to_arrow(np.array([False, True]))


@dataclass(frozen=True, slots=True)
class Coded:
    """A column whose row i is values[codes[i]]. Values may repeat, be unused, or be null."""

    codes: Array
    values: pa.Array

    def take(self, rows: Array | slice) -> "Coded":
        return Coded(self.codes[rows], self.values)

    def decode(self) -> pa.Array:
        return self.values.take(to_arrow(self.codes))

    def compact(self) -> "Coded":
        """The same column without unused values."""
        used = np.zeros(len(self.values), bool)
        used[self.codes] = True
        if used.all():
            return self
        renumber = np.cumsum(used, dtype=np.int32) - 1
        return Coded(renumber[self.codes], self.values.filter(to_arrow(used)))


def numbered(codes: Array, size: int) -> Coded:
    """A column of the integers below `size`."""
    return Coded(codes, to_arrow(np.arange(size)))


def encode(array: pa.Array) -> Coded:
    if isinstance(array, pa.DictionaryArray):
        indices = array.indices
        return _with_nulls(indices, to_numpy(indices), array.dictionary)
    arrow_type = array.type
    if arrow_type == pa.uuid():
        return encode(array.storage)
    if isinstance(arrow_type, pa.BaseExtensionType | pa.Decimal256Type) or pa.types.is_interval(
        arrow_type
    ):
        raise InputError(
            f"A group or label column holds {getattr(arrow_type, 'extension_name', arrow_type)}, "
            "which a result cannot hold. Cast it to text first."
        )
    if array.null_count == len(array):
        return Coded(np.zeros(len(array), np.int32), pa.nulls(1, _plain(arrow_type)))
    if pa.types.is_integer(arrow_type):
        return _encode_integers(array)
    if arrow_type == pa.date32():
        days = _encode_integers(array.view(pa.int32()))
        return Coded(days.codes, days.values.view(arrow_type))
    if pa.types.is_boolean(arrow_type):
        return _with_nulls(array, to_numpy(array).view(np.uint8), BOOLEANS)
    if is_list(arrow_type):
        return _encode_lists(array)
    if pa.types.is_nested(arrow_type):
        return Coded(np.arange(len(array)), array)
    if arrow_type == VIEW and (coded := _encode_views(array)):
        return coded
    return encode(array.dictionary_encode())


def list_items(lists: pa.Array) -> tuple[Array, Coded]:
    """The items of all the lists, and the list that each is in."""
    lengths = pc.list_value_length(lists)
    sizes = to_numpy(lengths) * validity(lengths) if lengths.null_count else to_numpy(lengths)
    return np.repeat(np.arange(len(lists)), sizes), encode(lists.flatten())


def concatenate(columns: Sequence[Coded]) -> Coded:
    """Stack columns that were coded apart."""
    shared = encode(pa.concat_arrays(alike([column.values for column in columns])))
    codes = np.empty(sum(len(column.codes) for column in columns), shared.codes.dtype)
    value = row = 0
    for column in columns:
        end = row + len(column.codes)
        shared.codes[value:].take(column.codes, out=codes[row:end], mode="clip")
        value, row = value + len(column.values), end
    return Coded(codes, shared.values)


def _plain(arrow_type: pa.DataType) -> pa.DataType:
    """The type that values take once they are coded. Arrow cannot gather from string views."""
    if is_list(arrow_type):
        return pa.large_list(_plain(arrow_type.value_type))
    if pa.types.is_dictionary(arrow_type):
        return _plain(arrow_type.value_type)
    return pa.large_string() if arrow_type == VIEW else arrow_type


def _with_nulls(array: pa.Array, codes: Array, values: pa.Array) -> Coded:
    if values.type.id == VIEW.id:
        values = values.cast(_plain(values.type))
    if codes.dtype.kind == "u" and codes.itemsize >= 4:
        codes = codes.view(f"i{codes.itemsize}")
    if array.null_count:
        # Null becomes code 0, and the other codes move up by one.
        codes = codes.astype(np.int8 if len(values) < 127 else np.int32)
        codes += 1
        codes *= validity(array).view(np.int8)
        values = pa.concat_arrays([pa.nulls(1, values.type), values])
    return Coded(codes, values)


def _encode_integers(array: pa.Array) -> Coded:
    """Integers that lie close together are their own codes, with no hashing."""
    numbers = to_numpy(array)
    if array.null_count:
        numbers = numbers * validity(array)
    dtype = numbers.dtype
    # Small labels become bytes first, which makes every later pass cheaper.
    if 0 <= numbers[0] < 127 and 0 <= np.bitwise_or.reduce(numbers) <= 127:
        numbers = numbers.astype(np.int8)
    low, high = int(numbers.min()), int(numbers.max())
    if high - low > len(numbers) + 1024:
        return encode(array.dictionary_encode())
    values = np.arange(high - low + 1).astype(dtype) + dtype.type(low)
    if low == high:
        numbers = np.zeros(len(numbers), np.int8)
    elif low:
        numbers = (numbers - numbers.dtype.type(low)).view(f"u{numbers.itemsize}")
    return _with_nulls(array, numbers, to_arrow(values))


def _encode_views(array: pa.Array) -> Coded | None:
    """Code text without hashing most of it, or give None if that would not pay.

    Arrow describes each string by 16 bytes, its view: the text itself if it is short, and else
    where it is stored. Equal views are equal text. So a row whose view is common in a sample takes
    that view's code, and only the other rows are hashed as text.
    """
    if len(array) < FEWEST_VIEWS:
        return None
    _, buffer, *text = array.buffers()
    views = np.frombuffer(buffer, "V16", len(array), 16 * array.offset)
    # A null's view may point anywhere.
    is_valid = validity(array) if array.null_count else None
    sampled = slice(None, None, VIEWS_PER_SAMPLE)
    sample = views[sampled] if is_valid is None else views[sampled][is_valid[sampled]]
    often = {view: n for view, n in Counter(sample.tolist()).items() if n > 2}
    if sum(often.values()) <= len(sample) // 3:
        return None
    # In this order, batches are mostly coded alike.
    common = np.frombuffer(b"".join(sorted(often)), "V16")
    view_in_bucket = np.zeros(1 << BUCKET_BITS, np.intp)
    view_in_bucket[_buckets(common)] = np.arange(len(common))
    buckets = _buckets(views)
    differs = common[view_in_bucket].take(buckets, mode="clip").view(np.uint64) != views.view(
        np.uint64
    )
    others = np.flatnonzero(differs.view(np.uint16) != 0) if differs.any() else buckets[:0]
    others = others if is_valid is None else others[is_valid[others]]
    hashed = np.append(common, views[others])
    buffers = [None, pa.py_buffer(hashed), *text]
    coded = encode(pa.Array.from_buffers(array.type, len(hashed), buffers).dictionary_encode())
    codes = coded.codes[view_in_bucket].take(buckets, mode="clip")
    codes[others] = coded.codes[len(common) :]
    return _with_nulls(array, codes, coded.values)


def _buckets(views: Array) -> Array:
    """Each view's place in a small hash table, by multiplicative hashing."""
    words = views.view(np.uint64)
    buckets: Array = words[::2] + words[1::2]
    buckets *= np.uint64(0xD6E8FEB86659FD93)
    buckets >>= 64 - BUCKET_BITS
    return buckets.view(np.intp)


def _encode_lists(lists: pa.Array) -> Coded:
    """Equal lists share a code: the codes of a list's items are hashed as one string of bytes."""
    rows, items = list_items(lists)
    offsets = np.append(0, np.cumsum(np.bincount(rows, minlength=len(lists))))
    item_codes = items.codes.astype(np.min_scalar_type(len(items.values)))
    is_valid = to_arrow(validity(lists)).buffers()[1] if lists.null_count else None
    buffers = [is_valid, pa.py_buffer(offsets * item_codes.itemsize), pa.py_buffer(item_codes)]
    coded = encode(pa.Array.from_buffers(pa.large_binary(), len(lists), buffers))
    first = np.zeros(len(coded.values), np.intp)
    first[coded.codes] = np.arange(len(lists))
    if lists.type != pa.large_list(items.values.type):
        nulls = lists.is_null() if lists.null_count else None
        lists = pa.LargeListArray.from_arrays(to_arrow(offsets), items.decode(), mask=nulls)
    return Coded(coded.codes, lists.take(to_arrow(first)))
