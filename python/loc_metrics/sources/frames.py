"""Polars DataFrames and LazyFrames."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import polars as pl
import polars.selectors as cs
import pyarrow as pa

from loc_metrics.counting.coded import Coded, encode
from loc_metrics.counting.counts import Counts, merge, tally
from loc_metrics.counting.job import Job
from loc_metrics.counting.numbers import read_weights
from loc_metrics.errors import InputError, require_columns
from loc_metrics.parallel import run_tasks, slices
from loc_metrics.sources.base import BATCH_ROWS, SMALL_BATCH_ROWS, Compute, Derive, Frame, Source


def column(name: str) -> pl.Expr:
    """The column of exactly this name; `pl.col` would expand `*` and `^...$`."""
    return cs.by_name(name).as_expr()


def series_to_arrow(series: pl.Series) -> pa.Array:
    if series.dtype in (pl.Int128, pl.UInt128):
        series = series.cast(pl.Decimal(38, 0))
    elif series.dtype == pl.Object:
        raise InputError(f"Column {series.name!r} holds Python objects. Cast it first.")
    # The newest layout shares its text with Polars instead of copying it.
    is_text = series.dtype in (pl.String, pl.List(pl.String))
    level = pl.CompatLevel.newest() if is_text else pl.CompatLevel.oldest()
    return series.rechunk().to_arrow(compat_level=level)


def count_frame(frame: pl.DataFrame, job: Job) -> Counts:
    columns = [frame.get_column(name) for name in job.columns]
    # Batches that end where the frame's own chunks do need no copy.
    lengths = columns[0].chunk_lengths()
    if len(lengths) * SMALL_BATCH_ROWS > frame.height:
        lengths = [frame.height]
    batches = [
        (end - length + rows.start, min(rows.stop, length) - rows.start)
        for end, length in zip(accumulate(lengths), lengths, strict=True)
        for rows in slices(length, BATCH_ROWS)
    ]

    def count(batch: tuple[int, int]) -> Counts:
        return job.run({series.name: series_to_arrow(series.slice(*batch)) for series in columns})

    return merge(run_tasks(count, batches))


def restore_groups(result: pl.DataFrame, schema: pl.Schema, groups: Sequence[str]) -> pl.DataFrame:
    """Give group columns the types that Arrow lost, and Enums their own order."""
    groups = [name for name in groups if name in result.columns]
    changed = [name for name in groups if result.schema[name] != schema[name]]
    if changed:
        result = result.with_columns(result[name].cast(schema[name]) for name in changed)
    if any(schema[name] == pl.Enum for name in changed):
        result = result.sort(map(column, groups), nulls_last=True, maintain_order=True)
    return result


class FrameSource(Source):
    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.schema = frame.collect_schema()

    def names(self, expected: Sequence[str]) -> list[str]:
        return self.schema.names()

    def read(
        self, keys: Sequence[str], numbers: Sequence[str] = (), *, others: bool = False
    ) -> pl.DataFrame:
        selected = self._select([*keys, *numbers], others)
        return selected.collect() if isinstance(selected, pl.LazyFrame) else selected

    def count(self, job: Job) -> Counts:
        require_columns(job.columns, self.schema.names())
        if isinstance(self.frame, pl.DataFrame):
            return count_frame(self.frame, job)
        plan, to_counts = self._plan(job)
        return to_counts(plan.collect())

    def derive(self, job: Job, derive: Derive) -> Frame:
        def finish(counts: Counts) -> pl.DataFrame:
            return restore_groups(derive(counts), self.schema, job.groups)

        if isinstance(self.frame, pl.DataFrame):
            return finish(self.count(job))
        require_columns(job.columns, self.schema.names())
        plan, to_counts = self._plan(job)
        return _defer(plan, lambda frame: finish(to_counts(frame)))

    def compute(
        self,
        compute: Compute,
        keys: Sequence[str],
        numbers: Sequence[str] = (),
        *,
        others: bool = False,
        outline: Compute | None = None,
    ) -> Frame:
        selected = self._select([*keys, *numbers], others)
        if isinstance(selected, pl.DataFrame):
            return compute(selected)
        return _defer(selected, compute, outline)

    def _select(self, names: Sequence[str], others: bool) -> Frame:
        require_columns(names, self.schema.names())
        return self.frame if others else self.frame.select(map(column, dict.fromkeys(names)))

    def _plan(self, job: Job) -> tuple[pl.LazyFrame, "partial[Counts]"]:
        """A plan that scans once, and the function that turns its result into counts."""
        if job.keeps_rows:
            texts = [name for name in job.columns if name in job.keys and self._is_text(name)]
            rows = self._select(job.columns, others=False).lazy()
            coded = rows.with_columns(column(name).cast(_private_categorical()) for name in texts)
            return coded, partial(count_frame, job=job)
        passed = job.groups if job.reads_labels else job.keys
        dtypes = {
            position: _private_categorical() if self._is_text(name) else self.schema[name]
            for position, name in enumerate(passed)
            if self.schema[name] in (pl.String, pl.Categorical, pl.Enum)
        }
        inputs = [
            column(name).cast(dtypes[position]).to_physical()
            if position in dtypes
            else column(name)
            for position, name in enumerate(job.keys + job.numbers)
        ]
        rows = self.frame.lazy().select(expr.alias(str(i)) for i, expr in enumerate(inputs))
        if job.count is tally:
            # Polars counts plain cells itself, however small the scan's batches are.
            _count_morsel(job, pl.DataFrame(schema=rows.collect_schema()))
            keys, weight = list(map(str, range(len(job.keys)))), str(len(job.keys))
        else:
            rows = _defer(rows, partial(_count_morsel, job), streamable=True)
            *keys, weight = rows.collect_schema().names()
        if job.weight is not None:
            n = _checked_sum(weight, rows.collect_schema()[weight])
        else:
            n = pl.len().cast(pl.Int64) if job.count is tally else pl.sum(weight)
        return rows.group_by(keys).agg(n=n), partial(_to_counts, job=job, dtypes=dtypes)

    def _is_text(self, name: str) -> bool:
        return self.schema[name] == pl.String


def _private_categorical() -> pl.DataType:
    """Categories of our own, so that the user's global ones do not grow."""
    return pl.Categorical(pl.Categories.random())


def _checked_sum(name: str, dtype: pl.DataType) -> pl.Expr:
    """The sum of the weights, or a bad one among them for `read_weights` to refuse."""
    is_whole = not dtype.is_float() and not getattr(dtype, "scale", 0)
    # Int64 would wrap around silently.
    weights = pl.col(name).cast(pl.Int128 if is_whole else pl.Float64)
    total = pl.when(weights.min() < 0).then(weights.min()).otherwise(weights.sum())
    return pl.when(weights.null_count() == 0).then(total)


def _defer(
    plan: pl.LazyFrame, compute: Compute, outline: Compute | None = None, streamable: bool = False
) -> pl.LazyFrame:
    schema = (outline or compute)(pl.DataFrame(schema=plan.collect_schema())).schema
    return plan.map_batches(compute, schema=schema, streamable=streamable)


def _count_morsel(job: Job, morsel: pl.DataFrame) -> pl.DataFrame:
    arrays = [series_to_arrow(series) for series in morsel.get_columns()]
    numbers = dict(zip(job.numbers, arrays[len(job.keys) :], strict=True))
    counts = job.run_on(arrays[: len(job.keys)], numbers)
    keys = [pl.Series(str(i), key.decode()) for i, key in enumerate(counts.keys)]
    return pl.DataFrame([*keys, pl.Series("n", counts.n)])


def _to_counts(cells: pl.DataFrame, job: Job, dtypes: dict[int, pl.DataType]) -> Counts:
    *columns, n = cells.get_columns()
    keys = [encode(series_to_arrow(series)) for series in columns]
    for position, dtype in dtypes.items():
        key = keys[position].compact()
        assert isinstance(dtype, pl.Categorical | pl.Enum)
        labels = pl.Series(key.values).cat.to(dtype).cast(pl.String)
        keys[position] = Coded(key.codes, labels.to_arrow())
    weights = read_weights(series_to_arrow(n), job.weight or "n")
    kept = slice(None) if weights.all() else weights.nonzero()[0]
    return Counts([key.take(kept) for key in keys], weights[kept])
