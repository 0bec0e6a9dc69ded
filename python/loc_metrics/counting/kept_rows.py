"""The rows that an exact result needs one by one. They travel beside the counts of their cells."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from loc_metrics.core.arrays import Array, to_numpy, validity
from loc_metrics.core.common_types import widened_scores
from loc_metrics.core.numbers import read_numbers
from loc_metrics.core.threads import run_tasks
from loc_metrics.counting.stores import MEMORY, Store, Stored

EXACT_IN_FLOATS = 2**53


@dataclass(frozen=True, slots=True)
class KeptRows:
    """A batch: each row's cell, weight and scores. `unscored` has the rows that lack a score."""

    size: int
    cell: Stored
    weights: Stored
    scores: Sequence[Stored]
    types: Sequence[np.dtype[Any]]
    unscored: Mapping[int, Stored]
    store: Store = MEMORY

    @property
    def arrays(self) -> list[Stored]:
        return [self.cell, self.weights, *self.scores]

    def moved(self, store: Store, arrays: Sequence[Stored] | None = None) -> "KeptRows":
        """The same rows in the store, which may hold their arrays already."""
        cell, weights, *scores = arrays or map(store.keep, self.arrays)
        unscored = {column: store.keep(rows) for column, rows in self.unscored.items()}
        return replace(
            self, cell=cell, weights=weights, scores=scores, unscored=unscored, store=store
        )


@dataclass(frozen=True, slots=True)
class Renumbered:
    """Rows whose counts were merged with others, so that cell i became cell_of[i]."""

    rows: "Rows"
    cell_of: Stored
    store: Store


Rows: TypeAlias = Sequence[KeptRows | Renumbered]


def read_scores(column: pa.Array, name: str) -> Array:
    """As `read_numbers`, but integers that floats would confuse stay, with their nulls masked."""
    if column.null_count and column.type in (pa.int64(), pa.uint64()):
        whole = to_numpy(column) * validity(column)
        if whole.max() >= EXACT_IN_FLOATS or int(whole.min()) <= -EXACT_IN_FLOATS:
            return np.ma.array(whole, mask=~validity(column))
    return read_numbers(column, name)


def without_missing(score: Array) -> tuple[Array, Array | None]:
    """The scores, with any number for those that are missing, and which those are."""
    if isinstance(score, np.ma.MaskedArray):
        return score.data, np.ma.getmaskarray(score)
    if score.dtype.kind != "f" or not np.isnan(score.max(initial=0)):
        return score, None
    is_missing = np.isnan(score)
    filled = np.where(is_missing, 0, score)
    top = np.abs(filled).max()
    if score.itemsize == 8 and top < EXACT_IN_FLOATS and (filled == np.floor(filled)).all():
        # A null made these floats, which must not round the integers of other batches.
        filled = filled.astype(np.uint32 if filled.min() >= 0 and top < 2**32 else np.int64)
    return filled, is_missing


def keep_rows(cell: Array, weights: Array | None, scores: Sequence[Array]) -> KeptRows:
    read = [without_missing(score) for score in scores]
    filled = [score for score, _ in read]
    unscored = {i: np.flatnonzero(rows) for i, (_, rows) in enumerate(read) if rows is not None}
    return KeptRows(len(cell), cell, weights, filled, [score.dtype for score in filled], unscored)


def renumbered(rows: Rows, cell_of: Array) -> Renumbered:
    store = rows[0].store
    return Renumbered(rows, store.keep(cell_of.astype(np.uint32)), store)


def each_batch(rows: Rows) -> Iterator[tuple[KeptRows, Stored]]:
    """The batches in order, each with what its cells became, or None if they are unchanged."""
    waiting: list[tuple[KeptRows | Renumbered, Array | None]] = [(p, None) for p in rows[::-1]]
    while waiting:
        part, cell_of = waiting.pop()
        if isinstance(part, KeptRows):
            yield part, part.store.keep(cell_of)
        else:
            inner = part.cell_of[:] if cell_of is None else cell_of[part.cell_of[:]]
            waiting += [(earlier, inner) for earlier in part.rows[::-1]]


def score_type(batches: Sequence[KeptRows], column: int) -> np.dtype[Any]:
    """The type that holds a score column's values in all the batches."""
    return np.result_type(*{batch.types[column] for batch in batches})


def final_cells(cell: Array, cell_of: Stored) -> Array:
    return cell if cell_of is None else np.asarray(cell_of[:].take(cell))


def joined(rows: Rows, cells: int) -> KeptRows:
    """All the rows as one batch in memory."""
    batches, cells_of = zip(*each_batch(rows), strict=True)
    first, ends = batches[0], np.cumsum([batch.size for batch in batches])
    types = [score_type(batches, column) for column in range(len(first.types))]
    cell = np.empty(ends[-1], np.min_scalar_type(cells))
    scores = [np.empty(len(cell), dtype) for dtype in types]

    def copy(place: int) -> None:
        batch, span = batches[place], slice(ends[place] - batches[place].size, ends[place])
        cell[span] = final_cells(batch.cell[:], cells_of[place])
        for score, stored in zip(scores, batch.scores, strict=True):
            score[span] = widened_scores(stored[:], score.dtype)

    list(run_tasks(copy, range(len(batches))))
    weights = None if first.weights is None else np.concatenate([b.weights[:] for b in batches])
    lacking: dict[int, list[Array]] = {}
    for batch, end in zip(batches, ends, strict=True):
        for column, missing in batch.unscored.items():
            lacking.setdefault(column, []).append(missing[:] + end - batch.size)
    unscored = {column: np.concatenate(parts) for column, parts in lacking.items()}
    return KeptRows(len(cell), cell, weights, scores, types, unscored)
