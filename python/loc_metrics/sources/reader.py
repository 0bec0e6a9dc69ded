"""What a worker does with its shards: read them in batches, and count each."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from loc_metrics.counting.buffers import is_text, to_arrow
from loc_metrics.counting.counts import Counts, merge, tally
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError
from loc_metrics.sources import spelling, text
from loc_metrics.sources.base import BATCH_ROWS, SMALL_BATCH_ROWS
from loc_metrics.sources.locations import DataFile
from loc_metrics.sources.parquet import Shard, read_parquet

Arrays: TypeAlias = dict[str, pa.Array]


@contextmanager
def blaming(file: DataFile) -> Iterator[None]:
    """Turn whatever goes wrong with a file into one message that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file.name}: {error}") from None
    except UnicodeError:
        raise InputError(
            f"{file.name}: the text is not in the expected encoding (UTF-8 by default). "
            "Name the right one, such as cp1252 or utf-16, with encoding=."
        ) from None
    except (OSError, pa.ArrowException, csv.Error) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{file.name}: the file is damaged or cannot be read: {reason}") from None


@dataclass(frozen=True)
class Reader:
    """How a shard becomes batches of columns. It is sent to the workers."""

    form: text.TextFormat = field(default_factory=text.TextFormat)
    nulls: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def batches(
        self, shard: Shard, keys: Sequence[str], numbers: Sequence[str], coded: bool = True
    ) -> Iterator[Arrays]:
        file = shard.file
        columns = list(dict.fromkeys([*keys, *numbers]))
        if file.format == "parquet":
            batches = read_parquet(shard, columns, list(dict.fromkeys(keys)) if coded else ())
        elif file.format == "json":
            batches = text.read_json(file, self.form, columns)
        else:
            batches = self._delimited(file, columns, numbers)
        # Delimited text spells every number, and some writers of JSON put them in quotes.
        spelt_numbers = () if file.format == "parquet" else numbers
        for batch in batches:
            for name in columns:
                if name not in batch:
                    batch[name] = _constant(file.partitions[name], len(next(iter(batch.values()))))
                    if name in numbers:
                        batch[name] = spelling.parse_numbers(batch[name], name, False)
                elif name in spelt_numbers and is_text(batch[name].type):
                    batch[name] = spelling.parse_numbers(batch[name], name, self.form.decimal_comma)
                if self.nulls.get(name) and name not in numbers:
                    batch[name] = spelling.blank_out(batch[name], self.nulls[name])
            yield batch

    def count(self, job: Job, shards: Sequence[Shard]) -> Counts:
        return merge(self._parts(job, shards))

    def _parts(self, job: Job, shards: Sequence[Shard]) -> Iterator[Counts]:
        small: list[tuple[DataFile, Arrays]] = []
        waiting = 0
        for shard in shards:
            file, own = shard.file, job
            is_parquet = file.format == "parquet"
            if file.format == "delimited" and job.count is tally and not job.numbers:
                own = replace(job, weight=text.ROW_COUNT)
            for batch in _blamed(file, self.batches(shard, own.keys, own.numbers)):
                rows = len(batch[job.labels[0]])
                is_small = rows < SMALL_BATCH_ROWS and is_parquet and not any(self.nulls.values())
                if small and (not is_small or waiting + rows > 2 * BATCH_ROWS):
                    yield from _count_together(job, small)
                    small, waiting = [], 0
                if is_small:
                    small.append((file, batch))
                    waiting += rows
                else:
                    yield _count_alone(own, file, batch)
        if small:
            yield from _count_together(job, small)

    def _delimited(
        self, file: DataFile, columns: list[str], numbers: Sequence[str]
    ) -> Iterator[Arrays]:
        header = text.find_header(file, self.form, columns)
        is_guarded = spelling.is_saved_result(header.names)
        for batch in text.read_delimited(file, self.form, header, columns):
            for name, cells in batch.items():
                if name not in numbers:
                    batch[name] = spelling.clean_text(cells, is_guarded)
                elif self.nulls.get(name):
                    cleaned = spelling.clean_text(cells, False)
                    batch[name] = spelling.blank_out(cleaned, self.nulls[name]).dictionary_decode()
            yield batch


def _blamed(file: DataFile, batches: Iterator[Arrays]) -> Iterator[Arrays]:
    with blaming(file):
        yield from batches


def _count_alone(job: Job, file: DataFile, batch: Arrays) -> Counts:
    with blaming(file):
        counts = job.run(batch)
    return Counts(counts.keys, counts.n, counts.rows, file.name)


def _count_together(job: Job, batches: list[tuple[DataFile, Arrays]]) -> list[Counts]:
    """Small files are joined first, since threads gain little on small arrays."""
    try:
        joined = {
            name: pa.concat_arrays([batch[name] for _, batch in batches]) for name in job.columns
        }
        return [_count_alone(job, batches[0][0], joined)]
    except (pa.ArrowException, InputError):
        # Their types differ, or one of them is at fault.
        return [_count_alone(job, file, batch) for file, batch in batches]


def _constant(value: str | None, length: int) -> pa.Array:
    if value is None:
        return pa.nulls(length, pa.string())
    codes = to_arrow(np.zeros(length, np.int32))
    data = value.encode()
    offsets = pa.py_buffer(np.array([0, len(data)], np.int32))
    values = pa.StringArray.from_buffers(1, offsets, pa.py_buffer(data))
    return pa.DictionaryArray.from_arrays(codes, values, safe=False)
