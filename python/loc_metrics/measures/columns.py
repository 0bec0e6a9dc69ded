"""From the names, expressions and selectors that a call gives to columns that can be counted."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import polars as pl

from loc_metrics.core.series import column
from loc_metrics.errors import InputError, listed, require_columns
from loc_metrics.sources.base import Source
from loc_metrics.sources.reshaped import reshaped

Column: TypeAlias = str | pl.Expr
Columns: TypeAlias = Column | Sequence[Column]


def expression(given: Column) -> pl.Expr:
    return column(given) if isinstance(given, str) else given


def describe(given: Column) -> str:
    """What messages call it, so that none blames a column for what was made from it."""
    return given if isinstance(given, str) else str(given)


def each_of(given: Any) -> list[Any]:
    if isinstance(given, Mapping):
        return list(given.values())
    if isinstance(given, Iterable) and not isinstance(given, str | pl.Expr | pl.Series):
        return list(given)
    return [] if given is None else [given]


class Table:
    """A source, and the columns that must be computed before it is counted."""

    def __init__(self, source: Source, expected: Iterable[Any]) -> None:
        self.source = source
        self.expected = [name for name in expected if isinstance(name, str)]
        self.computed: dict[str, pl.Expr] = {}

    @cached_property
    def schema(self) -> pl.Schema:
        return self.source.schema(self.expected)

    def dtype(self, given: Column) -> pl.DataType:
        if isinstance(given, pl.Expr):
            return self._schema_of(given).dtypes()[0]
        require_columns([given], self.schema.names())
        return self.schema[given]

    def first_value(self, given: Column) -> Any:
        """The first value that is not null, from the first rows."""
        source = reshaped(self.source, {"\x1f": expression(given)}, expected=self.expected)
        values = source.head(["\x1f"]).to_series().drop_nulls()
        return values[0] if len(values) else None

    def prepare(self, made: pl.Expr, title: str) -> str:
        """A column that others are computed from, and that is computed only once."""
        name = f"{title} as a vector"
        if name not in self.schema:
            self.source = reshaped(self.source, {name: made}, expected=self.expected)
            del self.schema
        return name

    def expand(self, argument: str, given: Any) -> dict[str, Column]:
        """Each column under its title: its name, or its expression's."""
        found: dict[str, Column] = {}
        for item in each_of(given):
            for title, own in self._titled(argument, item).items():
                if describe(found.setdefault(title, own)) != describe(own):
                    raise InputError(f"{argument}= has two columns called {title!r}. Alias one.")
        return found

    def one(self, argument: str, given: Any) -> Column:
        found = self.expand(argument, given)
        if len(found) != 1:
            raise InputError(f"{argument}= takes one column here, not {listed(found)}.")
        return next(iter(found.values()))

    def add(self, given: Column, name: str | None = None) -> str:
        """The name to count it by. A stored column keeps its own, unless a group has taken that."""
        if isinstance(given, str) and given not in self.computed:
            return given
        name = name if name is not None else str(expression(given))
        while name in self.computed and not self.computed[name].meta.eq(expression(given)):
            name += "'"
        self.computed[name] = expression(given)
        return name

    def _titled(self, argument: str, given: Any) -> dict[str, Column]:
        if isinstance(given, str):
            return {given: given}
        if not isinstance(given, pl.Expr):
            raise InputError(
                f"{argument}= takes names of columns or Polars expressions, not a "
                f"{type(given).__name__}. Add the values to the table as a column."
            )
        if given.meta.is_column():
            return {given.meta.output_name(): given.meta.output_name()}
        titles = self._schema_of(given).names()
        if not titles:
            raise InputError(f"{argument}= selects none of the columns {listed(self.schema, 60)}.")
        if given.meta.is_column_selection():
            return {title: title for title in titles}
        if len(titles) == 1:
            return {titles[0]: given}
        return {title: pl.struct(given).struct.field(title) for title in titles}

    def _schema_of(self, given: pl.Expr) -> pl.Schema:
        require_columns(given.meta.root_names(), self.schema.names())
        try:
            return pl.LazyFrame(schema=self.schema).select(given).collect_schema()
        except pl.exceptions.PolarsError as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"{given} does not fit the table: {reason}") from None
