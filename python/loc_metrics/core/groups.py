"""Numbering the groups in sorted order, and laying results out beside their keys."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import find_cells
from loc_metrics.core.coded import Coded
from loc_metrics.errors import InputError

MOST_RESULT_ROWS = 200_000_000

Columns = Mapping[str, Array | pl.Series]


@dataclass(frozen=True)
class Groups:
    """`index` is the group of each cell. With no group columns there is one group."""

    index: Array
    count: int
    keys: list[pl.Series]

    def table(self, group: Array | None, columns: Columns) -> pl.DataFrame:
        """The columns after the keys of each row's group; a row per group if `group` is None."""
        return keyed_table(self.keys, group, columns)


def keyed_table(keys: Sequence[pl.Series], rows: Array | None, columns: Columns) -> pl.DataFrame:
    require_free_names([key.name for key in keys], columns)
    gathered = keys if rows is None else [key[rows] for key in keys]
    return pl.DataFrame([*gathered, *(to_series(*column) for column in columns.items())])


def number_groups(names: Sequence[str], keys: Sequence[Coded]) -> Groups:
    """Groups from the first keys, one for each name. Null sorts last."""
    if not names:
        return Groups(np.zeros(len(keys[0].codes), np.intp), 1, [])
    columns = [pl.Series(name, key.values) for name, key in zip(names, keys, strict=False)]
    ranks, firsts = zip(*map(_ranked, columns), strict=True)
    codes = [rank[key.codes] for rank, key in zip(ranks, keys, strict=False)]
    cells, index = find_cells(codes, [len(first) for first in firsts])
    keyed = [c[first[cell]] for c, first, cell in zip(columns, firsts, cells, strict=True)]
    return Groups(index, len(cells[0]), keyed)


def _ranked(values: pl.Series) -> tuple[Array, Array]:
    """Each value's place among the distinct ones, and where each of those is."""
    order = values.arg_sort(nulls_last=True)
    rank = np.empty(len(values), np.int32)
    rank[order.to_numpy()] = values.gather(order).rle_id().to_numpy()
    first = np.empty(rank.max(initial=-1) + 1, np.intp)
    first[rank] = np.arange(len(rank))
    return rank, first


def to_series(name: str, values: Array | pl.Series) -> pl.Series:
    """NaN, which marks an undefined value in NumPy, becomes null."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    return pl.Series(name, values, nan_to_null=True)


def require_free_names(groups: Sequence[str], outputs: Collection[str]) -> None:
    for name in groups:
        if name in outputs:
            raise InputError(f"Column {name!r} is named like a column of the result. Rename it.")


def require_result_rows(groups: int, members: int) -> None:
    if groups * members > MOST_RESULT_ROWS:
        raise InputError(
            f"{groups:,} groups of {members:,} rows each pass the limit of "
            f"{MOST_RESULT_ROWS:,} rows. Ask for fewer groups, labels or thresholds at a time."
        )


def every_pair(groups: int, members: int) -> tuple[Array, Array]:
    """Each group with each of its labels, thresholds or targets, in order."""
    require_result_rows(groups, members)
    return np.repeat(np.arange(groups), members), np.tile(np.arange(members), groups)


def with_columns(table: pl.DataFrame, added: Columns) -> pl.DataFrame:
    require_free_names(table.columns, added)
    return table.hstack([to_series(*column) for column in added.items()])
