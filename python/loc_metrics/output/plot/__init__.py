"""Charts of the results, on Altair: `lm.plot.<function>(its result)`. Needs the `plot` extra."""

# ruff: noqa: E402

from loc_metrics.errors import import_extra

import_extra("altair", "plot")

from loc_metrics.output.plot.cafa import cafa_curve, cafa_forecast
from loc_metrics.output.plot.changes import (
    annotation_growth,
    expected_change,
    simulate_f1,
    simulate_s2,
)
from loc_metrics.output.plot.classes import confusion_matrix, multilabel_per_class, per_class
from loc_metrics.output.plot.curves import (
    calibration_curve,
    coverage_curve,
    macro_roc_curve,
    precision_at_coverage,
    threshold_curve,
)
from loc_metrics.output.plot.export import save
from loc_metrics.output.plot.intervals import (
    bootstrap,
    compare,
    simulate_ranking,
    slices,
    weak_slices,
)

__all__ = [
    "annotation_growth",
    "bootstrap",
    "cafa_curve",
    "cafa_forecast",
    "calibration_curve",
    "compare",
    "confusion_matrix",
    "coverage_curve",
    "expected_change",
    "macro_roc_curve",
    "multilabel_per_class",
    "per_class",
    "precision_at_coverage",
    "save",
    "simulate_f1",
    "simulate_ranking",
    "simulate_s2",
    "slices",
    "threshold_curve",
    "weak_slices",
]
