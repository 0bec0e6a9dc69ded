"""What a range of scores adds to the areas under ROC and precision-recall curves."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from loc_metrics import formulas
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import sum_by
from loc_metrics.core.ordering import run_lengths, run_sums, running_sums
from loc_metrics.core.rates import ratio, read_zero_division
from loc_metrics.scores.walk import Range

AREAS = ("roc_auc", "average_precision")

# Some segments, and each one's part of some sums.
Sums: TypeAlias = tuple[Array, dict[str, Array]]


@dataclass(frozen=True)
class Outcomes:
    """The true and false positives that some steps gain, and those so far.

    Each segment's steps begin at one of `firsts`.
    """

    steps: Array
    firsts: Array
    hits: Array
    misses: Array
    tp: Array
    fp: Array


def outcomes_of(own: Range, is_hit: Array) -> Outcomes:
    """At every step. `is_hit` says which kinds have the class."""
    (hits, tp), (misses, fp) = own.running(is_hit), own.running(~is_hit)
    return Outcomes(np.arange(len(tp)), own.ranking.firsts, hits, misses, tp, fp)


def gaining_outcomes(own: Range, is_hit: Array) -> Outcomes:
    """At each segment's first step and those that gain a true positive, where all areas grow."""
    starts, hits = own.ranking.starts, is_hit.take(own.kind, mode="clip")
    hits = hits if own.weights is None else hits * own.weights
    hits = hits if len(starts) == len(hits) else run_sums(hits, starts)
    is_kept = hits > 0
    is_kept[own.ranking.firsts] = True
    steps = np.flatnonzero(is_kept)
    firsts, hits = steps.searchsorted(own.ranking.firsts), hits.take(steps, mode="clip")
    hits = hits.astype(np.result_type(hits, np.int64), copy=False)
    found = running_sums(hits, firsts)
    if own.weights is not None:
        misses, fp = (values.take(steps, mode="clip") for values in own.running(~is_hit))
    else:
        # The rows' own places count the calls, so the other steps need not be added up.
        first, end = steps, steps + 1
        if len(starts) < len(own.kind):
            first, end = starts.take(first, mode="clip"), np.append(starts, len(own.kind)).take(end)
        misses, fp = end - first - hits, end - found
        if len(firsts) > 1:
            fp -= first[firsts].repeat(run_lengths(firsts, len(steps)))
        fp = own.continued(fp, firsts, ~is_hit)
    return Outcomes(steps, firsts, hits, misses, own.continued(found, firsts, is_hit), fp)


def add_up(parts: Iterable[Sums], segments: int) -> dict[str, Array]:
    owners, sums = zip(*parts, strict=True)
    segment = np.concatenate(owners)
    return {
        name: sum_by(segment, np.concatenate([own[name] for own in sums]), segments)
        for name in sums[0]
    }


def area_sums(own: Outcomes) -> dict[str, Array]:
    terms = area_terms(own.hits, own.misses, own.tp, own.fp)
    return {name: np.add.reduceat(values, own.firsts) for name, values in terms.items()}


def outranked(hits: Array, misses: Array, fp: Array) -> Array:
    return np.asarray(hits * weight_above(misses, fp))


def weight_above(new: Array, so_far: Array) -> Array:
    """How much of one side outscores a row at each step. Those that tie with it count half."""
    return np.asarray(so_far - 0.5 * new)


def area_terms(new_tps: Array, new_fps: Array, tps: Array, fps: Array) -> dict[str, Array]:
    """What each step adds to the sums behind `areas_from`. The arrays may have any shape.

    `new_tps` and `new_fps` are the positives and the negatives that have the step's score, and
    `tps` and `fps` are those that have at least that score.
    """
    new_tps = new_tps.astype(float, copy=False)
    return {
        "misordered_pairs": new_tps * weight_above(new_fps, fps),
        # Where nothing passes, the added negative turns 0/0 into 0.
        "precisions": new_tps * formulas.precision(tps, fps + (tps == 0)),
    }


def areas_from(sums: Mapping[str, Array], positives: Array, negatives: Array) -> dict[str, Array]:
    """ROC AUC and average precision, from each curve's sums of `area_terms`."""
    pairs = positives.astype(float) * negatives
    return {
        "roc_auc": (1 - ratio(sums["misordered_pairs"], pairs)).clip(0, 1),
        "average_precision": ratio(sums["precisions"], positives).clip(0, 1),
    }


def partial_sum(own: Range, steps: Outcomes, most_fp: Array) -> Array:
    """The area under tp over fp, up to each segment's limit."""
    before = steps.tp - steps.hits
    width = (most_fp[own.ranking.segment] - (steps.fp - steps.misses)).clip(0, steps.misses)
    height = before + steps.hits * np.nan_to_num(ratio(width, steps.misses))
    return own.total(formulas.trapezoid(0, before, width, height))


@dataclass(frozen=True)
class MeanRate:
    """The classes' mean recall or FPR, which is a sum over the rows that pass.

    `worth` is what a row of each kind adds. `base` is each group's mean where none passes.
    """

    worth: Array
    base: Array

    @staticmethod
    def of(
        group: Array, totals: Array, parity: int, groups: int, zero_division: float | None
    ) -> "MeanRate":
        """Each slot has a group, and a total that is NaN unless it is reported.

        The rate is the share of the total that passes, in the slot's even (0) or odd (1) kind.
        """
        filler, is_defined = read_zero_division(zero_division), totals > 0
        defined, every = (sum_by(group, own, groups) for own in (is_defined, totals >= 0))
        classes = defined if filler is None else every
        worth = np.zeros((len(group), 2))
        worth[is_defined, parity] = 1 / (totals * classes[group])[is_defined]
        base = ratio((filler or 0) * (every - defined), classes)
        return MeanRate(worth.ravel(), base if filler is None else np.nan_to_num(base, nan=filler))

    def at(self, group: Array, passed: Array) -> Array:
        # Sums of many shares can stray from 0..1 in the last digit.
        return np.asarray(self.base[group] + passed).clip(0, 1)


def mean_curve_sums(own: Range, fpr: MeanRate, recall: MeanRate) -> dict[str, Array]:
    """The sums behind `mean_curve_area`, for a range whose segments are groups."""
    (across, _), (up, y) = own.running(fpr.worth), own.running(recall.worth)
    firsts = own.ranking.firsts
    is_top = (firsts > 0) | (len(own.above) == 0)
    return {
        "inside": own.total(formulas.trapezoid(0, y - up, across, y)),
        "across": own.total(across),
        "up": own.total(up),
        "first across": across[firsts] * is_top,
        "first up": up[firsts] * is_top,
        "steps": run_lengths(firsts, len(y)),
    }


def mean_curve_area(sums: Mapping[str, Array], fpr: MeanRate, recall: MeanRate) -> Array:
    """Trapezoids under mean recall over mean FPR, from (0, 0) to (1, 1); NaN without points."""
    x0, y0 = fpr.base, recall.base
    x1, y1 = x0 + sums["first across"], y0 + sums["first up"]
    # The curve goes straight to its first point, and not by way of the bases.
    start = formulas.trapezoid(0, 0, x1, y1) - formulas.trapezoid(x0, y0, x1, y1)
    end = formulas.trapezoid(x0 + sums["across"], y0 + sums["up"], 1, 1)
    area = start + sums["inside"] + y0 * sums["across"] + end
    return np.where(sums["steps"] > 0, area.clip(0, 1), np.nan)
