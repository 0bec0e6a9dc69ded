"""Finding a few coverage targets without sorting all the rows."""

from dataclasses import replace

import numpy as np

from loc_metrics.arithmetic import ROUNDING
from loc_metrics.classification.confusion import Confusion
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import count_cells, sum_by
from loc_metrics.core.rates import ratio
from loc_metrics.core.threads import run_tasks, slices
from loc_metrics.scores.calls import Confidences
from loc_metrics.scores.rows import ScoredRows, levels

MOST_BINS = 1024
FEWEST_BINS = 16
ROWS_PER_BIN = 64


def narrowed(calls: Confidences, targets: Array) -> Confidences:
    """Fewer rows that give the same curve where it reaches these coverages.

    A histogram finds the bin in which each target is reached. Only those bins keep their rows.
    All that lies between two of them is counted at the top score of the lower one.
    """
    cells, rows = calls.confusion, calls.rows
    bins = min(MOST_BINS, len(rows.cell) // (ROWS_PER_BIN * max(cells.groups, 1)))
    if bins < FEWEST_BINS:
        return calls
    sample = np.sort(rows.score[:: max(1, len(rows.cell) // (32 * bins))])
    edges = np.unique(sample[np.arange(1, bins) * len(sample) // bins])
    shape = (cells.groups, len(edges) + 1)
    first_bin = (cells.group * shape[1]).astype(np.int32)
    pieces = [
        rows.take(piece) for piece in slices(len(rows.cell), max(1 << 19, 8 * shape[0] * shape[1]))
    ]

    def histogram(piece: ScoredRows) -> tuple[Array, Array]:
        slot = levels(piece.score, edges)
        slot += first_bin.take(piece.cell)
        return slot, sum_by(slot, piece.weights, shape[0] * shape[1])

    slots, histograms = zip(*run_tasks(histogram, pieces), strict=True)
    is_exact = _deciding_bins(np.sum(histograms, axis=0).reshape(shape), cells, targets)
    # Zone 0 lies below every target, and each later zone above one more deciding bin.
    zone_of = np.cumsum(is_exact, axis=1, dtype=np.int32)
    zones = int(zone_of.max()) + 1
    passing_zone = np.where(is_exact, 0, zone_of).ravel()

    def split(task: tuple[ScoredRows, Array]) -> tuple[ScoredRows, Array, list[Array], Array]:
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
        calls,
        rows=ScoredRows(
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
