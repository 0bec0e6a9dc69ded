"""Sorting rows by integer keys, and summing along the result.

Plain integers sort several times faster than their order is found, so keys and what they carry
are packed into one integer wherever they fit.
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
    """Rows by segment, then key, which are read out batch by batch. No integer may be negative.

    Without segments, all rows are in segment 0. If the columns do not fit one integer, the row
    numbers are sorted instead, beside as many of the key's high bits as do.
    """

    def __init__(self, segment: Array | None, key: Key, *carried: Array) -> None:
        if segment is None:
            segment = np.broadcast_to(np.uint8(0), len(key))
        self.columns, self.carried = [segment, key, *carried], carried
        self.widths = [_width(column) for column in self.columns]
        self.is_packed, self.dropped = sum(self.widths) <= 64, 0
        if not self.is_packed:
            row_width = len(key).bit_length()
            self.dropped = max(0, sum(self.widths[:2]) + row_width - 64)
            self.widths = [self.widths[0], self.widths[1] - self.dropped, row_width]
        self.packed = filled(len(key), self._dtype, self._pack)
        sort(self.packed)

    def batches(self, size: int) -> Iterator[slice]:
        """At least one, of about this size. Rows that tie stay together."""
        start, tie_bits = 0, self._dtype((1 << sum(self.widths[2:])) - 1)
        while start + size < len(self.packed):
            end = int(self.packed.searchsorted(self.packed[start + size - 1] | tie_bits, "right"))
            if end == len(self.packed):
                break
            yield slice(start, end)
            start = end
        yield slice(start, None)

    def read(self, rows: slice) -> list[Array]:
        """[segment, key, *carried] for one of the batches."""
        packed = self.packed[rows]
        if self.is_packed:
            return [self._field(packed, place) for place in range(len(self.columns))]
        order = np.bitwise_and(packed, (1 << self.widths[2]) - 1, dtype=np.intp, casting="unsafe")
        segment, key = self._field(packed, 0), self.columns[1].take(order, mode="clip")
        if self.dropped and len(key) > 1:
            follows = np.append(False, (packed[1:] ^ packed[:-1]) >> self.widths[2] == 0)
            if (follows[1:] & (key[1:] < key[:-1])).any():
                tied = np.flatnonzero(follows | np.roll(follows, -1))
                rest = key[tied] & ((1 << self.dropped) - 1)
                settled = sort_rows(np.cumsum(~follows[tied]), rest, tied)[2]
                order[tied], key[tied] = order[settled], key[settled]
        return [segment, key, *(column.take(order, mode="clip") for column in self.carried)]

    @property
    def _dtype(self) -> Any:
        return np.uint32 if sum(self.widths) <= 32 else np.uint64

    def _pack(self, rows: slice) -> Array:
        fields = [column[rows] for column in self.columns[: None if self.is_packed else 2]]
        if not self.is_packed:
            numbers = np.arange(rows.start, rows.start + len(fields[0]), dtype=np.uint32)
            fields = [fields[0], fields[1] >> self.dropped, numbers]
        used = [own for own in zip(fields, self.widths, strict=True) if own[1]]
        packed: Array = (used[0][0] if used else fields[0]).astype(self._dtype)
        for field, width in used[1:]:
            packed <<= width
            np.bitwise_or(packed, field, out=packed, dtype=packed.dtype, casting="unsafe")
        return packed

    def _field(self, packed: Array, place: int) -> Array:
        shift, width = sum(self.widths[place + 1 :]), self.widths[place]
        if not width:
            return self.columns[place][: len(packed)]
        field = packed >> shift if shift else packed
        field = field & ((1 << width) - 1) if sum(self.widths[:place]) else field
        return field.astype(self.columns[place][:0].dtype, copy=False)


def sort_rows(segment: Array | None, key: Key, *carried: Array) -> list[Array]:
    """[segment, key, *carried], as `SortedRows` orders them."""
    return SortedRows(segment, key, *carried).read(slice(None))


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
    varying = [column for column in columns if column.strides != (0,)]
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


def _width(column: Key) -> int:
    first = column[:1]
    if first.dtype.kind == "f":
        return 65
    if len(first) == 0:
        return 0
    return int(first[0] if getattr(column, "strides", None) == (0,) else column.max()).bit_length()
