"""The sections on classes: how well each is found, what it is taken for, and new annotations."""

import polars as pl

from loc_metrics.classification.single_label import confusion_matrix
from loc_metrics.core.series import column
from loc_metrics.output import plot
from loc_metrics.output.report.estimates import (
    Estimates,
    by_group,
    by_metric,
    estimates_of,
    heading,
    parts,
    spelt,
)
from loc_metrics.output.report.label_sets import SET_COLUMNS, label_sets
from loc_metrics.output.report.page import Entry, Figure, Finding, Section, Table
from loc_metrics.output.report.predictions import Predictions
from loc_metrics.output.report.wording import (
    amount,
    class_name,
    counted,
    joined,
    name,
    number,
    percent,
)

MOST_DRAWN_CLASSES = 60
MOST_LISTED_CLASSES = 200
MOST_PAIRS = 10
MOST_NAMED = 3
RATES = ("f1", "precision", "recall")


def sections(table: Predictions, focus: Predictions, whose: str) -> list[Section]:
    own = _estimates(focus)
    found = _estimates(table) if table.groups else own
    weakest = sorted(
        (key for key in own if own[key]["support"].value),
        key=lambda key: (own[key]["f1"].value or 0, -(own[key]["support"].value or 0)),
    )
    text = "Each class against the rest."
    if len(own) > MOST_LISTED_CLASSES:
        kept = set(weakest[:MOST_LISTED_CLASSES])
        found = {key: values for key, values in found.items() if key[-1:] in kept}
        text += f" Of {len(own):,} classes, these are the {len(kept)} with the lowest F1{whose}."
    if table.groups:
        marks = table.model is not None and len(table.groups) == 1
        text += " The highest value of a row is bold, whether or not its lead is real." * marks
        tables = [by_group(heading(own), "Class", found, own, marks) for own in RATES]
        tables.append(by_group(heading("support"), "Class", found, "support", False))
    else:
        tables = [by_metric("By class", "Class", found, ["support", "fn", "fp", *RATES, "mcc"])]
    findings = _weakest(own, weakest, whose) if table.positive is None else []
    findings += _never_true(own, whose)
    return [Section("Classes", text, findings, tables), _confusions(table, focus, whose, own)]


def _estimates(table: Predictions) -> Estimates:
    results = [table.result(table.per_class)]
    if results[0]["label"].n_unique() <= MOST_LISTED_CLASSES:
        results.append(table.intervals(table.per_class))
    return estimates_of(len(table.groups) + 1, *results)


def _weakest(own: Estimates, order: list[tuple[object, ...]], whose: str) -> list[Finding]:
    named = [key for key in order[: min(MOST_NAMED, len(order) // 2)] if own[key]["f1"].value != 1]
    if not named:
        return []
    (first, *others), best = named, order[-1]
    rates = own[first]
    evidence = (
        f"Its F1 is {rates['f1']} on {counted(rates['support'].value or 0, 'true row')}, of which "
        f"{percent(rates['recall'].value or 0)} are found. "
    )
    if others:
        told = joined(f"{class_name(key[0])} at {number(own[key]['f1'].value)}" for key in others)
        evidence += f"Next {'come' if others[1:] else 'comes'} {told}. "
    evidence += f"The strongest is {class_name(best[0])}, at {number(own[best]['f1'].value)}."
    return [Finding(f"The weakest class{whose} is {name(first[0])}.", evidence)]


def _never_true(own: Estimates, whose: str) -> list[Finding]:
    false = {
        key[0]: rates["fp"].value or 0 for key, rates in own.items() if not rates["support"].value
    }
    names = [class_name(label) for label, rows in false.items() if rows]
    if not names:
        return []
    verdict = f"The predictions{whose} include {joined(names)}, which the truth never has."
    evidence = (
        f"That makes {counted(sum(false.values()), 'false alarm')}, and each such class has an F1 "
        "of 0 in the macro average."
    )
    return [Finding(verdict, evidence)]


def _confusions(table: Predictions, focus: Predictions, whose: str, own: Estimates) -> Section:
    pairs = (_swapped_labels if table.has_sets else _wrong_labels)(focus)
    support = {str(key[0]): values["support"].value or 0 for key, values in own.items()}
    pairs = pairs.sort("n", "truth", "prediction", descending=[True, False, False])
    top = [
        (true, predicted, n, n / support[str(true)])
        for true, predicted, n in pairs.iter_rows()
        if support.get(str(true)) and (str(predicted) in support or not table.has_sets)
    ][:MOST_PAIRS]
    findings = []
    if top and table.positive is None:
        (true, predicted, n, share), *others = top[:MOST_NAMED]
        error = f"to take {class_name(true)} for {class_name(predicted)}"
        verdict = f"The commonest error{whose} is {error}."
        evidence = f"That happens in {counted(n, 'row')}, {percent(share)} of that class."
        if others:
            told = joined(
                f"{class_name(a)} for {class_name(b)} ({amount(n)})" for a, b, n, _ in others
            )
            evidence += f" Next it takes {told}."
        findings.append(Finding(verdict, evidence))
    rows = [
        (f"{spelt([a])} → {spelt([b])}", [Entry(amount(n)), Entry(percent(share))])
        for a, b, n, share in top
    ]
    headings = ["True → predicted", "Rows", "Of the true class"]
    tables = [Table(f"The commonest errors{whose}", headings, rows)]
    if table.has_sets:
        text = "A pair counts the rows in which the first label is missed and the second is false."
        return Section(
            "Confusions", text if top else "No label is taken for another.", findings, tables
        )
    if len(own) > MOST_DRAWN_CLASSES:
        return Section("Confusions", "There are too many classes for a heat map.", findings, tables)
    figures = [
        Figure(spelt(key), plot.confusion_matrix(counts), has_legend=False)
        for key, counts in parts(table.result(confusion_matrix), table.groups).items()
        if counts["truth"].null_count() < counts.height
    ]
    text = "In a heat map, each row is a true class, and the shade is the share of that class."
    return Section("Confusions", text, findings, tables, figures)


def _wrong_labels(focus: Predictions) -> pl.DataFrame:
    return focus.result(confusion_matrix).filter(pl.col("truth") != pl.col("prediction"))


def _swapped_labels(focus: Predictions) -> pl.DataFrame:
    truth, prediction = map(pl.col, SET_COLUMNS)
    weight = pl.lit(1) if focus.weight is None else column(focus.weight)
    sets = label_sets(focus).with_columns(focus.rows.with_columns(n=weight)["n"])
    return (
        sets.group_by(SET_COLUMNS)
        .agg(pl.sum("n"))
        .select(truth.list.set_difference(prediction), prediction.list.set_difference(truth), "n")
        .explode("truth", empty_as_null=False)
        .explode("prediction", empty_as_null=False)
        .drop_nulls()
        .group_by(SET_COLUMNS)
        .agg(pl.sum("n"))
    )
