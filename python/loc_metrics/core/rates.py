"""Shares and means of counts, with NaN where they are undefined."""

import numpy as np

from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import sum_by
from loc_metrics.errors import InputError


def ratio(numerator: Array, denominator: Array | int) -> Array:
    """NaN where the denominator is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator == 0, np.nan, numerator / denominator)


def remainder(total: Array, part: Array) -> Array:
    """total − part, without the speck that float sums leave where the two are equal."""
    rest: Array = total - part
    return np.where(rest > ROUNDING * total, rest, 0.0) if rest.dtype.kind == "f" else rest


def read_zero_division(zero_division: float | None) -> float | None:
    """What stands for an undefined value. NaN, as in scikit-learn, leaves it undefined."""
    if zero_division is None or zero_division != zero_division:
        return None
    if zero_division not in (0, 1):
        raise InputError(f"zero_division= must be 0, 1, or NaN for null, not {zero_division!r}.")
    return float(zero_division)


def or_zero(values: Array, zero_division: float | None) -> Array:
    """The values, with `zero_division` for those that are undefined."""
    filler = read_zero_division(zero_division)
    return values if filler is None else np.where(np.isnan(values), filler, values)


def class_mean(
    total: Array, defined: Array, classes: Array | int, zero_division: float | None
) -> Array:
    """A rate's mean over `classes` classes, from its total over the `defined` that have one."""
    filler = read_zero_division(zero_division)
    if filler is None:
        return ratio(total, defined)
    return or_zero(ratio(total + filler * (classes - defined), classes), filler)


def mean_by(group: Array, values: Array, size: int, weights: Array | None = None) -> Array:
    """Each group's mean of the values that are defined."""
    defined = ~np.isnan(values)
    weights = defined if weights is None else weights * defined
    sums = sum_by(group, np.where(defined, values, 0) * weights, size)
    return ratio(sums, sum_by(group, weights, size))
