"""The study of any counted measure. Each resample is one more group to its count and derive."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from loc_metrics.analysis.extremes import Labelled, joined
from loc_metrics.analysis.linearised import linearise
from loc_metrics.analysis.resampling import Resampler, unknown
from loc_metrics.analysis.units import Design, Units
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import find_cells
from loc_metrics.core.coded import Coded, numbered
from loc_metrics.core.label_sets import holds_sets
from loc_metrics.core.series import column
from loc_metrics.core.study import Estimated, Sample, Spread, Study, summing
from loc_metrics.core.threads import run_tasks, slices
from loc_metrics.counting.counts import Batch, Counts, merge
from loc_metrics.counting.job import Job
from loc_metrics.counting.reshaping import MODEL
from loc_metrics.errors import InputError
from loc_metrics.measures.columns import Column, Table
from loc_metrics.measures.declaration import Measure, Query
from loc_metrics.measures.score_columns import bind_scores
from loc_metrics.measures.shapes import Arguments, true_labels
from loc_metrics.sources import Frame, open_source
from loc_metrics.sources.base import BATCH_ROWS

NUMBER, PLACE = "\0number", "\0place"
MOST_UNITS = 2000
MOST_WITNESSES = 1000
SCORE_LEVELS = 64


def over_counts(
    measure: Measure,
    arguments: Arguments,
    unit: Column | None,
    model: str | None,
    frequencies: bool | None,
    resampler: Resampler,
    finish: Callable[[Study], pl.DataFrame],
) -> Frame:
    """Scan once, and hand the study to `finish`. The `model` becomes the last group."""
    if "threshold" in measure.keys and arguments.get("thresholds", ()) is None:
        raise InputError(
            f"Intervals of {measure.name} need thresholds=, the scores to give them at."
        )
    if frequencies and arguments.get("weight") is None:
        raise InputError("frequencies=True needs weight=, the column with the numbers of rows.")
    source = open_source(
        arguments["data"], arguments.get("executor"), arguments.get("storage_options")
    )
    table = Table(source, [arguments.get("truth"), unit])
    groups = table.expand("group_by", arguments.get("group_by"))
    is_wide = len(table.expand("prediction", arguments.get("prediction"))) > 1
    if model is not None and not (is_wide and model == MODEL):
        if unit is None:
            raise InputError(
                "compare needs unit=: the column, such as a protein id, that pairs the models' "
                "rows. Or give prediction= a column for each model."
            )
        groups.setdefault(model, model)
    named = None if unit is None else table.one("unit", unit)
    title = next(iter(table.expand("unit", named)), None)
    if title in groups:
        raise InputError(
            f"{title!r} cannot be both the unit and a group: each group would have one unit."
        )
    every = [own if isinstance(own, str) else own.alias(name) for name, own in groups.items()]
    query = measure.query(
        {**arguments, "data": source, "group_by": [*every, *[named] * bool(title)]}
    )
    job = query.reading.job
    names = sorted(job.groups[: -1 if title else None], key=lambda name: name == model)
    paired = query.reading.paired if model and unit is None else ()
    design = Design(tuple(names), title and job.groups[-1], frequencies, bool(model), paired)
    order = query.reading.source.schema([model])[model] if model else None

    def derive(counts: Counts, scan: Job) -> pl.DataFrame:
        found, rows, units = design.read(counts, scan, job)
        keys = [k.cast(order) if k.name == model and order == pl.Enum else k for k in found.keys]
        return finish(_study(measure, arguments, query, resampler, keys, rows, units))

    return query.run(design.scan(job), derive)


def _study(
    measure: Measure,
    arguments: Arguments,
    query: Query,
    resampler: Resampler,
    groups: list[pl.Series],
    rows: Batch,
    each: Iterator[Units],
) -> Study:
    job, separators = query.grouped_by((NUMBER,) * bool(groups)), arguments.get("separators")
    counted = replace(rows, keys=rows.keys[not groups :])
    batches = map(counted.take, slices(len(rows.keys[0].codes), BATCH_ROWS))
    counts = merge(run_tasks(job.count, batches))
    result, is_additive = query.recipe.derive(counts, job), not counts.rows
    metrics = [name for name in result.columns if name in measure.metrics]
    keys = pl.DataFrame([result[name] for name in measure.keys])
    keys = keys.unique(maintain_order=True) if keys.width else keys
    number = result[NUMBER].to_numpy() if groups else np.zeros(result.height, int)
    place, estimates = _places(result, keys), _numbers(result, metrics)
    truth, scored = rows.keys[1], []
    if job.score_labels:
        labels = true_labels(job.labels[0], truth.take(_examples(truth)), separators)
        scored = bind_scores(
            job.score_labels, job.labels[0], labels, job.has_labels, holds_sets(truth, separators)
        )
    influence = measure.influence and measure.influence(arguments)
    # Labels are bound and checked by the whole table, so a group is scored beside a row of each.
    most = MOST_WITNESSES * (len(rows.keys[0].values) > 1)
    witnesses = np.concatenate([_examples(key)[:most] for key in rows.keys[1:]])
    witnessing = replace(rows, keys=rows.keys[1:]).take(witnesses)
    weighted = replace(query.reading, job=replace(job, weight=job.weight or NUMBER))
    drawing = replace(query, reading=weighted)
    is_unbounded = arguments.get("thresholds") is not None

    def spread(units: Units, own: pl.DataFrame, value: Array) -> Spread:
        labelled = Labelled(units, job, separators, scored)
        if units.size < 2 or not value.size:
            return unknown(value)
        if influence:
            columns = [scored.index(label) for label in own.to_series()]
            return linearise(value, metrics, labelled, columns, influence)
        has_bins = is_additive and len(value) > 1 and not is_unbounded
        imagined = labelled.imagined(SCORE_LEVELS if has_bins else 1, is_unbounded)
        layout = _laid_out(drawing, labelled, imagined, witnessing, is_additive)
        evaluate, width = partial(layout.evaluate, own, metrics), max(layout.width, value.size)
        sample = Sample(units.stratum, layout.frequency, np.arange(len(value)), 4 * width, evaluate)
        return resampler.spread(sample, value)

    def samples() -> Iterator[Estimated]:
        for group, units in enumerate(each):
            own = slice(*number.searchsorted([group, group + 1]))
            found = spread(units, keys[place[own]] if keys.width else keys, estimates[own])
            yield Estimated(units.stratum, units.size, place[own], metrics, estimates[own], found)

    return Study(groups, keys.get_columns(), samples())


@dataclass(frozen=True)
class _Layout:
    """`counts` takes resamples by units, with the witnesses as one more unit."""

    query: Query
    frequency: Array
    width: int
    counts: Callable[[Array], Counts]

    def evaluate(self, keys: pl.DataFrame, metrics: list[str], times: Array) -> dict[str, Array]:
        padded = np.pad(times, ((0, 1), (0, 1)))
        padded[-1, -1] = 1
        table = self.query.recipe.derive(self.counts(padded), self.query.grouped_by((NUMBER,)))
        number, place = table[NUMBER].to_numpy(), _places(table, keys)
        kept = (number < len(times)) & (place >= 0)
        values = np.empty((len(times), keys.height if keys.width else 1, len(metrics)))
        if np.count_nonzero(kept) * len(metrics) < values.size:
            raise InputError(
                "The rows of this result change from one resample to the next, so they have no "
                "intervals. Ask for fixed bins or thresholds."
            )
        values[number[kept], place[kept]] = _numbers(table, metrics)[kept]
        return dict(zip(metrics, np.moveaxis(values, -1, 0), strict=True))


def _laid_out(
    query: Query, labelled: Labelled, imagined: Batch, witnesses: Batch, is_additive: bool
) -> _Layout:
    """Counts that add up are taken once for each unit. Other measures count pooled rows anew."""
    units, job = labelled.units, query.grouped_by((NUMBER,))
    rows, frequency, length = units.rows, units.frequency, len(units.rows.keys[0].codes)
    unit = np.arange(length) if units.unit is None else units.unit
    if len(frequency) > MOST_UNITS and units.size == len(frequency):
        # Random bundles of independent units are independent units too.
        unit = np.random.default_rng(0).integers(0, MOST_UNITS, len(frequency))[unit]
        frequency = np.ones(MOST_UNITS)
    extra, watching = len(imagined.keys[0].codes), len(witnesses.keys[0].codes)
    last = len(frequency) + extra
    unit = np.concatenate([unit, np.arange(len(frequency), last), np.full(watching, last)])
    amounts = (rows.weights, length), (imagined.weights, extra), (None, watching)
    amount = np.concatenate([np.ones(n) if own is None else own for own, n in amounts])
    if is_additive:
        rows = joined(rows, imagined, witnesses)
        each = job.count(Batch([numbered(unit, last + 1), *rows.keys], amount, rows.scores))
        by_unit, *keys = each.keys
        codes, cell = find_cells([key.codes for key in keys], [len(key.values) for key in keys])
        rows = Batch([Coded(own, key.values) for own, key in zip(codes, keys, strict=True)])
        unit, amount, sums = by_unit.decode().to_numpy(), each.n, each.sums
    else:
        rows, cell = labelled.pooled()
        cell = np.append(cell, len(rows.keys[0].codes) + np.arange(extra + watching))
        rows, sums = joined(rows, imagined, witnesses), {}
    shape = last + 1, len(rows.keys[0].codes)
    weigh = summing(unit, cell, amount, shape)
    adding = {name: summing(unit, cell, own, shape) for name, own in sums.items()}

    def counts(times: Array) -> Counts:
        n = weigh(times)
        is_kept = n > 0
        resample, cell = is_kept.nonzero()
        own = rows.take(cell)
        keys = [numbered(resample, len(times)), *own.keys]
        if not is_additive:
            return job.count(Batch(keys, n[is_kept], own.scores))
        return Counts(keys, n[is_kept], sums={k: add(times)[is_kept] for k, add in adding.items()})

    width = shape[1] * max(len(rows.scores), 1)
    return _Layout(query, np.append(frequency, np.zeros(extra)), width, counts)


def _examples(key: Coded) -> Array:
    """A row for each value that occurs."""
    row = np.full(len(key.values), -1)
    row[key.codes] = np.arange(len(key.codes))
    return row[row >= 0]


def _places(table: pl.DataFrame, keys: pl.DataFrame) -> Array:
    """The row of `keys` that each row of the table has, or -1."""
    if not keys.width:
        return np.zeros(table.height, np.intp)
    own = table.select(map(column, keys.columns)).cast(keys.schema, strict=False)
    places = keys.with_row_index(PLACE)
    found = own.join(places, keys.columns, "left", nulls_equal=True, maintain_order="left")
    return found[PLACE].cast(pl.Int64).fill_null(-1).to_numpy()


def _numbers(table: pl.DataFrame, names: list[str]) -> Array:
    return np.stack([table[name].to_numpy() for name in names], axis=1).astype(float, copy=False)
