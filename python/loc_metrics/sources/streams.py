"""Arrow streams: PyArrow tables, DuckDB relations, pandas frames and their like."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import decoded
from loc_metrics.core.threads import run_tasks, slices
from loc_metrics.counting.counts import merge
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, require_columns
from loc_metrics.sources.base import BATCH_ROWS, HEAD_ROWS, Derive, Names, Source
from loc_metrics.sources.plans import scan_of
from loc_metrics.sources.settling import as_key, polars_schema, require_known_types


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
        if hasattr(data, "scanner"):
            self.library = "dataset"
        self.length = len(data) if self.library == "pandas" or isinstance(data, pa.Table) else None
        is_repeatable = self.library in ("pandas", "duckdb", "dataset") or self.length is not None
        self.data = data if is_repeatable else pa.RecordBatchReader.from_stream(data)

    def names(self, expected: Names) -> list[str]:
        has_columns = self.library in ("pandas", "duckdb")
        return list(self.data.columns if has_columns else self.data.schema.names)

    def schema(self, expected: Names) -> pl.Schema:
        if self.library == "pandas":
            names = [name for name in self.data.columns if isinstance(name, str)]
            return pl.Schema({name: _pandas_dtype(self.data[[name]]) for name in names})
        is_relation = self.library == "duckdb"
        return polars_schema(
            (self.data.limit(0).to_arrow_reader() if is_relation else self.data).schema
        )

    def types(self, names: Names, expected: Names = ()) -> pl.Schema:
        """A pandas column of objects has no type until all of it is converted."""
        if self.library == "pandas" and names:
            return polars_schema(self._reader(list(dict.fromkeys(names))).schema)
        return super().types(names)

    def lazy(
        self, names: Names, *, text: Names = (), labels: Names = (), sets: Names = ()
    ) -> pl.LazyFrame:
        def frames(wanted: list[str]) -> Iterator[pl.DataFrame]:
            for batch in batches_of(self._reader(wanted)):
                yield pl.DataFrame([pl.Series(name, _plain(name, batch[name])) for name in wanted])

        return scan_of(frames, self.repeatable().types(names))

    def head(self, names: Names) -> pl.DataFrame:
        names = list(dict.fromkeys(names))
        reader = self._reader(names)
        first = next((batch for batch in reader if batch.num_rows), empty_batch(reader.schema))
        if reader is self.data:
            self.data = pa.RecordBatchReader.from_batches(reader.schema, chain([first], reader))
        return pl.DataFrame([pl.Series(n, _plain(n, first[n][:HEAD_ROWS])) for n in names])

    def rows(self) -> int | None:
        return self.length

    def repeatable(self) -> Source:
        """A stream that passes only once is kept in memory."""
        if isinstance(self.data, pa.RecordBatchReader):
            self.data = self.data.read_all()
        return self

    def derive(self, job: Job, derive: Derive) -> pl.DataFrame:
        def columns(batch: pa.RecordBatch) -> dict[str, pa.Array]:
            keys = {name: as_key(name, batch[name]) for name in (*job.keys, *job.typed)}
            return {name: batch[name] for name in job.numbers} | keys

        batches = batches_of(self._reader(job.columns))
        tasks = ([batch] for batch in batches) if job.is_row_wise else [list(batches)]
        return derive(merge(run_tasks(lambda task: job.run_all(map(columns, task)), tasks)))

    def read(self, keys: Names, numbers: Names = (), *, others: bool = False) -> pl.DataFrame:
        wanted = list(dict.fromkeys([*keys, *numbers]))
        require_columns(wanted, self.names(wanted))
        wanted = self.names(wanted) if others else wanted
        return pl.DataFrame(self._reader(wanted).read_all().select(wanted))

    def _reader(self, wanted: list[str]) -> pa.RecordBatchReader:
        """Columns that are not wanted are neither computed nor converted."""
        require_columns(wanted, self.names(wanted))
        if self.library == "duckdb":
            reader = self.data.project(", ".join(map(quote_name, wanted))).to_arrow_reader(
                BATCH_ROWS
            )
        elif self.library == "dataset":
            reader = self.data.scanner(columns=wanted, batch_size=BATCH_ROWS).to_reader()
        elif self.library == "pandas":
            reader = _from_pandas(self.data[wanted]).to_reader()
        else:
            reader = self.data.to_reader() if isinstance(self.data, pa.Table) else self.data
        require_known_types(pa.schema(field for field in reader.schema if field.name in wanted))
        return reader


def _plain(name: str, column: pa.Array) -> pa.Array:
    return decoded(as_key(name, column))


def _from_pandas(frame: Any) -> pa.Table:
    """Periods, and the intervals that `pd.cut` makes, are read as the text that pandas shows."""
    dtypes = {name: getattr(d, "categories", frame[name]).dtype for name, d in frame.dtypes.items()}
    spans = [name for name in dtypes if dtypes[name].name.startswith(("period", "interval"))]
    try:
        return pa.Table.from_pandas(
            frame.astype(dict.fromkeys(spans, "string")), preserve_index=False
        )
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"{error.args[-1]}: give the column one type.") from None


def _pandas_dtype(frame: Any) -> pl.DataType:
    try:
        return polars_schema(_from_pandas(frame.dropna().head(HEAD_ROWS)).schema).dtypes()[0]
    except InputError:
        return pl.Object()
