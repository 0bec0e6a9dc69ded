"""The rules for labels: their kinds (text, whole numbers or Booleans) and their order."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import Array, is_list, is_text, to_numpy
from loc_metrics.core.coded import Coded
from loc_metrics.core.unstable import Int128
from loc_metrics.errors import InputError, listed

Label: TypeAlias = str | int | bool
Kind: TypeAlias = type[str] | type[int] | type[bool]

KIND_NAMES: dict[type, str] = {str: "text", int: "numbers", bool: "booleans"}
FULL_STOP = re.compile(r"(?<=[^\W\d_])\.$")
NARROW = "0123456789abcdefghijklmnopqrstuvwxyz"
WIDE = "".join(chr(ord(letter) + 0xFEE0) for letter in NARROW)
NARROWED = str.maketrans(WIDE, NARROW)
TRUTH_VALUES = {"true": "1", "false": "0"}
NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,2})?")


class Spelled(str):
    """A label that could only be given as text, such as a column's name, and may be a number."""


@dataclass(frozen=True)
class Classes:
    """Every label in the order of the results. Those that `labels=` asked for come first.

    `kind` is the labels' Python type, or None if the columns have no type and no value.
    """

    labels: list[Label]
    requested: int | None
    dtype: pl.DataType
    kind: Kind | None = None

    def series(self, index: Array) -> pl.Series:
        """The labels at these positions, with null for -1."""
        return pl.Series([*self.labels, None], dtype=self.dtype)[index]


def number_labels(
    columns: Sequence[tuple[str, Coded]], labels: Iterable[Label] | None
) -> tuple[Classes, list[Array]]:
    """One numbering for the labels of all the columns, in which null is -1. The truth is first."""
    compacted = [(name, column.compact()) for name, column in columns]
    values = [_label_values(name, column.values) for name, column in compacted]
    kind, dtype = _shared_kind([(name, column.values) for name, column in compacted])
    found: set[Any] = set().union(*values) - {None}
    each_label = labels if isinstance(labels, Collection) else ()
    if not found and are_words(each_label):
        kind = None
    # On a day without any truth, `labels=` tells its type better than the prediction does.
    has_no_truth = pa.types.is_null(columns[0][1].values.type)
    if has_no_truth and kind is bool and {*map(str, each_label)} == {"0", "1"}:
        kind, dtype = int, pl.Int64()
    wanted = None if labels is None else read_labels(labels, kind, columns[0][0])
    if kind is None and wanted:
        dtype = pl.Series(wanted).dtype
    # Python's True and 1 are one key, so only the type is left to choose.
    found = found if kind is None else set(map(kind, found))
    ordered = [*(wanted or ()), *sorted(found.difference(wanted or ()))]
    position = {label: index for index, label in enumerate(ordered)}
    indices = [
        np.array([position.get(label, -1) for label in distinct], np.int32).take(column.codes)
        for distinct, (_, column) in zip(values, compacted, strict=True)
    ]
    return Classes(ordered, None if wanted is None else len(wanted), dtype, kind), indices


def refuse_fractions(name: str, column: pa.Array) -> None:
    """Refuse scores that were passed as labels, from one batch and before it is counted."""
    while is_list(column.type):
        column = column.flatten()
    if pa.types.is_floating(column.type):
        numbers = to_numpy(column.drop_null())
        for fraction in numbers[np.floor(numbers) < numbers][:1]:
            _whole(name, fraction.item())


def folded(label: str) -> str | Decimal:
    """A label without letter case or width, odd spaces, a full stop, or a number's spelling."""
    text = " ".join(unicodedata.normalize("NFC", label).lower().split())
    text = TRUTH_VALUES.get(text, text)
    if NUMBER.fullmatch(text):
        return Decimal(text)
    return FULL_STOP.sub("", text.translate(NARROWED))


def are_words(labels: Iterable[object]) -> bool:
    """Whether some of these labels can only be text.

    They then decide for a column without values, to which pandas gives the type of floats.
    """
    return any(isinstance(label, str) and isinstance(folded(label), str) for label in labels)


def spell_numbers(labels: Iterable[object]) -> bool:
    """Whether all these labels were given as text only for want of a way to give a number."""
    return all(isinstance(label, Spelled) and NUMBER.fullmatch(label) for label in labels)


def _label_values(name: str, values: pa.Array) -> list[Label | None]:
    if is_list(values.type):
        raise InputError(
            f"Column {name!r} holds lists. "
            "For several labels per row, use multilabel_per_class or multilabel_summary."
        )
    _kind_of(name, values)
    if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        return [_whole(name, value) for value in values.to_pylist()]
    labels: list[Label | None] = values.to_pylist()
    return labels


def _whole(name: str, value: Any) -> int | None:
    if value is None or value != value:
        return None
    if abs(value) >= (2**63 if isinstance(value, float) else 2**127) or value != int(value):
        raise InputError(
            f"Column {name!r} holds {value}, which is not a label. Labels are text, whole numbers "
            "or booleans: apply a threshold to scores first, or pass them to auc."
        )
    return int(value)


def _kind_of(name: str, values: pa.Array) -> Kind | None:
    kind = values.type
    if is_text(kind):
        return str
    if pa.types.is_boolean(kind):
        return bool
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return int
    if pa.types.is_null(kind):
        return None
    raise InputError(
        f"Column {name!r} holds {kind}. Labels are text, whole numbers or booleans: cast it first."
    )


def _shared_kind(columns: list[tuple[str, pa.Array]]) -> tuple[Kind | None, pl.DataType]:
    """The types alone decide, so that a lazy plan knows its schema.

    A column of nothing but nulls may have any type, as pandas gives it floats.
    """
    typed = [(name, values) for name, values in columns if _kind_of(name, values)]
    if not typed:
        return None, pl.String()
    first, kinds = typed[0], {_kind_of(*column) for column in typed}
    if str in kinds:
        first = min(typed, key=lambda column: pa.types.is_floating(column[1].type))
    kind = _kind_of(*first)
    if len(kinds) > 1:
        _require_comparable(first, typed)
    if kind is not int:
        return kind, pl.String() if kind is str else pl.Boolean()
    types = {values.type for _, values in typed}
    if types == {pa.uint64()}:
        return kind, pl.UInt64()
    is_wide = any(t == pa.uint64() or getattr(t, "precision", 0) > 18 for t in types)
    return kind, Int128() if is_wide else pl.Int64()


def _require_comparable(first: tuple[str, pa.Array], columns: list[tuple[str, pa.Array]]) -> None:
    """Kinds must be the same, except that Booleans and 0/1 are the same labels."""
    kind, first_labels = _kind_of(*first), set(_label_values(*first)) - {None}
    for other in columns:
        other_kind, labels = _kind_of(*other), set(_label_values(*other)) - {None}
        are_bits = str not in (kind, other_kind) and first_labels | labels <= {0, 1}
        if kind and other_kind and other_kind is not kind and labels and not are_bits:
            raise InputError(
                f"Column {first[0]!r} holds {KIND_NAMES[kind]} but column {other[0]!r} holds "
                f"{KIND_NAMES[other_kind]}, so no label could match. Cast one to the other's type."
            )


def read_labels(labels: Iterable[Label], kind: Kind | None, column: str) -> list[Label]:
    """Labels that the user gave, as the kind of label that the column holds."""
    if isinstance(labels, str) or not isinstance(labels, Collection):
        raise InputError(f"labels= takes a list of labels, not {labels!r}.")
    if kind is None and spell_numbers(labels):
        kind = int
    wanted = [_as_kind(label, kind, column) for label in labels]
    if not wanted or len({type(label) for label in wanted}) > 1:
        raise InputError(f"labels= needs one or more labels of one kind, not {listed(wanted)}.")
    if repeated := [label for label, times in Counter(wanted).items() if times > 1]:
        raise InputError(f"labels= repeats {listed(repeated)}. Give each label once.")
    return wanted


def _as_kind(label: Any, kind: Kind | None, column: str) -> Label:
    if isinstance(label, Spelled):
        label = _parsed(label, kind)
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    if isinstance(label, str):
        label = str.__str__(label)
    elif kind is not None and kind is not str and label in (0, 1):
        label = kind(label)
    if type(label) not in KIND_NAMES or (kind and type(label) is not kind):
        holds = KIND_NAMES[kind] if kind else "no labels"
        raise InputError(f"{label!r} cannot be a label of column {column!r}, which holds {holds}.")
    result: Label = label
    return result


def _parsed(text: str, kind: Kind | None) -> Label | float:
    if kind in (int, bool) and isinstance(number := folded(text), Decimal):
        return int(number) if number == int(number) else float(number)
    return text
