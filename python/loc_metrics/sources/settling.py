"""The type of a column over all the rows of all files, and bringing each batch to that type.

Parquet, Arrow and Delta declare their types. Where those differ, or where nothing declares them,
as in text and JSON, the column is read once beforehand. Each task gathers `Evidence`, and the sum
of it gives the type. So neither the first file nor the first rows decide anything.
"""

from dataclasses import dataclass, field

import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import BINARY, decoded, is_list, is_text, plain_type
from loc_metrics.core.common_types import common_type, has_values, widened
from loc_metrics.core.series import series_to_arrow
from loc_metrics.errors import InputError
from loc_metrics.sources import spelling


@dataclass
class Evidence:
    """What some of a column's rows show about its type.

    Attributes:
        filled: The types of the batches that have a value, each with one file that has it.
        empty: The types of the batches that have none.
        fields: Of untyped text, the few fields that tell which type it can be.
    """

    filled: dict[pl.DataType, str] = field(default_factory=dict)
    empty: set[pl.DataType] = field(default_factory=set)
    fields: set[str] = field(default_factory=set)
    decimal_comma: bool = False

    def see(self, column: pa.Array, is_untyped: bool, file: str = "") -> None:
        distinct = getattr(column, "dictionary", column)
        if is_untyped and is_text(distinct.type):
            self.fields |= spelling.telling_fields(pl.Series(distinct), self.decimal_comma)
        elif has_values(values := pl.Series(decoded(as_key("", column)))):
            self.filled.setdefault(values.dtype, file)
        else:
            self.empty.add(values.dtype)

    def add(self, other: "Evidence") -> None:
        self.filled = other.filled | self.filled
        self.empty |= other.empty
        self.fields |= other.fields

    def dtype(self, name: str) -> pl.DataType:
        seen = dict(self.filled)
        if self.fields:
            seen[spelling.type_of_fields(self.fields, self.decimal_comma)] = "a text file"
        dtype = common_type(seen or self.empty)
        if dtype is None and seen:
            held = " and ".join(sorted(f"{dtype} in {file}" for dtype, file in seen.items()))
            raise InputError(f"Column {name!r} holds {held}. Give it one type in all files.")
        return pl.Null() if dtype is None else dtype


def as_type(
    name: str, column: pa.Array, dtype: pl.DataType, decimal_comma: bool = False
) -> pa.Array:
    """A batch of a column in its settled type. Text that stays text also stays coded."""
    column = as_key(name, column)
    if isinstance(column, pa.DictionaryArray):
        if dtype == pl.String and is_text(column.type.value_type):
            return column
        distinct = column.dictionary.cast(plain_type(column.type))
        return as_type(name, distinct, dtype, decimal_comma).take(column.indices)
    if is_text(column.type) and dtype != pl.String:
        column = spelling.parse(name, column, dtype, decimal_comma)
    values = pl.Series(name, column)
    if values.dtype == dtype:
        return column
    return series_to_arrow(widened(values, dtype), shares_text=False)


def polars_schema(schema: pa.Schema) -> pl.Schema:
    """A column that Polars has no type for is an Object, and refused only if it is read."""
    return pl.Schema({column.name: polars_type(column.type) for column in schema})


def polars_type(arrow_type: pa.DataType) -> pl.DataType:
    if _is_foreign(arrow_type):
        return pl.Object()
    return pl.Series(pa.nulls(0, plain_type(arrow_type))).dtype


def require_known_types(schema: pa.Schema) -> None:
    for column in schema:
        extension = (column.metadata or {}).get(b"ARROW:extension:name", b"")
        if _is_foreign(column.type) or b"pandas." in extension:
            raise InputError(
                f"Column {column.name!r} holds periods, intervals or a union of types. "
                "Cast it to text or dates first."
            )


def as_key(name: str, column: pa.Array) -> pa.Array:
    """A label or group column, with binary values as the text that they are."""
    if isinstance(column, pa.DictionaryArray):
        if column.type.value_type not in BINARY:
            return column
        values = as_key(name, column.dictionary)
        return pa.DictionaryArray.from_arrays(column.indices, values, safe=False)
    if isinstance(column, pa.ExtensionArray):
        return as_key(name, column.storage)
    if (column.type.value_type if is_list(column.type) else column.type) not in BINARY:
        return column
    try:
        return column.cast(plain_type(column.type))
    except pa.ArrowInvalid:
        raise InputError(
            f"Column {name!r} holds bytes that are not UTF-8 text. Encode them as text first."
        ) from None


def _is_foreign(arrow_type: pa.DataType) -> bool:
    """Whether Polars has no type for it."""
    if pa.types.is_dictionary(arrow_type):
        return _is_foreign(arrow_type.value_type)
    return (
        getattr(arrow_type, "extension_name", "").startswith("pandas.")
        or pa.types.is_interval(arrow_type)
        or pa.types.is_union(arrow_type)
        or pa.types.is_decimal256(arrow_type)
        or any(_is_foreign(arrow_type.field(i).type) for i in range(arrow_type.num_fields))
    )
