"""Sorting plain numbers on all threads, with the library that does it faster on this processor.

NumPy is two to five times as fast as Polars where its vector instructions work well. On AMD's
Zen 4 they do not, and it is a quarter as fast. The result is the same either way.
"""

from functools import cache
from itertools import pairwise
from timeit import repeat

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.threads import run_tasks, thread_count

TRIAL_ROWS = 1 << 14
FEWEST_SHARED_ROWS = 1 << 18
MOST_FILTERS = 8
SAMPLE_ROWS = 1024


def sort(values: Array) -> Array:
    """In place, for numbers that are not NaN."""
    if len(values) < TRIAL_ROWS or numpy_sorts_faster():
        # Halving costs a tenth of sorting, and gives each thread a part to sort.
        parts = [values]
        while len(parts) < thread_count() and len(parts[0]) >= FEWEST_SHARED_ROWS:
            parts = [half for halves in run_tasks(_halves, parts) for half in halves]
        list(run_tasks(np.ndarray.sort, parts))
        return values
    return np.concatenate(_sorted_ranges(values), out=values)


def order_of(values: Array) -> Array:
    """The order that sorts the numbers. Ties come in any order."""
    if len(values) < TRIAL_ROWS or numpy_sorts_faster():
        return values.argsort()
    return pl.Series(values).arg_sort().to_numpy().astype(np.intp)


@cache
def numpy_sorts_faster() -> bool:
    trial = np.random.default_rng(0).integers(0, 2**62, TRIAL_ROWS)
    numpy, polars = (
        min(repeat(run, number=1, repeat=3))
        for run in (lambda: np.sort(trial), lambda: pl.Series(trial).sort(multithreaded=False))
    )
    return numpy < polars


def _halves(values: Array) -> tuple[Array, Array]:
    values.partition(middle := len(values) // 2)
    return values[:middle], values[middle:]


def _sorted_ranges(values: Array) -> list[Array]:
    """Polars gains little from threads of its own, so each of ours takes a range of the values."""
    ranges = min(thread_count(), MOST_FILTERS, 1 + len(values) // FEWEST_SHARED_ROWS)
    sample, whole = np.sort(values[:: len(values) // SAMPLE_ROWS]), pl.Series(values)

    def between(ends: tuple[Array | None, Array | None]) -> Array:
        low, high = ends
        part = whole if low is None else whole.filter(pl.Series(values >= low))
        part = part if high is None else part.filter(pl.Series(part.to_numpy() < high))
        return part.sort(multithreaded=False).to_numpy()

    cuts = sample[np.arange(1, ranges) * len(sample) // ranges]
    return list(run_tasks(between, pairwise([None, *cuts, None])))
