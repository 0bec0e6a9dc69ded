"""The closed-form change in F1, for every row of a table."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.arithmetic import RATES
from loc_metrics.core.checks import in_range, number_column, one_number, read_numbers_argument
from loc_metrics.core.groups import every_pair, require_result_rows, with_columns
from loc_metrics.core.rates import ratio
from loc_metrics.core.threads import PIECE_ROWS, run_tasks, slices
from loc_metrics.errors import InputError
from loc_metrics.measures.declaration import measure
from loc_metrics.sources import Data, Frame, open_source


def read_removals(removed: float, removed_ratio: float) -> tuple[float, float]:
    if (lost := one_number("removed", removed)) > 1:
        raise InputError(f"removed= is a share of the known annotations, up to 1, not {lost:g}.")
    return lost, one_number("removed_ratio", removed_ratio)


@measure(chart="expected_change")
def expected_change(
    data: Data,
    rho: float | Iterable[float],
    recall_ratio: float = 1,
    *,
    removed: float = 0,
    removed_ratio: float = 1,
) -> Frame:
    """Add the change in F1 to expect when annotations are added and removed.

    `data` is any table with `precision` and `recall`, and each row is repeated for each rho. Where
    the predictor has too few false positives for what it would find, or too few true positives or
    false negatives for what it would lose, `feasible` is false and the change is null.

    Args:
        rho: The new annotations, as one or more shares of the known ones.
        recall_ratio: The recall on the new annotations over the present recall.
        removed: The share of the known annotations that is removed, from 0 to 1.
        removed_ratio: The recall on the removed annotations over the present recall.

    >>> rates = pl.DataFrame({"precision": [0.25, 0.9], "recall": [0.5, 0.5]})
    >>> expected_change(rates, rho=1).select(pl.col("delta_f1").round(3), "feasible").rows()
    [(0.167, True), (None, False)]
    """
    rhos = in_range("rho", read_numbers_argument("rho", rho))
    factor = one_number("recall_ratio", recall_ratio)
    lost, lost_factor = read_removals(removed, removed_ratio)

    def extend(table: pl.DataFrame) -> pl.DataFrame:
        precision, recall = (number_column(table, name)[:, None] for name in RATES)
        change = formulas.delta_f1(precision, recall, rhos, factor, lost, lost_factor)
        relative = ratio(change, formulas.harmonic_mean(precision, recall))
        feasible = pl.Series(~np.isnan(change.ravel()))
        is_unknown = np.isnan(precision + recall)
        if is_unknown.any():
            feasible = feasible.set(pl.Series(is_unknown.repeat(len(rhos))), None)
        if len(rhos) == 1:
            repeated = pl.Series(rhos).new_from_index(0, table.height)
        else:
            row, place = every_pair(table.height, len(rhos))
            table, repeated = table[row], pl.Series(rhos[place])
        changes = {"delta_f1": change.ravel(), "relative_delta_f1": relative.ravel()}
        return with_columns(table, {"rho": repeated, **changes, "feasible": feasible})

    def compute(table: pl.DataFrame) -> pl.DataFrame:
        require_result_rows(table.height, len(rhos))
        pieces = slices(table.height, max(1, PIECE_ROWS // len(rhos)))
        return pl.concat(run_tasks(extend, (table[rows] for rows in pieces)))

    return open_source(data).compute(compute, (), RATES, others=True)
