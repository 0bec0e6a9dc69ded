"""Whether each row is in a rate's denominator, and is an error, for a model and its baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pyarrow as pa

from loc_metrics.analysis.slicing.facets import places_in
from loc_metrics.analysis.slicing.subtotals import counts_rows, tally_weights
from loc_metrics.classification.confusion import Confusion, read_confusion
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import pack
from loc_metrics.core.coded import Coded
from loc_metrics.core.labels import Label
from loc_metrics.counting.counts import Batch, Counts
from loc_metrics.errors import InputError, listed
from loc_metrics.measures.shapes import Arguments, Reading
from loc_metrics.metrics import HIGHER, Metric

# What a row is to one model. A row that is left out is not in the denominator.
LEFT_OUT, RIGHT, WRONG = range(3)
GROUP = "\x1fgroup"


@dataclass(frozen=True)
class OutcomeTable:
    """Each combination of groups and labels that the rows have, with its group and its outcome.

    Only the whole table tells what a label means, as whether the text "1" is the number 1. So a
    first scan makes this table, in which workers then look up their batches' raw values.
    Outcome o is `states[o, 0]` for the model, and `states[o, 1]` for the baseline if there is one.
    """

    values: list[pa.Array]
    cells: Array
    group: Array
    outcome: Array
    states: Array

    def look_up(self, keys: Sequence[Coded]) -> tuple[Array, Array]:
        """The group and the outcome of each row."""
        cell, possible = (
            _cells(self.values, keys),
            np.prod(list(map(len, self.values)), dtype=float),
        )
        # Where few combinations are possible, searching once for each beats searching for each row.
        is_small = possible <= len(cell)
        found = self.cells.searchsorted(np.arange(int(possible)) if is_small else cell)
        group, outcome = self.group.take(found, mode="clip"), self.outcome.take(found, mode="clip")
        return (group.take(cell), outcome.take(cell)) if is_small else (group, outcome)


def find_outcomes(
    reading: Reading, metric: Metric, arguments: Arguments
) -> tuple[pl.DataFrame, OutcomeTable]:
    """The groups, and the outcomes. The job's labels are the truth and one or two predictions."""
    job, label = reading.job, arguments["label"]
    columns = job.groups + job.labels
    raw_names = [f"\x1fraw {place}" for place in range(len(columns))]

    def derive(counts: Counts) -> pl.DataFrame:
        has_unit = arguments["unit"] is not None
        if not counts_rows(counts, job.weight, arguments["frequencies"], has_unit):
            raise InputError(
                f"The tests count rows. If {job.weight!r} says how many rows each stands for, "
                "confirm it with frequencies=True. Other weights cannot be used: drop weight=."
            )
        counts, first_prediction = reading.settle(counts, job), len(job.groups) + 1
        states = {}
        for name, prediction in zip(job.labels[1:], counts.keys[first_prediction:], strict=False):
            pair = replace(counts, keys=[*counts.keys[:first_prediction], prediction])
            model = replace(job, labels=(job.labels[0], name))
            groups, cells = read_confusion(pair, model, arguments["labels"])
            if label is not None:
                known, (_, cells) = cells.classes.labels, read_confusion(pair, model, [label])
                _require_class(cells, known)
            states[f"\x1fstate of {name}"] = _states(metric, cells, label)
        raw = (pl.Series(key.decode()) for key in counts.keys[len(columns) :])
        raw_columns = dict(zip(raw_names, raw, strict=True))
        return groups.table(groups.index, {GROUP: groups.index, **raw_columns, **states})

    scan = replace(job, extras=columns, count=_with_raw_values)
    table = reading.source.derive(scan, derive).lazy().collect()
    # The source has put the groups in their final order, which for an Enum is a new one.
    keys = table[:, : len(job.groups) + 1].unique(GROUP, maintain_order=True)
    keys = keys.sort(keys.columns, nulls_last=True) if job.groups else keys
    group = keys[GROUP].to_numpy().argsort()[table[GROUP].to_numpy()].astype(np.int32)
    raw = [Coded(np.arange(table.height), table[name].to_arrow()) for name in raw_names]
    values = [key.values.unique() for key in raw]
    cells, each_state = _cells(values, raw), table[:, keys.width + len(raw) :].to_numpy()
    states, outcome = np.unique(each_state, axis=0, return_inverse=True)
    order = cells.argsort()
    found = OutcomeTable(values, cells[order], group[order], outcome[order].astype(np.int8), states)
    return keys.drop(GROUP), found


def _cells(values: Sequence[pa.Array], keys: Sequence[Coded]) -> Array:
    codes = [
        places_in(known, key.values).take(key.codes)
        for known, key in zip(values, keys, strict=True)
    ]
    return pack(codes, list(map(len, values)))


def _with_raw_values(batch: Batch) -> Counts:
    """The second half of the keys repeats the first. As text, it keeps the batch's own values."""
    counts, half = tally_weights(batch), len(batch.keys) // 2
    copies = [key.compact() for key in counts.keys[half:]]
    raw = [Coded(key.codes, key.values.cast(pa.large_string())) for key in copies]
    return replace(counts, keys=[*counts.keys[:half], *raw])


def _require_class(cells: Confusion, known: list[Label]) -> None:
    """A label that no row has may be a typing error, unless it is one of 0 and 1."""
    label = cells.classes.labels[0]
    if cells.is_labelled.any() and label not in known and not {label, *known} <= {0, 1}:
        raise InputError(
            f"label= is {label!r}, but the classes are {listed(known)}. If these rows just lack "
            "it, list all the classes in labels=."
        )


def _states(metric: Metric, cells: Confusion, label: Label | None) -> Array:
    """With a label, it is class 0. Without one, a row is a hit or a miss of its true class."""
    is_true, is_predicted = cells.truth == 0, cells.prediction == 0
    if label is None:
        is_true, is_predicted = cells.is_labelled, cells.truth == cells.prediction
    outcome = np.where(
        is_true, np.where(is_predicted, "tp", "fn"), np.where(is_predicted, "fp", "tn")
    )
    is_right = np.isin(outcome, metric.numerator) == (metric.better == HIGHER)
    is_counted = cells.is_labelled & np.isin(outcome, metric.denominator)
    return np.where(is_counted, np.where(is_right, RIGHT, WRONG), LEFT_OUT)
