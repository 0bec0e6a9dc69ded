"""Each term's areas, from the predictions that were made. A cell is a term in a part of the truth.

The proteins with no prediction for a term tie at 0, so their numbers follow from the totals.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from loc_metrics import formulas
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import count_cells, sum_by
from loc_metrics.core.ordering import run_starts, run_sums
from loc_metrics.core.rates import ratio, remainder
from loc_metrics.core.threads import Result, run_tasks
from loc_metrics.errors import InputError, require_size
from loc_metrics.ontology.evaluation import Evaluation
from loc_metrics.ontology.graph import Annotations
from loc_metrics.ontology.grid import Grid, read_grid
from loc_metrics.ontology.scored import MOST_PREDICTIONS, Scored
from loc_metrics.ontology.truth import Benchmark

LEAST_MERGED_ROWS = 1 << 24


@dataclass(frozen=True)
class TermCells:
    """The cells with enough support among the units that a model is held to, as sorted keys."""

    benchmark: Benchmark
    is_held: Array
    keys: Array

    @property
    def term(self) -> Array:
        return self.keys % self.benchmark.graph.terms

    @property
    def segment(self) -> Array:
        return self.benchmark.unit_of(self.keys // self.benchmark.graph.terms, self.term)

    def find(self, keys: Array) -> tuple[Array, Array]:
        """The rows whose key is a cell's, and those cells."""
        cell = self.keys.searchsorted(keys)
        rows = np.flatnonzero(np.append(self.keys, -1)[cell] == keys)
        return rows, cell[rows]

    def place(self, pairs: Array) -> tuple[Array, Array]:
        """The unit and cell of those pair keys that have both."""
        unit, keys = _held(self.benchmark, self.is_held, pairs)
        rows, cell = self.find(keys)
        return unit[rows], cell


def read_term_options(min_support: int, threshold_step: float | None) -> Grid:
    require_size("min_support", min_support, MOST_PREDICTIONS)
    return read_grid("exact" if threshold_step is None else None, threshold_step)


def term_counts(
    evaluation: Evaluation, scored: Scored, grid: Grid, min_support: int
) -> tuple[Array, Array, dict[str, Array]]:
    """Each cell's segment and term, and its support and areas."""
    benchmark = evaluation.benchmark

    def count(_: Array, key: Array, depth: Array, is_hit: Array) -> list[Array]:
        codes, n = count_cells([key, depth, is_hit], sizes)
        return [*codes, n]

    def merged(parts: list[list[Array]]) -> list[Array]:
        *codes, n = map(np.concatenate, zip(*parts, strict=True))
        codes, n = count_cells(codes, sizes, n)
        return [*codes, n]

    predictions, thresholds = ranked(scored, grid)
    sizes = [evaluation.targets.parts * benchmark.graph.terms, len(thresholds) + 1, 2]
    is_covered, parts, waiting = np.zeros(benchmark.units, bool), [], 0
    for part in map_rows(evaluation, predictions, min_support, is_covered, count):
        parts.append(part)
        if (waiting := waiting + len(part[0])) > LEAST_MERGED_ROWS + len(parts[0][0]):
            parts, waiting = [merged(parts)], 0
    key, depth, is_hit, n = merged(parts)
    cells = supported_cells(evaluation, is_covered, min_support)
    rows, cell = cells.find(key)
    starts, size = run_starts(cell, depth[rows]), len(cells.keys)
    hits = run_sums((n * is_hit)[rows], starts)
    support, ignored = (
        sum_by(cells.place(pairs)[1], None, size) for pairs in (benchmark.truth, benchmark.ignored)
    )
    held = np.bincount(benchmark.segment[cells.is_held], minlength=benchmark.segments)
    misses, proteins = run_sums(n[rows], starts) - hits, held[cells.segment] - ignored
    areas = term_areas(cell[starts], hits, misses, support, proteins)
    return cells.segment, cells.term, {"support": support, **areas}


def ranked(scored: Scored, grid: Grid) -> tuple[Annotations, Array]:
    if (lowest := scored.score.min(initial=0)) < 0:
        raise InputError(
            f"A score of {scored.submission.name} is {lowest}, but a missing prediction scores 0 "
            "and would outrank it. Turn the scores into probabilities first."
        )
    return scored.at(grid)


def map_rows(
    evaluation: Evaluation,
    predictions: Annotations,
    min_support: int,
    is_covered: Array,
    reduce: Callable[[Array, Array, Array, Array], Result],
) -> Iterator[Result]:
    """Reduce the propagated predictions: their target, cell key, depth of score, and truth.

    In partial mode, this marks the units that have a prediction in `is_covered`.
    """
    benchmark, graph = evaluation.benchmark, evaluation.benchmark.graph
    is_common = np.bincount(benchmark.truth % graph.terms, minlength=graph.terms) >= min_support
    top = predictions.level.max(initial=0)

    def judge(block: Annotations) -> Result:
        full = graph.propagate(block, benchmark.fill)
        if evaluation.settings.mode == "partial":
            counted = benchmark.is_scored.take(full.term)
            counted[benchmark.judge(full)[1]] = False
            is_covered[benchmark.unit_of(full.protein[counted], full.term[counted])] = True
        full = full.take(np.flatnonzero(is_common.take(full.term) & (full.level > 0)))
        true, ignored = benchmark.judge(full)
        is_hit = np.zeros(len(full.term), np.int8)
        is_hit[true] = 1
        key = benchmark.part.take(full.protein).astype(np.int64) * graph.terms + full.term
        columns = (full.protein, key, top - full.level, is_hit)
        return reduce(*(np.delete(v, ignored) if len(ignored) else v for v in columns))

    return run_tasks(judge, predictions.blocks())


def supported_cells(evaluation: Evaluation, is_covered: Array, min_support: int) -> TermCells:
    benchmark = evaluation.benchmark
    is_held = is_covered if evaluation.settings.mode == "partial" else benchmark.is_member
    keys, support = np.unique(_held(benchmark, is_held, benchmark.truth)[1], return_counts=True)
    return TermCells(benchmark, is_held, keys[support >= min_support])


def term_areas(
    cell: Array, hits: Array, misses: Array, support: Array, proteins: Array
) -> dict[str, Array]:
    """The last axis runs over steps, by cell and falling score; in the last two, over cells."""
    bounds = cell.searchsorted(np.arange(support.shape[-1] + 1))

    def added_up(values: Array) -> tuple[Array, Array]:
        """Within each cell, the sums so far and the total."""
        sums = np.zeros((*values.shape[:-1], len(cell) + 1))
        np.cumsum(values, axis=-1, out=sums[..., 1:])
        return sums[..., 1:] - sums[..., bounds[cell]], np.diff(sums[..., bounds])

    (tp, found), (fp, wrong) = added_up(hits), added_up(misses)
    unfound, negatives = support - found, remainder(proteins, support)
    # A tied negative is half above the positive.
    outranked = added_up(hits * (fp - misses / 2))[1] + unfound * (wrong + negatives) / 2
    precisions = added_up(hits * np.nan_to_num(formulas.precision(tp, fp)))[1]
    precisions += unfound * formulas.precision(support, negatives)
    return {
        "roc_auc": (1 - ratio(outranked, support * negatives)).clip(0, 1),
        "average_precision": ratio(precisions, support).clip(0, 1),
    }


def _held(benchmark: Benchmark, is_held: Array, pairs: Array) -> tuple[Array, Array]:
    """The unit and cell key of the pairs whose unit is held."""
    target, term = np.divmod(pairs, benchmark.graph.terms)
    unit = benchmark.unit_of(target, term)
    keys = benchmark.part[target].astype(np.int64) * benchmark.graph.terms + term
    return unit[is_held[unit]], keys[is_held[unit]]
