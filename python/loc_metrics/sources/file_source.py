"""Files on disk or in an object store, counted shard by shard."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import decoded, is_text
from loc_metrics.core.coded import Coded, encode
from loc_metrics.core.common_types import stacked
from loc_metrics.core.threads import TASKS_PER_THREAD, Cluster, run_tasks, thread_count
from loc_metrics.counting.counts import Counts, merge
from loc_metrics.counting.job import Job
from loc_metrics.counting.reshaping import Convert
from loc_metrics.errors import InputError, require_columns
from loc_metrics.sources import spelling
from loc_metrics.sources.base import HEAD_ROWS, Derive, Names, Source
from loc_metrics.sources.data_file import DataFile, blaming
from loc_metrics.sources.formats import FORMATS
from loc_metrics.sources.formats.base import Options, Request, Shard
from loc_metrics.sources.headings import Headings
from loc_metrics.sources.plans import scan_of
from loc_metrics.sources.reader import Arrays, Reader, as_frame
from loc_metrics.sources.settling import Evidence, as_type, polars_type

REMOTE_TASKS = 64
MOST_TASK_BYTES = 64 << 20


@dataclass(frozen=True)
class FileSource(Source):
    """Some files, read as one table.

    Attributes:
        ruled_out: Files that a filter skips. Their folders still count towards a partition's type.
        versions: Those of the files when a function began, which must hold to its end.
        evidence: For each column that was settled since then, what its rows showed.
    """

    files: list[DataFile]
    options: Options = field(default_factory=Options)
    file_column: str | None = None
    executor: Cluster | None = None
    progress: Callable[[float], None] = lambda fraction: None
    ruled_out: Sequence[DataFile] = ()
    versions: dict[str, object] | None = None
    evidence: dict[str, Evidence] = field(default_factory=dict, compare=False, repr=False)

    def pinned(self) -> "FileSource":
        if self.versions is not None:
            return self
        return replace(self, versions=self._versions(), evidence={})

    @property
    def convert(self) -> Convert:
        return partial(as_type, decimal_comma=self.options.decimal_comma)

    def names(self, expected: Names) -> list[str]:
        return self.headings(expected).names

    def schema(self, expected: Names) -> pl.Schema:
        return self._outline(self.names(expected), expected)

    def types(self, names: Names, expected: Names = ()) -> pl.Schema:
        if unknown := [name for name in dict.fromkeys(names) if name not in self.evidence]:
            self.evidence.update(self._gather_evidence(unknown, expected))
        return pl.Schema({name: self.evidence[name].dtype(name) for name in names})

    def why_text(self, names: Names) -> str:
        fields = {n: self.evidence[n].fields for n in names if self.types([n])[n] == pl.String}
        notes = (spelling.why_text(*item, self.options.decimal_comma) for item in fields.items())
        return next(filter(None, notes), "")

    def partition_values(self, names: Names) -> pl.DataFrame:
        """A row for each file, with those of these columns whose values its folders give."""
        headings, columns = self.headings(names), []
        for name in names:
            stored = polars_type(headings.stored.get(name, pa.null()))
            is_outranked = name in headings.stored and any(name in f.outer for f in self.files)
            if is_outranked or not all(name in file.partitions for file in self.files):
                continue
            if headings.from_folders(name):
                dtype = self.types([name])[name]
            elif name in headings.untyped:
                dtype = self._folder_evidence(name).dtype(name)
            else:
                # Later files may store wider integers than the first.
                dtype = pl.Int64() if stored.is_integer() else stored
            values = _folder_values(name, self.files)
            columns.append(pl.Series(name, self.convert(name, values, dtype)))
        return pl.DataFrame(columns)

    def head(self, names: Names) -> pl.DataFrame:
        names = list(dict.fromkeys(names))
        return self._typed_frame(self._outline(names, names), self._first_rows(names))

    def lazy(
        self, names: Names, *, text: Names = (), labels: Names = (), sets: Names = ()
    ) -> pl.LazyFrame:
        source, names = self.pinned(), list(dict.fromkeys(names))
        headings = self.headings(names)
        as_typed = headings.untyped.intersection(text)
        types = source.types([name for name in names if name not in as_typed], names)
        schema = pl.Schema({name: types.get(name, pl.String()) for name in names})
        labels = [name for name in labels if schema[name] == pl.String]

        def frames(wanted: list[str]) -> Iterator[pl.DataFrame]:
            # All the names help to find the header of a text file.
            read = names if headings.untyped else wanted
            parsed = source._written_numbers(headings, set(wanted) - as_typed)
            reader = self._reader(labels, parsed, read, sets)
            asked = pl.Schema({name: schema[name] for name in wanted})
            return source._stream(replace(reader, labels=labels), partial(self._typed_frame, asked))

        return scan_of(frames, schema)

    def rows(self) -> int | None:
        def rows_of(file: DataFile) -> int | None:
            with blaming(file):
                return FORMATS[file.format].rows(file)

        counts = list(run_tasks(rows_of, self.files))
        return None if None in counts else sum(filter(None, counts))

    def derive(self, job: Job, derive: Derive) -> pl.DataFrame:
        headings = self.headings(job.columns)
        headings.require_nulls()
        sets = job.origins(job.labels[:1]) if job.reads_labels or job.has_sets else ()
        numbers = [*job.numbers, *self._written_numbers(headings, set(job.typed) - set(job.keys))]
        reader = self._reader(job.keys, numbers, job.typed, sets)
        if not job.has_labels:
            text = [name for name in _label_inputs(job) if self._is_settled_as_text(name)]
            unseen = job.origins(job.labels) if job.reads_labels else ()
            reader = replace(reader, labels=[*text, *unseen])
        with self.unchanged():
            tasks = self._tasks(reader.request.batch_rows)
            tasks = tasks if job.is_row_wise else [list(chain.from_iterable(tasks))]
            reader = _sharing_threads(reader, len(tasks))
            parts = job.run_tasks(partial(reader.count, job), tasks, self.executor)
            counts = merge(self._reporting(parts, len(tasks)))
            return derive(replace(counts, keys=self._typed_keys(headings, job, counts.keys)))

    def read(self, keys: Names, numbers: Names = (), *, others: bool = False) -> pl.DataFrame:
        frame = self.read_as_typed(keys, numbers, others=others)
        headings = self.headings(frame.columns)
        coded = {name: encode(frame[name].to_arrow()) for name in headings.untyped - set(numbers)}
        return frame.with_columns(
            pl.Series(name, Coded(key.codes, self._typed_key(headings, name, key.values)).decode())
            for name, key in coded.items()
        )

    def read_as_typed(
        self, keys: Names, numbers: Names = (), *, others: bool = False
    ) -> pl.DataFrame:
        """As `read`, but the keys of a text file stay text."""
        wanted = [*keys, *numbers]
        order = list(dict.fromkeys([*self.names(wanted), *wanted] if others else wanted))
        reader = self._reader([name for name in keys if name not in numbers], numbers)
        reader = replace(reader, request=replace(reader.request, columns=order))
        return stacked(list(self._stream(reader, as_frame)))

    def headings(self, expected: Names) -> Headings:
        return Headings(self.files, Request(self.options, list(expected)), self.file_column)

    def _reader(
        self, keys: Names, numbers: Names = (), others: Names = (), sets: Names = ()
    ) -> Reader:
        columns = list(dict.fromkeys([*keys, *numbers, *others]))
        self.headings(columns).require_columns()
        request = Request(self.options, columns, list(dict.fromkeys(keys)), numbers, sets)
        return Reader(request, self.file_column)

    def _stream(
        self, reader: Reader, finish: Callable[[Arrays], pl.DataFrame]
    ) -> Iterator[pl.DataFrame]:
        """Every batch, in order. Tasks are read side by side, unless one is too large to hold."""
        with self.unchanged():
            tasks = self._tasks(reader.request.batch_rows)
            shards = list(chain.from_iterable(tasks))
            if len(tasks) == 1 or max(shard.size for shard in shards) > 2 * MOST_TASK_BYTES:
                yield from map(finish, _sharing_threads(reader, 1).batches(shards))
                return
            reader = _sharing_threads(reader, len(tasks))
            for frames in run_tasks(lambda task: list(map(finish, reader.batches(task))), tasks):
                yield from frames

    def _typed_frame(self, schema: pl.Schema, batch: Arrays) -> pl.DataFrame:
        return as_frame({name: self.convert(name, batch[name], schema[name]) for name in schema})

    def _gather_evidence(self, names: Names, expected: Names) -> dict[str, Evidence]:
        """From the folders or the footers where those tell, and else from a scan."""
        headings = self.headings(list(dict.fromkeys([*names, *expected])))
        require_columns(names, headings.names)
        found = {name: self._folder_evidence(name) for name in names if headings.from_folders(name)}
        if self.file_column is not None and self.file_column in names:
            found[self.file_column] = Evidence({pl.String(): ""})
        for name, declared in headings.declared([n for n in names if n not in found]).items():
            found[name] = Evidence({polars_type(declared): ""})
        if unknown := [name for name in names if name not in found]:
            reader = replace(self._reader((), others=unknown), fewest_rows=1)
            with self.unchanged():
                tasks = self._tasks(reader.request.batch_rows)
                gather = partial(_sharing_threads(reader, len(tasks)).evidence, headings.untyped)
                for part in run_tasks(gather, tasks, self.executor):
                    for name, evidence in part.items():
                        found.setdefault(name, evidence).add(evidence)
        return found

    def _folder_evidence(self, name: str) -> Evidence:
        evidence = Evidence(decimal_comma=self.options.decimal_comma)
        values = _folder_values(name, [*self.files, *self.ruled_out])
        evidence.see(spelling.blank_out(values, self.options.nulls.get(name, ())), is_untyped=True)
        return evidence

    def _outline(self, names: Names, expected: Names) -> pl.Schema:
        """By the first file or rows, but for expected columns of which those show nothing."""
        headings = self.headings(list(dict.fromkeys([*expected, *names])))
        types = {name: polars_type(headings.stored.get(name, pa.string())) for name in names}
        known = [name for name in names if name in self.evidence or headings.from_folders(name)]
        if untyped := headings.untyped.intersection(names).difference(known):
            first = self._first_rows([n for n in headings.request.columns if n in headings.names])
            for name in untyped:
                evidence = Evidence(decimal_comma=self.options.decimal_comma)
                evidence.see(decoded(first[name]), is_untyped=True)
                types[name] = evidence.dtype(name)
        empty = [name for name in expected if types.get(name) == pl.Null]
        return pl.Schema(types | self.types([*known, *empty], expected))

    def _first_rows(self, names: Names) -> Arrays:
        reader = replace(self._reader((), others=names), fewest_rows=HEAD_ROWS)
        for file in self.files:
            batch = next(reader.batches([Shard(file, file.size)]))
            if any(map(len, batch.values())):
                break
        return {name: column[:HEAD_ROWS] for name, column in batch.items()}

    def _written_numbers(self, headings: Headings, names: set[str]) -> list[str]:
        """Those that settled as numbers in text files, and are quicker to parse than to code."""
        partitions = {name for file in self.files for name in file.partitions}
        types = self.types(sorted(names & headings.untyped - partitions) if names else [])
        return [name for name, dtype in types.items() if dtype.is_numeric()]

    def _is_settled_as_text(self, name: str) -> bool:
        return name in self.evidence and self.evidence[name].dtype(name) == pl.String

    def _typed_key(self, headings: Headings, name: str, values: pa.Array) -> pa.Array:
        """A filter may have dropped the very rows that show a column to be text."""
        if headings.from_folders(name):
            self.types([name])
        is_text_anyway = self._is_settled_as_text(name) or not is_text(values.type)
        return values if is_text_anyway else headings.typed_key(name, values)

    def _typed_keys(self, headings: Headings, job: Job, keys: list[Coded]) -> list[Coded]:
        """Untyped keys get their types after counting, from the distinct values of all files."""
        keys = list(keys)
        names = job.groups if job.reads_labels else job.groups + job.labels
        origins = [job.origins([name]) for name in names]
        untyped = [stored if headings.untyped.issuperset(stored) else () for stored in origins]
        if not any(untyped):
            return keys
        keys[: len(names)] = [key.compact() for key in keys[: len(names)]]
        values = [key.values for key in keys]
        for place, stored in enumerate(untyped[: len(job.groups)]):
            if stored:
                values[place] = self._typed_key(headings, stored[0], values[place])
        labels = slice(len(job.groups), len(names))
        values[labels] = headings.typed_labels(values[labels], untyped[labels], job.has_labels)
        return [Coded(key.codes, typed) for key, typed in zip(keys, values, strict=True)]

    def _tasks(self, batch_rows: int) -> list[list[Shard]]:
        """Lists of shards of about equal size: large files are split, down to about a batch."""
        # Shards come out a little longer than this, and should still fit into one batch.
        rows = batch_rows * 4 // 5
        wanted = REMOTE_TASKS if self.executor else TASKS_PER_THREAD * thread_count()
        task_bytes = min(max(1, sum(file.size for file in self.files)) / wanted, MOST_TASK_BYTES)
        tasks: list[list[Shard]] = []
        filled = math.inf
        for file in self.files:
            if self.executor and not file.scheme:
                # Workers have working folders of their own.
                file = file._replace(path=os.path.abspath(file.path))
            shards = [Shard(file, file.size)]
            if file.size > task_bytes:
                with blaming(file):
                    shards = FORMATS[file.format].split(
                        file, math.ceil(file.size / task_bytes), rows
                    )
            if self.executor:
                # A large footer is quicker for a worker to read than to be sent with every task.
                shards = [shard._replace(footer=None) for shard in shards]
            for shard in shards:
                if filled + shard.size / 2 > task_bytes:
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


def _folder_values(name: str, files: Sequence[DataFile]) -> pa.Array:
    return pl.Series([file.partitions.get(name) for file in files], dtype=pl.String).to_arrow()


def _label_inputs(job: Job) -> list[str]:
    """The stored columns that the job's labels are computed from."""
    names = list(job.labels)
    for reshape in reversed(job.reshapes):
        computed = [reshape.computed[name] for name in names if name in reshape.computed]
        # A column that is replaced may be named by a selector, which has no root names.
        replaced = [name for name in names if name in reshape.typed]
        roots = [name for expression in computed for name in expression.meta.root_names()]
        names = [*reshape.origins(names), *replaced, *roots]
    return [name for name in names if name in job.typed and name not in job.origins(job.labels)]


def _sharing_threads(reader: Reader, tasks: int) -> Reader:
    """The threads that the tasks leave idle work within each file."""
    return replace(reader, request=replace(reader.request, threads=-(-thread_count() // tasks)))
