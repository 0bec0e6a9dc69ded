"""The section on weak slices."""

from dataclasses import replace

import polars as pl

from loc_metrics.analysis.slicing.weak import weak_slices
from loc_metrics.core.series import column
from loc_metrics.output.report.label_sets import label_sets
from loc_metrics.output.report.page import Entry, Finding, ReportTable, Section
from loc_metrics.output.report.predictions import Predictions
from loc_metrics.output.report.wording import (
    amount,
    capital,
    counted,
    joined,
    name,
    names,
    number,
    p_value,
)

MOST_NAMED = 3


def sections(focus: Predictions, whose: str) -> list[Section]:
    if not focus.by:
        return []
    metric, found = "exact match" if focus.has_sets else "accuracy", _search(focus)
    rows = found.select("slice", "n", "estimate", "reference", "excess_errors", "p_adjusted").rows()
    columns, caveat = joined(map(name, focus.by)), ""
    if not focus.are_counts:
        caveat += " The search gives all rows one weight."
    if focus.unit is not None and _repeats(focus, focus.unit):
        caveat += (
            f" It takes the rows of one {name(focus.unit)} for independent, and so overstates."
        )
    if rows:
        (first, n, estimate, reference, *_), *others = rows
        verdict = f"The {metric}{whose} is weak where {name(first)}."
        evidence = (
            f"It is {number(estimate)} on those {counted(n, 'row')}, against {number(reference)} "
            "on the others."
        )
        if others:
            told = joined((f"{name(own[0])} ({number(own[2])})" for own in others), MOST_NAMED)
            evidence += f" It is also weak for {told}."
    else:
        verdict = "No slice is clearly weak."
        evidence = f"The {metric}{whose} is not significantly lower in any slice of {columns}."
    text = (
        f"The slices of {columns}, alone and combined, in which the {metric}{whose} is "
        f"significantly lower than on all other rows. {'' if rows else 'There are none.'}{caveat}"
    )
    entries = [
        (names([own]), [*map(Entry, (amount(n), number(a), number(b), f"{e:,.0f}", p_value(p)))])
        for own, n, a, b, e, p in rows
    ]
    headings = ["Slice", "Rows", capital(metric), "Elsewhere", "Excess errors", "Adjusted p"]
    table = ReportTable("The strongest evidence first", headings, entries)
    return [Section("Weak slices", text, [Finding(verdict, evidence + caveat)], [table])]


def _search(focus: Predictions) -> pl.DataFrame:
    rows = focus.rows.with_columns(column(own).alias(title) for title, own in focus.by.items())
    focus = replace(focus, rows=rows, weight=focus.weight if focus.are_counts else None)
    more = {"by": list(focus.by), "frequencies": focus.weight is not None}
    if not focus.has_sets:
        return focus.result(weak_slices, **more)
    sets = label_sets(focus)
    truth, is_exact = "\x1ftruth", "\x1fis exact"
    rows = rows.with_columns(
        sets.select(pl.when(pl.col("truth").is_not_null()).then(True)).to_series().alias(truth),
        (sets["truth"] == sets["prediction"]).alias(is_exact),
    )
    matches = replace(focus, rows=rows, truth=truth, calls={is_exact: is_exact})
    return matches.result(weak_slices, **more, labels=[False, True], threshold=None)


def _repeats(focus: Predictions, unit: str) -> bool:
    counts = focus.rows[focus.weight] if focus.weight and focus.are_counts else pl.Series([1])
    return focus.rows[unit].n_unique() < focus.rows.height or bool((counts > 1).any())
