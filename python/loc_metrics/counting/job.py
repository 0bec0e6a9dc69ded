"""What to count, in a form that can be sent to a worker."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from loc_metrics.core.coded import encode
from loc_metrics.core.numbers import read_numbers, read_weights
from loc_metrics.counting.counts import Batch, Counts, merge, tally, tally_each
from loc_metrics.errors import InputError


@dataclass(frozen=True)
class Job:
    """The columns that a function reads, and how a batch of them is counted.

    The keys of the counts begin with the groups. The label columns come next, unless `count`
    looks into their values and makes keys of its own, which `reads_labels` declares.
    """

    groups: tuple[str, ...]
    labels: tuple[str, ...]
    weight: str | None = None
    scores: tuple[str, ...] = ()
    count: Callable[[Batch], Counts] = tally
    reads_labels: bool = False

    def __post_init__(self) -> None:
        for name in self.keys + self.numbers:
            if not isinstance(name, str):
                raise InputError(f"Columns are given by their names, not as {type(name).__name__}.")

    @property
    def keys(self) -> tuple[str, ...]:
        return self.groups + self.labels

    @property
    def numbers(self) -> tuple[str, ...]:
        return self.scores if self.weight is None else (*self.scores, self.weight)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(self.keys + self.numbers))

    def run_all(self, tables: Iterable[Mapping[str, pa.Array]]) -> Counts:
        batches = (self._batch([columns[n] for n in self.keys], columns) for columns in tables)
        return merge(tally_each(batches) if self.count is tally else map(self.count, batches))

    def run_on(self, keys: Sequence[pa.Array], numbers: Mapping[str, pa.Array]) -> Counts:
        return self.count(self._batch(keys, numbers))

    def _batch(self, keys: Sequence[pa.Array], numbers: Mapping[str, pa.Array]) -> Batch:
        weights = None if self.weight is None else read_weights(numbers[self.weight], self.weight)
        scores = [read_numbers(numbers[name], name) for name in self.scores]
        batch = Batch([encode(key) for key in keys], weights, scores)
        if weights is not None and not weights.all():
            return batch.take(np.flatnonzero(weights))
        return batch


def group_columns(group_by: str | Sequence[str] | None) -> tuple[str, ...]:
    names = (group_by,) if isinstance(group_by, str) else tuple(group_by or ())
    for name in names:
        if not isinstance(name, str):
            raise InputError(f"group_by= takes column names, not {type(name).__name__}.")
    return tuple(dict.fromkeys(names))
