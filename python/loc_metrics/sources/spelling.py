"""What the text in a cell means: a label as typed, a number, or nothing."""

import re
from collections.abc import Collection, Sequence

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from loc_metrics.core.arrays import is_text, to_arrow
from loc_metrics.core.coded import encode
from loc_metrics.errors import InputError

WHOLE = r"^-?(0|[1-9][0-9]{0,17})(\.0+)?$"
FRACTION = r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$"
SPACE = r"\s\p{Z}\x0b\x1c-\x1f\x85"
# A spreadsheet would run these as formulas, or a reader trim them, but for a leading apostrophe.
UNSAFE = rf"[=+\-@{SPACE}].*|.*[{SPACE}]|"
# An apostrophe also keeps these from passing for numbers, dates or booleans.
TYPED = r"[0-9][0-9eE.+-]*|(?i:true|false|inf)"
HAS_APOSTROPHE = rf"(?s)^'+({UNSAFE}|{TYPED})$"
RESULT_COLUMNS = ({"truth", "prediction", "n"}, {"label", "support"})


def is_saved_result(names: Collection[str]) -> bool:
    return any(columns.issubset(names) for columns in RESULT_COLUMNS)


def guard(text: pl.Expr, passes_for_typed: bool = False) -> pl.Expr:
    """An apostrophe before the cells that need one. `clean_text` takes it off again."""
    needed = f"{UNSAFE}|{TYPED}" if passes_for_typed else UNSAFE
    would_change = text.str.contains(f"(?s)^({needed})$|{HAS_APOSTROPHE}")
    would_change |= text != text.str.normalize("NFC")
    return pl.when(~would_change).then(text).otherwise("'" + text)


def clean_text(column: pa.Array, is_guarded: bool) -> pa.Array:
    """Without outer spaces, and null where nothing is left. Each distinct cell is cleaned once."""
    coded = encode(column)
    typed = coded.values
    # Editors differ in how they compose accents, and nobody can see which was typed.
    composed = pc.utf8_normalize(typed, "NFC")
    cells = pc.utf8_trim_whitespace(
        # A quote after a space is not a quote to the reader.
        pc.replace_substring_regex(composed, r'^\s+"(.*)"\s*$', r"\1")
    )
    cells = _null_where(pc.invert(pc.binary_length(cells).cast(pa.bool_())), cells)
    if is_guarded:
        has_apostrophe = pc.or_(
            pc.match_substring_regex(typed, HAS_APOSTROPHE),
            pc.and_(pc.starts_with(typed, "'"), pc.not_equal(typed, composed)),
        )
        cells = pc.if_else(has_apostrophe, pc.utf8_slice_codeunits(typed, 1), cells)
    return pa.DictionaryArray.from_arrays(to_arrow(coded.codes), cells, safe=False)


def blank_out(column: pa.Array, spellings: Collection[str]) -> pa.Array:
    """Null in place of the values that are spelt so."""
    coded = encode(column)
    forms = [re.escape(s) + (r"(\.0+)?" if re.fullmatch(r"-?\d+", s) else "") for s in spellings]
    pattern = f"^({'|'.join(forms)})$"
    values = _null_where(
        pc.match_substring_regex(coded.values.cast(pa.large_string()), pattern), coded.values
    )
    return pa.DictionaryArray.from_arrays(to_arrow(coded.codes), values, safe=False)


def parse_numbers(column: pa.Array, name: str, decimal_comma: bool) -> pa.Array:
    """Integers if every cell is spelt as one, and floats otherwise."""
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary_decode()
    cells = pc.ascii_trim(column, ' \t"')
    cells = _null_where(pc.invert(pc.binary_length(cells).cast(pa.bool_())), cells)
    if decimal_comma:
        _refuse_first(cells, r"\.", name, "which has a point although decimal_comma= is set.")
        cells = pc.replace_substring(cells, ",", ".")
    try:
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid as error:
        _refuse_first(
            cells, r"^[+-]?\d*,\d+$", name, "with a comma. If it is a decimal, set decimal_comma=."
        )
        value = str(error).partition(": ")[2].partition(" as a scalar")[0]
        raise InputError(f"Column {name!r} holds {value}, which is not a number.") from None
    if all(cell.lstrip("-").isdigit() for cell in cells[:16].drop_null().to_pylist()):
        is_whole = pc.match_substring_regex(cells, r"^-?[0-9]{1,18}$")
        if pc.all(is_whole, min_count=0).as_py():
            return cells.cast(pa.int64())
    return numbers


def infer_labels(columns: Sequence[pa.Array]) -> list[pa.Array]:
    """Columns that are compared with each other become integers or booleans only together."""
    texts = [pl.Series(column) for column in columns if is_text(column.type)]
    if len(texts) < len(columns):
        return list(columns)
    is_whole = [text.str.contains(WHOLE).all() for text in texts]
    if all(text.null_count() == len(text) for text in texts):
        return [pa.nulls(len(text)) for text in texts]
    if all(is_whole):
        texts = [text.str.replace(r"\.0+$", "").cast(pl.Int64) for text in texts]
    elif all(text.str.contains("(?i)^(true|false)$").all() for text in texts):
        texts = [text.str.to_lowercase() == "true" for text in texts]
    elif is_whole[0] and all(text.str.contains(FRACTION).all() for text in texts):
        # Scores given for labels, which the label rules will refuse.
        texts = [text.cast(pl.Float64) for text in texts]
    return [text.to_arrow() for text in texts]


def infer_compared(columns: Sequence[pa.Array], is_spelt: Sequence[bool]) -> list[pa.Array]:
    """As `infer_labels`, for the spelt columns. They stay text beside a column of real text."""
    pairs = list(zip(columns, is_spelt, strict=True))
    if any(is_text(column.type) and not spelt for column, spelt in pairs):
        return list(columns)
    typed = iter(infer_labels([column for column, spelt in pairs if spelt]))
    return [next(typed) if spelt else column for column, spelt in pairs]


def infer_key(column: pa.Array) -> pa.Array:
    """A group or id column becomes numbers or dates if that changes no spelling."""
    (column,) = infer_labels([column])
    if is_text(column.type):
        text = pl.Series(column)
        numbers = text.cast(pl.Float64, strict=False).fill_nan(None)
        for typed in (numbers, text.str.to_date("%Y-%m-%d", strict=False)):
            if typed.cast(pl.String).eq_missing(text).all():
                return typed.to_arrow()
    return column


def _null_where(condition: pa.Array, values: pa.Array) -> pa.Array:
    if not pc.any(condition).as_py():
        return values
    return pc.if_else(condition, pa.nulls(len(values), values.type), values)


def _refuse_first(cells: pa.Array, pattern: str, name: str, reason: str) -> None:
    if found := cells.filter(pc.match_substring_regex(cells, pattern))[:1].to_pylist():
        raise InputError(f"Column {name!r} holds {found[0]!r}, {reason}")
