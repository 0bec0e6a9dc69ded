"""Counting each class's scores between thresholds, in cells that grow only with the classes.

A column needs to know only whether a row has its class. Which label that is, the whole truth
decides later, so a row keeps its truth unless that is plainly the label of another column.
"""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from loc_metrics.core.arrays import Array, to_numpy
from loc_metrics.core.cells import count_cells, find_cells
from loc_metrics.core.coded import Coded, numbered
from loc_metrics.core.label_sets import holds_sets, split_sets
from loc_metrics.core.labels import folded
from loc_metrics.counting.counts import Batch, Counts
from loc_metrics.counting.job import Job
from loc_metrics.scores.rows import level_codes


def count_class_levels(thresholds: Array, separators: str | None, batch: Batch, job: Job) -> Counts:
    """Adds two keys: twice the score column, with one more if the truth is left out; the level."""
    sizes = [len(key.values) for key in batch.keys]
    codes, cell = find_cells([key.codes for key in batch.keys], sizes)
    truth = Coded(codes[-1], batch.keys[-1].values)
    cells, levels = len(truth.codes), len(thresholds) + 2
    # A group's first cell stands for all its rows whose truth is left out.
    group = find_cells([np.zeros(cells, np.int8), *codes[:-1]], [1, *sizes[:-1]])[1]
    instead = cells + group.searchsorted(group)
    matches = _matching_cells(truth, job, separators)
    is_matched = np.zeros(cells, bool)
    is_matched[np.concatenate(matches)] = True
    found = []
    for own, score in zip(matches, batch.scores, strict=True):
        stand_in = np.where(is_matched, instead, np.arange(cells))
        stand_in[own] = own
        (used,), code = find_cells([stand_in], [2 * cells])
        (code, level), n = count_cells(
            [code.astype(np.int32).take(cell), level_codes(score, thresholds)],
            [len(used), levels],
            batch.weights,
        )
        found.append((used[code], level, n))
    source, level, n = map(np.concatenate, zip(*found, strict=True))
    is_other, source = np.divmod(source, max(cells, 1))
    column = 2 * np.arange(len(found)).repeat([len(own) for own, _, _ in found]) + is_other
    keys = [Coded(own[source], key.values) for own, key in zip(codes, batch.keys, strict=True)]
    with_null = pa.concat_arrays([truth.values, pa.nulls(1, truth.values.type)])
    keys[-1] = Coded(np.where(is_other, len(truth.values), keys[-1].codes.astype(int)), with_null)
    return Counts([*keys, numbered(column, 2 * len(found)), numbered(level, levels)], n)


def read_columns(counts: Counts) -> tuple[Array, Array]:
    """Each cell's score column, and whether its null truth stands for another class."""
    code = to_numpy(counts.keys[-2].decode())
    return code // 2, code % 2 == 1


def _matching_cells(truth: Coded, job: Job, separators: str | None) -> list[Array]:
    """For each score column, the cells with a label that is spelt like its own."""
    cell, labels = np.arange(len(truth.codes)), truth.compact()
    if holds_sets(truth, separators):
        sets = split_sets(job.labels[0], truth, separators)
        cell, labels = sets.row, sets.labels.compact()
    spellings: dict[object, int] = defaultdict(lambda: len(spellings))
    wanted = [spellings[folded(str(label))] for label in job.score_labels]
    values = labels.values.to_pylist()
    spelt = [-1 if own is None else spellings.get(folded(str(own)), -1) for own in values]
    spelling = np.array(spelt, np.intp)[labels.codes]
    order = np.argsort(spelling)
    ends = spelling[order].searchsorted(np.arange(len(spellings) + 1))
    return [cell[order[ends[own] : ends[own + 1]]] for own in wanted]
