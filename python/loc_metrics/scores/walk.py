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
from loc_metrics.core.ordering import SortedRows, run_lengths, run_sums
from loc_metrics.core.threads import Result, run_tasks, thread_count
from loc_metrics.scores.dealing import NOTHING, Above, Share, deal
from loc_metrics.scores.population import Population, join, segments_of
from loc_metrics.scores.rows import ScoredRows
from loc_metrics.scores.steps import FallingKeys, Ranking, Totals

RANGE_ROWS = 1 << 17
MOST_SORTED_ROWS = 6 << 20
MOST_REMOTE_ROWS = 32 << 20
# Further threads help within each share, and take no more memory.
MOST_SHARES_AT_ONCE = 4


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
        return np.asarray(self.ranking.row_segment[self.ranking.starts[self.ranking.firsts]])

    def running(self, by_kind: Array | None = None) -> tuple[Array, Array]:
        """What each step gains, and the total so far, if a row is worth its kind's value (or 1)."""
        starts, values = self.ranking.starts, self.weights
        if by_kind is not None:
            own = by_kind.take(self.kind, mode="clip")
            values = own if values is None else own * values
        gains = run_lengths(starts, len(self.kind)) if values is None else run_sums(values, starts)
        return gains, self.continued(self.ranking.so_far(gains), self.ranking.firsts, by_kind)

    def continued(self, totals: Array, firsts: Array, by_kind: Array | None = None) -> Array:
        """Totals within the range, whose segments begin at `firsts`, with what is above added."""
        if len(self.above):
            kinds = slice(self.first_kind, self.first_kind + len(self.above))
            above = self.above if by_kind is None else self.above * by_kind[kinds]
            totals = totals.astype(np.result_type(totals, above), copy=False)
            totals[: firsts[1] if len(firsts) > 1 else None] += above.sum()
        return totals

    def total(self, values: Array) -> Array:
        """Each segment's sum of a value of its steps."""
        return run_sums(values, self.ranking.firsts)

    def totals(self, sums: dict[str, Array], steps: Array | None = None) -> Totals:
        """Sums, which are given for all steps or for these, beside their segments and scores."""
        ranking, chosen = self.ranking, slice(None) if steps is None else steps
        score = ranking.to_score(ranking.row_key[ranking.starts[chosen]])
        return Totals(ranking.segment[chosen], score, sums)


def walk(
    rows: Population, visit: Callable[[Range], Result], above: Above = NOTHING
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
    threads = min(thread_count(), MOST_SHARES_AT_ONCE)
    walked = rows.store.run(partial(_walk_share, dtype, segment, visit), tasks, threads=threads)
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
    rows: ScoredRows, segment: Array, visit: Callable[[Range], Result], above: Above
) -> list[Result]:
    keys, weights = FallingKeys(rows.score), [] if rows.weights is None else [rows.weights]
    ordered = SortedRows(segments_of(rows, segment), keys, rows.cell, *weights)

    def read(batch: slice) -> tuple[Range, Above]:
        """A range without what is above it, and its last segment's own weights."""
        row_segment, key, kind, *weights = ordered.read(batch)
        weight, first, last = next(iter(weights), None), 0, NOTHING
        if len(kind) and batch.stop is not None:
            if row_segment[0] == row_segment[-1]:
                row_segment = np.broadcast_to(row_segment[0], len(kind))
            else:
                first = int(row_segment.searchsorted(row_segment[-1]))
            low, high = segment.searchsorted(row_segment[-1] + np.arange(2)).tolist()
            tail = None if weight is None else weight[first:]
            last = Above(low, sum_by(kind[first:] - low, tail, high - low))
        return Range(Ranking(row_segment, key, [], keys.to_score), kind, weight, *NOTHING), last

    def ranges(above: Above) -> Iterator[Range]:
        for own, last in run_tasks(read, ordered.batches(RANGE_ROWS)):
            goes_on = len(own.kind) and segment[above.first_kind] == own.ranking.row_segment[0]
            yield replace(own, first_kind=above.first_kind, above=above.n) if goes_on else own
            above = above.followed_by(last)

    return list(run_tasks(visit, ranges(above)))
