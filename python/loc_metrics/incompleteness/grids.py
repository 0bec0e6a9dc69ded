"""Inputs for the simulators that span the axes of a heat map."""

import math

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.core.groups import every_pair, to_series
from loc_metrics.errors import InputError, require_size
from loc_metrics.incompleteness.trials import MOST_COUNT

MOST_STEPS = 2000


def f1_grid(known: int = 50, steps: int = 50) -> pl.DataFrame:
    """Counts for each pair of precision and recall from 1/steps to 1, with `known` true terms.

    `grid_precision` and `grid_recall` are the axes. The counts are rounded to whole numbers, and
    `precision` and `recall` are those of the counts.

    Args:
        known: The true terms of each row, tp + fn.
        steps: The values along each axis.

    >>> f1_grid(known=10, steps=2).select("tp", "fp", "fn").rows()
    [(5, 5, 5), (10, 10, 0), (5, 0, 5), (10, 0, 0)]
    """
    require_size("steps", steps, MOST_STEPS)
    require_size("known", known, MOST_COUNT // MOST_STEPS)
    precision, recall = ((axis + 1) / steps for axis in every_pair(steps, steps))
    tp = np.rint(recall * known).astype(np.int64)
    fp = np.rint(tp / precision - tp).astype(np.int64)
    columns = {
        "grid_precision": precision,
        "grid_recall": recall,
        "tp": tp,
        "fp": fp,
        "fn": known - tp,
        "precision": formulas.precision(tp, fp),
        "recall": formulas.recall(tp, known - tp),
    }
    return pl.DataFrame([to_series(*column) for column in columns.items()])


def s2_grid(
    known_information: float, steps: int = 50, *, max_misinformation: float | None = None
) -> pl.DataFrame:
    """Each pair of remaining uncertainty and misinformation from 0 to the known information.

    Args:
        known_information: The information of each row's true terms.
        steps: The values along each axis.
        max_misinformation: Where that axis ends, if not at the known information.

    >>> s2_grid(4, steps=2).select("remaining_uncertainty", "misinformation").rows()
    [(0.0, 0.0), (0.0, 4.0), (4.0, 0.0), (4.0, 4.0)]
    """
    require_size("steps", steps, MOST_STEPS)
    most = known_information if max_misinformation is None else max_misinformation
    for name, value in (("known_information", known_information), ("max_misinformation", most)):
        if not 0 < value < math.inf:
            raise InputError(f"{name}= must be a number above 0, not {value}.")
    row, column = every_pair(steps, steps)
    return pl.DataFrame(
        {
            "known_information": np.full(len(row), float(known_information)),
            "remaining_uncertainty": np.linspace(0, known_information, steps)[row],
            "misinformation": np.linspace(0, most, steps)[column],
        }
    )
