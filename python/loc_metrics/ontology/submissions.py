"""Computing on annotations, or on each group's predictions, now or when a plan is collected."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import polars as pl

from loc_metrics.core.groups import require_free_names
from loc_metrics.core.series import column
from loc_metrics.counting.job import group_columns
from loc_metrics.ontology.inputs import (
    PAIR,
    Submission,
    field_files,
    file_submissions,
    load_annotations,
    number_columns,
    require_shards,
)
from loc_metrics.ontology.layouts import Layout
from loc_metrics.sources import Data, Frame, open_source
from loc_metrics.sources.file_source import FileSource


def over_annotations(
    data: Data,
    layout: Layout,
    compute: Callable[[pl.DataFrame], pl.DataFrame],
    outline: Callable[[pl.DataFrame], pl.DataFrame],
) -> Frame:
    """Compute now, or when a LazyFrame is collected."""
    if not isinstance(data, pl.LazyFrame):
        return compute(load_annotations(data, layout))
    source = open_source(data)
    return source.compute(
        lambda rows: compute(load_annotations(rows, layout)),
        list(layout.columns(source, (), scored=False)),
        outline=lambda _: outline(pl.DataFrame()),
    )


def over_submissions(
    predictions: Data,
    layout: Layout,
    group_by: str | Sequence[str],
    compute: Callable[[list[Submission]], pl.DataFrame],
    outline: Callable[[pl.DataFrame], pl.DataFrame],
    scored: bool = True,
    split_by: Sequence[str] = (),
) -> Frame:
    """Compute on each group's predictions. A `model` column always sets groups apart.

    For a LazyFrame, `outline` gives the result's schema from the group columns without rows.

    The columns `split_by` are the truth's to tell apart. The predictions need not have them, and
    keep those that they have in their blocks.
    """
    source = open_source(predictions)
    names = source.names(PAIR) if field_files(source, PAIR) is None else []
    shared = [name for name in split_by if name in names]
    groups = tuple(name for name in group_columns(group_by) if name not in split_by)
    if (submissions := file_submissions(source, (*groups, *shared), layout)) is not None:
        return compute([_pooled(submissions)] if "model" in split_by else submissions)
    if "model" in names and "model" not in (*groups, *shared):
        groups = ("model", *groups)
    require_free_names(groups, [*PAIR, "score"])
    if scored and not groups and isinstance(source, FileSource) and len(source.files) > 1:
        require_shards(source, layout, shared)
    stored = layout.columns(source, [*groups, *shared], scored)

    def blocks(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        return layout.blocks(rows.rename(stored), [*groups, *shared], scored)

    def split(rows: pl.DataFrame) -> pl.DataFrame:
        keys = rows.select(map(column, groups))
        if not groups or rows.is_empty():
            return compute([Submission(keys.clear(1) if groups else keys, partial(blocks, rows))])
        parts = [part for _, part in rows.group_by(map(column, groups))]
        keys = pl.concat(part.head(1).select(map(column, groups)) for part in parts)
        order = keys.select(pl.arg_sort_by(list(keys), nulls_last=True)).to_series()
        return compute([Submission(keys[i], partial(blocks, parts[i])) for i in order])

    return source.compute(
        split,
        list(stored),
        number_columns(stored) if scored else [],
        outline=lambda rows: outline(rows.select(map(column, groups))),
    )


def _pooled(submissions: list[Submission]) -> Submission:
    return Submission(
        pl.DataFrame(), lambda: (own.beside(rows) for own in submissions for rows in own.blocks())
    )
