"""Areas under the ROC and precision-recall curves of each class, and their averages."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.core.arrays import Array
from loc_metrics.core.checks import read_numbers_argument
from loc_metrics.core.groups import every_pair
from loc_metrics.core.labels import Label
from loc_metrics.core.rates import mean_by, or_zero, ratio
from loc_metrics.core.threads import Cluster
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, listed
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.declaration import Recipe, measure
from loc_metrics.measures.score_columns import Scores
from loc_metrics.metrics import (
    HIGHER,
    Metric,
)
from loc_metrics.scores.areas import (
    AREAS,
    Sums,
    add_up,
    area_sums,
    areas_from,
    gaining_outcomes,
    mean_curve_area,
    mean_curve_sums,
    outcomes_of,
    outranked,
    partial_sum,
)
from loc_metrics.scores.columns import ClassScores, read_class_scores
from loc_metrics.scores.curves import mean_rates
from loc_metrics.scores.influence import area_influence
from loc_metrics.scores.scanning import exactly
from loc_metrics.scores.walk import Range, walk
from loc_metrics.sources import Data, StorageOptions

SUMMARY_AREAS = (
    "macro_auc",
    "weighted_auc",
    "hand_till_auc",
    "macro_curve_auc",
    "macro_average_precision",
    "micro_auc",
    "micro_average_precision",
    "weighted_average_precision",
)


@measure(
    reads=shapes.class_scores,
    keys=["label"],
    metrics=[Metric(name, HIGHER, "area") for name in AREAS],
    influence=area_influence,
)
def auc(
    data: Data,
    truth: Columns = "truth",
    scores: Scores | None = None,
    *,
    max_fpr: float | None = None,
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
    class. `n` is the group's labelled rows.

    Args:
        max_fpr: Take `roc_auc` only up to this false positive rate, and scale it as scikit-learn
            does, so that chance is 0.5 and the best is 1.

    >>> frame = pl.DataFrame({"truth": [1, 1, 0, 0], "p": [0.8, 0.3, 0.8, 0.1]})
    >>> auc(frame, "truth", {1: "p"})["roc_auc"].item()
    0.625
    """
    if max_fpr is not None and not 0 < read_numbers_argument("max_fpr", [max_fpr])[0] <= 1:
        raise InputError(f"max_fpr= must be above 0 and up to 1, such as 0.1, not {max_fpr}.")

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        groups, scored = read_class_scores(counts, job, labels, separators)
        group, label = every_pair(groups.count, len(scored.columns))
        found = _class_areas(scored, zero_division, max_fpr)
        return groups.table(
            group, {"label": scored.classes.series(label), **found, "n": scored.n[group]}
        )

    return exactly(derive)


@measure(
    reads=shapes.class_scores,
    metrics=[Metric(name, HIGHER, "area") for name in SUMMARY_AREAS],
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
    `macro_curve_auc` is the area under `macro_roc_curve`. The micro areas pool every pair of a row
    and a class. Undefined values are skipped.

    >>> frame = pl.DataFrame({"truth": ["a", "b"], "a": [0.8, 0.7], "b": [0.2, 0.3]})
    >>> auc_summary(frame, "truth", ["a", "b"]).select("macro_auc", "macro_curve_auc").row(0)
    (1.0, 0.75)
    """

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        groups, scored = read_class_scores(counts, job, labels, separators)
        unscored = scored.classes.labels[len(scored.columns) :]
        if unscored and labels is None and scored.truth is not None:
            raise InputError(
                f"Column {job.labels[0]!r} holds {listed(unscored)}, for which there is no score "
                "column. Add one, name the classes to average in labels=, or use auc."
            )
        return groups.table(None, _averages(scored, zero_division))

    return exactly(derive)


def _class_areas(
    scored: ClassScores, zero_division: float | None, max_fpr: float | None = None
) -> dict[str, Array]:
    """Support and areas, with a row for each group and class."""
    positives, negatives = scored.positives, scored.negatives
    is_hit = np.arange(2 * scored.groups.count) % 2 == 1

    def of_class(label: int) -> dict[str, Array]:
        most_fp = None if max_fpr is None else float(max_fpr) * negatives[:, label]

        def visit(own: Range) -> Sums:
            if most_fp is None:
                return own.segments, area_sums(gaining_outcomes(own, is_hit))
            steps = outcomes_of(own, is_hit)
            return own.segments, area_sums(steps) | {"partial": partial_sum(own, steps, most_fp)}

        return add_up(walk(scored.against_the_rest(label), visit), scored.groups.count)

    sums = _by_group(scored.each_class(of_class))
    found = areas_from(sums, positives.ravel(), negatives.ravel())
    if max_fpr is not None:
        area = ratio(sums["partial"], (positives.astype(float) * negatives).ravel())
        found["roc_auc"] = formulas.standardized_area(area, float(max_fpr)).clip(0, 1)
    return {"support": positives.ravel()} | {k: or_zero(v, zero_division) for k, v in found.items()}


def _averages(scored: ClassScores, zero_division: float | None) -> dict[str, Array]:
    groups, positives, negatives = scored.groups.count, scored.positives, scored.negatives
    group, _ = every_pair(groups, len(scored.columns))
    if scored.truth is None:
        each, pairwise = _class_areas(scored, zero_division), np.full(groups, np.nan)
    else:
        sums = _by_group(scored.each_class(partial(_against_each_class, scored)))
        each = areas_from(sums, positives.ravel(), negatives.ravel())
        rivals = np.count_nonzero(positives, axis=1)[group] - 1
        wins = 1 - ratio(sums["balanced"], positives.ravel() * rivals)
        pairwise = or_zero(mean_by(group, wins.clip(0, 1), groups), zero_division)

    def mean(name: str, weights: Array | None = None) -> Array:
        values = or_zero(each[name], zero_division)
        return or_zero(mean_by(group, values, groups, weights), zero_division)

    rows, totals = scored.pooled(by_class=False)
    recall, fpr = mean_rates(scored, totals, zero_division).values()
    is_hit = np.arange(len(totals)) % 2 == 1

    def visit(own: Range) -> Sums:
        micro = area_sums(gaining_outcomes(own, is_hit))
        return own.segments, micro | mean_curve_sums(own, fpr, recall)

    pooled = add_up(walk(rows, visit), groups)
    micro = areas_from(pooled, positives.sum(axis=1, dtype=float), negatives.sum(1, dtype=float))
    return {
        "macro_auc": mean("roc_auc"),
        "weighted_auc": mean("roc_auc", positives.ravel()),
        "hand_till_auc": pairwise,
        "macro_curve_auc": or_zero(mean_curve_area(pooled, fpr, recall), zero_division),
        "macro_average_precision": mean("average_precision"),
        "micro_auc": or_zero(micro["roc_auc"], zero_division),
        "micro_average_precision": or_zero(micro["average_precision"], zero_division),
        "weighted_average_precision": mean("average_precision", positives.ravel()),
    }


def _against_each_class(scored: ClassScores, label: int) -> dict[str, Array]:
    """The sums of a class's areas, and of its ROC area if each other reported class weighs 1."""
    assert scored.truth is not None
    count = len(scored.columns)
    share = np.nan_to_num(ratio(np.ones(1), np.pad(scored.positives, ((0, 0), (0, 1))))).ravel()
    is_hit = np.arange(len(share)) % (count + 1) == label
    share[is_hit] = 0

    def visit(own: Range) -> Sums:
        found = gaining_outcomes(own, is_hit)
        pairs = outranked(found.hits, *(values[found.steps] for values in own.running(share)))
        return own.segments, area_sums(found) | {"balanced": np.add.reduceat(pairs, found.firsts)}

    rows = scored.by_outcome(label, scored.truth.clip(0, count), count + 1)
    return add_up(walk(rows, visit), scored.groups.count)


def _by_group(classes: Sequence[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.stack([own[name] for own in classes], axis=1).ravel() for name in classes[0]}
