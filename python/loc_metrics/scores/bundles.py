"""Deriving exact curves a few groups at a time, since each row takes some 200 bytes meanwhile."""

from collections.abc import Callable

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import sum_by
from loc_metrics.core.groups import Groups
from loc_metrics.core.threads import run_tasks
from loc_metrics.scores.rows import ScoredRows

BUNDLE_SCORES = 1 << 19
ROWS_PER_CELL = 8


def in_bundles(
    derive: Callable[[list[ScoredRows]], pl.DataFrame],
    groups: Groups,
    columns: list[ScoredRows],
    rows_per_group: int | None = None,
) -> pl.DataFrame:
    """`derive` of the score columns, which must have the same rows.

    Its table has `rows_per_group` rows for every group, or else rows only for groups with scores.
    """
    # Each bundle meets all the cells, so it must have many more rows than those.
    enough = max(BUNDLE_SCORES // len(columns), ROWS_PER_CELL * len(groups.index))
    if groups.count < 2 or len(columns[0].cell) <= enough:
        return derive(columns)
    sizes = sum_by(groups.index, sum_by(columns[0].cell, None, len(groups.index)), groups.count)
    above = np.cumsum(sizes) - sizes
    _, firsts, bundle_of = np.unique(above // enough, return_index=True, return_inverse=True)
    bundle = columns[0].look_up(bundle_of.astype(np.min_scalar_type(len(firsts)))[groups.index])
    members = np.split(np.argsort(bundle, kind="stable"), above[firsts[1:]])

    def derive_bundle(task: tuple[Array, int, int]) -> pl.DataFrame:
        rows, first, end = task
        table = derive([column.take(rows) for column in columns])
        if rows_per_group is None:
            return table
        return table[first * rows_per_group : end * rows_per_group]

    tasks = zip(members, firsts.tolist(), [*firsts[1:].tolist(), groups.count], strict=True)
    return pl.concat(run_tasks(derive_bundle, tasks))
