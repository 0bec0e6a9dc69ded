"""True and false positives and negatives per group and class, and the metrics made of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import find_cells, sum_by
from loc_metrics.core.groups import every_pair
from loc_metrics.core.rates import mean_by, or_zero, remainder
from loc_metrics.metrics import Metric, per_class_metrics


def find_slots(
    group: Array, label: Array, groups: int, labels: int, requested: int | None
) -> tuple[Array, Array, Array]:
    """The group and the label of each slot, and each entry's slot.

    A slot is a row of the result: a label that occurs in a group, or was requested.
    """
    entries = len(group)
    if requested:
        extra_group, extra_label = every_pair(groups, requested)
        group, label = np.append(group, extra_group), np.append(label, extra_label)
    (slot_group, slot_label), slot = find_cells([group, label], [groups, labels])
    return slot_group, slot_label, slot[:entries]


@dataclass(frozen=True)
class ClassCounts:
    """A row per class of each group, in order; `n` is each group's labelled weight."""

    group: Array
    label: Array
    tp: Array
    fp: Array
    fn: Array
    n: Array

    @cached_property
    def support(self) -> Array:
        return np.asarray(self.tp + self.fn)

    @cached_property
    def outcomes(self) -> dict[str, Array]:
        tn = remainder(self.n[self.group], self.support + self.fp)
        return {"tp": self.tp, "fp": self.fp, "fn": self.fn, "tn": tn}

    @cached_property
    def floats(self) -> dict[str, Array]:
        return {name: counts.astype(float, copy=False) for name, counts in self.outcomes.items()}

    def reported(self, requested: int | None) -> "ClassCounts":
        """Only the first `requested` labels, or all of them."""
        return self if requested is None else self.where(self.label < requested)

    def where(self, kept: Array) -> "ClassCounts":
        columns = (self.group, self.label, self.tp, self.fp, self.fn)
        group, label, tp, fp, fn = (column[kept] for column in columns)
        return ClassCounts(group, label, tp, fp, fn, self.n)

    def total(self, values: Array) -> Array:
        return sum_by(self.group, values, len(self.n))

    def metrics(self, zero_division: float | None) -> dict[str, Array]:
        return {
            metric.name: or_zero(metric.of(self.floats), zero_division)
            for metric in per_class_metrics()
        }

    def averages(
        self,
        metrics: Iterable[Metric],
        kinds: Iterable[str],
        zero_division: float | None,
    ) -> dict[str, Array]:
        """Columns named `<kind>_<metric>`, with a row per group."""
        each = {metric: or_zero(metric.of(self.floats), zero_division) for metric in metrics}
        columns = {}
        for kind in kinds:
            pooled = {k: self.total(v) for k, v in self.floats.items()} if kind == "micro" else {}
            weights = self.support if kind == "weighted" else None
            for metric, values in each.items():
                if pooled:
                    average = metric.of(pooled)
                else:
                    average = mean_by(self.group, values, len(self.n), weights)
                columns[f"{kind}_{metric.name}"] = or_zero(average, zero_division)
        return columns
