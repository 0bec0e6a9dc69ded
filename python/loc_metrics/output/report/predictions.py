"""A table of predictions in memory, and the calls that score it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from loc_metrics.analysis.intervals import bootstrap, compare
from loc_metrics.classification.multilabel import multilabel_per_class, multilabel_summary
from loc_metrics.classification.single_label import per_class, summary
from loc_metrics.core.labels import Label
from loc_metrics.core.series import column
from loc_metrics.counting.reshaping import MODEL
from loc_metrics.output.report import wording

Function = Callable[..., Any]


@dataclass(frozen=True)
class Predictions:
    """The columns of `rows` by their roles. `calls` and `confidences` are by the model's title.

    Without `calls`, the labels are predicted from the `scores`. There is a `positive` class if the
    truth has two and there are scores. `settings` go to each function that takes them.
    """

    rows: pl.DataFrame
    truth: str
    calls: Mapping[str, str]
    confidences: Mapping[str, str]
    scores: Mapping[Any, str]
    stored_groups: tuple[str, ...]
    model: str | None
    unit: str | None
    by: Mapping[str, str]
    weight: str | None
    frequencies: bool | None
    has_sets: bool
    settings: Mapping[str, Any]
    positive: Label | None = None
    name: str | None = None
    whose: str = ""
    notes: Sequence[str] = field(default_factory=list)

    @property
    def is_wide(self) -> bool:
        return len(self.calls) > 1

    @property
    def groups(self) -> tuple[str, ...]:
        """As results have them. The model comes first."""
        return (MODEL,) * self.is_wide + self.stored_groups

    @property
    def summary(self) -> Function:
        return multilabel_summary if self.has_sets else summary

    @property
    def per_class(self) -> Function:
        return multilabel_per_class if self.has_sets else per_class

    @property
    def are_counts(self) -> bool:
        """Whether each weight is a number of rows."""
        if self.weight is None or self.frequencies is not None:
            return self.frequencies is not False or self.weight is None
        weights = self.rows[self.weight]
        return self.weight == "n" and not (weights % 1 > 0).any()

    @property
    def scored_labels(self) -> list[Any]:
        return list(self.scores) if self.positive is None else [self.positive]

    def amount(self, n: float) -> str:
        return wording.counted(n, "row") if self.are_counts else f"a weight of {wording.amount(n)}"

    def pooled(self) -> "Predictions":
        """With no groups but the models."""
        return replace(self, stored_groups=tuple(g for g in self.stored_groups if g == self.model))

    def only(self, model: str | None) -> "Predictions":
        """The rows of one model, or all the rows, without groups."""
        alone = replace(self, stored_groups=(), model=None)
        if model is None or self.model is None:
            return alone
        if not self.is_wide:
            return replace(alone, rows=self.rows.filter(column(self.model) == model))
        confidences = {model: self.confidences[model]} if self.confidences else {}
        return replace(alone, calls={model: self.calls[model]}, confidences=confidences)

    def arguments(self, function: Function, **more: Any) -> dict[str, Any]:
        """What the function takes of the columns and the settings."""
        names = inspect.signature(function).parameters
        given = {**self.settings, "truth": self.truth, "group_by": self.stored_groups}
        given |= {"weight": self.weight, "frequencies": self.frequencies}
        if "prediction" not in names:
            scores = self.scores
            if self.positive is not None:
                scores = {self.positive: scores[self.positive]}
            labels = None if self.settings["labels"] is None else list(scores)
            given |= {"scores": scores, "labels": labels}
        elif self.calls:
            given["prediction"] = [
                own if own == title else column(own).alias(title)
                for title, own in self.calls.items()
            ]
            given["score"] = list(self.confidences.values())
        else:
            given["scores"] = self.scores
        return {name: value for name, value in given.items() if name in names} | more

    def result(self, function: Function, **more: Any) -> pl.DataFrame:
        found: pl.DataFrame = function(self.rows, **self.arguments(function, **more))
        return found

    def intervals(self, function: Function, **more: Any) -> pl.DataFrame:
        return bootstrap(self.rows, **self._resampling(function, more))

    def comparison(self, function: Function, **more: Any) -> pl.DataFrame:
        others = [name for name in self.stored_groups if name != self.model]
        more |= {"model": self.model, "group_by": others}
        return compare(self.rows, **self._resampling(function, more))

    def _resampling(self, function: Function, more: dict[str, Any]) -> dict[str, Any]:
        drawing = {name: self.settings[name] for name in ("resamples", "level", "seed")}
        drawing |= {"of": function, "unit": self.unit, "frequencies": self.frequencies}
        return drawing | self.arguments(function, **more)
