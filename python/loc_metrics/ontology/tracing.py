"""Each submission's curves: its measures by segment and threshold."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import find_cells, sum_by
from loc_metrics.core.groups import require_result_rows
from loc_metrics.core.rates import ratio
from loc_metrics.core.threads import Cluster, run_tasks
from loc_metrics.ontology.evaluation import Evaluation
from loc_metrics.ontology.graph import Annotations
from loc_metrics.ontology.grid import Grid
from loc_metrics.ontology.inputs import Submission
from loc_metrics.ontology.measures import (
    curve_measures,
    stack_columns,
    summary_measures,
    unit_changes,
    unit_totals,
)
from loc_metrics.ontology.scored import Scored
from loc_metrics.ontology.truth import Benchmark, UnitSteps
from loc_metrics.scores.steps import accumulate

MODELS_IN_FLIGHT = 32


@dataclass(frozen=True)
class Curves:
    """`columns` run by segment and rising threshold. `n` and `covered` are of every segment."""

    segment: Array
    columns: dict[str, Array]
    n: Array
    covered: Array

    def summary(self, segments: Array) -> dict[str, Array]:
        bounds = (self.segment.searchsorted(segments, side) for side in ("left", "right"))
        curves = (
            {name: values[start:end] for name, values in self.columns.items()}
            for start, end in zip(*bounds, strict=True)
        )
        best = [summary_measures(curve["threshold"], curve) for curve in curves]
        return {
            "n": self.n[segments],
            "coverage": ratio(self.covered, self.n)[segments],
            **{name: np.array([own[name] for own in best]) for name in best[0]},
        }


def trace_each(
    evaluation: Evaluation, submissions: Sequence[Submission], grid: Grid, executor: Cluster | None
) -> Iterator[tuple[Scored, Curves]]:
    settings, is_exact = evaluation.settings, grid.thresholds is None
    trace = partial(_trace, evaluation.benchmark, is_exact, settings.mode, settings.normalization)
    waiting: deque[Scored] = deque()

    def tasks() -> Iterator[tuple[Annotations, Array]]:
        for scored in evaluation.score_each(submissions):
            waiting.append(scored)
            yield scored.at(grid)

    # One model already fills this machine's cores.
    traced = (
        map(trace, tasks())
        if executor is None
        else run_tasks(trace, tasks(), executor, MODELS_IN_FLIGHT)
    )
    for curves in traced:
        scored = waiting.popleft()
        yield scored, curves
        scored.submission.done()


def _trace(
    benchmark: Benchmark,
    is_exact: bool,
    mode: str,
    normalization: str,
    task: tuple[Annotations, Array],
) -> Curves:
    predictions, thresholds = task
    size, is_covered = benchmark.segments, np.zeros(benchmark.units, bool)
    require_result_rows(size, 1 if is_exact else len(thresholds))
    of_units = unit_totals(benchmark.known, benchmark.known_information)

    def add_up(steps: UnitSteps) -> dict[str, Array]:
        is_covered[steps.unit] = True
        codes = [benchmark.segment[steps.unit], steps.level]
        (segment, level), cell = find_cells(codes, [size, len(thresholds) + 1])
        changes = unit_changes(steps, of_units)
        sums = {name: sum_by(cell, values, len(level)) for name, values in changes.items()}
        return {"segment": segment, "level": level, **sums}

    stacked = stack_columns(list(benchmark.map_steps(predictions, add_up)))
    points = accumulate(stacked.pop("segment"), stacked.pop("level"), stacked)
    points = points.rising(None if is_exact else thresholds, size)
    points = points.take(np.flatnonzero(np.isin(points.segment, benchmark.scored_segments)))
    threshold = thresholds[points.threshold.astype(np.intp) - 1] if is_exact else points.threshold
    held = is_covered if mode == "partial" else benchmark.is_member
    totals = {
        name: sum_by(benchmark.segment[held], values[held], size)
        for name, values in of_units.items()
    }
    beside = {name: values[points.segment] for name, values in totals.items()}
    measures = curve_measures(points.sums, beside, normalization)
    covered = np.bincount(benchmark.segment[is_covered], minlength=size)
    columns = {"threshold": threshold, "n": beside["n"], **measures}
    return Curves(points.segment, columns, totals["n"], covered)
