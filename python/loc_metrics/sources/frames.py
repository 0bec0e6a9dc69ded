"""Polars DataFrames and LazyFrames."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from loc_metrics.core.series import column, series_to_arrow
from loc_metrics.core.threads import TASKS_PER_THREAD, run_tasks, slices, thread_count
from loc_metrics.counting.counts import Counts, merge
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, require_columns
from loc_metrics.sources.base import (
    HEAD_ROWS,
    SMALL_BATCH_ROWS,
    Compute,
    Derive,
    Frame,
    Names,
    Source,
    batch_rows,
)
from loc_metrics.sources.plans import defer, derive_lazily


def count_frame(frame: pl.DataFrame, job: Job) -> Counts:
    columns = [frame.get_column(name) for name in job.columns]
    # Batches that end where the frame's own chunks do need no copy.
    lengths = columns[0].chunk_lengths()
    most = batch_rows(len(columns), not (job.numbers or job.reads_labels))
    if len(lengths) * SMALL_BATCH_ROWS > frame.height:
        lengths = [frame.height]
    batches = [
        (end - length + rows.start, min(rows.stop, length) - rows.start)
        for end, length in zip(accumulate(lengths), lengths, strict=True)
        for rows in slices(length, most)
    ]

    def count(run: slice) -> Counts:
        return job.run_all(
            {series.name: series_to_arrow(series.slice(*batch)) for series in columns}
            for batch in batches[run]
        )

    step = max(1, len(batches) // (TASKS_PER_THREAD * thread_count()))
    return merge(run_tasks(count, slices(len(batches), step)))


def restore_groups(
    result: pl.DataFrame, schema: Mapping[str, pl.DataType], groups: Names
) -> pl.DataFrame:
    """Give the group columns in `schema` the types that Arrow lost, and Enums their own order."""
    groups = [name for name in groups if name in result.columns]
    changed = [name for name in groups if name in schema and result.schema[name] != schema[name]]
    if changed:
        result = result.with_columns(result[name].cast(schema[name]) for name in changed)
    if any(schema[name] == pl.Enum for name in changed):
        result = result.sort(map(column, groups), nulls_last=True, maintain_order=True)
    return result


def frame_of(columns: Mapping[str, Any]) -> pl.DataFrame:
    """A mapping of columns, matched by position. A 2-D array is a column of vectors."""
    series = [_series_of(str(name), values) for name, values in columns.items()]
    if len({len(values) for values in series}) > 1:
        lengths = ", ".join(f"{values.name!r} has {len(values):,}" for values in series)
        raise InputError(f"The columns must have the same number of rows, but {lengths}.")
    return pl.DataFrame(series)


def _series_of(name: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series | pa.Array | pa.ChunkedArray):
        return pl.Series(name, values)
    if hasattr(values, "toarray"):
        # A sparse matrix, as scikit-learn's binarizers can give.
        values = values.toarray()
    is_array = hasattr(values, "__array__")
    dimensions = (
        len(np.shape(values)) if is_array else int(isinstance(values, list | tuple | range))
    )
    if dimensions not in (1, 2):
        raise InputError(
            f"Column {name!r} must be a list or an array, with a value or a vector for each row."
        )
    if dimensions == 2:
        matrix = np.asarray(values)
        items = _series_of(name, matrix.ravel())
        return items.reshape(matrix.shape)
    try:
        # pandas writes NaN for a missing label among text.
        return pl.Series(name, pa.array(values, from_pandas=True))
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise InputError(f"Column {name!r} needs values of one type: {error}.") from None


class FrameSource(Source):
    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self._schema = frame.collect_schema()

    def schema(self, expected: Names) -> pl.Schema:
        return self._schema

    def head(self, names: Names) -> pl.DataFrame:
        return self._select(names, False).lazy().head(HEAD_ROWS).collect()

    def names(self, expected: Names) -> list[str]:
        return self._schema.names()

    def read(self, keys: Names, numbers: Names = (), *, others: bool = False) -> pl.DataFrame:
        selected = self._select([*keys, *numbers], others)
        return selected.collect() if isinstance(selected, pl.LazyFrame) else selected

    def lazy(
        self, names: Names, *, text: Names = (), labels: Names = (), sets: Names = ()
    ) -> pl.LazyFrame:
        return self._select(names, False).lazy()

    def derive(self, job: Job, derive: Derive) -> Frame:
        def finish(counts: Counts) -> pl.DataFrame:
            return restore_groups(derive(counts), self._schema, job.groups)

        require_columns(job.columns, self._schema.names())
        if isinstance(self.frame, pl.DataFrame):
            return finish(count_frame(self.frame, job))
        return derive_lazily(self.frame, job, finish)

    def compute(
        self,
        compute: Compute,
        keys: Names,
        numbers: Names = (),
        *,
        others: bool = False,
        outline: Compute | None = None,
    ) -> Frame:
        selected = self._select([*keys, *numbers], others)
        if isinstance(selected, pl.DataFrame):
            return compute(selected)
        return defer(selected, compute, outline)

    def _select(self, names: Names, others: bool) -> Frame:
        require_columns(names, self._schema.names())
        return self.frame if others else self.frame.select(map(column, dict.fromkeys(names)))
