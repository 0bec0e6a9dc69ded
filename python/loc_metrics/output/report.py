"""One self-contained HTML page on a table of predictions."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import numpy as np
import polars as pl

from loc_metrics.analysis.intervals import bootstrap
from loc_metrics.classification.single_label import confusion_matrix, per_class, summary
from loc_metrics.core.labels import Label
from loc_metrics.counting.job import group_columns
from loc_metrics.errors import InputError, import_extra
from loc_metrics.incompleteness.expected import expected_change
from loc_metrics.measures.score_columns import Scores
from loc_metrics.output import plot
from loc_metrics.output.plot.data import Chart
from loc_metrics.output.plot.export import to_svg
from loc_metrics.output.saving import shown
from loc_metrics.scores.columns import columns_by_label
from loc_metrics.scores.coverage import precision_at_coverage
from loc_metrics.scores.auc import auc
from loc_metrics.scores.curves import macro_roc_curve, threshold_curve
from loc_metrics.sources.base import Source

MOST_GROUPS = 50
MOST_DRAWN_CLASSES = 60
MOST_EXACT_CURVE_SCORES = 3_000_000
HEADLINES = ("coverage", "accuracy", "mcc", "macro_precision", "macro_recall", "macro_f1")
RHOS = (0.1, 0.25, 0.5, 1.0)


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    tables: Sequence[pl.DataFrame] = ()
    charts: Sequence[Chart] = ()
    level: int = 2


@dataclass(frozen=True)
class Report:
    source: Source
    truth: str = "truth"
    prediction: str = "prediction"
    score: str | None = None
    scores: Scores | None = None
    group_by: Sequence[str] = ()
    labels: Sequence[Label] | None = None
    weight: str | None = None
    zero_division: int | None = None
    resampling: dict[str, Any] = field(default_factory=dict)

    def html(self, title: str) -> str:
        jinja = import_extra("jinja2", "plot").Environment(autoescape=True, trim_blocks=True)
        jinja.filters.update(shown=shown, image=_image)
        template = jinja.from_string(
            files("loc_metrics.output").joinpath("report.html").read_text("utf-8")
        )
        return str(template.render(title=title, sections=list(self._sections())))

    @property
    def _shared(self) -> dict[str, Any]:
        return {
            "group_by": self.group_by,
            "labels": self.labels,
            "zero_division": self.zero_division,
        }

    def _sections(self) -> Iterator[Section]:
        groups = group_columns(self.group_by)
        columns = (self.truth, self.prediction)
        counts = confusion_matrix(
            self.source, *columns, group_by=groups, labels=self.labels, weight=self.weight
        )
        totals = summary(counts, weight="n", **self._shared)
        if totals.height > MOST_GROUPS:
            raise InputError(
                f"A report holds {MOST_GROUPS} groups, not {totals.height:,}. Filter first."
            )
        if totals["n"].sum() == 0:
            raise InputError(
                f"No row has a label in column {self.truth!r}, so there is nothing to report."
            )
        classes = per_class(counts, weight="n", **self._shared)
        is_drawn = classes["label"].n_unique() <= MOST_DRAWN_CLASSES
        yield self._summary(counts, totals)
        true_labels = [
            str(label) for label in classes.filter(pl.col("support") > 0)["label"].unique()
        ]
        names = self.source.names([*columns, "score"])
        if self.score or "score" in names:
            yield self._coverage(self.score or "score")
        scores = self.scores or (
            true_labels if true_labels and set(true_labels) <= set(names) else None
        )
        areas = curves = None
        if scores:
            options = {**self._shared, "weight": self.weight}
            areas = auc(self.source, self.truth, scores, **options)
            options["thresholds"] = self._thresholds(scores, float(totals["n"].sum()))
            macro = macro_roc_curve(self.source, self.truth, scores, **options)
            curves = (
                threshold_curve(self.source, self.truth, scores, **options) if is_drawn else None
            )
            text = "The classes' recall and false positive rate, averaged at each threshold."
            yield Section("Macro ROC", text, charts=[plot.macro_roc_curve(macro)])
        for keys in totals.iter_rows(named=True):
            key = {name: keys[name] for name in groups}
            heading = ", ".join(f"{name}: {shown(value)}" for name, value in key.items())
            own = _rows_of(classes, key)
            if areas is not None:
                own = own.join(
                    _rows_of(areas, key).drop("support"), "label", "left", maintain_order="left"
                )
            charts = (
                [plot.confusion_matrix(_rows_of(counts, key))] if is_drawn and keys["n"] else []
            )
            if curves is not None:
                charts += [
                    plot.threshold_curve(_rows_of(curves, key), kind) for kind in ("roc", "pr")
                ]
            yield Section(heading or "Classes", "Each class against the rest.", [own], charts)
            yield _sensitivity(own)

    def _summary(self, counts: pl.DataFrame, totals: pl.DataFrame) -> Section:
        table = totals.select(
            *(totals[name] for name in self.group_by), "n", "unlabelled", *HEADLINES
        )
        options = {**self._shared, **self.resampling}
        unit = options.get("unit")
        if unit is None and counts["n"].dtype.is_float():
            text = "There are no intervals, since the weights are floats. Name a unit to get them."
            return Section("Summary", text, [table])
        if unit is None:
            intervals = bootstrap(counts, weight="n", **options)
        else:
            intervals = bootstrap(
                self.source, self.truth, self.prediction, weight=self.weight, **options
            )
        for name in HEADLINES:
            rows = (
                intervals.filter(pl.col("metric") == name)
                .select("estimate", "lower", "upper")
                .rows()
            )
            cells = [
                shown(e) if low is None else f"{e:.3f} ({low:.3f}–{high:.3f})"
                for e, low, high in rows
            ]
            table = table.with_columns(pl.Series(name, cells))
        text = (
            f"In brackets: the {options.get('level', 0.95):.0%} percentile bootstrap interval, "
            f"resampling {'rows' if unit is None else f'by {unit}'}. A dash means undefined."
        )
        return Section(
            "Summary", text, [table], [plot.bootstrap(intervals)] if self.group_by else []
        )

    def _coverage(self, score: str) -> Section:
        percents = [percent / 100 for percent in range(1, 101)]
        curve = precision_at_coverage(
            self.source,
            self.truth,
            self.prediction,
            score,
            coverage=percents,
            weight=self.weight,
            **self._shared,
        )
        text = (
            "Precision when only the most confident calls are kept. Tied scores move together, and "
            "a target that abstentions keep out of reach is blank."
        )
        table = curve.filter(pl.col("target").is_in([0.5, 0.7, 0.95, 1.0]))
        return Section(
            "Precision against coverage", text, [table], [plot.precision_at_coverage(curve)]
        )

    def _thresholds(self, scores: Scores, rows: float) -> list[float] | None:
        """For a large table, a thousand quantiles of the scores draw the same picture."""
        columns = list(columns_by_label(scores).values())
        if rows * len(columns) <= MOST_EXACT_CURVE_SCORES:
            return None
        samples = [
            self.source.read((), [name]).to_series().drop_nulls().drop_nans()
            for name in columns[:3]
        ]
        values = np.sort(
            np.concatenate([s.gather_every(len(s) // 100_000 + 1).to_numpy() for s in samples])
        )
        return [float(value) for value in values[:: len(values) // 1000 + 1]]


def _sensitivity(classes: pl.DataFrame) -> Section:
    table = classes.select("label", "f1")
    for rho in RHOS:
        change = expected_change(classes.select("precision", "recall"), rho)["delta_f1"]
        table = table.with_columns(change.alias(f"+{rho:.0%} annotations"))
    text = (
        "The change in F1 if a class gained that share of new annotations, and the predictor found "
        "them at its present recall. A dash: it has too few false positives for that to happen."
    )
    return Section("Sensitivity to incomplete annotations", text, [table], level=3)


def _rows_of(table: pl.DataFrame, key: dict[str, Any]) -> pl.DataFrame:
    for name, value in key.items():
        table = table.filter(table[name].eq_missing(pl.Series([value], dtype=table[name].dtype)))
    return table.select(column for column in table if column.name not in key)


def _image(chart: Chart) -> str:
    """As an image, a chart can run no script and share no ids with another."""
    return "data:image/svg+xml;base64," + base64.b64encode(to_svg(chart).encode()).decode()
