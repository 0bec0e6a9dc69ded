"""The points of the coverage curve at which targets are reached."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import count_cells, sum_by
from loc_metrics.core.groups import require_result_rows
from loc_metrics.core.rates import ratio
from loc_metrics.scores.calls import Calls
from loc_metrics.scores.population import Population, StoredBatch, tolerance
from loc_metrics.scores.rows import ScoredRows, levels
from loc_metrics.scores.steps import Totals
from loc_metrics.scores.walk import Range, walk

MOST_BINS = 1024
FEWEST_BINS = 16
ROWS_PER_BIN = 64
MOST_COUNTERS = 1 << 20


class Reached(NamedTuple):
    """Points, and the row of each in a table with every group's targets."""

    points: Totals
    row: Array


def coverage_targets(calls: Calls, targets: Array) -> Reached:
    """The first step that reaches each coverage."""
    n = calls.slots.n
    least = targets - tolerance(calls.rows.size, n)

    def coverage(own: Range) -> Array:
        return np.asarray(own.running()[1] / n[own.ranking.segment])

    thinned = replace(calls, rows=_thinned(calls.rows, n, least))
    return _reached(thinned, least, coverage, is_last=False)


def precision_targets(calls: Calls, targets: Array) -> Reached:
    """The last step that reaches each micro precision."""
    least = targets - tolerance(calls.rows.size, calls.slots.n)
    return _reached(calls, least, calls.slots.precision, is_last=True)


def _reached(calls: Calls, least: Array, rate: Callable[[Range], Array], is_last: bool) -> Reached:
    slots, count = calls.slots, len(least)
    require_result_rows(len(slots.n), count)

    def visit(own: Range) -> Reached:
        values, firsts = rate(own), own.ranking.firsts
        # A step serves every target up to its level, so few steps are worth a look.
        level = levels(np.where(np.isnan(values), -np.inf, values), least)
        is_edge = np.append(level[1:] != level[:-1], True)[: len(level)]
        is_edge[firsts - 1] = True
        edges = np.flatnonzero(is_edge if is_last else np.roll(is_edge, 1))
        choose, nothing = (np.maximum, -1) if is_last else (np.minimum, len(level))
        step = np.full((len(firsts), count + 1), nothing)
        choose.at(step, (firsts.searchsorted(edges, "right") - 1, level[edges]), edges)
        step = choose.accumulate(step[:, :0:-1], axis=1)[:, ::-1]
        segment, target = np.nonzero(step != nothing)
        steps, point = np.unique(step[segment, target], return_inverse=True)
        row = own.segments[segment].astype(np.intp) * count + target
        return Reached(slots.trace(own, steps).take(point), row)

    points, rows = zip(*walk(calls.rows, visit), strict=True)
    order = -1 if is_last else 1
    row, chosen = np.unique(np.concatenate(rows)[::order], return_index=True)
    every = Totals.joined(points)
    return Reached(every.take(np.arange(len(every.segment))[::order][chosen]), row)


@dataclass(frozen=True)
class _Bins:
    """A row's bin is `first[kind]` and the number of `edges` that its score passes."""

    edges: Array
    first: Array
    count: int

    def of(self, rows: ScoredRows) -> Array:
        place = levels(rows.score, self.edges)
        place += self.first.take(rows.cell, mode="clip")
        return place


def _thinned(rows: Population, n: Array, least: Array) -> Population:
    """Fewer rows to walk, which give the same curve where it reaches these coverages.

    A histogram finds the bins in which a target is reached, and only those keep their rows. All
    that lies between two of them becomes one step.
    """
    each = min(MOST_BINS, min(rows.size // ROWS_PER_BIN, MOST_COUNTERS) // max(len(n), 1))
    if each < FEWEST_BINS or each < 2 * len(least):
        return rows
    sample = np.sort(rows.sample(16 * each).score)
    edges = np.unique(sample[np.arange(1, each) * len(sample) // each] if len(sample) else sample)
    shape = len(n), len(edges) + 1
    bins = _Bins(edges, rows.segment * np.int32(shape[1]), shape[0] * shape[1])
    parts = rows.run(partial(_histogram, bins), 2 * bins.count)
    histogram = np.reshape(sum(part for part, _ in parts), shape)
    with_bin = ratio(np.cumsum(histogram[:, ::-1], axis=1)[:, ::-1], n[:, None])
    above_bin, margin = with_bin - ratio(histogram, n[:, None]), 2 * tolerance(rows.size, n)
    reached = least.searchsorted(with_bin + margin, "right")
    decides = (histogram > 0) & (reached > least.searchsorted(above_bin - margin))
    # Zone 0 lies below every target, and each later zone above one more deciding bin.
    zone = np.cumsum(decides, axis=1, dtype=np.int32)
    floor = np.zeros((shape[0], zone.max() + 1), rows.dtype)
    group, level = decides[:, :-1].nonzero()
    floor[group, zone[group, level]] = edges[level]
    thin = partial(_thin, bins, np.where(decides, -1, zone).ravel(), floor, rows.segment)
    batches = [StoredBatch(size, *arrays) for size, arrays in rows.run(thin, arrays=3)]
    return replace(rows, batches=batches)


def _histogram(bins: _Bins, rows: ScoredRows) -> tuple[Array, tuple[()]]:
    return sum_by(bins.of(rows), rows.weights, bins.count), ()


def _thin(
    bins: _Bins, zone_of: Array, floor: Array, segment: Array, rows: ScoredRows
) -> tuple[int, list[Array]]:
    """The rows of zone -1, and each kind's weight in each zone above 0, at the zone's floor."""
    zone = zone_of.take(bins.of(rows), mode="clip")
    kept = rows.take(np.flatnonzero(zone < 0))
    np.maximum(zone, 0, out=zone)
    (kind, zone), n = count_cells([rows.cell, zone], [len(segment), floor.shape[1]], rows.weights)
    kind, zone, n = (values[zone > 0] for values in (kind, zone, n))
    weights = np.ones(len(kept.cell), np.int64) if kept.weights is None else kept.weights
    return len(weights) + len(n), [
        np.append(kept.cell, kind.astype(kept.cell.dtype)),
        np.append(kept.score, floor[segment[kind], zone]),
        np.append(weights, n),
    ]
