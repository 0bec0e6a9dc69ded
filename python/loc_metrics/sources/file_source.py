"""Files on disk or in an object store, counted shard by shard."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from loc_metrics.core.coded import Coded
from loc_metrics.core.threads import TASKS_PER_THREAD, Cluster, run_tasks, thread_count
from loc_metrics.counting.counts import Counts, merge
from loc_metrics.counting.job import Job
from loc_metrics.sources import spelling, text
from loc_metrics.sources.base import Derive, Source
from loc_metrics.sources.layout import find_header
from loc_metrics.sources.locations import DataFile
from loc_metrics.sources.parquet import Shard, parquet_names, split_parquet
from loc_metrics.sources.reader import Reader, blaming

REMOTE_TASKS = 64
MOST_TASK_BYTES = 64 << 20


@dataclass(frozen=True)
class FileSource(Source):
    files: list[DataFile]
    reader: Reader = field(default_factory=Reader)
    executor: Cluster | None = None
    progress: Callable[[float], None] = lambda share: None

    def names(self, expected: Sequence[str]) -> list[str]:
        file = self.files[0]
        return list(dict.fromkeys([*self._stored_names(file, expected), *file.partitions]))

    def derive(self, job: Job, derive: Derive) -> pl.DataFrame:
        tasks = self._tasks()
        parts = run_tasks(partial(self.reader.count, job), tasks, self.executor)
        counts = merge(self._reporting(parts, len(tasks)))
        keys = list(counts.keys)
        spelt = self.spelt_columns(job.keys)
        for position, name in enumerate(job.groups):
            if name in spelt:
                key = keys[position].compact()
                keys[position] = Coded(key.codes, spelling.infer_key(key.values))
        if spelt.intersection(job.labels) and not job.reads_labels:
            positions = slice(len(job.groups), len(job.keys))
            labels = [key.compact() for key in keys[positions]]
            typed = spelling.infer_compared(
                [label.values for label in labels], [name in spelt for name in job.labels]
            )
            keys[positions] = map(Coded, (label.codes for label in labels), typed)
        return derive(replace(counts, keys=keys))

    def read(
        self, keys: Sequence[str], numbers: Sequence[str] = (), *, others: bool = False
    ) -> pl.DataFrame:
        frame = self.read_as_typed(keys, numbers, others=others)
        spelt = self.spelt_columns(frame.columns).difference(numbers)
        return frame.with_columns(
            pl.Series(name, spelling.infer_key(frame[name].to_arrow())) for name in spelt
        )

    def read_as_typed(
        self, keys: Sequence[str], numbers: Sequence[str] = (), *, others: bool = False
    ) -> pl.DataFrame:
        """As `read`, but the keys of a text file stay text."""
        wanted = [*keys, *numbers]
        order = list(dict.fromkeys([*self.names(wanted), *wanted] if others else wanted))
        load = partial(self.reader.load, order, numbers)
        frames = [frame for loaded in run_tasks(load, self._tasks()) for frame in loaded]
        return pl.concat(frames, how="vertical_relaxed")

    def _stored_names(self, file: DataFile, expected: Sequence[str]) -> list[str]:
        with blaming(file):
            if file.format == "parquet":
                return parquet_names(file)
            if file.format == "json":
                return text.json_names(file, self.reader.form)
            return [n for n in find_header(file, self.reader.form, expected).names if n]

    def spelt_columns(self, names: Sequence[str]) -> set[str]:
        """The columns that come as bare text, whose type only their values can tell."""
        if delimited := [file for file in self.files if file.format == "delimited"]:
            spelt = set(names)
            for file in delimited:
                with blaming(file):
                    header = find_header(file, self.reader.form, names)
                    if not spelling.is_saved_result(header.names):
                        break
                    spelt -= header.marked_as_text()
            return spelt
        first = self.files[0]
        partitions = set(names).intersection(first.partitions)
        return partitions and partitions.difference(self._stored_names(first, names))

    def _tasks(self) -> list[list[Shard]]:
        """Runs of shards of about equal size: large files are split and small ones bundled."""
        wanted = REMOTE_TASKS if self.executor else TASKS_PER_THREAD * thread_count()
        share = min(max(1, sum(file.size for file in self.files)) / wanted, MOST_TASK_BYTES)
        tasks: list[list[Shard]] = []
        filled = math.inf
        for file in self.files:
            if self.executor and not file.scheme:
                # Workers have working folders of their own.
                file = file._replace(path=os.path.abspath(file.path))
            shards = [Shard(file, file.size)]
            if file.size > share and file.format == "parquet":
                with blaming(file):
                    shards = split_parquet(file, math.ceil(file.size / share))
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

    def _reporting(self, parts: Iterator[Counts], total: int) -> Iterator[Counts]:
        for done, part in enumerate(parts, 1):
            self.progress(done / total)
            yield part
