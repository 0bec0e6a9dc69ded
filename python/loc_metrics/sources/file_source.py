"""Files on disk or in an object store, counted shard by shard."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import is_text
from loc_metrics.core.coded import Coded, encode
from loc_metrics.core.threads import TASKS_PER_THREAD, Cluster, run_tasks, thread_count
from loc_metrics.counting.counts import Counts, merge
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError
from loc_metrics.sources import spelling
from loc_metrics.sources.base import HEAD_ROWS, Derive, Source
from loc_metrics.sources.column_types import is_foreign, judge_type, plain_type, polars_schema
from loc_metrics.sources.data_file import DataFile, blaming
from loc_metrics.sources.formats import FORMATS
from loc_metrics.sources.formats.base import Options, Request, Shard
from loc_metrics.sources.headings import Headings, type_labels
from loc_metrics.sources.reader import Arrays, Reader, as_frame

REMOTE_TASKS = 64
MOST_TASK_BYTES = 64 << 20


@dataclass(frozen=True)
class FileSource(Source):
    """`versions` are those of the files when a function began, which must hold to its end."""

    files: list[DataFile]
    options: Options = field(default_factory=Options)
    file_column: str | None = None
    executor: Cluster | None = None
    progress: Callable[[float], None] = lambda share: None
    versions: dict[str, object] | None = None

    def pinned(self) -> "FileSource":
        return self if self.versions is not None else replace(self, versions=self._versions())

    def names(self, expected: Sequence[str]) -> list[str]:
        return self.headings(expected).names

    def schema(self, expected: Sequence[str]) -> pl.Schema:
        return polars_schema(pa.schema(self._types(self.names(expected), expected)))

    def head(self, names: Sequence[str]) -> pl.DataFrame:
        names = list(dict.fromkeys(names))
        reader = replace(self._reader(names), types=self._types(names, names))
        return as_frame(self._first_rows(reader))

    def rows(self) -> int | None:
        def rows_of(file: DataFile) -> int | None:
            with blaming(file):
                return FORMATS[file.format].rows(file)

        counts = list(run_tasks(rows_of, self.files))
        return None if None in counts else sum(filter(None, counts))

    def derive(self, job: Job, derive: Derive) -> pl.DataFrame:
        self.headings(job.columns).require_nulls()
        labels = [name for name in _stored(job, job.labels) if name in job.columns]
        sets = _stored(job, job.labels[:1]) if job.reads_labels or job.has_sets else []
        reader = self._reader(job.keys, job.numbers, job.typed, sets)
        if not job.has_labels:
            reader = replace(reader, labels=_inputs(job) + (labels if job.reads_labels else []))
        with self.unchanged():
            tasks = self._tasks(reader.request.batch_rows)
            reader = _sharing_threads(reader, len(tasks))
            parts = job.run_tasks(partial(reader.count, job), tasks, self.executor)
            counts = merge(self._reporting(parts, len(tasks)))
            return derive(replace(counts, keys=self._typed_keys(job, counts.keys)))

    def read(
        self, keys: Sequence[str], numbers: Sequence[str] = (), *, others: bool = False
    ) -> pl.DataFrame:
        frame = self.read_as_typed(keys, numbers, others=others)
        headings = self.headings(frame.columns)
        coded = {name: encode(frame[name].to_arrow()) for name in headings.spelt - set(numbers)}
        return frame.with_columns(
            pl.Series(name, Coded(key.codes, headings.typed_key(name, key.values)).decode())
            for name, key in coded.items()
        )

    def read_as_typed(
        self,
        keys: Sequence[str],
        numbers: Sequence[str] = (),
        *,
        others: bool = False,
        sets: Sequence[str] = (),
    ) -> pl.DataFrame:
        """As `read`, but the keys of a text file stay text. In `sets`, `""` is not null."""
        wanted = [*keys, *numbers]
        order = list(dict.fromkeys([*self.names(wanted), *wanted] if others else wanted))
        reader = self._reader([name for name in keys if name not in numbers], numbers, (), sets)
        reader = replace(reader, request=replace(reader.request, columns=order))
        with self.unchanged():
            tasks = self._tasks(reader.request.batch_rows)
            parts = run_tasks(_sharing_threads(reader, len(tasks)).load, tasks)
            return pl.concat([frame for part in parts for frame in part], how="vertical_relaxed")

    def headings(self, expected: Sequence[str]) -> Headings:
        return Headings(self.files, Request(self.options, list(expected)), self.file_column)

    def _reader(
        self,
        keys: Sequence[str],
        numbers: Sequence[str] = (),
        typed: Sequence[str] = (),
        sets: Sequence[str] = (),
    ) -> Reader:
        columns = list(dict.fromkeys([*keys, *numbers, *typed]))
        self.headings(columns).require_columns()
        request = Request(self.options, columns, list(dict.fromkeys(keys)), numbers, sets)
        return Reader(request, self._types(typed, columns) if typed else {}, self.file_column)

    def _types(self, names: Sequence[str], expected: Sequence[str]) -> dict[str, pa.DataType]:
        """Text files are judged by their first rows, and partitions by all their values."""
        headings = self.headings(list(dict.fromkeys([*expected, *names])))
        present = [name for name in headings.request.columns if name in headings.names]
        stored, spelt = headings.stored, headings.spelt.intersection(names, present)
        types = {name: stored.get(name, pa.string()) for name in names}
        if spelt:
            first = self._first_rows(self._reader(present))
            for name in spelt:
                values = {file.partitions.get(name) or "NULL" for file in self.files}
                text = first[name] if name in stored else spelling.text_array(list(values))
                types[name] = judge_type(text, self.options.decimal_comma)
        return {
            name: kind if is_foreign(kind) else plain_type(kind) for name, kind in types.items()
        }

    def _first_rows(self, reader: Reader) -> Arrays:
        for file in self.files:
            with blaming(file):
                batch = next(reader.batches([Shard(file, file.size)]))
            if any(map(len, batch.values())):
                break
        return {name: column[:HEAD_ROWS] for name, column in batch.items()}

    def _typed_keys(self, job: Job, keys: list[Coded]) -> list[Coded]:
        """Spelt keys get their types after counting, from the distinct values of all files."""
        headings, keys = self.headings(job.columns), list(keys)
        names = job.groups if job.reads_labels else job.groups + job.labels
        origins = [_stored(job, [name]) for name in names]
        is_spelt = [bool(own) and headings.spelt.issuperset(own) for own in origins]
        if not any(is_spelt):
            return keys
        keys[: len(names)] = [key.compact() for key in keys[: len(names)]]
        values = [key.values for key in keys]
        groups, labels = range(len(job.groups)), range(len(job.groups), len(names))
        # The first rows have already settled the type of what an expression reads.
        is_open = [
            a and set(job.typed).isdisjoint(b) for a, b in zip(is_spelt, origins, strict=True)
        ]
        for i in groups:
            if is_open[i] and is_text(values[i].type):
                values[i] = headings.typed_key(origins[i][0], values[i])
        columns = [(headings, origins[i] if is_spelt[i] else [], values[i]) for i in labels]
        values[labels.start : labels.stop] = type_labels(columns, job.has_labels)
        return [Coded(key.codes, own) for key, own in zip(keys, values, strict=True)]

    def _tasks(self, rows: int) -> list[list[Shard]]:
        """Lists of shards of about equal size: large files are split, down to so many rows."""
        wanted = REMOTE_TASKS if self.executor else TASKS_PER_THREAD * thread_count()
        share = min(max(1, sum(file.size for file in self.files)) / wanted, MOST_TASK_BYTES)
        tasks: list[list[Shard]] = []
        filled = math.inf
        for file in self.files:
            if self.executor and not file.scheme:
                # Workers have working folders of their own.
                file = file._replace(path=os.path.abspath(file.path))
            shards = [Shard(file, file.size)]
            if file.size > share:
                with blaming(file):
                    shards = FORMATS[file.format].split(file, math.ceil(file.size / share), rows)
            if self.executor:
                # A large footer is quicker for a worker to read than to be sent with every task.
                shards = [shard._replace(footer=None) for shard in shards]
            for shard in shards:
                if filled + shard.size / 2 > share:
                    tasks.append([])
                    filled = 0
                tasks[-1].append(shard)
                filled += shard.size
        return tasks

    def _versions(self) -> dict[str, object]:
        """A Delta table's log already gives one version."""
        files = [file for file in self.files if file.format != "delta"]
        threads = None if any(file.scheme for file in files) else 1
        versions = run_tasks(DataFile.version, files, threads=threads)
        return {file.name: version for file, version in zip(files, versions, strict=True)}

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """A file is opened many times, and rows of two versions would make a believable number."""
        before = self.pinned().versions or {}
        try:
            yield
        finally:
            for name, version in self._versions().items():
                if before.get(name, version) != version:
                    raise InputError(f"{name} changed while it was read. Run again.") from None

    def _reporting(self, parts: Iterator[Counts], total: int) -> Iterator[Counts]:
        for done, part in enumerate(parts, 1):
            self.progress(done / total)
            yield part


def _stored(job: Job, names: Sequence[str]) -> list[str]:
    """The stored columns that these of the job's are copied from."""
    for reshape in reversed(job.reshapes):
        names = reshape.origins(names)
    return list(names)


def _inputs(job: Job) -> list[str]:
    """The stored columns that the job's labels are computed from."""
    names = list(job.labels)
    for reshape in reversed(job.reshapes):
        computed = [reshape.computed[name] for name in names if name in reshape.computed]
        # A column that is replaced may be named by a selector, which has no root names.
        replaced = [name for name in names if name in reshape.inputs]
        roots = [name for own in computed for name in own.meta.root_names()]
        names = [*reshape.origins(names), *replaced, *roots]
    return [name for name in names if name in job.typed and name not in _stored(job, job.labels)]


def _sharing_threads(reader: Reader, tasks: int) -> Reader:
    """The threads that the tasks leave idle work within each file."""
    return replace(reader, request=replace(reader.request, threads=-(-thread_count() // tasks)))
