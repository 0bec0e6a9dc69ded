"""Charts of confusion counts and per-class metrics."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

from loc_metrics.output.plot.data import (
    LINE_HEIGHT,
    UNIT_SCALE,
    Chart,
    as_text,
    chart_of,
    colour,
    name_axis,
    order_of,
    panels,
    row_height,
    with_groups,
)
from loc_metrics.sources import Frame

MOST_NUMBERED_CLASSES = 20
NO_CALL = "(no call)"


def confusion_matrix(result: Frame) -> Chart:
    """A heat map of each true class's shares, with the counts. Unannotated rows are left out."""
    table, groups = with_groups(result, "truth", ["prediction", "n"])
    table = table.drop_nulls("truth")
    table = table.with_columns(
        truth=as_text([table["truth"]], table.height),
        prediction=as_text([table["prediction"]], table.height, NO_CALL),
        share=pl.col("n") / pl.col("n").sum().over("group", "truth"),
    )
    is_numbered = (
        pl.concat([table["truth"], table["prediction"]]).n_unique() <= MOST_NUMBERED_CLASSES
    )
    if not is_numbered:
        # A small cell has room for one line of its name.
        table = table.with_columns(pl.col("truth", "prediction").str.replace_all("\n", ""))
    true = order_of(table, "truth")
    predicted = sorted(dict.fromkeys([*true, *order_of(table, "prediction")]), key=NO_CALL.__eq__)
    side = row_height(predicted, 44 if is_numbered else max(LINE_HEIGHT + 1, 880 // len(predicted)))
    # Slanted names would run into each other above small cells, or if they have several lines.
    is_slanted = is_numbered and not any("\n" in name for name in predicted)
    columns: Any = name_axis(predicted, "prediction", "Predicted").to_dict()
    columns["axis"]["labelAngle"] = -40 if is_slanted else -90
    cells = chart_of(table, side * len(predicted), side * len(true)).encode(
        x=alt.X(**columns), y=name_axis(true, "truth", "True")
    )
    shade = alt.Color(
        "share:Q", title="Share of true class", scale=alt.Scale(domain=[0, 1], scheme="blues")
    )
    layers = [cells.mark_rect().encode(color=shade)]
    if is_numbered:
        ink = alt.when(alt.datum.share > 0.5).then(alt.value("white")).otherwise(alt.value("black"))
        is_short = table["n"].dtype.is_integer() and (table["n"] < 10**6).all()
        number = alt.Text("n:Q", format="," if is_short else ".3~s")
        layers.append(cells.mark_text(fontSize=10).encode(text=number, color=ink))
    chart: Chart = panels(alt.layer(*layers), table, title=groups)
    return chart


def per_class(result: Frame, metrics: Sequence[str] = ("precision", "recall", "f1")) -> Chart:
    """Bars for each class, a panel for each metric, and a colour for each group."""
    table, groups = with_groups(result, "label", metrics)
    table = table.with_columns(label=as_text([table["label"]], table.height))
    table = table.unpivot(list(metrics), index=["group", "label"], variable_name="metric")
    labels, order = order_of(table, "label"), order_of(table, "group")
    scale = alt.Scale(domain=[-1, 1]) if (table["value"] < 0).any() else UNIT_SCALE
    bars = (
        chart_of(table, 200, len(labels) * row_height(labels, 10 * len(order) + 10))
        .mark_bar()
        .encode(
            x=alt.X("value:Q", title=None, scale=scale),
            y=name_axis(labels, "label", "Class"),
            yOffset=alt.YOffset("group:N", sort=order),
            **colour(table, "group", groups),
        )
    )
    chart: Chart = panels(bars, table, "metric")
    return chart


multilabel_per_class = per_class
