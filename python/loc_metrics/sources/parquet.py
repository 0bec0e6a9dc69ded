"""Parquet files, with text read as dictionary codes and never as strings."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from loc_metrics.core.arrays import repeated
from loc_metrics.core.cells import MOST_MODES
from loc_metrics.errors import require_columns
from loc_metrics.sources.base import BATCH_ROWS, SMALL_BATCH_ROWS
from loc_metrics.sources.locations import DataFile
from loc_metrics.sources.streams import columns_of, empty_batch

READ_BUFFER_BYTES = 1 << 20
JOINED_ROWS = 3 * SMALL_BATCH_ROWS


class Shard(NamedTuple):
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
    shards: Sequence[Shard], columns: Sequence[str], coded: Sequence[str]
) -> Iterator[dict[str, pa.Array]]:
    """Batches of the columns, which may be partitions. The files must agree on their types.

    Small files and row groups are joined, since threads gain little on small arrays.
    """
    waiting: list[pa.Table] = []
    known: list[pa.Table] = []
    # Keys alone are counted later, many batches at once. With numbers, each batch has its costs.
    rows, enough = 0, JOINED_ROWS if len(coded) == len(columns) else 4 * JOINED_ROWS
    for shard in shards:
        for table in _tables(shard, columns, coded):
            waiting.append(table)
            rows += (added := table.num_rows)
            if added >= SMALL_BATCH_ROWS or rows >= enough:
                if len(waiting) > 1:
                    table = pa.concat_tables(known + waiting)
                table, waiting, rows = table.combine_chunks(), [], 0
                known = _dictionaries(table) if added < SMALL_BATCH_ROWS else []
                yield from _batches(table)
    if waiting:
        yield from _batches(pa.concat_tables(known + waiting).combine_chunks())


def _dictionaries(table: pa.Table) -> list[pa.Table]:
    """No rows, but small dictionaries. What is joined to them keeps their codes."""
    coded = [c.chunk(0) for c in table.columns if pa.types.is_dictionary(c.type)]
    return [table[:0]] if math.prod(len(c.dictionary) for c in coded) <= MOST_MODES else []


def _batches(table: pa.Table) -> Iterator[dict[str, pa.Array]]:
    return map(columns_of, table.to_batches() or [empty_batch(table.schema)])


def _tables(shard: Shard, columns: Sequence[str], coded: Sequence[str]) -> Iterator[pa.Table]:
    file, partitions = shard.file, shard.file.partitions
    with file.filesystem.open_input_file(file.path) as source:
        try:
            reader = _open(source, shard, coded)
        except KeyError:
            # Lists, partitions and missing columns have no dictionary under their own name.
            paths = _open(source, shard, ()).column_paths
            reader = _open(source, shard, [name for name in coded if [name] in paths])
        stored = [path[0] for path in reader.column_paths]
        if absent := [name for name in columns if name not in stored]:
            require_columns(absent, list(dict.fromkeys([*stored, *partitions])))
        # Partitions take their length from a stored column.
        leaves = [leaf for leaf, name in enumerate(stored) if name in columns] or [0]
        for table in _pieces(reader, shard.row_groups, leaves):
            for name in absent:
                table = table.append_column(name, repeated(partitions[name], table.num_rows))
            yield table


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


def _pieces(
    reader: pq.ParquetReader, groups: range | None, leaves: list[int]
) -> Iterator[pa.Table]:
    """Tables of a bounded size, and at least one."""
    total, rows = reader.num_row_groups, reader.metadata.num_rows
    if rows <= BATCH_ROWS:
        yield reader.read_all(leaves, False)
        return
    groups = range(total) if groups is None else groups
    if rows <= BATCH_ROWS * total:
        # Arrow joins small row groups faster than Python can visit them.
        step = BATCH_ROWS * total // rows if rows < SMALL_BATCH_ROWS * total else 1
        for start in range(0, len(groups), step):
            yield reader.read_row_groups(groups[start : start + step], leaves, False)
    else:
        for group in groups:
            for batch in reader.iter_batches(BATCH_ROWS, [group], leaves, False):
                yield pa.Table.from_batches([batch])
