"""Which columns hold scores, each under the label that the arguments or its name give it."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from loc_metrics.core.labels import folded
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, listed
from loc_metrics.measures.binding import ColumnName, LoneScore, Place
from loc_metrics.measures.columns import Column, Columns, Table, describe, expression
from loc_metrics.measures.positions import PlaceLabels
from loc_metrics.measures.vectors import first_length, places_of

Scores: TypeAlias = Columns | Mapping[Any, Column]
ScoresByModel: TypeAlias = Columns | Mapping[str, Scores]

# How programs mark the two columns of a binary model, as in p0 and p1, or prob_neg and prob_pos.
POSITIVE_OF = {"0": "1", "false": "true", "neg": "pos", "negative": "positive", "no": "yes"}
FEWEST_TELLING_ROWS = 30


def prefixed_columns(table: Table, prefix: str, are_classes_numbers: bool) -> list[str]:
    """The columns of numbers that begin with the prefix, and have no other role in the call."""
    named = [
        name for name in table.schema if name.startswith(prefix) and name not in table.expected
    ]
    found = [name for name in named if table.dtype(name).is_numeric()]
    if not found:
        numbers = [name for name, dtype in table.schema.items() if dtype.is_numeric()]
        raise InputError(f"No column of numbers begins with {prefix!r}: {listed(numbers, 60)}.")
    # Where the classes are numbers, so is a prediction such as `predict` beside `p0` and `p1`.
    numbered = [name for name in found if not isinstance(folded(name.removeprefix(prefix)), str)]
    return numbered if numbered and are_classes_numbers else found


def named_columns(table: Table, found: Mapping[str, Column], prefix: str) -> dict[Any, Column]:
    """Columns, or the fields of one struct, that are named after their labels."""
    title, first = next(iter(found.items()))
    if len(found) == 1 and isinstance(dtype := table.dtype(first), pl.Struct):
        fields = expression(first).struct
        found = {
            field.name: fields[place].alias(f"{title}.{field.name}")
            for place, field in enumerate(dtype.fields)
        }
    columns: dict[Any, Column] = {}
    for title, given in found.items():
        if not title.startswith(prefix):
            raise InputError(f"Score column {title!r} does not begin with {prefix!r}.")
        label = ColumnName(title.removeprefix(prefix))
        if len(found) == 1 and isinstance(given, str):
            label.positive_twin = positive_twin(given, table.schema.names())
        columns[label] = given
    return columns


def positive_twin(name: str, columns: Sequence[str]) -> str | None:
    """The column for class 1, if the name and the table suggest that this is for class 0."""
    by_lower_case = {column.lower(): column for column in columns}
    for word in re.finditer(r"\d+|[A-Z]?[a-z]+|[A-Z]+", name):
        positive = POSITIVE_OF.get(word[0].lower())
        twin = f"{name[: word.start()]}{positive}{name[word.end() :]}".lower()
        if positive and twin in by_lower_case:
            return by_lower_case[twin]
    return None


def vector_columns(
    table: Table, given: Column, positions: PlaceLabels | None, implied_length: int
) -> dict[Any, Column]:
    """A column for each place. A vector of length 1, as a sigmoid gives, is one score.

    If the first rows have no vector, it takes the length that the arguments imply.
    """
    if positions is not None:
        labels = positions.labels
    elif (length := first_length(table, given) or implied_length) == 1:
        labels = [LoneScore(describe(given))]
    else:
        labels = [Place(place) for place in range(length)]
    return dict(zip(labels, places_of(table, given, len(labels)), strict=True))


def from_logits(table: Table, logits: Mapping[Any, Column], softmax: bool) -> dict[Any, Column]:
    """Probabilities: a softmax over each row, or else a sigmoid of each score."""
    for given in logits.values():
        if not (dtype := table.dtype(given)).is_numeric() and dtype != pl.Null:
            raise InputError(f"Column {describe(given)!r} must hold numbers, but holds {dtype}.")
    numbers = pl.concat_arr(expression(given).cast(pl.Float64) for given in logits.values())
    _refuse_probabilities(table, numbers, softmax)
    dtype = pl.Array(pl.Float64, len(logits))
    made = numbers.map_batches(partial(_probabilities, softmax), dtype, is_elementwise=True)
    vectors = expression(table.prepare(made, "probabilities"))
    return {
        label: vectors.arr.get(place).fill_nan(None).alias(f"probability from {describe(given)}")
        for place, (label, given) in enumerate(logits.items())
    }


def _probabilities(softmax: bool, logits: pl.Series, **_: Any) -> pl.Series:
    values = logits.to_numpy()
    if (is_missing := np.isnan(values)).any() and (is_missing != is_missing[:, :1]).any():
        raise InputError("A row of logits holds a null or NaN beside numbers. Fill in those rows.")
    with np.errstate(over="ignore", invalid="ignore"):
        if not softmax:
            return pl.Series(1 / (1 + np.exp(-values)))
        # Taking off each row's largest keeps the powers from overflowing.
        powers = np.exp(values - values.max(axis=1, keepdims=True))
        return pl.Series(powers / powers.sum(axis=1, keepdims=True))


def _refuse_probabilities(table: Table, rows: pl.Expr, softmax: bool) -> None:
    """Probabilities that are taken for logits would give a believable loss.

    Logits nearly always leave 0..1 in the first rows, so only a likely mistake costs a scan.
    """
    is_outside = (rows.arr.min() < 0) | (rows.arr.max() > 1)
    if table.first_values(is_outside.alias("outside")).any():
        return
    adds_up = ((rows.arr.sum() - 1).abs() < 1e-3) & (rows.arr.max() < 1)
    table.source = table.source.repeatable()
    signs = {"\x1foutside": is_outside, "\x1fadds up": adds_up & softmax}
    counts = table.with_columns(signs).count(Job(tuple(signs), ()))
    outside, adding_up = (pl.Series(key.decode()) for key in counts.keys)
    n = pl.Series(counts.n).filter(outside.is_not_null())
    are_shares = len(n) > 0 and adding_up.all()
    if not outside.any() and (are_shares or n.sum() >= FEWEST_TELLING_ROWS):
        raise InputError(
            "logits=True, but the scores all lie between 0 and 1, as probabilities do. Drop "
            "logits=, or convert them in an expression if they really are logits."
        )
