"""Where each public name lives. Modules load on first use, since NumPy and PyArrow are slow to."""

import importlib
from typing import Any

MODULES = {
    "classification.single_label": ("confusion_matrix", "per_class", "summary"),
    "classification.multilabel": ("multilabel_per_class", "multilabel_summary"),
    "sources.alignment": ("align",),
    "scores.coverage": (
        "coverage_curve",
        "precision_at_coverage",
        "coverage_at_precision",
        "coverage_summary",
    ),
    "scores.curves": ("threshold_curve", "macro_roc_curve", "auc", "auc_summary"),
    "scores.decisions": ("top_label", "labels_above"),
    "ontology.readers": ("read_obo", "read_annotations", "read_predictions", "read_information"),
    "ontology.propagation": ("propagate", "information_accretion"),
    "ontology.cafa": ("cafa_curve", "cafa_summary", "cafa_per_protein"),
    "incompleteness.expected": ("expected_change",),
    "incompleteness.simulation": ("simulate_f1", "simulate_s2"),
    "incompleteness.grids": ("f1_grid", "s2_grid"),
    "incompleteness.releases": ("annotation_growth", "observed_change"),
    "analysis.intervals": ("bootstrap", "compare"),
    "incompleteness.ranking": ("simulate_ranking",),
    "sources": ("files",),
    "interfaces.macros": ("install",),
    "sources.synthetic": ("example",),
}
HOMES = {name: f"loc_metrics.{module}" for module, names in MODULES.items() for name in names}


def load(name: str) -> Any:
    return getattr(importlib.import_module(HOMES[name]), name)
