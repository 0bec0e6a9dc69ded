"""Predictions with one confidence each, and the coverage curve that they trace."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loc_metrics import formulas
from loc_metrics.classification.class_counts import find_slots
from loc_metrics.classification.confusion import read_confusion
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import count_cells, sum_by
from loc_metrics.core.groups import Groups, number_groups
from loc_metrics.core.label_checks import check_labels
from loc_metrics.core.label_sets import holds_sets, read_sets
from loc_metrics.core.labels import Classes, Label, number_labels
from loc_metrics.core.ordering import run_lengths
from loc_metrics.core.rates import class_mean, or_zero, ratio, remainder
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.scores.areas import MeanRate
from loc_metrics.scores.population import KeptScores, Population
from loc_metrics.scores.rows import ScoredRows, cell_levels, require_scores
from loc_metrics.scores.steps import Totals, accumulate, changes_of, rank_outcomes
from loc_metrics.scores.walk import Range


@dataclass(frozen=True)
class Slots:
    """A row for each class of each group, and each group's labelled weight `n`.

    A call's kind is twice the slot of its prediction, and one more if it is right.
    """

    group: Array
    support: Array
    is_reported: Array
    n: Array

    @cached_property
    def others(self) -> Array:
        return remainder(self.n[self.group], self.support)

    @cached_property
    def _counted(self) -> list[Array]:
        """Which kinds are false positives of a reported class, and which are true positives."""
        return [np.outer(self.is_reported, np.arange(2) == own).ravel() for own in range(2)]

    def precision(self, own: Range) -> Array:
        """The micro precision at each step."""
        fp, tp = (own.running(kinds)[1] for kinds in self._counted)
        return np.asarray(formulas.precision(tp, fp))

    def mean_rates(self, zero_division: float | None) -> list[MeanRate]:
        """The macro FPR and the macro recall."""
        each = (np.where(self.is_reported, own, np.nan) for own in (self.others, self.support))
        return [
            MeanRate.of(self.group, totals, parity, len(self.n), zero_division)
            for parity, totals in enumerate(each)
        ]

    def trace(self, own: Range, steps: Array | None = None) -> Totals:
        """The sums behind the curve at each step, or at these rising ones."""
        ranking = own.ranking
        # Only the totals at the wanted steps matter, so the rows before each may as well tie.
        ends = np.arange(1, len(ranking.starts) + 1)
        if steps is not None:
            ends = np.union1d(steps + 1, np.append(ranking.firsts, len(ends))[1:])
        lengths = run_lengths(np.append(0, ranking.starts[ends[:-1]])[: len(ends)], len(own.kind))
        point, kind, weights = np.arange(len(ends)).repeat(lengths), own.kind, own.weights
        if steps is not None:
            (point, kind), weights = count_cells(
                [point, kind], [len(ends), 2 * len(self.group)], weights
            )
        if len(above := own.above.nonzero()[0]):
            weights = np.append(
                np.ones(len(kind), int) if weights is None else weights, own.above[above]
            )
            point, kind = np.append(point, 0 * above), np.append(kind, own.first_kind + above)
        sums = self._sums(kind, -point, weights)
        if steps is None:
            return own.totals(sums)
        wanted = ends.searchsorted(steps + 1)
        return own.totals({name: values[wanted] for name, values in sums.items()}, steps)

    def _sums(self, kind: Array, score: Array, weights: Array | None) -> dict[str, Array]:
        """The sums at every distinct score, from each class's own steps."""
        ranking, is_right, weights = rank_outcomes(kind >> 1, score, kind & 1 == 1, weights)
        hits, misses = ranking.gains(is_right, weights)
        slot, firsts = ranking.segment, ranking.firsts
        tp, fp = ranking.so_far(hits), ranking.so_far(misses)
        is_first = np.zeros(len(slot), bool)
        is_first[firsts] = True
        changes = {
            "tp": hits,
            "fp": misses,
            "predicted": is_first,
            "precision": changes_of(formulas.precision(tp, fp), firsts),
            "recall": changes_of(formulas.recall(tp, self.support[slot] - tp), firsts),
            "fpr": changes_of(formulas.fpr(fp, self.others[slot] - fp), firsts),
        }
        if not self._are_all_reported:
            changes = {name: values * self.is_reported[slot] for name, values in changes.items()}
            changes["n"] = hits + misses
        return accumulate(
            self.group[slot] if len(self.n) > 1 else None, ranking.score, changes
        ).sums

    @cached_property
    def _are_all_reported(self) -> bool:
        return bool(self.is_reported.all())

    def measures(self, totals: Totals, zero_division: float | None) -> dict[str, Array]:
        group, sums = totals.segment, totals.sums

        def classes(is_chosen: Array) -> Array:
            return np.asarray(sum_by(self.group, is_chosen & self.is_reported, len(self.n))[group])

        n = sums["n"] if "n" in sums else sums["tp"] + sums["fp"]
        counted = {
            "precision": sums["predicted"],
            "recall": classes(self.support > 0),
            "fpr": classes(self.others > 0),
        }
        every = classes(self.is_reported)
        rates = {
            "coverage": ratio(n, self.n[group]),
            "micro_precision": formulas.precision(sums["tp"], sums["fp"]),
            **{
                f"macro_{name}": class_mean(sums[name], count, every, zero_division)
                for name, count in counted.items()
            },
        }
        # Sums of many changes can stray from 0..1 in the last digit.
        rates = {name: or_zero(rate.clip(0, 1), zero_division) for name, rate in rates.items()}
        return {"threshold": totals.threshold.astype(float), "n": n, **rates}


@dataclass(frozen=True)
class Calls:
    """The rows that have a truth and a prediction, with a segment for each group."""

    slots: Slots
    rows: Population


@dataclass(frozen=True)
class _Truths:
    """A cell has each true label that `label` lists beside it in `cell`. -1 predicts nothing."""

    classes: Classes
    is_labelled: Array
    cell: Array
    label: Array
    prediction: Array


def read_calls(
    counts: Counts, job: Job, labels: Sequence[Label] | None, separators: str | None
) -> tuple[Groups, Calls]:
    groups, truths = _read_truths(counts, job, labels, separators)
    slots, kind = _slotted(groups.index, groups.count, counts.n, truths)
    segment = slots.group.astype(np.int32).repeat(2)
    if counts.rows:
        kept = KeptScores(counts, job.scores)
        kept.require(0, kind >= 0)
        return groups, Calls(slots, kept.population([(0, kind)], segment))
    rows = ScoredRows(kind, cell_levels(counts), counts.n).take(np.flatnonzero(kind >= 0))
    require_scores((rows.score < 0).any(), job.scores[0])
    return groups, Calls(slots, Population.of_rows(rows, segment))


def _read_truths(
    counts: Counts, job: Job, labels: Sequence[Label] | None, separators: str | None
) -> tuple[Groups, _Truths]:
    truth, predicted = counts.keys[len(job.groups) :][:2]
    if not holds_sets(truth, separators):
        groups, cells = read_confusion(counts, job, labels)
        cell = np.flatnonzero(cells.is_labelled)
        return groups, _Truths(
            cells.classes, cells.is_labelled, cell, cells.truth[cell], cells.prediction
        )
    names = job.labels[0], job.labels[1]
    sets = read_sets(names[0], truth, separators)
    classes, (label, prediction) = number_labels(
        [(names[0], sets.labels), (names[1], predicted)], labels
    )
    check_labels(classes, label, prediction[~sets.is_null], names, in_sets=True)
    (cell, label), _ = count_cells(
        [sets.row[label >= 0], label[label >= 0]], [len(counts.n), len(classes.labels)]
    )
    truths = _Truths(classes, ~sets.is_null, cell, label, prediction)
    return number_groups(job.groups, counts.keys), truths


def _slotted(group: Array, groups: int, n: Array, truths: _Truths) -> tuple[Slots, Array]:
    """The slots, and each cell's kind, which is -1 if it is no call."""
    cell, classes = truths.cell, truths.classes
    called = np.flatnonzero(truths.is_labelled & (truths.prediction >= 0))
    slot_group, slot_label, slot = find_slots(
        group[np.append(cell, called)],
        np.append(truths.label, truths.prediction[called]),
        groups,
        len(classes.labels),
        classes.requested,
    )
    kind = np.full(len(n), -1)
    kind[called] = 2 * slot[len(cell) :]
    kind[cell[truths.label == truths.prediction[cell]]] += 1
    support = sum_by(slot[: len(cell)], n[cell], len(slot_group))
    is_reported = slot_label < (classes.requested or len(classes.labels))
    return Slots(
        slot_group, support, is_reported, sum_by(group, n * truths.is_labelled, groups)
    ), kind
