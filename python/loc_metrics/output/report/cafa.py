"""The report on a CAFA evaluation."""

import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from loc_metrics import catalog
from loc_metrics.analysis.intervals import bootstrap, compare
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.checks import one_number
from loc_metrics.counting.job import group_columns
from loc_metrics.counting.reshaping import MODEL
from loc_metrics.errors import InputError, require_choice
from loc_metrics.incompleteness.forecast import cafa_forecast
from loc_metrics.measures.shapes import Arguments
from loc_metrics.ontology.cafa import cafa_curve, cafa_summary
from loc_metrics.ontology.evaluation import Settings, load_truth
from loc_metrics.ontology.inputs import (
    annotation_columns,
    load_annotations,
    load_information,
    load_ontology,
)
from loc_metrics.ontology.per_term import cafa_per_term
from loc_metrics.ontology.submissions import Submission, over_submissions
from loc_metrics.ontology.vocabulary import index_of
from loc_metrics.output import plot
from loc_metrics.output.report.estimates import (
    Estimate,
    Key,
    by_metric,
    estimates_of,
    folded_if_long,
    interval_figures,
    split_by,
)
from loc_metrics.output.report.leads import MOST_TOLD, Contest
from loc_metrics.output.report.page import (
    Entry,
    Figure,
    Finding,
    ReportTable,
    Section,
    render,
    require_few_groups,
)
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
from loc_metrics.sources import open_source

MOST_LINES = 10
MOST_BANDS = 4
MOST_TERMS = 10
MOST_GROUPS = 500
LONE_MODEL = "the model"


@dataclass(frozen=True)
class CafaInputs:
    """The report's arguments, with their tables in memory, and the calls that score them."""

    arguments: Arguments

    def result(self, function: Callable[..., Any], of: Any = None, **more: Any) -> pl.DataFrame:
        """A measure's result, or with `of` an analysis of one, under the report's settings."""
        taken = [*inspect.signature(of or function).parameters]
        taken += ["resamples", "level", "seed"] if of else []
        options = {key: self.arguments[key] for key in taken if key in self.arguments}
        options |= more | ({"of": of} if of else {})
        tables = [options.pop(role) for role in ("predictions", "truth", "ontology")]
        found: pl.DataFrame = function(*tables, **options)
        return found


def _read_inputs(arguments: Arguments) -> CafaInputs:
    """The predictions always have a model, and lack most rows of proteins outside the truth."""
    source, groups = open_source(arguments["truth"]), group_columns(arguments["group_by"])
    present, layout = annotation_columns(source), Settings.among(arguments).layout
    truth_keys = [key for key in dict.fromkeys([MODEL, *groups]) if key in present]
    truth = load_truth(source, layout, truth_keys)
    proteins = index_of(truth["protein"])

    def needed(submission: Submission, rows: pl.DataFrame) -> pl.DataFrame:
        is_kept = proteins.find(rows["protein"]) >= 0
        # A model without any such protein must not vanish.
        is_kept[:1] = True
        kept = [values for values in rows.filter(is_kept) if values.name not in submission.keys]
        return submission.beside(pl.DataFrame(kept))

    def stack(submissions: list[Submission]) -> pl.DataFrame:
        blocks = (needed(each, rows) for each in submissions for rows in each.blocks())
        return pl.concat(blocks, how="vertical_relaxed")

    given = open_source(arguments["predictions"])
    stacked = over_submissions(given, layout, groups, stack, lambda keys: keys, split_by=truth_keys)
    rows = stacked.lazy().collect()
    model = (
        pl.col(MODEL).cast(pl.String).fill_null("(none)") if MODEL in rows else pl.lit(LONE_MODEL)
    )
    readers: dict[str, Callable[..., pl.DataFrame]] = {
        "ontology": load_ontology,
        "information": load_information,
        "known": partial(load_annotations, layout=layout),
    }
    read = {key: readers[key](arguments[key]) for key in readers if arguments[key] is not None}
    read |= {"predictions": rows.with_columns(model.alias(MODEL)), "truth": truth}
    # The tables are long now, and the models are set apart anyway.
    settled = {"separators": None, "positions": None, "group_by": [g for g in groups if g != MODEL]}
    return CafaInputs({**arguments, **read, **settled})


def page_of(arguments: Arguments, title: str) -> str:
    metric, weighs = arguments["metric"], arguments["information"] is not None
    require_choice("metric", metric, list(catalog.DECLARED["cafa_summary"].metrics))
    if not weighs and ("smin" in metric or "information" in metric):
        raise InputError(f"metric= {metric!r} needs information=, the weight of each term.")
    inputs = _read_inputs(arguments)
    with _logging_once():
        best = inputs.result(cafa_summary)
        keys = best.columns[: best.columns.index("namespace") + 1]
        if best.is_empty():
            raise InputError("No protein has a true term to score, so there is nothing to report.")
        require_few_groups(keys, best.height, MOST_GROUPS)
        forecast = _forecast(inputs)
        summary, contest = _summary(inputs, best, keys)
        growth = _growth(inputs.arguments, contest, forecast)
        sections = [
            summary,
            _curves(inputs, contest, keys),
            *_terms(inputs, contest, keys),
            growth,
        ]
    places = split_by(best, keys[1:])
    facts = ["CAFA evaluation", counted(best[MODEL].n_unique(), "model")]
    facts += [
        "up to " * (rows["n"].n_unique() > 1)
        + counted(rows["n"].sort()[-1], "protein")
        + f" in {names(place, 'all')}"
        for place, rows in list(places.items())[:MOST_TOLD]
    ]
    return render(title, facts, sections, _notes(arguments))


def _notes(arguments: Arguments) -> list[str]:
    settings = ("propagation", "normalization", "mode", "max_terms", "threshold_step")
    told = joined(f"{key} {name(arguments[key])}" for key in settings if arguments[key])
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
    notes += [note for key, note in limits.items() if arguments[key] is not None]
    if arguments["mode"] == "partial":
        notes.append("Each model is held only to the proteins that it predicts something for.")
    if arguments["information"] is None:
        notes.append("Smin and the weighted Fmax need the information of each term.")
    return notes


def _summary(inputs: CafaInputs, best: pl.DataFrame, keys: list[str]) -> tuple[Section, Contest]:
    arguments = inputs.arguments
    weighted = ["information_fmax", "smin"] * (arguments["information"] is not None)
    metrics = list(dict.fromkeys([arguments["metric"], "fmax", *weighted]))
    intervals = inputs.result(bootstrap, cafa_summary)
    found = estimates_of(len(keys), best.rename({"n": "proteins"}), intervals)
    contest = Contest(
        catalog.DECLARED["cafa_summary"].metrics[metrics[0]],
        keys,
        {key: values[metrics[0]] for key, values in found.items()},
        arguments["level"],
        {"paired by protein": partial(inputs.result, compare, cafa_summary)},
    )

    def more(key: Key) -> str:
        other, model = "fmax" if metrics[0] == "smin" else "smin", name(key[0])
        told = [f"The {term(other)} of {model} is {found[key][other]}."] if weighted else []
        if arguments["mode"] == "full":
            covered = percent(found[key]["coverage"].value or 0)
            told.append(f"The coverage of {model} is {covered} of the proteins.")
        return " ".join(told)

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
        for place, rows in split_by(intervals, keys[1:]).items()
        for figure in interval_figures(
            rows, [m for m in metrics if m != "information_fmax"][:2] or metrics
        )
        if rows[MODEL].n_unique() > 1
    ]
    return Section("Summary", text, findings, [*tables, contest.table()], figures), contest


def _curves(inputs: CafaInputs, contest: Contest, keys: list[str]) -> Section:
    titles: dict[Any, str] = {"pr": "Precision and recall"}
    if inputs.arguments["information"] is not None:
        titles["ru-mi"] = "Semantic distance"
    figures = []
    for place, rows in split_by(inputs.result(cafa_curve), keys[1:]).items():
        models = [key[0] for key in contest.rankings[place][:MOST_LINES]]
        for kind, title in titles.items() if models else ():
            figures.append(
                Figure(captioned(title, place), plot.cafa_curve(_one_panel(rows, models), kind))
            )
    text = "Each line runs through the thresholds, and its point marks Fmax or Smin."
    if any(len(ranked) > MOST_LINES for ranked in contest.rankings.values()):
        text += f" Only the best {MOST_LINES} models are drawn."
    return Section("Curves", text, figures=figures)


def _one_panel(rows: pl.DataFrame, models: list[str]) -> pl.DataFrame:
    """Some models' rows of one place, whose name the caption gives in place of the chart."""
    return rows.filter(pl.col(MODEL).is_in(models)).insert_column(1, pl.lit("").alias("namespace"))


def _terms(inputs: CafaInputs, contest: Contest, keys: list[str]) -> list[Section]:
    leaders, tables, told = contest.leaders, [], []
    predictions, ontology = (inputs.arguments[role] for role in ("predictions", "ontology"))
    leading = predictions.filter(pl.col(MODEL).is_in([key[0] for key in leaders]))
    # A missing prediction scores 0, so negative scores give no ranking of the proteins.
    if leading.is_empty() or leading["score"].min() < 0:
        return []
    found = split_by(inputs.result(cafa_per_term, predictions=leading), keys)
    has_names = ontology is not None and "name" in ontology.columns
    known_as = dict(ontology["term", "name"].cast(pl.String).rows()) if has_names else {}
    for key in filter(found.__contains__, leaders):
        ranked = found[key].drop_nulls("roc_auc").sort("roc_auc", "term")
        rows = [
            (
                name(term_id) + (f" ({name(known_as[term_id])})" if known_as.get(term_id) else ""),
                [Entry(f"{support:,}"), *(Entry(number(area)) for area in areas)],
            )
            for term_id, support, *areas in ranked.head(MOST_TERMS).iter_rows()
        ]
        if not rows:
            continue
        tables.append(
            ReportTable(names(key), ["Term", "Proteins", "ROC AUC", "Average precision"], rows)
        )
        _, support, area, _ = ranked.row(0)
        ties = int((ranked["roc_auc"] <= area + ROUNDING).sum()) - 1
        verdict = f"no term has a lower ROC AUC for {name(key[0])} than {rows[0][0]}."
        evidence = f"It is {number(area)}, and the term is true of {counted(support, 'protein')}."
        evidence += f" It shares that value with {counted(ties, 'other term')}." * (ties > 0)
        told.append(Finding(contest.placed(key[1:], verdict), evidence))
    text = (
        "Of the terms with 10 proteins or more, those that the leading model ranks worst. Chance "
        "gives 0.5. The lowest of many values tends to be too low, the more so on few proteins."
    )
    return [Section("Weakest terms", text, told[:MOST_TOLD], tables)] if told else []


def _forecast(inputs: CafaInputs) -> pl.DataFrame:
    """At the growth that was asked for and, for the charts, at half and at twice as much."""
    growth = {key: inputs.arguments[key] for key in ("rho", "information_rho")}
    scaled = {
        key: [one_number(key, value) * times for times in ((1, 0.5, 2) if growth["rho"] else (1,))]
        for key, value in growth.items()
        if value is not None
    }
    return inputs.result(cafa_forecast, **scaled)


def _growth(arguments: Arguments, contest: Contest, forecast: pl.DataFrame) -> Section:
    rho, ratio = arguments["rho"], arguments["recall_ratio"]
    measures = ["fmax", "smin"] if arguments["information"] is not None else ["fmax"]
    pace = "its present recall" if ratio == 1 else f"{ratio:g} times its present recall"
    growth = f"each protein gains {percent(rho)} more terms"
    supposed = f"That is if {growth}, and each model finds them at {pace}."
    findings, tables, figures = [], [], []
    for place, curves in split_by(forecast.drop_nulls(measures), contest.keys[1:]).items():
        rows = curves.filter(rho=rho).sort("fmax", descending=True, maintain_order=True).to_dicts()
        verdict, evidence = _outlook(rows, measures)
        verdict = contest.placed(place, f"with more annotations, {verdict}")
        findings.append(Finding(verdict, f"{supposed} {evidence}"))
        headings = [f"{term(m)} {when}" for m in measures for when in ("today", "then")]
        entries = [(name(row[MODEL]), _forecast_entries(row, measures)) for row in rows]
        caption = captioned(f"With {percent(rho)} more annotations", place)
        table = ReportTable(caption, ["Model", *headings, "Ratio to draw level"], entries)
        tables.append(folded_if_long(table))
        drawn = _one_panel(curves, [row[MODEL] for row in rows[:MOST_BANDS]])
        for measure in measures if rho else ():
            chart = plot.cafa_forecast(drawn, measure)  # type: ignore[arg-type]
            figures.append(Figure(captioned(f"{term(measure)} as annotations grow", place), chart))
    text = (
        "A true term that nobody has annotated yet counts as a false positive. Below each forecast "
        "are its limits, if the model had predicted none of the new terms or all that it could. "
        "They are not intervals. The last column is the multiple of its present recall at which a "
        "model would have to find the new terms, to reach the leader's Fmax; no protein's recall "
        "passes 1. The charts show the first few models."
    )
    if "smin" in measures:
        weighted = rho if arguments["information_rho"] is None else arguments["information_rho"]
        text += (
            f" Smin supposes that the information grows by {percent(weighted)}. New terms tend to "
            "be specific, so it often grows faster than their number."
        )
    return Section("Incomplete annotations", text, findings[:MOST_TOLD], tables, figures)


def _today(row: dict[str, Any], measure: str) -> float:
    return round(float(row[measure] - row[f"delta_{measure}"]), 12)


def _with_limits(row: dict[str, Any], measure: str) -> Estimate:
    limits = [row[f"worst_{measure}"], row[f"best_{measure}"]]
    return Estimate(row[measure], *(limits if measure == "fmax" else limits[::-1]))


def _forecast_entries(row: dict[str, Any], measures: list[str]) -> list[Entry]:
    pairs = ((Entry(number(_today(row, m))), _with_limits(row, m).entry()) for m in measures)
    return [*(entry for pair in pairs for entry in pair), Entry(number(row["tipping_ratio"]))]


def _outlook(rows: list[dict[str, Any]], measures: list[str]) -> tuple[str, str]:
    """The verdict and the evidence on one place's models, which come by falling forecast."""
    first, leader = rows[0], name(rows[0][MODEL])
    told = " ".join(
        f"The {term(m)} of {leader} would go from {number(_today(first, m))} to "
        f"{number(first[m])}, within limits of {_with_limits(first, m).interval}."
        for m in measures
    )
    tied = [name(row[MODEL]) for row in rows if row["fmax"] >= first["fmax"] - ROUNDING]
    if not rows[1:]:
        return f"the forecast of Fmax is {number(first['fmax'])}.", told
    if tied[1:]:
        return f"{joined(tied)} tie in the forecast of Fmax.", told
    if rivals := [row for row in rows if row["tipping_ratio"] is not None]:
        rival = min(rivals, key=lambda row: row["tipping_ratio"])
        pace = f"{number(rival['tipping_ratio'])} times its present recall"
        told += f" To draw level, {name(rival[MODEL])} would have to find the new terms at {pace}."
    else:
        told += " No other model would draw level, at any multiple of its present recall."
    before = max(rows, key=lambda row: _today(row, "fmax"))
    outcome = "stays first" if before is first else f"overtakes {name(before[MODEL])}"
    return f"{leader} {outcome} in the forecast of Fmax.", told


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
