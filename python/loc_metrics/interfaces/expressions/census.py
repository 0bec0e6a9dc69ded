"""Finding a column's distinct labels for the label rules, without keeping its rows.

The rules judge a whole table, but Polars streams it in batches and splits it into groups. Its own
`unique` would hash every row of every rolling window. So each batch writes a note of its distinct
labels beside a few of its rows, an aggregate collects the notes, and they are judged together.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias, cast

import numpy as np
import polars as pl

from loc_metrics.core.labels import Label, number_labels
from loc_metrics.core.series import TEXT
from loc_metrics.core.unstable import Int128, from_codes, own_categories
from loc_metrics.errors import InputError
from loc_metrics.interfaces.expressions.plans import (
    as_coded,
    coded,
    floats,
    in_python,
    items_of,
    name_of,
)

# Takes the distinct labels of each column, and raises if they break a rule.
Judge: TypeAlias = Callable[[list[pl.Series]], object]

# Very many groups are derived in several parts, so a note is repeated, to reach each of them.
COPIES = 32


def judged(
    metric: pl.Expr, columns: Sequence[pl.Expr], weight: pl.Expr | None, judge: Judge
) -> pl.Expr:
    """The metric, once the labels of the columns have passed. The truth is the first of them."""
    census = _Census([name_of(labels) for labels in columns], judge)
    rows = pl.struct(*map(coded, columns), *([] if weight is None else [floats(weight) > 0]))
    notes = in_python(rows, census.note, census.dtype)
    collected = notes.drop_nulls().implode(maintain_order=False)
    # In one struct with the metric's sums, the notes would make Polars copy each rolling window.
    return pl.when(in_python(collected, census.check, pl.Boolean)).then(metric)


class _Census:
    def __init__(self, names: list[str], judge: Judge) -> None:
        self.names, self.judge, self.last_passed = names, judge, ""
        self.dtype = own_categories("loc_metrics notes")

    def note(self, batch: pl.Series) -> pl.Series:
        """A column as long as the batch, which is null but for some copies of its note."""
        rows = batch.struct.unnest()
        for has_weight in rows.get_columns()[len(self.names) :]:
            rows = rows if has_weight.all() else rows.filter(has_weight)
        truth, *others = rows.get_columns()[: len(self.names)]
        truth = truth.fill_nan(None) if truth.dtype.is_float() else truth
        if truth.has_nulls():
            others = [labels.filter(truth.is_not_null()) for labels in others]
        note = json.dumps([distinct_labels(labels) for labels in (truth, *others)])
        noted = pl.Series([note], dtype=self.dtype)
        if self._passes(note):
            # The last rows are in the fewest rolling windows.
            blank, copies = noted.clear(max(len(batch) - COPIES, 0)), min(len(batch), COPIES)
            return blank.append(noted.new_from_index(0, copies))
        # Other batches may yet clear this one. If not, `head` must not drop all its notes.
        is_marked = pl.int_range(len(batch)) % (len(batch) // COPIES**2 + 1) == 0
        return pl.select(pl.when(is_marked).then(noted)).to_series()

    def check(self, notes: pl.Series) -> pl.Series:
        self._judge(items_of(notes).drop_nulls().unique())
        return pl.repeat(True, len(notes), eager=True)

    def _judge(self, notes: Iterable[str]) -> None:
        found: list[set[Label]] = [set() for _ in self.names]
        for note in notes:
            for labels, more in zip(found, json.loads(note), strict=True):
                labels.update(more)
        self.judge(list(map(_series, self.names, found)))

    def _passes(self, note: str) -> bool:
        if note != self.last_passed:
            try:
                self._judge([note])
            except InputError:
                return False
            self.last_passed = note
        return True


def distinct_labels(labels: pl.Series) -> list[Label]:
    is_text = isinstance(labels.dtype, TEXT)
    labels = labels.drop_nulls() if labels.has_nulls() else labels
    if labels.is_empty() or not (is_text or labels.dtype.is_integer()):
        return number_labels([as_coded(labels.unique())], None)[0].labels
    codes = labels.to_physical() if is_text else labels
    low, high = cast(int, codes.min()), cast(int, codes.max())
    if high - low <= 1:
        present = sorted({low, high})
    elif 0 <= low <= high < 32:
        # A set of bits is ten times as fast as hashing.
        bits = int(np.bitwise_or.reduce(np.uint32(1) << codes.cast(pl.UInt32).to_numpy()))
        present = [code for code in range(32) if bits >> code & 1]
    else:
        return sorted(labels.unique().to_list())
    found = pl.Series(present, dtype=codes.dtype)
    return sorted((from_codes(found, labels.dtype) if is_text else found).to_list())


def _series(name: str, labels: set[Label]) -> pl.Series:
    is_integer = type(next(iter(labels), None)) is int
    return pl.Series(name, sorted(labels), Int128 if is_integer else None)
