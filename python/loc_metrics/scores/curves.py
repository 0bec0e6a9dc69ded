"""ROC and precision-recall curves, and their areas, from one score column per class."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.arithmetic import apply
from loc_metrics.core.arrays import Array
from loc_metrics.core.groups import Groups, every_pair, to_series
from loc_metrics.core.labels import Label
from loc_metrics.core.rates import mean_by, or_zero
from loc_metrics.core.threads import Cluster, Result, run_tasks
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job, group_columns
from loc_metrics.errors import InputError, listed
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.declaration import HIGHER, LOWER, Recipe, directions, measure
from loc_metrics.measures.score_columns import Scores
from loc_metrics.scores.areas import AREAS, areas
from loc_metrics.scores.bundles import in_bundles
from loc_metrics.scores.columns import (
    ClassScores,
    Steps,
    columns_by_label,
    macro_roc,
    read_class_scores,
    steps_of,
)
from loc_metrics.scores.rows import read_thresholds, score_job, scores_at
from loc_metrics.scores.steps import closed_area
from loc_metrics.sources import Data, StorageOptions

CURVE_METRICS = (formulas.recall, formulas.precision, formulas.fpr)
SUMMARY_AREAS = (
    "macro_auc",
    "weighted_auc",
    "hand_till_auc",
    "macro_curve_auc",
    "macro_average_precision",
)


@measure(
    reads=shapes.class_scores,
    keys=["label", "threshold"],
    metrics=directions(CURVE_METRICS),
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
        groups, scored = read_class_scores(counts, job, None, labels, separators)
        table = partial(_threshold_table, groups, grid, zero_division)
        return _in_bundles(table, groups, scored) if grid is None else table(scored)

    return Recipe(derive, scores_at(grid))


@measure(
    reads=shapes.class_scores,
    keys=["threshold"],
    metrics={"macro_recall": HIGHER, "macro_fpr": LOWER},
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
        groups, scored = read_class_scores(counts, job, None, labels, separators)

        def table(scored: ClassScores) -> pl.DataFrame:
            steps = _each_class(scored.steps, scored)
            return groups.table(*macro_roc(steps, grid, zero_division, rising=True))

        return _in_bundles(table, groups, scored) if grid is None else table(scored)

    return Recipe(derive, scores_at(grid))


@measure(reads=shapes.class_scores, keys=["label"], metrics=dict.fromkeys(AREAS, HIGHER))
def auc(
    data: Data,
    truth: Columns = "truth",
    scores: Scores | None = None,
    *,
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
    """Each class's area under the ROC curve, and its average precision.

    `roc_auc` is the chance that a row of the class outscores one of the rest, a tie counting half.
    It is null if either kind is missing. `average_precision` is step-wise, and null without the
    class.

    >>> frame = pl.DataFrame({"truth": [1, 1, 0, 0], "p": [0.8, 0.3, 0.8, 0.1]})
    >>> auc(frame, "truth", {1: "p"})["roc_auc"].item()
    0.625
    """

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        groups, scored = read_class_scores(counts, job, None, labels, separators)
        group, label = every_pair(groups.count, len(scored.rows))
        found = class_areas(scored, zero_division)
        return groups.table(group, {"label": scored.classes.series(label), **found})

    return Recipe(derive, scores_at(None))


@measure(
    reads=shapes.class_scores,
    metrics=dict.fromkeys(SUMMARY_AREAS, HIGHER),
    main=["macro_auc", "macro_average_precision"],
)
def auc_summary(
    data: Data,
    truth: Columns = "truth",
    scores: Scores | None = None,
    *,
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
    """The averages that go by the name of "macro AUC", each under a name of its own.

    `macro_auc` and `weighted_auc` average the classes' own AUCs, alike or by support.
    `hand_till_auc` averages over pairs of classes, and is null for a multi-label truth.
    `macro_curve_auc` is the area under `macro_roc_curve`. Undefined values are skipped.

    >>> frame = pl.DataFrame({"truth": ["a", "b"], "a": [0.8, 0.7], "b": [0.2, 0.3]})
    >>> auc_summary(frame, "truth", ["a", "b"]).select("macro_auc", "macro_curve_auc").row(0)
    (1.0, 0.75)
    """

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        groups, scored = read_class_scores(counts, job, None, labels, separators)
        unscored = scored.classes.labels[len(scored.rows) :]
        if unscored and labels is None and scored.truth is not None:
            raise InputError(
                f"Column {job.labels[0]!r} holds {listed(unscored)}, for which there is no score "
                "column. Add one, name the classes to average in labels=, or use auc."
            )
        table = partial(_summary_table, groups, scored.support(counts.n), zero_division)
        return _in_bundles(table, groups, scored, 1)

    return Recipe(derive, scores_at(None))


def class_score_job(
    truth: str,
    scores: Scores,
    group_by: str | Sequence[str],
    weight: str | None,
    thresholds: Array | None = None,
) -> Job:
    columns = tuple(columns_by_label(scores).values())
    job = score_job(group_columns(group_by), (truth,), columns, weight, thresholds)
    return replace(job, score_labels=tuple(columns_by_label(scores)))


def class_areas(scored: ClassScores, zero_division: float | None) -> dict[str, Array]:
    """Support and areas, with a row for each group and class."""

    def measure(label: int) -> dict[str, Array]:
        found = areas(*scored.ranked(label), scored.groups)
        return found | {name: or_zero(found[name], zero_division) for name in AREAS}

    return _by_group(_each_class(measure, scored))


def _threshold_table(
    groups: Groups, grid: Array | None, zero_division: float | None, scored: ClassScores
) -> pl.DataFrame:
    def curve(label: int) -> pl.DataFrame:
        steps = scored.steps(label)
        totals = steps.totals().rising(grid, groups.count)
        outcomes = steps.outcomes(totals.segment, **totals.sums)
        columns = {
            "group": totals.segment.astype(np.uint32),
            "label": np.full(len(totals.segment), label, np.uint32),
            "threshold": totals.threshold,
            **outcomes,
            **{m.__name__: or_zero(apply(m, outcomes), zero_division) for m in CURVE_METRICS},
        }
        return pl.DataFrame([to_series(*column) for column in columns.items()])

    stacked = pl.concat(_each_class(curve, scored))
    if not stacked["group"].is_sorted():
        stacked = stacked.sort("group", maintain_order=True)
    columns = stacked.to_dict()
    group, label = columns.pop("group").to_numpy(), columns["label"].to_numpy()
    return groups.table(group, columns | {"label": scored.classes.series(label)})


def _summary_table(
    groups: Groups, support: Array, zero_division: float | None, scored: ClassScores
) -> pl.DataFrame:
    def measure(label: int) -> tuple[Steps, dict[str, Array]]:
        if scored.truth is None:
            ranked, pairwise = scored.ranked(label), np.full(groups.count, np.nan)
        else:
            ranked, balanced = scored.ranked_and_balanced(label, support)
            pairwise = areas(*ranked[:2], balanced, groups.count)["roc_auc"]
        return steps_of(*ranked, groups.count), areas(*ranked, groups.count) | {
            "pairwise": pairwise
        }

    steps, measured = zip(*_each_class(measure, scored), strict=True)
    each, (group, _) = _by_group(measured), every_pair(groups.count, len(steps))

    def mean(name: str, weights: Array | None = None) -> Array:
        return mean_by(group, or_zero(each[name], zero_division), groups.count, weights)

    point_group, curve = macro_roc(steps, None, zero_division, rising=False)
    area = closed_area(point_group, curve["macro_fpr"], curve["macro_recall"], groups.count)
    pairwise = mean_by(group, each["pairwise"], groups.count)
    return groups.table(
        None,
        {
            "macro_auc": mean("roc_auc"),
            "weighted_auc": or_zero(mean("roc_auc", each["support"]), zero_division),
            "hand_till_auc": pairwise if scored.truth is None else or_zero(pairwise, zero_division),
            "macro_curve_auc": or_zero(area, zero_division),
            "macro_average_precision": mean("average_precision"),
        },
    )


def _in_bundles(
    table: Callable[[ClassScores], pl.DataFrame],
    groups: Groups,
    scored: ClassScores,
    each: int | None = None,
) -> pl.DataFrame:
    return in_bundles(lambda own: table(replace(scored, rows=own)), groups, scored.rows, each)


def _each_class(work: Callable[[int], Result], scored: ClassScores) -> list[Result]:
    labels = range(len(scored.rows))
    is_small = len(scored.rows[0].cell) < 20_000
    return list(map(work, labels) if is_small else run_tasks(work, labels))


def _by_group(classes: Sequence[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.stack([own[name] for own in classes], axis=1).ravel() for name in classes[0]}
