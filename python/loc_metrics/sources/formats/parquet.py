"""Parquet files, with text read as dictionary codes and never as strings."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from loc_metrics.core.series import frame_to_arrow
from loc_metrics.errors import InputError
from loc_metrics.sources.data_file import ARCHIVE, COMPRESSIONS, ENDINGS, DataFile
from loc_metrics.sources.formats.base import Format, Request, Shard, stored_of

MAGIC = b"PAR1"
READ_BUFFER_BYTES = 1 << 20
# Arrow cannot read these as dictionaries.
DELTA_ENCODINGS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}


class Parquet(Format):
    def schema(self, file: DataFile, request: Request) -> pa.Schema:
        with _opened(file) as source:
            if reader := _reader(source, Shard(file, 0)):
                return reader.schema_arrow
            return frame_to_arrow(pl.read_parquet(source, n_rows=0)).schema

    def rows(self, file: DataFile) -> int | None:
        footer = _footer(file)
        return footer and footer.num_rows

    def split(self, file: DataFile, most: int, rows: int) -> list[Shard]:
        if (footer := _footer(file)) is None:
            return super().split(file, most, rows)
        groups = footer.num_row_groups
        shards = max(1, min(most, groups, footer.num_rows // rows))
        bounds = [groups * shard // shards for shard in range(shards + 1)]
        return [
            Shard(file, file.size / shards, range(bounds[shard], bounds[shard + 1]), footer)
            for shard in range(shards)
        ]

    def read(self, shard: Shard, request: Request) -> Iterator[pa.Table]:
        with _opened(shard.file) as source:
            try:
                reader, guessed = _reader(source, shard, request.coded), len(request.coded)
            except KeyError:
                # Lists, partitions and missing columns have no dictionary under their own name.
                reader, guessed = _reader(source, shard), 0
            if reader is None:
                columns = stored_of(request.columns, list(pl.read_parquet_schema(source)))
                source.seek(0)
                yield frame_to_arrow(pl.read_parquet(source, columns=columns))
                return
            footer, paths = reader.metadata, reader.column_paths
            groups = range(footer.num_row_groups) if shard.parts is None else shard.parts
            leaves = [leaf for leaf, path in enumerate(paths) if path[0] in request.columns] or [0]
            chunks = list(map(footer.row_group, groups))
            coded = [
                leaf
                for leaf in leaves
                if len(paths[leaf]) == 1
                and paths[leaf][0] in request.coded
                and all(DELTA_ENCODINGS.isdisjoint(c.column(leaf).encodings) for c in chunks)
            ]
            if len(coded) != guessed:
                reader = _reader(source, shard._replace(footer=footer), coded)
            yield from _tables(reader, groups, leaves, request.batch_rows)


def is_parquet(file: DataFile) -> bool:
    with file.seekable() as source:
        return bool(source.read(len(MAGIC)) == MAGIC)


@contextmanager
def _opened(file: DataFile) -> Iterator[pa.NativeFile]:
    with file.seekable() as source:
        try:
            yield source
        except pa.ArrowInvalid:
            if file.ending or is_parquet(file):
                raise
            raise InputError(
                "it is not Parquet, and its name does not end like another format that is read: "
                f"{', '.join(ENDINGS)}; text with {', '.join(COMPRESSIONS)}; or {ARCHIVE}. "
                "Name its format with format=."
            ) from None


def _footer(file: DataFile) -> pq.FileMetaData | None:
    with _opened(file) as source:
        reader = _reader(source, Shard(file, 0))
        return reader and reader.metadata


def _reader(
    source: pa.NativeFile, shard: Shard, coded: Sequence[int | str] = ()
) -> pq.ParquetReader | None:
    """The reader beneath ParquetFile, which takes columns by position and opens faster.

    There is none for a file with Polars' 128-bit integers, which only Polars reads.
    """
    is_remote = bool(shard.file.scheme)
    is_large = shard.file.size > 64 * READ_BUFFER_BYTES
    reader = pq.ParquetReader()
    try:
        reader.open(
            source,
            metadata=shard.footer,
            read_dictionary=coded,
            pre_buffer=is_remote,
            buffer_size=READ_BUFFER_BYTES if is_large and not is_remote else 0,
            page_checksum_verification=True,
            # In nanoseconds, a warehouse's "no end yet", 9999-12-31, would wrap around.
            coerce_int96_timestamp_unit="us",
        )
    except pa.ArrowNotImplementedError:
        source.seek(0)
        return None
    return reader


def _tables(
    reader: pq.ParquetReader, groups: range, leaves: list[int], most: int
) -> Iterator[pa.Table]:
    """Tables of about `most` rows or fewer, and at least one."""
    total, rows = reader.num_row_groups, reader.metadata.num_rows
    if rows <= most:
        yield reader.read_all(leaves, False)
        return
    if rows <= most * total:
        # Arrow joins small row groups faster than Python can visit them.
        # The steps are even, since a short last table costs a merge of all its cells.
        steps = math.ceil(len(groups) / (most * total // rows))
        step = math.ceil(len(groups) / steps)
        for start in range(0, len(groups), step):
            yield reader.read_row_groups(groups[start : start + step], leaves, False)
    else:
        for group in groups:
            length = max(reader.metadata.row_group(group).num_rows, 1)
            even = math.ceil(length / math.ceil(length / most))
            for batch in reader.iter_batches(even, [group], leaves, False):
                yield pa.Table.from_batches([batch])
