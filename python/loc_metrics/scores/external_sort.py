"""Splitting rows that are too many to sort at once into partitions that can each be sorted alone.

This is the first half of a sample sort. The order is by curve, and then by falling score. A random
sample is put in that order, and rows at even distances in it become the splitters. One pass then
moves every row to the partition that ends with the first splitter at or after it. The same pass
adds up each partition's weights, so that each knows what lies above it without reading the others.

For example, take one curve with positives (+) and negatives (-), and the splitters 0.7 and 0.4:

    rows        0.4-  0.9+  0.1-  0.7-  0.6+  0.8+  0.2+

    partition   rows                above it
    0           0.9+  0.7-  0.8+    nothing
    1           0.4-  0.6+          2 positives, 1 negative
    2           0.1-  0.2+          3 positives, 2 negatives

Rows that tie are never parted. A score so common that it is a splitter twice gets a partition to
itself. That needs no sorting however large it is, since its weights say all there is to know.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import sum_by
from loc_metrics.core.ordering import sort_rows, thresholds_passed
from loc_metrics.scores.rows import ScoredRows, StoredBatch, StoredRows

MOST_PARTITIONS = 1024
SAMPLE_PER_PARTITION = 256
# A partition is read back from every batch, in slices that should be about this long.
SLICE_ROWS = 16_384


class CurveWeights(NamedTuple):
    """The weight of some rows of one curve in each of its outcomes, from `first_outcome` on."""

    first_outcome: int
    n: Array

    def followed_by(self, later: "CurveWeights") -> "CurveWeights":
        """The weights so far of the later rows' curve. A new curve starts afresh."""
        is_same = len(self.n) and len(later.n) and self.first_outcome == later.first_outcome
        return CurveWeights(later.first_outcome, self.n + later.n) if is_same else later


NOTHING = CurveWeights(0, np.empty(0, np.int64))


@dataclass(frozen=True)
class Partition:
    """Rows that are next to each other in the order, though not yet sorted.

    `above` is what the earlier partitions hold of the curve in which they end. If all the rows
    tie, `ties` stands for them, with one weighted row for each outcome.
    """

    rows: StoredRows
    above: CurveWeights
    ties: ScoredRows | None


def split(rows: StoredRows, size: int, above: CurveWeights) -> list[Partition]:
    """Partitions of about `size` rows, in order."""
    wanted = min(MOST_PARTITIONS, -(-rows.size // size))
    splitters = _Splitters(rows.sample(SAMPLE_PER_PARTITION * wanted), rows.outcomes.curve, wanted)
    count = len(splitters.last_curve)
    batches: list[list[StoredBatch]] = [[] for _ in range(count)]
    weights = np.zeros((count, splitters.most_outcomes), np.int64)
    for (ends, n), arrays in rows.run(splitters.distribute, SLICE_ROWS * count, arrays=3):
        weights = weights + n
        stored = partial(StoredBatch, codes=arrays[0], score=arrays[1], weights=arrays[2])
        for of_partition, start, end in zip(batches, [0, *ends], ends, strict=False):
            if end > start or not of_partition:
                of_partition.append(stored(end - start, rows=slice(start, end)))
    partitions = []
    for number, curve in enumerate(splitters.last_curve.tolist()):
        outcomes = rows.outcomes.of_curve(curve)
        n, ties = weights[number, : outcomes.stop - outcomes.start], None
        if number in splitters.only_score:
            (present,) = n.nonzero()
            score = np.full(len(present), splitters.only_score[number])
            ties = ScoredRows(outcomes.start + present, score, n[present])
        partitions.append(Partition(replace(rows, batches=batches[number]), above, ties))
        above = above.followed_by(CurveWeights(outcomes.start, n))
    return partitions


class _Splitters:
    """The splitters, as a table in which a row's partition is looked up without a search.

    The table has a line for each curve that has a splitter, and one line for all the curves between
    two such. Its columns are the intervals between `edges`, by falling score. Read line by line,
    its places are therefore in the order of the rows, and a partition is a run of places.

    Attributes:
        last_curve: The curve in which each partition ends. No other can go on into the next.
        only_score: The score of each partition that holds only one.
    """

    def __init__(self, sample: ScoredRows, curve_of: Array, partitions: int) -> None:
        order = np.lexsort((sample.score, -curve_of[sample.outcome]))[::-1]
        if len(order):
            order = order[np.arange(1, partitions) * len(order) // partitions]
        splitters = sample.take(order)
        curve = curve_of[splitters.outcome]

        # With an edge just above it too, a splitter's score has an interval to itself.
        self.edges = np.union1d(splitters.score, _next_above(splitters.score))
        split_curves = np.unique(curve)
        line = split_curves.searchsorted(curve_of) + split_curves.searchsorted(curve_of, "right")
        self.line_end = ((line + 1) * (len(self.edges) + 1) - 1).astype(np.int32)

        # A partition ends after each splitter, and also before one that is repeated.
        place, first, times = np.unique(
            self._places(splitters), return_index=True, return_counts=True
        )
        tied_place, tied = place[times > 1], first[times > 1]
        ends, source = np.unique(np.append(place + 1, tied_place), return_index=True)
        every_place = np.arange(self.line_end[-1] + 1)
        self.partition_at = ends.searchsorted(every_place, "right").astype(np.int32)
        self.last_curve = np.append(curve[np.append(first, tied)[source]], curve_of[-1])
        self.only_score = dict(
            zip(self.partition_at[tied_place].tolist(), splitters.score[tied], strict=True)
        )

        self.first_outcome = curve_of.searchsorted(self.last_curve).astype(np.int32)
        sizes = curve_of.searchsorted(self.last_curve, "right") - self.first_outcome
        self.most_outcomes = int(sizes.max())

    def distribute(self, rows: ScoredRows) -> tuple[tuple[list[int], Array], list[Array | None]]:
        """Where each partition ends and the weights of its last curve; the rows by partition."""
        count = len(self.last_curve)
        partition = self.partition_at.take(self._places(rows), mode="clip")
        _, partition, order = sort_rows(None, partition, np.arange(len(partition), dtype=np.int32))
        rows = rows.take(order.astype(np.intp))
        ends = partition.searchsorted(np.arange(count, dtype=partition.dtype), "right")

        # A partition has a counter for each outcome of its last curve. One more, in front, takes
        # the rows of earlier curves, and is dropped.
        width = 1 + self.most_outcomes
        counter = np.repeat(1 - self.first_outcome, np.diff(ends, prepend=0))
        np.add(counter, rows.outcome, out=counter, casting="unsafe")
        np.maximum(counter, 0, out=counter)
        counter += partition * width
        n = sum_by(counter, rows.weights, count * width).reshape(count, width)[:, 1:]
        return (ends.tolist(), n), [rows.outcome, rows.score, rows.weights]

    def _places(self, rows: ScoredRows) -> Array:
        place: Array = self.line_end.take(rows.outcome, mode="clip")
        place -= thresholds_passed(rows.score, self.edges)
        return place


def _next_above(score: Array) -> Array:
    if score.dtype.kind != "f":
        return np.asarray(score + (score < np.iinfo(score.dtype).max))
    with np.errstate(over="ignore"):
        return np.asarray(np.nextafter(score, score.dtype.type(np.inf)))
