"""Arrow streams: PyArrow tables, DuckDB relations, pandas frames and their like."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from loc_metrics.core.threads import run_tasks, slices
from loc_metrics.counting.counts import merge
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, require_columns
from loc_metrics.sources.base import BATCH_ROWS, Derive, Source


def columns_of(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def batches_of(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """Batches of a bounded size, and at least one, since an empty batch still has types."""
    is_empty = True
    for batch in reader:
        is_empty = False
        yield from (batch[rows] for rows in slices(batch.num_rows, BATCH_ROWS))
    if is_empty:
        yield empty_batch(reader.schema)


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema.names)


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class StreamSource(Source):
    def __init__(self, data: Any) -> None:
        self.library = type(data).__module__.partition(".")[0].lstrip("_")
        is_projectable = self.library in ("pandas", "duckdb")
        self.data = data if is_projectable else pa.RecordBatchReader.from_stream(data)

    def names(self, expected: Sequence[str]) -> list[str]:
        is_reader = isinstance(self.data, pa.RecordBatchReader)
        return list(self.data.schema.names if is_reader else self.data.columns)

    def derive(self, job: Job, derive: Derive) -> pl.DataFrame:
        batches = batches_of(self._reader(job.columns))
        return derive(merge(run_tasks(lambda batch: job.run_all([columns_of(batch)]), batches)))

    def read(
        self, keys: Sequence[str], numbers: Sequence[str] = (), *, others: bool = False
    ) -> pl.DataFrame:
        wanted = list(dict.fromkeys([*keys, *numbers]))
        require_columns(wanted, self.names(wanted))
        wanted = self.names(wanted) if others else wanted
        return pl.DataFrame(self._reader(wanted).read_all().select(wanted))

    def _reader(self, wanted: list[str]) -> pa.RecordBatchReader:
        """Columns that are not wanted are neither computed nor converted."""
        require_columns(wanted, self.names(wanted))
        if self.library == "duckdb":
            projected = self.data.project(", ".join(map(quote_name, wanted)))
            return projected.to_arrow_reader(BATCH_ROWS)
        if self.library == "pandas":
            try:
                return pa.Table.from_pandas(self.data[wanted], preserve_index=False).to_reader()
            except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
                raise InputError(f"{error.args[-1]}: give the column one type.") from None
        return self.data
