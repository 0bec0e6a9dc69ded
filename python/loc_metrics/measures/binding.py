"""Which class each score column stands for. Only the whole truth can tell, after counting.

A score column arrives under one of four sorts of label:

- a label that the user gave, in a mapping or in `positions=`;
- a `ColumnName`, which must name a class, unless it is the only score of a Boolean or 0/1 truth;
- a `Place` in a vector, counted from 0, which must be the class's number;
- a `LoneScore`, which names no class, and so stands for True or 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.coded import Coded
from loc_metrics.core.label_checks import check_labels
from loc_metrics.core.labels import Label, Spelled, are_words, folded, read_labels
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, listed
from loc_metrics.measures.truth import TrueClasses, read_truth

NAMING_HINT = (
    "Name each score column after its label, give what comes before it as prefix=, name the "
    "places of a vector in positions=, or map labels to columns in scores=."
)


class ColumnName(Spelled):
    """A label that is only the name of its column.

    `positive_twin` is a column which suggests that this one is for class 0, as `p1` does of `p0`.
    """

    positive_twin: str | None = None


class Place(ColumnName):
    """A label that is only the number of its place in a vector."""


class LoneScore(ColumnName):
    """The only score of a model, whose name says nothing about its class."""


@dataclass(frozen=True)
class BoundScores:
    """A truth, and the label of each of the job's score columns.

    The truth's classes begin with those that are reported: `labels=`, or else all that have a
    score, sorted. `columns` has the score column of each of those.
    """

    truth: TrueClasses
    score_labels: list[Label]
    columns: list[int]

    @property
    def class_of_column(self) -> Array:
        """The class of each score column, or -1 if that class is not reported."""
        found = np.full(len(self.score_labels), -1)
        found[self.columns] = np.arange(len(self.columns))
        return found


def read_scored_truth(
    job: Job, truth: Coded, labels: Sequence[Label] | None, separators: str | None
) -> BoundScores:
    """What a measure that reads `shapes.class_scores` needs to know of its truth."""
    name, true = job.labels[0], read_truth(job, truth, None, separators)
    bound = bind_scores(job.score_labels, name, true, labels)
    reported = sorted(bound) if labels is None else read_labels(labels, type(bound[0]), name)
    if len(bound) == 1 and len(reported) == 2 and bound[0] in reported:
        # A lone score is all there is of a binary model, and `labels=` may name both its classes.
        reported = bound
    column_of = {label: column for column, label in enumerate(bound)}
    if unscored := [label for label in reported if label not in column_of]:
        raise InputError(f"labels= names {listed(unscored)}, for which there is no score column.")
    columns = [column_of[label] for label in reported]
    return BoundScores(true.starting_with(reported), bound, columns)


def bind_scores(
    given: Sequence[Any], name: str, truth: TrueClasses, labels: Sequence[Label] | None
) -> list[Label]:
    """The class of each score column, in the type of the truth, whose column is called `name`."""
    true, kind = truth.occurring, truth.classes.kind
    named = [*(() if labels is None else labels), *(() if stands_for_positive(given) else given)]
    if not true and are_words(named):
        kind = None
    asked = [] if labels is None else read_labels(labels, kind, name)
    kind = kind or (type(asked[0]) if asked else None)
    is_binary = kind is not str and {*true, *asked} <= {0, 1}

    if is_binary and stands_for_positive(given):
        refuse_negative_column(given[0])
        return [True if kind is bool else 1]
    if isinstance(given[0], LoneScore):
        raise InputError(
            f"One score stands for True or 1, but column {name!r} holds {listed(true or asked)}. "
            "Name its class: map the label to the column, or give a vector's in positions=."
        )
    if isinstance(given[0], Place):
        require_places(len(given), name, true, asked)
    try:
        bound = read_labels(given, kind, name)
    except InputError as error:
        raise InputError(f"{error} {NAMING_HINT}") from None

    if labels is None:
        _check_spelling(bound, name, truth)
    # Otherwise every row would be a negative for every score. But one day's rows may lack a class.
    are_names = all(isinstance(label, ColumnName) for label in given)
    known = {*true, *asked, *([0, 1] if is_binary else [])}
    if are_names and true and known.isdisjoint(bound):
        raise InputError(
            f"None of the score columns {listed(bound)} names a label of column {name!r}, "
            f"which holds {listed(true)}. {NAMING_HINT}"
        )
    return bound


def stands_for_positive(given: Sequence[Any]) -> bool:
    """Whether these are one score that, beside a Boolean or 0/1 truth, stands for True or 1."""
    first, *others = given
    if others or not isinstance(first, ColumnName):
        return False
    return isinstance(first, LoneScore) or folded(first) not in (0, 1)


def refuse_negative_column(name: ColumnName) -> None:
    if name.positive_twin is not None:
        raise InputError(
            f"Score column {name!r} stands beside {name.positive_twin!r}, so it may be the "
            f"probability of class 0. Name its class in scores=: 0={name} or 1={name} for a "
            f"command, and {{0: {name!r}}} or {{1: {name!r}}} in Python."
        )


def require_places(length: int, name: str, true: list[Label], asked: list[Label]) -> None:
    """Classes that count from 1, or that `labels=` puts in another order, would swap the scores."""
    places, mend = list(range(length)), "Name the class of each place in positions=."
    if outside := [label for label in {*true, *asked} if folded(str(label)) not in places]:
        outside.sort()
        holder = f"column {name!r} holds" if outside[0] in true else "labels= has"
        raise InputError(
            f"The places of the score vectors stand for 0 to {len(places) - 1}, but {holder} "
            f"{listed(outside)}. {mend}"
        )
    if len(asked) == len(places) and [folded(str(label)) for label in asked] != places:
        raise InputError(
            f"labels= only orders the result, but {listed(asked)} may be meant as the places of "
            f"the score vectors. {mend}"
        )


def _check_spelling(bound: list[Label], name: str, truth: TrueClasses) -> None:
    true = truth.occurring
    both = replace(truth.classes, labels=[*true, *bound], requested=None)
    numbers = np.arange(len(both.labels))
    check_labels(
        both, numbers[: len(true)], numbers[len(true) :], (name, None), truth.is_multilabel
    )


def other_class(
    name: str, positive: Label, truth: TrueClasses, labels: Sequence[Label] | None
) -> Label | None:
    """What a row is predicted to be if its only score is below the threshold."""
    asked = [] if labels is None else read_labels(labels, type(positive), name)
    others = [label for label in dict.fromkeys([*asked, *truth.occurring]) if label != positive]
    if not others and not isinstance(positive, str) and positive in (0, 1):
        return type(positive)(not positive)
    if len(others) != 1 and (asked or truth.occurring):
        raise InputError(
            f"Rows below the threshold get the other label of column {name!r}, but beside "
            f"{positive!r} it holds {listed(others)}. Name both classes in labels=, give each "
            "class a score column, or use threshold_curve for one class against the rest."
        )
    return others[0] if others else None


def name_places(
    job: Job, given: Sequence[Any], truth: TrueClasses, places: Coded, labels: Any
) -> Coded:
    """The predicted labels, from the place of each among the scores.

    For a lone score, the place is 1 where it passes its threshold and 0 where it does not.
    """
    name = job.labels[0]
    predicted: list[Label | None] = [*bind_scores(given, name, truth, labels)]
    if len(given) == 1:
        assert predicted[0] is not None
        predicted.insert(0, other_class(name, predicted[0], truth, labels))
    unscored = sorted(set(truth.occurring).difference(predicted))
    if unscored and labels is None and not truth.is_multilabel:
        raise InputError(
            f"Column {name!r} holds {listed(unscored)}, for which there is no score column. "
            "Add one or, if the model cannot predict that, list the classes in labels=."
        )
    named = pl.Series(predicted).gather(pl.Series(places.values).cast(pl.UInt32))
    return Coded(places.codes, named.to_arrow())
