"""The study of any counted measure, from its declaration alone."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from loc_metrics.analysis.extremes import Labelled
from loc_metrics.analysis.linearised import linearise
from loc_metrics.analysis.resampling import Resampler, unknown
from loc_metrics.analysis.reweighting import NUMBER, Reweighting, numbers, places
from loc_metrics.analysis.units import Design, Units
from loc_metrics.core.arrays import Array
from loc_metrics.core.coded import Coded
from loc_metrics.core.label_sets import holds_sets
from loc_metrics.core.labels import Label
from loc_metrics.core.study import Estimated, Spread, Study
from loc_metrics.core.threads import run_tasks, slices
from loc_metrics.counting.counts import Batch, Counts, merge
from loc_metrics.counting.job import Job
from loc_metrics.counting.reshaping import MODEL
from loc_metrics.errors import InputError
from loc_metrics.measures.columns import Column, Table, expression
from loc_metrics.measures.declaration import Measure, Query
from loc_metrics.measures.score_columns import bind_scores
from loc_metrics.measures.shapes import Arguments, true_labels
from loc_metrics.sources import Frame, open_source
from loc_metrics.sources.base import BATCH_ROWS
from loc_metrics.sources.frames import FrameSource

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
    title = None if unit is None else next(iter(table.expand("unit", table.one("unit", unit))))
    if title in groups:
        raise InputError(
            f"{title!r} cannot be both the unit and a group: each group would have one unit."
        )
    if unit is not None and title is not None:
        # A group lends its type to the result's column of that name.
        groups[f"{title} (unit)" if title in (*measure.keys, "metric", "n") else title] = unit
    every = [
        own if isinstance(own, str) and own == name else expression(own).alias(name)
        for name, own in groups.items()
    ]
    query = measure.query({**arguments, "data": source, "group_by": every})
    job, counted = query.reading.job, query.reading.source
    names, unit_name = (job.groups, None) if unit is None else (job.groups[:-1], job.groups[-1])
    typed = [name for name in (model, unit_name) if name is not None]
    types = counted.schema(typed) if typed else pl.Schema()
    # The types of a text file are only those of its first rows.
    is_numbered = bool(job.scores) and types.get(unit_name or "") in (pl.Int64, pl.Int32, pl.UInt32)
    design = Design(
        tuple(sorted(names, key=lambda name: name == model)),
        unit_name,
        is_numbered and (isinstance(source, FrameSource) or source.rows() is not None),
        frequencies,
        model is not None,
        query.reading.paired if model and unit is None else (),
    )

    def derive(counts: Counts, scan: Job) -> pl.DataFrame:
        found, rows, units = design.read(counts, scan, job)
        keys = [
            k.cast(types[model]) if k.name == model and types[model] == pl.Enum else k
            for k in found.keys
        ]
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
    place, estimates = places(result, keys), numbers(result, metrics)
    scored = _scored(job, rows.keys[1], separators)
    influence = measure.influence and measure.influence(arguments)
    witnesses = np.empty(0, np.intp)
    if len(rows.keys[0].values) > 1 and not influence:
        witnesses = np.concatenate([_examples(key) for key in rows.keys[1:]])
    reweighting = Reweighting(
        query, metrics, replace(rows, keys=rows.keys[1:]).take(witnesses), is_additive
    )
    is_unbounded = arguments.get("thresholds") is not None

    def spread(units: Units, own: pl.DataFrame, value: Array) -> Spread:
        labelled = Labelled(units, job, separators, scored)
        if units.size < 2 or not value.size:
            return unknown(value)
        if influence:
            columns = [scored.index(label) for label in own.to_series()]
            return linearise(value, metrics, labelled, columns, influence)
        has_bins = is_additive and len(value) > 1 and not is_unbounded
        imagined = labelled.imagined(SCORE_LEVELS if has_bins else 1, is_unbounded, is_additive)
        return resampler.spread(reweighting.sample(labelled, imagined, own), value)

    def samples() -> Iterator[Estimated]:
        for group, units in enumerate(each):
            own = slice(*number.searchsorted([group, group + 1]))
            found = spread(units, keys[place[own]] if keys.width else keys, estimates[own])
            yield Estimated(units.stratum, units.size, place[own], metrics, estimates[own], found)

    return Study(groups, keys.get_columns(), samples())


def _scored(job: Job, truth: Coded, separators: str | None) -> list[Label]:
    """The class of each score column, if they have one."""
    if not job.score_labels:
        return []
    name, values = job.labels[0], truth.compact().values
    labels = true_labels(name, Coded(np.arange(len(values)), values), separators)
    return bind_scores(
        job.score_labels, name, labels, job.has_labels, holds_sets(truth, separators)
    )


def _examples(key: Coded) -> Array:
    """A row for each value that occurs."""
    row = np.full(len(key.values), -1)
    row[key.codes] = np.arange(len(key.codes))
    return row[row >= 0][:MOST_WITNESSES]
