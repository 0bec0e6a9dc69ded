"""What every input can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias

import polars as pl

from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.counting.reshaping import Convert
from loc_metrics.errors import require_columns
from loc_metrics.sources.settling import as_type

Names: TypeAlias = Sequence[str]
Frame: TypeAlias = pl.DataFrame | pl.LazyFrame
Derive: TypeAlias = Callable[[Counts], pl.DataFrame]
Compute: TypeAlias = Callable[[pl.DataFrame], pl.DataFrame]

HEAD_ROWS = 10_000
BATCH_ROWS = 1 << 18
# Below this, the work for each batch outweighs that for its rows.
SMALL_BATCH_ROWS = 1 << 16
LONG_BATCH_ROWS, LONG_BATCH_VALUES = 1 << 20, 1 << 23


def batch_rows(columns: int, only_keys: bool) -> int:
    """Keys shrink to a byte or two, so on short batches threads mostly wait for each other."""
    if not only_keys:
        return BATCH_ROWS
    return min(LONG_BATCH_ROWS, max(BATCH_ROWS, LONG_BATCH_VALUES // max(columns, 1)))


class Source(ABC):
    """A table that can be counted batch by batch, or read into memory."""

    @abstractmethod
    def derive(self, job: Job, derive: Derive) -> Frame:
        """Count the job's columns in one scan, and make a table from the counts."""

    @abstractmethod
    def read(self, keys: Names, numbers: Names = (), *, others: bool = False) -> pl.DataFrame:
        """Load these columns, or with `others` the whole table, which must have them."""

    @abstractmethod
    def names(self, expected: Names) -> list[str]:
        """The columns. Those that are expected help to find the header of a text file."""

    def count(self, job: Job) -> Counts:
        """The counts themselves, now."""
        found = []

        def keep(counts: Counts) -> pl.DataFrame:
            found.append(counts)
            return pl.DataFrame({"cells": [len(counts.n)]})

        self.derive(job, keep).lazy().collect()
        return found[-1]

    @abstractmethod
    def schema(self, expected: Names) -> pl.Schema:
        """An outline of the columns, which is quick since it goes by the first file or rows.

        It tells numbers from text and lists. Never cast to it: that is what `types` is for.
        """

    def types(self, names: Names, expected: Names = ()) -> pl.Schema:
        """The settled types of these columns: those that hold every row of the whole input."""
        schema = self.schema([*names, *expected]) if names else pl.Schema()
        require_columns(names, schema.names())
        return pl.Schema({name: schema[name] for name in names})

    @property
    def convert(self) -> Convert:
        """How a batch of a column is brought to its settled type. Workers can run it."""
        return as_type

    def why_text(self, names: Names) -> str:
        """For a message: what made any of these columns settle as text, in spite of its numbers."""
        return ""

    @abstractmethod
    def lazy(
        self, names: Names, *, text: Names = (), labels: Names = (), sets: Names = ()
    ) -> pl.LazyFrame:
        """A streaming scan of these columns in their settled types.

        The other arguments are for text files. Columns in `text` stay as they were typed. Markers
        such as NA are refused among the text of `labels`. In `sets`, `""` is not null.
        """

    def pinned(self) -> "Source":
        """The table as it is now: later scans see the same rows, or are refused."""
        return self

    @abstractmethod
    def head(self, names: Names) -> pl.DataFrame:
        """The first rows of these columns, in the types of the schema."""

    def rows(self) -> int | None:
        """How many rows there are at most, where that is known without a scan."""
        return None

    def repeatable(self) -> "Source":
        """This table, as a source that can be scanned more than once."""
        return self

    def compute(
        self,
        compute: Compute,
        keys: Names,
        numbers: Names = (),
        *,
        others: bool = False,
        outline: Compute | None = None,
    ) -> Frame:
        """Read, and make a table from the rows.

        A lazy source finds the result's schema by giving no rows to `outline`, or to `compute`.
        """
        return compute(self.read(keys, numbers, others=others))
