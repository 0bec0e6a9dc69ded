"""The columns to slice by. Each is a facet, whose few parts are its values or ranges of them.

One scan of these columns finds their values. Numbers and times go into a histogram that drops as
many of their last bits as it must to stay small, which gives the same cuts in whatever order and
batches the rows come.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from loc_metrics.analysis.slicing import conditions as sql
from loc_metrics.core.arrays import Array, to_arrow, to_numpy
from loc_metrics.core.cells import sum_by
from loc_metrics.core.coded import Coded, encode
from loc_metrics.core.numbers import read_numbers
from loc_metrics.core.ordering import count_at_most, run_starts, run_sums
from loc_metrics.core.series import TEXT
from loc_metrics.core.sorting import order_of, sort
from loc_metrics.counting.counts import Batch, Counts
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError
from loc_metrics.sources.base import Source
from loc_metrics.sources.reshaped import reshaped

MOST_TEXT_VALUES = 5_000
MOST_UNCUT_VALUES = 25
HISTOGRAM_BINS = 4096
ROUND_SECONDS = (86_400, 3_600, 60, 1, 1e-3, 1e-6)
# A row of a histogram counts a value as text, or a bin of numbers. With neither, it counts nulls.
HISTOGRAM = pl.Schema(
    {"facet": pl.Int64, "text": pl.String, "bin": pl.Int64, "dropped_bits": pl.Int64}
)


@dataclass(frozen=True)
class Facet:
    """Part i holds `values[i]`, or else the numbers from `cuts[i - 1]` up to `cuts[i]`.

    NaN and null have the last two parts, where they occur. `conditions[i]` selects part i.
    The user's column is `name`, and `column` is the one to count, which has times in ticks.
    """

    name: str
    column: str
    conditions: list[str]
    values: pa.Array | None = None
    cuts: Array | None = None

    def parts(self, key: Coded) -> Array:
        """The part of each row."""
        size = len(self.conditions)
        if self.cuts is None:
            found = places_in(self.values, key.values)
        else:
            numbers, is_null = _numbers(key.values)
            found = count_at_most(self.cuts.astype(numbers.dtype), numbers, 0, len(self.cuts))
            found[numbers != numbers] = len(self.cuts) + 1
            found[is_null] = size - 1
        found = found.astype(np.min_scalar_type(size))
        # Small integers mostly are their own parts already.
        is_same = (found == np.arange(len(found))).all()
        return key.codes.astype(found.dtype, copy=False) if is_same else found.take(key.codes)


def places_in(known: pa.Array, values: pa.Array) -> Array:
    """Where each value is among the known ones. One that is not there is in no row, and gets 0."""
    places = pc.index_in(values.cast(known.type), known)
    return to_numpy(places) * to_numpy(places.is_valid())


def find_facets(
    source: Source, by: Sequence[str], weight: str | None, bins: int
) -> tuple[Source, list[Facet]]:
    """The facets, and the source with the column of each."""
    types = source.types(by)
    for name, dtype in types.items():
        if dtype.is_nested() or dtype in (pl.Binary, pl.Object, pl.Duration):
            raise InputError(
                f"Column {name!r} holds {dtype}, which no condition can select in both Polars and "
                "DuckDB. Give by= a column of text or numbers that is made from it."
            )
    # A copy gets the settled type, and leaves the column as it is for any other use, as a label.
    columns = {name: name if isinstance(types[name], TEXT) else f"\x1f{name}" for name in by}
    copies = {
        copy: sql.in_ticks(name, types[name]) for name, copy in columns.items() if copy != name
    }
    source = reshaped(source, copies, expected=by)
    is_ordered = {name: types[name].is_numeric() or types[name].is_temporal() for name in by}
    count = partial(_count_values, is_ordered)
    counts = source.count(Job((), (), weight, extras=tuple(columns.values()), count=count))
    histograms = pl.DataFrame([pl.Series(key.decode()) for key in counts.keys], schema=HISTOGRAM)
    histograms = histograms.with_columns(n=counts.n)
    facets = []
    for place, name in enumerate(by):
        histogram, left = histograms.filter(facet=place), sql.operand(name, types[name])
        values = cuts = None
        if is_ordered[name]:
            cuts, conditions = _ranges(left, types[name], bins, histogram)
        else:
            texts = histogram["text"].sort(nulls_last=True)
            _refuse_id(
                name, len(texts), float(histogram["n"].sum()) if weight is None else math.inf
            )
            conditions = [f"{left} = {sql.literal(t, types[name])}" for t in texts.drop_nulls()]
            values = texts.to_arrow()
        if not histogram.filter(pl.col("text").is_null(), pl.col("bin").is_null()).is_empty():
            conditions.append(f"{left} IS NULL")
        facets.append(Facet(name, columns[name], conditions, values, cuts))
    return source, facets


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


def _count_values(is_ordered: dict[str, bool], batch: Batch) -> Counts:
    """The histograms of a batch's columns, with the keys of HISTOGRAM."""
    histograms = []
    for place, (name, key) in enumerate(zip(is_ordered, batch.keys, strict=True)):
        n = sum_by(key.codes, batch.weights, len(key.values))
        values, n = key.values.filter(to_arrow(n > 0)), n[n > 0]
        if is_ordered[name]:
            numbers, is_null = _numbers(values)
            # Adding 0 makes -0.0 into 0.0.
            numbers, is_number = numbers.astype(float) + 0, ~is_null & (numbers == numbers)
            dropped, bins, sums = _coarsened(_flipped(numbers[is_number]), n[is_number], 0)
            histograms.append({"facet": place, "bin": bins, "dropped_bits": dropped, "n": sums})
            for text, rows in ((None, is_null), ("NaN", ~is_null & ~is_number)):
                if rows.any():
                    histograms.append(
                        {"facet": place, "text": text, "n": n[rows].sum(keepdims=True)}
                    )
        else:
            _refuse_id(name, len(n), math.inf)
            histograms.append({"facet": place, "text": pl.Series(values).cast(pl.String), "n": n})
    table = pl.concat(
        [HISTOGRAM.to_frame(), *map(pl.DataFrame, histograms)], how="diagonal_relaxed"
    )
    return Counts([encode(table[name].to_arrow()) for name in HISTOGRAM], table["n"].to_numpy())


def _coarsened(keys: Array, n: Array, dropped: int) -> tuple[int, Array, Array]:
    """The fewest bits to drop, at least so many, and each bin's lowest key and its weight."""
    is_even = len(n) == 0 or n.min() == n.max()
    keys, n = (sort(keys.copy()), n) if is_even else (keys[order := order_of(keys)], n[order])
    # Neighbours stay in two bins for as long as the highest bit in which they differ is kept.
    changes = (keys[1:] ^ keys[:-1]).view(np.uint64)
    if len(changes) >= HISTOGRAM_BINS:
        first_too_many = np.partition(changes, -HISTOGRAM_BINS)[-HISTOGRAM_BINS]
        dropped = max(dropped, int(first_too_many).bit_length())
    bins = keys >> dropped << dropped
    starts = run_starts(bins)
    return dropped, bins[starts], run_sums(n, starts)


def _flipped(values: Array) -> Array:
    """Integers that sort as these floats do. Flipping those gives the floats' bits again."""
    bits = values.view(np.int64)
    return np.asarray(bits ^ ((bits >> 63) & np.iinfo(np.int64).max))


def _ranges(
    left: str, dtype: pl.DataType, bins: int, histogram: pl.DataFrame
) -> tuple[Array, list[str]]:
    """The cuts, and the conditions of all parts but null. Few values get a part each."""
    has_nan = histogram["text"].count() > 0
    keys, bits, n = map(np.asarray, histogram.select("bin", "dropped_bits", "n").drop_nulls())
    dropped, keys, n = _coarsened(keys, n, int(bits.max(initial=0)))
    edges = np.nan_to_num(_flipped(keys).view(float), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    is_few = len(edges) <= MOST_UNCUT_VALUES
    fits_floats = dtype.is_float() or np.abs(edges).max(initial=0) < 2**53
    if is_few and fits_floats and not dropped and not sql.rounds_to_ticks(dtype):
        cuts, conditions = list(edges[1:]), [f"{left} = {sql.literal(v, dtype)}" for v in edges]
    else:
        below = np.cumsum(n) - n
        quantiles = (np.abs(below - n.sum() * k / bins).argmin() for k in range(1, bins))
        firsts = sorted(set(range(len(edges)) if is_few else quantiles) - {0})
        rounded = {_roundest(edges[first - 1], edges[first], dtype) for first in firsts}
        cuts = sorted(cut for cut in rounded if cut > edges[0])
        bounds = [None, *(sql.literal(cut, dtype) for cut in cuts), None]
        conditions = [
            " AND ".join([f"{left} >= {low}"] * bool(low) + [f"{left} < {high}"] * bool(high))
            or f"{left} IS NOT NULL"
            for low, high in pairwise(bounds)
        ]
        # Both engines put NaN above every number.
        conditions[-1] += f" AND {left} <> {sql.NAN}" * has_nan
    conditions = (conditions or ["FALSE"]) + [f"{left} = {sql.NAN}"] * has_nan
    return np.array([cut if dtype.is_float() else int(cut) for cut in cuts]), conditions


def _roundest(low: float, high: float, dtype: pl.DataType) -> float:
    """The simplest value of the type above `low` and up to `high`."""
    if not math.isfinite(low) or not math.isfinite(high):
        return high
    if dtype in (pl.Datetime, pl.Time):
        steps = [max(1, round(seconds * sql.ticks_per_second(dtype))) for seconds in ROUND_SECONDS]
        candidates: list[float] = [math.floor(high) // step * step for step in steps]
    else:
        size = math.floor(math.log10(max(abs(low), abs(high)))) + 1
        candidates = [0.0]
        for power in range(size, max(size - 17, -300 if dtype.is_float() else -1), -1):
            nearest = round(float(high), -min(power, 300))
            candidates += [nearest, round(nearest - 10.0 ** min(power, 300), -min(power, 300))]
    if dtype == pl.Float32:
        with np.errstate(over="ignore"):
            candidates = [float(np.float32(value)) for value in [*candidates, high]]
    return next((value for value in candidates if low < value <= high), candidates[-1])
