"""A score column for each class: the rows of each class's curves, and of all classes together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array, to_numpy
from loc_metrics.core.cells import sum_by
from loc_metrics.core.groups import Groups, every_pair, number_groups, require_result_rows
from loc_metrics.core.labels import Label
from loc_metrics.core.rates import remainder
from loc_metrics.core.threads import Result, run_tasks
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError
from loc_metrics.measures.binding import BoundScores, read_scored_truth
from loc_metrics.measures.truth import TrueClasses
from loc_metrics.scores.areas import MacroRoc
from loc_metrics.scores.histograms import NO_SCORE
from loc_metrics.scores.rows import (
    LEFT_OUT,
    CurveOutcomes,
    KeptScores,
    ScoredRows,
    StoredRows,
    by_outcome,
    missing_score,
    pair_outcome,
    split_outcome,
)
from loc_metrics.scores.walk import ScoreRange, Steps, StepValues, every_step, reduce_steps

# Between these sizes, threads take a class each. Above, they share every class.
THREADED_CLASS_ROWS = range(20_000, 1 << 20)


@dataclass(frozen=True)
class ClassScores:
    """The counts of a scan, with the score column of each reported class.

    Classes go by their place in the result. What is given for each group and class is in the
    order of the result's rows: all the classes of the first group, and then those of the next.
    """

    counts: Counts
    job: Job
    groups: Groups
    bound: BoundScores

    @property
    def truth(self) -> TrueClasses:
        return self.bound.truth

    @property
    def columns(self) -> list[int]:
        return self.bound.columns

    @cached_property
    def kept(self) -> KeptScores:
        kept = KeptScores(self.counts, self.job.scores)
        for column in self.columns:
            kept.require(column, self.truth.is_labelled)
        return kept

    @cached_property
    def labelled_weight(self) -> Array:
        """Each cell's weight, or 0 if it has no truth."""
        return np.asarray(self.counts.n * self.truth.is_labelled)

    @cached_property
    def n(self) -> Array:
        """The labelled weight of the group, for each group and class."""
        n = sum_by(self.groups.index, self.labelled_weight, self.groups.count)
        return n.repeat(len(self.columns))

    @cached_property
    def positives(self) -> Array:
        """The weight of the rows that have the class, for each group and class."""
        is_reported = self.truth.member_class < len(self.columns)
        cell = self.truth.member_row[is_reported]
        row = self.groups.index[cell] * len(self.columns) + self.truth.member_class[is_reported]
        return sum_by(row, self.counts.n[cell], len(self.n))

    @cached_property
    def negatives(self) -> Array:
        return remainder(self.n, self.positives)

    def table(self, columns: Mapping[str, Array | pl.Series]) -> pl.DataFrame:
        """A result, from columns with a value for each group and class."""
        group, label = every_pair(self.groups.count, len(self.columns))
        return self.groups.table(group, {"label": self.truth.classes.series(label), **columns})

    def reduce_steps(
        self,
        values_at: StepValues,
        rule: np.ufunc,
        steps_of: Callable[[ScoreRange], Steps] = every_step,
    ) -> dict[str, Array]:
        """As `walk.reduce_steps`, for each group and class against the rest."""

        def of_class(label: int) -> dict[str, Array]:
            return reduce_steps(self.against_the_rest(label), values_at, rule, steps_of)

        return by_group_and_class(self.each_class(of_class))

    def each_class(self, work: Callable[[int], Result]) -> list[Result]:
        run = run_tasks if self.kept.size in THREADED_CLASS_ROWS else map
        return list(run(work, range(len(self.columns))))

    def against_the_rest(self, label: int) -> StoredRows:
        """A class's scores, with a curve for each group."""
        return self.of_class(label, self.truth.has(label), np.array([False, True]))

    def of_class(self, label: int, within_group: Array, is_positive: Array) -> StoredRows:
        """As `against_the_rest`, with other outcomes, which are the same in every group.

        `within_group` has the outcome of each cell, and `is_positive` a value for each outcome.
        """
        group, place = every_pair(self.groups.count, len(is_positive))
        outcome = self.groups.index * len(is_positive) + within_group
        total = sum_by(outcome, self.labelled_weight, len(group))
        outcomes = CurveOutcomes(
            group, is_positive[place], total, self.groups.count, self.kept.size
        )
        of_cells = np.where(self.truth.is_labelled, outcome, LEFT_OUT)
        return self.kept.rows([(self.columns[label], of_cells)], outcomes)

    def pooled(self, by_class: bool) -> StoredRows:
        """All classes' scores, with a curve for each group and class, or only for each group.

        Each group and class has a pair of outcomes.
        """
        classes, first_pair = len(self.columns), self.groups.index * len(self.columns)
        pair, is_positive = split_outcome(np.arange(2 * len(self.n)))
        curve, curves = (pair, len(self.n)) if by_class else (pair // classes, self.groups.count)
        if not self.counts.rows:
            rows = self._between_thresholds(first_pair)
            total = sum_by(rows.outcome, rows.weights, len(pair))
            outcomes = CurveOutcomes(curve, is_positive, total, curves, len(rows.score))
            return StoredRows.in_memory(rows, outcomes)

        def of_cells(label: int) -> Array:
            outcome = pair_outcome(first_pair + label, self.truth.has(label))
            return np.where(self.truth.is_labelled, outcome, LEFT_OUT)

        total = by_outcome(self.negatives, self.positives)
        outcomes = CurveOutcomes(curve, is_positive, total, curves, self.kept.size * classes)
        return self.kept.rows(
            zip(self.columns, map(of_cells, range(classes)), strict=True), outcomes
        )

    def macro_roc(self, pooled: CurveOutcomes, zero_division: float | None) -> MacroRoc:
        """For the outcomes of `pooled(by_class=False)`."""
        is_positive = pooled.is_positive
        totals = pooled.total[is_positive], pooled.total[~is_positive]
        return MacroRoc.of(pooled.curve[is_positive], *totals, self.groups.count, zero_division)

    def _between_thresholds(self, first_pair: Array) -> ScoredRows:
        """The cells of `count_class_scores` as rows, whose score is the thresholds passed."""
        _truth, *added = self.counts.keys[len(self.job.groups) :]
        passed, column = (to_numpy(key.decode()) for key in added)
        label = self.bound.class_of_column[column]
        is_needed = self.truth.is_labelled & (label >= 0)
        if len(unscored := column[is_needed & (passed == NO_SCORE)]):
            raise InputError(missing_score(self.job.scores[unscored[0]]))
        outcome = pair_outcome(first_pair + label, self.truth.has(label))
        rows = ScoredRows(outcome, passed, self.counts.n)
        return rows.take(np.flatnonzero(is_needed))


def by_group_and_class(classes: Sequence[dict[str, Array]]) -> dict[str, Array]:
    """From each class's values for the groups."""
    return {name: np.stack([of[name] for of in classes], axis=1).ravel() for name in classes[0]}


def read_class_scores(
    counts: Counts, job: Job, labels: Sequence[Label] | None, separators: str | None = None
) -> ClassScores:
    groups = number_groups(job.groups, counts.keys)
    bound = read_scored_truth(job, counts.keys[len(job.groups)], labels, separators)
    require_result_rows(groups.count, len(bound.columns))
    return ClassScores(counts, job, groups, bound)
