"""Metrics for one true and one predicted label per row."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from loc_metrics.classification.class_counts import ClassCounts
from loc_metrics.classification.confusion import read_confusion
from loc_metrics.core.cells import count_cells
from loc_metrics.core.groups import Groups
from loc_metrics.core.labels import Classes, Label
from loc_metrics.core.threads import Cluster
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.decisions import Threshold
from loc_metrics.measures.declaration import Recipe, measure
from loc_metrics.measures.positions import Positions
from loc_metrics.measures.score_columns import Scores, ScoresByModel
from loc_metrics.metrics import (
    AVERAGES,
    HIGHER,
    Metric,
    averaged_metrics,
    macro_only_metrics,
    per_class_metrics,
)
from loc_metrics.sources import Data, StorageOptions

AVERAGED = [metric.averaged(average) for average in AVERAGES for metric in averaged_metrics()]


@measure(reads=shapes.label_pairs, keys=["truth", "prediction"], chart="confusion_matrix")
def confusion_matrix(
    data: Data,
    truth: Column = "truth",
    prediction: Columns = "prediction",
    *,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    scores: Scores | None = None,
    prefix: str | None = None,
    positions: Positions | None = None,
    threshold: Threshold | None = None,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """Count the rows of each pair of true and predicted label.

    Only the cells that occur are listed, those with a null too. `labels` sets their order. The
    result is valid input to the other functions with `weight="n"`, so the counts of shards merge
    by concatenation.

    >>> frame = pl.DataFrame({"truth": ["a", "a", "b"], "prediction": ["a", "a", None]})
    >>> confusion_matrix(frame).rows()
    [('a', 'a', 2), ('b', None, 1)]
    """

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        groups, cells = read_confusion(counts, job, labels)
        # Null takes the last code, so that it sorts last.
        size = len(cells.classes.labels) + 1
        codes = [
            cells.group,
            *(np.where(c < 0, size - 1, c) for c in (cells.truth, cells.prediction)),
        ]
        (group, true, predicted), n = count_cells(codes, [groups.count, size, size], cells.n)
        label = cells.classes.series
        return groups.table(group, {"truth": label(true), "prediction": label(predicted), "n": n})

    return Recipe(derive, handles_labels=True)


@measure(
    reads=shapes.label_pairs,
    keys=["label"],
    metrics=per_class_metrics(),
    main=["f1", "recall", "precision"],
    chart="per_class",
)
def per_class(
    data: Data,
    truth: Column = "truth",
    prediction: Columns = "prediction",
    *,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    zero_division: float | None = None,
    scores: Scores | None = None,
    prefix: str | None = None,
    positions: Positions | None = None,
    threshold: Threshold | None = None,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """Score each class against the rest.

    Gives its support, tp, fp, fn, tn, recall, precision, specificity, fpr, f1 and mcc. A row with
    a null truth is left out. A null prediction is a false negative, and nobody's false positive.
    A metric that comes to 0/0 is null, or 0 with `zero_division=0`.

    >>> frame = pl.DataFrame({"truth": list("aaab"), "prediction": list("aaaa")})
    >>> per_class(frame).select("label", "recall", "precision").rows()
    [('a', 1.0, 0.75), ('b', 0.0, None)]
    """

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        groups, cells = read_confusion(counts, job, labels)
        return class_table(groups, cells.classes, cells.per_class(), zero_division)

    return Recipe(derive, handles_labels=True)


@measure(
    reads=shapes.label_pairs,
    metrics=[
        Metric("coverage", HIGHER, "rate", denominator=("n",)),
        Metric("accuracy", HIGHER, "rate", denominator=("n",)),
        Metric("mcc", HIGHER, range=(-1, 1)),
        Metric("kappa", HIGHER, range=(-1, 1)),
        *AVERAGED,
        *(metric.averaged("macro") for metric in macro_only_metrics()),
    ],
    main=["accuracy", "mcc", "macro_f1"],
)
def summary(
    data: Data,
    truth: Column = "truth",
    prediction: Columns = "prediction",
    *,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    zero_division: float | None = None,
    kappa_weights: Literal["linear", "quadratic"] | None = None,
    scores: Scores | None = None,
    prefix: str | None = None,
    positions: Positions | None = None,
    threshold: Threshold | None = None,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """Score each group in one row: accuracy, MCC, kappa and the averages over classes.

    Micro averages pool the counts, macro averages weigh the classes alike, and weighted ones by
    support. They skip undefined values, or count them as 0 with `zero_division=0`, and take in
    only `labels` if given. Accuracy, MCC, kappa and coverage always take in every class.

    Args:
        kappa_weights: Weigh kappa's errors by how far apart the classes are in `labels=`.

    >>> frame = pl.DataFrame({"truth": list("aabb"), "prediction": ["a", None, "b", None]})
    >>> summary(frame).select("coverage", "accuracy", "micro_precision").row(0)
    (0.5, 0.5, 1.0)
    """

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        groups, cells = read_confusion(counts, job, labels)
        return groups.table(None, cells.summary(zero_division, kappa_weights))

    return Recipe(derive, handles_labels=True)


def class_table(
    groups: Groups, classes: Classes, counts: ClassCounts, zero_division: float | None
) -> pl.DataFrame:
    return groups.table(
        counts.group,
        {
            "label": classes.series(counts.label),
            "support": counts.support,
            **counts.outcomes,
            **counts.metrics(zero_division),
        },
    )
