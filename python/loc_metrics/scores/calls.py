"""Predictions with one confidence each, and the coverage curve that they trace."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loc_metrics import formulas
from loc_metrics.classification.confusion import Confusion, read_confusion
from loc_metrics.core.arrays import Array
from loc_metrics.core.groups import Groups
from loc_metrics.core.labels import Label
from loc_metrics.core.rates import class_mean, or_zero, ratio, remainder
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.scores.rows import ScoredRows, rows_of
from loc_metrics.scores.steps import Totals, accumulate, changes_of, rank_outcomes


@dataclass(frozen=True)
class Confidences:
    """The rows that have a truth and a prediction, and the counts of all rows."""

    confusion: Confusion
    rows: ScoredRows

    def trace(self) -> Totals:
        """The sums behind the curve at every distinct score, from each class's own steps."""
        cells, rows = self.confusion, self.rows
        every, slot_of = cells.slotted
        is_right = rows.look_up(cells.truth == cells.prediction)
        slots = rows.look_up(slot_of.astype(np.int32))
        ranking, is_right, weights = rank_outcomes(slots, rows.score, is_right, rows.weights)
        hits, misses = ranking.gains(is_right, weights)
        slot, firsts = ranking.segment, ranking.firsts
        tp, fp = ranking.so_far(hits), ranking.so_far(misses)
        support, others = every.support[slot], remainder(every.n[every.group], every.support)[slot]
        is_first = np.zeros(len(slot), bool)
        is_first[firsts] = True
        changes = {
            "tp": hits,
            "fp": misses,
            "predicted": is_first,
            "precision": changes_of(formulas.precision(tp, fp), firsts),
            "recall": changes_of(formulas.recall(tp, support - tp), firsts),
            "fpr": changes_of(formulas.fpr(fp, others - fp), firsts),
        }
        if cells.classes.requested is not None:
            is_reported = (every.label < cells.classes.requested)[slot]
            changes = {name: values * is_reported for name, values in changes.items()}
            changes["n"] = hits + misses
        group = every.group[slot] if cells.groups > 1 else None
        return accumulate(group, ranking.score, changes)

    def measures(self, totals: Totals, zero_division: float | None) -> dict[str, Array]:
        classes, group, sums = self.confusion.per_class(), totals.segment, totals.sums
        n = sums["n"] if "n" in sums else sums["tp"] + sums["fp"]
        counted = {
            "precision": sums["predicted"],
            "recall": classes.total(classes.support > 0)[group],
            "fpr": classes.total(remainder(classes.n[classes.group], classes.support) > 0)[group],
        }
        every = classes.total(classes.group >= 0)[group]
        rates = {
            "coverage": ratio(n, classes.n[group]),
            "micro_precision": formulas.precision(sums["tp"], sums["fp"]),
            **{
                f"macro_{name}": class_mean(sums[name], count, every, zero_division)
                for name, count in counted.items()
            },
        }
        # Sums of many changes can stray from 0..1 in the last digit.
        rates = {name: or_zero(rate.clip(0, 1), zero_division) for name, rate in rates.items()}
        return {"threshold": totals.threshold.astype(float), "n": n, **rates}


def read_confidences(
    counts: Counts, job: Job, labels: Sequence[Label] | None
) -> tuple[Groups, Confidences]:
    groups, confusion = read_confusion(counts, job, labels)
    (rows,) = rows_of(counts, job)
    return groups, Confidences(confusion, rows.needed(confusion.is_called, job.scores[0]))
