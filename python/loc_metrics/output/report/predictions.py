"""A table of predictions in memory, and the calls that score it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import polars as pl

from loc_metrics.analysis.intervals import bootstrap, bootstrap_alike, compare
from loc_metrics.classification.multilabel import multilabel_per_class, multilabel_summary
from loc_metrics.classification.single_label import per_class, summary
from loc_metrics.core.labels import Label
from loc_metrics.core.series import column
from loc_metrics.counting.reshaping import MODEL
from loc_metrics.output.report import wording

Function = Callable[..., Any]

UNPAIRED = "without pairing"


@dataclass(frozen=True)
class ModelColumns:
    """The columns of a model's predictions, its confidence in them, and each class's score."""

    prediction: str
    confidence: str | None = None
    scores: Mapping[Any, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Predictions:
    """The columns of `rows` by their roles. The truth and the predictions have one type of label.

    Attributes:
        classes: The classes of the truth.
        models: Each model's columns. If the models have rows of their own, there is just one entry.
        stored_groups: The columns of `rows` to group by, as text. That of the model comes first.
        model: The group that names the models, if there is one.
        by: The columns to slice by, under the names that the user knows.
        are_counts: Whether each weight is a number of rows.
        settings: Arguments for each function that takes them, such as `labels` and `level`.
        threshold: The one number at which the scores were cut, if they were.
        positive: The class that a binary score is for.
        usual: The other one of two classes, or one that most rows have. A model "fires" where it
            predicts any other.
        whose: For the rows of one model, words such as " of forest" that say so.
    """

    rows: pl.DataFrame
    truth: str
    models: Mapping[str, ModelColumns]
    stored_groups: tuple[str, ...]
    model: str | None
    unit: str | None
    run: str | None
    by: Mapping[str, str]
    weight: str | None
    are_counts: bool
    settings: Mapping[str, Any]
    notes: Sequence[str]
    classes: Sequence[Label] = ()
    is_multilabel: bool = False
    threshold: float | None = None
    positive: Label | None = None
    usual: Label | None = None
    whose: str = ""

    @property
    def is_wide(self) -> bool:
        return len(self.models) > 1

    @property
    def groups(self) -> tuple[str, ...]:
        """As results have them."""
        return (MODEL, *self.stored_groups) if self.is_wide else self.stored_groups

    @property
    def columns(self) -> ModelColumns:
        """Those of the first model. Any other has columns in the same roles."""
        return next(iter(self.models.values()))

    @property
    def scored_labels(self) -> list[Any]:
        return list(self.columns.scores) if self.positive is None else [self.positive]

    @property
    def summary(self) -> Function:
        return multilabel_summary if self.is_multilabel else summary

    @property
    def per_class(self) -> Function:
        return multilabel_per_class if self.is_multilabel else per_class

    def reported(self, labels: str) -> pl.Expr:
        """A column of labels. Lists are sorted, and cut to the classes that were asked for."""
        if not self.is_multilabel:
            return column(labels)
        asked = self.settings["labels"]
        kept = pl.element().is_not_null() if asked is None else pl.element().is_in(asked)
        return column(labels).list.filter(kept).list.unique().list.sort()

    def amount(self, n: float) -> str:
        return wording.counted(n, "row") if self.are_counts else f"a weight of {wording.amount(n)}"

    # Parts of the table

    def only(self, *models: str) -> "Predictions":
        """These models over all other groups, or with none named, all of them."""
        pooled = replace(
            self, stored_groups=tuple(g for g in self.stored_groups if g == self.model)
        )
        if self.is_wide and models:
            pooled = replace(pooled, models={name: self.models[name] for name in models})
        elif self.model and models:
            pooled = replace(pooled, rows=self.rows.filter(column(self.model).is_in(models)))
        return replace(pooled, stored_groups=(), model=None) if len(models) == 1 else pooled

    def each_group(self) -> dict[tuple[str, ...], "Predictions"]:
        """Under the keys that results give them, and in that order."""
        columns = list(map(column, self.stored_groups))
        parts = self.rows.sort(columns).group_by(columns, maintain_order=True) if columns else None
        rows_by_key = {(): self.rows} if parts is None else dict(iter(parts))
        alone = replace(self, stored_groups=(), model=None)
        return {
            (name, *key) if self.is_wide else key: replace(alone, rows=rows, models={name: model})
            for name, model in sorted(self.models.items())
            for key, rows in rows_by_key.items()
        }

    def independent(self) -> "Predictions":
        """Rows that a test may count. Runs may all score the same rows, which only a unit shows."""
        if self.run is None or self.unit is not None:
            return self
        return replace(self, rows=self.rows.filter(column(self.run) == column(self.run).min()))

    @property
    def independence_note(self) -> str:
        if self.run is None or self.unit is not None:
            return ""
        run = wording.name(self.run)
        return f" That is on the first {run} alone, since only a unit shows if runs share rows."

    # Calls

    def arguments(self, function: Function, **more: Any) -> dict[str, Any]:
        """What the function takes of the columns and the settings."""
        parameters = inspect.signature(function).parameters
        given = {**self.settings, "truth": self.truth, "group_by": self.stored_groups}
        given |= {"weight": self.weight, "unit": self.unit, "run": self.run}
        given["frequencies"] = self.are_counts and self.weight is not None
        if "prediction" in parameters:
            given["score"] = [model.confidence for model in self.models.values()]
            given["prediction"] = [
                column(model.prediction).alias(name) if self.is_wide else model.prediction
                for name, model in self.models.items()
            ]
        elif "scores" in parameters:
            scores = {
                name: {label: model.scores[label] for label in self.scored_labels}
                for name, model in self.models.items()
            }
            given |= (
                {"scores_by_model": scores} if self.is_wide else {"scores": scores.popitem()[1]}
            )
            given["labels"] = None if self.settings["labels"] is None else self.scored_labels
        return {name: value for name, value in given.items() if name in parameters} | more

    def result(self, function: Function, **more: Any) -> pl.DataFrame:
        found: pl.DataFrame = function(self.rows, **self.arguments(function, **more))
        return found

    def intervals(self, function: Function, **more: Any) -> pl.DataFrame:
        arguments = self.arguments(bootstrap) | self.arguments(function, **more)
        return bootstrap_alike(self.rows, of=function, **arguments).lazy().collect()

    def comparisons(self, function: Function, **more: Any) -> dict[str, Callable[[], pl.DataFrame]]:
        """The ways to compare the models, the most telling first."""
        others = [name for name in self.stored_groups if name != self.model]
        arguments = self.arguments(function, group_by=others, **more)
        test = partial(self.result, compare, of=function, model=self.model, **arguments)
        pairing = self.run or self.unit
        tests: dict[str, Callable[[], pl.DataFrame]] = {}
        if pairing or self.is_wide:
            tests[f"paired by {wording.name(pairing) if pairing else 'row'}"] = test
        return tests | {UNPAIRED: partial(test, paired=False)}
