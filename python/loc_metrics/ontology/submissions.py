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
) -> Frame:
    """Compute on each group's predictions. A `model` column always sets groups apart.

    For a LazyFrame, `outline` gives the result's schema from the group columns without rows.
    """
    source, groups = open_source(predictions), group_columns(group_by)
    if (submissions := file_submissions(source, groups)) is not None:
        return compute(submissions)
    if "model" in source.names(PAIR) and "model" not in groups:
        groups = ("model", *groups)
    require_free_names(groups, [*PAIR, "score"])
    if numbers and not groups and isinstance(source, FileSource) and len(source.files) > 1:
        require_shards(source)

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
        [*groups, *PAIR],
        numbers,
        outline=lambda rows: outline(rows.select(map(column, groups))),
    )
