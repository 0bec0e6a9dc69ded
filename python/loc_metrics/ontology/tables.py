"""Laying out the results of the ontology functions."""

from collections.abc import Callable, Sequence

import polars as pl

from loc_metrics.core.groups import Columns, require_free_names, to_series
from loc_metrics.ontology.inputs import load_annotations
from loc_metrics.ontology.layouts import PLAIN, Layout
from loc_metrics.sources import Data

GAINED_COLUMNS = ("knowledge", "namespace", "protein", "term")
COUNT_COLUMNS = (
    "n",
    "support",
    "unknown_terms",
    "tp",
    "fp",
    "fn",
    "known",
    "added",
    "added_predicted",
    "removed",
    "removed_predicted",
)


def table_of(names: Sequence[str], columns: Columns) -> pl.DataFrame:
    return pl.DataFrame([to_series(name, columns[name]) for name in names])


def outline_of(
    names: Sequence[str], layout: Layout = PLAIN, **ids_from: Data | None
) -> Callable[[pl.DataFrame], pl.DataFrame]:
    """The result without rows, after the groups. Ids are text unless they came as integers."""

    def outline(groups: pl.DataFrame) -> pl.DataFrame:
        require_free_names(groups.columns, names)
        types: dict[str, pl.DataType] = dict.fromkeys(GAINED_COLUMNS, pl.String())
        types |= dict.fromkeys(COUNT_COLUMNS, pl.Int64())
        for name, data in ids_from.items():
            if data is not None:
                rows = data.clear() if isinstance(data, pl.LazyFrame) else data
                if (dtype := load_annotations(rows, layout).schema[name]).is_integer():
                    types[name] = dtype
        return pl.DataFrame(
            schema=groups.schema | {name: types.get(name, pl.Float64) for name in names}
        )

    return outline
