"""Counting scores: keeping every row for an exact result, or between given thresholds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array, to_numpy
from loc_metrics.core.checks import read_numbers_argument
from loc_metrics.core.coded import numbered
from loc_metrics.core.numbers import read_numbers
from loc_metrics.core.ordering import gathered, thresholds_passed
from loc_metrics.counting.counts import Batch, Counts, tally, tally_keeping_rows
from loc_metrics.counting.job import Job
from loc_metrics.counting.kept_rows import joined, without_missing
from loc_metrics.errors import InputError


@dataclass(frozen=True)
class ScoredRows:
    """Each row's cell, its score, and its weight unless all are 1."""

    cell: Array
    score: Array
    weights: Array | None

    def take(self, rows: Array | slice) -> "ScoredRows":
        weights = None if self.weights is None else self.weights[rows]
        return ScoredRows(self.cell[rows], self.score[rows], weights)

    def look_up(self, by_cell: Array) -> Array:
        """Each row's value in a table of cells."""
        return gathered(by_cell, self.cell)

    def needed(self, is_needed: Array, column: str) -> "ScoredRows":
        """The rows of the cells that need a score. Each must have one."""
        rows = self if is_needed.all() else self.take(np.flatnonzero(self.look_up(is_needed)))
        require_scores(np.isnan(rows.score.max(initial=0)), column)
        return rows


def require_scores(is_missed: bool | np.bool_, column: str) -> None:
    if is_missed:
        raise InputError(
            f"Score column {column!r} holds a null or NaN where a score is needed. "
            "Fill in or drop those rows."
        )


def read_thresholds(thresholds: Iterable[float] | None) -> Array | None:
    return None if thresholds is None else read_numbers_argument("thresholds", thresholds)


levels = thresholds_passed


def level_codes(score: Array, thresholds: Array) -> Array:
    """1 + the level, or 0 for a missing score."""
    score, is_missing = without_missing(score)
    code = levels(score, thresholds)
    code += 1
    return code if is_missing is None else code * ~is_missing


def scores_at(thresholds: Array | None) -> Callable[..., Counts]:
    """How one column of scores is counted: between the thresholds or, without any, one by one."""
    return partial(_count_scores, thresholds)


def _count_scores(thresholds: Array | None, batch: Batch, job: Job) -> Counts:
    if thresholds is None:
        return tally_keeping_rows(batch)
    (score,) = batch.scores
    level = numbered(level_codes(score, thresholds), len(thresholds) + 2)
    return tally(replace(batch, keys=[*batch.keys, level]))


def rows_of(counts: Counts, job: Job) -> list[ScoredRows]:
    """All the kept rows of each score column, in memory, with NaN for a missing score."""
    rows = joined(counts.rows, len(counts.n))
    scores = list(rows.scores)
    for column, missing in rows.unscored.items():
        nulls = pl.Series(scores[column]).scatter(missing, None).to_arrow()
        scores[column] = read_numbers(nulls, job.scores[column])
    return [ScoredRows(rows.cell, score, rows.weights) for score in scores]


def cell_levels(counts: Counts) -> Array:
    """Each cell's level, or -1 if its rows have no score. The last key is from `level_codes`."""
    return to_numpy(counts.keys[-1].decode()) - 1
