"""The `loc_metrics` namespace of expressions: `pl.col("obs").loc_metrics.f1("pred")`.

Only signatures are here. The other modules load NumPy and PyArrow, so they wait for a first call.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import polars as pl
import polars.selectors as cs

from loc_metrics.metrics import CLASS_METRICS

if TYPE_CHECKING:
    from loc_metrics.interfaces.expressions.label_metrics import LabelExpression

Column: TypeAlias = str | pl.Expr
Label: TypeAlias = str | int | bool
Scores: TypeAlias = Column | Sequence[str] | Mapping[Any, Column]


class LabelMetric:
    """A method of the namespace that compares the truth with a predicted label."""

    def __init__(
        self, truth: pl.Expr, build: Callable[["LabelExpression"], pl.Expr], meaning: str
    ) -> None:
        self._truth, self._build = truth, build
        self.__doc__ = meaning + "\n" + (self.__call__.__doc__ or "").partition("\n")[2]

    def __call__(
        self,
        prediction: Column = "prediction",
        *,
        label: Label | None = None,
        average: Literal["macro", "micro", "weighted"] | None = None,
        labels: Sequence[Label] | None = None,
        weight: Column | None = None,
        zero_division: float | None = None,
    ) -> pl.Expr:
        """The metric of one class against the rest, or of all the classes.

        Args:
            prediction: The predicted labels, as a column's name or an expression.
            label: The one class to score.
            average: How to combine the classes. The default is "macro", but Boolean and 0/1 labels
                need `label=` or `average=`.
            labels: The classes to average. If they are given, no rows are held in memory.
            weight: The rows' weights, as a column's name or an expression.
            zero_division: 0 or 1 in place of null, for a value that is undefined.
        """
        from loc_metrics.interfaces.expressions.label_metrics import LabelExpression

        options = weight, label, average, labels, zero_division
        return self._build(LabelExpression(self._truth, prediction, *options))


@pl.api.register_expr_namespace("loc_metrics")
class ExprNamespace:
    """One value per group, for `select`, `agg`, `over` and `rolling`. The expression is the truth.

    Each metric of a class, such as `recall`, `f1` or `mcc`, is a method here too: a `LabelMetric`.

    >>> frame = pl.DataFrame({"obs": list("aabb"), "pred": list("abbb")})
    >>> frame.select(pl.col("obs").loc_metrics.recall("pred")).item()
    0.75
    """

    def __init__(self, truth: pl.Expr) -> None:
        self._truth = truth
        self.accuracy = LabelMetric(
            truth,
            lambda labels: labels.share_of_rows(CLASS_METRICS["accuracy"]),
            "The share of right rows, or (tp+tn)/n with a label.",
        )
        self.counts = LabelMetric(
            truth,
            lambda labels: labels.counts(),
            "A struct of tp, fp, fn and tn, over the classes.",
        )

    def __getattr__(self, name: str) -> LabelMetric:
        if (metric := CLASS_METRICS.get(name)) is None:
            raise AttributeError(f"loc_metrics has no expression {name!r}.")
        meaning = (metric.formula.__doc__ or "").partition("\n")[0]
        return LabelMetric(self._truth, lambda labels: labels.metric(metric), meaning)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *CLASS_METRICS})

    def summary(
        self,
        prediction: Column = "prediction",
        *,
        labels: Sequence[Label] | None = None,
        weight: Column | None = None,
        zero_division: float | None = None,
        kappa_weights: Literal["linear", "quadratic"] | None = None,
    ) -> pl.Expr:
        """A struct of the columns of `lm.summary`, for the cost of one average.

        Args:
            prediction: The predicted labels, as a column's name or an expression.
            labels: The classes to average, and their order for `kappa_weights=`.
            weight: The rows' weights, as a column's name or an expression.
            zero_division: 0 or 1 in place of null, for a value that is undefined.
            kappa_weights: How kappa weighs an error by the distance between its two classes.
        """
        from loc_metrics.interfaces.expressions.label_metrics import LabelExpression

        options = weight, None, "macro", labels, zero_division
        return LabelExpression(self._truth, prediction, *options).summary(kappa_weights)

    def roc_auc(
        self,
        score: Column = "score",
        *,
        label: Label | None = None,
        weight: Column | None = None,
        zero_division: float | None = None,
    ) -> pl.Expr:
        """The area under one class's ROC curve.

        Args:
            score: The class's scores on any scale, as a column's name or an expression.
            label: The class. A Boolean or 0/1 truth needs none: it is then True or 1.
            weight: The rows' weights, as a column's name or an expression.
            zero_division: 0 or 1 in place of null, where the class or all others are absent.
        """
        from loc_metrics.interfaces.expressions.score_metrics import area

        return area("roc_auc", self._truth, score, label, weight, zero_division)

    def average_precision(
        self,
        score: Column = "score",
        *,
        label: Label | None = None,
        weight: Column | None = None,
        zero_division: float | None = None,
    ) -> pl.Expr:
        """The step-wise area under one class's precision-recall curve.

        Args:
            score: The class's scores on any scale, as a column's name or an expression.
            label: The class. A Boolean or 0/1 truth needs none: it is then True or 1.
            weight: The rows' weights, as a column's name or an expression.
            zero_division: 0 or 1 in place of null, where the class is absent.
        """
        from loc_metrics.interfaces.expressions.score_metrics import area

        return area("average_precision", self._truth, score, label, weight, zero_division)

    def log_loss(
        self, score: Scores = "score", *, label: Label | None = None, weight: Column | None = None
    ) -> pl.Expr:
        """The mean of −ln(the true class's probability), clipped at the float type's epsilon.

        Args:
            score: One class's probability. Or those of all classes: a list of columns that are
                named after their labels, or a mapping from label to column.
            label: The class of a single score. A Boolean or 0/1 truth needs none.
            weight: The rows' weights, as a column's name or an expression.
        """
        from loc_metrics.interfaces.expressions.score_metrics import log_loss, mean_loss

        return mean_loss(log_loss, self._truth, score, label, weight)

    def brier(
        self, score: Scores = "score", *, label: Label | None = None, weight: Column | None = None
    ) -> pl.Expr:
        """The mean squared error of the probabilities, summed over classes and halved for two.

        Args:
            score: One class's probability. Or those of all classes: a list of columns that are
                named after their labels, or a mapping from label to column.
            label: The class of a single score. A Boolean or 0/1 truth needs none.
            weight: The rows' weights, as a column's name or an expression.
        """
        from loc_metrics.interfaces.expressions.score_metrics import brier, mean_loss

        return mean_loss(brier, self._truth, score, label, weight)


def col(truth: Column) -> ExprNamespace:
    """`pl.col(truth).loc_metrics`, in a form that editors and type checkers see.

    Args:
        truth: The true labels, as a column's name or an expression.

    >>> pl.DataFrame({"y": [1, 1, 0], "p": [1, 0, 0]}).select(col("y").recall("p", label=1)).item()
    0.5
    """
    return ExprNamespace(cs.by_name(truth).as_expr() if isinstance(truth, str) else truth)
