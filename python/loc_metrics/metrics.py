"""One record for each metric: its formula, its direction, its range and its denominator.

The result columns, the expressions, the SQL aggregates, `best_threshold`, `weak_slices` and the
intervals all follow from these records. The metrics of one class are declared here, and any other
metric where its measure is.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from loc_metrics import formulas
from loc_metrics.arithmetic import Value, apply

HIGHER, LOWER = 1, -1
AVERAGES = ("micro", "macro", "weighted")

Statistic: TypeAlias = Literal["rate", "mean", "smooth", "area", "optimum"]


@dataclass(frozen=True)
class Metric:
    """A column of a result that says how good the predictions are.

    Attributes:
        name: The column's name.
        better: HIGHER or LOWER.
        statistic: What sort of number it is, which decides how its interval is found. A "rate" is
            the share of some rows that succeed, a "mean" averages a value over the rows, and a
            "smooth" metric is any other function of counts and sums. An "area" depends on the
            ranks of the scores, and an "optimum" is taken at a threshold that the rows choose.
        range: The least and the greatest value that it can have.
        formula: For a metric of one class, its function of tp, fp, fn and tn.
        numerator: For a rate of one class, the outcomes that it counts, such as tp.
        denominator: The counts whose sum is the rows that it rests on, such as tp and fn for
            recall, or the column n for accuracy.
        in_per_class: Whether `per_class` has it as a column.
        averages: The averages over classes that `summary` has as columns.
        multiclass: Its form for all classes at once: a function of `total`, which sums over the
            classes, and of the counts.
        has_averages: Whether `average=` combines the classes' values. If not, it gives the
            multiclass form.
        average: Which average over the classes it is, if it is one: micro, macro or weighted.
        biased_up: It adds up the sizes of many small errors, which chance alone makes larger.
    """

    name: str
    better: int
    statistic: Statistic = "smooth"
    range: tuple[float, float] = (0, 1)
    formula: Callable[..., Value] | None = None
    numerator: tuple[str, ...] = ()
    denominator: tuple[str, ...] = ()
    in_per_class: bool = False
    averages: tuple[str, ...] = ()
    multiclass: Callable[..., Value] | None = None
    has_averages: bool = True
    average: str | None = None
    biased_up: bool = False

    def of(self, outcomes: Mapping[str, Value]) -> Value:
        """The value of a class's metric, from its tp, fp, fn and tn."""
        assert self.formula is not None
        return apply(self.formula, dict(outcomes))

    def averaged(self, average: str) -> "Metric":
        """The record of its average over the classes, such as `macro_recall`."""
        name, denominator = f"{average}_{self.name}", self.denominator
        return Metric(name, self.better, range=self.range, denominator=denominator, average=average)

    def at_chosen_threshold(self) -> "Metric":
        """The record of the same column in a result whose threshold the rows choose."""
        return replace(self, statistic="optimum")


def class_metric(formula: Callable[..., Value], better: int, **fields: Any) -> Metric:
    """The record of a formula of tp, fp, fn and tn. With a numerator, it is a rate."""
    statistic: Statistic = "rate" if fields.get("numerator") else "smooth"
    return Metric(formula.__name__, better, statistic, formula=formula, **fields)


def by_name(metrics: Iterable[Metric]) -> dict[str, Metric]:
    return {metric.name: metric for metric in metrics}


CLASS_METRICS = by_name(
    [
        class_metric(
            formulas.recall,
            HIGHER,
            numerator=("tp",),
            denominator=("tp", "fn"),
            in_per_class=True,
            averages=AVERAGES,
        ),
        class_metric(
            formulas.precision,
            HIGHER,
            numerator=("tp",),
            denominator=("tp", "fp"),
            in_per_class=True,
            averages=AVERAGES,
        ),
        class_metric(
            formulas.specificity,
            HIGHER,
            numerator=("tn",),
            denominator=("tn", "fp"),
            in_per_class=True,
            averages=("macro",),
        ),
        class_metric(
            formulas.fpr,
            LOWER,
            numerator=("fp",),
            denominator=("tn", "fp"),
            in_per_class=True,
            averages=("macro",),
        ),
        class_metric(formulas.f1, HIGHER, in_per_class=True, averages=AVERAGES),
        class_metric(
            formulas.mcc,
            HIGHER,
            range=(-1, 1),
            in_per_class=True,
            multiclass=formulas.multiclass_mcc,
        ),
        class_metric(formulas.fnr, LOWER, numerator=("fn",), denominator=("tp", "fn")),
        class_metric(formulas.npv, HIGHER, numerator=("tn",), denominator=("tn", "fn")),
        class_metric(formulas.jaccard, HIGHER, numerator=("tp",), denominator=("tp", "fp", "fn")),
        class_metric(
            formulas.accuracy,
            HIGHER,
            numerator=("tp", "tn"),
            denominator=("tp", "fp", "fn", "tn"),
            multiclass=formulas.multiclass_accuracy,
            has_averages=False,
        ),
        class_metric(formulas.youden, HIGHER, range=(-1, 1)),
    ]
)


def per_class_metrics() -> list[Metric]:
    """The metric columns of `per_class`, in order."""
    return [metric for metric in CLASS_METRICS.values() if metric.in_per_class]


def averaged_metrics() -> list[Metric]:
    """The metrics that the summaries average in every way.

    The field writes these as precision, recall and F1, whereas `per_class` begins with recall.
    """
    found = [metric for metric in CLASS_METRICS.values() if metric.averages == AVERAGES]
    return sorted(found, key=lambda metric: metric.formula is not formulas.precision)


def macro_only_metrics() -> list[Metric]:
    """The metrics of which `summary` has only the macro average."""
    return [metric for metric in CLASS_METRICS.values() if metric.averages == ("macro",)]
