"""Text in a saved CSV or TSV: guarded for spreadsheets, and read back as it was.

Only our own files lose their apostrophes. They are known by a signature that other readers do not
notice: the header's last plain name is in quotes that it does not need, and the others are not.
"""

import re
from collections.abc import Collection, Sequence
from itertools import groupby, pairwise, zip_longest

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from loc_metrics.core.arrays import is_text
from loc_metrics.sources.spelling import (
    MARKERS,
    TOTAL,
    infer_key,
    text_array,
    with_composed_accents,
)

SPACE = r"\s\p{Z}\x0b\x1c-\x1f\x85"
# A spreadsheet would run these as formulas, or a reader trim them, but for a leading apostrophe.
UNSAFE = rf"[=+\-@{SPACE}].*|.*[{SPACE}]|"
# An apostrophe also keeps these from passing for numbers, dates or booleans.
TYPED = r"[0-9][0-9eE.+:T-]*|(?i:true|false|inf)"
HAS_APOSTROPHE = rf"(?s)^'+({UNSAFE}|{TYPED})$"
# Ids match by their spelling, whatever their type.
IDS = ("protein", "term")
# How the headers end in the results of version 0.1.0, which had no signature.
UNSIGNED_ENDS = (
    *("truth,prediction,n", "fpr,f1,mcc", "macro_fpr,n_never_predicted"),
    *("weighted_recall,weighted_f1", "macro_recall,macro_fpr", "confidence_auc,aurc"),
    *("tn,recall,precision,fpr", "roc_auc,average_precision", "metric,estimate,lower,upper"),
    *("difference,lower,upper,p_value", "smin_threshold,unknown_terms", "misinformation,s2"),
    *("remaining_uncertainty,misinformation", "s2_new,expected_delta_f1", "upper,p_best"),
    *("valid_share,exact_delta_f1", "macro_curve_auc,macro_average_precision"),
)


def guard(text: pl.Series) -> pl.Series:
    """An apostrophe before the values that need one. `unguarded` takes it off again."""
    is_typed = text.name not in IDS and not is_text(infer_key(text.unique().to_arrow()).type)
    needed = f"{UNSAFE}|{TYPED}" if is_typed else UNSAFE
    would_change = text.str.contains(f"(?s)^({needed})$|{HAS_APOSTROPHE}")
    would_change |= text != text.str.normalize("NFC")
    return ("'" + text).zip_with(would_change.fill_null(False), text).alias(text.name)


def unguarded(typed: pa.Array, others: pa.Array) -> pa.Array:
    """The guarded values as they were, and `others` for the rest."""
    is_decomposed = pc.not_equal(typed, with_composed_accents(typed))
    has_apostrophe = pc.or_(
        pc.match_substring_regex(typed, HAS_APOSTROPHE),
        pc.and_(pc.starts_with(typed, "'"), is_decomposed),
    )
    return pc.if_else(has_apostrophe, pc.utf8_slice_codeunits(typed, 1), others)


def unguarded_name(name: str) -> str:
    names = text_array([name])
    return str(unguarded(names, names)[0].as_py()) if name.startswith("'") else name


def needs_signature(text: pl.Series, guarded: pl.Series) -> bool:
    """Whether the column would read otherwise, or be refused, in a file of the user's own."""
    is_doubtful = text.is_in(MARKERS) | text.str.contains(
        f"^(?:{TOTAL.pattern})$|(?i)^(source|note)"
    )
    return not text.equals(guarded) or is_doubtful.any()


def signed_header(names: Sequence[str], separator: str) -> str | None:
    plain = [i for i, name in enumerate(names) if re.fullmatch(r"\w+", name)]
    is_quoted = [
        i in plain[-1:] or bool(set(name) & set(f'"\r\n{separator}'))
        for i, name in enumerate(names)
    ]
    if not plain or all(is_quoted):
        return None
    return separator.join(
        '"' + name.replace('"', '""') + '"' if quoted else name
        for name, quoted in zip(names, is_quoted, strict=True)
    )


def has_unsigned_shape(names: Sequence[str], expected: Collection[str]) -> bool:
    """Users' own tables end like a confusion matrix too, but their `n` is not the weight."""
    header = "," + ",".join(names)
    is_result = header.endswith(tuple(f",{end}" for end in UNSIGNED_ENDS))
    return is_result and (names[-1] != "n" or "n" in expected)


def is_guarded(rows: Sequence[Sequence[str]]) -> bool:
    """Whether these rows have apostrophes where `guard` puts them, and no others."""
    for column in zip_longest(*rows, fillvalue=""):
        fields = [field for field in column if field]
        has_typed = any(re.fullmatch(f"'({TYPED})", field) for field in fields)
        if has_typed and not all(field.startswith("'") for field in fields):
            return False
        if any(field != field.strip() and field[0] != "'" for field in fields):
            return False
    return True


def guarded_as_text(names: Sequence[str], rows: Sequence[Sequence[str]]) -> set[str]:
    """The columns whose first fields have an apostrophe, which only text gets."""
    fields = (pair for row in rows for pair in zip(names, row, strict=False))
    return {name for name, field in fields if field.startswith("'")}


def sorts_markers_as_text(rows: Sequence[Sequence[str]]) -> bool:
    """Whether these counts are in our order, with a marker both after a label and before one.

    Other programs put their missing values first or last.
    """
    steps = set()
    for _, group in groupby(rows, lambda row: row[:-3]):
        cells = [[(not label, label) for label in row[-3:-1]] for row in group]
        if cells != sorted(cells):
            return False
        for above, below in pairwise(cells):
            deciding = int(above[0] == below[0])
            pair = above[deciding][1], below[deciding][1]
            if all(pair):
                steps.add(tuple(label in MARKERS for label in pair))
    return steps >= {(False, True), (True, False)}
