"""The thresholds of a CAFA evaluation, and how many of them each score passes."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.checks import MOST_THRESHOLDS, read_numbers_argument
from loc_metrics.errors import InputError
from loc_metrics.ontology.arguments import Thresholds
from loc_metrics.scores.rows import levels

DEFAULT_STEP = 0.01
# A whole number of these is exact as a float, so one division gives the float nearest a decimal.
STEP_UNITS = 10**12


@dataclass(frozen=True)
class Grid:
    """Rising thresholds, or None for every distinct score. `is_stepped` ones span 0..1."""

    thresholds: Array | None
    is_stepped: bool = False

    def levels(self, score: Array, owner: str) -> tuple[Array, Array]:
        """How many thresholds each score passes, and those thresholds."""
        if self.thresholds is None:
            distinct, position = np.unique(score + 0, return_inverse=True)
            return position + 1, distinct.astype(float)
        if self.is_stepped and len(outside := score[(score < 0) | (score > 1)]):
            raise InputError(
                f"A score of {owner} is {outside[0]}, but the thresholds span 0..1. Rescale the "
                'scores, or pass thresholds= on their scale, or "exact".'
            )
        passed = levels(score, self.thresholds)
        if len(score) and not passed.any():
            raise InputError(
                f"Every score of {owner} is below the lowest threshold, {self.thresholds[0]}: the "
                f"highest is {score.max()}. Lower threshold_step=, or set thresholds= to exact."
            )
        return passed, self.thresholds


def multiples(step: float) -> Array:
    if not isinstance(step, Real) or not 1 / MOST_THRESHOLDS <= step <= 1:
        raise InputError(
            f"threshold_step= must be a number from {1 / MOST_THRESHOLDS:f} to 1, not {step!r}."
        )
    units = round(float(step) * STEP_UNITS)
    return np.arange(units, STEP_UNITS + 1, units) / STEP_UNITS


def read_grid(thresholds: Thresholds, step: float | None, is_searched: bool = False) -> Grid:
    """`is_searched` says that the caller looks for the best of the thresholds."""
    if thresholds is None:
        return Grid(multiples(DEFAULT_STEP if step is None else step), is_stepped=True)
    if step is not None:
        raise InputError("Pass thresholds= or threshold_step=, not both.")
    if isinstance(thresholds, str) and thresholds == "exact":
        return Grid(None)
    numbers = read_numbers_argument("thresholds", thresholds)
    if is_searched and len(numbers) == 1 and 0 < numbers[0] <= DEFAULT_STEP:
        raise InputError(
            f"thresholds= is the one threshold {numbers[0]}, which looks like a step. For its "
            f"multiples pass it as threshold_step= instead; for the measures at it, use cafa_curve."
        )
    return Grid(numbers)
