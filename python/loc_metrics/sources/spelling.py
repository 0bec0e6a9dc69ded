"""What the text in a field means: a label as typed, a number, or nothing."""

import re
from collections.abc import Collection, Sequence
from itertools import accumulate

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from loc_metrics.core.arrays import is_text, to_arrow, to_numpy
from loc_metrics.core.coded import encode
from loc_metrics.errors import InputError

WHOLE = r"^-?(0|[1-9][0-9]{0,17})(\.0+)?$"
FRACTION = r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$"
BOOLEAN = r"(?i)^(true|false|[01](\.0+)?)$"
TOTAL = re.compile(r"(?i:(?:grand |sub)?totals?:?|sum:?)")
# How R, spreadsheets, pandas and databases write a missing value. Python's None may be a class.
MARKERS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "None")
TIMESTAMP = "%Y-%m-%dT%H:%M:%S%.6f"

DATE = r"\d{4}-\d\d-\d\d"
TIME = rf"{DATE}[T ]\d\d:\d\d(:\d\d(\.\d+)?)?"
# A leading zero marks a code, and more digits than an integer holds an id.
DIGITS = r"(0|[1-9]\d{0,17})"
# A column has the first type whose pattern all its fields match.
PATTERNS: dict[str, pl.DataType] = {
    rf"^-?{DIGITS}$": pl.Int64(),
    rf"^[+-]?(({DIGITS}(\.\d*)?|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$": pl.Float64(),
    BOOLEAN: pl.Boolean(),
    rf"^{DATE}$": pl.Date(),
    rf"^({TIME}|{DATE})$": pl.Datetime("us"),
    rf"^{TIME}(Z|[+-]\d\d(:?\d\d)?)$": pl.Datetime("us", "UTC"),
}
# Short enough to be a version, a month such as 2024.10, or a diagnosis code.
SHORT_DECIMAL = r"^\d{1,4}(\.\d{1,2})?$"


def text_array(texts: Sequence[str]) -> pa.Array:
    """As `pa.array`, which imports pandas if it is installed."""
    encoded = [text.encode() for text in texts]
    offsets = np.array([0, *accumulate(map(len, encoded))], np.int32)
    return pa.StringArray.from_buffers(len(texts), *map(pa.py_buffer, (offsets, b"".join(encoded))))


def with_composed_accents(text: pa.Array) -> pa.Array:
    """By Polars, since PyArrow before 26 only takes accents apart."""
    return pl.Series(text).str.normalize("NFC").to_arrow().cast(text.type)


def clean_text(typed: pa.Array, keeps_empty: bool = False) -> pa.Array:
    """Without outer spaces, and null where nothing is left."""
    # Editors differ in how they compose accents, and nobody can see which was typed.
    composed = with_composed_accents(typed)
    fields = pc.utf8_trim_whitespace(composed)
    if fields != composed:
        # A quote after a space is not a quote to the reader.
        unquoted = pc.replace_substring_regex(composed, r'^\s+"(.*)"\s*$', r"\1")
        fields = pc.utf8_trim_whitespace(unquoted)
    is_null = _is_empty(fields)
    return _null_where(pc.and_not(is_null, _is_empty(typed)) if keeps_empty else is_null, fields)


def blank_out(column: pa.Array, spellings: Collection[str]) -> pa.Array:
    """Null in place of the values that are written so."""
    coded = encode(column)
    if pa.types.is_nested(coded.values.type):
        return column
    values = _null_where(_is_among(coded.values.cast(pa.large_string()), spellings), coded.values)
    return pa.DictionaryArray.from_arrays(to_arrow(coded.codes), values, safe=False)


def markers_in(values: pa.Array) -> list[str]:
    found = values.filter(pc.is_in(values, text_array(MARKERS))) if is_text(values.type) else None
    return [] if found is None else sorted(set(found.to_pylist()))


def has_more_than_markers(values: pa.Array) -> bool:
    """Whether there is a value that cannot stand for a missing one."""
    return bool(_without(pl.Series(values), MARKERS if is_text(values.type) else ()).count())


def parse_numbers(
    column: pa.Array, name: str, decimal_comma: bool = False, nulls: Collection[str] = ()
) -> pa.Array:
    """Integers if every field is written as one, and floats otherwise."""
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary_decode()
    fields = pc.ascii_trim(column, ' \t"')
    fields = _null_where(pc.is_in(fields, text_array(["", *MARKERS])), fields)
    if nulls:
        fields = _null_where(_is_among(fields, nulls), fields)
    if decimal_comma:
        _refuse_first(fields, r"\.", name, "which has a point although decimal_comma= is set.")
        fields = pc.replace_substring(fields, ",", ".")
    try:
        numbers = fields.cast(pa.float64())
    except pa.ArrowInvalid:
        _refuse_first(
            fields, r"^[+-]?\d*,\d+$", name, "with a comma. If it is a decimal, set decimal_comma=."
        )
        text = pl.Series(fields).drop_nulls()
        others = text.filter(text.cast(pl.Float64, strict=False).is_null())
        raise InputError(
            f"Column {name!r} holds {others.first()!r}, which is not a number."
        ) from None
    if all(field.lstrip("-").isdigit() for field in fields[:16].drop_null().to_pylist()):
        is_whole = pc.match_substring_regex(fields, r"^-?[0-9]{1,19}$")
        if pc.all(is_whole, min_count=0).as_py():
            whole = pl.Series(fields).cast(pl.Int64, strict=False)
            return whole.to_arrow() if whole.null_count() == fields.null_count else numbers
    return numbers


def telling_fields(text: pl.Series, decimal_comma: bool) -> set[str]:
    """A few fields that lead `type_of_fields` to the same type as all would, even among others."""
    text = text.drop_nulls()
    is_marker = text.is_in(MARKERS)
    telling, fields = set(text.filter(is_marker).unique()), text.filter(~is_marker)
    if fields.is_empty():
        return telling
    telling.add(fields[0])
    pointed = fields.str.replace(",", ".", literal=True) if decimal_comma else fields
    # A pattern that the first field fails needs no other field to rule it out.
    for pattern in (p for p in (*PATTERNS, SHORT_DECIMAL) if re.fullmatch(p, pointed[0])):
        misfits = fields.filter(~pointed.str.contains(pattern))
        is_short = pattern == SHORT_DECIMAL and misfits.is_empty()
        telling.update(fields.unique() if is_short else misfits.head(1))
    return telling


def type_of_fields(fields: Collection[str], decimal_comma: bool) -> pl.DataType:
    """The type in which these fields are written. Markers such as NA fit any type but text."""
    values = _values_among(fields, decimal_comma)
    if not values:
        return pl.Float64() if set(fields) <= {"NaN", "nan"} else pl.String()
    fitting = (dtype for pattern, dtype in PATTERNS.items() if _all_match(pattern, values))
    return pl.String() if _versions_among(values) else next(fitting, pl.String())


def why_text(name: str, fields: Collection[str], decimal_comma: bool) -> str:
    """A sentence on a column that is text although it has numbers or dates, and else nothing."""
    values = _values_among(fields, decimal_comma)
    if versions := _versions_among(values):
        return (
            f"Column {name!r} is text, since it holds {versions[0]!r} beside {versions[1]!r}, as "
            "versions do. Compare it with text, or cast it to a float."
        )
    if type_of_fields(fields, decimal_comma=True) == pl.Float64:
        return (
            f"Column {name!r} is text, since it has numbers with a comma. If those are decimals, "
            "set decimal_comma=."
        )
    odd = [value for value in values if not any(re.fullmatch(p, value) for p in PATTERNS)]
    if not 0 < len(odd) < len(values):
        return ""
    return (
        f"Column {name!r} is text, since it holds {odd[0]!r}. Compare it with text, mend that "
        "value, or name it in nulls= if it stands for none."
    )


def _values_among(fields: Collection[str], decimal_comma: bool) -> list[str]:
    values = sorted(set(fields) - set(MARKERS))
    return [value.replace(",", ".", 1) for value in values] if decimal_comma else values


def _all_match(pattern: str, values: Sequence[str]) -> bool:
    return all(map(re.compile(pattern).fullmatch, values))


def _versions_among(values: Sequence[str]) -> tuple[str, str] | None:
    """Two values such as 3.10 and 3.9, whose final zero is no padding and so has a meaning.

    Below 1 they are more likely probabilities typed by hand, unless they would become one number.
    """
    if not _all_match(SHORT_DECIMAL, values):
        return None
    one_decimal = [value for value in values if value[-2:-1] == "."]
    twins = {value.partition(".")[0]: value for value in one_decimal if value[:2] != "0."}
    twins |= {f"{value}0": value for value in one_decimal}
    for padded in filter(re.compile(r"\d+\.[1-9]0").fullmatch, values):
        if twin := twins.get(padded) or twins.get(padded.partition(".")[0]):
            return padded, twin
    return None


def parse(name: str, text: pa.Array, dtype: pl.DataType, decimal_comma: bool) -> pa.Array:
    """Text as the type that `type_of_fields` found for it, with null for the markers."""
    if dtype.is_numeric():
        return parse_numbers(text.cast(pa.large_string()), name, decimal_comma)
    fields = _without(pl.Series(text), MARKERS)
    if dtype == pl.Boolean:
        return fields.str.contains("^[tT1]").to_arrow()
    try:
        to_microseconds = fields.str.replace(r"(\.\d{6})\d+", "${1}").to_arrow()
        target = pl.Series(dtype=dtype).to_arrow().type
        return to_microseconds.cast(target) if fields.count() else pa.nulls(len(text), target)
    except pa.ArrowException as error:
        raise InputError(
            f"Column {name!r} holds dates or times, but not in every row: {error}. "
            "Mend the value, or name it in nulls= if it stands for none."
        ) from None


def infer_labels(columns: Sequence[pa.Array], markers: Sequence[Collection[str]]) -> list[pa.Array]:
    """Text columns that are compared with each other become integers or Booleans only if all can.

    Each column's `markers` are then null.
    """
    texts = [_without(pl.Series(c), nulls) for c, nulls in zip(columns, markers, strict=True)]
    typed = [_whole_or_boolean(text) for text in texts]
    if typed and typed[0] is not None:
        # Scores given for labels, which the label rules will refuse.
        typed = [_fractions(text) if t is None else t for t, text in zip(typed, texts, strict=True)]
    known = [labels for labels in typed if labels is not None]
    if len(known) < len(texts):
        return list(columns)
    return [labels.to_arrow() if labels.count() else pa.nulls(len(labels)) for labels in known]


def infer_key(column: pa.Array, markers: Collection[str] = MARKERS) -> pa.Array:
    """A group or id column becomes numbers or dates if that changes no spelling.

    That is stricter than `type_of_fields`, since a result must show 0.50 as the user wrote it.
    But where files write one value in two ways, such as 1 and 1.0, it must stay one group.
    """
    if not is_text(column.type) or (markers_in(column) and not has_more_than_markers(column)):
        return column
    (typed,) = infer_labels([column], [markers])
    if not is_text(typed.type):
        is_merged = pa.types.is_boolean(typed.type) and _is_among(column, "01").true_count
        return column if is_merged else typed
    text = _without(pl.Series(column), markers)
    if text.count() and re.match(r"-?(\d|inf)", str(text.drop_nulls()[0])):
        floats = text.cast(pl.Float64, strict=False).fill_nan(None)
        dates = text.str.to_date("%Y-%m-%d", strict=False)
        times = text.str.to_datetime(TIMESTAMP, time_unit="us", strict=False)
        spellings = (floats.cast(pl.String), dates.cast(pl.String), times.dt.to_string(TIMESTAMP))
        for values, written in zip((floats, dates, times), spellings, strict=True):
            if written.eq_missing(text).all():
                return values.to_arrow()
        dtype = type_of_fields(text.drop_nulls().unique().to_list(), decimal_comma=False)
        if dtype.is_float() or dtype == pl.Datetime:
            parsed = parse("", text.to_arrow(), dtype, decimal_comma=False)
            if pl.Series(parsed).n_unique() < text.n_unique():
                return parsed
    return column


def _without(text: pl.Series, markers: Collection[str]) -> pl.Series:
    return text.set(text.is_in(list(markers)).fill_null(False), None) if markers else text


def _whole_or_boolean(text: pl.Series) -> pl.Series | None:
    if text.str.contains(WHOLE).all():
        return text.str.replace(r"\.0+$", "").cast(pl.Int64)
    return text.str.contains("^[tT1]") if text.str.contains(BOOLEAN).all() else None


def _fractions(text: pl.Series) -> pl.Series | None:
    return text.cast(pl.Float64) if text.str.contains(FRACTION).all() else None


def _is_empty(text: pa.Array) -> pa.Array:
    return to_arrow(to_numpy(pc.binary_length(text)) == 0)


def _is_among(text: pa.Array, spellings: Collection[str]) -> pa.Array:
    """pandas writes the integers of a column with nulls as 1.0."""
    forms = [re.escape(s) + (r"(\.0+)?" if re.fullmatch(r"-?\d+", s) else "") for s in spellings]
    return pc.match_substring_regex(text, f"^({'|'.join(forms)})$")


def _null_where(condition: pa.Array, values: pa.Array) -> pa.Array:
    if not condition.true_count:
        return values
    return pc.if_else(condition, pa.nulls(len(values), values.type), values)


def _refuse_first(fields: pa.Array, pattern: str, name: str, reason: str) -> None:
    if found := fields.filter(pc.match_substring_regex(fields, pattern))[:1].to_pylist():
        raise InputError(f"Column {name!r} holds {found[0]!r}, {reason}")
