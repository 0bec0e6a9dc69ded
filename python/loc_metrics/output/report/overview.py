"""The report on a table of predictions, and its first section."""

from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from loc_metrics import catalog
from loc_metrics.errors import require_choice
from loc_metrics.output.report import calibration, classes, scores, slices, thresholds
from loc_metrics.output.report.estimates import (
    Estimate,
    Estimates,
    Key,
    by_metric,
    estimates_of,
    interval_figures,
)
from loc_metrics.output.report.leads import Contest
from loc_metrics.output.report.loading import ROWS
from loc_metrics.output.report.page import Section, render
from loc_metrics.output.report.predictions import Function, Predictions
from loc_metrics.output.report.wording import (
    amount,
    capital,
    counted,
    joined,
    name,
    names,
    number,
    percent,
    term,
)
from loc_metrics.scores.auc import auc

# The first of each decides, unless the user chooses.
BINARY = ("roc_auc", "average_precision", "f1", "precision", "recall", "accuracy", "mcc")
CLASSES = ("macro_f1", "accuracy", "mcc", "macro_precision", "macro_recall", "coverage")
SETS = ("micro_f1", "macro_f1", "exact_match", "micro_precision", "micro_recall", "hamming_loss")

Call = tuple[Function, dict[str, Any]]


def page_of(table: Predictions, metric: str | None, title: str) -> str:
    shown = SETS if table.has_sets else CLASSES if table.positive is None else BINARY
    calls: list[Call] = [(table.summary, {})]
    if table.positive is not None:
        calls += [(table.per_class, {"labels": [table.positive]}), (auc, {})]
    # The summary's MCC stands, since it takes in the abstentions as well.
    sources = {own: call for call in reversed(calls) for own in _directions(call[0])}
    metric = metric or shown[0]
    require_choice("metric", metric, sorted(sources))
    metrics = list(dict.fromkeys([metric, *shown]))

    totals = table.result(table.summary)
    intervals = pl.concat(
        _unlabelled(table, table.intervals(function, **more)).filter(
            pl.col("metric").is_in([own for own in metrics if sources[own][0] is function])
        )
        for function, more in calls
    )
    found = estimates_of(len(table.groups), totals, intervals)
    model = _leader(table, sources[metric], metric)
    focus = table.only(model)
    whose = "" if model is None else f" of {name(model)}"
    whose += " over all groups" * (len(table.groups) > (table.model is not None))
    focus = replace(focus, name=model, whose=whose)
    of_labels = classes.sections(table, focus, classes.class_estimates(table))
    of_scores = [
        *scores.sections(table),
        *thresholds.sections(table, focus, whose),
        *calibration.sections(table, focus, whose),
    ]
    sections = [
        _summary(table, found, intervals, metrics, sources[metric]),
        *(of_labels + of_scores if table.positive is None else of_scores + of_labels),
        *slices.sections(focus, whose),
    ]
    return render(title, _facts(table, focus, found), sections, _notes(table, totals))


def _directions(function: Function) -> dict[str, int]:
    return {
        name: metric.better for name, metric in catalog.DECLARED[function.__name__].metrics.items()
    }


def _unlabelled(table: Predictions, result: pl.DataFrame) -> pl.DataFrame:
    """Without the column that names the positive class."""
    return result.drop("label") if "label" in result.columns[len(table.groups) :] else result


def _summary(
    table: Predictions, found: Estimates, intervals: pl.DataFrame, metrics: list[str], call: Call
) -> Section:
    (function, more), metric = call, metrics[0]
    is_paired = table.model is not None and (table.is_wide or table.unit is not None)
    pairing = "row" if table.unit is None else name(table.unit)
    contest = Contest(
        catalog.DECLARED[function.__name__].metrics[metric],
        table.groups,
        {key: own.get(metric, Estimate()) for key, own in found.items()},
        table.settings["level"],
        {f"paired by {pairing}": partial(table.comparison, function, **more)} if is_paired else {},
    )

    def others(key: Key) -> str:
        told = (f"the {term(own)} is {number(found[key][own].value)}" for own in metrics[1:3])
        return capital(f"{joined(told)}.") if len(found) == 1 else ""

    findings = contest.findings(others) if table.model or not table.groups else []
    text = f"Below each value is its {percent(contest.level)} interval. A dash means undefined."
    if table.positive is not None:
        text += f" The positive class is {name(table.positive)}."
    tables = [by_metric("Main metrics", names(table.groups, ""), found, ["n", *metrics])]
    figures = interval_figures(intervals, metrics[:2]) if len(found) > 1 else []
    return Section("Summary", text, findings, [*tables, contest.table()], figures)


def _leader(table: Predictions, call: Call, metric: str) -> str | None:
    """The model that the later findings are about: the best over all groups."""
    if table.model is None:
        return None
    result = table.pooled().result(call[0], **call[1])
    place = (result[metric] * _directions(call[0])[metric]).arg_max()
    return str(result[table.model][place or 0])


def _facts(table: Predictions, focus: Predictions, found: Estimates) -> list[str]:
    labels = focus.result(focus.per_class).height
    kind = "Several labels per row" if table.has_sets else "One label per row"
    facts = [kind if table.positive is None else "Binary scores"]
    facts += [counted(labels, "class", "classes")] * (table.positive is None)
    known = table.rows.filter(table.rows[table.truth].is_not_null())
    rows = known[table.weight].sum() if table.weight and table.are_counts else known.height
    facts.append(counted(float(rows), "labelled row"))
    models = {key[0] for key in found} if table.model else ()
    others = {key[1:] if table.model else key for key in found} - {()}
    sizes = {"model": len(models), "group": len(others)}
    return facts + [counted(size, noun) for noun, size in sizes.items() if size]


def _notes(table: Predictions, totals: pl.DataFrame) -> list[str]:
    notes, settings = list(table.notes), table.settings
    if not table.calls:
        rule = "Each row's prediction is the class with the highest score."
        if (threshold := settings["threshold"]) is not None:
            cut = f"{threshold:g}" if isinstance(threshold, float | int) else "its own threshold"
            rule = f"A class is predicted where its score is at least {cut}."
        notes.append(rule)
    if unlabelled := totals["unlabelled"].sum() / max(len(table.calls), 1):
        notes.append(f"Rows without a true label are left out: {amount(float(unlabelled))}.")
    if "coverage" in totals.columns and (totals["coverage"] < 1).any():
        notes.append("A row without a prediction is a miss. Coverage is the share that have one.")
    if table.weight not in (None, ROWS):
        notes.append(
            f"Rows are weighed by {name(table.weight)}, and each number of rows is a sum of it."
        )
    units = "rows" if table.unit is None else f"the values of {name(table.unit)}"
    notes.append(
        f"Intervals and tests come from a Bayesian bootstrap, or for areas from DeLong's "
        f"method. They take {units} to be independent, and show the noise from their "
        "choice, but not how another training run would differ."
    )
    if table.model is not None:
        notes.append("The p-values of leads are adjusted for their number, by Holm's method.")
    return notes
