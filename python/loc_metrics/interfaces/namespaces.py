"""The `loc_metrics` namespace of DataFrames and LazyFrames."""

from collections.abc import Callable
from types import MethodType
from typing import Any

import polars as pl

from loc_metrics import catalog


@pl.api.register_dataframe_namespace("loc_metrics")
@pl.api.register_lazyframe_namespace("loc_metrics")
class FrameNamespace:
    """`frame.loc_metrics.per_class(...)` is `lm.per_class(frame, ...)`, and so on.

    >>> pl.DataFrame({"truth": [1, 2], "prediction": [1, 1]}).loc_metrics.summary()["accuracy"][0]
    0.5
    """

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._frame = frame

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if (found := catalog.measure(name)) is None:
            raise AttributeError(f"loc_metrics has no function {name!r} that takes a frame.")
        return MethodType(found.function, self._frame)

    def __dir__(self) -> list[str]:
        return [found.name for found in catalog.measures()]
