"""The columns to slice by, each as a few parts that SQL conditions select.

One scan of these columns finds their values. Numbers and times go into a histogram that drops as
many of their last bits as it must to stay small, which gives the same cuts in whatever order and
batches the rows come.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from loc_metrics.analysis.slicing.conditions import NAN, literal, operand, ticks_per_second
from loc_metrics.core.arrays import Array, to_arrow, to_numpy
from loc_metrics.core.cells import sum_by
from loc_metrics.core.coded import Coded, encode
from loc_metrics.core.numbers import read_numbers
from loc_metrics.core.ordering import count_at_most, run_starts, run_sums
from loc_metrics.core.series import column
from loc_metrics.core.sorting import order_of, sort
from loc_metrics.counting.counts import Batch, Counts, merge
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError
from loc_metrics.sources.base import Source
from loc_metrics.sources.reshaped import reshaped

MOST_TEXT_VALUES = 5_000
MOST_UNCUT_VALUES = 25
HISTOGRAM_BINS = 4096
# In a histogram, these stand in the place of the number of dropped bits.
NULLS, NANS = -1, -2
ROUND_SECONDS = (86_400, 3_600, 60, 1, 1e-3, 1e-6)


@dataclass(frozen=True)
class Facet:
    """Part i holds `values[i]`, or else the numbers from `cuts[i - 1]` up to `cuts[i]`.

    NaN and null have the last two parts, where they occur.
    """

    conditions: list[str]
    values: list[str | None] | None = None
    cuts: Array | None = None

    def parts(self, key: Coded) -> Array:
        """The part of each row."""
        size = len(self.conditions)
        if self.values is not None:
            found = places_in(self.values, key.values)
        else:
            assert self.cuts is not None
            numbers, is_null = _numbers(key.values)
            found = count_at_most(self.cuts.astype(numbers.dtype), numbers, 0, len(self.cuts))
            found[numbers != numbers] = len(self.cuts) + 1
            found[is_null] = size - 1
        found = found.astype(np.min_scalar_type(size))
        # Small integers mostly are their own parts already.
        is_same = (found == np.arange(len(found))).all()
        return key.codes.astype(found.dtype, copy=False) if is_same else found.take(key.codes)


def spellings(values: pa.Array) -> pa.Array:
    return values.cast(pa.large_string())


def places_in(values: Sequence[str | None], own: pa.Array) -> Array:
    """Where each is among the values, by its spelling. Those that are not were in no row."""
    place = {value: position for position, value in enumerate(values)}
    return np.array([place.get(value, 0) for value in spellings(own).to_pylist()], np.intp)


def with_facets(source: Source, by: Sequence[str]) -> tuple[Source, tuple[str, ...]]:
    """The source with these columns in their own types, times in ticks, and their names there."""
    schema = source.schema(by)
    computed = {
        f"{name}\x1f": _ticks(name, schema[name]) if schema[name].is_temporal() else column(name)
        for name in by
        if _is_ordered(schema[name]) or schema[name] == pl.Boolean
    }
    names = tuple(f"{name}\x1f" if f"{name}\x1f" in computed else name for name in by)
    return reshaped(source, computed, expected=by), names


def find_facets(source: Source, by: Sequence[str], weight: str | None, bins: int) -> list[Facet]:
    schema = source.schema(by)
    for name in by:
        dtype = schema[name]
        if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
            raise InputError(f"Column {name!r} holds {dtype}, which by= cannot slice. Cast it.")
    ordered = {name: _is_ordered(schema[name]) for name in by}
    source, names = with_facets(source, by)
    counts = source.count(Job((), (), weight, extras=names, count=partial(_histograms, ordered)))
    place, text, dropped, key = (pl.Series(own.decode()) for own in counts.keys)
    facets = []
    for position, name in enumerate(by):
        rows = np.flatnonzero(place.to_numpy() == position)
        left = operand(name, schema[name])
        if ordered[name]:
            histogram = (dropped.to_numpy()[rows], key.to_numpy()[rows], counts.n[rows])
            facets.append(_ranges(left, schema[name], bins, *histogram))
            continue
        values = text.gather(rows).sort(nulls_last=True)
        _refuse_id(name, len(values), counts.n[rows].sum() if weight is None else math.inf)
        conditions = [f"{left} = {literal(value, schema[name])}" for value in values.drop_nulls()]
        facets.append(
            Facet(conditions + [f"{left} IS NULL"] * values.null_count(), values.to_list())
        )
    return facets


def _is_ordered(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal()


def _ticks(name: str, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Date:
        return column(name).to_physical()
    per_second = {"ms": 10**3, "us": 10**6, "ns": 10**9}[getattr(dtype, "time_unit", "ns")]
    ticks, stored = ticks_per_second(dtype), column(name).to_physical()
    return (
        stored // (per_second // ticks) if per_second >= ticks else stored * (ticks // per_second)
    )


def _numbers(values: pa.Array) -> tuple[Array, Array]:
    """The numbers, and which are null."""
    is_null = to_numpy(values.is_null())
    if pa.types.is_integer(values.type):
        return to_numpy(values), is_null
    return read_numbers(values, "by").astype(float, copy=False), is_null


def _refuse_id(name: str, values: int, rows: float) -> None:
    if values > MOST_TEXT_VALUES or 100 <= rows == values:
        raise InputError(
            f"Column {name!r} has {values:,} values or more, like an id. A column of by= may have "
            f"{MOST_TEXT_VALUES:,}, and fewer than there are rows: leave it out, or coarsen it."
        )


def _histograms(ordered: dict[str, bool], batch: Batch) -> Counts:
    """Keys: the column's place, a text value, and the dropped bits and the bin of a number."""
    parts = []
    for place, ((name, is_ordered), key) in enumerate(
        zip(ordered.items(), batch.keys, strict=True)
    ):
        n = sum_by(key.codes, batch.weights, len(key.values))
        values, n = key.values.filter(to_arrow(n > 0)), n[n > 0]
        if is_ordered:
            dropped, bins, n = _histogram(values, n)
            text = pa.nulls(len(n), pa.large_string())
        else:
            _refuse_id(name, len(n), math.inf)
            text, dropped, bins = spellings(values), *np.zeros((2, len(n)), np.int64)
        columns = [
            to_arrow(np.full(len(n), place)),
            text,
            *map(to_arrow, (dropped, bins)),
        ]
        parts.append(Counts(list(map(encode, columns)), n))
    return merge(parts)


def _histogram(values: pa.Array, n: Array) -> tuple[Array, Array, Array]:
    numbers, is_null = _numbers(values)
    numbers = numbers.astype(float) + 0
    is_number = ~is_null & (numbers == numbers)
    dropped, bins, sums = _coarsened(_flipped(numbers[is_number].view(np.int64)), n[is_number], 0)
    others = {NULLS: n[is_null].sum(), NANS: n[~is_null & ~is_number].sum()}
    marks = [mark for mark, total in others.items() if total]
    return (
        np.array([dropped] * len(bins) + marks, np.int64),
        np.append(bins, np.zeros(len(marks), np.int64)),
        np.append(sums, np.array([others[mark] for mark in marks], sums.dtype)),
    )


def _coarsened(keys: Array, n: Array, dropped: int) -> tuple[int, Array, Array]:
    """The fewest bits to drop, at least so many, and each bin's lowest key and its weight."""
    is_even = len(n) == 0 or n.min() == n.max()
    keys, n = (sort(keys.copy()), n) if is_even else (keys[order := order_of(keys)], n[order])
    changes = (keys[1:] ^ keys[:-1]).view(np.uint64)
    if len(changes) >= HISTOGRAM_BINS:
        dropped = max(
            dropped, int(np.partition(changes, -HISTOGRAM_BINS)[-HISTOGRAM_BINS]).bit_length()
        )
    bins = keys >> dropped << dropped
    starts = run_starts(bins)
    return dropped, bins[starts], run_sums(n, starts)


def _flipped(bits: Array) -> Array:
    """Between the bits of floats and integers in the same order, either way."""
    return np.asarray(bits ^ ((bits >> 63) & np.iinfo(np.int64).max))


def _ranges(left: str, dtype: pl.DataType, bins: int, marks: Array, keys: Array, n: Array) -> Facet:
    dropped, keys, n = _coarsened(keys[marks >= 0], n[marks >= 0], int(marks.max(initial=0)))
    edges = np.nan_to_num(_flipped(keys).view(float), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    is_whole, is_few = not (dtype.is_float() or dtype.is_decimal()), len(edges) <= MOST_UNCUT_VALUES
    is_exact = (dtype == pl.Date or not dtype.is_temporal()) and not dropped
    if is_few and is_exact and not (is_whole and np.abs(edges).max(initial=0) >= 2**53):
        cuts, conditions = list(edges[1:]), [f"{left} = {literal(v, dtype)}" for v in edges]
    else:
        below = np.cumsum(n) - n
        nearest = (np.abs(below - n.sum() * k / bins).argmin() for k in range(1, bins))
        firsts = sorted(set(range(len(edges)) if is_few else nearest) - {0})
        rounded = {_roundest(edges[first - 1], edges[first], dtype) for first in firsts}
        cuts = sorted(cut for cut in rounded if cut > edges[0])
        bounds = [None, *(literal(cut, dtype) for cut in cuts), None]
        conditions = [
            " AND ".join([f"{left} >= {low}"] * bool(low) + [f"{left} < {high}"] * bool(high))
            or f"{left} IS NOT NULL"
            for low, high in pairwise(bounds)
        ]
        conditions[-1] += f" AND {left} <> {NAN}" * (NANS in marks)
    facet = Facet(conditions or ["FALSE"], cuts=np.array([int(c) if is_whole else c for c in cuts]))
    others = [f"{left} = {NAN}"] * (NANS in marks) + [f"{left} IS NULL"] * (NULLS in marks)
    return replace(facet, conditions=facet.conditions + others)


def _roundest(low: float, high: float, dtype: pl.DataType) -> float:
    """The simplest value of the type above `low` and up to `high`."""
    is_whole = not (dtype.is_float() or dtype.is_decimal())
    if not math.isfinite(low) or not math.isfinite(high):
        return high
    if dtype.is_temporal() and dtype != pl.Date:
        steps = [max(1, round(seconds * ticks_per_second(dtype))) for seconds in ROUND_SECONDS]
        candidates: list[float] = [math.floor(high) // step * step for step in steps]
    else:
        size = math.floor(math.log10(max(abs(low), abs(high)))) + 1
        candidates = [0.0]
        for power in range(size, max(size - 17, -1 if is_whole else -300), -1):
            nearest = round(float(high), -min(power, 300))
            candidates += [nearest, round(nearest - 10.0 ** min(power, 300), -min(power, 300))]
    if dtype == pl.Float32:
        with np.errstate(over="ignore"):
            candidates = [float(np.float32(own)) for own in [*candidates, high]]
    return next((own for own in candidates if low < own <= high), candidates[-1])
