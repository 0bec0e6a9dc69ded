"""What a measure hands to `bootstrap` and `compare`, if its declaration alone is not enough.

A measure that is not counted, as CAFA's are not, lays itself out as a `Study` to be resampled. A
measure of class scores may give each row's `Influence`, which needs no resampling.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.coded import Coded
from loc_metrics.errors import InputError

Evaluate: TypeAlias = Callable[[Array], dict[str, Array]]

# Noise of size 1/√n biases an estimate by a multiple of that. A resample has twice the variance,
# so it lies above the estimate by √2 − 1 times that bias.
BIAS_SHOWN_BY_RESAMPLES = np.sqrt(2) - 1


@dataclass(frozen=True)
class Sample:
    """One group of a result, as a function of the weights of its units.

    Attributes:
        units: The ids of the units, in an order that depends on nothing else.
        rows: The group's rows of the result, as positions in the study's `keys`.
        width: How many values one evaluation holds in memory.
        evaluate: From resamples by units of positive weights, each metric as resamples by `rows`.
        support: For each of `rows`, how many units it rests on, if not on all.
        ranges: The range of each metric for which the call's arguments decide it.
    """

    units: pl.Series
    rows: Array
    width: int
    evaluate: Evaluate
    support: Array | None = None
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    """A sample for each row of `groups`. `keys` tell the rows of one group apart."""

    groups: list[pl.Series]
    keys: list[pl.Series]
    samples: Iterable[Sample]


@dataclass(frozen=True)
class ScoredChunk:
    """Some labelled rows of one group and one model.

    Attributes:
        truth: Each row's truth.
        scores: Every score column.
        weights: Each row's weight, unless all are 1.
        frequencies: The weights again, if they are numbers of rows.
        unit: The number of each row's unit, if there is a unit column.
        columns: The score column of each class that is reported.
        is_true: Whether each row has the class, for each of those.
    """

    truth: Coded
    scores: Sequence[Array]
    weights: Array | None
    frequencies: Array | None
    unit: Array | None
    columns: list[int]
    is_true: list[Array]


@dataclass(frozen=True)
class Influence:
    """How one group's metrics depend on each of its rows.

    Attributes:
        of_chunks: Each chunk, with each metric's derivative by the weight of each of its rows, as
            result rows by rows.
        bias: How far chance alone is expected to have raised some of the metrics.
    """

    of_chunks: Iterable[tuple[ScoredChunk, dict[str, Array]]]
    bias: Mapping[str, float] = field(default_factory=dict)


# It may pass over a group's rows more than once.
Chunks: TypeAlias = Callable[[], Iterable[ScoredChunk]]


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
