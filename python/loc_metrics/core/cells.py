"""Group-by on integer codes. A cell is a combination of codes that occurs."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from loc_metrics.core.arrays import Array, to_arrow, to_numpy
from loc_metrics.core.ordering import run_lengths, run_starts, run_sums, sort_rows
from loc_metrics.core.sorting import sort

MOST_PACKED = 2**62
PACKED_TYPES = (2**7, np.int8), (2**15, np.int16), (2**31, np.int32), (math.inf, np.int64)
MOST_COMPARED = 16
MOST_MODES = 1 << 15
ROWS_PER_MODE = 100


def sum_by(index: Array, values: Array | None, size: int) -> Array:
    """The sum of the values at each index, in 64 bits; without values, how often it occurs.

    `numpy.bincount` would sum integers as floats, and is slower.
    """
    sums = np.zeros(size, float if values is not None and values.dtype.kind == "f" else np.int64)
    if values is None and size <= MOST_COMPARED and index.itemsize == 1:
        sums[:] = [np.count_nonzero(index == value) for value in range(size)]
    elif values is None and 0 < size <= MOST_MODES and len(index) >= ROWS_PER_MODE * size + 8192:
        # Arrow counts faster, and without Python's lock, but then ranks every count.
        found, counts = pc.mode(to_arrow(index), size).flatten()
        sums[to_numpy(found)] = to_numpy(counts)
    else:
        np.add.at(sums, index, 1 if values is None else values.astype(sums.dtype, copy=False))
    return sums


def count_cells(
    codes: Sequence[Array], sizes: Sequence[int], weights: Array | None = None
) -> tuple[list[Array], Array]:
    """The cells in sorted order, and the weight of each. Cells of no weight are left out."""
    size = math.prod(sizes)
    if size > MOST_PACKED:
        cells, cell = find_cells(codes, sizes)
        (kept,), sums = count_cells([cell], [len(cells[0])], weights)
        return [column[kept] for column in cells], sums
    packed = pack(codes, sizes)
    if _is_dense(size, len(packed)):
        sums = sum_by(packed, weights, size)
        found = np.flatnonzero(sums != 0)
        return unpack(found.astype(packed.dtype), sizes), sums.take(found)
    if weights is None:
        packed = sort(packed.astype(np.result_type(packed, np.int32)))
        starts = run_starts(packed)
        return unpack(packed[starts], sizes), run_lengths(starts, len(packed))
    _, packed, weights = sort_rows(None, packed, weights)
    starts = run_starts(packed)
    sums = run_sums(weights, starts)
    if not sums.all():
        starts, sums = starts[sums > 0], sums[sums > 0]
    return unpack(packed[starts], sizes), sums


def sum_cells(
    codes: Sequence[Array], sizes: Sequence[int], values: Sequence[Array | None]
) -> tuple[list[Array], list[Array]]:
    """As `count_cells`, with the sums of several values. The first are the weights."""
    if (size := math.prod(sizes)) > len(codes[0]):
        cells, cell = find_cells(codes, sizes)
        return cells, [sum_by(cell, column, len(cells[0])) for column in values]
    packed = pack(codes, sizes)
    wide = packed.astype(np.intp, copy=False)
    sums = [sum_by(packed if column is None else wide, column, size) for column in values]
    found = np.flatnonzero(sums[0] != 0)
    return unpack(found, sizes), [column[found] for column in sums]


def find_cells(codes: Sequence[Array], sizes: Sequence[int]) -> tuple[list[Array], Array]:
    """The cells in sorted order, and the cell of each row."""
    size = math.prod(sizes)
    if size > MOST_PACKED:
        heads, head = find_cells(codes[:-1], sizes[:-1])
        (first, last), cell = find_cells([head, codes[-1]], [len(heads[0]), sizes[-1]])
        return [*(column[first] for column in heads), last], cell
    packed = pack(codes, sizes)
    if _is_dense(size, len(packed)):
        packed = packed.astype(np.intp, copy=False)
        occurs = np.zeros(size, bool)
        occurs[packed] = True
        found = occurs.nonzero()[0]
        if len(found) < size:
            packed = (np.cumsum(occurs) - 1).take(packed)
        return unpack(found, sizes), packed
    _, packed, rows = sort_rows(None, packed, np.arange(len(packed)))
    starts = run_starts(packed)
    cell = np.empty(len(rows), np.intp)
    cell[rows] = np.repeat(np.arange(len(starts)), run_lengths(starts, len(rows)))
    return unpack(packed[starts], sizes), cell


def _is_dense(size: int, rows: int) -> bool:
    """Whether a table with a place for every combination is cheaper than sorting the rows."""
    return size <= 2 * rows + 4096


def pack(codes: Sequence[Array], sizes: Sequence[int]) -> Array:
    """One number for each row's codes, as if they were its digits: (2, 1) of sizes (3, 10) is 21.

    It has the narrowest type, which NumPy works through fastest.
    """
    dtype = next(dtype for most, dtype in PACKED_TYPES if math.prod(sizes) < most)
    varying = [(column, size) for column, size in zip(codes, sizes, strict=True) if size > 1]
    (first, _), *rest = varying or [(codes[0], 1)]
    packed: Array = first.astype(dtype, copy=bool(rest))
    for column, width in rest:
        packed *= width
        packed += column.astype(dtype, copy=False)
    return packed


def unpack(packed: Array, sizes: Sequence[int]) -> list[Array]:
    codes, packed = [], packed.astype(np.result_type(packed, np.int32), copy=False)
    for size in reversed(sizes[1:]):
        # NumPy vectorises division by a constant, but not the remainder.
        rest = packed // max(size, 1)
        codes.append(packed - rest * size)
        packed = rest
    return [packed, *reversed(codes)]
