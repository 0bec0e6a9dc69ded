"""Computing on annotations, or on each group's predictions, now or when a plan is collected."""

from collections.abc import Callable, Sequence
from functools import partial

import polars as pl

from loc_metrics.core.checks import require_filled
from loc_metrics.core.groups import require_free_names
from loc_metrics.core.series import column
from loc_metrics.counting.job import group_columns
from loc_metrics.ontology.inputs import (
    PAIR,
    Submission,
    field_files,
    file_submissions,
    load_annotations,
    require_shards,
)
from loc_metrics.sources import Data, Frame, open_source
from loc_metrics.sources.file_source import FileSource


def over_annotations(
    data: Data,
    compute: Callable[[pl.DataFrame], pl.DataFrame],
    outline: Callable[[pl.DataFrame], pl.DataFrame],
) -> Frame:
    """Compute now, or when a LazyFrame is collected."""
    if not isinstance(data, pl.LazyFrame):
        return compute(load_annotations(data))
    return open_source(data).compute(
        lambda rows: compute(require_filled(rows)), PAIR, outline=lambda _: outline(pl.DataFrame())
    )


def over_submissions(
    predictions: Data,
    group_by: str | Sequence[str],
    compute: Callable[[list[Submission]], pl.DataFrame],
    outline: Callable[[pl.DataFrame], pl.DataFrame],
    numbers: Sequence[str] = ("score",),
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
    if (submissions := file_submissions(source, (*groups, *shared))) is not None:
        return compute([_pooled(submissions)] if "model" in split_by else submissions)
    if "model" in names and "model" not in (*groups, *shared):
        groups = ("model", *groups)
    require_free_names(groups, [*PAIR, "score"])
    if numbers and not groups and isinstance(source, FileSource) and len(source.files) > 1:
        require_shards(source, shared)

    def split(rows: pl.DataFrame) -> pl.DataFrame:
        require_filled(rows.select(*PAIR, *numbers))
        keys = rows.select(map(column, groups))
        if not groups or rows.is_empty():
            return compute([Submission(keys.clear(1) if groups else keys, lambda: [rows])])
        parts = [part for _, part in rows.group_by(map(column, groups))]
        keys = pl.concat(part.head(1).select(map(column, groups)) for part in parts)
        order = keys.select(pl.arg_sort_by(list(keys), nulls_last=True)).to_series()
        return compute([Submission(keys[i], partial(list, [parts[i]])) for i in order])

    return source.compute(
        split,
        [*groups, *shared, *PAIR],
        numbers,
        outline=lambda rows: outline(rows.select(map(column, groups))),
    )


def _pooled(submissions: list[Submission]) -> Submission:
    return Submission(
        pl.DataFrame(), lambda: (own.beside(rows) for own in submissions for rows in own.blocks())
    )
