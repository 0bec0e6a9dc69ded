"""Scored rows: all of them for an exact curve, or their counts between given thresholds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from loc_metrics.core.arrays import Array, to_numpy
from loc_metrics.core.checks import read_numbers_argument
from loc_metrics.core.coded import numbered
from loc_metrics.core.ordering import count_at_most
from loc_metrics.core.threads import in_pieces, run_tasks, slices
from loc_metrics.counting.counts import Batch, Counts, merge, tally, tally_keeping_rows
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError

MOST_EXACT_SCORES = 2**31 - 1


@dataclass(frozen=True)
class ScoredRows:
    """Each row's cell in the counts, its score, and its weight unless all are 1."""

    cell: Array
    score: Array
    weights: Array | None

    def take(self, rows: Array | slice) -> "ScoredRows":
        weights = None if self.weights is None else self.weights[rows]
        return ScoredRows(self.cell[rows], self.score[rows], weights)

    def look_up(self, by_cell: Array) -> Array:
        """Each row's value in a table of cells."""
        found = np.empty(len(self.cell), by_cell.dtype)
        in_pieces(
            lambda rows: by_cell.take(self.cell[rows], out=found[rows], mode="clip"), len(found)
        )
        return found

    def needed(self, is_needed: Array, column: str) -> "ScoredRows":
        """The rows of the cells that need a score. Each must have one."""
        rows = self if is_needed.all() else self.take(np.flatnonzero(self.look_up(is_needed)))
        if rows.score.dtype.kind == "f" and np.isnan(rows.score.max(initial=0)):
            raise InputError(
                f"Score column {column!r} holds a null or NaN where a score is needed. "
                "Fill in or drop those rows."
            )
        return rows


def read_thresholds(thresholds: Iterable[float] | None) -> Array | None:
    return None if thresholds is None else read_numbers_argument("thresholds", thresholds)


def levels(scores: Array, thresholds: Array) -> Array:
    """How many of the sorted thresholds each score passes, in the score's own float type."""
    if scores.dtype.kind == "f":
        with np.errstate(over="ignore"):
            thresholds = thresholds.astype(scores.dtype)
    passed = np.empty(len(scores), np.int32)
    # Pieces that fit in the processor's cache.
    for piece in slices(len(scores), 1 << 15):
        passed[piece] = count_at_most(thresholds, scores[piece], 0, len(thresholds))
    return passed


def scores_at(thresholds: Array | None) -> Callable[..., Counts]:
    """How scores are counted: between the thresholds, or one by one if there are none."""
    return partial(_count_scores, thresholds)


def _count_scores(thresholds: Array | None, batch: Batch, job: Job) -> Counts:
    return tally_keeping_rows(batch) if thresholds is None else _tally_levels(thresholds, batch)


def score_job(
    groups: tuple[str, ...],
    labels: tuple[str, ...],
    scores: tuple[str, ...],
    weight: str | None,
    thresholds: Array | None = None,
) -> Job:
    if thresholds is None:
        return Job(groups, labels, weight, scores, tally_keeping_rows)
    return Job(groups, labels, weight, scores, partial(_tally_levels, thresholds))


def rows_of(counts: Counts, job: Job) -> list[ScoredRows]:
    """The rows of each score column. With thresholds, a row is a cell and its score a level."""
    if not counts.rows:
        column, level = (to_numpy(key.decode()) for key in counts.keys[-2:])
        score = level - 1 if level.all() else np.where(level > 0, level - 1, np.nan)
        cells = [np.flatnonzero(column == position) for position in range(len(job.scores))]
        return [ScoredRows(cell, score[cell], counts.n[cell]) for cell in cells]
    parts = counts.rows
    if sum(len(part.codes) for part in parts) * len(job.scores) > MOST_EXACT_SCORES:
        raise InputError(
            f"An exact curve takes at most {MOST_EXACT_SCORES:,} scores. Pass thresholds=."
        )
    ends = np.cumsum([len(part.codes) for part in parts])
    cell = np.empty(ends[-1], np.min_scalar_type(len(counts.n)))
    numbers = [[*part.scores, *([] if part.weights is None else [part.weights])] for part in parts]
    columns = [
        np.empty(len(cell), np.result_type(*{a.dtype for a in own}))
        for own in zip(*numbers, strict=True)
    ]

    def gather(position: int) -> None:
        part = parts[position]
        rows = slice(ends[position] - len(part.codes), ends[position])
        part.cell_of.astype(cell.dtype).take(part.codes, out=cell[rows], mode="clip")
        for column, values in zip(columns, numbers[position], strict=True):
            column[rows] = values

    list(run_tasks(gather, range(len(parts))))
    weights = None if job.weight is None else columns.pop()
    return [ScoredRows(cell, score, weights) for score in columns]


def _tally_levels(thresholds: Array, batch: Batch) -> Counts:
    """Adds two keys: the score column, and 1 + the level, or 0 for a missing score."""
    parts = []
    for position, score in enumerate(batch.scores):
        level = levels(score, thresholds)
        level += score == score
        column = numbered(np.full(len(score), position, np.int32), len(batch.scores))
        keys = [*batch.keys, column, numbered(level, len(thresholds) + 2)]
        parts.append(tally(Batch(keys, batch.weights)))
    return merge(parts)
