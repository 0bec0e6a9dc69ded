"""One score column per class: binding the columns to labels, and each class's steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from loc_metrics import formulas
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import sum_by
from loc_metrics.core.groups import Groups, every_pair, number_groups
from loc_metrics.core.label_sets import holds_sets, read_sets
from loc_metrics.core.labels import Classes, Label, number_labels
from loc_metrics.core.ordering import run_lengths
from loc_metrics.core.rates import class_mean, ratio
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, listed
from loc_metrics.measures.score_columns import ColumnName, bind_scores
from loc_metrics.scores.rows import ScoredRows, rows_of
from loc_metrics.scores.steps import Ranking, Totals, accumulate, changes_of, rank_outcomes


def columns_by_label(scores: Any) -> dict[Any, str]:
    if isinstance(scores, Mapping):
        bound = dict(scores)
    else:
        bound = {
            ColumnName(name): name for name in ([scores] if isinstance(scores, str) else scores)
        }
    if not bound:
        raise InputError("scores= needs at least one column.")
    return bound


@dataclass(frozen=True)
class Steps:
    """One class's true and false positives at each distinct score of each group."""

    ranking: Ranking
    hits: Array
    misses: Array
    groups: int

    @cached_property
    def tp(self) -> Array:
        return self.ranking.so_far(self.hits)

    @cached_property
    def fp(self) -> Array:
        return self.ranking.so_far(self.misses)

    @cached_property
    def positives(self) -> Array:
        return self._final(self.tp)

    @cached_property
    def negatives(self) -> Array:
        return self._final(self.fp)

    def _final(self, so_far: Array) -> Array:
        firsts = self.ranking.firsts
        final = np.zeros(self.groups, so_far.dtype)
        final[self.ranking.segment[firsts]] = so_far[firsts + run_lengths(firsts, len(so_far)) - 1]
        return final

    def totals(self) -> Totals:
        return Totals(self.ranking.segment, self.ranking.score, {"tp": self.tp, "fp": self.fp})

    def outcomes(self, group: Array, tp: Array, fp: Array) -> dict[str, Array]:
        return {
            "tp": tp,
            "fp": fp,
            "fn": self.positives[group] - tp,
            "tn": self.negatives[group] - fp,
        }


def steps_of(ranking: Ranking, is_hit: Array, weights: Array | None, groups: int) -> Steps:
    return Steps(ranking, *ranking.gains(is_hit, weights), groups)


@dataclass(frozen=True)
class ClassScores:
    """The annotated rows of each class's score column.

    A cell has each label that `member_label` lists beside it in `member_cell`. With one label per
    row, `truth` is that label.
    """

    classes: Classes
    groups: int
    group: Array
    member_cell: Array
    member_label: Array
    truth: Array | None
    rows: list[ScoredRows]

    def is_positive(self, label: int) -> Array:
        """Which cells have the label."""
        has_label = np.zeros(len(self.group), bool)
        has_label[self.member_cell[self.member_label == label]] = True
        return has_label

    def ranked(self, label: int) -> tuple[Ranking, Array, Array | None]:
        """The class's ranking, and in its order which rows have the label, and their weights."""
        return self._rank(label, self.is_positive(label))

    def steps(self, label: int) -> Steps:
        return steps_of(*self.ranked(label), self.groups)

    def ranked_and_balanced(
        self, label: int, support: Array
    ) -> tuple[tuple[Ranking, Array, Array | None], Array]:
        """Also the weights by which each class that has a score column weighs 1 in all."""
        assert self.truth is not None
        scored = support.shape[1]
        codes = self.truth.clip(0, scored).astype(np.min_scalar_type(scored))
        ranking, truth, weights = self._rank(label, codes)
        share = np.nan_to_num(ratio(np.ones(1), np.pad(support, ((0, 0), (0, 1)))))
        balanced = share[ranking.row_segment, truth] if self.groups > 1 else share.ravel()[truth]
        return (
            ranking,
            truth == label,
            weights,
        ), balanced if weights is None else balanced * weights

    def support(self, n: Array) -> Array:
        """Groups by scored classes, from the weight of each cell."""
        scored = len(self.rows)
        kept = self.member_label < scored
        cell = self.member_cell[kept]
        slot = self.group[cell] * scored + self.member_label[kept]
        return sum_by(slot, n[cell], self.groups * scored).reshape(self.groups, scored)

    def _rank(self, label: int, outcome: Array) -> tuple[Ranking, Array, Array | None]:
        rows = self.rows[label]
        group = rows.look_up(self.group.astype(np.int32)) if self.groups > 1 else None
        return rank_outcomes(group, rows.score, rows.look_up(outcome), rows.weights)


def macro_roc(
    steps: Sequence[Steps], thresholds: Array | None, zero_division: float | None, rising: bool
) -> tuple[Array, dict[str, Array]]:
    """The group of each point of the classes' mean ROC curve, and the points."""
    groups = steps[0].groups
    changes: dict[str, list[Array]] = {"macro_recall": [], "macro_fpr": []}
    for own in steps:
        counts, firsts = own.outcomes(own.ranking.segment, own.tp, own.fp), own.ranking.firsts
        changes["macro_recall"].append(changes_of(formulas.recall(own.tp, counts["fn"]), firsts))
        changes["macro_fpr"].append(changes_of(formulas.fpr(own.fp, counts["tn"]), firsts))
    totals = accumulate(
        np.concatenate([own.ranking.segment for own in steps]) if groups > 1 else None,
        np.concatenate([own.ranking.score for own in steps]),
        {name: np.concatenate(parts) for name, parts in changes.items()},
    )
    if rising:
        totals = totals.rising(thresholds, groups)
    counted = {
        "macro_recall": np.sum([own.positives > 0 for own in steps], axis=0),
        "macro_fpr": np.sum([own.negatives > 0 for own in steps], axis=0),
    }
    columns = {"threshold": totals.threshold}
    for name, classes in counted.items():
        mean = class_mean(totals.sums[name], classes[totals.segment], len(steps), zero_division)
        columns[name] = mean.clip(0, 1)
    return totals.segment, columns


def read_class_scores(
    counts: Counts, job: Job, scores: Any, labels: Sequence[Label] | None, separators: str | None
) -> tuple[Groups, ClassScores]:
    groups = number_groups(job.groups, counts.keys)
    (name,), truth = job.labels, counts.keys[len(job.groups)]
    sets = read_sets(name, truth, separators) if holds_sets(truth, separators) else None
    column = [(name, truth if sets is None else sets.labels)]
    bound = bind_scores(job.score_labels, *column[0], is_fixed=labels is not None)
    position = {label: place for place, label in enumerate(bound)}
    classes, (index,) = number_labels(column, sorted(position) if labels is None else labels)
    scored = classes.labels[: classes.requested]
    if unscored := [label for label in scored if label not in position]:
        raise InputError(f"labels= names {listed(unscored)}, for which there is no score column.")
    every_pair(groups.count, len(scored))
    is_labelled = index >= 0 if sets is None else ~sets.is_null
    columns = rows_of(counts, job)
    rows = [columns[position[c]].needed(is_labelled, job.scores[position[c]]) for c in scored]
    cell = np.arange(len(index)) if sets is None else sets.row
    return groups, ClassScores(
        classes,
        groups.count,
        groups.index,
        cell[index >= 0],
        index[index >= 0],
        index if sets is None else None,
        rows,
    )
