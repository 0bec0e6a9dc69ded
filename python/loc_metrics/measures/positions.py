"""`positions=`: the label of each place in a vector, and so the name of each integer label."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from loc_metrics.core.labels import Label, spell_numbers
from loc_metrics.errors import InputError, listed
from loc_metrics.measures.columns import Column, Table, describe, expression
from loc_metrics.measures.vectors import as_lists, holds_vectors, is_list_type

Positions: TypeAlias = Sequence[Label] | Mapping[Any, Any]


@dataclass(frozen=True)
class PlaceLabels:
    """The label of each place. A mapping such as `id2label` also names the integer labels."""

    labels: list[Any]
    names_integers: bool

    @property
    def allows_integer_labels(self) -> bool:
        are_text = all(isinstance(label, str) for label in self.labels)
        return self.names_integers or not are_text or spell_numbers(self.labels)


def read_positions(given: Positions) -> PlaceLabels:
    if isinstance(given, str | Set) or not isinstance(given, Iterable):
        raise InputError(
            "positions= takes the labels in the order of their places, as a list or as a mapping "
            f"such as id2label, not a {type(given).__name__}."
        )
    labels = _in_order_of_places(given) if isinstance(given, Mapping) else _plain(given)
    if not labels or max(Counter(labels).values()) > 1:
        raise InputError(f"positions= must name each place once, not {listed(labels)}.")
    are_names = all(isinstance(label, str) for label in labels)
    return PlaceLabels(labels, isinstance(given, Mapping) and are_names)


def _plain(labels: Iterable[Any]) -> list[Any]:
    return [label.item() if isinstance(label, np.generic) else label for label in labels]


def _in_order_of_places(mapping: Mapping[Any, Any]) -> list[Any]:
    """From `id2label` or `label2id`. In JSON and in the shell, the places are written as text."""
    keys, values = _plain(mapping.keys()), _plain(mapping.values())
    every_place = [str(place) for place in range(len(keys))]
    readings = {}
    for places, labels in ((keys, values), (values, keys)):
        label_at = dict(zip(map(str, places), labels, strict=True))
        if label_at.keys() == set(every_place):
            readings[tuple(label_at[place] for place in every_place)] = places
    # Of two readings, the one with whole numbers as its places is meant.
    numbered = [labels for labels, places in readings.items() if isinstance(places[0], int)]
    found = numbered or list(readings)
    if len(found) != 1:
        doubt = "either its keys or its values could be" if found else "neither of its sides is"
        raise InputError(
            f"positions= is a mapping, but {doubt} the places 0 to {len(keys) - 1}. Give the "
            "labels as a list, in the order of their places."
        )
    return list(found[0])


def holds_integer_labels(table: Table, given: Column) -> bool:
    """Whether the labels of a column, one or a list in each row, are numbers and not names."""
    dtype = table.dtype(given)
    if isinstance(given, str):
        dtype = table.source.types([given], table.expected)[given]
    return dtype.is_numeric() or dtype == pl.Boolean or holds_vectors(table, given)


def with_names(table: Table, given: Column, names: list[str]) -> pl.Expr:
    """Integer labels as the names of their places."""
    title, dtype = describe(given), table.dtype(given)
    are_lists = is_list_type(dtype) or dtype == pl.String
    rename = partial(_name_lists if are_lists else _name_each, title, names)
    named = pl.List(pl.String) if are_lists else pl.String()
    return (
        expression(given).map_batches(rename, named, is_elementwise=True).alias(f"{title} (named)")
    )


def _name_each(title: str, names: list[str], labels: pl.Series, **_: Any) -> pl.Series:
    places = labels.cast(pl.Float64, strict=False).fill_nan(None)
    is_place = places.is_between(0, len(names) - 1) & (places == places.floor())
    is_text = labels.is_not_null() & places.is_null() & (labels.dtype == pl.String)
    if len(strange := labels.filter(~is_place | is_text)):
        raise InputError(
            f"Column {title!r} holds {strange[0]!r}, but positions= names only 0 to "
            f"{len(names) - 1}. Name every class there, and make other values null."
        )
    return pl.Series(names, dtype=pl.String).gather(places.cast(pl.UInt32))


def _name_lists(title: str, names: list[str], labels: pl.Series, **_: Any) -> pl.Series:
    lists = as_lists(labels)
    if len(vectors := lists.filter(lists.list.n_unique() < lists.list.len())):
        raise InputError(
            f"Column {title!r} holds lists of labels, but also {vectors[0].to_list()}, which "
            "repeats one as a 0/1 vector does. Write all rows in one way."
        )
    name_each = partial(_name_each, title, names)
    return lists.list.eval(pl.element().map_batches(name_each, pl.String, is_elementwise=True))
