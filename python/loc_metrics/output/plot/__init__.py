"""Charts of the results, on Altair: `lm.plot.<function>(its result)`. Needs the `plot` extra."""

from loc_metrics.errors import import_extra

import_extra("altair", "plot")

from loc_metrics.output.plot.changes import (  # noqa: E402
    annotation_growth,
    expected_change,
    simulate_f1,
    simulate_s2,
)
from loc_metrics.output.plot.classes import confusion_matrix, multilabel_per_class, per_class  # noqa: E402
from loc_metrics.output.plot.curves import (  # noqa: E402
    cafa_curve,
    coverage_curve,
    macro_roc_curve,
    precision_at_coverage,
    threshold_curve,
)
from loc_metrics.output.plot.export import save  # noqa: E402
from loc_metrics.output.plot.intervals import bootstrap, compare, simulate_ranking  # noqa: E402
from loc_metrics.output.plot.slices import slices, weak_slices  # noqa: E402

__all__ = [
    "annotation_growth",
    "bootstrap",
    "cafa_curve",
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
