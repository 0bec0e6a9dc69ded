"""Joining truth and predictions that come in separate tables."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl
import pyarrow as pa

from loc_metrics.core.coded import Coded, encode
from loc_metrics.core.series import column
from loc_metrics.counting.job import group_columns
from loc_metrics.errors import InputError, listed, require_columns
from loc_metrics.measures.declaration import measure
from loc_metrics.sources import Data, Frame, StorageOptions, open_source
from loc_metrics.sources.base import Source
from loc_metrics.sources.file_source import FileSource
from loc_metrics.sources.headings import Headings, type_labels

SUFFIX = "_predicted"
MARKS = ("\x1fin truth", "\x1fin predictions")
log = logging.getLogger("loc_metrics")


@measure(command=None)
def align(
    truth: Data,
    predictions: Data,
    *,
    on: str | Sequence[str] | Mapping[str, str],
    group_by: str | Sequence[str] = (),
    compared: Sequence[str] = ("truth", "prediction"),
    separators: str | None = None,
    weight: str | None = None,
    storage_options: StorageOptions | None = None,
) -> Frame:
    """Join separate tables so that every group of predictions is held to every truth item.

    A missing prediction becomes an abstention, and a prediction without truth is unlabelled.
    Repeated and null ids are refused. A group column that the truth has as well is matched, not
    crossed. Any other column in both tables gets the suffix `_predicted` on the predictions' side.

    Args:
        truth: The table with a row for each item.
        predictions: The table with a row for each item and group.
        on: The id columns, or a mapping from their names in the truth to those in the predictions.
        group_by: The columns, such as the model, whose groups are each held to the whole truth.
        compared: The columns of labels. In text files they become numbers only if all of them can.
        separators: What joins the labels in those columns, if anything. They then stay text.
        weight: A column of weights in the truth. Predictions without truth get a weight of 1.

    >>> truth = pl.DataFrame({"id": [1, 2], "truth": ["a", "b"]})
    >>> predictions = pl.DataFrame({"id": [1, 3], "prediction": ["a", "b"]})
    >>> align(truth, predictions, on="id").rows()
    [(1, 'a', 'a'), (2, 'b', None), (3, None, 'b')]
    """
    pairs = dict(on) if isinstance(on, Mapping) else {name: name for name in group_columns(on)}
    ids, groups = list(pairs), group_columns(group_by)
    if not ids:
        raise InputError("on= needs the column that identifies an item.")
    sources = [open_source(data, None, storage_options) for data in (truth, predictions)]
    known, predicted = _read_together(sources, pairs, groups, compared, bool(separators))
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
    left = _checked(known, "truth", ids, matched).with_columns(pl.lit(True).alias(MARKS[0]))
    right = _checked(predicted, "predictions", ids, crossed + matched)
    right = right.with_columns(pl.lit(True).alias(MARKS[1]))
    if crossed:
        left = right.select(map(column, crossed)).unique().join(left, how="cross")
    # A join takes no selectors before Polars 2, and would expand a name such as `*`.
    keys = {name: f"\x1fkey {place}" for place, name in enumerate(crossed + matched)}
    joined = left.rename(keys).join(
        right.rename(keys), [*keys.values()], "full", coalesce=True, nulls_equal=True, suffix=SUFFIX
    )
    joined = joined.rename({own: name for name, own in keys.items()})
    first = list(dict.fromkeys([*groups, *ids]))
    order = [*first, *(name for name in joined.collect_schema() if name not in first)]
    result = joined.select(map(column, order)).sort(map(column, first), nulls_last=True)
    if weight is not None and weight in in_truth:
        filled = pl.when(pl.col(MARKS[0])).then(column(weight)).otherwise(1)
        result = result.with_columns(filled.cast(in_truth[weight]))
    result = result.map_batches(partial(_report_matches, ids=ids)).drop(MARKS)
    return result if is_lazy else result.collect()


def _read_together(
    sources: list[Source],
    pairs: Mapping[str, str],
    groups: Sequence[str],
    compared: Sequence[str],
    has_sets: bool,
) -> list[Frame]:
    """Columns of text files become numbers only if those that they are compared with can."""
    frames: list[Frame] = []
    # For each side, the stored name and the files of each column whose type is only spelt.
    spelt: list[dict[str, tuple[Headings, str]]] = []
    for source, ids in zip(sources, (list(pairs), list(pairs.values())), strict=True):
        schema = source.schema([*ids, *groups, *compared])
        require_columns(ids, schema.names())
        keys = [*ids, *(name for name in (*groups, *compared) if name in schema)]
        names = dict(zip(ids, pairs, strict=True))
        names |= {name: name + SUFFIX for name in pairs if name in schema and name not in ids}
        frame, texts = None, {}
        if isinstance(source, FileSource):
            numbers = [name for name in schema if schema[name].is_float() and name not in keys]
            sets = [name for name in compared[:1] if name in schema and has_sets]
            frame = source.read_as_typed(keys, numbers, others=True, sets=sets)
            headings = source.headings(list(dict.fromkeys([*keys, *schema])))
            texts = {names.get(n, n): (headings, n) for n in headings.spelt.difference(numbers)}
        rows = source.compute(lambda rows: rows, ids, others=True) if frame is None else frame
        frames.append(rows.rename(names))
        spelt.append(texts)
    for alike in [compared, *([name] for name in {*spelt[0], *spelt[1]}.difference(compared))]:
        places = [(i, n) for i in (0, 1) for n in alike if n in frames[i].collect_schema()]
        if not any(name in spelt[side] for side, name in places):
            continue
        coded = [encode(_values(frames[side], name)) for side, name in places]
        origins = [spelt[side].get(name) for side, name in places]
        columns = [
            (own[0], [own[1]], key.values) if own else (None, [], key.values)
            for own, key in zip(origins, coded, strict=True)
        ]
        if len(places) == 1 and alike is not compared and origins[0]:
            typed = [origins[0][0].typed_key(origins[0][1], coded[0].values)]
        else:
            typed = type_labels(columns, has_labels=alike is not compared)
        for (side, name), key, values in zip(places, coded, typed, strict=True):
            if name in spelt[side] and not (has_sets and alike is compared):
                decoded = pl.Series(name, Coded(key.codes, values).decode())
                frames[side] = frames[side].with_columns(decoded)
    return frames


def _values(frame: Frame, name: str) -> pa.Array:
    """A plan's column gives its type alone."""
    rows = frame if isinstance(frame, pl.DataFrame) else frame.collect_schema().to_frame()
    return rows[name].to_arrow()


def _report_matches(joined: pl.DataFrame, ids: list[str]) -> pl.DataFrame:
    unlabelled, missing = (
        joined.filter(pl.col(mark).is_null()).select(map(column, ids)) for mark in MARKS
    )
    if joined.height and unlabelled.height + missing.height == joined.height:
        examples = [listed(rows.to_series().head(2)) for rows in (missing, unlabelled)]
        raise InputError(
            f"No id matches. The truth has {examples[0]}, and the predictions {examples[1]}."
        )
    counts = (f"{rows.n_unique():,}" for rows in (missing, unlabelled))
    log.info("%s ids of the truth lack a prediction, and %s predicted ids lack a truth.", *counts)
    return joined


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
