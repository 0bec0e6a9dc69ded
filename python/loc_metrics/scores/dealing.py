"""Dealing rows out to ranges of about equal size, and counting what lies above each."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import sum_by
from loc_metrics.core.ordering import sort_rows
from loc_metrics.scores.population import Population, StoredBatch
from loc_metrics.scores.rows import ScoredRows, levels

MOST_SHARES = 1024
SAMPLE_PER_SHARE = 256
# A share is read back from every batch, in slices that should be about this long.
SLICE_ROWS = 16_384


class Above(NamedTuple):
    """The weight of a segment's earlier rows in each of its kinds."""

    first_kind: int
    n: Array

    def followed_by(self, later: "Above") -> "Above":
        is_same = len(self.n) and len(later.n) and self.first_kind == later.first_kind
        return Above(later.first_kind, self.n + later.n) if is_same else later


NOTHING = Above(0, np.empty(0, np.int64))


@dataclass(frozen=True)
class Share:
    """The rows of a range. If they all tie, however many they are, `ties` has one for each kind."""

    rows: Population
    above: Above
    ties: ScoredRows | None


@dataclass(frozen=True)
class _Cuts:
    """A row's share is `share_at[start[kind] - level]`, where the level is among the `edges`.

    Each share ends in a segment whose kinds begin at `first_kind`, and are at most `width`.
    """

    edges: Array
    start: Array
    share_at: Array
    first_kind: Array
    width: int


def deal(rows: Population, size: int, above: Above) -> list[Share]:
    """Shares of about `size` rows, by segment and falling score."""
    wanted = min(MOST_SHARES, -(-rows.size // size))
    sample = rows.sample(SAMPLE_PER_SHARE * wanted)
    cuts, tied = _cuts(sample, rows.segment, wanted)
    count = len(cuts.first_kind)
    batches: list[list[StoredBatch]] = [[] for _ in range(count)]
    totals = np.zeros((count, cuts.width), np.int64)
    for (ends, n), (kind, score, weights) in rows.run(
        partial(_deal_batch, cuts), SLICE_ROWS * count, 3
    ):
        totals = totals + n
        for own, start, end in zip(batches, [0, *ends], ends, strict=False):
            if end > start or not own:
                own.append(StoredBatch(end - start, kind, score, weights, rows=slice(start, end)))
    shares = []
    for place, (first, n) in enumerate(zip(cuts.first_kind.tolist(), totals, strict=True)):
        n = n[: np.count_nonzero(rows.segment[first : first + len(n)] == rows.segment[first])]
        ties = None
        if place in tied:
            (kinds,) = n.nonzero()
            ties = ScoredRows(first + kinds, np.full(len(kinds), tied[place]), n[kinds])
        shares.append(Share(replace(rows, batches=batches[place]), above, ties))
        above = above.followed_by(Above(first, n))
    return shares


def _cuts(sample: ScoredRows, segment: Array, wanted: int) -> tuple[_Cuts, dict[int, np.generic]]:
    """Cuts at the sample's quantiles, and the score of each share that holds only one."""
    order = np.lexsort((sample.score, -segment[sample.cell].astype(np.int64)))[::-1]
    chosen = order[np.arange(1, wanted) * len(order) // wanted] if len(order) else order
    kind, score = sample.cell[chosen], sample.score[chosen]
    if score.dtype.kind == "f":
        with np.errstate(over="ignore"):
            following = np.nextafter(score, score.dtype.type(np.inf))
    else:
        following = score + (score < np.iinfo(score.dtype).max)
    edges, cut_segments = np.union1d(score, following), np.unique(segment[kind])
    # A segment that is cut has a place for each level, and so have all between two such together.
    band = cut_segments.searchsorted(segment) + cut_segments.searchsorted(segment, "right")
    start = (band + 1) * (len(edges) + 1) - 1
    place, first, times = np.unique(
        start[kind] - levels(score, edges), return_index=True, return_counts=True
    )
    is_tied = times > 1
    bounds, source = np.unique(np.append(place + 1, place[is_tied]), return_index=True)
    ending = np.append(segment[kind[np.append(first, first[is_tied])[source]]], segment[-1])
    first_kind = segment.searchsorted(ending)
    share_at = bounds.searchsorted(np.arange(start[-1] + 1), "right")
    width = int((segment.searchsorted(ending, "right") - first_kind).max())
    tied = dict(zip(share_at[place[is_tied]].tolist(), score[first[is_tied]], strict=True))
    return _Cuts(edges, start.astype(np.int32), share_at.astype(np.int32), first_kind, width), tied


def _deal_batch(
    cuts: _Cuts, rows: ScoredRows
) -> tuple[tuple[list[int], Array], list[Array | None]]:
    """Where each share ends and its last segment's weight in each kind; the rows by share."""
    count, width = len(cuts.first_kind), cuts.width + 1
    place = cuts.start.take(rows.cell, mode="clip")
    place -= levels(rows.score, cuts.edges)
    share = cuts.share_at.take(place, mode="clip")
    _, share, order = sort_rows(None, share, np.arange(len(share), dtype=np.int32))
    rows = rows.take(order.astype(np.intp))
    ends = share.searchsorted(np.arange(count, dtype=share.dtype), "right")
    # Earlier segments fall on the first slot of their share, which is dropped.
    slot = np.repeat((1 - cuts.first_kind).astype(np.int32), np.diff(ends, prepend=0))
    np.add(slot, rows.cell, out=slot, casting="unsafe")
    np.maximum(slot, 0, out=slot)
    slot += share * width
    n = sum_by(slot, rows.weights, count * width).reshape(count, width)[:, 1:]
    return (ends.tolist(), n), [rows.cell, rows.score, rows.weights]
