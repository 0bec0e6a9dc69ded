"""Expressions that compare true labels with scores."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, TypeAlias

import numpy as np
import polars as pl
import polars.selectors as cs

from loc_metrics import catalog, formulas
from loc_metrics.core.arrays import Array
from loc_metrics.core.label_checks import check_labels
from loc_metrics.core.labels import Label, Spelled, number_labels, read_labels
from loc_metrics.core.rates import ratio, read_zero_division
from loc_metrics.errors import InputError, listed
from loc_metrics.interfaces.expressions import plans
from loc_metrics.interfaces.expressions.census import distinct_labels, judged
from loc_metrics.interfaces.expressions.plans import GROUP, Check, as_coded, derived, name_of
from loc_metrics.measures.columns import Column
from loc_metrics.measures.score_columns import positive_twin
from loc_metrics.scores.bins import CLIP_TOLERANCE, SUM_TOLERANCE

# Each row's loss, from each class's probability, whether that class is true, and the epsilon of
# the scores' type. A single class stands against the rest.
Loss: TypeAlias = Callable[[list[pl.Expr], list[pl.Expr], pl.Expr], pl.Expr]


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
    truth, score, *weights = plans.named(truth, {"score": score}, weight)
    scores = {1 if label is None else label: name_of(score)}
    options = {"weight": name_of(weights[0]) if weights else None, "zero_division": filler}
    columns = [truth, score, *weights]
    checks = [_unnamed_score_check(name, truth, score)] if label is None else []

    def derive(lists: list[pl.Series]) -> pl.Series:
        rows = plans.rows_of(lists, list(map(name_of, columns)))
        if label is None and not set(distinct_labels(rows.to_series())) <= {0, 1}:
            _ask_for_label(name)
        with _without_labels_argument():
            areas = catalog.load("auc")(rows, name_of(truth), scores, group_by=GROUP, **options)
        values = np.full(len(lists[0]), np.nan if filler is None else filler)
        values[areas[GROUP].to_numpy()] = areas[name].to_numpy()
        return plans.as_result({name: values})

    return derived(plans.gathered(columns), checks, derive).alias(name)


def log_loss(probabilities: list[pl.Expr], are_true: list[pl.Expr], epsilon: pl.Expr) -> pl.Expr:
    given_to_truth = [pl.when(t).then(p) for p, t in zip(probabilities, are_true, strict=True)]
    if len(probabilities) == 1:
        of_truth = given_to_truth[0].otherwise(1 - probabilities[0])
    else:
        of_truth = pl.coalesce(given_to_truth)
    loss: pl.Expr = formulas.log_loss(of_truth, epsilon)
    return loss


def brier(probabilities: list[pl.Expr], are_true: list[pl.Expr], epsilon: pl.Expr) -> pl.Expr:
    errors = pl.sum_horizontal(map(formulas.squared_error, probabilities, are_true))
    return errors / 2 if len(probabilities) == 2 else errors


def mean_loss(
    loss: Loss,
    truth: pl.Expr,
    score: Column | Sequence[str] | Mapping[Any, Column],
    label: Label | None,
    weight: Column | None,
) -> pl.Expr:
    name, by_label = loss.__name__, _by_label(score, label)
    labels = list(by_label)
    roles = {f"score {place}": column for place, column in enumerate(by_label.values())}
    truth, *scores = plans.named(truth, roles, weight)
    weight = None if weight is None else scores.pop()

    is_counted = pl.lit(True) if weight is None else plans.floats(weight) > 0
    checks = plans.weight_checks(weight)
    if labels == [None]:
        number = plans.numeric(truth)
        is_other = (number != 0) & (number != 1) & number.is_not_nan() & is_counted
        checks.append(_unnamed_score_check(name, truth, scores[0]))
        checks.append(Check(is_other.any(), lambda groups: groups.any() and _ask_for_label(name)))
        are_true = [plans.has_label(truth, 1)]
    else:
        are_true = [plans.has_label(truth, label) for label in _readable(labels, truth)]
    is_labelled = are_true[0].is_not_null()
    is_scored = is_labelled & is_counted
    probabilities = [plans.floats(score).clip(0, 1) for score in scores]
    checks += _probability_checks(scores, probabilities, is_scored)

    losses = loss(probabilities, are_true, _epsilon(scores))
    losses = losses if weight is None else losses * plans.floats(weight)
    sums = [pl.when(is_scored).then(losses).sum(), *plans.totals(is_labelled, [], weight)]
    # With a misspelt label every row would be a negative, and the loss would still look right.
    needs_label = len(labels) == 1 and isinstance(labels[0], str) and labels[0] not in ("0", "1")
    occurs = [(are_true[0] & is_counted).any()] if needs_label else []

    def derive(aggregates: list[pl.Series]) -> pl.Series:
        total, n, *has_label = aggregates
        means = plans.as_result({name: ratio(total.to_numpy(), *plans.read_totals([n]))})
        return means if all(groups.any() for groups in has_label) else means.clear(len(means))

    mean = derived(sums + occurs, checks, derive).alias(name)
    return mean if labels == [None] else judged(mean, [truth], weight, partial(_judge, labels))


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


def _readable(labels: list[Any], truth: pl.Expr) -> list[Label]:
    """The labels as Python's own types. A column's name may still spell a number."""
    are_names = isinstance(labels[0], Spelled)
    return labels if are_names else read_labels(labels, None, name_of(truth))


def _ask_for_label(name: str) -> NoReturn:
    raise InputError(f"{name} needs label=: the class that the score stands for.")


def _unnamed_score_check(name: str, truth: pl.Expr, score: pl.Expr) -> Check:
    """A score that names no class stands for True or 1, unless the columns say otherwise."""

    def inspect(table: pl.Series) -> None:
        true_type = table.struct.schema[GROUP]
        if not plans.is_number(true_type) and true_type != pl.Null:
            _ask_for_label(name)
        if twin := positive_twin(name_of(score), table.struct.fields):
            raise InputError(
                f"Score column {name_of(score)!r} stands beside {twin!r}, so it may be the "
                "probability of class 0. Name its class: label=0 or label=1."
            )

    return plans.type_check(pl.struct(truth.alias(GROUP), cs.numeric()), inspect)


def _probability_checks(
    scores: list[pl.Expr], probabilities: list[pl.Expr], is_scored: pl.Expr
) -> list[Check]:
    def inspect_scores(name: str, ends: Array) -> None:
        for bad in ends[~(abs(ends - ends.clip(0, 1)) <= CLIP_TOLERANCE)][:1]:
            raise InputError(
                f"Score column {name!r} holds {'a null or NaN' if np.isnan(bad) else bad}. "
                "Probabilities lie in 0..1: convert logits or percentages, and drop rows without."
            )

    def inspect_totals(ends: Array) -> None:
        for bad in ends[abs(ends - 1) > SUM_TOLERANCE][:1]:
            raise InputError(
                f"The scores of a row add up to {bad:.6g}, not 1. Pass a probability for every "
                "class, or one score with label=."
            )

    checks = list(map(plans.number_check, scores))
    for score in scores:
        checks.append(plans.range_check(score, is_scored, partial(inspect_scores, name_of(score))))
    if len(scores) > 1:
        checks.append(
            plans.range_check(pl.sum_horizontal(probabilities), is_scored, inspect_totals)
        )
    return checks


def _epsilon(scores: list[pl.Expr]) -> pl.Expr:
    """That of the widest float type among the scores."""

    def widest(struct: pl.DataType) -> plans.Type:
        dtypes = plans.field_types(struct)
        return next((t for t in (pl.Float64, pl.Float32, pl.Float16) if t in dtypes), pl.Float64)

    dtype, epsilon = plans.type_from(pl.struct(scores), widest), pl.lit(2.0**-52)
    for narrow, bits in ((pl.Float32, 23), (pl.Float16, 10)):
        epsilon = pl.when(dtype.matches(cs.by_dtype(narrow))).then(2.0**-bits).otherwise(epsilon)
    return epsilon


def _judge(labels: list[Any], found: list[pl.Series]) -> None:
    """Hold the distinct true labels to the rules, beside the labels of the scores."""
    (true,) = found
    if true.is_empty():
        return
    classes, (numbers,) = number_labels([as_coded(true)], labels)
    with _without_labels_argument():
        scored = np.arange(len(labels))
        check_labels(replace(classes, requested=None), numbers, scored, (true.name, None))
    label, unscored = classes.labels[0], classes.labels[len(labels) :]
    if len(labels) > 1 and unscored:
        raise InputError(
            f"Column {true.name!r} holds {listed(unscored)}, for which there is no score column. "
            "Name each score column after its label, or map labels to columns in score=."
        )
    if len(unscored) == len(true) > 1:
        raise InputError(
            f"Column {true.name!r} never holds {label!r}, but {listed(unscored)}. Mend "
            f"the label or, if it is right, score the Boolean truth `column == {label!r}`."
        )


@contextmanager
def _without_labels_argument() -> Iterator[None]:
    """The label rules advise `labels=`, which an expression of scores does not take."""
    try:
        yield
    except InputError as error:
        if "labels=" not in str(error):
            raise
        mend = "In an expression, score the Boolean truth `column == label` in place of labels=."
        raise InputError(f"{error} {mend}") from None
