"""Parquet files, with text read as dictionary codes and never as strings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from loc_metrics.errors import require_columns
from loc_metrics.sources.base import BATCH_ROWS
from loc_metrics.sources.locations import DataFile
from loc_metrics.sources.streams import columns_of, empty_batch

SMALL_ROW_GROUP = 1 << 14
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
    file = shard.file
    with file.filesystem.open_input_file(file.path) as source:
        try:
            parquet = _open(source, shard, shard.footer, coded)
        except KeyError:
            # Lists, partitions and missing columns have no dictionary under their own name.
            plain = _open(source, shard, shard.footer, ())
            leaves = [column.path for column in plain.schema]
            wanted = [leaf for leaf in leaves if leaf in coded]
            parquet = _open(source, shard, plain.metadata, wanted)
            columns = _stored_columns(parquet, file, columns)
        else:
            if len(coded) < len(columns):
                columns = _stored_columns(parquet, file, columns)
        yield from map(columns_of, _batches(parquet, shard, list(columns)))


def _open(
    source: pa.NativeFile, shard: Shard, footer: pq.FileMetaData | None, coded: Sequence[str]
) -> pq.ParquetFile:
    is_remote = bool(shard.file.scheme)
    is_large = shard.file.size > 64 * READ_BUFFER_BYTES
    return pq.ParquetFile(
        source,
        metadata=footer,
        read_dictionary=coded,
        pre_buffer=is_remote,
        buffer_size=READ_BUFFER_BYTES if is_large and not is_remote else 0,
        page_checksum_verification=True,
    )


def _stored_columns(parquet: pq.ParquetFile, file: DataFile, columns: Sequence[str]) -> list[str]:
    stored = parquet.schema_arrow.names
    require_columns(columns, [*stored, *file.partitions])
    # Partitions take their length from a stored column.
    return [name for name in columns if name in stored] or stored[:1]


def _batches(parquet: pq.ParquetFile, shard: Shard, columns: list[str]) -> Iterator[pa.RecordBatch]:
    footer = parquet.metadata
    groups = range(footer.num_row_groups) if shard.row_groups is None else shard.row_groups
    if footer.num_rows == 0:
        yield empty_batch(parquet.schema_arrow)
    elif len(groups) > 1 and footer.num_rows < SMALL_ROW_GROUP * footer.num_row_groups:
        # Arrow joins small row groups faster than Python can visit them.
        step = BATCH_ROWS * footer.num_row_groups // footer.num_rows
        for start in range(0, len(groups), step):
            table = parquet.read_row_groups(groups[start : start + step], columns, False)
            yield from table.combine_chunks().to_batches()
    else:
        for group in groups:
            yield from parquet.iter_batches(BATCH_ROWS, [group], columns, use_threads=False)
