"""The binomial and beta distributions, for many rows at once."""

from itertools import pairwise

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.ordering import count_at_most
from loc_metrics.errors import InputError

MOST_TABLE_VALUES = 20_000_000


def log_binomial(first: Array, width: int, size: Array, rate: Array) -> Array:
    """Log probabilities of first, first + 1, ... successes, along a new last axis."""
    from scipy.special import gammaln

    first, size = first[..., None], size[..., None]
    # Just inside 0..1 the logarithms are finite, and the other outcomes too rare to come up.
    rate = rate[..., None].clip(1e-300, 1 - 1e-16)
    successes = first + np.arange(width)
    with np.errstate(divide="ignore"):
        ways = np.log(np.maximum(size - successes + 1, 0) / np.maximum(successes, 1))
    ways[..., :1] = gammaln(size + 1) - gammaln(first + 1) - gammaln(size - first + 1)
    return np.asarray(
        ways.cumsum(-1) + successes * np.log(rate) + (size - successes) * np.log1p(-rate)
    )


def valid_draws(
    generator: np.random.Generator, size: Array, rate: Array, fp: Array, choice: Array, trials: int
) -> Array:
    """Binomial draws given that they are at most fp, which is what discarding the others leaves.

    `size` is rows by choices, and `choice` says which each row meets in each trial.
    """
    mean = size * rate[:, None]
    reach = 8 * np.sqrt(mean * (1 - rate[:, None])) + 16
    last = np.floor(np.minimum(np.minimum(size, fp[:, None]), mean + reach))
    first = np.floor(np.minimum(last, mean) - reach).clip(0)
    width = int((last - first).max()) + 1
    if width * size.size > MOST_TABLE_VALUES:
        raise InputError("These counts are too large to simulate. Pass fewer sizes in new=.")
    chances = log_binomial(first, width, size, rate[:, None])
    chances[np.arange(width) > (last - first)[..., None]] = -np.inf
    so_far = np.exp(chances - chances.max(axis=-1, keepdims=True)).cumsum(axis=-1)
    so_far /= so_far[..., -1:]
    table = np.broadcast_to(
        np.arange(len(size))[:, None] * size.shape[1] + choice, (len(size), trials)
    ).ravel()
    found = count_at_most(so_far.ravel(), generator.random(len(table)), table * width, width)
    offset = first.ravel() - np.arange(first.size) * width
    return np.asarray(found + offset.take(table)).reshape(len(size), trials)


def binomial_between(first: Array, last: Array, size: Array, rate: Array) -> Array:
    """The chance of `first` to `last` successes, exact in its digits far into either tail."""
    is_high = first > size * rate
    inner = _tail(np.where(is_high, first - 1, last), size, rate, is_high)
    outer = _tail(np.where(is_high, last, first - 1), size, rate, is_high)
    return np.asarray((inner - outer).clip(0))


def _tail(limit: Array, size: Array, rate: Array, is_above: Array) -> Array:
    """The chance of at most `limit` successes, or of more."""
    from scipy.special import betainc

    tail = np.where(is_above, limit < size, limit >= 0).astype(float)
    is_inside = (limit >= 0) & (limit < size)
    betainc(limit + 1, size - limit, rate, out=tail, where=is_inside & is_above)
    betainc(size - limit, limit + 1, 1 - rate, out=tail, where=is_inside & ~is_above)
    return tail


def binomial_draws(generator: np.random.Generator, size: Array, rates: Array, trials: int) -> Array:
    """Rates by trials of Binomial(size, rate), for rising rates and a size for each trial.

    A success is a uniform number below the rate. Where rates lie close together, few numbers fall
    between the lowest and the highest, and placing those is quicker than a draw for each rate.
    """
    low, high = rates[0], rates[-1]
    if size.mean() * (high - low) >= len(rates) - 2:
        return generator.binomial(size, rates[:, None], (len(rates), trials))
    below = generator.binomial(size, low, trials)
    trial = np.arange(trials).repeat(generator.binomial(size - below, (high - low) / (1 - low)))
    place = rates[:-1].searchsorted(generator.uniform(low, high, len(trial)), "right")
    drawn = np.bincount(place * trials + trial, minlength=len(rates) * trials).reshape(-1, trials)
    drawn[0] += below
    for earlier, row in pairwise(drawn):
        row += earlier
    return drawn


class GammaDraws:
    """Marsaglia and Tsang's method, with one set of proposals for any number of shapes from 1 up.

    Their quick test does not depend on the shape, so most draws cost a few multiplications, where
    NumPy makes a normal and a uniform number for each.
    """

    def __init__(self, generator: np.random.Generator, trials: int) -> None:
        self.generator, self.normal = generator, generator.standard_normal(trials)
        uniform, square = 1 - generator.random(trials), self.normal**2
        self.doubtful = np.flatnonzero(uniform >= 1 - 0.0331 * square**2)
        self.bar = np.log(uniform[self.doubtful]) - square[self.doubtful] / 2

    def __call__(self, shape: Array) -> Array:
        scale = shape[:, None] - 1 / 3
        root = self.normal * (9 * scale) ** -0.5
        root += 1
        draws = root * root
        draws *= root
        cube = np.maximum(draws.take(self.doubtful, axis=1), 1e-300)
        row, place = np.nonzero(self.bar >= scale * (1 - cube + np.log(cube)))
        draws *= scale
        draws[row, self.doubtful[place]] = self.generator.standard_gamma(shape[row])
        return np.asarray(draws)


class BetaDraws:
    """Rows by trials of Beta(a, b), which is 0 where a is 0 and otherwise 1 where b is."""

    def __init__(self, generator: np.random.Generator, trials: int) -> None:
        self.gammas = GammaDraws(generator, trials), GammaDraws(generator, trials)
        self.exponentials = generator.standard_exponential((2, trials))

    def __call__(self, a: Array, b: Array) -> Array:
        odds = self.gammas[1](b + (b < 1))
        odds /= self.gammas[0](a + (a < 1))
        # Gamma(s) is Gamma(s + 1) · exp(−E/s). Taken together, the two factors cannot give 0/0.
        if len(small := np.flatnonzero((a < 1) | (b < 1))):
            up, down = (
                exponential * ((shape[small] < 1) / np.maximum(shape[small], 1e-300))[:, None]
                for exponential, shape in zip(self.exponentials, (a, b), strict=True)
            )
            with np.errstate(over="ignore"):
                odds[small] *= np.exp(up - down)
            odds[a == 0] = np.inf
        odds += 1
        return np.asarray(np.reciprocal(odds, out=odds))
