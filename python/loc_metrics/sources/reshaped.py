"""A source with computed columns, a filter, or its rows once for each model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import polars as pl

from loc_metrics.core.series import column
from loc_metrics.core.unstable import register_io_source
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.counting.reshaping import KEPT, MODEL, Reshape
from loc_metrics.errors import InputError, require_columns
from loc_metrics.sources.base import Derive, Frame, Source
from loc_metrics.sources.frames import FrameSource, restore_groups

EVERY_ROW = "\x1frows"


@dataclass(frozen=True)
class Reshaped(Source):
    """Files and streams are reshaped batch by batch, unless an expression looks across rows."""

    source: Source
    reshape: Reshape
    is_row_wise: bool

    def schema(self, expected: Sequence[str]) -> pl.Schema:
        stored = self.source.schema([*self.reshape.origins(expected), *self.reshape.inputs])
        return self.reshape.of_plan(pl.LazyFrame(schema=stored)).collect_schema()

    def names(self, expected: Sequence[str]) -> list[str]:
        return self.schema(expected).names()

    def head(self, names: Sequence[str]) -> pl.DataFrame:
        stored = self.source.head([*self.reshape.origins(names), *self.reshape.inputs])
        return self._of_rows(stored).head(names)

    def rows(self) -> int | None:
        rows = self.source.rows()
        return rows and rows * max(len(self.reshape.models), 1)

    def repeatable(self) -> Source:
        return replace(self, source=self.source.repeatable())

    def derive(self, job: Job, derive: Derive) -> Frame:
        if not self.is_row_wise:
            rows = self.read([*job.keys, *job.typed], job.numbers).lazy()
            rows = reduce(lambda plan, reshape: reshape.of_plan(plan), job.reshapes, rows)
            return FrameSource(rows.collect()).derive(replace(job, reshapes=()), derive)
        schema = self.schema(job.columns)
        computed = [name for name in job.groups if name in self.reshape.computed]

        def finish(counts: Counts) -> pl.DataFrame:
            return restore_groups(derive(counts), schema, job.groups if computed else ())

        return self.source.derive(replace(job, reshapes=(self.reshape, *job.reshapes)), finish)

    def read(
        self, keys: Sequence[str], numbers: Sequence[str] = (), *, others: bool = False
    ) -> pl.DataFrame:
        inputs, schema = self.reshape.inputs, self.reshape.schema
        stored = self.source.read(
            self.reshape.origins(keys) + list(inputs),
            self.reshape.origins(numbers) + [name for name in inputs if schema[name].is_float()],
            others=others,
        )
        # A text file's times are read as keys, which stay text.
        times = [
            name
            for name in inputs
            if schema[name] == pl.Datetime and stored[name].dtype == pl.String
        ]
        stored = stored.with_columns(column(name).str.to_datetime() for name in times)
        return self._of_rows(stored).read(keys, numbers, others=others)

    def _of_rows(self, stored: pl.DataFrame) -> FrameSource:
        return FrameSource(self.reshape.of_plan(self.reshape.widened(stored, stored.height).lazy()))


def reshaped(
    source: Source,
    computed: Mapping[str, pl.Expr] | None = None,
    where: pl.Expr | None = None,
    models: Mapping[str, Mapping[str, str]] | None = None,
    expected: Sequence[str] = (),
    stacked_as: str = MODEL,
) -> Source:
    """The columns that are `expected` help to find the header of a text file."""
    reshape = Reshape((), computed or {}, where, models or {}, stacked_as=stacked_as)
    if reshape.where is None and not reshape.computed and not reshape.models:
        return source
    expressions = [*reshape.expressions, *([] if where is None else [where.alias(KEPT)])]
    roots = [name for expression in expressions for name in expression.meta.root_names()]
    schema = source.schema([*roots, *expected])
    require_columns(
        [*roots, *(n for own in reshape.models.values() for n in own.values())], schema.names()
    )
    inputs, is_row_wise = _probe(expressions, schema)
    if where is not None and schema.to_frame().select(where).dtypes != [pl.Boolean]:
        raise InputError("where= does not fit the table: it must be true or false for a row.")
    if isinstance(source, FrameSource):
        plan = reshape.of_plan(source.frame.lazy())
        return FrameSource(
            plan if isinstance(source.frame, pl.LazyFrame) else plan.collect(engine="in-memory")
        )
    return Reshaped(source, replace(reshape, inputs=inputs, schema=schema), is_row_wise)


def _probe(expressions: list[pl.Expr], schema: pl.Schema) -> tuple[tuple[str, ...], bool]:
    """Which columns Polars asks of a scan, and whether the first row needs no other rows."""
    schema = pl.Schema({**schema, EVERY_ROW: pl.Null()})
    asked: list[tuple[list[str], int | None]] = []

    def scan(names: list[str] | None, _: Any, rows: int | None, __: Any) -> Iterator[pl.DataFrame]:
        asked.append((names or schema.names(), rows))
        yield pl.DataFrame(schema={name: schema[name] for name in asked[0][0]})

    try:
        plan = register_io_source(scan, schema=schema).select(*expressions, column(EVERY_ROW))
        plan.head(1).collect()
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"An expression does not fit the table: {reason}") from None
    names, rows = asked[0]
    return tuple(name for name in names if name != EVERY_ROW), rows is not None
