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


def is_same(first: Column, second: Column) -> bool:
    """Whether they give the same values, whatever they are called."""
    first, second = (expression(given).meta.undo_aliases() for given in (first, second))
    return first.meta.eq(second)


def describe(given: Column) -> str:
    """What messages call it. None may blame a column for what was computed from it."""
    if isinstance(given, str):
        return given
    # An alias is the last step of an expression if taking it off and putting it on changes nothing.
    alias, steps = given.meta.output_name(raise_if_undetermined=False), given.meta.pop()
    if alias and steps and steps[0].alias(alias).meta.eq(given):
        return alias
    inputs = dict.fromkeys(given.meta.root_names())
    return f"computed from {', '.join(inputs)}" if inputs else "computed"


def each_of(given: Any) -> list[Any]:
    if isinstance(given, Mapping):
        return list(given.values())
    if isinstance(given, Iterable) and not isinstance(given, str | pl.Expr | pl.Series):
        return list(given)
    return [] if given is None else [given]


class Table:
    """A source, and the columns that must be computed before it is counted.

    `expected` are the columns that the call names, which help to find the header of a text file.
    `scores` are the stored columns that are read as scores, each file's in its own float type.
    """

    def __init__(self, source: Source, expected: Iterable[Any]) -> None:
        self.source = source
        self.expected = [name for name in expected if isinstance(name, str)]
        self.computed: dict[str, pl.Expr] = {}
        self.scores: list[str] = []
        self._read_by_user: set[str] = set()

    @cached_property
    def schema(self) -> pl.Schema:
        return self.source.schema(self.expected)

    def dtype(self, given: Column) -> pl.DataType:
        """Enough of its type to tell lists, structs, numbers and text apart."""
        if isinstance(given, pl.Expr):
            return self._schema_of(given).dtypes()[0]
        require_columns([given], self.schema.names())
        # A column that is empty in the first rows shows its type only later.
        outline = self.schema[given]
        return self.source.types([given], self.expected)[given] if outline == pl.Null else outline

    def with_columns(self, computed: Mapping[str, pl.Expr]) -> Source:
        scores = [name for name in self.scores if name not in self._read_by_user]
        return reshaped(self.source, computed, expected=self.expected, numbers=scores)

    def first_values(self, given: Column) -> pl.Series:
        """The values in the first rows that are not null."""
        name = self._free_name(describe(given))
        return self.with_columns({name: expression(given)}).head([name]).to_series().drop_nulls()

    def prepare(self, made: pl.Expr, title: str) -> str:
        """A column that others are computed from, and that is computed only once."""
        name = self._free_name(title)
        self.source = self.with_columns({name: made})
        del self.schema
        return name

    def expand(self, argument: str, given: Any) -> dict[str, Column]:
        """Each column under its title: its name, or its expression's."""
        found: dict[str, Column] = {}
        for item in each_of(given):
            for title, titled in self._titled(argument, item).items():
                if not is_same(found.setdefault(title, titled), titled):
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
        name = name if name is not None else self._free_name(describe(given))
        while name in self.computed and not is_same(self.computed[name], given):
            name = self._free_name(name + "'")
        self.computed[name] = expression(given)
        return name

    def _free_name(self, name: str) -> str:
        while name in self.schema:
            name += "'"
        return name

    def _titled(self, argument: str, given: Any) -> dict[str, Column]:
        if isinstance(given, str):
            return {given: given}
        if not isinstance(given, pl.Expr):
            raise InputError(
                f"{argument}= takes names of columns or Polars expressions, not a "
                f"{type(given).__name__}. Add the values to the table as a column. For arrays, "
                'a mapping such as {"truth": y, "p": proba} is a table.'
            )
        if given.meta.is_column():
            return {given.meta.output_name(): given.meta.output_name()}
        self._read_by_user.update(given.meta.root_names())
        titles = self._schema_of(given).names()
        if not titles:
            raise InputError(f"{argument}= selects none of the columns {listed(self.schema, 60)}.")
        if given.meta.is_column_selection():
            return {title: title for title in titles}
        if len(titles) == 1:
            return {titles[0]: given}
        fields = pl.struct(given).struct
        return {title: fields.field(title).alias(f"computed from {title}") for title in titles}

    def _schema_of(self, given: pl.Expr) -> pl.Schema:
        inputs = given.meta.root_names()
        require_columns(inputs, self.schema.names())
        schema = {**self.schema, **self.source.types(inputs, self.expected)}
        try:
            return pl.LazyFrame(schema=schema).select(given).collect_schema()
        except pl.exceptions.PolarsError as error:
            reason = str(error).partition("\n")[0]
            raise InputError(
                f"The expression {describe(given)!r} does not fit the table: {reason} "
                + self.source.why_text(inputs)
            ) from None
