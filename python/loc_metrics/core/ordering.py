"""Sorting rows by integer keys, summing along the result, and searching in it.

Sorting plain integers is several times faster than finding the order that would sort them. So the
columns of a row are packed into the bits of one integer, which is sorted and then unpacked. With 1,
3 and 2 bits for its columns, the row (1, 5, 2) becomes 1_101_10.

A run is a stretch of sorted rows that are equal.
"""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.sorting import FEWEST_SHARED_ROWS, sort
from loc_metrics.core.threads import in_pieces, slices

CACHED_ROWS = 1 << 15
BUCKETS_PER_THRESHOLD = 16


class Key(Protocol):
    """Integers that may be computed only when they are asked for."""

    def __len__(self) -> int: ...
    def __getitem__(self, rows: slice, /) -> Array: ...
    def take(self, rows: Array, /, *, mode: Any) -> Array: ...
    def max(self) -> Any: ...


class SortedRows:
    """Rows sorted by group and then by key, with the columns that they carry along.

    No integer may be negative. Without `group`, all rows are in group 0. If the columns do not fit
    64 bits, the row numbers are packed in place of the carried columns, which are then gathered. If
    even that does not fit, the key loses its lowest bits, and the few rows that then seem to tie
    are sorted again by those bits.
    """

    def __init__(self, group: Array | None, key: Key, *carried: Array) -> None:
        if group is None:
            group = np.broadcast_to(np.uint8(0), len(key))
        self.group, self.key, self.carried = group, key, carried
        self.columns = [group, key, *carried]
        group_bits, key_bits, *carried_bits = self.bits = [_bits(c) for c in self.columns]
        self.has_row_numbers, self.dropped_bits = sum(self.bits) > 64, 0
        if self.has_row_numbers:
            carried_bits = [len(key).bit_length()]
            self.dropped_bits = max(0, group_bits + key_bits + sum(carried_bits) - 64)
            self.bits = [group_bits, key_bits - self.dropped_bits, *carried_bits]
        self.bits_below_key = sum(carried_bits)
        self.dtype: Any = np.uint32 if sum(self.bits) <= 32 else np.uint64
        self.packed = filled(len(key), self.dtype, self._pack)
        sort(self.packed)

    def batches(self, size: int) -> Iterator[slice]:
        """At least one, of about this size. Rows that tie stay together. The last has no stop."""
        start, below_key = 0, self.dtype((1 << self.bits_below_key) - 1)
        while start + size < len(self.packed):
            end = int(self.packed.searchsorted(self.packed[start + size - 1] | below_key, "right"))
            if end == len(self.packed):
                break
            yield slice(start, end)
            start = end
        yield slice(start, None)

    def read(self, rows: slice) -> list[Array]:
        """[group, key, *carried] for one of the batches."""
        packed = self.packed[rows]
        if not self.has_row_numbers:
            return [self._unpack(packed, place) for place in range(len(self.columns))]
        below_key = (1 << self.bits_below_key) - 1
        order = np.bitwise_and(packed, below_key, dtype=np.intp, casting="unsafe")
        group, key = self._unpack(packed, 0), self.key.take(order, mode="clip")
        if self.dropped_bits and len(key) > 1:
            ties_previous = np.append(False, (packed[1:] ^ packed[:-1]) >> self.bits_below_key == 0)
            if (ties_previous[1:] & (key[1:] < key[:-1])).any():
                tied = np.flatnonzero(ties_previous | np.roll(ties_previous, -1))
                dropped = key[tied] & ((1 << self.dropped_bits) - 1)
                *_, settled = sort_rows(np.cumsum(~ties_previous[tied]), dropped, tied)
                order[tied], key[tied] = order[settled], key[settled]
        return [group, key, *(column.take(order, mode="clip") for column in self.carried)]

    def _pack(self, rows: slice) -> Array:
        group, key = self.group[rows], self.key[rows]
        if self.has_row_numbers:
            numbers = np.arange(rows.start, rows.start + len(key), dtype=np.uint32)
            fields = [group, key >> self.dropped_bits, numbers]
        else:
            fields = [group, key, *(column[rows] for column in self.carried)]
        used = [(field, bits) for field, bits in zip(fields, self.bits, strict=True) if bits]
        (first, _), *others = used or [(group, 0)]
        packed: Array = first.astype(self.dtype)
        for field, bits in others:
            packed <<= bits
            np.bitwise_or(packed, field, out=packed, dtype=packed.dtype, casting="unsafe")
        return packed

    def _unpack(self, packed: Array, place: int) -> Array:
        shift, bits = sum(self.bits[place + 1 :]), self.bits[place]
        if not bits:
            return self.columns[place][: len(packed)]
        field = packed >> shift if shift else packed
        field = field & ((1 << bits) - 1) if sum(self.bits[:place]) else field
        return field.astype(self.columns[place][:0].dtype, copy=False)


def sort_rows(group: Array | None, key: Key, *carried: Array) -> list[Array]:
    """[group, key, *carried], as `SortedRows` orders them.

    >>> [rows.tolist() for rows in sort_rows(np.array([1, 0, 1]), np.array([7, 9, 2]))]
    [[0, 1, 1], [9, 2, 7]]
    """
    return SortedRows(group, key, *carried).read(slice(None))


def filled(length: int, dtype: Any, values: Callable[[slice], Array]) -> Array:
    """An array that is computed batch by batch, on all threads and within their caches."""
    if length < FEWEST_SHARED_ROWS:
        return values(slice(0, length)).astype(dtype, copy=False)
    whole = np.empty(length, dtype)
    in_pieces(lambda rows: np.copyto(whole[rows], values(rows), "unsafe"), length)
    return whole


def gathered(values: Array, rows: Array) -> Array:
    """`values[rows]`, on all threads."""
    return filled(len(rows), values.dtype, lambda part: values.take(rows[part], mode="clip"))


def run_starts(*columns: Array) -> Array:
    """Where each run of equal rows begins."""
    varying = [column for column in columns if not _is_broadcast(column)]
    if not varying:
        return np.arange(min(1, len(columns[0])))
    changes = np.zeros(len(columns[0]), bool)
    changes[:1] = True
    for column in varying:
        changes[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(changes)


def run_lengths(starts: Array, length: int) -> Array:
    lengths = np.empty_like(starts)
    np.subtract(starts[1:], starts[:-1], out=lengths[:-1])
    lengths[-1:] = length - starts[-1:]
    return lengths


def run_sums(values: Array, starts: Array) -> Array:
    if len(starts) == len(values):
        return values.astype(np.result_type(values, np.int64), copy=False)
    if values.dtype.kind == "f" or len(starts) * 16 < len(values):
        return np.add.reduceat(values, starts, dtype=np.result_type(values, np.int64))
    # For short runs this is quicker, and for integers it is exact.
    totals = np.zeros(len(values) + 1, np.int64)
    np.cumsum(values, out=totals[1:])
    return run_lengths(totals.take(starts, mode="clip"), totals[-1])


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
    """The ranges with these starts and lengths, one after the other.

    >>> spread(np.array([5, 0]), np.array([2, 3])).tolist()
    [5, 6, 0, 1, 2]
    """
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


def thresholds_passed(scores: Array, thresholds: Array) -> Array:
    """How many of the sorted thresholds each score passes, in the score's own float type.

    >>> thresholds_passed(np.array([0.1, 0.7, 0.9], np.float32), np.array([0.5, 0.7, 0.8])).tolist()
    [0, 2, 3]
    """
    passed = np.empty(len(scores), np.int32)
    with np.errstate(all="ignore"):
        if scores.dtype.kind == "f":
            thresholds = thresholds.astype(scores.dtype)
        start, width = _first_guess(thresholds, scores)
        for rows in slices(len(scores), CACHED_ROWS):
            passed[rows] = count_at_most(thresholds, scores[rows], start(scores[rows]), width)
    return np.minimum(passed, len(thresholds), out=passed)


def _first_guess(thresholds: Array, scores: Array) -> tuple[Callable[[Array], Array | int], int]:
    """Where each score's search begins, and how many thresholds it must look at.

    The span of the thresholds is cut into buckets of equal width, so that a multiplication finds
    a score's bucket. Only the few thresholds in that bucket are left to search.
    """
    finite, buckets = thresholds[np.isfinite(thresholds)], BUCKETS_PER_THRESHOLD * len(thresholds)
    if len(finite) < 3 or len(scores) < buckets:
        return lambda _: 0, len(thresholds)
    dtype = np.result_type(scores, thresholds, np.float32)
    low, high = finite[[0, -1]].astype(dtype)
    scale = buckets / (high - low)
    if not 0 < scale < np.inf:
        return lambda _: 0, len(thresholds)

    def bucket(values: Array) -> Array:
        """It never falls as the value rises, however it rounds."""
        place = values.astype(dtype, copy=False).clip(low, high)
        place -= low
        place *= scale
        return place.astype(np.int32)

    inside = np.bincount(bucket(thresholds))
    first = np.cumsum(inside) - inside
    return lambda values: first.take(bucket(values), mode="clip"), int(inside.max())


def _bits(column: Key) -> int:
    """How many bits the column needs. Floats are never packed."""
    first = column[:1]
    if first.dtype.kind == "f":
        return 65
    if len(first) == 0:
        return 0
    return int(first[0] if _is_broadcast(column) else column.max()).bit_length()


def _is_broadcast(column: Key) -> bool:
    """Whether it is one value that NumPy repeats, and so need not be read."""
    return getattr(column, "strides", None) == (0,)
