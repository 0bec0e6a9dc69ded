"""Which columns hold scores, and which label each stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from loc_metrics.core.coded import Coded
from loc_metrics.core.label_checks import check_labels
from loc_metrics.core.labels import Label, Spelled, number_labels
from loc_metrics.errors import InputError, listed
from loc_metrics.measures.columns import Column, Columns, Table, each_of, expression
from loc_metrics.measures.vectors import holds_vectors, places_of

Scores: TypeAlias = Columns | Mapping[Any, Column]

MAP_HINT = (
    "Name each score column after its label, give what comes before it as prefix=, name the "
    "places of a vector in positions=, or map labels to columns in scores=."
)
BINARY_NAMES = ("0", "1", "0.0", "1.0", "false", "true")


class ColumnName(Spelled):
    """A label that is only the name of its column or the number of its place."""


def score_columns(
    table: Table, scores: Scores | None, prefix: str | None, positions: Sequence[Any] | None
) -> dict[Any, Column]:
    """The columns under their labels. Names are bound to labels later, by `bind_scores`."""
    if isinstance(scores, Mapping) and scores and prefix is None:
        return {label: table.one("scores", own) for label, own in scores.items()}
    if isinstance(scores, Mapping) and scores:
        raise InputError("prefix= does not go with a mapping in scores=, which names the labels.")
    if scores is None and prefix is not None:
        numbers = [name for name, dtype in table.schema.items() if dtype.is_numeric()]
        scores = [n for n in numbers if n.startswith(prefix) and n not in table.expected]
        if not scores:
            raise InputError(f"No column of numbers begins with {prefix!r}: {listed(numbers, 60)}.")
    found = table.expand("scores", each_of(scores))
    if not found:
        raise InputError("Name the score columns in scores=, or how they begin in prefix=.")
    if len(found) == 1:
        (only,) = found.values()
        if isinstance(dtype := table.dtype(only), pl.Struct):
            fields = expression(only).struct
            found = {own.name: fields[place] for place, own in enumerate(dtype.fields)}
        elif holds_vectors(table, only):
            places = places_of(table, only, positions)
            return {ColumnName(k) if positions is None else k: v for k, v in places.items()}
    if strange := [title for title in found if not title.startswith(prefix or "")]:
        raise InputError(f"Score column {strange[0]!r} does not begin with {prefix!r}.")
    return {ColumnName(title.removeprefix(prefix or "")): own for title, own in found.items()}


def bind_scores(
    given: Sequence[Any], name: str, truth: Coded, is_fixed: bool, in_sets: bool = False
) -> list[Label]:
    """The score columns' labels in the kind of the truth, whose column is called `name`."""
    true, _ = number_labels([(name, truth)], None)
    are_names = all(isinstance(label, ColumnName) for label in given)
    is_binary = true.dtype != pl.String and set(true.labels) <= {0, 1}
    if are_names and is_binary and len(given) == 1 and given[0].lower() not in BINARY_NAMES:
        return [True if true.dtype == pl.Boolean else 1]
    try:
        named, (index,) = number_labels([(name, truth)], given)
    except InputError as error:
        raise InputError(f"{error} {MAP_HINT}") from None
    labels = named.labels[: len(given)]
    if not is_fixed:
        scored = np.arange(len(given))
        check_labels(replace(named, requested=None), index, scored, (name, None), in_sets)
    if are_names and true.labels and set(labels).isdisjoint(true.labels):
        raise InputError(
            f"None of the score columns {listed(labels)} names a label of column {name!r}, "
            f"which holds {listed(true.labels)}. {MAP_HINT}"
        )
    return labels
