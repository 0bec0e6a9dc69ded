"""Arrow IPC files, which Feather is, and IPC streams."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
import pyarrow as pa

from loc_metrics.core.series import frame_to_arrow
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
            yield _file_reader(stored, options)
            return
    with file.stream() as stream:
        yield pa.ipc.open_stream(stream, options=options)


def _file_reader(stored: pa.NativeFile, options: pa.ipc.IpcReadOptions) -> pa.RecordBatchReader:
    try:
        reader = pa.ipc.open_file(stored, options=options)
    except pa.ArrowNotImplementedError:
        # Only Polars reads its 128-bit integers.
        stored.seek(0)
        return frame_to_arrow(pl.read_ipc(stored.read())).to_reader()
    batches = map(reader.get_batch, range(reader.num_record_batches))
    return pa.RecordBatchReader.from_batches(reader.schema, batches)
