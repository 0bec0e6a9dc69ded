"""Holding an expression's columns to the rules for labels, without keeping their rows.

The rules judge a whole table's distinct labels, but Polars streams it in batches and splits it
into groups. So each batch writes its distinct labels beside some rows, an aggregate collects
those notes, and they are judged together before the metric is derived.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias, cast

import numpy as np
import polars as pl

from loc_metrics.core.coded import Coded, encode
from loc_metrics.core.labels import Label, number_labels
from loc_metrics.core.numbers import read_weights
from loc_metrics.core.series import series_to_arrow
from loc_metrics.errors import InputError
from loc_metrics.interfaces.expressions.plans import TEXT, coded, name_of

# Takes the distinct labels of each column, and raises if they break a rule.
Judge: TypeAlias = Callable[[list[pl.Series]], object]

# Very many groups are derived in several batches, so a note is repeated, to reach each of them.
NOTED_BYTES = 1 << 13


class Census:
    """`notes` is the aggregate, and `check` takes its values. The truth is the first column."""

    def __init__(self, columns: Sequence[pl.Expr], weight: pl.Expr | None, judge: Judge) -> None:
        self.names, self.judge = [name_of(labels) for labels in columns], judge
        self.last_passed = ""
        rows = pl.struct(*map(coded, columns), *([] if weight is None else [weight]))
        noted = rows.map_batches(self._note, pl.String, is_elementwise=True)
        self.notes = noted.drop_nulls().implode(maintain_order=False)

    def check(self, notes: pl.Series) -> None:
        self._judge(notes.explode().drop_nulls().unique())

    def _judge(self, notes: Iterable[str]) -> None:
        found: list[set[Label]] = [set() for _ in self.names]
        for note in notes:
            for labels, more in zip(found, json.loads(note), strict=True):
                labels.update(more)
        self.judge(list(map(_series, self.names, found)))

    def _note(self, batch: pl.Series) -> pl.Series:
        rows = batch.struct.unnest()
        for weight in rows.get_columns()[len(self.names) :]:
            weights = read_weights(series_to_arrow(weight), weight.name)
            rows = rows if weights.all() else rows.filter(weights > 0)
        truth, *others = rows.get_columns()[: len(self.names)]
        truth = truth.fill_nan(None) if truth.dtype.is_float() else truth
        if truth.has_nulls():
            others = [labels.filter(truth.is_not_null()) for labels in others]
        note = json.dumps([_distinct(labels) for labels in (truth, *others)])
        copies = min(len(batch), NOTED_BYTES // len(note) + 1)
        if self._passes(note):
            notes = pl.Series([note]).new_from_index(0, copies)
            return notes.extend_constant(None, len(batch) - copies)
        # Other batches may yet clear this one. If not, `head` or `tail` must not drop all its notes.
        is_marked = pl.int_range(len(batch)) % (len(batch) // max(copies, 1) or 1) == 0
        return pl.select(pl.when(is_marked).then(pl.lit(note))).to_series()

    def _passes(self, note: str) -> bool:
        if note != self.last_passed:
            try:
                self._judge([note])
            except InputError:
                return False
            self.last_passed = note
        return True


def as_coded(labels: pl.Series) -> tuple[str, Coded]:
    return labels.name, encode(series_to_arrow(labels))


def _distinct(labels: pl.Series) -> list[Label]:
    is_text = isinstance(labels.dtype, TEXT)
    if not is_text and not labels.dtype.is_integer():
        return number_labels([as_coded(labels)], None)[0].labels
    labels = labels.drop_nulls() if labels.has_nulls() else labels
    codes = labels.to_physical() if is_text else labels
    if len(codes) == 0 or not 0 <= cast(int, codes.min()) <= cast(int, codes.max()) < 64:
        return sorted(labels.unique())
    # A set of bits is ten times as fast as hashing.
    bits = int(np.bitwise_or.reduce(np.uint64(1) << codes.cast(pl.UInt8).to_numpy()))
    present = pl.Series([code for code in range(64) if bits >> code & 1], dtype=codes.dtype)
    return sorted(present.cat.to(labels.dtype) if is_text else present)


def _series(name: str, labels: set[Label]) -> pl.Series:
    is_integer = type(next(iter(labels), None)) is int
    return pl.Series(name, sorted(labels), pl.Int128 if is_integer else None)
