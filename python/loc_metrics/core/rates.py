"""Shares and means of counts, with NaN where they are undefined."""

import numpy as np

from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import sum_by
from loc_metrics.errors import require_choice


def ratio(numerator: Array, denominator: Array | int) -> Array:
    """NaN where the denominator is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator == 0, np.nan, numerator / denominator)


def remainder(total: Array, part: Array) -> Array:
    """total − part, without the speck that float sums leave where the two are equal."""
    rest: Array = total - part
    return np.where(rest > ROUNDING * total, rest, 0.0) if rest.dtype.kind == "f" else rest


def or_zero(values: Array, zero_division: int | None) -> Array:
    require_choice("zero_division", zero_division, (None, 0))
    return values if zero_division is None else np.where(np.isnan(values), 0.0, values)


def mean_by(group: Array, values: Array, size: int, weights: Array | None = None) -> Array:
    """Each group's mean of the values that are defined."""
    defined = ~np.isnan(values)
    weights = defined if weights is None else weights * defined
    sums = sum_by(group, np.where(defined, values, 0) * weights, size)
    return ratio(sums, sum_by(group, weights, size))
