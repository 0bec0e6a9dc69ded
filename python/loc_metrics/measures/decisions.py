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
from loc_metrics.core.common_types import common_type, widened
from loc_metrics.core.labels import NUMBER, folded
from loc_metrics.errors import InputError, listed
from loc_metrics.measures.arguments import documented
from loc_metrics.measures.binding import ColumnName, stands_for_positive
from loc_metrics.measures.columns import Column, describe, each_of, expression
from loc_metrics.measures.score_columns import Scores
from loc_metrics.measures.vectors import label_series, lists_of
from loc_metrics.sources import Data, open_source

Threshold: TypeAlias = float | Mapping[Any, float] | Data

GROUP = "\x1fgroup"


@dataclass(frozen=True)
class Thresholds:
    """The threshold of each label in each group. One that serves all labels is under None.

    `groups` has a row of keys for each mapping in `by_label`, and may have no columns.
    """

    groups: pl.DataFrame
    by_label: Sequence[Mapping[Any, float]]

    def matrix(self, labels: Sequence[Any]) -> Array:
        """Groups by labels."""
        matrix = np.array([_thresholds_of(labels, given) for given in self.by_label], float)
        is_missing = np.isnan(matrix).any(axis=0)
        if missing := [label for label, lacks in zip(labels, is_missing, strict=True) if lacks]:
            raise InputError(
                f"There is no threshold for {listed(missing)}, but for {listed(self.by_label[0])}. "
                "Give each label one, or name the class of a score in scores=."
            )
        return matrix

    def group_field(self, groups: Mapping[str, Column]) -> list[pl.Expr]:
        """The keys of each row's group as one struct, if the thresholds differ by group."""
        keys = [expression(groups.get(name, name)).alias(name) for name in self.groups.columns]
        return [pl.struct(keys).alias(GROUP)] if keys else []

    def group_of(self, keys: pl.Series) -> Array:
        """The number of each row's group, from its keys."""
        pairs = map(_comparable, keys.struct.unnest(), self.groups)
        rows, saved = (pl.DataFrame(list(side)) for side in zip(*pairs, strict=True))
        rows.columns = saved.columns = names = list(map(str, range(rows.width)))
        found = rows.join(
            saved.with_row_index(GROUP), names, "left", nulls_equal=True, maintain_order="left"
        )
        if len(lacking := keys.filter(found[GROUP].is_null())):
            raise InputError(
                f"The table of thresholds lacks one of the groups, {lacking[0]}. "
                "Give each its rows."
            )
        return found[GROUP].to_numpy()


def _thresholds_of(labels: Sequence[Any], given: Mapping[Any, float]) -> list[float | None]:
    if None in given:
        return [given[None]] * len(labels)
    by_number = {_as_number(label): threshold for label, threshold in given.items()}
    if stands_for_positive(labels) and labels[0] not in given:
        labels = [1]
    return [given.get(label, by_number.get(_as_number(label))) for label in labels]


def _as_number(label: Any) -> Any:
    """True, 1, 1.0 and "1" are one label, however a file of thresholds has kept it."""
    number = folded(str(label))
    return label if isinstance(number, str) else number


def _comparable(*sides: pl.Series) -> list[pl.Series]:
    """A group's keys in the rows and in the saved thresholds, which may have been through a CSV."""
    if any(side.dtype == pl.Datetime for side in sides):
        sides = tuple(side.str.to_datetime() if side.dtype == pl.String else side for side in sides)
    dtype = common_type(side.dtype for side in sides) or pl.String()
    return [widened(side, dtype) for side in sides]


@dataclass(frozen=True)
class ScoreBatch:
    """A batch's scores by label, with 0 in the rows that have none, and each row's thresholds."""

    labels: list[Any]
    scores: list[Array]
    is_null: Array
    thresholds: Array | None

    @property
    def top(self) -> Array:
        best = self.scores[0].astype(np.result_type(*{score.dtype for score in self.scores}))
        place = np.zeros(len(best), np.uint32)
        for position, score in enumerate(self.scores[1:], 1):
            # Later places are higher, so this needs no branch.
            np.maximum(place, (score > best) * np.uint32(position), out=place)
            np.maximum(best, score, out=best)
        return place

    @property
    def passes(self) -> Array:
        """Labels by rows. A threshold is compared in the score's own float type."""
        assert self.thresholds is not None
        with np.errstate(over="ignore"):
            return np.stack(
                [
                    score >= (least.astype(score.dtype) if score.dtype.kind == "f" else least)
                    for score, least in zip(self.scores, self.thresholds.T, strict=True)
                ]
            )

    def series(self, values: Array) -> pl.Series:
        series = pl.Series(values)
        return series.scatter(np.flatnonzero(self.is_null), None) if self.is_null.any() else series


Rule: TypeAlias = Callable[[ScoreBatch], pl.Series]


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
    return _of_columns(scores, prefix, rule, read_thresholds(thresholds), is_list=True)


def top_place(batch: ScoreBatch) -> pl.Series:
    return batch.series(batch.top)


def passing_place(batch: ScoreBatch) -> pl.Series:
    """1 where the only score passes, and else 0."""
    return batch.series(batch.passes[0].view(np.uint8))


def passing_labels(at_least_one: bool, batch: ScoreBatch) -> pl.Series:
    passes = batch.passes
    if at_least_one:
        rows = np.flatnonzero(~passes.any(axis=0))
        passes[batch.top[rows], rows] = True
    return lists_of(passes & ~batch.is_null, label_series(batch.labels), batch.is_null)


def in_order(labels: Sequence[Any]) -> list[int]:
    """The places of the labels, sorted as numbers if they all are."""
    are_numbers = all(NUMBER.fullmatch(str(label)) for label in labels)
    return sorted(range(len(labels)), key=lambda i: float(labels[i]) if are_numbers else labels[i])


def decided(
    columns: Mapping[Any, Column],
    rule: Rule,
    dtype: pl.DataType,
    thresholds: Thresholds | None = None,
    groups: Mapping[str, Column] | None = None,
) -> pl.Expr:
    """The rule's value for each row. It sees the labels in the order of `in_order`."""
    fields = [expression(given).alias(str(place)) for place, given in enumerate(columns.values())]
    if thresholds is not None:
        # A missing threshold is refused now, and not in the middle of a scan.
        thresholds.matrix(list(columns))
        fields += thresholds.group_field(groups or {})
    names = [describe(given) for given in columns.values()]
    decide = partial(_decide, rule, thresholds, list(columns), names)
    return pl.struct(fields).map_batches(decide, dtype, is_elementwise=True).alias("prediction")


def read_thresholds(threshold: Threshold) -> Thresholds:
    if isinstance(threshold, Real):
        return Thresholds(pl.DataFrame(), [{None: float(threshold)}])
    if isinstance(threshold, Mapping):
        return Thresholds(pl.DataFrame(), [threshold])
    assert not isinstance(threshold, float | int)
    table = open_source(threshold).read(["label"], ["threshold"], others=True)
    keys = table.columns[: table.columns.index("label")]
    parts = table.partition_by([cs.by_name(keys)]) if keys and table.height else [table]
    if any(part["label"].is_duplicated().any() for part in parts):
        raise InputError(
            "A table of thresholds needs one row for each label, as in best_threshold."
        )
    by_label = [dict(zip(part["label"], part["threshold"], strict=True)) for part in parts]
    return Thresholds(pl.concat(part[:1, : len(keys)] for part in parts), by_label)


def _of_columns(
    scores: Scores | None,
    prefix: str | None,
    rule: Rule,
    thresholds: Thresholds | None,
    is_list: bool,
) -> pl.Expr:
    """Without a table at hand, the columns that a selector takes are known only when it runs."""
    if isinstance(scores, Mapping) and scores:
        dtype = label_series(list(scores)).dtype
        return decided(scores, rule, pl.List(dtype) if is_list else dtype, thresholds)
    fields = [expression(given) for given in each_of(scores)]
    if not fields and prefix is None:
        raise InputError("Name the score columns in scores=, or how they begin in prefix=.")
    fields = fields or [(cs.starts_with(prefix or "") & cs.numeric()).as_expr()]
    fields += [] if thresholds is None else thresholds.group_field({})
    decide = partial(_decide_by_names, rule, thresholds, prefix or "")
    dtype = pl.List(pl.String) if is_list else pl.String()
    return pl.struct(fields).map_batches(decide, dtype, is_elementwise=True).alias("prediction")


def _decide_by_names(
    rule: Rule, thresholds: Thresholds | None, prefix: str, fields: pl.Series, **_: Any
) -> pl.Series:
    names = [name for name in fields.struct.fields if name != GROUP]
    if not names or not all(name.startswith(prefix) for name in names):
        raise InputError(f"The score columns must begin with {prefix!r}, but are {listed(names)}.")
    labels = [ColumnName(name.removeprefix(prefix)) for name in names]
    words = [name for name, label in zip(names, labels, strict=True) if not NUMBER.fullmatch(label)]
    if prefix and len(words) == 1 < len(names) - 1 and fields.struct.schema[words[0]].is_integer():
        raise InputError(
            f"Column {words[0]!r} begins with {prefix!r}, but looks like a prediction beside the "
            "scores of numbered classes. List the score columns in scores=."
        )
    return _decide(rule, thresholds, labels, names, fields)


def _decide(
    rule: Rule,
    thresholds: Thresholds | None,
    labels: list[Any],
    names: list[str],
    fields: pl.Series,
    **_: Any,
) -> pl.Series:
    columns = fields.struct.unnest().get_columns()
    order, is_null = in_order(labels), columns[0].is_null()
    scores = [_scores(names[place], columns[place], is_null) for place in order]
    labels = [labels[place] for place in order]
    least = None if thresholds is None else thresholds.matrix(labels)
    if thresholds is not None and least is not None and thresholds.groups.width:
        least = least[thresholds.group_of(fields.struct.field(GROUP))]
    # Polars is slow to unpack bits, and mostly none is set.
    is_unscored = is_null.to_numpy() if is_null.any() else np.zeros(len(is_null), bool)
    return rule(ScoreBatch(labels, scores, is_unscored, least))


def _scores(name: str, values: pl.Series, is_null: pl.Series) -> Array:
    if values.dtype.is_decimal() or values.dtype == pl.Null:
        values = widened(values, pl.Float64())
    if not values.dtype.is_numeric() and values.dtype != pl.Boolean:
        mend = "Pass it alone as scores= to the function." if values.dtype.is_nested() else ""
        raise InputError(f"Column {name!r} must hold numbers, but holds {values.dtype}. {mend}")
    has_nulls = values.has_nulls() or is_null.any()
    scores = (values.fill_null(strategy="zero") if has_nulls else values).to_numpy()
    if (has_nulls and (values.is_null() != is_null).any()) or np.isnan(scores.max(initial=0)):
        raise InputError(f"Score column {name!r} holds a null or NaN. Fill in those rows.")
    return scores


def _top_label(batch: ScoreBatch) -> pl.Series:
    return label_series(batch.labels).gather(top_place(batch))
