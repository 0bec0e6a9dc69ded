"""Probabilities counted in bins, and the checks that they are probabilities."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array, is_text, to_numpy
from loc_metrics.core.cells import find_cells, sum_by
from loc_metrics.core.coded import Coded, numbered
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
# A probability this near to 0..1 is clipped: 1e-4, and the same room.
CLIP_TOLERANCE = 0.0001001


@dataclass(frozen=True)
class Truths:
    """The labels of each cell: `member_cell` lists a cell once beside each of its own.

    The classes begin with those that are reported, and `column_label` has each score column's
    place among those, or -1.
    """

    groups: Groups
    classes: Classes
    column_label: Array
    is_exclusive: bool
    is_labelled: Array
    member_cell: Array
    member_label: Array

    def have(self, label: Array | int) -> Array:
        """Which cells have the label, or each its own of the labels."""
        found = np.zeros(len(self.is_labelled), bool)
        own = np.broadcast_to(label, found.shape)[self.member_cell]
        found[self.member_cell[own == self.member_label]] = True
        return found


@dataclass(frozen=True)
class Bins:
    """Sums by group, label and bin, in that order. `hits` is the weight that has the label."""

    group: Array
    label: Array
    lower: Array
    upper: Array
    sums: dict[str, Array]


def has_sets(truth: Coded, job: Job, separators: str | None) -> bool:
    """A batch may hold just one class, with a name such as [0,10] that passes for a list."""
    if separators or not is_text(truth.values.type):
        return holds_sets(truth, separators)
    return holds_sets(truth, None) and set(job.score_labels).isdisjoint(truth.values.to_pylist())


def are_exclusive(truth: Coded, job: Job, separators: str | None) -> bool:
    """Whether the score columns share one probability, as only one class can be true."""
    return len(job.scores) > 1 and not separators and not has_sets(truth, job, None)


def equal_bins(bins: int, score: Array) -> Coded:
    """A score is compared with the nearest edge, in its own float type."""
    with np.errstate(all="ignore"):
        edge = np.multiply(score, bins, dtype=float)
        place = np.rint(edge, out=edge).astype(np.int16)
        edge /= bins
        place -= score <= edge.astype(score.dtype, copy=False)
    return numbered(place.clip(0, bins - 1, out=place), bins)


def tally_columns(batch: Batch, bins: int, each: Callable[[int], Mapping[str, Array]]) -> Counts:
    """Adds two keys, the score column and the bin. `each` gives a column's values to sum."""
    parts = []
    for column, score in enumerate(batch.scores):
        with np.errstate(all="ignore"):
            binned = Batch([*batch.keys, equal_bins(bins, score)], batch.weights)
            parts.append(tally_sums(binned, each(column)))
    *keys, place = (
        Coded(np.concatenate([key.codes for key in own]), own[0].values)
        for own in zip(*(part.keys for part in parts), strict=True)
    )
    columns = np.repeat(np.arange(len(parts)), [len(part.n) for part in parts])
    return Counts(
        [*keys, numbered(columns, len(parts)), place],
        np.concatenate([part.n for part in parts]),
        sums={name: np.concatenate([part.sums[name] for part in parts]) for name in parts[0].sums},
    )


def as_probabilities(batch: Batch, job: Job, is_exclusive: bool) -> Batch:
    """The scores in the widest of their float types, and one more key: null, or a row's fault.

    A fault is a message, which is raised if its rows prove to have a truth.
    """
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
    fault = Coded(codes, pl.Series([None, *messages], dtype=pl.String).to_arrow())
    floats = {score.dtype for score in batch.scores if score.dtype.kind == "f"}
    dtype = np.result_type(*floats) if floats else float
    scores = [score.astype(dtype, copy=False) for score in batch.scores]
    return Batch([*batch.keys, fault], batch.weights, scores)


def read_truths(
    counts: Counts, job: Job, labels: Sequence[Label] | None, separators: str | None
) -> Truths:
    (name,), (truth, fault, *_) = job.labels, counts.keys[len(job.groups) :]
    sets = read_sets(name, truth, separators) if holds_sets(truth, separators) else None
    each = truth if sets is None else sets.labels
    bound = bind_scores(job.score_labels, name, each, labels is not None, sets is not None)
    classes, (index,) = number_labels([(name, each)], sorted(bound) if labels is None else labels)
    position = {label: at for at, label in enumerate(classes.labels[: classes.requested])}
    if unscored := sorted(position.keys() - set(bound)):
        raise InputError(f"labels= names {listed(unscored)}, for which there is no score column.")
    _require_match(name, [classes.labels[i] for i in np.unique(index) if i >= 0], bound, job)
    is_labelled = index >= 0 if sets is None else ~sets.is_null
    if messages := fault.take(is_labelled).compact().values.drop_null().to_pylist():
        raise InputError(messages[0])
    return Truths(
        number_groups(job.groups, counts.keys),
        classes,
        np.array([position.get(label, -1) for label in bound]),
        are_exclusive(truth, job, separators),
        is_labelled,
        (np.arange(len(index)) if sets is None else sets.row)[index >= 0],
        index[index >= 0],
    )


def read_bins(counts: Counts, truths: Truths, bins: int) -> Bins:
    """From counts whose last keys are the score column and the bin."""
    column, place = (to_numpy(key.decode()) for key in counts.keys[-2:])
    own = truths.column_label[column]
    kept = truths.is_labelled & (own >= 0)
    (group, label, place), cell = find_cells(
        [truths.groups.index[kept], own[kept], place[kept]],
        [truths.groups.count, len(truths.column_label), bins],
    )
    each = {"n": counts.n, "hits": counts.n * truths.have(own), **counts.sums}
    sums = {name: sum_by(cell, values[kept], len(group)) for name, values in each.items()}
    return Bins(group, label, place / bins, (place + 1) / bins, sums)


def _require_match(name: str, true: list[Label], scored: list[Label], job: Job) -> None:
    """Every row would be a negative, and its loss a believable number."""
    if len(true) > 1 and not job.has_labels and set(true).isdisjoint(scored):
        raise InputError(
            f"The scores are for {listed(scored)}, but column {name!r} holds {listed(true)}. Map "
            "its labels to their columns in scores=, or list a class that never occurs in labels=."
        )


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
