"""The Bayesian bootstrap, with one more unit where it moves each metric furthest.

A resample gives every unit a random weight, so no row is copied and no class goes missing. For a
single rate the bounds are Clopper and Pearson's, and the paired test is McNemar's exact one.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

import numpy as np

from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.seeds import Seeds, tails
from loc_metrics.core.study import Estimated, Sample, percentiles
from loc_metrics.core.threads import run_tasks, slices
from loc_metrics.errors import InputError

BATCH_VALUES = 1 << 20
DRAWN_VALUES = 1 << 18
MOST_KEPT_VALUES = 60_000_000
# The imagined unit's weight is exponential, and passes this in 1 of 3,000 resamples.
HEAVY = 8
# An effect that grows less than this from weight 1 to HEAVY is a jump, as when a class appears.
LEAST_GROWTH = 1.25
# An estimate is as biased as its resamples, so these are off by twice the bias that they show. At
# the kink of a maximum or an absolute value, they show less than half of the estimate's.
BIAS_TIMES = 4


@dataclass(frozen=True)
class Resampled:
    """`low` and `high` are resamples by rows by metrics, with the imagined unit at either end.

    `drawn` is without it, and `ends` is the range of each metric.
    """

    estimate: Array
    drawn: Array
    low: Array
    high: Array
    ends: Array

    def bounds(self, level: float) -> list[Array]:
        (below, above), (low, high) = tails(level), self._widened
        (lower,), (upper,) = percentiles(low, (below,)), percentiles(high, (above,))
        return [lower.clip(self.ends[0], self.estimate), upper.clip(self.estimate, self.ends[1])]

    def versus(self, own: Array, other: "Resampled", theirs: Array, level: float) -> list[Array]:
        gap = Resampled(
            self.estimate[own] - other.estimate[theirs],
            self.drawn[:, own] - other.drawn[:, theirs],
            self.low[:, own] - other.high[:, theirs],
            self.high[:, own] - other.low[:, theirs],
            self.ends[:, own] - other.ends[::-1, theirs],
        )
        low, high = gap._widened
        valid = np.count_nonzero(~np.isnan(low), axis=0)
        # Equal counts can reach a metric by different sums, and so differ in the last digit.
        rarer = np.minimum((low < ROUNDING).sum(axis=0), (high > -ROUNDING).sum(axis=0))
        p_value = np.where(valid > 0, np.minimum(1, 2 * (rarer + 1) / (valid + 1)), np.nan)
        return [*gap.bounds(level), p_value]

    @cached_property
    def _widened(self) -> tuple[Array, Array]:
        """Against the part of the bias that the number of resamples does not explain."""
        errors = np.nan_to_num(self.drawn - self.estimate, copy=False)
        bias, noise = errors.mean(axis=0), 2 * errors.std(axis=0) / np.sqrt(len(errors))
        shift = BIAS_TIMES * (bias - bias.clip(-noise, noise))
        return self.low - shift.clip(min=0), self.high - shift.clip(max=0)


@dataclass(frozen=True)
class Resampler:
    resamples: int
    seeds: Seeds

    def estimated(self, sample: Sample) -> Estimated:
        found = sample.evaluate(sample.frequency.astype(float)[None])
        (value,), size = _stacked(found, 1, sample), int(sample.frequency.sum())
        spread = self.spread(sample, value) if size > 1 else unknown(value)
        return Estimated(sample.stratum, size, sample.rows, list(found), value, spread)

    def spread(self, sample: Sample, estimate: Array) -> Resampled:
        """Pooled rows only come near the estimate, so their resamples are moved onto it."""
        if estimate.size * self.resamples > MOST_KEPT_VALUES:
            raise InputError(
                f"{self.resamples:,} resamples of {estimate.size:,} values are too many. "
                "Ask for fewer resamples, or for fewer labels or thresholds."
            )
        frequency = sample.frequency.astype(float)
        real, step = int(np.count_nonzero(frequency)), max(1, BATCH_VALUES // max(sample.width, 1))
        batch = max(1, DRAWN_VALUES // real)

        def work(task: tuple[slice, slice]) -> tuple[Array, Array]:
            """Some resamples, and the effects of some imagined units at either weight."""
            drawn, units = range(self.resamples)[task[0]], np.arange(real, len(frequency))[task[1]]
            times = np.tile(frequency, (1 + 2 * len(units) + len(drawn), 1))
            probes = 1 + np.arange(2 * len(units))
            times[probes, np.tile(units, 2)] = np.repeat([1, HEAVY], len(units))
            generator = self.seeds.generator(sample.stratum, drawn.start)
            shape = len(drawn), real
            times[1 + len(probes) :, :real] = generator.standard_gamma(frequency[:real], shape)
            parts = (times[own] for own in slices(len(times), step))
            found = np.concatenate([_stacked(sample.evaluate(t), len(t), sample) for t in parts])
            effects = _effects(found[probes].reshape(2, len(units), *estimate.shape), found[0])
            return found[1 + len(probes) :] + (estimate - found[0]), effects

        tasks = slices(self.resamples, batch), slices(len(frequency) - real, min(step, batch))
        each, effects = [], np.zeros((2, 2, *estimate.shape))
        for values, probed in run_tasks(work, zip_longest(*tasks, fillvalue=slice(0))):
            each.append(values)
            effects = _furthest(np.concatenate([effects, probed], axis=1))
        values = np.concatenate(each)
        weight = self.seeds.generator(sample.stratum).standard_exponential((len(values), 1, 1))
        return Resampled(estimate, values, *_moved(values, estimate, effects, weight))


def unknown(estimate: Array) -> Resampled:
    """One unit says nothing of how units vary."""
    nothing = np.full((2, *estimate.shape), np.nan)
    return Resampled(estimate, nothing, nothing, nothing, nothing)


def _stacked(metrics: dict[str, Array], resamples: int, sample: Sample) -> Array:
    return np.stack([own.reshape(resamples, len(sample.rows)) for own in metrics.values()], -1)


def _effects(probed: Array, centre: Array) -> Array:
    """If one more unit puts a target out of reach, the metric may be as low as 0."""
    light, heavy = probed - centre
    is_lost = np.isnan(light)
    extended = np.where(is_lost, 0, centre + HEAVY * light).clip(0, 1) - centre
    heavy = np.where(np.isnan(heavy), extended, heavy)
    return np.nan_to_num([np.where(is_lost, heavy / 2, light), heavy])


def _furthest(effects: Array) -> Array:
    """Of the light and heavy effects of some units, those that lower and raise each metric most.

    A jump changes what the metric means, such as the classes of a mean, so it is the last resort.
    """
    light, heavy = effects
    is_jump = (light * heavy > 0) & (np.abs(heavy) < LEAST_GROWTH * np.abs(light))
    reach = np.where(is_jump, heavy * ROUNDING, heavy)
    chosen = np.stack([reach.argmin(axis=0), reach.argmax(axis=0)])
    return np.take_along_axis(effects, chosen[None], axis=1)


def _moved(values: Array, estimate: Array, effects: Array, weight: Array) -> list[Array]:
    """The resamples with an imagined unit of this weight, without scoring them all again.

    Weight w moves a rate of m units by the share w / (m + w) of the way to its limit. The two
    probes give m and that limit. Over the resamples, that share is Beta(1, m).
    """
    reached = np.concatenate([values, estimate + effects[1]])
    least, most = np.fmin.reduce(reached), np.fmax.reduce(reached)
    floor = np.where(least >= -ROUNDING, 0, np.where(least >= -1, -1, -np.inf))
    ceiling = np.where(most <= 1 + ROUNDING, 1, np.inf)
    moved = []
    for light, heavy, end in zip(*effects, (floor, ceiling), strict=True):
        with np.errstate(all="ignore"):
            growth = np.where(light * heavy > 0, heavy / light, HEAVY).clip(1 + 1e-6, HEAVY - 1e-9)
            units = HEAVY * (growth - 1) / (HEAVY - growth)
            shift = heavy * (1 + units / HEAVY) * -np.expm1(-weight / units)
            # A resample that is nearer the end of the range has less far to go.
            room = np.nan_to_num((end - values) / (end - estimate), nan=1, posinf=1, neginf=1)
        moved.append((values + shift * room).clip(floor, ceiling))
    return [*moved, np.stack([floor, ceiling])]
