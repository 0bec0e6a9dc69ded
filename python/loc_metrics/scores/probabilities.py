"""How good predicted probabilities are: log loss, Brier score, calibration error and top k."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import count_cells, sum_by
from loc_metrics.core.coded import Coded, numbered
from loc_metrics.core.labels import Label
from loc_metrics.core.rates import ratio, remainder
from loc_metrics.core.threads import Cluster
from loc_metrics.counting.counts import Batch, Counts, tally_keeping_rows
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, listed, require_size
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.decisions import in_order
from loc_metrics.measures.declaration import Recipe, measure
from loc_metrics.measures.positions import Positions
from loc_metrics.measures.score_columns import Scores, ScoresByModel
from loc_metrics.metrics import HIGHER, LOWER, Metric
from loc_metrics.scores.bins import (
    QUANTILE_BINS,
    Binning,
    BinSums,
    Terms,
    are_exclusive,
    as_probabilities,
    fixed_bins,
    quantile_bins,
    read_probabilities,
    sum_bins,
    tally_bins,
)
from loc_metrics.scores.class_scores import ClassScores
from loc_metrics.scores.histograms import BatchTruth
from loc_metrics.scores.influence import probability_influence
from loc_metrics.scores.ranking import rank
from loc_metrics.scores.rows import rows_of
from loc_metrics.sources import Data, StorageOptions

MOST_TOP_K = 1_000_000


@measure(
    reads=shapes.class_scores,
    metrics=[
        Metric("log_loss", LOWER, "mean", range=(0, np.inf)),
        Metric("brier", LOWER, "mean", range=(0, np.inf)),
        Metric("d2_log_loss", HIGHER, range=(-np.inf, 1)),
        Metric("d2_brier", HIGHER, range=(-np.inf, 1)),
        Metric("ece", LOWER, biased_up=True),
        Metric("top_k_accuracy", HIGHER, "mean"),
    ],
    main=["log_loss", "brier", "ece"],
    influence=lambda arguments: probability_influence(row_terms, arguments),
)
def probability_summary(
    data: Data,
    truth: Columns = "truth",
    scores: Scores | None = None,
    *,
    top_k: int = 2,
    bins: int | Literal["quantile"] | Sequence[float] = 15,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    separators: str | None = None,
    prefix: str | None = None,
    positions: Positions | None = None,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """Score predicted probabilities: log loss, Brier score, their D², ECE and top-k accuracy.

    Scores must lie in 0..1, or within 1e-4 of it, and are then clipped. Several columns of a
    single-label truth must sum to 1 within 0.05, and are never rescaled. One column is its class
    against the rest. With a multi-label truth each label is, and the losses and the ECE are means
    over the labels.

    Args:
        top_k: A row counts for `top_k_accuracy` if its class is among so many highest scores.
        bins: The bins of `ece`: a number of bins of equal width, a list of their edges, or
            `quantile` for 15 bins of equal weight.

    >>> frame = pl.DataFrame({"truth": [1, 1, 0, 0], "p": [0.75, 0.75, 0.75, 0.25]})
    >>> probability_summary(frame, "truth", "p").select("brier", "d2_brier", "ece").row(0)
    (0.1875, 0.25, 0.125)
    """
    require_size("top_k", top_k, MOST_TOP_K)
    fixed = fixed_bins(bins, "quantile")

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        if fixed is None:
            counts = _in_quantile_bins(
                top_k, separators, read_probabilities(counts, job, labels, separators)
            )
        scored = read_probabilities(counts, job, labels, separators)
        cells = sum_bins(scored)
        is_exclusive = are_exclusive(counts.keys[len(job.groups)], job, separators)
        if is_exclusive:
            _require_every_class(scored)
        else:
            _require_likely_positives(scored, cells)
        return scored.groups.table(None, _summary(scored, cells, is_exclusive))

    return Recipe(derive, partial(_count, top_k, fixed, separators), handles_labels=True)


def row_terms(batch: Batch, job: Job, top_k: int, separators: str | None) -> Iterator[Terms]:
    """What each row adds to the sums, before its weight. The batch's last key is the truth.

    Each score column is a problem of its own: its class against the rest. But classes that exclude
    each other make one problem, which goes by each row's top label. `right` says whether what the
    binned `score` predicts came true.
    """
    is_exclusive = are_exclusive(batch.keys[-1], job, separators)
    truth = BatchTruth(batch.keys[-1], job, separators)
    scores = as_probabilities(batch, job, is_exclusive).scores
    if is_exclusive:
        yield _of_top_label(truth, scores, job, top_k)
        return
    for column, score in enumerate(scores):
        right = truth.has_class(column).take(truth.key.codes)
        yield score, _of_class(truth, column, score) | {"right": right}


def _count(
    top_k: int, binning: Binning | None, separators: str | None, batch: Batch, job: Job
) -> Counts:
    """The sums of `row_terms` in each bin. Without a binning yet, the rows are kept."""
    is_exclusive = are_exclusive(batch.keys[-1], job, separators)
    checked = as_probabilities(batch, job, is_exclusive)
    if binning is None:
        return tally_keeping_rows(checked)
    truth, scores = BatchTruth(batch.keys[-1], job, separators), checked.scores
    if is_exclusive:
        return tally_bins(checked, truth, binning, [_of_top_label(truth, scores, job, top_k)])
    terms = ((score, _of_class(truth, column, score)) for column, score in enumerate(scores))
    counts = tally_bins(checked, truth, binning, terms)
    # Here all the rows of a cell are right or none is, which spares a sum over the rows.
    *_, true, _fault, _bin, column = counts.keys
    by_column = np.split(true.codes, column.codes.searchsorted(range(1, len(scores))))
    right = counts.n * np.concatenate(
        [truth.has_class(c)[codes] for c, codes in enumerate(by_column)]
    )
    return replace(counts, sums={**counts.sums, "right": right, "top_k": right * np.nan})


def _of_class(truth: BatchTruth, column: int, probability: Array) -> dict[str, Array]:
    # In one block, which the next batch can reuse. Separate arrays would be paged in anew.
    score, of_truth, log_loss, brier = np.empty((4, len(probability)))
    score[:] = probability
    # The probability of what came true: the score of a positive, and 1 - score of a negative.
    is_negative = (~truth.has_class(column)).take(truth.key.codes)
    np.abs(np.subtract(is_negative, score, out=of_truth), out=of_truth)
    log_loss[:] = formulas.log_loss(of_truth, float(np.finfo(probability.dtype).eps))
    brier[:] = formulas.squared_error(of_truth, 1)
    return {"score": score, "log_loss": log_loss, "brier": brier}


@np.errstate(all="ignore")
def _of_top_label(truth: BatchTruth, columns: Sequence[Array], job: Job, top_k: int) -> Terms:
    """A tie for the top goes to the label that sorts first, and a tie for place k is shared."""
    order, dtype = in_order(job.score_labels), columns[0].dtype
    scores = [columns[column] for column in order]
    place_of_value = np.zeros(len(truth.key.values), np.int32)
    for place, column in enumerate(order):
        place_of_value[truth.positives[column]] = place
    true_place = place_of_value.take(truth.key.codes)
    of_truth, top, brier = np.zeros((3, len(true_place)))
    for place, score in enumerate(scores):
        wide, is_true = score.astype(float, copy=False), true_place == place
        of_truth += wide * is_true
        brier += formulas.squared_error(wide, is_true)
        np.maximum(top, wide, out=top)
    above, tied, is_beaten = *np.zeros((2, len(top)), np.int32), of_truth < top
    for place, score in enumerate(scores):
        is_tied = score == of_truth
        above += score > of_truth
        tied += is_tied
        is_beaten |= is_tied & (place < true_place)
    return top.astype(dtype), {
        "score": top,
        "right": ~is_beaten,
        "log_loss": formulas.log_loss(of_truth, float(np.finfo(dtype).eps)),
        "brier": brier / 2 if len(scores) == 2 else brier,
        "top_k": ((top_k - above) / tied).clip(0, 1),
    }


def _in_quantile_bins(top_k: int, separators: str | None, kept: ClassScores) -> Counts:
    """Count the rows that were kept, now that each group's quantiles can be known."""
    columns = rows_of(kept.counts, kept.job)
    cell, _, weights = columns[0]
    labelled_weight = kept.truth.is_labelled[cell] * (1 if weights is None else weights)

    def binning(score: Array) -> Coded:
        rows = np.arange(len(score))
        ranking, (order,) = rank(kept.groups.index[cell], np.nan_to_num(score), rows)
        of_steps = quantile_bins(ranking, ranking.step_sums(labelled_weight[order]))
        place = np.empty(len(score), np.int8)
        place[order] = of_steps.repeat(ranking.step_sums(None))
        return numbered(place, QUANTILE_BINS)

    *keys, _fault = kept.counts.keys
    batch = Batch([key.take(cell) for key in keys], weights, [column.score for column in columns])
    return _count(top_k, binning, separators, batch, kept.job)


def _require_likely_positives(scored: ClassScores, cells: BinSums) -> None:
    """The rows that each batch took for positives must be those that the whole truth shows."""
    agrees = np.isclose(cells.sums["right"], cells.sums["positives"], ROUNDING, 0)
    if not agrees.all():
        label = scored.truth.classes.labels[cells.label[~agrees][0]]
        raise InputError(
            f"The score column of {label!r} could be taken for that of another label of column "
            f"{scored.job.labels[0]!r}. Map labels to columns in scores=."
        )


def _require_every_class(scored: ClassScores) -> None:
    job = scored.job
    if len(scored.columns) != len(job.scores):
        raise InputError(
            "labels= must name every score column here, since the classes share one probability. "
            "To score one class against the rest, give scores= its column alone."
        )
    if unscored := scored.truth.classes.labels[len(job.scores) :]:
        raise InputError(
            f"Column {job.labels[0]!r} holds {listed(unscored)}, for which there is no score "
            "column. Add one, of zeros if the model cannot predict that, or drop those rows."
        )


def _summary(scored: ClassScores, cells: BinSums, is_exclusive: bool) -> dict[str, Array]:
    def total(values: Array) -> Array:
        return sum_by(cells.group, values, scored.groups.count)

    # Classes that do not exclude each other are separate problems, and each has all the rows.
    problems = 1 if is_exclusive else len(scored.columns)
    n = total(cells.sums["n"] * (is_exclusive | (cells.label == 0)))
    baselines = baseline_losses(scored, cells, n, is_exclusive)
    losses = {name: total(cells.sums[name]) for name in baselines}
    return {
        "n": n,
        **{name: ratio(loss / problems, n) for name, loss in losses.items()},
        **{f"d2_{name}": 1 - ratio(loss, baselines[name]) for name, loss in losses.items()},
        "ece": ratio(total(abs(cells.sums["right"] - cells.sums["score"])) / problems, n),
        "top_k_accuracy": ratio(total(cells.sums["top_k"]), n),
    }


def baseline_losses(
    scored: ClassScores, cells: BinSums, n: Array, is_exclusive: bool
) -> dict[str, Array]:
    """Each group's total losses, had every row been given the prevalence of each class there."""
    keys, weights, labels = [cells.group, cells.label], cells.sums["positives"], len(scored.columns)
    if is_exclusive:
        cell = scored.truth.member_row
        keys, weights = (
            [scored.groups.index[cell], scored.truth.member_class],
            scored.counts.n[cell],
        )
    (group, _), support = count_cells(keys, [len(n), labels], weights)
    rest = remainder(n[group], support)
    prevalence, least = support / (support + rest), float(np.finfo(float).tiny)
    log_loss = support * formulas.log_loss(prevalence, least)
    brier = support * formulas.squared_error(prevalence, 1)
    brier += rest * formulas.squared_error(prevalence, 0)
    if not is_exclusive:
        log_loss += rest * formulas.log_loss(1 - prevalence, least)
    elif labels == 2:
        brier /= 2
    return {"log_loss": sum_by(group, log_loss, len(n)), "brier": sum_by(group, brier, len(n))}
