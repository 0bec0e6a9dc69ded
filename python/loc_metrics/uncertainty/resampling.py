"""Drawing resamples as how often each unit comes up, so that no row is ever copied."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl

from loc_metrics.counting.buffers import Array
from loc_metrics.parallel import run_tasks, slices
from loc_metrics.randomness import Streams

Evaluate: TypeAlias = Callable[[Array], dict[str, Array]]

BATCH_VALUES = 1 << 20
MOST_BATCH_RESAMPLES = 250


@dataclass(frozen=True)
class Sample:
    """One group, ready to be resampled.

    Unit i stands for frequency[i] like units. `evaluate` takes resamples by units and gives each
    metric for each resample and each of `rows`, at a cost of `width` values a resample. Samples of
    one stratum have the same units, and meet the same resamples.
    """

    stratum: int
    frequency: Array
    rows: Array
    width: int
    evaluate: Evaluate


@dataclass(frozen=True)
class Study:
    """A sample for each row of `groups`. Its rows are positions in `key`, if there is one."""

    groups: list[pl.Series]
    key: pl.Series | None
    samples: Iterable[Sample]


@dataclass(frozen=True)
class Resampled:
    """`values` is resamples by rows by metrics, and `estimate` is that of the data as it is."""

    stratum: int
    rows: Array
    metrics: list[str]
    estimate: Array
    values: Array


def resample(sample: Sample, resamples: int, streams: Streams) -> Resampled:
    def evaluate(times: Array) -> tuple[list[str], Array]:
        pieces = slices(len(times), max(1, BATCH_VALUES // max(sample.width, 1)))
        parts = [sample.evaluate(times[piece]) for piece in pieces]
        values = np.concatenate(
            [np.stack([v.ravel() for v in part.values()], -1) for part in parts]
        )
        return list(parts[0]), values.reshape(len(times), len(sample.rows), len(parts[0]))

    metrics, (estimate,) = evaluate(sample.frequency[None])
    if sample.frequency.sum() < 2:
        # One unit says nothing of how units vary.
        values = np.full((resamples, *estimate.shape), np.nan)
    else:
        batch = int(np.clip(BATCH_VALUES // len(sample.frequency), 1, MOST_BATCH_RESAMPLES))

        def run(start: int) -> Array:
            generator = streams.generator(sample.stratum, start)
            return evaluate(_draw(generator, sample.frequency, min(batch, resamples - start)))[1]

        values = np.concatenate(list(run_tasks(run, range(0, resamples, batch))))
    return Resampled(sample.stratum, sample.rows, metrics, estimate, values)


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


def percentiles(values: Array, cuts: tuple[float, float]) -> Array:
    """Interpolated quantiles along the first axis, skipping the resamples that are undefined."""
    ordered = np.sort(values, axis=0)
    last = np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0)
    place = np.multiply.outer(cuts, last)
    below = np.take_along_axis(ordered, np.floor(place).astype(np.intp), axis=0)
    above = np.take_along_axis(ordered, np.ceil(place).astype(np.intp), axis=0)
    return np.asarray(below + (above - below) * (place % 1))


def _draw(generator: np.random.Generator, frequency: Array, resamples: int) -> Array:
    total, kinds = int(frequency.sum()), len(frequency)
    if total > 8 * kinds:
        return generator.multinomial(total, frequency / total, resamples)
    drawn = generator.integers(0, total, (resamples, total))
    if total > kinds:
        drawn = np.repeat(np.arange(kinds), frequency).take(drawn)
    return np.stack([np.bincount(own, minlength=kinds) for own in drawn])
