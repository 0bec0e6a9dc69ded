"""The `loc_metrics` namespace of expressions: `pl.col("obs").loc_metrics.f1("pred")`."""

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

import polars as pl

Column: TypeAlias = str | pl.Expr
Label: TypeAlias = str | int | bool


def _label_metric(name: str, meaning: str) -> Callable[..., pl.Expr]:
    def method(
        self: "ExprNamespace",
        prediction: Column = "prediction",
        *,
        label: Label | None = None,
        average: Literal["macro", "micro", "weighted"] | None = None,
        labels: Sequence[Label] | None = None,
        weight: Column | None = None,
        zero_division: int | None = None,
    ) -> pl.Expr:
        from loc_metrics.interfaces.aggregates import label_metric

        return label_metric(
            name, self.truth, prediction, label, average, labels, weight, zero_division
        )

    method.__name__, method.__doc__ = name, meaning
    return method


def _score_metric(name: str, meaning: str) -> Callable[..., pl.Expr]:
    def method(
        self: "ExprNamespace",
        score: Column = "score",
        *,
        label: Label | None = None,
        weight: Column | None = None,
        zero_division: int | None = None,
    ) -> pl.Expr:
        from loc_metrics.interfaces.aggregates import score_metric

        return score_metric(name, self.truth, score, label, weight, zero_division)

    method.__name__, method.__doc__ = name, meaning
    return method


@pl.api.register_expr_namespace("loc_metrics")
class ExprNamespace:
    """Single numbers for `select`, `agg` and `over`. The expression itself is the truth.

    `label=` scores one class against the rest. Otherwise the classes are averaged, by default with
    `average="macro"`; a Boolean column needs one of the two said. Undefined values are null.

    >>> frame = pl.DataFrame({"obs": list("aabb"), "pred": list("abbb")})
    >>> frame.select(pl.col("obs").loc_metrics.recall("pred")).item()
    0.75
    """

    def __init__(self, truth: pl.Expr) -> None:
        self.truth = truth

    accuracy = _label_metric("accuracy", "Right over labelled rows; (tp+tn)/n with a label.")
    recall = _label_metric("recall", "tp/(tp+fn), for one label or averaged.")
    precision = _label_metric("precision", "tp/(tp+fp), for one label or averaged.")
    specificity = _label_metric("specificity", "tn/(tn+fp), for one label or averaged.")
    fpr = _label_metric("fpr", "fp/(tn+fp), for one label or averaged.")
    f1 = _label_metric("f1", "2tp/(2tp+fp+fn), for one label or averaged.")
    mcc = _label_metric("mcc", "The multiclass MCC, or that of one label, or their average.")
    counts = _label_metric("counts", "A struct of tp, fp, fn and tn, summed if there is no label.")
    roc_auc = _score_metric("roc_auc", "Area under the ROC curve of the label, by default True.")
    average_precision = _score_metric("average_precision", "Step-wise area under its PR curve.")
