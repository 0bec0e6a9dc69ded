"""The live rows of a Delta table, as deltalake reads them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl
import polars.selectors as cs
import pyarrow as pa

from loc_metrics.errors import InputError, import_extra
from loc_metrics.sources.data_file import DataFile, blaming
from loc_metrics.sources.formats.base import Format, Request, Shard, stored_of
from loc_metrics.sources.streams import batches_of, quote_name


class Delta(Format):
    def schema(self, file: DataFile, request: Request) -> pa.Schema:
        with _opened(file) as table:
            return pa.schema(table.schema().to_arrow())

    def read(self, shard: Shard, request: Request) -> Iterator[pa.Table]:
        assert shard.file.delta
        with _opened(shard.file) as table:
            columns = stored_of(request.columns, [field.name for field in table.schema().fields])
            reader = pa.RecordBatchReader.from_stream(table.scan(columns, shard.file.delta.where))
            yield from (pa.Table.from_batches([batch]) for batch in batches_of(reader))


def at_latest_version(file: DataFile) -> DataFile:
    """Every scan then reads the same rows, whatever is committed meanwhile."""
    assert file.delta
    with blaming(file), _opened(file) as table:
        return file._replace(delta=file.delta._replace(version=table.version()))


def partitions(file: DataFile) -> pl.DataFrame:
    """The values of each partition, from the log, in the columns that SQL can match exactly."""
    with blaming(file), _opened(file) as table:
        names, files = table.metadata().partition_columns, table.get_add_actions(flatten=True)
    values = pl.DataFrame({name: pl.Series(files[f"partition.{name}"]) for name in names})
    values = values.select(cs.string() | cs.integer() | cs.boolean() | cs.temporal())
    # The log has null for empty text too.
    return pl.concat([values, values.with_columns(cs.string().fill_null(""))]).unique()


def with_partitions(file: DataFile, kept: pl.DataFrame) -> DataFile:
    """The table, to be read only where each partition column has one of these values."""

    def literal(value: object) -> str:
        return str(value) if isinstance(value, int) else "'" + str(value).replace("'", "''") + "'"

    def has_one_of(values: pl.Series) -> str:
        name, literals = quote_name(values.name), ", ".join(map(literal, values.drop_nulls()))
        tests = [f"{name} IN ({literals})"] * bool(literals)
        return " OR ".join(tests + [f"{name} IS NULL"] * values.has_nulls()) or "FALSE"

    assert file.delta
    where = " AND ".join(f"({has_one_of(values.unique())})" for values in kept)
    return file._replace(delta=file.delta._replace(where=where))


@contextmanager
def _opened(file: DataFile) -> Iterator[Any]:
    assert file.delta
    deltalake = import_extra("deltalake", "delta")
    try:
        yield deltalake.DeltaTable(file.name, file.delta.version, dict(file.delta.options) or None)
    except deltalake.exceptions.DeltaError as error:
        raise InputError(f"the Delta table cannot be read: {error}") from None
