"""Counting as steps of a lazy plan."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain

import polars as pl
import pyarrow as pa

from loc_metrics.core.coded import Coded, encode
from loc_metrics.core.numbers import read_weights
from loc_metrics.core.series import TEXT, column, is_whole, series_to_arrow
from loc_metrics.core.threads import run_tasks
from loc_metrics.core.unstable import (
    Int128,
    batches_of,
    from_codes,
    own_categories,
    register_io_source,
)
from loc_metrics.counting.counts import Counts, merge, tally
from loc_metrics.counting.job import Job, refuse_scores
from loc_metrics.errors import InputError
from loc_metrics.sources.base import BATCH_ROWS, Compute, Derive


def defer(plan: pl.LazyFrame, compute: Compute, outline: Compute | None = None) -> pl.LazyFrame:
    """Run `compute` on the plan's result. No rows, given to `outline` or to it, show the schema."""
    schema = (outline or compute)(pl.DataFrame(schema=plan.collect_schema())).schema
    return plan.map_batches(compute, schema=schema)


def scan_of(
    frames: Callable[[list[str]], Iterable[pl.DataFrame]], schema: pl.Schema
) -> pl.LazyFrame:
    """A plan that streams what `frames` gives for the columns that Polars asks for.

    Polars 1 turns an error in a source into its own, but passes on that of a later step. So a
    refusal is noted, a row of nulls is sent, and the next step raises it.
    """
    refusals: list[InputError] = []

    def scan(
        names: list[str] | None, condition: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        names = names or schema.names()
        try:
            for frame in frames(names):
                if most is not None:
                    frame = frame.head(most)
                    most -= frame.height
                yield frame if condition is None else frame.filter(condition)
                if most == 0:
                    break
        except InputError as error:
            refusals.append(error)
            yield pl.DataFrame(schema={name: schema[name] for name in names}).clear(1)

    def checked(frame: pl.DataFrame) -> pl.DataFrame:
        if refusals:
            raise refusals[0]
        return frame

    return register_io_source(scan, schema=schema).map_batches(
        checked,
        predicate_pushdown=True,
        projection_pushdown=True,
        slice_pushdown=True,
        validate_output_schema=False,
        streamable=True,
    )


def derive_lazily(frame: pl.LazyFrame, job: Job, derive: Derive) -> pl.LazyFrame:
    """A plan that scans the job's columns once, as a stream, with text keys as integer codes."""
    schema = frame.collect_schema()
    passed = job.keys if job.count is tally else job.groups
    dtypes = {
        i: own_categories() if schema[name] == pl.String else schema[name]
        for i, name in enumerate(passed)
        if isinstance(schema[name], TEXT)
    }
    rows = frame.select(
        (column(name).cast(dtypes[i]).to_physical() if i in dtypes else column(name)).alias(str(i))
        for i, name in enumerate(job.keys + job.numbers)
    )
    if job.count is tally:
        labels = enumerate(job.labels, len(job.groups))
        rows = rows.with_columns(
            _whole(str(i), name) for i, name in labels if schema[name].is_float()
        )
    no_rows = _count_batch(job, pl.DataFrame(schema=rows.collect_schema()))

    def finish(counts: Counts) -> pl.DataFrame:
        keys = [
            _decoded(key, dtypes[i]) if i in dtypes else key for i, key in enumerate(counts.keys)
        ]
        return derive(replace(counts, keys=keys))

    if job.count is tally:
        return defer(_cells(rows, job), lambda cells: finish(_as_counts(cells, job)))

    def stream(_: pl.DataFrame) -> pl.DataFrame:
        batches = batches_of(rows, 2 * BATCH_ROWS)
        parts = run_tasks(lambda batch: _count_batch(job, batch), batches)
        first = next(parts, no_rows)
        return finish(merge(chain([first], parts)))

    # Polars' group-by would keep each batch's many cells until the end, so these are merged here.
    return defer(pl.LazyFrame({"start": [0]}), stream, lambda _: finish(no_rows))


def _whole(place: str, name: str) -> pl.Expr:
    def checked(labels: pl.Series, **_: object) -> pl.Series:
        refuse_scores(name, series_to_arrow(labels))
        return labels

    return pl.col(place).map_batches(checked, pl.self_dtype(), is_elementwise=True)


def _cells(rows: pl.LazyFrame, job: Job) -> pl.LazyFrame:
    """The count of each cell, or a bad weight in it for `read_weights` to refuse."""
    keys, weight = list(map(str, range(len(job.keys)))), str(len(job.keys))
    if job.weight is None:
        return rows.group_by(keys).len()
    dtype = rows.collect_schema()[weight]
    # Int64 would wrap around silently.
    weights = pl.col(weight).cast(Int128 if is_whole(dtype) else pl.Float64)
    total = pl.when(weights.min() < 0).then(weights.min()).otherwise(weights.sum())
    return rows.group_by(keys).agg(pl.when(weights.null_count() == 0).then(total))


def _as_counts(cells: pl.DataFrame, job: Job) -> Counts:
    *keys, n = map(series_to_arrow, cells.get_columns())
    weights = read_weights(n, job.weight or "n")
    kept = slice(None) if weights.all() else weights.nonzero()[0]
    return Counts([encode(key).take(kept) for key in keys], weights[kept])


def _count_batch(job: Job, batch: pl.DataFrame) -> Counts:
    arrays = [series_to_arrow(series) for series in batch.get_columns()]
    numbers = dict(zip(job.numbers, arrays[len(job.keys) :], strict=True))
    return job.run_on(arrays[: len(job.keys)], numbers)


def _decoded(key: Coded, dtype: pl.DataType) -> Coded:
    key = key.compact()
    if len(key.values) == 0:
        return Coded(key.codes, pa.nulls(0, pa.large_string()))
    return Coded(key.codes, from_codes(pl.Series(key.values), dtype).cast(pl.String).to_arrow())
