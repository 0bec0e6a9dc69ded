"""How many annotations arrive, and how many of them had been predicted."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.checks import in_range, number_column
from loc_metrics.core.ordering import count_at_most
from loc_metrics.errors import InputError

New: TypeAlias = float | str | Iterable[float]

MOST_COUNT = 10**15
MOST_TABLE_VALUES = 20_000_000


@dataclass(frozen=True)
class Sizes:
    """The sizes that each row's new annotations may have (rows by choices), and their chances."""

    values: Array
    chances: Array

    def take(self, rows: Array | slice) -> "Sizes":
        return Sizes(self.values[rows], self.chances)

    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Positions among the choices."""
        if len(self.chances) == 1:
            return np.zeros((*shape[:-1], 1), np.intp)
        so_far = self.chances.cumsum()[:-1]
        return count_at_most(so_far, generator.random(shape).ravel(), 0, len(so_far)).reshape(shape)


def read_sizes(new: New, table: pl.DataFrame, whole: bool) -> Sizes:
    if isinstance(new, str):
        values, chances = number_column(table, new)[:, None], np.ones(1)
    else:
        try:
            sample = np.array([new] if isinstance(new, Real) else new, float).ravel()
        except (TypeError, ValueError):
            raise InputError("new= takes a number, a column's name or a list of sizes.") from None
        if len(sample) == 0 or np.isnan(sample).any():
            raise InputError("new= needs at least one size, and no nulls.")
        distinct, counts = np.unique(in_range("new", sample), return_counts=True)
        values, chances = (
            np.broadcast_to(distinct, (table.height, len(distinct))),
            counts / len(sample),
        )
    checked = values if isinstance(new, str) else distinct
    require_counts("new", checked, whole)
    return Sizes(values, chances)


def require_counts(name: str, values: Array, whole: bool = True) -> Array:
    if len(bad := values[values > MOST_COUNT]):
        raise InputError(f"{name} is {bad[0]:g}, above the limit of {MOST_COUNT:g}.")
    if whole and len(bad := values[values % 1 > 0]):
        raise InputError(f"{name} must be a whole number of annotations, not {bad[0]}.")
    return values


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


def binomial_at_most(limit: Array, size: Array, rate: Array) -> Array:
    from scipy.special import betaincc

    is_inside = (limit >= 0) & (limit < size)
    inside = betaincc(np.where(is_inside, limit + 1, 1), np.where(is_inside, size - limit, 1), rate)
    return np.where(is_inside, inside, limit >= 0)
