"""Expressions that turn scores into predictions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import polars as pl
import polars.selectors as cs

from loc_metrics.core.arrays import Array
from loc_metrics.core.labels import NUMBER
from loc_metrics.errors import InputError, listed
from loc_metrics.measures.arguments import documented
from loc_metrics.measures.columns import Column, describe, each_of, expression
from loc_metrics.measures.score_columns import Scores
from loc_metrics.measures.vectors import label_series, lists_of
from loc_metrics.sources import Data, open_source

Threshold: TypeAlias = float | Mapping[Any, float] | Data

GROUP = "\x1fgroup"


@dataclass(frozen=True)
class Cuts:
    """Thresholds by group and label. `groups` has the keys of each row, and may have no columns."""

    groups: pl.DataFrame
    rows: Sequence[Mapping[str | None, float]]

    def matrix(self, labels: Sequence[Any]) -> Array:
        """One threshold for all labels is under None. A lone score column takes a lone label's."""
        rows = [
            dict.fromkeys(map(_spelt, labels), *row.values())
            if None in row or len(row) == len(labels) == 1
            else row
            for row in self.rows
        ]
        matrix = np.array([[row.get(_spelt(label)) for label in labels] for row in rows], float)
        if missing := [
            own for own, cuts in zip(labels, matrix.T, strict=True) if np.isnan(cuts).any()
        ]:
            raise InputError(f"There is no threshold for {listed(missing)}. Give each label one.")
        return matrix

    def row(self, groups: Mapping[str, Column]) -> list[pl.Expr]:
        if not self.groups.width:
            return []
        keys = self.groups.select(_key(self.groups.columns)).to_series()
        own = _key([groups.get(name, name) for name in self.groups.columns])
        return [own.replace_strict(keys, range(len(keys)), default=None).alias(GROUP)]


@dataclass(frozen=True)
class Scored:
    """A batch's scores by label, with 0 in the rows that have none, and each row's thresholds."""

    labels: list[Any]
    scores: list[Array]
    is_null: Array
    cuts: Array | None

    @property
    def top(self) -> Array:
        best = self.scores[0].astype(np.result_type(*{own.dtype for own in self.scores}))
        place = np.zeros(len(best), np.uint32)
        for position, own in enumerate(self.scores[1:], 1):
            # Later places are higher, so this needs no branch.
            np.maximum(place, (own > best) * np.uint32(position), out=place)
            np.maximum(best, own, out=best)
        return place

    @property
    def passes(self) -> Array:
        """Labels by rows. A threshold is compared in the score's own float type."""
        assert self.cuts is not None
        with np.errstate(over="ignore"):
            return np.stack(
                [
                    own >= (cut.astype(own.dtype) if own.dtype.kind == "f" else cut)
                    for own, cut in zip(self.scores, self.cuts.T, strict=True)
                ]
            )

    def series(self, values: Array) -> pl.Series:
        return pl.Series(values).scatter(np.flatnonzero(self.is_null), None)


Rule: TypeAlias = Callable[[Scored], pl.Series]


@documented
def top_label(scores: Scores | None = None, *, prefix: str | None = None) -> pl.Expr:
    """The label with the highest score in each row; a tie goes to the label that sorts first.

    A row with no score at all is an abstention. A NaN, or a null beside other scores, is refused.

    Args:
        scores: The score columns, each named after its label or mapped to from it.

    >>> pl.DataFrame({"a": [0.2, 0.5], "b": [0.8, 0.5]}).select(top_label(["b", "a"])).rows()
    [('b',), ('a',)]
    """
    return _of_columns(scores, prefix, _top_label, None, is_list=False)


@documented
def labels_above(
    scores: Scores | None = None,
    thresholds: Threshold = 0.5,
    *,
    prefix: str | None = None,
    at_least_one: bool = False,
) -> pl.Expr:
    """The sorted list of labels whose score is at least the threshold.

    A row with no score at all is null. A NaN, or a null beside other scores, is refused.

    Args:
        scores: The score columns, each named after its label or mapped to from it.
        thresholds: A number, one for each label, or a result of `best_threshold`.

    >>> pl.DataFrame({"a": [0.6], "b": [0.7]}).select(labels_above(["a", "b"], 0.7)).rows()
    [(['b'],)]
    """
    rule = partial(passing_labels, at_least_one)
    return _of_columns(scores, prefix, rule, read_cuts(thresholds), is_list=True)


def top_place(scored: Scored) -> pl.Series:
    return scored.series(scored.top)


def passing_place(scored: Scored) -> pl.Series:
    """1 where the only score passes, and else 0."""
    return scored.series(scored.passes[0].astype(np.uint32))


def passing_labels(at_least_one: bool, scored: Scored) -> pl.Series:
    passes = scored.passes
    if at_least_one:
        rows = np.flatnonzero(~passes.any(axis=0))
        passes[scored.top[rows], rows] = True
    return lists_of(passes & ~scored.is_null, label_series(scored.labels), scored.is_null)


def in_order(labels: Sequence[Any]) -> list[int]:
    """The places of the labels, sorted as numbers if they all are."""
    are_numbers = all(NUMBER.fullmatch(str(label)) for label in labels)
    return sorted(range(len(labels)), key=lambda i: float(labels[i]) if are_numbers else labels[i])


def decided(
    columns: Mapping[Any, Column],
    rule: Rule,
    dtype: pl.DataType,
    cuts: Cuts | None = None,
    groups: Mapping[str, Column] | None = None,
) -> pl.Expr:
    """The rule's value for each row. It sees the labels in the order of `in_order`."""
    fields = [expression(own).alias(str(place)) for place, own in enumerate(columns.values())]
    if cuts is not None:
        cuts.matrix(list(columns))
        fields += cuts.row(groups or {})
    names = [describe(own) for own in columns.values()]
    decide = partial(_decide, rule, cuts, list(columns), names)
    return pl.struct(fields).map_batches(decide, dtype, is_elementwise=True).alias("prediction")


def read_cuts(threshold: Threshold) -> Cuts:
    if isinstance(threshold, Real):
        return Cuts(pl.DataFrame(), [{None: float(threshold)}])
    if isinstance(threshold, Mapping):
        return Cuts(pl.DataFrame(), [{_spelt(label): cut for label, cut in threshold.items()}])
    assert not isinstance(threshold, float | int)
    table = open_source(threshold).read(["label"], ["threshold"], others=True)
    keys = table.columns[: table.columns.index("label")]
    parts = table.partition_by([cs.by_name(keys)]) if keys else [table]
    if any(part["label"].is_duplicated().any() for part in parts):
        raise InputError(
            "A table of thresholds needs one row for each label, as in best_threshold."
        )
    rows: list[Mapping[str | None, float]] = [
        dict(zip(map(_spelt, part["label"]), part["threshold"], strict=True)) for part in parts
    ]
    return Cuts(pl.concat(part[:1, : len(keys)] for part in parts), rows)


def _of_columns(
    scores: Scores | None, prefix: str | None, rule: Rule, cuts: Cuts | None, is_list: bool
) -> pl.Expr:
    """Without a table at hand, the columns that a selector takes are known only when it runs."""
    if isinstance(scores, Mapping) and scores:
        dtype = label_series(list(scores)).dtype
        return decided(scores, rule, pl.List(dtype) if is_list else dtype, cuts)
    fields = [expression(own) for own in each_of(scores)]
    if not fields and prefix is None:
        raise InputError("Name the score columns in scores=, or how they begin in prefix=.")
    fields = fields or [(cs.starts_with(prefix or "") & cs.numeric()).as_expr()]
    fields += [] if cuts is None else cuts.row({})
    decide = partial(_decide_by_names, rule, cuts, prefix or "")
    dtype = pl.List(pl.String) if is_list else pl.String()
    return pl.struct(fields).map_batches(decide, dtype, is_elementwise=True).alias("prediction")


def _decide_by_names(
    rule: Rule, cuts: Cuts | None, prefix: str, fields: pl.Series, **_: Any
) -> pl.Series:
    names = [name for name in fields.struct.fields if name != GROUP]
    if not names or not all(name.startswith(prefix) for name in names):
        raise InputError(f"The score columns must begin with {prefix!r}, but are {listed(names)}.")
    return _decide(rule, cuts, [name.removeprefix(prefix) for name in names], names, fields)


def _decide(
    rule: Rule, cuts: Cuts | None, labels: list[Any], names: list[str], fields: pl.Series, **_: Any
) -> pl.Series:
    columns = fields.struct.unnest().get_columns()
    group = columns.pop() if len(columns) > len(labels) else pl.Series([0])
    if group.null_count():
        raise InputError("The table of thresholds lacks one of the groups. Give each its rows.")
    order, is_null = in_order(labels), columns[0].is_null()
    scores = [_scores(names[place], columns[place], is_null) for place in order]
    labels = [labels[place] for place in order]
    own = None if cuts is None else cuts.matrix(labels)[group.to_numpy()]
    return rule(Scored(labels, scores, is_null.to_numpy(), own))


def _scores(name: str, values: pl.Series, is_null: pl.Series) -> Array:
    if values.dtype.is_decimal():
        values = values.cast(pl.String).cast(pl.Float64)
    if not values.dtype.is_numeric() and values.dtype != pl.Boolean:
        mend = "Pass it alone as scores= to the function." if values.dtype.is_nested() else ""
        raise InputError(f"Column {name!r} must hold numbers, but holds {values.dtype}. {mend}")
    has_nulls = values.has_nulls() or is_null.any()
    scores = (values.fill_null(strategy="zero") if has_nulls else values).to_numpy()
    if (has_nulls and (values.is_null() != is_null).any()) or np.isnan(scores.max(initial=0)):
        raise InputError(f"Score column {name!r} holds a null or NaN. Fill in those rows.")
    return scores


def _top_label(scored: Scored) -> pl.Series:
    return label_series(scored.labels).gather(top_place(scored))


def _spelt(label: Any) -> str:
    return str(int(label) if isinstance(label, bool) else label)


def _key(columns: Sequence[Column]) -> pl.Expr:
    texts = (expression(own).cast(pl.String).fill_null("\x1f") for own in columns)
    return pl.concat_str(texts, separator="\x1f")
