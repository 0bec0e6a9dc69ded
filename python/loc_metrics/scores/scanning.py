"""The one scan behind an exact result, which leaves the rows wherever there is room for them."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from loc_metrics.counting.counts import Counts, tally_keeping_rows
from loc_metrics.counting.kept_rows import KeptRows, joined
from loc_metrics.counting.stores import DaskStore, DiskStore
from loc_metrics.errors import InputError
from loc_metrics.measures.declaration import Derive, Query, Recipe
from loc_metrics.scores.rows import scores_at
from loc_metrics.sources import Frame
from loc_metrics.sources.base import Source
from loc_metrics.sources.file_source import FileSource
from loc_metrics.sources.frames import FrameSource
from loc_metrics.sources.reshaped import Reshaped

MOST_CURVE_SCORES = 2**31 - 1


def exactly(derive: Derive) -> Recipe:
    """The recipe of a result that needs every score, in memory that does not grow with the rows."""
    return Recipe(derive, scores_at(None), scan=_scan)


def exact_curve(derive: Derive) -> Recipe:
    """As `exactly`, for a result that may have a row for each score."""

    def scan(query: Query) -> Frame:
        reading = query.reading
        if (reading.source.rows() or 0) * len(reading.job.scores) > MOST_CURVE_SCORES:
            raise InputError(
                f"An exact curve takes at most {MOST_CURVE_SCORES:,} scores. Pass thresholds=."
            )
        return _scan(query)

    return replace(exactly(derive), scan=scan)


def _scan(query: Query) -> Frame:
    reading = query.reading
    inner = _innermost(reading.source)
    if isinstance(inner, FrameSource) and isinstance(inner.frame, pl.DataFrame):
        return query.run()
    if not isinstance(inner, FileSource) or inner.executor is None:
        return query.run(replace(reading.job, count=partial(tally_keeping_rows, store=DiskStore())))
    cluster: Any = inner.executor
    keeper = _Collector(cluster) if isinstance(cluster, Executor) else _Leaver(cluster)
    source = _around(reading.source, replace(inner, executor=keeper))
    # Dask reads a file again if it loses the rows, which may be long after the scan.
    with inner.unchanged():
        return replace(query, reading=replace(reading, source=source)).run()


def _innermost(source: Source) -> Source:
    return _innermost(source.source) if isinstance(source, Reshaped) else source


def _around(source: Source, inner: Source) -> Source:
    if isinstance(source, Reshaped):
        return replace(source, source=_around(source.source, inner))
    return inner


@dataclass(frozen=True)
class _Arriving:
    """A future whose rows are put into a store when they are asked for."""

    future: Any
    move: Callable[[KeptRows], KeptRows]

    def result(self) -> Any:
        found = self.future.result()
        if isinstance(found, Counts) and isinstance(rows := found.rows[0], KeptRows):
            return replace(found, rows=[self.move(rows)])
        return found

    def cancel(self) -> None:
        self.future.cancel()


class _Collector(Executor):
    """A plain executor's workers cannot be asked again, so their rows come here."""

    def __init__(self, executor: Executor) -> None:
        self.executor, self.store = executor, DiskStore()

    def submit(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        future = self.executor.submit(_in_one_batch, work, *args)
        return _Arriving(future, lambda rows: rows.moved(self.store))


class _Leaver:
    """A Dask client that fetches the counts, and leaves the rows on the workers."""

    def __init__(self, client: Any) -> None:
        self.run, self.store = client.run, DaskStore(client)

    def get_executor(self, **kwargs: Any) -> Any:
        return self

    def submit(self, work: Callable[..., Any], *args: Any) -> _Arriving:
        both = self.store.submit(partial(_apart, work, *args))

        def move(rows: KeptRows) -> KeptRows:
            return rows.moved(self.store, self.store.arrays_of(both, len(rows.arrays)))

        return _Arriving(self.store.result_of(both), move)


def _in_one_batch(work: Callable[..., Any], *args: Any) -> Any:
    found = work(*args)
    if isinstance(found, Counts):
        return replace(found, rows=[joined(found.rows, len(found.n))])
    return found


def _apart(work: Callable[..., Any], *args: Any) -> tuple[Any, list[Any]]:
    found = _in_one_batch(work, *args)
    if not isinstance(found, Counts) or not isinstance(rows := found.rows[0], KeptRows):
        return found, []
    return replace(found, rows=[rows.moved(rows.store, [None] * len(rows.arrays))]), rows.arrays
