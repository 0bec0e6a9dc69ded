"""The term-centric evaluation: how well each term's scores rank the benchmark's proteins.

Each term is scored apart in each part of the truth, and such a pair is called a cell here. The
proteins with no prediction for a term tie at 0, so their numbers follow from the totals. `depth`
is a rank counted down from the highest, so that sorting by it puts the best scores first.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import count_cells, find_cells, sum_by
from loc_metrics.core.groups import Columns
from loc_metrics.core.ordering import run_starts, run_sums
from loc_metrics.core.rates import remainder
from loc_metrics.core.study import summing
from loc_metrics.core.threads import Result, run_tasks
from loc_metrics.errors import InputError, require_size
from loc_metrics.measures.declaration import measure
from loc_metrics.metrics import HIGHER, Metric
from loc_metrics.ontology.arguments import ARGUMENTS, Grid, Ids, Mode, Propagation, read_grid
from loc_metrics.ontology.benchmark import Benchmark
from loc_metrics.ontology.evaluation import MOST_PREDICTIONS, Evaluation, ScoredTerms, Settings
from loc_metrics.ontology.graph import Annotations
from loc_metrics.ontology.resampling import Weighable, over_proteins
from loc_metrics.ontology.results import Arguments, outline_of, over_evaluation
from loc_metrics.ontology.submissions import Submission
from loc_metrics.scores.areas import area_terms, areas_from
from loc_metrics.sources import Data, Frame

TERM_COLUMNS = ("namespace", "term", "support", "roc_auc", "average_precision")
VALUES_PER_STEP = 8
LEAST_MERGED_ROWS = 1 << 24


def _study(options: Arguments, *request: Any) -> Frame:
    grid = _read_term_options(support := options["min_support"], options["threshold_step"])

    def terms(evaluation: Evaluation | None) -> list[pl.Series]:
        if evaluation is not None:
            return [evaluation.vocabulary.ids.ids.alias("term")]
        return [_outline(options)(pl.DataFrame())["term"]]

    weigh = partial(_weighable_terms, grid=grid, min_support=support)
    return over_proteins(options, *request, weigh=weigh, row_keys=terms)


@measure(
    keys=["namespace", "term"],
    metrics=[Metric("roc_auc", HIGHER, "area"), Metric("average_precision", HIGHER, "area")],
    study=_study,
    arguments=ARGUMENTS,
)
def cafa_per_term(
    predictions: Data,
    truth: Data,
    ontology: Data | None,
    *,
    min_support: int = 10,
    group_by: str | Sequence[str] = (),
    known: Data | None = None,
    terms: Ids | None = None,
    max_terms: int | None = None,
    propagation: Propagation = "max",
    include_roots: bool = False,
    proteins: Ids | None = None,
    threshold_step: float | None = None,
    mode: Mode = "full",
    separators: str | None = None,
    positions: Ids | None = None,
) -> Frame:
    """Each term's ROC AUC and average precision over the benchmark's proteins.

    A missing prediction scores 0, and a protein for which the term is in `known` is left out of
    that term. `roc_auc` is null for a term that all the proteins have.

    Args:
        min_support: List the terms that are true for at least this many proteins.
        threshold_step: Round the scores down to multiples of this. By default they are exact.

    >>> truth = pl.DataFrame({"protein": ["P", "Q"], "term": ["A", "B"]})
    >>> predictions = pl.DataFrame({"protein": ["P"], "term": ["A"], "score": [0.9]})
    >>> cafa_per_term(predictions, truth, None, min_support=1).select("term", "roc_auc").rows()
    [('A', 1.0), ('B', 0.5)]
    """
    grid = _read_term_options(min_support, threshold_step)

    def compute(evaluation: Evaluation, submissions: list[Submission]) -> pl.DataFrame:
        tables, names = [], evaluation.vocabulary.id_of_term
        for scored in evaluation.score_each(submissions):
            segment, term, areas = _term_counts(evaluation, scored, grid, min_support)
            order = np.lexsort([names[term], segment])
            columns: Columns = {
                "term": evaluation.vocabulary.names(term[order]),
                **{name: values[order] for name, values in areas.items()},
            }
            tables.append(
                evaluation.table(scored.submission, segment[order], TERM_COLUMNS, columns)
            )
            scored.submission.done()
        return pl.concat(tables)

    arguments = locals()
    return over_evaluation(arguments, compute, _outline(arguments))


def _outline(arguments: Arguments) -> Callable[[pl.DataFrame], pl.DataFrame]:
    flat = arguments["truth"] if arguments["ontology"] is None else None
    return outline_of(TERM_COLUMNS, Settings.among(arguments).layout, term=flat)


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


def _read_term_options(min_support: int, threshold_step: float | None) -> Grid:
    require_size("min_support", min_support, MOST_PREDICTIONS)
    return read_grid("exact" if threshold_step is None else None, threshold_step)


def _term_counts(
    evaluation: Evaluation, scored: ScoredTerms, grid: Grid, min_support: int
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

    predictions, thresholds = _ranked(scored, grid)
    sizes = [evaluation.targets.parts * benchmark.graph.terms, len(thresholds) + 1, 2]
    is_covered, parts, waiting = np.zeros(benchmark.units, bool), [], 0
    for part in _map_rows(evaluation, predictions, min_support, is_covered, count):
        parts.append(part)
        if (waiting := waiting + len(part[0])) > LEAST_MERGED_ROWS + len(parts[0][0]):
            parts, waiting = [merged(parts)], 0
    key, depth, is_hit, n = merged(parts)
    cells = _supported_cells(evaluation, is_covered, min_support)
    rows, cell = cells.find(key)
    starts, size = run_starts(cell, depth[rows]), len(cells.keys)
    hits = run_sums((n * is_hit)[rows], starts)
    support, ignored = (
        sum_by(cells.place(pairs)[1], None, size) for pairs in (benchmark.truth, benchmark.ignored)
    )
    held = np.bincount(benchmark.segment[cells.is_held], minlength=benchmark.segments)
    misses, proteins = run_sums(n[rows], starts) - hits, held[cells.segment] - ignored
    areas = _term_areas(cell[starts], hits, misses, support, proteins)
    return cells.segment, cells.term, {"support": support, **areas}


def _ranked(scored: ScoredTerms, grid: Grid) -> tuple[Annotations, Array]:
    if (lowest := scored.score.min(initial=0)) < 0:
        raise InputError(
            f"A score of {scored.submission.name} is {lowest}, but a missing prediction scores 0 "
            "and would outrank it. Turn the scores into probabilities first."
        )
    return scored.at(grid)


def _map_rows(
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
    top = predictions.rank.max(initial=0)

    def judge(block: Annotations) -> Result:
        full = graph.propagate(block, benchmark.fill)
        if evaluation.settings.mode == "partial":
            counted = benchmark.is_scored.take(full.term)
            counted[benchmark.judge(full)[1]] = False
            is_covered[benchmark.unit_of(full.protein[counted], full.term[counted])] = True
        full = full.take(np.flatnonzero(is_common.take(full.term) & (full.rank > 0)))
        true, ignored = benchmark.judge(full)
        is_hit = np.zeros(len(full.term), np.int8)
        is_hit[true] = 1
        key = benchmark.part.take(full.protein).astype(np.int64) * graph.terms + full.term
        columns = (full.protein, key, top - full.rank, is_hit)
        return reduce(*(np.delete(v, ignored) if len(ignored) else v for v in columns))

    return run_tasks(judge, predictions.blocks())


def _supported_cells(evaluation: Evaluation, is_covered: Array, min_support: int) -> TermCells:
    benchmark = evaluation.benchmark
    is_held = is_covered if evaluation.settings.mode == "partial" else benchmark.is_member
    keys, support = np.unique(_held(benchmark, is_held, benchmark.truth)[1], return_counts=True)
    return TermCells(benchmark, is_held, keys[support >= min_support])


def _term_areas(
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
    negatives = remainder(proteins, support)
    unpredicted = area_terms(support - found, negatives - wrong, support, negatives)
    steps = area_terms(hits, misses, tp, fp)
    sums = {name: added_up(values)[1] + unpredicted[name] for name, values in steps.items()}
    return areas_from(sums, support, negatives)


def _weighable_terms(
    evaluation: Evaluation, scored: ScoredTerms, grid: Grid, min_support: int
) -> Iterator[Weighable]:
    """The terms are those with enough support in the data as it is. Rows are places among ids."""
    benchmark, is_covered = evaluation.benchmark, np.zeros(evaluation.benchmark.units, bool)
    parts = _map_rows(evaluation, _ranked(scored, grid)[0], min_support, is_covered, lambda *c: c)
    target, key, depth, is_hit = map(np.concatenate, zip(*parts, strict=True))
    cells = _supported_cells(evaluation, is_covered, min_support)
    rows, cell = cells.find(key)
    ids = evaluation.vocabulary.id_of_term[cells.term]
    predicted = {"unit": benchmark.unit_of(target[rows], cells.term[cell]), "term": ids[cell]}
    predicted |= {"depth": depth[rows], "is_hit": is_hit[rows] == 1}
    placed = (cells.place(pairs) for pairs in (benchmark.truth, benchmark.ignored))
    listed = ({"unit": unit, "term": ids[cell]} for unit, cell in placed)
    for units, tables in benchmark.by_segment(predicted, *listed):
        yield _weighable_areas(units // benchmark.graph.namespaces, cells.is_held[units], *tables)


def _weighable_areas(targets: Array, is_held: Array, *tables: dict[str, Array]) -> Weighable:
    predicted, true, ignored = tables
    terms = np.unique(true["term"])

    def counter(unit: Array, place: Array, size: int) -> Callable[[Array], Array]:
        return summing(unit, place, np.ones(len(unit)), (len(targets), size))

    codes, is_hit = [terms.searchsorted(predicted["term"]), predicted["depth"]], predicted["is_hit"]
    (step_cell, _), step = find_cells(codes, [len(terms), int(codes[1].max(initial=0)) + 1])
    # Neighbouring steps without a hit count as one.
    has_hit = np.bincount(step[is_hit], minlength=len(step_cell)) > 0
    is_new = np.ones(len(step_cell), bool)
    is_new[1:] = has_hit[1:] | has_hit[:-1] | (step_cell[1:] != step_cell[:-1])
    step, step_cell = (np.cumsum(is_new) - 1)[step], step_cell[is_new]
    hits, misses = (
        counter(predicted["unit"][r], step[r], len(step_cell)) for r in (is_hit, ~is_hit)
    )
    support, left_out = (
        counter(rows["unit"], terms.searchsorted(rows["term"]), len(terms))
        for rows in (true, ignored)
    )

    def proteins(weights: Array) -> Array:
        return np.asarray((weights @ is_held)[:, None] - left_out(weights))

    def evaluate(weights: Array) -> dict[str, Array]:
        return _term_areas(
            step_cell, hits(weights), misses(weights), support(weights), proteins(weights)
        )

    once = np.ones((1, len(targets)))
    (rarer_side,) = np.minimum(support(once), proteins(once) - support(once))
    return Weighable(targets, terms, VALUES_PER_STEP * len(step_cell), evaluate, rarer_side)


def _held(benchmark: Benchmark, is_held: Array, pairs: Array) -> tuple[Array, Array]:
    """The unit and cell key of the pairs whose unit is held."""
    target, term = np.divmod(pairs, benchmark.graph.terms)
    unit = benchmark.unit_of(target, term)
    keys = benchmark.part[target].astype(np.int64) * benchmark.graph.terms + term
    return unit[is_held[unit]], keys[is_held[unit]]
