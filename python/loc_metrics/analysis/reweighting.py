"""Scoring many weightings of a group's units at once. Each is one more group to the measure."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from loc_metrics.analysis.extremes import Labelled
from loc_metrics.analysis.units import MOST_UNITS
from loc_metrics.core.arrays import Array, to_numpy
from loc_metrics.core.cells import find_cells
from loc_metrics.core.coded import Coded, concatenate, numbered
from loc_metrics.core.series import column
from loc_metrics.core.study import Sample, summing
from loc_metrics.counting.counts import Batch, Counts
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError
from loc_metrics.measures.declaration import Query

NUMBER, PLACE = "\0number", "\0place"


@dataclass(frozen=True)
class Reweighting:
    """Labels are bound and checked by the whole table, so its `witnesses` go along as a group."""

    query: Query
    metrics: list[str]
    witnesses: Batch
    is_additive: bool

    def sample(self, labelled: Labelled, imagined: Batch, keys: pl.DataFrame) -> Sample:
        reading = self.query.reading
        weighted = replace(reading, job=replace(reading.job, weight=reading.job.weight or NUMBER))
        job = replace(self.query, reading=weighted).grouped_by((NUMBER,))
        frequency, width, counts_of = self._counting(job, labelled, imagined)
        rows = keys.height if keys.width else 1

        def evaluate(times: Array) -> dict[str, Array]:
            padded = np.pad(times, ((0, 1), (0, 1)))
            padded[-1, -1] = 1
            table = self.query.recipe.derive(counts_of(padded), job)
            number, place = table[NUMBER].to_numpy(), places(table, keys)
            kept = (number < len(times)) & (place >= 0)
            if np.count_nonzero(kept) < len(times) * rows:
                raise InputError(
                    "The rows of this result change from one resample to the next, so they have "
                    "no intervals. Ask for fixed bins or thresholds."
                )
            values = np.empty((len(times), rows, len(self.metrics)))
            values[number[kept], place[kept]] = numbers(table, self.metrics)[kept]
            return dict(zip(self.metrics, np.moveaxis(values, -1, 0), strict=True))

        width = 4 * max(width, rows * len(self.metrics))
        return Sample(labelled.units.stratum, frequency, np.arange(rows), width, evaluate)

    def _counting(
        self, job: Job, labelled: Labelled, imagined: Batch
    ) -> tuple[Array, int, Callable[[Array], Counts]]:
        """The units' frequencies, the cost of a weighting, and the counts of some weightings.

        Counts that add up are taken once for each unit. Other measures count pooled rows anew.
        """
        units, witnesses = labelled.units, self.witnesses
        rows, frequency = units.rows, units.frequency
        length, extra, watching = (len(own.keys[0].codes) for own in (rows, imagined, witnesses))
        unit = np.arange(length) if units.unit is None else units.unit
        if units.size == len(frequency) > MOST_UNITS:
            # Random sets of independent units are independent units too.
            unit = np.random.default_rng(0).integers(0, MOST_UNITS, len(frequency))[unit]
            frequency = np.ones(MOST_UNITS)
        last = len(frequency) + extra
        unit = np.concatenate([unit, np.arange(len(frequency), last), np.full(watching, last)])
        amounts = (rows.weights, length), (imagined.weights, extra), (None, watching)
        amount = np.concatenate([np.ones(n) if own is None else own for own, n in amounts])
        if self.is_additive:
            rows = _joined(rows, imagined, witnesses)
            each = job.count(Batch([numbered(unit, last + 1), *rows.keys], amount, rows.scores))
            by_unit, *keys = each.keys
            codes, cell = find_cells([k.codes for k in keys], [len(k.values) for k in keys])
            rows = Batch([Coded(own, key.values) for own, key in zip(codes, keys, strict=True)])
            unit, amount, sums = to_numpy(by_unit.decode()), each.n, each.sums
        else:
            rows, cell = labelled.pooled()
            cell = np.append(cell, len(rows.keys[0].codes) + np.arange(extra + watching))
            rows, sums = _joined(rows, imagined, witnesses), {}
        shape = last + 1, len(rows.keys[0].codes)
        weigh = summing(unit, cell, amount, shape)
        adding = {name: summing(unit, cell, own, shape) for name, own in sums.items()}

        def counts_of(times: Array) -> Counts:
            n = weigh(times)
            is_kept = n > 0
            number, cell = is_kept.nonzero()
            own = rows.take(cell)
            keys = [numbered(number, len(times)), *own.keys]
            if not self.is_additive:
                return job.count(Batch(keys, n[is_kept], own.scores))
            return Counts(keys, n[is_kept], sums={k: f(times)[is_kept] for k, f in adding.items()})

        return np.append(frequency, np.zeros(extra)), shape[1] * max(len(rows.scores), 1), counts_of


def _joined(*parts: Batch) -> Batch:
    """The rows of each, without their weights."""
    keys = [concatenate(own) for own in zip(*(part.keys for part in parts), strict=True)]
    scores = [np.concatenate(own) for own in zip(*(part.scores for part in parts), strict=True)]
    return Batch(keys, None, scores)


def places(table: pl.DataFrame, keys: pl.DataFrame) -> Array:
    """The row of `keys` that each row of the table has, or -1."""
    if not keys.width:
        return np.zeros(table.height, np.intp)
    own = table.select(map(column, keys.columns)).cast(keys.schema, strict=False)
    places = keys.with_row_index(PLACE)
    found = own.join(places, keys.columns, "left", nulls_equal=True, maintain_order="left")
    return found[PLACE].cast(pl.Int64).fill_null(-1).to_numpy()


def numbers(table: pl.DataFrame, names: list[str]) -> Array:
    return np.stack([table[name].to_numpy() for name in names], axis=1).astype(float, copy=False)
