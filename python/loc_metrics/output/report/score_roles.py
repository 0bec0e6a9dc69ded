"""What the score columns stand for, which only the whole truth can tell."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

import polars as pl

from loc_metrics.core.coded import Coded, encode
from loc_metrics.core.labels import Label, number_labels
from loc_metrics.core.series import column, series_to_arrow
from loc_metrics.errors import InputError, listed
from loc_metrics.measures.score_columns import ColumnName, bind_scores
from loc_metrics.measures.shapes import true_labels
from loc_metrics.output.report.predictions import Predictions
from loc_metrics.output.report.wording import joined, name

USUAL_THRESHOLD = 0.5
FEWEST_TELLING_ROWS = 10


def with_scores(table: Predictions, spare: list[str], label: Label | None) -> Predictions:
    """Only the whole truth tells which class each score is for, and what `score` may be."""
    truth, settings, notes = table.rows[table.truth], dict(table.settings), []
    classes = classes_of(table.truth, truth, settings["separators"], None)
    every = classes_of(table.truth, truth, settings["separators"], settings["labels"])
    scores, confidences = dict(table.scores), table.confidences
    if not scores and {str(own) for own in classes} <= set(spare):
        more = _calls_and_classes(table, every)
        scores = {ColumnName(own): own for own in spare if own in more}
        notes.append(f"The columns {joined(map(name, scores))} were taken for the classes' scores.")
    is_binary = len(every) == 2 and not table.has_sets
    if "score" in spare and not (scores and (is_binary or not table.calls)):
        if not table.calls:
            scores = {ColumnName("score"): "score"} if is_binary else {}
        elif is_binary or set(every) <= {0, 1}:
            raise _ambiguous("score", every, "could be the probability of one class, or the")
        else:
            confidences = dict.fromkeys(table.calls, "score")
            notes.append(
                f"The column {name('score')} was taken for the confidence in the prediction."
            )
    if not (scores or table.calls):
        raise InputError(
            "There is no column 'prediction'. Name the predicted labels in prediction=, or the "
            "scores to predict them from in scores= or prefix=."
        )
    each = true_labels(table.truth, distinct(truth), settings["separators"])
    is_fixed = settings["labels"] is not None
    labels = (
        bind_scores(list(scores), table.truth, each, is_fixed, table.has_sets) if scores else []
    )
    table = replace(table, scores=dict(zip(labels, scores.values(), strict=True)))
    table = replace(table, confidences=confidences)
    if scores and not table.has_sets and len({*every, *labels}) <= 2:
        table = replace(table, positive=_positive(table, label))
    elif label is not None:
        raise InputError("label= names the positive one of two classes, and needs their scores.")
    if is_binary:
        _require_meaning(table, every)
    needs_threshold = not table.calls and (table.has_sets or len(scores) == 1)
    if needs_threshold and settings["threshold"] is None and are_rates(table.rows, scores.values()):
        settings["threshold"] = USUAL_THRESHOLD
    if table.positive is not None and settings["threshold"] is not None:
        table = replace(table, scores={table.positive: table.scores[table.positive]})
    return replace(table, settings=settings, notes=notes)


def _calls_and_classes(table: Predictions, classes: list[Label]) -> set[str]:
    """A class that is predicted but never true has a score too."""
    calls = [table.rows[own] for own in table.calls.values() if not table.has_sets]
    return set(map(str, chain(classes, *(own.unique() for own in calls))))


def _positive(table: Predictions, label: Label | None) -> Label:
    """The class asked for, or the one that has a score, or 1, or else the rarer."""
    labels: list[Label] = list(table.scores)
    if label is not None:
        label = number_labels([(table.truth, distinct(table.rows[table.truth]))], [label])[
            0
        ].labels[0]
        if label not in labels:
            raise InputError(f"label= is {label!r}, but the scores are for {listed(labels)}.")
        return label
    if set(labels) <= {0, 1}:
        return max(labels)
    rows = dict(table.rows[table.truth].alias("label").value_counts().rows())
    return min(labels, key=lambda own: rows.get(own, 0))


def _require_meaning(table: Predictions, classes: list[Label]) -> None:
    """A class's score parts the two predictions. A confidence is high for both."""
    lone = list(table.scores.values()) if len(table.scores) == 1 else []
    for title, call in table.calls.items():
        for score in filter(None, [table.confidences.get(title), *lone]):
            rows = table.rows.select(call=column(call), score=column(score)).drop_nulls()
            ends = rows.group_by("call").agg(pl.len(), low=pl.min("score"), high=pl.max("score"))
            if ends.height != 2 or (ends["len"] < FEWEST_TELLING_ROWS).any():
                continue
            (low, high), (next_low, _) = ends.sort("low").select("low", "high").rows()
            if score not in lone and high < next_low:
                raise _ambiguous(score, classes, "rises with one class, and so is hardly the")
            if (
                score in lone
                and USUAL_THRESHOLD <= low <= next_low < high <= 1
                and not table.groups
            ):
                raise _ambiguous(score, classes, "is at least 0.5 for both predictions, like the")


def _ambiguous(score: str, classes: list[Label], doubt: str) -> InputError:
    return InputError(
        f"Column {score!r} {doubt} confidence in whichever class was predicted. Pass a confidence "
        f"as score=, and a class's probability as scores= with its label, as in "
        f"'{classes[-1]}={score}' for a command or {{{classes[-1]!r}: {score!r}}} in Python."
    )


def are_rates(rows: pl.DataFrame, columns: Iterable[str]) -> bool:
    return all(rows[own].is_between(0, 1).all() for own in columns)


def classes_of(title: str, truth: pl.Series, separators: str | None, labels: Any) -> list[Label]:
    each = true_labels(title, distinct(truth), separators)
    return list(number_labels([(title, each)], labels)[0].labels)


def distinct(values: pl.Series) -> Coded:
    return encode(series_to_arrow(values.unique()))
