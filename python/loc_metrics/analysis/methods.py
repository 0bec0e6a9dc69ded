"""The named intervals and tests. docs/uncertainty.md says which is used where, and how they fare.

Every array is result rows by metrics. SciPy is imported where it is used, since that takes long.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loc_metrics.analysis.estimates import Estimate, Spread, Technique
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.rates import ratio
from loc_metrics.core.study import BIAS_SHOWN_BY_RESAMPLES


@dataclass(frozen=True)
class Inference:
    """An interval, with the p-value of a difference and the standard deviation over runs."""

    method: Array | str
    lower: Array
    upper: Array
    p_value: Array | float = np.nan
    std: Array | float = np.nan


def is_binomial(estimate: Estimate) -> bool:
    """Whether these are rates of independent rows, whose intervals need nothing but the counts."""
    are_rows = estimate.rows_per_unit == 1 and not estimate.is_weighted
    return estimate.technique is Technique.COUNTS and are_rows


# One estimate


def interval(estimate: Estimate, spread: Spread, tail: float) -> Inference:
    """The interval that misses on either side with the chance `tail`."""
    value, (least, most) = estimate.value, _ranges(estimate)
    if is_binomial(estimate):
        return Inference("Clopper-Pearson", *_beta_bounds(value, estimate.support, tail))
    rows = _independent_rows(estimate, spread)
    if estimate.technique is Technique.COUNTS:
        return Inference(
            "Korn-Graubard",
            *_beta_bounds(value, _effective_rows(estimate, spread, rows, tail), tail),
        )

    quantile = _student(_freedom(estimate, spread), tail)
    # The variance that would give as wide an interval if it were known, and not estimated.
    variance = spread.variance * (quantile / _student(np.inf, tail)) ** 2
    below, above = _reaches(np.sqrt(spread.variance), quantile, spread, _least_growth(estimate))
    lower, upper = value - below - spread.bias.clip(min=0), value + above - spread.bias.clip(max=0)
    # What chance is sure to have raised needs less room above.
    upper -= np.where(
        _is_biased_up(estimate), np.minimum(spread.bias * BIAS_SHOWN_BY_RESAMPLES, above / 2), 0
    )

    # No variance shows what was never seen. So a bounded metric leaves room for as many rows of its
    # rarest class, at either end of its range, as a sample of this size could have missed.
    is_bounded, is_mean = np.isfinite(most - least), _is(estimate, "mean")
    with np.errstate(all="ignore"):
        unseen = np.where(_needs_floor(estimate, spread), 1 - tail ** (1 / rows), np.nan)
        unseen /= estimate.classes
        lower = np.fmin(lower, value - unseen * (value - np.maximum(least, 0)))
        upper = np.fmax(upper, value + unseen * (most - value))
        span = most - least
        beta = _beta_bounds((value - least) / span, rows, tail, rows * variance / span**2)
        lower, upper = np.where(is_mean & is_bounded, least + span * np.array(beta), [lower, upper])
    method = _names(estimate, np.where(is_bounded, "matched beta", "Student's t"))
    return Inference(method, lower.clip(least, value), upper.clip(value, most))


def _effective_rows(estimate: Estimate, spread: Spread, otherwise: Array, tail: float) -> Array:
    """How many independent rows would vary as much as a rate does, less for few units."""
    binomial, units = (
        estimate.value * (1 - estimate.value),
        ratio(spread.trials**2, spread.squared_trials),
    )
    rows = ratio(binomial, spread.variance)
    shrunk = rows * (_student(np.inf, tail) / _student(np.maximum(units - 1, 1), tail)) ** 2
    rows = np.fmin(np.minimum(rows, np.maximum(shrunk, units)), _rows_of_rate(estimate, spread))
    return np.where(binomial > ROUNDING, rows, otherwise)


def _beta_bounds(
    mean: Array, rows: Array, tail: float, variance: Array | None = None
) -> tuple[Array, Array]:
    """Bounds for the mean of values in 0..1, which by default are all 0 or 1.

    They are then Clopper and Pearson's. Their upper bound is a quantile of the mean of the rows and
    one more 1, under random weights. For other values, a beta distribution with the same mean and
    variance stands in for that, as a gamma distribution does in Fay and Feuer's interval.

    >>> [round(float(bound), 4) for bound in _beta_bounds(np.array(1.0), np.array(13), 0.025)]
    [0.7529, 1.0]
    """
    from scipy.special import betaincinv

    def lower(mean: Array) -> Array:
        centre, size = mean * rows / (rows + 1), rows + 1
        with np.errstate(all="ignore"):
            if variance is not None:
                among_all = (variance + mean * mean / size) * rows / size
                size = np.maximum(centre * (1 - centre) * (size + 1) / among_all - 1, size)
            return np.where(centre == 0, 0, betaincinv(centre * size, (1 - centre) * size, tail))

    return lower(mean), 1 - lower(1 - mean)


def _reaches(error: Array, quantile: Array, spread: Spread, least_growth: Array) -> Array:
    """How far the bounds lie below and above the estimate.

    Where a few units have large effects on one side, a sample that lacks some of them has both too
    small an estimate and too small a variance. So on that side the variance is taken to grow with
    the distance, as in a score interval. For a count of rare events, this is the Poisson one.
    """
    growth = np.multiply.outer([-1, 1], np.nan_to_num(ratio(spread.cubes, spread.variance)))
    shift = np.maximum(growth, least_growth) * quantile**2 / 2
    return np.asarray(np.hypot(quantile * error, shift) + shift)


def _least_growth(estimate: Estimate) -> Array:
    """Below and above. An area near 1 rests on rare misplaced rows, which a sample often lacks.

    The root mean square of the rows' misplacements may be up to the root of their mean, 1 − area.
    """
    area, rows = estimate.value.clip(0, 1), np.maximum(estimate.support * estimate.classes, 1)
    misplaced = np.sqrt(np.minimum(area, 1 - area)) * _is(estimate, "area")
    return np.asarray(np.array([area > 0.5, area < 0.5]) * misplaced / rows)


# Two estimates


def paired(a: Estimate, b: Estimate, spread: Spread, tail: float) -> Inference:
    """The difference of two estimates from the same units."""
    from scipy.special import betainc

    difference, freedom = _difference(a.value, b.value), _freedom(a, spread, is_tested=True)
    support = np.minimum(a.support, b.support)
    # The variance about no difference, as in a score test. It is not 0 if all rows differ alike.
    about_zero = np.where(
        _is(a, "mean") | _is_delong(a), 0, difference**2 / np.maximum(support * a.classes, 1)
    )
    least = np.maximum(_least_variance(a, spread), _least_variance(b, spread))
    error = np.sqrt(np.maximum(spread.variance + about_zero, least))
    lower, upper, p_value = _t_test(difference, error, freedom, tail, spread.bias)
    lower, upper = _skewed(a, b, (lower, upper), error, _student(freedom, tail), spread)
    method = _names(a, "paired t")
    if a.technique is Technique.COUNTS:
        wins, losses, is_exact = spread.wins, spread.losses, ~np.isnan(spread.wins)
        fewer, more = np.minimum(wins, losses), np.maximum(wins, losses)
        exact = np.where(more > fewer, np.minimum(1, 2 * betainc(more, fewer + 1, 0.5)), 1)
        # Bonett and Price's interval adds a win and a loss.
        rows = np.maximum(np.abs(ratio(wins - losses, difference)), 0)
        rows = np.where(np.isnan(rows), support, rows) + 2
        centre = (wins - losses) / rows
        reach = _student(np.inf, tail) * np.sqrt(((wins + losses + 2) / rows - centre**2) / rows)
        bounds = _agreeing(centre - reach, centre + reach, difference, exact < 2 * tail)
        lower, upper, p_value = np.where(is_exact, [*bounds, exact], [lower, upper, p_value])
        method = np.where(is_exact, "exact McNemar", "paired t")
    return _clipped(a, Inference(method, lower, upper, p_value))


def _skewed(
    a: Estimate,
    b: Estimate,
    bounds: tuple[Array, Array],
    error: Array,
    quantile: Array,
    spread: Spread,
) -> tuple[Array, Array]:
    """Only the bound that is further from 0 allows for skew, so the other agrees with the test."""
    difference, is_skewed = a.value - b.value, ~_is(a, "mean")
    below, above = _reaches(
        error, quantile, spread, np.maximum(_least_growth(a), _least_growth(b)[::-1])
    )
    return (
        np.where(
            is_skewed & (difference < 0), np.minimum(bounds[0], difference - below), bounds[0]
        ),
        np.where(
            is_skewed & (difference > 0), np.maximum(bounds[1], difference + above), bounds[1]
        ),
    )


def unpaired(a: Estimate, b: Estimate, spreads: Sequence[Spread], tail: float) -> Inference:
    """The difference of two estimates from independent samples."""
    difference, sides = _difference(a.value, b.value), list(zip((a, b), spreads, strict=True))
    variances = [
        np.maximum(spread.variance, _least_variance(side, spread)) for side, spread in sides
    ]
    variance, freedom = _welch(variances, [_freedom(*side, is_tested=True) for side in sides])
    bias = spreads[0].bias - spreads[1].bias
    if is_binomial(a) and is_binomial(b):
        return _clipped(a, _two_proportions(a, b, tail))
    found = _t_test(difference, np.sqrt(variance), freedom, tail, bias)
    method = "Welch's t" if a.technique is Technique.COUNTS else _names(a, "Welch's t")
    return _clipped(a, Inference(method, *found))


def _two_proportions(a: Estimate, b: Estimate, tail: float) -> Inference:
    """The score test, which is Pearson's chi-squared, with Agresti and Caffo's interval."""
    difference, rows = _difference(a.value, b.value), np.array([a.support, b.support])
    successes = np.array([a.value, b.value]) * rows
    with np.errstate(all="ignore"):
        pooled = successes.sum(axis=0) / rows.sum(axis=0)
        error = np.sqrt(pooled * (1 - pooled) * (1 / rows).sum(axis=0))
    *_, p_value = _t_test(difference, error, np.inf, tail)
    first, second = rates = (successes + 1) / (rows + 2)
    reach = _student(np.inf, tail) * np.sqrt((rates * (1 - rates) / (rows + 2)).sum(axis=0))
    bounds = first - second - reach, first - second + reach
    return Inference("chi-squared", *_agreeing(*bounds, difference, p_value < 2 * tail), p_value)


# Runs


def across_runs(
    like: Estimate,
    samples: Sequence[Array],
    shared: Sequence[Spread],
    tail: float,
    is_difference: bool,
) -> Inference:
    """Student's t for the mean over runs, or Welch's for the first of two means less the second.

    `shared` is the spread of that mean over the rows, if the runs score the same rows.
    """
    runs = [np.count_nonzero(~np.isnan(values), axis=0) for values in samples]
    means = [mean_of_runs(values) for values in samples]
    squares = [np.nansum((v - mean) ** 2, axis=0) for v, mean in zip(samples, means, strict=True)]
    variances = [ratio(total, n * (n - 1)) for total, n in zip(squares, runs, strict=True)]
    freedoms = [n - 1 for n in runs]
    std = np.sqrt(sum(variance * n for variance, n in zip(variances, runs, strict=True)))
    method = "t across runs" if len(samples) == 1 else "Welch's t across runs"
    variances += [spread.variance for spread in shared]
    freedoms += [_freedom(like, spread) for spread in shared]
    method += " and units" if shared else ""
    variance, freedom = _welch(variances, freedoms)
    value = _difference(means[0], sum(means[1:], np.zeros(())))
    lower, upper, p_value = _t_test(value, np.sqrt(variance), freedom, tail)
    if is_difference:
        return _clipped(like, Inference(method, lower, upper, p_value, std))
    return Inference(method, lower.clip(*_ranges(like)), upper.clip(*_ranges(like)), std=std)


def mean_of_runs(values: Array) -> Array:
    """A run in which a metric is undefined is left out of its mean."""
    return ratio(np.nansum(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0))


# What the methods share


def _student(freedom: Array | float, tail: float) -> Array:
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(freedom, tail))


def _t_test(
    value: Array, error: Array, freedom: Array | float, tail: float, bias: Array | float = 0
) -> tuple[Array, Array, Array]:
    """The bounds and the two-sided p-value. They allow for the bias being real, or not."""
    from scipy.special import stdtr

    low, high = np.minimum(value, value - bias), np.maximum(value, value - bias)
    distance = np.maximum(low, -high).clip(min=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        p_value = np.where(distance + error == 0, 1, 2 * stdtr(freedom, -distance / error))
    reach = _student(freedom, tail) * error
    return low - reach, high + reach, p_value


def _welch(variances: Sequence[Array], freedoms: Sequence[Array]) -> tuple[Array, Array]:
    """The sum of independent variances, and its degrees of freedom."""
    total = np.asarray(sum(variances))
    noise = sum(ratio(v**2, freedom) for v, freedom in zip(variances, freedoms, strict=True))
    return total, np.where(total > 0, ratio(total**2, np.asarray(noise)), 1)


def _freedom(estimate: Estimate, spread: Spread, is_tested: bool = False) -> Array:
    """The degrees of freedom of a variance: the units less one, and for an area its rarer side's.

    Rare errors in large units, or between two models, can leave a few units to make most of the
    variance. Satterthwaite's degrees of freedom are then fewer.
    """
    units = np.where(
        _is_delong(estimate), np.minimum(estimate.support, estimate.units), estimate.units
    )
    if estimate.technique is Technique.BOOTSTRAP:
        return np.maximum(units - 1, 1)
    students = np.maximum(np.minimum(units, spread.units) - 1, 1)
    if not is_tested and estimate.rows_per_unit == 1:
        return students
    concentration = np.nan_to_num(ratio(spread.fourth_powers, spread.variance**2))
    satterthwaites = 2 / np.maximum(concentration - 1 / max(spread.units, 1), 2 / students)
    return np.where(_is(estimate, "mean") | _is_delong(estimate), students, satterthwaites)


def _rows_of_rate(estimate: Estimate, spread: Spread) -> Array:
    """The rows in a rate's denominator. Unequal weights leave Kish's effective number of them."""
    if estimate.technique is not Technique.COUNTS or not estimate.is_weighted:
        return estimate.support
    return ratio(spread.trials**2, spread.squared_trials) * estimate.rows_per_unit


def _independent_rows(estimate: Estimate, spread: Spread) -> Array:
    """The support over the design effect, which the group's other metrics show if any varies."""
    rows, (least, most) = _rows_of_rate(estimate, spread), _ranges(estimate)
    with np.errstate(all="ignore"):
        binomial = (estimate.value - least) * (most - estimate.value) / (rows * estimate.classes)
        shown = (spread.variance / binomial)[(binomial > ROUNDING) & np.isfinite(binomial)]
    design_effect = np.median(shown) if shown.size else np.inf
    return np.asarray(rows / np.clip(design_effect, 1, estimate.rows_per_unit))


def _needs_floor(estimate: Estimate, spread: Spread) -> Array:
    """An area varies unless the scores part the classes fully. Counts often show too little."""
    least, most = _ranges(estimate)
    varies = _is(estimate, "area") & (spread.variance > ROUNDING**2)
    return np.asarray(np.isfinite(most - least) & ~varies & ~_is_biased_up(estimate))


def _least_variance(estimate: Estimate, spread: Spread) -> Array:
    """That of one row of the rarest class, which moves from one end of the range to the other."""
    least, most = _ranges(estimate)
    span = np.where(_needs_floor(estimate, spread), most - np.maximum(least, 0), 0)
    return np.asarray((span / np.maximum(estimate.support * estimate.classes, 1)) ** 2)


def _agreeing(lower: Array, upper: Array, value: Array, differs: Array) -> tuple[Array, Array]:
    """The bounds, moved so that they hold the value, and hold 0 just if the test finds nothing."""
    lower, upper = np.minimum(lower, value), np.maximum(upper, value)
    return (
        np.where(
            differs & (value > 0),
            np.maximum(lower, ROUNDING),
            np.minimum(lower, np.where(differs, 1, 0)),
        ),
        np.where(
            differs & (value < 0),
            np.minimum(upper, -ROUNDING),
            np.maximum(upper, np.where(differs, -1, 0)),
        ),
    )


def _clipped(estimate: Estimate, found: Inference) -> Inference:
    least, most = _ranges(estimate)
    lower, upper = (bound.clip(least - most, most - least) for bound in (found.lower, found.upper))
    return Inference(found.method, lower, upper, found.p_value, found.std)


def _difference(a: Array, b: Array) -> Array:
    """Equal counts can reach a metric by different sums, and so differ in the last digit."""
    return np.where(np.abs(a - b) <= ROUNDING * np.abs(a), 0, a - b)


def _ranges(estimate: Estimate) -> tuple[Array, Array]:
    """The ends of each metric's range. An end that the estimate passes was not meant."""
    least, most = np.array([metric.range for metric in estimate.metrics], float).T
    value, margin = estimate.value, np.sqrt(ROUNDING)
    return np.where(value < least - margin, -np.inf, least), np.where(
        value > most + margin, np.inf, most
    )


def _is(estimate: Estimate, statistic: str) -> Array:
    return np.array([metric.statistic == statistic for metric in estimate.metrics])


def _is_biased_up(estimate: Estimate) -> Array:
    return np.array([metric.biased_up for metric in estimate.metrics])


def _is_delong(estimate: Estimate) -> Array:
    return _is(estimate, "area") & (estimate.technique is Technique.INFLUENCE)


def _names(estimate: Estimate, of_mean: Array | str) -> Array:
    others = np.where(_is_delong(estimate), "DeLong", estimate.technique.value)
    return np.where(_is(estimate, "mean"), of_mean, others)
