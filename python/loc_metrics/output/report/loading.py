"""The one scan of a report. All else is computed from the frame that it gives."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from loc_metrics.core.groups import number_groups
from loc_metrics.counting.counts import Batch, Counts, tally, tally_keeping_rows
from loc_metrics.counting.job import Job
from loc_metrics.output.report.page import require_few_groups
from loc_metrics.scores.rows import rows_of
from loc_metrics.sources.base import Source

ROWS = "\x1frows"
NO_VALUE = "(none)"


def load(source: Source, job: Job, groups: Sequence[str]) -> pl.DataFrame:
    """The job's columns, typed as any measure would find them. It must begin with the `groups`.

    Without scores or weights, like rows are one, and `ROWS` says how many.
    """
    numbers = job.scores if job.weight is None else (*job.scores, job.weight)
    job = replace(job, scores=tuple(dict.fromkeys(numbers)), count=partial(_count, groups))

    def frame(counts: Counts) -> pl.DataFrame:
        names = (*job.groups, *job.labels)
        keys = [pl.Series(n, key.decode()) for n, key in zip(names, counts.keys, strict=True)]
        cells = pl.DataFrame(
            {
                key.name: key.fill_nan(None)
                if key.name in job.labels and key.dtype.is_float()
                else key
                for key in keys
            }
        )
        if not job.scores:
            return cells.with_columns(pl.Series(ROWS, counts.n))
        kept = rows_of(counts, job)
        return cells[kept[0].cell].with_columns(
            pl.Series(name, own.score, nan_to_null=True)
            for name, own in zip(job.scores, kept, strict=True)
        )

    rows = source.derive(job, frame).lazy().collect()
    rows = rows.with_columns(_as_names(rows[name]) for name in groups)
    require_few_groups(
        groups, pl.DataFrame([rows[name] for name in groups]).n_unique() if groups else 1
    )
    return rows


def _count(groups: Sequence[str], batch: Batch) -> Counts:
    if groups:
        cells = tally(Batch(batch.keys[: len(groups)]))
        require_few_groups(groups, number_groups(groups, cells.keys).count)
    return tally_keeping_rows(batch) if batch.scores else tally(batch)


def _as_names(values: pl.Series) -> pl.Series:
    """Text that keeps the values' order, in a byte for each row."""
    order = values.unique().sort(nulls_last=True).cast(pl.String).fill_null(NO_VALUE)
    return (
        values.cast(pl.String).fill_null(NO_VALUE).cast(pl.Enum(order.unique(maintain_order=True)))
    )
