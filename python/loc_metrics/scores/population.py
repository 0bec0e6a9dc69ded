"""The scored rows that a result is about, as batches that are loaded only when they are needed.

Each row has a kind, such as "a true positive of the third class in the second group", which is all
that a result asks of its cell. Kinds are numbered in the order of their segments, and each segment
has a curve of its own.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.ordering import gathered
from loc_metrics.core.threads import Result, run_tasks
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.kept_rows import each_batch, final_cells, score_type
from loc_metrics.counting.stores import MEMORY, Load, Store, Stored
from loc_metrics.scores.rows import ScoredRows, require_scores

TASK_ROWS = 1 << 16
REMOTE_TASK_ROWS = 1 << 22
# Sums are taken batch by batch, so none has more terms than this.
LONGEST_SUM = 1 << 21


@dataclass(frozen=True, slots=True)
class StoredBatch:
    """Some `rows` of stored arrays. Without `kind_of` the cells are kinds; -1 there drops a row."""

    size: int
    cell: Stored
    score: Stored
    weights: Stored
    cell_of: Stored = None
    kind_of: Array | None = None
    rows: slice | Array | None = None

    @property
    def load(self) -> Load:
        rows = slice(None) if self.rows is None else self.rows
        return (_load, self.cell, self.score, self.weights, self.cell_of, self.kind_of, rows)

    def take(self, rows: Array) -> "StoredBatch":
        start = self.rows.start if isinstance(self.rows, slice) else 0
        return replace(self, size=len(rows), rows=rows + start)


@dataclass(frozen=True)
class Population:
    """`segment` has the segment of each kind, and `dtype` holds every batch's scores."""

    batches: Sequence[StoredBatch]
    segment: Array
    dtype: np.dtype[Any]
    store: Store = MEMORY

    @staticmethod
    def of_rows(rows: ScoredRows, segment: Array, kind_of: Array | None = None) -> "Population":
        batch = StoredBatch(len(rows.cell), rows.cell, rows.score, rows.weights, None, kind_of)
        return Population([batch], segment, rows.score.dtype)

    @cached_property
    def size(self) -> int:
        return sum(batch.size for batch in self.batches)

    def run(
        self,
        work: Callable[[ScoredRows], tuple[Result, Sequence[Array | None]]],
        rows: int = 0,
        arrays: int = 0,
    ) -> Iterator[tuple[Result, list[Stored]]]:
        """As `Store.run`, on all the rows, about so many at a time."""
        enough = max(rows, REMOTE_TASK_ROWS if self.store.is_remote else TASK_ROWS)
        tasks: list[list[StoredBatch]] = [[]]
        filled = 0
        for batch in self.batches:
            if filled >= enough:
                tasks.append([])
                filled = 0
            tasks[-1].append(batch)
            filled += batch.size
        loads = ([batch.load for batch in task] for task in tasks)
        return self.store.run(partial(_on_joined, work, self.dtype), loads, arrays)

    def sample(self, size: int) -> ScoredRows:
        """Rows drawn at random, so that no order in the table can mislead."""
        random = np.random.default_rng(self.size)
        drawn = [
            batch.take(random.integers(0, batch.size, -(-size * batch.size // self.size)))
            for batch in self.batches
            if batch.size
        ]
        found = self.store.run(lambda loaded: (loaded[0], ()), ([batch.load] for batch in drawn))
        return join([rows for rows, _ in found], self.dtype)

    def loaded(self) -> ScoredRows:
        loads = [batch.load for batch in self.batches]
        is_large = self.size > TASK_ROWS * len(loads)
        return join(list((run_tasks if is_large else map)(_call, loads)), self.dtype)


class KeptScores:
    """The rows beside some counts, from which populations are drawn."""

    def __init__(self, counts: Counts, names: Sequence[str]) -> None:
        self.batches, self.names = list(each_batch(counts.rows)), names
        self.store = counts.rows[0].store
        self.size = sum(batch.size for batch, _ in self.batches)

    def require(self, column: int, is_needed: Array) -> None:
        """Refuse a missing score in the cells that need one."""
        tasks = (
            [(_any_among, is_needed, batch.cell, cell_of, batch.unscored[column])]
            for batch, cell_of in self.batches
            if column in batch.unscored
        )
        for is_missed, _ in self.store.run(lambda found: (found[0], ()), tasks):
            require_scores(is_missed, self.names[column])

    def population(self, kinds: Iterable[tuple[int, Array]], segment: Array) -> Population:
        """The rows of each of some score columns, given with the kind of each cell for it."""
        narrow = np.min_scalar_type(-len(segment) - 1)
        tables = {column: kind_of.astype(narrow) for column, kind_of in kinds}
        batches = [
            StoredBatch(own.size, own.cell, own.scores[column], own.weights, cell_of, kind_of)
            for column, kind_of in tables.items()
            for own, cell_of in self.batches
        ]
        dtype = score_type([own for own, _ in self.batches], *tables)
        return Population(batches, segment, dtype, self.store)


def tolerance(rows: int, totals: Array) -> float:
    """How far rounding can move a share of these totals, which are sums of so many weights."""
    is_rounded = totals.dtype.kind == "f"
    return ROUNDING + is_rounded * min(rows, LONGEST_SUM) * 2.0**-52


def segments_of(rows: ScoredRows, segment: Array) -> Array | None:
    """Each row's segment, or None if there is only the first."""
    return gathered(segment, rows.cell) if len(segment) and segment[-1] else None


def join(parts: Sequence[ScoredRows], dtype: np.dtype[Any]) -> ScoredRows:
    first = parts[0]
    if len(parts) == 1:
        return replace(first, score=first.score.astype(dtype, copy=False))
    return ScoredRows(
        np.concatenate([part.cell for part in parts]),
        np.concatenate([part.score for part in parts], dtype=dtype),
        None if first.weights is None else np.concatenate([part.weights for part in parts]),
    )


def _on_joined(
    work: Callable[[ScoredRows], Result], dtype: np.dtype[Any], loaded: list[ScoredRows]
) -> Result:
    rows = join(loaded, dtype)
    loaded.clear()
    return work(rows)


def _any_among(is_chosen: Array, cell: Stored, cell_of: Stored, rows: Stored) -> bool:
    return bool(is_chosen[final_cells(cell[rows[:]], cell_of)].any())


def _call(load: Load) -> ScoredRows:
    return _load(*load[1:])


def _load(
    cell: Stored,
    score: Stored,
    weights: Stored,
    cell_of: Stored,
    kind_of: Array | None,
    rows: slice | Array,
) -> ScoredRows:
    own = ScoredRows(cell, score, weights).take(rows)
    if kind_of is None:
        return own
    kind_of = kind_of if cell_of is None else kind_of.take(cell_of[:])
    own = replace(own, cell=kind_of.take(own.cell))
    return own if kind_of.min(initial=0) == 0 else own.take(np.flatnonzero(own.cell >= 0))
