"""Selective prediction: the points of the coverage curve, and where it reaches some targets.

Each group has a curve of its labelled rows that have a prediction, ranked by their confidence.
Each class of each group has a pair of outcomes: wrong predictions of it, and right ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from loc_metrics import formulas
from loc_metrics.classification.class_counts import find_slots
from loc_metrics.core.arrays import Array, to_numpy
from loc_metrics.core.cells import count_cells, sum_by
from loc_metrics.core.groups import Groups, number_groups
from loc_metrics.core.labels import Label
from loc_metrics.core.ordering import run_lengths, running_sums, thresholds_passed
from loc_metrics.core.rates import class_mean, or_zero, ratio, remainder
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError
from loc_metrics.measures.truth import read_truth
from loc_metrics.scores.areas import MacroRoc
from loc_metrics.scores.histograms import NO_SCORE
from loc_metrics.scores.ranking import CurvePoints, changes_of, rank
from loc_metrics.scores.rows import (
    LEFT_OUT,
    CurveOutcomes,
    KeptScores,
    ScoredRows,
    StoredBatch,
    StoredRows,
    by_outcome,
    missing_score,
    pair_outcome,
    split_outcome,
)
from loc_metrics.scores.walk import ScoreRange, Steps, every_step, walk

MOST_BINS = 1024
FEWEST_BINS = 16
ROWS_PER_BIN = 64
SAMPLE_PER_BIN = 16
MOST_COUNTERS = 1 << 20


class GroupClasses:
    """An entry for each class of each group, in the order of the pairs of outcomes.

    Attributes:
        support: The weight of the group's rows that have the class; `others`, that of the rest.
        is_reported: Whether it counts in the averages, which `labels=` decides.
        n: The labelled weight of each group.
    """

    def __init__(self, group: Array, support: Array, is_reported: Array, n: Array) -> None:
        self.group, self.support, self.is_reported, self.n = group, support, is_reported, n
        self.others = remainder(n[group], support)
        self.are_all_reported = bool(is_reported.all())
        never = np.zeros_like(is_reported)
        self.is_tp, self.is_fp = by_outcome(never, is_reported), by_outcome(is_reported, never)

    def micro_precision(self, steps: Steps) -> Array:
        fps = steps.fps if self.are_all_reported else steps.running(self.is_fp)[1]
        return np.asarray(formulas.precision(steps.tps, fps))

    def macro_roc(self, zero_division: float | None) -> MacroRoc:
        positives, negatives = np.where(self.is_reported, [self.support, self.others], np.nan)
        return MacroRoc.of(self.group, positives, negatives, len(self.n), zero_division)

    def trace(self, scores: ScoreRange, steps: Array | None = None) -> CurvePoints:
        """The sums behind `measures` at each step of a range, or at these, which are in order."""
        ranking, outcome, weights = scores.ranking, scores.outcome, scores.weights
        # The steps between two that are wanted may as well be one point, so only their ends count.
        ends = np.arange(1, len(ranking.step_starts) + 1)
        if steps is not None:
            ends = np.union1d(steps + 1, np.append(ranking.curve_starts, len(ends))[1:])
        first_rows = np.append(0, ranking.step_starts[ends[:-1]])[: len(ends)]
        point = np.arange(len(ends)).repeat(run_lengths(first_rows, len(outcome)))
        if steps is not None:
            sizes = [len(ends), len(self.is_tp)]
            (point, outcome), weights = count_cells([point, outcome], sizes, weights)
        # What lies above the range joins its first point, as one weighted row for each outcome.
        if len(present := scores.above.n.nonzero()[0]):
            weights = np.ones(len(outcome), int) if weights is None else weights
            weights = np.append(weights, scores.above.n[present])
            outcome = np.append(outcome, scores.above.first_outcome + present)
            point = np.append(point, np.zeros_like(present))
        at_point, changes = self._changes(outcome, point, weights)
        curve_starts = ends.searchsorted(ranking.curve_starts, "right")
        sums = {
            name: running_sums(sum_by(at_point, values, len(ends)), curve_starts)
            for name, values in changes.items()
        }
        if steps is None:
            return scores.points(sums)
        wanted = ends.searchsorted(steps + 1)
        return scores.points({name: values[wanted] for name, values in sums.items()}, steps)

    def _changes(
        self, outcome: Array, point: Array, weights: Array | None
    ) -> tuple[Array, dict[str, Array]]:
        """Rank each class's predictions apart: the points at which its rates move, and how far."""
        pair, is_right = split_outcome(outcome)
        ranking, (is_right, weights) = rank(pair, -point, is_right, weights)
        new_tps, new_fps = ranking.by_side(is_right, weights)
        pair, starts = ranking.curve(), ranking.curve_starts
        tps, fps = ranking.so_far(new_tps), ranking.so_far(new_fps)
        is_first = np.zeros(len(pair), bool)
        is_first[starts] = True
        changes = {
            "tp": new_tps,
            "fp": new_fps,
            "predicted_classes": is_first,
            "precision": changes_of(formulas.precision(tps, fps), starts),
            "recall": changes_of(formulas.recall(tps, self.support[pair] - tps), starts),
            "fpr": changes_of(formulas.fpr(fps, self.others[pair] - fps), starts),
        }
        if not self.are_all_reported:
            changes = {name: values * self.is_reported[pair] for name, values in changes.items()}
            changes["n"] = new_tps + new_fps
        return -ranking.score(), changes

    def measures(self, points: CurvePoints, zero_division: float | None) -> dict[str, Array]:
        """The columns of the coverage curve at points from `trace`."""
        group, sums = points.curve, points.sums

        def classes(is_chosen: Array) -> Array:
            return np.asarray(sum_by(self.group, is_chosen & self.is_reported, len(self.n))[group])

        n = sums["tp"] + sums["fp"] if self.are_all_reported else sums["n"]
        defined = {
            "precision": sums["predicted_classes"],
            "recall": classes(self.support > 0),
            "fpr": classes(self.others > 0),
        }
        every = classes(self.is_reported)
        rates = {
            "coverage": ratio(n, self.n[group]),
            "micro_precision": formulas.precision(sums["tp"], sums["fp"]),
            **{
                f"macro_{name}": class_mean(sums[name], count, every, zero_division)
                for name, count in defined.items()
            },
        }
        # Sums of many changes can stray from 0..1 in the last digit.
        rates = {name: or_zero(rate.clip(0, 1), zero_division) for name, rate in rates.items()}
        return {"threshold": points.threshold.astype(float), "n": n, **rates}


class SelectivePredictions(NamedTuple):
    groups: Groups
    classes: GroupClasses
    rows: StoredRows


def read_selective(
    counts: Counts, job: Job, labels: Sequence[Label] | None, separators: str | None
) -> SelectivePredictions:
    groups = number_groups(job.groups, counts.keys)
    true_key, predicted_key, *_ = counts.keys[len(job.groups) :]
    truth = read_truth(job, true_key, labels, separators, [predicted_key])
    cell, (prediction,) = truth.member_row, truth.predicted
    count, requested = len(truth.classes.labels), truth.classes.requested
    answered = np.flatnonzero(truth.is_labelled & (prediction >= 0))
    group, label, pair = find_slots(
        groups.index[np.append(cell, answered)],
        np.append(truth.member_class, prediction[answered]),
        groups.count,
        count,
        requested,
    )
    true_pair, predicted_pair = np.split(pair, [len(cell)])
    classes = GroupClasses(
        group,
        sum_by(true_pair, counts.n[cell], len(group)),
        label < (requested or count),
        sum_by(groups.index, counts.n * truth.is_labelled, groups.count),
    )
    outcome = np.full(len(counts.n), LEFT_OUT)
    outcome[answered] = pair_outcome(predicted_pair, truth.has(prediction)[answered])
    total = sum_by(outcome[answered], counts.n[answered], len(classes.is_tp))
    outcomes = partial(CurveOutcomes, by_outcome(group, group), classes.is_tp, total, groups.count)
    if counts.rows:
        kept = KeptScores(counts, job.scores)
        kept.require(0, outcome != LEFT_OUT)
        return SelectivePredictions(groups, classes, kept.rows([(0, outcome)], outcomes(kept.size)))
    *_, passed = counts.keys
    cells = ScoredRows(outcome, to_numpy(passed.decode()), counts.n).take(answered)
    if NO_SCORE in cells.score:
        raise InputError(missing_score(job.scores[0]))
    rows = StoredRows.in_memory(cells, outcomes(len(answered)))
    return SelectivePredictions(groups, classes, rows)


class Reached(NamedTuple):
    """Points, and the row of each in a table with every group's targets."""

    points: CurvePoints
    row: Array


def coverage_targets(predictions: SelectivePredictions, targets: Array) -> Reached:
    """The first step that reaches each coverage."""
    _, classes, rows = predictions
    least, everything = targets - rows.outcomes.margin, np.ones_like(classes.is_tp)

    def coverage(scores: ScoreRange) -> Array:
        return np.asarray(scores.running(everything)[1] / classes.n[scores.ranking.curve()])

    return _reached(classes, _thinned(rows, classes.n, least), least, coverage, is_last=False)


def precision_targets(predictions: SelectivePredictions, targets: Array) -> Reached:
    """The last step that reaches each micro precision."""
    _, classes, rows = predictions

    def precision(scores: ScoreRange) -> Array:
        return classes.micro_precision(every_step(scores))

    return _reached(classes, rows, targets - rows.outcomes.margin, precision, is_last=True)


def _reached(
    classes: GroupClasses,
    rows: StoredRows,
    least: Array,
    rate_of: Callable[[ScoreRange], Array],
    is_last: bool,
) -> Reached:
    """The first or the last step of each group at which a rate is at least each of some values."""

    def visit(scores: ScoreRange) -> Reached:
        rate, starts = rate_of(scores), scores.ranking.curve_starts
        met = thresholds_passed(np.where(np.isnan(rate), -np.inf, rate), least)
        # Of a run of steps that meet as many targets, only the first or the last can be wanted.
        ends_run = np.append(met[1:] != met[:-1], True)[: len(met)]
        ends_run[starts - 1] = True
        candidates = np.flatnonzero(ends_run if is_last else np.roll(ends_run, 1))
        choose, nothing = (np.maximum, -1) if is_last else (np.minimum, len(met))
        step = np.full((len(starts), len(least) + 1), nothing)
        curve = starts.searchsorted(candidates, "right") - 1
        choose.at(step, (curve, met[candidates]), candidates)
        # A step that meets a target also meets all the lower ones.
        step = choose.accumulate(step[:, :0:-1], axis=1)[:, ::-1]
        curve, target = np.nonzero(step != nothing)
        steps, point = np.unique(step[curve, target], return_inverse=True)
        row = scores.ranking.curve(starts[curve]).astype(np.intp) * len(least) + target
        return Reached(classes.trace(scores, steps).take(point), row)

    def combine(parts: list[Reached]) -> Reached:
        points, rows = zip(*(parts[::-1] if is_last else parts), strict=True)
        row, first = np.unique(np.concatenate(rows), return_index=True)
        return Reached(CurvePoints.joined(points).take(first), row)

    return walk(rows, visit, combine)


def _thinned(rows: StoredRows, n: Array, least: Array) -> StoredRows:
    """Fewer rows to sort, which give the same curve where it reaches these coverages.

    A histogram of each group's scores finds the bins in which a target is reached, and only those
    keep their rows. The stretch between two of them becomes one step, and all below the last goes.
    """
    wanted = min(MOST_BINS, min(rows.size // ROWS_PER_BIN, MOST_COUNTERS) // max(len(n), 1))
    if wanted < max(FEWEST_BINS, 2 * len(least)):
        return rows
    sample = np.sort(rows.sample(SAMPLE_PER_BIN * wanted).score)
    edges = np.unique(sample[np.arange(1, wanted) * len(sample) // wanted] if len(sample) else [])
    group_of, bins = rows.outcomes.curve, len(edges) + 1
    first_bin, counters = group_of * np.int32(bins), len(n) * bins

    def bin_of(part: ScoredRows) -> Array:
        place = thresholds_passed(part.score, edges)
        place += first_bin.take(part.outcome, mode="clip")
        return place

    parts = rows.run(lambda part: (sum_by(bin_of(part), part.weights, counters), ()), 2 * counters)
    histogram = np.reshape(sum(part for part, _ in parts), (len(n), bins))
    with_bin = ratio(np.cumsum(histogram[:, ::-1], axis=1)[:, ::-1], n[:, None])
    without_bin, margin = with_bin - ratio(histogram, n[:, None]), 2 * rows.outcomes.margin
    met = least.searchsorted(with_bin + margin, "right")
    decides = (histogram > 0) & (met > least.searchsorted(without_bin - margin))
    # Stretch 0 lies below every deciding bin, and each later stretch above one more of them.
    stretch = np.cumsum(decides, axis=1, dtype=np.int32)
    lowest_score = np.zeros((len(n), stretch.max() + 1), rows.dtype)
    group, deciding = decides[:, :-1].nonzero()
    lowest_score[group, stretch[group, deciding]] = edges[deciding]
    stretch_of = np.where(decides, -1, stretch).ravel()

    def thin(part: ScoredRows) -> tuple[int, list[Array]]:
        stretch = stretch_of.take(bin_of(part), mode="clip")
        kept = part.take(np.flatnonzero(stretch < 0))
        np.maximum(stretch, 0, out=stretch)
        sizes = [len(group_of), lowest_score.shape[1]]
        (outcome, stretch), n = count_cells([part.outcome, stretch], sizes, part.weights)
        outcome, stretch, n = (values[stretch > 0] for values in (outcome, stretch, n))
        weights = np.ones(len(kept.score), np.int64) if kept.weights is None else kept.weights
        return len(weights) + len(n), [
            np.append(kept.outcome, outcome.astype(kept.outcome.dtype)),
            np.append(kept.score, lowest_score[group_of[outcome], stretch]),
            np.append(weights, n),
        ]

    batches = [StoredBatch(size, *arrays) for size, arrays in rows.run(thin, arrays=3)]
    return replace(rows, batches=batches)
