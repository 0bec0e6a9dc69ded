"""The sections on scores: areas, curves and coverage."""

from typing import Any

import numpy as np
import polars as pl

from loc_metrics.output import plot
from loc_metrics.output.report.estimates import (
    by_metric,
    estimates_of,
    folded_if_long,
    heading,
    split_by,
)
from loc_metrics.output.report.page import Figure, Section, panel_figures
from loc_metrics.output.report.predictions import Predictions
from loc_metrics.output.report.wording import captioned, class_name, names, percent
from loc_metrics.scores.auc import auc_summary
from loc_metrics.scores.coverage import precision_at_coverage
from loc_metrics.scores.curves import macro_roc_curve, threshold_curve

MOST_EXACT_CURVE_SCORES = 20_000
SAMPLED_SCORES = 2_000_000
MOST_LINES = 20
CURVE_POINTS = 1000
AREAS = ("roc_auc", "average_precision")
CURVES: dict[Any, str] = {"roc": "ROC", "pr": "Precision against recall"}
COVERAGES = (0.5, 0.7, 0.95, 1.0)


def sections(table: Predictions) -> list[Section]:
    found = []
    if table.scores:
        found.append(_class_curves(table) if table.positive is None else _binary_curves(table))
    if table.confidences or not (table.calls or table.has_sets or len(table.scores) <= 2):
        found.append(_coverage(table))
    return found


def _binary_curves(table: Predictions) -> Section:
    curves = table.result(threshold_curve, thresholds=_thresholds(table))
    # The chart has a line for each label, and here the groups take its place.
    lines = pl.concat(
        own.with_columns(label=pl.lit(", ".join(key)))
        for key, own in split_by(curves, table.groups).items()
    )
    figures = [
        Figure(title, _untitled(plot.threshold_curve(lines, k))) for k, title in CURVES.items()
    ]
    text = f"How the score of {class_name(table.positive)} ranks the rows, at every threshold."
    return Section("Curves", text, figures=figures)


def _class_curves(table: Predictions) -> Section:
    keys, classes = len(table.groups), table.result(table.per_class)["label"].to_list()
    is_chosen = table.settings["labels"] is not None
    every = dict.fromkeys([*classes, *(() if is_chosen else table.scores)])
    labels = [own for own in every if own in table.scores]
    if not labels:
        return Section("Ranking by score", "None of the classes has a score column.")
    means = estimates_of(keys, table.result(auc_summary, labels=labels))
    averages = ["macro_auc", "macro_average_precision"]
    tables = [by_metric("Averages over the classes", names(table.groups, ""), means, averages)]
    more = {"labels": labels, "thresholds": _thresholds(table)}
    figures = []
    if table.groups or len(labels) > MOST_LINES:
        macro = plot.macro_roc_curve(table.result(macro_roc_curve, **more))
        figures.append(Figure("Macro ROC", macro))
    if len(labels) <= MOST_LINES and len(means) <= MOST_LINES // 4:
        curves = split_by(table.result(threshold_curve, **more), table.groups)
        figures += [
            Figure(captioned(title, key), _untitled(plot.threshold_curve(own, kind)))
            for kind, title in CURVES.items()
            for key, own in curves.items()
        ]
    text = "How well each class's score ranks its rows above the rest, whatever the threshold."
    return Section("Ranking by score", text, tables=tables, figures=figures)


def _coverage(table: Predictions) -> Section:
    curve = table.result(precision_at_coverage, coverage=[step / 100 for step in range(1, 101)])
    chosen = curve.filter(pl.col("target").is_in(COVERAGES))
    chosen = chosen.with_columns(pl.Series("target", map(percent, chosen["target"])))
    found = estimates_of(len(table.groups) + 1, chosen)
    precisions = ("micro_precision", "macro_precision")
    metrics = ["threshold", "coverage", *precisions]
    first = names([*table.groups, "rows kept"])
    tables = [folded_if_long(by_metric("At each target", first, found, metrics))]
    text = (
        "Precision when only the most confident predictions are kept. Tied scores move together, "
        "and a dash is a share that abstentions keep out of reach."
    )
    figures = panel_figures(plot.precision_at_coverage(curve), [*map(heading, precisions)])
    return Section("Precision against coverage", text, tables=tables, figures=figures)


def _untitled(chart: Any) -> Any:
    """Without a title over the legend."""
    for layer in getattr(chart, "layer", [chart]):
        if hasattr(layer.encoding.color, "title"):
            layer.encoding.color["title"] = None
    return chart


def _thresholds(table: Predictions) -> list[float] | None:
    """For a large table, some of its scores draw the same picture. More are taken at the top."""
    columns, rows = list(table.scores.values()), table.rows.height
    if rows * len(columns) <= MOST_EXACT_CURVE_SCORES:
        return None
    step = rows * len(columns) // SAMPLED_SCORES + 1
    samples = [table.rows[own].gather_every(step).drop_nulls().to_numpy() for own in columns]
    values = np.sort(np.concatenate(samples))[::-1]
    even = np.linspace(0, len(values) - 1, CURVE_POINTS // 2)
    places = np.append(even, np.geomspace(1, len(values), CURVE_POINTS // 2) - 1).astype(int)
    return [float(value) for value in np.unique(values[places])]
