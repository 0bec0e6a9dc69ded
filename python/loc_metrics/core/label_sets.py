"""Columns with several labels per row: lists, lists written as text, or joined text."""

import json
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loc_metrics.core.arrays import Array, is_list, is_text, to_numpy
from loc_metrics.core.coded import Coded, list_items
from loc_metrics.core.ordering import spread
from loc_metrics.errors import InputError

# Lists, tuples and sets as Python, NumPy and JSON write them. The macros use these patterns too.
_ITEM = (
    r"""(?:np\.\w+\()?(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|"""
    # A whole float is the integer, so its `.0` stays outside the label.
    r"(-?\d+(?:\.\d*)?e[+-]?\d+|-?\d+(?:\.\d*[1-9]\d*)?|[Tt]rue|[Ff]alse)(?:\.0*)?"
    r"|None|null|nan)"
)
_ITEMS = rf"\s*(?:{_ITEM}\)?(?:[\s,]+{_ITEM}\)?)*[\s,]*)?"
LIST_TEXT = rf"^\s*(?:\[{_ITEMS}\]|\({_ITEMS}\)|\{{{_ITEMS}\}}|set\(\))\s*$"
LIST_ITEM = rf"{_ITEM}|[\s,\[\](){{}}]+|set"
# What separators leave of a list in another style, such as [a, b] or c("a", "b").
CUT_LIST = r"^c?[\[({][^\])}]*$"
BIT = r"(?i)^(?:[01](?:\.0*)?|true|false)$"
MARK = "\x1f"


@dataclass(frozen=True)
class LabelSets:
    """An entry for each label of each row, in the order of the rows. Repeats are still there.

    A row's `width` is its length if it could be a 0/1 vector, 1 if it could not, and 0 if null.
    """

    row: Array
    labels: Coded
    width: Array

    @property
    def is_null(self) -> Array:
        return np.asarray(self.width == 0)


def holds_sets(column: Coded, separators: str | None) -> bool:
    """Whether a column that may have one label per row has several."""
    if not is_text(column.values.type):
        return is_list(column.values.type)
    is_written = pc.match_substring_regex(column.compact().values, LIST_TEXT)
    return bool(separators or pc.all(is_written).as_py())


def read_sets(name: str, column: Coded, separators: str | None) -> LabelSets:
    """The sets of a whole table. For a batch, see `split_sets`."""
    sets = split_sets(name, column, separators)
    refuse_vectors(name, sets.width)
    return sets


def split_sets(name: str, column: Coded, separators: str | None) -> LabelSets:
    """The sets of some rows, whose widths go to `refuse_vectors` once all rows are counted."""
    column = column.compact()
    values = column.values
    is_null = to_numpy(values.is_null(nan_is_null=True))
    if is_list(values.type):
        owner, items = list_items(values)
    elif is_text(values.type):
        owner, items = _split(name, values, separators)
    elif is_null.all():
        owner, items = np.empty(0, np.intp), Coded(np.empty(0, np.intp), pa.nulls(0))
    else:
        raise _not_lists(name, str(values.type))
    sizes = np.bincount(owner, minlength=len(values))
    width = np.where(_bit_counts(owner, items, len(values)) == sizes, sizes.clip(1), 1) * ~is_null
    lengths = sizes[column.codes]
    entries = spread((np.cumsum(sizes) - sizes)[column.codes], lengths)
    row = np.repeat(np.arange(len(lengths)), lengths)
    return LabelSets(row, items.take(entries), width[column.codes])


def refuse_vectors(name: str, width: Array) -> None:
    """As sets, nearly all 0/1 vectors are {0, 1}, and so would match."""
    widest = width.max(initial=0)
    if widest > 1 and (width[width > 0] == widest).all():
        raise InputError(
            f"Column {name!r} holds 0/1 vectors of length {widest}, not lists of labels. "
            "Name the label of each place in positions=."
        )


def _bit_counts(owner: Array, items: Coded, lists: int) -> Array:
    """How many items of each list are 0 or 1, in any spelling."""
    if pa.types.is_nested(items.values.type) or items.values.null_count == len(items.values):
        return np.zeros(lists, np.intp)
    matches = pc.match_substring_regex(items.values.cast(pa.large_string()), BIT)
    is_bit = to_numpy(matches) & to_numpy(matches.is_valid())
    return np.bincount(owner[is_bit[items.codes]], minlength=lists)


def _not_lists(name: str, found: str) -> InputError:
    return InputError(
        f"Column {name!r} holds {found}, not lists of labels. If it is joined text, "
        "name the characters between the labels with separators=."
    )


def _split(name: str, texts: pa.Array, separators: str | None) -> tuple[Array, Coded]:
    is_written = pc.match_substring_regex(texts, LIST_TEXT)
    if separators:
        marked = pc.replace_substring_regex(texts, f"[{re.escape(separators)}]", MARK)
    else:
        marked = texts
        plain = texts.filter(pc.and_not(pc.match_substring_regex(texts, r"\S"), is_written))
        if len(plain):
            raise _not_lists(name, f"text such as {plain[0].as_py()!r}")
    if pc.any(is_written).as_py():
        written = pc.replace_substring_regex(texts, LIST_ITEM, rf"\1\2\3{MARK}")
        marked = pc.if_else(is_written, _unescaped(written), marked)
    owner, items = list_items(pc.split_pattern(marked, MARK))
    trimmed = pc.utf8_trim_whitespace(items.values)
    is_filled = (to_numpy(pc.binary_length(trimmed)) > 0)[items.codes]
    return owner[is_filled], Coded(items.codes[is_filled], trimmed)


def _unescaped(texts: pa.Array) -> pa.Array:
    """Python's escapes are rewritten as JSON's, and read as those."""
    if not pc.any(pc.match_substring(texts, "\\")).as_py():
        return texts

    def read(escapes: re.Match[str]) -> str:
        text = re.sub(r"\\x(?=\w\w)", r"\\u00", escapes[0]).replace("\\'", "'")
        return str(json.loads(f'"{text}"'))

    escapes = re.compile(r"""(?:\\(?:u[0-9a-fA-F]{4}|x[0-9a-f]{2}|[\\/'"bfnrt]))+""")
    return pa.array([text and escapes.sub(read, text) for text in texts.to_pylist()], texts.type)
