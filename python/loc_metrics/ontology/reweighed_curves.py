"""The protein-centric measures under weights, with the optima found anew each time."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.study import summing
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
from loc_metrics.ontology.reweighing import Weighable, by_segment
from loc_metrics.ontology.scored import Scored
from loc_metrics.ontology.truth import Benchmark, UnitSteps

ONE_ROW = np.zeros(1, np.intp)
VALUES_PER_POINT = 24
IMAGINED = 3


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
        imagined = len(targets) + np.arange(IMAGINED)
        places = [np.append(targets.searchsorted(curve.targets), imagined) for curve in curves]

        def share(curve: Weighable, weights: Array) -> Array:
            values = score_share(measure, _summarised(curve.evaluate(weights))[measure])
            # A resample that lacks a namespace says nothing of the mean over all of them.
            return np.where(weights.any(axis=1), values, np.nan)

        def evaluate(weights: Array) -> dict[str, Array]:
            shares = list(map(share, curves, (weights[:, place] for place in places)))
            return {"score": np.mean(shares, axis=0)}

        return Weighable(targets, IMAGINED, ONE_ROW, max(curve.width for curve in curves), evaluate)

    curves, starts = list(_curves(evaluation, scored, grid)), evaluation.benchmark.part_starts
    return (averaged(curves[a:b]) for a, b in zip(starts, [*starts[1:], None], strict=True))


def _curves(
    evaluation: Evaluation, scored: Scored, grid: Grid, every_level: bool = False
) -> Iterator[Weighable]:
    """Each segment's measures at the rising levels in `rows`. Level 0, the first, is any score."""
    benchmark, settings = evaluation.benchmark, evaluation.settings
    predictions, thresholds = scored.at(grid)
    totals = unit_totals(benchmark.known, benchmark.known_information)

    def describe(steps: UnitSteps) -> dict[str, Array]:
        return {"unit": steps.unit, "level": steps.level, **unit_changes(steps, totals)}

    changes = stack_columns(list(benchmark.map_steps(predictions, describe)))
    names = list(changes)[2:]
    # The highest threshold of a grid counts even if nothing passes it.
    fixed = [0] if grid.thresholds is None else [0, len(thresholds)]

    def curve(units: Array, unit: Array, level: Array, *columns: Array) -> Weighable:
        levels = np.arange(len(thresholds) + 1) if every_level else np.union1d(level, fixed)
        is_held = np.isin(np.arange(len(units)), unit) | (settings.mode == "full")
        real = {name: values[units] * is_held for name, values in totals.items()}
        typical, steps = _imagined(benchmark, units, settings.mode)
        own_totals = np.stack([np.append(real[name], typical[name]) for name in totals], 1)
        # A point above all the real ones would move AUPR, however little weight it had.
        top = levels[-1] if every_level else level.max(initial=0)
        unit, level = np.append(unit, len(units) + steps.unit), np.append(level, [top, top])
        depth, more = len(levels) - 1 - levels.searchsorted(level), unit_changes(steps, typical)
        amounts = [np.append(own, more[name]) for name, own in zip(names, columns, strict=True)]
        sums_of = _running_sums(unit, depth, amounts, (len(own_totals), len(levels)))

        def evaluate(weights: Array) -> dict[str, Array]:
            sums = dict(zip(names, sums_of(weights), strict=True))
            whole = dict(zip(totals, (weights @ own_totals).T[:, :, None], strict=True))
            measures = curve_measures(sums, whole, settings.normalization)
            if grid.thresholds is None:
                # A score that no protein of the resample reaches is not one of its thresholds.
                is_empty = (sums["covered"] == 0) & (levels > 0)
                return {name: np.where(is_empty, np.nan, v) for name, v in measures.items()}
            return measures

        targets = units // benchmark.graph.namespaces
        return Weighable(targets, IMAGINED, levels, VALUES_PER_POINT * len(levels), evaluate)

    return (curve(units, *own) for units, (own,) in by_segment(benchmark, [[*changes.values()]]))


def _running_sums(
    unit: Array, depth: Array, amounts: list[Array], shape: tuple[int, int]
) -> Callable[[Array], Array]:
    """From weights to each amount's sums, by resample and rising level, in one matrix product."""
    units, levels = shape
    moves = [np.flatnonzero(amount) for amount in amounts]
    total = summing(
        np.concatenate([unit[rows] for rows in moves], dtype=np.int32),
        np.concatenate([depth[rows] + place * levels for place, rows in enumerate(moves)]),
        np.concatenate([amount[rows] for amount, rows in zip(amounts, moves, strict=True)]),
        (units, len(amounts) * levels),
    )

    def sums(weights: Array) -> Array:
        gains = total(weights).reshape(len(weights), len(amounts), levels).swapaxes(0, 1)
        return gains.cumsum(axis=2)[:, :, ::-1]

    return sums


def _imagined(benchmark: Benchmark, units: Array, mode: str) -> tuple[dict[str, Array], UnitSteps]:
    """Proteins of the mean size: one predicted perfectly, one wrongly, and one not at all."""
    size, information = benchmark.known[units].mean(), benchmark.known_information[units].mean()
    right, wrong = np.eye(2)
    gains = {"tp": size * right, "fp": size * wrong}
    if benchmark.information is not None:
        gains |= {"found": information * right, "misinformation": information * wrong}
    totals = unit_totals(np.full(IMAGINED, size), np.full(IMAGINED, information))
    is_held = np.array([True, True, mode == "full"])
    steps = UnitSteps(np.arange(2), np.zeros(2, np.intp), gains)
    return {name: values * is_held for name, values in totals.items()}, steps


def _summarised(measures: dict[str, Array]) -> dict[str, Array]:
    curves = {name: values[:, 1:] for name, values in measures.items()}
    best = summary_measures(np.zeros(curves["f1"].shape[1]), curves)
    return best | {"coverage": measures["coverage"][:, 0]}


def _derived(
    curve: Weighable, rows: Array, derive: Callable[[dict[str, Array]], dict[str, Array]]
) -> Weighable:
    return replace(curve, rows=rows, evaluate=lambda weights: derive(curve.evaluate(weights)))


def _defined(evaluation: Evaluation, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if evaluation.weights is not None or not is_weighted(name)]
