"""The scan behind a curve or an area, which leaves the scores wherever there is room."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.checks import read_numbers_argument
from loc_metrics.core.threads import Cluster, require_our_version, run_tasks
from loc_metrics.counting.counts import Batch, Counts, tally_keeping_rows
from loc_metrics.counting.job import Job
from loc_metrics.counting.kept_rows import joined
from loc_metrics.counting.stores import MEMORY, DaskStore, DiskStore
from loc_metrics.errors import InputError
from loc_metrics.measures.declaration import Derive, Query, Recipe
from loc_metrics.sources import Frame
from loc_metrics.sources.file_source import FileSource
from loc_metrics.sources.frames import FrameSource
from loc_metrics.sources.reshaped import Reshaped

MOST_CURVE_SCORES = 2**31 - 1


def exactly(derive: Derive) -> Recipe:
    """The recipe of a result that needs every score, in memory that does not grow with the rows."""
    return Recipe(derive, _keep_rows, scan=_scan, handles_labels=True)


def curve_recipe(derive: Derive, thresholds: Array | None, count: Callable[..., Counts]) -> Recipe:
    """An exact curve or, with thresholds, one from what `count(thresholds, batch, job)` gives."""
    if thresholds is None:
        return replace(exactly(derive), scan=_scan_curve)
    return Recipe(derive, partial(count, thresholds), handles_labels=True)


def read_thresholds(thresholds: Iterable[float] | None) -> Array | None:
    return None if thresholds is None else read_numbers_argument("thresholds", thresholds)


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
