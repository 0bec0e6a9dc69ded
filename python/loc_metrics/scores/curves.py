"""ROC and precision-recall curves, from one score column per class."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.labels import Label
from loc_metrics.core.rates import or_zero
from loc_metrics.core.threads import Cluster
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.declaration import Derive, Recipe, measure
from loc_metrics.measures.score_columns import Scores
from loc_metrics.metrics import (
    CLASS_METRICS,
)
from loc_metrics.scores.areas import (
    MeanRate,
    outcomes_of,
)
from loc_metrics.scores.class_levels import count_class_levels
from loc_metrics.scores.columns import ClassScores, read_class_scores
from loc_metrics.scores.population import tolerance
from loc_metrics.scores.rows import read_thresholds
from loc_metrics.scores.scanning import exact_curve
from loc_metrics.scores.steps import Totals
from loc_metrics.scores.walk import Range, walk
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
    positions: Sequence[Label] | None = None,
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
        groups, scored = read_class_scores(counts, job, labels, separators)
        rows, totals = scored.pooled(by_class=True)
        is_hit = np.arange(len(totals)) % 2 == 1

        def visit(own: Range) -> Totals:
            steps = outcomes_of(own, is_hit)
            return own.totals({"tp": steps.tp, "fp": steps.fp})

        points = Totals.joined(walk(rows, visit)).rising(grid, len(totals) // 2)
        slot, margin = points.segment, tolerance(rows.size, totals)
        outcomes = with_negatives(points.sums, totals[1::2][slot], totals[::2][slot], margin)
        rates = {m.name: or_zero(m.of(outcomes), zero_division) for m in CURVE_METRICS}
        group, label = np.divmod(slot, len(scored.columns))
        columns = {"threshold": points.threshold, **outcomes, **rates}
        return groups.table(group, {"label": scored.classes.series(label), **columns})

    return _recipe(derive, grid, separators)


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
    positions: Sequence[Label] | None = None,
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
        groups, scored = read_class_scores(counts, job, labels, separators)
        rows, totals = scored.pooled(by_class=False)
        rates = mean_rates(scored, totals, zero_division)

        def visit(own: Range) -> Totals:
            return own.totals({name: own.running(rate.worth)[1] for name, rate in rates.items()})

        points = Totals.joined(walk(rows, visit)).rising(grid, groups.count)
        means = {name: rate.at(points.segment, points.sums[name]) for name, rate in rates.items()}
        return groups.table(points.segment, {"threshold": points.threshold, **means})

    return _recipe(derive, grid, separators)


def with_negatives(
    called: dict[str, Array], positives: Array, negatives: Array, margin: float
) -> dict[str, Array]:
    """tp and fp with fn and tn, which lose the speck that float sums leave in place of 0."""
    outcomes = dict(called)
    for name, total, part in (("fn", positives, called["tp"]), ("tn", negatives, called["fp"])):
        rest = total - part
        outcomes[name] = np.where(rest > margin * total, rest, 0) if rest.dtype == float else rest
    return outcomes


def mean_rates(
    scored: ClassScores, totals: Array, zero_division: float | None
) -> dict[str, MeanRate]:
    """For the pooled scores, whose kinds have these totals."""
    groups = scored.groups.count
    group = np.arange(groups).repeat(len(scored.columns))
    return {
        name: MeanRate.of(group, totals[parity::2].astype(float), parity, groups, zero_division)
        for name, parity in (("macro_recall", 1), ("macro_fpr", 0))
    }


def _recipe(derive: Derive, grid: Array | None, separators: str | None) -> Recipe:
    if grid is None:
        return exact_curve(derive)
    return Recipe(derive, partial(count_class_levels, grid, separators))
