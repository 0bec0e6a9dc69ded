"""Expressions that compare true and predicted labels.

Where the classes are named, Polars sums their counts. Otherwise it gathers each group's rows as
codes. Either way, the code behind `per_class` and `summary` derives the metrics.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl

from loc_metrics.arithmetic import apply
from loc_metrics.classification.class_counts import ClassCounts
from loc_metrics.classification.confusion import Confusion
from loc_metrics.core.arrays import Array
from loc_metrics.core.groups import every_pair
from loc_metrics.core.label_checks import check_labels
from loc_metrics.core.labels import Label, folded, number_labels, read_labels
from loc_metrics.core.rates import or_zero, read_zero_division
from loc_metrics.core.series import is_whole
from loc_metrics.core.unstable import Int128, UInt128
from loc_metrics.errors import InputError, require_choice
from loc_metrics.interfaces.expressions import plans
from loc_metrics.interfaces.expressions.census import judged
from loc_metrics.interfaces.expressions.pairs import Pairs
from loc_metrics.interfaces.expressions.plans import as_coded, as_result, read_totals, totals
from loc_metrics.measures.columns import Column
from loc_metrics.metrics import AVERAGES, Metric

Results: TypeAlias = Mapping[str, Array]
ResultType: TypeAlias = plans.Type | pl.DataTypeExpr

# Each class costs three sums, so more than these are gathered.
MOST_SUMMED_CLASSES = 100


class LabelExpression:
    """The columns and options of one expression. Each public method builds a metric of them."""

    def __init__(
        self,
        truth: pl.Expr,
        prediction: Column,
        weight: Column | None,
        label: Label | None,
        average: str | None,
        labels: Sequence[Label] | None,
        zero_division: float | None,
    ) -> None:
        require_choice("average", average, (None, *AVERAGES))
        if label is not None and average is not None:
            raise InputError("Pass label= for one class or average= for several, not both.")
        truth, prediction, *weights = plans.named(truth, {"prediction": prediction}, weight)
        self.sides, self.weight = [truth, prediction], next(iter(weights), None)
        self.label, self.average = label, average
        self.zero_division = read_zero_division(zero_division)
        self.labels = None if labels is None else read_labels(labels, None, plans.name_of(truth))
        self.scored = (
            self.labels if label is None else read_labels([label], None, plans.name_of(truth))
        )

    def metric(self, metric: Metric) -> pl.Expr:
        """One class's value, an average of the classes' values, or the multiclass form."""

        def averaged(classes: ClassCounts) -> Results:
            return classes.averages([metric], [self.average or "macro"], self.zero_division)

        def multiclass(cells: Confusion) -> Results:
            every, abstained = cells.every_class, cells.total(cells.is_labelled & ~cells.is_called)
            return self._multiclass(metric, total=every.total, abstained=abstained, **every.floats)

        is_averaged = self.average is not None and metric.has_averages
        if metric.multiclass is None or self.label is not None or is_averaged:
            return self._from_classes(metric.name, averaged)
        return self._from_cells(metric.name, multiclass)

    def share_of_rows(self, metric: Metric) -> pl.Expr:
        """The same, where the multiclass form needs only the totals of right and wrong rows."""
        if self.label is not None:
            return self.metric(metric)
        truth, prediction = map(plans.plain, self.sides)
        shared = plans.type_from(pl.struct(truth, prediction), _shared_type)
        is_right = truth.cast(shared, strict=False) == prediction.cast(shared, strict=False)

        def derive(sums: list[pl.Series]) -> pl.Series:
            n, right = read_totals(sums)
            wrong = np.maximum(n - right, 0)
            return as_result(self._multiclass(metric, total=np.asarray, tp=right, fn=wrong))

        sums = totals(truth.is_not_null(), [is_right], self.weight)
        checks = plans.weight_checks(self.weight)
        return self._judged(metric.name, plans.derived(sums, checks, derive), is_ambiguous=False)

    def counts(self) -> pl.Expr:
        def measure(classes: ClassCounts) -> Results:
            return {outcome: classes.total(n) for outcome, n in classes.outcomes.items()}

        return self._from_classes("counts", measure, self._struct(lambda c: measure(c.per_class())))

    def summary(self, kappa_weights: str | None) -> pl.Expr:
        def measure(cells: Confusion) -> Results:
            return cells.summary(self.zero_division, kappa_weights)

        return self._from_cells("summary", measure, self._struct(lambda cells: cells.summary(None)))

    def _multiclass(self, metric: Metric, **operands: object) -> Results:
        assert metric.multiclass is not None
        with np.errstate(divide="ignore", invalid="ignore"):
            return {metric.name: or_zero(apply(metric.multiclass, operands), self.zero_division)}

    def _from_classes(
        self, name: str, measure: Callable[[ClassCounts], Results], dtype: ResultType = pl.Float64
    ) -> pl.Expr:
        # For a Boolean or 0/1 truth, "the F1" could be the positive class's or the mean of both.
        is_ambiguous = self.label is None and self.average is None
        if self.scored is None or len(self.scored) > MOST_SUMMED_CLASSES:
            return self._from_cells(name, lambda x: measure(x.per_class()), dtype, is_ambiguous)
        outcomes = []
        for label in self.scored:
            is_true, is_called = (plans.has_label(side, label) for side in self.sides)
            is_called = is_called.fill_null(False)
            outcomes += [is_true & is_called, ~is_true & is_called, is_true & ~is_called]
        # Asking the comparison for its nulls spares Polars from building a file's text.
        sums = totals(is_true.is_not_null(), outcomes, self.weight)

        def derive(sums: list[pl.Series]) -> pl.Series:
            n, *counts = read_totals(sums)
            tp, fp, fn = (np.column_stack(counts[i::3]).ravel() for i in range(3))
            classes = ClassCounts(*every_pair(len(n), len(counts) // 3), tp, fp, fn, n)
            result = as_result(measure(classes))
            if self.labels or not isinstance(self.label, str) or any(map(np.any, counts)):
                return result
            # With a misspelt label every row is a true negative, and the model would look perfect.
            undefined = result.clear(len(result))
            is_filled = self.zero_division is not None and result.dtype.is_float()
            return undefined.fill_null(self.zero_division) if is_filled else undefined

        metric = plans.derived(sums, plans.weight_checks(self.weight), derive, dtype)
        return self._judged(name, metric, is_ambiguous)

    def _from_cells(
        self,
        name: str,
        measure: Callable[[Confusion], Results],
        dtype: ResultType = pl.Float64,
        is_ambiguous: bool = False,
    ) -> pl.Expr:
        pairs = Pairs(self.sides, self.weight)

        def derive(aggregates: list[pl.Series]) -> pl.Series:
            return as_result(measure(pairs.confusion(aggregates, self.labels)))

        return self._judged(name, plans.derived(pairs.aggregates, [], derive, dtype), is_ambiguous)

    def _struct(self, measure: Callable[[Confusion], Results]) -> ResultType:
        """The type of several results, whose counts are floats if the weights are."""

        def struct(counted: type) -> pl.DataType:
            classes, (no_cells,) = number_labels([as_coded(pl.Series())], self.labels)
            cells = Confusion(classes, 1, no_cells, no_cells, no_cells, np.empty(0, counted))
            return as_result(measure(cells)).dtype

        whole = struct(np.int64)
        if self.weight is None:
            return whole
        fractional = struct(np.float64)
        return plans.type_from(self.weight, lambda w: whole if is_whole(w) else fractional)

    def _judged(self, name: str, metric: pl.Expr, is_ambiguous: bool) -> pl.Expr:
        judge = partial(self._judge, name, is_ambiguous)
        return judged(metric.alias(name), self.sides, self.weight, judge)

    def _judge(self, name: str, is_ambiguous: bool, found: list[pl.Series]) -> None:
        """Hold the distinct labels of both sides to the rules."""
        true, predicted = found
        columns = [as_coded(true), as_coded(predicted)]
        classes, (true_class, predicted_class) = number_labels(columns, self.labels)
        check_labels(classes, true_class, predicted_class, (true.name, predicted.name))
        if self.label is not None:
            (label,) = read_labels([self.label], classes.kind, true.name)
            if self.labels is None and isinstance(label, str) and label not in classes.labels:
                for twin in (x for x in classes.labels if folded(str(x)) == folded(label)):
                    raise InputError(
                        f"label={label!r} never occurs, but {twin!r} does. Spell them alike."
                    )
        names_one_class = self.labels is not None and len(self.labels) == 1
        if is_ambiguous and len(true) and set(classes.labels) <= {0, 1} and not names_one_class:
            positive, kind = (True, "Boolean") if true.dtype == pl.Boolean else (1, "0/1")
            raise InputError(
                f"For a {kind} column, {name} could mean either of two things. Pass "
                f'label={positive} for the positive class, or average="macro" for both classes.'
            )


def _shared_type(sides: pl.DataType) -> plans.Type:
    dtypes = set(plans.field_types(sides))
    if len(dtypes) == 1:
        return plans.codes() if pl.String in dtypes else dtypes.pop()
    is_wide = dtypes & {pl.UInt64, Int128, UInt128}
    return pl.String if pl.String in dtypes else Int128 if is_wide else pl.Int64
