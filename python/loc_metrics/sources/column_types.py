"""The types that columns have in a schema, and bringing each batch's arrays to them."""

import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import is_list, is_text
from loc_metrics.errors import InputError
from loc_metrics.sources.spelling import MARKERS, parse_numbers

BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?"
# A leading zero marks a code, and more digits than an integer holds an id.
SPELLINGS = (
    (r"-?(0|[1-9]\d{0,17})", pa.int64()),
    (r"[+-]?(((0|[1-9]\d{0,17})(\.\d*)?|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity))", pa.float64()),
    (r"(?i:true|false)", pa.bool_()),
    (r"\d{4}-\d\d-\d\d", pa.date32()),
    (rf"{TIME}|\d{{4}}-\d\d-\d\d", pa.timestamp("us")),
    (rf"{TIME}(Z|[+-]\d\d(:?\d\d)?)", pa.timestamp("us", "UTC")),
)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Without dictionaries and views. Hive and Impala store text as plain binary."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    if is_list(kind) and not pa.types.is_fixed_size_list(kind):
        return pa.large_list(plain_type(kind.value_type))
    return pa.large_string() if is_text(kind) or kind in BINARY else kind


def polars_schema(schema: pa.Schema) -> pl.Schema:
    """A column that Polars has no type for is an Object, and refused only if it is read."""
    return pl.Schema(
        (field.name, pl.Object() if is_foreign(field.type) else _dtype(plain_type(field.type)))
        for field in {field.name: field for field in schema}.values()
    )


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


def decoded(column: pa.Array) -> pa.Array:
    """Plain values: Polars would add a dictionary's to the user's global categories."""
    if not isinstance(column, pa.DictionaryArray):
        return column
    # Arrow cannot gather from views.
    return column.dictionary.cast(plain_type(column.type)).take(column.indices)


def judge_type(text: pa.Array, decimal_comma: bool) -> pa.DataType:
    """The type that the first fields of a column are spelt in."""
    fields = pl.Series(decoded(text)).cast(pl.String).drop_nulls()
    fields = fields.filter(~fields.is_in(MARKERS))
    fields = fields.str.replace(",", ".", literal=True) if decimal_comma else fields
    fitting = (kind for form, kind in SPELLINGS if fields.str.contains(f"^(?:{form})$").all())
    return next(fitting, pa.large_string()) if len(fields) else pa.large_string()


def as_type(name: str, column: pa.Array, kind: pa.DataType, decimal_comma: bool) -> pa.Array:
    """Text is parsed, and numbers widen if they must. Any other mismatch is refused."""
    column = decoded(as_key(name, column))
    if column.type == kind or pa.types.is_null(kind):
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    try:
        if is_text(column.type) and not is_text(kind):
            column = _parsed(name, column, kind, decimal_comma)
        schemas = [pa.schema({name: plain_type(own)}) for own in (kind, column.type)]
        return column.cast(pa.unify_schemas(schemas, promote_options="permissive").field(0).type)
    except (InputError, pa.ArrowException) as error:
        raise InputError(
            f"Column {name!r} holds {_dtype(kind)} in the first rows, but not in all: {error} "
            "Mend the value, or name it in nulls= if it stands for none."
        ) from None


def _parsed(name: str, text: pa.Array, kind: pa.DataType, decimal_comma: bool) -> pa.Array:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return parse_numbers(text, name, decimal_comma)
    fields = pl.Series(text)
    fields = fields.set(fields.is_in(MARKERS).fill_null(False), None)
    if pa.types.is_timestamp(kind):
        fields = fields.str.replace(r"(\.\d{6})\d+", "${1}")
    return fields.to_arrow().cast(kind)


def _dtype(kind: pa.DataType) -> pl.DataType:
    return pl.Series(pa.nulls(0, kind)).dtype


def is_foreign(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return is_foreign(kind.value_type)
    return (
        getattr(kind, "extension_name", "").startswith("pandas.")
        or pa.types.is_interval(kind)
        or pa.types.is_union(kind)
        or pa.types.is_decimal256(kind)
        or any(is_foreign(kind.field(i).type) for i in range(kind.num_fields))
    )
