"""What every format can do, and what is asked of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from loc_metrics.sources.base import batch_rows
from loc_metrics.sources.data_file import DataFile


@dataclass(frozen=True)
class Options:
    """The arguments of `files`."""

    separator: str | None = None
    encoding: str | None = None
    decimal_comma: bool = False
    escape: str | None = None
    nulls: Mapping[str, Sequence[str]] = field(default_factory=dict)
    columns: Sequence[str] = ()


@dataclass(frozen=True)
class Request:
    """The columns to read, and what they are for.

    `coded` columns are best given as dictionaries. `numbers` are scores or weights. In `sets`,
    empty text is a row without labels, and not a null. `threads` may work on one file.
    """

    options: Options
    columns: Sequence[str]
    coded: Sequence[str] = ()
    numbers: Sequence[str] = ()
    sets: Sequence[str] = ()
    threads: int = 1

    @property
    def batch_rows(self) -> int:
        return batch_rows(len(self.columns), not (self.numbers or self.sets))


class Shard(NamedTuple):
    """A whole file, or some of its `parts`, with the footer that was read to find them."""

    file: DataFile
    size: float
    parts: range | None = None
    footer: Any = None


class Format(ABC):
    # Whether every field is bare text, whose type only the values can tell.
    is_spelt = False
    # Whether writers leave out a column that has no value in the file.
    omits_nulls = False

    @abstractmethod
    def schema(self, file: DataFile, request: Request) -> pa.Schema:
        """All the stored columns. Those of the request need not be there."""

    @abstractmethod
    def read(self, shard: Shard, request: Request) -> Iterator[pa.Table]:
        """Every row, in one or more tables of a bounded size.

        They have those of the request's columns that are stored, and at least one column.
        """

    def split(self, file: DataFile, most: int, rows: int) -> list[Shard]:
        """Shards that hold each row once. A format that overrides this must heed `parts`."""
        return [Shard(file, file.size)]

    def rows(self, file: DataFile) -> int | None:
        """The number of rows, if it is known without reading them."""
        return None


def stored_of(wanted: Sequence[str], stored: Sequence[str]) -> list[str]:
    """Partitions take their length from a stored column, so there is always one."""
    return [name for name in wanted if name in stored] or list(stored[:1])
