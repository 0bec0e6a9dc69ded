"""Counts per cell, and merging those of separate batches."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import count_cells, find_cells, sum_by, sum_cells
from loc_metrics.core.coded import Coded, concatenate
from loc_metrics.core.common_types import NoCommonTypeError
from loc_metrics.core.numbers import require_summable
from loc_metrics.counting.kept_rows import Rows, keep_rows, renumbered
from loc_metrics.counting.stores import MEMORY, Store
from loc_metrics.errors import InputError

MERGE_AFTER_CELLS = 1 << 18


@dataclass(frozen=True, slots=True)
class Batch:
    """Some rows: their key columns, their weights unless all are 1, and their scores."""

    keys: list[Coded]
    weights: Array | None = None
    scores: Sequence[Array] = ()

    def take(self, rows: Array | slice) -> "Batch":
        weights = None if self.weights is None else self.weights[rows]
        return Batch([key.take(rows) for key in self.keys], weights, [s[rows] for s in self.scores])


@dataclass(frozen=True, slots=True)
class Counts:
    """The total weight `n` of each cell, and its named `sums`. All of them add up.

    An exact curve or area also needs the `rows` themselves. `origin` names a file that they
    came from, for messages.
    """

    keys: list[Coded]
    n: Array
    rows: Rows = ()
    origin: str = ""
    sums: Mapping[str, Array] = field(default_factory=dict)

    def reweighted(self, cells: Array, times: Array) -> "Counts":
        """These cells, each counted so many times. A cell may be named more than once."""
        assert not self.rows
        sums = {name: values[cells] * times for name, values in self.sums.items()}
        return Counts([key.take(cells) for key in self.keys], self.n[cells] * times, sums=sums)


def tally_sums(batch: Batch, values: Mapping[str, Array]) -> Counts:
    """As `tally`, with each cell's sum of these values of the rows, times their weights."""
    weights = batch.weights
    each = [column if weights is None else column * weights for column in values.values()]
    codes, (n, *sums) = sum_cells(*_codes_and_sizes(batch.keys), [weights, *each])
    return Counts(_recoded(batch.keys, codes), n, sums=dict(zip(values, sums, strict=True)))


def tally(batch: Batch) -> Counts:
    codes, n = count_cells(*_codes_and_sizes(batch.keys), batch.weights)
    return Counts(_recoded(batch.keys, codes), n)


def tally_keeping_rows(batch: Batch, store: Store = MEMORY) -> Counts:
    codes, cell = find_cells(*_codes_and_sizes(batch.keys))
    cell = cell.astype(np.min_scalar_type(len(codes[0])))
    n = sum_by(cell, batch.weights, len(codes[0]))
    rows = keep_rows(cell, batch.weights, batch.scores)
    return Counts(_recoded(batch.keys, codes), n, [rows.moved(store)])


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
    return _added_up(parts, [_stacked_key(parts, place) for place in range(len(parts[0].keys))])


def with_distinct_cells(counts: Counts) -> Counts:
    """The same counts, without the cells that repeat because a key lists one value twice."""
    return _added_up([counts], [concatenate([key]) for key in counts.keys])


def _added_up(parts: list[Counts], keys: list[Coded]) -> Counts:
    first, n = parts[0], np.concatenate([part.n for part in parts])
    require_summable(n)
    if not first.rows and not first.sums:
        return replace(tally(Batch(keys, n)), origin=first.origin)
    codes, cell = find_cells(*_codes_and_sizes(keys))
    size, cells = len(codes[0]), np.split(cell, np.cumsum([len(part.n) for part in parts]))
    sums = {
        name: sum_by(cell, np.concatenate([part.sums[name] for part in parts]), size)
        for name in first.sums
    }
    rows = [
        renumbered(part.rows, new) for part, new in zip(parts, cells, strict=False) if part.rows
    ]
    return Counts(_recoded(keys, codes), sum_by(cell, n, size), rows, first.origin, sums)


def _stacked_key(parts: list[Counts], position: int) -> Coded:
    columns = [part.keys[position] for part in parts]
    if all(column.values.equals(columns[0].values) for column in columns[1:]):
        return Coded(np.concatenate([column.codes for column in columns]), columns[0].values)
    try:
        return concatenate(columns)
    except NoCommonTypeError:
        origins = {
            column.values.type: part.origin
            for part, column in zip(parts, columns, strict=True)
            if column.values.null_count < len(column.values)
        }
        held = " and ".join(f"{values} in {origin}" for values, origin in origins.items())
        raise InputError(f"A column holds {held}. Give it one type in all files.") from None


def _codes_and_sizes(keys: list[Coded]) -> tuple[list[Array], list[int]]:
    return [key.codes for key in keys], [len(key.values) for key in keys]


def _recoded(keys: list[Coded], codes: list[Array]) -> list[Coded]:
    return [Coded(column, key.values) for key, column in zip(keys, codes, strict=True)]
