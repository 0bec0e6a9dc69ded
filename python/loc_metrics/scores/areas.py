"""The arithmetic of the areas under ROC and precision-recall curves.

Each area is a sum over the steps of a curve, to which only steps with a positive add anything.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from loc_metrics import formulas
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import sum_by
from loc_metrics.core.rates import ratio, read_zero_division
from loc_metrics.scores.rows import CurveOutcomes, by_outcome
from loc_metrics.scores.walk import Steps

AREAS = ("roc_auc", "average_precision")


def weight_above(new: Array, so_far: Array) -> Array:
    """How much of one side outscores a row at each step. Those that tie with it count half."""
    return np.asarray(so_far - 0.5 * new)


def area_terms(new_tps: Array, new_fps: Array, tps: Array, fps: Array) -> dict[str, Array]:
    """What each step adds to the sums behind `areas_from`. The arrays may have any shape.

    `new_tps` and `new_fps` are the positives and the negatives that have the step's score, and
    `tps` and `fps` are those that have at least that score.
    """
    new_tps, fps = new_tps.astype(float, copy=False), fps.astype(float, copy=False)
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


def partial_area_terms(steps: Steps, max_fpr: float) -> Array:
    """What each step adds to the area under tps over fps, up to a false positive rate.

    A step's positives add a strip that reaches from the curve to that limit. If negatives tie with
    them the curve slopes, and may meet the limit before they have all passed.
    """
    limit = max_fpr * steps.scores.outcomes.negatives[steps.curve()]
    room = (limit - (steps.fps - steps.new_fps)).clip(min=0)
    width = np.minimum(room, steps.new_fps)
    height = steps.new_tps * np.nan_to_num(ratio(width, steps.new_fps), nan=1)
    return np.asarray(height * (room - width / 2))


@dataclass(frozen=True)
class MacroRate:
    """The mean of the classes' recall or FPR, written as a sum over the rows that pass.

    A positive of a class with 50 positives, in a group of 4 classes, adds 1/200 to macro recall.

    Attributes:
        worth: What a row of each outcome adds, for each unit of its weight.
        base: Each group's mean where no row passes. Only `zero_division=1` lifts it above 0.
    """

    worth: Array
    base: Array

    def at(self, group: Array, passed: Array) -> Array:
        # Sums of many fractions can stray from 0..1 in the last digit.
        return np.asarray(self.base[group] + passed).clip(0, 1)


@dataclass(frozen=True)
class MacroRoc:
    """The curve of macro recall over macro FPR, which is a ROC curve of reweighted rows."""

    recall: MacroRate
    fpr: MacroRate

    @staticmethod
    def of(
        group: Array, positives: Array, negatives: Array, groups: int, zero_division: float | None
    ) -> "MacroRoc":
        """Each pair of outcomes is a class in some `group`. Its totals are NaN to leave it out."""
        filler, nothing = read_zero_division(zero_division), np.zeros(len(group))

        def worth_and_base(totals: Array) -> tuple[Array, Array]:
            defined, every = (sum_by(group, chosen, groups) for chosen in (totals > 0, totals >= 0))
            classes = defined if filler is None else every
            worth = np.nan_to_num(ratio(np.ones(1), totals * classes[group].astype(float)))
            base = ratio((filler or 0) * (every - defined), classes)
            return worth, base if filler is None else np.nan_to_num(base, nan=filler)

        (hit, recall), (miss, fpr) = worth_and_base(positives), worth_and_base(negatives)
        return MacroRoc(
            MacroRate(by_outcome(nothing, hit), recall), MacroRate(by_outcome(miss, nothing), fpr)
        )

    def terms(self, steps: Steps) -> dict[str, Array]:
        """What each step adds to the sums behind `area`. The curves must be the groups."""
        new_x, x = steps.running(self.fpr.worth)
        new_y = steps.scores.gained(self.recall.worth)[steps.chosen]
        is_top = np.zeros(len(x), bool)
        is_top[steps.curve_starts[1:] if len(steps.scores.above.n) else steps.curve_starts] = True
        return {
            "left_of_curve": new_y * weight_above(new_x, x),
            "first_x": new_x * is_top,
            "first_y": new_y * is_top,
        }

    def area(self, sums: Mapping[str, Array], outcomes: CurveOutcomes) -> Array:
        """Trapezoids from (0, 0) through the points to (1, 1); NaN for a group without points."""
        x0, y0 = self.fpr.base, self.recall.base
        width, height = outcomes.by_curve(self.fpr.worth), outcomes.by_curve(self.recall.worth)
        inside = width * (y0 + height) - sums["left_of_curve"]
        # The curve goes straight to its first point, and not by way of the bases.
        x1, y1 = x0 + sums["first_x"], y0 + sums["first_y"]
        start = formulas.trapezoid(0, 0, x1, y1) - formulas.trapezoid(x0, y0, x1, y1)
        end = formulas.trapezoid(x0 + width, y0 + height, 1, 1)
        has_points = outcomes.positives + outcomes.negatives > 0
        return np.where(has_points, (start + inside + end).clip(0, 1), np.nan)
