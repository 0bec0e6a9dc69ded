"""One-sided tests on counts, as logarithms of p-values, since those of large tables underflow."""

from collections.abc import Callable

import numpy as np

from loc_metrics.core.arrays import Array

TAIL_TERMS = 64


def more_than_the_rest(hits: Array, n: Array, all_hits: Array, all_n: Array, most: float) -> Array:
    """Fisher's exact test that `hits` of `n` is a higher share than among the others of `all_n`."""
    others = all_n - all_hits
    first = _ways(all_hits, hits) + _ways(others, n - hits) - _ways(all_n, n)

    def step(rows: Array, more: Array) -> Array:
        k, size = hits[rows, None] + more, n[rows, None]
        return np.asarray(
            (all_hits[rows, None] - k) * (size - k) / (k + 1) / (others[rows, None] - size + k + 1)
        )

    return _tail(first, (hits * all_n > n * all_hits) & (first < most), step)


def more_than_half(hits: Array, n: Array, most: float) -> Array:
    """The exact sign test, which on the rows where two models differ is McNemar's."""
    first = _ways(n, hits) - n * np.log(2)

    def step(rows: Array, more: Array) -> Array:
        return np.asarray((n[rows, None] - hits[rows, None] - more) / (hits[rows, None] + more + 1))

    return _tail(first, (2 * hits > n) & (first < most), step)


def higher_paired_share(wrong: Array, n: Array, shared_wrong: Array, shared: Array) -> Array:
    """Kosinski's score test that the first of two models errs in a larger share of its own rows.

    `wrong` and `n` have a row for each model. The `shared` rows belong to both.
    """
    from scipy.special import log_ndtr

    with np.errstate(divide="ignore", invalid="ignore"):
        pooled, scale = wrong.sum(axis=0) / n.sum(axis=0), (1 / n).sum(axis=0)
        overlap = shared_wrong * (1 - pooled) ** 2 + (shared - shared_wrong) * pooled**2
        variance = (pooled * (1 - pooled) - 2 * overlap / n.sum(axis=0)) * scale
        # With a correction for continuity, as the far tail decides.
        gap = wrong[0] / n[0] - wrong[1] / n[1] - scale / 2
        return np.where((gap > 0) & (variance > 0), log_ndtr(-gap / np.sqrt(variance)), 0)


def _ways(n: Array, k: Array) -> Array:
    from scipy.special import gammaln

    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))


def _tail(first: Array, matters: Array, step: Callable[[Array, Array], Array]) -> Array:
    """The tail from its first term and each term's ratio to the one before, where it matters.

    The ratios fall, so a geometric series bounds what is left after the first terms.
    """
    found = np.zeros(len(first))
    for rows in np.array_split(np.flatnonzero(matters), matters.sum() // 10_000 + 1):
        ratios = step(rows, np.arange(TAIL_TERMS)).clip(0, 1 - 1e-12)
        terms = ratios.cumprod(axis=1)
        rest = terms[:, -1] * ratios[:, -1] / (1 - ratios[:, -1])
        found[rows] = np.minimum(first[rows] + np.log1p(terms.sum(axis=1) + rest), 0)
    return found
