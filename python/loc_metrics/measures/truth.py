"""Which classes a truth has, whether it holds one label in each row or several."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import count_cells
from loc_metrics.core.coded import Coded
from loc_metrics.core.label_checks import check_labels
from loc_metrics.core.label_sets import holds_sets, refuse_vectors, split_sets
from loc_metrics.core.labels import Classes, Label, number_labels
from loc_metrics.counting.job import Job


@dataclass(frozen=True)
class TrueClasses:
    """The classes of some rows, or of the cells of some counts, as numbers into `classes.labels`.

    Row `member_row[i]` has the class `member_class[i]`. No pair is listed twice, and the pairs are
    in the order of the rows. A labelled row of a multi-label truth may have no class at all.
    `predicted` has the class in each row of each prediction column, or -1 for an abstention.
    """

    classes: Classes
    is_multilabel: bool
    is_labelled: Array
    member_row: Array
    member_class: Array
    predicted: list[Array]

    @property
    def occurring(self) -> list[Label]:
        """The classes that are true in some row."""
        return [self.classes.labels[number] for number in np.unique(self.member_class)]

    @property
    def class_of_row(self) -> Array:
        """For a truth with one label per row, its class, or -1 where the row is unlabelled."""
        assert not self.is_multilabel
        found = np.full(len(self.is_labelled), -1, np.int32)
        found[self.member_row] = self.member_class
        return found

    def starting_with(self, labels: list[Label]) -> "TrueClasses":
        """The same truth with these classes first, as if `labels=` had asked for them."""
        old = self.classes
        ordered = list(dict.fromkeys([*labels, *old.labels]))
        number_of = {label: number for number, label in enumerate(ordered)}
        renumber = np.array([*map(number_of.get, old.labels), -1], np.int32)
        kind = type(labels[0])
        dtype = old.dtype if kind is old.kind else pl.Series(labels).dtype
        return replace(
            self,
            classes=Classes(ordered, len(labels), dtype, kind),
            member_class=renumber[self.member_class],
            predicted=[renumber[prediction] for prediction in self.predicted],
        )

    def has(self, class_number: Array | int) -> Array:
        """Which rows have this class. An array asks about another class in each row."""
        found = np.zeros(len(self.is_labelled), bool)
        is_array = isinstance(class_number, np.ndarray)
        asked = np.take(class_number, self.member_row) if is_array else class_number
        found[self.member_row[asked == self.member_class]] = True
        return found


def read_truth(
    job: Job,
    truth: Coded,
    labels: Iterable[Label] | None = None,
    separators: str | None = None,
    predictions: Sequence[Coded] = (),
    has_one_label: bool = False,
) -> TrueClasses:
    """Number the classes of the job's whole truth, and of predictions with one label per row.

    The classes in `labels` come first. Each prediction is held to the label rules. If the
    measure `has_one_label` in each row, a truth of lists is refused.
    """
    name, is_multilabel = job.labels[0], not has_one_label and holds_sets(truth, separators)
    sets = split_sets(name, truth, separators) if is_multilabel else None
    if sets is not None and name not in job.built_sets:
        refuse_vectors(name, sets.width)
    columns = [(name, truth if sets is None else sets.labels)]
    columns += zip(job.labels[1:], predictions, strict=False)
    classes, (true_class, *predicted) = number_labels(columns, labels)

    is_class = true_class >= 0
    if sets is None:
        is_labelled, members = is_class, [np.flatnonzero(is_class), true_class[is_class]]
    else:
        is_labelled = ~sets.is_null
        pairs = [sets.row[is_class], true_class[is_class]]
        members, _ = count_cells(pairs, [len(is_labelled), len(classes.labels)])
    for prediction_name, prediction in zip(job.labels[1:], predicted, strict=False):
        names = name, prediction_name
        check_labels(classes, true_class, prediction[is_labelled], names, is_multilabel)
    member_row, member_class = members
    return TrueClasses(classes, is_multilabel, is_labelled, member_row, member_class, predicted)
