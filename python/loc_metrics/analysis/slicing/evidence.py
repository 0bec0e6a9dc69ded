"""One-sided tests on counts, as logarithms of p-values, since those of large tables underflow.

Each takes arrays with a value for each slice. Where a p-value cannot be below `threshold`, itself
a logarithm, it is not worked out and counts as 1. The counts need not be whole.
"""

from collections.abc import Callable

import numpy as np

from loc_metrics.core.arrays import Array

TAIL_TERMS = 64
BISECTIONS = 50


def more_than_the_rest(
    errors: Array, n: Array, all_errors: Array, all_n: Array, threshold: float, margin: float = 0
) -> Array:
    """Fisher's exact test that `errors` of `n` is a higher rate than among the others of `all_n`.

    With a margin, the likelihood ratio must also show that the rate is higher by more than that.
    """
    all_right = all_n - all_errors
    first = _log_ways(all_errors, errors) + _log_ways(all_right, n - errors) - _log_ways(all_n, n)

    def ratios(rows: Array, more: Array) -> Array:
        k, size = errors[rows, None] + more, n[rows, None]
        ways = (all_errors[rows, None] - k) * (size - k)
        return np.asarray(ways / (k + 1) / (all_right[rows, None] - size + k + 1))

    log_p = _tail(first, (errors * all_n > n * all_errors) & (first < threshold), ratios)
    if margin:
        rows = log_p < threshold
        # Moving half an error out of the slice corrects for continuity.
        inside, outside = errors[rows] - 0.5, (all_errors - errors)[rows] + 0.5
        size, others = n[rows], (all_n - n)[rows]
        observed = np.stack([inside, size - inside, outside, others - outside])
        totals = np.stack([size, size, others, others])
        # If the others' rate is q, that of the slice is q + margin.
        beyond = _likelihood_ratio(observed, totals, [margin, 1 - margin, 0, 1], [1, -1, 1, -1])
        is_higher = inside / size - outside / others > margin
        log_p[rows] = np.maximum(log_p[rows], beyond * is_higher)
    return log_p


def more_often_worse(
    worse: Array, better: Array, n: Array, threshold: float, margin: float = 0
) -> Array:
    """McNemar's exact test that a model is worse than another on more of `n` rows than better.

    With a margin, the likelihood ratio must also show that the rates differ by more than that.
    """
    first = _log_ways(worse + better, worse) - (worse + better) * np.log(2)

    def ratios(rows: Array, more: Array) -> Array:
        return np.asarray((better[rows, None] - more) / (worse[rows, None] + more + 1))

    log_p = _tail(first, (worse > better) & (first < threshold), ratios)
    if margin:
        rows = log_p < threshold
        # Taking half a row from the worse ones corrects for continuity.
        worse, better, n = worse[rows] - 0.5, better[rows], n[rows]
        observed = np.stack([worse, better, n - worse - better])
        # If the model is better on a share q of the rows, it is worse on q + margin.
        beyond = _likelihood_ratio(observed, n, [margin, 0, 1 - margin], [1, 1, -2])
        log_p[rows] = np.maximum(log_p[rows], beyond * (worse - better > margin * n))
    return log_p


def higher_paired_rate(
    errors: Array, n: Array, shared_errors: Array, shared: Array, margin: float = 0
) -> Array:
    """Kosinski's score test that the first of two models errs at a higher rate on its own rows.

    `errors` and `n` have a row for each model. The `shared` rows belong to both.
    """
    from scipy.special import log_ndtr

    with np.errstate(divide="ignore", invalid="ignore"):
        pooled, scale = errors.sum(axis=0) / n.sum(axis=0), (1 / n).sum(axis=0)
        overlap = shared_errors * (1 - pooled) ** 2 + (shared - shared_errors) * pooled**2
        variance = (pooled * (1 - pooled) - 2 * overlap / n.sum(axis=0)) * scale
        # With a correction for continuity, as the far tail decides.
        gap = errors[0] / n[0] - errors[1] / n[1] - margin - scale / 2
        return np.where((gap > 0) & (variance > 0), log_ndtr(-gap / np.sqrt(variance)), 0)


def _log_ways(n: Array, k: Array) -> Array:
    from scipy.special import gammaln

    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))


def _tail(first: Array, matters: Array, ratios_of: Callable[[Array, Array], Array]) -> Array:
    """The tail from its first term and each term's ratio to the one before, where it matters.

    The ratios fall, so a geometric series bounds what is left after the first terms.
    """
    found = np.zeros(len(first))
    for rows in np.array_split(np.flatnonzero(matters), matters.sum() // 10_000 + 1):
        ratios = ratios_of(rows, np.arange(TAIL_TERMS)).clip(0, 1 - 1e-12)
        terms = ratios.cumprod(axis=1)
        rest = terms[:, -1] * ratios[:, -1] / (1 - ratios[:, -1])
        found[rows] = np.minimum(first[rows] + np.log1p(terms.sum(axis=1) + rest), 0)
    return found


def _likelihood_ratio(
    observed: Array, totals: Array, intercepts: list[float], slopes: list[float]
) -> Array:
    """The signed root of the likelihood ratio, against the chances intercept + slope * q.

    `observed` has a row for each of those chances. The likeliest q is found by bisection.
    """
    from scipy.special import log_ndtr, rel_entr

    intercept, slope = np.array(intercepts)[:, None], np.array(slopes)[:, None]
    q, step = np.zeros(observed.shape[1]), (-intercept / slope)[slope < 0].min()
    for _ in range(BISECTIONS):
        step /= 2
        is_rising = (observed * slope / (intercept + slope * (q + step))).sum(axis=0) > 0
        q += step * is_rising
    deviance = 2 * rel_entr(observed, totals * (intercept + slope * (q + step / 2))).sum(axis=0)
    return np.asarray(log_ndtr(-np.sqrt(deviance.clip(min=0))))
