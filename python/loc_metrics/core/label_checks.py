"""Telling a mistake from a class, by the whole table's distinct labels.

sql/src/label_checks.sql has the same rules. `labels=` waives them.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.label_sets import CUT_LIST, LIST_TEXT
from loc_metrics.core.labels import Classes, Label, folded
from loc_metrics.errors import InputError, listed

JOINERS = "|;,"


def check_labels(
    classes: Classes,
    true: Array,
    predicted: Array,
    columns: tuple[str, str | None],
    in_sets: bool = False,
) -> None:
    """Refuse labels that would give a believable wrong number.

    `true` and `predicted` number the labels of each side, with -1 for null. Without a prediction
    column, the predicted labels are those that have a score column. `in_sets` says that the truth
    was read as several labels per row.
    """
    if classes.requested is None:
        sides = _labels_at(classes, true), _labels_at(classes, predicted)
        for mistake in _mistakes(*sides, *columns, in_sets):
            raise InputError(mistake)


def _labels_at(classes: Classes, index: Array) -> list[Label]:
    occurs = np.zeros(len(classes.labels) + 1, bool)
    occurs[index] = True
    return [classes.labels[i] for i in np.flatnonzero(occurs[:-1])]


def _mistakes(
    true: list[Label], predicted: list[Label], truth: str, prediction: str | None, in_sets: bool
) -> Iterator[str]:
    texts = [[label for label in side if isinstance(label, str)] for side in (true, predicted)]
    known = {*texts[0], *texts[1]}
    for column, labels in zip((truth, prediction), texts, strict=True):
        if column is not None:
            yield from _lists(column, labels, in_sets)
            yield from _joined(column, labels, known)
    yield from _near_misses(set(texts[0]), set(texts[1]), truth, prediction)
    if prediction and min(len(true), len(predicted)) > 1 and set(true).isdisjoint(predicted):
        yield (
            f"Columns {truth!r} and {prediction!r} share no label: {listed(true, 5)} against "
            f"{listed(predicted, 5)}. Name the classes alike, or pass labels= if that is right."
        )


def _lists(column: str, labels: list[str], in_sets: bool) -> Iterator[str]:
    if in_sets:
        for label in filter(re.compile(CUT_LIST).match, labels):
            yield (
                f"Column {column!r} gives the label {label!r}, which looks like part of a list. "
                "Write lists as Python or JSON does, or pass labels= if it is a class."
            )
        return
    lists = list(filter(re.compile(LIST_TEXT).match, labels))
    for label in lists:
        # Beside other labels, [0,10] is the name of a bin.
        if len(lists) == len(labels) or "'" in label or '"' in label:
            yield (
                f"Column {column!r} holds lists, such as {label!r}. Use multilabel_per_class or "
                "multilabel_summary, or pass labels= if each list is one class."
            )


def _joined(column: str, labels: list[str], known: set[str]) -> Iterator[str]:
    for joiner in JOINERS:
        for label in (label for label in labels if joiner in label):
            parts = {part.strip() for part in label.split(joiner)} - {""}
            if parts and parts <= known:
                yield (
                    f"Column {column!r} holds {label!r}, whose parts are labels too. For several "
                    f"labels per row, name {joiner!r} in separators= of a multi-label or score "
                    "function. If it is one class, pass labels=."
                )


def _near_misses(
    true: set[str], predicted: set[str], truth: str, prediction: str | None
) -> Iterator[str]:
    """Two spellings are two classes only if each is on both sides."""
    if true == predicted:
        return
    spellings = defaultdict(list)
    for label in true | predicted:
        spellings[folded(label)].append(label)
    mend = "Spell them alike, or pass labels= if they are different classes."
    for twins in sorted(sorted(twins) for twins in spellings.values() if len(twins) > 1):
        true_twins = [label for label in twins if label in true]
        if not true_twins or (prediction is None and predicted.isdisjoint(twins)):
            continue
        for label in (label for label in twins if label not in true):
            holder = f"Column {prediction!r} holds" if prediction else "A score column stands for"
            yield f"{holder} {label!r}, which is not in the truth, but {true_twins[0]!r} is. {mend}"
        for label in (label for label in twins if label not in predicted):
            twin = next(other for other in twins if other != label)
            lack = "is never predicted" if prediction else "has no score column"
            yield f"Column {truth!r} holds {label!r}, which {lack}, beside {twin!r}. {mend}"
