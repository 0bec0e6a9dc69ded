"""The closed-form change in F1, for every row of a table."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.arithmetic import allowed, requirement
from loc_metrics.class_counts import ratio
from loc_metrics.counting.buffers import Array
from loc_metrics.counting.numbers import read_numbers
from loc_metrics.errors import InputError
from loc_metrics.groups import Columns, every_pair, require_free_names, to_series
from loc_metrics.scores.rows import read_numbers_argument
from loc_metrics.sources import Data, Frame, open_source, table_function
from loc_metrics.sources.frames import series_to_arrow


@table_function
def expected_change(data: Data, rho: float | Iterable[float], recall_ratio: float = 1) -> Frame:
    """Add the change in F1 to expect when the annotations grow by the share `rho`.

    `data` is any table with `precision` and `recall`, and each row is repeated for each rho. The
    predictor is taken to find the new annotations at `recall_ratio` times its recall. Where it
    has too few false positives for that, `feasible` is false and the change is null.

    >>> rates = pl.DataFrame({"precision": [0.25, 0.9], "recall": [0.5, 0.5]})
    >>> expected_change(rates, rho=1).select(pl.col("delta_f1").round(3), "feasible").rows()
    [(0.167, True), (None, False)]
    """
    rhos = in_range("rho", read_numbers_argument("rho", rho))
    factor = one_number("recall_ratio", recall_ratio)

    def compute(table: pl.DataFrame) -> pl.DataFrame:
        row, position = every_pair(table.height, len(rhos))
        precision, recall = (number_column(table, name)[row] for name in ("precision", "recall"))
        change = formulas.delta_f1(precision, recall, rhos[position], factor)
        is_unknown = pl.Series(np.isnan(precision + recall))
        added: Columns = {
            "rho": rhos[position],
            "delta_f1": change,
            "relative_delta_f1": ratio(change, formulas.harmonic_mean(precision, recall)),
            "feasible": pl.Series(~np.isnan(change)).set(is_unknown, None),
        }
        return with_columns(table if len(rhos) == 1 else table[row], added)

    return open_source(data).compute(compute, (), ("precision", "recall"), others=True)


def number_column(table: pl.DataFrame, name: str) -> Array:
    """A column as floats with NaN for null, refusing values out of range."""
    return in_range(name, read_numbers(series_to_arrow(table[name]), name).astype(float))


def one_number(name: str, value: float) -> float:
    return float(in_range(name, read_numbers_argument(name, [value]))[0])


def in_range(name: str, values: Array) -> Array:
    if len(bad := values[~allowed(name, values) & ~np.isnan(values)]):
        raise InputError(f"{requirement(name)}, not {bad[0]}.")
    return values


def with_columns(table: pl.DataFrame, added: Columns) -> pl.DataFrame:
    require_free_names(table.columns, added)
    return table.hstack([to_series(*column) for column in added.items()])
