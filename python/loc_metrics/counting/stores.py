"""Where the rows of an exact result wait: in memory, in temporary files, or on Dask's workers."""

import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import getitem
from threading import Lock
from typing import Any, TypeAlias

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.threads import Result, run_tasks
from loc_metrics.errors import InputError

# An array, or what a store gave for one. A load gets it as something that can be indexed.
Stored: TypeAlias = Any
# A function and its arguments, which may be stored arrays.
Load: TypeAlias = tuple[Any, ...]
Work: TypeAlias = Callable[[list[Any]], tuple[Result, Sequence[Array | None]]]

MOST_HELD_BYTES = 128 << 20
FEWEST_WRITTEN_BYTES = 4096
FILE_BYTES = 1 << 30


class Store:
    """Keeps arrays in memory, and works on them in threads."""

    is_remote = False

    def keep(self, array: Array | None) -> Stored:
        return array

    def run(
        self,
        work: Work[Result],
        tasks: Iterable[Sequence[Load]],
        arrays: int = 0,
        threads: int | None = None,
    ) -> Iterator[tuple[Result, list[Stored]]]:
        """Give `work` what each task loads. It returns a result, and so many arrays to keep."""

        def run_one(loads: Sequence[Load]) -> tuple[Result, list[Stored]]:
            result, made = work([load(*arguments) for load, *arguments in loads])
            return result, [self.keep(array) for array in made]

        return run_tasks(run_one, tasks, threads=threads)


MEMORY = Store()


class DiskStore(Store):
    """Keeps the first arrays in memory, and writes the rest to files that have no name."""

    def __init__(self) -> None:
        self.lock, self.held = Lock(), 0
        self.file: weakref.ref[_File] | None = None

    def keep(self, array: Array | None) -> Stored:
        if array is None or array.nbytes < FEWEST_WRITTEN_BYTES:
            return array
        with self.lock:
            if self.held + array.nbytes <= MOST_HELD_BYTES:
                self.held += array.nbytes
                return array
            try:
                file = self.file() if self.file else None
                if file is None or file.size > FILE_BYTES:
                    self.file = weakref.ref(file := _File())
                return _Written(file, file.append(array), len(array), array.dtype)
            except OSError as error:
                raise InputError(
                    f"The scores cannot be kept in {tempfile.gettempdir()}: {error.strerror}. "
                    "Make room there, or name another folder in TMPDIR."
                ) from None


class DaskStore(Store):
    """Leaves arrays on the workers, as futures, and works on them there."""

    is_remote = True

    def __init__(self, client: Any) -> None:
        self.submit = partial(client.submit, pure=False)

    def run(
        self,
        work: Work[Result],
        tasks: Iterable[Sequence[Load]],
        arrays: int = 0,
        threads: int | None = None,
    ) -> Iterator[tuple[Result, list[Stored]]]:
        started: deque[tuple[Any, list[Stored]]] = deque()
        for loads in tasks:
            both = self.submit(work, [self.submit(*load) for load in loads])
            started.append((self.result_of(both), self.arrays_of(both, arrays)))
        while started:
            result, kept = started.popleft()
            yield result.result(), kept

    def result_of(self, both: Any) -> Any:
        """A future of the result, from the future of a result and its arrays."""
        return self.submit(getitem, both, 0)

    def arrays_of(self, both: Any, count: int) -> list[Stored]:
        return [self.submit(_array, both, position) for position in range(count)]


def _array(both: tuple[Any, Sequence[Array]], position: int) -> Array:
    return both[1][position]


class _File:
    """It is gone as soon as none of its arrays is wanted, or the process ends."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.lock, self.size = Lock(), 0
        weakref.finalize(self, self.file.close)

    def append(self, array: Array) -> int:
        rest, start = np.ascontiguousarray(array).view(np.uint8).data, self.size
        with self.lock:
            self.file.seek(start)
            while rest:
                rest = rest[self.file.write(rest) :]
            self.size += array.nbytes
        return start

    def read(self, start: int, length: int, dtype: np.dtype[Any]) -> Array:
        array = np.empty(length, dtype)
        with self.lock:
            self.file.seek(start)
            if self.file.readinto(array.view(np.uint8).data) < array.nbytes:
                raise OSError("A temporary file was cut short.")
        return array


@dataclass(frozen=True, slots=True)
class _Written:
    file: _File
    start: int
    length: int
    dtype: np.dtype[Any]

    def __getitem__(self, rows: slice | Array) -> Array:
        if not isinstance(rows, slice):
            return np.asarray(self[:][rows])
        first, end, _ = rows.indices(self.length)
        return self.file.read(self.start + first * self.dtype.itemsize, end - first, self.dtype)
