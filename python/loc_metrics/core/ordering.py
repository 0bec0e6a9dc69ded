"""Sorting rows by integer keys, and summing along the result.

NumPy sorts plain integers several times faster than it finds an order, so keys and what they carry
are packed into one integer wherever they fit.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.threads import in_pieces, run_tasks, thread_count

FEWEST_SHARED_ROWS = 1 << 18


def sort_rows(segment: Array | None, key: Array, *carried: Array) -> list[Array]:
    """[segment, key, *carried] by segment, then key. No integer may be negative.

    Without segments, all rows are in segment 0.
    """
    if segment is None:
        segment = np.broadcast_to(np.uint8(0), key.shape)
    columns = [segment, key, *carried]
    widths = [_width(column) for column in columns]
    if sum(widths) > 64:
        order = _order(segment, widths[0], key, widths[1])
        return [
            gathered(column, order) if width else column
            for column, width in zip(columns, widths, strict=True)
        ]
    packed = _sorted(columns, widths)
    shift = sum(widths)
    for position, width in enumerate(widths):
        if width:
            shift -= width
            columns[position] = _field(packed, shift, width, columns[position].dtype)
    return columns


def filled(length: int, dtype: Any, values: Callable[[slice], Array]) -> Array:
    """An array that is computed batch by batch, on all threads and within their caches."""
    if length < FEWEST_SHARED_ROWS:
        return values(slice(0, length)).astype(dtype, copy=False)
    whole = np.empty(length, dtype)
    in_pieces(lambda rows: np.copyto(whole[rows], values(rows), "unsafe"), length)
    return whole


def gathered(values: Array, rows: Array) -> Array:
    return filled(len(rows), values.dtype, lambda own: values.take(rows[own], mode="clip"))


def run_starts(*columns: Array) -> Array:
    """Where each run of equal rows begins."""
    changes = np.zeros(len(columns[0]), bool)
    changes[:1] = True
    for column in columns:
        if column.strides != (0,):
            changes[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(changes)


def run_lengths(starts: Array, length: int) -> Array:
    return np.diff(starts, append=length)


def run_sums(values: Array, starts: Array) -> Array:
    if len(starts) == len(values):
        return values.astype(np.result_type(values, np.int64), copy=False)
    if values.dtype.kind == "f" or len(starts) * 16 < len(values):
        return np.add.reduceat(values, starts, dtype=np.result_type(values, np.int64))
    # For short runs this is quicker, and for integers it is exact.
    totals = np.zeros(len(values) + 1, np.int64)
    np.cumsum(values, out=totals[1:])
    return np.diff(totals.take(starts), append=totals[-1])


def running_sums(values: Array, starts: Array) -> Array:
    """Cumulative sums that begin again at each start."""
    if len(starts) <= 64:
        sums = np.empty_like(values)
        for start, length in zip(starts, run_lengths(starts, len(values)), strict=True):
            np.cumsum(values[start : start + length], out=sums[start : start + length])
        return sums
    # Taking a run's total off before the next begins keeps a heavy run from swamping a light one.
    resets = starts + np.arange(len(starts))
    is_value = np.ones(len(values) + len(starts), bool)
    is_value[resets] = False
    spaced = np.zeros(len(is_value), values.dtype)
    spaced[is_value] = values
    spaced[resets[1:]] = -np.add.reduceat(values, starts)[:-1]
    np.cumsum(spaced, out=spaced)
    sums = spaced[is_value]
    sums -= np.repeat(spaced[resets], run_lengths(starts, len(values)))
    return sums


def previous(values: Array, starts: Array) -> Array:
    """Each value's predecessor within its run, and 0 for the first."""
    shifted = np.empty_like(values)
    shifted[1:] = values[:-1]
    shifted[starts] = 0
    return shifted


def spread(starts: Array, lengths: Array) -> Array:
    """The ranges with these starts and lengths, one after the other."""
    ends = np.cumsum(lengths)
    positions: Array = np.repeat(starts - ends + lengths, lengths)
    positions += np.arange(len(positions))
    return positions


def count_at_most(ordered: Array, values: Array, start: Array | int, width: int) -> Array:
    """For each value, its start plus how many of ordered[start:start + width] it reaches.

    This is a binary search without branches, several times faster than `numpy.searchsorted`.
    """
    position = np.full(len(values), start, np.intp)
    while width:
        half = (width + 1) // 2
        passes = ordered[half - 1 :].take(position, mode="clip") <= values
        position += passes * (width // 2 or 1)
        width = 0 if width == 1 else half
    return position


def _width(column: Array) -> int:
    if column.dtype.kind == "f":
        return 65
    if len(column) == 0:
        return 0
    return int(column[0] if column.strides == (0,) else column.max()).bit_length()


def _sorted(columns: Sequence[Array], widths: Sequence[int]) -> Array:
    """The columns packed into one integer, sorted."""
    dtype = np.uint32 if sum(widths) <= 32 else np.uint64
    fields = [(column, width) for column, width in zip(columns, widths, strict=True) if width]

    def pack(rows: slice) -> Array:
        packed: Array = (fields[0][0] if fields else columns[0])[rows].astype(dtype)
        for column, width in fields[1:]:
            packed <<= width
            np.bitwise_or(packed, column[rows], out=packed, dtype=dtype, casting="unsafe")
        return packed

    packed = filled(len(columns[0]), dtype, pack)
    parts = [packed]
    # Halving costs a tenth of sorting, and lets threads share the rest.
    while len(parts) < thread_count() and len(parts[0]) >= FEWEST_SHARED_ROWS:
        parts = [half for halves in run_tasks(_halves, parts) for half in halves]
    list(run_tasks(np.ndarray.sort, parts))
    return packed


def _halves(values: Array) -> tuple[Array, Array]:
    values.partition(middle := len(values) // 2)
    return values[:middle], values[middle:]


def _field(packed: Array, shift: int, width: int, dtype: Any) -> Array:
    is_highest = not int(packed[-1]) >> (shift + width)

    def read(rows: slice) -> Array:
        field = packed[rows] >> shift if shift else packed[rows]
        return field if is_highest else field & ((1 << width) - 1)

    return filled(len(packed), dtype, read)


def _order(segment: Array, segment_width: int, key: Array, key_width: int) -> Array:
    """Sort on as many high bits as fit beside the row number, then settle the ties that leaves."""
    row_width = len(key).bit_length()
    dropped = max(0, segment_width + key_width + row_width - 64)
    high = filled(len(key), key.dtype, lambda rows: key[rows] >> dropped) if dropped else key
    packed = _sorted(
        [segment, high, np.arange(len(key), dtype=np.uint32)],
        [segment_width, key_width - dropped, row_width],
    )
    row_mask = (1 << row_width) - 1
    order = filled(len(key), np.intp, lambda rows: packed[rows] & row_mask)
    if dropped:
        follows = np.zeros(len(key) + 1, bool)
        later, earlier = packed[1:], packed[:-1]
        follows[1:-1] = filled(len(later), bool, lambda i: later[i] ^ earlier[i] <= row_mask)
        tied = np.flatnonzero(follows[:-1] | follows[1:])
        rows, runs = order[tied], np.cumsum(~follows[tied])
        rest = key[rows] & ((1 << dropped) - 1)
        if ((rest[1:] < rest[:-1]) & follows[tied[1:]]).any():
            order[tied] = rows[_order(runs, _width(runs), rest, dropped)]
    return order
