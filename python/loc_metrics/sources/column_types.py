"""Arrow's types as Polars has them, and those that it cannot hold."""

import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import BINARY, is_list, plain_type
from loc_metrics.errors import InputError


def polars_schema(schema: pa.Schema) -> pl.Schema:
    """A column that Polars has no type for is an Object, and refused only if it is read."""
    return pl.Schema({field.name: polars_type(field.type) for field in schema})


def polars_type(arrow_type: pa.DataType) -> pl.DataType:
    if is_foreign(arrow_type):
        return pl.Object()
    return pl.Series(pa.nulls(0, plain_type(arrow_type))).dtype


def require_known_types(schema: pa.Schema) -> None:
    for field in schema:
        if is_foreign(field.type) or b"pandas." in (field.metadata or {}).get(
            b"ARROW:extension:name", b""
        ):
            raise InputError(
                f"Column {field.name!r} holds periods, intervals or a union of types. "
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


def is_foreign(arrow_type: pa.DataType) -> bool:
    if pa.types.is_dictionary(arrow_type):
        return is_foreign(arrow_type.value_type)
    return (
        getattr(arrow_type, "extension_name", "").startswith("pandas.")
        or pa.types.is_interval(arrow_type)
        or pa.types.is_union(arrow_type)
        or pa.types.is_decimal256(arrow_type)
        or any(is_foreign(arrow_type.field(i).type) for i in range(arrow_type.num_fields))
    )
