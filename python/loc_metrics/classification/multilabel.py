"""Metrics for rows with several true and several predicted labels."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from loc_metrics.classification.set_matching import SetMatching, read_set_counts
from loc_metrics.classification.single_label import (
    AVERAGED,
    class_table,
)
from loc_metrics.core.labels import Label
from loc_metrics.core.threads import Cluster
from loc_metrics.counting.counts import Batch, Counts
from loc_metrics.counting.job import Job
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.decisions import Threshold
from loc_metrics.measures.declaration import Recipe, measure
from loc_metrics.measures.positions import Positions
from loc_metrics.measures.score_columns import Scores, ScoresByModel
from loc_metrics.metrics import (
    HIGHER,
    LOWER,
    Metric,
    averaged_metrics,
    per_class_metrics,
)
from loc_metrics.sources import Data, StorageOptions


@measure(
    reads=shapes.label_sets,
    keys=["label"],
    metrics=per_class_metrics(),
    main=["f1", "recall", "precision"],
    chart="per_class",
)
def multilabel_per_class(
    data: Data,
    truth: Columns = "truth",
    prediction: Columns = "prediction",
    *,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    separators: str | None = None,
    zero_division: float | None = None,
    scores: Scores | None = None,
    prefix: str | None = None,
    positions: Positions | None = None,
    threshold: Threshold | None = None,
    at_least_one: bool = False,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """Score each label of rows that have several, with the columns of `per_class`.

    The columns hold lists, or text joined by any of the characters in `separators`. An empty list
    or a null prediction is "no label", a null truth is left out, and repeats count once. With
    `labels`, all others are ignored on both sides.

    >>> frame = pl.DataFrame({"truth": ["a|b", "b"], "prediction": ["a", "a|b"]})
    >>> multilabel_per_class(frame, separators="|").select("label", "tp", "fp", "fn").rows()
    [('a', 1, 1, 0), ('b', 1, 0, 1)]
    """

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        groups, outcomes = read_set_counts(counts, job, labels)
        return class_table(groups, outcomes.classes, outcomes.per_class(), zero_division)

    return Recipe(
        derive, partial(_match_sets, labels, separators), reads_labels=True, handles_labels=True
    )


@measure(
    reads=shapes.label_sets,
    metrics=[
        Metric("exact_match", HIGHER, "rate", denominator=("n",)),
        Metric("any_match", HIGHER, "rate", denominator=("n",)),
        Metric("hamming_loss", LOWER, denominator=("tp", "fp", "fn", "tn"), average="micro"),
        *(Metric(f"item_{metric.name}", metric.better, "mean") for metric in averaged_metrics()),
        *AVERAGED,
        Metric("item_jaccard", HIGHER, "mean"),
    ],
    main=["exact_match", "micro_f1", "macro_f1"],
)
def multilabel_summary(
    data: Data,
    truth: Columns = "truth",
    prediction: Columns = "prediction",
    *,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    separators: str | None = None,
    zero_division: float | None = None,
    scores: Scores | None = None,
    prefix: str | None = None,
    positions: Positions | None = None,
    threshold: Threshold | None = None,
    at_least_one: bool = False,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """Score each group of multi-label rows in one row.

    `exact_match` is the share of rows whose two sets are equal, `any_match` of those that share a
    label, and `hamming_loss` of wrong (row, label) decisions. The `item_` metrics are computed per
    row and averaged, skipping rows where they are undefined.

    >>> frame = pl.DataFrame({"truth": [["a", "b"], ["b"]], "prediction": [["a"], ["b"]]})
    >>> multilabel_summary(frame).select("exact_match", "any_match", "hamming_loss").row(0)
    (0.5, 1.0, 0.25)
    """

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        groups, outcomes = read_set_counts(counts, job, labels)
        return groups.table(None, outcomes.summary(zero_division))

    return Recipe(
        derive, partial(_match_sets, labels, separators), reads_labels=True, handles_labels=True
    )


def _match_sets(
    labels: Sequence[Label] | None, separators: str | None, batch: Batch, job: Job
) -> Counts:
    return SetMatching((job.labels[0], job.labels[1]), labels, separators).count(batch)
