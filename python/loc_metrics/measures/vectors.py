"""Columns whose rows are vectors, and 0/1 indicators as lists of labels."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import Array, to_arrow
from loc_metrics.core.series import series_to_arrow
from loc_metrics.errors import InputError, listed
from loc_metrics.measures.columns import Column, Table, describe, expression

# As JSON, Python and NumPy write a vector into a text file.
WRITTEN_VECTOR = re.compile(r"(?i)\s*\[([-+\s\d.,e]|true|false)+]\s*")
WRITTEN_NUMBER = r"[^\s,\[\]]+"


def holds_vectors(table: Table, given: Column) -> bool:
    dtype = table.dtype(given)
    if isinstance(dtype, pl.List | pl.Array):
        return dtype.inner.is_numeric() or dtype.inner == pl.Boolean
    return dtype == pl.String and bool(WRITTEN_VECTOR.fullmatch(table.first_value(given) or ""))


def places_of(table: Table, given: Column, positions: Sequence[Any] | None) -> dict[Any, pl.Expr]:
    """The values at each place, under its label: by default the integers from 0."""
    dtype, vectors = table.dtype(given), expression(given)
    if positions is None:
        first = None if isinstance(dtype, pl.Array) else table.first_value(given)
        first = re.findall(WRITTEN_NUMBER, first) if isinstance(first, str) else first
        positions = range(getattr(dtype, "size", 2 if first is None else len(first)))
    elif isinstance(positions, str) or len(set(positions)) < max(len(positions), 1):
        raise InputError(f"positions= takes a list that names each place once, not {positions!r}.")
    inner = getattr(dtype, "inner", pl.Float64)
    fixed = partial(_of_length, describe(given), pl.Array(inner, len(positions)))
    checked = vectors.map_batches(fixed, fixed.args[1], is_elementwise=True)
    name = table.prepare(checked, describe(given))
    return {label: expression(name).arr.get(place) for place, label in enumerate(positions)}


def label_lists(indicators: dict[Any, Column]) -> pl.Expr:
    """The labels whose column holds 1 or True. A row of nulls is null."""
    labels = label_series(list(indicators))
    fields = pl.struct(expression(own).alias(str(label)) for label, own in indicators.items())
    return fields.map_batches(partial(_marked, labels), pl.List(labels.dtype), is_elementwise=True)


def label_series(labels: Sequence[Any]) -> pl.Series:
    plain = [str(label) if isinstance(label, str) else label for label in labels]
    if len(set(map(type, plain))) > 1:
        raise InputError(f"The labels {listed(labels)} are not of one kind.")
    return pl.Series(plain)


def lists_of(is_member: Array, labels: pl.Series, is_null: Array) -> pl.Series:
    """From labels by rows."""
    places = np.flatnonzero(is_member.T) % len(labels)
    offsets = to_arrow(np.append(0, np.cumsum(is_member.sum(axis=0))))
    items = series_to_arrow(labels.gather(places))
    return pl.Series(pa.LargeListArray.from_arrays(offsets, items, mask=to_arrow(is_null)))


def _of_length(name: str, dtype: pl.Array, vectors: pl.Series, **_: Any) -> pl.Series:
    if vectors.dtype == pl.String:
        vectors = vectors.str.to_lowercase().str.replace_many({"true": "1", "false": "0"})
        vectors = vectors.str.extract_all(WRITTEN_NUMBER).cast(pl.List(pl.Float64), strict=False)
    lengths = vectors.arr.len() if vectors.dtype == pl.Array else vectors.list.len()
    if len(odd := lengths.filter(lengths != dtype.size)):
        raise InputError(
            f"Column {name!r} holds a vector of length {odd[0]}, where {dtype.size} places are "
            "expected. All must be as long as each other, and as positions= if it is given."
        )
    return vectors.cast(dtype)


def _marked(labels: pl.Series, fields: pl.Series, **_: Any) -> pl.Series:
    columns = fields.struct.unnest()
    is_null = columns.to_series().is_null()
    for own in columns:
        is_number = own.dtype.is_numeric() or own.dtype == pl.Boolean
        is_good = own.cast(pl.Float64).is_in([0.0, 1.0]) if is_number else own.is_null()
        if len(bad := own.filter(is_good.fill_null(False) == is_null)):
            raise InputError(
                f"The indicator of {own.name!r} holds {bad[0]!r}. A row's indicators must each be "
                "0 or 1, or all be null. Pass probabilities as scores= with threshold=."
            )
    is_member = np.stack([own.cast(pl.Boolean).fill_null(False).to_numpy() for own in columns])
    return lists_of(is_member, labels, is_null.to_numpy())
