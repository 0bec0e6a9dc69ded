"""The CAFA measures as functions of the proteins' weights, for intervals and comparisons.

A resample gives each protein a weight. Every sum over proteins is then a matrix product, from
which the measures follow as usual, with each optimum found anew.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.study import Evaluate, Sample, Study, summing
from loc_metrics.errors import InputError
from loc_metrics.ontology.arguments import Grid, read_grid
from loc_metrics.ontology.curves import (
    CURVE_METRICS,
    SUMMARY_METRICS,
    curve_measures,
    is_weighted,
    record,
    require_measure,
    score_part,
    stack_columns,
    summary_measures,
    unit_changes,
)
from loc_metrics.ontology.evaluation import Evaluation, ScoredTerms
from loc_metrics.ontology.graph import Annotations
from loc_metrics.ontology.results import Arguments, outline_of, over_evaluation
from loc_metrics.ontology.submissions import Submission
from loc_metrics.sources import Frame

Measures: TypeAlias = dict[str, Array]

ONE_ROW = np.zeros(1, np.intp)
VALUES_PER_POINT = 24


@dataclass(frozen=True)
class Weighable:
    """A `Sample` whose units are some targets."""

    targets: Array
    rows: Array
    width: int
    evaluate: Evaluate
    support: Array | None = None


def over_proteins(
    options: Arguments,
    groups: tuple[str, ...],
    unit: str | None,
    finish: Callable[[Study], pl.DataFrame],
    *,
    weigh: Callable[[Evaluation, ScoredTerms], Iterator[Weighable]],
    by_namespace: bool = True,
    row_keys: Callable[[Evaluation | None], list[pl.Series]] = lambda _: [],
    later: Callable[[], Sequence[pl.DataFrame]] = tuple,
    ranges: Mapping[str, tuple[float, float]] | None = None,
) -> Frame:
    """The study of a CAFA function.

    `weigh` gives a submission's samples: one for each scored segment, or without `by_namespace`
    for each part of the truth. `row_keys` gives the values that their rows stand for, or for None
    only the type of those.
    """
    if unit not in (None, "protein"):
        raise InputError(f"CAFA measures are resampled by protein, so unit= cannot be {unit!r}.")
    if options.get("executor") is not None:
        raise InputError("Resampling CAFA measures runs on this machine, and takes no executor=.")

    def samples(evaluation: Evaluation, submissions: list[Submission]) -> Iterator[Sample]:
        targets = evaluation.targets
        for scored in evaluation.score_each(submissions):
            for found in weigh(evaluation, scored):
                proteins = targets.proteins.ids.gather(targets.protein[found.targets])
                units = proteins.alias("protein")
                yield Sample(
                    units, found.rows, found.width, found.evaluate, found.support, ranges or {}
                )
            scored.submission.done()

    def compute(evaluation: Evaluation, submissions: list[Submission]) -> pl.DataFrame:
        segments = evaluation.benchmark.scored_segments
        if not by_namespace:
            segments = segments[evaluation.benchmark.part_starts]
        # Without the namespace, a table of no other key would have no rows.
        keys = pl.concat(
            evaluation.table(each, segments, ["namespace"], {}) for each in submissions
        )
        keys = keys if by_namespace else keys.drop("namespace")
        found = samples(evaluation, submissions)
        return finish(Study(keys.get_columns(), row_keys(evaluation), found))

    def outline(keys: pl.DataFrame) -> pl.DataFrame:
        keys = outline_of(["namespace"] * by_namespace)(keys)
        return finish(Study(keys.get_columns(), row_keys(None), ()))

    return over_evaluation({**options, "group_by": groups}, compute, outline, later)


def summary_study(options: Arguments, *request: Any) -> Frame:
    grid = read_grid(options["thresholds"], options["threshold_step"], is_searched=True)

    def weigh(evaluation: Evaluation, scored: ScoredTerms) -> Iterator[Weighable]:
        names = _defined(evaluation, SUMMARY_METRICS)

        def chosen(curves: Measures) -> Measures:
            best = optima(curves)
            return {name: best[name] for name in names}

        return (
            combined(chosen, curve) for curve in weighable_curves(evaluation, scored, grid).values()
        )

    return over_proteins(options, *request, weigh=weigh)


def score_study(options: Arguments, *request: Any) -> Frame:
    grid = read_grid(options["thresholds"], options["threshold_step"], is_searched=True)
    require_measure(measure := options["measure"], options["information"] is not None)

    ranges = {"score": record(measure).range}

    def averaged(*namespaces: Measures) -> Measures:
        return {"score": np.mean([score_part(measure, optima(c)[measure]) for c in namespaces], 0)}

    def weigh(evaluation: Evaluation, scored: ScoredTerms) -> Iterator[Weighable]:
        curves = list(weighable_curves(evaluation, scored, grid).values())
        bounds = pairwise([*evaluation.benchmark.part_starts, len(curves)])
        return (combined(averaged, *curves[start:end]) for start, end in bounds)

    return over_proteins(options, *request, weigh=weigh, by_namespace=False, ranges=ranges)


def curve_study(options: Arguments, *request: Any) -> Frame:
    grid = read_grid(options["thresholds"], options["threshold_step"])
    if grid.thresholds is None:
        raise InputError("Intervals of cafa_curve need thresholds= as numbers, or threshold_step=.")
    key = pl.Series("threshold", grid.thresholds)

    def weigh(evaluation: Evaluation, scored: ScoredTerms) -> Iterator[Weighable]:
        names = _defined(evaluation, CURVE_METRICS)
        for curve in weighable_curves(evaluation, scored, grid, every_rank=True).values():
            points = combined(lambda at: {name: at[name][:, 1:] for name in names}, curve)
            yield replace(points, rows=np.arange(len(key)))

    return over_proteins(options, *request, weigh=weigh, row_keys=lambda _: [key])


def combined(derive: Callable[..., Measures], *curves: Weighable) -> Weighable:
    """One row that follows from some curves, in all of which a protein has the same weight."""
    targets = np.unique(np.concatenate([curve.targets for curve in curves]))
    places = [targets.searchsorted(curve.targets) for curve in curves]

    def evaluate(weights: Array) -> Measures:
        pairs = zip(curves, places, strict=True)
        return derive(*(curve.evaluate(weights[:, place]) for curve, place in pairs))

    return Weighable(targets, ONE_ROW, sum(curve.width for curve in curves), evaluate)


def optima(curves: Measures) -> Measures:
    """The summary's measures. A curve's first point is for any score, and gives the coverage."""
    at_thresholds = {name: values[:, 1:] for name, values in curves.items()}
    best = summary_measures(np.zeros(at_thresholds["f1"].shape[1]), at_thresholds)
    return best | {"coverage": curves["coverage"][:, 0]}


def weighable_curves(
    evaluation: Evaluation, scored: ScoredTerms, grid: Grid, every_rank: bool = False
) -> dict[int, Weighable]:
    """Each scored segment's measures at rank 0 and at the ranks that occur, in rising order."""
    benchmark, settings = evaluation.benchmark, evaluation.settings
    predictions, thresholds = scored.at(grid)

    def describe(full: Annotations) -> dict[str, Array]:
        steps = benchmark.steps(full)
        return {
            "unit": steps.unit,
            "rank": steps.rank,
            **unit_changes(steps, benchmark.unit_totals),
        }

    # The highest threshold of a grid counts even if nothing passes it.
    always = [0] if grid.thresholds is None else [0, len(thresholds)]

    def curve(units: Array, changes: dict[str, Array]) -> Weighable:
        unit, rank = changes.pop("unit"), changes.pop("rank")
        ranks = np.arange(len(thresholds) + 1) if every_rank else np.union1d(rank, always)
        is_held = np.isin(np.arange(len(units)), unit) | (settings.mode == "full")
        totals = {name: values[units] * is_held for name, values in benchmark.unit_totals.items()}
        sums_of = _running_sums(unit, ranks.searchsorted(rank), changes, len(units), len(ranks))

        def evaluate(weights: Array) -> Measures:
            whole = {name: (weights @ values)[:, None] for name, values in totals.items()}
            return curve_measures(sums_of(weights), whole, settings.normalization)

        targets = units // benchmark.graph.namespaces
        return Weighable(targets, ranks, VALUES_PER_POINT * len(ranks), evaluate)

    changes = stack_columns(list(benchmark.map_propagated(predictions, describe)))
    curves = (curve(units, rows) for units, (rows,) in benchmark.by_segment(changes))
    return dict(zip(benchmark.scored_segments, curves, strict=True))


def _running_sums(
    unit: Array, point: Array, changes: dict[str, Array], units: int, points: int
) -> Callable[[Array], Measures]:
    """From weights to the sums of the changes at or above each point, in one matrix product."""
    moves = [np.flatnonzero(change) for change in changes.values()]
    total = summing(
        np.concatenate([unit[rows] for rows in moves], dtype=np.int32),
        np.concatenate([point[rows] + place * points for place, rows in enumerate(moves)]),
        np.concatenate([c[rows] for c, rows in zip(changes.values(), moves, strict=True)]),
        (units, len(changes) * points),
    )
    names = list(changes)

    def sums(weights: Array) -> Measures:
        gains = total(weights).reshape(len(weights), len(names), points).swapaxes(0, 1)
        return dict(zip(names, gains[:, :, ::-1].cumsum(axis=2)[:, :, ::-1], strict=True))

    return sums


def _defined(evaluation: Evaluation, names: Sequence[str]) -> list[str]:
    return [name for name in names if evaluation.weights is not None or not is_weighted(name)]
