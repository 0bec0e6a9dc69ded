"""What to count, in a form that can be sent to a worker."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from loc_metrics.core import threads
from loc_metrics.core.arrays import is_text
from loc_metrics.core.coded import Coded, encode
from loc_metrics.core.labels import refuse_fractions
from loc_metrics.core.numbers import read_weights
from loc_metrics.counting.counts import Batch, Counts, merge, tally
from loc_metrics.counting.kept_rows import read_scores
from loc_metrics.counting.reshaping import Columns, Reshape
from loc_metrics.errors import InputError

MANY_LABELS = 40_000


@dataclass(frozen=True)
class Job:
    """The columns that a measure reads, and how a batch of them is counted.

    The keys of the counts begin with the groups, and the label columns come next.

    Attributes:
        count: From a batch to its counts.
        reads_labels: `count` looks into the labels, and makes keys of its own in their place.
        score_labels: The label that each score column stands for.
        has_labels: The user listed the classes.
        has_sets: Text may join several labels.
        reshapes: What is done to each batch before it is counted, in order.
        extras: Columns that follow the labels in a batch, for `count` to look into and take out.
        named_classes: The classes that the user named by 0/1 columns, by `positions=` or by the
            score columns of multi-label rows.
        built_sets: The label columns that were built from those, and so are not 0/1 vectors.
        run_tasks: Runs the tasks that count files. An exact result has its own, which decides
            where the rows wait.
    """

    groups: tuple[str, ...]
    labels: tuple[str, ...]
    weight: str | None = None
    scores: tuple[str, ...] = ()
    count: Callable[[Batch], Counts] = tally
    reads_labels: bool = False
    score_labels: tuple[Any, ...] = ()
    has_labels: bool = False
    has_sets: bool = False
    reshapes: tuple[Reshape, ...] = ()
    extras: tuple[str, ...] = ()
    named_classes: tuple[Any, ...] = ()
    built_sets: tuple[str, ...] = ()
    run_tasks: Callable[..., Iterator[Counts]] = threads.run_tasks

    @property
    def keys(self) -> tuple[str, ...]:
        """The stored columns that are counted by their values."""
        return self.origins(self.groups + self.labels + self.extras)

    @property
    def numbers(self) -> tuple[str, ...]:
        """The stored columns that hold scores or weights."""
        names = self.scores if self.weight is None else (*self.scores, self.weight)
        for reshape in reversed(self.reshapes):
            names = (*reshape.origins(names), *reshape.numbers)
        return names

    @cached_property
    def typed(self) -> tuple[str, ...]:
        """The stored columns that expressions read in their settled types."""
        names: list[str] = []
        for reshape in reversed(self.reshapes):
            names = [*reshape.origins(names), *reshape.typed]
        return tuple(dict.fromkeys(names))

    @property
    def is_row_wise(self) -> bool:
        """Whether batches may be counted apart. If not, `run_all` needs them all at once."""
        return all(reshape.is_row_wise for reshape in self.reshapes)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(self.keys + self.numbers + self.typed))

    def run_all(self, tables: Iterable[Columns]) -> Counts:
        for reshape in self.reshapes:
            tables = reshape.of_batches(tables)
        keys = self.groups + self.labels + self.extras
        batches = (self._batch([columns[name] for name in keys], columns) for columns in tables)
        return merge(map(self.count, batches))

    def run_on(self, keys: Sequence[pa.Array], numbers: Columns) -> Counts:
        return self.count(self._batch(keys, numbers))

    def origins(self, names: Sequence[str]) -> tuple[str, ...]:
        """The stored columns that these are copied from. Those that are computed have none."""
        for reshape in reversed(self.reshapes):
            names = reshape.origins(names)
        return tuple(names)

    def _batch(self, keys: Sequence[pa.Array], numbers: Columns) -> Batch:
        weights = None if self.weight is None else read_weights(numbers[self.weight], self.weight)
        scores = [read_scores(numbers[name], name) for name in self.scores]
        counted = len(self.groups + self.labels)
        for name, labels in zip(self.labels, keys[len(self.groups) :], strict=False):
            refuse_scores(name, labels)
        batch = Batch([*map(encode, keys[:counted]), *map(_extra, keys[counted:])], weights, scores)
        if weights is not None and not weights.all():
            return batch.take(np.flatnonzero(weights))
        return batch


def refuse_scores(name: str, labels: pa.Array) -> None:
    """Scores in the place of labels would make a cell of every row before any check could run."""
    values = getattr(labels, "dictionary", None)
    if (
        values is not None
        and is_text(values.type)
        and 2 * len(values) > max(len(labels), MANY_LABELS)
    ):
        numbers = pl.Series(values).str.strip_chars().cast(pl.Float64, strict=False)
        labels = numbers.to_arrow() if numbers.null_count() < len(numbers) // 2 else labels
    refuse_fractions(name, labels)


def _extra(values: pa.Array) -> Coded:
    """Floats seldom repeat, so hashing them gains nothing."""
    return (
        Coded(np.arange(len(values)), values)
        if pa.types.is_floating(values.type)
        else encode(values)
    )


def group_columns(group_by: str | Sequence[str] | None) -> tuple[str, ...]:
    is_several = isinstance(group_by, Iterable) and not isinstance(group_by, str)
    names: tuple[Any, ...] = tuple(group_by or ()) if is_several else (group_by,)
    for name in names:
        if not isinstance(name, str | None):
            raise InputError(
                f"group_by= takes column names here, not {type(name).__name__}. "
                "Add the column to the table first."
            )
    return tuple(name for name in dict.fromkeys(names) if name is not None)
