"""From a report's arguments to the role of each column, and so to the kind of report."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from loc_metrics.core.label_sets import holds_sets
from loc_metrics.counting.job import Job
from loc_metrics.counting.reshaping import MODEL
from loc_metrics.errors import InputError, listed
from loc_metrics.measures.columns import Column, Table, describe, each_of, expression
from loc_metrics.measures.shapes import Arguments, Call
from loc_metrics.output.report.loading import ROWS, load
from loc_metrics.output.report.predictions import Predictions
from loc_metrics.output.report.score_roles import classes_of, distinct, with_scores
from loc_metrics.output.report.wording import joined, name
from loc_metrics.sources.base import Source
from loc_metrics.sources.reshaped import reshaped

SETTINGS = (
    *("labels", "separators", "zero_division", "threshold", "at_least_one"),
    *("resamples", "level", "seed"),
)


def read_predictions(source: Source, arguments: Arguments) -> Predictions:
    call = Call(source, arguments)
    table, given = call.table, {k: v for k, v in arguments.items() if v is not None}
    if "truth" in set(table.expected).difference(table.schema) and "term" in table.schema:
        raise InputError("There is no column 'truth'. For CAFA predictions, use cafa_report.")
    truth, has_scores = call.truth_sets(), bool(given.keys() & {"scores", "prefix"})
    if "prediction" in given and "threshold" in given:
        raise InputError("threshold= makes a prediction from scores. Drop it, or prediction=.")
    has_calls = "prediction" in given or ("prediction" in table.schema and "threshold" not in given)
    calls = table.expand("prediction", given.get("prediction", "prediction") if has_calls else ())
    calls = {title: call.sets(own) for title, own in calls.items()}
    scores = call.scores() if has_scores else {}
    if call.unused:
        raise InputError("positions= names the places of vectors, but no column holds any.")
    if len(calls) > 1 and scores:
        raise InputError(
            "scores= cannot serve the several models of prediction=. Give each model its own "
            "rows, and name the column that tells them apart in model=."
        )
    confidences = list(table.expand("score", arguments["score"]).values())
    if confidences and len(confidences) != len(calls):
        raise InputError(
            f"score= is the confidence in a prediction, and needs a column for each of those in "
            f"prediction=: {listed(calls)}. One class's probability goes in scores=."
        )
    groups, model = _groups(call.groups, arguments["model"], len(calls) > 1)

    stored = tuple(table.add(own, title) for title, own in groups.items())
    true = table.add(truth, "the truth" if len(describe(truth)) > 100 else None)
    predicted = {title: table.add(own) for title, own in calls.items()}
    unit, weight = (
        table.add(table.one(role, given[role]), role) if role in given else None
        for role in ("unit", "weight")
    )
    # As expressions, they get their types in a text file too.
    by = {t: table.add(expression(c)) for t, c in table.expand("by", arguments["by"]).items()}
    first = reshaped(table.source, table.computed, expected=table.expected).head([true])
    separators = arguments["separators"]
    has_sets = holds_sets(distinct(first[true]), separators)
    taken = {true, *stored, *predicted.values(), unit, weight, *by, *map(describe, confidences)}
    floats = [n for n, dtype in table.schema.items() if dtype.is_float() and n not in taken]
    spare = []
    if len(calls) < 2 and not has_scores:
        seen = classes_of(true, first[true], separators, None)
        spare = floats if {str(own) for own in seen} <= set(floats) else []
    if len(calls) < 2 and not (confidences or has_sets) and "score" in table.schema:
        spare += ["score"] * ("score" not in taken | set(map(describe, scores.values())))
    confident = dict(zip(calls, (table.add(own) for own in confidences), strict=False))
    scored = {label: table.add(own) for label, own in scores.items()}

    keys = dict.fromkeys([*stored, *filter(None, [unit]), *by.values()])
    job = Job(
        tuple(keys),
        (true, *predicted.values()),
        weight,
        (*scored.values(), *confident.values(), *spare),
        has_labels=arguments["labels"] is not None,
        has_sets=has_sets,
    )
    rows = load(reshaped(table.source, table.computed, expected=table.expected), job, stored)
    if rows[true].null_count() == rows.height:
        raise InputError(f"No row has a label in column {true!r}, so there is nothing to report.")
    if arguments["frequencies"] and weight is None:
        raise InputError("frequencies=True needs weight=, the column with the numbers of rows.")
    settings = {setting: arguments[setting] for setting in SETTINGS}
    is_counted = ROWS in rows.columns
    found = Predictions(
        rows=rows,
        truth=true,
        calls=predicted,
        confidences=confident,
        scores=scored,
        stored_groups=stored,
        model=model,
        unit=unit,
        by=by,
        weight=ROWS if is_counted else weight,
        frequencies=is_counted or arguments["frequencies"],
        has_sets=has_sets,
        settings=settings,
    )
    found = with_scores(found, spare, arguments["label"])
    return replace(found, notes=[*found.notes, *_unused(table, found, floats, scores)])


def _groups(
    groups: dict[str, Column], model: str | None, is_wide: bool
) -> tuple[dict[str, Column], str | None]:
    """The groups with the model first, and the model's column."""
    if is_wide and (model not in (None, MODEL) or MODEL in groups):
        raise InputError("The columns in prediction= are the models. Drop model= and its group.")
    if is_wide or (model is None and MODEL not in groups):
        return groups, MODEL if is_wide else None
    model = model or MODEL
    return {model: model} | groups, model


def _unused(
    table: Table, found: Predictions, floats: list[str], scores: Mapping[Any, Column]
) -> list[str]:
    """What a reader might expect the report to have taken in."""
    notes, used = [], {*found.scores.values(), *found.confidences.values()}
    if MODEL in table.schema and MODEL not in (*found.groups, *found.by):
        notes.append(f"The rows were not grouped by {name(MODEL)}, so any models are pooled.")
    if not (each_of(scores) or used) and floats:
        notes.append(f"No column was taken for a score. {joined(map(name, floats))} went unused.")
    return notes
