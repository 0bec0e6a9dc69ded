"""A measure laid out by the units that are resampled."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.errors import InputError

Evaluate: TypeAlias = Callable[[Array], dict[str, Array]]
# From a class's scores, which rows have it, and their weights: each row's kind, which is odd if it
# has the class, and each metric's derivative by the weight of a row of each kind.
Influence: TypeAlias = Callable[[Array, Array, Array | None], tuple[Array, dict[str, Array]]]


@dataclass(frozen=True)
class Sample:
    """One group, ready to be resampled.

    Unit i stands for frequency[i] like units. Those of frequency 0 come last and are imagined:
    units of typical size that would move a metric furthest, either way. `evaluate` takes resamples
    by units, as fractional weights, and gives each metric for each resample and each of `rows`, at
    a cost of `width` values a resample. Samples of one stratum have the same real units, in the
    same order, and meet the same resamples.
    """

    stratum: int
    frequency: Array
    rows: Array
    width: int
    evaluate: Evaluate


class Spread(Protocol):
    """How uncertain some rows of metrics are."""

    def bounds(self, level: float) -> list[Array]: ...

    def versus(self, own: Array, other: Any, theirs: Array, level: float) -> list[Array]:
        """The bounds and the p-value of the difference from another of its kind, in these rows."""


@dataclass(frozen=True)
class Estimated:
    """One group of `size` units. `value` is its rows by metrics."""

    stratum: int
    size: int
    rows: Array
    metrics: list[str]
    value: Array
    spread: Spread


@dataclass(frozen=True)
class Study:
    """A sample for each row of `groups`. Its rows are positions in `keys`, if there are any."""

    groups: list[pl.Series]
    keys: list[pl.Series]
    samples: Iterable[Sample | Estimated]


def summing(
    unit: Array, cell: Array, amount: Array, shape: tuple[int, int]
) -> Callable[[Array], Array]:
    """The function from resamples by units to resamples by cells, given what each unit adds."""
    if shape[0] * shape[1] <= 16 * len(unit) + (1 << 16):
        slot = unit.astype(np.intp) * shape[1] + cell
        matrix = np.bincount(slot, amount, shape[0] * shape[1]).reshape(shape)
    else:
        from scipy.sparse import csr_array

        matrix = csr_array((amount.astype(float), (unit, cell)), shape)
    return lambda times: np.asarray(times.astype(float, copy=False) @ matrix)


def percentiles(values: Array, cuts: tuple[float, ...]) -> Array:
    """Interpolated quantiles along the first axis, skipping the resamples that are undefined."""
    ordered = np.sort(values, axis=0)
    last = np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0)
    place = np.multiply.outer(cuts, last)
    below = np.take_along_axis(ordered, np.floor(place).astype(np.intp), axis=0)
    above = np.take_along_axis(ordered, np.ceil(place).astype(np.intp), axis=0)
    return np.asarray(below + (above - below) * (place % 1))


def different_units(count: int, name: str, example: object) -> InputError:
    return InputError(
        f"The models were scored on different units: {count:,} values of {name!r}, such as "
        f"{example!r}, are missing for some model. Hold them all to one truth with lm.align."
    )
