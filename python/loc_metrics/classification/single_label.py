"""Metrics for one true and one predicted label per row."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from loc_metrics.classification.class_counts import ClassCounts
from loc_metrics.classification.confusion import read_confusion
from loc_metrics.core.cells import count_cells
from loc_metrics.core.groups import Groups
from loc_metrics.core.labels import Classes, Label
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job, group_columns
from loc_metrics.sources import Cluster, Data, Frame, StorageOptions, open_source, table_function


@table_function
def confusion_matrix(
    data: Data,
    truth: str = "truth",
    prediction: str = "prediction",
    *,
    group_by: str | Sequence[str] = (),
    labels: Sequence[Label] | None = None,
    weight: str | None = None,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Frame:
    """Count the rows of each pair of true and predicted label.

    Only the cells that occur are listed, those with a null too. `labels` sets their order. The
    result is valid input to the other functions with `weight="n"`, so the counts of shards merge
    by concatenation.

    >>> frame = pl.DataFrame({"truth": ["a", "a", "b"], "prediction": ["a", "a", None]})
    >>> confusion_matrix(frame).rows()
    [('a', 'a', 2), ('b', None, 1)]
    """
    job = Job(group_columns(group_by), (truth, prediction), weight)

    def derive(counts: Counts) -> pl.DataFrame:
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

    return open_source(data, executor, storage_options).derive(job, derive)


@table_function
def per_class(
    data: Data,
    truth: str = "truth",
    prediction: str = "prediction",
    *,
    group_by: str | Sequence[str] = (),
    labels: Sequence[Label] | None = None,
    weight: str | None = None,
    zero_division: int | None = None,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Frame:
    """Score each class against the rest.

    Gives its support, tp, fp, fn, tn, recall, precision, specificity, fpr, f1 and mcc. A row with
    a null truth is left out. A null prediction is a false negative, and nobody's false positive.
    A metric that comes to 0/0 is null, or 0 with `zero_division=0`.

    >>> frame = pl.DataFrame({"truth": list("aaab"), "prediction": list("aaaa")})
    >>> per_class(frame).select("label", "recall", "precision").rows()
    [('a', 1.0, 0.75), ('b', 0.0, None)]
    """
    job = Job(group_columns(group_by), (truth, prediction), weight)

    def derive(counts: Counts) -> pl.DataFrame:
        groups, cells = read_confusion(counts, job, labels)
        return class_table(groups, cells.classes, cells.per_class(), zero_division)

    return open_source(data, executor, storage_options).derive(job, derive)


@table_function
def summary(
    data: Data,
    truth: str = "truth",
    prediction: str = "prediction",
    *,
    group_by: str | Sequence[str] = (),
    labels: Sequence[Label] | None = None,
    weight: str | None = None,
    zero_division: int | None = None,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Frame:
    """Score each group in one row: accuracy, MCC, kappa and the averages over classes.

    Micro averages pool the counts, macro averages weigh the classes alike, and weighted ones by
    support. They skip undefined values, or count them as 0 with `zero_division=0`, and take in
    only `labels` if given. Accuracy, MCC, kappa and coverage always take in every class.

    >>> frame = pl.DataFrame({"truth": list("aabb"), "prediction": ["a", None, "b", None]})
    >>> summary(frame).select("coverage", "accuracy", "micro_precision").row(0)
    (0.5, 0.5, 1.0)
    """
    job = Job(group_columns(group_by), (truth, prediction), weight)

    def derive(counts: Counts) -> pl.DataFrame:
        groups, cells = read_confusion(counts, job, labels)
        return groups.table(None, cells.summary(zero_division))

    return open_source(data, executor, storage_options).derive(job, derive)


def class_table(
    groups: Groups, classes: Classes, counts: ClassCounts, zero_division: int | None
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
