"""Metrics for rows with several true and several predicted labels."""

from collections.abc import Sequence

import polars as pl

from loc_metrics.classification.set_matching import SetMatching, read_set_counts
from loc_metrics.classification.single_label import class_table
from loc_metrics.core.labels import Label
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job, group_columns
from loc_metrics.sources import Cluster, Data, Frame, StorageOptions, open_source, table_function


@table_function
def multilabel_per_class(
    data: Data,
    truth: str = "truth",
    prediction: str = "prediction",
    *,
    group_by: str | Sequence[str] = (),
    labels: Sequence[Label] | None = None,
    weight: str | None = None,
    separators: str | None = None,
    zero_division: int | None = None,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Frame:
    """Score each label of rows that have several, with the columns of `per_class`.

    The columns hold lists, or text joined by any of the characters in `separators`. An empty list
    or a null prediction is "no label", a null truth is left out, and repeats count once. With
    `labels`, all others are ignored on both sides.

    >>> frame = pl.DataFrame({"truth": ["a|b", "b"], "prediction": ["a", "a|b"]})
    >>> multilabel_per_class(frame, separators="|").select("label", "tp", "fp", "fn").rows()
    [('a', 1, 1, 0), ('b', 1, 0, 1)]
    """
    job = _job(SetMatching((truth, prediction), labels, separators), group_by, weight)

    def derive(counts: Counts) -> pl.DataFrame:
        groups, outcomes = read_set_counts(counts, job, labels)
        return class_table(groups, outcomes.classes, outcomes.per_class(), zero_division)

    return open_source(data, executor, storage_options).derive(job, derive)


@table_function
def multilabel_summary(
    data: Data,
    truth: str = "truth",
    prediction: str = "prediction",
    *,
    group_by: str | Sequence[str] = (),
    labels: Sequence[Label] | None = None,
    weight: str | None = None,
    separators: str | None = None,
    zero_division: int | None = None,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Frame:
    """Score each group of multi-label rows in one row.

    `exact_match` is the share of rows whose two sets are equal, `any_match` of those that share a
    label, and `hamming_loss` of wrong (row, label) decisions. The `item_` metrics are computed per
    row and averaged, skipping rows where they are undefined.

    >>> frame = pl.DataFrame({"truth": [["a", "b"], ["b"]], "prediction": [["a"], ["b"]]})
    >>> multilabel_summary(frame).select("exact_match", "any_match", "hamming_loss").row(0)
    (0.5, 1.0, 0.25)
    """
    job = _job(SetMatching((truth, prediction), labels, separators), group_by, weight)

    def derive(counts: Counts) -> pl.DataFrame:
        groups, outcomes = read_set_counts(counts, job, labels)
        return groups.table(None, outcomes.summary(zero_division))

    return open_source(data, executor, storage_options).derive(job, derive)


def _job(comparison: SetMatching, group_by: str | Sequence[str], weight: str | None) -> Job:
    groups = group_columns(group_by)
    return Job(groups, comparison.columns, weight, count=comparison.count, reads_labels=True)
