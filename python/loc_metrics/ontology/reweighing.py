"""The CAFA measures as functions of the proteins' weights, which may be fractions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import find_cells
from loc_metrics.core.study import Evaluate, summing
from loc_metrics.ontology.evaluation import Evaluation
from loc_metrics.ontology.grid import Grid
from loc_metrics.ontology.measures import (
    CURVE_METRICS,
    SUMMARY_METRICS,
    curve_measures,
    is_weighted,
    score_share,
    stack_columns,
    summary_measures,
    unit_changes,
    unit_totals,
)
from loc_metrics.ontology.scored import Scored
from loc_metrics.ontology.term_areas import map_rows, ranked, supported_cells, term_areas
from loc_metrics.ontology.truth import Benchmark, UnitSteps

ONE_ROW = np.zeros(1, np.intp)
VALUES_PER_POINT = 24


@dataclass(frozen=True)
class Weighable:
    """`evaluate` takes resamples by `targets`. The other fields are those of a `Sample`."""

    targets: Array
    rows: Array
    width: int
    evaluate: Evaluate


def weighable_curves(evaluation: Evaluation, scored: Scored, grid: Grid) -> Iterator[Weighable]:
    names = _defined(evaluation, CURVE_METRICS)
    for curve in _curves(evaluation, scored, grid, every_level=True):
        yield _derived(curve, curve.rows[1:] - 1, lambda at: {k: at[k][:, 1:] for k in names})


def weighable_summaries(evaluation: Evaluation, scored: Scored, grid: Grid) -> Iterator[Weighable]:
    names = _defined(evaluation, SUMMARY_METRICS)

    def chosen(measures: dict[str, Array]) -> dict[str, Array]:
        best = _summarised(measures)
        return {name: best[name] for name in names}

    return (_derived(curve, ONE_ROW, chosen) for curve in _curves(evaluation, scored, grid))


def weighable_scores(
    evaluation: Evaluation, scored: Scored, grid: Grid, measure: str
) -> Iterator[Weighable]:
    """A protein has one weight in all its namespaces."""

    def averaged(curves: list[Weighable]) -> Weighable:
        targets = np.unique(np.concatenate([curve.targets for curve in curves]))
        places = [targets.searchsorted(curve.targets) for curve in curves]

        def share(curve: Weighable, weights: Array) -> Array:
            values = score_share(measure, _summarised(curve.evaluate(weights))[measure])
            # A resample that lacks a namespace says nothing of the mean over all of them.
            return np.where(weights.any(axis=1), values, np.nan)

        def evaluate(weights: Array) -> dict[str, Array]:
            shares = list(map(share, curves, (weights[:, place] for place in places)))
            return {"score": np.mean(shares, axis=0)}

        return Weighable(targets, ONE_ROW, max(curve.width for curve in curves), evaluate)

    curves, starts = list(_curves(evaluation, scored, grid)), evaluation.benchmark.part_starts
    return (averaged(curves[a:b]) for a, b in zip(starts, [*starts[1:], None], strict=True))


def weighable_terms(
    evaluation: Evaluation, scored: Scored, grid: Grid, min_support: int
) -> Iterator[Weighable]:
    """The terms are those with enough support in the data as it is. Rows are places among ids."""
    benchmark, is_covered = evaluation.benchmark, np.zeros(evaluation.benchmark.units, bool)
    parts = map_rows(evaluation, ranked(scored, grid)[0], min_support, is_covered, lambda *c: c)
    target, key, depth, is_hit = map(np.concatenate, zip(*parts, strict=True))
    cells = supported_cells(evaluation, is_covered, min_support)
    rows, cell = cells.find(key)
    unit = benchmark.unit_of(target[rows], cells.term[cell])
    depth, is_hit, ids = depth[rows], is_hit[rows], evaluation.vocabulary.id_of_term[cells.term]

    def areas(units: Array, *tables: list[Array]) -> Weighable:
        (unit, term, depth, is_hit), *totals = tables
        own = np.unique(totals[0][1])
        (step_cell, _), step = find_cells(
            [own.searchsorted(term), depth], [len(own), int(depth.max(initial=0)) + 1]
        )
        # Neighbouring steps without a hit count as one.
        has_hit = np.bincount(step, is_hit, len(step_cell)) > 0
        is_new = np.ones(len(step_cell), bool)
        is_new[1:] = has_hit[1:] | has_hit[:-1] | (step_cell[1:] != step_cell[:-1])
        step, step_cell = (np.cumsum(is_new) - 1)[step], step_cell[is_new]

        def counter(unit: Array, column: Array, size: int) -> Callable[[Array], Array]:
            return summing(unit, column, np.ones(len(unit)), (len(units), size))

        hits, misses = (
            counter(unit[is_hit == v], step[is_hit == v], len(step_cell)) for v in (1, 0)
        )
        support, ignored = (
            counter(unit, own.searchsorted(term), len(own)) for unit, term in totals
        )

        def evaluate(weights: Array) -> dict[str, Array]:
            proteins = (weights @ cells.is_held[units])[:, None] - ignored(weights)
            return term_areas(step_cell, hits(weights), misses(weights), support(weights), proteins)

        return Weighable(
            units // benchmark.graph.namespaces, own, 8 * len(step_cell) + len(own), evaluate
        )

    totals = (cells.place(pairs) for pairs in (benchmark.truth, benchmark.ignored))
    tables = [[unit, ids[cell], depth, is_hit], *([unit, ids[cell]] for unit, cell in totals)]
    return (areas(units, *own) for units, own in _by_segment(benchmark, tables))


def _curves(
    evaluation: Evaluation, scored: Scored, grid: Grid, every_level: bool = False
) -> Iterator[Weighable]:
    """Each segment's measures at the rising levels in `rows`. Level 0, the first, is any score."""
    benchmark, settings = evaluation.benchmark, evaluation.settings
    predictions, thresholds = scored.at(grid)

    def describe(steps: UnitSteps) -> dict[str, Array]:
        return {"unit": steps.unit, "level": steps.level, **unit_changes(benchmark, steps)}

    changes = stack_columns(list(benchmark.map_steps(predictions, describe)))
    names, totals = list(changes)[2:], unit_totals(benchmark)
    # The highest threshold of a grid counts even if nothing passes it.
    fixed = [0] if grid.thresholds is None else [0, len(thresholds)]

    def curve(units: Array, unit: Array, level: Array, *columns: Array) -> Weighable:
        levels = np.arange(len(thresholds) + 1) if every_level else np.union1d(level, fixed)
        depth, shape = len(levels) - 1 - levels.searchsorted(level), (len(units), len(levels))
        sums_of = [summing(unit, depth, values, shape) for values in columns]
        is_held = np.isin(np.arange(len(units)), unit) | (settings.mode == "full")
        own_totals = np.stack([values[units] * is_held for values in totals.values()], 1)

        def evaluate(weights: Array) -> dict[str, Array]:
            weights = weights.astype(float, copy=False)
            added = (total(weights).cumsum(axis=1)[:, ::-1] for total in sums_of)
            sums = dict(zip(names, added, strict=True))
            whole = dict(zip(totals, (weights @ own_totals).T[:, :, None], strict=True))
            measures = curve_measures(sums, whole, settings.normalization)
            if grid.thresholds is None:
                # A score that no protein of the resample reaches is not one of its thresholds.
                is_empty = (sums["covered"] == 0) & (levels > 0)
                return {name: np.where(is_empty, np.nan, v) for name, v in measures.items()}
            return measures

        targets = units // benchmark.graph.namespaces
        return Weighable(targets, levels, VALUES_PER_POINT * len(levels), evaluate)

    return (curve(units, *own) for units, (own,) in _by_segment(benchmark, [[*changes.values()]]))


def _by_segment(
    benchmark: Benchmark, tables: list[list[Array]]
) -> Iterator[tuple[Array, list[list[Array]]]]:
    """Each segment's units and rows. A table's first column, of units, becomes places in those."""
    segments = benchmark.scored_segments

    def split(unit: Array) -> list[Array]:
        order = np.argsort(benchmark.segment[unit], kind="stable")
        return np.split(order, benchmark.segment[unit[order]].searchsorted(segments[1:]))

    members, place = benchmark.members[1], np.zeros(benchmark.units, np.int32)
    for own, *rows in zip(split(members), *(split(table[0]) for table in tables), strict=True):
        place[members[own]] = np.arange(len(own))
        parts = zip(rows, tables, strict=True)
        yield members[own], [[place[unit[r]], *(c[r] for c in rest)] for r, (unit, *rest) in parts]


def _summarised(measures: dict[str, Array]) -> dict[str, Array]:
    curves = {name: values[:, 1:] for name, values in measures.items()}
    best = summary_measures(np.zeros(curves["f1"].shape[1]), curves)
    return best | {"coverage": measures["coverage"][:, 0]}


def _derived(
    curve: Weighable, rows: Array, derive: Callable[[dict[str, Array]], dict[str, Array]]
) -> Weighable:
    return Weighable(
        curve.targets, rows, curve.width, lambda weights: derive(curve.evaluate(weights))
    )


def _defined(evaluation: Evaluation, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if evaluation.weights is not None or not is_weighted(name)]
