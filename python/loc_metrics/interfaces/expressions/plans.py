"""The parts from which the expressions are put together.

An expression is built before its columns' types are known, and cannot see its group. So it is
Polars' own aggregates, and then one Python call that derives the metric for many groups at once.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl
import polars.selectors as cs

from loc_metrics.core.arrays import Array
from loc_metrics.core.coded import Coded, encode
from loc_metrics.core.groups import to_series
from loc_metrics.core.labels import Label, Spelled, folded
from loc_metrics.core.numbers import read_numbers, read_weights
from loc_metrics.core.series import TEXT, is_whole, series_to_arrow
from loc_metrics.core.unstable import Int128, own_categories
from loc_metrics.errors import InputError
from loc_metrics.measures.columns import Column, describe, expression, is_same

Type: TypeAlias = pl.DataType | pl.datatypes.DataTypeClass

GROUP = "loc__group"


# The inputs


def named(truth: pl.Expr, outputs: Mapping[str, Column], weight: Column | None) -> list[pl.Expr]:
    """The truth, the model's outputs and any weight, under the names that messages give them."""
    inputs = {"truth": truth, **outputs, **({} if weight is None else {"weight": weight})}
    for role, given in inputs.items():
        if not isinstance(given, str | pl.Expr):
            raise InputError(f"The {role} must be a column's name or an expression, not {given!r}.")
    true = _as_stored(truth)
    if any(is_same(_as_stored(output), true) for output in outputs.values()):
        raise InputError(
            f"Column {describe(true)!r} is the truth, so it would be scored against itself. "
            "Pass the model's column."
        )
    names = [describe(_as_stored(given)) for given in inputs.values()]
    names = names if len(set(names)) == len(names) else list(inputs)
    return [expression(v).alias(name) for v, name in zip(inputs.values(), names, strict=True)]


def _as_stored(given: Column) -> Column:
    """The name of a column that is taken as it is, and else the expression."""
    if isinstance(given, str) or not given.meta.is_column_selection(allow_aliasing=True):
        return given
    return given.meta.undo_aliases().meta.output_name(raise_if_undetermined=False) or given


def name_of(column: pl.Expr) -> str:
    return column.meta.output_name()


def as_coded(labels: pl.Series) -> tuple[str, Coded]:
    return labels.name, encode(series_to_arrow(labels))


# Types. A column of a wrong type becomes nulls here, so that a check can name the fault.


def type_from(column: pl.Expr, choose: Callable[[pl.DataType], Type]) -> pl.DataTypeExpr:
    """A type that depends on the column's. Polars finds it by a trial run, while planning."""
    trial = column.map_batches(lambda rows: pl.Series(dtype=choose(rows.dtype)).clear(len(rows)))
    return pl.dtype_of(trial)


def field_types(struct: pl.DataType) -> list[Type]:
    assert isinstance(struct, pl.Struct)
    return [field.dtype for field in struct.fields]


def is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


def integers(dtype: pl.DataType) -> Type:
    if dtype.is_integer():
        return dtype
    if not is_number(dtype):
        return pl.Null
    return pl.UInt8 if dtype == pl.Boolean else Int128 if dtype.is_decimal() else pl.Int64


def codes() -> pl.Categorical:
    return own_categories("loc_metrics")


def coded(labels: pl.Expr) -> pl.Expr:
    """Text as codes, which Polars reads from Parquet without building the text."""
    return labels.cast(type_from(labels, lambda dtype: codes() if dtype == pl.String else dtype))


def plain(labels: pl.Expr) -> pl.Expr:
    """Labels as text or integers, with null for NaN. A fraction is refused elsewhere."""
    dtype = type_from(
        labels, lambda dtype: pl.String if isinstance(dtype, TEXT) else integers(dtype)
    )
    return labels.cast(dtype, strict=False)


def has_label(labels: pl.Expr, label: Label) -> pl.Expr:
    """Null where there is no label. Polars would refuse text beside a number before we say why."""
    if not isinstance(label, str):
        return labels.cast(type_from(labels, integers), strict=False) == int(label)
    as_text = plain(labels).cast(pl.String) == str(label)
    if not isinstance(label, Spelled) or isinstance(number := folded(label), str):
        return as_text
    is_text = pl.dtype_of(plain(labels)).matches(cs.string())
    return pl.when(is_text).then(as_text).otherwise(has_label(labels, int(number)))


def numeric(numbers: pl.Expr) -> pl.Expr:
    """Numbers in their own type, and Booleans as 0 and 1."""

    def choose(dtype: pl.DataType) -> Type:
        return pl.Float64 if dtype.is_decimal() else dtype if dtype.is_float() else integers(dtype)

    return numbers.cast(type_from(numbers, choose), strict=False)


def floats(numbers: pl.Expr) -> pl.Expr:
    return numeric(numbers).cast(pl.Float64)


# Aggregates


@dataclass(frozen=True)
class Check:
    """`evidence` is an aggregate, and `inspect` raises if that of some groups shows a fault."""

    evidence: pl.Expr
    inspect: Callable[[pl.Series], object]


def without_rows(column: pl.Expr) -> pl.Expr:
    """An aggregate that costs nothing, and brings the column's type to Python: an empty list."""
    return pl.dtype_of(column).wrap_in_list().default_value()


def type_check(column: pl.Expr, inspect: Callable[[pl.Series], object]) -> Check:
    """`inspect` is shown the column without any rows."""
    return Check(without_rows(column), lambda lists: inspect(items_of(lists)))


def range_check(numbers: pl.Expr, is_needed: pl.Expr, inspect: Callable[[Array], object]) -> Check:
    """`inspect` is given each group's least and greatest needed number, and NaN for any null."""
    needed = pl.when(is_needed).then(floats(numbers).fill_null(math.nan))

    def inspect_ends(ends: pl.Series) -> None:
        inspect(pl.concat(ends.struct.unnest().get_columns()).drop_nulls().to_numpy())

    return Check(pl.struct(least=needed.min(), greatest=needed.nan_max()), inspect_ends)


def number_check(column: pl.Expr) -> Check:
    return type_check(column, lambda empty: read_numbers(series_to_arrow(empty), name_of(column)))


def weight_checks(weight: pl.Expr | None) -> list[Check]:
    if weight is None:
        return []

    def inspect(ends: Array) -> None:
        read_weights(pl.Series(ends).to_arrow(), name_of(weight))

    return [number_check(weight), range_check(weight, pl.lit(True), inspect)]


def totals(whole: pl.Expr, parts: Sequence[pl.Expr], weight: pl.Expr | None) -> list[pl.Expr]:
    """The weight of the rows that `whole` chooses, and of those that each of its parts does."""
    if weight is None:
        # Booleans add up fastest, but in 32 bits. Bytes add up in 64, which shows an overflow.
        return [whole.cast(pl.UInt8).sum(), *(part.sum() for part in parts)]
    wide = type_from(weight, lambda dtype: Int128 if is_whole(dtype) else pl.Float64)
    weight = numeric(weight).cast(wide)
    # A rolling sum subtracts the rows that leave, so where none is left it may not be quite 0.
    return [
        ((chosen * weight).sum() * (chosen & (weight > 0)).any()).abs()
        for chosen in (whole, *parts)
    ]


def read_totals(sums: Sequence[pl.Series]) -> list[Array]:
    whole, *parts = (read_weights(series_to_arrow(total), "weight") for total in sums)
    if sums[-1].dtype == pl.UInt32 and whole.max(initial=0) >= 2**32:
        raise InputError("A group has more rows than Polars counts. Pass weight=pl.lit(1).")
    return [whole, *parts]


def gathered(columns: Sequence[pl.Expr]) -> list[pl.Expr]:
    """Each group's rows, as a list for each column.

    Polars streams this only if their order is free, but several lists must be in one order. It
    would stream one list of structs, but takes fifty times as long for that in many groups.
    """
    return [column.implode(maintain_order=len(columns) > 1) for column in columns]


def items_of(lists: pl.Series) -> pl.Series:
    return lists.explode(empty_as_null=False)


def rows_of(lists: Sequence[pl.Series], names: Sequence[str]) -> pl.DataFrame:
    """The rows that `gathered` held, with the number of their group in the column GROUP."""
    numbers = np.arange(len(lists[0]), dtype=np.min_scalar_type(len(lists[0])))
    group = np.repeat(numbers, lists[0].list.len().to_numpy())
    return pl.DataFrame({**dict(zip(names, map(items_of, lists), strict=True)), GROUP: group})


class ExpressionInputError(InputError):
    """Polars raises an error anew, with the whole internal expression added. This leaves it out."""

    def __init__(self, message: str) -> None:
        super().__init__(message.partition("\n\nThis error occurred in")[0])


def in_python(
    column: pl.Expr, function: Callable[[pl.Series], pl.Series], dtype: Type | pl.DataTypeExpr
) -> pl.Expr:
    """The function's result for each of the column's values, which Polars may pass in batches."""

    def run(batch: pl.Series) -> pl.Series:
        try:
            return function(batch)
        except InputError as error:
            raise ExpressionInputError(str(error)) from None

    return column.map_batches(run, dtype, is_elementwise=True)


def as_result(columns: Mapping[str, Array]) -> pl.Series:
    """One column as it is, and several as a struct."""
    results = [to_series(*column) for column in columns.items()]
    return results[0] if len(results) == 1 else pl.DataFrame(results).to_struct()


def derived(
    aggregates: Sequence[pl.Expr],
    checks: Sequence[Check],
    derive: Callable[[list[pl.Series]], pl.Series],
    dtype: Type | pl.DataTypeExpr = pl.Float64,
) -> pl.Expr:
    """What `derive` makes of the aggregates of some groups, once the checks have passed."""

    def evaluate(groups: pl.Series) -> pl.Series:
        columns = groups.struct.unnest().get_columns()
        for check, evidence in zip(checks, columns[len(aggregates) :], strict=True):
            check.inspect(evidence)
        return derive(columns[: len(aggregates)])

    fields = [*aggregates, *(check.evidence for check in checks)]
    struct = pl.struct(field.alias(str(place)) for place, field in enumerate(fields))
    return in_python(struct, evaluate, dtype)
