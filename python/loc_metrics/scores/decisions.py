"""Expressions that turn score columns into predictions."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import to_arrow
from loc_metrics.core.series import column, series_to_arrow
from loc_metrics.errors import InputError, listed
from loc_metrics.scores.columns import Scores, columns_by_label


def top_label(scores: Scores) -> pl.Expr:
    """The label with the highest score in each row; a tie goes to the label that sorts first.

    A row with no score at all is an abstention. A NaN, or a null beside other scores, is refused.

    >>> pl.DataFrame({"a": [0.2, 0.5], "b": [0.8, 0.5]}).select(top_label(["b", "a"])).rows()
    [('b',), ('a',)]
    """
    return _decide(scores, _top, is_list=False)


def labels_above(scores: Scores, thresholds: float | Mapping[Any, float] = 0.5) -> pl.Expr:
    """The sorted list of labels whose score is at least the threshold, or each label's own.

    A row with no score at all is null. A NaN, or a null beside other scores, is refused.

    >>> pl.DataFrame({"a": [0.6], "b": [0.7]}).select(labels_above(["a", "b"], 0.7)).rows()
    [(['b'],)]
    """
    labels = sorted(columns_by_label(scores))
    each = thresholds if isinstance(thresholds, Mapping) else dict.fromkeys(labels, thresholds)
    if missing := [
        label for label in labels if each.get(label) is None or each[label] != each[label]
    ]:
        raise InputError(f"thresholds= has no number for {listed(missing)}.")
    return _decide(scores, partial(_above, [each[label] for label in labels]), is_list=True)


def _top(scores: pl.DataFrame, labels: pl.Series) -> pl.Series:
    best = pl.max_horizontal(pl.all())
    places = (
        pl.when(pl.col(name) == best).then(place) for place, name in enumerate(scores.columns)
    )
    return labels.gather(scores.select(pl.coalesce(places)).to_series())


def _above(thresholds: list[float], scores: pl.DataFrame, labels: pl.Series) -> pl.Series:
    passing = [
        (score >= float(t)).fill_null(False).to_numpy()
        for score, t in zip(scores, thresholds, strict=True)
    ]
    places = np.flatnonzero(np.stack(passing, axis=1)) % len(labels)
    offsets = to_arrow(np.append(0, np.cumsum(np.sum(passing, axis=0))))
    items, nulls = (
        series_to_arrow(labels.gather(places)),
        series_to_arrow(scores.to_series().is_null()),
    )
    return pl.Series(pa.LargeListArray.from_arrays(offsets, items, mask=nulls))


def _decide(
    scores: Scores, rule: Callable[[pl.DataFrame, pl.Series], pl.Series], is_list: bool
) -> pl.Expr:
    bound = dict(sorted(columns_by_label(scores).items()))
    labels = pl.Series([str(label) if isinstance(label, str) else label for label in bound])

    def decide(columns: list[pl.Series]) -> pl.Series:
        frame = pl.DataFrame({str(position): series for position, series in enumerate(columns)})
        unscored = 0
        if any(series.null_count() for series in columns):
            unscored = frame.select(pl.all_horizontal(pl.all().is_null()).sum()).item()
        for name, series in zip(bound.values(), frame, strict=True):
            if not series.dtype.is_numeric():
                raise InputError(f"Column {name!r} must hold numbers, but holds {series.dtype}.")
            has_nan = series.dtype.is_float() and series.is_nan().any()
            if has_nan or series.null_count() > unscored:
                raise InputError(f"Score column {name!r} holds a null or NaN. Fill in those rows.")
        return rule(frame, labels)

    dtype = pl.List(labels.dtype) if is_list else labels.dtype
    inputs = [column(name) for name in bound.values()]
    decided = pl.map_batches(inputs, lambda batch: decide(list(batch)), dtype, is_elementwise=True)
    return decided.alias("prediction")
