"""What is resampled whole: single rows, or all the rows that share a value of `unit`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import count_cells, find_cells
from loc_metrics.core.coded import Coded
from loc_metrics.core.groups import Groups, number_groups
from loc_metrics.core.ordering import run_lengths, run_starts, sort_rows
from loc_metrics.core.study import different_units
from loc_metrics.errors import InputError


@dataclass(frozen=True)
class Share:
    """One group's entries, the unit of each, and what each adds when its unit comes up once."""

    stratum: int
    entries: Array
    unit: Array
    amount: Array
    frequency: Array


@dataclass(frozen=True)
class Units:
    """`key` is the unit column, a row per cell. When paired, the last group column is the model."""

    groups: Groups
    name: str | None
    key: Coded | None
    is_paired: bool

    def shares(self, cell: Array, weights: Array, kind: Array | None = None) -> Iterator[Share]:
        """Each group's share of the entries, which are given by their cell and weight.

        Entries of one `kind` count alike, so that units which hold the same can be pooled.
        """
        group = self.groups.index[cell]
        if self.key is None:
            for number, entries in enumerate(self._by_group(group, kind)):
                ones, frequency = np.ones(len(entries)), weights[entries].astype(np.int64)
                yield Share(number, entries, np.arange(len(entries)), ones, frequency)
            return
        stratum_of = self._strata()
        ids = number_groups([self.name or ""], [self.key.take(cell)])
        if ids.keys[0].null_count():
            raise InputError(f"Unit column {self.name!r} holds a null. Give every row a unit.")
        sizes = [self.groups.count, ids.count]
        (stratum, _), unit = find_cells([stratum_of[group], ids.index], sizes)
        if self.is_paired:
            self._require_same_units(group, unit, stratum, ids)
        frequency = np.ones(len(stratum), np.int64)
        if kind is not None and weights.dtype.kind != "f":
            frequency = _pooled(
                stratum,
                unit,
                find_cells([group, kind], [sizes[0], kind.max(initial=0) + 1])[1],
                weights,
            )
        is_kept = frequency > 0
        place, bounds = (
            np.cumsum(is_kept) - 1,
            stratum[is_kept].searchsorted(np.arange(sizes[0] + 1)),
        )
        frequency = frequency[is_kept]
        for number, entries in enumerate(self._by_group(group, unit)):
            start, end = bounds[stratum_of[number] :][:2]
            kept = entries[is_kept[unit[entries]]]
            yield Share(
                int(stratum_of[number]),
                kept,
                place[unit[kept]] - start,
                weights[kept],
                frequency[start:end],
            )

    def _by_group(self, group: Array, order: Array | None) -> list[Array]:
        """In an order that depends on the data alone, so that a seed gives one result."""
        rows = np.arange(len(group))
        ordered, _, rows = sort_rows(group, rows if order is None else order, rows)
        return np.split(rows, ordered.searchsorted(np.arange(1, self.groups.count)))[
            : self.groups.count
        ]

    def _strata(self) -> Array:
        if not self.is_paired:
            return np.arange(self.groups.count)
        if len(self.groups.keys) == 1:
            return np.zeros(self.groups.count, np.intp)
        return pl.DataFrame(self.groups.keys[:-1]).to_struct().rle_id().to_numpy().astype(np.intp)

    def _require_same_units(self, group: Array, unit: Array, stratum: Array, ids: Groups) -> None:
        (scored, _), _ = count_cells([unit, group], [len(stratum), self.groups.count])
        lacking = np.flatnonzero(np.bincount(scored) < np.bincount(self._strata())[stratum])
        if len(lacking):
            example = ids.keys[0][int(ids.index[np.argmax(unit == lacking[0])])]
            raise different_units(len(lacking), self.name or "", example)


def fingerprints(owner: Array, kind: Array, counts: Array, owners: int) -> Array:
    """A random 64-bit linear hash of how many of each kind every owner has."""
    codes = np.random.default_rng(0).integers(0, 2**64, kind.max(initial=0) + 1, np.uint64)
    hashes = np.zeros(owners, np.uint64)
    np.add.at(hashes, owner, codes[kind] * counts.astype(np.uint64))
    return hashes


def _pooled(stratum: Array, unit: Array, kind: Array, weights: Array) -> Array:
    """For the first of each set of like units their number, and 0 for the others."""
    hashes = fingerprints(unit, kind, weights, len(stratum))
    ordered, hashes, units = sort_rows(stratum, hashes, np.arange(len(stratum)))
    starts = run_starts(ordered, hashes)
    frequency = np.zeros(len(stratum), np.int64)
    frequency[units[starts]] = run_lengths(starts, len(units))
    return frequency
