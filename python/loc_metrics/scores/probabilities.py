"""How good predicted probabilities are: log loss, Brier score, calibration error and top k."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import count_cells, sum_by
from loc_metrics.core.coded import Coded
from loc_metrics.core.label_sets import split_sets
from loc_metrics.core.labels import NUMBER, Label
from loc_metrics.core.rates import ratio, remainder
from loc_metrics.core.threads import Cluster
from loc_metrics.counting.counts import Batch, Counts
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, listed, require_size
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.decisions import in_order
from loc_metrics.measures.declaration import Recipe, measure
from loc_metrics.measures.score_columns import ColumnName, Scores
from loc_metrics.metrics import (
    HIGHER,
    LOWER,
    Metric,
)
from loc_metrics.scores.bins import (
    MOST_BINS,
    Bins,
    Truths,
    are_exclusive,
    as_probabilities,
    has_sets,
    read_bins,
    read_truths,
    tally_columns,
)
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
)
def probability_summary(
    data: Data,
    truth: Columns = "truth",
    scores: Scores | None = None,
    *,
    top_k: int = 2,
    bins: int = 15,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    separators: str | None = None,
    prefix: str | None = None,
    positions: Sequence[Label] | None = None,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """Score predicted probabilities: log loss, Brier score, their D², ECE and top-k accuracy.

    Scores must lie in 0..1, and several columns of a single-label truth must sum to 1 within 0.05.
    They are never rescaled. One column is its class against the rest. With a multi-label truth
    each label is, and the losses and the ECE are means over the labels.

    Args:
        top_k: A row counts for `top_k_accuracy` if its class is among so many highest scores.
        bins: The number of bins of equal width for `ece`.

    >>> frame = pl.DataFrame({"truth": [1, 1, 0, 0], "p": [0.75, 0.75, 0.75, 0.25]})
    >>> probability_summary(frame, "truth", "p").select("brier", "d2_brier", "ece").row(0)
    (0.1875, 0.25, 0.125)
    """
    require_size("top_k", top_k, MOST_TOP_K)
    require_size("bins", bins, MOST_BINS)

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        truths = read_truths(counts, job, labels, separators)
        if truths.is_exclusive:
            _require_every_class(truths, job)
        cells = read_bins(counts, truths, bins)
        if not truths.is_exclusive:
            _require_guess(cells, truths, job)
        return truths.groups.table(None, _summary(counts, truths, cells))

    return Recipe(derive, partial(_count, top_k, bins, separators))


def _count(top_k: int, bins: int, separators: str | None, batch: Batch, job: Job) -> Counts:
    """Each class against the rest or, if they exclude each other, each row by its top label."""
    truth = batch.keys[-1]
    is_exclusive, marks = are_exclusive(truth, job, separators), _marks(truth, job, separators)
    batch = as_probabilities(batch, job, is_exclusive)
    dtype = batch.scores[0].dtype
    epsilon = float(np.finfo(dtype).eps)
    if is_exclusive:
        order = in_order(job.score_labels)
        place = marks[order].argmax(axis=0).astype(np.int32).take(truth.codes)
        with np.errstate(all="ignore"):
            sums = _of_rows([batch.scores[column] for column in order], place, top_k, epsilon)
        return tally_columns(
            replace(batch, scores=[sums["score"].astype(dtype)]), bins, lambda _: sums
        )

    def of_class(column: int) -> dict[str, Array]:
        # In one block, which the next batch can reuse. Separate arrays would be paged in anew.
        score, own, log_loss, brier = np.empty((4, len(truth.codes)))
        score[:] = batch.scores[column]
        np.abs(np.subtract((~marks[column]).take(truth.codes), score, out=own), out=own)
        log_loss[:], brier[:] = formulas.log_loss(own, epsilon), formulas.squared_error(own, 1)
        return {"score": score, "log_loss": log_loss, "brier": brier}

    counts = tally_columns(batch, bins, of_class)
    *_, own, _, column, _ = counts.keys
    right = counts.n * marks[column.codes, own.codes]
    return replace(counts, sums={**counts.sums, "right": right, "top_k": right * np.nan})


def _of_rows(scores: list[Array], place: Array, top_k: int, epsilon: float) -> dict[str, Array]:
    """What each row adds to the sums, given the place of its true class among the scores."""
    own, top, brier = np.zeros((3, len(place)))
    for position, score in enumerate(scores):
        wide, is_true = score.astype(float, copy=False), place == position
        own += wide * is_true
        brier += formulas.squared_error(wide, is_true)
        np.maximum(top, wide, out=top)
    above, tied, is_beaten = *np.zeros((2, len(place)), np.int32), own < top
    for position, score in enumerate(scores):
        is_tied = score == own
        above += score > own
        tied += is_tied
        is_beaten |= is_tied & (position < place)
    return {
        "score": top,
        "right": ~is_beaten,
        "log_loss": formulas.log_loss(own, epsilon),
        "brier": brier / 2 if len(scores) == 2 else brier,
        "top_k": ((top_k - above) / tied).clip(0, 1),
    }


def _marks(truth: Coded, job: Job, separators: str | None) -> Array:
    """Score columns by the truth's values: whether the value has the column's label.

    One batch cannot bind the columns for certain, and a text file's labels are not yet typed, so
    that "1.0" may be 1. `_require_guess` holds this guess to what the whole truth shows.
    """
    values = Coded(np.arange(len(truth.values)), truth.values)
    owner, items, labels = values.codes, values, job.score_labels
    if has_sets(truth, job, separators):
        sets = split_sets(job.labels[0], values, separators)
        owner, items = sets.row, sets.labels
    columns = {_value(own): column for column, own in enumerate(labels) if type(own) is not str}
    if (
        len(labels) == 1
        and isinstance(labels[0], ColumnName)
        and isinstance(_value(labels[0]), str)
    ):
        columns = {1: 0}
    columns |= {own: column for column, own in enumerate(labels)}
    found = [columns.get(own, columns.get(_value(own), -1)) for own in items.values.to_pylist()]
    marks = np.zeros((len(labels) + 1, len(truth.values)), bool)
    marks[np.array(found, np.intp)[items.codes], owner] = True
    return marks[:-1]


def _value(label: Any) -> Any:
    text = str(label).strip().lower()
    return Decimal(text) if NUMBER.fullmatch(text) else {"false": 0, "true": 1}.get(text, text)


def _require_guess(cells: Bins, truths: Truths, job: Job) -> None:
    if len(odd := cells.label[~np.isclose(cells.sums["right"], cells.sums["hits"], ROUNDING, 0)]):
        raise InputError(
            f"The score column of {truths.classes.labels[odd[0]]!r} could be taken for that of "
            f"another label of column {job.labels[0]!r}. Map labels to columns in scores=."
        )


def _require_every_class(truths: Truths, job: Job) -> None:
    if truths.classes.requested != len(job.scores):
        raise InputError(
            "labels= must name every score column here, since the classes share one probability. "
            "To score one class against the rest, give scores= its column alone."
        )
    if unscored := truths.classes.labels[len(job.scores) :]:
        raise InputError(
            f"Column {job.labels[0]!r} holds {listed(unscored)}, for which there is no score "
            "column. Add one, of zeros if the model cannot predict that, or drop those rows."
        )


def _summary(counts: Counts, truths: Truths, cells: Bins) -> dict[str, Array]:
    groups, labels = truths.groups.count, truths.classes.requested or 1

    def total(values: Array) -> Array:
        return sum_by(cells.group, values, groups)

    if truths.is_exclusive:
        n, problems, cell = total(cells.sums["n"]), 1, truths.member_cell
        support = truths.groups.index[cell], truths.member_label, counts.n[cell]
    else:
        n, problems = total(cells.sums["n"] * (cells.label == 0)), labels
        support = cells.group, cells.label, cells.sums["hits"]
    baselines = _baselines(n, labels, truths.is_exclusive, *support)
    losses = {name: total(cells.sums[name]) for name in baselines}
    return {
        "n": n,
        **{name: ratio(loss / problems, n) for name, loss in losses.items()},
        **{f"d2_{name}": 1 - ratio(loss, baselines[name]) for name, loss in losses.items()},
        "ece": ratio(total(abs(cells.sums["right"] - cells.sums["score"])) / problems, n),
        "top_k_accuracy": ratio(total(cells.sums["top_k"]), n),
    }


def _baselines(
    n: Array, labels: int, is_exclusive: bool, group: Array, label: Array, weights: Array
) -> dict[str, Array]:
    """Each group's total losses, had every row been given the group's share of each class."""
    (group, _), support = count_cells([group, label], [len(n), labels], weights)
    rest = remainder(n[group], support)
    share, least = support / (support + rest), float(np.finfo(float).tiny)
    log_loss = support * formulas.log_loss(share, least)
    brier = support * formulas.squared_error(share, 1) + rest * formulas.squared_error(share, 0)
    if not is_exclusive:
        log_loss += rest * formulas.log_loss(1 - share, least)
    elif labels == 2:
        brier /= 2
    return {"log_loss": sum_by(group, log_loss, len(n)), "brier": sum_by(group, brier, len(n))}
