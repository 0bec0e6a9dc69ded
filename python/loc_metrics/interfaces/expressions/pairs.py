"""Gathering each group's true and predicted labels, where the classes are not known beforehand.

Each side is coded in 32 bits, with 0 for null, so that a row's pair of labels is one number.
"""

import numpy as np
import polars as pl

from loc_metrics.classification.confusion import Confusion
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import find_cells
from loc_metrics.core.coded import Coded
from loc_metrics.core.labels import Label, number_labels
from loc_metrics.core.series import TEXT, series_to_arrow
from loc_metrics.core.unstable import from_codes
from loc_metrics.counting.job import Job
from loc_metrics.interfaces.expressions import plans
from loc_metrics.sources.frames import count_frame

CODES = 2**32


class Pairs:
    """The aggregates that gather the rows, and the confusion counts that follow from them."""

    def __init__(self, sides: list[pl.Expr], weight: pl.Expr | None) -> None:
        coded = [plans.coded(_as_text(side)) for side in sides]
        true, predicted = ((side.to_physical().cast(pl.UInt64) + 1).fill_null(0) for side in coded)
        columns = [true * CODES + predicted, *([] if weight is None else [weight])]
        types = map(plans.without_rows, [*coded, *map(plans.plain, sides)])
        self.aggregates = [*types, *plans.gathered(columns)]
        self.side_names = list(map(plans.name_of, sides))
        self.column_names = list(map(plans.name_of, columns))

    def confusion(self, aggregates: list[pl.Series], labels: list[Label] | None) -> Confusion:
        """Counting the rows also checks their weights."""
        true_coded, predicted_coded, true_plain, predicted_plain, *lists = aggregates
        pair_name, *weight_name = self.column_names
        job = Job((plans.GROUP,), (pair_name,), next(iter(weight_name), None))
        counts = count_frame(plans.rows_of(lists, self.column_names), job)
        group, pair = counts.keys
        true, predicted = np.divmod(pair.decode().to_numpy(), CODES)
        sides = (
            _decoded(true, true_coded, true_plain),
            _decoded(predicted, predicted_coded, predicted_plain),
        )
        classes, numbers = number_labels(list(zip(self.side_names, sides, strict=True)), labels)
        index = group.decode().to_numpy().astype(np.intp)
        return Confusion(classes, len(lists[0]), index, numbers[0], numbers[1], counts.n)


def _as_text(labels: pl.Expr) -> pl.Expr:
    """Whole numbers and Booleans as digits. Text that is coded already stays so."""
    whole = plans.type_from(labels, lambda t: t if isinstance(t, TEXT) else plans.integers(t))
    text = plans.type_from(labels, lambda t: t if isinstance(t, TEXT) else pl.String)
    return labels.cast(whole, strict=False).cast(text)


def _decoded(codes: Array, as_coded: pl.Series, as_plain: pl.Series) -> Coded:
    """The labels of these codes. The two columns of empty lists bring their types."""
    (distinct,), index = find_cells([codes.astype(np.intp)], [int(codes.max(initial=0)) + 1])
    coded, plain = plans.items_of(as_coded), plans.items_of(as_plain)
    physical = (pl.Series(distinct).replace(0, None) - 1).cast(coded.to_physical().dtype)
    labels = from_codes(physical, coded.dtype).cast(pl.String)
    return Coded(index, series_to_arrow(labels.cast(plain.dtype if codes.any() else pl.Null)))
