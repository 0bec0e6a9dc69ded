"""What happened to each label of each multi-label row, in counts that add up across batches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pyarrow as pa

from loc_metrics import formulas
from loc_metrics.arithmetic import apply
from loc_metrics.classification.class_counts import ClassCounts, find_slots
from loc_metrics.core.arrays import Array, is_text, to_numpy
from loc_metrics.core.cells import count_cells, sum_by
from loc_metrics.core.coded import Coded, concatenate, encode, numbered
from loc_metrics.core.groups import Groups, every_pair, number_groups
from loc_metrics.core.label_checks import check_labels
from loc_metrics.core.label_sets import refuse_vectors, split_sets
from loc_metrics.core.labels import Classes, Label, number_labels, read_labels
from loc_metrics.core.rates import mean_by, or_zero, remainder
from loc_metrics.core.series import series_to_arrow
from loc_metrics.core.unstable import Int128
from loc_metrics.counting.counts import Batch, Counts, tally
from loc_metrics.counting.job import Job
from loc_metrics.measures.binding import Place, require_places
from loc_metrics.measures.vectors import label_series
from loc_metrics.metrics import (
    AVERAGES,
    averaged_metrics,
)

IN_TRUTH, IN_PREDICTION = 1, 2
ARROW_TYPES: dict[pl.DataType, pa.DataType] = {
    pl.String(): pa.large_string(),
    pl.Boolean(): pa.bool_(),
    pl.Int64(): pa.int64(),
    pl.UInt64(): pa.uint64(),
    Int128(): pa.decimal128(38),
}


@dataclass(frozen=True)
class SetMatching:
    """How the sets of a truth column and a prediction column are compared."""

    columns: tuple[str, str]
    labels: Sequence[Label] | None
    separators: str | None

    def count(self, batch: Batch) -> Counts:
        pairs = tally(batch)
        *groups, truth, prediction = pairs.keys
        row, keys = self.entries(truth, prediction)
        return tally(Batch([*(group.take(row) for group in groups), *keys], pairs.n[row]))

    def entries(self, truth: Coded, prediction: Coded) -> tuple[Array, list[Coded]]:
        """The row of each entry, and its keys: label, tp, fp, fn and the two sides' widths.

        Each label of a row gives an entry, and the row as a whole one more, with a null label.
        """
        sides = [
            split_sets(name, column, self.separators)
            for name, column in zip(self.columns, (truth, prediction), strict=True)
        ]
        is_labelled = ~sides[0].is_null
        rows = len(is_labelled)
        named = [(name, side.labels) for name, side in zip(self.columns, sides, strict=True)]
        if not is_labelled.any() and is_text(sides[0].labels.values.type):
            # A text file gives a truth without any value as text, whatever its labels would be.
            named[0] = self.columns[0], Coded(sides[0].labels.codes, pa.nulls(0))
        classes, indices = number_labels(named, self.labels)
        scored = classes.requested or len(classes.labels)
        pairs = []
        for side, index in zip(sides, indices, strict=True):
            kept = (index >= 0) & (index < scored) & is_labelled[side.row]
            pairs.append(count_cells([side.row[kept], index[kept]], [rows, scored])[0])
        (row, label), found_in = count_cells(
            [np.concatenate(codes) for codes in zip(*pairs, strict=True)],
            [rows, scored],
            np.repeat([IN_TRUTH, IN_PREDICTION], [len(row) for row, _ in pairs]),
        )
        keys = [_label_key(classes, [side.labels for side in sides], indices, label, rows)]
        for outcome in (IN_TRUTH + IN_PREDICTION, IN_PREDICTION, IN_TRUTH):
            happened = found_in == outcome
            counts = np.append(happened, np.bincount(row[happened], minlength=rows))
            keys.append(numbered(counts, counts.max(initial=0) + 1))
        for side in sides:
            width = np.append(np.zeros(len(row), np.intp), side.width)
            keys.append(numbered(width, width.max(initial=0) + 1))
        return np.append(row, np.arange(rows)), keys


def _label_key(
    classes: Classes, sides: list[Coded], indices: list[Array], label: Array, rows: int
) -> Coded:
    """The numbered labels as Arrow values again, followed by a null for each row."""
    kind = ARROW_TYPES[classes.dtype]
    # Booleans stack with numbers only as numbers.
    sides = [
        Coded(s.codes, s.values.cast("int8")) if s.values.type == pa.bool_() else s for s in sides
    ]
    stacked = concatenate([*sides, Coded(np.zeros(1, np.intp), pa.nulls(1, kind))])
    code = np.full(len(classes.labels) + 1, stacked.codes[-1])
    code[np.concatenate([*indices, [-1]])] = stacked.codes
    code[-1] = stacked.codes[-1]
    key = Coded(code[np.append(label, np.full(rows, -1))], stacked.values).compact()
    return Coded(key.codes, key.values.cast(kind))


@dataclass(frozen=True)
class SetCounts:
    """The counts of `SetMatching.count`, with numbered groups and labels.

    `named` are the classes that the user gave a column or a place, which count in every group.
    """

    classes: Classes
    groups: int
    group: Array
    label: Array
    tp: Array
    fp: Array
    fn: Array
    is_labelled: Array
    n: Array
    named: Array

    def take(self, cells: Array) -> "SetCounts":
        names = ("group", "label", "tp", "fp", "fn", "is_labelled", "n")
        return replace(self, **{name: getattr(self, name)[cells] for name in names})

    def per_class(self) -> ClassCounts:
        each = self.take(np.flatnonzero(self.label >= 0))
        named_group, named = every_pair(self.groups, len(self.named))
        group, label, slot = find_slots(
            np.append(each.group, named_group),
            np.append(each.label, self.named[named]),
            self.groups,
            len(self.classes.labels),
            self.classes.requested,
        )
        slot = slot[: len(each.group)]
        tp, fp, fn = (sum_by(slot, each.n * c, len(group)) for c in (each.tp, each.fp, each.fn))
        n = sum_by(self.group, self.n * ((self.label < 0) & self.is_labelled), self.groups)
        return ClassCounts(group, label, tp, fp, fn, n)

    def summary(self, zero_division: float | None) -> dict[str, Array]:
        classes = self.per_class()
        items = self.take(np.flatnonzero((self.label < 0) & self.is_labelled))
        n_labels = np.bincount(classes.group, minlength=self.groups)
        counts = {"tp": items.tp, "fp": items.fp, "fn": items.fn}
        counts["tn"] = remainder(n_labels[items.group], items.tp + items.fp + items.fn)
        with np.errstate(invalid="ignore"):
            hamming_loss = formulas.hamming_loss(items.fp, items.fn, n_labels[items.group])

        def mean(values: Array) -> Array:
            values = or_zero(values.astype(float), zero_division)
            return or_zero(mean_by(items.group, values, self.groups, items.n), zero_division)

        return {
            "n": classes.n,
            "unlabelled": sum_by(self.group, self.n * ~self.is_labelled, self.groups),
            "n_labels": n_labels,
            "exact_match": mean(items.fp + items.fn == 0),
            "any_match": mean(items.tp > 0),
            "hamming_loss": mean(hamming_loss),
            **{f"item_{m.name}": mean(m.of(counts)) for m in averaged_metrics()},
            **classes.averages(averaged_metrics(), AVERAGES, zero_division),
            "item_jaccard": mean(apply(formulas.jaccard, counts)),
        }


def read_set_counts(
    counts: Counts, job: Job, labels: Sequence[Label] | None
) -> tuple[Groups, SetCounts]:
    groups = number_groups(job.groups, counts.keys)
    label_key, *numbers = counts.keys[len(job.groups) :]
    tp, fp, fn, *widths = (to_numpy(key.decode()) for key in numbers)
    truth, prediction = job.labels
    for name, width in zip(job.labels, widths, strict=True):
        if name not in job.built_sets:
            refuse_vectors(name, width)
    classes, (label,) = number_labels([(truth, label_key)], labels)
    if job.score_labels and isinstance(job.score_labels[0], Place):
        true = [classes.labels[i] for i in np.unique(label[(tp + fn > 0) & (label >= 0)])]
        require_places(len(job.score_labels), truth, true, [])
    named = np.empty(0, np.intp)
    if job.named_classes and labels is None:
        # The truth's columns and the scores may both name a class, as 1 and as "1".
        distinct = {str(name): name for name in job.named_classes}.values()
        spelled = label_series(read_labels(distinct, classes.kind, truth))
        columns = [(truth, label_key), (truth, encode(series_to_arrow(spelled)))]
        classes, (label, named) = number_labels(columns, None)
    check_labels(classes, label[tp + fn > 0], label[tp + fp > 0], (truth, prediction), in_sets=True)
    is_labelled = (label >= 0) | (widths[0] > 0)
    return groups, SetCounts(
        classes, groups.count, groups.index, label, tp, fp, fn, is_labelled, counts.n, named
    )
