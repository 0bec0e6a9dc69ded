"""Arrow IPC files, which Feather is, and IPC streams."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from loc_metrics.sources.data_file import DataFile
from loc_metrics.sources.formats.base import Format, Request, Shard, stored_of
from loc_metrics.sources.streams import batches_of

MAGIC = b"ARROW1"


class Arrow(Format):
    def schema(self, file: DataFile, request: Request) -> pa.Schema:
        with _opened(file, []) as reader:
            return reader.schema

    def read(self, shard: Shard, request: Request) -> Iterator[pa.Table]:
        names = self.schema(shard.file, request).names
        fields = sorted(map(names.index, stored_of(request.columns, names)))
        with _opened(shard.file, fields) as reader:
            yield from (pa.Table.from_batches([batch]) for batch in batches_of(reader))


@contextmanager
def _opened(file: DataFile, fields: list[int]) -> Iterator[pa.RecordBatchReader]:
    options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
    with file.seekable() as stored:
        if stored.read(len(MAGIC)) == MAGIC:
            reader = pa.ipc.open_file(stored, options=options)
            batches = map(reader.get_batch, range(reader.num_record_batches))
            yield pa.RecordBatchReader.from_batches(reader.schema, batches)
            return
    with file.stream() as stream:
        yield pa.ipc.open_stream(stream, options=options)
