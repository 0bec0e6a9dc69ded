"""The sections on scores: curves, thresholds and coverage."""

from dataclasses import replace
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
from loc_metrics.output.report.page import Figure, Finding, Section, panel_figures
from loc_metrics.output.report.predictions import Predictions
from loc_metrics.output.report.wording import captioned, class_name, cutoff, names, number, percent
from loc_metrics.scores.auc import auc_summary
from loc_metrics.scores.coverage import precision_at_coverage
from loc_metrics.scores.curves import macro_roc_curve, threshold_curve
from loc_metrics.scores.thresholds import best_threshold

MOST_EXACT_CURVE_SCORES = 20_000
SAMPLED_SCORES = 2_000_000
MOST_LINES = 20
MOST_GROUPS_WITH_CLASS_CURVES = 5
CURVE_POINTS = 1000
CURVES: dict[Any, str] = {"roc": "ROC", "pr": "Precision against recall"}
COVERAGES = (0.5, 0.7, 0.95, 1.0)
RULES: dict[str, dict[str, Any]] = {
    "Highest F1": {},
    "Highest MCC": {"maximize": "mcc"},
    "Precision of 90% or more": {"maximize": "recall", "min_precision": 0.9},
    "Recall of 90% or more": {"maximize": "precision", "min_recall": 0.9},
}
AT_THRESHOLD = ("threshold", "precision", "recall", "f1", "mcc", "fp", "fn")


def sections(table: Predictions, focus: Predictions) -> list[Section]:
    found = []
    if table.positive is not None:
        found += [_binary_curves(table), _thresholds(table, focus)]
    elif table.columns.scores:
        found.append(_class_curves(table))
    if table.columns.confidence:
        found.append(_coverage(table))
    return found


def _binary_curves(table: Predictions) -> Section:
    curves = table.result(threshold_curve, thresholds=_drawn_thresholds(table))
    # The chart has a line for each label, and here the groups take its place.
    lines = pl.concat(
        curve.with_columns(label=pl.lit(", ".join(key)))
        for key, curve in split_by(curves, table.groups).items()
    )
    figures = [Figure(title, _curve_chart(lines, kind)) for kind, title in CURVES.items()]
    text = f"How the score of {class_name(table.positive)} ranks the rows, at every threshold."
    return Section("Curves", text, figures=figures)


def _class_curves(table: Predictions) -> Section:
    scored, asked = table.scored_labels, table.settings["labels"]
    labels = sorted(scored) if asked is None else [label for label in asked if label in scored]
    if not labels:
        return Section("Ranking by score", "None of the classes has a score column.")
    means = estimates_of(len(table.groups), table.result(auc_summary, labels=labels))
    averages = ["macro_auc", "macro_average_precision"]
    grid = by_metric("Averages over the classes", names(table.groups, ""), means, averages)
    options = {"labels": labels, "thresholds": _drawn_thresholds(table)}
    figures = []
    if table.groups or len(labels) > MOST_LINES:
        macro = plot.macro_roc_curve(table.result(macro_roc_curve, **options))
        figures.append(Figure("Macro ROC", macro))
    if len(labels) <= MOST_LINES and len(means) <= MOST_GROUPS_WITH_CLASS_CURVES:
        curves = split_by(table.result(threshold_curve, **options), table.groups)
        figures += [
            Figure(captioned(title, key), _curve_chart(curve, kind), is_folded=len(curves) > 1)
            for kind, title in CURVES.items()
            for key, curve in curves.items()
        ]
    text = "How well each class's score ranks its rows above the rest, whatever the threshold."
    return Section("Ranking by score", text, tables=[folded_if_long(grid)], figures=figures)


def _curve_chart(curves: pl.DataFrame, kind: Any) -> Any:
    """Without a title over the legend, which does not always list classes."""
    chart: Any = plot.threshold_curve(curves, kind)
    for layer in getattr(chart, "layer", [chart]):
        if hasattr(layer.encoding.color, "title"):
            layer.encoding.color["title"] = None
    return chart


def _drawn_thresholds(table: Predictions) -> list[float] | None:
    """For a large table, some of its scores draw the same picture. More are taken at the top."""
    columns = [m.scores[label] for m in table.models.values() for label in table.scored_labels]
    count = table.rows.height * len(columns)
    if count <= MOST_EXACT_CURVE_SCORES:
        return None
    step = count // SAMPLED_SCORES + 1
    samples = [table.rows[name].gather_every(step).drop_nulls().to_numpy() for name in columns]
    values = np.sort(np.concatenate(samples))[::-1]
    even = np.linspace(0, len(values) - 1, CURVE_POINTS // 2)
    places = np.append(even, np.geomspace(1, len(values), CURVE_POINTS // 2) - 1).astype(int)
    return [float(value) for value in np.unique(values[places])]


def _thresholds(table: Predictions, focus: Predictions) -> Section:
    groups = table.each_group()
    tables = []
    for key, group in groups.items():
        in_use = group.result(group.per_class, labels=[group.positive])
        results = {"As predicted": in_use.with_columns(threshold=table.threshold)}
        results |= {
            rule: group.result(best_threshold, **options) for rule, options in RULES.items()
        }
        found = {(rule,): estimates_of(0, result).get((), {}) for rule, result in results.items()}
        scores = group.rows[group.columns.scores[group.positive]]
        grid = by_metric(names(key), "Rule", found, AT_THRESHOLD, scores)
        tables.append(replace(grid, is_folded=len(groups) > 3))
    text = (
        f"What each rule gives for {class_name(table.positive)}. Each threshold was chosen on the "
        "rows that score it, so only other rows can show how well it holds."
    )
    return Section("Thresholds", text, _threshold_findings(focus), tables)


def _threshold_findings(focus: Predictions) -> list[Finding]:
    now = focus.result(focus.per_class, labels=[focus.positive]).row(0, named=True)
    best = focus.result(best_threshold).row(0, named=True)
    if now["recall"] is None or best["f1"] is None:
        return []
    at = "The" if focus.threshold is None else f"At a threshold of {cutoff(focus.threshold)}, the"
    found = f"{percent(now['recall'])} of {class_name(focus.positive)}"
    verdict = f"{at} predictions{focus.whose} find {found}"
    if now["precision"] is not None:
        verdict += f", and {percent(now['precision'])} of those calls are right"
    evidence = "No threshold does much better on these rows."
    if best["f1"] > now["f1"] + 0.001:
        threshold = cutoff(best["threshold"], focus.rows[focus.columns.scores[focus.positive]])
        evidence = (
            f"On these rows, the best is {number(best['f1'])}, at a threshold of {threshold}."
        )
    pooled = " over the pooled runs" if focus.run else ""
    return [Finding(verdict + ".", f"That is an F1 of {number(now['f1'])}{pooled}. {evidence}")]


def _coverage(table: Predictions) -> Section:
    curve = table.result(precision_at_coverage, coverage=[step / 100 for step in range(1, 101)])
    chosen = curve.filter(pl.col("target").is_in(COVERAGES))
    chosen = chosen.with_columns(pl.Series("target", map(percent, chosen["target"])))
    found = estimates_of(len(table.groups) + 1, chosen)
    precisions = ("micro_precision", "macro_precision")
    scores = None if table.is_wide else table.rows[table.columns.confidence or ""]
    first = f"{names(table.groups)}, rows kept" if table.groups else "Rows kept"
    grid = by_metric("At each target", first, found, ["threshold", "coverage", *precisions], scores)
    text = (
        "Precision when only the most confident predictions are kept. Tied scores move together, "
        "and a dash is a share that abstentions keep out of reach."
    )
    figures = []
    if curve[precisions[0]].is_not_null().any():
        figures = panel_figures(plot.precision_at_coverage(curve), [*map(heading, precisions)])
    return Section(
        "Precision against coverage", text, tables=[folded_if_long(grid)], figures=figures
    )
