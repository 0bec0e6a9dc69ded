"""Counts per cell, and merging those of separate batches."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import MOST_MODES, count_cells, find_cells, pack, sum_by, unpack
from loc_metrics.core.coded import Coded, concatenate
from loc_metrics.core.numbers import require_summable
from loc_metrics.errors import InputError

MERGE_AFTER_CELLS = 1 << 18
MOST_WAITING_ROWS = 1 << 22


@dataclass(frozen=True, slots=True)
class Batch:
    """Some rows: their key columns, their weights unless all are 1, and their scores."""

    keys: list[Coded]
    weights: Array | None = None
    scores: Sequence[Array] = ()

    def take(self, rows: Array) -> "Batch":
        weights = None if self.weights is None else self.weights[rows]
        return Batch([key.take(rows) for key in self.keys], weights, [s[rows] for s in self.scores])


@dataclass(frozen=True, slots=True)
class KeptRows:
    """Rows that an exact curve needs one by one. Row i is in cell cell_of[codes[i]]."""

    codes: Array
    cell_of: Array
    weights: Array | None
    scores: Sequence[Array]


@dataclass(frozen=True, slots=True)
class Counts:
    """The total weight `n` of each combination of keys."""

    keys: list[Coded]
    n: Array
    rows: Sequence[KeptRows] = ()
    origin: str = ""


def tally(batch: Batch) -> Counts:
    codes, n = count_cells(*_codes_and_sizes(batch.keys), batch.weights)
    return Counts(_recoded(batch.keys, codes), n)


def tally_each(batches: Iterable[Batch]) -> Iterator[Counts]:
    """As `tally`, but a run of batches that are coded alike is counted in one go.

    Batches can then be small enough for the processor's cache, and yet share the fixed costs.
    """
    waiting = np.empty(MOST_WAITING_ROWS, np.int16)
    values: list[pa.Array] = []
    filled = 0

    def counted() -> Counts:
        sizes = list(map(len, values))
        n = sum_by(waiting[:filled], None, math.prod(sizes))
        cells = n.nonzero()[0]
        return Counts(list(map(Coded, unpack(cells, sizes), values)), n[cells])

    for batch in batches:
        (codes, sizes), own = _codes_and_sizes(batch.keys), [key.values for key in batch.keys]
        rows = len(codes[0])
        fits = batch.weights is None and math.prod(sizes) < MOST_MODES and 0 < rows <= len(waiting)
        is_alike = fits and (not values or own == values)
        if filled and not (is_alike and filled + rows <= len(waiting)):
            yield counted()
            filled = 0
        if is_alike:
            waiting[filled : filled + rows] = pack(codes, sizes)
            filled += rows
        else:
            yield tally(batch)
        values = own
    if filled:
        yield counted()


def tally_keeping_rows(batch: Batch) -> Counts:
    codes, cell = find_cells(*_codes_and_sizes(batch.keys))
    size, weights = len(codes[0]), batch.weights
    n = sum_by(cell, weights, size)
    rows = KeptRows(cell.astype(np.min_scalar_type(size)), np.arange(size), weights, batch.scores)
    return Counts(_recoded(batch.keys, codes), n, [rows])


def merge(parts: Iterable[Counts]) -> Counts:
    """Add up one or more parts, holding little more than the result at any time."""
    pending: list[Counts] = []
    cells = 0
    for part in parts:
        pending.append(part)
        cells += len(part.n)
        if cells > MERGE_AFTER_CELLS + 3 * len(pending[0].n):
            pending = [_merged(pending)]
            cells = len(pending[0].n)
    return _merged(pending)


def _merged(parts: list[Counts]) -> Counts:
    if len(parts) == 1:
        return parts[0]
    keys = [_stacked_key(parts, position) for position in range(len(parts[0].keys))]
    stacked = Batch(keys, np.concatenate([part.n for part in parts]))
    assert stacked.weights is not None
    require_summable(stacked.weights)
    if not parts[0].rows:
        return replace(tally(stacked), origin=parts[0].origin)
    merged = tally_keeping_rows(stacked)
    cells = np.split(merged.rows[0].codes, np.cumsum([len(part.n) for part in parts]))
    rows = [
        replace(kept, cell_of=cell[kept.cell_of])
        for part, cell in zip(parts, cells, strict=False)
        for kept in part.rows
    ]
    return Counts(merged.keys, merged.n, rows, parts[0].origin)


def _stacked_key(parts: list[Counts], position: int) -> Coded:
    columns = [part.keys[position] for part in parts]
    try:
        return concatenate(columns)
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        origins = {
            column.values.type: part.origin
            for part, column in zip(parts, columns, strict=True)
            if column.values.null_count < len(column.values)
        }
        kinds = " and ".join(f"{kind} in {origin}" for kind, origin in origins.items())
        raise InputError(f"A column holds {kinds}. Give it one type in all files.") from None


def _codes_and_sizes(keys: list[Coded]) -> tuple[list[Array], list[int]]:
    return [key.codes for key in keys], [len(key.values) for key in keys]


def _recoded(keys: list[Coded], codes: list[Array]) -> list[Coded]:
    return [Coded(column, key.values) for key, column in zip(keys, codes, strict=True)]
