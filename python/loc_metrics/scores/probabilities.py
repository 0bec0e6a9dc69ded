"""How good predicted probabilities are: log loss, Brier score, calibration error and top k."""

from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import find_cells, sum_by
from loc_metrics.core.coded import Coded, numbered
from loc_metrics.core.labels import NUMBER, Label
from loc_metrics.core.rates import ratio, remainder
from loc_metrics.core.threads import Cluster
from loc_metrics.counting.counts import Batch, Counts, tally_sums
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, listed, require_size
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.decisions import in_order
from loc_metrics.measures.declaration import HIGHER, LOWER, Recipe, measure
from loc_metrics.measures.score_columns import Scores
from loc_metrics.scores.bins import (
    MOST_BINS,
    Binned,
    are_exclusive,
    equal_bins,
    faults,
    read_bins,
    tally_columns,
)
from loc_metrics.sources import Data, StorageOptions

MOST_TOP_K = 1_000_000


@measure(
    reads=shapes.class_scores,
    metrics={
        **dict.fromkeys(["log_loss", "brier"], LOWER),
        **dict.fromkeys(["d2_log_loss", "d2_brier"], HIGHER),
        "ece": LOWER,
        "top_k_accuracy": HIGHER,
    },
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
        cells = read_bins(counts, job, labels, separators)
        if cells.is_exclusive:
            _require_every_class(cells, job)
        return cells.groups.table(None, _summary(cells, bins))

    return Recipe(derive, partial(_count, top_k, bins, separators))


def _count(top_k: int, bins: int, separators: str | None, batch: Batch, job: Job) -> Counts:
    is_exclusive = are_exclusive(batch.keys[-1], job, separators)
    fault = faults(batch, job, is_exclusive)
    floats = [score.dtype for score in batch.scores if score.dtype.kind == "f"]
    dtype = np.result_type(*floats or [np.dtype(float)])
    epsilon = float(np.finfo(dtype).eps)
    if not is_exclusive:
        return tally_columns(batch, fault, partial(_either_way, bins, epsilon))
    with np.errstate(all="ignore"):
        top, sums = _of_rows(batch, job.score_labels, top_k, epsilon)
        # A row is counted once, under the first column, and in the bin of its top score.
        column = numbered(np.zeros(len(top), np.int8), 1)
        keys = [*batch.keys, fault, column, equal_bins(bins, top.astype(dtype))]
        return tally_sums(Batch(keys, batch.weights), sums)


def _either_way(bins: int, epsilon: float, score: Array) -> tuple[Coded, dict[str, Array]]:
    """The losses if the class is true, and if not: only the whole truth tells which it is."""
    wide = score.astype(float, copy=False)
    return equal_bins(bins, score), {
        "score": wide,
        "log_loss": formulas.log_loss(wide, epsilon),
        "brier": formulas.squared_error(wide, 1),
        "log_loss if false": formulas.log_loss(1 - wide, epsilon),
        "brier if false": formulas.squared_error(wide, 0),
    }


def _of_rows(
    batch: Batch, labels: Sequence[Any], top_k: int, epsilon: float
) -> tuple[Array, dict[str, Array]]:
    """The top score of each row, and what the row adds to each sum."""
    order = in_order(labels)
    scores = [batch.scores[position] for position in order]
    place = _places(batch.keys[-1], [labels[position] for position in order])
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
    return top, {
        "score": top,
        "hits": (~is_beaten).astype(float),
        "log_loss": formulas.log_loss(own, epsilon),
        "brier": brier / 2 if len(scores) == 2 else brier,
        "top_k": ((top_k - above) / tied).clip(0, 1),
    }


def _places(truth: Coded, labels: Sequence[Any]) -> Array:
    """Each row's score column. A text file's labels are not yet typed, so "1.0" may be 1.

    A label that has no column is refused after counting, whichever place it gets here.
    """
    places = {_value(label): place for place, label in enumerate(labels)}
    places |= {label: place for place, label in enumerate(labels)}
    values = truth.values.to_pylist()
    found = [places[own] if own in places else places.get(_value(own), 0) for own in values]
    return np.array(found, np.int32)[truth.codes]


def _value(label: Any) -> Any:
    text = str(label).strip().lower()
    return Decimal(text) if NUMBER.fullmatch(text) else {"false": 0, "true": 1}.get(text, text)


def _require_every_class(cells: Binned, job: Job) -> None:
    scored = cells.classes.requested
    if scored != len(job.scores):
        raise InputError(
            "labels= must name every score column here, since the classes share one probability. "
            "To score one class against the rest, give scores= its column alone."
        )
    if unscored := cells.classes.labels[scored:]:
        raise InputError(
            f"Column {job.labels[0]!r} holds {listed(unscored)}, for which there is no score "
            "column. Add one, of zeros if the model cannot predict that, or drop those rows."
        )


def _summary(cells: Binned, bins: int) -> dict[str, Array]:
    groups, labels, sums = cells.groups.count, cells.classes.requested or 1, dict(cells.sums)

    def total(values: Array) -> Array:
        return sum_by(cells.group, values, groups)

    if cells.is_exclusive:
        n, problems, label, positives = total(cells.n), 1, cells.truth, cells.n
        # If two columns have a Brier score that is halved, so has the baseline.
        scale = 0.5 if labels == 2 else 1
    else:
        n, problems, label = total(cells.n * (cells.label == 0)), labels, cells.label
        sums["hits"] = positives = cells.n * cells.is_true
        sums["top_k"], scale = np.full(len(label), np.nan), 1
        for loss in ("log_loss", "brier"):
            sums[loss] = np.where(cells.is_true, sums[loss], sums[f"{loss} if false"])

    # The baseline gives each class its share of the group.
    (group, _), cell = find_cells([cells.group, label], [groups, labels])
    support = sum_by(cell, positives, len(group))
    rest = remainder(n[group], support)
    share, tiny = support / (support + rest), np.finfo(float).tiny
    entropy = support * formulas.log_loss(share, tiny)
    if not cells.is_exclusive:
        entropy += rest * formulas.log_loss(1 - share, tiny)
    spread = support * formulas.squared_error(share, 1) + rest * formulas.squared_error(share, 0)

    (bin_group, *_), cell = find_cells(
        [cells.group, cells.label, cells.bin], [groups, labels, bins]
    )
    gap = abs(sum_by(cell, sums["hits"] - sums["score"], len(bin_group)))
    log_loss, brier = total(sums["log_loss"]), total(sums["brier"])
    return {
        "n": n,
        "log_loss": ratio(log_loss / problems, n),
        "brier": ratio(brier / problems, n),
        "d2_log_loss": 1 - ratio(log_loss, sum_by(group, entropy, groups)),
        "d2_brier": 1 - ratio(brier, scale * sum_by(group, spread, groups)),
        "ece": ratio(sum_by(bin_group, gap, groups) / problems, n),
        "top_k_accuracy": ratio(total(sums["top_k"]), n),
    }
