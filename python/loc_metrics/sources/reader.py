"""What a worker does with its shards: read them in batches, to count or to keep."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import TypeAlias, TypeVar

import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import is_text, repeated
from loc_metrics.counting.counts import Counts, merge, tally
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError
from loc_metrics.sources import spelling, text
from loc_metrics.sources.layout import TextFormat, find_header
from loc_metrics.sources.locations import DataFile
from loc_metrics.sources.parquet import Shard, read_parquet

Arrays: TypeAlias = dict[str, pa.Array]
Result = TypeVar("Result")

READING_ERRORS = (OSError, UnicodeError, pa.ArrowException, csv.Error)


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
    except READING_ERRORS as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{file.name}: the file is damaged or cannot be read: {reason}") from None


@dataclass(frozen=True)
class Reader:
    """How a shard becomes batches of columns. It is sent to the workers."""

    form: TextFormat = field(default_factory=TextFormat)
    nulls: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def count(self, job: Job, shards: Sequence[Shard]) -> Counts:
        def count_run(run: Sequence[Shard]) -> Counts:
            file, own = run[0].file, job
            if file.format == "delimited" and job.count is tally and not job.numbers:
                own = replace(job, weight=text.ROW_COUNT)
            batches = self._batches(run, own.keys, own.numbers, own.keys)
            return replace(own.run_all(batches), origin=file.name)

        return merge(_by_runs(count_run, shards))

    def load(
        self, names: Sequence[str], numbers: Sequence[str], shards: Sequence[Shard]
    ) -> list[pl.DataFrame]:
        def load_run(run: Sequence[Shard]) -> pl.DataFrame:
            batches = self._batches(run, names, numbers, ())
            frames = [pl.DataFrame([_decoded(n, batch[n]) for n in names]) for batch in batches]
            return pl.concat(frames, how="vertical_relaxed")

        return list(_by_runs(load_run, shards))

    def _batches(
        self,
        run: Sequence[Shard],
        keys: Sequence[str],
        numbers: Sequence[str],
        coded: Sequence[str],
    ) -> Iterator[Arrays]:
        file = run[0].file
        columns, partitions = list(dict.fromkeys([*keys, *numbers])), file.partitions
        if file.format == "parquet":
            batches = read_parquet(run, columns, list(dict.fromkeys(coded)))
        elif file.format == "json":
            batches = text.read_json(file, self.form, columns)
        else:
            batches = self._delimited([shard.file for shard in run], columns, numbers)
        for batch in batches:
            for name in columns:
                if name not in batch:
                    batch[name] = repeated(partitions[name], len(next(iter(batch.values()))))
                cells = batch[name]
                if name not in numbers:
                    if self.nulls.get(name):
                        batch[name] = spelling.blank_out(cells, self.nulls[name])
                elif name in partitions and pa.types.is_dictionary(cells.type):
                    batch[name] = spelling.parse_numbers(cells, name, False)
                # Delimited text spells every number, and some writers of JSON put them in quotes.
                elif file.format != "parquet" and is_text(cells.type):
                    batch[name] = spelling.parse_numbers(cells, name, self.form.decimal_comma)
            yield batch

    def _delimited(
        self, files: list[DataFile], columns: list[str], numbers: Sequence[str]
    ) -> Iterator[Arrays]:
        stored = [name for name in columns if name != text.ROW_COUNT]
        header, *others = (find_header(file, self.form, stored) for file in files)
        if any(other != header for other in others):
            raise InputError("The headers differ.")
        is_guarded = spelling.is_saved_result(header.names)
        for batch in text.read_delimited(files, self.form, header, columns):
            for name, cells in batch.items():
                if name not in numbers:
                    batch[name] = spelling.clean_text(cells, is_guarded)
                elif self.nulls.get(name):
                    cleaned = spelling.clean_text(cells, False)
                    batch[name] = spelling.blank_out(cleaned, self.nulls[name]).dictionary_decode()
            yield batch


def _by_runs(
    work: Callable[[Sequence[Shard]], Result], shards: Sequence[Shard]
) -> Iterator[Result]:
    """Work on files of one kind together if that succeeds, and otherwise on each alone."""
    is_parquet = all(shard.file.format == "parquet" for shard in shards)
    with nullcontext() if is_parquet else text.connect():
        for run in [shards] if is_parquet else [list(r) for _, r in groupby(shards, _kind)]:
            if len(run) > 1:
                # If their types differ or one is at fault, the loop below finds out which.
                with suppress(InputError, *READING_ERRORS):
                    yield work(run)
                    continue
            for shard in run:
                with blaming(shard.file):
                    yield work([shard])


def _kind(shard: Shard) -> object:
    """Each JSON file has types of its own."""
    file = shard.file
    return (file.format, file.partitions, file.format == "json" and object())


def _decoded(name: str, array: pa.Array) -> pl.Series:
    """Plain values: Polars would add a dictionary's to the user's global categories."""
    is_coded = isinstance(array, pa.DictionaryArray)
    return pl.Series(name, array.dictionary_decode() if is_coded else array)
