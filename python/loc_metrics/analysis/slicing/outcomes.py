"""Whether each row counts towards a metric, and is an error, for a model and its baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from loc_metrics.analysis.slicing.facets import places_in, spellings
from loc_metrics.classification.confusion import read_confusion
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import pack
from loc_metrics.core.coded import Coded
from loc_metrics.core.labels import Label
from loc_metrics.counting.counts import Batch, Counts, tally
from loc_metrics.errors import InputError, listed
from loc_metrics.measures.shapes import Reading

Metric: TypeAlias = Literal["accuracy", "recall", "precision", "fpr"]

OUTSIDE, RIGHT, WRONG = range(3)
GROUP = "\x1fgroup"


@dataclass(frozen=True)
class Outcomes:
    """A table from the spelling of a row's groups and labels to its group and its outcome.

    Workers can then judge rows, though only the whole table tells what a spelling means.
    Outcome o is `states[o, 0]` for the model, and `states[o, 1]` for the baseline if there is one.
    """

    spellings: list[list[str | None]]
    cells: Array
    group: Array
    outcome: Array
    states: Array

    def of(self, keys: Sequence[Coded]) -> tuple[Array, Array]:
        sizes = [len(own) for own in self.spellings]
        codes = [
            places_in(own, key.values).astype(np.int32).take(key.codes)
            for own, key in zip(self.spellings, keys, strict=True)
        ]
        packed, every = pack(codes, sizes), np.prod(sizes, dtype=float)
        if every <= len(packed):
            cell = self.cells.searchsorted(np.arange(int(every)))
            group, outcome = (own.take(cell, mode="clip") for own in (self.group, self.outcome))
            return group.take(packed), outcome.take(packed)
        cell = self.cells.searchsorted(packed)
        return self.group.take(cell, mode="clip"), self.outcome.take(cell, mode="clip")


def find_outcomes(
    reading: Reading, metric: Metric, label: Label | None, labels: Sequence[Label] | None
) -> tuple[pl.DataFrame, Outcomes]:
    """The groups, and the outcomes. The job's labels are the truth and one or two predictions."""
    job = reading.job
    columns = job.groups + job.labels

    def derive(counts: Counts) -> pl.DataFrame:
        counts, start = reading.settle(counts, job), len(job.groups) + 1
        states = {}
        for place, name in enumerate(job.labels[1:]):
            pair = replace(counts, keys=[*counts.keys[:start], counts.keys[start + place]])
            own = replace(job, labels=(job.labels[0], name))
            groups, cells = read_confusion(pair, own, labels)
            if label is not None:
                known, (groups, cells) = cells.classes.labels, read_confusion(pair, own, [label])
                if len(counts.n) and cells.classes.labels[0] not in known:
                    raise InputError(f"label= is {label!r}, but the classes are {listed(known)}.")
            states[f"\x1fstate {place}"] = _states(metric, cells.truth, cells.prediction)
        spelt = {
            f"\x1f{i}": pl.Series(k.decode()) for i, k in enumerate(counts.keys[len(columns) :])
        }
        return groups.table(groups.index, {GROUP: groups.index, **spelt, **states})

    table = (
        reading.source.derive(replace(job, extras=columns, count=_spelt), derive).lazy().collect()
    )
    keys = table[:, : len(job.groups) + 1].unique(GROUP, maintain_order=True)
    keys = keys.sort(keys.columns, nulls_last=True) if job.groups else keys
    spelt = table[:, len(job.groups) + 1 :].get_columns()
    distinct = [own.unique(maintain_order=True).to_list() for own in spelt[: len(columns)]]
    codes = [
        places_in(own, values.to_arrow()) for own, values in zip(distinct, spelt, strict=False)
    ]
    cells = pack(codes, [len(own) for own in distinct])
    order, rows = cells.argsort(), pl.DataFrame(spelt[len(columns) :]).to_numpy()
    states, outcome = np.unique(rows, axis=0, return_inverse=True)
    group = keys[GROUP].to_numpy().argsort()[table[GROUP].to_numpy()].astype(np.int32)
    found = Outcomes(distinct, cells[order], group[order], outcome[order].astype(np.int8), states)
    return keys.drop(GROUP), found


def _spelt(batch: Batch) -> Counts:
    """The second half of the keys repeats the first, and stays as the rows spell it."""
    counts, half = tally(batch), len(batch.keys) // 2
    copies = [key.compact() for key in counts.keys[half:]]
    spelt = [Coded(key.codes, spellings(key.values)) for key in copies]
    return replace(counts, keys=[*counts.keys[:half], *spelt])


def _states(metric: Metric, truth: Array, prediction: Array) -> Array:
    """With a label, it is class 0."""
    is_true, is_predicted = truth == 0, prediction == 0
    counts, is_wrong = {
        "accuracy": (True, truth != prediction),
        "recall": (is_true, ~is_predicted),
        "precision": (is_predicted, ~is_true),
        "fpr": (~is_true, is_predicted),
    }[metric]
    return np.where((truth >= 0) & counts, np.where(is_wrong, WRONG, RIGHT), OUTSIDE)
