"""The shapes of table that models write, resolved to plain columns before anything is counted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.label_sets import holds_sets, split_sets
from loc_metrics.core.labels import read_labels, spell_numbers
from loc_metrics.core.series import TEXT
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.counting.reshaping import MODEL
from loc_metrics.errors import InputError, listed
from loc_metrics.measures import decisions
from loc_metrics.measures.binding import (
    Place,
    name_places,
    read_scored_truth,
    require_places,
)
from loc_metrics.measures.call import Arguments, Call
from loc_metrics.measures.columns import Column, describe, each_of, expression
from loc_metrics.measures.truth import read_truth
from loc_metrics.measures.vectors import (
    label_series,
)
from loc_metrics.sources.base import Source
from loc_metrics.sources.reshaped import reshaped

__all__ = [
    "Arguments",
    "Reading",
    "Shape",
    "class_scores",
    "confidences",
    "label_pairs",
    "label_sets",
]


@dataclass(frozen=True)
class Reading:
    """What to count, and a step after counting for what only the whole truth can tell.

    If each model has its own columns, the source repeats the rows of `unstacked` for each model.
    `models` then maps each model to its columns, under the names that the job has for them.
    """

    source: Source
    job: Job
    settle: Callable[[Counts, Job], Counts] = lambda counts, job: counts
    models: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    unstacked: Source | None = None


Shape: TypeAlias = Callable[[Source, Arguments], Reading]


def label_pairs(source: Source, arguments: Arguments) -> Reading:
    """A true and a predicted label. Keys: the groups, the truth, the prediction."""
    call = Call(source, arguments, has_one_true_label=True)
    if not call.has_scores():
        return _reading(call, call.predictions())
    has_one_score, threshold = len(call.score_labels) == 1, arguments["threshold"]
    if has_one_score and threshold is None:
        raise InputError("One score column needs threshold=, such as 0.5, to make a prediction.")
    if threshold is not None and not has_one_score:
        raise InputError(
            "threshold= goes with one score column. For several labels per row, use the "
            "multi-label functions; to abstain below a score, the coverage functions."
        )
    return _predicting(call)


def label_sets(source: Source, arguments: Arguments) -> Reading:
    """Any number of true and predicted labels. Keys: the groups, the truth, the prediction."""
    call = Call(source, arguments)
    if not call.has_scores():
        return _reading(call, call.predictions(as_sets=True))
    if arguments["threshold"] is None:
        raise InputError("Score columns need threshold=, such as 0.5, to make a prediction.")
    labels: Sequence[Any] = call.score_labels
    name, true_type = describe(call.truth), call.table.dtype(call.truth)
    if isinstance(labels[0], Place):
        require_places(len(labels), name, [], each_of(arguments.get("labels")))
    if isinstance(getattr(true_type, "inner", true_type), TEXT):
        # So are the labels of lists that are written as text, even if they look like numbers.
        labels = [str(label) if type(label) is int else label for label in labels]
    elif spell_numbers(labels):
        labels = read_labels(labels, int, name)
    rule = partial(decisions.passing_labels, arguments["at_least_one"])
    reading = _reading(call, _decided(call, rule, pl.List(label_series(labels).dtype), labels))
    job = replace(
        reading.job,
        score_labels=call.score_labels,
        named_classes=(*reading.job.named_classes, *labels),
        built_sets=(*reading.job.built_sets, reading.job.labels[1]),
    )
    return replace(reading, job=job)


def confidences(source: Source, arguments: Arguments) -> Reading:
    """A prediction with its confidence. Keys: the groups, the truth, the prediction; one score."""
    call = Call(source, arguments)
    if not call.has_scores():
        predictions, scores = call.predictions(), call.table.expand("score", arguments["score"])
        if len(scores) != len(predictions):
            raise InputError(f"score= needs a column for each of {listed(predictions)}, in order.")
        each = ([score] for score in scores.values())
        return _reading(call, predictions, dict(zip(predictions, each, strict=True)))
    if len(call.score_labels) == 1:
        raise InputError(
            "One class's score is no confidence in a prediction. To choose a threshold on it, use "
            "best_threshold; to abstain when unsure, give scores= a column for each class."
        )
    return _predicting(call, with_confidence=True)


def class_scores(source: Source, arguments: Arguments) -> Reading:
    """A score for each class. Keys: the groups, the truth. `score_labels` binds the scores."""
    call = Call(source, arguments)
    reading = _reading(
        call, {}, {model: [*scores.values()] for model, scores in call.model_scores.items()}
    )
    return replace(reading, job=replace(reading.job, score_labels=call.score_labels))


def labelled_cells(counts: Counts, job: Job, arguments: Arguments, has_one_label: bool) -> Array:
    """Which cells of any shape's counts have a truth. Labels that break the rules are refused."""
    truth, *predicted = counts.keys[len(job.groups) :][: len(job.labels)]
    labels, separators = arguments.get("labels"), arguments.get("separators")
    if not predicted:
        return read_scored_truth(job, truth, labels, separators).truth.is_labelled
    if has_one_label or not holds_sets(predicted[0], separators):
        true = read_truth(job, truth, labels, separators, predicted, has_one_label)
        return true.is_labelled
    # For the rules, each label of a predicted set counts as a prediction for its row.
    sets = split_sets(job.labels[1], predicted[0], separators)
    read_truth(job, truth.take(sets.row), labels, separators, [sets.labels])
    return read_truth(job, truth, labels, separators).is_labelled


def _predicting(call: Call, with_confidence: bool = False) -> Reading:
    """The prediction is counted as a place among the score labels, and named afterwards."""
    if call.given("threshold"):
        places = _decided(call, decisions.passing_place, pl.UInt8(), call.score_labels)
    else:
        places = _decided(call, decisions.top_place, pl.UInt32(), call.score_labels)
    tops = {
        model: [pl.max_horizontal(map(expression, scores.values())).alias("the top score")]
        for model, scores in call.model_scores.items()
    }
    reading = _reading(call, places, tops if with_confidence else {})
    labels = [call.score_labels[place] for place in decisions.in_order(call.score_labels)]
    return replace(reading, settle=partial(_name_predictions, labels, call.arguments))


def _decided(
    call: Call, rule: decisions.Rule, dtype: pl.DataType, labels: Sequence[Any]
) -> dict[str, Column]:
    """What the rule makes of each model's scores."""
    threshold = call.arguments.get("threshold")
    thresholds = None if threshold is None else decisions.read_thresholds(threshold)
    found: dict[str, Column] = {}
    for model, scores in call.model_scores.items():
        # Thresholds may have been saved for each model, which is no column of the table yet.
        groups = call.groups | ({MODEL: pl.lit(model)} if model else {})
        columns = dict(zip(labels, scores.values(), strict=True))
        predicted = decisions.decided(columns, rule, dtype, thresholds, groups)
        found[model] = predicted.alias(f"predicted from {model or 'the scores'}")
    return found


def _name_predictions(given: list[Any], arguments: Arguments, counts: Counts, job: Job) -> Counts:
    keys, truth_key = list(counts.keys), len(job.groups)
    truth = read_truth(job, keys[truth_key], None, arguments.get("separators"))
    places = keys[truth_key + 1]
    keys[truth_key + 1] = name_places(job, given, truth, places, arguments.get("labels"))
    return replace(counts, keys=keys)


def _reading(
    call: Call,
    predictions: Mapping[str, Column],
    scores: Mapping[str, Sequence[Column]] | None = None,
) -> Reading:
    """Count the truth beside each model's prediction, its scores, or both."""
    call.require_used_positions()
    table, weight = call.table, call.arguments.get("weight")
    groups = tuple(table.add(column, title) for title, column in call.groups.items())
    truth = table.add(call.truth)
    predicted = {model: [table.add(column)] for model, column in predictions.items()}
    scored = {model: list(map(table.add, columns)) for model, columns in (scores or {}).items()}
    weight = None if weight is None else table.add(table.one("weight", weight))
    built_sets = list(map(table.add, call.built_sets))
    source = table.with_columns(table.computed)

    prediction_names, score_names = _shared_names(predicted), _shared_names(scored)
    if all(name in built_sets for (name,) in predicted.values()):
        built_sets += prediction_names
    job = Job(
        groups,
        (truth, *prediction_names),
        weight,
        score_names,
        has_labels=call.arguments.get("labels") is not None,
        has_sets=bool(call.arguments.get("separators")),
        named_classes=tuple(call.named_classes),
        built_sets=tuple(built_sets),
    )
    models = list(predicted or scored)
    if len(models) < 2 and not call.given("scores_by_model"):
        return Reading(source, job)
    if MODEL in groups:
        argument = "scores_by_model" if call.given("scores_by_model") else "prediction"
        raise InputError(f"The columns in {argument}= add the group 'model'. Drop yours.")
    paired = {}
    for model in models:
        columns = [*predicted.get(model, ()), *scored.get(model, ())]
        paired[model] = dict(zip(prediction_names + score_names, columns, strict=True))
    stacked = reshaped(source, models=paired, expected=table.expected)
    return Reading(stacked, replace(job, groups=(MODEL, *groups)), models=paired, unstacked=source)


def _shared_names(columns_by_model: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    """A name for each role, such as "old or new", which is filled from each model in turn."""
    return tuple(" or ".join(names) for names in zip(*columns_by_model.values(), strict=True))
