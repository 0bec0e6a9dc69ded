"""ROC and precision-recall curves, from one score column per class."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import polars as pl

from loc_metrics.core.labels import Label
from loc_metrics.core.rates import or_zero
from loc_metrics.core.threads import Cluster
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.declaration import Recipe, measure
from loc_metrics.measures.positions import Positions
from loc_metrics.measures.score_columns import Scores, ScoresByModel
from loc_metrics.metrics import CLASS_METRICS
from loc_metrics.scores.class_scores import read_class_scores
from loc_metrics.scores.histograms import count_class_scores
from loc_metrics.scores.ranking import CurvePoints
from loc_metrics.scores.scanning import curve_recipe, read_thresholds
from loc_metrics.scores.walk import ScoreRange, every_step, walk
from loc_metrics.sources import Data, StorageOptions

CURVE_METRICS = [CLASS_METRICS[name] for name in ("recall", "precision", "fpr")]


@measure(
    reads=shapes.class_scores,
    keys=["label", "threshold"],
    metrics=CURVE_METRICS,
    chart="threshold_curve",
)
def threshold_curve(
    data: Data,
    truth: Columns = "truth",
    scores: Scores | None = None,
    *,
    thresholds: Iterable[float] | None = None,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    separators: str | None = None,
    zero_division: float | None = None,
    prefix: str | None = None,
    positions: Positions | None = None,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """Each class's ROC and precision-recall curve, at its distinct scores or the thresholds.

    `scores` lists columns that are named after their labels, or maps labels to columns. The truth
    may hold lists. With `thresholds`, memory does not grow with the rows, and the counts of shards
    add up.

    >>> frame = pl.DataFrame({"truth": [1, 0], "p": [0.8, 0.3]})
    >>> threshold_curve(frame, "truth", {1: "p"}).select("threshold", "recall", "fpr").rows()
    [(0.3, 1.0, 1.0), (0.8, 1.0, 0.0)]
    """
    grid = read_thresholds(thresholds)

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        scored = read_class_scores(counts, job, labels, separators)
        rows = scored.pooled(by_class=True)

        def visit(scores: ScoreRange) -> CurvePoints:
            steps = every_step(scores)
            return scores.points({"tps": steps.tps, "fps": steps.fps})

        points = walk(rows, visit, CurvePoints.joined).rising(grid, rows.outcomes.curve_count)
        confusion = rows.outcomes.confusion(points.curve, **points.sums)
        rates = {m.name: or_zero(m.of(confusion), zero_division) for m in CURVE_METRICS}
        group, label = np.divmod(points.curve, len(scored.columns))
        columns = {"threshold": points.threshold, **confusion, **rates}
        return scored.groups.table(group, {"label": scored.truth.classes.series(label), **columns})

    return curve_recipe(derive, grid, partial(count_class_scores, separators=separators))


@measure(
    reads=shapes.class_scores,
    keys=["threshold"],
    metrics=[CLASS_METRICS[name].averaged("macro") for name in ("recall", "fpr")],
    chart="macro_roc_curve",
)
def macro_roc_curve(
    data: Data,
    truth: Columns = "truth",
    scores: Scores | None = None,
    *,
    thresholds: Iterable[float] | None = None,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    separators: str | None = None,
    zero_division: float | None = None,
    prefix: str | None = None,
    positions: Positions | None = None,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """The classes' recall and FPR averaged at each threshold, skipping those that are undefined.

    >>> frame = pl.DataFrame({"truth": ["a", "b"], "a": [0.8, 0.4], "b": [0.2, 0.6]})
    >>> macro_roc_curve(frame, "truth", ["a", "b"], thresholds=[0.3, 0.7]).rows()
    [(0.3, 1.0, 0.5), (0.7, 0.5, 0.0)]
    """
    grid = read_thresholds(thresholds)

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        scored = read_class_scores(counts, job, labels, separators)
        rows = scored.pooled(by_class=False)
        macro = scored.macro_roc(rows.outcomes, zero_division)
        rates = {"macro_recall": macro.recall, "macro_fpr": macro.fpr}

        def visit(scores: ScoreRange) -> CurvePoints:
            return scores.points({name: scores.running(r.worth)[1] for name, r in rates.items()})

        points = walk(rows, visit, CurvePoints.joined).rising(grid, scored.groups.count)
        means = {name: rate.at(points.curve, points.sums[name]) for name, rate in rates.items()}
        return scored.groups.table(points.curve, {"threshold": points.threshold, **means})

    return curve_recipe(derive, grid, partial(count_class_scores, separators=separators))
