"""Predictions with one confidence each, and the coverage curve that they trace."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from loc_metrics import formulas
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.class_counts import or_zero, ratio, remainder
from loc_metrics.confusion import Confusion, read_confusion
from loc_metrics.counting.buffers import Array
from loc_metrics.counting.cells import count_cells, sum_by
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.groups import Groups
from loc_metrics.labels import Label
from loc_metrics.parallel import run_tasks, slices
from loc_metrics.scores.ranking import Totals, accumulate, changes_of, rank_outcomes
from loc_metrics.scores.rows import Rows, levels, rows_of

MOST_BINS = 1024
FEWEST_BINS = 16
ROWS_PER_BIN = 64


@dataclass(frozen=True)
class Calls:
    """The rows that have a truth and a prediction, and the counts of all rows."""

    confusion: Confusion
    rows: Rows

    def trace(self) -> Totals:
        """The sums behind the curve at every distinct score, from each class's own steps."""
        cells, rows = self.confusion, self.rows
        every, slot_of = cells.slotted
        is_right = (cells.truth == cells.prediction).take(rows.cell)
        slots = slot_of.astype(np.int32).take(rows.cell)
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

    def measures(self, totals: Totals, zero_division: int | None) -> dict[str, Array]:
        classes, group, sums = self.confusion.per_class(), totals.segment, totals.sums
        n = sums["n"] if "n" in sums else sums["tp"] + sums["fp"]
        counted = {
            "precision": sums["predicted"],
            "recall": classes.total(classes.support > 0)[group],
            "fpr": classes.total(remainder(classes.n[classes.group], classes.support) > 0)[group],
        }
        if zero_division is not None:
            counted = dict.fromkeys(counted, classes.total(classes.group >= 0)[group])
        rates = {
            "coverage": ratio(n, classes.n[group]),
            "micro_precision": formulas.precision(sums["tp"], sums["fp"]),
            **{f"macro_{name}": ratio(sums[name], count) for name, count in counted.items()},
        }
        # Sums of many changes can stray from 0..1 in the last digit.
        rates = {name: or_zero(rate.clip(0, 1), zero_division) for name, rate in rates.items()}
        return {"threshold": totals.threshold.astype(float), "n": n, **rates}

    def narrowed(self, targets: Array) -> "Calls":
        """Fewer rows that give the same curve where it reaches these coverages.

        A histogram finds the bin in which each target is reached. Only those bins keep their rows.
        All that lies between two of them is counted at the top score of the lower one.
        """
        cells, rows = self.confusion, self.rows
        bins = min(MOST_BINS, len(rows.cell) // (ROWS_PER_BIN * max(cells.groups, 1)))
        if bins < FEWEST_BINS:
            return self
        sample = np.sort(rows.score[:: max(1, len(rows.cell) // (32 * bins))])
        edges = np.unique(sample[np.arange(1, bins) * len(sample) // bins])
        shape = (cells.groups, len(edges) + 1)
        first_bin = (cells.group * shape[1]).astype(np.int32)
        pieces = [
            rows.take(piece)
            for piece in slices(len(rows.cell), max(1 << 19, 8 * shape[0] * shape[1]))
        ]

        def histogram(piece: Rows) -> tuple[Array, Array]:
            slot = levels(piece.score, edges)
            slot += first_bin.take(piece.cell)
            size = shape[0] * shape[1]
            if piece.weights is None:
                return slot, np.bincount(slot, minlength=size)
            return slot, sum_by(slot, piece.weights, size)

        slots, histograms = zip(*run_tasks(histogram, pieces), strict=True)
        is_exact = _deciding_bins(np.sum(histograms, axis=0).reshape(shape), cells, targets)
        # Zone 0 lies below every target, and each later zone above one more deciding bin.
        zone_of = np.cumsum(is_exact, axis=1, dtype=np.int32)
        zones = int(zone_of.max()) + 1
        passing_zone = np.where(is_exact, 0, zone_of).ravel()

        def split(task: tuple[Rows, Array]) -> tuple[Rows, Array, list[Array], Array]:
            piece, slot = task
            exact = np.flatnonzero(is_exact.ravel().take(slot))
            codes = [piece.cell, passing_zone.take(slot)]
            (cell, zone), n = count_cells(codes, [len(cells.n), zones], piece.weights)
            above = zone > 0
            return piece.take(exact), slot[exact], [cell[above], zone[above]], n[above]

        kept, kept_slots, counted, ns = zip(
            *run_tasks(split, zip(pieces, slots, strict=True)), strict=True
        )
        score, slot = np.concatenate([piece.score for piece in kept]), np.concatenate(kept_slots)
        top = np.full((shape[0], zones), rows.score.min() if len(score) == 0 else score.min())
        np.maximum.at(top.ravel(), slot // shape[1] * zones + zone_of.ravel()[slot], score)
        cell, zone = map(np.concatenate, zip(*counted, strict=True))
        weights = [np.ones(len(p.cell), np.int64) if p.weights is None else p.weights for p in kept]
        return replace(
            self,
            rows=Rows(
                np.concatenate([*(piece.cell for piece in kept), cell]),
                np.append(score, top[cells.group[cell], zone]),
                np.concatenate([*weights, *ns]),
            ),
        )


def _deciding_bins(histogram: Array, cells: Confusion, targets: Array) -> Array:
    """The bins in which a target is reached, give or take rounding."""
    n = cells.total(cells.is_labelled)[:, None]
    with_bin = ratio(np.cumsum(histogram[:, ::-1], axis=1)[:, ::-1], n)
    above_bin = with_bin - ratio(histogram, n)
    margin = 1000 * ROUNDING
    reached = np.searchsorted(targets, with_bin + margin, "right")
    return np.asarray((histogram > 0) & (reached > np.searchsorted(targets, above_bin - margin)))


def read_calls(counts: Counts, job: Job, labels: Sequence[Label] | None) -> tuple[Groups, Calls]:
    groups, confusion = read_confusion(counts, job, labels)
    (rows,) = rows_of(counts, job)
    return groups, Calls(confusion, rows.needed(confusion.is_called, job.scores[0]))
