"""The one scan of a report: from its arguments to a table of predictions in memory.

`Call` gives the columns their roles, as it does for any measure. What the report adds is that it
takes some columns without their being named, and that it predicts each row's labels only once.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import Array, to_arrow
from loc_metrics.core.coded import Coded, encode
from loc_metrics.core.groups import number_groups
from loc_metrics.core.label_checks import check_labels
from loc_metrics.core.label_sets import read_sets, split_sets
from loc_metrics.core.labels import Classes, Label, number_labels, read_labels
from loc_metrics.core.series import column, series_to_arrow
from loc_metrics.core.weights import are_frequencies
from loc_metrics.counting.counts import Batch, Counts, tally, tally_keeping_rows
from loc_metrics.counting.job import Job
from loc_metrics.counting.reshaping import MODEL
from loc_metrics.errors import InputError, listed
from loc_metrics.measures import shapes
from loc_metrics.measures.binding import ColumnName, bind_scores
from loc_metrics.measures.call import SCORE_ARGUMENTS, Arguments, Call
from loc_metrics.measures.truth import TrueClasses, read_truth
from loc_metrics.output.report.page import require_few_groups
from loc_metrics.output.report.predictions import ModelColumns, Predictions
from loc_metrics.output.report.wording import joined, name
from loc_metrics.scores.rows import rows_of
from loc_metrics.sources import open_source
from loc_metrics.sources.base import Source

SETTINGS = ("labels", "zero_division", "resamples", "level", "seed")
# No column of the user's begins with this.
PRIVATE = "\x1f"
ROWS, TRUTH = f"{PRIVATE}rows", f"{PRIVATE}truth"
NO_VALUE = "(none)"
USUAL_THRESHOLD = 0.5
USUAL_CLASS_SHARE = 0.8
FEWEST_TELLING_ROWS = 10


def read_predictions(source: Source, arguments: Arguments) -> Predictions:
    call = Call(source, arguments)
    table, job, spare = _scan(call)
    true = read_truth(job, _coded(table.rows[table.truth]), None, arguments["separators"])
    if not true.is_labelled.any():
        raise InputError(f"No row has a label in {table.truth!r}, so there is nothing to report.")
    table = replace(table, classes=true.occurring, is_multilabel=true.is_multilabel)
    table, positive = _with_bound_scores(table, true, spare), arguments["label"]
    names = call.positions.labels if call.positions and call.positions.names_integers else ()
    if positive is None and len(names) == len(table.columns.scores) == 2 and not true.is_multilabel:
        # Under a mapping such as id2label, class 1 goes by its name.
        positive = names[1]
    table = _with_positive(table, true, positive)
    has_predictions = bool(table.columns.prediction)
    table = _with_row_labels(table, call, job)
    for group in table.each_group().values() if has_predictions else ():
        _require_meaning(group)
    return table


# The columns that are read


def _scan(call: Call) -> tuple[Predictions, Job, list[str]]:
    """The rows, the job that read them, and the floats in them that have no role yet."""
    table, arguments = call.table, call.arguments
    if "truth" in set(table.expected).difference(table.schema) and "term" in table.schema:
        raise InputError("There is no column 'truth'. For CAFA predictions, use cafa_report.")
    models, model = _model_columns(call), arguments["model"] or MODEL
    if len(models) > 1 and (model != MODEL or MODEL in call.groups):
        raise InputError(f"The columns {listed(models)} are the models. Drop model= and its group.")
    has_rows_by_model = len(models) == 1 and bool(call.given("model") or MODEL in call.groups)
    titled = {model: model} | call.groups if has_rows_by_model else call.groups
    groups = tuple(table.add(given, title) for title, given in titled.items())
    unit, run, weight = (
        table.add(table.one(role, arguments[role])) if call.given(role) else None
        for role in ("unit", "run", "weight")
    )
    by = {title: table.add(given) for title, given in table.expand("by", arguments["by"]).items()}
    job = Job(
        tuple(dict.fromkeys(filter(None, [*groups, unit, run, *by.values()]))),
        (table.add(call.truth), *filter(None, (m.prediction for m in models.values()))),
        weight,
        tuple(c for m in models.values() for c in (*m.scores.values(), m.confidence) if c),
        has_labels=bool(call.given("labels")),
        built_sets=tuple(map(table.add, call.built_sets)),
    )
    taken = {*job.groups, *job.labels, weight, *job.scores, *table.expected}
    floats = [n for n, dtype in table.schema.items() if dtype.is_float() and n not in taken]
    # The first rows show which of them are worth reading. Only the whole truth can confirm it.
    first = read_truth(job, _coded(table.first_values(call.truth)), None, arguments["separators"])
    has_scores = call.given(*SCORE_ARGUMENTS)
    spare = floats if not has_scores and set(map(str, first.occurring)) <= set(floats) else []
    if "score" in set(table.schema).difference(taken, spare):
        spare = [*spare, "score"]
    spare = spare if len(models) == 1 else []
    job = replace(job, scores=(*job.scores, *spare), has_sets=first.is_multilabel)
    rows = _load(table.with_columns(table.computed), job, groups)

    notes = []
    if floats and not job.scores:
        notes.append(f"No column was taken for a score. {joined(map(name, floats))} went unused.")
    if MODEL in table.schema and MODEL not in (*groups, *by):
        notes.append(f"The rows were not grouped by {name(MODEL)}, so any models are pooled.")
    weights = pl.Series([1]) if weight is None else rows[weight]
    are_counts = are_frequencies(
        weight,
        arguments["frequencies"],
        are_whole=not (weights % 1 > 0).any(),
        are_ones=((weights == 0) | (weights == 1)).all(),
        has_unit=unit is not None,
    )
    found = Predictions(
        rows=rows,
        truth=job.labels[0],
        models=models,
        stored_groups=groups,
        model=model if has_rows_by_model or len(models) > 1 else None,
        unit=unit,
        run=run,
        by=by,
        weight=ROWS if ROWS in rows.columns else weight,
        are_counts=are_counts,
        settings={setting: arguments[setting] for setting in SETTINGS},
        notes=notes,
    )
    return found, job, spare


def _model_columns(call: Call) -> dict[str, ModelColumns]:
    """Each model's columns. A prediction is "" if it must follow from the scores."""
    table, arguments = call.table, call.arguments
    if call.given("prediction") and call.given("threshold", "at_least_one"):
        argument = call.given("threshold", "at_least_one")[0]
        raise InputError(f"{argument}= makes a prediction from scores. Drop it, or prediction=.")
    if call.given("logits") and not call.given(*SCORE_ARGUMENTS):
        raise InputError("logits= needs the columns that hold them, in scores= or prefix=.")
    is_from_scores = call.given("threshold", "at_least_one", "scores_by_model")
    has_predictions = call.given("prediction") or (
        "prediction" in table.schema and not is_from_scores
    )
    predictions = call.predictions(as_sets=True) if has_predictions else {}
    scores = call.model_scores if call.given(*SCORE_ARGUMENTS) else {}
    call.require_used_positions()
    if len(predictions) == len(scores) == 1:
        scores = dict(zip(predictions, scores.values(), strict=True))
    if predictions and scores and predictions.keys() != scores.keys():
        raise InputError(
            f"The scores do not say which of the models {listed(predictions)} they are for. Map "
            "each of those to its scores in scores_by_model=, or drop prediction=."
        )
    confidences = list(table.expand("score", arguments["score"]).values())
    if confidences and len(confidences) != len(predictions):
        raise InputError(
            f"score= is the confidence in a prediction, and needs a column for each of those in "
            f"prediction=: {listed(predictions)}. One class's probability goes in scores=."
        )
    confidence_of = dict(zip(predictions, confidences, strict=False))
    return {
        title: ModelColumns(
            table.add(predictions[title]) if predictions else "",
            table.add(confidence_of[title]) if confidences else None,
            {label: table.add(given) for label, given in scores.get(title, {}).items()},
        )
        for title in predictions or scores or [""]
    }


def _load(source: Source, job: Job, groups: Sequence[str]) -> pl.DataFrame:
    """The job's columns, typed as any measure would find them. It must begin with the `groups`.

    Without scores or weights, like rows are one, and `ROWS` says how many.
    """
    numbers = job.scores if job.weight is None else (*job.scores, job.weight)
    job = replace(job, scores=tuple(dict.fromkeys(numbers)), count=partial(_count, groups))

    def frame(counts: Counts) -> pl.DataFrame:
        keys = zip((*job.groups, *job.labels), counts.keys, strict=True)
        cells = pl.DataFrame({title: pl.Series(key.decode()) for title, key in keys})
        if groups:
            require_few_groups(groups, number_groups(groups, counts.keys).count)
        if not job.scores:
            return cells.with_columns(pl.Series(ROWS, counts.n))
        kept = rows_of(counts, job)
        return cells[kept[0].cell].with_columns(
            pl.Series(title, rows.score, nan_to_null=True)
            for title, rows in zip(job.scores, kept, strict=True)
        )

    return source.derive(job, frame).lazy().collect()


def _count(groups: Sequence[str], batch: Batch) -> Counts:
    """Too many groups are refused from the first batch that has them."""
    if groups:
        cells = tally(Batch(batch.keys[: len(groups)]))
        require_few_groups(groups, number_groups(groups, cells.keys).count)
    return tally_keeping_rows(batch) if batch.scores else tally(batch)


def _as_names(values: pl.Series) -> pl.Series:
    """Text that keeps the values' order, in a byte for each row."""
    order = values.unique().sort(nulls_last=True).cast(pl.String).fill_null(NO_VALUE)
    names = pl.Enum(order.unique(maintain_order=True))
    return values.cast(pl.String).fill_null(NO_VALUE).cast(names)


def _coded(values: pl.Series) -> Coded:
    return encode(series_to_arrow(values))


# What the scores stand for


def _with_bound_scores(table: Predictions, true: TrueClasses, spare: list[str]) -> Predictions:
    """Each score under a label of the truth, with the `spare` ones that prove to be scores."""
    labels, notes, models = table.settings["labels"], list(table.notes), {}
    classes = set(map(str, [*table.classes, *(labels or ())]))
    is_binary = len(classes) == 2 or set(table.classes) <= {0, 1}
    for title, model in table.models.items():
        scores, confidence = model.scores, model.confidence
        if spare and not scores and set(map(str, table.classes)) <= set(spare):
            # A class that is predicted but never true has a score too.
            if model.prediction and not table.is_multilabel:
                classes |= set(map(str, table.rows[model.prediction].unique()))
            scores = {ColumnName(stored): stored for stored in spare if stored in classes}
            notes.append(f"The columns {joined(map(name, scores))} were taken for class scores.")
        if "score" in spare and not (confidence or table.is_multilabel or "score" in scores):
            if model.prediction and not is_binary:
                confidence = "score"
                notes.append(f"The column {name('score')} was taken for the confidence.")
            elif model.prediction and not scores:
                raise _ambiguous("score", table, "could be the probability of one class, or the")
            elif is_binary and not scores:
                scores = {ColumnName("score"): "score"}
        if not (scores or model.prediction):
            raise InputError(
                "There is no column 'prediction'. Name the predicted labels in prediction=, or the "
                "scores to predict them from in scores= or prefix=."
            )
        bound = bind_scores(list(scores), table.truth, true, labels) if scores else []
        scores = dict(zip(bound, scores.values(), strict=True))
        models[title] = ModelColumns(model.prediction, confidence, scores)
    return replace(table, models=models, notes=notes)


def _with_positive(table: Predictions, true: TrueClasses, asked: Label | None) -> Predictions:
    """Of two classes, the positive is the one asked for, the only one scored, 1, or the rarer."""
    weights = None if table.weight is None else table.rows[table.weight].to_numpy()[true.member_row]
    totals = np.bincount(true.member_class, weights, len(true.classes.labels))
    support = Counter(dict(zip(true.classes.labels, totals, strict=True)))
    scored = list(table.columns.scores)
    classes = sorted({*table.classes, *scored})
    is_binary = not table.is_multilabel and len(classes) <= 2
    if asked is not None and not (is_binary and scored):
        raise InputError("label= names the positive one of two classes, and needs their scores.")
    if not is_binary:
        is_usual = not table.is_multilabel and totals.max() >= USUAL_CLASS_SHARE * totals.sum()
        return replace(table, usual=support.most_common()[0][0] if is_usual else None)
    choices = sorted(scored or classes)
    positive = choices[-1] if set(choices) <= {0, 1} else min(choices, key=support.__getitem__)
    if asked is not None:
        (positive,) = read_labels([asked], true.classes.kind, table.truth)
        if positive not in scored:
            raise InputError(f"label= is {positive!r}, but the scores are for {listed(scored)}.")
    usual = next((label for label in classes if label != positive), None)
    return replace(table, positive=positive if scored else None, usual=usual)


def are_rates(rows: pl.DataFrame, columns: Iterable[str]) -> bool:
    """Within the rounding that the measures of probabilities allow."""
    return all(rows[title].is_between(-1e-4, 1 + 1e-4).all() for title in columns)


def _require_meaning(group: Predictions) -> None:
    """One class's score parts two predictions. A confidence is at least a half for both."""
    model, rows = group.columns, group.rows
    if group.is_multilabel or rows[model.prediction].drop_nulls().n_unique() != 2:
        return

    def sides(score: str, label: Label) -> list[Array]:
        is_label = rows[model.prediction] == label
        return [rows[score].filter(mask).drop_nulls().to_numpy() for mask in (is_label, ~is_label)]

    if model.confidence and len(group.classes) == 2:
        first, second = sides(model.confidence, group.classes[0])
        is_telling = min(len(first), len(second)) >= FEWEST_TELLING_ROWS
        if is_telling and (first.max() < second.min() or second.max() < first.min()):
            raise _ambiguous(model.confidence, group, "rises with one class, and so is hardly the")
    for label, score in model.scores.items() if len(model.scores) == 1 else ():
        fired, others = sides(score, label)
        # It may be in percent.
        is_high = any(rows[score].is_between(whole / 2, whole).all() for whole in (1, 100))
        if is_high and others.max(initial=0) > fired.min(initial=np.inf):
            doubt = "is at least a half for both predictions, like the"
            raise _ambiguous(score, group, doubt, ", with threshold= in place of the prediction")


def _ambiguous(score: str, table: Predictions, doubt: str, more: str = "") -> InputError:
    label = table.classes[-1]
    return InputError(
        f"Column {score!r} {doubt} confidence in whichever class was predicted. Pass a confidence "
        f"as score=, and a class's probability as scores= with its label, as in "
        f"'{label}={score}' for a command or {{{label!r}: {score!r}}} in Python{more}."
    )


# The labels of each row


def _with_row_labels(table: Predictions, call: Call, job: Job) -> Predictions:
    """Every model gets a prediction, and all labels one type. The groups become text."""
    rows, first, threshold = table.rows, table.columns, call.arguments["threshold"]
    notes, sides = list(table.notes), [_coded(rows[title]) for title in job.labels]
    if not first.prediction:
        needs_threshold = table.is_multilabel or len(first.scores) == 1
        scores = [score for model in table.models.values() for score in model.scores.values()]
        if needs_threshold and threshold is None and are_rates(rows, scores):
            threshold = USUAL_THRESHOLD
        sides += [_predicted(table, title, call, threshold) for title in table.models]
        job = replace(job, labels=(table.truth, *["the scores"] * len(table.models)))
        job = replace(job, built_sets=(*job.built_sets, "the scores"))
        cut = repr(threshold) if isinstance(threshold, float | int) else "its own threshold"
        rule = "the highest" if threshold is None else f"at least {cut}"
        notes.append(f"A class is predicted where its score is {rule}.")
    classes, (truth, *predicted) = _alike(job, sides, table, call.arguments["separators"])
    labels = classes.labels[: classes.requested] if classes.requested else None
    named = [*call.named_classes, *(() if first.prediction else first.scores)]
    if table.is_multilabel and named and labels is None:
        # A class that was given a column counts, even if no row has it.
        distinct = {str(label): label for label in named}.values()
        labels = sorted({*read_labels(distinct, classes.kind, table.truth), *classes.labels})

    by, models = {title: f"{PRIVATE}by {title}" for title in table.by}, {}
    added: dict[str, Any] = {by[title]: column(stored) for title, stored in table.by.items()}
    added |= {group: _as_names(rows[group]) for group in table.stored_groups} | {TRUTH: truth}
    for (title, model), prediction in zip(table.models.items(), predicted, strict=True):
        models[title] = replace(model, prediction=f"{PRIVATE}prediction {title}")
        added[models[title].prediction] = prediction
        if not (model.prediction or table.is_multilabel or len(model.scores) <= 2):
            models[title] = replace(models[title], confidence=(top := f"{PRIVATE}top {title}"))
            added[top] = pl.max_horizontal(map(column, model.scores.values()))
    table = replace(table, rows=rows.with_columns(**added), truth=TRUTH, models=models, by=by)
    threshold = threshold if isinstance(threshold, float | int) else None
    settings = {**table.settings, "labels": labels}
    return replace(table, settings=settings, threshold=threshold, notes=notes)


def _predicted(table: Predictions, model: str, call: Call, threshold: Any) -> Coded:
    """Each row's prediction from the model's scores, by the same steps as in a summary."""
    if call.given("at_least_one") and not table.is_multilabel:
        raise InputError("at_least_one= is for a truth with several labels per row. Drop it.")
    scores = table.models[model].scores
    if table.positive is not None and threshold is not None:
        scores = {table.positive: scores[table.positive]}
    given = {key: call.arguments[key] for key in ("at_least_one", "labels")}
    given |= {"truth": table.truth, "threshold": threshold}
    # Thresholds may have been saved for each model.
    given |= {"scores_by_model": {model: scores}} if model else {"scores": scores}
    shape = shapes.label_sets if table.is_multilabel else shapes.label_pairs
    reading = shape(open_source(table.rows), given)
    keys = reading.source.read([*reading.job.groups, *reading.job.labels])
    each_row = Counts(list(map(_coded, keys)), np.ones(keys.height, np.int64))
    return reading.settle(each_row, reading.job).keys[-1]


def _alike(
    job: Job, sides: list[Coded], table: Predictions, separators: str | None
) -> tuple[Classes, list[pl.Series]]:
    """The truth and each prediction in one type of label, once they have passed the label rules."""
    labels = table.settings["labels"]
    if not table.is_multilabel:
        true = read_truth(job, sides[0], labels, None, sides[1:])
        return true.classes, list(map(true.classes.series, [true.class_of_row, *true.predicted]))
    sets = [
        (title, (split_sets if title in job.built_sets else read_sets)(title, side, separators))
        for title, side in zip(job.labels, sides, strict=True)
    ]
    classes, numbers = number_labels([(title, side.labels) for title, side in sets], labels)
    lists, is_unlabelled = [], sets[0][1].is_null
    for (title, side), number in zip(sets, numbers, strict=True):
        counted = number[~is_unlabelled[side.row]]
        check_labels(classes, numbers[0], counted, (table.truth, title), in_sets=True)
        # Each list ends in a null, which is no label. So labels 0 and 1 never pass for a vector.
        ends = np.cumsum(np.bincount(side.row, minlength=len(is_unlabelled)))
        items = series_to_arrow(classes.series(np.insert(number, ends, -1)))
        offsets, mask = np.append(0, ends + np.arange(1, len(ends) + 1)), to_arrow(is_unlabelled)
        lists.append(pl.Series(pa.LargeListArray.from_arrays(to_arrow(offsets), items, mask=mask)))
    return classes, lists
