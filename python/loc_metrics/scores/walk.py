"""The walk: going down the scores as a threshold would, and counting what has passed so far.

Every exact curve, area and threshold comes from it. The sorted rows are cut into ranges that are
small enough for the processor's cache, and each range is told the weight that lies above it. So
the ranges can be visited apart, on any thread or worker, and their counts still run from the top.

For example, with positives (+) and negatives (-) in two ranges:

    range       first                 second, below 2+ and 1-
    step        0.9+   0.7+ 0.7-      0.4+   0.2-
    tps         1      2              3      3
    fps         0      1              1      2
    tps - fps   1      1              2      1

A visit sees only its own range, so a rule must say how the visits combine. The greatest tps - fps
is the maximum of the ranges' maxima, 2, and not their sum. Most measures need only `reduce_steps`,
which applies one rule both within the ranges and across them.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from loc_metrics.core.arrays import Array, to_arrow, to_numpy
from loc_metrics.core.cells import count_cells, sum_by
from loc_metrics.core.coded import encode
from loc_metrics.core.ordering import SortedRows, gathered, run_lengths, run_starts, running_sums
from loc_metrics.core.threads import run_tasks, thread_count
from loc_metrics.scores.external_sort import NOTHING, CurveWeights, Partition, split
from loc_metrics.scores.ranking import CurvePoints, FallingKeys, Ranking
from loc_metrics.scores.rows import CurveOutcomes, ScoredRows, StoredBatch, StoredRows, join

RANGE_ROWS = 1 << 17
FEWEST_MERGED_ROWS = 1 << 20
TIE_SAMPLE = 4096
MOST_SORTED_ROWS = 6 << 20
MOST_REMOTE_ROWS = 32 << 20
# Further threads help within each partition, and take no more memory.
MOST_PARTITIONS_AT_ONCE = 4

# The rules of `reduce_steps`. The last two skip NaN.
SUM, MAXIMUM, MINIMUM = np.add, np.fmax, np.fmin

Found = TypeVar("Found")
Combined = TypeVar("Combined")


@dataclass(frozen=True)
class ScoreRange:
    """Some whole steps in order, with each row's outcome and weight.

    Only its first curve can have begun in an earlier range. `above` has those rows' weights.
    """

    ranking: Ranking
    outcome: Array
    weights: Array | None
    outcomes: CurveOutcomes
    above: CurveWeights

    def gained(self, worth: Array) -> Array:
        """What each step adds, if a row adds its weight times the worth of its outcome."""
        values = worth.take(self.outcome, mode="clip")
        return self.ranking.step_sums(values if self.weights is None else values * self.weights)

    def running(self, worth: Array) -> tuple[Array, Array]:
        """What each step adds, and the sum from the top of its curve down to it."""
        gained = self.gained(worth)
        return gained, self.from_top(self.ranking.so_far(gained), self.ranking.curve_starts, worth)

    def from_top(self, sums: Array, curve_starts: Array, worth: Array) -> Array:
        """Running sums within this range, with what lies above it added to the first curve's."""
        if len(self.above.n):
            above = self.above.n * worth[self.above.first_outcome :][: len(self.above.n)]
            sums = sums.astype(np.result_type(sums, above), copy=False)
            sums[: curve_starts[1] if len(curve_starts) > 1 else None] += above.sum()
        return sums

    def points(self, sums: dict[str, Array], steps: Array | slice = slice(None)) -> CurvePoints:
        """Sums that are given at these steps, beside their curves and scores."""
        return CurvePoints(self.ranking.curve(steps), self.ranking.score(steps), sums)


@dataclass(frozen=True)
class Steps:
    """The counts of a ROC curve at the `chosen` steps of a range.

    Attributes:
        curve_starts: Where each curve begins among these steps.
        new_tps: The weight of the positives that have the step's score; `new_fps`, the negatives.
        tps: The weight of the positives that have at least that score; `fps`, the negatives.
    """

    scores: ScoreRange
    chosen: Array | slice
    curve_starts: Array
    new_tps: Array
    tps: Array
    new_fps: Array
    fps: Array

    def curve(self) -> Array:
        return self.scores.ranking.curve(self.chosen)

    def confusion(self) -> dict[str, Array]:
        """tp, fp, fn and tn, if the step's score is the threshold."""
        return self.scores.outcomes.confusion(self.curve().astype(np.intp), self.tps, self.fps)

    def running(self, worth: Array) -> tuple[Array, Array]:
        """As `ScoreRange.running`, at these steps."""
        gained, so_far = self.scores.running(worth)
        return gained[self.chosen], so_far[self.chosen]


StepValues: TypeAlias = Callable[[Steps], Mapping[str, Array]]


def every_step(scores: ScoreRange) -> Steps:
    is_positive, starts = scores.outcomes.is_positive, scores.ranking.curve_starts
    counts = *scores.running(is_positive), *scores.running(~is_positive)
    return Steps(scores, slice(None), starts, *counts)


def positive_steps(scores: ScoreRange) -> Steps:
    """Only the steps that have a positive, and the first that the range has of each curve.

    Areas grow nowhere else, and no other step is a better threshold than the one before it.
    Where positives are rare, this spares most of the work.
    """
    ranking, is_positive = scores.ranking, scores.outcomes.is_positive
    has_ties = len(ranking.step_starts) < len(scores.outcome)
    if has_ties or scores.weights is not None:
        gained = scores.gained(is_positive)
    else:
        gained = is_positive.take(scores.outcome, mode="clip")
    is_chosen = gained.astype(bool)
    is_chosen[ranking.curve_starts] = True
    chosen = np.flatnonzero(is_chosen)
    starts = chosen.searchsorted(ranking.curve_starts)
    new_tps = gained.take(chosen, mode="clip").astype(np.result_type(gained, np.int64), copy=False)
    tps = running_sums(new_tps, starts)
    if scores.weights is not None:
        new_fps, fps = (sums.take(chosen, mode="clip") for sums in scores.running(~is_positive))
    else:
        # A step's place among the sorted rows tells how many rows pass.
        first_row, end_row = chosen, chosen + 1
        if has_ties:
            bounds = np.append(ranking.step_starts, len(scores.outcome))
            first_row, end_row = bounds.take(first_row), bounds.take(end_row)
        new_fps, fps = end_row - first_row - new_tps, end_row - tps
        if len(starts) > 1:
            fps -= first_row[starts].repeat(run_lengths(starts, len(chosen)))
        fps = scores.from_top(fps, starts, ~is_positive)
    tps = scores.from_top(tps, starts, is_positive)
    return Steps(scores, chosen, starts, new_tps, tps, new_fps, fps)


def reduce_steps(
    rows: StoredRows,
    values_at: StepValues,
    rule: np.ufunc,
    steps_of: Callable[[ScoreRange], Steps] = every_step,
) -> dict[str, Array]:
    """Each curve's SUM, MAXIMUM or MINIMUM of some values that each step has.

    A step's values must follow from its own counts, since its neighbours may be in another range.
    A curve with no rows has a sum of 0, and NaN for the other rules.
    """

    def visit(scores: ScoreRange) -> tuple[Array, dict[str, Array]]:
        steps, ranking = steps_of(scores), scores.ranking
        return ranking.curve(ranking.curve_starts), {
            name: rule.reduceat(values, steps.curve_starts, dtype=float)
            for name, values in values_at(steps).items()
        }

    def combine(parts: list[tuple[Array, dict[str, Array]]]) -> dict[str, Array]:
        curves, found = zip(*parts, strict=True)
        curve, reduced = np.concatenate(curves), {}
        starts, empty = run_starts(curve), np.nan if rule.identity is None else rule.identity
        for name in found[0]:
            reduced[name] = np.full(rows.outcomes.curve_count, empty, float)
            values = np.concatenate([part[name] for part in found])
            reduced[name][curve[starts]] = rule.reduceat(values, starts)
        return reduced

    return walk(rows, visit, combine)


def walk(
    rows: StoredRows,
    visit: Callable[[ScoreRange], Found],
    combine: Callable[[list[Found]], Combined],
) -> Combined:
    """Visit each range, and combine what was found, which comes by curve and falling score.

    There is always a range, though it may have no rows. `visit` may be sent to workers, along
    with all that it refers to.
    """
    return combine(_visit_stored(_ties_merged(rows), visit, NOTHING))


def _ties_merged(rows: StoredRows) -> StoredRows:
    """Rounded scores, or a forest's votes, take few values, and are quicker to count than to sort.

    If a sample shows that, the rows of a batch that are alike become one, with their total weight.
    """
    if rows.size < FEWEST_MERGED_ROWS:
        return rows
    largest = max(rows.batches, key=lambda batch: batch.size)
    sample = replace(rows, batches=[largest]).sample(min(TIE_SAMPLE, largest.size // 4))
    distinct, _ = _merge_ties(sample)
    if 2 * distinct >= len(sample.score):
        return rows
    merged = rows.run(_merge_ties, arrays=3)
    return replace(rows, batches=[StoredBatch(size, *arrays) for size, arrays in merged])


def _merge_ties(rows: ScoredRows) -> tuple[int, list[Array]]:
    bits = encode(to_arrow(rows.score.view(f"i{rows.score.itemsize}")))
    sizes = [int(rows.outcome.max(initial=0)) + 1, len(bits.values)]
    (outcome, code), n = count_cells([rows.outcome, bits.codes], sizes, rows.weights)
    return len(n), [outcome, to_numpy(bits.values)[code].view(rows.score.dtype), n]


def _visit_stored(
    rows: StoredRows, visit: Callable[[ScoreRange], Found], above: CurveWeights
) -> list[Found]:
    """Rows that are too many to sort at once are first split, so memory does not grow with them."""
    most = MOST_REMOTE_ROWS if rows.store.is_remote else MOST_SORTED_ROWS
    if rows.size <= most and not rows.store.is_remote:
        return _visit_loaded(rows.loaded(), rows.outcomes, visit, above)
    size = most // 3
    partitions = split(rows, size, above) if rows.size > size else [Partition(rows, above, None)]
    tasks = (
        [(partial(CurveWeights, *part.above),), *(batch.load for batch in part.rows.batches)]
        for part in partitions
        if part.ties is None and part.rows.size <= most
    )
    work = partial(_visit_partition, rows.dtype, rows.outcomes, visit)
    visited = rows.store.run(work, tasks, threads=min(thread_count(), MOST_PARTITIONS_AT_ONCE))
    found: list[Found] = []
    for part in partitions:
        if part.ties is not None:
            found += _visit_loaded(part.ties, rows.outcomes, visit, part.above)
        elif part.rows.size <= most:
            found += next(visited)[0]
        else:
            found += _visit_stored(part.rows, visit, part.above)
    return found


def _visit_partition(
    dtype: np.dtype[Any],
    outcomes: CurveOutcomes,
    visit: Callable[[ScoreRange], Found],
    loaded: list[Any],
) -> tuple[list[Found], tuple[()]]:
    """A task, which has loaded the weights above a partition and then its batches."""
    above, rows = loaded[0], join(loaded[1:], dtype)
    loaded.clear()
    return _visit_stored(StoredRows.in_memory(rows, outcomes), visit, above), ()


def _visit_loaded(
    rows: ScoredRows,
    outcomes: CurveOutcomes,
    visit: Callable[[ScoreRange], Found],
    above: CurveWeights,
) -> list[Found]:
    keys = FallingKeys(rows.score)
    curve = gathered(outcomes.curve, rows.outcome) if outcomes.curve_count > 1 else None
    ordered = SortedRows(
        curve, keys, rows.outcome, *([] if rows.weights is None else [rows.weights])
    )

    def read(batch: slice) -> tuple[Ranking, Array, Array | None, CurveWeights]:
        """A range's rows, and the weights that it has of the curve in which it ends."""
        curve, key, outcome, *carried = ordered.read(batch)
        weights, last = carried[0] if carried else None, NOTHING
        is_followed = batch.stop is not None
        if is_followed:
            tail = slice(curve.searchsorted(curve[-1]) if curve[0] != curve[-1] else 0, None)
            if tail.start == 0:
                # A column that is known to be constant costs nothing in later steps.
                curve = np.broadcast_to(curve[0], len(curve))
            span = outcomes.of_curve(curve[-1])
            in_tail = outcome[tail] - span.start, None if weights is None else weights[tail]
            last = CurveWeights(span.start, sum_by(*in_tail, span.stop - span.start))
        return Ranking(curve, key, keys.to_score), outcome, weights, last

    def ranges(above: CurveWeights) -> Iterator[ScoreRange]:
        for ranking, outcome, weights, last in run_tasks(read, ordered.batches(RANGE_ROWS)):
            goes_on = len(outcome) and outcomes.curve[above.first_outcome] == ranking.row_curve[0]
            yield ScoreRange(ranking, outcome, weights, outcomes, above if goes_on else NOTHING)
            above = above.followed_by(last)

    return list(run_tasks(visit, ranges(above)))
