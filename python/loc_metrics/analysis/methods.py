"""The named intervals and tests. docs/uncertainty.md says which is used where, and how they fare.

Arrays are result rows by metrics. `tail` is the chance with which an interval may miss on either
side. SciPy is imported where it is used, since that takes long.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loc_metrics.analysis.estimates import GroupEstimate, Spread, Technique
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.rates import ratio
from loc_metrics.core.study import BIAS_SHOWN_BY_RESAMPLES


class Inference(NamedTuple):
    """An interval, with the p-value of a difference and the standard deviation over runs."""

    method: Array | str
    lower: Array
    upper: Array
    p_value: Array | float = np.nan
    std: Array | float = np.nan


# One estimate


def interval(estimate: GroupEstimate, spread: Spread, tail: float) -> Inference:
    value, (least, most) = estimate.value, estimate.range
    if estimate.is_binomial:
        return Inference("Clopper-Pearson", *_beta_bounds(value, estimate.support, tail))
    if estimate.technique is Technique.COUNTS:
        return _korn_graubard(estimate, spread, tail)

    quantile = _student(_freedom(estimate, spread, estimate.rows_per_unit > 1), tail)
    below, above = _skewed_reaches(np.sqrt(spread.variance), quantile, spread, _growth(estimate))
    # The bounds span the plain and the bias-corrected estimate. But a bias that is certain, as the
    # calibration error's, also takes up to half of the reach above.
    certain = np.minimum(estimate.is_biased_up * spread.bias * BIAS_SHOWN_BY_RESAMPLES, above / 2)
    lower = value - below - spread.bias.clip(min=0)
    upper = value + above - spread.bias.clip(max=0) - certain.clip(min=0)

    # No variance shows what was never seen. So a bounded metric leaves room for as large a share of
    # its rarest class, wholly right or wholly wrong, as a sample of this size could have missed.
    rows, span = _independent_rows(estimate, spread), most - least
    with np.errstate(all="ignore"):
        unseen = np.where(_needs_floor(estimate, spread), 1 - tail ** (1 / rows), np.nan)
        one_class = span / estimate.classes
        lower = np.fmin(lower, value - unseen * np.minimum(value - least.clip(min=0), one_class))
        upper = np.fmax(upper, value + unseen * np.minimum(most - value, one_class))
        row_variance = rows * spread.variance * (quantile / _student(np.inf, tail) / span) ** 2
        beta = least + span * np.array(
            _beta_bounds((value - least) / span, rows, tail, row_variance)
        )
    lower, upper = np.where(estimate.is_mean & np.isfinite(span), beta, [lower, upper])
    method = estimate.method(np.where(np.isfinite(span), "matched beta", "Student's t"))
    return Inference(method, lower.clip(least, value), upper.clip(value, most))


def _korn_graubard(estimate: GroupEstimate, spread: Spread, tail: float) -> Inference:
    """The exact bounds for as many independent rows as would vary as much as the rate does."""
    binomial = estimate.value * (1 - estimate.value)
    rows, units = ratio(binomial, spread.variance), ratio(spread.trials**2, spread.squared_trials)
    # A variance from few units is uncertain, but at worst each unit is worth one row.
    fewer = rows * (_student(np.inf, tail) / _student(np.maximum(units - 1, 1), tail)) ** 2
    rows = np.fmin(np.minimum(rows, np.maximum(fewer, units)), _rows(estimate, spread))
    rows = np.where(binomial > ROUNDING, rows, _independent_rows(estimate, spread))
    return Inference("Korn-Graubard", *_beta_bounds(estimate.value, rows, tail))


def _beta_bounds(
    mean: Array, rows: Array, tail: float, row_variance: Array | None = None
) -> tuple[Array, Array]:
    """Bounds for the mean of values in 0..1, which by default are all 0 or 1.

    They are then Clopper and Pearson's, whose lower bound is a quantile of the mean of the rows and
    one more 0, under random weights. For other values, the beta distribution with the same mean and
    variance stands in for that, as a gamma distribution does in Fay and Feuer's interval.

    >>> [round(float(bound), 4) for bound in _beta_bounds(np.array(1.0), np.array(13), 0.025)]
    [0.7529, 1.0]
    """
    from scipy.special import betaincinv

    @np.errstate(all="ignore")
    def lower(mean: Array) -> Array:
        centre, size = mean * rows / (rows + 1), rows + 1
        if row_variance is not None:
            variance = (row_variance + mean * mean / size) * rows / size / (size + 1)
            size = np.maximum(centre * (1 - centre) / variance - 1, 1)
        return np.where(centre == 0, 0, betaincinv(centre * size, (1 - centre) * size, tail))

    return lower(mean.clip(0, 1)), 1 - lower(1 - mean.clip(0, 1))


def _skewed_reaches(error: Array, quantile: Array, spread: Spread, least_growth: Array) -> Array:
    """How far the bounds lie below and above the estimate.

    Where a few units have large effects on one side, a sample that lacks some of them has both too
    small an estimate and too small a variance. So on that side the variance is taken to grow with
    the distance, as in a score interval. For a count of rare events, this is the Poisson one.
    """
    growth = np.multiply.outer([-1, 1], np.nan_to_num(ratio(spread.cubes, spread.variance)))
    shift = np.maximum(growth, least_growth) * quantile**2 / 2
    return np.asarray(np.hypot(quantile * error, shift) + shift)


def _growth(estimate: GroupEstimate) -> Array:
    """The least growth of the variance below and above. Only areas have any.

    An area near 1 rests on a few misplaced rows, which a sample often lacks. The root mean square
    of the rows' misplacements may be as large as the root of their mean, which is 1 − area. In
    a macro average, the rarest class may have all of them.
    """
    area = estimate.value.clip(0, 1)
    of_rarest = (np.minimum(area, 1 - area) * estimate.classes).clip(max=1)
    misplaced = np.sqrt(of_rarest) * estimate.is_area
    return np.asarray(np.array([area > 0.5, area < 0.5]) * misplaced * estimate.one_row)


def _rows(estimate: GroupEstimate, spread: Spread) -> Array:
    """The support. For a rate of weighted rows, Kish's effective number in its denominator."""
    if estimate.technique is not Technique.COUNTS or not estimate.is_weighted:
        return estimate.support
    return ratio(spread.trials**2, spread.squared_trials) * estimate.rows_per_unit


@np.errstate(all="ignore")
def _independent_rows(estimate: GroupEstimate, spread: Spread) -> Array:
    """The support over the design effect, which errs high among those that the metrics show.

    If none of them varies, a unit counts as one row.
    """
    rows, (least, most) = _rows(estimate, spread), estimate.range
    binomial = (estimate.value - least) * (most - estimate.value) / (rows * estimate.classes)
    shown = (spread.variance / binomial)[(binomial > ROUNDING) & np.isfinite(binomial)]
    design_effect = np.quantile(shown, 0.75) if shown.size else np.inf
    return np.asarray(rows / np.clip(design_effect, 1, estimate.rows_per_unit))


# Two estimates


def paired(a: GroupEstimate, b: GroupEstimate, spread: Spread, tail: float) -> Inference:
    """The difference of two estimates from the same units."""
    difference, freedom = _difference(a.value, b.value), _freedom(a, spread)
    # As in a score test, the variance is taken about no difference. Otherwise a class of two rows
    # that only one model finds would have none. Student's and DeLong's tests stay as they are.
    about_zero = difference**2 * np.maximum(a.one_row, b.one_row) * ~(a.is_mean | a.is_delong)
    least = np.maximum(_least_variance(a, spread), _least_variance(b, spread))
    error = np.sqrt(np.maximum(spread.variance + about_zero, least))
    # Two models of the same rows share most of the bias that the jackknife finds. The rest is
    # mostly noise, which would cost the test half its power among many small classes.
    tested_bias = spread.bias * (a.technique is not Technique.JACKKNIFE)
    lower, upper, p_value = _t_test(difference, error, freedom, tail, tested_bias)

    # Only the bound that is further from 0 allows for more, so the other agrees with the test.
    growth = np.maximum(_growth(a), _growth(b)[::-1])
    below, above = _skewed_reaches(error, _student(freedom, tail), spread, growth) * ~a.is_mean
    lower = np.minimum(lower, difference - (below + spread.bias.clip(min=0)) * (difference < 0))
    upper = np.maximum(upper, difference + (above - spread.bias.clip(max=0)) * (difference > 0))
    found = Inference(a.method("paired t"), lower, upper, p_value)
    if a.technique is not Technique.COUNTS:
        return found
    exact = _mcnemar(spread.wins, spread.losses, a.support, tail)
    return Inference(*map(np.where, [np.isnan(spread.wins)] * len(found), found, exact))


@np.errstate(invalid="ignore")
def _mcnemar(wins: Array, losses: Array, rows: Array, tail: float) -> Inference:
    """The exact test, with Bonett and Price's interval, which adds a win and a loss."""
    from scipy.special import betainc

    fewer, more = np.minimum(wins, losses), np.maximum(wins, losses)
    p_value = np.where(more > fewer, np.minimum(1, 2 * betainc(more, fewer + 1, 0.5)), 1)
    centre = (wins - losses) / (rows + 2)
    variance = ((wins + losses + 2) / (rows + 2) - centre**2) / (rows + 2)
    bounds = _adjusted_wald(ratio(wins - losses, rows), centre, variance, p_value, tail)
    return Inference("exact McNemar", *bounds, p_value)


def unpaired(
    a: GroupEstimate, b: GroupEstimate, spreads: Sequence[Spread], tail: float
) -> Inference:
    """The difference of two estimates from independent samples."""
    if a.is_binomial and b.is_binomial:
        return _two_proportions(a, b, tail)
    sides = list(zip((a, b), spreads, strict=True))
    variances = [np.maximum(of.variance, _least_variance(side, of)) for side, of in sides]
    error, freedom = _welch(variances, [_freedom(*side) for side in sides])
    difference, bias = _difference(a.value, b.value), spreads[0].bias - spreads[1].bias
    return Inference(a.method("Welch's t"), *_t_test(difference, error, freedom, tail, bias))


@np.errstate(all="ignore")
def _two_proportions(a: GroupEstimate, b: GroupEstimate, tail: float) -> Inference:
    """Pearson's test, with Agresti and Caffo's interval, which adds a success and a failure."""
    difference, rows = _difference(a.value, b.value), np.array([a.support, b.support])
    successes = np.array([a.value, b.value]) * rows
    pooled = successes.sum(axis=0) / rows.sum(axis=0)
    error = np.sqrt(pooled * (1 - pooled) * (1 / rows).sum(axis=0))
    *_, p_value = _t_test(difference, error, np.inf, tail)
    rates = (successes + 1) / (rows + 2)
    variance = (rates * (1 - rates) / (rows + 2)).sum(axis=0)
    bounds = _adjusted_wald(difference, rates[0] - rates[1], variance, p_value, tail)
    return Inference("chi-squared", *bounds, p_value)


def _adjusted_wald(
    value: Array, centre: Array, variance: Array, p_value: Array, tail: float
) -> tuple[Array, Array]:
    """Normal bounds about the centre, which hold the value, and 0 just if the test finds none."""
    reach, differs = _student(np.inf, tail) * np.sqrt(variance), p_value < 2 * tail

    def lower(value: Array, centre: Array) -> Array:
        bound: Array = np.minimum(centre - reach, np.where(differs, value, value.clip(max=0)))
        return np.asarray(np.where(differs & (value > 0), bound.clip(min=ROUNDING), bound))

    return lower(value, centre), -lower(-value, -centre)


# Runs


def across_runs(
    like: GroupEstimate, samples: Sequence[Array], shared: Sequence[Spread], tail: float
) -> Inference:
    """Student's t for the mean over runs, or Welch's for the first of two means less the second.

    Each sample has the values of its runs. `shared` has the spreads over units that runs share.
    """
    means = list(map(mean_of_runs, samples))
    runs = np.array([np.count_nonzero(~np.isnan(values), axis=0) for values in samples])
    squares = [mean_of_runs((v - mean) ** 2) for v, mean in zip(samples, means, strict=True)]
    variances = ratio(np.array(squares), runs - 1)
    error, freedom = _welch(
        [*variances, *(spread.variance for spread in shared)],
        [*(runs - 1), *(_freedom(like, spread) for spread in shared)],
    )
    value = means[0] if len(means) == 1 else _difference(*means)
    method = "Welch's " * (len(means) - 1) + "t across runs" + " and units" * bool(shared)
    std = np.sqrt((variances * runs).sum(axis=0))
    return Inference(method, *_t_test(value, error, freedom, tail), std)


def mean_of_runs(values: Array) -> Array:
    """A run in which a metric is undefined is left out of its mean."""
    return ratio(np.nansum(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0))


# What the methods share


def _student(freedom: Array | float, tail: float) -> Array:
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(freedom, tail))


@np.errstate(divide="ignore", invalid="ignore")
def _t_test(
    value: Array, error: Array, freedom: Array | float, tail: float, bias: Array | float = 0
) -> tuple[Array, Array, Array]:
    """The bounds and the two-sided p-value. They hold whether the bias is real or not."""
    from scipy.special import stdtr

    low, high = np.minimum(value, value - bias), np.maximum(value, value - bias)
    distance = np.maximum(low, -high).clip(min=0)
    p_value = np.where(distance + error == 0, 1, 2 * stdtr(freedom, -distance / error))
    reach = _student(freedom, tail) * error
    return low - reach, high + reach, p_value


def _welch(variances: Sequence[Array], freedoms: Sequence[Array]) -> tuple[Array, Array]:
    """The standard error of a sum of independent parts, and its degrees of freedom."""
    total = np.sum(variances, axis=0)
    noise = np.sum([ratio(v**2, f) for v, f in zip(variances, freedoms, strict=True)], axis=0)
    return np.sqrt(total), np.where(total > 0, ratio(total**2, noise), 1)


def _freedom(estimate: GroupEstimate, spread: Spread, by_satterthwaite: bool = True) -> Array:
    """The degrees of freedom: the units less one, and for DeLong those of the rarer side.

    Rare errors in large units, or between two models, can leave a few units to make most of the
    variance. Satterthwaite's degrees of freedom are then fewer.
    """
    if estimate.technique is Technique.BOOTSTRAP:
        return np.array(max(estimate.units - 1, 1))
    units = np.where(estimate.is_delong, estimate.support, np.inf)
    students = np.maximum(np.minimum(units, min(estimate.units, spread.units)) - 1, 1)
    concentration = np.nan_to_num(ratio(spread.fourth_powers, spread.variance**2))
    fewer = 2 / np.maximum(concentration - 1 / max(spread.units, 1), 2 / students)
    has_fewer: Array = by_satterthwaite & ~(estimate.is_mean | estimate.is_delong)
    return np.asarray(np.where(has_fewer, fewer, students))


def _needs_floor(estimate: GroupEstimate, spread: Spread) -> Array:
    """Counts often show too little variance. An area shows some unless its sides part fully."""
    (least, most), varies = estimate.range, estimate.is_area & (spread.variance > ROUNDING**2)
    return np.asarray(np.isfinite(most - least) & ~varies & ~estimate.is_biased_up)


def _least_variance(estimate: GroupEstimate, spread: Spread) -> Array:
    """That of one row of the rarest class, which turns from right to wrong."""
    least, most = estimate.range
    span = np.where(_needs_floor(estimate, spread), most - least.clip(min=0), 0)
    return np.asarray((span * estimate.one_row) ** 2)


def _difference(a: Array, b: Array) -> Array:
    """Equal counts can reach a metric by different sums, and so differ in the last digit."""
    return np.where(np.abs(a - b) <= ROUNDING * np.abs(a), 0, a - b)
