"""Confusion counts with numbered groups and labels, and what follows from them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from loc_metrics import formulas
from loc_metrics.classification.class_counts import ClassCounts, find_slots
from loc_metrics.classification.ordinal import disagreements
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import sum_by
from loc_metrics.core.groups import Groups, number_groups, require_result_rows
from loc_metrics.core.label_checks import check_labels
from loc_metrics.core.labels import Classes, Label, number_labels
from loc_metrics.core.rates import or_zero, ratio
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.metrics import (
    AVERAGES,
    averaged_metrics,
    macro_only_metrics,
)


@dataclass(frozen=True)
class Confusion:
    """A row per cell. A label of -1 is null: unannotated in the truth, else an abstention."""

    classes: Classes
    groups: int
    group: Array
    truth: Array
    prediction: Array
    n: Array

    @property
    def is_labelled(self) -> Array:
        return self.truth >= 0

    @property
    def is_called(self) -> Array:
        return self.is_labelled & (self.prediction >= 0)

    def take(self, cells: Array) -> "Confusion":
        group, truth, prediction = self.group[cells], self.truth[cells], self.prediction[cells]
        return replace(self, group=group, truth=truth, prediction=prediction, n=self.n[cells])

    def total(self, chosen: Array) -> Array:
        """Each group's weight in the chosen cells."""
        return sum_by(self.group, self.n * chosen, self.groups)

    @cached_property
    def every_class(self) -> ClassCounts:
        """The counts of all classes, whether or not `labels=` reports them."""
        is_labelled = self.is_labelled
        labelled = slice(None) if is_labelled.all() else np.flatnonzero(is_labelled)
        group, truth, prediction = (c[labelled] for c in (self.group, self.truth, self.prediction))
        n, is_right = self.n[labelled], truth == prediction
        abstains = prediction < 0
        slot_group, slot_label, slots = find_slots(
            np.tile(group, 2),
            np.append(truth, np.where(abstains, truth, prediction)),
            self.groups,
            len(self.classes.labels),
            self.classes.requested,
        )
        true_slot, predicted_slot = np.split(slots, 2)
        wrong = n * ~is_right
        return ClassCounts(
            slot_group,
            slot_label,
            tp=sum_by(true_slot[is_right], n[is_right], len(slot_group)),
            fp=sum_by(predicted_slot, wrong * ~abstains, len(slot_group)),
            fn=sum_by(true_slot, wrong, len(slot_group)),
            n=sum_by(group, n, self.groups),
        )

    def per_class(self) -> ClassCounts:
        return self.every_class.reported(self.classes.requested)

    def agreement(self, zero_division: float | None) -> dict[str, Array]:
        """The measures that take in every class, whatever `labels=` says."""
        every = self.every_class
        abstained = self.total(self.is_labelled & (self.prediction < 0))
        with np.errstate(divide="ignore", invalid="ignore"):
            measures = {
                "accuracy": formulas.recall(every.total(every.tp), every.total(every.fn)),
                "mcc": formulas.multiclass_mcc(every.total, **every.floats, abstained=abstained),
                "kappa": formulas.kappa(every.total, **every.floats),
            }
        return {name: or_zero(values, zero_division) for name, values in measures.items()}

    def weighted_kappa(self, kappa_weights: str) -> Array:
        """1 less the disagreement that is observed over that which chance would give."""
        cost = disagreements(self.classes, kappa_weights)
        cells = self.take(np.flatnonzero(self.is_labelled))
        size = cost.shape[1]
        require_result_rows(self.groups, size)
        true, predicted = (
            sum_by(
                cells.group.astype(np.intp) * size + side % size, cells.n, self.groups * size
            ).reshape(-1, size)
            for side in (cells.truth, cells.prediction)
        )
        observed = cells.total(cost[cells.truth, cells.prediction])
        return 1 - ratio(observed * true.sum(1), (true[:, :-1] @ cost * predicted).sum(1))

    def summary(
        self, zero_division: float | None, kappa_weights: str | None = None
    ) -> dict[str, Array]:
        reported, agreement = self.per_class(), self.agreement(zero_division)
        if kappa_weights is not None:
            agreement["kappa"] = or_zero(self.weighted_kappa(kappa_weights), zero_division)
        return {
            "n": reported.n,
            "unlabelled": self.total(~self.is_labelled),
            "coverage": or_zero(ratio(self.total(self.is_called), reported.n), zero_division),
            "n_labels": np.bincount(reported.group, minlength=self.groups),
            **agreement,
            **reported.averages(averaged_metrics(), AVERAGES, zero_division),
            **reported.averages(macro_only_metrics(), ["macro"], zero_division),
            "n_never_predicted": reported.total(reported.tp + reported.fp == 0),
        }


def read_confusion(
    counts: Counts, job: Job, labels: Iterable[Label] | None
) -> tuple[Groups, Confusion]:
    groups = number_groups(job.groups, counts.keys)
    columns = list(zip(job.labels, counts.keys[len(job.groups) :], strict=False))
    classes, (truth, prediction) = number_labels(columns, labels)
    check_labels(classes, truth, prediction[truth >= 0], (columns[0][0], columns[1][0]))
    return groups, Confusion(classes, groups.count, groups.index, truth, prediction, counts.n)
