"""Precision against coverage, for a predictor that withholds its least sure predictions."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.core.arrays import Array
from loc_metrics.core.checks import read_numbers_argument
from loc_metrics.core.groups import every_pair
from loc_metrics.core.labels import Label
from loc_metrics.core.rates import or_zero, ratio
from loc_metrics.core.threads import Cluster
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.declaration import Recipe, measure
from loc_metrics.measures.positions import Positions
from loc_metrics.measures.score_columns import Scores, ScoresByModel
from loc_metrics.metrics import CLASS_METRICS, HIGHER, LOWER, Metric
from loc_metrics.scores.histograms import count_confidences
from loc_metrics.scores.ranking import CurvePoints, spread_out
from loc_metrics.scores.scanning import curve_recipe, exactly, read_thresholds
from loc_metrics.scores.selective import (
    Reached,
    SelectivePredictions,
    coverage_targets,
    precision_targets,
    read_selective,
)
from loc_metrics.scores.walk import SUM, Steps, reduce_steps, walk
from loc_metrics.sources import Data, StorageOptions

POINT = [
    Metric("coverage", HIGHER),
    Metric("micro_precision", HIGHER, denominator=("n",)),
    *(CLASS_METRICS[name].averaged("macro") for name in ("precision", "recall", "fpr")),
]
CHOSEN_POINT = [metric.at_chosen_threshold() for metric in POINT]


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
    separators: str | None = None,
    zero_division: float | None = None,
    scores: Scores | None = None,
    prefix: str | None = None,
    positions: Positions | None = None,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """Coverage and precision at each distinct score, or at each of the thresholds.

    A row is covered when it has a prediction and its score is at least the threshold; the others
    count as abstentions. Coverage is covered over labelled rows. Precision is null where nothing
    is covered. Where the truth has several labels per row, any of them is a right prediction.
    With `thresholds`, memory does not grow with the rows.

    >>> frame = pl.DataFrame({"truth": ["a", "b"], "prediction": ["a", "a"], "score": [0.9, 0.6]})
    >>> coverage_curve(frame).select("threshold", "coverage", "micro_precision").rows()
    [(0.6, 1.0, 0.5), (0.9, 0.5, 1.0)]
    """
    grid = read_thresholds(thresholds)

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        predictions = read_selective(counts, job, labels, separators)
        groups, classes = predictions.groups, predictions.classes
        points = walk(predictions.rows, classes.trace, CurvePoints.joined)
        points = points.rising(grid, groups.count)
        return groups.table(points.curve, classes.measures(points, zero_division))

    return curve_recipe(derive, grid, count_confidences)


@measure(
    reads=shapes.confidences,
    keys=["target"],
    metrics=CHOSEN_POINT,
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
    separators: str | None = None,
    zero_division: float | None = None,
    scores: Scores | None = None,
    prefix: str | None = None,
    positions: Positions | None = None,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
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
        predictions = read_selective(counts, job, labels, separators)
        return _target_table(predictions, targets, coverage_targets, zero_division)

    return exactly(derive)


@measure(reads=shapes.confidences, keys=["target"], metrics=CHOSEN_POINT, main=["coverage"])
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
    separators: str | None = None,
    zero_division: float | None = None,
    scores: Scores | None = None,
    prefix: str | None = None,
    positions: Positions | None = None,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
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
        predictions = read_selective(counts, job, labels, separators)
        return _target_table(predictions, targets, precision_targets, zero_division)

    return exactly(derive)


@measure(
    reads=shapes.confidences,
    metrics=[
        Metric("confidence_auc", HIGHER, "area", average="macro"),
        Metric("aurc", LOWER, "area", denominator=("n",)),
    ],
)
def coverage_summary(
    data: Data,
    truth: Columns = "truth",
    prediction: Columns = "prediction",
    score: Columns = "score",
    *,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    separators: str | None = None,
    zero_division: float | None = None,
    scores: Scores | None = None,
    prefix: str | None = None,
    positions: Positions | None = None,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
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
        predictions = read_selective(counts, job, labels, separators)
        classes = predictions.classes
        macro = classes.macro_roc(zero_division)

        def terms(steps: Steps) -> dict[str, Array]:
            precision = or_zero(classes.micro_precision(steps), zero_division)
            risk = formulas.risk_area(steps.new_tps + steps.new_fps, precision)
            is_defined = ~np.isnan(risk)
            risks = {"risk": np.where(is_defined, risk, 0), "defined": is_defined}
            return risks | macro.terms(steps)

        sums = reduce_steps(predictions.rows, terms, SUM)
        aurc = np.where(sums["defined"] > 0, ratio(sums["risk"], classes.n), np.nan)
        area = macro.area(sums, predictions.rows.outcomes)
        return predictions.groups.table(None, {"confidence_auc": area, "aurc": aurc})

    return exactly(derive)


def read_targets(name: str, values: float | Iterable[float]) -> Array:
    targets = read_numbers_argument(name, values)
    if bad := [float(target) for target in targets if not 0 < target <= 1]:
        raise InputError(f"{name}= takes shares above 0 and up to 1, such as 0.95, not {bad[0]}.")
    return targets


def _target_table(
    predictions: SelectivePredictions,
    targets: Array,
    find: Callable[[SelectivePredictions, Array], Reached],
    zero_division: float | None,
) -> pl.DataFrame:
    group, target = every_pair(predictions.groups.count, len(targets))
    points, rows = find(predictions, targets)
    columns = spread_out(predictions.classes.measures(points, zero_division), rows, len(group))
    return predictions.groups.table(group, {"target": targets[target], **columns})
