"""What is resampled whole: single rows, or all the rows that share a value of `unit`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import Array, is_list, to_numpy
from loc_metrics.core.cells import find_cells
from loc_metrics.core.coded import Coded, encode, numbered
from loc_metrics.core.groups import Groups, number_groups
from loc_metrics.core.ordering import gathered
from loc_metrics.core.study import different_units
from loc_metrics.counting.counts import Batch, Counts, tally, tally_keeping_rows, tally_sums
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError
from loc_metrics.scores.rows import rows_of

MOST_UNITS = 2000
MOST_REPEATS = 8


@dataclass(frozen=True)
class Units:
    """One group's labelled rows. Each adds its weight when its `unit` comes up once.

    Unit i stands for frequency[i] like units, and there are `size` in all. Without `unit`, each
    row is one.
    """

    stratum: int
    rows: Batch
    unit: Array | None
    frequency: Array
    size: int


@dataclass(frozen=True)
class Design:
    """How the rows make units. `paired` names every model's columns, if a row has them all.

    A unit that `is_numbered` is kept beside the scores, which is quicker than counting by it.
    """

    groups: tuple[str, ...]
    unit: str | None
    is_numbered: bool
    frequencies: bool | None
    is_compared: bool
    paired: tuple[str, ...]

    def scan(self, job: Job) -> Job:
        """Count by the measure's own columns, and by those that tell the units apart."""
        models = len(self.paired) // (1 + len(job.scores))
        apart, beside = self.paired[:models], self.paired[models:]
        if self.unit is not None:
            apart, beside = ((), (self.unit,)) if self.is_numbered else ((self.unit,), ())
        weighs = job.weight is not None and self.unit is None
        return replace(
            job,
            groups=self.groups + apart,
            scores=job.scores + beside,
            count=tally_keeping_rows if job.scores else _tally_weights if weighs else tally,
        )

    def read(self, counts: Counts, scan: Job, job: Job) -> tuple[Groups, Batch, Iterator[Units]]:
        """The groups; all rows, with their group's number in front; and each group's units."""
        groups, front = number_groups(self.groups, counts.keys), len(scan.groups)
        keys = [numbered(groups.index, groups.count), *counts.keys[front:]]
        apart = counts.keys[len(self.groups) : front]
        if scan.scores:
            scored = rows_of(counts, scan)
            cell, weights, scores = scored[0].cell, scored[0].weights, [own.score for own in scored]
        else:
            cell, weights, scores = np.arange(len(counts.n)), counts.n, []
        rows = Batch(
            [Coded(gathered(_small(key), cell), key.values) for key in keys],
            weights,
            scores[: len(job.scores)],
        )
        names: pl.Series | None = None
        order = None
        if self.is_numbered:
            numbers = pl.Series(scores[-1], nan_to_null=True).cast(pl.Int64)
            apart, cell = [encode(numbers.to_arrow())], np.arange(len(cell))
        if self.unit is not None:
            named = number_groups([self.unit], apart)
            ids, (names,) = gathered(named.index, cell), named.keys
        elif not scores or self.paired:
            # In an order that depends on the data alone, so that a seed gives one result.
            ids = _ranks([keys[1], *(apart or keys[2:])])[cell]
            beside = [*scores[1:], *([weights] if scores and weights is not None else [])]
            order = np.lexsort([*beside, ids])
        are_frequencies = names is None and self._are_frequencies(job.weight, counts, weights)

        def units() -> Iterator[Units]:
            seen: dict[int, Array] = {}
            for stratum, chosen in zip(self._strata(groups), _labelled(rows, order), strict=True):
                own = replace(rows, keys=rows.keys[1:]).take(chosen)
                length = len(own.keys[0].codes)
                if names is not None:
                    (found,), unit = find_cells([ids[chosen]], [len(names)])
                    _require_units(names, found, seen.setdefault(stratum, found))
                    yield Units(stratum, own, unit, np.ones(len(found)), len(found))
                elif are_frequencies and own.weights is not None:
                    yield _repeated(stratum, replace(own, weights=None), own.weights)
                elif scores:
                    yield Units(stratum, own, None, np.broadcast_to(1.0, length), length)
                else:
                    # A cell's rows vary as much as Kish's number of rows of one weight would.
                    n, sums = counts.n[chosen], counts.sums
                    weight, size = sums["squares"][chosen] / n, round(sums["rows"][chosen].sum())
                    yield Units(stratum, replace(own, weights=weight), None, n / weight, size)

        return groups, rows, units()

    def _strata(self, groups: Groups) -> list[int]:
        """The models of one group share their units. The model is the last group column."""
        if not self.is_compared:
            return list(range(groups.count))
        if len(groups.keys) == 1:
            return [0] * groups.count
        return pl.DataFrame(groups.keys[:-1]).to_struct().rle_id().to_list()

    def _are_frequencies(self, name: str | None, counts: Counts, weights: Array | None) -> bool:
        if name is None or weights is None:
            return True
        is_whole = not (counts.sums["fractions"] if counts.sums else weights % 1).any()
        if self.frequencies and not is_whole:
            raise InputError(
                f"Weight column {name!r} holds fractions, which cannot be numbers of rows. "
                "Drop frequencies=True."
            )
        if self.frequencies is not None or not is_whole:
            return bool(self.frequencies)
        if name != "n" and np.any(counts.sums["squares"] > weights if counts.sums else weights > 1):
            raise InputError(
                f"Weight column {name!r} holds whole numbers. Pass frequencies=True if each stands "
                "for so many rows, or frequencies=False if it weighs one row, as an amount or a "
                "survey weight does."
            )
        return True


def _repeated(stratum: int, rows: Batch, frequency: Array) -> Units:
    """Only single rows can be resampled in sets, which pays where few are alike."""
    size = int(frequency.sum())
    if MOST_UNITS < len(frequency) < size <= MOST_REPEATS * len(frequency):
        rows = rows.take(np.repeat(np.arange(len(frequency)), frequency.astype(np.intp)))
        frequency = np.ones(size)
    return Units(stratum, rows, None, frequency, size)


def _tally_weights(batch: Batch) -> Counts:
    assert batch.weights is not None
    weights = batch.weights.astype(float)
    return tally_sums(batch, {"squares": weights, "rows": 1 / weights, "fractions": weights % 1})


def _small(key: Coded) -> Array:
    return key.codes.astype(np.min_scalar_type(-len(key.values) - 1))


def _ranks(keys: list[Coded]) -> Array:
    """Each cell's place in the order of these keys. Any spelling of a set may stand for it."""

    def plain(values: pa.Array) -> pa.Array:
        if not is_list(values.type):
            return values
        items = pl.Series(values).cast(pl.List(pl.String))
        return items.list.unique().list.sort().list.join("\0").to_arrow()

    names = list(map(str, range(len(keys))))
    return number_groups(names, [Coded(key.codes, plain(key.values)) for key in keys]).index


def _labelled(rows: Batch, order: Array | None) -> list[Array | slice]:
    """The rows of each group that have a truth, in this order."""
    group, truth = rows.keys[:2]
    is_known = ~to_numpy(truth.values.is_null(nan_is_null=True))
    if order is None and len(group.values) == 1 and is_known.all():
        return [slice(None)]
    is_kept = is_known[truth.codes]
    kept = np.flatnonzero(is_kept) if order is None else order[is_kept[order]]
    codes = group.codes[kept].astype(np.min_scalar_type(len(group.values)))
    ends = np.cumsum(np.bincount(codes, minlength=len(group.values)))
    return list(np.split(kept[np.argsort(codes, kind="stable")], ends)[:-1])


def _require_units(names: pl.Series, found: Array, expected: Array) -> None:
    if len(found) and names[int(found[-1])] is None:
        raise InputError(f"Unit column {names.name!r} holds a null. Give every row a unit.")
    if not np.array_equal(found, expected):
        lacking = np.setxor1d(found, expected)
        raise different_units(len(lacking), names.name, names[int(lacking[0])])
