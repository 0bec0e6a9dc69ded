"""The sections on slices: where the leading model is weak, and where it and its rival differ."""

from dataclasses import replace
from itertools import product
from typing import Any

import polars as pl

from loc_metrics.analysis.slicing.subtotals import slices
from loc_metrics.analysis.slicing.weak import weak_slices
from loc_metrics.classification.single_label import per_class
from loc_metrics.core.series import column
from loc_metrics.metrics import CLASS_METRICS
from loc_metrics.output.report.estimates import folded_if_long
from loc_metrics.output.report.leads import first_accepted
from loc_metrics.output.report.page import Entry, Finding, ReportTable, Section
from loc_metrics.output.report.predictions import ModelColumns, Predictions
from loc_metrics.output.report.reading import PRIVATE
from loc_metrics.output.report.wording import (
    amount,
    capital,
    class_name,
    joined,
    name,
    number,
    p_equals,
    p_value,
)

MOST_NAMED = 3
# A model that finds none of ten positives is blind, and the tests hold for so few.
FEWEST_ROWS = 10
WHOLE_TABLE = "TRUE"
IS_POSITIVE = f"{PRIVATE}is positive"


def sections(table: Predictions, ranked: list[str], whose: str) -> list[Section]:
    """`ranked` has the models, the best first."""
    if not table.by:
        return []
    outcomes, rates = _as_two_classes(table), _rates(table)
    # All the searches share one chance of a false alarm.
    searches = len(rates) * (2 if ranked[1:] else 1)
    found = [_weak_section(replace(outcomes.only(*ranked[:1]), whose=whose), rates, searches)]
    if ranked[1:]:
        found.append(_rival_section(outcomes.only(*ranked[:2]), rates, searches, *ranked[:2]))
    return found


def _rates(table: Predictions) -> dict[str, str]:
    """The rates of `_as_two_classes` to search, each with what it stands for.

    Beside a usual class, accuracy mostly tells how many rows of other classes a slice has.
    """
    if table.usual is None:
        return {"recall": "exact match" if table.is_multilabel else "accuracy"}
    others = [label for label in table.classes if label != table.usual] or table.scored_labels
    sought = f"the classes other than {class_name(table.usual)}"
    return {
        "recall": f"recall of {class_name(others[0]) if len(others) == 1 else sought}",
        "fpr": "false alarm rate",
    }


def _as_two_classes(table: Predictions) -> Predictions:
    """A row of the usual class is a negative. Any other is a positive, and found if it is right."""
    truth = table.reported(table.truth)
    is_positive = (
        pl.when(truth.is_not_null()).then(True) if table.usual is None else truth != table.usual
    )
    columns = {IS_POSITIVE: is_positive} | {title: column(c) for title, c in table.by.items()}
    for model in table.models.values():
        predicted = table.reported(model.prediction)
        fires = truth == predicted
        if table.usual is not None:
            fires = pl.when(is_positive).then(fires).otherwise(predicted != table.usual)
        columns[model.prediction] = fires.fill_null(False)
    return replace(
        table,
        rows=table.rows.with_columns(**columns),
        truth=IS_POSITIVE,
        is_multilabel=False,
        models={title: ModelColumns(model.prediction) for title, model in table.models.items()},
        settings={**table.settings, "labels": [True], "zero_division": None},
    )


def _for_whom(focus: Predictions) -> str:
    """How a sentence on a rate begins, since "the recall of spam of forest" would not read."""
    return f"In the predictions{focus.whose}, the" if focus.whose else "The"


def _weak_section(focus: Predictions, rates: dict[str, str], searches: int) -> Section:
    caveat = focus.independence_note
    if not focus.are_counts:
        caveat += " The search gives all rows one weight."
        focus = replace(focus, weight=None, are_counts=True)
    focus, columns = focus.independent(), joined(map(name, focus.by))
    search = {"by": list(focus.by), "label": True, "labels": [False, True], "min_rows": FEWEST_ROWS}
    level = 1 - (1 - focus.settings["level"]) / searches
    findings, tables = [], []
    for metric, words in rates.items():
        weak = focus.result(weak_slices, metric=metric, level=level, **search)
        rows = weak["slice", "n", "estimate", "reference", "p_adjusted"].rows()
        entries = [
            (
                name(condition),
                [*map(Entry, (amount(n), number(value), number(rest), p_value(p * searches)))],
            )
            for condition, n, value, rest, p in rows
        ]
        headings = ["Slice", "Rows", "In the slice", "Elsewhere", "Adjusted p"]
        tables.append(ReportTable(capital(words), headings, entries))
        for condition, _, value, rest, _ in rows[:1]:
            state = "high" if metric == "fpr" else "weak"
            verdict = f"{_for_whom(focus)} {words} is {state} where {name(condition)}."
            evidence = f"It is {number(value)} there, against {number(rest)} on the other rows."
            if others := [f"{name(other[0])} ({number(other[2])})" for other in rows[1:]]:
                evidence += f" It is also {state} for {joined(others, MOST_NAMED)}."
            findings.append(Finding(verdict, evidence + caveat))
    what = " or the ".join(rates.values())
    order = "The strongest evidence comes first." if findings else "There are none."
    text = (
        f"The slices of {columns}, alone and combined, in which the {what} is "
        f"significantly worse than on all other rows. {order}{caveat}"
    )
    return Section(
        "Weak slices",
        text,
        findings or [_none_weak(focus, " and the ".join(rates.values()))],
        tables,
    )


def _none_weak(focus: Predictions, what: str) -> Finding:
    """Which is no comfort for the slices that were too small to be examined."""
    each = slices(
        focus.rows, **focus.arguments(per_class), of=per_class, by=list(focus.by), depth=1
    )
    each = each.filter(pl.col("depth") == 1)
    small = each.filter(pl.col("support") < FEWEST_ROWS)["slice"]
    columns, rows = joined(map(name, focus.by)), "rows" if focus.usual is None else "rows to find"
    if len(small) == each.height:
        verdict = "There are too few rows to tell if a slice is weak."
        return Finding(verdict, f"No slice of {columns} has {FEWEST_ROWS} {rows}.")
    evidence = f"{_for_whom(focus)} slices of {columns} were tested for the {what}."
    if len(small):
        told = joined(map(name, small), MOST_NAMED)
        evidence += f" The table cannot tell for {told}, with under {FEWEST_ROWS} {rows}."
    return Finding("No slice is clearly weak.", evidence)


def _rival_section(
    pair: Predictions, rates: dict[str, str], searches: int, leader: str, rival: str
) -> Section:
    title = "Where the two models differ"
    tests = pair.comparisons(per_class, by=list(pair.by), baseline=leader)
    result, design, refusal = first_accepted(tests)
    if result is None:
        return Section(title, refusal)
    result = result.filter(pl.col("slice") != WHOLE_TABLE, pl.col("metric").is_in(list(rates)))
    count = result["slice"].n_unique()
    result = result.with_columns(pl.col("p_adjusted") * searches)
    result = result.filter(pl.col("p_adjusted") < 1 - pair.settings["level"])
    # Recall comes first, and within a rate the gap that is surely the largest.
    least_gap = pl.min_horizontal(pl.col("lower").abs(), pl.col("upper").abs())
    real = result.sort(pl.col("metric") == "fpr", -least_gap, "slice").to_dicts()

    def loser(row: dict[str, Any]) -> str:
        return rival if row["difference"] * CLASS_METRICS[row["metric"]].better < 0 else leader

    findings = []
    for (worse, better), metric in product([(rival, leader), (leader, rival)], rates):
        if not (rows := [row for row in real if loser(row) == worse and row["metric"] == metric]):
            continue
        row, *others = rows
        values = {rival: number(row["estimate_a"]), leader: number(row["estimate_b"])}
        place = f"where {name(row['slice'])}"
        evidence = (
            f"There it is {values[worse]}, against {values[better]}: "
            f"{p_equals(row['p_adjusted'])} ({row['method']}, {design})."
        )
        if others and len(rows) > count / 2:
            place = f"in {len(rows)} of {count} slices, most clearly {place}"
        elif others:
            told = joined((name(other["slice"]) for other in others), MOST_NAMED)
            evidence += f" It is also worse for {told}."
        if len(rows) == len(real):
            evidence += f" {name(better)} is nowhere clearly worse."
        verdict = f"{name(worse)} has a worse {rates[metric]} than {name(better)} {place}."
        findings.append(Finding(verdict, evidence))
    what, both = " or the ".join(rates.values()), f"{name(leader)} and {name(rival)}"
    if not findings:
        evidence = f"That is by the {what}, {design}. A small slice could still hide a gap."
        findings = [Finding(f"{both} do not clearly differ in any slice.", evidence)]
    entries = [
        (
            name(row["slice"]),
            [
                Entry(capital(rates[row["metric"]]), is_text=True),
                Entry(number(row["estimate_b"]), is_best=loser(row) == rival),
                Entry(number(row["estimate_a"]), is_best=loser(row) == leader),
                Entry(p_value(row["p_adjusted"])),
            ],
        )
        for row in real
    ]
    headings = ["Slice", "Rate", name(leader), name(rival), "Adjusted p"]
    text = (
        f"The slices of {joined(map(name, pair.by))} in which {both} differ significantly in the "
        f"{what}. The better value is bold.{refusal}"
    )
    return Section(
        title, text, findings, [folded_if_long(ReportTable(capital(design), headings, entries))]
    )
