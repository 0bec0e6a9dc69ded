"""The scan behind a curve or an area, which keeps every score or counts them between thresholds."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import Array, is_text, to_arrow
from loc_metrics.core.cells import count_cells, find_cells
from loc_metrics.core.checks import read_numbers_argument
from loc_metrics.core.coded import BOOLEANS, Coded, numbered
from loc_metrics.core.label_sets import holds_sets, split_sets
from loc_metrics.core.labels import folded
from loc_metrics.core.ordering import thresholds_passed
from loc_metrics.core.threads import Cluster, require_our_version, run_tasks
from loc_metrics.counting.counts import Batch, Counts, tally, tally_keeping_rows
from loc_metrics.counting.job import Job
from loc_metrics.counting.kept_rows import joined, without_missing
from loc_metrics.counting.stores import MEMORY, DaskStore, DiskStore
from loc_metrics.errors import InputError
from loc_metrics.measures.binding import stands_for_positive
from loc_metrics.measures.declaration import Derive, Query, Recipe
from loc_metrics.sources import Frame
from loc_metrics.sources.file_source import FileSource
from loc_metrics.sources.frames import FrameSource
from loc_metrics.sources.reshaped import Reshaped

MOST_CURVE_SCORES = 2**31 - 1
# In place of the number of thresholds that a row passes.
NO_SCORE = -1


def exactly(derive: Derive) -> Recipe:
    """The recipe of a result that needs every score, in memory that does not grow with the rows."""
    return Recipe(derive, _keep_rows, scan=_scan)


def curve_recipe(derive: Derive, thresholds: Array | None, count: Callable[..., Counts]) -> Recipe:
    """An exact curve or, with thresholds, one from what `count(thresholds, batch, job)` gives."""
    if thresholds is None:
        return replace(exactly(derive), scan=_scan_curve)
    return Recipe(derive, partial(count, thresholds))


def read_thresholds(thresholds: Iterable[float] | None) -> Array | None:
    return None if thresholds is None else read_numbers_argument("thresholds", thresholds)


def count_confidences(thresholds: Array, batch: Batch, job: Job) -> Counts:
    """Adds a key: how many of the thresholds the one score passes."""
    (score,) = batch.scores
    passed = Coded(_passed_codes(score, thresholds), _passed_values(thresholds))
    return tally(replace(batch, keys=[*batch.keys, passed]))


def count_class_scores(
    thresholds: Array, batch: Batch, job: Job, separators: str | None = None
) -> Counts:
    """Adds three keys: whether the truth was blanked, the score column, the thresholds passed.

    With a cell for each true class beside each score column, the counts would grow with the square
    of the classes. But a column needs to know only whether a row has its class, so a truth that is
    plainly another column's class is blanked. Any other truth stays, for the checks of labels.
    """
    sizes = [len(key.values) for key in batch.keys]
    codes, cell = find_cells([key.codes for key in batch.keys], sizes)
    truth = Coded(codes[-1], batch.keys[-1].values)
    cells, passed_values = len(truth.codes), _passed_values(thresholds)
    # The blanked rows of a group are counted under `cells` + the number of its first cell.
    group = find_cells([np.zeros(cells, np.int8), *codes[:-1]], [1, *sizes[:-1]])[1]
    positive_cells = likely_positives(truth, job, separators)
    has_column = np.concatenate(positive_cells)
    blanked = np.arange(cells)
    blanked[has_column] = cells + group.searchsorted(group[has_column])
    found = []
    for positives, score in zip(positive_cells, batch.scores, strict=True):
        counted_as = blanked.copy()
        counted_as[positives] = positives
        (used,), code = find_cells([counted_as], [2 * cells])
        (code, passed), n = count_cells(
            [code.astype(np.int32).take(cell), _passed_codes(score, thresholds)],
            [len(used), len(passed_values)],
            batch.weights,
        )
        found.append((used[code], passed, n))
    counted_as, passed, n = map(np.concatenate, zip(*found, strict=True))
    is_blanked, cell = np.divmod(counted_as, max(cells, 1))
    column = np.arange(len(found)).repeat([len(n) for _, _, n in found])
    *groups, truth = (Coded(c[cell], key.values) for c, key in zip(codes, batch.keys, strict=True))
    truth = Coded(
        np.where(is_blanked, len(truth.values), truth.codes.astype(int)),
        pa.concat_arrays([truth.values, pa.nulls(1, truth.values.type)]),
    )
    added = Coded(is_blanked, BOOLEANS), numbered(column, len(found)), Coded(passed, passed_values)
    return Counts([*groups, truth, *added], n)


def _passed_values(thresholds: Array) -> pa.Array:
    return to_arrow(np.arange(NO_SCORE, len(thresholds) + 1))


def _passed_codes(score: Array, thresholds: Array) -> Array:
    """Each row's place among the `_passed_values`, of which NO_SCORE is the first."""
    score, is_missing = without_missing(score)
    code = thresholds_passed(score, thresholds)
    code += 1
    return code if is_missing is None else code * ~is_missing


def has_sets(truth: Coded, job: Job, separators: str | None) -> bool:
    """A batch may hold just one class, with a name such as [0,10] that passes for a list."""
    if separators or not is_text(truth.values.type):
        return holds_sets(truth, separators)
    return holds_sets(truth, None) and set(job.score_labels).isdisjoint(truth.values.to_pylist())


def likely_positives(truth: Coded, job: Job, separators: str | None) -> list[Array]:
    """For each score column, the rows of a batch's truth that seem to have its class.

    Only the whole truth can bind the columns for certain, since a text file's labels are not yet
    typed, and "1.0" may prove to be 1. So a result must not rest on this without a check.
    """
    row, labels = np.arange(len(truth.codes)), truth.compact()
    if has_sets(truth, job, separators):
        sets = split_sets(job.labels[0], truth, separators)
        row, labels = sets.row, sets.labels.compact()
    given = list(enumerate(job.score_labels))
    columns = {_as_number(label): column for column, label in given if type(label) is not str}
    if stands_for_positive(job.score_labels) and isinstance(_as_number(job.score_labels[0]), str):
        columns = {1: 0}
    columns |= {label: column for column, label in given}
    found = [
        columns[label] if label in columns else columns.get(_as_number(label), -1)
        for label in labels.values.to_pylist()
    ]
    column = np.array(found, np.intp)[labels.codes]
    order = np.argsort(column)
    bounds = column[order].searchsorted(np.arange(len(given) + 1))
    return [row[order[start:end]] for start, end in pairwise(bounds)]


def _as_number(label: Any) -> Any:
    number = folded(str(label))
    return number if isinstance(number, Decimal) else label


def _keep_rows(batch: Batch, job: Job) -> Counts:
    return tally_keeping_rows(batch)


def _scan_curve(query: Query) -> Frame:
    reading = query.reading
    if (reading.source.rows() or 0) * len(reading.job.scores) > MOST_CURVE_SCORES:
        raise InputError(
            f"An exact curve takes at most {MOST_CURVE_SCORES:,} scores. Pass thresholds=."
        )
    return _scan(query)


def _scan(query: Query) -> Frame:
    """Leave the rows wherever there is room for them."""
    source, job = query.reading.source, query.reading.job
    while isinstance(source, Reshaped):
        source = source.source
    if isinstance(source, FileSource) and source.executor is not None:
        is_dask = not isinstance(source.executor, Executor)
        run = partial(_leave_on_workers, len(job.scores)) if is_dask else _fetch_to_disk
        return query.run(replace(job, run_tasks=run))
    is_in_memory = isinstance(source, FrameSource) and isinstance(source.frame, pl.DataFrame)
    store = MEMORY if is_in_memory else DiskStore()
    return query.run(replace(job, count=partial(tally_keeping_rows, store=store)))


def _fetch_to_disk(
    count: Callable[[Any], Counts], tasks: Iterable[Any], executor: Cluster
) -> Iterator[Counts]:
    """A plain executor's workers cannot be asked again, so their rows come here."""
    store = DiskStore()
    for counts in run_tasks(count, tasks, executor):
        yield replace(counts, rows=[joined(counts.rows, len(counts.n)).moved(store)])


def _leave_on_workers(
    columns: int, count: Callable[[Any], Counts], tasks: Iterable[Any], client: Cluster
) -> Iterator[Counts]:
    """Dask sends back only the counts, with futures in place of the cells, weights and scores."""
    require_our_version(client)
    store, loads = DaskStore(client), ([(partial(count, task),)] for task in tasks)
    for (counts, rows), futures in store.run(_without_arrays, loads, arrays=2 + columns):
        yield replace(counts, rows=[rows.moved(store, futures)])


def _without_arrays(loaded: list[Counts]) -> tuple[tuple[Counts, Any], list[Array | None]]:
    (counts,) = loaded
    rows = joined(counts.rows, len(counts.n))
    return (replace(counts, rows=()), rows.moved(MEMORY, [None] * len(rows.arrays))), rows.arrays
