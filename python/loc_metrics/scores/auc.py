"""Areas under the ROC and precision-recall curves of each class, and their averages."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import sum_by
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
from loc_metrics.measures.positions import Positions
from loc_metrics.measures.score_columns import Scores, ScoresByModel
from loc_metrics.metrics import HIGHER, Metric
from loc_metrics.scores.areas import AREAS, area_terms, areas_from, partial_area_terms, weight_above
from loc_metrics.scores.class_scores import ClassScores, by_group_and_class, read_class_scores
from loc_metrics.scores.influence import area_influence
from loc_metrics.scores.scanning import exactly
from loc_metrics.scores.thresholds import read_limit
from loc_metrics.scores.walk import SUM, Steps, positive_steps, reduce_steps
from loc_metrics.sources import Data, StorageOptions

# Each with the average over the classes that it is.
SUMMARY_AREAS = {
    "macro_auc": "macro",
    "weighted_auc": "weighted",
    "hand_till_auc": "macro",
    "macro_curve_auc": "macro",
    "macro_average_precision": "macro",
    "micro_auc": "micro",
    "micro_average_precision": "micro",
    "weighted_average_precision": "weighted",
}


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
    positions: Positions | None = None,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """Each class's area under the ROC curve, and its average precision.

    `roc_auc` is the chance that a row of the class outscores one of the rest, a tie counting half.
    It is null if either is missing. `average_precision` is step-wise, and null without the
    class. `n` is the group's labelled rows.

    Args:
        max_fpr: Take `roc_auc` only up to this false positive rate, and scale it as scikit-learn
            does, so that chance is 0.5 and the best is 1.

    >>> frame = pl.DataFrame({"truth": [1, 1, 0, 0], "p": [0.8, 0.3, 0.8, 0.1]})
    >>> auc(frame, "truth", {1: "p"})["roc_auc"].item()
    0.625
    """
    limit = None if max_fpr is None else read_limit("max_fpr", max_fpr)
    if limit == 0:
        raise InputError("max_fpr= must be above 0 and up to 1, such as 0.1, not 0.")

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        scored = read_class_scores(counts, job, labels, separators)
        sums = scored.reduce_steps(partial(_area_terms, max_fpr=limit), SUM, positive_steps)
        areas = areas_from(sums, scored.positives, scored.negatives)
        if limit is not None:
            area = ratio(sums["partial"], scored.positives.astype(float) * scored.negatives)
            areas["roc_auc"] = formulas.standardized_area(area, limit).clip(0, 1)
        areas = {name: or_zero(values, zero_division) for name, values in areas.items()}
        return scored.table({"support": scored.positives, **areas, "n": scored.n})

    return exactly(derive)


@measure(
    reads=shapes.class_scores,
    metrics=[Metric(name, HIGHER, "area", average=how) for name, how in SUMMARY_AREAS.items()],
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
    positions: Positions | None = None,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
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
        scored = read_class_scores(counts, job, labels, separators)
        unscored = scored.truth.classes.labels[len(scored.columns) :]
        if unscored and labels is None and not scored.truth.is_multilabel:
            raise InputError(
                f"Column {job.labels[0]!r} holds {listed(unscored)}, for which there is no score "
                "column. Add one, name the classes to average in labels=, or use auc."
            )
        return scored.groups.table(None, _averages(scored, zero_division))

    return exactly(derive)


def _area_terms(steps: Steps, max_fpr: float | None = None) -> dict[str, Array]:
    terms = area_terms(steps.new_tps, steps.new_fps, steps.tps, steps.fps)
    return terms if max_fpr is None else terms | {"partial": partial_area_terms(steps, max_fpr)}


def _averages(scored: ClassScores, zero_division: float | None) -> dict[str, Array]:
    groups, positives = scored.groups.count, scored.positives
    group, _ = every_pair(groups, len(scored.columns))

    def mean(values: Array, weights: Array | None = None) -> Array:
        return or_zero(mean_by(group, values, groups, weights), zero_division)

    if scored.truth.is_multilabel:
        sums = scored.reduce_steps(_area_terms, SUM, positive_steps)
        hand_till = np.full(groups, np.nan)
    else:
        sums = by_group_and_class(scored.each_class(partial(_against_each_class, scored)))
        rivals = sum_by(group, positives > 0, groups)[group] - 1
        hand_till = mean((1 - ratio(sums["balanced_pairs"], positives * rivals)).clip(0, 1))
    areas = areas_from(sums, positives, scored.negatives)
    roc_auc, average_precision = (or_zero(areas[name], zero_division) for name in AREAS)

    rows = scored.pooled(by_class=False)
    macro = scored.macro_roc(rows.outcomes, zero_division)
    sums = reduce_steps(rows, lambda at: _area_terms(at) | macro.terms(at), SUM, positive_steps)
    micro = areas_from(sums, rows.outcomes.positives, rows.outcomes.negatives)
    return {
        "macro_auc": mean(roc_auc),
        "weighted_auc": mean(roc_auc, positives),
        "hand_till_auc": hand_till,
        "macro_curve_auc": or_zero(macro.area(sums, rows.outcomes), zero_division),
        "macro_average_precision": mean(average_precision),
        "micro_auc": or_zero(micro["roc_auc"], zero_division),
        "micro_average_precision": or_zero(micro["average_precision"], zero_division),
        "weighted_average_precision": mean(average_precision, positives),
    }


def _against_each_class(scored: ClassScores, label: int) -> dict[str, Array]:
    """The sums of a class's areas, and its misordered pairs if each rival class weighs 1 in all.

    The second gives its mean AUC against one rival at a time, which Hand and Till average.
    """
    # A row's outcome is its true class. All those that are not reported count as one more.
    unreported = len(scored.columns)
    true_class = np.arange(unreported + 1)
    rows = scored.of_class(
        label, scored.truth.class_of_row.clip(0, unreported), true_class == label
    )
    is_rival = np.tile((true_class != label) & (true_class != unreported), scored.groups.count)
    worth = np.nan_to_num(ratio(is_rival, rows.outcomes.total))

    def terms(steps: Steps) -> dict[str, Array]:
        balanced = steps.new_tps * weight_above(*steps.running(worth))
        return _area_terms(steps) | {"balanced_pairs": balanced}

    return reduce_steps(rows, terms, SUM, positive_steps)
