"""Columns whose rows are vectors, and 0/1 indicators as lists of labels."""

from collections.abc import Mapping, Sequence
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
WRITTEN_VECTOR = r"(?i)^\s*\[([-+\s\d.,e]|true|false|nan|inf|none|null)*]\s*$"
WRITTEN_NUMBER = r"[^\s,\[\]]+"
SPARK_VECTOR_FIELDS = {"type", "size", "indices", "values"}


def is_list_type(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.List | pl.Array)


def holds_vectors(table: Table, given: Column) -> bool:
    """Whether each row is a list of numbers, in any of the ways that programs store one."""
    dtype = table.dtype(given)
    if isinstance(dtype, pl.List | pl.Array):
        return dtype.inner.is_numeric() or dtype.inner == pl.Boolean
    if isinstance(dtype, pl.Struct):
        # In JSON, dense vectors leave out the fields that only sparse ones need.
        return {"type", "values"} <= {field.name for field in dtype.fields} <= SPARK_VECTOR_FIELDS
    if dtype != pl.String:
        return False
    texts = table.first_values(given).cast(pl.String)
    return texts.str.contains(WRITTEN_VECTOR).all() and texts.str.contains(r"\w").any()


def holds_indicators(table: Table, given: Column) -> bool:
    """Whether vectors are 0s and 1s of one length, and so are no lists of integer labels.

    One row of another form settles it. If only later rows have one, they are refused.
    """
    lists = as_lists(table.first_values(given))
    lengths, values = lists.list.len().unique(), lists.explode().cast(pl.Float64)
    return len(lengths) <= 1 and (lengths > 1).all() and values.is_in([0.0, 1.0]).all()


def first_length(table: Table, given: Column) -> int | None:
    """The length of the first vector, to which all others are held, or None if there is none."""
    if isinstance(dtype := table.dtype(given), pl.Array):
        return dtype.size
    first = as_lists(table.first_values(given).head(1))
    return max(len(first[0]), 1) if len(first) else None


def places_of(table: Table, given: Column, length: int) -> list[pl.Expr]:
    """The values at each place of the vectors, which must all have this length."""
    title, dtype = describe(given), table.dtype(given)
    # Lists keep whatever type of number each file has, so that none is cut down to another's.
    is_list = isinstance(dtype, pl.List) or getattr(dtype, "size", None) == length
    checked = expression(given).map_batches(
        partial(_of_length, title, length, is_list),
        pl.self_dtype() if is_list else pl.List(pl.Float64),
        is_elementwise=True,
    )
    if not (is_list and isinstance(dtype, pl.Array)):
        checked = checked.list.to_array(length)
    vectors = expression(table.prepare(checked, f"{title} (vectors)"))
    return [vectors.arr.get(place).alias(f"{title}[{place}]") for place in range(length)]


def as_lists(vectors: pl.Series) -> pl.Series:
    """Vectors in any form as a List of numbers."""
    if isinstance(vectors.dtype, pl.Struct):
        return _from_spark(vectors)
    if isinstance(vectors.dtype, pl.Array):
        return vectors.arr.to_list()
    if isinstance(vectors.dtype, pl.List):
        return vectors
    texts = vectors.cast(pl.String).str.to_lowercase().str.replace_many({"true": "1", "false": "0"})
    return texts.str.extract_all(WRITTEN_NUMBER).cast(pl.List(pl.Float64), strict=False)


def _from_spark(vectors: pl.Series) -> pl.Series:
    """Type 1 is dense. Type 0 is sparse: it has its `size`, and the `indices` of its values."""
    fields = vectors.struct.unnest()
    lists = fields["values"].cast(pl.List(pl.Float64))
    sparse_rows = (fields["type"] == 0).arg_true()
    if not len(sparse_rows):
        return lists
    sparse = fields[sparse_rows]
    sizes, filled = sparse["size"].to_numpy(), sparse["indices"].list.len().to_numpy()
    row = np.repeat(np.arange(sparse.height), filled)
    indices, values = (series_to_arrow(sparse[name]).flatten() for name in ("indices", "values"))
    dense = np.zeros((sparse.height, sizes.max()))
    dense[row, indices] = values
    made = pl.Series(dense).arr.to_list().list.slice(0, pl.lit(sparse["size"]))
    rows = np.arange(len(lists))
    rows[sparse_rows] = len(lists) + np.arange(len(made))
    return pl.concat([lists, made]).gather(rows)


def _of_length(title: str, length: int, is_list: bool, vectors: pl.Series, **_: Any) -> pl.Series:
    if is_list and vectors.dtype == pl.Array:
        lengths = vectors.arr.len()
    else:
        vectors = vectors if is_list else as_lists(vectors).cast(pl.List(pl.Float64))
        lengths = vectors.list.len()
    if len(odd := lengths.filter(lengths != length)):
        raise InputError(
            f"Column {title!r} holds a vector of length {odd[0]}, where {length} places are "
            "expected. All must be as long as each other, and as positions= if it is given."
        )
    return vectors


def label_lists(indicators: Mapping[Any, Column], title: str) -> pl.Expr:
    """The labels whose column holds 1 or True. A row of nulls is null."""
    labels = label_series(list(indicators))
    fields = pl.struct(expression(given).alias(str(label)) for label, given in indicators.items())
    marked = partial(_marked, labels)
    return fields.map_batches(marked, pl.List(labels.dtype), is_elementwise=True).alias(title)


def label_series(labels: Sequence[Any]) -> pl.Series:
    plain = [str(label) if isinstance(label, str) else label for label in labels]
    if len(set(map(type, plain))) > 1:
        raise InputError(f"The labels {listed(labels)} are not of one kind.")
    return pl.Series(plain)


def lists_of(is_member: Array, labels: pl.Series, is_null: Array) -> pl.Series:
    """Each row's list of labels, from a table of labels by rows that marks them."""
    places = np.flatnonzero(is_member.T) % len(labels)
    offsets = to_arrow(np.append(0, np.cumsum(is_member.sum(axis=0))))
    items = series_to_arrow(labels.gather(places))
    return pl.Series(pa.LargeListArray.from_arrays(offsets, items, mask=to_arrow(is_null)))


def _marked(labels: pl.Series, fields: pl.Series, **_: Any) -> pl.Series:
    columns = fields.struct.unnest()
    # pandas writes NaN for a missing indicator.
    numbers = [flags.cast(pl.Float64, strict=False).fill_nan(None) for flags in columns]
    is_null = numbers[0].is_null()
    for flags, number in zip(columns, numbers, strict=True):
        is_bad = number.is_in([0.0, 1.0]).fill_null(False) == is_null
        if flags.dtype == pl.String:
            is_bad |= flags.is_not_null()
        if len(bad := flags.filter(is_bad | (is_null & number.is_not_null()))):
            raise InputError(
                f"The indicator of {flags.name!r} holds {bad[0]!r}. A row's indicators must each "
                "be 0 or 1, or all be null. Pass probabilities as scores= with threshold=."
            )
    is_member = np.stack([(number == 1).fill_null(False).to_numpy() for number in numbers])
    return lists_of(is_member, labels, is_null.to_numpy())
