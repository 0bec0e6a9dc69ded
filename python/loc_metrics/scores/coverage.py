"""Precision against coverage, for a predictor that withholds its least confident calls."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import sum_by
from loc_metrics.core.checks import read_numbers_argument
from loc_metrics.core.groups import Groups, every_pair, to_series
from loc_metrics.core.labels import Label
from loc_metrics.core.ordering import previous, run_starts
from loc_metrics.core.threads import Cluster
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.declaration import HIGHER, LOWER, Recipe, measure
from loc_metrics.measures.score_columns import Scores
from loc_metrics.scores.bundles import in_bundles
from loc_metrics.scores.calls import Confidences, read_confidences
from loc_metrics.scores.narrowing import narrowed
from loc_metrics.scores.rows import read_thresholds, scores_at
from loc_metrics.scores.steps import closed_area
from loc_metrics.sources import Data, StorageOptions

POINT = {
    **dict.fromkeys(["coverage", "micro_precision", "macro_precision", "macro_recall"], HIGHER),
    "macro_fpr": LOWER,
}


@measure(reads=shapes.confidences, keys=["threshold"], metrics=POINT, chart="coverage_curve")
def coverage_curve(
    data: Data,
    truth: Columns = "truth",
    prediction: Columns = "prediction",
    score: Columns = "score",
    *,
    thresholds: Iterable[float] | None = None,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    zero_division: float | None = None,
    scores: Scores | None = None,
    prefix: str | None = None,
    positions: Sequence[Label] | None = None,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """Coverage and precision at each distinct score, or at each of the thresholds.

    A row is covered when it has a prediction and its score is at least the threshold; the others
    count as abstentions. Coverage is covered over labelled rows. Precision is null where nothing
    is covered. With `thresholds`, memory does not grow with the rows.

    >>> frame = pl.DataFrame({"truth": ["a", "b"], "prediction": ["a", "a"], "score": [0.9, 0.6]})
    >>> coverage_curve(frame).select("threshold", "coverage", "micro_precision").rows()
    [(0.6, 1.0, 0.5), (0.9, 0.5, 1.0)]
    """
    grid = read_thresholds(thresholds)

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        groups, calls = read_confidences(counts, job, labels)

        def table(calls: Confidences) -> pl.DataFrame:
            totals = calls.trace().rising(grid, groups.count)
            return groups.table(totals.segment, calls.measures(totals, zero_division))

        return _in_bundles(table, groups, calls) if grid is None else table(calls)

    return Recipe(derive, scores_at(grid))


@measure(
    reads=shapes.confidences,
    keys=["target"],
    metrics=POINT,
    main=["micro_precision", "macro_precision"],
    chart="precision_at_coverage",
)
def precision_at_coverage(
    data: Data,
    truth: Columns = "truth",
    prediction: Columns = "prediction",
    score: Columns = "score",
    *,
    coverage: float | Iterable[float] = (0.5, 0.7, 0.95, 1.0),
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    zero_division: float | None = None,
    scores: Scores | None = None,
    prefix: str | None = None,
    positions: Sequence[Label] | None = None,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """The coverage curve's row at the highest threshold that reaches each target coverage.

    Tied scores move together, so the coverage achieved may be above the target. The row is null
    if abstentions keep the target out of reach.

    Args:
        coverage: The target coverages, as shares of the labelled rows.

    >>> frame = pl.DataFrame({"truth": ["a", "b"], "prediction": ["a", "a"], "score": [0.9, 0.6]})
    >>> precision_at_coverage(frame, coverage=[0.5, 1])["micro_precision"].to_list()
    [1.0, 0.5]
    """
    targets = read_targets("coverage", coverage)

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        groups, calls = read_confidences(counts, job, labels)
        return _target_table(groups, targets, *at_coverage(calls, targets, zero_division))

    return Recipe(derive, scores_at(None))


@measure(reads=shapes.confidences, keys=["target"], metrics=POINT, main=["coverage"])
def coverage_at_precision(
    data: Data,
    truth: Columns = "truth",
    prediction: Columns = "prediction",
    score: Columns = "score",
    *,
    precision: float | Iterable[float] = (0.95, 0.99),
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    zero_division: float | None = None,
    scores: Scores | None = None,
    prefix: str | None = None,
    positions: Sequence[Label] | None = None,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """The coverage curve's row of largest coverage whose micro precision reaches each target.

    The row is null if no threshold does.

    Args:
        precision: The target precisions.

    >>> frame = pl.DataFrame({"truth": ["a", "b"], "prediction": ["a", "a"], "score": [0.9, 0.6]})
    >>> coverage_at_precision(frame, precision=0.95).select("threshold", "coverage").row(0)
    (0.9, 0.5)
    """
    targets = read_targets("precision", precision)

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        groups, calls = read_confidences(counts, job, labels)

        def table(calls: Confidences) -> pl.DataFrame:
            totals = calls.trace()
            curve = calls.measures(totals, zero_division)
            rows = _reaching(
                totals.segment, groups.count, curve["micro_precision"], targets, last=True
            )
            return _target_table(groups, targets, curve, rows)

        return _in_bundles(table, groups, calls, len(targets))

    return Recipe(derive, scores_at(None))


@measure(reads=shapes.confidences, metrics={"confidence_auc": HIGHER, "aurc": LOWER})
def coverage_summary(
    data: Data,
    truth: Columns = "truth",
    prediction: Columns = "prediction",
    score: Columns = "score",
    *,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    zero_division: float | None = None,
    scores: Scores | None = None,
    prefix: str | None = None,
    positions: Sequence[Label] | None = None,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """Two areas of the coverage curve. Both are null for a group without predictions.

    `confidence_auc` lies under macro recall over macro FPR, closed at (0, 0) and (1, 1). `aurc` is
    the sum of each point's gain in coverage times its error rate, so lower is better.

    >>> frame = pl.DataFrame({"truth": ["a", "b"], "prediction": ["a", "a"], "score": [0.9, 0.6]})
    >>> coverage_summary(frame)["aurc"].item()
    0.25
    """

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        groups, calls = read_confidences(counts, job, labels)

        def table(calls: Confidences) -> pl.DataFrame:
            totals = calls.trace()
            group, curve = totals.segment, calls.measures(totals, zero_division)
            gain = curve["coverage"] - previous(curve["coverage"], run_starts(group))
            risk = formulas.risk_area(gain, curve["micro_precision"])
            is_defined = ~np.isnan(risk)
            aurc = sum_by(group[is_defined], risk[is_defined], groups.count)
            aurc[np.bincount(group[is_defined], minlength=groups.count) == 0] = np.nan
            area = closed_area(group, curve["macro_fpr"], curve["macro_recall"], groups.count)
            return groups.table(None, {"confidence_auc": area, "aurc": aurc})

        return _in_bundles(table, groups, calls, 1)

    return Recipe(derive, scores_at(None))


def read_targets(name: str, values: float | Iterable[float]) -> Array:
    targets = read_numbers_argument(name, values)
    if bad := [float(target) for target in targets if not 0 < target <= 1]:
        raise InputError(f"{name}= takes shares above 0 and up to 1, such as 0.95, not {bad[0]}.")
    return targets


def at_coverage(
    calls: Confidences, targets: Array, zero_division: float | None
) -> tuple[dict[str, Array], Array]:
    """Points of the curve, and which of them serves each group and target (-1 if none)."""
    totals = narrowed(calls, targets).trace()
    curve = calls.measures(totals, zero_division)
    groups = calls.confusion.groups
    return curve, _reaching(totals.segment, groups, curve["coverage"], targets, last=False)


def _in_bundles(
    table: Callable[[Confidences], pl.DataFrame],
    groups: Groups,
    calls: Confidences,
    each: int | None = None,
) -> pl.DataFrame:
    return in_bundles(
        lambda own: table(Confidences(calls.confusion, *own)), groups, [calls.rows], each
    )


def _reaching(group: Array, groups: int, values: Array, targets: Array, last: bool) -> Array:
    """For each group and target, the first or last step whose value reaches it, or -1."""
    every_pair(groups, len(targets))
    level = np.searchsorted(targets, np.nan_to_num(values) + ROUNDING, "right")
    choose, nothing = (np.maximum, -1) if last else (np.minimum, len(values))
    step = np.full((groups, len(targets) + 1), nothing)
    choose.at(step.ravel(), group.astype(np.intp) * step.shape[1] + level, np.arange(len(values)))
    chosen = choose.accumulate(step[:, :0:-1], axis=1)[:, ::-1].ravel()
    return np.where(chosen == nothing, -1, chosen)


def _target_table(
    groups: Groups, targets: Array, curve: dict[str, Array], rows: Array
) -> pl.DataFrame:
    group, target = every_pair(groups.count, len(targets))
    chosen = pl.Series(rows).replace(-1, None)
    columns = {name: to_series(name, values).gather(chosen) for name, values in curve.items()}
    return groups.table(group, {"target": targets[target], **columns})
