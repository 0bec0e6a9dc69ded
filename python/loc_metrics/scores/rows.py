"""The scored rows that a result is about, in batches that are loaded only when they are needed.

A result has one or more curves, such as a ROC curve for each group. Beside its score and weight,
a row keeps one small number, its outcome, such as "a positive in the second group". A table of
outcomes then says which curve the row is on, and how it counts there.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import sum_by
from loc_metrics.core.common_types import widened_scores
from loc_metrics.core.numbers import read_numbers
from loc_metrics.core.threads import Result, run_tasks
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.counting.kept_rows import each_batch, final_cells, joined, score_type
from loc_metrics.counting.stores import MEMORY, Load, Store, Stored
from loc_metrics.errors import InputError

TASK_ROWS = 1 << 16
REMOTE_TASK_ROWS = 1 << 22
# Sums are taken batch by batch, so none has more terms than this.
LONGEST_SUM = 1 << 21
# The outcome of a row that plays no part, such as one without a truth.
LEFT_OUT = -1


class CurveOutcomes:
    """What each outcome stands for. Outcomes are numbered in the order of their curves.

    Attributes:
        curve: The curve of each outcome.
        is_positive: Whether its rows are positives on that curve.
        total: The weight of all its rows.
        positives: The weight of each curve's positives; `negatives` is that of its other rows.
        margin: How far rounding can move a rate that is made of these weights.
    """

    def __init__(self, curve: Array, is_positive: Array, total: Array, curves: int, rows: int):
        self.curve, self.is_positive, self.total = curve.astype(np.int32), is_positive, total
        self.curve_count = curves
        self.positives = self.by_curve(is_positive)
        self.negatives = self.by_curve(~is_positive)
        self.margin = ROUNDING + (total.dtype.kind == "f") * min(rows, LONGEST_SUM) * 2.0**-52

    def by_curve(self, worth: Array) -> Array:
        """Each curve's total, if a row adds its weight times the worth of its outcome."""
        return sum_by(self.curve, self.total * worth, self.curve_count)

    def of_curve(self, curve: int) -> slice:
        """The outcomes of one curve."""
        return slice(*self.curve.searchsorted(np.array([curve, curve + 1], np.int32)).tolist())

    def confusion(self, curve: Array, tps: Array, fps: Array) -> dict[str, Array]:
        """tp, fp, fn and tn at some points of these curves."""

        def rest(total: Array, part: Array) -> Array:
            # Sums of floats can leave a speck where nothing is left.
            left = total - part
            return np.where(left > self.margin * total, left, 0) if left.dtype == float else left

        fns, tns = rest(self.positives[curve], tps), rest(self.negatives[curve], fps)
        return {"tp": tps, "fp": fps, "fn": fns, "tn": tns}


def pair_outcome(pair: Array, is_positive: Array) -> Array:
    """The usual numbering, in which outcomes come in pairs: a negative, and then a positive."""
    return np.asarray(2 * pair + is_positive)


def split_outcome(outcome: Array) -> tuple[Array, Array]:
    """The reverse of `pair_outcome`."""
    return outcome >> 1, outcome & 1 == 1


def by_outcome(of_negatives: Array, of_positives: Array) -> Array:
    """A value for each outcome, from those for the two sides of each pair."""
    return np.stack([of_negatives, of_positives], axis=-1).ravel()


@dataclass(frozen=True)
class ScoredRows:
    """Rows in memory: each one's outcome, its score, and its weight unless all are 1."""

    outcome: Array
    score: Array
    weights: Array | None

    def take(self, rows: Array | slice) -> "ScoredRows":
        weights = None if self.weights is None else self.weights[rows]
        return ScoredRows(self.outcome[rows], self.score[rows], weights)


@dataclass(frozen=True, slots=True)
class StoredBatch:
    """Some `rows` of stored arrays.

    As a scan leaves them, the `codes` are the batch's own cells. `cell_of` turns those into cells
    of the whole table, and `outcome_of` turns these into outcomes. Without either table, the codes
    are outcomes already. `widened_to` is the type of the whole column, in which batches may differ.
    """

    size: int
    codes: Stored
    score: Stored
    weights: Stored
    cell_of: Stored = None
    outcome_of: Array | None = None
    rows: slice | Array | None = None
    widened_to: np.dtype[Any] | None = None

    @property
    def load(self) -> Load:
        rows = slice(None) if self.rows is None else self.rows
        arrays = self.codes, self.score, self.weights, self.cell_of, self.outcome_of
        return (_load, *arrays, rows, self.widened_to)

    def take(self, rows: Array) -> "StoredBatch":
        start = self.rows.start if isinstance(self.rows, slice) else 0
        return replace(self, size=len(rows), rows=rows + start)


@dataclass(frozen=True)
class StoredRows:
    """The rows of some curves, in no order, wherever they wait. `dtype` holds all their scores."""

    batches: Sequence[StoredBatch]
    outcomes: CurveOutcomes
    dtype: np.dtype[Any]
    store: Store = MEMORY

    @staticmethod
    def in_memory(rows: ScoredRows, outcomes: CurveOutcomes) -> "StoredRows":
        batch = StoredBatch(len(rows.outcome), rows.outcome, rows.score, rows.weights)
        return StoredRows([batch], outcomes, rows.score.dtype)

    @cached_property
    def size(self) -> int:
        return sum(batch.size for batch in self.batches)

    def run(
        self,
        work: Callable[[ScoredRows], tuple[Result, Sequence[Array | None]]],
        rows: int = 0,
        arrays: int = 0,
    ) -> Iterator[tuple[Result, list[Stored]]]:
        """As `Store.run`, on all the rows, at least so many at a time."""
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
        loads = [batch.load[1:] for batch in self.batches]
        run = run_tasks if self.size > TASK_ROWS * len(loads) else map
        return join(list(run(lambda arguments: _load(*arguments), loads)), self.dtype)


class KeptScores:
    """The score columns that a scan kept beside its counts."""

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
        if any(is_missed for is_missed, _ in self.store.run(lambda found: (found[0], ()), tasks)):
            raise InputError(missing_score(self.names[column]))

    def rows(self, columns: Iterable[tuple[int, Array]], outcomes: CurveOutcomes) -> StoredRows:
        """The rows of some score columns, each given with the outcome of every cell in it."""
        narrow = np.min_scalar_type(-len(outcomes.curve) - 1)
        batches, types = [], []
        for column, outcomes_of_cells in columns:
            table = outcomes_of_cells.astype(narrow)
            types.append(score_type([kept for kept, _ in self.batches], column))
            for kept, cell_of in self.batches:
                arrays = kept.cell, kept.scores[column], kept.weights, cell_of, table
                batches.append(StoredBatch(kept.size, *arrays, widened_to=types[-1]))
        return StoredRows(batches, outcomes, np.result_type(*set(types)), self.store)


class ScoreColumn(NamedTuple):
    """Each row's cell, its score or NaN, and its weight unless all are 1."""

    cell: Array
    score: Array
    weights: Array | None


def rows_of(counts: Counts, job: Job) -> list[ScoreColumn]:
    """All the kept rows of each score column, in memory."""
    rows = joined(counts.rows, len(counts.n))
    scores = list(rows.scores)
    for column, missing in rows.unscored.items():
        nulls = pl.Series(scores[column]).scatter(missing, None).to_arrow()
        scores[column] = read_numbers(nulls, job.scores[column])
    return [ScoreColumn(rows.cell, score, rows.weights) for score in scores]


def missing_score(column: str) -> str:
    return (
        f"Score column {column!r} holds a null or NaN where a score is needed. "
        "Fill in or drop those rows."
    )


def join(parts: Sequence[ScoredRows], dtype: np.dtype[Any]) -> ScoredRows:
    first = parts[0]
    if len(parts) == 1:
        return replace(first, score=first.score.astype(dtype, copy=False))
    return ScoredRows(
        np.concatenate([part.outcome for part in parts]),
        np.concatenate([part.score for part in parts], dtype=dtype),
        None if first.weights is None else np.concatenate([part.weights for part in parts]),
    )


def _on_joined(
    work: Callable[[ScoredRows], Result], dtype: np.dtype[Any], loaded: list[ScoredRows]
) -> Result:
    rows = join(loaded, dtype)
    # The parts would otherwise take as much memory again while the work runs.
    loaded.clear()
    return work(rows)


def _any_among(is_chosen: Array, cell: Stored, cell_of: Stored, rows: Stored) -> bool:
    return bool(is_chosen[final_cells(cell[rows[:]], cell_of)].any())


def _load(
    codes: Stored,
    score: Stored,
    weights: Stored,
    cell_of: Stored,
    outcome_of: Array | None,
    chosen: slice | Array,
    widened_to: np.dtype[Any] | None,
) -> ScoredRows:
    rows = ScoredRows(codes, score, weights).take(chosen)
    if widened_to is not None:
        rows = replace(rows, score=widened_scores(rows.score, widened_to))
    if outcome_of is None:
        return rows
    outcome_of = outcome_of if cell_of is None else outcome_of.take(cell_of[:])
    rows = replace(rows, outcome=outcome_of.take(rows.outcome))
    return rows.take(np.flatnonzero(rows.outcome != LEFT_OUT)) if LEFT_OUT in outcome_of else rows
