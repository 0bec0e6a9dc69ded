"""One score column per class: binding the columns to labels, and each class's rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import count_cells, sum_by
from loc_metrics.core.groups import Groups, number_groups, require_result_rows
from loc_metrics.core.label_sets import holds_sets, read_sets
from loc_metrics.core.labels import Classes, Label, number_labels
from loc_metrics.core.rates import remainder
from loc_metrics.core.threads import Result, run_tasks
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, listed
from loc_metrics.measures.score_columns import bind_scores
from loc_metrics.scores.class_levels import read_columns
from loc_metrics.scores.population import KeptScores, Population, tolerance
from loc_metrics.scores.rows import ScoredRows, cell_levels, require_scores

# Between these sizes, threads take a class each. Above, they share every class.
THREADED_CLASS_ROWS = range(20_000, 1 << 20)


@dataclass(frozen=True)
class ClassScores:
    """The cells of the counts, and the score column of each reported class.

    A cell has each label that `member_label` lists beside it in `member_cell`, sorted by label.
    With one label per row, `truth` is that label. A slot is a reported class of a group.
    """

    counts: Counts
    job: Job
    groups: Groups
    classes: Classes
    columns: list[int]
    is_labelled: Array
    member_cell: Array
    member_label: Array
    truth: Array | None

    @cached_property
    def kept(self) -> KeptScores:
        kept = KeptScores(self.counts, self.job.scores)
        for column in self.columns:
            kept.require(column, self.is_labelled)
        return kept

    @cached_property
    def n(self) -> Array:
        """Each group's labelled weight."""
        return sum_by(self.groups.index, self.counts.n * self.is_labelled, self.groups.count)

    @cached_property
    def positives(self) -> Array:
        """Groups by reported classes."""
        shape = self.groups.count, len(self.columns)
        is_scored = self.member_label < shape[1]
        cell = self.member_cell[is_scored]
        slot = self.groups.index[cell] * shape[1] + self.member_label[is_scored]
        return sum_by(slot, self.counts.n[cell], shape[0] * shape[1]).reshape(shape)

    @cached_property
    def negatives(self) -> Array:
        return remainder(self.n[:, None], self.positives)

    @property
    def tolerance(self) -> float:
        return tolerance(self.kept.size, self.counts.n)

    def is_positive(self, label: int) -> Array:
        """Which cells have the label."""
        has_label = np.zeros(len(self.is_labelled), bool)
        has_label[self.member_cell[slice(*self.member_label.searchsorted([label, label + 1]))]] = 1
        return has_label

    def each_class(self, work: Callable[[int], Result]) -> list[Result]:
        run = run_tasks if self.kept.size in THREADED_CLASS_ROWS else map
        return list(run(work, range(len(self.columns))))

    def against_the_rest(self, label: int) -> Population:
        """A class's scores, with a segment for each group. Odd kinds have the label."""
        return self.by_outcome(label, self.is_positive(label), 2)

    def by_outcome(self, label: int, outcome: Array, outcomes: int) -> Population:
        """A class's scores, with a segment for each group, whose kinds are the cells' outcomes."""
        kind = np.where(self.is_labelled, self.groups.index * outcomes + outcome, -1)
        segment = np.arange(self.groups.count, dtype=np.int32).repeat(outcomes)
        return self.kept.population([(self.columns[label], kind)], segment)

    def pooled(self, by_class: bool) -> tuple[Population, Array]:
        """All the scores, with a segment for each slot or group, and the weight of each kind.

        A kind is twice the slot, and one more if the row has that class.
        """
        count = len(self.columns)
        segment = np.arange(self.groups.count * count, dtype=np.int32).repeat(2)
        segment = segment if by_class else segment // count
        first = self.groups.index * (2 * count)
        if self.counts.rows:
            kinds = (
                (column, np.where(self.is_labelled, first + 2 * c + self.is_positive(c), -1))
                for c, column in enumerate(self.columns)
            )
            totals = np.stack([self.negatives, self.positives], axis=2).ravel()
            return self.kept.population(kinds, segment), totals
        # Between thresholds, each cell is a row of one score column.
        (column, is_other), level = read_columns(self.counts), cell_levels(self.counts)
        label_of = np.full(len(self.job.scores), -1)
        label_of[self.columns] = np.arange(count)
        label = label_of[column]
        is_needed = (self.is_labelled | is_other) & (label >= 0)
        for unscored in column[is_needed & (level < 0)][:1]:
            require_scores(True, self.job.scores[unscored])
        kind = first + 2 * label
        kind[self.member_cell[label[self.member_cell] == self.member_label]] += 1
        rows = ScoredRows(kind, level, self.counts.n).take(np.flatnonzero(is_needed))
        return Population.of_rows(rows, segment), sum_by(rows.cell, rows.weights, len(segment))


def read_class_scores(
    counts: Counts, job: Job, labels: Sequence[Label] | None, separators: str | None
) -> tuple[Groups, ClassScores]:
    groups = number_groups(job.groups, counts.keys)
    (name,), truth = job.labels, counts.keys[len(job.groups)]
    sets = read_sets(name, truth, separators) if holds_sets(truth, separators) else None
    each = truth if sets is None else sets.labels
    bound = bind_scores(job.score_labels, name, each, labels is not None, sets is not None)
    position = {label: place for place, label in enumerate(bound)}
    classes, (index,) = number_labels([(name, each)], sorted(bound) if labels is None else labels)
    scored = classes.labels[: classes.requested]
    if unscored := [label for label in scored if label not in position]:
        raise InputError(f"labels= names {listed(unscored)}, for which there is no score column.")
    require_result_rows(groups.count, len(scored))
    cell, is_member = np.arange(len(index)) if sets is None else sets.row, index >= 0
    (member_label, member_cell), _ = count_cells(
        [index[is_member], cell[is_member]], [len(classes.labels), len(counts.n)]
    )
    return groups, ClassScores(
        counts,
        job,
        groups,
        classes,
        [position[label] for label in scored],
        is_member if sets is None else ~sets.is_null,
        member_cell,
        member_label,
        index if sets is None else None,
    )
