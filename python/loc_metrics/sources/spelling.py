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
    """Null in place of the values that are spelt so."""
    coded = encode(column)
    if pa.types.is_nested(coded.values.type):
        return column
    values = _null_where(_is_spelt(coded.values.cast(pa.large_string()), spellings), coded.values)
    return pa.DictionaryArray.from_arrays(to_arrow(coded.codes), values, safe=False)


def markers_in(values: pa.Array) -> list[str]:
    found = values.filter(pc.is_in(values, text_array(MARKERS))) if is_text(values.type) else None
    return [] if found is None else sorted(set(found.to_pylist()))


def parse_numbers(
    column: pa.Array, name: str, decimal_comma: bool = False, nulls: Collection[str] = ()
) -> pa.Array:
    """Integers if every field is spelt as one, and floats otherwise."""
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary_decode()
    fields = pc.ascii_trim(column, ' \t"')
    fields = _null_where(pc.is_in(fields, text_array(["", *MARKERS])), fields)
    if nulls:
        fields = _null_where(_is_spelt(fields, nulls), fields)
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


def infer_labels(
    columns: Sequence[pa.Array], markers: Sequence[Collection[str]] = ()
) -> list[pa.Array]:
    """Columns that are compared with each other become integers or Booleans only if all can.

    Each column's `markers` are then null.
    """
    if not all(is_text(column.type) for column in columns):
        return list(columns)
    if all(column.null_count == len(column) for column in columns):
        return [pa.nulls(len(column)) for column in columns]
    texts = [
        _without(pl.Series(column), own)
        for column, own in zip(columns, markers or [()] * len(columns), strict=True)
    ]
    typed = [_whole_or_boolean(text) for text in texts]
    if typed[0] is not None:
        # Scores given for labels, which the label rules will refuse.
        typed = [_fractions(t) if own is None else own for own, t in zip(typed, texts, strict=True)]
    known = [own for own in typed if own is not None]
    if len(known) < len(texts) or all(own.null_count() == len(own) for own in known):
        return list(columns)
    return [own.to_arrow() if own.count() else pa.nulls(len(own)) for own in known]


def infer_compared(
    columns: Sequence[pa.Array], is_spelt: Sequence[bool], markers: Sequence[Collection[str]] = ()
) -> list[pa.Array]:
    """As `infer_labels`, for the spelt columns. They stay text beside a column of real text."""
    if any(is_text(c.type) and not spelt for c, spelt in zip(columns, is_spelt, strict=True)):
        return list(columns)
    spelt = [i for i, column in enumerate(columns) if is_spelt[i] and is_text(column.type)]
    own = [markers[i] for i in spelt] if markers else ()
    typed = dict(zip(spelt, infer_labels([columns[i] for i in spelt], own), strict=True))
    return [typed.get(i, column) for i, column in enumerate(columns)]


def infer_key(column: pa.Array, markers: Collection[str] = MARKERS) -> pa.Array:
    """A group or id column becomes numbers or dates if that changes no spelling."""
    (typed,) = infer_labels([column], [markers])
    if not is_text(typed.type):
        is_merged = pa.types.is_boolean(typed.type) and _is_spelt(column, "01").true_count
        return column if is_merged else typed
    text = _without(pl.Series(column), markers)
    if text.count() and re.match(r"-?(\d|inf)", str(text.drop_nulls()[0])):
        floats = text.cast(pl.Float64, strict=False).fill_nan(None)
        dates = text.str.to_date("%Y-%m-%d", strict=False)
        times = text.str.to_datetime(TIMESTAMP, time_unit="us", strict=False)
        spellings = (floats.cast(pl.String), dates.cast(pl.String), times.dt.to_string(TIMESTAMP))
        for values, spelt in zip((floats, dates, times), spellings, strict=True):
            if spelt.eq_missing(text).all():
                return values.to_arrow()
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


def _is_spelt(text: pa.Array, spellings: Collection[str]) -> pa.Array:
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
