"""The report on a CAFA evaluation."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from loc_metrics import catalog
from loc_metrics.analysis.intervals import bootstrap, compare
from loc_metrics.counting.job import group_columns
from loc_metrics.counting.reshaping import MODEL
from loc_metrics.errors import InputError, require_choice
from loc_metrics.measures.shapes import Arguments
from loc_metrics.ontology.cafa import cafa_curve, cafa_summary
from loc_metrics.ontology.per_term import cafa_per_term
from loc_metrics.output import plot
from loc_metrics.output.report import growth
from loc_metrics.output.report.cafa_inputs import Evaluation, read_inputs
from loc_metrics.output.report.estimates import (
    Key,
    by_metric,
    estimates_of,
    interval_figures,
    split_by,
)
from loc_metrics.output.report.leads import MOST_TOLD, Contest
from loc_metrics.output.report.page import Figure, Finding, Section, render, require_few_groups
from loc_metrics.output.report.wording import (
    captioned,
    counted,
    joined,
    name,
    names,
    number,
    percent,
    term,
)

MOST_LINES = 10
MOST_TERMS = 10
MOST_GROUPS = 500


def page_of(arguments: Arguments, title: str) -> str:
    metric, weighs = arguments["metric"], arguments["information"] is not None
    require_choice("metric", metric, list(catalog.DECLARED["cafa_summary"].metrics))
    if not weighs and ("smin" in metric or "information" in metric):
        raise InputError(f"metric= {metric!r} needs information=, the weight of each term.")
    groups = group_columns(arguments["group_by"])
    others = [name for name in groups if name != MODEL]
    evaluation = Evaluation({**arguments, **read_inputs(arguments, groups), "group_by": others})
    with _logging_once():
        best = evaluation.result(cafa_summary)
        keys = best.columns[: best.columns.index("namespace") + 1]
        if best.is_empty():
            raise InputError("No protein has a true term to score, so there is nothing to report.")
        require_few_groups(keys, best.height, MOST_GROUPS)
        summary, contest = _summary(evaluation, best, keys)
        sections = [
            summary,
            _curves(evaluation, contest, keys),
            *_terms(evaluation, contest, keys),
            growth.cafa_section(evaluation, contest.leaders, best, keys),
        ]
    places = split_by(best, keys[1:])
    facts = ["CAFA evaluation", counted(best.height // len(places), "model")]
    facts += [
        counted(own["n"].sort()[-1], "protein") + f" in {names(place, 'all')}"
        for place, own in list(places.items())[:MOST_TOLD]
    ]
    return render(title, facts, sections, _notes(arguments))


def _notes(arguments: Arguments) -> list[str]:
    settings = ("propagation", "normalization", "mode", "max_terms", "threshold_step")
    told = joined(f"{own} {name(arguments[own])}" for own in settings if arguments[own])
    notes = [
        f"The settings are {told}.",
        "Roots are scored." if arguments["include_roots"] else "Roots are left out.",
        "Intervals and tests resample the proteins, and find each optimum anew.",
    ]
    limits = {
        "known": "Annotations that were known before are left out of both sides.",
        "terms": "Only a chosen list of terms is scored.",
        "proteins": "The benchmark is cut to a chosen list of proteins.",
    }
    notes += [note for own, note in limits.items() if arguments[own] is not None]
    if arguments["information"] is None:
        notes.append("Smin and the weighted Fmax need the information of each term.")
    return notes


def _summary(
    evaluation: Evaluation, best: pl.DataFrame, keys: list[str]
) -> tuple[Section, Contest]:
    arguments = evaluation.arguments
    weighted = ["information_fmax", "smin"] * (arguments["information"] is not None)
    metrics = list(dict.fromkeys([arguments["metric"], "fmax", *weighted]))
    intervals = evaluation.result(bootstrap, cafa_summary)
    found = estimates_of(len(keys), best.rename({"n": "proteins"}), intervals)
    contest = Contest(
        catalog.DECLARED["cafa_summary"].metrics[metrics[0]],
        keys,
        {key: own[metrics[0]] for key, own in found.items()},
        arguments["level"],
        {"paired by protein": partial(evaluation.result, compare, cafa_summary)},
    )

    def more(key: Key) -> str:
        other, own = "fmax" if metrics[0] == "smin" else "smin", found[key]
        second = f", and its {term(other)} is {own[other]}" if weighted else ""
        coverage = percent(own["coverage"].value or 0)
        return f"The coverage of {name(key[0])} is {coverage} of the proteins{second}."

    findings = contest.findings(more)
    columns = ["proteins", *metrics, "fmax_threshold", "coverage"]
    tables = [
        by_metric(
            names(place, "All terms"),
            "Model",
            {key[:1]: found[key] for key in [*ranked, *found] if key[1:] == place},
            list(dict.fromkeys(columns)),
            arguments["predictions"]["score"],
        )
        for place, ranked in contest.rankings.items()
    ]
    text = (
        f"Below each value is its {percent(contest.level)} interval. A higher Fmax is better, "
        "and a lower Smin. Coverage is the share of the proteins with any prediction."
    )
    figures = [
        replace(figure, caption=captioned(figure.caption, place))
        for place, own in split_by(intervals, keys[1:]).items()
        for figure in interval_figures(
            own, [m for m in metrics if m != "information_fmax"][:2] or metrics
        )
        if own[MODEL].n_unique() > 1
    ]
    return Section("Summary", text, findings, [*tables, contest.table()], figures), contest


def _curves(evaluation: Evaluation, contest: Contest, keys: list[str]) -> Section:
    kinds: dict[Any, str] = {"pr": "Precision and recall"}
    if evaluation.arguments["information"] is not None:
        kinds["ru-mi"] = "Semantic distance"
    figures = []
    for place, own in split_by(evaluation.result(cafa_curve), keys[1:]).items():
        models = [key[0] for key in contest.rankings[place][:MOST_LINES]]
        own = own.filter(pl.col(MODEL).is_in(models)).insert_column(
            1, pl.lit("").alias("namespace")
        )
        for kind, title in kinds.items() if models else ():
            figures.append(Figure(captioned(title, place), plot.cafa_curve(own, kind)))
    text = "Each line runs through the thresholds, and its point marks Fmax or Smin."
    if any(len(ranked) > MOST_LINES for ranked in contest.rankings.values()):
        text += f" Only the best {MOST_LINES} models are drawn."
    return Section("Curves", text, figures=figures)


def _terms(evaluation: Evaluation, contest: Contest, keys: list[str]) -> list[Section]:
    leaders, tables, told = contest.leaders, [], []
    if not leaders:
        return []
    predictions = evaluation.arguments["predictions"]
    leading = predictions.filter(pl.col(MODEL).is_in([key[0] for key in leaders]))
    found = split_by(
        Evaluation({**evaluation.arguments, "predictions": leading}).result(cafa_per_term), keys
    )
    for key in filter(found.__contains__, leaders):
        weakest = found[key].drop_nulls("roc_auc").sort("roc_auc", "term").head(MOST_TERMS)
        terms = estimates_of(1, weakest.rename({"support": "proteins"}))
        tables.append(
            by_metric(names(key), "Term", terms, ["proteins", "roc_auc", "average_precision"])
        )
        for own, support, area, _ in weakest.head(1).iter_rows():
            verdict = f"the weakest term of {name(key[0])} is {name(own)}."
            evidence = f"Its ROC AUC is {number(area)}, on {counted(support, 'protein')}."
            told.append(Finding(contest.placed(key[1:], verdict), evidence))
    if not told:
        return []
    text = (
        "The terms with 10 proteins or more that the leading model ranks worst. Chance gives 0.5."
    )
    return [Section("Weakest terms", text, told[:MOST_TOLD], tables)]


@contextmanager
def _logging_once() -> Iterator[None]:
    """Each evaluation would tell again what it left out."""
    log, seen = logging.getLogger("loc_metrics"), list[str]()

    def is_new(record: logging.LogRecord) -> bool:
        is_first = record.getMessage() not in seen
        seen.extend([record.getMessage()] * is_first)
        return is_first

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
