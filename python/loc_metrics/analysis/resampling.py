"""Drawing resamples as how often each unit comes up, so that no row is ever copied."""

from dataclasses import dataclass

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.seeds import Seeds
from loc_metrics.core.study import Sample
from loc_metrics.core.threads import run_tasks, slices

BATCH_VALUES = 1 << 20
MOST_BATCH_RESAMPLES = 250


@dataclass(frozen=True)
class Resampled:
    """`values` is resamples by rows by metrics, and `estimate` is that of the data as it is."""

    stratum: int
    rows: Array
    metrics: list[str]
    estimate: Array
    values: Array


def resample(sample: Sample, resamples: int, seeds: Seeds) -> Resampled:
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
            generator = seeds.generator(sample.stratum, start)
            return evaluate(_draw(generator, sample.frequency, min(batch, resamples - start)))[1]

        values = np.concatenate(list(run_tasks(run, range(0, resamples, batch))))
    return Resampled(sample.stratum, sample.rows, metrics, estimate, values)


def _draw(generator: np.random.Generator, frequency: Array, resamples: int) -> Array:
    total, kinds = int(frequency.sum()), len(frequency)
    if total > 8 * kinds:
        return generator.multinomial(total, frequency / total, resamples)
    drawn = generator.integers(0, total, (resamples, total))
    if total > kinds:
        drawn = np.repeat(np.arange(kinds), frequency).take(drawn)
    return np.stack([np.bincount(own, minlength=kinds) for own in drawn])
