"""The live rows of a Delta table, as deltalake reads them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from loc_metrics.errors import InputError, import_extra
from loc_metrics.sources.data_file import DataFile
from loc_metrics.sources.formats.base import Format, Request, Shard, stored_of
from loc_metrics.sources.streams import batches_of


class Delta(Format):
    def schema(self, file: DataFile, request: Request) -> pa.Schema:
        with _opened(file) as table:
            return pa.schema(table.schema().to_arrow())

    def read(self, shard: Shard, request: Request) -> Iterator[pa.Table]:
        with _opened(shard.file) as table:
            columns = stored_of(request.columns, [field.name for field in table.schema().fields])
            reader = pa.RecordBatchReader.from_stream(table.scan(columns))
            yield from (pa.Table.from_batches([batch]) for batch in batches_of(reader))


@contextmanager
def _opened(file: DataFile) -> Iterator[Any]:
    deltalake = import_extra("deltalake", "delta")
    try:
        yield deltalake.DeltaTable(file.name, storage_options=file.delta_options or None)
    except deltalake.exceptions.DeltaError as error:
        raise InputError(f"the Delta table cannot be read: {error}") from None
