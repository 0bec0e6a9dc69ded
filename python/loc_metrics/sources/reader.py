"""What a worker does with its shards: read them in batches, to count or to keep."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import decoded, is_text, plain_type, repeated
from loc_metrics.counting.counts import Counts, merge
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, listed, require_columns
from loc_metrics.sources import spelling
from loc_metrics.sources.data_file import DataFile, blaming
from loc_metrics.sources.formats import FORMATS
from loc_metrics.sources.formats.base import Request, Shard
from loc_metrics.sources.headings import Headings
from loc_metrics.sources.settling import Evidence, as_key, require_known_types
from loc_metrics.sources.streams import columns_of, empty_batch

Arrays: TypeAlias = dict[str, pa.Array]


@dataclass(frozen=True)
class Reader:
    """How shards become batches of the request's columns. It is sent to the workers.

    `file_column` holds each file's title. Markers such as NA are refused in `labels`, which are not
    there to look at after counting. Small tables are joined up to `fewest_rows`, or half a batch.
    """

    request: Request
    file_column: str | None = None
    labels: Sequence[str] = ()
    fewest_rows: int | None = None

    def count(self, job: Job, shards: Sequence[Shard]) -> Counts:
        def count(shards: Sequence[Shard]) -> Counts:
            return replace(job.run_all(self.batches(shards)), origin=shards[0].file.name)

        if len(shards) == 1:
            with blaming(shards[0].file):
                return count(shards)
        try:
            return count(shards)
        except InputError:
            # Small files are joined into one batch. To name the one at fault, take them singly.
            if job.is_row_wise:
                merge(self.count(job, [shard]) for shard in shards)
            raise

    def evidence(self, untyped: Collection[str], shards: Sequence[Shard]) -> dict[str, Evidence]:
        """What these shards show about the type of each column."""
        decimal_comma = self.request.options.decimal_comma
        found = {name: Evidence(decimal_comma=decimal_comma) for name in self.request.columns}
        for shard in shards:
            for batch in self.batches([shard]):
                for name, column in batch.items():
                    found[name].see(column, name in untyped, shard.file.name)
        return found

    def batches(self, shards: Sequence[Shard]) -> Iterator[Arrays]:
        request = self.request
        headings = Headings([shard.file for shard in shards], request)
        tables = (table for shard in shards for table in self._blamed(shard))
        for table in _joined(tables, self.fewest_rows or request.batch_rows // 2):
            for batch in map(columns_of, table.to_batches() or [empty_batch(table.schema)]):
                batch = {name: self._finished(name, batch[name]) for name in request.columns}
                headings.refuse_markers(self.labels, batch)
                yield batch

    def _blamed(self, shard: Shard) -> Iterator[pa.Table]:
        with blaming(shard.file):
            yield from self._tables(shard)

    def _tables(self, shard: Shard) -> Iterator[pa.Table]:
        file, request = shard.file, self.request
        for number, table in enumerate(FORMATS[file.format].read(shard, request)):
            stored = table.schema.names
            if number == 0:
                require_known_types(table.schema)
                self._require_columns(file, stored)
            for name in request.columns:
                if name == self.file_column:
                    values = repeated(file.title, table.num_rows)
                elif name in request.numbers:
                    # Some writers of JSON put numbers in quotes.
                    if file.format != "json" or not is_text(table[name].type):
                        continue
                    values = self._numbers(name, table[name].combine_chunks())
                elif name in file.partitions and not (name in stored and name in file.outer):
                    values = _partition(file, name, table)
                else:
                    continue
                table = table.drop_columns(name) if name in stored else table
                table = table.append_column(name, values)
            yield table if table.schema.names == request.columns else table.select(request.columns)

    def _require_columns(self, file: DataFile, stored: list[str]) -> None:
        request = self.request
        if len(set(stored)) < len(stored):
            raise InputError(f"Columns share a name among {listed(stored)}. Rename one.")
        if self.file_column in stored and not FORMATS[file.format].omits_nulls:
            raise InputError(f"It has a column {self.file_column!r}. Give file_column= a new name.")
        for name in request.columns:
            if name in stored or name == self.file_column:
                continue
            if name not in file.partitions:
                names = FORMATS[file.format].schema(file, request).names
                if len(names) == 1 and file.format == "delimited":
                    raise InputError(
                        f"The header reads as the one column {names[0]!r}, not "
                        f"{listed(request.columns)}. If another character separates the columns, "
                        "name it with separator=."
                    )
                require_columns([name], list(dict.fromkeys([*names, *file.partitions])))
            if name in request.numbers:
                raise InputError(
                    f"There is no column {name!r}, only a folder of that name. "
                    "Scores and weights must be stored in the files."
                )

    def _numbers(self, name: str, text: pa.Array) -> pa.Array:
        options = self.request.options
        return spelling.parse_numbers(
            text, name, options.decimal_comma, options.nulls.get(name, ())
        )

    def _finished(self, name: str, column: pa.Array) -> pa.Array:
        options = self.request.options
        if name in self.request.coded:
            column = as_key(name, column)
        nulls = list(filter(None, options.nulls.get(name, ())))
        # Among numbers, only a marker such as -1 can be left by now.
        if any(name not in self.request.numbers or marker[-1].isdigit() for marker in nulls):
            column = spelling.blank_out(column, nulls)
        return column


def as_frame(batch: Arrays) -> pl.DataFrame:
    return pl.DataFrame([pl.Series(name, decoded(column)) for name, column in batch.items()])


def _partition(file: DataFile, name: str, table: pa.Table) -> pa.Array:
    """The folder's value, in the type of the stored column that it replaces."""
    values = repeated(file.partitions[name], table.num_rows)
    dtype = plain_type(table[name].type) if name in table.schema.names else pa.null()
    if is_text(dtype) or pa.types.is_null(dtype):
        return values
    try:
        typed = values.dictionary.cast(dtype) if file.partitions[name] else pa.nulls(1, dtype)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(
            f"Column {name!r} holds {dtype}, but its folder says {file.partitions[name]!r}."
        ) from None
    return pa.DictionaryArray.from_arrays(values.indices, typed, safe=False)


def _joined(tables: Iterable[pa.Table], enough: int) -> Iterator[pa.Table]:
    """Small files and row groups are joined, since threads gain little on small arrays."""
    waiting: list[pa.Table] = []
    rows = 0
    for table in tables:
        if waiting and table.schema != waiting[0].schema:
            yield _one_table(waiting)
            waiting, rows = [], 0
        waiting.append(table)
        if (rows := rows + table.num_rows) >= enough:
            yield _one_table(waiting)
            waiting, rows = [], 0
    if waiting:
        yield _one_table(waiting)


def _one_table(tables: list[pa.Table]) -> pa.Table:
    """Arrow joins neither dictionaries that hold a null nor those that outgrow their codes."""
    table = pa.concat_tables(tables) if len(tables) > 1 else tables[0]
    try:
        return table.combine_chunks()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return table
