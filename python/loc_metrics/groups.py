"""Numbering the groups in sorted order, and laying results out beside their keys."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from loc_metrics.counting.buffers import Array
from loc_metrics.counting.cells import find_cells
from loc_metrics.counting.coded import Coded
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
    gathered = keys if rows is None else [key.gather(rows) for key in keys]
    return pl.DataFrame([*gathered, *(to_series(*column) for column in columns.items())])


def number_groups(names: Sequence[str], keys: Sequence[Coded]) -> Groups:
    """Groups from the first keys, one for each name. Null sorts last."""
    if not names:
        return Groups(np.zeros(len(keys[0].codes), np.intp), 1, [])
    ranks, distinct = [], []
    for name, key in zip(names, keys, strict=False):
        values = pl.Series(name, key.values)
        order = values.arg_sort(nulls_last=True)
        ordered = values.gather(order)
        run = ordered.rle_id().to_numpy()
        rank = np.empty(len(run), np.int32)
        rank[order.to_numpy()] = run
        ranks.append(rank[key.codes])
        distinct.append(ordered.gather(np.flatnonzero(np.diff(run, prepend=-1))))
    cells, index = find_cells(ranks, [len(values) for values in distinct])
    keyed = [values.gather(cell) for values, cell in zip(distinct, cells, strict=True)]
    return Groups(index, len(cells[0]), keyed)


def to_series(name: str, values: Array | pl.Series) -> pl.Series:
    """NaN, which marks an undefined value in NumPy, becomes null."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    return pl.Series(name, values, nan_to_null=True)


def require_free_names(groups: Sequence[str], outputs: Collection[str]) -> None:
    for name in groups:
        if name in outputs:
            raise InputError(f"Column {name!r} is named like a column of the result. Rename it.")


def every_pair(groups: int, members: int) -> tuple[Array, Array]:
    """Each group with each of its labels, thresholds or targets, in order."""
    if groups * members > MOST_RESULT_ROWS:
        raise InputError(
            f"{groups:,} groups of {members:,} rows each pass the limit of "
            f"{MOST_RESULT_ROWS:,} rows. Ask for fewer groups, labels or thresholds at a time."
        )
    return np.repeat(np.arange(groups), members), np.tile(np.arange(members), groups)


def with_columns(table: pl.DataFrame, added: Columns) -> pl.DataFrame:
    require_free_names(table.columns, added)
    return table.hstack([to_series(*column) for column in added.items()])
