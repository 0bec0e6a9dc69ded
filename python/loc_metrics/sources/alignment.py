"""Joining truth and predictions that come in separate tables."""

from collections.abc import Sequence
from functools import partial
from typing import overload

import polars as pl

from loc_metrics.core.series import column
from loc_metrics.counting.job import group_columns
from loc_metrics.errors import InputError, listed, require_columns
from loc_metrics.sources import Data, EagerData, Frame, StorageOptions, open_source

SUFFIX = "_predicted"


@overload
def align(
    truth: EagerData,
    predictions: EagerData,
    *,
    on: str | Sequence[str],
    group_by: str | Sequence[str] = (),
    storage_options: StorageOptions | None = None,
) -> pl.DataFrame: ...


@overload
def align(
    truth: Data,
    predictions: Data,
    *,
    on: str | Sequence[str],
    group_by: str | Sequence[str] = (),
    storage_options: StorageOptions | None = None,
) -> Frame: ...


def align(
    truth: Data,
    predictions: Data,
    *,
    on: str | Sequence[str],
    group_by: str | Sequence[str] = (),
    storage_options: StorageOptions | None = None,
) -> Frame:
    """Join separate tables so that every group of predictions is held to every truth item.

    A missing prediction becomes an abstention, and a prediction without truth is unlabelled.
    Repeated and null ids are refused. A group column that the truth has as well is matched, not
    crossed. Any other column in both tables gets the suffix `_predicted` on the predictions' side.

    >>> truth = pl.DataFrame({"id": [1, 2], "truth": ["a", "b"]})
    >>> predictions = pl.DataFrame({"id": [1, 3], "prediction": ["a", "b"]})
    >>> align(truth, predictions, on="id").rows()
    [(1, 'a', 'a'), (2, 'b', None), (3, None, 'b')]
    """
    ids, groups = list(group_columns(on)), group_columns(group_by)
    if not ids:
        raise InputError("on= needs the column that identifies an item.")
    known, predicted = (
        open_source(data, None, storage_options).compute(lambda rows: rows, ids, others=True)
        for data in (truth, predictions)
    )
    is_lazy = isinstance(known, pl.LazyFrame) or isinstance(predicted, pl.LazyFrame)
    in_truth, in_predictions = known.collect_schema(), predicted.collect_schema()
    require_columns(groups, list({**in_predictions, **in_truth}))
    shared = [name for name in groups if name in in_truth and name in in_predictions]
    crossed = [name for name in groups if name not in in_truth]
    matched = list(dict.fromkeys([*shared, *ids]))
    alike = [
        column(name).cast(_shared_type(in_truth[name], in_predictions[name]))
        for name in matched
        if in_truth[name] != in_predictions[name]
    ]
    if alike:
        known, predicted = known.with_columns(alike), predicted.with_columns(alike)
    left = _checked(known, "truth", ids, matched)
    right = _checked(predicted, "predictions", ids, crossed + matched)
    if crossed:
        left = right.select(map(column, crossed)).unique().join(left, how="cross")
    keys = [column(name) for name in crossed + matched]
    joined = left.join(right, on=keys, how="full", coalesce=True, nulls_equal=True, suffix=SUFFIX)
    first = list(dict.fromkeys([*groups, *ids]))
    order = [*first, *(name for name in joined.collect_schema() if name not in first)]
    result = joined.select(map(column, order)).sort(map(column, first), nulls_last=True)
    return result if is_lazy else result.collect()


def _shared_type(first: pl.DataType, second: pl.DataType) -> pl.DataType:
    """Ids that are numbers in one table and text in the other are matched by their spelling."""
    if not (first.is_numeric() and second.is_numeric()):
        return pl.String()
    return pl.concat(
        [pl.Series(dtype=t).to_frame() for t in (first, second)], how="vertical_relaxed"
    ).dtypes[0]


def _checked(frame: Frame, side: str, ids: list[str], keys: list[str]) -> pl.LazyFrame:
    check = partial(_refuse_bad_ids, side=side, ids=ids, keys=keys)
    if isinstance(frame, pl.DataFrame):
        return check(frame).lazy()
    return frame.map_batches(check).cache()


def _refuse_bad_ids(
    frame: pl.DataFrame, side: str, ids: list[str], keys: list[str]
) -> pl.DataFrame:
    for name in ids:
        if missing := frame[name].null_count():
            raise InputError(f"{missing:,} rows of the {side} have a null {name!r}. Drop them.")
    keyed = pl.DataFrame([frame[name] for name in keys])
    # Distinct hashes prove distinct rows, in a fraction of the time.
    if keyed.hash_rows().n_unique() < keyed.height and keyed.n_unique() < keyed.height:
        repeated = keyed.filter(keyed.is_duplicated()).unique(maintain_order=True)
        examples = repeated.to_series().to_list() if len(keys) == 1 else repeated.rows()
        raise InputError(
            f"{listed(keys)} repeats in the {side}: {listed(examples, 5)}. Keep one row for each, "
            "or name the column that tells them apart in group_by=."
        )
    return frame
