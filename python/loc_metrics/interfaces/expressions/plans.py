"""The parts from which the expressions are put together.

An expression is built before its columns' types are known, and cannot see its group. So it is
Polars' own aggregates, and then one call that derives the metric for a batch of groups.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.groups import to_series
from loc_metrics.core.numbers import read_weights
from loc_metrics.core.series import TEXT, column, is_whole, series_to_arrow
from loc_metrics.core.unstable import Int128, own_categories
from loc_metrics.errors import InputError

Column: TypeAlias = str | pl.Expr
Type: TypeAlias = pl.DataType | pl.datatypes.DataTypeClass

GROUP = "loc__group"


def named(inputs: Mapping[str, Column | None]) -> dict[str, pl.Expr]:
    """The inputs that were given, by role. They keep their own names for messages, if distinct."""
    given = {role: _expression(role, value) for role, value in inputs.items() if value is not None}
    names = [e.meta.output_name(raise_if_undetermined=False) or role for role, e in given.items()]
    if len(set(names)) < len(names):
        names = list(given)
    return {role: given[role].alias(name) for role, name in zip(given, names, strict=True)}


def _expression(role: str, given: Column) -> pl.Expr:
    if not isinstance(given, str | pl.Expr):
        raise InputError(f"The {role} must be a column's name or an expression, not {given!r}.")
    return column(given) if isinstance(given, str) else given


def name_of(expression: pl.Expr) -> str:
    return expression.meta.output_name()


def type_from(expression: pl.Expr, choose: Callable[[pl.DataType], Type]) -> pl.DataTypeExpr:
    """A type that depends on the expression's. Polars finds it by a trial run, while planning."""
    trial = expression.map_batches(
        lambda rows: pl.Series(dtype=choose(rows.dtype)).clear(len(rows))
    )
    return pl.dtype_of(trial)


def codes() -> pl.Categorical:
    return own_categories("loc_metrics")


def coded(labels: pl.Expr) -> pl.Expr:
    """Text as codes, which Polars reads from Parquet without building the text."""
    return labels.cast(type_from(labels, lambda dtype: codes() if dtype == pl.String else dtype))


def plain(labels: pl.Expr) -> pl.Expr:
    """Labels as text or integers, with null for NaN. What is neither is refused elsewhere."""

    def choose(dtype: pl.DataType) -> Type:
        if isinstance(dtype, TEXT):
            return pl.String
        return dtype if dtype.is_integer() else Int128 if dtype.is_decimal() else pl.Int64

    return labels.cast(type_from(labels, choose), strict=False)


def totals(whole: pl.Expr, parts: Sequence[pl.Expr], weight: pl.Expr | None) -> list[pl.Expr]:
    """The weight of the rows that `whole` chooses, and of those that each of its parts does."""
    if weight is None:
        # Booleans add up fastest, but in 32 bits. Bytes add up in 64, which shows an overflow.
        return [whole.cast(pl.UInt8).sum(), *(part.sum() for part in parts)]
    wide = type_from(weight, lambda dtype: Int128 if is_whole(dtype) else pl.Float64)
    return [(chosen * weight.cast(wide, strict=False)).sum() for chosen in (whole, *parts)]


def read_totals(sums: Sequence[pl.Series]) -> list[Array]:
    whole, *parts = (read_weights(series_to_arrow(own), "weight") for own in sums)
    if sums[-1].dtype == pl.UInt32 and whole.max(initial=0) >= 2**32:
        raise InputError("A group has more rows than Polars counts. Pass weight=pl.lit(1).")
    return [whole, *parts]


def gathered(inputs: Sequence[pl.Expr]) -> pl.Expr:
    """Each group's rows. Polars streams this only if their order is free."""
    return pl.struct(inputs).implode(maintain_order=False)


def rows_of(lists: pl.Series) -> pl.DataFrame:
    """The rows that `gathered` held, with the number of their group in the column GROUP."""
    numbers = np.arange(len(lists), dtype=np.min_scalar_type(len(lists)))
    group = pl.Series(GROUP, np.repeat(numbers, lists.list.len().to_numpy()))
    return lists.explode(empty_as_null=False).struct.unnest().hstack([group])


def derived(
    aggregates: Sequence[pl.Expr],
    derive: Callable[[list[pl.Series]], Mapping[str, Array]],
    dtype: Type | pl.DataTypeExpr = pl.Float64,
) -> pl.Expr:
    """`derive` takes the aggregates of some groups. Several results make a struct."""

    def evaluate(groups: pl.Series) -> pl.Series:
        results = [
            to_series(*result) for result in derive(groups.struct.unnest().get_columns()).items()
        ]
        return results[0] if len(results) == 1 else pl.DataFrame(results).to_struct()

    fields = pl.struct(aggregate.alias(str(i)) for i, aggregate in enumerate(aggregates))
    return fields.map_batches(evaluate, dtype, is_elementwise=True)
