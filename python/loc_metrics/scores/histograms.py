"""Counting scores between thresholds or in bins, so that no row has to be kept."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np

from loc_metrics.core.arrays import Array, is_text, to_arrow, to_numpy
from loc_metrics.core.cells import sum_by
from loc_metrics.core.coded import Coded, numbered
from loc_metrics.core.label_sets import holds_sets, split_sets
from loc_metrics.core.labels import folded
from loc_metrics.core.ordering import thresholds_passed
from loc_metrics.counting.counts import Batch, Counts, tally, tally_sums
from loc_metrics.counting.job import Job
from loc_metrics.counting.kept_rows import without_missing
from loc_metrics.measures.binding import stands_for_positive

# In place of the number of thresholds that a row passes.
NO_SCORE = -1


def count_confidences(thresholds: Array, batch: Batch, job: Job) -> Counts:
    """Adds a key: how many of the thresholds the one score passes."""
    (score,) = batch.scores
    return tally(replace(batch, keys=[*batch.keys, _passed(score, thresholds)]))


def count_class_scores(thresholds: Array, batch: Batch, job: Job, separators: str | None) -> Counts:
    """Adds two keys: how many of the thresholds a score passes, and the number of its column."""
    truth = BatchTruth(batch.keys[-1], job, separators)
    return tally_columns(batch, truth, (([_passed(p, thresholds)], {}) for p in batch.scores))


def _passed(score: Array, thresholds: Array) -> Coded:
    score, is_missing = without_missing(score)
    codes = thresholds_passed(score, thresholds)
    codes -= NO_SCORE
    values = to_arrow(np.arange(NO_SCORE, len(thresholds) + 1))
    return Coded(codes if is_missing is None else codes * ~is_missing, values)


def has_sets(truth: Coded, job: Job, separators: str | None) -> bool:
    """A batch may hold just one class, with a name such as [0,10] that passes for a list."""
    if separators or not is_text(truth.values.type):
        return holds_sets(truth, separators)
    return holds_sets(truth, None) and set(job.score_labels).isdisjoint(truth.values.to_pylist())


class BatchTruth:
    """Which values of one batch's truth have the class of each score column.

    Only the whole truth can bind the columns for certain: a text file's single labels are not yet
    typed, and "1.0" may prove to be 1. A result that rests on such a match must check it later.

    Attributes:
        positives: For each score column, the codes of the values that seem to have its class.
        is_plain: Which values mean the same to the other columns however they are typed later.
    """

    def __init__(self, truth: Coded, job: Job, separators: str | None) -> None:
        self.key, self.is_multilabel = truth, has_sets(truth, job, separators)
        self.occurs = sum_by(truth.codes, None, len(truth.values)) > 0
        value = np.flatnonzero(self.occurs)
        labels = Coded(value, truth.values)
        if self.is_multilabel:
            sets = split_sets(job.labels[0], labels, separators)
            value, labels = value[sets.row], sets.labels.compact()
        columns, found = _columns_by_label(job.score_labels), labels.values.to_pylist()
        exact = np.array([columns.get(label, -1) for label in found], np.intp)
        column = exact.copy()
        for other in np.flatnonzero(exact < 0):
            column[other] = columns.get(_as_number(found[other]), -1)
        exact, column = exact[labels.codes], column[labels.codes]
        order = np.argsort(column)
        bounds = column[order].searchsorted(np.arange(len(job.score_labels) + 1))
        self.positives = [value[order[start:end]] for start, end in pairwise(bounds)]
        self.is_plain = self.occurs & to_numpy(truth.values.is_valid())
        self.is_plain[value[column != exact if self.is_multilabel else column < 0]] = False

    def has_class(self, column: int) -> Array:
        """For each of the truth's values."""
        found = np.zeros(len(self.occurs), bool)
        found[self.positives[column]] = True
        return found

    def for_column(self, column: int) -> tuple[Array, Coded]:
        """Fewer values that tell this column as much, and each row's place among those."""
        stand_in, has_class = np.arange(len(self.occurs)), self.has_class(column)
        for side in (~has_class, has_class) if self.is_multilabel else (~has_class,):
            alike = np.flatnonzero(side & self.is_plain)
            stand_in[alike] = alike[:1]
        is_used = self.occurs & (stand_in == np.arange(len(stand_in)))
        used = np.flatnonzero(is_used)
        place = (np.cumsum(is_used) - 1).astype(np.min_scalar_type(-len(used) - 1))[stand_in]
        return used, numbered(place.take(self.key.codes), len(used))


def tally_columns(
    batch: Batch, truth: BatchTruth, columns: Iterable[tuple[Sequence[Coded], dict[str, Array]]]
) -> Counts:
    """Count each score column by some keys of its own, and sum its terms. The truth is last.

    The counts gain those keys, and then the number of the column.

    With a cell for each value of the truth beside each column, they would grow with the square of
    the classes, or with every combination of labels. But a column needs to know only whether a row
    has its class. So the first column keeps the whole truth, for the checks of labels, and in each
    other column one value stands in for all that are alike to it.
    """
    *groups, _ = batch.keys
    parts, true_codes = [], []
    for column, (keys, terms) in enumerate(columns):
        used, true = (
            truth.for_column(column) if column else (np.arange(len(truth.occurs)), truth.key)
        )
        rows = Batch([*groups, true, *keys], batch.weights)
        parts.append(tally_sums(rows, terms) if terms else tally(rows))
        true_codes.append(used[parts[-1].keys[len(groups)].codes])
    keys = [
        Coded(np.concatenate([key.codes for key in of_parts]), of_parts[0].values)
        for of_parts in zip(*(part.keys for part in parts), strict=True)
    ]
    keys[len(groups)] = Coded(np.concatenate(true_codes), truth.key.values)
    number = np.repeat(np.arange(len(parts)), [len(part.n) for part in parts])
    return Counts(
        [*keys, numbered(number, len(parts))],
        np.concatenate([part.n for part in parts]),
        sums={name: np.concatenate([part.sums[name] for part in parts]) for name in parts[0].sums},
    )


def _columns_by_label(labels: Sequence[Any]) -> dict[Any, int]:
    """A column is found under its label and, if that is only a name, under the number it spells."""
    columns = {_as_number(label): i for i, label in enumerate(labels) if type(label) is not str}
    if stands_for_positive(labels) and isinstance(_as_number(labels[0]), str):
        columns = {1: 0}
    return columns | {label: i for i, label in enumerate(labels)}


def _as_number(label: Any) -> Any:
    number = folded(str(label))
    return number if isinstance(number, Decimal) else label
