"""The closed-form change in F1, for every row of a table."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.checks import in_range, number_column, one_number, read_numbers_argument
from loc_metrics.class_counts import ratio
from loc_metrics.groups import every_pair, with_columns
from loc_metrics.parallel import in_pieces
from loc_metrics.sources import Data, Frame, open_source, table_function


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
        rates = [number_column(table, name) for name in ("precision", "recall")]
        if len(rhos) > 1:
            table = table[every_pair(table.height, len(rhos))[0]]
            rates = [np.repeat(values, len(rhos)) for values in rates]
        shares, (change, relative) = (
            np.tile(rhos, table.height // len(rhos)),
            np.empty((2, table.height)),
        )

        def derive(rows: slice) -> None:
            precision, recall = (values[rows] for values in rates)
            change[rows] = formulas.delta_f1(precision, recall, shares[rows], factor)
            relative[rows] = ratio(change[rows], formulas.harmonic_mean(precision, recall))

        in_pieces(derive, table.height)
        is_unknown = pl.Series(np.isnan(rates[0]) | np.isnan(rates[1]))
        feasible = pl.Series(~np.isnan(change)).set(is_unknown, None)
        return with_columns(
            table,
            {
                "rho": shares,
                "delta_f1": change,
                "relative_delta_f1": relative,
                "feasible": feasible,
            },
        )

    return open_source(data).compute(compute, (), ("precision", "recall"), others=True)
