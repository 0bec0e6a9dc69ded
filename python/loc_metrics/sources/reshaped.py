"""A source with computed columns, a filter, or its rows once for each model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from loc_metrics.core.series import column, series_to_arrow
from loc_metrics.core.unstable import register_io_source
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.counting.reshaping import (
    KEPT,
    MODEL,
    Convert,
    Reshape,
    refusing_misfits,
    require_stackable,
)
from loc_metrics.errors import InputError, require_columns
from loc_metrics.sources.base import Derive, Frame, Names, Source
from loc_metrics.sources.frames import FrameSource, restore_groups

EVERY_ROW = "\x1frows"


@dataclass(frozen=True)
class Reshaped(Source):
    """Files and streams are reshaped batch by batch, as they are counted."""

    source: Source
    reshape: Reshape

    @property
    def convert(self) -> Convert:
        return self.reshape.convert

    def schema(self, expected: Names) -> pl.Schema:
        outline = self.source.schema([*self.reshape.origins(expected), *self.reshape.inputs])
        return self._made_from(outline | {n: self.reshape.schema[n] for n in self.reshape.inputs})

    def types(self, names: Names, expected: Names = ()) -> pl.Schema:
        reshape = self.reshape
        origins = reshape.origins(names)
        scores = () if set(origins) == set(names) else reshape.numbers
        stored = self.source.types([*origins, *scores], reshape.origins(expected))
        made = self._made_from({**reshape.schema, **stored})
        return pl.Schema({name: made[name] for name in names})

    def why_text(self, names: Names) -> str:
        return self.source.why_text(self.reshape.origins(names))

    def names(self, expected: Names) -> list[str]:
        return self.schema(expected).names()

    def head(self, names: Names) -> pl.DataFrame:
        stored = self.source.head([*self.reshape.origins(names), *self.reshape.inputs])
        with refusing_misfits():
            return self._of_rows(stored).head(names)

    def rows(self) -> int | None:
        rows = self.source.rows()
        return rows and rows * max(len(self.reshape.models), 1)

    def repeatable(self) -> Source:
        return replace(self, source=self.source.repeatable())

    def derive(self, job: Job, derive: Derive) -> Frame:
        computed = [name for name in job.groups if name in self.reshape.computed]
        made = self._made_from(self.reshape.schema) if computed else {}
        types = {name: made[name] for name in computed}

        def finish(counts: Counts) -> pl.DataFrame:
            return restore_groups(derive(counts), types, job.groups)

        return self.source.derive(replace(job, reshapes=(self.reshape, *job.reshapes)), finish)

    def read(self, keys: Names, numbers: Names = (), *, others: bool = False) -> pl.DataFrame:
        reshape = self.reshape
        stored = self.source.read(
            [*reshape.origins(keys), *reshape.typed],
            [*reshape.origins(numbers), *reshape.numbers],
            others=others,
        )
        with refusing_misfits():
            return self._of_rows(stored).read(keys, numbers, others=others)

    def lazy(
        self, names: Names, *, text: Names = (), labels: Names = (), sets: Names = ()
    ) -> pl.LazyFrame:
        reshape = self.reshape
        stored = self.source.lazy(
            [*reshape.origins(names), *reshape.inputs],
            text=[name for name in reshape.origins(text) if name not in reshape.inputs],
            labels=reshape.origins(labels),
            sets=reshape.origins(sets),
        )
        return FrameSource(reshape.of_plan(reshape.padded(stored))).lazy(names)

    def _made_from(self, stored: Mapping[str, pl.DataType]) -> pl.Schema:
        return self.reshape.of_plan(pl.LazyFrame(schema=stored)).collect_schema()

    def _of_rows(self, stored: pl.DataFrame) -> FrameSource:
        types = {name: self.reshape.schema[name] for name in self.reshape.typed}
        typed = [
            pl.Series(name, self.convert(name, series_to_arrow(stored[name], False), dtype))
            for name, dtype in types.items()
        ]
        rows = self.reshape.padded(stored.with_columns(typed).lazy())
        return FrameSource(self.reshape.of_plan(rows))


def reshaped(
    source: Source,
    computed: Mapping[str, pl.Expr] | None = None,
    where: pl.Expr | None = None,
    models: Mapping[str, Mapping[str, str]] | None = None,
    expected: Names = (),
    stacked_as: str = MODEL,
    settled: Names = (),
    numbers: Names = (),
) -> Source:
    """The source as a `Reshape` changes it. Expressions see the settled types of their columns.

    Args:
        expected: Columns that help to find the header of a text file.
        settled: Columns that are to arrive in their settled types, though no expression reads them.
        numbers: Columns that the expressions read as scores, which need no settling.
    """
    reshape = Reshape(source.convert, computed or {}, where, models or {}, stacked_as)
    if where is None and not (computed or models or settled):
        return source
    source = source.pinned()
    expressions = [*reshape.expressions, *([] if where is None else [where.alias(KEPT)])]
    named = [name for expression in expressions for name in expression.meta.root_names()]
    named += settled
    stacked = [name for model in reshape.models.values() for name in model.values()]
    expected = [*named, *numbers, *expected]
    schema = dict(source.schema(expected))
    require_columns([*named, *stacked], [*schema, *reshape.computed.keys() - set(named)])
    # Text holds scores only once it is parsed.
    schema |= {name: pl.Float64() for name in numbers if schema.get(name) in (pl.String, pl.Null)}

    # A selector such as `pl.col(pl.Float64)` may take other columns once those are settled.
    typed: list[str] = []
    inputs, is_row_wise = named, True
    while True:
        typed += [name for name in dict.fromkeys(inputs) if name not in (*typed, *numbers)]
        schema |= source.types(typed, expected)
        with refusing_misfits(source.why_text(typed)):
            inputs, is_row_wise = _needs_of(expressions, schema)
        if set(inputs) <= {*typed, *numbers}:
            break

    if where is not None:
        (dtype,) = pl.LazyFrame(schema=schema).select(where).collect_schema().dtypes()
        if dtype not in (pl.Boolean, pl.Null):
            raise InputError("where= does not fit the table: it must be true or false for a row.")
    if isinstance(source, FrameSource):
        return _reshaped_frame(source.frame, reshape)
    reshape = replace(
        reshape,
        schema=schema,
        typed=tuple(typed),
        numbers=tuple(name for name in inputs if name not in typed),
        settled=tuple(settled),
        is_row_wise=is_row_wise,
    )
    return Reshaped(source, reshape)


def _reshaped_frame(frame: Frame, reshape: Reshape) -> FrameSource:
    plan = reshape.of_plan(frame.lazy())
    schema = plan.collect_schema()
    for name in reshape.shared_names:
        require_stackable({model[name]: schema[model[name]] for model in reshape.models.values()})
    if isinstance(frame, pl.LazyFrame):
        return FrameSource(plan)
    with refusing_misfits():
        return FrameSource(plan.collect(engine="in-memory"))


def _needs_of(
    expressions: list[pl.Expr], schema: Mapping[str, pl.DataType]
) -> tuple[list[str], bool]:
    """The columns that the expressions read, and whether each row can be computed on its own.

    Only Polars' planner knows: `Expr.meta.root_names` omits the columns of a selector, and
    `Expr.meta.is_row_separable` fails on selectors and Python functions. Without the answers, an
    expression would load every column of every row. So we plan the first row of a table that has
    none, and note what Polars asks of that table: which columns, and one row or all.
    """
    schema = {**schema, EVERY_ROW: pl.Null()}
    requests: list[tuple[list[str], int | None]] = []

    def scan(names: list[str] | None, _: Any, rows: int | None, __: Any) -> Iterator[pl.DataFrame]:
        names = names or list(schema)
        requests.append((names, rows))
        yield pl.DataFrame(schema={name: schema[name] for name in names})

    plan = register_io_source(scan, schema=schema).select(*expressions, column(EVERY_ROW))
    plan.head(1).collect()
    names, rows = requests[0]
    return [name for name in names if name != EVERY_ROW], rows is not None
