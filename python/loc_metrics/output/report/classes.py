"""The sections on classes: how well each is found, what it is taken for, and new annotations."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import polars as pl

from loc_metrics.classification.single_label import confusion_matrix
from loc_metrics.core.series import column
from loc_metrics.incompleteness.expected import expected_change
from loc_metrics.output import plot
from loc_metrics.output.plot.classes import MOST_NUMBERED_CLASSES
from loc_metrics.output.report.estimates import (
    MOST_UNFOLDED_ROWS,
    Estimate,
    Estimates,
    by_metric,
    estimates_of,
    folded_if_long,
    split_by,
)
from loc_metrics.output.report.page import Entry, Figure, Finding, ReportTable, Section
from loc_metrics.output.report.predictions import Predictions
from loc_metrics.output.report.wording import (
    amount,
    class_name,
    counted,
    joined,
    name,
    names,
    number,
    percent,
)
from loc_metrics.scores.auc import auc

MOST_LISTED_CLASSES = 200
MOST_DRAWN_CLASSES = 100
MOST_UNFOLDED_HEAT_MAPS = 3
MOST_PAIRS = 10
MOST_NAMED = 3
RATES = ("f1", "precision", "recall", "mcc")
AREAS = ("roc_auc", "average_precision")
GROWTHS = (0.1, 0.25, 0.5, 1.0)


@dataclass(frozen=True)
class Mistake:
    """A true class, what it is taken for, how often, and in what share of its rows."""

    truth: Any
    prediction: Any
    n: float
    share: float


def results(table: Predictions) -> list[pl.DataFrame]:
    """`per_class`, and then the intervals of it and of the areas, if the classes are few enough.

    The page takes all its values of a class from these, so that none has two intervals.
    """
    labels = table.settings["labels"]
    if table.positive is not None:
        predicted = (
            table.rows[model.prediction].drop_nulls().unique() for model in table.models.values()
        )
        labels = labels or sorted({*table.classes, *chain(*predicted)})
        labels = list(dict.fromkeys([*labels, table.positive]))
    found = [table.result(table.per_class, labels=labels)]
    listed = found[0]["label"].unique(maintain_order=True).to_list()
    if len(listed) <= MOST_LISTED_CLASSES:
        found.append(table.intervals(table.per_class, labels=labels))
        if scored := [label for label in listed if label in table.scored_labels]:
            found.append(table.intervals(auc, labels=scored))
    return found


def sections(
    table: Predictions, focus: Predictions, every: list[pl.DataFrame], ranked: list[str]
) -> list[Section]:
    """`every` has the table's `results`, and `ranked` its models. The first is in focus."""
    by_group = estimates_of(len(table.groups) + 1, *every)
    if table.groups in ((), (table.model,)):
        found = {key[-1]: values for key, values in by_group.items() if key[:-1] == (*ranked[:1],)}
    else:
        found = {label: values for (label,), values in estimates_of(1, *results(focus)).items()}
    support = {label: values["support"].value or 0 for label, values in found.items()}
    order = sorted(found, key=lambda label: (found[label]["f1"].value or 0, -support[label]))
    weakest = [label for label in order if support[label]]
    confusions = _confusions(focus, support)
    # Going through them from the rarest leaves each class with its commonest.
    taken_for = {confusion.truth: confusion for confusion in reversed(confusions)}

    text, listed = "Each class against the rest.", list(found)
    if len(found) > MOST_UNFOLDED_ROWS:
        listed = [*weakest, *(label for label in order if not support[label])][:MOST_LISTED_CLASSES]
        text += " The lowest F1 comes first."
    if len(found) > MOST_LISTED_CLASSES:
        text += f" These are {len(listed)} of the {len(found):,} classes."
    has_areas = table.positive is None and any(AREAS[0] in values for values in found.values())
    metrics = ["support", *RATES, *AREAS] if has_areas else ["support", "fn", "fp", *RATES]
    if len(found) == 2 and not table.is_multilabel:
        # Two classes have the same MCC, which the summary gives.
        metrics.remove("mcc")
    rows: Estimates = {(label,): found[label] for label in listed}
    main = by_metric(f"The classes{focus.whose}", "Class", rows, metrics, are_rows=table.are_counts)
    tables = [_with_confusions(main, [taken_for.get(label) for label in listed])]
    if table.groups:
        tables.append(_by_group(table, by_group, listed, metrics))
    findings = _never_true(found, focus)
    if table.positive is None:
        findings[:0] = _weakest(found, weakest, taken_for, focus)
    return [
        Section("Classes", text, findings, tables),
        _confusion_section(table, focus, confusions, len(found)),
        *([_growth_section(focus, listed)] if table.is_multilabel else []),
    ]


def _with_confusions(table: ReportTable, confusions: list[Mistake | None]) -> ReportTable:
    entries = [
        Entry("–", is_text=True)
        if error is None
        else Entry(name(error.prediction), f"{percent(error.share)} of the class", is_text=True)
        for error in confusions
    ]
    rows = [(label, [*row, entry]) for (label, row), entry in zip(table.rows, entries, strict=True)]
    return replace(table, headings=[*table.headings, "Most often taken for"], rows=rows)


def _by_group(
    table: Predictions, by_group: Estimates, listed: list[Any], metrics: list[str]
) -> ReportTable:
    """A row for each class and group, with the groups of a class together."""
    place = {label: number for number, label in enumerate(listed)}
    keys = sorted(by_group, key=lambda key: place.get(key[-1], len(place)))
    if len(listed) == MOST_LISTED_CLASSES:
        keys = [key for key in keys if key[-1] in place]
    rows = {(key[-1], *key[:-1]): by_group[key] for key in keys}
    caption = f"Each class by {joined(map(name, table.groups))}"
    first = f"Class, {names(table.groups)}"
    return folded_if_long(by_metric(caption, first, rows, metrics, are_rows=table.are_counts))


def _weakest(
    found: dict[Any, dict[str, Estimate]],
    order: list[Any],
    taken_for: dict[Any, Mistake],
    focus: Predictions,
) -> list[Finding]:
    f1 = {label: found[label]["f1"] for label in order}
    named = order[: min(MOST_NAMED, len(order) // 2)]
    named = [label for label in named if f1[label].value != f1[order[-1]].value]
    if not named:
        return []
    (first, *others), best = named, order[-1]
    evidence = (
        f"Its F1 is {f1[first]} on {focus.amount(found[first]['support'].value or 0)}, with a "
        f"recall of {percent(found[first]['recall'].value or 0)}."
    )
    if error := taken_for.get(first):
        evidence += f" It is most often taken for {class_name(error.prediction)}."
    if others:
        told = joined(f"{class_name(label)} at {number(f1[label].value)}" for label in others)
        evidence += f" Next {'come' if others[1:] else 'comes'} {told}."
    evidence += f" The strongest is {class_name(best)}, at {number(f1[best].value)}."
    upper = f1[first].upper
    if upper is not None and all((f1[label].lower or 0) > upper for label in order[1:]):
        return [Finding(f"The weakest class{focus.whose} is {name(first)}.", evidence)]
    verdict = f"The weakest class{focus.whose} on these rows is {name(first)}."
    return [Finding(verdict, f"{evidence} Other rows might put another class last.")]


def _never_true(found: dict[Any, dict[str, Estimate]], focus: Predictions) -> list[Finding]:
    false_alarms = {
        label: values["fp"].value
        for label, values in found.items()
        if values["fp"].value and not values["support"].value
    }
    if not false_alarms:
        return []
    labels = joined(map(class_name, false_alarms))
    verdict = f"The predictions{focus.whose} include {labels}, which the truth never has."
    total = sum(false_alarms.values())
    size = counted(total, "false alarm") if focus.are_counts else f"{focus.amount(total)} in errors"
    return [Finding(verdict, f"That makes {size}.")]


def _confusions(focus: Predictions, support: dict[Any, float]) -> list[Mistake]:
    """The commonest first."""
    if focus.is_multilabel:
        pairs = _swapped_labels(focus)
    else:
        pairs = focus.result(confusion_matrix).filter(pl.col("truth") != pl.col("prediction"))
    pairs = pairs.sort("n", "truth", "prediction", descending=[True, False, False])
    return [
        Mistake(truth, prediction, n, n / support[truth])
        for truth, prediction, n in pairs.iter_rows()
        if support.get(truth)
    ]


def _swapped_labels(focus: Predictions) -> pl.DataFrame:
    sides = "truth", "prediction"
    truth, prediction = map(pl.col, sides)
    weight = pl.lit(1) if focus.weight is None else column(focus.weight)
    sets = focus.rows.select(
        truth=focus.reported(focus.truth),
        prediction=focus.reported(focus.columns.prediction),
        n=weight,
    )
    return (
        sets.group_by(sides)
        .agg(pl.sum("n"))
        .select(truth.list.set_difference(prediction), prediction.list.set_difference(truth), "n")
        .explode("truth", empty_as_null=False)
        .explode("prediction", empty_as_null=False)
        .drop_nulls()
        .group_by(sides)
        .agg(pl.sum("n"))
    )


def _confusion_section(
    table: Predictions, focus: Predictions, confusions: list[Mistake], classes: int
) -> Section:
    findings = []
    if confusions and table.positive is None:
        first, *others = confusions[:MOST_NAMED]
        error = f"to take {class_name(first.truth)} for {class_name(first.prediction)}"
        evidence = f"That happens in {focus.amount(first.n)}, {percent(first.share)} of that class."
        if others:
            told = joined(
                f"{class_name(other.truth)} for {class_name(other.prediction)} ({amount(other.n)})"
                for other in others
            )
            evidence += f" Next it takes {told}."
        findings.append(Finding(f"The commonest error{focus.whose} is {error}.", evidence))
    # Two columns, since an arrow between two right-to-left names would read backwards.
    rows = [
        (
            name(e.truth),
            [Entry(name(e.prediction), is_text=True), Entry(amount(e.n)), Entry(percent(e.share))],
        )
        for e in confusions[:MOST_PAIRS]
    ]
    headings = ["True class", "Taken for", "Rows" if table.are_counts else "Weight", "Of the class"]
    tables = [ReportTable(f"The commonest errors{focus.whose}", headings, rows)]
    text, figures = "There are too many classes for a heat map.", []
    if table.is_multilabel:
        text = "A pair counts the rows in which the first label is missed and the second is false."
    elif classes <= MOST_DRAWN_CLASSES:
        text = "In a heat map, each row is a true class, and the shade is the share of that class."
        figures = _heat_maps(table, focus, classes <= MOST_NUMBERED_CLASSES)
    return Section("Confusions", text, findings, tables, figures)


def _heat_maps(table: Predictions, focus: Predictions, are_small: bool) -> list[Figure]:
    """One for each group if they are few. Otherwise the groups' own are folded, or left out."""
    groups = split_by(table.result(confusion_matrix), table.groups) if are_small else {}
    is_folded = not 0 < len(groups) <= MOST_UNFOLDED_HEAT_MAPS
    figures = [
        Figure(names(key), plot.confusion_matrix(counts), has_legend=False, is_folded=is_folded)
        for key, counts in groups.items()
        if counts["truth"].null_count() < counts.height
    ]
    if is_folded:
        chart = plot.confusion_matrix(focus.result(confusion_matrix))
        figures.append(Figure(f"The predictions{focus.whose}", chart, has_legend=not are_small))
    return figures


def _growth_section(focus: Predictions, listed: list[Any]) -> Section:
    """Only a row with several labels can gain one."""
    rates = focus.result(focus.per_class).filter(
        pl.col("support") > 0, pl.col("label").is_in(listed)
    )
    changes = [expected_change(rates["precision", "recall"], rho)["delta_f1"] for rho in GROWTHS]
    rows = [
        (name(label), [Entry(number(f1)), *(Entry(number(change, "+")) for change in each)])
        for label, f1, *each in zip(rates["label"], rates["f1"], *changes, strict=True)
    ]
    headings = ["Class", "F1 now", *(f"{percent(rho)} more" for rho in GROWTHS)]
    text = (
        "What would change if a class gained that share of new annotations, and the predictor "
        "found them at its present recall. A dash: it has too few false positives for that."
    )
    table = folded_if_long(ReportTable(f"The change in the F1{focus.whose}", headings, rows))
    return Section("Sensitivity to incomplete annotations", text, tables=[table])
