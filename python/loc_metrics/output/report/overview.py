"""The report on a table of predictions, and its first section."""

from dataclasses import replace
from typing import Any

import polars as pl

from loc_metrics import catalog
from loc_metrics.core.series import column
from loc_metrics.errors import require_choice
from loc_metrics.metrics import Metric
from loc_metrics.output.report import calibration, classes, scores, slices
from loc_metrics.output.report.estimates import (
    Estimate,
    Estimates,
    Key,
    by_metric,
    estimates_of,
    folded_if_long,
    interval_figures,
)
from loc_metrics.output.report.leads import Contest, first_accepted
from loc_metrics.output.report.page import Finding, Section, render
from loc_metrics.output.report.predictions import Function, Predictions
from loc_metrics.output.report.reading import PRIVATE, ROWS
from loc_metrics.output.report.wording import (
    capital,
    counted,
    joined,
    name,
    names,
    number,
    p_equals,
    percent,
    term,
    where,
)
from loc_metrics.scores.auc import auc

# The first of each decides, unless the user chooses.
BINARY = ("roc_auc", "average_precision", "f1", "precision", "recall", "accuracy", "mcc")
CLASSES = ("macro_f1", "accuracy", "mcc", "macro_precision", "macro_recall", "coverage")
SETS = ("micro_f1", "macro_f1", "exact_match", "micro_precision", "micro_recall", "hamming_loss")


def page_of(table: Predictions, chosen: str | None, title: str) -> str:
    shown = SETS if table.is_multilabel else CLASSES if table.positive is None else BINARY
    # The summary comes last, so that its MCC stands: it takes in the abstentions as well.
    functions = [*([] if table.positive is None else [auc, table.per_class]), table.summary]
    function_of = {metric: function for function in functions for metric in _records(function)}
    metrics = list(dict.fromkeys([chosen or shown[0], *shown]))
    require_choice("metric", metrics[0], sorted(function_of))
    function = function_of[metrics[0]]
    metric = _records(function)[metrics[0]]
    options = {} if function is table.summary else {"labels": [table.positive]}

    totals, of_classes = table.result(table.summary), classes.results(table)
    intervals = table.intervals(table.summary)
    if table.positive is not None:
        is_new = ~pl.col("metric").is_in(list(_records(table.summary)))
        is_positive = pl.col("label") == table.positive
        of_positive = [
            result.filter(is_positive, is_new).drop("label") for result in of_classes[1:]
        ]
        intervals = pl.concat([intervals, *of_positive], how="diagonal_relaxed")
    found = estimates_of(len(table.groups), totals, intervals)
    ranked = _ranked_models(table, found, metric, function, options)
    whose = f" of {name(ranked[0])}" if ranked else ""
    whose += " over all groups" * (table.groups not in ((), (table.model,)))
    focus = replace(table.only(*ranked[:1]), whose=whose)

    summary = _summary(table, found, metrics, metric, function, options)
    figures = interval_figures(intervals, metrics[:2]) if len(found) > 1 else []
    of_labels = classes.sections(table, focus, of_classes, ranked)
    of_scores = [*scores.sections(table, focus), *calibration.sections(table, focus)]
    sections = [
        replace(summary, figures=figures),
        *slices.sections(table, ranked, whose),
        *(of_labels + of_scores if table.positive is None else of_scores + of_labels),
    ]
    methods = pl.concat(
        result.get_column("method", default=pl.Series([""]))
        for result in (intervals, *of_classes[1:])
    )
    notes = _notes(table, focus, totals, methods.drop_nulls().unique().sort().to_list())
    return render(title, _facts(table, focus, found), sections, notes)


def _records(function: Function) -> dict[str, Metric]:
    return dict(catalog.DECLARED[function.__name__].metrics)


def _ranked_models(
    table: Predictions,
    found: Estimates,
    metric: Metric,
    function: Function,
    options: dict[str, Any],
) -> list[str]:
    """Over all groups together, the best first. The later findings are about that one."""
    if table.model is None:
        return []
    if len(table.groups) > 1:
        found = estimates_of(1, table.only().intervals(function, **options))
    values = {model: found[model,].get(metric.name, Estimate()).value for (model,) in found}
    return sorted(values, key=lambda m: (values[m] is None, -metric.better * (values[m] or 0)))


def _summary(
    table: Predictions,
    found: Estimates,
    metrics: list[str],
    metric: Metric,
    function: Function,
    options: dict[str, Any],
) -> Section:
    level = table.settings["level"]
    text = f"Below each value is its {percent(level)} interval. A dash means undefined."
    if table.positive is not None:
        text += f" The positive class is {name(table.positive)}."
    first, columns = names(table.groups, ""), ["n", *metrics]
    main = by_metric("Main metrics", first, found, columns, are_rows=table.are_counts)
    estimates = {key: values.get(metric.name, Estimate()) for key, values in found.items()}
    if table.groups and table.model is None:
        finding = _group_finding(table, estimates, metric, function, options)
        return Section("Summary", text, [finding], [main])

    def others(key: Key) -> str:
        told = (
            f"the {term(m)} is {number(found[key].get(m, Estimate()).value)}" for m in metrics[1:3]
        )
        return capital(f"{joined(told)}.") if len(found) == 1 else ""

    contest = Contest(
        metric, table.groups, estimates, level, table.comparisons(function, **options)
    )
    findings = contest.findings(others)
    if len(found) > len(contest.rankings) and not (table.is_wide or table.unit or table.run):
        hint = "If the models scored the same rows, naming their id as the unit sharpens the test."
        findings[-1] = replace(findings[-1], evidence=f"{findings[-1].evidence} {hint}")
    return Section("Summary", text, findings, [folded_if_long(main), contest.table()])


def _group_finding(
    table: Predictions,
    estimates: dict[Key, Estimate],
    metric: Metric,
    function: Function,
    options: dict[str, Any],
) -> Finding:
    """Whether groups that are not models differ, by tests of all their pairs."""
    words, groups = term(metric.name), joined(map(name, table.groups))
    values = {key: e.value for key, e in estimates.items() if e.value is not None}
    order = sorted(values, key=lambda key: metric.better * values[key])

    def told(key: Key) -> str:
        return f"{estimates[key]} in {where(table.groups, key)}"

    if len(order) < 2:
        return Finding(f"The {words} is {told(order[0]) if order else 'undefined'}.")
    evidence = f"It runs from {told(order[0])} to {told(order[-1])}."
    # `compare` takes one column of models, so each group's key is joined into one text.
    group = f"{PRIVATE}group"
    rows = table.rows.with_columns(
        pl.concat_str(map(column, table.groups), separator=PRIVATE).alias(group)
    )
    as_models = replace(table, rows=rows, model=group, stored_groups=(group,))
    if "without pairing" not in as_models.comparisons(function):  # TEMP
        return Finding(evidence)
    design, test = as_models.comparisons(function, **options).popitem()
    result, _, refusal = first_accepted({design: test})
    pairs = (
        []
        if result is None
        else result.filter(metric=metric.name).drop_nulls("p_adjusted").to_dicts()
    )
    if not pairs:
        return Finding(
            f"The table cannot tell if the {words} differs by {groups}.", evidence + refusal
        )
    best = min(pairs, key=lambda pair: (pair["p_adjusted"], -abs(pair["difference"])))
    test_words = f"{p_equals(best['p_adjusted'])} ({best['method']}, adjusted for all pairs)"
    if best["p_adjusted"] >= 1 - table.settings["level"]:
        verdict = f"The {words} does not clearly differ by {groups}."
        return Finding(verdict, f"{evidence} Even the clearest gap could be chance: {test_words}.")
    keys = (tuple(best[side].split(PRIVATE)) for side in ("model_a", "model_b"))
    worse, better = (where(table.groups, key) for key in sorted(keys, key=order.index))
    verdict = f"The {words} is worse in {worse} than in {better}."
    return Finding(verdict, f"That is the clearest gap by {groups}: {test_words}. {evidence}")


def _row_count(table: Predictions, is_labelled: bool) -> int:
    """Weights that are not numbers of rows play no part."""
    rows = table.rows.filter(column(table.truth).is_not_null() == is_labelled)
    return int(rows[table.weight].sum()) if table.weight and table.are_counts else rows.height


def _facts(table: Predictions, focus: Predictions, found: Estimates) -> list[str]:
    kind = "Several labels per row" if table.is_multilabel else "One label per row"
    facts = ["Binary scores"]
    if table.positive is None:
        facts = [kind, counted(len(table.settings["labels"] or table.classes), "class", "classes")]
    models = {key[0] for key in found} if table.model else set()
    rows = counted(_row_count(focus, True), "labelled row") + " in all runs" * bool(table.run)
    sizes = {_row_count(table.only(model), True) for model in models}
    facts.append(
        rows
        + (" for each model" if len(sizes) == 1 else " for the first model") * (len(models) > 1)
    )
    counts = {"model": len(models), "group": len({key[bool(models) :] for key in found} - {()})}
    counts["run"] = table.rows[table.run].n_unique() if table.run else 0
    return facts + [counted(count, noun) for noun, count in counts.items() if count]


def _notes(
    table: Predictions, focus: Predictions, totals: pl.DataFrame, methods: list[str]
) -> list[str]:
    notes = list(table.notes)
    if unlabelled := _row_count(focus, False):
        notes.append(f"Rows{focus.whose} without a true label are left out: {unlabelled:,}.")
    if "coverage" in totals.columns and (totals["coverage"] < 1).any():
        notes.append("A row without a prediction is a miss. Coverage is the share that have one.")
    if table.weight is not None and table.weight != ROWS:
        weight = name(table.weight)
        stands = f"Each row stands for as many as its {weight} says."
        notes.append(
            stands if table.are_counts else f"Each amount is a sum of the weight {weight}."
        )
    if table.settings["labels"] is None:
        notes.append("Macro averages are over the classes of the truth.")
    units = "rows" if table.unit is None else f"the values of {name(table.unit)}"
    scope = (
        f"They take {units} to be independent, and show the noise from their choice, but not how "
        "another training run would differ."
    )
    if table.run is not None:
        scope = (
            f"A value with an interval is the mean over the runs in {name(table.run)}. Amounts, "
            "curves, thresholds and calibration pool the runs."
        )
    notes.append(
        f"The methods of the intervals are: {joined(methods, len(methods)) or 'none'}. {scope}"
    )
    if table.groups or table.by:
        notes.append(
            "Every p-value is adjusted for the number of pairs or slices that were tested."
        )
    return notes
