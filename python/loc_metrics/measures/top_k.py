"""Columns that list some classes with their scores: a MAP, or a list of label and score structs."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from loc_metrics.core.coded import list_items
from loc_metrics.core.labels import Label
from loc_metrics.core.series import series_to_arrow
from loc_metrics.counting.counts import Batch, Counts, tally
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, listed
from loc_metrics.measures.columns import Column, Table, describe, expression
from loc_metrics.measures.vectors import label_series

SCORE_FIELDS = ("score", "value")


def entries_type(dtype: pl.DataType) -> pl.Struct | None:
    """The struct of a label and its score, if each row is a list of those. A MAP is stored so."""
    if dtype.is_nested() and not isinstance(dtype, pl.List | pl.Array | pl.Struct):
        dtype = pl.Series(dtype=dtype).to_physical().dtype
    entry = getattr(dtype, "inner", None)
    return entry if isinstance(entry, pl.Struct) else None


def listed_labels(table: Table, given: Column) -> list[Label]:
    """Every label that some row lists. This takes a scan, since any row may bring a new one."""
    title = f"{describe(given)} (labels)"
    label_field, _ = _fields(describe(given), table.dtype(given))
    labels = _entries(table, given).list.eval(pl.element().struct.field(label_field))
    job = Job((), (title,), count=_count_items, reads_labels=True)
    (found,) = table.with_columns({title: labels}).count(job).keys
    return sorted(found.compact().values.drop_null().to_pylist())


def _count_items(batch: Batch) -> Counts:
    _, items = list_items(batch.keys[0].compact().values)
    return tally(Batch([items]))


def score_of_each(
    table: Table, given: Column, labels: list[Label], unlisted: float
) -> list[pl.Expr]:
    """A column for each label, and a last one for any label that no row lists.

    A row holds `unlisted` for the labels that it leaves out, unless it is null.
    """
    title = describe(given)
    label_field, score_field = _fields(title, table.dtype(given))
    entry = entries_type(table.dtype(given))
    assert entry is not None
    is_single = entry.to_schema()[score_field] == pl.Float32
    dtype = pl.Array(pl.Float32 if is_single else pl.Float64, len(labels) + 1)
    spread = partial(_spread, title, (label_field, score_field), labels, unlisted, dtype)
    made = _entries(table, given).map_batches(spread, dtype, is_elementwise=True)
    vectors = expression(table.prepare(made, f"{title} (vectors)"))
    titles = [f"{title}[{label}]" for label in (*labels, "others")]
    return [vectors.arr.get(place).alias(name) for place, name in enumerate(titles)]


def _entries(table: Table, given: Column) -> pl.Expr:
    dtype = table.dtype(given)
    if isinstance(dtype, pl.List | pl.Array):
        return expression(given).arr.to_list() if dtype == pl.Array else expression(given)
    return expression(given).to_physical()


def _fields(title: str, dtype: pl.DataType) -> tuple[str, str]:
    """The names of an entry's label and its score."""
    entry = entries_type(dtype)
    assert entry is not None
    types = dict(entry.to_schema())
    scores = [name for name in types if name in SCORE_FIELDS and types[name].is_numeric()]
    scores = scores or [name for name in types if types[name].is_float()]
    labels = ["label"] if "label" in types else [name for name in types if name not in scores]
    if len(labels) != 1 or len(scores) != 1 or labels == scores:
        raise InputError(
            f"Column {title!r} lists structs with the fields {listed(types)}. Each needs one "
            "label and one score: call those two fields label and score."
        )
    return labels[0], scores[0]


def _spread(
    title: str,
    fields: tuple[str, str],
    labels: list[Label],
    unlisted: float,
    dtype: pl.Array,
    lists: pl.Series,
    **_: Any,
) -> pl.Series:
    lengths = lists.list.len().fill_null(0).to_numpy()
    entries = pl.Series(series_to_arrow(lists).flatten()).struct
    label, score = entries.field(fields[0]), entries.field(fields[1]).cast(pl.Float64)
    if label.has_nulls():
        raise InputError(f"Column {title!r} lists a score without a label. Drop those entries.")
    known = label_series(labels).cast(pl.String)
    place = label.cast(pl.String).replace_strict(known, range(len(labels)), return_dtype=pl.UInt32)
    row = np.repeat(np.arange(len(lists)), lengths)

    scores = np.full((len(lists), dtype.size), unlisted)
    is_listed = np.zeros(scores.shape, bool)
    scores[row, place], is_listed[row, place] = score.to_numpy(), True
    if np.count_nonzero(is_listed) < len(row):
        raise InputError(
            f"Column {title!r} lists a label twice in one row. Keep one score for each."
        )
    if (score.to_numpy() < unlisted)[lengths[row] < len(labels)].any():
        raise InputError(
            f"Column {title!r} lists a negative score, and a class that a row leaves out would "
            "score 0 and so beat it. Pass logits=True for logits or log-probabilities."
        )
    rows = pl.Series(np.arange(len(lists))).scatter(lists.is_null().arg_true(), None)
    return pl.Series(scores, dtype=dtype).gather(rows)
