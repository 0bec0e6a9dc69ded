"""Each term's areas under weights."""

from collections.abc import Callable, Iterator

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import find_cells
from loc_metrics.core.groups import every_pair
from loc_metrics.core.study import summing
from loc_metrics.ontology.evaluation import Evaluation
from loc_metrics.ontology.grid import Grid
from loc_metrics.ontology.reweighing import Weighable, by_segment
from loc_metrics.ontology.scored import Scored
from loc_metrics.ontology.term_areas import map_rows, ranked, supported_cells, term_areas

# Two proteins that have every term and two that have none. One of each outranks all others.
IMAGINED = 4
HAVING, ON_TOP = [0, 1], [0, 2]
VALUES_PER_STEP = 8


def weighable_terms(
    evaluation: Evaluation, scored: Scored, grid: Grid, min_support: int
) -> Iterator[Weighable]:
    """The terms are those with enough support in the data as it is. Rows are places among ids."""
    benchmark, is_covered = evaluation.benchmark, np.zeros(evaluation.benchmark.units, bool)
    parts = map_rows(evaluation, ranked(scored, grid)[0], min_support, is_covered, lambda *c: c)
    target, key, depth, is_hit = map(np.concatenate, zip(*parts, strict=True))
    cells = supported_cells(evaluation, is_covered, min_support)
    rows, cell = cells.find(key)
    ids = evaluation.vocabulary.id_of_term[cells.term]
    predicted = [
        benchmark.unit_of(target[rows], cells.term[cell]),
        ids[cell],
        depth[rows],
        is_hit[rows],
    ]
    placed = (cells.place(pairs) for pairs in (benchmark.truth, benchmark.ignored))
    tables = [predicted, *([unit, ids[cell]] for unit, cell in placed)]
    return (
        _areas(units // benchmark.graph.namespaces, cells.is_held[units], *own)
        for units, own in by_segment(benchmark, tables)
    )


def _areas(
    targets: Array, is_held: Array, predicted: list[Array], true: list[Array], ignored: list[Array]
) -> Weighable:
    """Each table begins with a place in `targets` and a term."""
    terms = np.unique(true[1])

    def with_imagined(table: list[Array], imagined: list[int]) -> tuple[Array, Array]:
        unit, cell = every_pair(len(imagined), len(terms))
        more = len(targets) + np.array(imagined, np.intp)[unit]
        return np.append(table[0], more), np.append(terms.searchsorted(table[1]), cell)

    def counter(unit: Array, column: Array, size: int) -> Callable[[Array], Array]:
        return summing(unit, column, np.ones(len(unit)), (len(targets) + IMAGINED, size))

    unit, cell = with_imagined(predicted, ON_TOP)
    depth = np.append(predicted[2] + 1, np.zeros(len(ON_TOP) * len(terms), np.int32))
    is_hit = np.append(predicted[3] == 1, np.isin(ON_TOP, HAVING).repeat(len(terms)))
    (step_cell, _), step = find_cells([cell, depth], [len(terms), int(depth.max(initial=0)) + 1])
    # Neighbouring steps without a hit count as one.
    has_hit = np.bincount(step[is_hit], minlength=len(step_cell)) > 0
    is_new = np.ones(len(step_cell), bool)
    is_new[1:] = has_hit[1:] | has_hit[:-1] | (step_cell[1:] != step_cell[:-1])
    step, step_cell = (np.cumsum(is_new) - 1)[step], step_cell[is_new]
    hits, misses = (counter(unit[own], step[own], len(step_cell)) for own in (is_hit, ~is_hit))
    support = counter(*with_imagined(true, HAVING), len(terms))
    left_out = counter(*with_imagined(ignored, []), len(terms))
    counted = np.append(is_held, np.ones(IMAGINED))

    def evaluate(weights: Array) -> dict[str, Array]:
        proteins = (weights @ counted)[:, None] - left_out(weights)
        return term_areas(step_cell, hits(weights), misses(weights), support(weights), proteins)

    return Weighable(targets, IMAGINED, terms, VALUES_PER_STEP * len(step_cell), evaluate)
