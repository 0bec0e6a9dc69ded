"""Walking down the scores one range at a time, with the totals of the ranges above it.

Every exact result is put together from what a function finds in each range. Rows that are too many
to sort at once are first dealt out to wider ranges, so memory does not grow with them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import sum_by
from loc_metrics.core.ordering import run_lengths, run_sums
from loc_metrics.core.threads import Result, run_tasks
from loc_metrics.scores.dealing import Above, Share, deal
from loc_metrics.scores.population import Population, join, segments_of
from loc_metrics.scores.rows import ScoredRows
from loc_metrics.scores.steps import Ranking, Totals, rank_outcomes

RANGE_ROWS = 1 << 16
MOST_SORTED_ROWS = 6 << 20
MOST_REMOTE_ROWS = 32 << 20


@dataclass(frozen=True)
class Range:
    """Whole steps in order, with each row's kind and weight.

    Only its first segment can have rows above it. Those have the weight `above`, in the kinds that
    begin at `first_kind`.
    """

    ranking: Ranking
    kind: Array
    weights: Array | None
    first_kind: int
    above: Array

    @property
    def segments(self) -> Array:
        return np.asarray(self.ranking.segment[self.ranking.firsts])

    def running(self, by_kind: Array | None = None) -> tuple[Array, Array]:
        """What each step gains, and the total so far, if a row is worth its kind's value (or 1)."""
        starts, values, above = self.ranking.starts, self.weights, self.above
        if by_kind is not None:
            own = by_kind.take(self.kind, mode="clip")
            values = own if values is None else own * values
            above = above * by_kind[self.first_kind : self.first_kind + len(above)]
        gains = run_lengths(starts, len(self.kind)) if values is None else run_sums(values, starts)
        totals, firsts = self.ranking.so_far(gains), self.ranking.firsts
        if len(above):
            totals = totals.astype(np.result_type(totals, above), copy=False)
            totals[: firsts[1] if len(firsts) > 1 else None] += above.sum()
        return gains, totals

    def total(self, values: Array) -> Array:
        """Each segment's sum of a value of its steps."""
        return run_sums(values, self.ranking.firsts)

    def totals(self, sums: dict[str, Array], steps: Array | None = None) -> Totals:
        """Sums, which are given for all steps or for these, beside their segments and scores."""
        ranking, chosen = self.ranking, slice(None) if steps is None else steps
        score = ranking.to_score(ranking.row_key[ranking.starts[chosen]])
        return Totals(ranking.segment[chosen], score, sums)


def walk(
    rows: Population, visit: Callable[[Range], Result], above: Above | None = None
) -> list[Result]:
    """What `visit` finds in each range, by segment and falling score. There is at least one."""
    most = MOST_REMOTE_ROWS if rows.store.is_remote else MOST_SORTED_ROWS
    dtype, segment = rows.dtype, rows.segment
    if rows.size <= most and not rows.store.is_remote:
        return _walk_loaded(rows.loaded(), segment, visit, above)
    whole = Share(rows, above, None)
    shares = deal(rows, most // 3, above) if rows.size > most // 3 else [whole]
    fitting = [share for share in shares if share.ties is None and share.rows.size <= most]
    # A share brings its own totals, so they can all be walked at once.
    tasks = ([(_same, own.above), *(b.load for b in own.rows.batches)] for own in fitting)
    walked = rows.store.run(partial(_walk_share, dtype, segment, visit), tasks)
    found: list[Result] = []
    for share in shares:
        if share.ties is not None:
            found += _walk_loaded(share.ties, segment, visit, share.above)
        elif share.rows.size <= most:
            found += next(walked)[0]
        else:
            found += walk(share.rows, visit, share.above)
    return found


def _same(value: Any) -> Any:
    return value


def _walk_share(
    dtype: np.dtype[Any], segment: Array, visit: Callable[[Range], Result], loaded: list[Any]
) -> tuple[list[Result], tuple[()]]:
    above, rows = loaded[0], join(loaded[1:], dtype)
    loaded.clear()
    return walk(Population.of_rows(rows, segment), visit, above), ()


def _walk_loaded(
    rows: ScoredRows, segment: Array, visit: Callable[[Range], Result], above: Above | None
) -> list[Result]:
    ranked = rank_outcomes(segments_of(rows, segment), rows.score, rows.cell, rows.weights)
    del rows
    return list(run_tasks(visit, _ranges(*ranked, segment, above)))


def _ranges(
    ranking: Ranking, kind: Array, weights: Array | None, segment_of: Array, above: Above | None
) -> Iterator[Range]:
    segment, key = ranking.row_segment, ranking.row_key
    nothing, start = np.empty(0, np.int64), 0
    if len(key) == 0:
        yield Range(ranking, kind, weights, 0, nothing)
    while start < len(key):
        last = min(start + RANGE_ROWS, len(key)) - 1
        first, stop = 0, len(key)
        if segment.strides != (0,):
            first, stop = (int(segment.searchsorted(segment[last], s)) for s in ("left", "right"))
        end = last + int(key[last:stop].searchsorted(key[last], "right"))
        rows = slice(start, end)
        if above is None or segment_of[above.first_kind] != segment[start]:
            above = Above(0, nothing)
        own = replace(ranking, row_segment=segment[rows], row_key=key[rows], carried=[])
        yield Range(own, kind[rows], None if weights is None else weights[rows], *above)
        if end < stop:
            tail = slice(max(first, start), end)
            low, high = (int(segment_of.searchsorted(segment[last], s)) for s in ("left", "right"))
            n = sum_by(kind[tail] - low, None if weights is None else weights[tail], high - low)
            above = Above(low, n + above.n if first <= start and len(above.n) else n)
        start = end
