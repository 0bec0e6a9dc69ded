"""One number per group, for the expression namespace.

Polars gathers each group's rows, and one call then counts all the groups with the code behind
`per_class` and `auc`. So expressions follow the same rules, at any number of groups.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.classification.class_counts import AVERAGES
from loc_metrics.classification.confusion import Confusion, read_confusion
from loc_metrics.core.arrays import Array
from loc_metrics.core.groups import Groups, to_series
from loc_metrics.core.labels import Label
from loc_metrics.core.rates import or_zero
from loc_metrics.core.series import column
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, require_choice
from loc_metrics.scores.columns import read_class_scores
from loc_metrics.scores.curves import class_areas, class_score_job
from loc_metrics.sources.frames import count_frame

Column: TypeAlias = str | pl.Expr
Measure: TypeAlias = Callable[[pl.DataFrame, Mapping[str, str]], tuple[Groups, Mapping[str, Array]]]


def label_metric(
    name: str,
    truth: pl.Expr,
    prediction: Column,
    label: Label | None,
    average: str | None,
    labels: Sequence[Label] | None,
    weight: Column | None,
    zero_division: int | None,
) -> pl.Expr:
    require_choice("average", average, (None, *AVERAGES))
    require_choice("zero_division", zero_division, (None, 0))
    if label is not None and average is not None:
        raise InputError("Pass label= for one class or average= for several, not both.")

    def measure(rows: pl.DataFrame, names: Mapping[str, str]) -> tuple[Groups, Mapping[str, Array]]:
        is_open = label is None and average is None and name not in ("accuracy", "mcc")
        if is_open and rows.schema[names["truth"]] == pl.Boolean:
            raise InputError(
                f"For a Boolean column, {name} could mean either of two things. Pass label=True "
                'for the positive class, or average="macro" for both classes.'
            )
        job = Job((names["group"],), (names["truth"], names["prediction"]), names.get("weight"))
        counts = count_frame(rows, job)
        groups, cells = read_confusion(counts, job, labels)
        if label is not None:
            groups, cells = read_confusion(counts, job, [label])
        return groups, _measures(name, cells, label is not None, average, zero_division)

    inputs = {"truth": truth, "prediction": prediction, "weight": weight}
    if name != "counts":
        return _per_group(inputs, measure, pl.Float64(), zero_division).alias(name)
    # Polars finds the type of the counts by a trial run.
    return _per_group(inputs, measure, None, 0).alias(name)


def score_metric(
    name: str,
    truth: pl.Expr,
    score: Column,
    label: Label | None,
    weight: Column | None,
    zero_division: int | None,
) -> pl.Expr:
    def measure(rows: pl.DataFrame, names: Mapping[str, str]) -> tuple[Groups, Mapping[str, Array]]:
        if label is None and rows.schema[names["truth"]] != pl.Boolean:
            raise InputError(f"{name} needs label=: the class that the score stands for.")
        scores = {True if label is None else label: names["score"]}
        job = class_score_job(names["truth"], scores, names["group"], names.get("weight"))
        groups, scored = read_class_scores(count_frame(rows, job), job, scores, None, None)
        return groups, {name: class_areas(scored, zero_division)[name]}

    inputs = {"truth": truth, "score": score, "weight": weight}
    return _per_group(inputs, measure, pl.Float64(), zero_division).alias(name)


def _measures(
    name: str, cells: Confusion, is_one_class: bool, average: str | None, zero_division: int | None
) -> Mapping[str, Array]:
    classes = cells.per_class()
    if name == "counts":
        return {outcome: classes.total(counts) for outcome, counts in classes.outcomes.items()}
    if name == "accuracy" and is_one_class:
        right, wrong = classes.tp + classes.outcomes["tn"], classes.fp + classes.fn
        return {name: or_zero(formulas.recall(right, wrong), zero_division)}
    if name == "accuracy" or (name == "mcc" and not is_one_class and average is None):
        return {name: cells.agreement(zero_division)[name]}
    return classes.averages([getattr(formulas, name)], [average or "macro"], zero_division)


def _expression(given: Column) -> pl.Expr:
    return column(given) if isinstance(given, str) else given


def _per_group(
    inputs: Mapping[str, Column | None],
    measure: Measure,
    dtype: pl.DataType | None,
    if_empty: int | None,
) -> pl.Expr:
    given = {role: _expression(value) for role, value in inputs.items() if value is not None}
    # Messages name the user's columns, where those names are known and distinct.
    names = {
        role: expr.meta.output_name(raise_if_undetermined=False) or role
        for role, expr in given.items()
    }
    if len({"", *names.values()}) <= len(names):
        names = {role: role for role in given}
    gathered = pl.struct(expr.alias(names[role]) for role, expr in given.items()).implode()
    evaluate = partial(_evaluate, measure=measure, names={**names, "group": ""}, if_empty=if_empty)
    return gathered.map_batches(evaluate, dtype, is_elementwise=True)


def _evaluate(
    lists: pl.Series, measure: Measure, names: Mapping[str, str], if_empty: int | None
) -> pl.Series:
    group = np.repeat(np.arange(len(lists), dtype=np.int32), lists.list.len().to_numpy())
    rows = lists.explode(empty_as_null=False).struct.unnest()
    groups, measures = measure(rows.hstack([pl.Series(names["group"], group)]), names)
    columns = []
    for name, values in measures.items():
        every = np.full(len(lists), np.nan if if_empty is None else if_empty, values.dtype)
        every[groups.keys[0].to_numpy()] = values
        columns.append(to_series(name, every))
    return columns[0] if len(columns) == 1 else pl.DataFrame(columns).to_struct()
