"""The report on a table of predictions, and its first section."""

from dataclasses import replace
from typing import Any, NamedTuple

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
from loc_metrics.output.report.predictions import UNPAIRED, Function, Predictions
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


class Criterion(NamedTuple):
    """The metric that decides which model is best, and the call that gives it."""

    metric: Metric
    function: Function
    options: dict[str, Any]

    def estimates(self, found: Estimates) -> dict[Key, Estimate]:
        return {key: values.get(self.metric.name, Estimate()) for key, values in found.items()}

    def ranked(self, found: Estimates) -> list[Key]:
        """The keys that have a value, the best first."""
        values = {key: e.value for key, e in self.estimates(found).items() if e.value is not None}
        return sorted(values, key=lambda key: -self.metric.better * values[key])


def page_of(table: Predictions, chosen: str | None, title: str) -> str:
    shown = SETS if table.is_multilabel else CLASSES if table.positive is None else BINARY
    metrics = list(dict.fromkeys([chosen or shown[0], *shown]))
    criterion = _criterion(table, metrics[0])
    totals, of_classes = table.result(table.summary), classes.results(table)
    intervals = table.intervals(table.summary)
    for result in () if table.positive is None else of_classes[1:]:
        is_new = ~pl.col("metric").is_in(intervals["metric"].implode())
        result = result.filter(is_new, label=table.positive).drop("label")
        intervals = pl.concat([intervals, result], how="vertical_relaxed")
    found = estimates_of(len(table.groups), totals, intervals)

    # The findings on one model are about the one that is best over all groups together.
    has_other_groups, pooled = table.groups not in ((), (table.model,)), found
    if table.model and has_other_groups:
        pooled = estimates_of(1, table.only().intervals(criterion.function, **criterion.options))
    ranked = [key[0] for key in criterion.ranked(pooled) or pooled] if table.model else []
    whose = f" of {name(ranked[0])}" if ranked else ""
    whose += " over all groups" if has_other_groups else ""
    focus = replace(table.only(*ranked[:1]), whose=whose)

    figures = interval_figures(intervals, metrics[:2]) if len(found) > 1 else []
    of_labels = classes.sections(table, focus, of_classes, ranked)
    of_scores = [*scores.sections(table, focus), *calibration.sections(table, focus)]
    sections = [
        replace(_summary(table, found, metrics, criterion), figures=figures),
        *slices.sections(table, ranked, whose),
        *(of_labels + of_scores if table.positive is None else of_scores + of_labels),
    ]
    methods = pl.concat(result["method"] for result in (intervals, *of_classes[1:]))
    notes = _notes(table, focus, totals, methods.drop_nulls().unique().sort().to_list())
    return render(title, _facts(table, focus, found), sections, notes)


def _criterion(table: Predictions, metric: str) -> Criterion:
    # The summary comes last, so that its MCC stands: it takes in the abstentions as well.
    calls: list[tuple[Function, dict[str, Any]]] = [(table.summary, {})]
    if table.positive is not None:
        calls[:0] = [
            (function, {"labels": [table.positive]}) for function in (auc, table.per_class)
        ]
    choices = {
        record.name: Criterion(record, function, options)
        for function, options in calls
        for record in catalog.DECLARED[function.__name__].metrics.values()
    }
    require_choice("metric", metric, sorted(choices))
    return choices[metric]


def _summary(
    table: Predictions, found: Estimates, metrics: list[str], criterion: Criterion
) -> Section:
    level = table.settings["level"]
    text = f"Below each value is its {percent(level)} interval. A dash means undefined."
    if table.positive is not None:
        text += f" The positive class is {name(table.positive)}."
    first, columns = names(table.groups, ""), ["n", *metrics]
    main = folded_if_long(by_metric("Main metrics", first, found, columns, None, table.are_counts))
    if table.groups and table.model is None:
        return Section("Summary", text, [_group_finding(table, found, criterion)], [main])

    def others(key: Key) -> str:
        values = {metric: found[key].get(metric, Estimate()).value for metric in metrics[1:3]}
        told = (f"the {term(m)} is {number(v)}" for m, v in values.items() if v is not None)
        return capital(f"{sentence}.") if (sentence := joined(told)) and len(found) == 1 else ""

    tests = table.comparisons(criterion.function, **criterion.options)
    contest = Contest(criterion.metric, table.groups, criterion.estimates(found), level, tests)
    findings = contest.findings(others)
    if len(found) > len(contest.rankings) and not (table.is_wide or table.unit or table.run):
        hint = "If the models scored the same rows, naming their id as the unit sharpens the test."
        findings[-1] = replace(findings[-1], evidence=f"{findings[-1].evidence} {hint}")
    return Section("Summary", text, findings, [main, contest.table()])


def _group_finding(table: Predictions, found: Estimates, criterion: Criterion) -> Finding:
    """Whether groups that are not models differ, by tests of all their pairs."""
    metric, groups = term(criterion.metric.name), joined(map(name, table.groups))
    order, estimates = criterion.ranked(found), criterion.estimates(found)
    told = [f"{estimates[key]} in {where(table.groups, key)}" for key in order]
    if len(order) < 2:
        return Finding(f"The {metric} is {told[0] if told else 'undefined'}.")
    span = f"It runs from {told[-1]} to {told[0]}."
    # `compare` takes one column of models, so each group's key is joined into one text.
    key = pl.concat_str(map(column, table.groups), separator=PRIVATE).alias(
        group := "groups" + PRIVATE
    )
    as_models = replace(
        table, rows=table.rows.with_columns(key), model=group, stored_groups=(group,)
    )
    tests = as_models.comparisons(criterion.function, **criterion.options)
    result, _, refusal = first_accepted({UNPAIRED: tests[UNPAIRED]})
    if result is not None:
        result = result.filter(metric=criterion.metric.name).drop_nulls("p_adjusted")
    if result is None or result.is_empty():
        return Finding(
            f"The table cannot tell if the {metric} differs by {groups}.", span + refusal
        )
    pair = result.sort("p_adjusted", -pl.col("difference").abs()).row(0, named=True)
    test = f"{p_equals(pair['p_adjusted'])} ({pair['method']}, adjusted for all pairs)"
    if pair["p_adjusted"] >= 1 - table.settings["level"]:
        verdict = f"The {metric} does not clearly differ by {groups}."
        return Finding(verdict, f"{span} Even the clearest gap could be chance: {test}.")
    keys = (tuple(pair[side].split(PRIVATE)) for side in ("model_a", "model_b"))
    better, worse = (where(table.groups, key) for key in sorted(keys, key=order.index))
    verdict = f"The {metric} is worse in {worse} than in {better}."
    return Finding(verdict, f"That is the clearest gap by {groups}: {test}. {span}")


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
    rows = counted(_row_count(focus, True), "labelled row") + (" in all runs" if table.run else "")
    if len(models) > 1:
        are_equal = len({_row_count(table.only(model), True) for model in models}) == 1
        rows += " for each model" if are_equal else focus.whose
    facts.append(rows)
    groups = {key[1:] if models else key for key in found} - {()}
    counts = {"model": len(models), "group": len(groups)}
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
    if table.settings["labels"] is None and table.positive is None:
        notes.append("Macro averages are over the classes of the truth.")
    units = "rows" if table.unit is None else f"the values of {name(table.unit)}"
    scope = (
        f"They take {units} to be independent, and show the noise from their choice, but not how "
        "another training run would differ."
    )
    if table.run is not None:
        scope = (
            f"A value with an interval is the mean over the runs in {name(table.run)}. Amounts, "
            "curves and thresholds pool the runs."
        )
    notes.append(
        f"The methods of the intervals are: {joined(methods, len(methods)) or 'none'}. {scope}"
    )
    if table.groups or table.by:
        notes.append("Each p-value is adjusted for all the pairs or slices that were tested.")
    return notes
