"""Parquet files, with text read as dictionary codes and never as strings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from loc_metrics.errors import require_columns
from loc_metrics.sources.base import BATCH_ROWS, SMALL_BATCH_ROWS
from loc_metrics.sources.locations import DataFile
from loc_metrics.sources.streams import columns_of, empty_batch

READ_BUFFER_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class Shard:
    """A whole file, or a run of its row groups with the footer that was read to find them."""

    file: DataFile
    size: float
    row_groups: range | None = None
    footer: pq.FileMetaData | None = None


def split_parquet(file: DataFile, pieces: int) -> list[Shard]:
    with file.filesystem.open_input_file(file.path) as source:
        footer = pq.ParquetFile(source).metadata
    groups = footer.num_row_groups
    pieces = max(1, min(pieces, groups, footer.num_rows // BATCH_ROWS))
    bounds = [groups * piece // pieces for piece in range(pieces + 1)]
    return [
        Shard(file, file.size / pieces, range(bounds[piece], bounds[piece + 1]), footer)
        for piece in range(pieces)
    ]


def parquet_names(file: DataFile) -> list[str]:
    with file.filesystem.open_input_file(file.path) as source:
        return list(pq.ParquetFile(source).schema_arrow.names)


def read_parquet(
    shard: Shard, columns: Sequence[str], coded: Sequence[str]
) -> Iterator[dict[str, pa.Array]]:
    """Batches of those columns that the file has; the others must be its partitions."""
    file, partitions = shard.file, shard.file.partitions
    with file.filesystem.open_input_file(file.path) as source:
        try:
            reader = _open(source, shard, coded)
        except KeyError:
            # Lists, partitions and missing columns have no dictionary under their own name.
            paths = _open(source, shard, ()).column_paths
            reader = _open(source, shard, [name for name in coded if [name] in paths])
        stored = [path[0] for path in reader.column_paths]
        require_columns(columns, list(dict.fromkeys([*stored, *partitions])))
        # Partitions take their length from a stored column.
        leaves = [leaf for leaf, name in enumerate(stored) if name in columns] or [0]
        yield from map(columns_of, _batches(reader, shard.row_groups, leaves))


def _open(source: pa.NativeFile, shard: Shard, coded: Sequence[str]) -> pq.ParquetReader:
    """The reader beneath ParquetFile, which takes columns by position and opens faster."""
    is_remote = bool(shard.file.scheme)
    is_large = shard.file.size > 64 * READ_BUFFER_BYTES
    reader = pq.ParquetReader()
    reader.open(
        source,
        metadata=shard.footer,
        read_dictionary=coded,
        pre_buffer=is_remote,
        buffer_size=READ_BUFFER_BYTES if is_large and not is_remote else 0,
        page_checksum_verification=True,
    )
    return reader


def _batches(
    reader: pq.ParquetReader, groups: range | None, leaves: list[int]
) -> Iterator[pa.RecordBatch]:
    total, rows = reader.num_row_groups, reader.metadata.num_rows
    groups = range(total) if groups is None else groups
    if rows == 0:
        yield empty_batch(reader.schema_arrow)
    elif rows <= BATCH_ROWS * total:
        # Arrow joins small row groups faster than Python can visit them.
        step = BATCH_ROWS * total // rows if rows < SMALL_BATCH_ROWS * total else 1
        for start in range(0, len(groups), step):
            table = reader.read_row_groups(groups[start : start + step], leaves, False)
            table = table.combine_chunks() if min(step, len(groups)) > 1 else table
            yield from table.to_batches() or [empty_batch(table.schema)]
    else:
        for group in groups:
            yield from reader.iter_batches(BATCH_ROWS, [group], leaves, False)
