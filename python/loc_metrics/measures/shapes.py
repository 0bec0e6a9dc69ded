"""The shapes of table that models write, resolved to plain columns before anything is counted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import polars as pl

from loc_metrics.core.coded import Coded
from loc_metrics.core.label_sets import holds_sets, read_sets
from loc_metrics.core.labels import NUMBER, Label, number_labels
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.counting.reshaping import MODEL
from loc_metrics.errors import InputError, listed
from loc_metrics.measures import decisions
from loc_metrics.measures.columns import Column, Table, each_of, expression
from loc_metrics.measures.score_columns import bind_scores, score_columns
from loc_metrics.measures.vectors import holds_vectors, label_lists, label_series, places_of
from loc_metrics.sources.base import Source
from loc_metrics.sources.reshaped import reshaped

Arguments: TypeAlias = Mapping[str, Any]

COLUMN_ARGUMENTS = ("group_by", "truth", "prediction", "score", "scores", "weight")


@dataclass(frozen=True)
class Reading:
    """What to count, and a step after counting for what only the whole truth can tell.

    If the rows are stacked once for each model, `paired` names the columns in which each of them
    has every model's own prediction and score.
    """

    source: Source
    job: Job
    settle: Callable[[Counts, Job], Counts] = lambda counts, job: counts
    paired: tuple[str, ...] = ()


Shape: TypeAlias = Callable[[Source, Arguments], Reading]


def label_pairs(source: Source, arguments: Arguments) -> Reading:
    """A true and a predicted label. Keys: the groups, the truth, the prediction."""
    call = Call(source, arguments)
    truth = call.table.one("truth", arguments["truth"])
    if not call.has_scores():
        return call.reading(truth, call.predictions())
    scores, threshold = call.scores(), arguments["threshold"]
    if (threshold is None) == (len(scores) == 1):
        raise InputError(
            "One score column needs threshold=, such as 0.5, to make a prediction."
            if threshold is None
            else "threshold= goes with one score column. For several labels per row, use the "
            "multi-label functions; to abstain below a score, the coverage functions."
        )
    return call.predicting(truth, scores)


def label_sets(source: Source, arguments: Arguments) -> Reading:
    """Any number of true and predicted labels. Keys: the groups, the truth, the prediction."""
    call = Call(source, arguments)
    truth = call.truth_sets()
    if not call.has_scores():
        return call.reading(truth, {name: call.sets(c) for name, c in call.predictions().items()})
    if arguments["threshold"] is None:
        raise InputError("Score columns need threshold=, such as 0.5, to make a prediction.")
    scores = call.scores()
    if getattr(call.table.dtype(truth), "inner", pl.String).is_numeric():
        scores = {int(k) if NUMBER.fullmatch(str(k)) else k: own for k, own in scores.items()}
    rule = partial(decisions.passing_labels, arguments["at_least_one"])
    dtype = pl.List(label_series(list(scores)).dtype)
    cuts = decisions.read_cuts(arguments["threshold"])
    return call.reading(
        truth, {"scores": decisions.decided(scores, rule, dtype, cuts, call.groups)}
    )


def confidences(source: Source, arguments: Arguments) -> Reading:
    """A prediction with its confidence. Keys: the groups, the truth, the prediction; one score."""
    call = Call(source, arguments)
    truth = call.truth_sets()
    if not call.has_scores():
        predictions, scores = call.predictions(), call.table.expand("score", arguments["score"])
        if len(scores) != len(predictions):
            raise InputError(f"score= needs a column for each of {listed(predictions)}, in order.")
        return call.reading(truth, predictions, list(scores.values()))
    if len(columns := call.scores()) == 1:
        raise InputError(
            "One class's score is no confidence in a prediction. To choose a threshold on it, use "
            "best_threshold; to abstain when unsure, give scores= a column for each class."
        )
    return call.predicting(truth, columns, pl.max_horizontal(map(expression, columns.values())))


def class_scores(source: Source, arguments: Arguments) -> Reading:
    """A score for each class. Keys: the groups, the truth. `score_labels` binds the scores."""
    call = Call(source, arguments)
    truth, scores = call.truth_sets(), call.scores()
    reading = call.reading(truth, {}, list(scores.values()))
    return replace(reading, job=replace(reading.job, score_labels=tuple(scores)))


def true_labels(name: str, truth: Coded, separators: str | None) -> Coded:
    """The labels in a truth that may have several in a row."""
    return read_sets(name, truth, separators).labels if holds_sets(truth, separators) else truth


class Call:
    """The arguments of one call, as columns of its table."""

    def __init__(self, source: Source, arguments: Arguments) -> None:
        self.arguments, self.positions = arguments, arguments.get("positions")
        given = [own for name in COLUMN_ARGUMENTS for own in each_of(arguments.get(name))]
        if self._given("scores", "prefix"):
            given = [own for own in given if not isinstance(own, str) or own not in self.defaults]
        self.table = Table(source, given)
        self.groups = self.table.expand("group_by", arguments.get("group_by"))
        self.unused = set(self._given("positions"))

    @property
    def defaults(self) -> set[str]:
        """The columns that stand aside for scores, unless they were asked for."""
        return {name for name in ("prediction", "score") if _is(self.arguments.get(name), name)}

    def has_scores(self) -> bool:
        has_scores = bool(self._given("scores", "prefix"))
        named = [
            n for n in ("prediction", "score") if n in self.arguments and n not in self.defaults
        ]
        for name in named if has_scores else self._given("threshold", "at_least_one"):
            verb = "does not go with" if has_scores else "needs"
            raise InputError(f"{name}= {verb} scores= or prefix=, from which labels are predicted.")
        return has_scores

    def scores(self) -> dict[Any, Column]:
        prefix = self.arguments.get("prefix")
        found = score_columns(self.table, self.arguments["scores"], prefix, self.positions)
        if self.positions is not None and list(found) == list(self.positions):
            self.unused.clear()
        return found

    def predictions(self) -> dict[str, Column]:
        return self.table.expand("prediction", self.arguments["prediction"]) or {"": "prediction"}

    def truth_sets(self) -> Column:
        given = self.arguments["truth"]
        if isinstance(given, Mapping):
            return label_lists({label: self.table.one("truth", c) for label, c in given.items()})
        found = self.table.expand("truth", given)
        if len(found) > 1:
            return label_lists(found)
        return self.sets(self.table.one("truth", given))

    def sets(self, given: Column) -> Column:
        if self.positions is None or not holds_vectors(self.table, given):
            return given
        self.unused.clear()
        return label_lists(dict(places_of(self.table, given, self.positions)))

    def predicting(
        self, truth: Column, scores: dict[Any, Column], confidence: pl.Expr | None = None
    ) -> Reading:
        """The prediction is counted as a place among the labels, and named afterwards."""
        threshold, given = self.arguments.get("threshold"), list(scores)
        if threshold is None:
            place = decisions.decided(scores, decisions.top_place, pl.UInt32())
        else:
            cuts = decisions.read_cuts(threshold)
            place = decisions.decided(
                scores, decisions.passing_place, pl.UInt32(), cuts, self.groups
            )
        reading = self.reading(truth, {"scores": place}, [] if confidence is None else [confidence])
        labels = [given[position] for position in decisions.in_order(given)]
        return replace(reading, settle=partial(_name_places, labels, self.arguments))

    def reading(
        self, truth: Column, predictions: Mapping[str, Column], scores: Sequence[Column] = ()
    ) -> Reading:
        if self.unused:
            raise InputError("positions= names the places of vectors, but no column holds any.")
        table = self.table
        groups = tuple(table.add(own, title) for title, own in self.groups.items())
        true = table.add(truth, "the truth" if len(str(truth)) > 100 else None)
        predicted = [table.add(own, _short(title, own)) for title, own in predictions.items()]
        numbers = [table.add(own, _short("score", own)) for own in scores]
        weight = self.arguments.get("weight")
        weight = None if weight is None else table.add(table.one("weight", weight))
        source = reshaped(table.source, table.computed, expected=table.expected)
        has_labels = self.arguments.get("labels") is not None
        job = Job(groups, (true, *predicted[:1]), weight, tuple(numbers), has_labels=has_labels)
        job = replace(job, has_sets=bool(self.arguments.get("separators")))
        if len(predicted) < 2:
            return Reading(source, job)
        if MODEL in groups:
            raise InputError("Several columns in prediction= add the group 'model'. Drop yours.")
        shared = (" or ".join(predicted), " or ".join(numbers))[: 1 + bool(numbers)]
        models = {
            title: dict(zip(shared, [predicted[place], *numbers[place:][:1]], strict=True))
            for place, title in enumerate(predictions)
        }
        job = replace(job, groups=(MODEL, *groups), labels=(true, shared[0]), scores=shared[1:])
        return Reading(
            reshaped(source, models=models, expected=table.expected),
            job,
            paired=(*predicted, *numbers),
        )

    def _given(self, *names: str) -> list[str]:
        values = {name: self.arguments.get(name) for name in names}
        return [name for name, value in values.items() if value is not None and value is not False]


def _is(given: Any, name: str) -> bool:
    return isinstance(given, str) and given == name


def _short(role: str, given: Column) -> str | None:
    return f"the {role}" if len(str(given)) > 100 or "python_udf" in str(given) else None


def _name_places(given: list[Any], arguments: Arguments, counts: Counts, job: Job) -> Counts:
    keys, name, separators = list(counts.keys), job.labels[0], arguments.get("separators")
    truth, places = keys[len(job.groups) : len(job.groups) + 2]
    in_sets = holds_sets(truth, separators)
    each = read_sets(name, truth, separators).labels if in_sets else truth
    labels: list[Label | None] = [*bind_scores(given, name, each, job.has_labels, in_sets)]
    classes, _ = number_labels([(name, each)], arguments.get("labels"))
    others = [label for label in classes.labels if label not in labels]
    if len(labels) == 1:
        labels.insert(0, _other_label(name, labels[0], others, bool(classes.labels)))
    elif others and not job.has_labels and not in_sets:
        raise InputError(
            f"Column {name!r} holds {listed(others)}, for which there is no score column. "
            "Add one or, if the model cannot predict that, list the classes in labels=."
        )
    named = pl.Series(labels).gather(pl.Series(places.values).cast(pl.UInt32))
    keys[len(job.groups) + 1] = Coded(places.codes, named.to_arrow())
    return replace(counts, keys=keys)


def _other_label(name: str, positive: Any, others: list[Label], has_rows: bool) -> Label | None:
    if not others and not isinstance(positive, str) and positive in (0, 1):
        other: Label = type(positive)(not positive)
        return other
    if len(others) != 1 and has_rows:
        raise InputError(
            f"Rows below the threshold get the other label of column {name!r}, but beside "
            f"{positive!r} it holds {listed(others)}. Name both classes in labels=, give each "
            "class a score column, or use threshold_curve for one class against the rest."
        )
    return others[0] if others else None
