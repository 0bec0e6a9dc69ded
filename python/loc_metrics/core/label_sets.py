"""Columns with several labels per row, as lists or as joined text."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loc_metrics.core.arrays import Array, is_list, is_text, to_numpy
from loc_metrics.core.coded import Coded, list_items
from loc_metrics.core.ordering import spread
from loc_metrics.errors import InputError


@dataclass(frozen=True)
class LabelSets:
    """An entry for each label of each row, in the order of the rows. Repeats are still there."""

    row: Array
    labels: Coded
    is_null: Array


def holds_sets(column: Coded, separators: str | None) -> bool:
    return is_list(column.values.type) or bool(separators and is_text(column.values.type))


def read_sets(name: str, column: Coded, separators: str | None) -> LabelSets:
    column = column.compact()
    values = column.values
    is_null = to_numpy(values.is_null(nan_is_null=True))[column.codes]
    if not holds_sets(column, separators):
        if is_text(values.type) or not is_null.all():
            raise InputError(
                f"Column {name!r} holds {values.type}, not lists of labels. If it is joined text, "
                "name the characters between the labels with separators=."
            )
        return LabelSets(np.empty(0, np.intp), Coded(np.empty(0, np.intp), pa.nulls(0)), is_null)
    if is_list(values.type):
        owner, items = list_items(values)
    else:
        owner, items = _split(values, separators or "")
    sizes = np.bincount(owner, minlength=len(values))
    lengths = sizes[column.codes]
    entries = spread((np.cumsum(sizes) - sizes)[column.codes], lengths)
    return LabelSets(np.repeat(np.arange(len(lengths)), lengths), items.take(entries), is_null)


def _split(texts: pa.Array, separators: str) -> tuple[Array, Coded]:
    owner, items = list_items(pc.split_pattern_regex(texts, f"[{re.escape(separators)}]"))
    trimmed = pc.utf8_trim_whitespace(items.values)
    is_filled = (to_numpy(pc.binary_length(trimmed)) > 0)[items.codes]
    return owner[is_filled], Coded(items.codes[is_filled], trimmed)
