"""The jackknife and the Bayesian bootstrap, for any metrics that units can be weighted in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from loc_metrics.analysis.estimates import Effects, GroupEstimate, Technique
from loc_metrics.core.arrays import Array
from loc_metrics.core.seeds import Seeds
from loc_metrics.core.study import Sample
from loc_metrics.core.threads import run_tasks, slices
from loc_metrics.errors import InputError
from loc_metrics.metrics import Metric

BATCH_VALUES = 1 << 20
DRAWN_WEIGHTS = 1 << 18
MOST_KEPT_VALUES = 60_000_000
# What rounding leaves of a metric's change, for each unit that the jackknife multiplies it by.
ROUNDING_PER_UNIT = 1e-14


def jackknife(frequency: Array, whole: Array, left_out: Array) -> Effects:
    """From the metrics of the whole sample, and of the sample without each unit in turn.

    For a mean, the variance is the usual s²/n and the bias is 0.

    >>> rows = np.array([1.0, 2.0, 6.0])
    >>> effects = jackknife(np.ones(3), rows.mean(), (rows.sum() - rows) / 2)
    >>> round(float(effects.values @ effects.values), 6), round(float(rows.var(ddof=1) / 3), 6)
    (2.333333, 2.333333)
    """
    units = frequency.sum()
    # A metric that is undefined without a unit rests on that unit alone, which its support shows.
    changes = np.nan_to_num(left_out - whole, copy=False)
    mean = np.tensordot(frequency, changes, 1) / units
    bias = np.where(np.abs(mean) > ROUNDING_PER_UNIT, (units - 1) * mean, 0)
    return Effects(frequency, (mean - changes) * np.sqrt((units - 1) / units), bias)


@dataclass(frozen=True)
class Resampler:
    """The Bayesian bootstrap gives each unit an exponential weight, so no class goes missing."""

    resamples: int
    seeds: Seeds

    def effects(self, frequency: Array, evaluate: Callable[[Array], Array], width: int) -> Effects:
        """Each resample takes the place of a unit. Samples of like units meet the same resamples.

        Args:
            frequency: How many like units each unit stands for.
            evaluate: From resamples by units of weights, resamples by result rows by metrics.
            width: How many values one evaluation holds in memory.
        """
        (whole,) = evaluate(frequency[None])
        if whole.size * self.resamples > MOST_KEPT_VALUES:
            raise InputError(
                f"{self.resamples:,} resamples of {whole.size:,} values are too many. "
                "Ask for fewer resamples, or for fewer labels or thresholds."
            )

        def draw(batch: slice) -> Array:
            shape = len(range(self.resamples)[batch]), len(frequency)
            weights = self.seeds.generator(batch.start).standard_gamma(frequency, shape)
            return np.concatenate(
                [evaluate(weights[part]) for part in batches(len(weights), width)]
            )

        draws = slices(self.resamples, max(1, DRAWN_WEIGHTS // len(frequency)))
        changes = np.concatenate(list(run_tasks(draw, draws))) - whole
        defined = np.maximum(np.count_nonzero(~np.isnan(changes), axis=0), 1)
        bias = np.nansum(changes, axis=0) / defined
        # Exponential weights make a mean vary as s²(n − 1)/(n(n + 1)), and not as s²/n.
        units = frequency.sum()
        scale = np.sqrt((units + 1) / max(units - 1, 1) * self.resamples / defined)
        frequency = np.full(self.resamples, 1 / self.resamples)
        return Effects(frequency, np.nan_to_num(changes - bias) * scale, bias)

    def estimate(self, sample: Sample, records: Mapping[str, Metric]) -> GroupEstimate:
        """The estimate of a measure that lays out its own samples."""
        units, rows = len(sample.units), sample.rows

        def stacked(found: dict[str, Array], resamples: int) -> Array:
            return np.stack([of.reshape(resamples, len(rows)) for of in found.values()], -1)

        def evaluate(weights: Array) -> Array:
            return stacked(sample.evaluate(weights), len(weights))

        whole = sample.evaluate(np.ones((1, units)))
        metrics = [replace(records[m], range=sample.ranges.get(m, records[m].range)) for m in whole]
        (value,), parts = stacked(whole, 1), []
        if units > 1:
            parts.append(self.effects(np.ones(units), evaluate, sample.width))
        ones = np.ones(value.shape)
        support = ones * (units if sample.support is None else sample.support[:, None])
        sizes = units, sample.units, support, ones
        return GroupEstimate(Technique.BOOTSTRAP, metrics, rows, value, lambda: parts, *sizes)


def batches(evaluations: int, width: int) -> list[slice]:
    """As many evaluations at a time as fit in little memory."""
    return slices(evaluations, max(1, BATCH_VALUES // max(width, 1)))
