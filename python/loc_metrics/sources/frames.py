"""Polars DataFrames and LazyFrames."""

from collections.abc import Sequence
from itertools import accumulate

import polars as pl

from loc_metrics.core.series import column, series_to_arrow
from loc_metrics.core.threads import TASKS_PER_THREAD, run_tasks, slices, thread_count
from loc_metrics.counting.counts import Counts, merge
from loc_metrics.counting.job import Job
from loc_metrics.errors import require_columns
from loc_metrics.sources.base import (
    HEAD_ROWS,
    SMALL_BATCH_ROWS,
    Compute,
    Derive,
    Frame,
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


def restore_groups(result: pl.DataFrame, schema: pl.Schema, groups: Sequence[str]) -> pl.DataFrame:
    """Give group columns the types that Arrow lost, and Enums their own order."""
    groups = [name for name in groups if name in result.columns]
    changed = [name for name in groups if result.schema[name] != schema[name]]
    if changed:
        result = result.with_columns(result[name].cast(schema[name]) for name in changed)
    if any(schema[name] == pl.Enum for name in changed):
        result = result.sort(map(column, groups), nulls_last=True, maintain_order=True)
    return result


class FrameSource(Source):
    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.types = frame.collect_schema()

    def schema(self, expected: Sequence[str]) -> pl.Schema:
        return self.types

    def head(self, names: Sequence[str]) -> pl.DataFrame:
        return self._select(names, False).lazy().head(HEAD_ROWS).collect()

    def names(self, expected: Sequence[str]) -> list[str]:
        return self.types.names()

    def read(
        self, keys: Sequence[str], numbers: Sequence[str] = (), *, others: bool = False
    ) -> pl.DataFrame:
        selected = self._select([*keys, *numbers], others)
        return selected.collect() if isinstance(selected, pl.LazyFrame) else selected

    def derive(self, job: Job, derive: Derive) -> Frame:
        def finish(counts: Counts) -> pl.DataFrame:
            return restore_groups(derive(counts), self.types, job.groups)

        require_columns(job.columns, self.types.names())
        if isinstance(self.frame, pl.DataFrame):
            return finish(count_frame(self.frame, job))
        return derive_lazily(self.frame, job, finish)

    def compute(
        self,
        compute: Compute,
        keys: Sequence[str],
        numbers: Sequence[str] = (),
        *,
        others: bool = False,
        outline: Compute | None = None,
    ) -> Frame:
        selected = self._select([*keys, *numbers], others)
        if isinstance(selected, pl.DataFrame):
            return compute(selected)
        return defer(selected, compute, outline)

    def _select(self, names: Sequence[str], others: bool) -> Frame:
        require_columns(names, self.types.names())
        return self.frame if others else self.frame.select(map(column, dict.fromkeys(names)))
