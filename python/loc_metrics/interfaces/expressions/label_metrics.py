"""Expressions that compare true and predicted labels.

Where the classes are named, Polars sums their counts. Otherwise it gathers each group's rows as
codes. Either way, the code behind `per_class` and `summary` derives the metrics.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.arithmetic import Value
from loc_metrics.classification.class_counts import ClassCounts
from loc_metrics.classification.confusion import Confusion, read_confusion
from loc_metrics.core.arrays import Array
from loc_metrics.core.groups import every_pair
from loc_metrics.core.labels import Label, folded, number_labels
from loc_metrics.core.rates import or_zero, read_zero_division
from loc_metrics.core.series import is_whole
from loc_metrics.core.unstable import Int128, UInt128
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, require_choice
from loc_metrics.interfaces.expressions import plans
from loc_metrics.interfaces.expressions.census import as_coded, judged
from loc_metrics.interfaces.expressions.plans import Column, derived, plain, read_totals, totals
from loc_metrics.metrics import AVERAGES, CLASS_METRICS
from loc_metrics.sources.frames import count_frame

Results: TypeAlias = Mapping[str, Array]
ResultType: TypeAlias = plans.Type | pl.DataTypeExpr

# Each class costs three sums, so more than these are gathered.
MOST_SUMMED_CLASSES = 100


class Calls:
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
        inputs = plans.named({"truth": truth, "prediction": prediction, "weight": weight})
        self.sides, self.weight = [inputs["truth"], inputs["prediction"]], inputs.get("weight")
        self.label, self.average = label, average
        self.zero_division = read_zero_division(zero_division)
        self.labels = None if labels is None else self._listed(labels)
        self.scored = self.labels if label is None else self._listed([label])

    def class_metric(self, formula: Callable[..., Value]) -> pl.Expr:
        kinds, metric = [self.average or "macro"], CLASS_METRICS[formula.__name__]
        return self._from_classes(
            formula.__name__, lambda classes: classes.averages([metric], kinds, self.zero_division)
        )

    def counts(self) -> pl.Expr:
        def measure(classes: ClassCounts) -> Results:
            return {outcome: classes.total(n) for outcome, n in classes.outcomes.items()}

        return self._from_classes("counts", measure, self._struct(lambda c: measure(c.per_class())))

    def accuracy(self) -> pl.Expr:
        def share(right: Array, wrong: Array) -> Results:
            return {"accuracy": or_zero(formulas.recall(right, wrong), self.zero_division)}

        if self.label is not None:
            return self._from_classes(
                "accuracy", lambda c: share(c.tp + c.outcomes["tn"], c.fp + c.fn)
            )
        truth, prediction = map(plain, self.sides)
        both = pl.struct(truth.alias("truth"), prediction.alias("prediction"))
        shared = plans.type_from(both, _shared_type)
        is_right = truth.cast(shared, strict=False) == prediction.cast(shared, strict=False)
        sums = totals(truth.is_not_null(), [is_right], self.weight)

        def derive(sums: list[pl.Series]) -> Results:
            n, right = read_totals(sums)
            return share(right, np.maximum(n - right, 0))

        return self._checked("accuracy", sums, derive, pl.Float64)

    def mcc(self) -> pl.Expr:
        if self.label is not None or self.average is not None:
            return self.class_metric(formulas.mcc)
        return self._from_cells("mcc", lambda c: {"mcc": c.agreement(self.zero_division)["mcc"]})

    def summary(self, kappa_weights: str | None) -> pl.Expr:
        def measure(cells: Confusion) -> Results:
            return cells.summary(self.zero_division, kappa_weights)

        return self._from_cells("summary", measure, self._struct(lambda cells: cells.summary(None)))

    def _from_classes(
        self, name: str, measure: Callable[[ClassCounts], Results], dtype: ResultType = pl.Float64
    ) -> pl.Expr:
        is_open = self.label is None and self.average is None
        if self.scored is None or len(self.scored) > MOST_SUMMED_CLASSES:
            return self._from_cells(name, lambda cells: measure(cells.per_class()), dtype, is_open)
        is_text = isinstance(self.scored[0], str)
        truth, prediction = (_comparable(side, is_text) for side in self.sides)
        outcomes = []
        for label in self.scored:
            value = label if is_text else int(label)
            is_true, is_called = truth == value, (prediction == value).fill_null(False)
            outcomes += [is_true & is_called, ~is_true & is_called, is_true & ~is_called]
        # Asking the comparison for its nulls spares Polars from building a file's text.
        sums = totals(is_true.is_not_null(), outcomes, self.weight)

        def derive(sums: list[pl.Series]) -> Results:
            n, *counts = read_totals(sums)
            tp, fp, fn = (np.column_stack(counts[i::3]).ravel() for i in range(3))
            return measure(ClassCounts(*every_pair(len(n), len(counts) // 3), tp, fp, fn, n))

        return self._checked(name, sums, derive, dtype, is_open)

    def _from_cells(
        self,
        name: str,
        measure: Callable[[Confusion], Results],
        dtype: ResultType = pl.Float64,
        is_open: bool = False,
    ) -> pl.Expr:
        inputs = [*map(plans.coded, self.sides), *([] if self.weight is None else [self.weight])]

        def derive(lists: list[pl.Series]) -> Results:
            return measure(self._confusion(plans.rows_of(lists[0]), len(lists[0])))

        return self._checked(name, [plans.gathered(inputs)], derive, dtype, is_open)

    def _confusion(self, rows: pl.DataFrame, groups: int) -> Confusion:
        truth, prediction, *weight = (name for name in rows.columns if name != plans.GROUP)
        counts = count_frame(
            rows, Job((plans.GROUP,), (truth, prediction), next(iter(weight), None))
        )
        group, *sides = counts.keys
        classes, labels = number_labels([(truth, sides[0]), (prediction, sides[1])], self.labels)
        index = group.values.fill_null(0).to_numpy().astype(np.intp)[group.codes]
        return Confusion(classes, groups, index, labels[0], labels[1], counts.n)

    def _struct(self, measure: Callable[[Confusion], Results]) -> ResultType:
        """The type of several results, whose counts are floats if the weights are."""

        def struct(counted: plans.Type) -> pl.DataType:
            schema = {"t": pl.Null, "p": pl.Null, "w": counted, plans.GROUP: pl.UInt8}
            results = measure(self._confusion(pl.DataFrame(schema=schema), 1))
            return pl.DataFrame(dict(results)).to_struct().dtype

        whole = struct(pl.Int64)
        if self.weight is None:
            return whole
        fractional = struct(pl.Float64)
        return plans.type_from(self.weight, lambda w: whole if is_whole(w) else fractional)

    def _checked(
        self,
        name: str,
        aggregates: list[pl.Expr],
        derive: Callable[[list[pl.Series]], Results],
        dtype: ResultType,
        is_open: bool = False,
    ) -> pl.Expr:
        metric = derived(aggregates, derive, dtype).alias(name)
        return judged(
            metric, self.sides, self.weight, lambda found: self._judge(name, is_open, *found)
        )

    def _judge(self, name: str, is_open: bool, true: pl.Series, predicted: pl.Series) -> None:
        """The rules ask only which labels each side has, so any pairing of them will do."""
        size = max(len(true), len(predicted))
        rows = pl.DataFrame([s.extend_constant(s.last(), size - len(s)) for s in (true, predicted)])
        job = Job((), (true.name, predicted.name))
        found = read_confusion(count_frame(rows, job), job, self.labels)[1].classes.labels
        if self.label is not None:
            (label, *_) = number_labels([as_coded(true), as_coded(predicted)], [self.label])[
                0
            ].labels
            if self.labels is None and isinstance(label, str) and label not in found:
                for twin in (other for other in found if folded(str(other)) == folded(label)):
                    raise InputError(
                        f"label={label!r} never occurs, but {twin!r} does. Spell them alike."
                    )
        if is_open and len(true) and set(found) <= {0, 1} and len(self.labels or "01") > 1:
            positive, kind = (True, "Boolean") if true.dtype == pl.Boolean else (1, "0/1")
            raise InputError(
                f"For a {kind} column, {name} could mean either of two things. Pass "
                f'label={positive} for the positive class, or average="macro" for both classes.'
            )

    def _listed(self, labels: Sequence[Label]) -> list[Label]:
        return number_labels([as_coded(pl.Series(plans.name_of(self.sides[0])))], labels)[0].labels


def _comparable(labels: pl.Expr, is_text: bool) -> pl.Expr:
    """Polars would refuse to compare text with numbers before the rules could say why."""
    labels = plain(labels)
    if is_text:
        return labels.cast(pl.String)
    number = plans.type_from(labels, lambda dtype: dtype if dtype.is_integer() else pl.Int64)
    return labels.cast(number, strict=False)


def _shared_type(sides: pl.DataType) -> plans.Type:
    assert isinstance(sides, pl.Struct)
    dtypes = {field.dtype for field in sides.fields}
    if len(dtypes) == 1:
        return plans.codes() if pl.String in dtypes else dtypes.pop()
    is_wide = dtypes & {pl.UInt64, Int128, UInt128}
    return pl.String if pl.String in dtypes else Int128 if is_wide else pl.Int64
