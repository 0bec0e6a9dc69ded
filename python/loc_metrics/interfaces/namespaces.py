"""The `loc_metrics` namespace of DataFrames and LazyFrames."""

from collections.abc import Callable
from types import MethodType
from typing import Any

import polars as pl

from loc_metrics import catalog


class _Method:
    """The function of the same name, bound to the frame. It keeps its signature and docstring."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, namespace: "FrameNamespace | None", owner: type) -> Callable[..., Any]:
        function: Callable[..., Any] = catalog.load(self.name)
        return function if namespace is None else MethodType(function, namespace.frame)


@pl.api.register_dataframe_namespace("loc_metrics")
@pl.api.register_lazyframe_namespace("loc_metrics")
class FrameNamespace:
    """`frame.loc_metrics.per_class(...)` is `lm.per_class(frame, ...)`, and so on.

    >>> pl.DataFrame({"truth": [1, 2], "prediction": [1, 1]}).loc_metrics.summary()["accuracy"][0]
    0.5
    """

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self.frame = frame

    confusion_matrix = _Method()
    per_class = _Method()
    summary = _Method()
    multilabel_per_class = _Method()
    multilabel_summary = _Method()
    align = _Method()
    coverage_curve = _Method()
    precision_at_coverage = _Method()
    coverage_at_precision = _Method()
    coverage_summary = _Method()
    threshold_curve = _Method()
    macro_roc_curve = _Method()
    auc = _Method()
    auc_summary = _Method()
    propagate = _Method()
    information_accretion = _Method()
    cafa_curve = _Method()
    cafa_summary = _Method()
    cafa_per_protein = _Method()
    expected_change = _Method()
    simulate_f1 = _Method()
    simulate_s2 = _Method()
    annotation_growth = _Method()
    observed_change = _Method()
    bootstrap = _Method()
    compare = _Method()
    simulate_ranking = _Method()
