"""Fast, exact classifier metrics for large tables, in Polars, DuckDB and the shell.

Importing the package registers the `loc_metrics` namespace on frames and expressions.
"""

import importlib
from typing import TYPE_CHECKING

from loc_metrics import catalog, formulas
from loc_metrics.errors import InputError
from loc_metrics.interfaces import expressions, namespaces  # noqa: F401

if TYPE_CHECKING:
    from loc_metrics.analysis.intervals import bootstrap, compare
    from loc_metrics.classification.multilabel import multilabel_per_class, multilabel_summary
    from loc_metrics.classification.single_label import confusion_matrix, per_class, summary
    from loc_metrics.incompleteness.expected import expected_change
    from loc_metrics.incompleteness.grids import f1_grid, s2_grid
    from loc_metrics.incompleteness.ranking import simulate_ranking
    from loc_metrics.incompleteness.releases import annotation_growth, observed_change
    from loc_metrics.incompleteness.simulation import simulate_f1, simulate_s2
    from loc_metrics.interfaces.macros import install
    from loc_metrics.ontology.cafa import cafa_curve, cafa_per_protein, cafa_summary
    from loc_metrics.ontology.propagation import information_accretion, propagate
    from loc_metrics.ontology.readers import (
        read_annotations,
        read_information,
        read_obo,
        read_predictions,
    )
    from loc_metrics.output import plot as plot
    from loc_metrics.scores.coverage import (
        coverage_at_precision,
        coverage_curve,
        coverage_summary,
        precision_at_coverage,
    )
    from loc_metrics.scores.curves import auc, auc_summary, macro_roc_curve, threshold_curve
    from loc_metrics.scores.decisions import labels_above, top_label
    from loc_metrics.sources import files
    from loc_metrics.sources.alignment import align
    from loc_metrics.sources.synthetic import example
else:

    def __getattr__(name: str) -> object:
        if name == "plot":
            return importlib.import_module("loc_metrics.output.plot")
        if name not in catalog.HOMES:
            raise AttributeError(f"module 'loc_metrics' has no attribute {name!r}")
        return globals().setdefault(name, catalog.load(name))

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "InputError",
    "align",
    "annotation_growth",
    "auc",
    "auc_summary",
    "bootstrap",
    "cafa_curve",
    "cafa_per_protein",
    "cafa_summary",
    "compare",
    "confusion_matrix",
    "coverage_at_precision",
    "coverage_curve",
    "coverage_summary",
    "example",
    "expected_change",
    "f1_grid",
    "files",
    "formulas",
    "information_accretion",
    "install",
    "labels_above",
    "macro_roc_curve",
    "multilabel_per_class",
    "multilabel_summary",
    "observed_change",
    "per_class",
    "precision_at_coverage",
    "propagate",
    "read_annotations",
    "read_information",
    "read_obo",
    "read_predictions",
    "s2_grid",
    "simulate_f1",
    "simulate_ranking",
    "simulate_s2",
    "summary",
    "threshold_curve",
    "top_label",
]
