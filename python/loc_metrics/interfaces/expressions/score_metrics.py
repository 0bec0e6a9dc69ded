"""Expressions that compare true labels with scores."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from loc_metrics import catalog, formulas
from loc_metrics.core.arrays import Array
from loc_metrics.core.labels import Label, Spelled, number_labels
from loc_metrics.core.numbers import read_numbers, read_weights
from loc_metrics.core.rates import ratio, read_zero_division
from loc_metrics.core.series import TEXT, series_to_arrow
from loc_metrics.errors import InputError, listed
from loc_metrics.interfaces.expressions import plans
from loc_metrics.interfaces.expressions.census import as_coded, judged
from loc_metrics.interfaces.expressions.plans import GROUP, Column, derived, name_of
from loc_metrics.scores.bins import SUM_TOLERANCE

# Each row's loss, from a row of probabilities per class, the true class, and the scores' epsilon.
Loss: TypeAlias = Callable[[Array, Array, float], Array]


def area(
    name: str,
    truth: pl.Expr,
    score: Column,
    label: Label | None,
    weight: Column | None,
    zero_division: float | None,
) -> pl.Expr:
    """The column `name` of `auc`. Ranks need every score, so the rows are gathered."""
    filler = read_zero_division(zero_division)
    truth, *numbers = plans.named({"truth": truth, "score": score, "weight": weight}).values()
    options = {"weight": None if weight is None else name_of(numbers[1]), "zero_division": filler}

    def derive(lists: list[pl.Series]) -> dict[str, Array]:
        rows = plans.rows_of(lists[0])
        values = np.full(len(lists[0]), np.nan if filler is None else filler)
        positive = _positive(name, rows.to_series().unique()) if label is None else label
        scores = {positive: name_of(numbers[0])}
        areas = catalog.load("auc")(rows, name_of(truth), scores, group_by=GROUP, **options)
        values[areas[GROUP].to_numpy()] = areas[name].to_numpy()
        return {name: values}

    return derived([plans.gathered([plans.coded(truth), *numbers])], derive).alias(name)


def log_loss(probabilities: Array, true: Array, epsilon: float) -> Array:
    return np.asarray(
        formulas.log_loss(np.take_along_axis(probabilities, true[None], 0)[0], epsilon)
    )


def brier(probabilities: Array, true: Array, epsilon: float) -> Array:
    errors = sum(formulas.squared_error(p, true == label) for label, p in enumerate(probabilities))
    return np.asarray(errors / (2 if len(probabilities) == 2 else 1))


def mean_loss(
    loss: Loss,
    truth: pl.Expr,
    score: Column | Sequence[str] | Mapping[Any, Column],
    label: Label | None,
    weight: Column | None,
) -> pl.Expr:
    name, bound = loss.__name__, _by_label(score, label)
    roles = {f"score {place}": column for place, column in enumerate(bound.values())}
    inputs = plans.named({"truth": truth, **roles, "weight": weight})
    truth, *numbers = inputs.values()

    def weighted_losses(batch: pl.Series) -> pl.Series:
        rows = batch.struct.unnest()
        weights = np.ones(1)
        if weight is not None:
            weights = read_weights(series_to_arrow(rows.to_series(-1)), rows.columns[-1])
            rows = rows.with_columns(pl.when(pl.Series(weights > 0)).then(pl.nth(0)).name.keep())
        labels, *scores = rows.get_columns()[: 1 + len(bound)]
        true = _true_classes(name, labels, list(bound))
        probabilities, epsilon = _probabilities(scores, true >= 0)
        return pl.Series(loss(probabilities, true, epsilon) * (true >= 0) * weights)

    rows = pl.struct(plans.coded(truth), *numbers)
    aggregates = [
        rows.map_batches(weighted_losses, pl.Float64, is_elementwise=True).sum(),
        *plans.totals(plans.plain(truth).is_not_null(), [], inputs.get("weight")),
    ]

    def derive(sums: list[pl.Series]) -> dict[str, Array]:
        return {name: ratio(sums[0].to_numpy(), *plans.read_totals(sums[1:]))}

    mean, (positive, *others) = derived(aggregates, derive).alias(name), bound
    if others or positive is None:
        return mean
    return judged(
        mean, [truth], inputs.get("weight"), lambda found: _require_label(found[0], positive)
    )


def _by_label(
    score: Column | Sequence[str] | Mapping[Any, Column], label: Label | None
) -> dict[Any, Column]:
    if isinstance(score, str | pl.Expr):
        return {label: score}
    if label is not None:
        raise InputError("label= is the class of a single score. Several scores name their own.")
    if isinstance(score, Mapping) and score:
        return dict(score)
    if not isinstance(score, Sequence) or not score or not all(isinstance(s, str) for s in score):
        raise InputError(
            "score= takes a column, a list of names, or a mapping from label to column."
        )
    return {Spelled(name): name for name in score}


def _positive(name: str, truth: pl.Series) -> Label:
    """The class that a score stands for when none is named."""
    found = [None] if truth.dtype.is_nested() else number_labels([as_coded(truth)], None)[0].labels
    if isinstance(truth.dtype, TEXT) or not set(found) <= {0, 1}:
        raise InputError(f"{name} needs label=: the class that the score stands for.")
    return True if truth.dtype == pl.Boolean else 1


def _require_label(true: pl.Series, label: Label) -> None:
    """With a misspelt label every row would be a negative, and the loss would still look right."""
    classes, (index,) = number_labels([as_coded(true)], [label])
    if len(true) > 1 and index.all():
        raise InputError(
            f"Column {true.name!r} never holds {label!r}, but {listed(classes.labels[1:])}. Mend "
            f"the label or, if it is right, score the Boolean truth `column == {label!r}`."
        )


def _true_classes(name: str, truth: pl.Series, labels: list[Any]) -> Array:
    """The place of each row's score, or -1 without a truth. A single score's rest is place 1."""
    column, true = as_coded(truth)
    if labels == [None]:
        labels = [_positive(name, pl.Series(column, true.compact().values))]
    classes, (index,) = number_labels([(column, true)], labels)
    if len(labels) > 1 and (unscored := classes.labels[len(labels) :]):
        raise InputError(
            f"Column {column!r} holds {listed(unscored)}, for which there is no score column. "
            "Name each score column after its label, or map labels to columns in score=."
        )
    return index if len(labels) > 1 else np.minimum(index, 1)


def _probabilities(scores: list[pl.Series], is_needed: Array) -> tuple[Array, float]:
    """A row per class, and the epsilon of the scores' type."""
    columns = [read_numbers(series_to_arrow(score), score.name) for score in scores]
    floats = [column.dtype for column in columns if column.dtype.kind == "f"]
    epsilon = float(np.finfo(np.result_type(*floats or [np.dtype(float)])).eps)
    stacked = np.array(columns, float)
    stacked[:, ~is_needed] = 1 / len(scores)
    for score, values in zip(scores, stacked, strict=True):
        if not 0 <= values.min(initial=0) <= values.max(initial=0) <= 1:
            bad = values[~((values >= 0) & (values <= 1))][0]
            raise InputError(
                f"Score column {score.name!r} holds {'a null or NaN' if np.isnan(bad) else bad}. "
                "Probabilities lie in 0..1: convert logits or percentages, and drop rows without."
            )
    if len(scores) == 1:
        return np.concatenate([stacked, 1 - stacked]), epsilon
    if len(bad := (sums := stacked.sum(axis=0))[abs(sums - 1) > SUM_TOLERANCE]):
        raise InputError(
            f"The scores of a row add up to {bad[0]:.6g}, not 1. Pass a probability for every "
            "class, or one score with label=."
        )
    return stacked, epsilon
