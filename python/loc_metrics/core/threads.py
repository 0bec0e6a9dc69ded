"""Running tasks on this machine's cores, or on an executor that the user supplies."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, Protocol, TypeAlias, TypeVar

import polars as pl

from loc_metrics.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")


class DaskClient(Protocol):
    def get_executor(self, **kwargs: Any) -> Executor: ...


Cluster: TypeAlias = Executor | DaskClient

TASKS_PER_THREAD = 8
REMOTE_TASKS_IN_FLIGHT = 256
PIECE_ROWS = 1 << 17


def thread_count() -> int:
    return pl.thread_pool_size()


def run_tasks(
    work: Callable[[Task], Result],
    tasks: Iterable[Task],
    executor: Cluster | None = None,
    in_flight: int = REMOTE_TASKS_IN_FLIGHT,
    threads: int | None = None,
) -> Iterator[Result]:
    """Each task's result, once and in order, so that sums do not depend on timing."""
    tasks = iter(tasks)
    if executor is not None:
        if not isinstance(executor, Executor):
            require_our_version(executor)
            # Dask would otherwise reuse the result of an equal task, though the file has changed.
            executor = executor.get_executor(pure=False)
        yield from _submit(work, tasks, executor, in_flight)
        return
    first, threads = list(islice(tasks, 2)), threads or thread_count()
    if len(first) < 2 or threads == 1:
        yield from map(work, chain(first, tasks))
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from _submit(work, chain(first, tasks), pool, 2 * threads)


def require_our_version(client: Any) -> None:
    """A worker dies on a task that it cannot import, so this asks by the standard library alone."""
    from importlib.metadata import version

    ours = version("loc-metrics")
    for worker, theirs in client.run(version, "loc-metrics", on_error="return").items():
        if theirs != ours:
            found = f"version {theirs}" if isinstance(theirs, str) else "none"
            raise InputError(
                f"The Dask worker {worker} needs loc-metrics {ours}, but has {found}. "
                "Install this version on the workers and the scheduler."
            )


def _submit(
    work: Callable[[Task], Result], tasks: Iterator[Task], executor: Executor, in_flight: int
) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(executor.submit(work, task))
            if len(pending) >= in_flight:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def in_pieces(work: Callable[[slice], object], length: int) -> None:
    """Run in-place work on pieces of a long array, each of which stays in the processor's cache."""
    deque(run_tasks(work, slices(length, PIECE_ROWS)), maxlen=0)


def slices(length: int, step: int) -> list[slice]:
    """Consecutive ranges that cover `length` items; one empty range if there are none."""
    return [slice(start, start + step) for start in range(0, max(length, 1), step)]
