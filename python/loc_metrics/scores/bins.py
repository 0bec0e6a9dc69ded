"""Probabilities counted in bins, and the checks that they are probabilities."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import Array, to_arrow, to_numpy
from loc_metrics.core.coded import Coded, concatenate, numbered
from loc_metrics.core.groups import Groups, number_groups
from loc_metrics.core.label_sets import holds_sets, read_sets
from loc_metrics.core.labels import Classes, Label, number_labels
from loc_metrics.counting.counts import Batch, Counts, tally_sums
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, listed
from loc_metrics.measures.score_columns import bind_scores

MOST_BINS = 10_000
# 0.05, and room for the rounding of Float32.
SUM_TOLERANCE = 0.050001


@dataclass(frozen=True)
class Binned:
    """The cells that have a truth. `label` is the class of the cell's score column.

    The classes begin with those that are reported. `is_true` says whether the truth has `label`.
    """

    groups: Groups
    classes: Classes
    is_exclusive: bool
    group: Array
    truth: Array
    label: Array
    bin: Array
    is_true: Array
    n: Array
    sums: Mapping[str, Array]


def are_exclusive(truth: Coded, job: Job, separators: str | None) -> bool:
    """Whether the score columns share one probability, as only one class can be true."""
    return len(job.scores) > 1 and not separators and not holds_sets(truth, None)


def as_floats(score: Array) -> Array:
    return score if score.dtype.kind == "f" else score.astype(float)


def equal_bins(bins: int, score: Array) -> Coded:
    """A score is compared with the nearest edge, in its own float type."""
    with np.errstate(all="ignore"):
        edge = np.rint(np.multiply(score, bins, dtype=float))
        place = edge.astype(np.int32)
        place -= as_floats(score) <= (edge / bins).astype(as_floats(score).dtype, copy=False)
    return numbered(place.clip(0, bins - 1), bins)


def distinct_scores(score: Array) -> Coded:
    values, codes = np.unique(score, return_inverse=True)
    return Coded(codes, to_arrow(values.astype(float)))


def tally_columns(
    batch: Batch, fault: Coded, each: Callable[[Array], tuple[Coded, Mapping[str, Array]]]
) -> Counts:
    """Adds three keys: the fault, the score column, and the bin that `each` gives with its sums."""
    keys, parts = [*batch.keys, fault], []
    for score in batch.scores:
        with np.errstate(all="ignore"):
            place, values = each(score)
            parts.append(tally_sums(Batch([*keys, place], batch.weights), values))
    column = np.repeat(np.arange(len(parts)), [len(part.n) for part in parts])
    stacked = [
        Coded(np.concatenate([part.keys[position].codes for part in parts]), key.values)
        for position, key in enumerate(keys)
    ]
    return Counts(
        [*stacked, numbered(column, len(parts)), concatenate([part.keys[-1] for part in parts])],
        np.concatenate([part.n for part in parts]),
        sums={name: np.concatenate([part.sums[name] for part in parts]) for name in parts[0].sums},
    )


def faults(batch: Batch, job: Job, is_exclusive: bool) -> Coded:
    """A key that is null, or a message. It is raised later, if those rows prove to have a truth."""
    truth = batch.keys[-1].codes
    is_bad = np.zeros(len(truth), bool)
    for score in batch.scores:
        if not 0 <= score.min(initial=0) <= score.max(initial=0) <= 1:
            is_bad |= ~((score >= 0) & (score <= 1))
    if is_exclusive:
        with np.errstate(all="ignore"):
            is_bad |= abs(sum(batch.scores, np.full(len(truth), -1.0))) > SUM_TOLERANCE
    rows, codes = np.flatnonzero(is_bad), np.zeros(len(truth), np.int32)
    _, first, example = np.unique(truth[rows], return_index=True, return_inverse=True)
    codes[rows] = example + 1
    messages = [_fault(job.scores, [score[row] for score in batch.scores]) for row in rows[first]]
    return Coded(codes, pl.Series([None, *messages], dtype=pl.String).to_arrow())


def read_bins(
    counts: Counts, job: Job, labels: Sequence[Label] | None, separators: str | None
) -> Binned:
    (name,), (truth, fault, column, place) = job.labels, counts.keys[len(job.groups) :]
    sets = read_sets(name, truth, separators) if holds_sets(truth, separators) else None
    each = truth if sets is None else sets.labels
    bound = bind_scores(job.score_labels, name, each, is_fixed=labels is not None)
    classes, (index,) = number_labels([(name, each)], sorted(bound) if labels is None else labels)
    position = {label: at for at, label in enumerate(classes.labels[: classes.requested])}
    if unscored := sorted(position.keys() - set(bound)):
        raise InputError(f"labels= names {listed(unscored)}, for which there is no score column.")
    is_exclusive = are_exclusive(truth, job, separators)
    _require_match(name, [classes.labels[i] for i in np.unique(index) if i >= 0], bound, job)

    is_labelled = index >= 0 if sets is None else ~sets.is_null
    _raise_first(fault.take(is_labelled).compact().values)
    label = np.array([position.get(own, -1) for own in bound])[to_numpy(column.decode())]
    cell = np.arange(len(label)) if sets is None else sets.row
    is_true = np.zeros(len(label), bool)
    is_true[cell[label[cell] == index]] = True
    groups, kept = number_groups(job.groups, counts.keys), is_labelled & (label >= 0)
    return Binned(
        groups,
        classes,
        is_exclusive,
        groups.index[kept],
        index[kept] if sets is None else index[:0],
        label[kept],
        to_numpy(place.decode())[kept],
        is_true[kept],
        counts.n[kept],
        {name: values[kept] for name, values in counts.sums.items()},
    )


def _require_match(name: str, true: list[Label], scored: list[Label], job: Job) -> None:
    """Every row would be a negative, and its loss a believable number."""
    if len(true) > 1 and not job.has_labels and set(true).isdisjoint(scored):
        raise InputError(
            f"The scores are for {listed(scored)}, but column {name!r} holds {listed(true)}. Map "
            "its labels to their columns in scores=, or list a class that never occurs in labels=."
        )


def _raise_first(messages: pa.Array) -> None:
    if found := messages.drop_null().to_pylist():
        raise InputError(found[0])


def _fault(names: Sequence[str], scores: list[np.floating]) -> str:
    for name, score in zip(names, scores, strict=True):
        if np.isnan(score):
            return (
                f"Score column {name!r} holds a null or NaN where a score is needed. "
                "Fill in or drop those rows."
            )
        if not 0 <= score <= 1:
            return (
                f"Score column {name!r} holds {score!s}, but a probability lies between 0 and 1. "
                "Divide percentages by 100, and pass logits through a sigmoid or softmax."
            )
    return (
        f"The scores of a row sum to {sum(map(float, scores)):.4g}, but the probabilities of one "
        "true label must sum to 1, within 0.05. Give scores= a column for every class, or for "
        "one alone. If rows may have several labels, pass the truth as lists or with separators=."
    )
